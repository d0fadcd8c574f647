//! Runs flows in their order, several at a time if asked. One that fails stops only those that depend on it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Instant;

use super::runner::{Observer, Runner};
use super::{archive, dry_run, patterns, record, unit_tests};
use crate::activity;
use crate::compile::schedule::{self, Awaited, Scheduled};
use crate::compile::{Planner, Variables, matching};
use crate::error::Error;
use crate::options::Options;
use crate::plan::catalog::{Name, Path};
use crate::project::datastores::Datastores;
use crate::project::{Flow, Project};
use crate::report::{FlowReport, Status, TargetReport};
use crate::store::interrupt;

/// A flow that did not succeed, with the tables that it has loaded even so.
struct Shortfall {
    flow: String,
    loaded: Vec<Path>,
}

impl Shortfall {
    /// The tables of a flow whose `after:` has not run may not be as their readers expect.
    fn of(report: &FlowReport, project: &Project) -> Shortfall {
        let has_no_after = project.flows[&report.name].after.is_empty();
        let loaded = report.targets.iter().filter(|_| has_no_after).filter_map(|target| target.loaded.clone());
        Shortfall { flow: report.name.clone(), loaded: loaded.collect() }
    }

    fn has_loaded(&self, datastores: &Datastores, table: &Path) -> bool {
        let place = datastores.table_identity(table).ok();
        let namesakes = self.loaded.iter().filter(|loaded| Name::loose(&table.name.text).matches(&loaded.name.text));
        namesakes.into_iter().any(|loaded| place.is_some() && datastores.table_identity(loaded).ok() == place)
    }

    fn blocks(&self, datastores: &Datastores, awaited: &Awaited) -> bool {
        awaited.is_whole || !awaited.tables.iter().all(|table| self.has_loaded(datastores, table))
    }
}

/// Returns the flow whose failure leaves this one nothing to do.
fn waited_for(runner: &Runner, scheduled: &Scheduled, shortfalls: &[Shortfall]) -> Option<String> {
    let flow = scheduled.flow;
    let datastores = runner.datastores;
    let blocking =
        shortfalls.iter().find(|shortfall| shortfall.blocks(datastores, &scheduled.after[shortfall.flow.as_str()]));
    let has_no_table = |pattern: &crate::project::Pattern| {
        let is_blocked =
            |found: &matching::Match| blocker(datastores, &pattern.source_path(&found.source), shortfalls).is_some();
        matching::matches(datastores, flow, pattern, false).map_or(true, |matches| matches.iter().all(is_blocked))
    };
    let is_idle = || !flow.patterns.is_empty() && flow.targets.is_empty() && flow.patterns.iter().all(has_no_table);
    blocking.or(shortfalls.first().filter(|_| is_idle())).map(|shortfall| shortfall.flow.clone())
}

/// Returns the flow that should have loaded the table, and has not.
fn blocker(datastores: &Datastores, table: &Path, shortfalls: &[Shortfall]) -> Option<String> {
    let table = &datastores.as_loaded_here(table);
    let is_writer = |shortfall: &&Shortfall| {
        schedule::writers(datastores, table).iter().any(|(flow, _)| flow.name == shortfall.flow)
    };
    let mut behind = shortfalls.iter().filter(|shortfall| !shortfall.has_loaded(datastores, table));
    behind.find(is_writer).map(|shortfall| shortfall.flow.clone())
}

fn run_one(runner: &Runner, scheduled: &Scheduled, shortfalls: &[Shortfall]) -> FlowReport {
    let flow = scheduled.flow;
    let start = Instant::now();
    let mut targets: Vec<_> = flow.writes.iter().map(|table| TargetReport::untouched(&table.value)).collect();
    let mut unit_tests = Vec::new();
    let mut skipped_for = None;
    let run = || {
        skipped_for = waited_for(runner, scheduled, shortfalls);
        if skipped_for.is_none() {
            runner.observer.flow_started(flow);
        }
        // A flow that is planned reports its own mistakes, with those in its SQL.
        if skipped_for.is_none() && scheduled.mistakes.is_empty() {
            unit_tests = unit_tests::as_warnings(runner, flow);
            return patterns::run(
                runner,
                flow,
                &|datastores, table| blocker(datastores, table, shortfalls),
                &mut targets,
            );
        }
        let mistakes = Error::all(scheduled.mistakes.iter().chain(&flow.mistakes).cloned());
        let run = runner.start_run(flow);
        let run = match &mistakes {
            Err(error) => run.failed(error),
            Ok(()) => run.skipped(skipped_for.as_deref().unwrap_or_default()),
        };
        record::unstarted(runner.datastores, flow, &run);
        mistakes
    };
    // Other threads wait for this flow's report, so even a bug must give one.
    let error = catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|_| {
        runner.datastores.release_all();
        Err(Error::internal("the flow stopped unexpectedly"))
    });
    let waited_for = skipped_for.or_else(|| targets.iter().find_map(|target| target.waited_for.clone()));
    let status = match (&error, &waited_for) {
        (Err(_), _) => Status::Failed,
        (Ok(()), Some(_)) => Status::Skipped,
        (Ok(()), None) => Status::Ok,
    };
    let seconds = activity::seconds_since(start);
    FlowReport { name: flow.name.clone(), status, seconds, error: error.err(), waited_for, targets, unit_tests }
}

/// Tells the observer that a flow has ended. It can neither fix a variable's value nor lose the report by a panic.
fn announce(runner: &Runner, flow: &Flow, report: &FlowReport) {
    let variables = runner.variables.with_stand_ins();
    let planner = Planner::new(runner.datastores, &variables, runner.options, false);
    _ = catch_unwind(AssertUnwindSafe(|| runner.observer.flow_finished(flow, report, &planner)));
}

struct Queue<'a> {
    waiting: Vec<&'a Scheduled<'a>>,
    finished: Vec<FlowReport>,
}

fn work(runner: &Runner, queue: &Mutex<Queue>, progress: &Condvar) {
    let mut seen = queue.lock().unwrap_or_else(PoisonError::into_inner);
    while !seen.waiting.is_empty() {
        let is_finished = |name: &&str| seen.finished.iter().any(|report| report.name == *name);
        let Some(position) = seen.waiting.iter().position(|scheduled| scheduled.after.keys().all(is_finished)) else {
            seen = progress.wait(seen).unwrap_or_else(PoisonError::into_inner);
            continue;
        };
        let scheduled = seen.waiting.remove(position);
        let awaited = seen.finished.iter().filter(|report| scheduled.after.contains_key(report.name.as_str()));
        let failed = awaited.filter(|report| report.status != Status::Ok);
        let shortfalls: Vec<_> = failed.map(|report| Shortfall::of(report, runner.datastores.project)).collect();
        drop(seen);
        interrupt::stop_if_interrupted();
        activity::set_flow(Some(scheduled.flow.name.clone()));
        let run = runner.start_run(scheduled.flow);
        let report = run_one(runner, scheduled, &shortfalls);
        interrupt::stop_if_interrupted();
        record::without_tables(runner.datastores, scheduled.flow, &report, run);
        announce(runner, scheduled.flow, &report);
        activity::set_flow(None);
        seen = queue.lock().unwrap_or_else(PoisonError::into_inner);
        seen.finished.push(report);
        progress.notify_all();
        if runner.options.jobs > 1 {
            runner.datastores.forget();
        }
    }
}

pub fn run(
    project: &Project,
    flows: &[&Flow],
    variables: &Variables,
    options: Options,
    observer: &dyn Observer,
) -> Vec<FlowReport> {
    let datastores = Datastores::new(project);
    let order = activity::phase("put the flows in order", || schedule::order(&datastores, flows));
    if options.is_dry_run {
        return dry_run::run(&Runner::new(&datastores, variables, options, observer), &order);
    }
    if options.jobs > 1 {
        datastores.forget();
    }
    let queue = Mutex::new(Queue { waiting: order.iter().collect(), finished: Vec::new() });
    let progress = Condvar::new();
    let start =
        |datastores: &Datastores| work(&Runner::new(datastores, variables, options, observer), &queue, &progress);
    std::thread::scope(|scope| {
        for _ in 1..options.jobs.min(order.len()) {
            // With fewer threads than were asked for, the flows still all run.
            let thread = std::thread::Builder::new().stack_size(crate::STACK_BYTES);
            _ = thread.spawn_scoped(scope, || start(&Datastores::new(project)));
        }
        start(&datastores);
    });
    let mut reports = queue.into_inner().unwrap_or_else(PoisonError::into_inner).finished;
    archive::archive(&datastores, &mut reports, observer);
    reports.sort_by_cached_key(|report| order.iter().position(|scheduled| scheduled.flow.name == report.name));
    reports
}
