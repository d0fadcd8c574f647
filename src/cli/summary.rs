//! The table that ends a run, with a line for each target.

use indicatif::HumanCount;
use itertools::Itertools;

use super::output;
use crate::report::{FlowReport, Status, TargetReport, TestResult, TestStatus};

/// Sums up some tests, as in `2 tests ok, 1 warned`. It is empty if there are none.
pub fn tests(results: &[TestResult]) -> String {
    let count = |status| (results.iter().filter(|result| result.status == status).count(), status);
    let counts = [TestStatus::Ok, TestStatus::Warned, TestStatus::Failed].map(count);
    let present = counts.into_iter().filter(|(count, _)| *count > 0).enumerate();
    let part = |(position, (count, status)): (usize, (usize, TestStatus))| match position {
        0 => format!("{} {status}", output::counted(count, "test")),
        _ => format!("{count} {status}"),
    };
    present.map(part).join(", ")
}

fn row(flow: &FlowReport, target: &TargetReport) -> Vec<String> {
    let has_failed_tables = flow.targets.iter().any(|target| target.error.is_some());
    let counts = [target.counts.inserted, target.counts.updated, target.counts.deleted, target.rows_read];
    let is_whole = target.loaded.is_some() && (flow.status != Status::Failed || has_failed_tables);
    let (counts, remarks) = match target.waited_for.as_ref().or(flow.waited_for.as_ref()) {
        _ if is_whole || flow.status == Status::Ok => (Some(counts), target.notes.clone()),
        Some(other) if flow.status == Status::Skipped || target.waited_for.is_some() => {
            (None, vec![format!("skipped, since {other} did not load")])
        }
        None if flow.status == Status::Skipped => (None, vec!["skipped, since the run was stopped".into()]),
        _ => (counts.iter().any(|count| *count > 0).then_some(counts), vec!["FAILED".into()]),
    };
    let remark = remarks.into_iter().chain([tests(&target.tests)]).filter(|remark| !remark.is_empty()).join("; ");
    let counts = counts.map_or(["-"; 4].map(String::from), |counts| counts.map(|count| HumanCount(count).to_string()));
    let seconds = format!("{:.1}", target.seconds.unwrap_or(flow.seconds));
    let cells = [flow.name.clone(), target.table.clone()].into_iter().chain(counts).chain([seconds, remark]);
    cells.map(|cell| output::printable(&cell)).collect()
}

fn is_quiet(flow: &FlowReport, target: &TargetReport) -> bool {
    let has_patterns_trouble = flow.targets.iter().any(|other| other.error.is_some() || other.waited_for.is_some());
    let is_done = flow.status == Status::Ok || has_patterns_trouble && target.loaded.is_some();
    is_done && target.counts.is_zero() && target.notes.is_empty()
}

/// Returns the table, unless it would have no line. `only_news` leaves out the targets to which nothing has happened.
pub fn of(reports: &[FlowReport], only_news: bool) -> Option<String> {
    let header = ["flow", "target", "inserted", "updated", "deleted", "read", "seconds", ""];
    let mut rows = vec![header.map(String::from).to_vec()];
    let untargeted = [TargetReport::default()];
    for flow in reports {
        let targets = if flow.targets.is_empty() { &untargeted[..] } else { &flow.targets };
        let shown = targets.iter().filter(|target| !only_news || !is_quiet(flow, target));
        rows.extend(shown.map(|target| row(flow, target)));
    }
    (rows.len() > 1).then(|| output::table(&rows, &|column| (2..7).contains(&column)))
}
