//! Narrows a target's result to the files that it has not loaded.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use itertools::Itertools;

use super::loaded::StoredTarget;
use super::{FedTables, FileTable, LoadedList};
use crate::compile::layout::Layout;
use crate::compile::{Planner, schedule, target};
use crate::delta::{FileRequest, NewFiles, has_loaded};
use crate::error::{Error, Result};
use crate::plan::catalog::{Path, Table};
use crate::plan::{Node, Plan};
use crate::project::{Delta, Flow, Mode, TargetConfig};
use crate::store::file::Located;
use crate::value::Column;

/// What the rest of a plan must know of a target that follows files.
pub struct Arrivals {
    /// The table's column for each row's file, with the files whose earlier rows must go.
    pub resent: Option<(Column, Vec<String>)>,
    pub warning: Option<Error>,
}

/// `--full` reads every file again, unless that would repeat rows.
fn rereads(planner: &Planner, target: &TargetConfig) -> bool {
    planner.options.full && target.mode != Mode::Append
}

/// Describes a flow's tables by their unread files alone, so that no loaded file is opened to find the columns' types.
pub struct UnreadTables<'a> {
    planner: &'a Planner<'a>,
    targets: Vec<(&'a TargetConfig, Vec<FileTable>)>,
    /// A table that the flow names twice has the same files both times.
    described: RefCell<HashMap<String, Option<Arc<Table>>>>,
}

impl<'a> UnreadTables<'a> {
    pub fn new(planner: &'a Planner<'a>, flow: &Flow, targets: &[&'a TargetConfig]) -> Self {
        let with_tables = |target: &&'a TargetConfig| (*target, FileTable::read_by(planner.datastores, flow, target));
        UnreadTables { planner, targets: targets.iter().map(with_tables).collect(), described: RefCell::default() }
    }

    /// Returns `None` if some target may need all of the table's files.
    pub fn describe(&self, path: &Path) -> Result<Option<Arc<Table>>> {
        let table = FileTable::at(self.planner.datastores, path);
        let Some(table) = table.filter(FileTable::gets_arrivals) else { return Ok(None) };
        if let Some(known) = self.described.borrow().get(&table.to_string()) {
            return Ok(known.clone());
        }
        self.planner.name_file(path)?;
        let described = self.by_unread_files(&table)?;
        self.described.borrow_mut().insert(table.to_string(), described.clone());
        Ok(described)
    }

    fn by_unread_files(&self, table: &FileTable) -> Result<Option<Arc<Table>>> {
        let datastores = self.planner.datastores;
        let mut lists = Vec::new();
        for (target, tables) in self.targets.iter().filter(|(_, tables)| tables.contains(table)) {
            let follows = table.is_archived || matches!(target.delta, Delta::Files(_));
            let is_only_one = tables.iter().all(|other| other == table || !other.gets_arrivals());
            let path = &target.table.value;
            if !follows || !is_only_one || rereads(self.planner, target) || FileTable::at(datastores, path).is_some() {
                return Ok(None);
            }
            let found =
                target::find(datastores, &datastores.get(&path.datastore)?, datastores.resolve(path)?, target.mode)?;
            let stored = StoredTarget { target, existing: found.existing.as_deref(), state: found.state.as_ref() };
            lists.push(LoadedList::in_force(self.planner, &table.opened.name, &stored)?.unwrap_or_default());
        }
        let folder = table.folder()?;
        let all = folder.locate(&table.name)?;
        let mut unread = Vec::new();
        for file in &all {
            let loaded: Vec<bool> = lists.iter().map(|list| has_loaded(&list.files, file)).try_collect()?;
            unread.extend(loaded.contains(&false).then(|| file.clone()));
        }
        let Some(newest) = all.into_iter().max_by_key(Located::modified).filter(|_| !lists.is_empty()) else {
            return Ok(None);
        };
        let described = match unread.is_empty() {
            true => folder.narrowed(&folder.describe_by(&table.name, vec![newest])?, |_| false)?,
            false => folder.describe_by(&table.name, unread)?,
        };
        Ok(Some(Arc::new(Table { datastore: table.opened.name.clone(), ..described })))
    }
}

pub struct ArrivalRequest<'a, 'p> {
    pub planner: &'a Planner<'p>,
    pub target: &'a TargetConfig,
    pub fed: FedTables,
    pub layout: &'a Layout,
    /// How many of the result's columns are loaded.
    pub loaded: usize,
}

impl ArrivalRequest<'_, '_> {
    /// Finds the new files, and has `result` read no others.
    pub fn narrow(&self, result: &mut Plan) -> Result<(NewFiles, Arrivals)> {
        let ArrivalRequest { planner, target, fed, layout, .. } = self;
        let first = fed.0.first().ok_or_else(|| Error::internal("no table of files"))?;
        let folder = first.folder()?;
        let position = (0..self.loaded).find(|position| fed.is_file_column(result, *position));
        let file_column = position.map(|position| &layout.columns[position]).filter(|column| column.ty.is_text());
        // Without `delta: files`, an archived table takes a changed file for a new one.
        let appends = target.mode == Mode::Append && matches!(target.delta, Delta::Files(_));
        let replaces_resent = appends && fed.0.iter().any(|table| table.options.replaces_resent);
        if replaces_resent && file_column.is_none() {
            return Err(Error::project(
                "`resent: replace` finds a file's rows by its `file_column`, which is not loaded",
            )
            .hint("keep that column in the result as it is, from each table of files"));
        }
        let existing = layout.renaming.as_ref().map(|renaming| &*renaming.stored).or(layout.existing.as_deref());
        let stored = StoredTarget { target, existing, state: layout.state.as_ref() };
        let list = LoadedList::in_force(planner, &first.opened.name, &stored)?;
        let named_by_rows = if list.is_none() && appends { self.named_by_rows(file_column)? } else { BTreeSet::new() };
        let LoadedList { files: mut loaded, of_other_folders } = list.unwrap_or_default();
        if file_column.is_some_and(|column| layout.added.contains(column)) {
            loaded.values_mut().for_each(|file| file.has_named_rows = false);
        }
        let scanned = result.tables().into_iter().filter(|table| fed.find(table).is_some());
        let files: Vec<_> = scanned.map(|table| folder.files_of(table)).flatten_ok().try_collect()?;
        let new = NewFiles::find(FileRequest {
            datastore: first.opened.name.clone(),
            files: files.into_iter().unique_by(|file| file.shown.clone()).collect(),
            in_folder: fed.0.iter().map(|table| folder.locate(&table.name)).flatten_ok().try_collect()?,
            loaded,
            of_other_folders,
            named_by_rows,
            names_rows: file_column.is_some(),
            appends,
            replaces_resent,
            rereads: rereads(planner, target),
            changes_table: layout.changes_table(),
        })?;
        let unread: BTreeSet<&str> = new.unread.iter().map(|file| file.shown.as_str()).collect();
        fed.narrow(result, &|table| folder.narrowed(table, |file| unread.contains(file.shown.as_str())))?;
        let resent = file_column.filter(|_| !new.resent.is_empty()).map(|column| (column.clone(), new.resent.clone()));
        let warning = self.partial_groups(result).filter(|_| position.is_none());
        Ok((new, Arrivals { resent, warning }))
    }

    /// Finds the files that a table without a list has rows of. If its rows do not tell, none is appended unasked.
    fn named_by_rows(&self, file_column: Option<&Column>) -> Result<BTreeSet<String>> {
        let ArrivalRequest { planner, target, layout, .. } = self;
        let datastores = planner.datastores;
        let can_be_read = datastores.project.dialect_override.is_none() && layout.renaming.is_none();
        let Some(table) = layout.existing.as_ref().filter(|_| can_be_read) else { return Ok(BTreeSet::new()) };
        if let Some(position) = file_column.and_then(|column| table.column_for(&column.name)) {
            let rows = table.scan();
            let name = rows.fields[position].clone();
            let names = rows.filter([name.expr().present()]).select(&[name]).distinct();
            let names = crate::place::rows_in(datastores, &table.datastore, names)?.concat();
            return names.iter().map(|name| Ok(name.text()?.to_owned())).collect();
        }
        let path = &target.table.value;
        let is_shared = || layout.state.is_some() && schedule::writers(datastores, path).len() > 1;
        if planner.options.full || is_shared() {
            return Ok(BTreeSet::new());
        }
        Err(Error::run(format!("{path} has rows, and no list of the files that they came from"))
            .without_values()
            .hint("take the files that it has loaded out of the folder, and run once with --full to append the others"))
    }

    fn partial_groups(&self, result: &Plan) -> Option<Error> {
        let groups_files = |operator: &Plan| {
            matches!(operator.node, Node::Aggregate { .. })
                && operator.tables().iter().any(|table| self.fed.find(table).is_some())
        };
        let warning = Error::project("the flow groups rows, and a run sees only those of its new files")
            .at(&self.target.table.span)
            .hint("group by the `file_column` too, or load the rows as they are and group them in a second flow");
        result.operators().into_iter().any(groups_files).then_some(warning)
    }
}
