//! One connection to the open database. Its temporary tables, transaction and locks end with it.

use adbc_core::options::{IngestMode, OptionStatement};
use adbc_core::{Connection as _, Optionable as _, Statement as _};
use adbc_driver_manager::{ManagedConnection, ManagedStatement};
use arrow::array::{AsArray, RecordBatch, RecordBatchIterator};

use super::file::{FileHandle, Lease};
use super::instance::Mode;
use super::library::{failure, from_driver};
use crate::error::Result;
use crate::store::interrupt::Cancellable;
use crate::value::batch::Consumer;

/// The fields are dropped in their order, and the lease must outlast the connection.
pub struct Session {
    _cancellable: Cancellable,
    connection: ManagedConnection,
    pub lease: Lease,
}

fn prepared(connection: &mut ManagedConnection, sql: &str) -> Result<ManagedStatement> {
    let mut statement = connection.new_statement().map_err(from_driver)?;
    statement.set_sql_query(sql).map_err(from_driver)?;
    Ok(statement)
}

pub fn execute(connection: &mut ManagedConnection, sql: &str) -> Result<u64> {
    let changed = prepared(connection, sql)?.execute_update().map_err(from_driver)?;
    Ok(changed.map_or(0, i64::unsigned_abs))
}

fn read(connection: &mut ManagedConnection, sql: &str, consumer: Consumer) -> Result<()> {
    let mut statement = prepared(connection, sql)?;
    let mut batches = statement.execute().map_err(from_driver)?;
    batches.try_for_each(|batch| consumer(batch.map_err(|error| failure(&error.to_string()))?))
}

pub fn first_text(connection: &mut ManagedConnection, sql: &str) -> Result<String> {
    let mut found = String::new();
    read(connection, sql, &mut |batch| {
        found.extend(batch.column(0).as_string_opt::<i32>().into_iter().flatten().flatten());
        Ok(())
    })?;
    Ok(found)
}

impl Session {
    pub fn open(file: &FileHandle, mode: Mode) -> Result<Session> {
        let (connection, lease) = file.connect(mode)?;
        let handle = connection.get_cancel_handle();
        let cancellable = Cancellable::new(move || std::future::ready(_ = handle.try_cancel()));
        Ok(Session { _cancellable: cancellable, connection, lease })
    }

    pub fn execute(&mut self, sql: &str) -> Result<u64> {
        execute(&mut self.connection, sql)
    }

    /// Hands on the batches as DuckDB makes them, in its own types.
    pub fn read(&mut self, sql: &str, consumer: Consumer) -> Result<()> {
        read(&mut self.connection, sql, consumer)
    }

    /// Fails if an earlier error has aborted the transaction.
    pub fn check_alive(&mut self) -> Result<()> {
        self.read("SELECT 1", &mut |_| Ok(()))
    }

    /// Adds batches to a temporary table. DuckDB reports not every failure of this, so the caller must count the rows.
    pub fn append(&mut self, temporary_table: &str, batches: Vec<RecordBatch>) -> Result<()> {
        let Some(schema) = batches.first().map(RecordBatch::schema) else { return Ok(()) };
        let mut statement = self.connection.new_statement().map_err(from_driver)?;
        statement.set_option(OptionStatement::TargetTable, temporary_table.into()).map_err(from_driver)?;
        statement.set_option(OptionStatement::Temporary, "true".into()).map_err(from_driver)?;
        statement.set_option(OptionStatement::IngestMode, IngestMode::Append.into()).map_err(from_driver)?;
        let batches = RecordBatchIterator::new(batches.into_iter().map(Ok), schema);
        statement.bind_stream(Box::new(batches)).map_err(from_driver)?;
        statement.execute_update().map(drop).map_err(from_driver)
    }
}
