//! What every database's connection offers.

use arrow::array::RecordBatch;

use super::writers::RowWriters;
use super::{Identity, changes, notes, trino};
use crate::error::{Error, Result};
use crate::plan::Plan;
use crate::plan::catalog::{Name, Routine, Table, TableKind, TableName};
use crate::sql::dialect::Workload;
use crate::sql::{self, Dialect};
use crate::value::batch::{self, Consumer};
use crate::value::{Column, Owned, Type, Value};

/// Rows in a database's own bulk format, which another of its kind can take as they are.
pub trait RawRows {
    /// Equal formats mean equal bytes for equal values.
    fn format(&self) -> &str;

    /// The query that gives them. It leaves out any tapped column that can be computed from the rows' bytes.
    fn query(&self) -> &str;

    /// Sends the rows to `writer`, but for the tapped columns at their end, which go to `tap`.
    fn send(self: Box<Self>, writer: &mut dyn Writer, tap: Consumer, progress: &dyn Fn(u64)) -> Result<()>;
}

/// Takes the rows of one table. Dropping it without `finish` abandons them.
pub trait Writer {
    fn write(&mut self, batch: &RecordBatch) -> Result<()>;

    fn write_raw(&mut self, _bytes: bytes::Bytes) -> Result<()> {
        Err(Error::internal("raw rows for a store that has no bulk format"))
    }

    /// The number of rows written.
    fn finish(self: Box<Self>) -> Result<u64>;
}

/// Where a [`Writer`]'s rows go.
#[derive(Clone, Copy)]
pub struct Destination<'a> {
    pub table: &'a Table,
    pub columns: &'a [Column],
    /// This transaction created the table, so no other can see it yet.
    pub is_new: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    Read,
    /// Creates scratch tables, and changes nothing else.
    Stage,
    Load,
}

pub type ValueTest = Box<dyn Fn(&Value) -> bool>;

/// One connection.
pub trait Database {
    fn dialect(&self) -> &dyn Dialect;

    fn identity(&self) -> &Identity;

    /// The real connection, where this one only poses as another kind of database.
    fn undisguised(&self) -> Option<&dyn Database> {
        None
    }

    /// Set for a datastore that can be the engine.
    fn cluster(&self) -> Option<&trino::Cluster> {
        None
    }

    /// Set if another thread can use the connection.
    fn for_another_thread(&self) -> Option<&(dyn Database + Sync)> {
        None
    }

    // Catalog

    /// Where a table without a schema is looked for. A new one goes in the first.
    fn default_schemas(&self) -> Vec<String>;

    fn schemas(&self) -> Result<Vec<String>>;

    fn table_names(&self, schema: &str) -> Result<Vec<String>>;

    fn describe(&self, name: &TableName) -> Result<Option<Table>>;

    fn describe_query(&self, sql: &str) -> Result<Vec<Column>>;

    fn routine(&self, schema: Option<&str>, name: &Name, args: &[Type]) -> Result<Option<Routine>>;

    fn catalog_queries(&self) -> &'static notes::CatalogQueries {
        &notes::CatalogQueries::NOTHING
    }

    /// Set while the database does not exist yet, and a first load would create it.
    fn absence(&self) -> Option<Error> {
        None
    }

    /// Whether this user may create scratch tables.
    fn can_stage(&self) -> bool;

    /// Whether this user may create tables in a schema, which may not exist yet.
    fn can_create_in(&self, _schema: &str) -> Result<bool> {
        Ok(true)
    }

    /// Whether anything could tell a row that is deleted and inserted from one that is updated.
    fn may_have_triggers(&self, _table: &TableName) -> Result<bool> {
        Ok(true)
    }

    /// Whether dropping the table, and creating it again with its columns and key, would lose nothing but its rows.
    fn is_safe_to_recreate(&self, _table: &Table) -> Result<bool> {
        Ok(false)
    }

    /// For a table that `begin_rebuilding` was told of. `false` if it stays, since it is not bare after all.
    fn drop_if_safe_to_recreate(&self, _table: &Table) -> Result<bool> {
        Ok(false)
    }

    /// Whether one statement may read a scratch table more than once.
    fn can_reread_scratch(&self) -> bool {
        true
    }

    /// Makes SQL that a user wrote find its tables in `schema` first, or where it would have by itself.
    fn use_schema(&self, schema: Option<&str>) -> Result<()>;

    /// The column that would be created for such values. With `prepare`, the types that it needs are created.
    fn column_for(&self, column: &Column, key_columns: usize, _prepare: bool) -> Result<Column> {
        Ok(self.dialect().declare(column, key_columns))
    }

    /// The test for a value that the column would change without a word, beyond what its type says.
    fn hidden_bounds(&self, _column: &Column) -> Option<ValueTest> {
        None
    }

    /// Loosens the types of columns that would not fit in one row together.
    fn fit_row_size_limit(&self, _columns: &mut [Column]) {}

    /// Whether `retype` can give the column at `position` this declaration.
    fn can_retype(&self, _table: &Table, _position: usize, _column: &Column) -> bool {
        true
    }

    fn retype(&self, table: &Table, column: &Column) -> Result<()> {
        self.dialect().retype(table, column).map_or(Ok(()), |sql| self.execute(&sql).map(drop))
    }

    // Statements

    /// Gives the number of rows that the statement changed.
    fn execute(&self, sql: &str) -> Result<u64>;

    /// Runs a statement whose failure, the inner error, leaves the transaction usable.
    fn attempt(&self, sql: &str) -> Result<Result<()>> {
        Ok(self.execute(sql).map(drop))
    }

    /// Runs a user's statements, each of which commits.
    fn run_script(&self, sql: &str) -> Result<()>;

    fn read(&self, sql: &str, columns: &[Column], consumer: Consumer) -> Result<()>;

    /// `None` unless the rows have a bulk format. The last `tapped` columns are not a part of it.
    fn read_raw(&self, _plan: &Plan, _tapped: usize) -> Result<Option<Box<dyn RawRows + '_>>> {
        Ok(None)
    }

    fn writer(&self, destination: Destination) -> Result<Box<dyn Writer + '_>>;

    /// `None` unless the destination takes rows in this format.
    fn raw_writer(&self, _destination: Destination, _format: &str) -> Result<Option<Box<dyn Writer + '_>>> {
        Ok(None)
    }

    // Changes

    fn change_log(&self) -> Option<&dyn changes::ChangeLog> {
        None
    }

    /// The statements that create a log table and the triggers that fill it.
    fn capture(&self, capture: &changes::Capture) -> Vec<String>;

    fn log_catalog(&self) -> Option<&dyn changes::LogCatalog> {
        None
    }

    fn clock(&self) -> Result<changes::Clock> {
        Ok(changes::Clock { utc: chrono::Utc::now().timestamp_micros(), offset: 0 })
    }

    /// The numbers of the oldest open transaction and of the next, where the database tells them.
    fn transaction_range(&self) -> Result<Option<(u64, u64)>> {
        Ok(None)
    }

    /// Set where the database tells which transaction wrote each row.
    fn row_writers(&self) -> Option<&dyn RowWriters> {
        None
    }

    /// Names each transaction of another session that has written here and is still open, as far as it is told.
    fn open_writers(&self) -> Result<Vec<String>> {
        Ok(vec![])
    }

    /// Tells this database from others, and unlike `identity` stays the same when its server restarts.
    fn lasting_name(&self) -> Result<String> {
        Ok(self.identity().database.clone())
    }

    // Transactions

    /// Waits until no other run holds `name`, and holds it until `release`.
    fn lock(&self, name: &str) -> Result<()>;

    /// Starts a transaction that sees one snapshot of `tables`.
    fn begin(&self, access: Access, tables: &[&Table]) -> Result<()>;

    /// The same, and keeps others from attaching anything to the tables that will be `rebuilt`.
    fn begin_rebuilding(&self, access: Access, tables: &[&Table], _rebuilt: &[&Table]) -> Result<()> {
        self.begin(access, tables)
    }

    /// Whether the table is still as it was described.
    fn is_unchanged(&self, table: &Table) -> Result<bool> {
        match &table.kind {
            TableKind::Native(sql) => Ok(self.describe_query(sql)? == table.columns),
            _ => Ok(self.describe(&table.name)?.is_some_and(|now| now.is_defined_as(table))),
        }
    }

    /// A table that this transaction has read, and that was replaced or rewritten after its snapshot was taken.
    fn table_outside_snapshot(&self) -> Result<Option<String>> {
        Ok(None)
    }

    /// Fails as the commit would, where that can be told beforehand.
    fn check_deferred(&self) -> Result<()> {
        Ok(())
    }

    fn commit(&self) -> Result<()>;

    /// Rolls back what is not committed, and drops scratch tables and locks. On an error, close the connection.
    fn release(&self) -> Result<()>;
}

impl dyn Database + '_ {
    pub fn read_plan(&self, plan: &Plan, consumer: Consumer) -> Result<()> {
        let real = self.undisguised().unwrap_or(self);
        real.read(&sql::query(real.dialect(), plan)?, &plan.columns(), consumer)
    }

    /// Within a transaction.
    pub fn tuned_for<T>(&self, workload: Workload, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let Some([before, after]) = self.dialect().session_settings(workload) else { return work() };
        self.execute(&before)?;
        let done = work()?;
        self.execute(&after).map(|_| done)
    }

    /// Does `own` work here and `other` work, which must leave this connection alone, at the same time if it can.
    pub fn run_concurrently<A: Send, B>(
        &self,
        own: impl FnOnce(&dyn Database) -> Result<A> + Send,
        other: impl FnOnce() -> Result<B>,
    ) -> Result<(A, B)> {
        let Some(database) = self.for_another_thread() else { return Ok((own(self)?, other()?)) };
        std::thread::scope(|scope| {
            let own = scope.spawn(move || own(database));
            let other = other();
            Ok((own.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?, other?))
        })
    }

    /// For results that are known to be small.
    pub fn rows(&self, sql: &str, types: &[Type]) -> Result<Vec<Vec<Owned>>> {
        let columns = types.iter().map(|ty| Column::new("value", ty.clone())).collect::<Vec<_>>();
        let mut rows = Vec::new();
        self.read(sql, &columns, &mut |batch| batch::rows(&batch).map(|more| rows.extend(more)))?;
        Ok(rows)
    }

    pub fn rows_of(&self, plan: &Plan) -> Result<Vec<Vec<Owned>>> {
        let mut rows = Vec::new();
        self.read_plan(plan, &mut |batch| batch::rows(&batch).map(|more| rows.extend(more)))?;
        Ok(rows)
    }

    pub fn number(&self, sql: &str) -> Result<u64> {
        let value = self.rows(sql, &[Type::BigInt])?.into_iter().flatten().next().filter(|value| !value.is_null());
        Ok(value.map_or(Ok(0), |value| value.int())?.unsigned_abs())
    }
}
