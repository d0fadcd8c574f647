//! Sorts entries into runs.

use std::cmp::Ordering;

use super::key::{SortKey, start_of};
use super::run::{RunWriter, SortedRun};
use crate::error::Result;

/// Small runs are sorted while the source is still sending. Later ones grow, so that there are never very many.
const FIRST_RUN_BYTES: usize = 4 << 20;
const LARGEST_RUN_BYTES: usize = 64 << 20;

/// Takes entries in any order, and writes them out as sorted runs.
#[derive(Default)]
pub struct Sorter {
    bytes: Vec<u8>,
    index: Vec<Indexed>,
    runs: Vec<SortedRun>,
}

/// Where an entry's key starts in the sorter's bytes, where its value starts, and where that ends.
#[derive(Clone, Copy)]
struct Indexed {
    /// Eight bytes of the key, from the first in which the run's keys differ. They mostly decide the order.
    rank: u64,
    key: u32,
    value: u32,
    end: u32,
}

impl Indexed {
    #[inline]
    fn key_in(self, bytes: &[u8]) -> &[u8] {
        &bytes[self.key as usize..self.value as usize]
    }

    #[inline]
    fn compare(self, other: Indexed, bytes: &[u8]) -> Ordering {
        self.rank.cmp(&other.rank).then_with(|| self.key_in(bytes).cmp(other.key_in(bytes)))
    }
}

impl Sorter {
    #[inline]
    pub fn push(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(key);
        self.bytes.extend_from_slice(value);
        let [key, value, end] = [start, start + key.len(), self.bytes.len()].map(|offset| offset as u32);
        self.index.push(Indexed { rank: 0, key, value, end });
        let limit = (FIRST_RUN_BYTES * (1 + self.runs.len() / 4)).min(LARGEST_RUN_BYTES);
        if self.bytes.len() + size_of_val(&self.index[..]) >= limit { self.spill() } else { Ok(()) }
    }

    /// Keys of text often all start alike, with a length, a client and leading zeros.
    fn rank_keys(&mut self) {
        let mut keys = self.index.iter().map(|entry| SortKey::new(entry.key_in(&self.bytes)));
        let Some(first) = keys.next() else { return };
        let shared = keys.map(|key| key.shared_with(first)).min().unwrap_or(0);
        for entry in &mut self.index {
            entry.rank = start_of(&entry.key_in(&self.bytes)[shared..]);
        }
    }

    /// Moves out-of-order entries to the end, so that the sort finds one long sorted stretch: rows mostly arrive in
    /// order, except for updated ones. Of two neighbours that are out of order, either may be the stray, so both move.
    fn set_strays_aside(&mut self) {
        let mut in_order = 0;
        let mut strays = Vec::new();
        for position in 0..self.index.len() {
            let entry = self.index[position];
            if in_order > 0 && self.index[in_order - 1].compare(entry, &self.bytes).is_gt() {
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
        self.rank_keys();
        self.set_strays_aside();
        self.index.sort_by(|left, right| left.compare(*right, &self.bytes));
        let mut run = RunWriter::new();
        let mut previous = SortKey::new(&[]);
        for entry in self.index.drain(..) {
            let key = SortKey::new(entry.key_in(&self.bytes));
            let shared = key.shared_with(std::mem::replace(&mut previous, key));
            run.push_sharing(shared, key.bytes, &self.bytes[entry.value as usize..entry.end as usize])?;
        }
        self.bytes.clear();
        self.runs.push(run.finish()?);
        Ok(())
    }

    pub fn finish(mut self) -> Result<Vec<SortedRun>> {
        self.spill().map(|()| self.runs)
    }
}
