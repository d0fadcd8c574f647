//! Each target's run history: `_downflow_runs`, in its schema.

use std::collections::HashMap;

use itertools::Itertools;
use serde::Serialize;

use super::store::StateStore;
use crate::error::Result;
use crate::report::Counts;
use crate::store::capabilities::Need;
use crate::store::ledger::Ledger;
use crate::value::{Owned, Type, time};

const KEPT_FOR: i64 = 90 * time::DAY;

/// The table of runs. Its `started` is in microseconds since 1970.
pub(super) const RUNS: Ledger = Ledger {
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

    /// Reads a run from a row that has all the ledger's columns except `target`.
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
}

/// One target's runs. They are no part of its state, since a run that fails commits nothing else.
pub struct RunHistory<'a>(pub &'a StateStore<'a>);

impl RunHistory<'_> {
    pub fn prepare(&self) -> Result<()> {
        self.0.create_if_missing(&RUNS)
    }

    /// Lists what `save` must be allowed to do. Where the ledger cannot be created, no history is kept.
    pub fn needs(&self) -> Result<Vec<Need>> {
        Ok(if self.0.has(&RUNS)? { RUNS.needs(self.0.target).into() } else { vec![] })
    }

    /// Replaces any earlier record of the same run, and drops the runs that are too old to keep.
    pub fn save(&self, run: &Run) -> Result<()> {
        let entries = self.0.entries(&RUNS);
        let seconds = ((chrono::Utc::now().timestamp_micros() - run.started) / 1000) as f64 / 1000.0;
        entries.delete_older(run.started - KEPT_FOR, run.started)?;
        let Counts { inserted, updated, deleted } = run.counts;
        let counts = [inserted, updated, deleted].map(|count| Owned::from(count as i64));
        let error = run.error.as_ref().map(|error| error.replace('\0', " "));
        let texts = [Some(run.position.clone()), error].map(Owned::from);
        let row = [run.started.into(), run.flow.clone().into(), seconds.into()].into_iter().chain(counts).chain(texts);
        entries.insert(&mut [Ok(row.collect())].into_iter())
    }

    /// Returns the last `count` runs, with the latest first.
    pub fn latest(&self, count: usize) -> Result<Vec<Run>> {
        let rows = if self.0.has(&RUNS)? { self.0.entries(&RUNS).rows()? } else { vec![] };
        rows.iter().rev().take(count).map(|row| Run::read(row)).collect()
    }

    /// Returns the last `count` runs of every target in this schema, by the target's name, from one query.
    pub fn latest_of_all(&self, count: usize) -> Result<HashMap<String, Vec<Run>>> {
        let rows = if self.0.has(&RUNS)? { self.0.entries(&RUNS).latest_of_all(count)? } else { vec![] };
        let runs = rows.iter().map(|row| Ok((row[0].text()?.to_owned(), Run::read(&row[1..])?)));
        runs.process_results(|runs| runs.into_group_map())
    }

    /// Lists every target in this schema that has runs.
    pub fn targets_beside(&self) -> Result<Vec<String>> {
        if self.0.has(&RUNS)? { self.0.entries(&RUNS).targets() } else { Ok(vec![]) }
    }

    pub fn clear(&self) -> Result<()> {
        if self.0.has(&RUNS)? { self.0.entries(&RUNS).delete() } else { Ok(()) }
    }
}
