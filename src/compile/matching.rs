//! The tables that a pattern stands for, now or once other flows have run.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::schedule;
use crate::error::{Error, Result};
use crate::plan::catalog::{Name, Path, Table, TableKind};
use crate::project::datastores::Datastores;
use crate::project::{Flow, Pattern, TargetConfig};
use crate::store::StoreKind;
use crate::store::file::paths;

/// A table that a pattern takes, and its name in the target's datastore.
pub struct Match {
    pub source: String,
    pub name: String,
    /// Another source's name differs from its own only in letter case.
    has_namesake: bool,
}

fn is_same_schema(datastores: &Datastores, one: &Path, other: &Path) -> bool {
    let place = |path: &Path| datastores.table_identity(&Path { name: Name::exact("*"), ..path.clone() }).ok();
    let as_written = |path: &Path| (path.datastore.clone(), path.schema.clone());
    as_written(one) == as_written(other) || place(one).is_some_and(|one| Some(one) == place(other))
}

fn present(datastores: &Datastores, pattern: &Pattern) -> Result<Vec<String>> {
    Ok(datastores.beside(&pattern.from.value)?.into_iter().filter(|name| pattern.takes(name)).collect())
}

/// The sources of a pattern that other flows load, each with its flow. `visited` stops a circle of patterns.
pub fn foreseen<'a>(datastores: &Datastores<'a>, pattern: &Pattern, visited: &[&str]) -> Vec<(&'a Flow, String)> {
    let mut found = Vec::new();
    for flow in datastores.project.flows.values().filter(|flow| !visited.contains(&flow.name.as_str())) {
        let is_there = |written: &Path| is_same_schema(datastores, written, &pattern.from.value);
        let single = flow.writes.iter().map(|written| &written.value).filter(|path| !path.name.text.contains('*'));
        let mut names = single
            .filter(|path| pattern.takes(&path.name.text) && is_there(path))
            .map(|path| path.name.folded())
            .collect_vec();
        for other in flow.patterns.iter().filter(|other| is_there(&other.template.table.value)) {
            let later =
                foreseen(datastores, other, &[visited, &[&flow.name]].concat()).into_iter().map(|(_, name)| name);
            match present(datastores, other) {
                Ok(sources) => names.extend(sources.into_iter().chain(later).map(|source| other.target_name(&source))),
                // Its source is down, so it will fail, and must still be waited for.
                Err(_) => found.push((flow, String::new())),
            }
        }
        found.extend(names.into_iter().filter(|name| pattern.takes(name)).map(|name| (flow, name)));
    }
    found
}

/// Whether the pattern loads this table. `None` if it would, but its source cannot be asked whether it has one.
pub fn loads(datastores: &Datastores, flow: &Flow, pattern: &Pattern, table: &Path) -> Option<bool> {
    let Some(source) = pattern.source_of(&table.name.text) else { return Some(false) };
    if !is_same_schema(datastores, table, &pattern.template.table.value) {
        return Some(false);
    }
    let is_it = |name: &String| Name::loose(source).matches(name);
    let is_stored = |name: &String| is_table(datastores, pattern, name);
    let is_present = datastores.beside(&pattern.from.value).ok()?.iter().any(|name| is_it(name) && is_stored(name));
    Some(is_present || foreseen(datastores, pattern, &[&flow.name]).iter().any(|(_, name)| is_it(name)))
}

fn is_table(datastores: &Datastores, pattern: &Pattern, source: &str) -> bool {
    !datastores.table(&pattern.source_path(source)).is_ok_and(|table| table.kind == TableKind::View)
}

/// In the order of their names. Views are still among them.
pub fn matches(datastores: &Datastores, flow: &Flow, pattern: &Pattern, looks_ahead: bool) -> Result<Vec<Match>> {
    let from = &pattern.from;
    let to = &pattern.template.table;
    let mut sources: BTreeSet<String> =
        present(datastores, pattern).map_err(|error| error.at(&from.span))?.into_iter().collect();
    if looks_ahead {
        let later = foreseen(datastores, pattern, &[&flow.name]).into_iter().map(|(_, name)| name);
        sources.extend(later.filter(|name| !name.is_empty()));
    }
    let existing = match datastores.get(&to.value.datastore)?.store.file_writer() {
        Some(_) => vec![],
        _ => datastores.beside(&to.value).or_else(|error| if error.is_mistake() { Err(error) } else { Ok(vec![]) })?,
    };
    // Or else each run would copy the last one's copies.
    if is_same_schema(datastores, &from.value, &to.value) {
        sources.retain(|name| pattern.source_of(name).is_none());
    }
    if sources.is_empty() {
        return Err(Error::run(format!("no table matches {}", from.value)).at(&from.span));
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
    /// `None` for a view.
    pub fn target(&self, datastores: &Datastores, pattern: &Pattern, source: &Table) -> Result<Option<TargetConfig>> {
        if source.kind == TableKind::View {
            return Ok(None);
        }
        let is_keyed = !source.key.is_empty() || !pattern.template.key.is_empty();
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
