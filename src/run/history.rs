//! Reads what became of each flow's last runs, from the ledgers beside the targets and from the project's journal.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use itertools::Itertools;

use crate::compile::Selector;
use crate::error::{Error, Result};
use crate::plan::bind::path_of;
use crate::plan::catalog::{Path, TableName};
use crate::plan::parse::dotted_name;
use crate::project::Flow;
use crate::project::datastores::{Datastores, TableIdentity};
use crate::report::Status;
use crate::state::{Journal, Run, RunHistory, StateStore};
use crate::value::time;

/// Where several flows load a table, this many of its runs are searched for those of each.
const RUNS_OF_SHARED_TABLE: usize = 1000;

#[derive(Default)]
pub struct History {
    /// The runs by the flow's name, the latest first. A flow that has never run has no entry.
    pub flows: BTreeMap<String, Vec<FlowRun>>,
    pub targets: Vec<TargetRuns>,
    /// Why some runs could not be read.
    pub warnings: Vec<Error>,
}

pub struct TargetRuns {
    pub table: String,
    pub place: Option<TableIdentity>,
    /// The latest comes first.
    pub runs: Vec<Run>,
}

/// One run of a flow, as `run` has reported it.
pub struct FlowRun {
    pub started: i64,
    pub seconds: f64,
    pub status: Status,
    /// The error without any value from a row.
    pub public_error: Option<String>,
    pub waited_for: Option<String>,
    /// This number is the same for all flows of one `downflow run`.
    pub invocation: Option<i64>,
    /// Each target's name, with its own run.
    pub targets: Vec<(String, Run)>,
}

impl FlowRun {
    /// Where a flow was tried again, each target's last try counts.
    fn of(runs: Vec<(String, Run)>) -> FlowRun {
        let started = runs.iter().map(|(_, run)| run.started).min().unwrap_or(0);
        let ended = runs.iter().map(|(_, run)| run.ended()).max().unwrap_or(0);
        let latest_first = runs.into_iter().sorted_by_key(|(table, run)| (table.clone(), Reverse(run.ended())));
        let mut targets = latest_first.unique_by(|(table, _)| table.clone()).collect_vec();
        let all = || targets.iter().map(|(_, run)| run);
        let worst = [Status::Failed, Status::Skipped].into_iter().find(|bad| all().any(|run| run.status == *bad));
        let status = worst.unwrap_or(Status::Ok);
        let decisive = || all().filter(|run| run.status == status);
        let errors = decisive().filter_map(|run| run.public_error.as_deref()).unique().join("\n");
        let waited_for = decisive().find_map(|run| run.details.waited_for.clone());
        let invocation = all().find_map(|run| run.details.invocation);
        targets.retain(|(table, _)| !table.is_empty());
        FlowRun {
            started,
            seconds: (ended - started) as f64 / time::SECOND as f64,
            status,
            public_error: Some(errors).filter(|errors| !errors.is_empty()),
            waited_for,
            invocation,
            targets,
        }
    }
}

impl History {
    /// Returns a table's runs, the latest first.
    pub fn of_table(&self, datastores: &Datastores, datastore: &str, table: &TableName) -> &[Run] {
        let place = datastores.identity_of(datastore, table.clone()).ok();
        let found = self.targets.iter().find(|target| place.is_some() && target.place == place);
        found.map_or(&[], |target| &target.runs)
    }
}

/// Adds a target's runs from the journal to those from its ledger, and leaves the latest first.
pub(super) fn merge(runs: &mut Vec<Run>, from_journal: Vec<Run>) {
    for run in from_journal.into_iter().sorted_by_key(Run::ended) {
        match runs.iter_mut().find(|known| run.is_outcome_of(known)) {
            // The rows were committed, and then the database was lost or the run was stopped.
            Some(known) if known.status == Status::Ok => *known = run.after(known),
            Some(_) => {}
            None => runs.push(run),
        }
    }
    runs.sort_by_key(|run| Reverse(run.ended()));
}

/// Returns the journal's runs by their target's name, each with the table that this names.
pub(super) fn journal(datastores: &Datastores) -> Vec<(String, Option<Path>, Vec<Run>)> {
    let names = datastores.project.datastores.keys().cloned().collect_vec();
    let by_table = Journal::of(datastores.project).runs().into_iter().into_group_map();
    let with_path = |(table, runs): (String, Vec<Run>)| {
        let path = dotted_name(&table).and_then(|parts| path_of(&parts, &names, None).ok());
        (table, path, runs)
    };
    by_table.into_iter().sorted_by_key(|(table, _)| table.clone()).map(with_path).collect()
}

struct Reader<'a> {
    datastores: &'a Datastores<'a>,
    count: usize,
    /// The runs in each ledger that has been read, by the database and the schema, and then by the target.
    ledgers: HashMap<(String, Option<String>), HashMap<String, Vec<Run>>>,
    seen: HashSet<(String, TableName)>,
    targets: Vec<TargetRuns>,
}

impl Reader<'_> {
    fn add(&mut self, flow: &Flow, written: &Path) -> Result<()> {
        let datastores = self.datastores;
        let opened = datastores.get(&written.datastore)?;
        let name = datastores.resolve(written)?;
        let Some(store) = StateStore::of(datastores, &opened, &name) else { return Ok(()) };
        let database = &opened.place.database;
        let key = (database.clone(), name.schema.clone());
        if !self.ledgers.contains_key(&key) {
            let runs = RunHistory(&store).latest_of_all(self.count);
            let runs = runs.map_err(|error| error.context(format!("the runs in `{}`", opened.name)))?;
            self.ledgers.insert(key.clone(), runs);
        }
        let ledger = &self.ledgers[&key];
        let pattern = flow.patterns.iter().find(|pattern| pattern.template.table.value == *written);
        let tables = match pattern {
            Some(pattern) => {
                let is_its = |table: &&String| {
                    pattern.source_of(table).is_some() && ledger[*table].iter().any(|run| run.flow == flow.name)
                };
                ledger.keys().filter(is_its).map(|table| (pattern.target_path(table), table.clone())).collect()
            }
            None => vec![(written.clone(), name.name.clone())],
        };
        for (path, table) in tables {
            let mut runs = ledger.get(&table).cloned().unwrap_or_default();
            let table = TableName { name: table, ..name.clone() };
            let is_new = self.seen.insert((database.clone(), table.clone()));
            if !is_new && let Some(store) = StateStore::of(datastores, &opened, &table) {
                runs = RunHistory(&store).latest(RUNS_OF_SHARED_TABLE.max(self.count))?;
            }
            let place = datastores.identity_of(&opened.name, table).ok();
            if !is_new {
                self.targets.retain(|known| known.place != place);
            }
            self.targets.push(TargetRuns { table: path.to_string(), place, runs });
        }
        Ok(())
    }

    fn add_journal(&mut self, flows: &[&Flow]) {
        for (table, path, mut runs) in journal(self.datastores) {
            runs.retain(|run| flows.iter().any(|flow| flow.name == run.flow));
            if runs.is_empty() {
                continue;
            }
            let place = path.and_then(|path| self.datastores.table_identity(&path).ok());
            let known = self.targets.iter().position(|known| place.is_some() && known.place == place);
            let position = known.unwrap_or_else(|| {
                self.targets.push(TargetRuns { table, place, runs: vec![] });
                self.targets.len() - 1
            });
            merge(&mut self.targets[position].runs, runs);
        }
    }
}

/// Reads the last `count` runs of each of the project's flows and targets.
pub fn read(datastores: &Datastores, count: usize) -> History {
    read_of(datastores, &datastores.project.flows.values().collect_vec(), count)
}

/// Picks the flows whose last run failed or was skipped.
pub fn unfinished<'a>(datastores: &'a Datastores<'a>, flows: &[&'a Flow]) -> Result<Vec<&'a Flow>> {
    // Another flow may have loaded a shared table since, so all that could have are read too.
    let shares_a_table = |other: &&Flow| {
        let tables = || flows.iter().flat_map(|flow| &flow.writes).map(|written| &written.value);
        other.writes.iter().any(|written| tables().contains(&written.value))
    };
    let read = datastores.project.flows.values().filter(shares_a_table).chain(flows.iter().copied());
    let history = read_of(datastores, &read.unique_by(|flow| &flow.name).collect_vec(), 1);
    Error::all(history.warnings).map_err(|error| error.context("cannot tell which flows have failed"))?;
    let last_status = |flow: &Flow| history.flows.get(&flow.name).map(|runs| runs[0].status);
    let has_stopped_short = |flow: &&Flow| last_status(flow).is_some_and(|status| status != Status::Ok);
    let mut names: BTreeSet<&str> =
        flows.iter().copied().filter(has_stopped_short).map(|flow| flow.name.as_str()).collect();
    // A flow that was skipped in its very first run had no ledger yet to say so.
    if flows.iter().any(|flow| last_status(flow).is_none()) {
        let dependants = Selector::new(datastores).with_dependants(names.clone());
        names.extend(dependants.into_iter().filter(|name| !history.flows.contains_key(*name)));
    }
    Ok(flows.iter().copied().filter(|flow| names.contains(flow.name.as_str())).collect())
}

fn read_of(datastores: &Datastores, flows: &[&Flow], count: usize) -> History {
    let mut reader = Reader { datastores, count, ledgers: HashMap::new(), seen: HashSet::new(), targets: vec![] };
    let written = flows.iter().flat_map(|flow| flow.writes.iter().map(move |written| (*flow, &written.value)));
    let failures = written.filter_map(|(flow, table)| reader.add(flow, table).err()).collect_vec();
    reader.add_journal(flows);
    let mut targets = reader.targets;
    let by_flow = by_flow(&targets, count);
    targets.retain(|target| !target.table.is_empty());
    targets.iter_mut().for_each(|target| target.runs.truncate(count));
    History {
        flows: by_flow.into_iter().filter(|(name, _)| datastores.project.flows.contains_key(name)).collect(),
        targets,
        warnings: failures.into_iter().unique_by(Error::to_string).collect(),
    }
}

fn by_flow(targets: &[TargetRuns], count: usize) -> BTreeMap<String, Vec<FlowRun>> {
    let runs = targets.iter().flat_map(|target| target.runs.iter().map(|run| (target.table.clone(), run.clone())));
    let together = runs.into_group_map_by(|(_, run)| (run.flow.clone(), run.details.invocation.unwrap_or(run.started)));
    let mut flows = BTreeMap::<String, Vec<FlowRun>>::new();
    for ((flow, _), runs) in together {
        flows.entry(flow).or_default().push(FlowRun::of(runs));
    }
    for runs in flows.values_mut() {
        runs.sort_by_key(|run| Reverse(run.started));
        runs.truncate(count);
    }
    flows
}
