//! `downflow run`, once or round after round.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use clap::Args;
use itertools::Itertools;
use serde_json::json;

use super::selection::FlowSelection;
use super::signals::{self, Stop};
use super::terminal::{self, Terminal};
use super::webhook::Alert;
use super::{Cli, Context, log, output, summary};
use crate::error::{Error, Result};
use crate::lineage::openlineage::Emitter;
use crate::options::Options;
use crate::project::Flow;
use crate::project::datastores::Datastores;
use crate::report::FlowReport;
use crate::run::{self, history};

#[derive(Args)]
pub struct RunArguments {
    #[command(flatten)]
    selection: FlowSelection,
    /// Only the flows whose last run failed or was skipped
    #[arg(long)]
    failed: bool,
    /// Count the rows that would change, print the DDL that would be sent, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Ignore the saved state, and compare every row with the target
    #[arg(long)]
    full: bool,
    /// Lift the guards against emptying a table and against mass deletes
    #[arg(long)]
    allow_deletes: bool,
    /// How many independent flows run at once
    #[arg(short, long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=256))]
    jobs: u16,
    /// Run again at this interval, such as 30s, until the process is stopped
    #[arg(long, value_name = "TIME", value_parser = duration)]
    every: Option<Duration>,
    /// Stop after this long, such as 2h, with status 1
    #[arg(long, value_name = "TIME", value_parser = duration)]
    timeout: Option<Duration>,
    /// Add OpenLineage events to this file, one on each line
    #[arg(long, value_name = "FILE")]
    openlineage: Option<PathBuf>,
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    const LONGEST: Duration = Duration::from_secs(366 * 24 * 3600);
    match humantime::parse_duration(text) {
        Ok(time) if time.is_zero() || time > LONGEST => Err("the time must be above zero, and at most a year"),
        parsed => parsed.map_err(|_| "expected a number with its unit, such as 30s, 15m or 2h"),
    }
}

struct Rounds<'a> {
    cli: &'a Cli,
    arguments: &'a RunArguments,
    deadline: Option<Instant>,
    /// The trouble that the last round has posted. A later round does not post it again.
    posted: Mutex<Option<String>>,
}

pub fn run(cli: &Cli, arguments: &RunArguments) -> Result<ExitCode> {
    let mut start = Instant::now();
    let deadline = arguments.timeout.map(|timeout| start + timeout);
    let rounds = Rounds { cli, arguments, deadline, posted: Mutex::default() };
    let Some(interval) = arguments.every else { return rounds.one() };
    let mut outcome = rounds.one();
    // Nobody should have to wait out a mistyped name.
    if outcome.as_ref().is_err_and(Error::is_mistake) {
        return outcome;
    }
    loop {
        if let Err(error) = &outcome {
            output::report("error", error);
            if cli.json {
                output::json_line(json!({"flows": [], "errors": error.problems()}));
            }
        }
        signals::stoppable(deadline, |_| (), || std::thread::sleep(interval.saturating_sub(start.elapsed())));
        start = Instant::now();
        outcome = rounds.one();
    }
}

impl Rounds<'_> {
    /// Reads the project, and runs the chosen flows once.
    fn one(&self) -> Result<ExitCode> {
        let RunArguments { selection, full, allow_deletes, dry_run, jobs, openlineage, .. } = self.arguments;
        let mut context = signals::stoppable(self.deadline, |_| (), || self.cli.context(&selection.planning))?;
        context.options = Options {
            full: *full,
            allow_deletes: *allow_deletes,
            is_dry_run: *dry_run,
            jobs: (*jobs).into(),
            ..context.options
        };
        if *dry_run {
            context.project.prepare_for_dry_run();
        }
        let project = &context.project;
        let events = (!dry_run).then(|| Emitter::new(project, &self.cli.folder, openlineage.as_deref())).flatten();
        let terminal = Terminal::new(&context, events);
        let general = if selection.names.is_everything() { &project.mistakes[..] } else { &[] };
        let chosen = OnceLock::new();
        let work = || {
            let flows = self.choose(&context)?;
            let flows = chosen.get_or_init(|| flows);
            general.iter().for_each(|mistake| terminal.report("error", mistake));
            left_out(&context, flows).iter().for_each(|note| output::note(format!("note: {note}")));
            Ok::<_, Error>(run::run(project, flows, &context.variables, context.options, &terminal))
        };
        let wind_up = |stop| self.wind_up(stop, &context, chosen.get().map_or(&[], Vec::as_slice), &terminal);
        let reports = signals::stoppable(self.deadline, wind_up, work).inspect_err(|error| {
            self.notify(&context, &Alert { reports: &[], errors: std::slice::from_ref(error), warnings: &[] });
        })?;
        self.print(&context, &reports);
        let warnings = std::mem::take(&mut terminal.progress().warnings);
        self.notify(&context, &Alert { reports: &reports, errors: general, warnings: &warnings });
        terminal.events.into_iter().flat_map(Emitter::close).for_each(|warning| output::report("warning", &warning));
        Ok(output::exit_code(general.iter().chain(reports.iter().filter_map(|report| report.error.as_ref()))))
    }

    fn choose<'c>(&self, context: &'c Context) -> Result<Vec<&'c Flow>> {
        let datastores = Datastores::new(&context.project);
        let flows = self.arguments.selection.names.flows(&datastores)?;
        let flows = if self.arguments.failed { history::unfinished(&datastores, &flows)? } else { flows };
        Ok(flows.iter().map(|flow| &context.project.flows[&flow.name]).collect())
    }

    fn print(&self, context: &Context, reports: &[FlowReport]) {
        let is_round = self.arguments.every.is_some();
        let document = RunDocument { flows: reports, dry_run: self.arguments.dry_run };
        match summary::of(reports, is_round) {
            _ if context.json && is_round => output::json_line(json!(document)),
            _ if context.json => output::json(&document),
            Some(table) if is_round => output::print(format!("{}\n{table}\n", log::now())),
            Some(table) => output::print(ddl(reports).chain([table]).join("\n\n")),
            None if is_round => {}
            None if context.project.flows.is_empty() => {
                output::note("The project has no flows. Each is a file flows/NAME.yaml.");
            }
            None if self.arguments.failed => output::note("No flow failed or was skipped in its last run."),
            None => output::note("No flow is chosen."),
        }
        if self.arguments.dry_run && !is_round {
            output::note("This was a dry run: nothing was changed.");
        }
    }

    fn notify(&self, context: &Context, alert: &Alert) {
        let Some(notify) = context.project.notify.as_ref().filter(|_| !self.arguments.dry_run) else { return };
        let trouble = alert.trouble();
        let last = std::mem::replace(&mut *self.posted.lock().unwrap_or_else(PoisonError::into_inner), trouble.clone());
        if trouble.is_some() && trouble == last {
            return;
        }
        if let Err(error) = alert.post(notify, &context.project) {
            output::report("warning", &error);
        }
    }

    /// Records and reports the flows that a signal or the timeout has cut short. Their threads stand still by now.
    fn wind_up(&self, stop: Stop, context: &Context, flows: &[&Flow], terminal: &Terminal) {
        let progress = std::mem::take(&mut *terminal.progress());
        let error = Error::run(format!("the run was stopped by {}", stop.cause())).without_values();
        let mut reports = progress.finished;
        let is_unfinished = |flow: &&&Flow| reports.iter().all(|report| report.name != flow.name);
        let unfinished = flows.iter().filter(is_unfinished).map(|flow| {
            let run = match progress.started.get(&flow.name) {
                Some(run) => run.clone().failed(&error),
                None => context.variables.start_run(&context.project, &flow.name).stopped(stop.cause()),
            };
            (*flow, run)
        });
        let unfinished = unfinished.sorted_by_key(|(_, run)| run.started).collect_vec();
        for (flow, run) in &unfinished {
            let report = run::report_of_stopped(flow, run, &error);
            terminal::log_end(&report);
            reports.push(report);
        }
        let conclude = || {
            if !reports.is_empty() {
                self.print(context, &reports);
            }
            // Whoever has sent a signal knows of it.
            if stop == Stop::TimedOut {
                let errors = std::slice::from_ref(&error);
                self.notify(context, &Alert { reports: &reports, errors, warnings: &progress.warnings });
            }
            stop.exit()
        };
        match self.arguments.dry_run {
            true => conclude(),
            false => run::record_stopped(&context.project, &unfinished, conclude),
        }
    }
}

/// Says what a dry run, or an environment's `schema_prefix`, leaves out of these flows.
fn left_out(context: &Context, flows: &[&Flow]) -> Vec<String> {
    let why = match context.project.schema_prefix() {
        Some(_) => "under `schema_prefix`",
        None if context.options.is_dry_run => "in a dry run",
        None => return vec![],
    };
    let datastores = Datastores::new(&context.project);
    let options = flows.iter().flat_map(|flow| run::writing_options(&datastores, flow)).unique();
    let of_flows = flows.iter().flat_map(|flow| flow.notes.clone());
    of_flows.chain(options.map(|option| format!("{option} is skipped {why}"))).collect()
}

/// Unlike a JSON value, this keeps the order of the reports' fields.
#[derive(serde::Serialize)]
struct RunDocument<'a> {
    flows: &'a [FlowReport],
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    dry_run: bool,
}

/// Spells the DDL that a dry run has left unsent, target by target.
fn ddl(reports: &[FlowReport]) -> impl Iterator<Item = String> {
    let targets = reports.iter().flat_map(|flow| &flow.targets).filter(|target| !target.ddl.is_empty());
    targets.map(|target| {
        let statements = target.ddl.iter().map(|sql| format!("{sql};")).join("\n");
        format!("-- {} would get:\n{statements}", output::printable(&target.table))
    })
}
