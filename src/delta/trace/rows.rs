//! Sets of rows in temporary files. Unlike keys, their values may be NULL.

use crate::delta::keys::{self, Keys};
use crate::delta::sorted::{Sorter, damaged};
use crate::error::Result;
use crate::value::{Column, Owned, Value};

/// Writes each value as a byte that says whether it is there, and then as in a key.
pub fn encode<'a>(values: impl Iterator<Item = Value<'a>>, columns: &[Column], out: &mut Vec<u8>) -> Result<()> {
    for (value, column) in values.zip(columns) {
        out.push(u8::from(!value.is_null()));
        keys::encode_value(value, column, out)?;
    }
    Ok(())
}

fn decode(mut bytes: &[u8], columns: &[Column]) -> Result<Vec<Owned>> {
    let mut next = |column| match bytes.split_off_first()? {
        0 => Some(Value::Null),
        _ => keys::decode_value(&mut bytes, column),
    };
    columns.iter().map(|column| next(column).ok_or_else(damaged)).collect()
}

/// Takes rows in any order and any number of times.
pub struct RowCollector {
    columns: Vec<Column>,
    sorter: Sorter,
    bytes: Vec<u8>,
}

impl RowCollector {
    pub fn new(columns: Vec<Column>) -> RowCollector {
        RowCollector { columns, sorter: Sorter::default(), bytes: Vec::new() }
    }

    pub fn add<'a>(&mut self, values: impl Iterator<Item = Value<'a>>) -> Result<()> {
        self.bytes.clear();
        encode(values, &self.columns, &mut self.bytes)?;
        self.sorter.push(&self.bytes, &[])
    }

    /// Adds a row that `encode` has written.
    pub fn add_encoded(&mut self, row: &[u8]) -> Result<()> {
        self.sorter.push(row, &[])
    }

    pub fn finish(self) -> Result<RowSet> {
        Ok(RowSet { columns: self.columns, rows: Keys::distinct(self.sorter.finish()?)? })
    }
}

/// Distinct rows, in which those with the same first values follow one another.
pub struct RowSet {
    columns: Vec<Column>,
    rows: Keys,
}

impl RowSet {
    pub fn len(&self) -> u64 {
        self.rows.len()
    }

    pub fn for_each_chunk(&mut self, take: &mut dyn FnMut(Vec<Vec<Owned>>) -> Result<()>) -> Result<()> {
        self.rows.decode_chunks(|bytes| decode(bytes, &self.columns), take)
    }
}
