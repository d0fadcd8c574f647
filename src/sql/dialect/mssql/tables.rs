//! SQL Server's stored columns, and its statements other than queries.

use super::{Mssql, NAME, equal, text, types};
use crate::plan::catalog::{Table, TableName};
use crate::sql::Rendered;
use crate::sql::dialect::{Comparisons, Dialect, Statements, StoredColumns, settings, strict};
use crate::sql::fragment::{BREAK, Sql};
use crate::value::{Column, Type};

impl StoredColumns for Mssql {
    fn declare(&self, column: &Column, key_columns: usize) -> Column {
        types::declare(column, key_columns)
    }

    fn stored(&self, value: Sql, column: &Column) -> Sql {
        let word = strict::word(column, NAME);
        let has_seven_places = column.is(|native| native.is_cut_to_micros && native.declaration.ends_with("(7)"));
        let cut = "DATEADD(nanosecond, -(DATEPART(nanosecond, {0}) % 1000), {0})";
        let value = if has_seven_places { Sql::fill(cut, &[value]) } else { value };
        let template = match word.as_str() {
            "tinyint" => "CAST({0} AS smallint)",
            "money" | "smallmoney" => "CAST({0} AS decimal(19,4))",
            // A `datetime` counts in three-hundredths of a second, and shows them rounded to milliseconds.
            "datetime" | "smalldatetime" => "CAST({0} AS datetime2(3))",
            "datetimeoffset" => "CAST(SWITCHOFFSET({0}, 0) AS datetime2(7))",
            "uniqueidentifier" => "LOWER(CAST({0} AS nvarchar(36)))",
            "xml" => "CAST({0} AS nvarchar(max))",
            "timestamp" => "CAST({0} AS binary(8))",
            "image" | "hierarchyid" | "geometry" | "geography" => "CAST({0} AS varbinary(max))",
            _ if column.ty.is_text() => return text::stored(value, column, &word),
            _ => return value,
        };
        Sql::fill(template, &[value])
    }

    fn same_key(&self, left: &Sql, right: &Sql, column: &Column) -> Sql {
        let lengths = [left, right].map(|side| Sql::call("DATALENGTH", [side]));
        match column.ty {
            Type::Bytes => Sql::all(&[equal(left, right), equal(&lengths[0], &lengths[1])]),
            _ if column.ty.is_text() => {
                let exact = |side: &Sql| text::exact(&self.stored(side.clone(), column), &column.ty);
                Sql::all(&[equal(left, right), equal(&exact(left), &exact(right))])
            }
            _ => equal(left, right),
        }
    }

    fn same_value(&self, left: Sql, right: Sql, column: &Column) -> Rendered {
        let ty = if matches!(column.ty, Type::Other(_) | Type::Interval) { &Type::TEXT } else { &column.ty };
        let exact = |side: &Sql| self.equatable(self.stored(side.clone(), column), ty);
        Ok(strict::same(&left, &right, &equal(&exact(&left)?, &exact(&right)?)))
    }
}

impl Statements for Mssql {
    fn rename_table(&self, from: &TableName, to: &TableName) -> Option<Vec<String>> {
        let sql = format!("EXEC sp_rename {}, {}", text::string(&self.qualified(from)), text::string(&to.name));
        (from.schema == to.schema).then(|| vec![sql])
    }

    fn rename_column(&self, table: &TableName, from: &str, to: &str) -> Option<String> {
        let column = format!("{}.{}", self.qualified(table), self.quote(from));
        Some(format!("EXEC sp_rename {}, {}, 'COLUMN'", text::string(&column), text::string(to)))
    }

    fn retype(&self, table: &Table, _old: &Column, column: &Column) -> Option<String> {
        let name = self.quote(&column.name);
        let declaration = &column.native_in(NAME)?.declaration;
        Some(format!("ALTER TABLE {} ALTER COLUMN {name} {declaration}", self.table(table)))
    }

    fn update(
        &self,
        target: &str,
        source: &str,
        old: &str,
        assignments: &[(String, String)],
        condition: &str,
    ) -> String {
        self.update_alone(&format!("{target}, {source}"), old, &settings(assignments, ""), condition)
    }

    fn update_alone(&self, target: &str, old: &str, assignments: &str, condition: &str) -> String {
        format!("UPDATE {old}{BREAK}SET{assignments}{BREAK}FROM {target}{BREAK}WHERE{condition}")
    }

    fn delete(&self, target: &str, old: &str, condition: &str) -> String {
        format!("DELETE {old} FROM {target}{BREAK}WHERE{condition}")
    }
}
