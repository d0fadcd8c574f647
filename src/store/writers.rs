//! Which transactions wrote a table's rows. That tells another program's edits from downflow's own.

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::sql::statement::RowsOf;

/// The transactions whose rows a load has accounted for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KnownWriters {
    /// Every transaction before this one is known.
    pub before: u64,
    /// So are these later ones.
    pub also: Vec<u64>,
}

#[derive(Clone)]
pub struct RowCount {
    pub rows: u64,
    /// Set if a transaction that is not known wrote one of the rows, or if that can no longer be told.
    pub is_edited: bool,
}

/// Everything is asked within the load's transaction.
pub trait RowWriters {
    fn count(&self, rows: &RowsOf, known: &KnownWriters) -> Result<RowCount>;

    /// The writers that are known once this transaction commits. `earlier` are those of all the rows that it has not
    /// written itself; without them, the table is asked.
    fn known_after_commit(&self, rows: &RowsOf, earlier: Option<&[u64]>) -> Result<KnownWriters>;
}
