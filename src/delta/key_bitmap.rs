//! The first step of `hash` for one large table with a whole number as its key: which keys it has, and which of their
//! rows were written since the last load. The source packs both into bits, so that next to nothing is sent.
//!
//! A row that is there now, and was written before the last load's horizon, is the same row that the last load saw.

use super::keys::Keys;
use super::request::DeltaRequest;
use super::signature;
use super::sorted::{MergedRuns, RunWriter, SortedRun, Sorter, damaged};
use crate::error::Result;
use crate::place::Executor;
use crate::plan::{Aggregate, Expr, Plan, facts, rules};
use crate::sql::dialect::Workload;
use crate::state::position::Horizon;
use crate::store::Database;
use crate::value::batch::Cells;
use crate::value::{Column, Type, Value};

/// In a smaller table, signatures cost no more than the queries that this adds.
const FEWEST_ROWS: u64 = 10_000;
/// A block is 64 consecutive keys. With fewer rows in each than this, signatures are quicker.
const FEWEST_ROWS_PER_BLOCK: u64 = 4;
/// The source holds all blocks in memory, at about 180 bytes each.
const MOST_BLOCKS: u64 = 1 << 20;

pub struct KeyBitmap {
    /// This query gives each key with the transaction that wrote its row.
    rows: Plan,
    /// This query gives the table's least and greatest key.
    pub ends: Plan,
    estimated_rows: u64,
    basis: i64,
}

/// The query for one run's blocks.
pub struct BitmapQuery<'a> {
    database: &'a dyn Database,
    pub sql: String,
}

impl KeyBitmap {
    pub fn new(request: &DeltaRequest, basis: i64) -> Option<KeyBitmap> {
        let root = &request.placement.root;
        let (table, key) = facts::carried(&root.plan, request.key)?;
        let estimated_rows = table.estimated_rows.filter(|rows| *rows >= FEWEST_ROWS)?;
        let &[position] = &key[..] else { return None };
        if key != table.key || !table.key_is_enforced || !table.columns[position].ty.is_integer() {
            return None;
        }
        let (versioned, writer) = signature::with_version(root.plan.clone().unordered())?;
        let asked = [&root.plan.fields[request.key[0]], &writer].map(|field| (field.renewed(), field.expr()));
        let scan = Plan::scan(table.clone().into(), root.plan.origin.clone());
        let end = |function| {
            let key = &scan.fields[position];
            (key.renewed(), Expr::aggregate(function, vec![key.expr()], key.column.ty.clone()))
        };
        let ends = [Aggregate::Min, Aggregate::Max].map(end).into();
        let rows = rules::simplify(versioned.project(asked));
        Some(KeyBitmap { rows, ends: rules::simplify(scan.aggregate(vec![], ends)), estimated_rows, basis })
    }

    /// Returns the horizon to save with this load, and the bitmap's query if the saved horizon allows one.
    pub fn plan<'a>(
        &self,
        database: &'a dyn Database,
        saved: Option<&Horizon>,
    ) -> Result<(Option<Horizon>, Option<BitmapQuery<'a>>)> {
        let Some(bitmaps) = database.key_bitmaps() else { return Ok((None, None)) };
        let saved = saved.filter(|saved| saved.basis == self.basis).map(|saved| saved.transaction);
        let (transaction, sql) = bitmaps.bitmap_query(&self.rows, saved)?;
        Ok((Some(Horizon { basis: self.basis, transaction }), sql.map(|sql| BitmapQuery { database, sql })))
    }

    /// Whether the keys lie close enough for a bitmap to pay.
    pub fn is_dense(&self, database: &dyn Database) -> Result<bool> {
        let [Value::Int(least), Value::Int(greatest)] = database.rows_of(&self.ends)?.concat()[..] else {
            return Ok(false);
        };
        Ok(greatest.abs_diff(least) / 64 < MOST_BLOCKS.min(self.estimated_rows / FEWEST_ROWS_PER_BLOCK))
    }
}

impl BitmapQuery<'_> {
    /// Adds an entry for each block: its first key, a bit for each key that is there, and a bit for each that was
    /// written since the horizon. Returns the number of rows.
    pub fn read(&self, blocks: &mut Sorter, executor: &Executor) -> Result<u64> {
        let columns = ["first", "present", "written"].map(|name| Column::new(name, Type::BigInt));
        let mut total = 0;
        self.database.tuned_for(Workload::ManyGroups, || {
            self.database.read(&self.sql, &columns, &mut |batch| {
                let cells = Cells::of(&batch)?;
                let before = total;
                for row in 0..batch.num_rows() {
                    let [first, present, written] = [0, 1, 2].map(|column| cells[column].get(row).int());
                    let present = present?;
                    let written = written?;
                    total += u64::from(present.count_ones());
                    blocks.push(&first?.to_be_bytes(), [present, written].map(i64::to_be_bytes).as_flattened())?;
                }
                executor.report(total - before);
                Ok(())
            })
        })?;
        Ok(total)
    }
}

/// Returns the keys that have come, gone or been written, each with its saved entry.
pub fn suspects(blocks: Sorter, saved: &mut [SortedRun]) -> Result<Keys> {
    let mut blocks = blocks.finish()?;
    let mut blocks = MergedRuns::new(&mut blocks)?;
    let mut saved = MergedRuns::new(saved)?;
    let mut suspects = RunWriter::new();
    while let Some(block) = blocks.peek() {
        let first = block.key.start;
        let bits = u128::from_be_bytes(block.value.try_into().map_err(|_| damaged())?);
        let mut present = (bits >> 64) as u64;
        let written = bits as u64;
        while present != 0 {
            let place = present.trailing_zeros();
            let key = first + u64::from(place);
            name_gone(&mut saved, Some(key), &mut suspects)?;
            let entry = saved.peek().filter(|entry| entry.key.start == key).map(|entry| entry.value);
            if entry.is_none_or(<[u8]>::is_empty) || written >> place & 1 == 1 {
                suspects.push(&key.to_be_bytes(), entry.unwrap_or_default())?;
            }
            if entry.is_some() {
                saved.next_key()?;
            }
            present &= present - 1;
        }
        blocks.next_key()?;
    }
    name_gone(&mut saved, None, &mut suspects)?;
    Keys::new(suspects)
}

/// Names the saved keys before `end` as gone. It skips an empty entry, whose key had gone already.
#[inline]
fn name_gone(saved: &mut MergedRuns, end: Option<u64>, suspects: &mut RunWriter) -> Result<()> {
    while let Some(entry) = saved.peek().filter(|entry| end.is_none_or(|end| entry.key.start < end)) {
        if !entry.value.is_empty() {
            suspects.push(entry.key.bytes, entry.value)?;
        }
        saved.next_key()?;
    }
    Ok(())
}
