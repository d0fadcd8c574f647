//! Rows that wait to be read again: in memory while there is room, and from then on in a temporary file.

use std::ops::Range;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, SchemaRef};
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;

use super::files::TemporaryFile;
use super::forms;
use super::input::{BatchIterator, Input};
use super::memory::Allowance;
use crate::error::{Error, Result};
use crate::store::temporary;

/// Whoever reads a row of a batch holds all of it, so big ones would keep the engine from staying within its limit.
pub const PIECE_BYTES: usize = 256 << 10;

enum Place {
    Memory(RecordBatch),
    File(TemporaryFile, Range<u64>),
}

struct Entry {
    rows: Range<usize>,
    bytes: usize,
    place: Place,
}

pub struct Spool {
    pub schema: SchemaRef,
    entries: Vec<Entry>,
    file: Option<TemporaryFile>,
    allowance: Option<Allowance>,
}

impl Spool {
    /// Without an allowance, every row goes to the file.
    pub fn new(schema: SchemaRef, allowance: Option<Allowance>) -> Spool {
        Spool { schema, entries: vec![], file: None, allowance }
    }

    pub fn push(&mut self, batch: RecordBatch) -> Result<()> {
        if let Some(allowance) = self.allowance.as_mut().filter(|_| self.file.is_none() && batch.num_rows() > 0) {
            let compact = forms::compact(&batch)?;
            let bytes = compact.get_array_memory_size();
            if allowance.try_grow(bytes) {
                self.add(batch.num_rows(), bytes, Place::Memory(compact));
                return Ok(());
            }
        }
        forms::pieces(batch, PIECE_BYTES).try_for_each(|piece| self.write(&piece?))
    }

    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let mut encoder = StreamWriter::try_new(Vec::with_capacity(forms::used_bytes(batch) + 4096), &self.schema)?;
        encoder.write(batch)?;
        let bytes = encoder.into_inner()?;
        let file = self.file.clone().map_or_else(TemporaryFile::create, Ok).map_err(temporary::failure)?;
        let range = file.append(&bytes).map_err(temporary::failure)?;
        self.file = Some(file.clone());
        self.add(batch.num_rows(), bytes.len(), Place::File(file, range));
        Ok(())
    }

    fn add(&mut self, rows: usize, bytes: usize, place: Place) {
        let first = self.rows();
        self.entries.push(Entry { rows: first..first + rows, bytes, place });
    }

    pub fn batch(&self, part: usize) -> Result<RecordBatch> {
        self.columns_of(part, None)
    }

    fn columns_of(&self, part: usize, columns: Option<&[usize]>) -> Result<RecordBatch> {
        match &self.entries[part].place {
            Place::Memory(batch) => Ok(columns.map_or_else(|| Ok(batch.clone()), |columns| batch.project(columns))?),
            Place::File(file, range) => {
                let bytes = file.read(range).map_err(temporary::failure)?;
                let batch = StreamReader::try_new(bytes.as_slice(), columns.map(Into::into))?.next();
                Ok(batch.ok_or_else(|| Error::internal("a temporary file has lost a batch"))??)
            }
        }
    }

    pub fn bytes(&self) -> usize {
        self.entries.iter().map(|entry| entry.bytes).sum()
    }

    pub fn bytes_in(&self, part: usize) -> usize {
        self.entries[part].bytes
    }

    /// Returns the part that has the row of this number, and the numbers of all that part's rows.
    pub fn find(&self, row: usize) -> (usize, Range<usize>) {
        let part = self.entries.partition_point(|entry| entry.rows.end <= row);
        (part, self.entries[part].rows.clone())
    }

    /// Whether all rows are in memory, and there is room for this many more bytes. If so, it takes that room.
    pub fn stays_in_memory_with(&mut self, bytes: usize) -> bool {
        self.file.is_none() && self.allowance.as_mut().is_some_and(|allowance| allowance.try_grow(bytes))
    }

    pub fn into_allowance(self) -> Option<Allowance> {
        self.allowance
    }
}

impl Input for Spool {
    fn parts(&self) -> usize {
        self.entries.len()
    }

    fn rows_in(&self, part: usize) -> usize {
        self.entries[part].rows.len()
    }

    fn rows(&self) -> usize {
        self.entries.last().map_or(0, |last| last.rows.end)
    }

    fn read(&self, part: usize, columns: &[usize], _batch_rows: usize) -> Result<BatchIterator> {
        Ok(Box::new(std::iter::once(self.columns_of(part, Some(columns)))))
    }

    fn fixed_decimal(&self, column: usize) -> Option<DataType> {
        Some(self.schema.field(column).data_type().clone()).filter(|ty| matches!(ty, DataType::Decimal128(..)))
    }
}
