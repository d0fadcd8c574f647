//! Keys that are quick to compare.

use std::cmp::Ordering;

/// Returns a key's first eight bytes as a number, padded with zeros. They usually decide the key's order.
#[inline]
pub(super) fn start_of(key: &[u8]) -> u64 {
    let padded = || std::array::from_fn(|position| key.get(position).copied().unwrap_or(0));
    u64::from_be_bytes(key.first_chunk().copied().unwrap_or_else(padded))
}

/// A key that sorts as its bytes do, but is usually compared by one number.
#[derive(Clone, Copy, Eq)]
pub struct SortKey<'a> {
    /// The first eight bytes, from `start_of`. They hold the whole of a key that is one integer.
    pub start: u64,
    pub bytes: &'a [u8],
}

impl<'a> SortKey<'a> {
    #[inline]
    pub(super) fn new(bytes: &'a [u8]) -> Self {
        SortKey { start: start_of(bytes), bytes }
    }

    #[inline]
    pub(super) fn shared_with(self, other: SortKey) -> usize {
        let mut shared = 0;
        let mut differing = self.start ^ other.start;
        let most = self.bytes.len().min(other.bytes.len());
        while differing == 0 && shared < most {
            shared += 8;
            differing = start_of(&self.bytes[shared.min(most)..]) ^ start_of(&other.bytes[shared.min(most)..]);
        }
        most.min(shared + differing.leading_zeros() as usize / 8)
    }
}

impl Ord for SortKey<'_> {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        let left = self.bytes;
        let right = other.bytes;
        let rest = || if left.len().min(right.len()) <= 8 { left.len().cmp(&right.len()) } else { left.cmp(right) };
        self.start.cmp(&other.start).then_with(rest)
    }
}

impl PartialOrd for SortKey<'_> {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for SortKey<'_> {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}
