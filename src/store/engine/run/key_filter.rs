//! Tells a scan which keys a join's table has, so that it can drop other rows before anything else is done to them.

use std::sync::Arc;

use arrow::array::Int64Array;
use arrow::buffer::BooleanBuffer;

use crate::plan::{ColumnId, Expr, Field};

/// Spreads 64-bit codes over slots. Codes that lie close together keep their order, and get a slot each.
#[derive(Clone, Copy)]
pub struct Slots {
    pub count: usize,
    lowest: u64,
    multiplier: u64,
    shift: u32,
}

impl Slots {
    /// There are at least `count` slots.
    pub fn hashed(count: usize) -> Slots {
        const GOLDEN_RATIO: u64 = 0x9E37_79B9_7F4A_7C15;
        let count = count.next_power_of_two().max(2);
        Slots { count, lowest: 0, multiplier: GOLDEN_RATIO, shift: u64::BITS - count.ilog2() }
    }

    /// Gives each integer of the range its own slot, unless that takes more than `most`.
    pub fn direct([lowest, highest]: [i64; 2], most: usize) -> Option<Slots> {
        let width = usize::try_from(highest.abs_diff(lowest)).ok().filter(|width| *width < most)?;
        Some(Slots { count: width + 1, lowest: lowest as u64, multiplier: 1, shift: 0 })
    }

    /// A code outside a direct range gets `count`, which is no slot.
    #[inline(always)]
    pub fn of(&self, code: u64) -> usize {
        (code.wrapping_sub(self.lowest).wrapping_mul(self.multiplier) >> self.shift).min(self.count as u64) as usize
    }
}

pub fn range_of(keys: &Int64Array) -> Option<[i64; 2]> {
    Some([arrow::compute::min(keys)?, arrow::compute::max(keys)?])
}

/// It lets through every row whose key is among the join's, and maybe a few others.
#[derive(Clone)]
pub struct KeyFilter {
    pub column: ColumnId,
    /// The lowest and the highest key, if there is any.
    range: Option<[i64; 2]>,
    slots: Slots,
    bits: Arc<[u64]>,
}

impl KeyFilter {
    pub fn new(column: ColumnId, keys: &Int64Array) -> KeyFilter {
        const BITS_A_KEY: usize = 32;
        const FEW_BITS: usize = 1 << 21;
        let range = range_of(keys);
        let direct = range.and_then(|range| Slots::direct(range, (keys.len() * 2 * BITS_A_KEY).max(FEW_BITS)));
        let slots = direct.unwrap_or_else(|| Slots::hashed(keys.len() * BITS_A_KEY));
        let mut bits = vec![0; slots.count / 64 + 1];
        for slot in keys.iter().flatten().map(|key| slots.of(key as u64)) {
            bits[slot / 64] |= 1 << (slot % 64);
        }
        KeyFilter { column, range, slots, bits: bits.into() }
    }

    /// Restates the filters for the input of an operator that computes these items.
    pub fn below(filters: &[KeyFilter], items: &[(Field, Expr)]) -> Vec<KeyFilter> {
        let restated = |filter: &KeyFilter| {
            let (_, expr) = items.iter().find(|(field, _)| field.id == filter.column)?;
            Some(KeyFilter { column: expr.column()?, ..filter.clone() })
        };
        filters.iter().filter_map(restated).collect()
    }

    pub fn may_have_between(&self, from: i64, to: i64) -> bool {
        self.range.is_some_and(|[lowest, highest]| lowest <= to && highest >= from)
    }

    pub fn test(&self, keys: &[i64]) -> BooleanBuffer {
        BooleanBuffer::collect_bool(keys.len(), |row| {
            let slot = self.slots.of(keys[row] as u64);
            self.bits[slot / 64] >> (slot % 64) & 1 == 1
        })
    }
}
