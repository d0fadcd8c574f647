//! What downflow remembers of a target: one row of `_downflow_state`, in the target's schema.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::position::Position;
use crate::store::capabilities::KnownWriters;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    pub mode: String,
    /// A hash of all that the delta's memory depends on. On a mismatch, the result is compared with the target.
    pub fingerprint: String,
    /// How many rows the table had after the load. This is saved only if the delta relies on it.
    pub rows: Option<u64>,
    /// The transactions that had written those rows, if the database can tell.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub writers: Option<KnownWriters>,
    /// The identity of the table that `created_columns` describes. It changes if the table is created anew.
    pub table: String,
    /// The columns that downflow created, with their declarations. Only these are ever widened.
    pub created_columns: BTreeMap<String, String>,
    /// The columns that a load has filled.
    pub columns: BTreeSet<String>,
    /// What could hide the sources' rows at the last load, as `Table::row_security` names it.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub row_security: BTreeSet<String>,
    pub position: Position,
    /// The time of the last load in mode `history` or `changes`, in microseconds.
    pub moment: Option<i64>,
}
