//! Entries sorted by key, in temporary files, so that memory does not grow with the table.
//!
//! An entry is written as three lengths, each a LEB128 number: the bytes that its key shares with the one before,
//! the rest of its key, and its value. Then come that rest and the value.

use std::cmp::Ordering;
use std::io::{BufRead, BufReader, BufWriter, Read, Seek, Write};

use tempfile::SpooledTempFile;

use crate::error::{Error, Result};

const IN_MEMORY_BYTES: usize = 1 << 20;
/// Small runs are sorted while the source is still sending. Later ones grow, so that there are never very many.
const FIRST_RUN_BYTES: usize = 4 << 20;
const LARGEST_RUN_BYTES: usize = 64 << 20;

/// A key's first bytes, which mostly decide its order.
fn start_of(key: &[u8]) -> u64 {
    let padded = || std::array::from_fn(|position| key.get(position).copied().unwrap_or(0));
    u64::from_be_bytes(key.first_chunk().copied().unwrap_or_else(padded))
}

pub fn compare(left: &[u8], right: &[u8]) -> Ordering {
    let rest = || if left.len().max(right.len()) <= 8 { left.len().cmp(&right.len()) } else { left.cmp(right) };
    start_of(left).cmp(&start_of(right)).then_with(rest)
}

pub struct Run {
    file: SpooledTempFile,
    pub bytes: u64,
}

impl Run {
    pub fn new() -> Run {
        Run { file: SpooledTempFile::new(IN_MEMORY_BYTES), bytes: 0 }
    }

    /// Adds bytes that an earlier run's `bytes_from_start` gave.
    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.bytes += bytes.len() as u64;
        Ok(self.file.write_all(bytes)?)
    }

    pub fn bytes_from_start(&mut self) -> Result<impl BufRead + '_> {
        self.file.rewind()?;
        Ok(BufReader::with_capacity(1 << 16, &mut self.file))
    }
}

/// Takes entries in the order of their keys.
pub struct RunWriter {
    out: BufWriter<SpooledTempFile>,
    previous: Vec<u8>,
    pub entries: u64,
}

impl RunWriter {
    pub fn new() -> RunWriter {
        RunWriter { out: BufWriter::with_capacity(1 << 16, Run::new().file), previous: Vec::new(), entries: 0 }
    }

    fn push_length(&mut self, mut length: usize) -> std::io::Result<()> {
        while length >= 0x80 {
            self.out.write_all(&[length as u8 | 0x80])?;
            length >>= 7;
        }
        self.out.write_all(&[length as u8])
    }

    pub fn push(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        let shared = key.iter().zip(&self.previous).take_while(|(new, old)| new == old).count();
        let lengths = [shared, key.len() - shared, value.len()];
        if lengths.iter().all(|length| *length < 0x80) {
            self.out.write_all(&lengths.map(|length| length as u8))?;
        } else {
            lengths.into_iter().try_for_each(|length| self.push_length(length))?;
        }
        self.out.write_all(&key[shared..])?;
        self.out.write_all(value)?;
        key.clone_into(&mut self.previous);
        self.entries += 1;
        Ok(())
    }

    pub fn finish(self) -> Result<Run> {
        let mut file = self.out.into_inner().map_err(|error| error.into_error())?;
        Ok(Run { bytes: file.stream_position()?, file })
    }
}

struct Cursor<'a> {
    input: BufReader<&'a mut SpooledTempFile>,
    key: Vec<u8>,
    /// `start_of` the key.
    start: u64,
    /// The length of the value, while that is read straight from the input's buffer.
    buffered: usize,
    /// Any other value.
    copied: Vec<u8>,
    /// Its run's place among those merged.
    rank: usize,
    size: u64,
}

pub fn damaged() -> Error {
    Error::run("the saved checksums are damaged").hint("run once with --full")
}

impl Cursor<'_> {
    fn length(&mut self) -> Result<usize> {
        let (mut length, mut byte) = (0, [0]);
        for shift in (0..35).step_by(7) {
            self.input.read_exact(&mut byte).map_err(|_| damaged())?;
            length |= u64::from(byte[0] & 0x7f) << shift;
            if byte[0] < 0x80 && length <= self.size {
                return Ok(length as usize);
            }
        }
        Err(damaged())
    }

    fn advance(&mut self) -> Result<bool> {
        self.input.consume(std::mem::take(&mut self.buffered));
        match *self.input.fill_buf()? {
            [] => return Ok(false),
            [shared @ ..0x80, rest @ ..0x80, value @ 1..0x80, ref body @ ..]
                if usize::from(rest + value) <= body.len() =>
            {
                self.key.truncate(shared.into());
                self.key.extend(body[..rest.into()].iter().copied());
                self.input.consume(3 + usize::from(rest));
                self.buffered = value.into();
            }
            _ => self.copy_entry()?,
        }
        self.start = start_of(&self.key);
        Ok(true)
    }

    fn copy_entry(&mut self) -> Result<()> {
        let [shared, rest, value] = [self.length()?, self.length()?, self.length()?];
        self.key.resize(shared + rest, 0);
        self.copied.resize(value, 0);
        self.input
            .read_exact(&mut self.key[shared..])
            .and_then(|()| self.input.read_exact(&mut self.copied))
            .map_err(|_| damaged())
    }

    fn value(&self) -> &[u8] {
        if self.buffered > 0 { &self.input.buffer()[..self.buffered] } else { &self.copied }
    }
}

/// The entries of several runs, in the order of their keys. Of equal keys, the later run's comes first.
pub struct Merge<'a> {
    /// The next entry is the last cursor's.
    #[expect(clippy::vec_box, reason = "a cursor moves in the list for every entry")]
    cursors: Vec<Box<Cursor<'a>>>,
    passed: Vec<u8>,
}

impl<'a> Merge<'a> {
    pub fn new(runs: impl IntoIterator<Item = &'a mut Run>) -> Result<Merge<'a>> {
        let mut merge = Merge { cursors: Vec::new(), passed: Vec::new() };
        for (rank, run) in runs.into_iter().enumerate() {
            run.file.rewind()?;
            let input = BufReader::with_capacity(1 << 16, &mut run.file);
            merge.cursors.push(Box::new(Cursor {
                input,
                key: vec![],
                start: 0,
                buffered: 0,
                copied: vec![],
                rank,
                size: run.bytes,
            }));
            merge.advance()?;
        }
        Ok(merge)
    }

    pub fn peek(&self) -> Option<(&[u8], &[u8])> {
        self.cursors.last().map(|next| (&next.key[..], next.value()))
    }

    fn advance(&mut self) -> Result<()> {
        let Some((moved, others)) = self.cursors.split_last_mut() else { return Ok(()) };
        if !moved.advance()? {
            self.cursors.pop();
            return Ok(());
        }
        let is_later = |other: &Cursor| {
            other
                .start
                .cmp(&moved.start)
                .then_with(|| other.key.cmp(&moved.key).then(moved.rank.cmp(&other.rank)))
                .is_gt()
        };
        if others.last().is_some_and(|next| !is_later(next)) {
            let place = others.partition_point(|other| is_later(other));
            self.cursors[place..].rotate_right(1);
        }
        Ok(())
    }

    /// Moves past every entry of the next key, and says how many there were.
    pub fn next_key(&mut self) -> Result<usize> {
        let Some(next) = self.cursors.last() else { return Ok(0) };
        self.passed.clone_from(&next.key);
        let (start, mut count) = (next.start, 1);
        self.advance()?;
        while self.cursors.last().is_some_and(|next| next.start == start && next.key == self.passed) {
            self.advance()?;
            count += 1;
        }
        Ok(count)
    }

    pub fn passed_key(&self) -> &[u8] {
        &self.passed
    }
}

/// Takes entries in any order.
#[derive(Default)]
pub struct Sorter {
    bytes: Vec<u8>,
    /// `start_of` the key; then where the key starts, and where it and the value end.
    index: Vec<(u64, u32, u32, u32)>,
    runs: Vec<Run>,
}

impl Sorter {
    pub fn push(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(key);
        self.bytes.extend_from_slice(value);
        self.index.push((start_of(key), start as u32, (start + key.len()) as u32, self.bytes.len() as u32));
        let limit = (FIRST_RUN_BYTES * (1 + self.runs.len() / 4)).min(LARGEST_RUN_BYTES);
        if self.bytes.len() + size_of_val(&self.index[..]) >= limit { self.spill() } else { Ok(()) }
    }

    /// A table's rows mostly come in order, but for the updated ones. The sort finds no run between those, and is quick
    /// once each is moved to the end. It cannot be told from its neighbour, so that goes too.
    fn set_strays_aside(&mut self) {
        let (mut in_order, mut strays) = (0, Vec::new());
        for position in 0..self.index.len() {
            let entry = self.index[position];
            if in_order > 0 && self.index[in_order - 1].0 > entry.0 {
                in_order -= 1;
                strays.extend([self.index[in_order], entry]);
            } else {
                self.index[in_order] = entry;
                in_order += 1;
            }
        }
        self.index[in_order..].copy_from_slice(&strays);
    }

    fn spill(&mut self) -> Result<()> {
        self.set_strays_aside();
        let (part, mut run) = (|start: u32, end: u32| &self.bytes[start as usize..end as usize], RunWriter::new());
        self.index
            .sort_by(|left, right| left.0.cmp(&right.0).then_with(|| part(left.1, left.2).cmp(part(right.1, right.2))));
        self.index
            .drain(..)
            .try_for_each(|(_, start, middle, end)| run.push(part(start, middle), part(middle, end)))?;
        self.bytes.clear();
        self.runs.push(run.finish()?);
        Ok(())
    }

    pub fn finish(mut self) -> Result<Vec<Run>> {
        self.spill().map(|()| self.runs)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn later_runs_win_and_keys_come_in_order() {
        let run = |entries: &[(&str, &str)]| {
            let mut sorter = Sorter::default();
            entries.iter().for_each(|(key, value)| sorter.push(key.as_bytes(), value.as_bytes()).unwrap());
            sorter.finish().unwrap().remove(0)
        };
        let long = "k".repeat(300);
        let mut runs = [run(&[("b", "old"), (&long, "1"), ("", "2")]), run(&[("b", "new"), ("ab", "3")])];
        let (mut merge, mut seen) = (Merge::new(&mut runs).unwrap(), Vec::new());
        while let Some((key, value)) = merge.peek() {
            seen.push((key.len(), String::from_utf8(value.to_vec()).unwrap(), merge.next_key().unwrap()));
        }
        assert_eq!(seen, [(0, "2".into(), 1), (2, "3".into(), 1), (1, "new".into(), 2), (300, "1".into(), 1)]);
    }
}
