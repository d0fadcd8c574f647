//! `run --dry-run`. It takes no lock and runs no step of a load, so there is nothing to undo. Each flow reads the
//! targets of those before it as they would be.

use std::time::Instant;

use itertools::Itertools;

use super::data_tests::{TestOutcome, Tester};
use super::explain::{self, Explanation};
use super::foresee::Forecast;
use super::load::TargetLoad;
use super::runner::Runner;
use super::unit_tests;
use crate::activity;
use crate::compile::schedule::Scheduled;
use crate::compile::{FlowPlan, Planner, TargetPlan};
use crate::delta::Keys;
use crate::error::{Error, Result};
use crate::place::Executor;
use crate::plan::catalog::{Table, TableKind};
use crate::plan::rules::replace_tables;
use crate::plan::{Expr, Origin, Plan};
use crate::project::datastores::TableIdentity;
use crate::project::{Delta, Flow};
use crate::report::{FlowReport, Status, TargetReport, TestStatus};
use crate::store::interrupt;
use crate::target;

const DDL: [&str; 6] = ["CREATE", "ALTER", "DROP", "RENAME", "TRUNCATE", "GRANT"];

/// A target that the run would have changed by now.
struct Pending {
    name: String,
    place: TableIdentity,
    rows: Plan,
    /// Unless this is set, `rows` are not all that the load would leave.
    is_exact: bool,
}

struct DryRun<'a> {
    runner: &'a Runner<'a>,
    planner: &'a Planner<'a>,
    /// The DDL comes from this planner, which has stand-ins for secrets.
    shown: &'a Planner<'a>,
    pending: Vec<Pending>,
}

/// Picks the statements that define the user's own tables.
fn ddl(explanation: &Explanation) -> Vec<String> {
    let is_ddl = |sql: &&String| {
        let head = sql.split(['(', '\n']).next().unwrap_or_default();
        DDL.iter().any(|word| head.starts_with(word)) && !head.contains("_downflow_")
    };
    explanation.statements.iter().map(|statement| &statement.sql).filter(is_ddl).cloned().collect()
}

impl<'a> DryRun<'a> {
    fn reader(&self) -> Tester<'a> {
        Tester { datastores: self.runner.datastores, options: self.runner.options }
    }

    fn pending(&self, table: &Table) -> Option<&Pending> {
        let is_stored = !matches!(table.kind, TableKind::Native(_)) && !table.is_temporary();
        let place =
            is_stored.then(|| self.runner.datastores.identity_of(&table.datastore, table.name.clone()))?.ok()?;
        self.pending.iter().rfind(|pending| pending.place == place)
    }

    fn pending_in(&self, query: &Plan) -> Vec<&Pending> {
        query.tables().into_iter().filter_map(|table| self.pending(table)).collect()
    }

    /// Names the tables that the query reads, and that cannot be told as they would be.
    fn inexact_in(&self, query: &Plan) -> Vec<String> {
        let inexact = self.pending_in(query).into_iter().filter(|pending| !pending.is_exact);
        inexact.map(|pending| pending.name.clone()).unique().collect()
    }

    fn as_it_would_be(&self, query: &Plan) -> Result<Plan> {
        replace_tables::apply(query.clone(), |table| Ok(self.pending(table).map(|pending| pending.rows.clone())))
    }

    fn keys(&self, flow: &FlowPlan, plan: &TargetPlan) -> Result<Option<Keys>> {
        let Runner { datastores, options, .. } = *self.runner;
        if !self.pending_in(&plan.result).is_empty() {
            return Ok(None);
        }
        let executor = Executor::without_progress(datastores, options.memory_limit);
        let target = target::open(plan, &executor, flow.reads_own_target)?;
        let keys = TargetLoad::new(plan, &*target, &executor, options, Default::default()).foresee_keys();
        if plan.layout.state.is_some() {
            datastores.release_all();
        }
        keys
    }

    /// Fills in the target's report, and returns the target as it would be, if that differs from what is there.
    fn target(&self, flow: &FlowPlan, plan: &TargetPlan, report: &mut TargetReport) -> Result<Option<Pending>> {
        let datastores = self.runner.datastores;
        let is_service = |table: &&std::sync::Arc<Table>| {
            datastores.get(&table.datastore).is_ok_and(|opened| opened.store.database().is_none())
        };
        let reads_extractor = matches!(plan.target.delta, Delta::Cdc) && plan.result.tables().iter().any(is_service);
        let result = self.as_it_would_be(&plan.result)?;
        if reads_extractor {
            report.notes.push("not counted, since reading a service's delta would use it up".into());
        } else {
            let mut keys = self.keys(flow, plan)?;
            report.counts = Forecast { plan, reader: self.reader() }.counts(result.clone(), keys.as_mut())?;
        }
        let inexact = self.inexact_in(&plan.result);
        report.notes.extend(inexact.iter().map(|name| format!("counted without what the run would change in {name}")));
        let follows_its_sources = plan.view.is_some() && !self.pending_in(&plan.result).is_empty();
        let stays = report.counts.is_zero() && !plan.layout.changes_table() && !follows_its_sources;
        if stays && inexact.is_empty() && !reads_extractor {
            return Ok(None);
        }
        let afterwards =
            plan.rows_afterwards(result).filter(|_| !reads_extractor && !plan.target.mode.keeps_the_past());
        let no_rows = || Plan::one_row(Origin::default()).filter([Expr::bool(false)]);
        Ok(Some(Pending {
            name: report.table.clone(),
            place: datastores.identity_of(&plan.opened.name, plan.layout.table.name.clone())?,
            is_exact: afterwards.is_some() && inexact.is_empty(),
            rows: afterwards.or_else(|| plan.stored_rows()).unwrap_or_else(no_rows),
        }))
    }

    /// Runs the tests whose tables can be told as they would be, and returns the failures.
    fn test(&self, plan: &TargetPlan, report: &mut TargetReport) -> Result<Vec<Error>> {
        let mut outcomes = Vec::new();
        for test in &plan.tests {
            match self.inexact_in(&test.offending).is_empty() {
                true => outcomes.push(self.reader().run(test, plan.target, self.as_it_would_be(&test.offending)?)?),
                false => report.notes.push(format!("the test `{}` needs a real run", test.name)),
            }
        }
        report.tests = outcomes.iter().map(|outcome| outcome.result.clone()).collect();
        TestOutcome::complaints(&outcomes, TestStatus::Warned).for_each(|warning| self.runner.observer.warn(&warning));
        Ok(TestOutcome::complaints(&outcomes, TestStatus::Failed).collect())
    }

    fn flow(&mut self, flow: &'a Flow, reports: &mut Vec<TargetReport>) -> Result<()> {
        if let Some(why) = self.planner.why_idle(flow) {
            reports.iter_mut().for_each(|report| report.notes.push(format!("would load nothing, since {why}")));
            return Ok(());
        }
        let plan = self.planner.plan(flow)?;
        plan.hazards.iter().for_each(|warning| self.runner.observer.warn(warning));
        let explained = explain::explain(flow, &*self.shown.plan(flow)?, self.shown)?.targets;
        let report = |explanation: &Explanation| TargetReport {
            table: explanation.table.clone(),
            notes: explanation.alterations.clone(),
            ddl: ddl(explanation),
            ..TargetReport::default()
        };
        *reports = explained.iter().map(report).collect();
        for check in plan.checks.iter() {
            if check.placement.tables().iter().all(|table| self.pending(table).is_none()) {
                check.run(&Executor::without_progress(self.runner.datastores, self.runner.options.memory_limit))?;
            }
        }
        let mut changed = Vec::new();
        for (target, report) in plan.targets.iter().zip(reports.iter_mut()) {
            let table = &target.target.table.value;
            let pending = activity::phase(format!("{table}: count"), || self.target(&plan, target, report));
            changed.extend(pending.map_err(|error| error.in_table(table))?);
        }
        self.pending.extend(changed);
        let failures = plan.targets.iter().zip(reports).map(|(target, report)| self.test(target, report));
        Error::all(failures.flatten_ok().collect::<Result<Vec<_>>>()?)
    }
}

pub fn run(runner: &Runner, order: &[Scheduled]) -> Vec<FlowReport> {
    let Runner { datastores, variables, options, observer, .. } = *runner;
    let runner = Runner::new(datastores, variables, options, observer);
    let stand_ins = variables.with_stand_ins();
    let planner = Planner::new(datastores, variables, options, true);
    let shown = Planner::new(datastores, &stand_ins, options, true);
    let mut dry_run = DryRun { runner: &runner, planner: &planner, shown: &shown, pending: Vec::new() };
    let mut reports: Vec<FlowReport> = Vec::new();
    for Scheduled { flow, after, mistakes } in order {
        activity::set_flow(Some(flow.name.clone()));
        let start = Instant::now();
        let awaited =
            reports.iter().find(|report| report.status != Status::Ok && after.contains_key(report.name.as_str()));
        let mut report = FlowReport {
            name: flow.name.clone(),
            status: Status::Skipped,
            seconds: 0.0,
            error: None,
            waited_for: awaited.map(|report| report.name.clone()),
            targets: flow.writes.iter().map(|table| TargetReport::untouched(&table.value)).collect(),
            unit_tests: vec![],
        };
        if awaited.is_none() {
            observer.flow_started(flow);
            report.unit_tests = unit_tests::as_warnings(&runner, flow);
            report.error = Error::all(mistakes.clone()).and_then(|()| dry_run.flow(flow, &mut report.targets)).err();
            report.status = if report.error.is_some() { Status::Failed } else { Status::Ok };
            datastores.release_all();
        }
        interrupt::stop_if_interrupted();
        report.seconds = activity::seconds_since(start);
        observer.flow_finished(flow, &report, &shown);
        reports.push(report);
    }
    activity::set_flow(None);
    reports
}
