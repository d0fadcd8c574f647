//! Change logs: those that a database keeps itself, and the log tables that downflow's triggers fill.

use std::any::Any;
use std::sync::Arc;

use itertools::Itertools;

use crate::error::{Error, Result};
use crate::plan::catalog::{Table, TableName};
use crate::sql::{Dialect, Sql, statement};
use crate::value::{Column, Owned};

/// One reader of the log.
pub struct Subscription<'a> {
    /// The name of whatever is created on the server for this reader, such as a replication slot.
    pub name: &'a str,
    pub tables: Vec<&'a Table>,
    /// This is not set if the reader asks only whether anything has changed.
    pub names_keys: bool,
    /// The position that was saved with the last load.
    pub since: Option<&'a str>,
    /// The `origin` that was saved with that position.
    pub origin: Option<&'a str>,
}

impl Subscription<'_> {
    /// Returns the columns whose values a change to this table is to have.
    pub fn key_of(&self, table: &Table) -> Vec<Column> {
        table.key_columns().filter(|_| self.names_keys).cloned().collect()
    }
}

pub struct LogRead {
    /// Every transaction up to this position is visible to any snapshot that is taken from now on.
    pub position: String,
    /// The reason why the log no longer reaches back to the saved position, if it does not.
    pub lost: Option<String>,
    /// The log's identity, for databases in which two logs can have the same positions.
    pub origin: Option<String>,
}

/// One entry of a log. Tables are named by their position in the subscription.
pub enum Change {
    /// A row has or had this primary key.
    Row { table: usize, key: Vec<Owned> },
    /// Any row of the table may have changed.
    Table(usize),
    /// Any row of any table may have changed.
    Any,
}

impl Change {
    /// Builds the change to a table from the key, if the log gives one.
    pub fn of(table: usize, key: Option<Vec<Owned>>) -> Change {
        key.filter(|key| !key.is_empty()).map_or(Change::Table(table), |key| Change::Row { table, key })
    }
}

pub type Changes<'a> = &'a mut dyn FnMut(Change) -> Result<()>;

/// One table of a shared subscription, with what its target has saved.
pub struct SharedReader {
    pub table: Table,
    pub since: Option<String>,
    pub origin: Option<String>,
}

/// A server that allows only a few subscriptions lets many targets share one.
pub trait SharedSubscriptions {
    /// Subscribes to just these tables, and reports each one's changes since its own position. It returns a read for
    /// each. No other run may use the subscription meanwhile.
    fn read_shared(&self, name: &str, readers: &[SharedReader], changes: Changes) -> Result<Vec<LogRead>>;

    /// Returns the earliest of the positions from which the log can still be read.
    fn lowest_needed(&self, name: &str, positions: &[&str]) -> Result<Option<String>>;
}

pub trait ChangeLog {
    /// Fails if the log is not set up. Returns a reason if the log could miss changes to these tables.
    fn check(&self, tables: &[&Table], read_only: bool) -> Result<Option<String>>;

    /// Reports the changes without consuming them. Call it before the transaction that reads the rows begins.
    fn read(&self, subscription: &Subscription, changes: Changes) -> Result<LogRead>;

    /// Whether `start_read` and `finish_read` together report every change that a snapshot between them shows.
    fn can_reach_a_snapshot(&self) -> bool {
        false
    }

    /// Does the part of `read` that must come before the snapshot.
    fn start_read(&self, subscription: &Subscription, changes: Changes) -> Result<LogRead> {
        self.read(subscription, changes)
    }

    /// Reports the changes up to now, on another connection than the snapshot's. The position stays that of the start,
    /// since the snapshot may lack the later ones.
    fn finish_read(&self, subscription: &Subscription, started: LogRead, changes: Changes) -> Result<LogRead> {
        let since = Some(started.position.as_str());
        let rest = Subscription {
            since,
            origin: started.origin.as_deref(),
            tables: subscription.tables.clone(),
            ..*subscription
        };
        let lost = self.read(&rest, changes)?.lost;
        Ok(LogRead { lost: started.lost.or(lost), ..started })
    }

    fn shared(&self) -> Option<&dyn SharedSubscriptions> {
        None
    }

    /// Returns the source's extractors, if it can have any.
    fn extractors(&self) -> Option<&dyn Extractors> {
        None
    }

    /// Lets the server forget the log up to `position`.
    fn confirm(&self, _name: &str, _position: &str) -> Result<()> {
        Ok(())
    }

    /// Drops what was created for a reader, and says whether there was anything.
    fn unsubscribe(&self, _name: &str) -> Result<bool> {
        Ok(false)
    }

    /// Lists the readers for which anything has been created, even in part.
    fn subscription_names(&self) -> Result<Vec<String>> {
        Ok(vec![])
    }

    /// Whether a table has been altered so that the server refuses its updates for as long as this reader exists.
    fn blocks_writes(&self, _name: &str) -> Result<bool> {
        Ok(false)
    }

    /// Lists downflow's readers, each with the bytes of log that it holds back.
    fn subscriptions(&self) -> Result<Vec<(String, u64)>> {
        Ok(vec![])
    }
}

pub const RESET_HINT: &str = "a full read of an extractor may be stale; make sure that it is current, as by refilling \
    its setup tables, and then `downflow reset` the table";

/// One read of an extractor.
pub struct Extract {
    pub position: String,
    /// The last image of each key, in a form that only the source knows.
    pub rows: Arc<dyn Any + Send + Sync>,
}

pub type KeyConsumer<'a> = &'a mut dyn FnMut(Vec<Owned>) -> Result<()>;

/// Tables whose changed rows can be had only from their log.
pub trait Extractors {
    fn has(&self, table: &Table) -> bool;

    /// Whether images can be applied by the columns at these positions.
    fn can_be_key(&self, table: &Table, key: &[usize]) -> bool;

    /// Reads the delta after a position, or else every row, and reports each key.
    fn extract(&self, table: &Table, key: &[usize], since: Option<&str>, keys: KeyConsumer) -> Result<Extract>;

    /// Makes the source answer reads from the extract, or with `None` by itself again.
    fn answer_from(&self, extract: Option<&Extract>) -> Result<()>;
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
    /// Every change is logged. `version` changes if logging may have paused, or rows may have gone unlogged.
    Whole {
        version: String,
    },
}

/// What a database's catalog tells of log tables.
pub trait LogCatalog {
    /// Returns a text that changes when the server starts, as it must after a backup of its files is restored.
    fn server_start(&self) -> Result<String>;

    /// Returns the last number given out for a column, 0 before the first, or `None` if the database does not tell.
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
    /// The log table. Its columns here are only those of the key of `table`.
    pub log: &'a Table,
}

impl Capture<'_> {
    /// Builds the value for `log`: a table of this name, whose columns are the key of `table`.
    pub fn log_of(table: &Table, name: TableName) -> Table {
        let columns = table.key.iter().map(|position| table.columns[*position].clone()).collect();
        Table { name, columns, ..Table::default() }
    }

    /// `sequence` and `logged_at` declare the log's own two columns.
    pub fn create_log(&self, sequence: &str, logged_at: &str) -> String {
        let columns = self.log.columns.iter().map(|column| statement::definition(self.dialect, column)).join(",\n  ");
        let log = self.dialect.table(self.log);
        format!(
            "CREATE TABLE IF NOT EXISTS {log} (\n  {SEQUENCE} {sequence},\n  {columns},\n  {LOGGED_AT} {logged_at}\n)"
        )
    }

    /// Returns the coverage of triggers that are missing, disabled or not as `capture` would write them now.
    pub fn altered(&self) -> Coverage {
        Coverage::Partial(format!(
            "the triggers on {} are disabled, incomplete or out of date (`downflow capture --install` renews them)",
            self.table.name
        ))
    }

    /// Returns a trigger's name, which is short enough for every database and still particular to this log.
    pub fn trigger(&self, event: &str) -> String {
        let name = &self.log.name.name;
        let hash = xxhash_rust::xxh3::xxh3_64(self.table.name.to_string().as_bytes()) as u16;
        format!("{}_{hash:04x}_{}", &name[..name.floor_char_boundary(45)], event.to_lowercase())
    }

    /// Returns the INSERT that logs the key of `row`, which is OLD or NEW. `log` is the log's name in SQL.
    pub fn insert(&self, log: &str, row: &str) -> String {
        let values = self.log.columns.iter().map(|column| format!("{row}.{}", self.dialect.quote(&column.name)));
        let names = statement::names(self.dialect, &self.log.columns);
        format!("INSERT INTO {log} ({names}) VALUES ({})", values.format(", "))
    }

    /// Returns an INSERT that logs the old key, unless the test `same` finds each part of the key unchanged.
    pub fn insert_if_moved(&self, log: &str, same: &str) -> String {
        let names = || self.log.columns.iter().map(|column| self.dialect.quote(&column.name));
        let is_same = |name: String| Sql::fill(same, &["OLD", "NEW"].map(|row| Sql::atom(format!("{row}.{name}"))));
        let is_kept = names().map(is_same).join(" AND ");
        let old = names().map(|name| format!("OLD.{name}")).join(", ");
        format!("INSERT INTO {log} ({}) SELECT {old} WHERE NOT ({is_kept})", names().join(", "))
    }
}
