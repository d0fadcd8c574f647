//! What each row of an input was joined by at the last load, since neither a log nor a row's version tells that later.
//!
//! An entry is a 128-bit hash of the row's primary key, with its values. The hash's first bits pick a bucket, which is
//! one row of `_downflow_links` and holds a sorted run. So a load reads and writes only the buckets of changed rows.

use std::cmp::Ordering;
use std::io::Read;

use arrow::array::RecordBatch;
use itertools::Itertools;
use xxhash_rust::xxh3::xxh3_128;

use super::route::Input;
use super::rows::{self, RowCollector};
use crate::delta::keys::{self, Keys};
use crate::delta::sorted::{MergedRuns, RunWriter, SortedRun, Sorter, damaged};
use crate::error::Result;
use crate::state::position::Buckets;
use crate::store::ledger::{Entries, Numbers};
use crate::value::batch::Cells;
use crate::value::{Column, Value};

const USUAL_ROWS_PER_BUCKET: u64 = 32;
const MOST_ROWS_PER_BUCKET: u64 = 512;
const BITS: std::ops::RangeInclusive<u32> = 8..=28;
/// Oracle takes no longer list.
const BUCKETS_PER_STATEMENT: usize = 1000;

impl Buckets {
    pub fn for_rows(estimate: u64) -> Buckets {
        let bits = (estimate / USUAL_ROWS_PER_BUCKET).max(1).ilog2();
        Buckets { bits: bits.clamp(*BITS.start(), *BITS.end()), rows: 0 }
    }

    pub fn are_overfull(&self) -> bool {
        self.bits < *BITS.end() && self.rows >> self.bits > MOST_ROWS_PER_BUCKET
    }
}

/// The entries of some of an input's rows, as they are now.
pub struct Present {
    key: Vec<Column>,
    values: Vec<Column>,
    /// An empty entry stands for a row that is gone, unless `rows` has one for the same key.
    asked_for: Sorter,
    rows: Sorter,
}

impl Present {
    pub fn new(input: &Input) -> Present {
        Present { key: input.key(), values: input.values(), asked_for: Sorter::default(), rows: Sorter::default() }
    }

    pub fn ask_for(&mut self, keys: &mut Keys) -> Result<()> {
        keys.for_each(|key| self.asked_for.push(&xxh3_128(key).to_be_bytes(), &[]))
    }

    pub fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        let cells = Cells::of(batch)?;
        let mut key = Vec::new();
        let mut values = Vec::new();
        for row in 0..batch.num_rows() {
            keys::encode(&cells, row, &self.key, &mut key)?;
            values.clear();
            rows::encode(cells[self.key.len()..].iter().map(|cells| cells.get(row)), &self.values, &mut values)?;
            self.rows.push(&xxh3_128(&key).to_be_bytes(), &values)?;
        }
        Ok(())
    }

    fn finish(self) -> Result<Vec<SortedRun>> {
        Ok(self.asked_for.finish()?.into_iter().chain(self.rows.finish()?).collect())
    }
}

/// One input's buckets in the ledger.
pub struct InputLinks<'a> {
    pub ledger: &'a Entries<'a>,
    pub number: usize,
    pub buckets: &'a mut Buckets,
}

/// Which rows a `Present` has.
#[derive(Clone, Copy, PartialEq)]
enum Extent {
    /// It has the rows that may have changed.
    Changed,
    Whole,
}

impl InputLinks<'_> {
    fn all(&self) -> Numbers<'static> {
        let first = (self.number as i64) << 32;
        Numbers::Between(first, first + i64::from(u32::MAX))
    }

    fn bucket_of(&self, hash_start: u64) -> i64 {
        ((self.number as i64) << 32) + (hash_start >> (64 - self.buckets.bits)) as i64
    }

    /// Saves the entries of all rows in place of any that are there.
    pub fn rebuild(&mut self, present: Present) -> Result<()> {
        self.ledger.delete_numbered(self.all())?;
        self.buckets.rows = 0;
        let mut written = self.merge(&mut present.finish()?, &mut SortedRun::new(), Extent::Whole, None)?;
        self.insert(&mut written)
    }

    /// Saves the entries of rows that may have changed, and adds their old and new values to `changed`.
    pub fn update(&mut self, present: Present, changed: &mut RowCollector) -> Result<()> {
        let mut present = present.finish()?;
        let mut saved = SortedRun::new();
        self.for_each_list(
            MergedRuns::new(&mut present)?,
            |start| self.bucket_of(start),
            |list| self.read(list, &mut saved),
        )?;
        let written = self.merge(&mut present, &mut saved, Extent::Changed, Some(changed))?;
        self.replace(written)
    }

    /// Compares the entries of all rows with the saved ones, and adds the values of those that differ to `changed`.
    pub fn reconcile(&mut self, present: Present, changed: &mut RowCollector) -> Result<()> {
        let mut saved = SortedRun::new();
        self.read(self.all(), &mut saved)?;
        let written = self.merge(&mut present.finish()?, &mut saved, Extent::Whole, Some(changed))?;
        self.replace(written)
    }

    /// Each bucket's first entry has its whole key, so the buckets in order make one run.
    fn read(&self, numbers: Numbers, saved: &mut SortedRun) -> Result<()> {
        self.ledger.read_numbered(numbers, &mut |batch| {
            let cells = Cells::of(&batch)?;
            (0..batch.num_rows()).try_for_each(|row| saved.append(cells[1].get(row).bytes()?))
        })
    }

    /// Hands out the numbers of the entries' buckets, in rising order and a list at a time.
    fn for_each_list(
        &self,
        mut entries: MergedRuns,
        bucket_of: impl Fn(u64) -> i64,
        mut take: impl FnMut(Numbers) -> Result<()>,
    ) -> Result<()> {
        let mut list = Vec::new();
        while let Some(bucket) = entries.peek().map(|entry| bucket_of(entry.key.start)) {
            if list.last() != Some(&bucket) {
                if list.len() == BUCKETS_PER_STATEMENT {
                    take(Numbers::Listed(&std::mem::take(&mut list)))?;
                }
                list.push(bucket);
            }
            entries.next_key()?;
        }
        if list.is_empty() { Ok(()) } else { take(Numbers::Listed(&list)) }
    }

    /// Returns the buckets that have to be written, each under its number.
    fn merge(
        &mut self,
        present: &mut [SortedRun],
        saved: &mut SortedRun,
        extent: Extent,
        mut changed: Option<&mut RowCollector>,
    ) -> Result<SortedRun> {
        let mut present = MergedRuns::new(present)?;
        let mut saved = MergedRuns::new([saved])?;
        let mut written = RunWriter::new();
        let mut bucket = RunWriter::new();
        let mut differs = false;
        while let Some(key) = present.peek().into_iter().chain(saved.peek()).map(|entry| entry.key).min() {
            let number = self.bucket_of(key.start);
            let [new, old] = [&present, &saved].map(|side| side.peek().filter(|entry| entry.key == key));
            let is_named = new.is_some();
            let was_saved = old.is_some();
            let old = old.map_or(&[][..], |entry| entry.value);
            let new = new.map_or(if extent == Extent::Whole { &[][..] } else { old }, |entry| entry.value);
            if let Some(changed) =
                changed.as_deref_mut().filter(|_| new != old || is_named && extent == Extent::Changed)
            {
                [old, new]
                    .iter()
                    .filter(|values| !values.is_empty())
                    .try_for_each(|values| changed.add_encoded(values))?;
            }
            differs |= new != old;
            match new.is_empty().cmp(&old.is_empty()) {
                Ordering::Less => self.buckets.rows += 1,
                Ordering::Greater => self.buckets.rows = self.buckets.rows.checked_sub(1).ok_or_else(damaged)?,
                Ordering::Equal => {}
            }
            if !new.is_empty() {
                bucket.push(key.bytes, new)?;
            }
            for (side, has_key) in [(&mut present, is_named), (&mut saved, was_saved)] {
                if has_key {
                    side.next_key()?;
                }
            }
            if [&present, &saved]
                .iter()
                .flat_map(|side| side.peek())
                .all(|next| self.bucket_of(next.key.start) != number)
            {
                let mut entries = std::mem::replace(&mut bucket, RunWriter::new()).finish()?;
                if std::mem::take(&mut differs) {
                    let mut bytes = Vec::new();
                    entries.bytes_from_start()?.read_to_end(&mut bytes)?;
                    written.push(&number.to_be_bytes(), &bytes)?;
                }
            }
        }
        written.finish()
    }

    fn replace(&self, mut written: SortedRun) -> Result<()> {
        self.for_each_list(
            MergedRuns::new([&mut written])?,
            |number| number as i64,
            |list| self.ledger.delete_numbered(list),
        )?;
        self.insert(&mut written)
    }

    fn insert(&self, written: &mut SortedRun) -> Result<()> {
        if written.bytes == 0 {
            return Ok(());
        }
        let mut buckets = MergedRuns::new([written])?;
        let rows = std::iter::from_fn(|| {
            let bucket = buckets.peek().map(|bucket| (bucket.key.start as i64, bucket.value.to_vec()))?;
            Some(buckets.next_key().map(|_| bucket))
        });
        let filled = rows.filter_ok(|(_, entries)| !entries.is_empty());
        self.ledger.insert(&mut filled.map_ok(|(number, entries)| vec![number.into(), Value::Bytes(entries.into())]))
    }
}
