//! A target's table: as it is, and as it must become to take the result.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;

use super::alter::{self, KeyChange, Renaming, Retyping, StoredValues};
use crate::error::{Error, Result};
use crate::mode::{OldRows, Shape};
use crate::plan::catalog::{Name, Table, TableKind, TableName};
use crate::sql::dialect::{Feature, grammar};
use crate::sql::{Dialect, statement};
use crate::state::State;
use crate::store::Database;
use crate::value::Column;

/// PostgreSQL would cut a longer name, and MySQL refuse it.
const LONGEST_NAME: usize = 63;

#[derive(Default)]
pub struct Layout {
    pub existing: Option<Arc<Table>>,
    pub state: Option<State>,
    /// The table once it is created or altered.
    pub table: Table,
    /// The table's column for each column of the result, and then for each that the mode adds.
    pub columns: Vec<Column>,
    pub added: Vec<Column>,
    /// Each of `columns` as a new table would have it.
    pub fresh: Vec<Column>,
    pub retyped: Vec<Retyping>,
    pub key_change: Option<KeyChange>,
    pub renaming: Option<Renaming>,
    /// A view of downflow's own that has the table's name, and gives way to it.
    pub replaced_view: Option<TableName>,
    /// downflow's own views that must be dropped while the table is altered.
    pub views_in_the_way: Vec<TableName>,
    pub warnings: Vec<Error>,
    /// The columns that a Delta table is partitioned by.
    pub partition_by: Vec<String>,
    /// Positions in `columns` that a new table keeps unique, beside its primary key.
    pub(super) unique: Vec<usize>,
}

fn declaration(column: &Column) -> &str {
    column.native.as_ref().map_or("", |native| &native.declaration)
}

/// Whether downflow created this column, and nobody has changed it since.
pub fn is_ours(column: &Column, table: &Table, state: Option<&State>) -> bool {
    state.is_some_and(|state| {
        state.describes(table)
            && state.created_columns.get(&column.name).is_some_and(|created| created == declaration(column))
    })
}

pub(super) fn repeated_name(name: &str) -> Error {
    Error::project(format!("the result has two columns named `{name}`"))
        .hint("give one another name with `as`, or leave it out")
}

impl Layout {
    /// A file that is replaced gets just the wanted columns. Rows are appended under the file's own, by name.
    pub fn of_file(found: FoundTarget, result: &[Column], shape: &Shape) -> Result<Layout> {
        let wanted = [result, &shape.own_columns].concat();
        if let Some(name) = wanted.iter().map(|column| &column.name).duplicates().next() {
            return Err(repeated_name(name));
        }
        let FoundTarget { datastore, name, existing, .. } = found;
        let mut columns = wanted.iter().map(|column| Column::new(&column.name, column.ty.clone())).collect_vec();
        let mut added = columns.clone();
        let mut table = Table { datastore, name, columns: columns.clone(), ..Table::default() };
        if let Some(file) = existing.as_deref().filter(|_| shape.old_rows != OldRows::Cleared) {
            table = file.clone();
            added.retain(|column| file.column_for(&column.name).is_none());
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
        Ok(Layout { existing, table, columns, added, ..Layout::default() })
    }

    pub fn of_table(database: &dyn Database, found: FoundTarget, result: &[Column], shape: &Shape) -> Result<Layout> {
        let wanted = [result, &shape.own_columns].concat();
        let Shape { primary_key: key, unique, .. } = shape;
        let FoundTarget { datastore, name, existing, state, renaming, is_own_view } = found;
        let replaced_view = is_own_view.then(|| name.clone());
        let mut roomy = wanted.clone();
        database.fit_row_size_limit(&mut roomy);
        let blank = || Table { datastore, name, key: key.to_vec(), key_is_enforced: true, ..Table::default() };
        let table = existing.as_deref().cloned().unwrap_or_else(blank);
        if table.kind == TableKind::WithoutTransactions {
            return Err(Error::project(format!("{} cannot undo a load that fails", table.name))
                .hint("give it a storage engine with transactions, such as InnoDB"));
        }
        let mut layout =
            Layout { existing, state, table, renaming, replaced_view, unique: unique.clone(), ..Layout::default() };
        for (position, column) in wanted.iter().enumerate() {
            let key_columns = shape.key_width(position);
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

    /// Finds or adds the table's column for `wanted`. `key_columns` is the width of the key that it is in.
    /// With `is_exact`, a name in another letter case is another column.
    fn place(
        &mut self,
        wanted: &Column,
        key_columns: usize,
        is_exact: bool,
        database: &dyn Database,
    ) -> Result<Column> {
        let fresh = database.column_for(wanted, key_columns, false)?;
        let fresh = fresh.renamed(if is_exact {
            wanted.name.clone()
        } else {
            grammar::column_name(database.dialect(), wanted)
        });
        self.fresh.push(fresh.clone());
        let is_it = |position: &usize| !is_exact || self.table.columns[*position].name == wanted.name;
        let Some(position) = self.table.column_for(&wanted.name).filter(is_it) else {
            self.table.columns.push(fresh.clone());
            self.added.push(fresh.clone());
            return Ok(fresh);
        };
        Ok(self.table.columns[position].clone())
    }

    /// Names the columns at these positions in `columns`.
    pub fn names(&self, positions: &[usize]) -> Vec<String> {
        positions.iter().map(|position| self.columns[*position].name.clone()).collect()
    }

    /// Whether the load creates or alters the table.
    pub fn changes_table(&self) -> bool {
        self.existing.as_ref().is_none_or(|existing| existing.columns != self.table.columns)
            || self.key_change.is_some()
            || self.renaming.is_some()
    }

    pub fn renamings(&self) -> Vec<Alteration> {
        let Some(Renaming { stored, columns, .. }) = &self.renaming else { return vec![] };
        let table = (stored.name != self.table.name).then(|| format!("the table {}", stored.name));
        let columns = columns.iter().map(|(old, new)| format!("column {old} to {new}"));
        table.into_iter().chain(columns).map(|what| Alteration("rename", what)).collect()
    }

    /// Says what the load changes in a table that is there.
    pub fn alterations(&self) -> Vec<Alteration> {
        let mut all = self.renamings();
        all.extend(self.replaced_view.iter().map(|_| Alteration("replace", "the view by a table".into())));
        all.extend(self.column_changes());
        all.extend(self.key_change.as_ref().map(|KeyChange { new, .. }| {
            let key = if new.unique.is_empty() { &new.primary } else { &new.unique };
            Alteration("change", format!("the key to ({})", key.join(", ")))
        }));
        all
    }

    /// Lists the columns of the keys that the table will have without being asked for an index.
    pub fn keys_afterwards(&self) -> impl Iterator<Item = Vec<String>> {
        let is_set_up = self.existing.is_none() || self.key_change.is_some();
        [self.table.key_names()].into_iter().chain(is_set_up.then(|| self.names(&self.unique)))
    }

    /// Fails if the load would add or retype a column.
    pub fn check_unchanged(&self, dialect: Option<&dyn Dialect>) -> Result<()> {
        if self.existing.is_none() || self.added.is_empty() && self.retyped.is_empty() {
            return Ok(());
        }
        let statements = dialect.map_or(vec![], |dialect| {
            let additions = self.added.iter().map(|column| statement::add_column(dialect, &self.table, column));
            let retype = |change: &Retyping| dialect.retype(&self.table, &change.old, &change.new);
            additions.chain(self.retyped.iter().filter_map(retype)).collect()
        });
        let changes = self.column_changes().map(|Alteration(verb, what)| format!("{verb} {what}")).join(" and ");
        let hint = match statements.len() == self.added.len() + self.retyped.len() {
            true => format!("keep the result as it was, or run: {}", statements.join("; ")),
            false => {
                "keep the result as it was, or run once with `on_schema_change: add`, since no ALTER does this".into()
            }
        };
        let message = format!("the load would {changes} in {}, and `on_schema_change` is `fail`", self.table.name);
        Err(Error::run(message).without_values().hint(hint))
    }

    fn column_changes(&self) -> impl Iterator<Item = Alteration> {
        let retyped = self.retyped.iter().map(|Retyping { old, new, values }| match values {
            StoredValues::Fit => Alteration("widen", format!("column {} to {}", new.name, new.ty)),
            _ => Alteration("change", format!("column {} from {} to {}", new.name, old.ty, new.ty)),
        });
        let added = self.added.iter().filter(|_| self.existing.is_some());
        retyped.chain(added.map(|column| Alteration("add", format!("column {}", column.name))))
    }

    /// Returns the statement that creates the table. With `late_key`, it gets no primary key yet.
    pub fn creation(&self, dialect: &dyn Dialect, late_key: bool) -> String {
        let unique = self.unique.iter().map(|position| self.columns[*position].clone()).collect_vec();
        statement::create_with_unique(dialect, &self.table, !late_key, &unique)
    }

    /// Returns the columns of the key that downflow has created, in `table` as the catalog now has it.
    pub fn created_key(&self, table: &Table) -> Option<Vec<String>> {
        self.existing.as_ref().is_none_or(|old| alter::owns_key(old, self.state.as_ref())).then(|| table.key_names())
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
    pub renaming: Option<Renaming>,
    /// Set if the name is that of a view which downflow has made, and which is to become a table.
    pub is_own_view: bool,
}

/// A verb, and what it applies to.
pub struct Alteration(pub &'static str, pub String);

impl Alteration {
    pub fn as_done(&self) -> String {
        format!("{}ed {}", self.0.trim_end_matches('e'), self.1)
    }

    pub fn as_foreseen(&self) -> String {
        format!("the next run will {} {}", self.0, self.1)
    }
}
