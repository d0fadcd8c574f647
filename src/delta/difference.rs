//! Compares two sets of rows by their keys and checksums.

use std::cmp::Ordering;

use super::keys::{self, Keys};
use super::sorted::{MergedRuns, SortedRun, Sorter};
use crate::error::{Error, Result};
use crate::place::{Executor, Placement};
use crate::value::batch::Cells;
use crate::value::{Column, text};

const MOST_NAMED: usize = 20;

#[derive(Default, serde::Serialize)]
pub struct DifferingKeys {
    pub count: u64,
    /// The first few keys, written for the user.
    pub keys: Vec<String>,
}

#[derive(Default, serde::Serialize)]
pub struct Difference {
    pub rows: u64,
    /// The keys that are in the result, but not in the table.
    pub missing: DifferingKeys,
    pub extra: DifferingKeys,
    pub different: DifferingKeys,
}

/// Reads and sorts rows that have a key and then a checksum as text. A key with a NULL becomes the empty key.
fn sorted(rows: &Placement, key: &[Column], executor: &Executor) -> Result<Vec<SortedRun>> {
    let mut sorter = Sorter::default();
    let mut bytes = Vec::new();
    executor.prepare(rows)?;
    executor.read(&rows.root, &mut |batch| {
        let cells = Cells::of(&batch)?;
        executor.report(batch.num_rows() as u64);
        (0..batch.num_rows()).try_for_each(|row| {
            let is_whole = keys::encode(&cells, row, key, &mut bytes)?;
            sorter.push(if is_whole { &bytes } else { &[] }, cells[cells.len() - 1].get(row).text()?.as_bytes())
        })
    })?;
    sorter.finish()
}

/// Compares `result` with `table`. Without `names_keys`, the key is only the checksum again, and is not shown.
pub fn between(
    result: &Placement,
    table: &Placement,
    key: &[Column],
    names_keys: bool,
    executor: &Executor,
) -> Result<Difference> {
    let mut wanted = sorted(result, key, executor)?;
    let mut stored = sorted(table, key, executor)?;
    let mut wanted = MergedRuns::new(&mut wanted)?;
    let mut stored = MergedRuns::new(&mut stored)?;
    let mut difference = Difference::default();
    while let Some(next) = wanted.peek().into_iter().chain(stored.peek()).map(|entry| entry.key.bytes.to_vec()).min() {
        let differs = wanted.peek() != stored.peek();
        let [ours, theirs] = [&mut wanted, &mut stored]
            .map(|side| if side.peek().is_some_and(|entry| entry.key.bytes == next) { side.next_key() } else { Ok(0) });
        let ours = ours? as u64;
        let theirs = theirs? as u64;
        difference.rows += ours;
        let (found, count) = match ours.cmp(&theirs) {
            Ordering::Greater => (&mut difference.missing, ours - theirs),
            Ordering::Less => (&mut difference.extra, theirs - ours),
            Ordering::Equal => (&mut difference.different, u64::from(differs)),
        };
        found.count += count;
        if names_keys && count > 0 && found.keys.len() < MOST_NAMED {
            let shown =
                if next.is_empty() { "a NULL key".into() } else { text::show_key(key, &keys::decode(&next, key)?) };
            found.keys.push(shown);
        }
    }
    Ok(difference)
}

/// In place of a checksum, this marks a row of the result that deletes its key.
pub const DELETION: &str = "deleted";
/// In place of a checksum, this marks a stored row that stays unless the result has its key.
pub const OUT_OF_SCOPE: &str = "out of scope";

/// How the keys of a result compare with those of a table.
#[derive(Default)]
pub struct Tally {
    pub new: u64,
    pub changed: u64,
    /// The stored rows whose key the result does not have.
    pub gone: u64,
    /// The stored rows whose key the result deletes.
    pub deleted: u64,
    pub stored: u64,
}

/// Counts what a load of `result` would find. With `only`, it would read no other keys than those. As a load does, this
/// fails if the result has a key twice or with a NULL.
pub fn tally(
    result: &Placement,
    table: Option<&Placement>,
    key: &[Column],
    only: Option<&mut Keys>,
    executor: &Executor,
) -> Result<Tally> {
    let mut wanted = sorted(result, key, executor)?;
    let mut stored = table.map_or(Ok(vec![]), |table| sorted(table, key, executor))?;
    let mut wanted = MergedRuns::new(&mut wanted)?;
    let mut stored = MergedRuns::new(&mut stored)?;
    let mut only = only.map(|keys| MergedRuns::new([&mut keys.run])).transpose()?;
    let mut tally = Tally::default();
    while let Some(next) = wanted.peek().into_iter().chain(stored.peek()).map(|entry| entry.key.bytes.to_vec()).min() {
        let [ours, theirs] = [&mut wanted, &mut stored].map(|side| {
            let checksum = side.peek().filter(|entry| entry.key.bytes == next).map(|entry| entry.value.to_vec());
            checksum.map(|checksum| side.next_key().map(|rows| (checksum, rows as u64))).transpose()
        });
        let ours = ours?;
        let theirs = theirs?;
        let in_scope = theirs.as_ref().filter(|(checksum, _)| checksum != OUT_OF_SCOPE.as_bytes());
        let stored_rows = in_scope.map_or(0, |(_, rows)| *rows);
        tally.stored += stored_rows;
        if let Some(only) = &mut only {
            while only.peek().is_some_and(|entry| entry.key.bytes < next.as_slice()) {
                only.next_key()?;
            }
            if only.peek().is_none_or(|entry| entry.key.bytes != next) {
                continue;
            }
        }
        match (ours, theirs) {
            (Some(_), _) if next.is_empty() => {
                return Err(Error::run("the result has a row whose key is NULL")
                    .without_values()
                    .hint("filter such rows out, or choose another `key`"));
            }
            (Some((_, 2..)), _) => return Err(keys::repeated_key(key, &keys::decode(&next, key)?)),
            (Some((checksum, _)), _) if checksum == DELETION.as_bytes() => tally.deleted += stored_rows,
            (Some(_), None) => tally.new += 1,
            (Some((ours, _)), Some((theirs, _))) => tally.changed += u64::from(ours != theirs),
            (None, _) => tally.gone += stored_rows,
        }
    }
    Ok(tally)
}
