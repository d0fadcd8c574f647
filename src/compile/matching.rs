//! The tables that a pattern stands for, now or once other flows have run.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use itertools::Itertools;

use super::schedule;
use crate::error::{Error, Result};
use crate::plan::catalog::{Name, Path, Table, TableKind};
use crate::project::datastores::Datastores;
use crate::project::{Flow, Pattern, TargetConfig};
use crate::state::{Run, RunHistory, StateStore};
use crate::store::StoreKind;
use crate::store::file::paths;
use crate::store::notes::{self, Topic};

/// A table that a pattern takes, and its name in the target's datastore.
pub struct Match {
    pub source: String,
    pub name: String,
    /// Set if another source's name differs from this one's only in letter case.
    has_namesake: bool,
}

fn is_same_schema(datastores: &Datastores, one: &Path, other: &Path) -> bool {
    let place = |path: &Path| datastores.table_identity(&Path { name: Name::exact("*"), ..path.clone() }).ok();
    let as_written = |path: &Path| (path.datastore.clone(), path.schema.clone());
    let is_same = |one: &Path, other: &Path| {
        as_written(one) == as_written(other) || place(one).is_some_and(|one| Some(one) == place(other))
    };
    // Under `schema_prefix`, a schema that is read takes in the environment's own of that name.
    let is_copy =
        |copy: &Path, of: &Path| datastores.prefixed(of).ok().flatten().is_some_and(|own| is_same(copy, &own));
    is_same(one, other) || is_copy(one, other) || is_copy(other, one)
}

fn present(datastores: &Datastores, pattern: &Pattern) -> Result<Vec<String>> {
    Ok(datastores.beside(&pattern.from.value)?.into_iter().filter(|name| pattern.takes(name)).collect())
}

/// What another flow will load among the sources of a pattern.
pub enum Foreseen {
    Table(String),
    /// A source further up is down, so the flow's tables are not known. It will fail, and must still be waited for.
    SourceIsDown,
}

/// Lists the sources of a pattern that other flows load, each with its flow. `visited` stops a circle of patterns.
pub fn foreseen<'a>(datastores: &Datastores<'a>, pattern: &Pattern, visited: &[&str]) -> Vec<(&'a Flow, Foreseen)> {
    let mut found = Vec::new();
    for flow in datastores.project.flows.values().filter(|flow| !visited.contains(&flow.name.as_str())) {
        let is_there = |written: &Path| is_same_schema(datastores, written, &pattern.from.value);
        let single = flow.writes.iter().map(|written| &written.value).filter(|path| !path.name.text.contains('*'));
        let taken = single.filter(|path| pattern.takes(&path.name.text) && is_there(path));
        let mut names = taken.map(|path| path.name.folded()).collect_vec();
        for other in flow.patterns.iter().filter(|other| is_there(&other.template.table.value)) {
            let Ok(sources) = present(datastores, other) else {
                found.push((flow, Foreseen::SourceIsDown));
                continue;
            };
            names.extend(sources.iter().map(|source| other.target_name(source)));
            for (_, later) in foreseen(datastores, other, &[visited, &[&flow.name]].concat()) {
                match later {
                    Foreseen::Table(source) => names.push(other.target_name(&source)),
                    Foreseen::SourceIsDown => found.push((flow, later)),
                }
            }
        }
        found.extend(names.into_iter().filter(|name| pattern.takes(name)).map(|name| (flow, Foreseen::Table(name))));
    }
    found
}

fn foreseen_tables(datastores: &Datastores, pattern: &Pattern, visited: &[&str]) -> Vec<String> {
    let name = |(_, source)| if let Foreseen::Table(name) = source { Some(name) } else { None };
    foreseen(datastores, pattern, visited).into_iter().filter_map(name).collect()
}

/// Whether the pattern loads this table. Returns `None` if it might, but its source cannot be asked.
pub fn loads(datastores: &Datastores, flow: &Flow, pattern: &Pattern, table: &Path) -> Option<bool> {
    let Some(source) = pattern.source_of(&table.name.text) else { return Some(false) };
    let is_production =
        table.schema.as_ref().is_none_or(|schema| !datastores.is_own_schema(&table.datastore, &schema.text));
    if datastores.prefixed(table).is_ok_and(|own| own.is_some()) && is_production {
        return Some(false);
    }
    if !is_same_schema(datastores, table, &pattern.template.table.value) {
        return Some(false);
    }
    let is_it = |name: &String| Name::loose(source).matches(name);
    let is_stored = |name: &String| is_table(datastores, pattern, name);
    let is_present = datastores.beside(&pattern.from.value).ok()?.iter().any(|name| is_it(name) && is_stored(name));
    Some(is_present || foreseen_tables(datastores, pattern, &[&flow.name]).iter().any(is_it))
}

/// Names the tables that the pattern's flow has loaded in the last 90 days, by their runs.
pub fn loaded_before(datastores: &Datastores, flow: &Flow, pattern: &Pattern) -> Result<Vec<String>> {
    let whole = &pattern.template.table.value;
    let opened = datastores.get(&whole.datastore)?;
    let name = datastores.resolve(whole)?;
    let Some(store) = StateStore::of(datastores, &opened, &name) else { return Ok(vec![]) };
    let is_ours = |(name, runs): &(String, Vec<Run>)| {
        pattern.source_of(name).is_some() && runs.iter().any(|run| run.flow == flow.name)
    };
    let is_single = |name: &String| flow.targets.iter().any(|target| target.table.value.name.matches(name));
    Ok(RunHistory(&store)
        .latest_of_all(1)?
        .into_iter()
        .filter(is_ours)
        .map(|(name, _)| name)
        .filter(|name| !is_single(name))
        .collect())
}

fn is_table(datastores: &Datastores, pattern: &Pattern, source: &str) -> bool {
    !datastores.table(&pattern.source_path(source)).is_ok_and(|table| table.kind == TableKind::View)
}

/// Lists the pairs of tables in the path's schema that are tied in this way.
fn ties(datastores: &Datastores, path: &Path, topic: Topic) -> Result<BTreeSet<(String, String)>> {
    let opened = datastores.get(&path.datastore)?;
    let Some(database) = opened.store.connection() else { return Ok(BTreeSet::new()) };
    let schema = datastores.schemas(path)?.into_iter().next().unwrap_or_default();
    Ok(notes::read(database, &schema, topic).into_keys().collect())
}

/// Splits the matches into the groups that the targets' foreign keys tie together. In each, parents come before the
/// tables that point to them, as far as no circle prevents it.
pub fn groups(datastores: &Datastores, pattern: &Pattern, matches: Vec<Match>) -> Result<Vec<Vec<Match>>> {
    let mut links = ties(datastores, &pattern.template.table.value, Topic::Parents)?;
    let mut waiting: BTreeMap<String, Match> = matches.into_iter().map(|found| (found.name.clone(), found)).collect();
    links.retain(|(child, parent)| child != parent && waiting.contains_key(child) && waiting.contains_key(parent));
    let parents = links.iter().cloned().into_group_map();
    let neighbours = links.into_iter().flat_map(|(child, parent)| [(child.clone(), parent.clone()), (parent, child)]);
    let neighbours = neighbours.into_group_map();
    let mut groups = Vec::new();
    while let Some(first) = waiting.keys().next().cloned() {
        let mut tied = Vec::new();
        visit(&first, &neighbours, &mut BTreeSet::new(), &mut tied);
        let mut seen = BTreeSet::new();
        let mut in_order = Vec::new();
        tied.into_iter().sorted().for_each(|name| visit(name, &parents, &mut seen, &mut in_order));
        groups.push(in_order.into_iter().filter_map(|name| waiting.remove(name)).collect());
    }
    Ok(groups)
}

/// Adds a table to `order`, after all that can be reached from it.
fn visit<'a>(
    name: &'a str,
    next: &'a HashMap<String, Vec<String>>,
    seen: &mut BTreeSet<&'a str>,
    order: &mut Vec<&'a str>,
) {
    if seen.insert(name) {
        next.get(name).into_iter().flatten().for_each(|other| visit(other, next, seen, order));
        order.push(name);
    }
}

/// Lists the tables that a pattern takes, in the order of their names. Views are still among them.
pub fn matches(datastores: &Datastores, flow: &Flow, pattern: &Pattern, looks_ahead: bool) -> Result<Vec<Match>> {
    let from = &pattern.from;
    let to = &pattern.template.table;
    let mut sources = BTreeSet::from_iter(present(datastores, pattern).map_err(|error| error.at(&from.span))?);
    if looks_ahead {
        sources.extend(foreseen_tables(datastores, pattern, &[&flow.name]));
    }
    let existing = match datastores.get(&to.value.datastore)?.store.file_writer() {
        Some(_) => vec![],
        _ => datastores.beside(&to.value).or_else(|error| if error.is_mistake() { Err(error) } else { Ok(vec![]) })?,
    };
    // A pattern must not take its own targets, or each run would copy the last one's copies.
    if is_same_schema(datastores, &from.value, &to.value) {
        sources.retain(|name| pattern.source_of(name).is_none());
    }
    if sources.is_empty() {
        return Err(Error::run(format!("no table matches {}", from.value)).without_values().at(&from.span));
    }
    let has_copy = |source: &str| existing.iter().any(|name| Name::loose(name).matches(&pattern.target_name(source)));
    for (partition, whole) in ties(datastores, &from.value, Topic::Partitions)? {
        if pattern.takes(&whole) && !has_copy(&partition) {
            sources.remove(&partition);
        }
    }
    let spellings = existing.into_iter().into_group_map_by(|name| name.to_lowercase());
    let namesakes = sources.iter().counts_by(|source| source.to_lowercase());
    let named = |source: String| {
        let name = pattern.target_name(&source);
        let has_namesake = namesakes[&source.to_lowercase()] > 1;
        let name = match spellings.get(&name.to_lowercase()).map(Vec::as_slice) {
            Some([only]) if !has_namesake => only.clone(),
            _ => name,
        };
        Match { source, name, has_namesake }
    };
    Ok(sources.into_iter().map(named).collect())
}

impl Match {
    /// Returns the target that loads this table, or `None` if the source is a view.
    pub fn target(&self, datastores: &Datastores, pattern: &Pattern, source: &Table) -> Result<Option<TargetConfig>> {
        if source.kind == TableKind::View {
            return Ok(None);
        }
        let is_keyed = !source.key.is_empty() || !pattern.template.key.is_empty() || pattern.template.sql.is_some();
        let datastore = &pattern.template.table.value.datastore;
        if self.has_namesake && !datastores.kind(datastore).is_some_and(StoreKind::tells_case_apart) {
            return Err(Error::run(format!(
                "another table's name differs from {:?} only in letter case, so `{datastore}` may take them for one",
                self.source
            ))
            .hint("leave them out of the pattern with `except`, and give each a target of its own"));
        }
        let is_file = datastores.get(datastore)?.store.file_writer().is_some();
        if is_file {
            paths::check_table_name(&self.source)?;
        }
        let target = pattern.target(&self.source, &self.name, is_keyed && !is_file);
        schedule::check_sole_writer(datastores, &target.table).map(|()| Some(target))
    }
}
