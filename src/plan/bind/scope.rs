//! The columns that an expression can name.

use itertools::Itertools;
use sqlparser::ast;

use crate::error::{Error, Result};
use crate::plan::catalog::Name;
use crate::plan::{Expr, Field};
use crate::value::Column;

#[derive(Clone)]
pub struct Visible {
    /// The table's alias; a column that USING merged has none.
    pub table: Option<String>,
    pub column: Column,
    pub expr: Expr,
    /// USING merged this column with another, so only its qualified name still finds it.
    pub merged: bool,
}

impl Visible {
    pub fn of(table: Option<&str>, field: &Field) -> Visible {
        Visible { table: table.map(Into::into), column: field.column.clone(), expr: field.expr(), merged: false }
    }
}

#[derive(Clone, Default)]
pub struct Scope<'a> {
    pub columns: Vec<Visible>,
    pub outer: Option<&'a Scope<'a>>,
    pub windows: &'a [ast::NamedWindowDefinition],
}

impl<'a> Scope<'a> {
    pub fn within(outer: &'a Scope<'a>, columns: Vec<Visible>) -> Scope<'a> {
        Scope { columns, outer: Some(outer), windows: &[] }
    }

    /// The columns of one table, or else those that `*` gives.
    pub fn of_table(&self, table: Option<&Name>) -> Vec<&Visible> {
        let Some(table) = table else { return self.columns.iter().filter(|column| !column.merged).collect() };
        table.pick(self.columns.iter().filter(|column| column.table.is_some()), |column| {
            column.table.as_deref().unwrap_or("")
        })
    }

    /// Finds a column of this query, without looking at the queries around it.
    pub fn own(&self, table: Option<&Name>, name: &Name) -> Result<Option<&Visible>> {
        let matching =
            self.of_table(table).into_iter().filter(|column| name.matches(&column.column.name)).collect_vec();
        let one_table = matching.iter().map(|column| &column.table).all_equal();
        match if one_table { name.pick(matching, |column| &column.column.name) } else { matching }.as_slice() {
            [] => Ok(None),
            [only] => Ok(Some(only)),
            several => {
                let choices = several
                    .iter()
                    .map(|found| format!("`{}`", found.table.iter().chain([&found.column.name]).join(".")))
                    .unique()
                    .collect_vec();
                let hint = if choices.len() > 1 {
                    format!("write {}", choices.join(" or "))
                } else {
                    "give each an alias of its own".into()
                };
                Err(Error::project(format!("column `{name}` is ambiguous")).hint(hint))
            }
        }
    }

    fn levels(&self) -> impl Iterator<Item = &Scope<'a>> {
        std::iter::successors(Some(self), |scope| scope.outer)
    }

    /// Finds a column here or in a query around this one. Of `datastore.schema.table.column`, the last two parts count.
    pub fn find(&self, parts: &[Name]) -> Result<&Visible> {
        let (table, name) = match parts {
            [.., table, name] => (Some(table), name),
            _ => (None, &parts[0]),
        };
        for level in self.levels() {
            match level.own(table, name)? {
                Some(found) => return Ok(found),
                None if table.is_some() && !level.of_table(table).is_empty() => break,
                None => {}
            }
        }
        let candidates = self
            .levels()
            .flat_map(|level| level.of_table(table))
            .map(|found| &found.column.name)
            .unique()
            .collect_vec();
        match table {
            Some(table) if candidates.is_empty() => Err(self.unknown_table(table)),
            _ => {
                Err(Error::project(format!("unknown column `{}`", parts.iter().join(".")))
                    .suggest(&name.text, candidates))
            }
        }
    }

    pub fn unknown_table(&self, table: &Name) -> Error {
        let tables = self.levels().flat_map(|level| &level.columns).filter_map(|column| column.table.as_ref()).unique();
        Error::project(format!("no table or alias `{table}` is in FROM here")).suggest(&table.text, tables)
    }
}
