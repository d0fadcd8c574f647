//! Looks after what loads leave behind: lists it, drops it, and prunes log tables.

use std::collections::BTreeSet;
use std::rc::Rc;

use itertools::Itertools;
use serde::Serialize;

use super::mode::changes;
use super::runs::{RUNS, Run};
use super::state::{STATE, State};
use crate::delta::{DIGESTS, Progress, signatures_name, subscription_name};
use crate::error::{Error, Result};
use crate::plan::bind::path_of;
use crate::plan::catalog::{Name, Path, Table, TableName};
use crate::project::Delta;
use crate::project::datastores::{Datastores, Opened};
use crate::sql::statement;
use crate::store::Access;
use crate::store::changes::Capture;

const RUNS_SHOWN: usize = 5;

#[derive(Serialize)]
pub struct TargetStatus {
    pub table: String,
    /// `None` where no flow loads it any more.
    pub flow: Option<String>,
    pub mode: Option<String>,
    pub position: String,
    pub slot: Option<String>,
    pub runs: Vec<Run>,
}

#[derive(Serialize)]
pub struct Slot {
    pub datastore: String,
    pub name: String,
    pub held_bytes: u64,
    pub target: Option<String>,
}

#[derive(Default, Serialize)]
pub struct Status {
    pub targets: Vec<TargetStatus>,
    pub slots: Vec<Slot>,
    pub errors: Vec<Error>,
}

/// One datastore for each database, with a writable one before a read-only one.
fn databases(datastores: &Datastores, errors: &mut Vec<Error>) -> Vec<Rc<Opened>> {
    let is_loaded = |name: &String| {
        datastores.project.flows.values().flat_map(|flow| &flow.writes).any(|written| written.value.datastore == *name)
    };
    let names = datastores.project.datastores.keys().sorted_by_key(|name| !is_loaded(name));
    let opened = names
        .filter_map(|name| datastores.get(name).map_err(|error| errors.push(error)).ok())
        .filter(|opened| opened.store.database().is_some());
    opened.sorted_by_key(|opened| opened.read_only).unique_by(|opened| opened.place.database.clone()).collect()
}

fn targets_in(datastores: &Datastores, opened: &Opened, schema: &str) -> Result<Vec<TargetStatus>> {
    let (database, name) =
        (opened.database()?, |name: &str| TableName { schema: Some(schema.into()), name: name.into() });
    let (has_state, has_runs) =
        (datastores.has_table(opened, &name(STATE.name))?, datastores.has_table(opened, &name(RUNS.name))?);
    let mut tables = BTreeSet::new();
    for ledger in [has_state.then_some(&STATE), has_runs.then_some(&RUNS)].into_iter().flatten() {
        tables.extend(ledger.of(database, &name("")).targets()?);
    }
    let status = |table: &String| {
        let table = name(table);
        let state = if has_state { State::read(database, &table)? } else { None };
        let path =
            Path { datastore: opened.name.clone(), schema: Some(Name::exact(schema)), name: Name::exact(&table.name) };
        let writer = super::schedule::writers(datastores, &path).into_iter().next();
        let is_default =
            opened.schema.iter().chain(&database.default_schemas()).next().is_some_and(|default| default == schema);
        Ok(TargetStatus {
            table: writer.filter(|(_, written)| !written.value.name.text.contains('*')).map_or_else(
                || format!("{}.{}", opened.name, if is_default { table.name.clone() } else { table.to_string() }),
                |(_, written)| written.value.to_string(),
            ),
            flow: writer.map(|(flow, _)| flow.name.clone()),
            mode: state.as_ref().map(|state| state.mode.clone()),
            position: state.as_ref().map(|state| state.position.to_string()).unwrap_or_default(),
            slot: state.and_then(|state| Some(state.position.cdc?.name)),
            runs: if has_runs { Run::latest(database, &table, RUNS_SHOWN)? } else { vec![] },
        })
    };
    tables.iter().map(status).collect()
}

pub fn status(datastores: &Datastores) -> Status {
    let mut status = Status::default();
    for opened in databases(datastores, &mut status.errors) {
        let mut add = || {
            let database = opened.database()?;
            // A source's user may see that there is state, and not be allowed to read it.
            for schema in &if opened.read_only { vec![] } else { database.schemas()? } {
                status.targets.extend(targets_in(datastores, &opened, schema)?);
            }
            let slots = database.change_log().map_or(Ok(vec![]), |log| log.subscriptions())?;
            status.slots.extend(slots.into_iter().map(|(name, held_bytes)| Slot {
                datastore: opened.name.clone(),
                name,
                held_bytes,
                target: None,
            }));
            Ok::<_, Error>(())
        };
        if let Err(error) = add() {
            status.errors.push(error.context(format!("datastore `{}`", opened.name)));
        }
    }
    for target in &mut status.targets {
        let slot = status.slots.iter_mut().find(|slot| Some(&slot.name) == target.slot.as_ref());
        match slot {
            Some(slot) => slot.target = Some(target.table.clone()),
            None => target.slot = None,
        }
    }
    status
}

/// Says what was dropped.
pub fn reset(datastores: &Datastores, path: &Path) -> Result<Vec<String>> {
    let (opened, name) = (datastores.get(&path.datastore)?, datastores.resolve(path)?);
    let (database, mut dropped) = (opened.database()?, Vec::new());
    opened.check_writable("reset a target there")?;
    if let Some(absence) = database.absence() {
        return Err(absence);
    }
    database.lock(&datastores.whereabouts(path)?.table.to_string())?;
    let state = if datastores.has_table(&opened, &STATE.beside(&name))? { State::read(database, &name)? } else { None };
    let subscribed = state.as_ref().and_then(|state| state.position.cdc.as_ref());
    if let Some(source) =
        subscribed.filter(|subscribed| datastores.project.datastores.contains_key(&subscribed.datastore))
    {
        datastores.get(&source.datastore)?;
    }
    // A first run that failed has left a slot, and no state that names it.
    let slots = subscribed
        .map(|subscribed| subscribed.name.clone())
        .into_iter()
        .chain(subscription_name(database, &name).ok())
        .unique()
        .collect_vec();
    for (source, slot) in
        databases(datastores, &mut vec![]).iter().filter(|source| !source.read_only).cartesian_product(&slots)
    {
        if source.database()?.change_log().map_or(Ok(false), |log| log.unsubscribe(slot))? {
            dropped.push(format!("the replication slot {slot} in {}", source.name));
        }
    }
    if state.is_none() && dropped.is_empty() {
        datastores.table(path)?;
    }
    crate::place::relay::drop_leftovers(datastores, &opened, &name)?;
    database.begin(Access::Load, &[])?;
    for ledger in [&STATE, &DIGESTS, &RUNS] {
        if datastores.has_table(&opened, &ledger.beside(&name))? {
            ledger.of(database, &name).delete(None)?;
        }
    }
    for table in [changes::current_name(&name), signatures_name(&name)] {
        if datastores.has_table(&opened, &table)? {
            database.execute(&format!("DROP TABLE {}", database.dialect().qualified(&table)))?;
        }
    }
    database.commit()?;
    Ok(state.map(|_| format!("the state of {path}")).into_iter().chain(dropped).collect())
}

/// The statements that make `log` a log of the keys that change in `table`. With `install`, they are run.
pub fn capture(datastores: &Datastores, table: &Path, log: &Path, install: bool) -> Result<Vec<String>> {
    let (opened, source) = (datastores.get(&table.datastore)?, datastores.table(table)?);
    let database = opened.database()?;
    if datastores.get(&log.datastore)?.place.database != opened.place.database {
        return Err(Error::project(format!("a trigger on {table} cannot write to {log}"))
            .hint("put the log table in the same database"));
    }
    if source.key.is_empty() {
        return Err(
            Error::project(format!("{table} has no primary key to log")).hint("give it one, or use `delta: hash`")
        );
    }
    let log_table = Capture::log_of(&source, datastores.resolve(log)?);
    let is_a_log = |old: &Table| {
        log_table
            .columns
            .iter()
            .map(|column| column.name.as_str())
            .chain([crate::store::changes::SEQUENCE])
            .all(|name| old.column_for(name).is_some())
    };
    if datastores.describe(&log.datastore, &log_table.name)?.is_some_and(|old| !is_a_log(&old)) {
        return Err(Error::project(format!("{log} exists, and is not a log of {table}")).hint("choose another name"));
    }
    let statements = database.capture(&Capture { dialect: database.dialect(), table: &source, log: &log_table });
    if statements.is_empty() {
        let error = Error::project(format!("downflow cannot write triggers for `{}`", opened.name));
        return Err(error.hint("write them in the database itself, or use `delta: hash`"));
    }
    if install {
        opened.check_writable("install triggers there")?;
        database.lock(&log_table.name.to_string())?;
        database.begin(Access::Load, &[])?;
        statements.iter().try_for_each(|sql| database.run_script(sql))?;
        database.commit()?;
    }
    Ok(statements)
}

/// Deletes the entries that every target of this project has loaded, and gives their number and those targets.
pub fn prune(datastores: &Datastores, log: &Path) -> Result<(u64, Vec<String>)> {
    let (opened, table, project) = (datastores.get(&log.datastore)?, datastores.table(log)?, datastores.project);
    opened.check_writable("prune a log there")?;
    let (database, known, place) =
        (opened.database()?, project.datastores.keys().cloned().collect_vec(), datastores.whereabouts(log)?);
    let (mut conditions, mut readers) = (Vec::new(), Vec::new());
    for flow in project.flows.values() {
        // A flow with a mistake may be a reader.
        Error::all(flow.mistakes.clone())?;
        for target in &flow.targets {
            let Delta::LogTable { log: named, sequence, .. } = &target.delta else { continue };
            let is_it = |path: &Path| datastores.whereabouts(path).map(|other| other == place);
            let is_step = matches!(&named.value[..], [only] if flow.steps.iter().any(|step| only.matches(&step.name)));
            let paths = if is_step {
                super::schedule::reads(project, flow)
            } else {
                vec![path_of(&named.value, &known, flow.datastore.as_deref())?]
            };
            if !paths.iter().map(is_it).process_results(|mut found| found.any(|found| found))? {
                continue;
            }
            if is_step {
                return Err(Error::project(format!(
                    "{} reads its log through a step, so downflow cannot tell which entries it has loaded",
                    target.table.value
                ))
                .at(&named.span)
                .hint("delete old entries yourself"));
            }
            let (reader, column) =
                (datastores.get(&target.table.value.datastore)?, &table.columns[sequence.position_in(&table.columns)?]);
            let state =
                super::target::find(datastores, &reader, datastores.resolve(&target.table.value)?, target.mode)?.state;
            conditions.push(loaded(
                &statement::names(database.dialect(), std::slice::from_ref(column)),
                state.and_then(|state| state.position.log_table).unwrap_or_default(),
            ));
            readers.push(target.table.value.to_string());
        }
    }
    if readers.is_empty() {
        return Err(Error::project(format!("no target of this project has {log} as its `log_table`")));
    }
    Ok((
        database.execute(&format!(
            "DELETE FROM {} WHERE {}",
            database.dialect().table(&table),
            conditions.join(" AND ")
        ))?,
        readers,
    ))
}

/// The entries from `Progress::first_needed` on stay, so that the next run sees that it has missed none.
fn loaded(sequence: &str, progress: Progress) -> String {
    let gaps = progress.gaps.chunks(progress.gaps.len().div_ceil(200).max(1));
    let outside = gaps.map(|gaps| {
        format!("{sequence} NOT BETWEEN {} AND {}", gaps[0].first.max(-i64::MAX), gaps[gaps.len() - 1].last)
    });
    [progress.first_needed().map_or("1 = 0".into(), |first| format!("{sequence} < {first}"))]
        .into_iter()
        .chain(outside)
        .join(" AND ")
}
