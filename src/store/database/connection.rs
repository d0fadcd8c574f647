//! How statements and rows reach a database.

use arrow::array::RecordBatch;

use crate::error::{Error, Result};
use crate::plan::catalog::{Table, TableName};
use crate::sql::Dialect;
use crate::store::Identity;
use crate::value::batch::{self, Consumer};
use crate::value::{Column, Owned, Type};

/// Takes the rows of one table. Dropping it without `finish` abandons them.
pub trait Writer {
    fn write(&mut self, batch: &RecordBatch) -> Result<()>;

    fn write_raw(&mut self, _bytes: bytes::Bytes) -> Result<()> {
        Err(Error::internal("raw rows for a store that has no bulk format"))
    }

    /// Returns the number of rows written.
    fn finish(self: Box<Self>) -> Result<u64>;
}

/// Where a [`Writer`]'s rows go.
#[derive(Clone, Copy)]
pub struct Destination<'a> {
    pub table: &'a Table,
    pub columns: &'a [Column],
    /// Whether this transaction created the table, so that no other can see it yet.
    pub is_new: bool,
}

pub trait Connection {
    fn dialect(&self) -> &dyn Dialect;

    fn identity(&self) -> &Identity;

    /// Returns the number of rows that the statement changed.
    fn execute(&self, sql: &str) -> Result<u64>;

    /// Runs the statement that creates `table`. A scratch table lasts until the transaction is released.
    fn create_table(&self, _table: &Table, sql: &str) -> Result<u64> {
        self.execute(sql)
    }

    /// Runs a statement that needs the table to itself. While it waits for that, it holds up no other reader for long.
    fn alter(&self, _table: &TableName, sql: &str) -> Result<()> {
        self.execute(sql).map(drop)
    }

    /// Runs a statement whose failure, which is the inner error, leaves the transaction usable.
    fn attempt(&self, sql: &str) -> Result<Result<u64>> {
        Ok(self.execute(sql))
    }

    /// Runs a user's statements, each of which commits.
    fn run_script(&self, sql: &str) -> Result<()>;

    fn read(&self, sql: &str, columns: &[Column], consumer: Consumer) -> Result<()>;

    /// Collects a whole result in memory, so use it only for results that are known to be small.
    fn rows(&self, sql: &str, types: &[Type]) -> Result<Vec<Vec<Owned>>> {
        let columns = types.iter().map(|ty| Column::new("value", ty.clone())).collect::<Vec<_>>();
        let mut rows = Vec::new();
        self.read(sql, &columns, &mut |batch| batch::rows(&batch).map(|more| rows.extend(more)))?;
        Ok(rows)
    }

    fn writer(&self, destination: Destination) -> Result<Box<dyn Writer + '_>>;
}
