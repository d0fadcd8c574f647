//! Warnings for the readers of a table or a column that downflow once loaded, and that no flow loads any more.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::{Planner, TargetPlan, reads, schedule};
use crate::error::Error;
use crate::plan::Node;
use crate::plan::catalog::{Name, Path};
use crate::project::Flow;
use crate::state::{RunHistory, State, StateStore};

impl<'a> Planner<'a> {
    /// Nothing that fails here stops a flow, since its user may not be allowed to read the state.
    pub(super) fn abandoned_inputs(&'a self, flow: &'a Flow, targets: &[TargetPlan]) -> Vec<Error> {
        let named = reads::named(self.datastores.project, flow)
            .into_iter()
            .map(|path| self.datastores.as_loaded_here(&path))
            .filter(|path| self.may_be_loaded(path))
            .collect_vec();
        let shown = named.iter().flat_map(|path| reads::shown_by(self.datastores, path)).collect_vec();
        let shown = shown.iter().map(|path| self.datastores.as_loaded_here(path)).collect_vec();
        let warnings = named.iter().chain(&shown).flat_map(|path| self.warnings_for(path, flow, targets)).flatten();
        let at = flow.targets.first().map_or(&flow.span, |target| &target.from.span);
        warnings.map(|warning| warning.at(at)).collect()
    }

    /// A database in which this project loads nothing may well be loaded by another project.
    fn may_be_loaded(&self, path: &Path) -> bool {
        let database = |name: &str| self.datastores.get(name).ok().map(|opened| opened.place.database.clone());
        let project = self.datastores.project;
        let loaded = project.flows.values().flat_map(|flow| &flow.writes).map(|written| &written.value.datastore);
        let is_alike = |name: &&String| self.datastores.kind(name) == self.datastores.kind(&path.datastore);
        self.datastores.get(&path.datastore).is_ok_and(|opened| !opened.read_only)
            && loaded.unique().filter(is_alike).any(|name| {
                *name == path.datastore || self.datastores.is_open(name) && database(name) == database(&path.datastore)
            })
    }

    fn warnings_for(&'a self, path: &Path, reader: &Flow, targets: &[TargetPlan]) -> Option<Vec<Error>> {
        let datastores = self.datastores;
        let opened = datastores.get(&path.datastore).ok()?;
        let name = datastores.resolve(path).ok()?;
        let store = StateStore::of(datastores, &opened, &name)?;
        if !store.has_ledgers().ok()? {
            return None;
        }
        let state = store.read().ok()?;
        match schedule::writers(datastores, path)[..] {
            [] => {
                let runs = RunHistory(&store).latest(usize::MAX).ok()?;
                let was_loaded = state.is_some() || runs.iter().any(|run| run.error.is_none());
                let warning = Error::project(format!("`{}` reads {path}, which no flow loads any more", reader.name)).hint(format!(
                    "read the table that took its place; if it is meant to stay as it is, run `downflow reset {path}`"
                ));
                was_loaded.then(|| vec![warning])
            }
            [(writer, _)] if writer.name != reader.name => {
                let state = state?;
                let loaded = self.loaded_columns(writer, path, &state);
                let left = columns_read(targets, &path.datastore, &name).into_iter();
                let left = left.filter(|column| state.columns.contains(column) && !loaded.contains(column));
                let warning = |column| {
                    Error::project(format!(
                        "`{}` reads the column `{column}` of {path}, which `{}` no longer loads",
                        reader.name, writer.name
                    ))
                    .hint("read the column that took its place, or drop this one from the table")
                };
                Some(left.map(warning).collect())
            }
            _ => None,
        }
    }

    /// Names the columns that the writer will have loaded by the time its reader runs.
    fn loaded_columns(&'a self, writer: &'a Flow, path: &Path, state: &State) -> BTreeSet<String> {
        let plan = self.plan_ahead(writer).and_then(Result::ok);
        let is_it = |target: &&TargetPlan| Name::loose(&path.name.text).matches(&target.layout.table.name.name);
        match plan.as_ref().and_then(|plan| plan.targets.iter().filter(is_it).exactly_one().ok()) {
            Some(target) => target.columns().iter().map(|column| column.name.clone()).collect(),
            None => state.columns.iter().filter(|column| state.has_just_filled(column)).cloned().collect(),
        }
    }
}

fn columns_read(targets: &[TargetPlan], datastore: &str, name: &crate::plan::catalog::TableName) -> BTreeSet<String> {
    let operators = targets.iter().flat_map(|target| target.result.operators());
    let scans = operators.filter(
        |plan| matches!(&plan.node, Node::Scan { table, .. } if table.datastore == datastore && table.name == *name),
    );
    scans.flat_map(|scan| &scan.fields).map(|field| field.column.name.clone()).collect()
}
