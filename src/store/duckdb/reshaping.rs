//! DuckDB has no ALTER for a key, or for the type of a column in one, and none at all for a table with an index. So
//! a table is made anew within the load's transaction, and its indexes step aside for a new name.

use itertools::Itertools;

use super::DuckdbConnection;
use crate::error::{Error, Result};
use crate::plan::catalog::{Table, TableName};
use crate::sql::dialect::duckdb::converted;
use crate::sql::{Dialect, Sql, statement};
use crate::store::constraints::Constraints;
use crate::store::{Catalog, Connection, Reshaping, TableKeys};
use crate::value::Column;

const KEPT_ROWS: &str = "_downflow_kept";
const OF_TABLE: &str = "database_name = current_database() AND schema_name = $schema AND table_name = $table";

/// Whether the table has only what is written again, and no foreign key would notice its drop.
pub fn can_be_made_anew(table: &Table) -> bool {
    let is_plain = |column: &Column| !column.is(|native| native.generated || native.odd_collation);
    table.referenced_by.is_empty() && !table.version.contains("FOREIGN KEY") && table.columns.iter().all(is_plain)
}

impl DuckdbConnection {
    /// Returns the statements that give the table these columns and keys. `values` are its rows in those columns.
    fn rebuilding(&self, table: &Table, values: &str, old: &TableKeys, new: &TableKeys) -> Result<Vec<String>> {
        let dialect = &self.dialect;
        let name = dialect.table(table);
        let sql = format!("SELECT column_name, column_default, comment FROM duckdb_columns() WHERE {OF_TABLE}");
        let stored = self.ask(&sql, &table.name)?;
        let not_null = Constraints::of(self, &table.name)?.not_null;
        let mut parts = Vec::new();
        for column in &table.columns {
            let is_required = not_null.contains(&column.name) && !old.primary.contains(&column.name);
            let default = stored.iter().find(|[name, default, _]| *name == column.name && !default.is_empty());
            let default = default.map(|[_, default, _]| format!(" DEFAULT ({default})")).unwrap_or_default();
            let definition = statement::definition(dialect, column);
            parts.push(format!("{definition}{default}{}", if is_required { " NOT NULL" } else { "" }));
        }
        let keys = [("PRIMARY KEY", &new.primary), ("UNIQUE", &new.unique)].into_iter();
        for (kind, names) in keys.filter(|(_, names)| !names.is_empty()) {
            parts.push(format!("{kind} ({})", names.iter().map(|name| dialect.quote(name)).join(", ")));
        }
        let sql = format!(
            "SELECT constraint_type, constraint_text, array_to_string(constraint_column_names, chr(10))
            FROM duckdb_constraints() WHERE {OF_TABLE} AND constraint_type IN ('CHECK', 'UNIQUE')"
        );
        let others = self.ask(&sql, &table.name)?.into_iter();
        let others = others.filter(|[kind, _, columns]| kind == "CHECK" || *columns != old.unique.join("\n"));
        parts.extend(others.map(|[_, text, _]| text));

        let mut statements = vec![
            format!("CREATE TEMPORARY TABLE {KEPT_ROWS} AS SELECT {values} FROM {name}"),
            format!("DROP TABLE {name}"),
            format!("CREATE TABLE {name} ({})", parts.join(", ")),
            format!("INSERT INTO {name} SELECT * FROM {KEPT_ROWS}"),
            format!("DROP TABLE {KEPT_ROWS}"),
        ];
        statements.extend(
            self.ask::<1>(&format!("SELECT sql FROM duckdb_indexes() WHERE {OF_TABLE}"), &table.name)?.concat(),
        );
        let own =
            self.ask::<1>(&format!("SELECT comment FROM duckdb_tables() WHERE {OF_TABLE}"), &table.name)?.concat();
        let own = own.into_iter().map(|comment| (format!("TABLE {name}"), comment));
        let of_columns = stored
            .into_iter()
            .map(|[column, _, comment]| (format!("COLUMN {name}.{}", dialect.quote(&column)), comment));
        let comments = own.chain(of_columns).filter(|(_, comment)| !comment.is_empty());
        statements
            .extend(comments.map(|(object, comment)| format!("COMMENT ON {object} IS {}", Sql::quoted(&comment))));
        Ok(statements)
    }

    fn described(&self, name: &TableName) -> Result<Table> {
        self.describe(name)?.ok_or_else(|| Error::internal("the table is gone"))
    }

    pub(super) fn change_type(&self, table: &TableName, old: &Column, new: &Column) -> Result<()> {
        let mut table = self.described(table)?;
        let mut values = Vec::new();
        for column in &mut table.columns {
            let value = Sql::atom(self.dialect.quote(&column.name));
            if column.name != old.name {
                values.push(value);
                continue;
            }
            // Where no cast has the one meaning, the values are NULL or will all be loaded again.
            values.push(converted(value.clone(), old, new).unwrap_or_else(|| value.cast("VARCHAR")));
            *column = new.clone();
        }
        let keys = TableKeys { primary: table.key_names(), unique: vec![] };
        let statements = self.rebuilding(&table, &values.iter().join(", "), &keys, &keys)?;
        statements.iter().try_for_each(|sql| self.execute(sql).map(drop))
    }

    /// Runs a statement that renames the table or one of its columns, and gives the indexes the new names.
    pub(super) fn rename(&self, name: &TableName, sql: &str) -> Result<()> {
        let query = self.catalog_queries().indexes.unwrap_or_default();
        // The names that start with a blank stand for constraints, which follow by themselves.
        let parts = self.ask(query, name)?.into_iter().filter(|[index, _, _]| !index.starts_with(' ')).collect_vec();
        if parts.is_empty() || parts.iter().any(|[_, _, column]| column.is_empty()) {
            return self.execute(sql).map(drop);
        }
        let schema = name.schema.as_deref().unwrap_or_default();
        let before = self.described(name)?;
        let names_before = self.table_names(schema)?;
        let indexes = parts.iter().into_group_map_by(|[index, unique, _]| (index, unique == "Y"));
        for (index, _) in indexes.keys() {
            let index = TableName { name: (*index).clone(), ..name.clone() };
            self.execute(&format!("DROP INDEX {}", self.dialect.qualified(&index)))?;
        }
        self.execute(sql)?;
        let new_name = self.table_names(schema)?.into_iter().find(|table| !names_before.contains(table));
        let after = self.described(&TableName { name: new_name.unwrap_or(name.name.clone()), ..name.clone() })?;
        for ((index, is_unique), parts) in indexes {
            let positions = parts.iter().filter_map(|[_, _, column]| before.column_for(column));
            let columns = positions.map(|position| after.columns[position].clone()).collect_vec();
            self.execute(&statement::create_index(&self.dialect, &after, index, &columns, is_unique))?;
        }
        Ok(())
    }
}

impl Reshaping for DuckdbConnection {
    /// A cast keeps only 15 of a float's digits.
    fn converts(&self, from: &Column, to: &Column) -> bool {
        !from.ty.is_float() && converted(Sql::null(), from, to).is_some()
    }

    fn key_statements(&self, table: &Table, old: &TableKeys, new: &TableKeys) -> Result<Option<Vec<String>>> {
        let values = statement::names(&self.dialect, &table.columns);
        can_be_made_anew(table).then(|| self.rebuilding(table, &values, old, new)).transpose()
    }
}
