//! Loads a file. The new version is written beside the old one, and takes its name at the end.

use arrow::array::{RecordBatch, new_null_array};
use itertools::Itertools;

use super::guard::{self, Loss};
use super::layout::{Found, Layout};
use super::target::TargetPlan;
use super::{Counts, Options};
use crate::error::{Error, Result};
use crate::place::Executor;
use crate::plan::catalog::{Table, TableKind};

use crate::project::{Mode, Target};
use crate::store::Writer;
use crate::store::file::{Draft, Files};
use crate::value::{Column, batch};

/// Rows are appended under the file's own columns, by name.
pub fn layout(target: &Target, found: Found, wanted: &[Column]) -> Result<Layout> {
    if let Some(name) = wanted.iter().map(|column| &column.name).duplicates().next() {
        return Err(Error::project(format!("the result has two columns named `{name}`"))
            .hint("give one another name with `as`, or leave it out"));
    }
    let bare = wanted.iter().map(|column| Column::new(&column.name, column.ty.clone())).collect();
    let mut layout = Layout::exactly(found.existing.clone(), &found.datastore, found.name, bare);
    if let Some(file) = found.existing.filter(|_| target.mode == Mode::Append) {
        layout.table = Table::clone(&file);
        for column in &mut layout.columns {
            match file.column_for(&column.name) {
                Some(position) if file.kind == TableKind::Untyped => {
                    column.name.clone_from(&file.columns[position].name);
                    layout.table.columns[position] = column.clone();
                }
                Some(position) => *column = file.columns[position].clone(),
                None => layout.table.columns.push(column.clone()),
            }
        }
    }
    Ok(layout)
}

pub fn load(plan: &TargetPlan, files: &Files, executor: &Executor, options: Options) -> Result<(Draft, Counts)> {
    let (table, appends) = (&plan.layout.table, plan.target.mode == Mode::Append);
    executor.prepare(&plan.placement)?;
    let (draft, writer) = files.draft(&table.name, &table.columns, appends)?;
    let positions = table
        .columns
        .iter()
        .map(|column| plan.layout.columns.iter().position(|given| given.name == column.name))
        .collect();
    let inserted = executor.write(
        &plan.placement.root,
        Box::new(Arranged { writer, positions, columns: table.columns.clone() }),
        &plan.layout.columns,
    )?;
    let deleted = plan.layout.existing.as_ref().and_then(|old| old.estimated_rows).filter(|_| !appends).unwrap_or(0);
    if !options.allow_deletes {
        guard::check_loss(
            plan.target,
            Loss {
                rows: deleted.saturating_sub(inserted),
                leaves_nothing: &|| Ok(inserted == 0),
                rows_before: &|| Ok(deleted),
            },
        )?;
    }
    draft.save()?;
    Ok((draft, Counts { inserted, updated: 0, deleted }))
}

/// Puts the result's columns in the file's order, with NULL for those that it lacks.
struct Arranged {
    writer: Box<dyn Writer>,
    positions: Vec<Option<usize>>,
    columns: Vec<Column>,
}

impl Writer for Arranged {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let array = |(position, column): (&Option<usize>, &Column)| {
            position.map_or_else(
                || new_null_array(&batch::arrow_type(column.ty.form()), batch.num_rows()),
                |position| batch.column(position).clone(),
            )
        };
        self.writer.write(&RecordBatch::try_new(
            batch::schema(&self.columns),
            self.positions.iter().zip(&self.columns).map(array).collect(),
        )?)
    }

    fn finish(self: Box<Self>) -> Result<u64> {
        self.writer.finish()
    }
}
