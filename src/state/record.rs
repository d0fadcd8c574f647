//! What downflow remembers of a target: one row of `_downflow_state`, in the target's schema.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::position::Position;
use super::store::FORMAT;
use crate::error::{Error, Result};
use crate::plan::catalog::{Name, Table};
use crate::store::capabilities::KnownWriters;
use crate::store::lake::SavedState;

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
    /// The columns that downflow created, with their declarations. Only these are ever retyped.
    pub created_columns: BTreeMap<String, String>,
    /// The columns of the primary key that downflow created, or none if it created the table without one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub created_key: Option<Vec<String>>,
    /// The columns that a load has filled.
    pub columns: BTreeSet<String>,
    /// The columns that the last load has filled, each with the family of the type that the result had for it.
    pub loaded: BTreeMap<String, String>,
    /// The key of the last load.
    pub key: Vec<String>,
    /// What could hide the sources' rows at the last load, as `Table::row_security` names it.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub row_security: BTreeSet<String>,
    pub position: Position,
    /// The time of the last load in mode `history` or `changes`, in microseconds.
    pub moment: Option<i64>,
    /// The highest surrogate key that a `sync` or `upsert` table has had, so that none is given out twice.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub highest_number: Option<i64>,
    /// The `open_end` and the `flags` that the last load's `validity` had.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub open_end: Option<i64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub flags: Vec<String>,
    /// The fingerprints of the tests of single rows that every row has passed.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub passed_tests: BTreeSet<String>,
}

impl State {
    pub fn to_saved(&self) -> Result<SavedState> {
        Ok(SavedState { format: FORMAT, json: serde_json::to_string(self).map_err(Error::internal)? })
    }

    /// Whether this is the table that the state was saved for. Release 0.1.0 put a SQLite table's first page behind it.
    pub fn describes(&self, table: &Table) -> bool {
        self.table == table.identity || self.table.split(' ').next() == Some(&table.identity)
    }

    /// Whether the last load has filled the column. Release 0.1.0 saved only whether any load has.
    pub fn has_just_filled(&self, column: &str) -> bool {
        if self.loaded.is_empty() { self.columns.contains(column) } else { self.loaded.contains_key(column) }
    }

    pub fn rename_column(&mut self, old: &str, new: &str) {
        let rename = |name: &String| if Name::loose(old).matches(name) { new.to_owned() } else { name.clone() };
        self.columns = self.columns.iter().map(rename).collect();
        for names in [&mut self.created_columns, &mut self.loaded] {
            *names = names.iter().map(|(name, value)| (rename(name), value.clone())).collect();
        }
        for name in self.created_key.iter_mut().flatten().chain(&mut self.key) {
            *name = rename(name);
        }
    }
}
