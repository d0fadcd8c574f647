//! A file as a target in mode `changes`. The whole result is read, and held against the checksums of the current rows.

use std::cell::{Cell, RefCell};

use arrow::array::RecordBatch;
use itertools::Itertools;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128_with_seed};

use super::file::arranged;
use super::interface::{LoadRequest, Target};
use super::step::{Feed, Outcome, Phase, Step, Work};
use crate::compile::{TargetPlan, alter};
use crate::delta::{decode_key, encode_key, missing_key, repeated_key};
use crate::error::{Error, Result};
use crate::mode::Effect;
use crate::place::{Executor, Fragment, Placement, Statement};
use crate::plan::catalog::Table;
use crate::plan::rules;
use crate::report::Counts;
use crate::store::file::{CurrentRows, Draft, Files, Seen};
use crate::store::{FileWriter, PlanReader, Writer};
use crate::value::batch::{BatchBuilder, Cells};
use crate::value::{Column, Value, order, text};

pub struct FileChanges<'a> {
    plan: &'a TargetPlan<'a>,
    files: &'a Files,
    executor: &'a Executor<'a>,
    /// The number of current rows, once the result has been read.
    rows: Cell<u64>,
    /// What `publish` commits. There is nothing if the file stays as it is.
    finished: RefCell<Option<(CurrentRows, Draft)>>,
}

impl<'a> FileChanges<'a> {
    pub fn new(plan: &'a TargetPlan, files: &'a Files, executor: &'a Executor) -> Self {
        FileChanges { plan, files, executor, rows: Cell::new(0), finished: RefCell::default() }
    }
}

impl FileChanges<'_> {
    /// Counts the changes that a load of `rows` would write, and then those rows. Nothing is written.
    pub fn foresee(&self, rows: &Placement) -> Result<(Counts, u64)> {
        let FileChanges { plan, files, executor, .. } = self;
        let digester = Digester::new(plan);
        let work = WriteChanges { target: self, rows: rows.root.clone(), moment: 0 };
        let mut current = files.copy_of_current_rows(&plan.layout.table.name, digester.described_key(), work.moment)?;
        if current.is_new && !self.is_new() {
            work.restore(&digester, &mut current)?;
        }
        executor.prepare(rows)?;
        let mut outcome = Outcome::default();
        let mut discard = |_| Ok(());
        let changes = &mut BatchBuilder::new(&plan.layout.columns, &mut discard);
        let sifter = Sifter { digester: &digester, current: &current, changes, outcome: &mut outcome, rows: 0 };
        let count = executor.write(&work.rows, Box::new(sifter), plan.columns())?;
        Ok((outcome.counts(), count))
    }
}

impl Target for FileChanges<'_> {
    fn steps(&self, request: &LoadRequest) -> Result<Vec<Step<'_>>> {
        let work = Box::new(WriteChanges { target: self, rows: request.rows.clone(), moment: request.moment });
        Ok(vec![Step { phase: Phase::Stage, work }])
    }

    fn is_new(&self) -> bool {
        self.plan.layout.existing.is_none()
    }

    fn is_empty(&self) -> Result<bool> {
        Ok(self.rows.get() == 0)
    }

    fn count(&self) -> Result<u64> {
        Ok(self.rows.get())
    }

    fn table_afterwards(&self) -> Result<Table> {
        Ok(self.plan.layout.table.clone())
    }

    fn publish(&self) -> Result<()> {
        self.finished.take().map_or(Ok(()), |(current, draft)| current.commit(draft))
    }
}

/// Finds the keys and checksums of rows that start with the loaded columns.
struct Digester<'a> {
    plan: &'a TargetPlan<'a>,
    key_columns: Vec<Column>,
    /// Each compared column's position, with a seed that is made of its name.
    compared: Vec<(usize, u64)>,
}

impl<'a> Digester<'a> {
    fn new(plan: &'a TargetPlan) -> Self {
        let compared = (0..plan.loaded).filter(|position| !plan.load_times.contains(position));
        let seeded = |position: usize| (position, xxh3_64(plan.columns()[position].name.to_lowercase().as_bytes()));
        Digester { plan, key_columns: plan.key_columns(), compared: compared.map(seeded).collect() }
    }

    fn described_key(&self) -> String {
        let described = |column: &Column| format!("{} {}", column.name.to_lowercase(), alter::family(&column.ty));
        format!("({})", self.key_columns.iter().map(described).join(", "))
    }

    /// Hands over each row's number in the batch, its key and its checksum.
    fn each_row(&self, batch: &RecordBatch, mut take: impl FnMut(usize, &[u8], u128) -> Result<()>) -> Result<()> {
        let cells = Cells::of(batch)?;
        let key_batch = batch.project(&self.plan.key)?;
        let key_cells = Cells::of(&key_batch)?;
        let mut key = Vec::new();
        for row in 0..batch.num_rows() {
            if !encode_key(&key_cells, row, &self.key_columns, &mut key)? {
                return Err(missing_key(
                    &self.key_columns,
                    &key_cells.iter().map(|cells| cells.get(row)).collect_vec(),
                ));
            }
            take(row, &key, self.checksum(&cells, row)?)?;
        }
        Ok(())
    }

    /// Neither the order of the columns counts, nor a new one that is NULL, nor a decimal's trailing zeros.
    fn checksum(&self, cells: &[Cells], row: usize) -> Result<u128> {
        self.compared.iter().try_fold(0u128, |sum, (position, seed)| {
            let ty = &self.plan.columns()[*position].ty;
            let value = match cells[*position].get(row) {
                Value::Null => return Ok(sum),
                number if ty.is_number() => order::canonical(&number, &ty.unbounded())?,
                other => other,
            };
            Ok(sum.wrapping_add(xxh3_128_with_seed(text::format(&value, ty)?.as_bytes(), *seed)))
        })
    }
}

/// Takes the result's rows, and passes on those that have changed.
struct Sifter<'a, 'b> {
    digester: &'a Digester<'a>,
    current: &'a CurrentRows,
    changes: &'a mut BatchBuilder<'b>,
    outcome: &'a mut Outcome,
    rows: u64,
}

fn push_change(changes: &mut BatchBuilder, mut values: Vec<Value>, operation: &'static str, run: i64) -> Result<()> {
    values.extend([operation.into(), run.into()]);
    changes.push_row(&values)
}

impl Writer for Sifter<'_, '_> {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let cells = Cells::of(batch)?;
        let key_columns = &self.digester.key_columns;
        self.rows += batch.num_rows() as u64;
        self.digester.each_row(batch, |row, key, checksum| {
            let (operation, effect) = match self.current.see(key, checksum)? {
                Seen::Same => return Ok(()),
                Seen::Again => return Err(repeated_key(key_columns, &decode_key(key, key_columns)?)),
                Seen::New => ("I", Effect::Inserts),
                Seen::Changed => ("U", Effect::Updates),
            };
            self.outcome.add(effect, 1);
            push_change(self.changes, cells.iter().map(|cells| cells.get(row)).collect(), operation, self.current.run)
        })
    }

    fn finish(self: Box<Self>) -> Result<u64> {
        let Digester { plan, key_columns, .. } = self.digester;
        self.current.take_gone(|key| {
            let mut values = vec![Value::Null; plan.loaded];
            plan.key.iter().zip(decode_key(key, key_columns)?).for_each(|(position, part)| values[*position] = part);
            self.outcome.add(Effect::Deletes, 1);
            push_change(self.changes, values, "D", self.current.run)
        })?;
        self.changes.flush().map(|()| self.rows)
    }
}

struct WriteChanges<'a> {
    target: &'a FileChanges<'a>,
    rows: Fragment,
    moment: i64,
}

impl WriteChanges<'_> {
    /// Finds the current rows again from the changes that the file holds, so that none is written a second time.
    fn restore(&self, digester: &Digester, current: &mut CurrentRows) -> Result<()> {
        let FileChanges { plan, files, .. } = self.target;
        let file = plan.layout.table.scan();
        let field = |column: &Column| file.fields.iter().find(|field| field.column.name == column.name).cloned();
        let fields = plan.layout.columns.iter().filter_map(field).collect_vec();
        files.read(&rules::simplify(file.select(&fields)), &mut |batch| {
            let [.., operations, runs] = &Cells::of(&batch)?[..] else { return Err(Error::internal("no changes")) };
            digester.each_row(&batch, |row, key, checksum| {
                let is_deleted = operations.get(row) == "D".into();
                current.restore(key, (!is_deleted).then_some(checksum), runs.get(row).int().unwrap_or(0))
            })
        })
    }
}

impl Work for WriteChanges<'_> {
    fn statements(&self) -> Result<Vec<Statement>> {
        let note = format!("compared by checksum, and the changes written to {}", self.target.plan.target.table.value);
        self.target.executor.statements_to_read(&self.rows, &note)
    }

    fn run(&self, _feed: &mut Feed, outcome: &mut Outcome) -> Result<()> {
        let FileChanges { plan, files, executor, .. } = self.target;
        let table = &plan.layout.table;
        let digester = Digester::new(plan);
        let mut current = files.current_rows(&table.name, digester.described_key(), self.moment)?;
        if current.is_new && !self.target.is_new() {
            self.restore(&digester, &mut current)?;
        }
        executor.prepare(&plan.placement)?;
        let (mut draft, writer) = files.draft(&table.name, &table.columns, true)?;
        let mut writer = arranged(writer, plan);
        let mut write = |batch| writer.write(&batch);
        let changes = &mut BatchBuilder::new(&plan.layout.columns, &mut write);
        let sifter = Box::new(Sifter { digester: &digester, current: &current, changes, outcome, rows: 0 });
        self.target.rows.set(executor.write(&self.rows, sifter, plan.columns())?);
        if writer.finish()? > 0 || self.target.is_new() || current.is_new {
            current.save(&mut draft)?;
            self.target.finished.replace(Some((current, draft)));
        }
        Ok(())
    }
}
