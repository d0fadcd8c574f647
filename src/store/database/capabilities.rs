//! What only some databases offer. A load is right without any of them.

use serde::{Deserialize, Serialize};

use super::{Access, Destination, Writer};
use crate::error::Result;
use crate::plan::Plan;
use crate::plan::catalog::{Table, TableName};
use crate::sql::statement::RowsOf;
use crate::value::batch::Consumer;

/// Rows can pass between two databases of this kind without being decoded.
pub trait RawCopy {
    /// Returns `None` unless the rows have a bulk format. The last `tapped` columns are decoded, and not passed on.
    fn read_raw(&self, plan: &Plan, tapped: usize) -> Result<Option<Box<dyn RawRows + '_>>>;

    /// Returns `None` unless the destination takes rows in this format.
    fn raw_writer(&self, destination: Destination, format: &str) -> Result<Option<Box<dyn Writer + '_>>>;
}

/// Rows in a database's own bulk format.
pub trait RawRows {
    /// Equal formats mean equal bytes for equal values.
    fn format(&self) -> &str;

    /// Returns the query, which leaves out any tapped column that can be computed from the rows' bytes.
    fn query(&self) -> &str;

    /// Sends the rows to `writer`, except for the tapped columns at their end, which go to `tap`.
    fn send(self: Box<Self>, writer: &mut dyn Writer, tap: Consumer, progress: &dyn Fn(u64)) -> Result<()>;
}

/// A table can be dropped and created again within a load's transaction.
pub trait Recreate {
    /// Whether creating the table again with its columns and key would lose nothing but its rows.
    fn is_safe_to_recreate(&self, table: &Table) -> Result<bool>;

    /// Begins as usual, and keeps others from attaching anything to the tables that will be `recreated`.
    fn begin_recreating(&self, access: Access, tables: &[&Table], recreated: &[&Table]) -> Result<()>;

    /// Drops a table that `begin_recreating` named. Returns `false`, and keeps it, if something was attached after all.
    fn drop_if_safe_to_recreate(&self, table: &Table) -> Result<bool>;
}

/// The database can pack into bits which keys a table has, and which of their rows were written lately.
pub trait KeyBitmaps {
    /// Returns the horizon to save with this load, and the query for what was written since the `saved` one, unless
    /// that is too old. `rows` gives each key with its row's version.
    fn bitmap_query(&self, rows: &Plan, saved: Option<u64>) -> Result<(u64, Option<String>)>;
}

/// The transactions whose rows a load has accounted for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KnownWriters {
    /// Every transaction before this one is known.
    pub before: u64,
    /// These later ones are known too.
    pub also: Vec<u64>,
}

#[derive(Clone)]
pub struct RowCount {
    pub rows: u64,
    /// A transaction that is not known wrote one of the rows, or that can no longer be ruled out.
    pub is_edited: bool,
}

/// The database numbers its transactions in rising order, and tells which one wrote each row. That tells another
/// program's edits from downflow's own. Everything is asked within the load's transaction.
pub trait RowWriters {
    /// The range runs from the oldest transaction that is still open to the next that will begin.
    fn open_transactions(&self) -> Result<std::ops::Range<u64>>;

    /// Returns the query for those `rows` that were written from transaction `since` on, unless that is too old. Their
    /// last column names their writer, and is left out.
    fn written_since(&self, rows: &Plan, since: u64) -> Result<Option<String>>;

    fn count(&self, rows: &RowsOf, known: &KnownWriters) -> Result<RowCount>;

    /// Returns the writers that are known once this transaction commits. `earlier` are those of all the rows that it
    /// has not written itself; without them, the table is asked.
    fn known_after_commit(&self, rows: &RowsOf, earlier: Option<&[u64]>) -> Result<KnownWriters>;
}

/// Something that a load must be allowed to do.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Need {
    /// A privilege such as SELECT, on a table that may not exist yet.
    Table(&'static str, TableName),
    /// To alter, drop or publish a table.
    Own(TableName),
    /// To create tables in a schema, which may not exist yet.
    CreateIn(String),
    ScratchTables,
    ChangeLog,
}

/// The database tells what its user may do.
pub trait Rights {
    /// Returns the statements that would meet the need. There are none if it is met, or if that cannot be told.
    fn grants_for(&self, need: &Need) -> Result<Vec<String>>;
}
