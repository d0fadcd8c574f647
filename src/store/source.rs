//! What every datastore offers, whether it is a database, a folder of files or a service.

use std::path::PathBuf;
use std::sync::Arc;

use super::changes::ChangeLog;
use super::engine::Input;
use super::file::{Draft, Files};
use super::lake::Lake;
use super::{Database, Identity, Writer};
use crate::error::{Error, Result};
use crate::plan::Plan;
use crate::plan::catalog::{Path, Table, TableName};
use crate::sql::Rendered;
use crate::value::Column;
use crate::value::batch::Consumer;

/// Gives the rows of a plan. Every source does that, and so does the engine.
pub trait PlanReader {
    fn read(&self, plan: &Plan, consumer: Consumer) -> Result<()>;

    /// Returns the plan's rows as a table that the engine can read by itself, in parallel and without a copy.
    fn as_input(&self, _plan: &Plan) -> Result<Option<Arc<dyn Input>>> {
        Ok(None)
    }

    /// Returns the database behind this source, if it has SQL, schemas and transactions.
    fn database(&self) -> Option<&dyn Database> {
        None
    }
}

/// A datastore that can be read. Writing files and reading a change log are capabilities that only some have.
pub trait Source: PlanReader {
    fn identity(&self) -> Identity;

    /// Completes "the datastore is" in a message.
    fn description(&self) -> &'static str;

    /// Returns the table's name, unless that must be looked up in a database's schemas.
    fn table_name(&self, _path: &Path) -> Option<TableName> {
        None
    }

    /// Returns a text that is the same for any two names of one table.
    fn location(&self, name: &TableName) -> String {
        name.name.to_lowercase()
    }

    /// Lists the tables that a pattern can match, unless they must be listed from a database's schema.
    fn pattern_candidates(&self, _path: &Path) -> Option<Result<Vec<String>>> {
        None
    }

    /// Says how to be rid of rows in a source that `erase` cannot work on.
    fn how_to_erase(&self) -> &'static str {
        "correct the source, and write the file anew"
    }

    /// Whether each table has its state in files of its own, so that finding all state means listing the tables.
    fn keeps_state_by_table(&self) -> bool {
        false
    }

    fn describe(&self, name: &TableName) -> Result<Option<Table>>;

    /// Returns the error for a table that is not there, unless a database's schemas must be searched for a hint.
    fn missing(&self, _path: &Path, _name: &TableName) -> Option<Error> {
        None
    }

    /// Declines a plan that `read` cannot run. Otherwise it returns the text that would be sent, if any is.
    fn request(&self, datastore: &str, plan: &Plan) -> Rendered<Option<String>>;

    /// Whether it can do more than give whole columns of one table.
    fn computes(&self) -> bool {
        true
    }

    /// Whether it finds the plan's rows by these columns, though it has no SQL.
    fn finds_by(&self, _plan: &Plan, _key: &[usize]) -> bool {
        false
    }

    /// Says why `delta: hash` cannot spare it any work. Only a source without SQL is asked.
    fn why_read_whole(&self) -> &'static str {
        "a file must be read whole"
    }

    /// Offers the database for reading its own records. Unlike `database`, this ignores `explain --dialect`.
    fn connection(&self) -> Option<&dyn Database> {
        None
    }

    /// Offers the files themselves, if the datastore is a folder.
    fn folder(&self) -> Option<&Files> {
        None
    }

    fn file_writer(&self) -> Option<&dyn FileWriter> {
        None
    }

    /// Offers the tables themselves, if the datastore is a lake. Each is loaded by a commit of its own.
    fn lake(&self) -> Option<&Lake> {
        None
    }

    fn change_log(&self) -> Option<&dyn ChangeLog> {
        None
    }

    /// Drops what it has kept of its tables, so that their next use sees them as they are then.
    fn forget(&self) {}

    /// Ends any transaction, and lets go of its locks. If this fails, the datastore must be opened again.
    fn release(&self) -> Result<()> {
        self.database().map_or(Ok(()), |database| database.release())
    }
}

/// The datastore takes files as targets.
pub trait FileWriter {
    /// Returns the one file that a target names, by its path or its URL.
    fn target_path(&self, name: &TableName) -> Result<PathBuf>;

    /// Whether a target's file is there. Its name is never a pattern, even with brackets in it.
    fn has_target(&self, name: &TableName) -> Result<bool>;

    /// Counts the rows of a target's file. Describing it may give only an estimate.
    fn count_rows(&self, name: &TableName) -> Result<u64>;

    /// Starts a new version of a file. With `append`, it starts with the file's rows, whose columns are `columns`.
    fn draft(&self, name: &TableName, columns: &[Column], append: bool) -> Result<(Draft, Box<dyn Writer>)>;
}
