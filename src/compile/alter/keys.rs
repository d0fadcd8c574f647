//! A primary key that downflow created follows the target's key.

use itertools::Itertools;

use super::past;
use super::stored::StoredTable;
use crate::compile::layout::{self, Layout};
use crate::error::{Error, Result};
use crate::plan::catalog::Table;
use crate::project::Mode;
use crate::sql::statement;
use crate::state::State;
use crate::store::{Database, TableKeys};

pub struct KeyChange {
    pub old: TableKeys,
    pub new: TableKeys,
    /// The stored rows do not fit the new key. So the old one is dropped before the load, and the new one added after it.
    pub is_late: bool,
}

impl KeyChange {
    /// Returns the keys that the table has during the load.
    pub fn during_load(&self) -> TableKeys {
        if self.is_late { TableKeys::default() } else { self.new.clone() }
    }
}

/// Whether the table's primary key, or its lack of one, is downflow's doing.
pub fn owns_key(table: &Table, state: Option<&State>) -> bool {
    let Some(state) = state.filter(|state| state.describes(table)) else { return false };
    match &state.created_key {
        Some(names) => *names == table.key_names(),
        // Release 0.1.0 saved neither field. It made the key if it made the table.
        None if state.loaded.is_empty() => table
            .columns
            .iter()
            .take(1)
            .chain(table.key_columns())
            .all(|column| layout::is_ours(column, table, Some(state))),
        None => false,
    }
}

fn is_same(one: &[String], other: &[String]) -> bool {
    one.iter().sorted().eq(other.iter().sorted())
}

/// Whether the primary key is a column that the last load has numbered, beside a unique constraint on its key.
fn is_surrogate(primary: &[String], state: &State) -> bool {
    matches!(primary, [only] if !state.key.contains(only) && !state.columns.contains(only))
}

pub fn change(layout: &mut Layout, stored: &StoredTable) -> Result<Option<KeyChange>> {
    let table = &stored.table;
    let target = stored.wanted.target;
    let shape = stored.wanted.shape;
    let mut new = TableKeys { primary: layout.names(&shape.primary_key), unique: layout.names(&shape.unique) };
    let mut old = TableKeys { primary: table.key_names(), unique: vec![] };
    // A key that the last release may not have created stays, if nothing is matched by it.
    let is_sure = layout.state.as_ref().is_some_and(|state| state.created_key.is_some());
    let may_follow = target.needs_key() || target.mode == Mode::Replace && is_sure;
    if !may_follow || !owns_key(table, layout.state.as_ref()) {
        return Ok(None);
    }
    if let Some(earlier) = past::earlier_key(layout, stored)? {
        let version = [earlier, layout.names(&[past::version_column(stored)])].concat();
        old.unique = if is_same(&version, &old.primary) { vec![] } else { version };
    } else if let Some(state) = layout.state.as_ref().filter(|state| is_surrogate(&old.primary, state)) {
        old.unique.clone_from(&state.key);
    }
    for (old, new) in [(&old.primary, &mut new.primary), (&old.unique, &mut new.unique)] {
        if is_same(old, new) {
            new.clone_from(old);
        }
    }
    if old == new || stored.has_other_writers() {
        return Ok(None);
    }
    let numbers_rows = shape.numbered.is_some() && !target.mode.keeps_the_past();
    let why_no_key =
        |key: &[String]| if key.is_empty() { Ok(None) } else { stored.why_no_key(stored.scan(&stored.real, key)) };
    let natural_key = if numbers_rows { &new.unique } else { &new.primary };
    let misfit = why_no_key(natural_key)?;
    let lacks_numbers = numbers_rows && why_no_key(&new.primary)?.is_some();
    if let Some(why) = misfit.as_ref().filter(|_| stored.outlives_result()) {
        let message = format!("{}: it has {why}", refusal(stored, natural_key));
        return Err(Error::run(message).hint("correct or delete those rows, or load a new table"));
    }
    layout.table.key = new.primary.iter().filter_map(|name| layout.table.column_for(name)).collect();
    Ok(Some(KeyChange { old, new, is_late: misfit.is_some() || lacks_numbers }))
}

pub fn refusal(stored: &StoredTable, key: &[String]) -> String {
    format!("the key of {} cannot become ({})", stored.wanted.target.table.value, key.join(", "))
}

pub fn check_possible(layout: &Layout, stored: &StoredTable, database: &dyn Database) -> Result<()> {
    let Some(KeyChange { old, new, .. }) = &layout.key_change else { return Ok(()) };
    let table = &stored.real;
    let refusal = refusal(stored, &layout.names(stored.wanted.key));
    if old.primary != new.primary && !table.referenced_by.is_empty() {
        return Err(Error::project(format!(
            "{refusal}: a foreign key of {} points to it",
            table.referenced_by.join(" and ")
        ))
        .hint("drop the foreign key, run the flow, and add one to the new key"));
    }
    let dialect = database.dialect();
    if database.reshaping().map_or(Ok(None), |reshaping| reshaping.key_statements(table, old, new))?.is_some() {
        return Ok(());
    }
    let hint = match stored.outlives_result() {
        true => format!(
            "change the table's keys yourself and run `downflow reset {}`, or load a new table",
            stored.wanted.target.table.value
        ),
        false => format!("drop the table, and the next run creates it: {}", statement::drop(dialect, &table.name)),
    };
    Err(Error::project(format!("{refusal}: downflow cannot change this table's key in {}", dialect.name())).hint(hint))
}
