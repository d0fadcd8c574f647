//! `downflow run`: progress while it goes, and a summary for each target at the end.

use std::collections::HashSet;
use std::process::ExitCode;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use indicatif::{HumanCount, MultiProgress, ProgressBar, ProgressFinish, ProgressState, ProgressStyle};
use serde_json::json;

use super::{Context, output};
use crate::compile::Planner;
use crate::error::{Error, Result};
use crate::lineage::openlineage::Emitter;
use crate::project::Flow;
use crate::report::{FlowReport, Status, TargetReport};
use crate::run::Observer;

/// Shows a run's progress and errors. The bars are drawn only if standard error is a terminal.
#[derive(Default)]
struct Terminal {
    bars: MultiProgress,
    /// The problems that have been printed, since several flows may meet the same one.
    reported: Mutex<HashSet<String>>,
    events: Option<Emitter>,
}

impl Terminal {
    fn report(&self, level: &str, error: &Error) {
        let mut reported = self.reported.lock().unwrap_or_else(PoisonError::into_inner);
        for problem in error.problems().iter().filter(|problem| reported.insert(problem.to_string())) {
            self.bars.suspend(|| eprintln!("{}", output::render(level, problem)));
        }
    }
}

impl Observer for Terminal {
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
        self.bars.suspend(|| output::report("warning", &error.clone().context(format!("trying `{flow}` again"))));
    }

    fn warn(&self, warning: &Error) {
        self.report("warning", warning);
    }

    fn flow_started(&self, flow: &Flow) {
        self.events.iter().for_each(|events| events.started(flow));
    }

    fn flow_finished<'a>(&self, flow: &'a Flow, report: &FlowReport, planner: &'a Planner<'a>) {
        report.error.iter().for_each(|error| self.report("error", error));
        self.events.iter().for_each(|events| events.finished(flow, report, planner));
    }
}

fn summary(reports: &[FlowReport]) -> String {
    let mut rows =
        vec![["flow", "target", "inserted", "updated", "deleted", "read", "seconds", ""].map(String::from).to_vec()];
    for flow in reports {
        let has_failed_tables = flow.targets.iter().any(|target| target.error.is_some());
        let untargeted = [TargetReport::default()];
        for target in if flow.targets.is_empty() { &untargeted[..] } else { &flow.targets } {
            let counts = [target.counts.inserted, target.counts.updated, target.counts.deleted, target.rows_read];
            let is_whole = target.loaded.is_some() && (flow.status != Status::Failed || has_failed_tables);
            let (counts, remark) = match target.waited_for.as_ref().or(flow.waited_for.as_ref()) {
                _ if is_whole || flow.status == Status::Ok => (Some(counts), target.notes.join("; ")),
                Some(other) if flow.status == Status::Skipped || target.waited_for.is_some() => {
                    (None, format!("skipped, since {other} did not load"))
                }
                _ => (counts.iter().any(|count| *count > 0).then_some(counts), "FAILED".into()),
            };
            let counts =
                counts.map_or(["-"; 4].map(String::from), |counts| counts.map(|count| HumanCount(count).to_string()));
            let names = [flow.name.clone(), target.table.clone()];
            let row = names.into_iter().chain(counts).chain([format!("{:.1}", flow.seconds), remark]);
            rows.push(row.map(|cell| output::printable(&cell)).collect());
        }
    }
    output::table(&rows, &|column| (2..7).contains(&column))
}

pub fn run(context: &Context, names: &[String], events: Option<Emitter>) -> Result<ExitCode> {
    let project = &context.project;
    let terminal = Terminal { events, ..Terminal::default() };
    let flows = project.select(names)?;
    let general = if names.is_empty() { &project.mistakes[..] } else { &[] };
    general.iter().for_each(|mistake| terminal.report("error", mistake));
    let reports = crate::run::run(project, &flows, &context.variables, context.options, &terminal);
    match (context.json, reports.is_empty()) {
        (true, _) => output::json(&json!({"flows": reports})),
        (false, true) => eprintln!("The project has no flows. Each is a file flows/NAME.yaml."),
        (false, false) => output::print(summary(&reports)),
    }
    terminal.events.into_iter().flat_map(Emitter::close).for_each(|warning| output::report("warning", &warning));
    Ok(output::exit_code(general.iter().chain(reports.iter().filter_map(|report| report.error.as_ref()))))
}
