//! The order of flows, from the tables that they read and write, and the mistakes that lie between flows.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::matching;
use crate::error::{Error, Result};
use crate::plan::bind::path_of;
use crate::plan::catalog::{Name, Path, TableName};
use crate::plan::parse::SqlText;
use crate::project::datastores::Datastores;
use crate::project::{Flow, Placed, Project, Variable};

pub struct Scheduled<'a> {
    pub flow: &'a Flow,
    /// The selected flows that must succeed first.
    pub after: BTreeSet<&'a str>,
    pub mistakes: Vec<Error>,
}

fn is_file(datastores: &Datastores, path: &Path) -> bool {
    datastores.kind(&path.datastore).is_some_and(|kind| kind.has_tables_option())
}

/// Returns a test for being the table `read`. It connects only if the names may match, and compares them if it cannot.
fn same_as(datastores: &Datastores, read: &Path) -> impl Fn(&Path) -> bool {
    let name = Name::loose(&read.name.text);
    let reads_file = is_file(datastores, read);
    let place = OnceCell::new();
    move |written| {
        let may_be = name.matches(&written.name.text) || reads_file && is_file(datastores, written);
        may_be
            && match (place.get_or_init(|| datastores.table_identity(read)), datastores.table_identity(written)) {
                (Ok(read), Ok(written)) => read.covers(&written),
                _ => read == written,
            }
    }
}

fn all_writes(project: &Project) -> impl Iterator<Item = (&Flow, &Placed<Path>)> {
    project.flows.values().flat_map(|flow| flow.writes.iter().map(move |written| (flow, written)))
}

/// Lists the writers of a table. With `unsure`, a pattern whose source cannot be asked counts as one.
fn writers_of<'a>(datastores: &Datastores<'a>, table: &Path, unsure: bool) -> Vec<(&'a Flow, &'a Placed<Path>)> {
    let is_same = same_as(datastores, table);
    let loads = |(flow, written): &(&Flow, &Placed<Path>)| {
        let pattern = flow.patterns.iter().find(|pattern| pattern.template.table.span.range == written.span.range);
        let Some(pattern) = pattern else { return is_same(&written.value) };
        matching::loads(datastores, flow, pattern, table).unwrap_or(unsure)
    };
    all_writes(datastores.project).filter(loads).collect()
}

/// Lists the flows that load this table, each with its own name or pattern for it.
pub fn writers<'a>(datastores: &Datastores<'a>, table: &Path) -> Vec<(&'a Flow, &'a Placed<Path>)> {
    writers_of(datastores, table, true)
}

/// Lists the tables that a flow names, also through variables and functions.
pub fn reads(project: &Project, flow: &Flow) -> Vec<Path> {
    let known = project.datastores.keys().cloned().collect_vec();
    // Each query has its default datastore, the datastores that it can name, and how many steps it can read.
    let mut queries: Vec<(&SqlText, Option<&str>, &[String], usize)> = Vec::new();
    for (position, step) in flow.steps.iter().enumerate() {
        let own = |sql| (sql, flow.datastore.as_deref(), &known[..], position);
        queries.push(step.native.as_deref().map_or(own(&step.sql), |native| (&step.sql, Some(native), &[], 0)));
        queries.extend(step.transform.iter().flat_map(|transform| transform.texts()).map(own));
    }
    let variables = project.variables.iter().filter_map(|(name, variable)| {
        if let Ok(Variable::Query(sql)) = variable { Some((format!("${name}"), sql)) } else { None }
    });
    let functions =
        project.functions.iter().filter_map(|(name, function)| Some((name.clone(), &function.as_ref().ok()?.sql)));
    let mut unused = variables.chain(functions).collect_vec();
    let mentions = |sql: &SqlText, name: &str| sql.text.to_lowercase().contains(&name.to_lowercase());
    while let Some(used) = unused.iter().position(|(name, _)| queries.iter().any(|(sql, ..)| mentions(sql, name))) {
        queries.push((unused.remove(used).1, flow.datastore.as_deref(), &known, usize::MAX));
    }
    let is_step = |parts: &[Name], before: usize| matches!(parts, [only] if flow.steps.iter().take(before).any(|step| only.matches(&step.name)));
    let in_queries = queries.iter().flat_map(|(sql, default, known, steps)| {
        let names = sql.table_names().into_iter().filter(move |parts| !is_step(parts, *steps));
        names.filter_map(|parts| path_of(&parts, known, *default).ok())
    });
    let sources = flow.targets.iter().flat_map(|target| target.sources());
    let tables = sources.filter(|parts| !is_step(parts, usize::MAX));
    let in_targets = tables.filter_map(|parts| path_of(parts, &known, flow.datastore.as_deref()).ok());
    in_queries.chain(in_targets).unique().collect()
}

/// Lists the tables behind a view or a partitioned table.
fn tables_behind(datastores: &Datastores, path: &Path) -> Vec<TableName> {
    let table = (!is_file(datastores, path)).then(|| datastores.table(path).ok()).flatten();
    table.map(|table| table.shows.clone()).unwrap_or_default()
}

fn upstream<'a>(datastores: &Datastores<'a>, flow: &Flow) -> BTreeSet<&'a str> {
    let mut flows = BTreeSet::new();
    for path in reads(datastores.project, flow) {
        flows.extend(writers(datastores, &path).into_iter().map(|(writer, _)| writer.name.as_str()));
        for hidden in tables_behind(datastores, &path) {
            let schema = hidden.schema.map(Name::exact);
            let name = Name::exact(hidden.name);
            let hidden = Path { datastore: path.datastore.clone(), schema, name };
            flows.extend(writers(datastores, &hidden).into_iter().map(|(writer, _)| writer.name.as_str()));
        }
    }
    for pattern in &flow.patterns {
        let sources = matching::foreseen(datastores, pattern, &[&flow.name]);
        flows.extend(sources.into_iter().map(|(writer, _)| writer.name.as_str()));
    }
    flows
}

/// Fails if another target loads the same table, and their modes do not allow that.
pub fn check_sole_writer(datastores: &Datastores, ours: &Placed<Path>) -> Result<()> {
    let owns = |(flow, written): &(&Flow, &Placed<Path>)| {
        let mut targets = flow.targets.iter().chain(flow.patterns.iter().map(|pattern| &pattern.template));
        targets.any(|target| target.table.span.range == written.span.range && target.mode.owns_table())
    };
    let writers = writers_of(datastores, &ours.value, false);
    let [_, .., (_, last)] = writers[..] else { return Ok(()) };
    let is_pattern = |written: &Placed<Path>| written.value.name.text.contains('*');
    let flows = writers.iter().map(|(flow, written)| format!("`{}` ({})", flow.name, written.span)).join(" and ");
    let table = if is_pattern(last) { &ours.value } else { &last.value };
    let hint = match writers.iter().any(owns) {
        true if writers.iter().any(|(_, written)| is_pattern(written)) => "leave it out of the pattern with `except`",
        true => {
            "in this `mode` a table has one writer: join their rows with `union all` in one target, or use `upsert` or `append`"
        }
        false if writers.iter().filter(|(flow, _)| flow.file == ours.span.file.path).count() > 1 => {
            "a flow loads a table once: join the rows with `union all`"
        }
        false => return Ok(()),
    };
    Err(Error::project(format!("{table} is loaded by both {flows}")).at(&last.span).hint(hint))
}

/// Returns an error for each table of the flow that has a rival. A pattern's tables are checked once they are known.
fn rival_writers(datastores: &Datastores, flow: &Flow) -> Vec<Error> {
    let single = flow.writes.iter().filter(|written| !written.value.name.text.contains('*'));
    single.filter_map(|written| check_sole_writer(datastores, written).err()).collect()
}

/// Puts the selected flows in order, each after those that it needs.
pub fn order<'a>(datastores: &Datastores<'a>, selected: &[&'a Flow]) -> Vec<Scheduled<'a>> {
    let jobs = datastores.project.jobs.values().filter(|job| job.in_order);
    let ordered_jobs = jobs.map(|job| job.flows.iter().map(|member| member.value.as_str()).collect_vec()).collect_vec();
    let schedule = |flow: &&'a Flow| {
        let mut after = if selected.len() > 1 { upstream(datastores, flow) } else { BTreeSet::new() };
        let jobs = ordered_jobs.iter().filter(|job| job.contains(&flow.name.as_str()));
        after.retain(|other| !jobs.clone().any(|job| job.contains(other)));
        after.extend(jobs.flat_map(|job| job.iter().take_while(|member| **member != flow.name)));
        after.retain(|other| *other != flow.name && selected.iter().any(|flow| flow.name == *other));
        (flow.name.as_str(), Scheduled { flow, after, mistakes: rival_writers(datastores, flow) })
    };
    let mut waiting: BTreeMap<&str, Scheduled> = selected.iter().map(schedule).collect();
    let mut order = Vec::new();
    while !waiting.is_empty() {
        let is_ready = |scheduled: &&Scheduled| scheduled.after.iter().all(|other| !waiting.contains_key(other));
        match waiting.values().find(is_ready).map(|ready| ready.flow.name.as_str()) {
            Some(ready) => order.extend(waiting.remove(ready)),
            None => break_circle(&mut waiting),
        }
    }
    order
}

/// Gives the flows of one circle a mistake, in place of their order.
fn break_circle(waiting: &mut BTreeMap<&str, Scheduled>) {
    let mut path: Vec<&str> = waiting.keys().take(1).copied().collect();
    let start = loop {
        let awaited =
            path.last().and_then(|last| waiting[last].after.iter().find(|other| waiting.contains_key(*other)));
        let next = awaited.copied().unwrap_or(path[0]);
        match path.iter().position(|name| *name == next) {
            Some(start) => break start,
            None => path.push(next),
        }
    };
    let circle = &path[start..];
    let chain = circle.iter().chain(&circle[..1]).map(|name| format!("`{name}`")).join(" waits for ");
    let error = Error::project(format!("flows wait for one another: {chain}"));
    let error = error.at(&waiting[circle[0]].flow.span).hint("give their order in a job with `in_order`");
    for (_, scheduled) in waiting.iter_mut().filter(|(name, _)| circle.contains(name)) {
        scheduled.after.retain(|other| !circle.contains(other));
        scheduled.mistakes.push(error.clone());
    }
}
