//! The checksums by which a delta finds changed rows without reading them.

use std::ops::Range;

use super::Argument;
use crate::sql::Rendered;

pub trait RowHashing {
    /// Writes a 64-bit checksum that tells apart any two rows that a user would.
    fn digest(&self, values: &[Argument]) -> Rendered;

    /// Writes a query that packs `rows`, which gives whole-number keys and the transaction that wrote each, into blocks
    /// of 64. A block has its first number, a bit for each key present, and a bit for each that one of `written` wrote.
    fn key_blocks(&self, _rows: &str, _written: Range<u64>) -> Option<String> {
        None
    }
}
