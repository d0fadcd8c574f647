//! A database's own record of its changes, and triggers that keep one for it.

use crate::error::{Error, Result};
use crate::plan::catalog::{Table, TableName};
use crate::sql::{Dialect, Sql, statement};
use crate::value::{Column, Owned};

/// One reader of the log.
pub struct Subscription<'a> {
    /// Names what is created for it on the server.
    pub name: &'a str,
    pub tables: &'a [&'a Table],
    /// Columns of the only table. Empty where it matters only whether anything has changed.
    pub key: &'a [Column],
    /// The position that was saved with the last load.
    pub since: Option<&'a str>,
    /// The `origin` that was saved with that position.
    pub origin: Option<&'a str>,
}

pub struct LogRead {
    /// Every transaction up to here is visible to any snapshot that is taken from now on.
    pub position: String,
    /// Why the log no longer reaches back to the saved position.
    pub lost: Option<String>,
    /// Tells this log from another that has the same positions, where those alone do not.
    pub origin: Option<String>,
}

/// Takes each changed key, or `None` for a change that names none.
pub type Changes<'a> = &'a mut dyn FnMut(Option<Vec<Owned>>) -> Result<()>;

pub trait ChangeLog {
    /// Fails if the log cannot be used as things are set up. Gives a reason where it could miss changes to these tables.
    fn check(&self, tables: &[&Table], read_only: bool) -> Result<Option<String>>;

    /// Must come before the transaction that reads the rows. Nothing is consumed.
    fn read(&self, subscription: &Subscription, changes: Changes) -> Result<LogRead>;

    /// Lets the server forget the log up to `position`.
    fn confirm(&self, _name: &str, _position: &str) -> Result<()> {
        Ok(())
    }

    /// Drops what was created for a reader, and says whether there was anything.
    fn unsubscribe(&self, _name: &str) -> Result<bool> {
        Ok(false)
    }

    /// The readers for which anything has been created, even in part.
    fn subscription_names(&self) -> Result<Vec<String>> {
        Ok(vec![])
    }

    /// Whether a table has been altered so that the server refuses its updates for as long as this reader exists.
    fn blocks_writes(&self, _name: &str) -> Result<bool> {
        Ok(false)
    }

    /// Each of downflow's readers, with the bytes of log that it holds back.
    fn subscriptions(&self) -> Result<Vec<(String, u64)>> {
        Ok(vec![])
    }
}

pub fn not_set_up(message: impl Into<String>, hint: &str) -> Error {
    Error::run(message).hint(format!("{hint}; or use `delta: hash`, which needs no set-up"))
}

/// The server's own time.
pub struct Clock {
    pub utc: i64,
    /// How far its default time zone is ahead of UTC, in microseconds.
    pub offset: i64,
}

/// The column that numbers the entries of a log table made by `capture`.
pub const SEQUENCE: &str = "_seq";

/// The column that holds when an entry was made. It tells the entry from one that gets its number after a restore.
pub const LOGGED_AT: &str = "_at";

/// How much of a table's changes reach a log through `capture`'s triggers.
pub enum Coverage {
    NoTriggers,
    /// Some changes may go unlogged, for this reason.
    Partial(String),
    /// `version` changes whenever logging may have been interrupted, or rows removed without it.
    Whole {
        version: String,
    },
}

/// What a database's catalog tells of log tables.
pub trait LogCatalog {
    /// Changes when the server starts, as it must after its files are put back to a backup.
    fn server_start(&self) -> Result<String>;

    /// The last number that the database has given out for a column, or 0. `None` if it does not tell.
    fn last_number(&self, log: &Table, column: &str) -> Result<Option<i64>>;

    /// Whether the table's first column is declared as `capture` declares it.
    fn is_numbered_as_by_capture(&self, log: &Table) -> Result<bool>;

    fn coverage(&self, capture: &Capture) -> Result<Coverage>;
}

/// Whether two definitions differ at most in their blanks and line ends, which a client may change.
pub fn is_same_definition(stored: &str, written: &str) -> bool {
    stored.split_whitespace().eq(written.split_whitespace())
}

/// The statements for a log table and its triggers, in the parts that all databases share.
pub struct Capture<'a> {
    pub dialect: &'a dyn Dialect,
    pub table: &'a Table,
    /// Its columns are the table's key.
    pub log: &'a Table,
}

impl Capture<'_> {
    /// The log as `Capture` takes it: a table of this name with the key of `table`.
    pub fn log_of(table: &Table, name: TableName) -> Table {
        let columns = table.key.iter().map(|position| table.columns[*position].clone()).collect();
        Table { name, columns, ..Table::default() }
    }

    /// `sequence` and `logged_at` declare the log's own two columns.
    pub fn create_log(&self, sequence: &str, logged_at: &str) -> String {
        let columns = self.log.columns.iter().map(|column| statement::definition(self.dialect, column));
        format!(
            "CREATE TABLE IF NOT EXISTS {} (\n  {SEQUENCE} {sequence},\n  {},\n  {LOGGED_AT} {logged_at}\n)",
            self.dialect.table(self.log),
            itertools::join(columns, ",\n  ")
        )
    }

    /// For triggers of which some are missing, disabled or not as `capture` would write them now.
    pub fn altered(&self) -> Coverage {
        Coverage::Partial(format!(
            "the triggers on {} are disabled, incomplete or out of date (`downflow capture --install` renews them)",
            self.table.name
        ))
    }

    /// Within every database's limit, and still particular to this log.
    pub fn trigger(&self, event: &str) -> String {
        let name = &self.log.name.name;
        let hash = xxhash_rust::xxh3::xxh3_64(self.table.name.to_string().as_bytes()) as u16;
        format!("{}_{hash:04x}_{}", &name[..name.floor_char_boundary(45)], event.to_lowercase())
    }

    /// Logs the key of `row`, which is OLD or NEW, in the table that is written `log`.
    pub fn insert(&self, log: &str, row: &str) -> String {
        let values = self.log.columns.iter().map(|column| format!("{row}.{}", self.dialect.quote(&column.name)));
        format!(
            "INSERT INTO {log} ({}) VALUES ({})",
            statement::names(self.dialect, &self.log.columns),
            itertools::join(values, ", ")
        )
    }

    /// Logs the old key too, unless `same` holds between each part's old and new value.
    pub fn insert_if_moved(&self, log: &str, same: &str) -> String {
        let names = || self.log.columns.iter().map(|column| self.dialect.quote(&column.name));
        let is_kept = itertools::join(
            names().map(|name| Sql::fill(same, &["OLD", "NEW"].map(|row| Sql::atom(format!("{row}.{name}"))))),
            " AND ",
        );
        let old = itertools::join(names().map(|name| format!("OLD.{name}")), ", ");
        format!("INSERT INTO {log} ({}) SELECT {old} WHERE NOT ({is_kept})", itertools::join(names(), ", "))
    }
}
