//! A join's table: rows in memory, chained by their keys.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::buffer::{NullBuffer, ScalarBuffer};
use arrow::compute::concat_batches;
use arrow::datatypes::{DataType, Int64Type};
use datafusion_common::hash_utils::{RandomState, create_hashes};
use itertools::Itertools;

use crate::error::Result;
use crate::store::engine::Input;
use crate::store::engine::memory::Allowance;
use crate::store::engine::run::key_filter::{Slots, range_of};
use crate::store::engine::spool::Spool;

/// About what a row takes beside its own values.
pub const BYTES_A_ROW: usize = 32;
/// Rows are numbered in 32 bits, and a column of bytes has 31 for its length.
pub const MOST_BYTES: usize = i32::MAX as usize;
/// Ends a chain.
pub const NO_ROW: u32 = u32::MAX;

/// Says for each of some rows whether it has found a partner.
pub type Marks = Arc<[AtomicBool]>;

pub fn marks(rows: usize) -> Marks {
    std::iter::repeat_with(AtomicBool::default).take(rows).collect()
}

#[derive(Clone)]
pub struct Keys {
    pub positions: Vec<usize>,
    pub matches_nulls: Vec<bool>,
}

pub fn columns_at(batch: &RecordBatch, positions: &[usize]) -> Vec<ArrayRef> {
    positions.iter().map(|position| batch.column(*position).clone()).collect()
}

pub fn hashes(keys: &[ArrayRef], rows: usize) -> Result<Vec<u64>> {
    let mut hashes = vec![0; rows];
    create_hashes(keys, &RandomState::default(), &mut hashes)?;
    Ok(hashes)
}

pub struct Table {
    pub rows: RecordBatch,
    pub keys: Vec<ArrayRef>,
    pub matched: Marks,
    /// Equal codes mean equal keys. Otherwise the codes are hashes.
    pub has_exact_codes: bool,
    pub codes: ScalarBuffer<u64>,
    /// For each row, the next one in its slot.
    pub next: Vec<u32>,
    /// For each key, whether a NULL in it can find a partner here.
    finds_null: Vec<bool>,
    slots: Slots,
    firsts: Vec<u32>,
    _allowance: Option<Allowance>,
}

impl Table {
    pub fn of_spool(spool: Spool, keys: &Keys) -> Result<Table> {
        let table = Table::of_parts(&spool, &(0..spool.parts()).collect_vec(), keys)?;
        Ok(Table { _allowance: spool.into_allowance(), ..table })
    }

    pub fn of_parts(spool: &Spool, parts: &[usize], keys: &Keys) -> Result<Table> {
        let batches: Vec<RecordBatch> = parts.iter().map(|part| spool.batch(*part)).try_collect()?;
        let rows = concat_batches(&spool.schema, &batches)?;
        drop(batches);
        let count = rows.num_rows();
        let columns = columns_at(&rows, &keys.positions);
        let finds_null = columns.iter().zip(&keys.matches_nulls).map(|(key, matches)| *matches && key.null_count() > 0);
        let finds_null = finds_null.collect_vec();
        let integers =
            columns.first().filter(|only| columns.len() == 1 && !finds_null[0] && only.data_type() == &DataType::Int64);
        let range = integers.and_then(|only| range_of(only.as_primitive()));
        let slots =
            range.and_then(|range| Slots::direct(range, 5 * count + (1 << 16))).unwrap_or(Slots::hashed(2 * count));
        let mut table = Table {
            has_exact_codes: columns.is_empty() || integers.is_some(),
            matched: marks(count),
            codes: Vec::new().into(),
            next: vec![NO_ROW; count],
            firsts: vec![NO_ROW; slots.count + 1],
            keys: columns,
            _allowance: None,
            rows,
            finds_null,
            slots,
        };
        table.codes = table.codes_of(&table.keys, count)?;
        let hopeless = table.rows_without_partner(&table.keys);
        // Going backwards leaves each chain in the rows' own order.
        for row in (0..count).rev().filter(|row| hopeless.as_ref().is_none_or(|nulls| nulls.is_valid(*row))) {
            table.next[row] = std::mem::replace(&mut table.firsts[slots.of(table.codes[row])], row as u32);
        }
        Ok(table)
    }

    pub fn codes_of(&self, keys: &[ArrayRef], rows: usize) -> Result<ScalarBuffer<u64>> {
        Ok(match keys {
            [only] if self.has_exact_codes => only.as_primitive::<Int64Type>().values().inner().clone().into(),
            _ => hashes(keys, rows)?.into(),
        })
    }

    /// Marks as NULL the rows that a NULL key keeps from having a partner.
    fn rows_without_partner(&self, keys: &[ArrayRef]) -> Option<NullBuffer> {
        let strict = keys.iter().zip(&self.finds_null).filter(|(_, finds_null)| !**finds_null);
        strict.fold(None, |nulls, (key, _)| NullBuffer::union(nulls.as_ref(), key.nulls()))
    }

    /// Returns for each row the first of the table's rows that might be its partner.
    pub fn first_candidates(&self, keys: &[ArrayRef], codes: &[u64]) -> Vec<u32> {
        let mut firsts = codes.iter().map(|code| self.firsts[self.slots.of(*code)]).collect_vec();
        if let Some(nulls) = self.rows_without_partner(keys) {
            (!nulls.inner()).set_indices().for_each(|row| firsts[row] = NO_ROW);
        }
        firsts
    }
}
