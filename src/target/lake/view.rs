//! Some rows of a working table, for the engine. A last column gives each row's address.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Int64Array, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter_record_batch;
use arrow::datatypes::DataType;
use itertools::Itertools;

use crate::error::Result;
use crate::store::engine::{BatchIterator, Input, Spool};
use crate::store::lake::{DataFile, Ranges};
use crate::value::{Column, Owned};

/// An address has a segment's number above these bits, and the number of one of its rows in them.
pub const ROW_BITS: u32 = 36;

#[derive(Clone)]
pub enum Stored {
    File(DataFile),
    Added(Arc<Spool>),
}

struct Part {
    rows: Stored,
    /// Among added rows, this is the number of their batch.
    batch: usize,
    first_address: i64,
    visible: BooleanBuffer,
    count: usize,
    ranges: Ranges,
}

pub struct View {
    columns: Vec<Column>,
    parts: Vec<Part>,
}

impl View {
    pub fn new<'a>(columns: &[Column], segments: impl Iterator<Item = (&'a Stored, BooleanBuffer)>) -> View {
        let mut parts = Vec::new();
        for (number, (rows, visible)) in segments.enumerate().filter(|(_, (_, visible))| visible.has_true()) {
            let (lengths, ranges) = match rows {
                Stored::File(file) => (vec![file.rows], file.ranges_of(columns)),
                Stored::Added(spool) => ((0..spool.parts()).map(|part| spool.rows_in(part)).collect(), vec![]),
            };
            let mut first = 0;
            for (batch, length) in lengths.into_iter().enumerate() {
                let visible = visible.slice(first, length);
                let first_address = (number << ROW_BITS | first) as i64;
                let count = visible.count_set_bits();
                parts.push(Part { rows: rows.clone(), batch, first_address, visible, count, ranges: ranges.clone() });
                first += length;
            }
        }
        parts.retain(|part| part.count > 0);
        View { columns: columns.to_vec(), parts }
    }
}

impl Input for View {
    fn parts(&self) -> usize {
        self.parts.len()
    }

    fn rows_in(&self, part: usize) -> usize {
        self.parts[part].count
    }

    fn read(&self, part: usize, columns: &[usize], batch_rows: usize) -> Result<BatchIterator> {
        let Part { rows, batch, first_address, visible, .. } = &self.parts[part];
        let is_address = columns.iter().map(|position| *position == self.columns.len()).collect_vec();
        let mut stored = columns.iter().copied().filter(|position| *position < self.columns.len()).collect_vec();
        // Rows can be counted only by reading some column.
        stored.resize(stored.len().max(1), 0);
        let batches: Box<dyn Iterator<Item = Result<Vec<ArrayRef>>> + Send> = match rows {
            Stored::File(file) => {
                let columns = stored.iter().map(|position| self.columns[*position].clone()).collect_vec();
                file.read_values(&columns, visible, batch_rows)?
            }
            Stored::Added(spool) => {
                let visible = BooleanArray::from(visible.clone());
                let batches = spool.read(*batch, &stored, batch_rows)?;
                Box::new(batches.map(move |batch| Ok(filter_record_batch(&batch?, &visible)?.columns().to_vec())))
            }
        };
        let first_address = *first_address;
        let visible = visible.clone();
        let mut addresses =
            (0..visible.len()).filter(move |row| visible.value(*row)).map(move |row| first_address + row as i64);
        Ok(Box::new(batches.map(move |arrays| {
            let arrays = arrays?;
            let rows = arrays[0].len();
            let mut stored = arrays.into_iter();
            let arrays =
                is_address.iter().filter_map(|is_address| match is_address {
                    true => {
                        Some(Arc::new(Int64Array::from_iter_values(addresses.by_ref().take(rows).collect_vec()))
                            as ArrayRef)
                    }
                    false => stored.next(),
                });
            Ok(RecordBatch::try_from_iter(arrays.map(|array| ("column", array)))?)
        })))
    }

    fn fixed_decimal(&self, _column: usize) -> Option<DataType> {
        None
    }

    fn range(&self, part: usize, column: usize) -> Option<&[Owned; 2]> {
        self.parts[part].ranges.get(column)?.as_ref()
    }
}
