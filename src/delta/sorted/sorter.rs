//! Sorts entries into runs.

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
    /// For each entry: its key's `start_of`, and the offsets in `bytes` of the key, the value and the value's end.
    index: Vec<(u64, u32, u32, u32)>,
    runs: Vec<SortedRun>,
}

impl Sorter {
    #[inline]
    pub fn push(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(key);
        self.bytes.extend_from_slice(value);
        self.index.push((start_of(key), start as u32, (start + key.len()) as u32, self.bytes.len() as u32));
        let limit = (FIRST_RUN_BYTES * (1 + self.runs.len() / 4)).min(LARGEST_RUN_BYTES);
        if self.bytes.len() + size_of_val(&self.index[..]) >= limit { self.spill() } else { Ok(()) }
    }

    /// Moves out-of-order entries to the end, so that the sort finds one long sorted stretch: rows mostly arrive in
    /// order, except for updated ones. Of two neighbours that are out of order, either may be the stray, so both move.
    fn set_strays_aside(&mut self) {
        let mut in_order = 0;
        let mut strays = Vec::new();
        for position in 0..self.index.len() {
            let entry = self.index[position];
            if in_order > 0 && self.index[in_order - 1].0 > entry.0 {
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
        self.set_strays_aside();
        let part = |start: u32, end: u32| &self.bytes[start as usize..end as usize];
        let mut run = RunWriter::new();
        self.index
            .sort_by(|left, right| left.0.cmp(&right.0).then_with(|| part(left.1, left.2).cmp(part(right.1, right.2))));
        let mut previous = SortKey::new(&[]);
        for (start, from, middle, end) in self.index.drain(..) {
            let key = SortKey { start, bytes: part(from, middle) };
            let shared = key.shared_with(std::mem::replace(&mut previous, key));
            run.push_sharing(shared, key.bytes, part(middle, end))?;
        }
        self.bytes.clear();
        self.runs.push(run.finish()?);
        Ok(())
    }

    pub fn finish(mut self) -> Result<Vec<SortedRun>> {
        self.spill().map(|()| self.runs)
    }
}
