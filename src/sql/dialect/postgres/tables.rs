//! PostgreSQL's stored columns, and its statements other than queries.

use itertools::Itertools;

use super::{IDENTITY, NAME, Postgres};
use crate::plan::catalog::Table;
use crate::sql::Rendered;
use crate::sql::dialect::{Dialect, Statements, StoredColumns, Workload, declared};
use crate::sql::fragment::{Binding, Sql};
use crate::value::{Column, Native, Type};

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

    fn retype(&self, table: &Table, column: &Column) -> Option<String> {
        Some(format!(
            "ALTER TABLE {} ALTER COLUMN {} TYPE {}",
            self.table(table),
            self.quote(&column.name),
            column.native_in(NAME)?.declaration
        ))
    }

    fn insert_option(&self, columns: &[Column]) -> &'static str {
        if columns.iter().any(|column| column.is(|native| native.declaration.ends_with(IDENTITY))) {
            " OVERRIDING SYSTEM VALUE"
        } else {
            ""
        }
    }
}
