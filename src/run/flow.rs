//! Runs one flow: its hooks, its locks, and a further try after a passing failure.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::runner::Runner;
use super::{bad_rows, bad_value, failpoint, hooks, record, renaming, rights, subscriptions, transaction};
use crate::activity;
use crate::compile::layout::Alteration;
use crate::compile::{FlowPlan, Planner};
use crate::error::{Cause, Error, Result};
use crate::place::relay;
use crate::project::Flow;
use crate::project::datastores::Datastores;
use crate::report::TargetReport;
use crate::state::Run;
use crate::store::{file, interrupt};

/// The wait before each further try, after a lost connection or a deadlock.
const RETRY_SECONDS: [f64; 3] = [0.5, 2.0, 8.0];
/// A run loses a race only to a writer that has won one, so it may do that more often than it may fail.
const MOST_LOST_RACES: usize = 20;

/// Runs a flow. `reports` is filled once the rows are committed, even if an `after:` statement then fails.
pub fn run(runner: &Runner, flow: &Flow, reports: &mut Vec<TargetReport>) -> Result<()> {
    let mut run = runner.start_run(flow);
    let outcome = run_with_hooks(runner, flow, &mut run, reports);
    if let Err(error) = &outcome {
        runner.datastores.release_all();
        interrupt::stop_if_interrupted();
        add_tests(runner, reports);
        record::unfinished(runner.datastores, flow, &run.failed(error), reports, !error.is_mistake());
    }
    // The load's own outcome matters more. What cannot be dropped now is tried again after the next run.
    _ = subscriptions::drop_unused(runner.datastores, flow);
    outcome
}

/// Adds the results of the tests that ran before the flow failed.
fn add_tests(runner: &Runner, reports: &mut Vec<TargetReport>) {
    for (table, tests) in runner.tested.take() {
        match reports.iter_mut().find(|report| report.table == table) {
            Some(report) => report.tests = tests,
            None => reports.push(TargetReport { table, tests, ..TargetReport::default() }),
        }
    }
}

fn run_with_hooks(runner: &Runner, flow: &Flow, run: &mut Run, reports: &mut Vec<TargetReport>) -> Result<()> {
    runner.tested.take();
    let variables = runner.variables.unevaluated();
    if let Some(why) = Planner::new(runner.datastores, &variables, runner.options, false).why_idle(flow) {
        reports.iter_mut().for_each(|report| report.notes.push(format!("loaded nothing, since {why}")));
        return Ok(());
    }
    hooks::before(runner, flow)?;
    *reports = load_with_retries(runner, flow, run)?;
    record::loaded(runner.datastores, run, reports);
    hooks::after(runner, flow)
}

fn load_with_retries(runner: &Runner, flow: &Flow, run: &mut Run) -> Result<Vec<TargetReport>> {
    let mut waits = RETRY_SECONDS.into_iter();
    let mut waits_after_races = std::iter::repeat_n(0.1, MOST_LOST_RACES);
    let mut is_retry = false;
    loop {
        let loaded = plan_and_load(runner, flow, run);
        runner.datastores.release_all();
        interrupt::stop_if_interrupted();
        // A server that has just ended a connection may be restarting.
        let may_pass = |error: &&Error| error.is_transient() || is_retry && runner.datastores.forget_failures();
        let Some(error) = loaded.as_ref().err().filter(may_pass) else { return loaded };
        let wait = if error.is_caused_by(Cause::LostRace) { waits_after_races.next() } else { waits.next() };
        let Some(seconds) = wait else { return loaded };
        runner.observer.trying_again(&flow.name, error);
        std::thread::sleep(Duration::from_secs_f64(seconds));
        // One of the flow's databases may have committed, and the next try must not replace its record.
        *run = runner.start_run(flow);
        is_retry = true;
    }
}

/// Locks the targets, in the same order in every run. A folder stays locked until its returned file is dropped.
fn lock(runner: &Runner, flow: &Flow) -> Result<Vec<std::fs::File>> {
    let datastores = runner.datastores;
    let planner = Planner::new(datastores, runner.variables, runner.options, false);
    let mut tables = BTreeMap::new();
    let mut folders = BTreeSet::from_iter(bad_rows::folders(datastores, flow));
    for path in flow.targets.iter().map(|target| &target.table.value) {
        planner.name_file(path)?;
        let opened = datastores.get(&path.datastore)?;
        opened.check_writable(&format!("load {path}"))?;
        let name = datastores.resolve(path)?;
        let place = datastores.table_identity(path)?;
        match opened.store.file_writer() {
            Some(files) => folders.extend(files.target_path(&name)?.parent().map(std::path::Path::to_owned)),
            None => _ = tables.insert((place.database, place.table.to_string()), path),
        }
    }
    for path in tables.into_values() {
        datastores.lock(path).map_err(|error| error.context(format!("datastore `{}`", path.datastore)))?;
    }
    folders.iter().map(|folder| file::lock_folder(folder)).collect()
}

/// Takes the locks before planning, since another run may be changing all that a plan rests on.
fn plan_and_load(runner: &Runner, flow: &Flow, run: &Run) -> Result<Vec<TargetReport>> {
    let datastores = runner.datastores;
    let locked = Error::all(flow.mistakes.clone()).and_then(|()| activity::phase("lock", || lock(runner, flow)));
    bad_rows::forget(datastores);
    datastores.forget();
    let planner = Planner::new(datastores, runner.variables, runner.options, false);
    // The planner's error comes first, since it says more of what is wrong, and where.
    let plan = activity::phase("plan", || planner.plan(flow))?;
    let folder_locks = locked?;
    failpoint::reach("locked");
    if let Some(target) = plan.targets.iter().find(|target| target.layout.renaming.is_some()) {
        renaming::rename(target, datastores).map_err(|error| error.in_table(&target.target.table.value))?;
        failpoint::reach("renamed");
        datastores.release_all();
        drop(folder_locks);
        let mut reports = plan_and_load(runner, flow, run)?;
        let renamed = reports.iter_mut().filter(|report| report.loaded.as_ref() == Some(&target.target.table.value));
        renamed.for_each(|report| {
            report.notes =
                target.layout.renamings().iter().map(Alteration::as_done).chain(report.notes.clone()).collect()
        });
        return Ok(reports);
    }
    plan.hazards.iter().for_each(|warning| runner.observer.warn(warning));
    for target in &plan.targets {
        let dropped = relay::drop_leftovers(datastores, &target.opened, &target.layout.table.name);
        dropped.map_err(|error| error.in_table(&target.target.table.value))?;
    }
    let loaded = transaction::load(runner, &plan, run);
    plan.targets.iter().flat_map(|target| &target.placement.relay).for_each(|relay| relay.clean_up(datastores));
    loaded.map_err(|error| match error.is_caused_by(Cause::MissingRight) {
        true => with_grants(error, &plan, datastores),
        false => bad_value::with_column(error, &plan, runner),
    })
}

fn with_grants(error: Error, plan: &FlowPlan, datastores: &Datastores) -> Error {
    // A transaction that has failed answers no question.
    datastores.release_all();
    let grants = rights::missing(plan, datastores).into_iter().flatten().flat_map(|(_, grants)| grants);
    error.hint_at_grants(&grants.collect::<Vec<_>>())
}
