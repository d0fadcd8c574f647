//! Computes the dialect's checksum of a row from its bytes in COPY, which spares the server about a third of its work.
//!
//! A result that differs from the server's costs a false alarm in the next run, and nothing else.

use super::codec;
use crate::sql::dialect::postgres::digest::Seeds;
use crate::value::{Type, text};

/// Returns a SQL condition that is true if the server hashes as this module does, which depends on its byte order.
pub fn probe() -> String {
    const TEXT: &str = "a sample of some length";
    format!("hashtextextended('{TEXT}' COLLATE \"C\", 1) = {}", hash(TEXT.as_bytes(), 1) as i64)
}

/// Bob Jenkins' lookup3, as PostgreSQL seeds it and widens it to 64 bits on a little-endian machine.
fn hash(bytes: &[u8], seed: u64) -> u64 {
    let mut state = [0x9e37_79b9_u32.wrapping_add(bytes.len() as u32).wrapping_add(3_923_095); 3];
    let add = |state: &mut [u32; 3], words: [u32; 3]| *state = [0, 1, 2].map(|at| state[at].wrapping_add(words[at]));
    let words = |block: &[u8; 12]| std::array::from_fn(|at| u32::from_le_bytes(block.as_chunks().0[at]));
    if seed != 0 {
        add(&mut state, [(seed >> 32) as u32, seed as u32, 0]);
        mix(&mut state);
    }
    let (blocks, rest) = bytes.as_chunks();
    for block in blocks {
        add(&mut state, words(block));
        mix(&mut state);
    }
    let mut last = [0; 12];
    last[..rest.len()].copy_from_slice(rest);
    let [first, second, third] = words(&last);
    add(&mut state, [first, second, third << 8]);
    for (step, bits) in [14, 11, 25, 16, 4, 14, 24].into_iter().enumerate() {
        let other = state[(step + 1) % 3];
        state[(step + 2) % 3] = (state[(step + 2) % 3] ^ other).wrapping_sub(other.rotate_left(bits));
    }
    u64::from(state[1]) << 32 | u64::from(state[2])
}

fn mix(state: &mut [u32; 3]) {
    for (step, bits) in [4, 6, 8, 16, 19, 4].into_iter().enumerate() {
        let own = step % 3;
        let next = (step + 1) % 3;
        let previous = (step + 2) % 3;
        state[own] = state[own].wrapping_sub(state[previous]) ^ state[previous].rotate_left(bits);
        state[previous] = state[previous].wrapping_add(state[next]);
    }
}

fn hash_int(value: i32, seed: u64) -> u64 {
    hash(&value.to_le_bytes(), seed)
}

/// Hashes a `numeric` as the server does. Its digits arrive without groups of zeros at either end.
fn hash_decimal(bytes: &[u8], seed: u64, swapped: &mut Vec<u8>) -> Option<u64> {
    let ([_, weight, sign, _], groups) = bytes.as_chunks().0.split_first_chunk()?;
    let sign = u16::from_be_bytes(*sign);
    swapped.clear();
    swapped.extend(groups.iter().flat_map(|[high, low]| [*low, *high]));
    let magnitude = match groups {
        _ if sign > codec::NEGATIVE => seed,
        [] => seed.wrapping_sub(1),
        _ => hash(swapped, seed) ^ i64::from(i16::from_be_bytes(*weight)) as u64,
    };
    Some(hash_int((sign == codec::NEGATIVE).into(), magnitude))
}

pub struct Digest {
    /// Each hashed value's position in the row, with its type and seeds.
    parts: Vec<(usize, Type, Seeds)>,
    scratch: Vec<u8>,
}

impl Digest {
    /// Returns `None` if one of the types has values that only the server can spell.
    pub fn new(values: Vec<(usize, Type)>) -> Option<Digest> {
        let part = |(number, (position, ty)): (usize, (usize, Type))| {
            (!matches!(ty, Type::Other(_) | Type::Unknown)).then(|| (position, ty, Seeds::at(number)))
        };
        Some(Digest { parts: values.into_iter().enumerate().map(part).collect::<Option<_>>()?, scratch: Vec::new() })
    }

    pub fn of(&mut self, row: &[Option<&[u8]>]) -> i64 {
        let parts = self.parts.iter().map(|(position, ty, seeds)| match row[*position] {
            None => seeds.null,
            // A value that cannot be decoded is hashed as raw bytes, so that its row is still copied.
            Some(bytes) => part(bytes, ty, seeds, &mut self.scratch).unwrap_or_else(|| hash(bytes, seeds.null)),
        });
        parts.fold(0, |sum, part| sum ^ part) as i64
    }
}

fn part(bytes: &[u8], ty: &Type, seeds: &Seeds, scratch: &mut Vec<u8>) -> Option<u64> {
    let seed = seeds.value;
    let number = || codec::integer(bytes).ok();
    Some(match ty {
        Type::SmallInt | Type::Int => hash_int(number()? as i32, seed),
        Type::BigInt => hash_int(seeds.short() as i32, number()? as u64),
        Type::Decimal { precision: Some(_), .. } => hash_decimal(bytes, seed, scratch)?,
        Type::Date if !matches!(number()? as i32, i32::MIN | i32::MAX) => hash_int(number()? as i32, seed),
        Type::Text(_) => hash(bytes, seed),
        _ => hash(text::format(&codec::decode(bytes, ty).ok()?, ty).ok()?.as_bytes(), seed),
    })
}
