//! How each flow's last run went, and how that compares with the runs before it.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::runs::{self, Bar};
use crate::report::{Status, TestStatus};
use crate::run::history::FlowRun;

/// A flow's usual duration is the median of this many successful runs before its last.
const RUNS_COMPARED: usize = 10;
/// A run is slow if it took this many times the usual duration, and also this many seconds more.
const SLOW_FACTOR: f64 = 2.0;
const SLOW_SECONDS: f64 = 1.0;

pub const FAILED: &str = "failed";
pub const SKIPPED: &str = "skipped";
pub const WARNED: &str = "warned";
pub const SLOW: &str = "slow";
pub const OK: &str = "ok";
pub const NEVER: &str = "never";

/// The marks that a flow can have, the worst first. Each is also a CSS class.
pub const MARKS: [&str; 6] = [FAILED, SKIPPED, WARNED, SLOW, OK, NEVER];

pub fn label(mark: &str) -> &str {
    match mark {
        WARNED => "warned by a test",
        NEVER => "not run",
        _ => mark,
    }
}

pub fn outcome(status: Status) -> &'static str {
    match status {
        Status::Ok => OK,
        Status::Failed => FAILED,
        Status::Skipped => SKIPPED,
    }
}

/// The numbers that the list of flows sorts by. They are empty where the flow has nothing to show.
#[derive(Default)]
pub struct SortKeys {
    pub started: String,
    pub duration: String,
    pub trend: String,
    pub tests: String,
}

/// A flow's last run, as the pages show it. The texts are empty where there is nothing to show.
#[derive(Default)]
pub struct Health {
    /// The mark for the last run's status.
    pub outcome: &'static str,
    /// The outcome, and any of `WARNED` and `SLOW`.
    pub marks: Vec<&'static str>,
    pub started: String,
    pub duration: String,
    /// The error, without any value from a row.
    pub error: String,
    /// The usual duration, if the run was slow.
    pub slower_than: Option<String>,
    /// When the flow last succeeded, if its last run did not.
    pub earlier_success: Option<String>,
    pub trend: Vec<Bar>,
    pub test_counts: Vec<(TestStatus, usize)>,
    pub keys: SortKeys,
}

fn usual_seconds(earlier: &[FlowRun]) -> Option<f64> {
    let successes = earlier.iter().filter(|run| run.status == Status::Ok).take(RUNS_COMPARED);
    let seconds = successes.map(|run| run.seconds).sorted_by(f64::total_cmp).collect_vec();
    seconds.get(seconds.len().saturating_sub(1) / 2).copied()
}

impl Health {
    /// Sums up a flow's runs, which are given with the latest first.
    pub fn of(all: &[FlowRun]) -> Health {
        let Some((last, earlier)) = all.split_first() else {
            return Health { outcome: NEVER, marks: vec![NEVER], ..Health::default() };
        };
        let seconds = Some(last.seconds).filter(|_| last.status != Status::Skipped);
        let compared = seconds.zip(usual_seconds(earlier));
        let slow = compared.filter(|(seconds, usual)| *seconds >= (usual * SLOW_FACTOR).max(usual + SLOW_SECONDS));
        let tests = last.targets.iter().flat_map(|(_, run)| &run.details.tests);
        let tests_with = |status: TestStatus| tests.clone().filter(|test| test.status == status).count();
        let test_counts = [TestStatus::Failed, TestStatus::Warned, TestStatus::Ok]
            .into_iter()
            .map(|status| (status, tests_with(status)))
            .filter(|(_, count)| *count > 0)
            .collect_vec();
        let has_warned = tests_with(TestStatus::Warned) > 0;
        let test_rank = if tests_with(TestStatus::Failed) > 0 { 2 } else { u8::from(has_warned) };
        let earlier_success = earlier.iter().find(|run| run.status == Status::Ok).filter(|_| last.status != Status::Ok);
        let bars = all.iter().enumerate().map(|(age, run)| {
            let is_marked = age == 0 && slow.is_some() && run.status == Status::Ok;
            (if is_marked { SLOW } else { runs::bar_class(run.status) }, run.seconds)
        });
        let marks = [Some(outcome(last.status)), has_warned.then_some(WARNED), slow.map(|_| SLOW)];
        Health {
            outcome: outcome(last.status),
            marks: marks.into_iter().flatten().collect(),
            started: runs::moment(last.started),
            duration: seconds.map(runs::duration).unwrap_or_default(),
            error: last.public_error.clone().unwrap_or_default(),
            slower_than: slow.map(|(_, usual)| runs::duration(usual)),
            earlier_success: earlier_success.map(|run| runs::moment(run.started)),
            trend: runs::trend(bars),
            keys: SortKeys {
                started: last.started.to_string(),
                duration: seconds.map(|seconds| seconds.to_string()).unwrap_or_default(),
                trend: compared.map(|(seconds, usual)| format!("{:.3}", seconds - usual)).unwrap_or_default(),
                tests: if test_counts.is_empty() { String::new() } else { test_rank.to_string() },
            },
            test_counts,
        }
    }

    pub fn label(&self) -> &str {
        label(self.outcome)
    }

    /// Returns the position of the flow's worst mark among `MARKS`.
    pub fn rank(&self) -> usize {
        MARKS.iter().position(|mark| self.marks.contains(mark)).unwrap_or_default()
    }
}

/// Describes the latest `downflow run`, which may have had only some of the flows.
pub fn latest_run(flows: &BTreeMap<String, Vec<FlowRun>>) -> String {
    let Some(latest) = flows.values().filter_map(|all| all.first()).max_by_key(|run| run.started) else {
        return "No run is recorded.".into();
    };
    // Release 0.1.0 did not record which flows ran together.
    if latest.invocation.is_none() {
        return format!("The latest flow ran at {} UTC. Each flow's last run:", runs::moment(latest.started));
    }
    let together = flows.values().flatten().filter(|run| run.invocation == latest.invocation).collect_vec();
    let started = together.iter().map(|run| run.started).min().unwrap_or(latest.started);
    let counts = together.iter().map(|run| outcome(run.status)).counts();
    let counts = MARKS.iter().filter_map(|mark| Some(format!("{} {mark}", counts.get(mark)?))).join(", ");
    format!("The latest run started at {} UTC: {counts}. Each flow's last run:", runs::moment(started))
}
