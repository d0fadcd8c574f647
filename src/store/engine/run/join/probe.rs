//! Looks up one batch in a join's table. However many partners it finds, it gives them in batches of the usual size.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::{ArrayRef, DynComparator, RecordBatch, UInt32Array, make_comparator, new_null_array};
use arrow::buffer::{BooleanBuffer, ScalarBuffer};
use arrow::compute::{SortOptions, take};
use itertools::Itertools;

use super::table::{Marks, NO_ROW, Table, columns_at};
use super::{Matching, PairColumns};
use crate::error::Result;
use crate::store::engine::operator::Singles;
use crate::store::engine::run::rows::Selection;
use crate::store::engine::{BatchIterator, forms};

#[derive(Clone)]
pub struct Matcher {
    pub matching: Arc<Matching>,
    pub table: Arc<Table>,
}

/// Some rows of one side, by their numbers.
type Picked<'a> = Option<(&'a RecordBatch, &'a [u32])>;

/// Takes the selected columns of the picked rows. A side that has none is NULL.
fn columns_of(selection: &Selection, picked: Picked, count: usize) -> Result<Vec<ArrayRef>> {
    let Some((batch, rows)) = picked.filter(|_| !selection.positions.is_empty()) else {
        return Ok(selection.layout.columns().map(|(_, ty)| new_null_array(&ty, count)).collect());
    };
    let all = columns_at(batch, &selection.positions);
    if rows.len() == batch.num_rows() && rows.iter().copied().eq(0..rows.len() as u32) {
        return Ok(all);
    }
    let rows = UInt32Array::from(rows.to_vec());
    Ok(all.iter().map(|array| take(array, &rows, None)).try_collect()?)
}

impl PairColumns {
    fn of(&self, probe: Picked, build: Picked) -> Result<RecordBatch> {
        let count = probe.or(build).map_or(0, |(_, rows)| rows.len());
        let arrays = [columns_of(&self.probe, probe, count)?, columns_of(&self.build, build, count)?].concat();
        forms::batch_of(&self.layout.schema, arrays, count)
    }
}

fn singles(kind: Singles, matched: &Marks, rows: std::ops::Range<usize>) -> Vec<u32> {
    rows.filter(|row| matched[*row].load(Relaxed) == (kind == Singles::Matched)).map(|row| row as u32).collect()
}

impl Matcher {
    /// The batch's own singles are given only with `is_last_table`, since a later table might have their partners.
    pub fn probe(&self, matched: Marks, batch: RecordBatch, is_last_table: bool) -> Result<BatchIterator> {
        let keys = columns_at(&batch, &self.matching.probe_keys);
        let codes = self.table.codes_of(&keys, batch.num_rows())?;
        let compared = keys.iter().zip(&self.table.keys).filter(|_| !self.table.has_exact_codes);
        let mut probe = Probe {
            comparators: compared
                .map(|(ours, theirs)| make_comparator(ours, theirs, SortOptions::default()))
                .try_collect()?,
            candidates: self.table.first_candidates(&keys, &codes),
            owes_singles: is_last_table && self.matching.output.probe != Singles::None,
            matcher: self.clone(),
            row: 0,
            batch,
            codes,
            matched,
        };
        Ok(Box::new(std::iter::from_fn(move || probe.next_batch().transpose())))
    }

    /// Gives the table's own singles, once every row has been looked up in it.
    pub fn build_singles(self) -> BatchIterator {
        let kind = self.matching.output.build;
        let count = if kind == Singles::None { 0 } else { self.table.rows.num_rows() };
        let step = self.matching.batch_rows;
        Box::new((0..count).step_by(step).map(move |start| {
            let rows = singles(kind, &self.table.matched, start..count.min(start + step));
            self.matching.given.of(None, Some((&self.table.rows, &rows)))
        }))
    }
}

struct Probe {
    matcher: Matcher,
    batch: RecordBatch,
    codes: ScalarBuffer<u64>,
    comparators: Vec<DynComparator>,
    /// For each row, the next of the table's rows to try.
    candidates: Vec<u32>,
    /// The first row that still has candidates.
    row: usize,
    matched: Marks,
    owes_singles: bool,
}

impl Probe {
    /// A batch may have no rows. That lets a long search be cancelled.
    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        if self.row == self.batch.num_rows() {
            let matching = &self.matcher.matching;
            let rows = std::mem::take(&mut self.owes_singles)
                .then(|| singles(matching.output.probe, &self.matched, 0..self.row));
            return rows.map(|rows| matching.given.of(Some((&self.batch, &rows)), None)).transpose();
        }
        let [mut ours, mut theirs] = self.pairs_with_equal_keys();
        let Matcher { matching, table } = &self.matcher;
        if !matching.predicate.is_empty() && !ours.is_empty() {
            let tested = matching.tested.of(Some((&self.batch, &ours)), Some((&table.rows, &theirs)))?;
            let met = matching.predicate.narrow(tested.columns(), BooleanBuffer::new_set(ours.len()))?;
            [ours, theirs] = [ours, theirs].map(|rows| met.set_indices().map(|pair| rows[pair]).collect());
        }
        for (kind, rows, matched) in
            [(matching.output.probe, &ours, &self.matched), (matching.output.build, &theirs, &table.matched)]
        {
            if kind != Singles::None {
                // A mark that is only read stays in the caches of all cores.
                let marks = rows.iter().map(|row| &matched[*row as usize]);
                marks.filter(|mark| !mark.load(Relaxed)).for_each(|mark| mark.store(true, Relaxed));
            }
        }
        let given = if matching.output.pairs { ours.len() } else { 0 };
        matching.given.of(Some((&self.batch, &ours[..given])), Some((&table.rows, &theirs[..given]))).map(Some)
    }

    /// Returns the next pairs, as the numbers of the batch's rows and of the table's.
    fn pairs_with_equal_keys(&mut self) -> [Vec<u32>; 2] {
        let Matcher { matching, table } = &self.matcher;
        let most = matching.batch_rows;
        let marks_only_ours = !matching.output.pairs && matching.output.build == Singles::None;
        let marks_only_theirs = !matching.output.pairs && matching.output.probe == Singles::None;
        let keys_suffice = matching.predicate.is_empty();
        let mut ours = Vec::with_capacity(most);
        let mut theirs = Vec::with_capacity(most);
        for row in self.row..self.candidates.len() {
            let is_settled = marks_only_ours && self.matched[row].load(Relaxed);
            let mut candidate = if is_settled { NO_ROW } else { self.candidates[row] };
            while candidate != NO_ROW {
                if ours.len() == most {
                    self.row = row;
                    self.candidates[row] = candidate;
                    return [ours, theirs];
                }
                let other = candidate as usize;
                candidate = table.next[other];
                if !self.has_key_of(row, other) {
                    continue;
                }
                if marks_only_theirs && keys_suffice {
                    self.mark_all_equal(row, other);
                    break;
                }
                ours.push(row as u32);
                theirs.push(other as u32);
                if marks_only_ours && keys_suffice {
                    break;
                }
            }
        }
        self.row = self.candidates.len();
        [ours, theirs]
    }

    #[inline(always)]
    fn has_key_of(&self, row: usize, other: usize) -> bool {
        self.matcher.table.codes[other] == self.codes[row]
            && self.comparators.iter().all(|compare| compare(row, other).is_eq())
    }

    /// Marks the table's rows with this row's key. Only the first to find them does that, so that it is done once.
    fn mark_all_equal(&self, row: usize, first: usize) {
        let table = &self.matcher.table;
        if !table.matched[first].load(Relaxed) {
            let next =
                |other: &usize| Some(table.next[*other]).filter(|next| *next != NO_ROW).map(|next| next as usize);
            let equal = std::iter::successors(Some(first), next).filter(|other| self.has_key_of(row, *other));
            equal.for_each(|other| table.matched[other].store(true, Relaxed));
        }
    }
}
