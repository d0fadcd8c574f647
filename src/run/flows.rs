//! Runs flows in their order, several at a time if asked. One that fails stops only those that depend on it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Instant;

use super::patterns;
use super::runner::{Observer, Runner};
use crate::compile::schedule::{self, Scheduled};
use crate::compile::{Planner, Variables};
use crate::error::Error;
use crate::options::Options;
use crate::project::datastores::Datastores;
use crate::project::{Flow, Project};
use crate::report::{FlowReport, Status, TargetReport};

fn run_one(runner: &Runner, scheduled: &Scheduled, waited_for: Option<String>) -> FlowReport {
    let flow = scheduled.flow;
    let start = Instant::now();
    let untouched =
        flow.writes.iter().map(|table| TargetReport { table: table.value.to_string(), ..TargetReport::default() });
    let mut targets = untouched.collect();
    // A flow that is planned reports its own mistakes, with those in its SQL.
    let is_planned = waited_for.is_none() && scheduled.mistakes.is_empty();
    let run = || match is_planned {
        true => patterns::run(runner, flow, &mut targets),
        false => Error::all(scheduled.mistakes.iter().chain(&flow.mistakes).cloned()),
    };
    // Other threads wait for this flow's report, so even a bug must give one.
    let error = catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|_| {
        runner.datastores.release_all();
        Err(Error::internal("the flow stopped unexpectedly"))
    });
    let status = match (&error, &waited_for) {
        (Err(_), _) => Status::Failed,
        (Ok(()), Some(_)) => Status::Skipped,
        (Ok(()), None) => Status::Ok,
    };
    let seconds = start.elapsed().as_millis() as f64 / 1000.0;
    FlowReport { name: flow.name.clone(), status, seconds, error: error.err(), waited_for, targets }
}

/// Tells the observer that a flow has ended. It can neither fix a variable's value nor lose the report by a panic.
fn announce(runner: &Runner, flow: &Flow, report: &FlowReport) {
    let variables = runner.variables.unevaluated();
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
        let Some(position) = seen.waiting.iter().position(|scheduled| scheduled.after.iter().all(is_finished)) else {
            seen = progress.wait(seen).unwrap_or_else(PoisonError::into_inner);
            continue;
        };
        let scheduled = seen.waiting.remove(position);
        let mut awaited = seen.finished.iter().filter(|report| scheduled.after.contains(report.name.as_str()));
        let failed = awaited.find(|report| report.status != Status::Ok);
        let waited_for = failed.map(|report| report.name.clone());
        drop(seen);
        if waited_for.is_none() {
            runner.observer.flow_started(scheduled.flow);
        }
        let report = run_one(runner, scheduled, waited_for);
        announce(runner, scheduled.flow, &report);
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
    let order = schedule::order(&datastores, flows);
    if options.jobs > 1 {
        datastores.forget();
    }
    let queue = Mutex::new(Queue { waiting: order.iter().collect(), finished: Vec::new() });
    let progress = Condvar::new();
    let start = |datastores: &Datastores| work(&Runner { datastores, variables, options, observer }, &queue, &progress);
    std::thread::scope(|scope| {
        for _ in 1..options.jobs.min(order.len()) {
            // With fewer threads than were asked for, the flows still all run.
            let thread = std::thread::Builder::new().stack_size(crate::STACK_BYTES);
            _ = thread.spawn_scoped(scope, || start(&Datastores::new(project)));
        }
        start(&datastores);
    });
    let mut reports = queue.into_inner().unwrap_or_else(PoisonError::into_inner).finished;
    reports.sort_by_cached_key(|report| order.iter().position(|scheduled| scheduled.flow.name == report.name));
    reports
}
