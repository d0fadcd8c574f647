//! The actions that create a table, or give it the result's columns and key.

use super::action::SqlAction;
use super::table::LoadedTable;
use crate::compile::alter::{Retyping, StoredValues};
use crate::error::{Error, Result};
use crate::mode::Effect;
use crate::plan::catalog::Table;
use crate::sql::statement;
use crate::store::TableKeys;
use crate::value::Column;

pub struct Alterations<'a> {
    pub target: &'a LoadedTable<'a>,
    /// The table of current rows that an earlier load has made, if the mode keeps those apart.
    pub old_current: Option<&'a Table>,
}

fn retype(table: &Table, old: &Column, new: &Column) -> Option<SqlAction> {
    (old != new).then(|| SqlAction::Retype { table: table.clone(), old: old.clone(), new: new.clone() })
}

fn interim(retyping: &Retyping) -> Option<&Column> {
    if let StoredValues::AreCleared { interim } = &retyping.values { interim.as_ref() } else { None }
}

impl Alterations<'_> {
    /// Returns the existing table of current rows, if it belongs to this very target and can have its key.
    pub fn usable_current(&self) -> Option<&Table> {
        let layout = &self.target.plan.layout;
        let is_same_target = |table: &Table| layout.state.as_ref().is_none_or(|state| state.describes(table));
        let can_have_key = |old: &&Table| {
            old.key_names() == self.target.current.key_names() || self.target.database.reshaping().is_some()
        };
        self.old_current.filter(can_have_key).filter(|_| layout.existing.as_deref().is_some_and(is_same_target))
    }

    /// Returns the actions that come before the rows are written.
    pub fn before_rows(&self, adds_key_later: bool) -> Result<Vec<SqlAction>> {
        let layout = &self.target.plan.layout;
        let table = &layout.table;
        let dialect = self.target.dialect();
        let mut actions = Vec::new();
        actions.extend(layout.replaced_view.iter().map(|view| SqlAction::execute(statement::drop_view(dialect, view))));
        match layout.existing {
            None => actions
                .push(SqlAction::CreateTable { table: table.clone(), sql: layout.creation(dialect, adds_key_later) }),
            Some(_) => actions.extend(layout.added.iter().map(|column| self.add_column(table, column))),
        }
        for retyping in &layout.retyped {
            actions
                .extend((retyping.values == StoredValues::AreCleared { interim: None }).then(|| self.clear(retyping)));
            actions.extend(retype(table, &retyping.old, interim(retyping).unwrap_or(&retyping.new)));
        }
        if let Some(change) = &layout.key_change {
            actions.extend(self.replace_keys(&self.table_during_load(), &change.old, &change.during_load())?);
        }
        if self.target.keeps_current_rows_apart() {
            actions.extend(self.alter_current()?);
        }
        Ok(match &layout.views_in_the_way[..] {
            [] => actions,
            views => vec![SqlAction::WithoutViews { views: views.to_vec(), then: actions }],
        })
    }

    /// Returns the actions that start the transaction's writing, where DDL has come before the transaction.
    pub fn clearing(&self) -> impl Iterator<Item = SqlAction> {
        let cleared = self.target.plan.layout.retyped.iter().filter(|retyping| interim(retyping).is_some());
        cleared.map(|retyping| self.clear(retyping))
    }

    /// Returns the actions that need the new rows.
    pub fn after_rows(&self) -> Result<Vec<SqlAction>> {
        let layout = &self.target.plan.layout;
        let finish = |retyping: &Retyping| retype(&layout.table, interim(retyping)?, &retyping.new);
        let mut actions = Vec::from_iter(layout.retyped.iter().filter_map(finish));
        if let Some(change) = layout.key_change.as_ref().filter(|change| change.is_late) {
            actions.extend(self.replace_keys(&layout.table, &change.during_load(), &change.new)?);
        }
        Ok(actions)
    }

    fn table_during_load(&self) -> Table {
        let mut table = self.target.table().clone();
        for interim in self.target.plan.layout.retyped.iter().filter_map(interim) {
            table
                .columns
                .iter_mut()
                .filter(|column| column.name == interim.name)
                .for_each(|column| *column = interim.clone());
        }
        table
    }

    fn add_column(&self, table: &Table, column: &Column) -> SqlAction {
        SqlAction::alter(table, statement::add_column(self.target.dialect(), table, column))
    }

    /// A row cannot stay without its key.
    fn clear(&self, retyping: &Retyping) -> SqlAction {
        let dialect = self.target.dialect();
        let table = self.target.table();
        let note = "the old values do not convert to the new type";
        match self.target.plan.is_in_a_key(&retyping.old) {
            true => SqlAction::Execute { sql: statement::delete_all(dialect, table), effect: Effect::Deletes, note },
            false => SqlAction::Execute {
                sql: statement::set_null(dialect, table, &retyping.old),
                effect: Effect::Nothing,
                note,
            },
        }
    }

    fn replace_keys(&self, table: &Table, old: &TableKeys, new: &TableKeys) -> Result<Vec<SqlAction>> {
        let reshaping = self.target.database.reshaping();
        let statements = reshaping.map_or(Ok(None), |reshaping| reshaping.key_statements(table, old, new))?;
        let statements = statements.ok_or_else(|| Error::internal("a key that cannot be changed"))?;
        Ok(statements.into_iter().map(|sql| SqlAction::alter(table, sql)).collect())
    }

    /// Gives the table of current rows the target's columns and key.
    fn alter_current(&self) -> Result<Vec<SqlAction>> {
        let dialect = self.target.dialect();
        let current = &self.target.current;
        let Some(old) = self.usable_current() else {
            let drop = self.old_current.map(|old| statement::drop(dialect, &old.name));
            let create =
                SqlAction::CreateTable { table: current.clone(), sql: statement::create(dialect, current, true) };
            return Ok(drop.map(SqlAction::execute).into_iter().chain([create]).collect());
        };
        let mut actions = Vec::new();
        let mut altered = old.clone();
        for column in &current.columns {
            let new = dialect.declare(column, 0);
            let Some(place) = old.column_for(&column.name) else {
                actions.push(self.add_column(current, column));
                altered.columns.push(new);
                continue;
            };
            // The target's column is new if the user has set the old one aside.
            if self.target.plan.layout.added.contains(column) {
                actions.push(SqlAction::execute(statement::set_null(dialect, old, column)));
            }
            if old.columns[place].ty != column.ty {
                actions.extend(retype(old, &old.columns[place], &new));
                altered.columns[place] = new;
            }
        }
        let [old_keys, new_keys] = [old, current].map(|table| TableKeys { primary: table.key_names(), unique: vec![] });
        if old_keys != new_keys {
            actions.extend(self.replace_keys(&altered, &old_keys, &new_keys)?);
        }
        Ok(actions)
    }
}
