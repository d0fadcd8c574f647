//! Shows a run's progress and errors while it goes, and keeps what has happened so far.

use std::collections::{HashMap, HashSet};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use indicatif::{
    HumanCount, MultiProgress, ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressState, ProgressStyle,
};
use serde_json::json;

use super::{Context, log, output};
use crate::compile::Planner;
use crate::error::Error;
use crate::lineage::openlineage::Emitter;
use crate::project::Flow;
use crate::report::{Counts, FlowReport, Status};
use crate::run::Observer;
use crate::state::Run;

#[derive(Default)]
pub struct Progress {
    /// The run of each flow that has started.
    pub started: HashMap<String, Run>,
    pub finished: Vec<FlowReport>,
    pub warnings: Vec<Error>,
    /// The problems that have been printed, since several flows may meet the same one.
    reported: HashSet<String>,
}

/// The bars are drawn only if standard error is a terminal.
pub struct Terminal<'a> {
    context: &'a Context,
    bars: MultiProgress,
    progress: Mutex<Progress>,
    pub events: Option<Emitter>,
}

/// A JSON log is collected and kept by other programs, so it gets no value from a row.
fn loggable(error: &Error) -> Error {
    if log::is_json() { error.public() } else { error.clone() }
}

impl<'a> Terminal<'a> {
    pub fn new(context: &'a Context, events: Option<Emitter>) -> Self {
        let bars = MultiProgress::new();
        if log::is_busy() {
            bars.set_draw_target(ProgressDrawTarget::hidden());
        }
        Terminal { context, bars, progress: Mutex::default(), events }
    }

    pub fn progress(&self) -> MutexGuard<'_, Progress> {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn report(&self, level: &str, error: &Error) {
        let mut progress = self.progress();
        let error = loggable(error);
        for problem in error.problems().iter().filter(|problem| progress.reported.insert(problem.to_string())) {
            self.bars.suspend(|| output::report_problem(level, problem));
        }
    }
}

/// Writes the line of a JSON log that says how a flow has ended.
pub fn log_end(report: &FlowReport) {
    if !log::is_json() {
        return;
    }
    let total = |count: fn(&Counts) -> u64| report.targets.iter().map(|target| count(&target.counts)).sum::<u64>();
    let (level, verb) = match report.status {
        Status::Ok => ("info", "is done"),
        Status::Skipped => ("warning", "was skipped"),
        Status::Failed => ("error", "has failed"),
    };
    let fields = json!({
        "flow": report.name,
        "message": format!("{} {verb}", report.name),
        "status": report.status,
        "seconds": report.seconds,
        "inserted": total(|counts| counts.inserted),
        "updated": total(|counts| counts.updated),
        "deleted": total(|counts| counts.deleted),
        "error": report.error.as_ref().map(Error::public),
        "waited_for": report.waited_for,
    });
    log::write_json(level, fields);
}

impl Observer for Terminal<'_> {
    fn target_started(&self, table: &str, expected_rows: Option<u64>) -> Box<dyn Fn(u64)> {
        let bar = if expected_rows.is_some() { "{bar:24} " } else { "" };
        let template = format!("{{spinner}} {{msg}} {bar}{{human_pos}} rows, {{rate}}/s, {{elapsed}}");
        let style = ProgressStyle::with_template(&template).unwrap_or(ProgressStyle::default_spinner());
        let style = style.with_key("rate", |state: &ProgressState, out: &mut dyn std::fmt::Write| {
            _ = write!(out, "{}", HumanCount(state.per_sec() as u64))
        });
        let bar = ProgressBar::new(expected_rows.unwrap_or(0)).with_style(style).with_message(output::printable(table));
        let bar = self.bars.add(bar.with_finish(ProgressFinish::AndClear));
        if !bar.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(200));
        }
        Box::new(move |rows| bar.inc(rows))
    }

    fn trying_again(&self, flow: &str, error: &Error) {
        self.bars.suspend(|| output::report("warning", &loggable(error).context(format!("trying `{flow}` again"))));
    }

    fn warn(&self, warning: &Error) {
        self.progress().warnings.push(warning.clone());
        self.report("warning", warning);
    }

    fn flow_started(&self, flow: &Flow) {
        let run = self.context.variables.start_run(&self.context.project, &flow.name);
        self.progress().started.insert(flow.name.clone(), run);
        self.events.iter().for_each(|events| events.started(flow));
    }

    fn flow_finished<'f>(&self, flow: &'f Flow, report: &FlowReport, planner: &'f Planner<'f>) {
        self.progress().finished.push(report.clone());
        report.error.iter().for_each(|error| self.report("error", error));
        log_end(report);
        self.events.iter().for_each(|events| events.finished(flow, report, planner));
    }
}
