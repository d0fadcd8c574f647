//! Lists what loads have left behind: each target's state and runs, and each replication slot.

use std::collections::BTreeSet;
use std::rc::Rc;

use itertools::Itertools;
use serde::Serialize;

use crate::compile::{reads, schedule};
use crate::error::{Error, Result};
use crate::plan::catalog::{Name, Path, TableName};
use crate::project::datastores::{Datastores, Opened, TableIdentity};
use crate::project::{Flow, Project};
use crate::run::history;
use crate::state::{Run, RunHistory, StateStore};

#[derive(Default, Serialize)]
pub struct TargetStatus {
    pub table: String,
    /// The flow that loads the table, if any still does.
    pub flow: Option<String>,
    pub mode: Option<String>,
    pub position: String,
    pub slot: Option<String>,
    pub runs: Vec<Run>,
    #[serde(skip)]
    place: Option<TableIdentity>,
}

#[derive(Serialize)]
pub struct Slot {
    pub datastore: String,
    pub name: String,
    pub held_bytes: u64,
    pub target: Option<String>,
}

#[derive(Default, Serialize)]
pub struct Overview {
    pub targets: Vec<TargetStatus>,
    pub slots: Vec<Slot>,
    pub errors: Vec<Error>,
}

/// Returns one datastore for each database, and prefers a writable one to a read-only one.
pub(super) fn databases(datastores: &Datastores, errors: &mut Vec<Error>) -> Vec<Rc<Opened>> {
    databases_among(datastores, &|_| true, errors)
}

fn databases_among(
    datastores: &Datastores,
    is_wanted: &dyn Fn(&str) -> bool,
    errors: &mut Vec<Error>,
) -> Vec<Rc<Opened>> {
    let is_loaded = |name: &String| {
        datastores.project.flows.values().flat_map(|flow| &flow.writes).any(|written| written.value.datastore == *name)
    };
    let names =
        datastores.project.datastores.keys().filter(|name| is_wanted(name)).sorted_by_key(|name| !is_loaded(name));
    let opened = names
        .filter_map(|name| datastores.get(name).map_err(|error| errors.push(error)).ok())
        .filter(|opened| opened.store.database().is_some());
    opened.sorted_by_key(|opened| opened.read_only).unique_by(|opened| opened.place.database.clone()).collect()
}

fn targets_in(datastores: &Datastores, opened: &Rc<Opened>, schema: &str, count: usize) -> Result<Vec<TargetStatus>> {
    let database = opened.database()?;
    let name = |name: &str| TableName { schema: Some(schema.into()), name: name.into() };
    let mut tables = BTreeSet::new();
    if let Some(store) = StateStore::of(datastores, opened, &name("*")) {
        tables.extend(store.targets_beside()?);
        tables.extend(RunHistory(&store).targets_beside()?);
    }
    let status = |table: &String| {
        let table = name(table);
        let store = StateStore::of(datastores, opened, &table);
        let state = store.as_ref().map(StateStore::read).transpose()?.flatten();
        let path =
            Path { datastore: opened.name.clone(), schema: Some(Name::exact(schema)), name: Name::exact(&table.name) };
        let writer = schedule::writers(datastores, &path).into_iter().next();
        let is_default =
            opened.schema.iter().chain(&database.default_schemas()).next().is_some_and(|default| default == schema);
        Ok(TargetStatus {
            table: writer.filter(|(_, written)| !written.value.name.text.contains('*')).map_or_else(
                || format!("{}.{}", opened.name, if is_default { table.name.clone() } else { table.to_string() }),
                |(_, written)| written.value.to_string(),
            ),
            flow: writer.map(|(flow, _)| flow.name.clone()),
            mode: state.as_ref().map(|state| state.mode.clone()).filter(|mode| !mode.is_empty()),
            place: datastores.identity_of(&opened.name, table.clone()).ok(),
            position: state.as_ref().map(|state| state.position.to_string()).unwrap_or_default(),
            slot: state.and_then(|state| Some(state.position.cdc?.name)),
            runs: store.map_or(Ok(vec![]), |store| RunHistory(&store).latest(count))?,
        })
    };
    tables.iter().map(status).collect()
}

/// Lists the tables that have state in the folder of one that a flow loads.
fn targets_beside(datastores: &Datastores, written: &Path) -> Result<Vec<TargetStatus>> {
    let opened = datastores.get(&written.datastore)?;
    let mut targets = Vec::new();
    for name in datastores.beside(written)? {
        let path = Path { name: Name { quoted: name != name.to_lowercase(), text: name }, ..written.clone() };
        let name = datastores.resolve(&path)?;
        let Some(state) = StateStore::of(datastores, &opened, &name).map_or(Ok(None), |store| store.read())? else {
            continue;
        };
        targets.push(TargetStatus {
            table: path.to_string(),
            flow: schedule::writers(datastores, &path).first().map(|(flow, _)| flow.name.clone()),
            mode: Some(state.mode),
            place: datastores.table_identity(&path).ok(),
            position: state.position.to_string(),
            slot: state.position.cdc.map(|subscribed| subscribed.name),
            runs: vec![],
        });
    }
    Ok(targets)
}

/// Lists the runs of flows whose targets could not be read, each under the name of the flow's file.
fn of_unreadable_flows(project: &Project, runs: Vec<Run>, count: usize) -> impl Iterator<Item = TargetStatus> {
    let by_flow = runs.into_iter().into_group_map_by(|run| run.flow.clone());
    by_flow.into_iter().sorted_by_key(|(name, _)| name.clone()).filter_map(move |(name, mut runs)| {
        runs.truncate(count);
        let table = project.flows.get(&name)?.file.clone();
        Some(TargetStatus { table, flow: Some(name), runs, ..TargetStatus::default() })
    })
}

/// Adds the runs that are not kept beside their targets.
fn add_journal(targets: &mut Vec<TargetStatus>, datastores: &Datastores, count: usize) {
    let project = datastores.project;
    for (table, path, runs) in history::journal(datastores) {
        if table.is_empty() {
            targets.extend(of_unreadable_flows(project, runs, count));
            continue;
        }
        let place = path.as_ref().and_then(|path| datastores.table_identity(path).ok());
        let known = targets.iter().position(|target| place.is_some() && target.place == place);
        let position = known.unwrap_or_else(|| {
            let writes = |flow: &&Flow| flow.writes.iter().any(|written| Some(&written.value) == path.as_ref());
            let writer = || schedule::writers(datastores, path.as_ref()?).first().map(|(flow, _)| *flow);
            let flow = project.flows.values().find(writes).or_else(writer).map(|flow| flow.name.clone());
            targets.push(TargetStatus { table, flow, place, ..TargetStatus::default() });
            targets.len() - 1
        });
        let all = &mut targets[position].runs;
        history::merge(all, runs);
        all.truncate(count);
    }
}

/// Names the targets of a slot that serves a pattern.
fn and_others(first: &str) -> String {
    format!("{} and others", first.trim_end_matches(" and others"))
}

/// Lists the last `count` runs of the targets of these flows, or else of all targets, even those whose flow is gone.
pub fn status(datastores: &Datastores, flows: Option<&[&Flow]>, count: usize) -> Overview {
    let mut status = Overview::default();
    let is_used = |name: &str| {
        let uses = |flow: &&Flow| {
            let written = flow.writes.iter().map(|written| written.value.clone());
            let patterns = flow.patterns.iter().map(|pattern| pattern.from.value.clone());
            written.chain(patterns).chain(reads::named(datastores.project, flow)).any(|path| path.datastore == name)
        };
        flows.is_none_or(|flows| flows.iter().any(uses))
    };
    for opened in databases_among(datastores, &is_used, &mut status.errors) {
        let mut add = || {
            let database = opened.database()?;
            // A source's user may see that there is state, and not be allowed to read it.
            let schemas = if opened.read_only { vec![] } else { database.schemas()? };
            for schema in schemas.iter().filter(|schema| datastores.is_own_schema(&opened.name, schema)) {
                status.targets.extend(targets_in(datastores, &opened, schema, count)?);
            }
            let slots = database.change_log().map_or(Ok(vec![]), |log| log.subscriptions())?;
            let slot = |(name, held_bytes)| Slot { datastore: opened.name.clone(), name, held_bytes, target: None };
            status.slots.extend(slots.into_iter().map(slot));
            Ok::<_, Error>(())
        };
        if let Err(error) = add() {
            status.errors.push(error.context(format!("datastore `{}`", opened.name)));
        }
    }
    let written = datastores.project.flows.values().flat_map(|flow| &flow.writes).map(|written| &written.value);
    let has_own_state =
        |path: &&Path| datastores.get(&path.datastore).is_ok_and(|opened| opened.store.keeps_state_by_table());
    let with_own_state = written.filter(|path| is_used(&path.datastore)).filter(has_own_state);
    for path in with_own_state.unique_by(|path| (&path.datastore, &path.schema)) {
        match targets_beside(datastores, path) {
            Ok(targets) => status.targets.extend(targets),
            Err(error) => status.errors.push(error.context(format!("datastore `{}`", path.datastore))),
        }
    }
    add_journal(&mut status.targets, datastores, count);
    for target in &mut status.targets {
        match status.slots.iter_mut().find(|slot| Some(&slot.name) == target.slot.as_ref()) {
            Some(slot) => {
                slot.target = Some(slot.target.take().map_or(target.table.clone(), |first| and_others(&first)))
            }
            None => target.slot = None,
        }
    }
    if let Some(flows) = flows {
        let is_chosen = |name: &String| flows.iter().any(|flow| flow.name == *name);
        // A table that several flows load is listed under only one of them.
        let is_theirs = |target: &TargetStatus| {
            target
                .flow
                .as_ref()
                .is_some_and(|flow| is_chosen(flow) || target.runs.iter().any(|run| is_chosen(&run.flow)))
        };
        status.targets.retain(is_theirs);
        status.slots.retain(|slot| status.targets.iter().any(|target| target.slot.as_ref() == Some(&slot.name)));
    }
    status
}
