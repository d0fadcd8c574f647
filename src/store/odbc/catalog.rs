//! Tables and types, from ODBC's catalog functions.

use itertools::Itertools;
use odbc_api::handles::{AsStatementRef, Statement};
use odbc_api::{Cursor, CursorImpl, DataType, ResultSetMetadata, sys};

use super::OdbcConnection;
use crate::error::{Error, Result};
use crate::plan::catalog::{Table, TableKind, TableName};
use crate::sql::Dialect;
use crate::sql::dialect::odbc::NAME;
use crate::value::{Column, Native, Type};

/// Returns the columns with these `numbers`, counted from 1, of each row. NULL becomes empty text.
fn texts<const N: usize>(mut cursor: impl Cursor, numbers: [u16; N]) -> Result<Vec<[String; N]>> {
    let mut rows = Vec::new();
    let mut units = Vec::new();
    while let Some(mut row) = cursor.next_row()? {
        let mut texts = numbers.map(|_| String::new());
        for (text, number) in texts.iter_mut().zip(numbers) {
            if row.get_wide_text(number, &mut units)? {
                *text = String::from_utf16_lossy(&units);
            }
        }
        rows.push(texts);
    }
    Ok(rows)
}

/// A database without schemas has one whose name is empty.
pub fn schemas(connection: &OdbcConnection) -> Result<Vec<String>> {
    let mut statement = connection.inner.preallocate()?;
    let names = texts(statement.tables_cursor("", "%", "", "")?, [2])?.concat().into_iter().unique().collect_vec();
    Ok(if names.is_empty() { vec![String::new()] } else { names })
}

/// ODBC has no call for the current schema, and not every database has CURRENT_SCHEMA, so the last resort is a guess.
pub fn default_schemas(connection: &OdbcConnection, schemas: &[String]) -> Vec<String> {
    let ask = |sql| texts(connection.query(sql).ok()?, [1]).ok().map(|rows| rows.concat());
    let is_usual = |name: &&String| schemas.len() == 1 || ["public", "dbo", "main"].contains(&&*name.to_lowercase());
    let told = ["SELECT CURRENT_SCHEMA", "VALUES CURRENT_SCHEMA"].into_iter().find_map(ask);
    told.unwrap_or_else(|| schemas.iter().filter(is_usual).cloned().collect())
}

/// The result is filtered again, since the driver takes the schema's name as a pattern.
pub fn table_names(connection: &OdbcConnection, schema: &str) -> Result<Vec<String>> {
    let mut statement = connection.inner.preallocate()?;
    let listed = texts(statement.tables_cursor(&connection.catalog, schema, "%", "")?, [2, 3])?;
    Ok(listed.into_iter().filter(|[found, _]| found == schema).map(|[_, name]| name).collect())
}

/// Returns the database's types for text and for bytes of any length. odbc-api has no function for this.
pub fn long_types(connection: &OdbcConnection) -> Result<[String; 2]> {
    let name = |ty, standard: &str| {
        let mut statement = connection.inner.preallocate()?;
        let statement = statement.as_stmt_ref();
        // SAFETY: the statement is allocated, and has a cursor once the call has succeeded.
        let cursor = unsafe {
            (sys::SQLGetTypeInfo(statement.as_sys(), ty) == sys::SqlReturn::SUCCESS).then(|| CursorImpl::new(statement))
        };
        let names = cursor.map(|cursor| texts(cursor, [1])).transpose()?;
        Ok::<_, Error>(names.into_iter().flatten().flatten().next().unwrap_or(standard.into()))
    };
    Ok([name(sys::SqlDataType::EXT_LONG_VARCHAR, "CLOB")?, name(sys::SqlDataType::EXT_LONG_VAR_BINARY, "BLOB")?])
}

fn type_of(reported: DataType, name: &str, is_unsigned: bool) -> Type {
    let length =
        |length: Option<std::num::NonZeroUsize>| u32::try_from(length?.get()).ok().filter(|length| *length < 1 << 20);
    let is_zoned = !name.contains("without") && ["tz", "time zone", "offset"].iter().any(|word| name.contains(word));
    match reported {
        _ if matches!(name, "bool" | "boolean") => Type::Bool,
        _ if matches!(name, "uuid" | "uniqueidentifier") => Type::Uuid,
        _ if is_zoned && (name.starts_with("timestamp") || name.starts_with("datetime")) => Type::TimestampTz,
        // A driver reports the nearest type that ODBC has.
        _ if is_zoned || matches!(name, "money" | "interval") => Type::Other(name.into()),
        DataType::Bit => Type::Bool,
        DataType::TinyInt => Type::SmallInt,
        DataType::SmallInt if !is_unsigned => Type::SmallInt,
        DataType::SmallInt => Type::Int,
        DataType::Integer if !is_unsigned => Type::Int,
        DataType::BigInt if is_unsigned => Type::decimal(20, 0),
        DataType::Integer | DataType::BigInt => Type::BigInt,
        DataType::Numeric { precision, scale } | DataType::Decimal { precision, scale } => {
            match (u16::try_from(precision), u16::try_from(scale)) {
                // PostgreSQL's driver reports these bounds for a number that has none.
                (Ok(28), Ok(6)) => Type::DECIMAL,
                (Ok(precision @ 1..=1000), Ok(scale)) if scale <= precision => Type::decimal(precision, scale),
                _ => Type::DECIMAL,
            }
        }
        DataType::Real => Type::Real,
        DataType::Float { .. } | DataType::Double => Type::Double,
        DataType::Date => Type::Date,
        DataType::Time { .. } => Type::Time,
        DataType::Timestamp { .. } => Type::Timestamp,
        DataType::Binary { .. } | DataType::Varbinary { .. } | DataType::LongVarbinary { .. } => Type::Bytes,
        DataType::Char { length: size } | DataType::WChar { length: size } => {
            length(size).map_or(Type::TEXT, Type::Char)
        }
        // Drivers say 255 where they do not know.
        DataType::Varchar { length: size } | DataType::WVarchar { length: size } => {
            Type::Text(length(size).filter(|length| *length != 255))
        }
        DataType::LongVarchar { .. } | DataType::WLongVarchar { .. } => Type::TEXT,
        DataType::Unknown | DataType::Other { .. } => Type::Other(name.into()),
    }
}

/// Returns the database's own name for a result column's type, in lower case. odbc-api has no function for this.
fn type_name(cursor: &mut impl Cursor, number: u16) -> String {
    let mut units = [0u16; 128];
    let mut bytes = 0i16;
    let room = size_of_val(&units) as i16;
    // SAFETY: the statement is open, and the driver writes at most `room` bytes to `units`.
    _ = unsafe {
        let statement = cursor.as_stmt_ref().as_sys();
        let buffer = units.as_mut_ptr().cast();
        sys::SQLColAttributeW(statement, number, sys::Desc::TypeName, buffer, room, &mut bytes, std::ptr::null_mut())
    };
    String::from_utf16_lossy(&units[..bytes.clamp(0, room) as usize / 2]).to_lowercase()
}

/// Describes the columns of `source`, which is any SQL that may follow FROM.
pub fn columns_of(connection: &OdbcConnection, source: &str) -> Result<Vec<Column>> {
    let sql = format!("SELECT * FROM {source} WHERE 1 = 0");
    let mut cursor = connection.query(&sql)?;
    let numbers = 1..=cursor.num_result_cols()?.unsigned_abs();
    let column = |number| {
        let declaration = type_name(&mut cursor, number);
        let reported = cursor.col_data_type(number)?;
        let ty = type_of(reported, &declaration, cursor.column_is_unsigned(number)?);
        let second_digits = match reported {
            DataType::Timestamp { precision: digits @ 0..6 } => Some(digits as u8),
            _ => None,
        };
        let native = Native { dialect: NAME, declaration, second_digits, ..Native::default() };
        Ok(Column { name: cursor.col_name(number)?, ty, native: Some(native.into()) })
    };
    numbers.map(column).collect()
}

pub fn describe(connection: &OdbcConnection, name: &TableName) -> Result<Option<Table>> {
    let schema = name.schema.as_deref().unwrap_or("");
    if !table_names(connection, schema)?.contains(&name.name) {
        return Ok(None);
    }
    let columns = columns_of(connection, &connection.dialect.qualified(name))?;
    let mut statement = connection.inner.preallocate()?;
    // Not every driver knows of keys.
    let listed = statement.primary_keys_cursor(None, Some(schema).filter(|schema| !schema.is_empty()), &name.name);
    let parts = listed.map_or(Ok(vec![]), |cursor| texts(cursor, [4]))?.concat();
    let key: Option<Vec<usize>> =
        parts.iter().map(|part| columns.iter().position(|column| column.name == *part)).collect();
    // Many warehouses record a key without enforcing it.
    let key = key.unwrap_or_default();
    let referring = statement.foreign_keys_cursor(&connection.catalog, schema, &name.name, "", "", "");
    let referenced_by = referring.map_or(Ok(vec![]), |cursor| texts(cursor, [7]))?.concat();
    let table = Table { name: name.clone(), kind: TableKind::Special, columns, referenced_by, ..Table::default() };
    Ok(Some(Table { key, key_is_enforced: false, ..table }))
}
