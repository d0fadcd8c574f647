//! SQLite has no ALTER for a column's type or a table's key. A type is edited in the table's definition, and for a key
//! the table is made anew: <https://sqlite.org/lang_altertable.html#otheralter>.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;

use super::SqliteConnection;
use crate::error::{Error, Result};
use crate::plan::Expr;
use crate::plan::catalog::Table;
use crate::sql::dialect::sqlite::Sqlite;
use crate::sql::dialect::{Argument, StoredColumns};
use crate::sql::{Dialect, Sql, statement};
use crate::store::constraints::Constraints;
use crate::store::{Catalog, Connection, Reshaping, TableKeys};
use crate::value::{Column, cast};

/// Whether the table has only what `key_statements` writes again, and no foreign key would notice its drop.
fn can_be_made_anew(table: &Table) -> bool {
    static QUOTED: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#""[^"]*"|'[^']*'"#).expect("a valid pattern"));
    static CLAUSE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?i)\b(as|check|collate|conflict|references)\b").expect("a valid pattern"));
    table.referenced_by.is_empty() && !CLAUSE.is_match(&QUOTED.replace_all(&table.version, ""))
}

fn is_whole_key(table: &Table, column: &Column) -> bool {
    table.key_columns().map(|part| &part.name).eq([&column.name])
}

pub fn can_retype(table: &Table, old: &Column, new: &Column) -> bool {
    let keeps_rows = !is_whole_key(table, old) || old.ty.unbounded() == new.ty.unbounded();
    table.version.contains(&statement::definition(&Sqlite, old)) && (keeps_rows || can_be_made_anew(table))
}

impl SqliteConnection {
    fn edit_definition(&self, table: &Table, old: &str, new: &str) -> Result<()> {
        let inner = self.inner.borrow();
        let version: i64 = inner.query_row("PRAGMA schema_version", [], |row| row.get(0))?;
        inner.execute_batch("PRAGMA writable_schema = ON")?;
        inner.execute(
            "UPDATE sqlite_schema SET sql = replace(sql, ?1, ?2) WHERE type = 'table' AND name = ?3",
            [old, new, &table.name.name],
        )?;
        Ok(inner.execute_batch(&format!("PRAGMA schema_version = {}; PRAGMA writable_schema = RESET", version + 1))?)
    }

    fn described(&self, table: &Table) -> Result<Table> {
        self.describe(&table.name)?.ok_or_else(|| Error::internal("the table is gone"))
    }

    fn replace_keys(&self, table: &Table, old: &TableKeys, new: &TableKeys) -> Result<()> {
        let statements = self.key_statements(&self.described(table)?, old, new)?;
        statements.iter().flatten().try_for_each(|sql| self.execute(sql).map(drop))
    }

    pub(super) fn change_type(&self, table: &Table, old: &Column, new: &Column) -> Result<()> {
        let [old_definition, new_definition] = [old, new].map(|column| statement::definition(&Sqlite, column));
        if old.ty.unbounded() == new.ty.unbounded() || !cast::exists(&old.ty, &new.ty) {
            return self.edit_definition(table, &old_definition, &new_definition);
        }
        // A key of one integer is the row's number, which is stored in another way.
        let keys = is_whole_key(&self.described(table)?, old)
            .then(|| TableKeys { primary: vec![old.name.clone()], unique: vec![] });
        keys.iter().try_for_each(|keys| self.replace_keys(table, keys, &TableKeys::default()))?;
        // Under this declaration, SQLite neither reads nor stores a value as anything but what it is.
        let name = Sqlite.quote(&old.name);
        let neutral = format!("{name} BLOB");
        self.edit_definition(table, &old_definition, &neutral)?;
        let stored = Argument { expr: &Expr::null(old.ty.clone()), sql: Sqlite.stored(Sql::atom(&name), old) };
        let converted = Sqlite.storing(Sqlite.cast(stored, &new.ty)?, new);
        self.execute(&format!("UPDATE {} SET {name} = {converted}", Sqlite.table(table)))?;
        self.edit_definition(table, &neutral, &new_definition)?;
        keys.iter().try_for_each(|keys| self.replace_keys(table, &TableKeys::default(), keys))
    }
}

impl Reshaping for SqliteConnection {
    fn key_statements(&self, table: &Table, old: &TableKeys, new: &TableKeys) -> Result<Option<Vec<String>>> {
        if !can_be_made_anew(table) {
            return Ok(None);
        }
        let not_null = Constraints::of(self, &table.name)?.not_null;
        let mut parts = Vec::new();
        for column in &table.columns {
            let name = &column.name;
            let is_required = new.primary.contains(name) || not_null.contains(name) && !old.primary.contains(name);
            let default = "SELECT ' DEFAULT (' || dflt_value || ')' FROM pragma_table_xinfo(?1, 'main')
                WHERE name = ?2 AND dflt_value IS NOT NULL";
            let default = self.texts(default, &[&table.name.name, name])?.concat();
            let definition = statement::definition(&Sqlite, column);
            parts.push(format!("{definition}{}{default}", if is_required { " NOT NULL" } else { "" }));
        }
        let keys = [("PRIMARY KEY", &new.primary), ("UNIQUE", &new.unique)].into_iter();
        let quoted = |names: &[String]| names.iter().map(|name| Sqlite.quote(name)).join(", ");
        parts.extend(
            keys.filter(|(_, names)| !names.is_empty()).map(|(kind, names)| format!("{kind} ({})", quoted(names))),
        );
        let name = Sqlite.table(table);
        let rebuilding = [
            format!("CREATE TEMPORARY TABLE _downflow_kept AS SELECT * FROM {name}"),
            format!("DROP TABLE {name}"),
            format!("CREATE TABLE {name} ({})", parts.join(", ")),
            format!("INSERT INTO {name} SELECT * FROM _downflow_kept"),
            "DROP TABLE _downflow_kept".into(),
        ];
        let attached =
            "SELECT sql FROM sqlite_schema WHERE tbl_name = ?1 AND type IN ('index', 'trigger') AND sql IS NOT NULL";
        Ok(Some(rebuilding.into_iter().chain(self.texts(attached, &[&table.name.name])?).collect()))
    }
}
