//! Each target's run history: `_downflow_runs`, in its schema.

use std::collections::HashMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::store::StateStore;
use crate::error::{Error, Result};
use crate::report::{Counts, Status};
use crate::store::capabilities::Need;
use crate::store::ledger::Ledger;
use crate::value::{Owned, Type, time};

pub(super) const KEPT_FOR: i64 = 90 * time::DAY;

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
    pub status: Status,
    pub error: Option<String>,
    /// The error without any value from a row. A run that release 0.1.0 stored has none.
    #[serde(skip)]
    pub public_error: Option<String>,
}

/// What the column `reached` holds as JSON for a run that has an error. For any other, it holds the position.
#[derive(Serialize, Deserialize)]
struct Unfinished {
    status: Status,
    public_error: Option<String>,
}

impl Run {
    pub fn start(flow: &str) -> Run {
        Run {
            started: chrono::Utc::now().timestamp_micros(),
            flow: flow.into(),
            seconds: 0.0,
            counts: Counts::default(),
            position: String::new(),
            status: Status::Ok,
            error: None,
            public_error: None,
        }
    }

    pub fn failed(self, error: &Error) -> Run {
        Run {
            status: Status::Failed,
            error: Some(error.to_string()),
            public_error: Some(error.public().to_string()),
            ..self
        }
    }

    pub fn skipped(self, waited_for: &str) -> Run {
        let why = Some(format!("skipped, since {waited_for} did not load"));
        Run { status: Status::Skipped, error: why.clone(), public_error: why, ..self }
    }

    pub(super) fn elapsed(&self) -> f64 {
        ((chrono::Utc::now().timestamp_micros() - self.started) / 1000) as f64 / 1000.0
    }

    /// Reads a run from a row that has all the ledger's columns except `target`.
    fn read(row: &[Owned]) -> Result<Run> {
        let [inserted, updated, deleted] = [3, 4, 5].map(|position| row[position].int().unwrap_or(0).unsigned_abs());
        let text = |position: usize| row[position].text().ok().map(String::from);
        let reached = text(6).unwrap_or_default();
        let error = text(7);
        let unfinished = error.as_ref().map(|_| {
            serde_json::from_str(&reached).unwrap_or(Unfinished { status: Status::Failed, public_error: None })
        });
        Ok(Run {
            started: row[0].int()?,
            flow: text(1).unwrap_or_default(),
            seconds: row[2].float()?,
            counts: Counts { inserted, updated, deleted },
            position: if error.is_some() { String::new() } else { reached },
            status: unfinished.as_ref().map_or(Status::Ok, |unfinished| unfinished.status),
            error,
            public_error: unfinished.and_then(|unfinished| unfinished.public_error),
        })
    }

    fn row(&self) -> Result<Vec<Owned>> {
        let Counts { inserted, updated, deleted } = self.counts;
        let counts = [inserted, updated, deleted].map(|count| Owned::from(count as i64));
        let reached = match self.error {
            Some(_) => {
                serde_json::to_string(&Unfinished { status: self.status, public_error: self.public_error.clone() })
            }
            None => Ok(self.position.clone()),
        };
        let texts =
            [Some(reached.map_err(Error::internal)?), self.error.as_ref().map(|error| error.replace('\0', " "))];
        let head = [self.started.into(), self.flow.clone().into(), self.seconds.into()];
        Ok(head.into_iter().chain(counts).chain(texts.map(Owned::from)).collect())
    }
}

/// One target's runs. They are no part of its state, since a run that fails commits nothing else.
pub struct RunHistory<'a>(pub &'a StateStore<'a>);

impl RunHistory<'_> {
    pub fn exists(&self) -> Result<bool> {
        self.0.has(&RUNS)
    }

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
        entries.delete_older(run.started - KEPT_FOR, run.started)?;
        entries.insert(&mut [Run { seconds: run.elapsed(), ..run.clone() }.row()].into_iter())
    }

    /// Saves a run that has an error. If it had committed before it failed, its counts stay.
    pub fn save_failure(&self, run: &Run) -> Result<()> {
        let committed = self.latest(usize::MAX)?.into_iter().find(|saved| saved.started == run.started);
        self.save(&Run { counts: committed.map_or(run.counts, |committed| committed.counts), ..run.clone() })
    }

    /// Takes out of all the runs what could be a value from a row: their positions, and their errors' own words.
    pub fn drop_values(&self) -> Result<()> {
        let runs = self.latest(usize::MAX)?;
        if runs.is_empty() {
            return Ok(());
        }
        let bare = |run: Run| {
            let error = run.error.map(|_| run.public_error.clone().unwrap_or("the message was erased".into()));
            Run { position: String::new(), error, ..run }.row()
        };
        self.clear()?;
        self.0.entries(&RUNS).insert(&mut runs.into_iter().map(bare))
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
