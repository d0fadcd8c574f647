//! What the engine needs of a table in order to read it in parallel, and to skip some of it.

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;

use crate::error::Result;
use crate::value::Owned;

pub type BatchIterator = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

/// Makes a failure to start reading the iterator's one item.
pub fn or_failure(started: Result<BatchIterator>) -> BatchIterator {
    started.unwrap_or_else(|error| Box::new(std::iter::once(Err(error))))
}

/// A table in parts, each of which any thread can read, any number of times.
pub trait Input: Send + Sync {
    fn parts(&self) -> usize;

    fn rows_in(&self, part: usize) -> usize;

    /// Reads these columns. Each has its type's physical form, or is `Utf8View` or its `fixed_decimal`.
    fn read(&self, part: usize, columns: &[usize], batch_rows: usize) -> Result<BatchIterator>;

    /// Returns the `Decimal128` type in which every part gives this column, if there is one.
    fn fixed_decimal(&self, column: usize) -> Option<DataType>;

    /// Returns two values that all of the part's values lie between, apart from its NULLs.
    fn range(&self, _part: usize, _column: usize) -> Option<&[Owned; 2]> {
        None
    }

    /// Whether its rows enter downflow only as the engine reads them.
    fn is_external(&self) -> bool {
        false
    }

    /// Fails if the table is no longer as it was when the flow was planned.
    fn check_unchanged(&self) -> Result<()> {
        Ok(())
    }

    fn rows(&self) -> usize {
        (0..self.parts()).map(|part| self.rows_in(part)).sum()
    }
}
