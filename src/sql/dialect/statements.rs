//! The statements other than queries whose form differs between databases. `sql::statement` writes the rest.

use itertools::Itertools;

use super::Dialect;
use crate::plan::catalog::{Name, Table, TableKind, TableName};
use crate::sql::fragment::{BREAK, Sql, list};
use crate::sql::{Rendered, statement};
use crate::value::Column;

/// A kind of query that a planner's usual settings do not suit.
#[derive(Clone, Copy)]
pub enum Workload {
    /// The query reads much, and gives narrow rows.
    ManyNarrowRows,
    /// The query has more groups than the usual memory holds, though no more than downflow has allowed for.
    ManyGroups,
    /// The query runs beside a longer one, so parallel workers would gain nothing.
    NotAwaited,
}

/// The statements between which a row may point to one that is not there yet.
pub struct Suspension {
    pub start: &'static str,
    /// Without this statement, the suspension lasts until the commit.
    pub end: Option<&'static str>,
}

pub trait Statements {
    /// Returns what follows the columns of any new table, on a server whose defaults would not do.
    fn table_options(&self) -> &'static str {
        ""
    }

    /// Returns the definition of a column that serves as the primary key, on a server that takes no table without one.
    fn stand_in_key(&self) -> Option<String> {
        None
    }

    /// Returns the words after INSERT or UPDATE that make a breach of a constraint fail, whatever the table declares.
    fn conflict_override(&self, _table: &Table) -> &'static str {
        ""
    }

    /// Returns `None` for a database that cannot do that, or that checks foreign keys only at a statement's end anyway.
    fn suspend_foreign_keys(&self) -> Option<Suspension> {
        None
    }

    /// Puts off the checks of deferrable constraints until the commit.
    fn defer_constraints(&self) -> Option<&'static str> {
        None
    }

    /// Returns the statements to run before and after such a query, inside a transaction.
    fn session_settings(&self, _workload: Workload) -> Option<[String; 2]> {
        None
    }

    /// Writes the index that follows a scratch table's columns, so that it can be searched by its key.
    fn scratch_key(&self, _table: &Table) -> Option<String> {
        None
    }

    /// Readies a filled scratch table for joins on its key.
    fn after_filling(&self, _table: &Table) -> Option<String> {
        None
    }

    /// Tunes one of downflow's own tables, whose blobs do not compress.
    fn after_creating_ledger(&self, _table: &Table) -> Option<String> {
        None
    }

    /// Gives a column the declaration that `new` has. Returns `None` if the database has no statement for that.
    fn retype(&self, _table: &Table, _old: &Column, _new: &Column) -> Option<String> {
        None
    }

    /// Returns `None` if the database cannot give the table this name, as in another schema.
    fn rename_table(&self, _from: &TableName, _to: &TableName) -> Option<Vec<String>> {
        None
    }

    fn rename_column(&self, _table: &TableName, _from: &str, _to: &str) -> Option<String> {
        None
    }

    /// Writes a column, whose quoted `name` is given, in an index on `width` columns.
    fn index_part(&self, name: String, _column: &Column, _width: usize) -> String {
        name
    }

    /// Names the table in CREATE INDEX, if that takes another name than other statements do.
    fn indexed_table(&self, _table: &Table) -> Option<String> {
        None
    }

    /// Declines a query that other programs could not read as a view.
    fn check_view(&self, _query: &str) -> Rendered<()> {
        Ok(())
    }

    /// Returns a role's name as the catalog spells it, if that is not how a new table's name would be spelled.
    fn own_role_name(&self, _role: &Name) -> Option<String> {
        None
    }

    /// Writes a whole GRANT to a `role` from `own_role_name`.
    fn own_grant(&self, _privilege: &str, _object: &str, _role: &str) -> Option<String> {
        None
    }

    /// Takes deleted rows out of the database's files, where that is up to the client. It runs outside a transaction.
    fn purge(&self, _table: &Table) -> Option<String> {
        None
    }

    /// Gathers the statistics of a table that has been filled with this many rows, if that is worth it.
    fn analyze(&self, _table: &Table, _rows: u64) -> Option<String> {
        None
    }

    /// Returns the words between an INSERT's columns and its rows.
    fn insert_option(&self, _columns: &[Column]) -> &'static str {
        ""
    }

    /// Writes an UPDATE that joins `source`. `target` and `source` come with their aliases, and `old` is the target's.
    fn update(
        &self,
        target: &str,
        source: &str,
        _old: &str,
        assignments: &[(String, String)],
        condition: &str,
    ) -> String {
        format!("UPDATE {target}{BREAK}SET{}{BREAK}FROM {source}{BREAK}WHERE{condition}", settings(assignments, ""))
    }

    /// Writes `update` as a MERGE, for a database that has no joins in UPDATE. `condition` may be empty.
    fn merge(&self, _target: &str, _source: &str, _on: &Sql, _assignments: &str, _condition: &str) -> Option<String> {
        None
    }

    /// Writes an UPDATE that joins no other table.
    fn update_alone(&self, target: &str, _old: &str, assignments: &str, condition: &str) -> String {
        format!("UPDATE {target}{BREAK}SET{assignments}{BREAK}WHERE{condition}")
    }

    fn delete(&self, target: &str, _old: &str, condition: &str) -> String {
        format!("DELETE FROM {target}{BREAK}WHERE{condition}")
    }
}

impl dyn Dialect + '_ {
    pub fn create_schema(&self, schema: &str) -> Option<String> {
        self.grammar().creates_schemas.then(|| format!("CREATE SCHEMA {}", self.quote(schema)))
    }

    /// Returns a role's name as the catalog spells it.
    pub fn role_name(&self, role: &Name) -> String {
        match role.matches(statement::PUBLIC) {
            true => statement::PUBLIC.into(),
            false => self.own_role_name(role).unwrap_or_else(|| self.grammar().new_name(role)),
        }
    }

    pub fn grant(&self, privilege: &str, object: &str, role: &str) -> String {
        match role {
            statement::PUBLIC => format!("GRANT {privilege} ON {object} TO {role}"),
            _ if let Some(own) = self.own_grant(privilege, object, role) => own,
            _ => format!("GRANT {privilege} ON {object} TO {}", self.quote(role)),
        }
    }

    pub fn truncates(&self, table: &Table) -> bool {
        self.grammar().truncates && table.kind != TableKind::View
    }

    /// Empties a table inside the transaction.
    pub fn empty(&self, table: &Table) -> String {
        format!("{} {}", if self.truncates(table) { "TRUNCATE" } else { "DELETE FROM" }, self.table(table))
    }
}

pub fn standard_column_renaming(dialect: &dyn Dialect, table: &TableName, from: &str, to: &str) -> Option<String> {
    Some(format!(
        "ALTER TABLE {} RENAME COLUMN {} TO {}",
        dialect.qualified(table),
        dialect.quote(from),
        dialect.quote(to)
    ))
}

/// Renames a table within its schema.
pub fn standard_table_renaming(dialect: &dyn Dialect, from: &TableName, to: &TableName) -> Option<Vec<String>> {
    let sql = format!("ALTER TABLE {} RENAME TO {}", dialect.qualified(from), dialect.quote(&to.name));
    (from.schema == to.schema).then(|| vec![sql])
}

/// Writes the assignments that follow SET. Each column's name starts with `prefix`.
pub fn settings(assignments: &[(String, String)], prefix: &str) -> String {
    list(&assignments.iter().map(|(column, value)| format!("{prefix}{column} = {value}")).collect_vec(), ",")
}

pub fn standard_merge(target: &str, source: &str, on: &Sql, assignments: &str, condition: &str) -> String {
    let and = if condition.is_empty() { "" } else { " AND" };
    format!(
        "MERGE INTO {target}{BREAK}USING {source} ON {on}{BREAK}WHEN MATCHED{and}{condition}{BREAK}THEN UPDATE SET{assignments}"
    )
}
