//! What downflow remembers of a target: one row of `_downflow_state`, in the target's schema.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::delta::Position;
use crate::error::{Error, Result};
use crate::plan::catalog::TableName;
use crate::store::Database;
use crate::store::ledger::Ledger;
use crate::store::writers::KnownWriters;
use crate::value::Type;

/// Rises whenever a release stores something that an earlier one would misread.
const FORMAT: i64 = 1;

pub const STATE: Ledger =
    Ledger { name: "_downflow_state", key: &[], values: &[("format", Type::BigInt), ("state", Type::TEXT)] };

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

impl State {
    /// The ledger must exist.
    pub fn read(database: &dyn Database, target: &TableName) -> Result<Option<State>> {
        let Some(row) = STATE.of(database, target).rows()?.pop() else { return Ok(None) };
        if row[0].int()? > FORMAT {
            return Err(Error::run(format!(
                "a later release of downflow has loaded this table (state format {})",
                row[0].int()?
            ))
            .hint("upgrade downflow"));
        }
        // State is a cache, so one that cannot be read is as good as none.
        Ok(serde_json::from_str(row[1].text()?).ok())
    }

    pub fn save(&self, database: &dyn Database, target: &TableName) -> Result<()> {
        let entries = STATE.of(database, target);
        entries.delete(None)?;
        entries.insert(
            &mut [Ok(vec![FORMAT.into(), serde_json::to_string(self).map_err(Error::internal)?.into()])].into_iter(),
        )
    }
}
