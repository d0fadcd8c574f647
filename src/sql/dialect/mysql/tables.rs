//! MySQL's stored columns, and its statements other than queries.

use super::{MOST_PLACES, Mysql, NAME, STAND_IN_KEY, as_decimal, decimal_type};
use crate::plan::catalog::{Name, Table, TableName};
use crate::sql::dialect::{Dialect, Statements, StoredColumns, Suspension, declared, settings};
use crate::sql::fragment::{BREAK, Binding, Sql};
use crate::value::{Column, Native, Type};

/// InnoDB's keys hold 3,072 bytes, and a character may take four.
const KEY_CHARACTERS: u32 = 768;

impl StoredColumns for Mysql {
    fn declare(&self, column: &Column, key_columns: usize) -> Column {
        let is_textual =
            column.ty.form() == crate::value::Form::Text && !column.ty.is_decimal() || column.ty == Type::Bytes;
        if let Some(native) = column.native_in(NAME).filter(|_| key_columns == 0 || !is_textual) {
            return Column { native: Some(Native { generated: false, ..native.clone() }.into()), ..column.clone() };
        }
        let room = KEY_CHARACTERS / key_columns.max(1) as u32;
        let text =
            |declaration: &str| format!("{declaration} CHARACTER SET utf8mb4 COLLATE {}", self.exact_collation());
        let varchar = |length: u32| (Type::Text(Some(length)), text(&format!("varchar({length})")));
        let (ty, declaration) = match &column.ty {
            Type::Bool => (Type::SmallInt, "tinyint(1)".into()),
            Type::SmallInt | Type::Int | Type::BigInt | Type::Date => (column.ty.clone(), column.ty.to_string()),
            Type::Decimal { .. } => {
                let (precision, scale) = decimal_type(&column.ty);
                (Type::decimal(precision, scale), format!("decimal({precision},{scale})"))
            }
            Type::Real => (Type::Real, "float".into()),
            Type::Double => (Type::Double, "double".into()),
            Type::Time => (Type::Time, "time(6)".into()),
            Type::Timestamp | Type::TimestampTz => (Type::Timestamp, "datetime(6)".into()),
            Type::Bytes => {
                (Type::Bytes, if key_columns > 0 { format!("varbinary({room})") } else { "longblob".into() })
            }
            Type::Uuid => varchar(36),
            Type::Text(Some(length)) | Type::Char(length) if key_columns > 0 => varchar(room.min(*length)),
            _ if key_columns > 0 => varchar(room),
            // Longer ones would soon pass the limit of 65,535 bytes on a row.
            Type::Text(Some(length @ ..=255)) | Type::Char(length @ ..=255) => varchar(*length),
            _ => (Type::TEXT, text("longtext")),
        };
        declared(column, NAME, ty, declaration)
    }

    fn stored(&self, value: Sql, column: &Column) -> Sql {
        let declaration = column.native_in(NAME).map_or("", |native| &native.declaration);
        let is_odd =
            declaration.contains("unsigned") || declaration.starts_with("bit") || declaration.starts_with("year");
        match &column.ty {
            Type::Text(_) | Type::Char(_) | Type::Other(_) | Type::Uuid if column.is(|native| native.odd_collation) => {
                self.exact(&value)
            }
            ty if ty.is_integer() && is_odd => value.cast("SIGNED"),
            ty if ty.is_decimal() && is_odd => as_decimal(&value, ty),
            Type::Real => value.cast("DOUBLE"),
            Type::Date | Type::Timestamp | Type::TimestampTz if self.zero_dates_as_null => {
                Sql::fill("CASE WHEN MONTH({0}) > 0 AND DAYOFMONTH({0}) > 0 THEN {0} END", &[value])
            }
            _ => value,
        }
    }

    /// MySQL copies a subquery's rows to a table, which takes no zero date.
    fn passes_bare(&self, column: &Column) -> bool {
        self.is_mariadb || !self.zero_dates_as_null || !(column.ty == Type::Date || column.ty.is_timestamp())
    }

    /// A quotient has more places than any column, so it is rounded. A column that is merely copied stays bare.
    fn storing(&self, value: Sql, column: &Column) -> Sql {
        match &value.bare {
            Some(bare)
                if column.native.is_some()
                    && bare.1.native.as_ref().map(|native| &native.declaration)
                        == column.native.as_ref().map(|native| &native.declaration)
                    && !self.zero_dates_as_null
                    && !column.ty.is_text() =>
            {
                Sql::atom(&bare.0)
            }
            _ if column.ty.scale() == Some(MOST_PLACES) => Sql::call("ROUND", [value, Sql::number(MOST_PLACES)]),
            _ => value,
        }
    }

    fn same_key(&self, left: &Sql, right: &Sql, column: &Column) -> Sql {
        let plain = left.infix("=", right, Binding::Comparison);
        if column.is(|native| native.odd_collation) {
            Sql::all(&[plain, self.exact(left).infix("=", &self.exact(right), Binding::Comparison)])
        } else {
            plain
        }
    }
}

/// Indexes only the first `prefix` characters of a column that may have more than `room`.
fn with_prefix(name: String, column: &Column, room: u32, prefix: u32) -> String {
    let declaration = column.native_in(NAME).map_or("", |native| &native.declaration);
    let is_long = match column.ty {
        Type::Text(Some(length)) | Type::Char(length) => length > room,
        _ => declaration.split(' ').next().is_some_and(|name| name.ends_with("text") || name.ends_with("blob")),
    };
    if is_long { format!("{name}({prefix})") } else { name }
}

impl Statements for Mysql {
    fn index_part(&self, name: String, column: &Column, width: usize) -> String {
        let room = KEY_CHARACTERS / width.max(1) as u32;
        with_prefix(name, column, room, room)
    }

    /// A name keeps its letter case. The catalog shows a role, and a user of any host, without a host.
    fn own_role_name(&self, role: &Name) -> Option<String> {
        Some(role.text.trim_end_matches("@%").into())
    }

    /// Under downflow's own `sql_mode`, MariaDB would create a user for a name that it does not know.
    fn own_grant(&self, privilege: &str, object: &str, role: &str) -> Option<String> {
        let account = match role.rsplit_once('@') {
            Some((user, host)) => format!("{}@{}", self.quote(user), self.quote(host)),
            None => self.quote(role),
        };
        let guard = if self.is_mariadb { "SET STATEMENT sql_mode = 'NO_AUTO_CREATE_USER' FOR " } else { "" };
        Some(format!("{guard}GRANT {privilege} ON {object} TO {account}"))
    }

    fn rename_table(&self, from: &TableName, to: &TableName) -> Option<Vec<String>> {
        Some(vec![format!("RENAME TABLE {} TO {}", self.qualified(from), self.qualified(to))])
    }

    fn rename_column(&self, table: &TableName, from: &str, to: &str) -> Option<String> {
        crate::sql::dialect::standard_column_renaming(self, table, from, to)
    }

    fn analyze(&self, table: &Table, rows: u64) -> Option<String> {
        (rows > 0).then(|| format!("ANALYZE TABLE {}", self.table(table)))
    }

    fn table_options(&self) -> &'static str {
        if self.has_old_defaults { " ENGINE = InnoDB ROW_FORMAT = DYNAMIC" } else { "" }
    }

    fn stand_in_key(&self) -> Option<String> {
        self.requires_primary_key
            .then(|| format!("{STAND_IN_KEY} bigint NOT NULL AUTO_INCREMENT INVISIBLE PRIMARY KEY"))
    }

    fn suspend_foreign_keys(&self) -> Option<Suspension> {
        Some(Suspension { start: "SET foreign_key_checks = OFF", end: Some("SET foreign_key_checks = ON") })
    }

    /// The index is declared with the table, since making it later would commit the transaction.
    fn scratch_key(&self, table: &Table) -> Option<String> {
        let room = KEY_CHARACTERS / table.key.len().max(1) as u32;
        let part = |column: &Column| with_prefix(self.quote(&column.name), column, room, room.min(60));
        (!table.key.is_empty())
            .then(|| Sql::call("KEY ", table.key.iter().map(|position| part(&table.columns[*position]))).text)
    }

    fn retype(&self, table: &Table, _old: &Column, column: &Column) -> Option<String> {
        Some(format!(
            "ALTER TABLE {} MODIFY {} {}",
            self.table(table),
            self.quote(&column.name),
            column.native_in(NAME)?.declaration
        ))
    }

    fn update(
        &self,
        target: &str,
        source: &str,
        old: &str,
        assignments: &[(String, String)],
        condition: &str,
    ) -> String {
        let assignments = settings(assignments, &format!("{old}."));
        format!("UPDATE {target}, {source}{BREAK}SET{assignments}{BREAK}WHERE{condition}")
    }

    fn delete(&self, target: &str, old: &str, condition: &str) -> String {
        format!("DELETE {old} FROM {target}{BREAK}WHERE{condition}")
    }
}
