//! Finds the tables whose new files give a target its new rows. Any other table is only looked up in, and read whole.

use std::collections::HashMap;
use std::sync::Arc;

use itertools::Itertools;

use super::FileTable;
use crate::error::{Error, Result};
use crate::plan::catalog::Table;
use crate::plan::{ColumnId, JoinKind, Node, Plan, SetOperator, SharedStep, facts};
use crate::project::datastores::Datastores;
use crate::project::{Delta, TargetConfig};

/// These tables are all in one folder, and there is at least one.
pub struct FedTables(pub Vec<FileTable>);

struct Search<'a> {
    datastores: &'a Datastores<'a>,
    steps: HashMap<ColumnId, Result<Vec<FileTable>>>,
}

fn without_repeats(tables: impl IntoIterator<Item = FileTable>) -> Vec<FileTable> {
    tables.into_iter().unique_by(FileTable::to_string).sorted_by_key(FileTable::to_string).collect()
}

impl Search<'_> {
    fn tables_of(&mut self, plan: &Plan) -> Result<Vec<FileTable>> {
        match &plan.node {
            Node::Scan { table, .. } => Ok(Vec::from_iter(FileTable::of(self.datastores, table))),
            Node::Shared { step, .. } => {
                if !self.steps.contains_key(&step.id) {
                    let found = self.tables_of(&step.plan);
                    self.steps.insert(step.id, found);
                }
                self.steps[&step.id].clone()
            }
            Node::Set { operator: SetOperator::Union, inputs, .. } => self.of_union(inputs),
            Node::Join { kind: JoinKind::Inner | JoinKind::Full, left, right, .. } => self.of_join(left, right),
            _ => plan.inputs().first().map_or(Ok(vec![]), |first| self.tables_of(first)),
        }
    }

    fn of_union(&mut self, inputs: &[Plan]) -> Result<Vec<FileTable>> {
        let parts: Vec<_> = inputs.iter().map(|input| self.tables_of(input)).try_collect()?;
        if !parts.iter().map(Vec::is_empty).all_equal() {
            return Err(Error::project(
                "a part of the union reads no file, so its rows would come again with each one",
            )
            .hint("load that part with a flow of its own"));
        }
        Ok(without_repeats(parts.concat()))
    }

    fn of_join(&mut self, left: &Plan, right: &Plan) -> Result<Vec<FileTable>> {
        let sides = [self.tables_of(left)?, self.tables_of(right)?];
        let rank = |side: &Vec<FileTable>| (side.iter().any(FileTable::gets_arrivals), !side.is_empty());
        sides.into_iter().max_set_by_key(rank).into_iter().dedup().exactly_one().map_err(|both| {
            Error::project(format!(
                "{} are joined, and their files need not arrive together",
                both.flatten().join(" and ")
            ))
            .hint("read one of them in a `left join` or a lookup, which takes all its files; or load each into a table")
        })
    }
}

impl FedTables {
    /// Returns `None` if the target does not follow files. It does with `delta: files`, or if it reads an archived table.
    pub fn of(target: &TargetConfig, result: &Plan, datastores: &Datastores) -> Result<Option<FedTables>> {
        let read = without_repeats(result.tables().into_iter().filter_map(|table| FileTable::of(datastores, table)));
        let span = match &target.delta {
            Delta::Files(written) if !written.is_default() || read.iter().any(FileTable::gets_arrivals) => {
                &written.span
            }
            _ if read.iter().any(|table| table.is_archived) => &target.table.span,
            _ => return Ok(None),
        };
        let fed = Search { datastores, steps: HashMap::new() }.tables_of(result).map_err(|error| error.at(span))?;
        let has_arrivals = fed.iter().any(FileTable::gets_arrivals);
        let is_misplaced = |table: &&FileTable| {
            !fed.contains(table) && (table.is_archived || fed.is_empty() || table.gets_arrivals() && !has_arrivals)
        };
        let (message, hint) = match read.iter().find(is_misplaced) {
            Some(table) => (
                format!("{table} is only looked up in, so its new files give no new rows"),
                "read it first in FROM, or load it into a table of its own",
            ),
            None if fed.is_empty() => ("`delta: files` needs a source that is a file".into(), "use another `delta`"),
            None if !fed.iter().map(|table| &table.opened.name).all_equal() => (
                format!("a target follows the files of one folder, and {} are in several", fed.iter().join(" and ")),
                "give each a flow of its own, with the same target",
            ),
            None => return Ok(Some(FedTables(fed))),
        };
        Err(Error::project(message).at(span).hint(hint))
    }

    pub fn find(&self, table: &Table) -> Option<&FileTable> {
        self.0.iter().find(|fed| fed.is(table))
    }

    /// Whether the plan's column holds the `file_column` of these tables as it is.
    pub fn is_file_column(&self, plan: &Plan, position: usize) -> bool {
        facts::makers(plan, position).into_iter().all(|(maker, at)| match &maker.node {
            Node::Scan { table, columns, .. } => self.find(table).is_some_and(|fed| {
                let name = table.columns.get(columns[at]).map(|column| &column.name);
                name.is_some() && fed.options.file_column.as_ref() == name
            }),
            Node::Aggregate { input, groups, sets: None, .. } => {
                let grouped = groups.get(at).and_then(|group| input.position(group.column()?));
                grouped.is_some_and(|position| self.is_file_column(input, position))
            }
            _ => false,
        })
    }

    /// Has each scan of these tables read the files of the version that `narrow` gives.
    pub fn narrow(&self, plan: &mut Plan, narrow: &dyn Fn(&Table) -> Result<Table>) -> Result<()> {
        self.narrow_within(plan, narrow, &mut HashMap::new())
    }

    fn narrow_within(
        &self,
        plan: &mut Plan,
        narrow: &dyn Fn(&Table) -> Result<Table>,
        done: &mut HashMap<ColumnId, Arc<SharedStep>>,
    ) -> Result<()> {
        let mut errors = Vec::new();
        plan.walk_mut(&mut |operator| match &mut operator.node {
            Node::Scan { table, .. } if self.find(table).is_some() => match narrow(table) {
                Ok(narrowed) => *table = Arc::new(narrowed),
                Err(error) => errors.push(error),
            },
            Node::Shared { step, .. } => {
                if !done.contains_key(&step.id) {
                    let mut plan = step.plan.clone();
                    errors.extend(self.narrow_within(&mut plan, narrow, done).err());
                    done.insert(step.id, Arc::new(SharedStep { id: step.id, name: step.name.clone(), plan }));
                }
                *step = done[&step.id].clone();
            }
            _ => {}
        });
        Error::all(errors)
    }
}
