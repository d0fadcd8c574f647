//! Each target's run history: `_downflow_runs`, in its schema.

use std::collections::HashMap;

use itertools::Itertools;
use serde::Serialize;

use super::Counts;
use crate::error::Result;
use crate::plan::catalog::TableName;
use crate::store::Database;
use crate::store::ledger::Ledger;
use crate::value::{Owned, Type, time};

const KEPT_FOR: i64 = 90 * time::DAY;

/// `started` is in microseconds since 1970.
pub const RUNS: Ledger = Ledger {
    name: "_downflow_runs",
    key: &["started"],
    values: &[
        ("flow", Type::TEXT),
        ("seconds", Type::Double),
        ("inserted", Type::BigInt),
        ("updated", Type::BigInt),
        ("deleted", Type::BigInt),
        ("reached", Type::TEXT),
        ("error", Type::TEXT),
    ],
};

fn as_time<S: serde::Serializer>(micros: &i64, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&time::format_timestamp(*micros, "Z").unwrap_or_default().replace(' ', "T"))
}

#[derive(Clone, Serialize)]
pub struct Run {
    #[serde(serialize_with = "as_time")]
    pub started: i64,
    pub flow: String,
    pub seconds: f64,
    #[serde(flatten)]
    pub counts: Counts,
    pub position: String,
    pub error: Option<String>,
}

impl Run {
    pub fn start(flow: &str) -> Run {
        Run {
            started: chrono::Utc::now().timestamp_micros(),
            flow: flow.into(),
            seconds: 0.0,
            counts: Counts::default(),
            position: String::new(),
            error: None,
        }
    }

    pub fn save(&self, database: &dyn Database, target: &TableName) -> Result<()> {
        let (entries, seconds) = (
            RUNS.of(database, target),
            ((chrono::Utc::now().timestamp_micros() - self.started) / 1000) as f64 / 1000.0,
        );
        entries.delete(Some(&format!("(started < {} OR started = {})", self.started - KEPT_FOR, self.started)))?;
        let counts =
            [self.counts.inserted, self.counts.updated, self.counts.deleted].map(|count| Owned::from(count as i64));
        let texts =
            [Some(self.position.clone()), self.error.as_ref().map(|error| error.replace('\0', " "))].map(Owned::from);
        let row =
            [self.started.into(), self.flow.clone().into(), seconds.into()].into_iter().chain(counts).chain(texts);
        entries.insert(&mut [Ok(row.collect())].into_iter())
    }

    /// `row` has the ledger's columns but for `target`.
    fn read(row: &[Owned]) -> Result<Run> {
        let [inserted, updated, deleted] = [3, 4, 5].map(|position| row[position].int().unwrap_or(0).unsigned_abs());
        let text = |position: usize| row[position].text().ok().map(String::from);
        Ok(Run {
            started: row[0].int()?,
            flow: text(1).unwrap_or_default(),
            seconds: row[2].float()?,
            counts: Counts { inserted, updated, deleted },
            position: text(6).unwrap_or_default(),
            error: text(7),
        })
    }

    /// The latest first.
    pub fn latest(database: &dyn Database, target: &TableName, count: usize) -> Result<Vec<Run>> {
        RUNS.of(database, target).rows()?.iter().rev().take(count).map(|row| Run::read(row)).collect()
    }

    pub fn any_succeeded(database: &dyn Database, target: &TableName) -> Result<bool> {
        Ok(Run::latest(database, target, usize::MAX)?.iter().any(|run| run.error.is_none()))
    }

    /// The same for every target in the schema of `ledger`, by the target's name, in one query.
    pub fn latest_of_all(
        database: &dyn Database,
        ledger: &TableName,
        count: usize,
    ) -> Result<HashMap<String, Vec<Run>>> {
        let (names, types): (Vec<_>, Vec<_>) =
            [("target", Type::TEXT), ("started", Type::BigInt)].iter().chain(RUNS.values).cloned().unzip();
        let (names, ledger) = (names.join(", "), database.dialect().qualified(ledger));
        let sql = format!(
            "SELECT {names} FROM (
                SELECT {names}, row_number() OVER (PARTITION BY target ORDER BY started DESC) AS age FROM {ledger}
            ) AS runs WHERE age <= {count} ORDER BY age"
        );
        let rows = database.rows(&sql, &types)?;
        let runs = rows.iter().map(|row| Ok((row[0].text()?.to_owned(), Run::read(&row[1..])?)));
        runs.process_results(|runs| runs.into_group_map())
    }
}
