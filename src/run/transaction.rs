//! Loads a flow's targets together: they read one snapshot of each source, and those in one database commit as one.

use itertools::Itertools;

use super::connections::Connections;
use super::load::TargetLoad;
use super::runner::Runner;
use super::{bad_rows, failpoint};
use crate::compile::{FlowPlan, TargetPlan};
use crate::delta::FlowContext;
use crate::error::{Error, Fault, Result};
use crate::mode::OldRows;
use crate::place::Executor;
use crate::report::TargetReport;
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

    each(&mut loads, TargetLoad::prepare)?;
    for target in &plan.targets {
        let relayed = target.placement.relay.iter().try_for_each(|relay| relay.carry_out(datastores));
        relayed.map_err(|error| error.in_table(&target.target.table.value))?;
    }
    failpoint::reach("prepared");

    connections.begin(plan, &targets.iter().filter_map(|target| target.recreated()).collect_vec())?;
    for check in &plan.checks {
        check.run(&Executor::without_progress(datastores, options.memory_limit))?;
    }
    each(&mut loads, TargetLoad::gather)?;
    failpoint::reach("gathered");

    // A source's transaction would hold up a write to a table that it has read.
    if plan.reads_own_target {
        connections.release_sources()?;
    }
    each(&mut loads, |load| load.run(Phase::Write))?;
    failpoint::reach("written");
    if !plan.reads_own_target {
        connections.release_sources()?;
    }
    connections.check_other_snapshots()?;
    each(loads.iter_mut().rev(), |load| load.run(Phase::WriteLate))?;
    each(&mut loads, |load| load.finish(run))?;
    let set_aside = bad_rows::save(datastores)?;
    failpoint::reach("saved");

    connections.check_deferred()?;
    // A commit whose answer is lost may have been made, and only a key makes it safe to load the rows again.
    let can_repeat = plan.targets.iter().all(|target| target.shape.old_rows != OldRows::Ignored);
    connections.commit().map_err(|error| match can_repeat {
        true => error,
        false => error.blame(Fault::Run).hint("`downflow status` shows whether the rows were appended"),
    })?;
    targets.iter().try_for_each(|target| target.publish())?;
    failpoint::reach("committed");
    each(&mut loads, TargetLoad::settle)?;
    let mut reports = loads.into_iter().map(TargetLoad::confirm).collect_vec();
    set_aside.iter().for_each(|note| observer.warn(&Error::run(format!("`{}` {note}", run.flow)).without_values()));
    reports.iter_mut().take(1).for_each(|first| first.notes.extend(set_aside.clone()));
    Ok(reports)
}

/// Takes each target through one phase.
fn each<'l, 'a: 'l>(
    loads: impl IntoIterator<Item = &'l mut TargetLoad<'a>>,
    phase: impl Fn(&mut TargetLoad<'a>) -> Result<()>,
) -> Result<()> {
    loads.into_iter().try_for_each(|load| phase(load).map_err(|error| load.explain_error(error)))
}
