//! How far a target has read its log table, and whether the log still goes on from there.

use std::collections::VecDeque;

use crate::state::position::{Gap, Progress};
use crate::value::time;

/// Every gap is awaited this long, since a session may keep numbers that it has drawn without an open transaction.
const SHORTEST_WAIT: i64 = time::DAY;
/// A gap is awaited this long if the database does not tell which transactions are open.
const LONGEST_WAIT: i64 = 7 * time::DAY;
/// Most gaps that are older than this were left by a rollback.
const LIKELY_WAIT: i64 = time::HOUR;
const MOST_GAPS: usize = 10_000;

const PRUNED: &str = "entries may have been deleted from the log table before they were read";
const RESTARTED: &str = "the log table's numbers have started again, or it was put back to a backup";

/// What a log holds of its past.
#[derive(Default)]
pub struct Remains {
    /// The checksum of the entries that now have the last number read, if there are any.
    pub checksum: Option<u64>,
    pub lowest: Option<i64>,
    /// If the log is empty, this is the last number that its database has given out, provided that it tells.
    pub drawn: Option<i64>,
}

impl Progress {
    /// Returns the lowest number that pruning must leave, so that the next run sees the log as whole.
    pub fn first_needed(&self) -> Option<i64> {
        let expected = self.gaps.iter().find(|gap| gap.is_expected);
        expected.map(|gap| gap.first.saturating_sub(1)).or(self.last)
    }

    /// Returns why the log may lack entries made after this progress. Logs are pruned from their oldest entry on.
    pub(super) fn why_broken(&self, now: &Remains, is_table: bool, is_captured: bool) -> Option<&'static str> {
        // If the log is a step and no table, its gaps are mostly the entries that the step filters out.
        let was_pruned = is_table && self.lowest.is_some_and(|before| now.lowest.is_none_or(|lowest| lowest > before));
        let is_exposed = |gap: &Gap| gap.is_expected && now.lowest.is_none_or(|lowest| lowest > gap.first);
        if was_pruned && self.gaps.iter().any(is_exposed) {
            return Some(PRUNED);
        }
        if now.checksum.is_some() {
            return (now.checksum != self.checksum).then_some(RESTARTED);
        }
        let covered = self.last.max(self.drawn);
        // The log is whole if its entries start just after what was covered, or if no number has been drawn since.
        let missing_up_to = match (now.lowest, now.drawn) {
            (Some(lowest), _) => lowest.saturating_sub(1),
            (None, Some(drawn)) => drawn,
            (None, None) => return (covered.is_some() || is_captured).then_some(PRUNED),
        };
        match missing_up_to.cmp(&covered.unwrap_or(0)) {
            std::cmp::Ordering::Less => Some(RESTARTED),
            std::cmp::Ordering::Equal => None,
            std::cmp::Ordering::Greater => Some(PRUNED),
        }
    }
}

/// The numbers of a database's transactions, where it tells them.
pub struct TransactionNumbers {
    /// The oldest transaction that was open before the log was read.
    pub oldest_open: Option<u64>,
    /// The number that the next transaction would get, taken after the log was read.
    pub next: Option<u64>,
}

/// Walks through the numbers in rising order, and keeps the ranges that they leave open.
pub struct GapWalk {
    ahead: VecDeque<Gap>,
    behind: Vec<Gap>,
}

impl GapWalk {
    pub fn new(saved: &Progress, now: i64) -> GapWalk {
        let first = saved.last.map_or(i64::MIN, |last| last.saturating_add(1));
        let rest = Gap { first, last: i64::MAX, seen: now, ..Gap::default() };
        GapWalk { ahead: saved.gaps.iter().copied().chain([rest]).collect(), behind: Vec::new() }
    }

    pub fn awaited(&mut self) -> &[Gap] {
        self.ahead.make_contiguous()
    }

    /// Records the number of an entry, and returns whether it was one that was waited for.
    pub fn arrive(&mut self, number: i64) -> bool {
        while let Some(passed) = self.ahead.pop_front_if(|gap| gap.last < number) {
            self.behind.extend((passed.first <= passed.last).then_some(passed));
        }
        let Some(gap) = self.ahead.front_mut().filter(|gap| gap.first <= number) else { return false };
        self.behind.extend((gap.first < number).then(|| Gap { last: number - 1, ..*gap }));
        gap.first = number.saturating_add(1);
        // The oldest gaps are merged into one, which only means that the entries between them are read again.
        if self.behind.len() > 2 * MOST_GAPS {
            self.behind[MOST_GAPS].first = self.behind[0].first;
            self.behind.drain(..MOST_GAPS);
        }
        true
    }

    /// Returns the gaps that a late commit may still fill.
    pub fn open_gaps(self, transactions: TransactionNumbers, now: i64) -> Vec<Gap> {
        let still_open = |gap: Gap| {
            let age = now - gap.seen;
            let has_open_writer =
                gap.before_transaction.zip(transactions.oldest_open).map(|(before, oldest)| oldest < before);
            let may_fill = has_open_writer.map_or(age < LONGEST_WAIT, |is_open| is_open || age < SHORTEST_WAIT);
            may_fill.then_some(Gap {
                before_transaction: gap.before_transaction.or(transactions.next),
                // The numbers below the log's first entry have mostly been pruned, or never been used.
                is_expected: gap.first > i64::MIN && has_open_writer.unwrap_or(age < LIKELY_WAIT),
                ..gap
            })
        };
        let gaps = self.behind.into_iter().chain(self.ahead);
        gaps.filter(|gap| gap.first <= gap.last && gap.last < i64::MAX).filter_map(still_open).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn gap(first: i64, last: i64) -> Gap {
        Gap { first, last, ..Gap::default() }
    }

    #[test]
    fn numbers_split_the_gaps_that_they_fall_in() {
        let mut walk = GapWalk { ahead: [gap(2, 2), gap(4, 8), gap(11, i64::MAX)].into(), behind: vec![] };
        assert_eq!([2, 3, 6, 10, 11, 14].map(|number| walk.arrive(number)), [true, false, true, false, true, true]);
        assert_eq!(walk.behind, [gap(4, 5), gap(7, 8), gap(12, 13)]);
    }

    #[test]
    fn a_log_is_whole_only_if_it_goes_on_from_the_last_entry_read() {
        let saved = Progress { last: Some(5), checksum: Some(55), lowest: Some(1), ..Progress::default() };
        let why = |checksum, lowest, drawn| saved.why_broken(&Remains { checksum, lowest, drawn }, true, true);
        assert_eq!([why(Some(55), Some(5), None), why(None, Some(6), None), why(None, None, Some(5))], [None; 3]);
        assert_eq!([why(None, Some(7), None), why(None, None, Some(6)), why(None, None, None)], [Some(PRUNED); 3]);
        let restarted = [why(Some(56), Some(1), None), why(None, Some(1), None), why(None, None, Some(0))];
        assert_eq!(restarted, [Some(RESTARTED); 3]);
    }

    #[test]
    fn pruning_must_leave_the_entry_before_an_expected_one() {
        let gaps = vec![gap(2, 2), Gap { is_expected: true, ..gap(4, 4) }];
        let saved = Progress { last: Some(5), checksum: Some(55), lowest: Some(1), gaps, ..Progress::default() };
        let why = |lowest| saved.why_broken(&Remains { checksum: Some(55), lowest, drawn: None }, true, true);
        assert_eq!([why(saved.first_needed()), why(Some(5))], [None, Some(PRUNED)]);
    }
}
