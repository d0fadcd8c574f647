//! Runs one flow: its targets read one snapshot of each source, and those in one database commit together.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use itertools::Itertools;

use super::planner::FlowPlan;
use super::route::Route;
use super::runs::{RUNS, Run};
use super::table::TableLoad;
use super::target::TargetPlan;
use super::{Observer, Options, Planner, TargetReport, Variables, failpoint, file};
use crate::error::{Error, Fault, Result};
use crate::place::{ENGINE, Executor, How, relay};
use crate::plan::catalog::{Path, Table};
use crate::project::datastores::{Datastores, Opened};
use crate::project::{Flow, Hook, Mode};
use crate::store::file::Files;
use crate::store::{Access, Identity, Store, interrupt};

/// The wait before each further try, after a lost connection or a deadlock.
const RETRY_SECONDS: [f64; 3] = [0.5, 2.0, 8.0];

pub struct Runner<'a> {
    pub datastores: &'a Datastores<'a>,
    pub variables: &'a Variables,
    pub options: Options,
    pub observer: &'a dyn Observer,
}

/// A database that a flow uses.
struct Used {
    opened: Rc<Opened>,
    access: Access,
}

fn about(target: &TargetPlan) -> impl Fn(Error) -> Error {
    let name = target.target.table.value.to_string();
    move |error| error.context(&name)
}

impl Runner<'_> {
    /// `reports` is filled once the rows are committed, also if an `after:` statement then fails.
    pub fn run(&self, flow: &Flow, reports: &mut Vec<TargetReport>) -> Result<()> {
        let outcome = self.run_with_hooks(flow, reports);
        // The load's own outcome matters more. What cannot be dropped now is tried again after the next run.
        _ = super::subscriptions::drop_unused(self.datastores, flow);
        outcome
    }

    fn run_with_hooks(&self, flow: &Flow, reports: &mut Vec<TargetReport>) -> Result<()> {
        if !flow.before.is_empty() {
            let variables = self.variables.unevaluated();
            let planner = Planner::new(self.datastores, &variables, self.options, false);
            if let Err(error) = planner.plan(flow)
                && (!planner.missed_table.get() || !flow.mistakes.is_empty())
            {
                return Err(error);
            }
            self.run_hooks(&flow.before, "before")?;
        }
        let mut run = Run::start(&flow.name);
        let loaded = self.load_with_retries(flow, &run);
        if let Some(error) = loaded.as_ref().err().filter(|error| !error.is_mistake()) {
            run.error = Some(error.to_string());
            flow.targets.iter().for_each(|target| _ = self.record_failure(&target.table.value, &run));
        }
        *reports = loaded?;
        self.run_hooks(&flow.after, "after")
    }

    fn run_hooks(&self, hooks: &[Hook], when: &str) -> Result<()> {
        let run = |hook: &Hook| {
            let opened = self.datastores.get(&hook.datastore)?;
            opened.check_writable(&format!("run `{when}:` there"))?;
            opened.database()?.use_schema(opened.schema.as_deref())?;
            opened.database()?.run_script(&hook.sql.text).map_err(|error| error.context(format!("`{when}:`")))
        };
        let outcome =
            hooks.iter().try_for_each(|hook| run(hook).map_err(|error| hook.sql.span.iter().fold(error, Error::at)));
        if !hooks.is_empty() {
            self.datastores.release_all();
        }
        outcome
    }

    fn load_with_retries(&self, flow: &Flow, run: &Run) -> Result<Vec<TargetReport>> {
        let (mut waits, mut is_retry) = (RETRY_SECONDS.into_iter(), false);
        loop {
            let loaded = self.plan_and_load(flow, run);
            interrupt::stop_if_interrupted();
            self.datastores.release_all();
            // A server that has just ended a connection may be restarting.
            let may_pass = |error: &&Error| error.is_transient() || is_retry && self.datastores.forget_failures();
            let Some((error, seconds)) = loaded.as_ref().err().filter(may_pass).zip(waits.next()) else {
                return loaded;
            };
            self.observer.trying_again(&flow.name, error);
            std::thread::sleep(Duration::from_secs_f64(seconds));
            is_retry = true;
        }
    }

    fn record_failure(&self, table: &Path, run: &Run) -> Result<()> {
        let (opened, name) = (self.datastores.get(&table.datastore)?, self.datastores.resolve(table)?);
        let (database, entries) = (opened.database()?, RUNS.of(opened.database()?, &name));
        opened.check_writable("record a run")?;
        if !entries.exist()? {
            entries.create()?;
        }
        run.save(database, &name).inspect(|()| self.datastores.forget())
    }

    /// Every run takes its locks in the same order. Those on folders last as long as what is returned.
    fn lock(&self, flow: &Flow) -> Result<Vec<std::fs::File>> {
        let (mut tables, mut folders) = (BTreeMap::new(), BTreeSet::new());
        for path in flow.targets.iter().map(|target| &target.table.value) {
            let opened = self.datastores.get(&path.datastore)?;
            opened.check_writable(&format!("load {path}"))?;
            let (name, place) = (self.datastores.resolve(path)?, self.datastores.whereabouts(path)?);
            match &opened.store {
                Store::Files(files) => {
                    folders.extend(files.target_path(&name)?.parent().map(std::path::Path::to_owned))
                }
                _ => _ = tables.insert((place.database, place.table.to_string()), opened),
            }
        }
        for ((_, table), opened) in tables {
            opened.database()?.lock(&table).map_err(|error| error.context(format!("datastore `{}`", opened.name)))?;
        }
        folders.iter().map(|folder| Files::lock(folder)).collect()
    }

    /// The locks come first, since another run may be changing all that a plan rests on.
    fn plan_and_load(&self, flow: &Flow, run: &Run) -> Result<Vec<TargetReport>> {
        let locked = Error::all(flow.mistakes.clone()).and_then(|()| self.lock(flow));
        self.datastores.forget();
        let planner = Planner::new(self.datastores, self.variables, self.options, false);
        // The planner says more of what is wrong, and where.
        let (plan, _folders) = (planner.plan(flow)?, locked?);
        failpoint::reach("locked");
        for target in &plan.targets {
            relay::drop_leftovers(self.datastores, &target.opened, &target.layout.table.name).map_err(about(target))?;
        }
        let loaded = self.load(&plan, run);
        plan.targets
            .iter()
            .flat_map(|target| &target.placement.relay)
            .for_each(|relay| relay.clean_up(self.datastores));
        loaded
    }

    fn databases(&self, plan: &FlowPlan) -> Result<BTreeMap<Identity, Used>> {
        let mut used = BTreeMap::new();
        let mut add = |datastore: &str, access: Access| {
            let opened = (datastore != ENGINE).then(|| self.datastores.get(datastore)).transpose()?;
            if let Some(opened) = opened.filter(|opened| opened.store.database().is_some()) {
                let known = used.entry(opened.place.clone()).or_insert(Used { opened, access });
                known.access = known.access.max(access);
            }
            Ok::<_, Error>(())
        };
        for target in &plan.targets {
            add(&target.opened.name, Access::Load)?;
        }
        for placement in plan.placements() {
            placement.fragments().try_for_each(|fragment| add(&fragment.datastore, Access::Read))?;
            for step in &placement.moves {
                match &step.how {
                    How::Calling { datastore, .. } => add(datastore, Access::Read)?,
                    _ => add(&step.into.datastore, Access::Stage)?,
                }
            }
        }
        Ok(used)
    }

    fn begin(&self, plan: &FlowPlan, used: &BTreeMap<Identity, Used>, rebuilt: &[&Table]) -> Result<()> {
        let read = plan.placements().flat_map(|placement| placement.tables()).map(|table| &**table);
        let tables =
            read.chain(plan.targets.iter().filter_map(|target| target.layout.existing.as_deref())).collect_vec();
        for (place, used) in used {
            let is_there =
                |table: &&Table| self.datastores.get(&table.datastore).is_ok_and(|opened| opened.place == *place);
            let [tables, rebuilt] =
                [&tables[..], rebuilt].map(|all| all.iter().copied().filter(is_there).collect_vec());
            used.opened.database()?.begin_rebuilding(used.access, &tables, &rebuilt)?;
        }
        Ok(())
    }

    fn load(&self, plan: &FlowPlan, run: &Run) -> Result<Vec<TargetReport>> {
        let executor = |target: &TargetPlan| {
            Executor::new(
                self.datastores,
                self.options.memory_limit,
                self.observer.target_started(&target.target.table.value.to_string(), target.placement.expected_rows()),
            )
        };
        let (executors, used) = (plan.targets.iter().map(executor).collect_vec(), self.databases(plan)?);
        let mut reports = plan
            .targets
            .iter()
            .map(|target| TargetReport { table: target.target.table.value.to_string(), ..TargetReport::default() })
            .collect_vec();
        let mut tables = Vec::new();
        for (position, target) in
            plan.targets.iter().enumerate().filter(|(_, target)| target.opened.store.database().is_some())
        {
            let executor = &executors[position];
            tables.push((
                position,
                TableLoad::new(
                    Route::new(target, executor, plan.reads_own_target)?,
                    executor,
                    self.options,
                    run.clone(),
                ),
            ));
        }
        let phase = |tables: &mut dyn Iterator<Item = &mut (usize, TableLoad<'_>)>,
                     step: fn(&mut TableLoad) -> Result<()>| {
            for (position, table) in tables {
                step(table).map_err(|error| about(&plan.targets[*position])(table.route.advise(error)))?;
            }
            Ok::<_, Error>(())
        };
        let release_sources = || {
            used.values()
                .filter(|used| used.access < Access::Load)
                .for_each(|used| self.datastores.release(&used.opened))
        };

        phase(&mut tables.iter_mut(), |table| table.prepare())?;
        for target in &plan.targets {
            target
                .placement
                .relay
                .iter()
                .try_for_each(|relay| relay.carry_out(self.datastores))
                .map_err(about(target))?;
        }
        failpoint::reach("prepared");
        self.begin(plan, &used, &tables.iter().filter_map(|(_, table)| table.route.rebuilt()).collect_vec())?;
        for check in &plan.checks {
            check.run(&Executor::new(self.datastores, self.options.memory_limit, Box::new(|_| ())))?;
        }
        let mut drafts = Vec::new();
        for (position, target) in plan.targets.iter().enumerate() {
            if let Store::Files(files) = &target.opened.store {
                let (draft, counts) =
                    file::load(target, files, &executors[position], self.options).map_err(about(target))?;
                reports[position].counts = counts;
                drafts.push(draft);
            }
        }
        phase(&mut tables.iter_mut(), |table| table.gather())?;
        failpoint::reach("gathered");
        if plan.reads_own_target {
            release_sources();
        }
        phase(&mut tables.iter_mut(), |table| table.write())?;
        failpoint::reach("written");
        release_sources();
        phase(&mut tables.iter_mut().rev(), |table| table.write_late())?;
        phase(&mut tables.iter_mut(), |table| table.finish())?;
        failpoint::reach("saved");
        // A commit whose answer is lost may have been made, and only a key makes it safe to load the rows again.
        let can_repeat = plan.targets.iter().all(|plan| plan.target.mode != Mode::Append || plan.target.needs_key());
        for used in used.values().filter(|used| used.access == Access::Load) {
            let committed = used
                .opened
                .database()?
                .commit()
                .map_err(|error| error.context(format!("datastore `{}`", used.opened.name)));
            committed.map_err(|error| {
                if can_repeat {
                    error
                } else {
                    error.blame(Fault::Run).hint("`downflow status` shows whether the rows were appended")
                }
            })?;
        }
        drafts.into_iter().try_for_each(|draft| draft.commit())?;
        failpoint::reach("committed");
        phase(&mut tables.iter_mut(), |table| table.confirm())?;

        for (position, table) in tables {
            (reports[position].counts, reports[position].notes) = (table.run.counts, table.notes);
        }
        reports.iter_mut().zip(&executors).for_each(|(report, executor)| report.rows_read = executor.rows_read.get());
        Ok(reports)
    }
}
