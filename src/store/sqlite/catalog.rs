//! Tables and their types. A declared type is read by its words, as SQLite reads it for its affinity.

use itertools::Itertools;

use super::{SCHEMA, SqliteConnection};
use crate::error::Result;
use crate::plan::catalog::{Table, TableKind, TableName};
use crate::sql::Dialect;
use crate::sql::dialect::sqlite::{NAME, Sqlite};
use crate::value::{Column, Native, Type};

/// Returns `None` if the declaration names no type.
fn declared_type(declaration: &str) -> Option<Type> {
    let upper = declaration.to_uppercase();
    let has = |words: &[&str]| words.iter().any(|word| upper.contains(word));
    let bounds =
        upper.split(['(', ',', ')']).skip(1).filter_map(|bound| bound.trim().parse::<u32>().ok()).collect_vec();
    Some(match upper.split(['(', ' ']).next().unwrap_or("") {
        "" | "ANY" | "NUM" => return None,
        "BOOL" | "BOOLEAN" => Type::Bool,
        "DATE" => Type::Date,
        "TIME" => Type::Time,
        "TIMESTAMPTZ" => Type::TimestampTz,
        "TIMESTAMP" | "DATETIME" if has(&["WITH TIME"]) => Type::TimestampTz,
        "TIMESTAMP" | "DATETIME" => Type::Timestamp,
        "NUMERIC" | "DECIMAL" | "DEC" | "NUMBER" | "MONEY" => match bounds[..] {
            [precision @ 1..=1000] => Type::decimal(precision as u16, 0),
            [precision @ 1..=1000, scale] if scale <= precision => Type::decimal(precision as u16, scale as u16),
            _ => Type::DECIMAL,
        },
        "CHAR" | "CHARACTER" | "NCHAR" if let ([length @ (1..)], false) = (&bounds[..], has(&["VARYING"])) => {
            Type::Char(*length)
        }
        "INTERVAL" | "POINT" => Type::TEXT,
        _ if has(&["INT"]) => Type::BigInt,
        _ if has(&["CHAR"]) => Type::Text(bounds.first().copied().filter(|length| *length > 0)),
        _ if has(&["TEXT", "CLOB"]) => Type::TEXT,
        _ if has(&["BLOB", "BINARY", "BYTEA"]) => Type::Bytes,
        _ if has(&["REAL", "FLOA", "DOUB"]) => Type::Double,
        _ => Type::TEXT,
    })
}

/// A column without a declared type, such as a view's expression, takes the type that holds all its values.
fn columns(
    connection: &SqliteConnection,
    source: &str,
    declared: Vec<(String, String, bool)>,
    odd_collation: bool,
) -> Result<Vec<Column>> {
    let untyped = declared.iter().filter(|(_, declaration, _)| declared_type(declaration).is_none());
    let classes = untyped
        .map(|(name, ..)| format!("coalesce(group_concat(DISTINCT typeof({})), '')", Sqlite.quote(name)))
        .join(" || ' ' || ");
    let sql = format!("SELECT {classes} FROM {source}");
    let found = if classes.is_empty() { String::new() } else { connection.texts(&sql, &[])?.concat() };
    let mut found = found.split(' ');
    let column = |(name, mut declaration, generated): (String, String, bool)| {
        let ty = declared_type(&declaration).unwrap_or_else(|| {
            declaration.clear();
            match found.next().unwrap_or("") {
                classes if classes.contains("blob") => Type::Bytes,
                classes if classes.contains("text") => Type::TEXT,
                classes if classes.contains("real") => Type::Double,
                classes if classes.contains("integer") => Type::BigInt,
                _ => Type::TEXT,
            }
        });
        let loose_integer =
            ty == Type::BigInt && !["BIG", "8"].iter().any(|word| declaration.to_uppercase().contains(word));
        let odd_collation = odd_collation && ty.is_text();
        let native = Native { dialect: NAME, declaration, odd_collation, generated, ..Native::default() };
        Column { name, ty, native: Some(Native { loose_integer, may_hold_any_type: true, ..native }.into()) }
    };
    Ok(declared.into_iter().map(column).collect())
}

/// Returns the tables and views whose names occur in a view's definition, or in those of the views that it names.
fn shown(connection: &SqliteConnection, view: &str) -> Result<Vec<TableName>> {
    let sql = "WITH RECURSIVE below(name) AS (
            SELECT ?1
            UNION
            SELECT other.name FROM below JOIN sqlite_schema AS view ON view.name = below.name AND view.type = 'view'
            JOIN sqlite_schema AS other ON other.type IN ('table', 'view')
                AND lower(view.sql) || ' ' GLOB '*[^a-z0-9_]' || lower(other.name) || '[^a-z0-9_]*'
        ) SELECT name FROM below WHERE name <> ?1";
    let names = connection.texts(sql, &[view])?;
    Ok(names.into_iter().map(|name| TableName { schema: Some(SCHEMA.into()), name }).collect())
}

/// Returns a table's kind, first page and definition. A view may read any other, so it gets all views' definitions.
pub fn version(connection: &SqliteConnection, name: &TableName) -> Result<Option<String>> {
    let sql = "SELECT type || ' ' || rootpage || ' ' || sql || iif(type = 'view',
            (SELECT group_concat(sql, '' ORDER BY name) FROM sqlite_schema WHERE type = 'view'), '')
        FROM sqlite_schema WHERE name = ?1 COLLATE NOCASE AND type IN ('table', 'view')";
    Ok(connection.texts(sql, &[&name.name])?.pop())
}

pub fn describe(connection: &SqliteConnection, name: &TableName) -> Result<Option<Table>> {
    let Some(identity) = version(connection, name)? else { return Ok(None) };
    let is_view = identity.starts_with("view");
    let source = Sqlite.qualified(name);
    let inner = connection.inner.borrow();
    let mut listing = inner.prepare(
        "SELECT name, type, hidden > 1, pk, \"notnull\" FROM pragma_table_xinfo(?1, 'main') WHERE hidden <> 1",
    )?;
    let listed: Vec<((String, String, bool), u32, bool)> = listing
        .query_map([&name.name], |row| Ok(((row.get(0)?, row.get(1)?, row.get(2)?), row.get(3)?, row.get(4)?)))?
        .try_collect()?;
    let key =
        listed.iter().positions(|(_, place, _)| *place > 0).sorted_by_key(|position| listed[*position].1).collect_vec();
    let is_row_id = matches!(key[..], [only] if listed[only].0.1.eq_ignore_ascii_case("integer"));
    let never_null = is_row_id || key.iter().all(|position| listed[*position].2);
    let declared = listed.into_iter().map(|(declared, ..)| declared).collect();
    let mut columns = columns(connection, &source, declared, is_view || identity.to_uppercase().contains("COLLATE"))?;
    // A STRICT table enforces its types. A key with no index of its own is the row's number, and so an integer.
    let strict = "SELECT name FROM pragma_table_list(?1) WHERE schema = 'main' AND strict";
    let is_strict = identity.to_uppercase().contains("STRICT") && !connection.texts(strict, &[&name.name])?.is_empty();
    let key_index = "SELECT name FROM pragma_index_list(?1, 'main') WHERE origin = 'pk'";
    let key_is_integer = is_row_id && connection.texts(key_index, &[&name.name])?.is_empty();
    for (position, column) in columns.iter_mut().enumerate() {
        if let Some(native) = column.native.as_mut().map(std::sync::Arc::make_mut) {
            let is_enforced = is_strict && !native.declaration.is_empty() && !native.generated;
            native.may_hold_any_type = !(is_enforced || key_is_integer && key == [position]);
        }
    }
    let estimate = || {
        let sql = format!("SELECT (SELECT max(rowid) FROM {source}) - (SELECT min(rowid) FROM {source}) + 1");
        inner.query_row(&sql, [], |row| row.get::<_, Option<i64>>(0)).ok().map(|rows| rows.unwrap_or(0).unsigned_abs())
    };
    let referring =
        "SELECT DISTINCT other.name FROM sqlite_schema AS other, pragma_foreign_key_list(other.name) AS link
        WHERE other.type = 'table' AND other.sql LIKE '%references%' AND link.\"table\" = ?1 COLLATE NOCASE";
    let cascading = "SELECT \"from\" FROM pragma_foreign_key_list(?1)
        WHERE on_delete NOT IN ('NO ACTION', 'RESTRICT') OR on_update NOT IN ('NO ACTION', 'RESTRICT')";
    Ok(Some(Table {
        datastore: String::new(),
        name: name.clone(),
        kind: if is_view { TableKind::View } else { TableKind::Stored },
        // Other types can spell one value in several ways.
        key_is_enforced: never_null
            && key.iter().all(|position| matches!(columns[*position].ty, Type::BigInt | Type::Text(_))),
        estimated_rows: if is_view { None } else { estimate() },
        shows: if is_view { shown(connection, &name.name)? } else { vec![] },
        referenced_by: connection.texts(referring, &[&name.name])?,
        cascading: connection.texts(cascading, &[&name.name])?,
        columns,
        key,
        // The first page changes with VACUUM, so it cannot tell a table from one that was created in its place.
        identity: identity.split(' ').take(1).collect(),
        version: identity,
        row_security: vec![],
        row_version: None,
    }))
}

pub fn describe_query(connection: &SqliteConnection, sql: &str) -> Result<Vec<Column>> {
    let source = format!("(\n{sql}\n)");
    let inner = connection.inner.borrow();
    let statement = inner.prepare(&format!("SELECT * FROM {source}"))?;
    let declared =
        statement.columns().map(|column| (column.name().into(), column.decl_type().unwrap_or("").into(), false));
    columns(connection, &source, declared.collect(), true)
}
