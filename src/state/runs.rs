//! Each target's run history: `_downflow_runs` and `_downflow_runs_details`, in its schema.

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::store::StateStore;
use crate::error::{Error, Result};
use crate::report::{Counts, Status, TestResult};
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

/// A run's details as JSON. They have a table of their own, since only its owner could add a column to that of runs.
pub(super) const DETAILS: Ledger =
    Ledger { name: "_downflow_runs_details", key: &["started"], values: &[("details", Type::TEXT)] };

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
    #[serde(flatten)]
    pub details: RunDetails,
}

/// A run that release 0.1.0 stored has none of these.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RunDetails {
    /// This number is the same for all flows of one `downflow run`, and is what `$run_id` spells.
    pub invocation: Option<i64>,
    /// If the run was skipped, this is the flow that did not load.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waited_for: Option<String>,
    pub tests: Vec<TestResult>,
    /// What `--var` has set. A secret has a stand-in.
    pub variables: BTreeMap<String, String>,
    /// The project's git commit.
    pub commit: Option<String>,
}

/// What the column `reached` holds as JSON for a run that has an error. For any other, it holds the position.
#[derive(Serialize, Deserialize)]
struct Unfinished {
    status: Status,
    public_error: Option<String>,
}

impl Run {
    pub fn start(flow: &str, details: RunDetails) -> Run {
        Run {
            started: chrono::Utc::now().timestamp_micros(),
            flow: flow.into(),
            seconds: 0.0,
            counts: Counts::default(),
            position: String::new(),
            status: Status::Ok,
            error: None,
            public_error: None,
            details,
        }
    }

    pub fn failed(self, error: &Error) -> Run {
        Run {
            status: Status::Failed,
            error: Some(error.clone().with_rows(&[]).to_string()),
            public_error: Some(error.public().to_string()),
            ..self
        }
    }

    pub fn skipped(self, waited_for: &str) -> Run {
        let why = Some(format!("skipped, since {waited_for} did not load"));
        let details = RunDetails { waited_for: Some(waited_for.into()), ..self.details };
        Run { status: Status::Skipped, error: why.clone(), public_error: why, details, ..self }
    }

    /// Returns the flow's run as one of its targets has had it.
    pub fn of_target(&self, counts: Counts, tests: &[TestResult]) -> Run {
        Run { counts, details: RunDetails { tests: tests.to_vec(), ..self.details.clone() }, ..self.clone() }
    }

    /// Marks a flow that never began, since `cause` had stopped the run.
    pub fn stopped(self, cause: &str) -> Run {
        let why = Some(format!("skipped, since the run was stopped by {cause}"));
        Run { status: Status::Skipped, error: why.clone(), public_error: why, ..self }
    }

    /// Whether `saved` is an earlier record of this very run. That of a stopped run starts with its flow, and so before
    /// that of its load.
    pub fn is_outcome_of(&self, saved: &Run) -> bool {
        let is_same_flow = saved.flow == self.flow && saved.details.invocation == self.details.invocation;
        let is_within = is_same_flow && self.details.invocation.is_some() && saved.started > self.started;
        saved.started == self.started || self.status == Status::Failed && is_within
    }

    /// Returns this run, which has failed, with what it had `committed` by then.
    pub fn after(&self, committed: &Run) -> Run {
        let tests = if self.details.tests.is_empty() { &committed.details.tests } else { &self.details.tests };
        Run { started: committed.started, ..self.of_target(committed.counts, tests) }
    }

    /// Returns the time at which the run was saved, in microseconds.
    pub fn ended(&self) -> i64 {
        self.started + (self.seconds * time::SECOND as f64) as i64
    }

    pub fn elapsed(&self) -> f64 {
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
            details: RunDetails::default(),
        })
    }

    fn details_row(&self) -> Result<Vec<Owned>> {
        Ok(vec![self.started.into(), serde_json::to_string(&self.details).map_err(Error::internal)?.into()])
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

    /// Creates the ledgers. A user who may not create that of the details still keeps a history without them.
    pub fn prepare(&self) -> Result<()> {
        self.0.create_if_missing(&RUNS)?;
        _ = self.0.create_if_missing(&DETAILS);
        Ok(())
    }

    /// The ledger may be another user's. A statement that is refused would spoil the load's transaction.
    fn has_details(&self) -> Result<bool> {
        self.0.is_open_to_user(&DETAILS)
    }

    /// Lists what `save` must be allowed to do. Where the ledger cannot be created, no history is kept.
    pub fn needs(&self) -> Result<Vec<Need>> {
        Ok(if self.0.has(&RUNS)? { RUNS.needs(self.0.target).into() } else { vec![] })
    }

    /// Replaces any earlier record of the same run, and drops the runs that are too old to keep.
    pub fn save(&self, run: &Run) -> Result<()> {
        let row = Run { seconds: run.elapsed(), ..run.clone() }.row();
        let details = self.has_details()?.then(|| (&DETAILS, run.details_row()));
        for (ledger, row) in [(&RUNS, row)].into_iter().chain(details) {
            let entries = self.0.entries(ledger);
            entries.delete_older(run.started - KEPT_FOR, run.started)?;
            entries.insert(&mut [row].into_iter())?;
        }
        Ok(())
    }

    /// Saves a run that has an error. If it had committed before it failed, its counts stay.
    pub fn save_failure(&self, run: &Run) -> Result<()> {
        const MOST_AT_ONCE: usize = 100;
        let committed = self.latest(MOST_AT_ONCE)?.into_iter().find(|saved| run.is_outcome_of(saved));
        self.save(&committed.map_or_else(|| run.clone(), |committed| run.after(&committed)))
    }

    /// Takes out of all the runs what could be a value from a row: their positions and variables, and their errors'
    /// own words.
    pub fn drop_values(&self) -> Result<()> {
        let mut runs = self.latest(usize::MAX)?;
        if runs.is_empty() {
            return Ok(());
        }
        for run in &mut runs {
            run.error = run.error.take().map(|_| run.public_error.clone().unwrap_or("the message was erased".into()));
            run.position.clear();
            run.details.variables.clear();
        }
        self.clear()?;
        if self.has_details()? {
            self.0.entries(&DETAILS).insert(&mut runs.iter().map(Run::details_row))?;
        }
        self.0.entries(&RUNS).insert(&mut runs.iter().map(Run::row))
    }

    /// Returns the last `count` runs, with the latest first.
    pub fn latest(&self, count: usize) -> Result<Vec<Run>> {
        if !self.0.has(&RUNS)? {
            return Ok(vec![]);
        }
        let count = count.min(i32::MAX as usize) as u64;
        let runs: Vec<Run> = self.0.entries(&RUNS).latest(count)?.iter().map(|row| Run::read(row)).try_collect()?;
        let details = if self.has_details()? { self.0.entries(&DETAILS).latest(count)? } else { vec![] };
        Ok(with_details(runs, details.iter().map(Vec::as_slice)))
    }

    /// Returns the last `count` runs of every target in this schema, by the target's name.
    pub fn latest_of_all(&self, count: usize) -> Result<HashMap<String, Vec<Run>>> {
        if !self.0.has(&RUNS)? {
            return Ok(HashMap::new());
        }
        let rows = self.0.entries(&RUNS).latest_of_all(count)?;
        let details = if self.has_details()? { self.0.entries(&DETAILS).latest_of_all(count)? } else { vec![] };
        let details = details.iter().into_group_map_by(|row| row[0].text().unwrap_or_default());
        let runs = rows.iter().map(|row| Ok::<_, Error>((row[0].text()?.to_owned(), Run::read(&row[1..])?)));
        let completed = |(target, runs): (String, Vec<Run>)| {
            let runs = with_details(runs, details.get(target.as_str()).into_iter().flatten().map(|row| &row[1..]));
            (target, runs)
        };
        Ok(runs.process_results(|runs| runs.into_group_map())?.into_iter().map(completed).collect())
    }

    /// Lists every target in this schema that has runs.
    pub fn targets_beside(&self) -> Result<Vec<String>> {
        if self.0.has(&RUNS)? { self.0.entries(&RUNS).targets() } else { Ok(vec![]) }
    }

    pub fn clear(&self) -> Result<()> {
        if self.has_details()? {
            self.0.entries(&DETAILS).delete()?;
        }
        if self.0.has(&RUNS)? { self.0.entries(&RUNS).delete() } else { Ok(()) }
    }
}

/// Gives each run its details. `rows` have the ledger's columns except `target`.
fn with_details<'r>(runs: Vec<Run>, rows: impl Iterator<Item = &'r [Owned]>) -> Vec<Run> {
    let read = |row: &[Owned]| Some((row[0].int().ok()?, serde_json::from_str(row[1].text().ok()?).ok()?));
    let mut details: HashMap<i64, RunDetails> = rows.filter_map(read).collect();
    runs.into_iter().map(|run| Run { details: details.remove(&run.started).unwrap_or_default(), ..run }).collect()
}
