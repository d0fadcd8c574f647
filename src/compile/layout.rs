//! A target's table: as it is, and as it must become to take the result.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;

use crate::error::{Error, Result};
use crate::mode::{OldRows, Shape};
use crate::plan::catalog::{Name, Table, TableKind, TableName};
use crate::sql::dialect::{Feature, grammar};
use crate::sql::{Dialect, statement};
use crate::state::State;
use crate::store::Database;
use crate::value::{Column, Type, fit};

/// PostgreSQL would cut a longer name, and MySQL refuse it.
const LONGEST_NAME: usize = 63;

pub struct Layout {
    pub existing: Option<Arc<Table>>,
    pub state: Option<State>,
    /// The table once it is created or altered.
    pub table: Table,
    /// The table's column for each column of the result, and then for each that the mode adds.
    pub columns: Vec<Column>,
    pub added: Vec<Column>,
    pub widened: Vec<Column>,
    /// Positions in `columns` that a new table keeps unique, beside its primary key.
    unique: Vec<usize>,
}

fn declaration(column: &Column) -> &str {
    column.native.as_ref().map_or("", |native| &native.declaration)
}

/// Whether downflow created this column, and nobody has changed it since.
pub fn is_ours(column: &Column, table: &Table, state: Option<&State>) -> bool {
    state.is_some_and(|state| {
        state.table == table.identity
            && state.created_columns.get(&column.name).is_some_and(|created| created == declaration(column))
    })
}

/// Returns a column that holds the values of both, if there is one.
fn wider(old: &Column, new: &Column) -> Option<Column> {
    let most = |part: fn(&Type) -> Option<u16>| part(&old.ty).zip(part(&new.ty)).map(|(old, new)| old.max(new));
    match most(Type::whole_digits).zip(most(Type::scale)) {
        _ if !fit::may_lose(old, new) => Some(new.renamed(&old.name)),
        Some((whole, scale)) => Some(Column::new(&old.name, Type::decimal(whole + scale, scale))),
        None => None,
    }
}

fn repeated_name(name: &str) -> Error {
    Error::project(format!("the result has two columns named `{name}`"))
        .hint("give one another name with `as`, or leave it out")
}

impl Layout {
    /// A file that is replaced gets just the wanted columns. Rows are appended under the file's own, by name.
    pub fn of_file(found: FoundTarget, wanted: &[Column], shape: &Shape) -> Result<Layout> {
        if let Some(name) = wanted.iter().map(|column| &column.name).duplicates().next() {
            return Err(repeated_name(name));
        }
        let FoundTarget { datastore, name, existing, .. } = found;
        let added = wanted.iter().map(|column| Column::new(&column.name, column.ty.clone())).collect_vec();
        let mut columns = added.clone();
        let mut table = Table { datastore, name, columns: added.clone(), ..Table::default() };
        if let Some(file) = existing.as_deref().filter(|_| shape.old_rows != OldRows::Cleared) {
            table = file.clone();
            for column in &mut columns {
                match file.column_for(&column.name) {
                    Some(position) if file.kind == TableKind::Untyped => {
                        column.name.clone_from(&file.columns[position].name);
                        table.columns[position] = column.clone();
                    }
                    Some(position) => *column = file.columns[position].clone(),
                    None => table.columns.push(column.clone()),
                }
            }
        }
        Ok(Layout { existing, state: None, table, columns, added, widened: vec![], unique: vec![] })
    }

    pub fn of_table(database: &dyn Database, found: FoundTarget, result: &[Column], shape: &Shape) -> Result<Layout> {
        let wanted = [result, &shape.own_columns].concat();
        let Shape { primary_key: key, unique, .. } = shape;
        let FoundTarget { datastore, name, existing, state } = found;
        let mut roomy = wanted.clone();
        database.fit_row_size_limit(&mut roomy);
        let blank = || Table { datastore, name, key: key.to_vec(), key_is_enforced: true, ..Table::default() };
        let table = existing.as_deref().cloned().unwrap_or_else(blank);
        if table.kind == TableKind::WithoutTransactions {
            return Err(Error::project(format!("{} cannot undo a load that fails", table.name))
                .hint("give it a storage engine with transactions, such as InnoDB"));
        }
        let mut layout =
            Layout { existing, state, table, columns: vec![], added: vec![], widened: vec![], unique: unique.clone() };
        for (position, column) in wanted.iter().enumerate() {
            let key_columns =
                [key, unique].iter().find(|index| index.contains(&position)).map_or(0, |index| index.len());
            let column = if key_columns > 0 { column } else { &roomy[position] };
            let has_namesake =
                result.iter().any(|other| other.name != column.name && Name::loose(&other.name).matches(&column.name));
            let is_exact = has_namesake && database.dialect().has(Feature::CaseSensitiveColumns);
            let placed = layout.place(column, key_columns, is_exact, database)?;
            if placed.is(|native| native.generated) && (position >= result.len() || !shape.can_be_checked()) {
                return Err(Error::project(format!("the database computes the column `{}` itself", placed.name))
                    .hint("leave it out of the result"));
            }
            if layout.columns.iter().any(|earlier| earlier.name == placed.name) {
                return Err(repeated_name(&placed.name));
            }
            layout.columns.push(placed);
        }
        let new_table = layout.existing.is_none().then_some(&layout.table.name.name);
        let mut new_names = layout.added.iter().map(|column| &column.name).chain(new_table);
        if let Some(long) = new_names.find(|name| name.len() > LONGEST_NAME) {
            let message = format!("the name `{long}` is longer than {LONGEST_NAME} bytes, which is the limit");
            return Err(Error::project(message).hint("choose a shorter one"));
        }
        Ok(layout)
    }

    /// Finds, widens or adds the table's column for `wanted`. `key_columns` is the width of the key that it is in.
    /// With `is_exact`, a name in another letter case is another column.
    fn place(
        &mut self,
        wanted: &Column,
        key_columns: usize,
        is_exact: bool,
        database: &dyn Database,
    ) -> Result<Column> {
        let declare = |column: &Column| database.column_for(column, key_columns, false);
        let fresh = declare(wanted)?.renamed(grammar::column_name(database.dialect(), wanted));
        let fresh = if is_exact { fresh.renamed(&wanted.name) } else { fresh };
        let is_it = |position: &usize| !is_exact || self.table.columns[*position].name == wanted.name;
        let Some(position) = self.table.column_for(&wanted.name).filter(is_it) else {
            self.table.columns.push(fresh.clone());
            self.added.push(fresh.clone());
            return Ok(fresh);
        };
        let old = self.table.columns[position].clone();
        let is_outgrown = is_ours(&old, &self.table, self.state.as_ref()) && fit::may_lose(&fresh, &old);
        let Some(wider) = wider(&old, &fresh).filter(|_| is_outgrown) else { return Ok(old) };
        let wider = declare(&wider)?;
        if fit::may_lose(&old, &wider) || !database.can_retype(&self.table, position, &wider) {
            return Ok(old);
        }
        self.table.columns[position] = wider.clone();
        self.widened.push(wider.clone());
        Ok(wider)
    }

    pub fn changes_columns(&self) -> bool {
        self.existing.as_ref().is_none_or(|existing| existing.columns != self.table.columns)
    }

    /// Returns the statements that create the table or add its columns. With `late_key`, a new table gets no key yet.
    pub fn statements(&self, dialect: &dyn Dialect, late_key: bool) -> Vec<String> {
        let unique = self.unique.iter().map(|position| self.columns[*position].clone()).collect_vec();
        match self.existing {
            None => vec![statement::create_with_unique(dialect, &self.table, !late_key, &unique)],
            Some(_) => self.added.iter().map(|column| statement::add_column(dialect, &self.table, column)).collect(),
        }
    }

    /// Returns the columns that downflow has created, with their declarations in `table` as the catalog now has it.
    pub fn created_columns(&self, table: &Table) -> BTreeMap<String, String> {
        let state = self.state.as_ref();
        let earlier =
            self.existing.iter().flat_map(|old| old.columns.iter().filter(|column| is_ours(column, old, state)));
        let names = earlier.chain(&self.added).map(|column| &column.name).collect_vec();
        let created = table.columns.iter().filter(|column| names.contains(&&column.name));
        created.map(|column| (column.name.clone(), declaration(column).into())).collect()
    }
}

/// A target's table and state as planning has found them.
#[derive(Clone)]
pub struct FoundTarget {
    pub datastore: String,
    pub name: TableName,
    pub existing: Option<Arc<Table>>,
    pub state: Option<State>,
}
