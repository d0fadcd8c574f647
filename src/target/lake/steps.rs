//! The steps of a load into a Delta table.

use arrow::array::RecordBatch;
use itertools::Itertools;

use super::load::{LakeTarget, Tables};
use super::lower::{Lowering, address};
use super::rewrite;
use super::working::{Reach, WorkingTable, unbounded};
use crate::compile::UnknownMember;
use crate::error::{Error, Result};
use crate::mode::{Action, Change, Condition, Effect, KeyInOtherScope, NewRows, Pairing, Receiver};
use crate::place::{Fragment, Statement};
use crate::plan::catalog::Table;
use crate::plan::{Comparison, Expr, Field, Origin, Plan, SetOperator, rules};
use crate::store::lake::column_for;
use crate::store::{PlanReader, Writer};
use crate::target::file::arranged;
use crate::target::sql::checks::{self, RowSearch};
use crate::target::step::{Feed, Outcome, Work};
use crate::value::Column;
use crate::value::batch::Consumer;

pub enum LakeAction {
    /// Reads the source into the engine, whole or for the changed keys.
    Stage { rows: Fragment, is_by_key: bool },
    /// Reads the source straight into new files, since no old row must be looked at.
    Load(Fragment),
    /// Makes the mode's changes, and writes the files for them.
    Write { changes: Vec<Change>, is_by_key: bool },
    /// Looks for a repeated or NULL key in the rows that `Load` has written.
    CheckKey,
}

pub struct LakeWork<'a> {
    pub target: &'a LakeTarget<'a>,
    pub action: LakeAction,
}

/// Counts the rows that it hands on.
struct Forward<'a>(Consumer<'a>, u64);

impl Writer for Forward<'_> {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.1 += batch.num_rows() as u64;
        (self.0)(batch.clone())
    }

    fn finish(self: Box<Self>) -> Result<u64> {
        Ok(self.1)
    }
}

impl Work for LakeWork<'_> {
    fn statements(&self) -> Result<Vec<Statement>> {
        let LakeTarget { plan, executor, .. } = self.target;
        let table = &plan.target.table.value;
        let compared = format!("downflow rewrites the files of {table} that have changed rows");
        match &self.action {
            LakeAction::Load(rows) => executor.statements_to_read(rows, &format!("written to new files of {table}")),
            LakeAction::Stage { rows, is_by_key: false } => executor.statements_to_read(rows, &compared),
            LakeAction::Stage { rows, is_by_key: true } => {
                let note = format!("for the changed keys only; {compared}");
                executor.statements_to_read(&executor.by_any_key(rows, &plan.key)?, &note)
            }
            LakeAction::Write { .. } | LakeAction::CheckKey => Ok(vec![]),
        }
    }

    fn run(&self, feed: &mut Feed, outcome: &mut Outcome) -> Result<()> {
        let target = self.target;
        match &self.action {
            LakeAction::Stage { rows, .. } => outcome.rows_staged = target.stage(rows, feed)?,
            LakeAction::Load(rows) => outcome.add(Effect::Inserts, target.load(rows, feed)?),
            LakeAction::Write { changes, is_by_key } => target.write(changes, *is_by_key, outcome)?,
            LakeAction::CheckKey => target.check_loaded_key()?,
        }
        Ok(())
    }
}

impl LakeTarget<'_> {
    /// Returns the result's columns as they are staged: the target's, and then those that only steer the mode.
    pub(super) fn staged_columns(&self) -> Vec<Column> {
        let steering = self.plan.placement.root.plan.columns().into_iter().skip(self.plan.loaded);
        self.plan.columns().iter().cloned().chain(steering.map(|column| column_for(&column))).collect()
    }

    fn staged(&self) -> Table {
        Table { key: self.plan.key.clone(), ..Table::held("new rows".into(), unbounded(&self.staged_columns())) }
    }

    fn staged_keys(&self) -> Table {
        Table::held("changed keys".into(), unbounded(&self.plan.key_columns()))
    }

    fn check(&self, searches: impl IntoIterator<Item = RowSearch>) -> Result<()> {
        searches.into_iter().try_for_each(|search| search.run_in(&self.engine))
    }

    fn stage(&self, source: &Fragment, feed: &mut Feed) -> Result<u64> {
        let LakeTarget { plan, executor, engine, .. } = self;
        let columns = self.staged_columns();
        let staged = self.staged();
        let mut writer = engine.writer(&staged)?;
        let mut stage = |rows: &Fragment| executor.add_to(rows, &mut *writer, &columns, feed.tap);
        let key = plan.result_key();
        match &mut feed.keys {
            Some(keys) => {
                let mut chunks = |take: &mut dyn FnMut(_) -> _| keys.for_each_chunk(&key, take);
                executor.for_rows_of_keys(&plan.placement, source, &plan.key, &mut chunks, &mut stage)?;
                keys.write(&key, engine.writer(&self.staged_keys())?, &plan.key_columns())?;
            }
            None => executor.prepare(&plan.placement).and_then(|()| stage(source))?,
        }
        writer.finish()
    }

    fn load(&self, source: &Fragment, feed: &mut Feed) -> Result<u64> {
        let LakeTarget { plan, executor, .. } = self;
        executor.prepare(&plan.placement)?;
        let mut rows = 0;
        let files = self.draft()?.data.clone();
        rewrite::write_rows(files.writer(), |consumer| {
            let mut writer = arranged(Box::new(Forward(consumer, 0)), plan);
            executor.add_to(source, &mut *writer, plan.columns(), feed.tap)?;
            writer.finish().map(|count| rows = count)
        })?;
        self.rows_loaded.set(rows);
        Ok(rows)
    }

    fn check_loaded_key(&self) -> Result<()> {
        let files = self.draft()?.data.files();
        let loaded = WorkingTable::new(&self.engine, "loaded rows", &self.plan.key_columns(), &files)?;
        let rows = loaded.scan(Reach::All);
        let table =
            rows.tables().pop().map(|table| Table { key: (0..self.plan.key.len()).collect(), ..Table::clone(table) });
        self.check(table.as_ref().and_then(checks::key))
    }

    fn check_staged(&self, tables: &Tables) -> Result<()> {
        let plan = self.plan;
        let rows = self.staged();
        self.check(checks::key(&rows).filter(|_| !plan.key_is_sure))?;
        self.check(plan.shape.operation.map(|position| checks::operations(&rows, position)))?;
        self.check(plan.managed.member.as_ref().map(|member| checks::member_key(&rows, member)))?;
        if plan.key_in_other_scope == KeyInOtherScope::IsRefused {
            let table = &tables.current.table;
            let others = plan.managed.outside_scope_in(table, tables.current.scan(Reach::Near));
            self.check([checks::key_outside_scope(&rows, table, others)])?;
        }
        Ok(())
    }

    /// Inserts the unknown member if it is missing, and otherwise corrects its values.
    fn keep_member(&self, member: &UnknownMember, tables: &mut Tables) -> Result<()> {
        let table = &mut tables.current;
        let given = |column: &Column| {
            let is_it = |(position, _): &&(usize, _)| self.plan.layout.columns[*position].name == column.name;
            member.values.iter().find(is_it).map(|(_, value)| Expr::literal(value.clone(), column.ty.clone()))
        };
        let stored = table.scan(Reach::All);
        let is_member = self.plan.managed.is_member_in(&table.table, &stored.fields);
        let stored = stored.filter([is_member]);
        let columns = &stored.fields[..table.columns().len()];
        let item = |field: &Field, otherwise: Expr| (field.renewed(), given(&field.column).unwrap_or(otherwise));
        if self.rows_of(stored.clone().limit(1))?.is_empty() {
            let values = columns.iter().map(|field| item(field, Expr::null(field.column.ty.clone())));
            return table.insert(Plan::one_row(Origin::default()).project(values)).map(drop);
        }
        let is_right = |field: &Field| Some(field.expr().compare(Comparison::Same, given(&field.column)?));
        let is_wrong = Expr::and(columns.iter().filter_map(is_right)).negated();
        let address = address(&stored.fields);
        let values = columns.iter().map(|field| item(field, field.expr()));
        let items = [(Field::new("address", address.ty.clone()), address)].into_iter().chain(values).collect_vec();
        table.replace(stored.filter([is_wrong]).project(items)).map(drop)
    }

    fn write(&self, changes: &[Change], is_by_key: bool, outcome: &mut Outcome) -> Result<()> {
        let plan = self.plan;
        let mut tables = self.tables()?;
        let staged = self.staged();
        let keys = is_by_key.then(|| self.staged_keys());
        if let Some(keys) = &keys {
            let lowering = Lowering { plan, old: &tables.current, new: &staged, keys: None };
            // A source that ignores letter case may give a row for another spelling of its key.
            let [read, asked_for] = [lowering.addresses_of(&staged)?, lowering.addresses_of(keys)?];
            let fields = vec![read.fields[0].renewed()];
            tables.current.narrow(Plan::set(SetOperator::Union, true, vec![read, asked_for], fields))?;
        }
        if self.has_staged.get() {
            self.check_staged(&tables)?;
        }
        plan.managed.member.iter().try_for_each(|member| self.keep_member(member, &mut tables))?;
        for change in changes {
            outcome.add(change.effect, self.make(change, &mut tables, keys.as_ref())?);
        }
        self.write_files(&tables)
    }

    /// Returns the number of rows that the change has touched.
    fn make(&self, change: &Change, tables: &mut Tables, keys: Option<&Table>) -> Result<u64> {
        let plan = self.plan;
        let derived = Table::held("derived rows".into(), unbounded(&plan.layout.columns));
        let new = if change.new_rows == NewRows::Derived { derived.clone() } else { self.staged() };
        let lowering = Lowering { plan, old: &tables.current, new: &new, keys };
        let highest = || Ok::<_, Error>(self.highest_in(tables)?.max(plan.numbers_given_out().unwrap_or(i64::MIN)));
        let replaced = match &change.action {
            Action::Clear if !plan.managed.is_partial() => return Ok(tables.current.clear()),
            Action::Clear => lowering.deleted(&[Condition::OldIsInScope])?,
            Action::Insert { into, rows, values, when } => {
                let log = tables.log.as_ref().filter(|_| *into == Receiver::Log);
                let rows = lowering.inserted(log.unwrap_or(&tables.current).columns(), *rows, values, when)?;
                let log = tables.log.as_mut().filter(|_| *into == Receiver::Log);
                return log.unwrap_or(&mut tables.current).insert(rows);
            }
            Action::Update { set, when } => lowering.updated(Pairing::Matched, set, when)?,
            Action::UpdateOld { set, when } => lowering.updated(Pairing::Old, set, when)?,
            Action::Delete { when } => lowering.deleted(when)?,
            Action::DeleteRepeated => lowering.repeated()?,
            Action::Number(column) => lowering.old_rows_numbered(column, highest()?)?,
            Action::Derive(derivation) => {
                let rows = rules::simplify(lowering.derived(derivation, highest()?)?);
                let mut writer = self.engine.writer(&derived)?;
                self.engine.read(&rows, &mut |batch| writer.write(&batch))?;
                return writer.finish();
            }
            Action::RestoreFromLog { order, operation, deleted } => {
                let rows = lowering.restored(tables.target().scan(Reach::All), order, operation, deleted)?;
                return tables.current.insert(rows);
            }
        };
        tables.current.replace(replaced)
    }

    fn write_files(&self, tables: &Tables) -> Result<()> {
        let mut draft = self.draft()?;
        let target = tables.target();
        rewrite::write_changes(target, &self.engine, &draft.data)?;
        draft.replace_files(target.files().map(|(_, segment)| segment.has_lost_rows).collect());
        if tables.log.is_some() {
            let kept = tables.current.files().filter(|(_, segment)| !segment.has_lost_rows);
            let files = draft.replace_current_rows(self.plan.columns(), kept.map(|(file, _)| file.clone()).collect());
            rewrite::write_changes(&tables.current, &self.engine, &files)?;
        }
        Ok(())
    }
}
