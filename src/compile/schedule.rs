//! The order of flows, from the tables that they read and write, and the mistakes that lie between flows.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use itertools::Itertools;

use super::{matching, reads};
use crate::error::{Error, Result};
use crate::plan::catalog::{Name, Path};
use crate::project::datastores::Datastores;
use crate::project::{Flow, Placed, Project};

pub struct Scheduled<'a> {
    pub flow: &'a Flow,
    /// The selected flows that must run first.
    pub after: BTreeMap<&'a str, Awaited>,
    pub mistakes: Vec<Error>,
}

/// Why a flow waits for another. If only a pattern reads the other's tables, each of its own waits by itself.
#[derive(Default)]
pub struct Awaited {
    /// The tables that must have loaded.
    pub tables: Vec<Path>,
    /// Set if all of the other flow must succeed, as `needs` or a job says.
    pub is_whole: bool,
    /// Unset if only a test reads the table, or its name was only found in the text of a definition.
    is_sure: bool,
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

type Writer<'a> = (&'a Flow, &'a Placed<Path>);

/// Lists the writers of a table. With `unsure`, a pattern whose source cannot be asked may count as one.
fn writers_of<'a>(datastores: &Datastores<'a>, table: &Path, unsure: bool) -> Vec<Writer<'a>> {
    let is_same = same_as(datastores, table);
    let mut sure = Vec::new();
    let mut possible = Vec::new();
    for (flow, written) in all_writes(datastores.project) {
        let pattern = flow.patterns.iter().find(|pattern| pattern.template.table.span.range == written.span.range);
        match pattern
            .map_or_else(|| Some(is_same(&written.value)), |pattern| matching::loads(datastores, flow, pattern, table))
        {
            Some(loads) => sure.extend(loads.then_some((flow, written))),
            None => possible.extend(pattern.map(|pattern| (flow, written, pattern))),
        }
    }
    if !unsure || !sure.is_empty() || possible.is_empty() {
        return sure;
    }
    // A table that is there already is a pattern's only if the pattern has loaded it before.
    let is_there = datastores.table(table).is_ok();
    let may_load = |flow, pattern| {
        let before = matching::loaded_before(datastores, flow, pattern);
        !is_there || before.map_or(true, |names| names.is_empty() || names.iter().any(|name| table.name.matches(name)))
    };
    possible
        .into_iter()
        .filter(|(flow, _, pattern)| may_load(flow, pattern))
        .map(|(flow, written, _)| (flow, written))
        .collect()
}

/// Lists the flows that load this table, each with its own name or pattern for it.
pub fn writers<'a>(datastores: &Datastores<'a>, table: &Path) -> Vec<Writer<'a>> {
    writers_of(datastores, table, true)
}

/// Returns the flows that load what this one reads, each with the tables that it is waited for.
fn upstream<'a>(datastores: &Datastores<'a>, flow: &Flow) -> BTreeMap<&'a str, Awaited> {
    let named = reads::named(datastores.project, flow);
    let shown = named.iter().flat_map(|path| reads::shown_by(datastores, path)).collect_vec();
    let sure = named.into_iter().chain(shown).map(|path| (path, true));
    let mut flows = BTreeMap::<&str, Awaited>::new();
    // A test may well look at a table that is made from its own, so it gives way in a circle.
    let unsure = reads::behind_definitions(datastores, flow).into_iter().chain(reads::tested(datastores.project, flow));
    for (path, is_sure) in sure.chain(unsure.map(|path| (path, false))) {
        let path = datastores.as_loaded_here(&path);
        for (writer, _) in writers(datastores, &path) {
            let awaited = flows.entry(&writer.name).or_default();
            awaited.tables.push(path.clone());
            awaited.is_sure |= is_sure;
        }
    }
    for (writer, _) in flow.patterns.iter().flat_map(|pattern| matching::foreseen(datastores, pattern, &[&flow.name])) {
        flows.entry(&writer.name).or_default().is_sure = true;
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
            "in this `mode`, only one target may load a table: combine their rows with `union all` in one target, or use `upsert` or `append`"
        }
        false if writers.iter().filter(|(flow, _)| flow.file == ours.span.file.path).count() > 1 => {
            "a flow can load a table only once: combine the rows with `union all`"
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
        let mut after = if selected.len() > 1 { upstream(datastores, flow) } else { BTreeMap::new() };
        let jobs = ordered_jobs.iter().filter(|job| job.contains(&flow.name.as_str()));
        after.retain(|other, _| !jobs.clone().any(|job| job.contains(other)));
        let earlier = jobs.flat_map(|job| job.iter().copied().take_while(|member| *member != flow.name));
        let needed = earlier.chain(flow.needs.iter().map(|needed| needed.value.as_str()));
        after.extend(needed.map(|other| (other, Awaited { tables: vec![], is_whole: true, is_sure: true })));
        after.retain(|other, _| *other != flow.name && selected.iter().any(|flow| flow.name == *other));
        (flow.name.as_str(), Scheduled { flow, after, mistakes: rival_writers(datastores, flow) })
    };
    let mut waiting: BTreeMap<&str, Scheduled> = selected.iter().map(schedule).collect();
    let mut order = Vec::new();
    while !waiting.is_empty() {
        let is_ready = |scheduled: &&Scheduled| scheduled.after.keys().all(|other| !waiting.contains_key(other));
        match waiting.values().find(is_ready).map(|ready| ready.flow.name.as_str()) {
            Some(ready) => order.extend(waiting.remove(ready)),
            None => break_circle(&mut waiting),
        }
    }
    order
}

/// Takes a link that is only a guess out of one circle. If there is none, its flows get a mistake in place of their order.
fn break_circle<'a>(waiting: &mut BTreeMap<&'a str, Scheduled<'a>>) {
    let mut path: Vec<&str> = waiting.keys().take(1).copied().collect();
    let start = loop {
        let awaited =
            path.last().and_then(|last| waiting[last].after.keys().find(|other| waiting.contains_key(*other)));
        let next = awaited.copied().unwrap_or(path[0]);
        match path.iter().position(|name| *name == next) {
            Some(start) => break start,
            None => path.push(next),
        }
    };
    let circle = &path[start..];
    let links = circle.iter().zip(circle.iter().cycle().skip(1));
    if let Some((flow, other)) =
        links.into_iter().find(|(flow, other)| waiting[*flow].after.get(*other).is_some_and(|awaited| !awaited.is_sure))
    {
        waiting.get_mut(flow).into_iter().for_each(|scheduled| _ = scheduled.after.remove(other));
        return;
    }
    let chain = circle.iter().chain(&circle[..1]).map(|name| format!("`{name}`")).join(" waits for ");
    let error = Error::project(format!("flows wait for one another: {chain}"));
    let error = error.at(&waiting[circle[0]].flow.span).hint("give their order in a job with `in_order`");
    for (_, scheduled) in waiting.iter_mut().filter(|(name, _)| circle.contains(name)) {
        scheduled.after.retain(|other, _| !circle.contains(other));
        scheduled.mistakes.push(error.clone());
    }
}
