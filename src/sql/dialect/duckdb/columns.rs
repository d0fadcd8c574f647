//! DuckDB's column types: what they are to downflow, and which one each kind of value gets.

use super::decimals::{MOST_DIGITS, MOST_PLACES};
use super::{Duckdb, NAME, casts, fill, type_name};
use crate::plan::Expr;
use crate::sql::dialect::{Argument, StoredColumns, declared, strict};
use crate::sql::fragment::Binding;
use crate::sql::{Rendered, Sql};
use crate::value::{Column, Native, Type};

const NANOSECONDS: &str = "TIMESTAMP_NS";

/// DuckDB's cast would round, and infinity has no whole number of microseconds.
const WHOLE_MICROS: &str = "CAST(CASE WHEN isfinite({0}) AND epoch_ns({0}) % 1000 <> 0 THEN error({1}) ELSE {0} END \
    AS TIMESTAMP)";
const CUT_TO_MICROS: &str = "CASE WHEN isinf({0}) THEN CAST({0} AS TIMESTAMP) \
    ELSE make_timestamp((epoch_ns({0}) - (epoch_ns({0}) % 1000 + 1000) % 1000) // 1000) END";

/// Returns the column that has this declaration in DuckDB's catalog.
pub fn described(name: &str, declaration: &str) -> Column {
    let ty = match declaration {
        "BOOLEAN" => Type::Bool,
        "TINYINT" | "UTINYINT" | "SMALLINT" => Type::SmallInt,
        "USMALLINT" | "INTEGER" => Type::Int,
        "UINTEGER" | "BIGINT" => Type::BigInt,
        "UBIGINT" => Type::decimal(20, 0),
        // The rare value that has 39 digits fails when it is read.
        "HUGEINT" | "UHUGEINT" => Type::decimal(MOST_DIGITS, 0),
        "FLOAT" => Type::Real,
        "DOUBLE" => Type::Double,
        "VARCHAR" => Type::TEXT,
        "BLOB" => Type::Bytes,
        "DATE" => Type::Date,
        "TIME" => Type::Time,
        "TIMESTAMP" | "TIMESTAMP_S" | "TIMESTAMP_MS" | NANOSECONDS => Type::Timestamp,
        "TIMESTAMP WITH TIME ZONE" => Type::TimestampTz,
        "INTERVAL" => Type::Interval,
        "UUID" => Type::Uuid,
        _ => match strict::parts(declaration) {
            (word, bounds) if word == "decimal" && bounds.len() == 2 && declaration.ends_with(')') => {
                Type::decimal(bounds[0] as u16, bounds[1] as u16)
            }
            // Without round brackets, an enum with a new label counts as another type, and a target follows it.
            _ => Type::Other(declaration.replace('(', "<").replace(')', ">").into()),
        },
    };
    let second_digits = match declaration {
        "TIMESTAMP_S" => Some(0),
        "TIMESTAMP_MS" => Some(3),
        _ => None,
    };
    let native = Native { dialect: NAME, declaration: declaration.into(), second_digits, ..Native::default() };
    Column { name: name.into(), ty, native: Some(native.into()) }
}

/// Writes a stored value of `old` as one of `new`, if DuckDB can convert it as a cast in a flow would.
pub fn converted(value: Sql, old: &Column, new: &Column) -> Option<Sql> {
    let value = Argument { expr: &Expr::null(old.ty.clone()), sql: Duckdb::default().stored(value, old) };
    casts::cast(&value, &new.ty)
}

/// Whether a DECIMAL would be likely to lose digits of the column's values, or to refuse them.
fn outgrows_decimal(column: &Column) -> bool {
    match column.ty {
        Type::Decimal { precision: Some(precision), .. } => precision > MOST_DIGITS,
        Type::Decimal { scale: Some(scale), .. } => scale > MOST_PLACES,
        // A computed value, such as an average, gets a fixed number of places. A stored one may have any.
        Type::Decimal { .. } => column.native.is_some(),
        _ => false,
    }
}

impl StoredColumns for Duckdb {
    fn declare(&self, column: &Column, _key_columns: usize) -> Column {
        match column.native_in(NAME) {
            Some(native) if native.is_cut_to_micros => described(&column.name, "TIMESTAMP"),
            Some(native) => described(&column.name, &native.declaration),
            None if outgrows_decimal(column) => declared(column, NAME, Type::TEXT, "VARCHAR"),
            None => described(&column.name, &type_name(&column.ty)),
        }
    }

    fn has_room_for(&self, ty: &Type) -> bool {
        !ty.is_decimal() || ty.scale().is_some() && !outgrows_decimal(&Column::new("", ty.clone()))
    }

    fn stored(&self, value: Sql, column: &Column) -> Sql {
        let Some(native) = column.native_in(NAME) else { return value };
        match native.declaration.as_str() {
            _ if native.odd_collation => value.collate("\"binary\""),
            NANOSECONDS if native.is_cut_to_micros => fill(CUT_TO_MICROS, &[value]),
            NANOSECONDS => {
                let message = format!(
                    "column {} has digits past the microsecond; to cut them off, give the datastore `nanoseconds: cut`",
                    column.name
                );
                fill(WHOLE_MICROS, &[value, Sql::quoted(&message)])
            }
            declaration if declaration == type_name(&column.ty) => value,
            _ => value.cast(type_name(&column.ty)),
        }
    }

    fn same_key(&self, left: &Sql, right: &Sql, column: &Column) -> Sql {
        let exact = |side: &Sql| match column.is(|native| native.odd_collation) {
            true => side.collate("\"binary\""),
            false => side.clone(),
        };
        exact(left).infix("=", &exact(right), Binding::Comparison)
    }

    /// `1 day` equals `24:00:00`, and a target's nanoseconds are a difference to repair.
    fn distinguishable(&self, value: Sql, column: &Column) -> Rendered {
        Ok(match column.ty {
            Type::Interval => value.cast("VARCHAR"),
            Type::Timestamp => value,
            _ => self.stored(value, column),
        })
    }
}
