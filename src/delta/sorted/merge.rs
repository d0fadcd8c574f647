//! Reads several runs as one.

use super::run::{Entry, RunCursor, SortedRun};
use crate::error::Result;

/// The entries of several runs, in the order of their keys. Of equal keys, the later run's comes first.
pub struct MergedRuns<'a> {
    /// The cursors are in descending order, so the last one holds the next entry.
    #[expect(clippy::vec_box, reason = "cursors move in the list")]
    cursors: Vec<Box<RunCursor<'a>>>,
}

impl<'a> MergedRuns<'a> {
    pub fn new(runs: impl IntoIterator<Item = &'a mut SortedRun>) -> Result<MergedRuns<'a>> {
        let mut merge = MergedRuns { cursors: Vec::new() };
        for (rank, run) in runs.into_iter().enumerate() {
            let mut cursor = RunCursor::new(run, rank)?;
            if cursor.advance()? {
                merge.cursors.push(Box::new(cursor));
                merge.put_last_in_place();
            }
        }
        Ok(merge)
    }

    #[inline]
    pub fn peek(&self) -> Option<Entry<'_>> {
        self.cursors.last().map(|next| next.entry())
    }

    #[inline(never)]
    fn put_last_in_place(&mut self) {
        let Some((moved, others)) = self.cursors.split_last() else { return };
        let place =
            others.partition_point(|other| other.key().cmp(&moved.key()).then(moved.rank.cmp(&other.rank)).is_gt());
        self.cursors[place..].rotate_right(1);
    }

    /// Moves past one entry, and says whether the next has the same key.
    #[inline(always)]
    pub fn next_entry(&mut self) -> Result<bool> {
        let Some((moved, others)) = self.cursors.split_last_mut() else { return Ok(false) };
        let second = others.last().map(|second| second.key());
        let is_also_elsewhere = second == Some(moved.key());
        if !moved.advance()? {
            self.cursors.pop();
            return Ok(is_also_elsewhere);
        }
        let repeats = moved.repeats;
        if second.is_some_and(|second| second <= moved.key()) {
            self.put_last_in_place();
        }
        Ok(repeats || is_also_elsewhere)
    }

    /// Moves past every entry of the next key, and says how many there were.
    #[inline(always)]
    pub fn next_key(&mut self) -> Result<usize> {
        let mut count = usize::from(!self.cursors.is_empty());
        while self.next_entry()? {
            count += 1;
        }
        Ok(count)
    }
}
