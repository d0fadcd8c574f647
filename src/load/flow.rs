//! Runs one flow: its targets read one snapshot of each source, and those in one database commit together.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use itertools::Itertools;
use sqlparser::ast::Statement;
use sqlparser::dialect::GenericDialect;
use sqlparser::parser::Parser;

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

/// Whether the hook is known to leave tables, columns and functions as they are.
fn only_changes_rows(hook: &Hook) -> bool {
    use Statement::{Delete, Insert, Merge, Truncate, Update};
    let is_about_rows =
        |statement: &Statement| matches!(statement, Insert(_) | Update(_) | Delete(_) | Merge(_) | Truncate(_));
    Parser::parse_sql(&GenericDialect, &hook.sql.text).is_ok_and(|statements| statements.iter().all(is_about_rows))
}

/// A new plan, in a new snapshot, will see the table whole.
fn changed_meanwhile(table: impl std::fmt::Display) -> Error {
    Error::run(format!("{table} was altered, reloaded or replaced while the flow was reading it"))
        .blame(Fault::Transient)
}

impl Used {
    fn check_snapshot(&self) -> Result<()> {
        self.opened.database()?.table_outside_snapshot()?.map_or(Ok(()), |table| Err(changed_meanwhile(table)))
    }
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
            // A mistake stops the flow before its hooks run, unless they could be what puts it right.
            if let Err(error) = planner.plan(flow)
                && (!planner.missed_table.get() && flow.before.iter().all(only_changes_rows)
                    || !flow.mistakes.is_empty())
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
            let database = used.opened.database()?;
            database.begin_rebuilding(used.access, &tables, &rebuilt)?;
            // A target may have been altered by this very run, and its lock keeps other runs away.
            let is_target = |table: &Table| {
                plan.targets.iter().any(|target| {
                    target.opened.place.database == place.database && target.layout.table.name == table.name
                })
            };
            for table in
                tables.into_iter().filter(|table| !is_target(table)).unique_by(|table| (&table.name, &table.kind))
            {
                if !database.is_unchanged(table)? {
                    return Err(changed_meanwhile(if table.is_query() {
                        "a table behind a view or native SQL".into()
                    } else {
                        table.name.to_string()
                    }));
                }
            }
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
        let sources = || used.values().filter(|used| used.access < Access::Load);
        let release_sources = || {
            sources().try_for_each(Used::check_snapshot)?;
            sources().for_each(|used| self.datastores.release(&used.opened));
            Ok::<_, Error>(())
        };
        let written = || used.values().filter(|used| used.access == Access::Load);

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
            release_sources()?;
        }
        phase(&mut tables.iter_mut(), |table| table.write())?;
        failpoint::reach("written");
        if !plan.reads_own_target {
            release_sources()?;
        }
        written().try_for_each(Used::check_snapshot)?;
        phase(&mut tables.iter_mut().rev(), |table| table.write_late())?;
        phase(&mut tables.iter_mut(), |table| table.finish())?;
        failpoint::reach("saved");
        // No commit can be taken back, so each must be likely to succeed before the first is made.
        for used in written().filter(|_| written().count() > 1) {
            let checked = used.opened.database()?.check_deferred();
            checked.map_err(|error| error.context(format!("datastore `{}`", used.opened.name)))?;
        }
        // A commit whose answer is lost may have been made, and only a key makes it safe to load the rows again.
        let can_repeat = plan.targets.iter().all(|plan| plan.target.mode != Mode::Append || plan.target.needs_key());
        for used in written() {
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
