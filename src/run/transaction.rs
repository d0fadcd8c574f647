//! Loads a flow's targets together: they read one snapshot of each source, and those in one database commit as one.

use itertools::Itertools;

use super::connections::Connections;
use super::data_tests::TestOutcome;
use super::load::TargetLoad;
use super::runner::Runner;
use super::{bad_rows, failpoint};
use crate::activity;
use crate::compile::{FlowPlan, TargetPlan};
use crate::delta::FlowContext;
use crate::error::{Error, Fault, Result};
use crate::mode::OldRows;
use crate::place::Executor;
use crate::report::{TargetReport, TestStatus};
use crate::sql::dialect::Feature;
use crate::state::Run;
use crate::target::{self, Phase};

pub fn load(runner: &Runner, plan: &FlowPlan, run: &Run) -> Result<Vec<TargetReport>> {
    let Runner { datastores, options, observer, .. } = *runner;
    let executor = |target: &TargetPlan| {
        let table = target.target.table.value.to_string();
        let progress = observer.target_started(&table, target.placement.expected_rows());
        Executor::new(datastores, options.memory_limit, progress)
    };
    let executors = plan.targets.iter().map(executor).collect_vec();
    let connections = Connections::of(plan, datastores)?;
    let open = |(target, executor)| target::open(target, executor, plan.reads_own_target);
    let targets: Vec<_> = plan.targets.iter().zip(&executors).map(open).try_collect()?;
    let written = plan.targets.iter().map(|target| target.opened.place.clone()).collect();
    let flow = FlowContext { written, shared_log: runner.shared_log };
    let mut loads = itertools::izip!(&plan.targets, &targets, &executors)
        .map(|(plan, target, executor)| TargetLoad::new(plan, &**target, executor, options, flow.clone()))
        .collect_vec();

    // Where DDL commits, a view has its new definition from the moment that it is prepared.
    let commits_view = |target: &TargetPlan| {
        let is_undone =
            target.opened.store.database().is_some_and(|database| database.dialect().has(Feature::TransactionalDdl));
        target.view.is_some() && !is_undone && plan.targets.iter().all(|other| other.view.is_some())
    };
    // Once the flow has written a table that it reads, a file's query would give other rows than the file has.
    let is_read_again = |target: &TargetPlan| plan.reads_own_target && !target.opened.holds_tables();
    test(runner, plan, &mut loads, commits_view)?;
    each(&mut loads, "prepare", TargetLoad::prepare)?;
    for target in &plan.targets {
        let relayed = target.placement.relay.iter().try_for_each(|relay| relay.carry_out(datastores));
        relayed.map_err(|error| error.in_table(&target.target.table.value))?;
    }
    failpoint::reach("prepared");

    connections.begin(plan, &targets.iter().filter_map(|target| target.recreated()).collect_vec())?;
    for check in &plan.checks {
        check.run(&Executor::without_progress(datastores, options.memory_limit))?;
    }
    each(&mut loads, "find and stage the changes", TargetLoad::gather)?;
    test(runner, plan, &mut loads, is_read_again)?;
    failpoint::reach("gathered");

    // A source's transaction would hold up a write to a table that it has read.
    if plan.reads_own_target {
        connections.release_sources()?;
    }
    each(&mut loads, "write", |load| load.run(Phase::Write))?;
    failpoint::reach("written");
    // Tests see the sources in the snapshot that was loaded.
    let has_tests = plan.targets.iter().any(|target| !target.tests.is_empty());
    if !plan.reads_own_target && !has_tests {
        connections.release_sources()?;
    }
    connections.check_other_snapshots()?;
    each(loads.iter_mut().rev(), "make the late deletes", |load| load.run(Phase::WriteLate))?;
    each(&mut loads, "check", TargetLoad::verify)?;
    test(runner, plan, &mut loads, |target| !commits_view(target) && !is_read_again(target))?;
    if !plan.reads_own_target && has_tests {
        connections.release_sources()?;
    }
    each(&mut loads, "save the state", |load| load.finish(run))?;
    let set_aside = bad_rows::save(datastores)?;
    failpoint::reach("saved");

    connections.check_deferred()?;
    // A commit whose answer is lost may have been made, and only a key makes it safe to load the rows again.
    let can_repeat = plan.targets.iter().all(|target| target.shape.old_rows != OldRows::Ignored);
    let without_retry = |error: Error| match can_repeat {
        true => error,
        false => error.blame(Fault::Run).hint("`downflow status` shows whether the rows were appended"),
    };
    activity::phase("commit", || connections.commit()).map_err(without_retry)?;
    for (target, loaded) in targets.iter().zip(&plan.targets) {
        let published = target.publish().map_err(|error| error.in_table(&loaded.target.table.value));
        // A lone target that could not be published is as it was, but one of several may follow another's commit.
        published.map_err(|error| if targets.len() > 1 { without_retry(error) } else { error })?;
    }
    failpoint::reach("committed");
    each(&mut loads, "finish after the commit", TargetLoad::settle)?;
    let mut reports = loads.into_iter().map(TargetLoad::confirm).collect_vec();
    set_aside.iter().for_each(|note| observer.warn(&Error::run(format!("`{}` {note}", run.flow)).without_values()));
    reports.iter_mut().take(1).for_each(|first| first.notes.extend(set_aside.clone()));
    Ok(reports)
}

/// Runs all the tests of the targets that are due, and only then fails if any has failed.
fn test(
    runner: &Runner,
    plan: &FlowPlan,
    loads: &mut [TargetLoad],
    is_due: impl Fn(&TargetPlan) -> bool,
) -> Result<()> {
    let mut failures = Vec::new();
    for load in loads.iter_mut().filter(|load| !load.plan.tests.is_empty() && is_due(load.plan)) {
        load.test(plan)?;
        runner.tested.borrow_mut().insert(load.plan.target.table.value.to_string(), load.test_results());
        TestOutcome::complaints(&load.tests, TestStatus::Warned).for_each(|warning| runner.observer.warn(&warning));
        failures.extend(TestOutcome::complaints(&load.tests, TestStatus::Failed));
    }
    Error::all(failures)
        .map_err(|error| error.hint("nothing was changed; correct the rows, or give the test `severity: warn`"))
}

/// Takes each target through one phase.
fn each<'l, 'a: 'l>(
    loads: impl IntoIterator<Item = &'l mut TargetLoad<'a>>,
    name: &str,
    phase: impl Fn(&mut TargetLoad<'a>) -> Result<()>,
) -> Result<()> {
    loads.into_iter().try_for_each(|load| {
        let done = activity::phase(format!("{}: {name}", load.plan.target.table.value), || phase(load));
        done.map_err(|error| load.explain_error(error))
    })
}
