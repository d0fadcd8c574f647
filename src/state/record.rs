//! What downflow remembers of a target: one row of `_downflow_state`, in the target's schema.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::position::Position;
use crate::store::capabilities::KnownWriters;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    pub mode: String,
    /// Covers all that the delta's memory depends on. On a mismatch, the result is compared with the target.
    pub fingerprint: String,
    /// How many rows the table had afterwards, where the delta relies on that.
    pub rows: Option<u64>,
    /// Who had written those rows, where the database tells.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub writers: Option<KnownWriters>,
    /// The table that `created_columns` is about.
    pub table: String,
    /// The columns that downflow created, with their declarations. Only these are ever widened.
    pub created_columns: BTreeMap<String, String>,
    /// The columns that a load has filled.
    pub columns: BTreeSet<String>,
    pub position: Position,
    /// The time of the last load that added to the past, in microseconds.
    pub moment: Option<i64>,
}
