//! PostgreSQL's stored columns, and its statements other than queries.

use itertools::Itertools;

use super::{IDENTITY, NAME, Postgres};
use crate::plan::Expr;
use crate::plan::catalog::{Table, TableName};
use crate::sql::Rendered;
use crate::sql::dialect::{Argument, Dialect, Statements, StoredColumns, Workload, declared};
use crate::sql::fragment::{Binding, Sql};
use crate::value::{Column, Native, Type, cast};

impl StoredColumns for Postgres {
    fn declare(&self, column: &Column, _key_columns: usize) -> Column {
        match (column.native_in(NAME), &column.ty) {
            (Some(native), _) => {
                let declaration = native.declaration.trim_end_matches(IDENTITY).into();
                let native = Native { declaration, odd_collation: false, generated: false, ..native.clone() };
                Column { native: Some(native.into()), ..column.clone() }
            }
            (None, Type::Other(name)) if column.native.is_none() => declared(column, NAME, column.ty.clone(), &**name),
            (None, Type::Unknown | Type::Other(_)) => declared(column, NAME, Type::TEXT, "text"),
            (None, Type::Decimal { precision: None, .. }) => declared(column, NAME, Type::DECIMAL, "numeric"),
            (None, ty) => declared(column, NAME, ty.clone(), ty.to_string()),
        }
    }

    fn stored(&self, value: Sql, column: &Column) -> Sql {
        if column.native_in(NAME).is_some_and(|native| native.odd_collation) {
            value.collate("\"default\"")
        } else {
            value
        }
    }

    fn same_key(&self, left: &Sql, right: &Sql, column: &Column) -> Sql {
        let exact = self.stored(left.clone(), column).infix("=", right, Binding::Comparison);
        if column.is(|native| native.odd_collation) {
            Sql::all(&[left.infix("=", right, Binding::Comparison), exact])
        } else {
            exact
        }
    }

    /// `json` has no equality, and `1 day` equals `24:00:00`.
    fn distinguishable(&self, value: Sql, column: &Column) -> Rendered {
        Ok(match column.ty {
            Type::Other(_) | Type::Interval => value.cast("text").collate("\"C\""),
            _ => self.stored(value, column),
        })
    }
}

impl Statements for Postgres {
    fn rename_table(&self, from: &TableName, to: &TableName) -> Option<Vec<String>> {
        let schema = to.schema.as_ref().filter(|_| from.schema != to.schema);
        let moving =
            schema.map(|schema| format!("ALTER TABLE {} SET SCHEMA {}", self.qualified(from), self.quote(schema)));
        let moved = TableName { schema: to.schema.clone(), name: from.name.clone() };
        let naming = crate::sql::dialect::standard_table_renaming(self, &moved, to).filter(|_| moved != *to);
        Some(moving.into_iter().chain(naming.into_iter().flatten()).collect())
    }

    fn rename_column(&self, table: &TableName, from: &str, to: &str) -> Option<String> {
        crate::sql::dialect::standard_column_renaming(self, table, from, to)
    }

    fn analyze(&self, table: &Table, rows: u64) -> Option<String> {
        (rows > 0).then(|| format!("ANALYZE {}", self.table(table)))
    }

    fn session_settings(&self, workload: Workload) -> Option<[String; 2]> {
        let settings: &[_] = match workload {
            Workload::ManyNarrowRows => &[
                // The planner prices every row that a worker hands on as if it were wide, and so would use no worker.
                // At this price, a scan that computes next to nothing still gets none: handing a row on costs as much.
                ("parallel_tuple_cost", "0.02"),
                // A checksum is one long expression, so optimising its compiled code pays at half the usual cost.
                ("jit_optimize_above_cost", "250000"),
            ],
            Workload::ManyGroups => &[("hash_mem_multiplier", "1000")],
            Workload::NotAwaited => &[("parallel_setup_cost", "1e12")],
        };
        Some([
            settings.iter().map(|(setting, value)| format!("SET LOCAL {setting} TO {value}")).join("; "),
            settings.iter().map(|(setting, _)| format!("SET LOCAL {setting} TO DEFAULT")).join("; "),
        ])
    }

    fn defer_constraints(&self) -> Option<&'static str> {
        Some("SET CONSTRAINTS ALL DEFERRED")
    }

    fn after_filling(&self, table: &Table) -> Option<String> {
        let key = table.key.iter().map(|position| self.quote(&table.columns[*position].name)).join(", ");
        Some(format!("ANALYZE {}{}", self.table(table), if key.is_empty() { key } else { format!(" ({key})") }))
    }

    fn after_creating_ledger(&self, table: &Table) -> Option<String> {
        let blobs = table.columns.iter().find(|column| column.ty == Type::Bytes)?;
        Some(format!("ALTER TABLE {} ALTER COLUMN {} SET STORAGE EXTERNAL", self.table(table), self.quote(&blobs.name)))
    }

    /// The cast has no bounds, since a written one would cut a value where the column itself refuses it.
    fn retype(&self, table: &Table, old: &Column, new: &Column) -> Option<String> {
        let name = self.quote(&new.name);
        let head =
            format!("ALTER TABLE {} ALTER COLUMN {name} TYPE {}", self.table(table), new.native_in(NAME)?.declaration);
        if old.ty.distance_to(&new.ty).is_some() {
            return Some(head);
        }
        // A float's text has all its digits, and text converts to any type.
        let value = match cast::exists(&old.ty, &new.ty) && !old.ty.is_float() {
            true => Argument { expr: &Expr::null(old.ty.clone()), sql: Sql::atom(name) },
            false => Argument { expr: &Expr::null(Type::TEXT), sql: Sql::atom(name).cast("text") },
        };
        let by_way_of = if old.ty.is_float() && new.ty.is_integer() { Type::DECIMAL } else { new.ty.unbounded() };
        Some(format!("{head} USING {}", self.cast(value, &by_way_of).ok()?))
    }

    fn insert_option(&self, columns: &[Column]) -> &'static str {
        if columns.iter().any(|column| column.is(|native| native.declaration.ends_with(IDENTITY))) {
            " OVERRIDING SYSTEM VALUE"
        } else {
            ""
        }
    }
}
