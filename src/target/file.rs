//! A file as a target. The new version is written beside the old one, and takes its name at the end.

use std::cell::RefCell;

use arrow::array::{RecordBatch, new_null_array};

use super::interface::{LoadRequest, Target};
use super::step::{Feed, Outcome, Phase, Step, Work};
use crate::compile::TargetPlan;
use crate::error::{Error, Result};
use crate::mode::{self, Action, Effect, Pairing};
use crate::place::{Executor, Fragment, Statement};
use crate::plan::catalog::Table;
use crate::store::file::Draft;
use crate::store::{FileWriter, Writer};
use crate::value::{Column, batch};

pub struct FileTarget<'a> {
    plan: &'a TargetPlan<'a>,
    files: &'a dyn FileWriter,
    executor: &'a Executor<'a>,
    draft: RefCell<Option<Draft>>,
}

impl<'a> FileTarget<'a> {
    pub fn new(plan: &'a TargetPlan, files: &'a dyn FileWriter, executor: &'a Executor) -> Self {
        FileTarget { plan, files, executor, draft: RefCell::default() }
    }
}

impl Target for FileTarget<'_> {
    fn steps(&self, request: &LoadRequest) -> Result<Vec<Step<'_>>> {
        let mut keeps_old_rows = true;
        for change in mode::changes(self.plan.target.mode, &self.plan.load())? {
            match change.action {
                Action::Clear => keeps_old_rows = false,
                Action::Insert { rows: Pairing::New, when, .. } if when.is_empty() => {}
                _ => return Err(Error::internal("a file can only be cleared and added to")),
            }
        }
        let work = Box::new(WriteDraft { target: self, rows: request.rows.clone(), keeps_old_rows });
        Ok(vec![Step { phase: Phase::Stage, work }])
    }

    fn is_new(&self) -> bool {
        self.plan.layout.existing.is_none()
    }

    fn is_empty(&self) -> Result<bool> {
        Ok(self.plan.layout.existing.as_ref().is_none_or(|old| old.estimated_rows == Some(0)))
    }

    fn count(&self) -> Result<u64> {
        let Some(old) = &self.plan.layout.existing else { return Ok(0) };
        // A file that is about to be replaced need not be readable to its end.
        Ok(self.files.count_rows(&old.name).unwrap_or(old.estimated_rows.unwrap_or(0)))
    }

    fn table_afterwards(&self) -> Result<Table> {
        Ok(self.plan.layout.table.clone())
    }

    fn publish(&self) -> Result<()> {
        self.draft.take().map_or(Ok(()), Draft::commit)
    }
}

struct WriteDraft<'a> {
    target: &'a FileTarget<'a>,
    rows: Fragment,
    keeps_old_rows: bool,
}

impl Work for WriteDraft<'_> {
    fn statements(&self) -> Result<Vec<Statement>> {
        let note = format!("written to {}", self.target.plan.target.table.value);
        self.target.executor.statements_to_read(&self.rows, &note)
    }

    fn run(&self, _feed: &mut Feed, outcome: &mut Outcome) -> Result<()> {
        let FileTarget { plan, files, executor, .. } = self.target;
        let table = &plan.layout.table;
        executor.prepare(&plan.placement)?;
        let (mut draft, writer) = files.draft(&table.name, &table.columns, self.keeps_old_rows)?;
        let writer = arranged(writer, plan);
        outcome.add(Effect::Inserts, executor.write(&self.rows, writer, &plan.layout.columns)?);
        if !self.keeps_old_rows {
            outcome.add(Effect::Deletes, self.target.count()?);
        }
        draft.save()?;
        self.target.draft.replace(Some(draft));
        Ok(())
    }
}

/// Returns a writer that takes the layout's columns, and puts them in the file's order, with NULL for the file's others.
pub(super) fn arranged<'w>(writer: Box<dyn Writer + 'w>, plan: &TargetPlan) -> Box<dyn Writer + 'w> {
    let columns = plan.layout.table.columns.clone();
    let in_result = |column: &Column| plan.layout.columns.iter().position(|given| given.name == column.name);
    Box::new(Arranged { writer, positions: columns.iter().map(in_result).collect(), columns })
}

struct Arranged<'w> {
    writer: Box<dyn Writer + 'w>,
    positions: Vec<Option<usize>>,
    columns: Vec<Column>,
}

impl Writer for Arranged<'_> {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let array = |(position, column): (&Option<usize>, &Column)| match position {
            Some(position) => batch.column(*position).clone(),
            None => new_null_array(&batch::arrow_type(column.ty.form()), batch.num_rows()),
        };
        let arrays = self.positions.iter().zip(&self.columns).map(array).collect();
        self.writer.write(&RecordBatch::try_new(batch::schema(&self.columns), arrays)?)
    }

    fn finish(self: Box<Self>) -> Result<u64> {
        self.writer.finish()
    }
}
