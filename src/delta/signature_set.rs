//! The first step of `hash` for one large table whose key no bitmap can hold, such as SAP's keys of several texts.
//!
//! Sending and sorting such keys is most of a run. But a signature made from a row's version tells it from every other
//! row, so the source sends signatures alone. A saved one that is missing is that of a changed or deleted row, and only
//! for those that are new is the source asked for keys.

use std::ops::RangeInclusive;

use nohash_hasher::IntSet;

use super::request::DeltaRequest;
use super::sorted::{MergedRuns, RunWriter, SortedRun};
use crate::error::Result;
use crate::place::{Executor, Fragment};
use crate::plan::{facts, rules};
use crate::sql::dialect::Workload;
use crate::value::Value;
use crate::value::batch::Cells;

/// A smaller table gains nothing. For the largest, the set takes 38 MB.
const ROWS: RangeInclusive<u64> = 10_000..=3_500_000;
/// The new signatures go into one statement.
const MOST_NEW: usize = 200_000;

/// The signatures that the source has now.
pub struct SignatureSet {
    signatures: IntSet<i64>,
    pub rows: u64,
}

impl SignatureSet {
    /// Whether the result has one row for each of a large table's, under its primary key.
    pub fn suits(request: &DeltaRequest) -> Result<bool> {
        let root = &request.placement.root;
        let Some((table, key)) = facts::carried(&root.plan, request.key) else { return Ok(false) };
        // Elsewhere, many rows may have the same version.
        let has_unique_versions = request.datastores.get(root.datastore()?)?.database()?.row_writers().is_some();
        let has_own_key =
            table.key_is_enforced && !table.key.is_empty() && table.key.iter().all(|part| key.contains(part));
        let is_large = table.estimated_rows.is_some_and(|rows| ROWS.contains(&rows));
        Ok(has_unique_versions && table.row_version.is_some() && has_own_key && is_large)
    }

    /// Returns the query for the last column of `keyed`, which gives each key with its signature.
    pub fn query(keyed: &Fragment) -> Fragment {
        let signature = &keyed.plan.fields[keyed.plan.fields.len() - 1..];
        keyed.with(|plan| rules::simplify(plan.select(signature)))
    }

    /// Returns `None` if the table has far more rows than was thought, or if two signatures are the same.
    pub fn read(keyed: &Fragment, executor: &Executor) -> Result<Option<SignatureSet>> {
        let expected = facts::estimated_rows(&keyed.plan).unwrap_or(0).min(*ROWS.end());
        let mut signatures = IntSet::with_capacity_and_hasher(expected as usize, Default::default());
        let mut rows = 0;
        let source = executor.datastores.get(keyed.datastore()?)?;
        source.database()?.tuned_for(Workload::ManyNarrowRows, || {
            executor.read(&SignatureSet::query(keyed), &mut |batch| {
                rows += batch.num_rows() as u64;
                executor.report(batch.num_rows() as u64);
                let cells = Cells::new(batch.column(0))?;
                let count = if rows <= *ROWS.end() { batch.num_rows() } else { 0 };
                (0..count).try_for_each(|row| cells.get(row).int().map(|signature| _ = signatures.insert(signature)))
            })
        })?;
        Ok((signatures.len() as u64 == rows).then_some(SignatureSet { signatures, rows }))
    }

    /// Holds the set against the saved entries. Returns `None` if too many signatures are new.
    pub fn difference(mut self, saved: &mut [SortedRun], keyed: &Fragment) -> Result<Option<Difference>> {
        let mut saved = MergedRuns::new(saved)?;
        let mut gone = RunWriter::new();
        while let Some(entry) = saved.peek() {
            // An empty entry is that of a key which had gone already.
            let signature = entry.value.last_chunk().map(|bytes| i64::from_be_bytes(*bytes));
            if signature.is_some_and(|signature| !self.signatures.remove(&signature)) {
                gone.push(entry.key.bytes, entry.value)?;
            }
            saved.next_key()?;
        }
        if self.signatures.len() > MOST_NEW {
            return Ok(None);
        }
        let column = keyed.plan.fields.last().map(|signature| signature.expr());
        let listed: Vec<_> = self.signatures.into_iter().map(|signature| vec![Value::Int(signature)]).collect();
        let new = (!listed.is_empty()).then(|| keyed.having_keys(Vec::from_iter(column), listed));
        Ok(Some(Difference { gone: gone.finish()?, new }))
    }
}

pub struct Difference {
    /// The saved entries whose signature the source no longer has.
    pub gone: SortedRun,
    /// The query for the keys whose signature is new, if any is.
    pub new: Option<Fragment>,
}
