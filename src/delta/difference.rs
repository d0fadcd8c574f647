//! Compares two sets of rows by their keys and checksums.

use super::keys;
use super::sorted::{MergedRuns, SortedRun, Sorter};
use crate::error::Result;
use crate::place::{Executor, Placement};
use crate::value::batch::Cells;
use crate::value::{Column, text};

const MOST_NAMED: usize = 20;

#[derive(Default, serde::Serialize)]
pub struct DifferingKeys {
    pub count: u64,
    /// The first few.
    pub keys: Vec<String>,
}

#[derive(Default, serde::Serialize)]
pub struct Difference {
    pub rows: u64,
    /// In the result, but not in the table.
    pub missing: DifferingKeys,
    pub extra: DifferingKeys,
    pub different: DifferingKeys,
}

/// Each row has a key, and then a checksum as text. A key with a NULL is the empty key.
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

/// Without `names_keys`, the key is only the checksum again.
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
            std::cmp::Ordering::Greater => (&mut difference.missing, ours - theirs),
            std::cmp::Ordering::Less => (&mut difference.extra, theirs - ours),
            std::cmp::Ordering::Equal => (&mut difference.different, u64::from(differs)),
        };
        found.count += count;
        if names_keys && count > 0 && found.keys.len() < MOST_NAMED {
            found.keys.push(if next.is_empty() {
                "a NULL key".into()
            } else {
                text::show_key(key, &keys::decode(&next, key)?)
            });
        }
    }
    Ok(difference)
}
