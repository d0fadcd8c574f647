//! Implements `Target` for a table, and creates or alters the table for the load.

use super::action::SqlAction;
use super::script::StepList;
use super::strategy::{LoadStrategy, Shortcuts};
use super::table::LoadedTable;
use crate::compile::TargetPlan;
use crate::error::{Error, Result};
use crate::place::Executor;
use crate::plan::catalog::Table;
use crate::sql::dialect::Feature;
use crate::sql::statement;
use crate::target::interface::{LoadRequest, Target};
use crate::target::step::{Phase, Step};
use crate::value::{Column, fit};

pub struct SqlTarget<'a> {
    table: LoadedTable<'a>,
    shortcuts: Shortcuts,
    /// The table of current rows that an earlier load has made, if the mode keeps those apart.
    old_current: Option<Table>,
}

impl<'a> SqlTarget<'a> {
    pub fn new(plan: &'a TargetPlan, executor: &'a Executor, is_also_read: bool) -> Result<Self> {
        let table = LoadedTable::new(plan, executor)?;
        let shortcuts = Shortcuts::of(&table, is_also_read)?;
        let old_current =
            if table.keeps_current_rows_apart() { table.database.describe(&table.current.name)? } else { None };
        Ok(SqlTarget { table, shortcuts, old_current })
    }

    /// Returns the existing table of current rows, if it belongs to this very target and has its key.
    fn usable_current(&self) -> Option<&Table> {
        let layout = &self.table.plan.layout;
        let is_same_target = |table: &Table| layout.state.as_ref().is_none_or(|state| state.table == table.identity);
        let key_names = |table: &Table| Vec::from_iter(table.key_columns().map(|column| column.name.clone()));
        let old = self.old_current.as_ref().filter(|old| key_names(old) == key_names(&self.table.current));
        old.filter(|_| layout.existing.as_deref().is_some_and(is_same_target))
    }

    fn create_schema(&self) -> Result<Option<SqlAction>> {
        let layout = &self.table.plan.layout;
        let may_be_missing = layout.existing.is_none() && layout.state.is_none();
        let Some(name) = layout.table.name.schema.clone().filter(|_| may_be_missing) else { return Ok(None) };
        if self.table.database.schemas()?.contains(&name) {
            return Ok(None);
        }
        Ok(self.table.dialect().create_schema(&name).map(|sql| SqlAction::CreateSchema { name, sql }))
    }

    /// Creates the table, or gives it the result's columns.
    fn alter(&self) -> Vec<SqlAction> {
        let layout = &self.table.plan.layout;
        let widen = |column: &Column| SqlAction::Retype { table: layout.table.clone(), column: column.clone() };
        let statements = layout.statements(self.table.dialect(), self.shortcuts.adds_key_later(&self.table));
        let create_or_add = |sql| match layout.existing {
            None => SqlAction::CreateTable { table: layout.table.clone(), sql },
            Some(_) => SqlAction::execute(sql),
        };
        let mut actions: Vec<_> =
            layout.widened.iter().map(widen).chain(statements.into_iter().map(create_or_add)).collect();
        if self.table.keeps_current_rows_apart() {
            actions.extend(self.alter_current());
        }
        actions
    }

    /// Gives the table of current rows the target's columns.
    fn alter_current(&self) -> Vec<SqlAction> {
        let dialect = self.table.dialect();
        let current = &self.table.current;
        let Some(old) = self.usable_current() else {
            let drop = self.old_current.as_ref().map(|old| statement::drop(dialect, &old.name));
            let create =
                SqlAction::CreateTable { table: current.clone(), sql: statement::create(dialect, current, true) };
            return drop.map(SqlAction::execute).into_iter().chain([create]).collect();
        };
        let follow = |column: &Column| match old.column_for(&column.name) {
            None => Some(SqlAction::execute(statement::add_column(dialect, current, column))),
            Some(position) if old.columns[position].ty == column.ty => None,
            Some(_) => Some(SqlAction::Retype { table: old.clone(), column: dialect.declare(column, 0) }),
        };
        current.columns.iter().filter_map(follow).collect()
    }
}

impl Target for SqlTarget<'_> {
    fn preparation(&self) -> Result<Vec<Step<'_>>> {
        let plan = self.table.plan;
        let mut script = StepList::new(&self.table);
        script.add(Phase::Create, self.create_schema()?);
        let pairs = plan.placement.root.plan.columns().into_iter().zip(plan.columns());
        let enums = pairs.filter(|(given, to)| given.ty == to.ty && given.is(|native| native.enumeration.is_some()));
        script.add(Phase::Create, enums.map(|(given, _)| SqlAction::CreateType(given)));
        if !self.table.dialect().has(Feature::TransactionalDdl) {
            script.add(Phase::Alter, self.alter());
        }
        Ok(script.steps)
    }

    fn steps(&self, request: &LoadRequest) -> Result<Vec<Step<'_>>> {
        let strategy = self.shortcuts.choose(&self.table, request)?;
        let mut script = StepList::new(&self.table);
        if self.table.dialect().has(Feature::TransactionalDdl) && strategy != LoadStrategy::Recreate {
            script.add(Phase::Write, self.alter());
        }
        script.load(strategy, request, self.shortcuts.adds_key_later(&self.table))?;
        Ok(script.steps)
    }

    fn is_new(&self) -> bool {
        self.table.plan.layout.existing.is_none()
            || self.table.keeps_current_rows_apart() && self.usable_current().is_none()
    }

    fn is_empty(&self) -> Result<bool> {
        let dialect = self.table.dialect();
        Ok(self.table.database.number(&statement::any_row(dialect, &self.table.plan.current_rows(dialect))?)? == 0)
    }

    fn count(&self) -> Result<u64> {
        self.table.database.number(&statement::count(&self.table.plan.current_rows(self.table.dialect())))
    }

    fn may_stage(&self) -> bool {
        self.shortcuts.may_stage(&self.table)
    }

    fn recreated(&self) -> Option<&Table> {
        self.table.plan.layout.existing.as_deref().filter(|_| self.shortcuts.recreates)
    }

    fn table_afterwards(&self) -> Result<Table> {
        let layout = &self.table.plan.layout;
        let has_changed = layout.changes_columns() || self.shortcuts.recreates;
        let described = if has_changed { self.table.database.describe(&layout.table.name)? } else { None };
        Ok(described.unwrap_or_else(|| layout.table.clone()))
    }

    fn notes(&self) -> Vec<String> {
        let layout = &self.table.plan.layout;
        let widened = layout.widened.iter().map(|column| format!("widened column {} to {}", column.name, column.ty));
        let added = layout.added.iter().filter(|_| layout.existing.is_some());
        widened.chain(added.map(|column| format!("added column {}", column.name))).collect()
    }

    /// Where a column of the table is too narrow, adds the statement that would widen it.
    fn advise(&self, error: Error) -> Error {
        let plan = self.table.plan;
        let dialect = self.table.dialect();
        let Some(name) = error.column_that_may_be_too_narrow().filter(|_| plan.layout.existing.is_some()) else {
            return error;
        };
        let given = plan.placement.root.plan.columns();
        let Some((from, to)) = given.iter().zip(plan.columns()).find(|(_, to)| to.name == name) else { return error };
        let wanted = dialect.declare(&from.renamed(&to.name), 0);
        match dialect.retype(&plan.layout.table, &wanted).filter(|_| fit::may_lose(&wanted, to)) {
            Some(alter) => error.instead(format!("round or cast the column in the flow, or run: {alter}")),
            None => error,
        }
    }
}
