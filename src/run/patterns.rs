//! Runs a flow that has patterns. Each of their tables loads as a flow of its own would, several at a time.
//! Tables that foreign keys tie together load as one flow.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::Instant;

use itertools::Itertools;

use super::runner::Runner;
use super::shared_slot::SharedSlot;
use super::{flow, hooks, record};
use crate::activity;
use crate::compile::Planner;
use crate::compile::matching::{self, Match};
use crate::error::{Error, Result};
use crate::plan::catalog::Path;
use crate::project::datastores::Datastores;
use crate::project::{Flow, Pattern};
use crate::report::TargetReport;
use crate::state::Run;

/// Names the flow that should have loaded a table in this run, and has not.
pub type Blocker<'a> = &'a (dyn Fn(&Datastores, &Path) -> Option<String> + Sync);

pub fn run(runner: &Runner, flow: &Flow, blocker: Blocker, reports: &mut Vec<TargetReport>) -> Result<()> {
    let run = runner.start_run(flow);
    let record = |patterns: &[Pattern], error: &Error| {
        patterns.iter().for_each(|pattern| {
            record::unfinished_pattern(runner.datastores, flow, pattern, &run.clone().failed(error))
        });
    };
    if flow.patterns.is_empty() || !flow.mistakes.is_empty() {
        return flow::run(runner, flow, reports).inspect_err(|error| record(&flow.patterns, error));
    }
    let single =
        Flow { steps: flow.steps.clone(), before: flow.before.clone(), ..flow.with_targets(flow.targets.clone()) };
    flow::run(runner, &single, reports).inspect_err(|error| record(&flow.patterns, error))?;
    let mut errors = Vec::new();
    for pattern in &flow.patterns {
        let loaded = load_matches(runner, flow, pattern, blocker);
        runner.datastores.release_all();
        match loaded.inspect_err(|error| record(std::slice::from_ref(pattern), error)) {
            Ok(loaded) => reports.extend(loaded),
            Err(error) => errors.push(error),
        }
    }
    Error::all(errors.into_iter().chain(reports.iter().filter_map(|report| report.error.clone())))?;
    if reports.iter().any(|report| report.waited_for.is_some()) {
        return Ok(());
    }
    hooks::after(runner, flow).inspect_err(|error| {
        let failed = runner.start_run(flow).failed(error);
        record::unfinished(runner.datastores, flow, &failed, &[], true);
        flow.patterns.iter().for_each(|pattern| record::unfinished_pattern(runner.datastores, flow, pattern, &failed));
    })
}

struct PatternLoad<'a> {
    flow: &'a Flow,
    pattern: &'a Pattern,
    blocker: Blocker<'a>,
    groups: Vec<Vec<Match>>,
    next: AtomicUsize,
    reports: Mutex<Vec<TargetReport>>,
    /// This lock is held while a table with an enum loads, since two tables that share one would both create it.
    types: Mutex<()>,
}

fn load_matches(runner: &Runner, flow: &Flow, pattern: &Pattern, blocker: Blocker) -> Result<Vec<TargetReport>> {
    let datastores = runner.datastores;
    let table = &pattern.template.table;
    let target = datastores.get(&table.value.datastore)?;
    target.check_writable(&format!("load {}", table.value)).map_err(|error| error.at(&table.span))?;
    let groups = matching::groups(datastores, pattern, matching::matches(datastores, flow, pattern, false)?)?;
    let at_once =
        if datastores.kind(&target.name).is_some_and(|kind| kind.has_one_writer()) { 1 } else { pattern.at_once };
    let workers = at_once.min(groups.len());
    let slot = SharedSlot::open(datastores, pattern, groups.iter().flatten())?;
    let shared_log = slot.as_ref().map(SharedSlot::read).transpose()?.flatten();
    let shared_log = shared_log.as_ref();
    let work = PatternLoad {
        flow,
        pattern,
        blocker,
        groups,
        next: 0.into(),
        reports: Mutex::default(),
        types: Mutex::default(),
    };
    let project = datastores.project;
    let &Runner { variables, options, observer, .. } = runner;
    let start = |datastores: &Datastores| {
        activity::set_flow(Some(flow.name.clone()));
        let runner = Runner { shared_log, ..Runner::new(datastores, variables, options, observer) };
        datastores.keeping_listings(|| work.run(&runner));
    };
    std::thread::scope(|scope| {
        for _ in 1..workers {
            // A server that allows no more connections leaves the tables to those who have one.
            _ = std::thread::Builder::new().stack_size(crate::STACK_BYTES).spawn_scoped(scope, || {
                let own = Datastores::new(project);
                if [&pattern.from, table].iter().all(|path| own.get(&path.value.datastore).is_ok()) {
                    start(&own);
                }
            });
        }
        start(datastores);
    });
    // The rows are in by now, so a failure is only worth a warning.
    if let Some(Err(error)) = slot.filter(|_| shared_log.is_some()).map(|slot| slot.confirm()) {
        observer.warn(&error.context("the source could not be told to release its change log"));
    }
    let reports = work.reports.into_inner().unwrap_or_else(PoisonError::into_inner);
    Ok(reports.into_iter().sorted_by(|one, other| one.table.cmp(&other.table)).collect())
}

impl PatternLoad<'_> {
    fn run(&self, runner: &Runner) {
        while let Some(group) = self.groups.get(self.next.fetch_add(1, Ordering::Relaxed)) {
            let start = Instant::now();
            let mut reports = Vec::new();
            let waited_for = group
                .iter()
                .find_map(|found| (self.blocker)(runner.datastores, &self.pattern.source_path(&found.source)));
            if let Some(other) = waited_for {
                self.record(runner, group, &runner.start_run(self.flow).skipped(&other));
                let skipped = |found: &Match| {
                    let table = self.pattern.target_path(&found.name).to_string();
                    TargetReport { waited_for: Some(other.clone()), table, ..TargetReport::default() }
                };
                reports = group.iter().map(skipped).collect();
            } else if let Err(error) = self.load(runner, group, &mut reports) {
                let failed = |found: &Match| {
                    let table = self.pattern.target_path(&found.name).to_string();
                    let known = reports.iter().find(|report| report.table == table).cloned().unwrap_or_default();
                    TargetReport { error: Some(error.clone().in_table(&table)), table, ..known }
                };
                reports = group.iter().map(failed).collect();
                runner.datastores.release_all();
            }
            reports.iter_mut().for_each(|report| report.seconds = Some(activity::seconds_since(start)));
            self.reports.lock().unwrap_or_else(PoisonError::into_inner).extend(reports);
        }
    }

    fn record(&self, runner: &Runner, group: &[Match], run: &Run) {
        let targets = group.iter().map(|found| self.pattern.target(&found.source, &found.name, true));
        record::unfinished(runner.datastores, &self.flow.with_targets(targets.collect()), run, &[], false);
    }

    fn load(&self, runner: &Runner, group: &[Match], reports: &mut Vec<TargetReport>) -> Result<()> {
        let planner = Planner::new(runner.datastores, runner.variables, runner.options, false);
        let mut has_enum = false;
        let target = |found: &Match| {
            let path = self.pattern.source_path(&found.source);
            if planner.is_without_files(&path)? {
                return Ok(None);
            }
            let source = planner.table(&path)?;
            has_enum |= source.columns.iter().any(|column| column.is(|native| native.enumeration.is_some()));
            found.target(runner.datastores, self.pattern, &source)
        };
        let targets: Result<Vec<_>> = group.iter().map(target).flatten_ok().collect();
        let targets =
            targets.inspect_err(|error| self.record(runner, group, &runner.start_run(self.flow).failed(error)))?;
        if targets.is_empty() {
            return Ok(());
        }
        let _alone = has_enum.then(|| self.types.lock().unwrap_or_else(PoisonError::into_inner));
        flow::run(runner, &self.flow.with_targets(targets), reports)
    }
}
