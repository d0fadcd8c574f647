//! Tables, types and functions, from `pg_catalog`.

use itertools::Itertools;
use tokio_postgres::Row;
use tokio_postgres::error::SqlState;

use super::PostgresConnection;
use crate::error::{Error, Fault, Result};
use crate::plan::catalog::{Name, Routine, RowVersion, Table, TableKind, TableName};
use crate::sql::dialect::declared;
use crate::sql::dialect::postgres::{IDENTITY, NAME};
use crate::sql::{Dialect, Sql};
use crate::store::Connection;
use crate::store::definitions::Definitions;
use crate::value::{Column, Native, Type, Value};

/// Types with this oid or a higher one are not built into PostgreSQL.
pub const FIRST_USER_TYPE: u32 = 10_000;

/// Whether values of the type hold ids that only their own database's catalog can read.
pub fn needs_catalog(oid: u32) -> bool {
    const NAMES_OF_OBJECTS: [u32; 24] = [
        24, 1008, 1033, 1034, 2202, 2203, 2204, 2205, 2206, 2207, 2208, 2209, 2210, 2211, 3734, 3735, 3769, 3770, 4089,
        4090, 4096, 4097, 4191, 4192,
    ];
    oid >= FIRST_USER_TYPE || NAMES_OF_OBJECTS.contains(&oid)
}

/// One row for each column. A table that was never analysed is guessed from its size. Only heap tables (access
/// method 2) have row versions, and reading those takes the right to the whole table. A cast to `name` cuts a long
/// name short, so the text is compared too.
const TABLE: &str = "SELECT a.attname::text, a.atttypid, a.atttypmod, format_type(a.atttypid, a.atttypmod),
    a.attcollation NOT IN (0, 100), a.attcollation, a.attgenerated <> '', a.attidentity = 'a', a.attnum,
    array_position(k.conkey, a.attnum), c.oid, c.relkind::text, c.relhassubclass OR c.relispartition,
    CASE WHEN c.reltuples > 0 THEN c.reltuples ELSE pg_relation_size(c.oid) / 100 END::int8, c.relfilenode,
    CASE WHEN c.relhastriggers THEN
        ARRAY(SELECT f.conrelid::regclass::text FROM pg_constraint f WHERE f.confrelid = c.oid AND f.contype = 'f')
    ELSE '{}' END,
    (c.relam = 2 AND NOT c.relhassubclass OR c.relkind = 'p') AND has_table_privilege(c.oid, 'SELECT'),
    a.attgenerated = 'v', c.relhastriggers AND EXISTS (SELECT FROM pg_constraint f WHERE f.conrelid = c.oid
        AND f.contype = 'f' AND a.attnum = ANY (f.conkey) AND ARRAY[f.confdeltype, f.confupdtype] && '{c,n,d}'),
    CASE WHEN c.relrowsecurity AND row_security_active(c.oid) THEN $policies ELSE '{}' END
    FROM pg_class c
    JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
    LEFT JOIN pg_constraint k ON k.conrelid = c.oid AND k.contype = 'p'
    WHERE c.relname = $2::text::name AND c.relname::text = $2::text
        AND c.relnamespace = to_regnamespace(quote_ident($1)) AND c.relkind IN ('r', 'p', 'v', 'm', 'f')
    ORDER BY a.attnum";

const SHOWN: &str = "WITH RECURSIVE below(oid) AS (
        SELECT $1::oid
        UNION
        SELECT next.oid FROM below, LATERAL (
            SELECT inhrelid FROM pg_inherits WHERE inhparent = below.oid
            UNION ALL
            SELECT d.refobjid FROM pg_rewrite r JOIN pg_depend d ON d.objid = r.oid AND d.classid = 'pg_rewrite'::regclass
            WHERE r.ev_class = below.oid AND d.refclassid = 'pg_class'::regclass
        ) AS next(oid)
    )
    SELECT n.nspname::text, c.relname::text, greatest(c.reltuples, 0)::int8,
        concat(c.oid, ' ', c.relfilenode, ' ', pg_get_viewdef(c.oid), ' ', pg_get_viewdef($1::oid)),
        c.relam = 2 OR c.relkind = 'p', CASE WHEN c.relrowsecurity THEN $policies ELSE '{}' END
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.oid <> $1::oid
        AND c.oid IN (SELECT oid FROM below UNION SELECT pg_partition_ancestors(oid) FROM below)";

/// Stands for `$policies` above. A new permissive policy only shows more rows, so those are not named.
const POLICIES: &str = "c.relname::text || ARRAY(
    SELECT c.relname || ' (policy ' || polname || ')' FROM pg_policy WHERE polrelid = c.oid AND NOT polpermissive)";

const USER_TYPE: &str = "SELECT t.typbasetype, t.typtypmod, format_type(t.typbasetype, t.typtypmod),
    format_type(e.oid, NULL), ARRAY(SELECT enumlabel::text FROM pg_enum WHERE enumtypid = e.oid ORDER BY enumsortorder)
    FROM pg_type t LEFT JOIN pg_type e ON e.oid IN (t.oid, t.typelem) AND e.typtype = 'e' WHERE t.oid = $1::oid";

/// Looking for a type in a schema that this user may not use would be an error.
const TYPE_EXISTS: &str =
    "CASE WHEN EXISTS (SELECT FROM pg_namespace WHERE starts_with($1, quote_ident(nspname) || '.')
    AND NOT has_schema_privilege(oid, 'USAGE')) THEN false ELSE to_regtype($1) IS NOT NULL END";

const MAY_CREATE_TYPE: &str = "coalesce(
    (SELECT has_schema_privilege(oid, 'CREATE') AND has_schema_privilege(oid, 'USAGE') FROM pg_namespace, parse_ident($1) AS parts
     WHERE nspname = CASE cardinality(parts) WHEN 2 THEN parts[1] ELSE current_schema() END),
    cardinality(parse_ident($1)) = 2 AND has_database_privilege(current_database(), 'CREATE'))";

pub fn type_of(oid: u32, modifier: i32, declaration: &str) -> Type {
    let bounds = modifier.checked_sub(4).and_then(|bounds| u32::try_from(bounds).ok());
    match (oid, bounds) {
        (16, _) => Type::Bool,
        (17, _) => Type::Bytes,
        (19 | 25, _) => Type::TEXT,
        (20, _) => Type::BigInt,
        (21, _) => Type::SmallInt,
        (23, _) => Type::Int,
        (700, _) => Type::Real,
        (701, _) => Type::Double,
        (1042, Some(length)) => Type::Char(length),
        (1043, length) => Type::Text(length),
        (1082, _) => Type::Date,
        (1083, _) => Type::Time,
        (1114, _) => Type::Timestamp,
        (1184, _) => Type::TimestampTz,
        (1186, _) => Type::Interval,
        (1700, None) => Type::DECIMAL,
        (1700, Some(bounds)) if bounds & 0xffff <= bounds >> 16 => Type::decimal((bounds >> 16) as u16, bounds as u16),
        (2950, _) => Type::Uuid,
        _ => Type::Other(declaration.into()),
    }
}

/// Builds a column from its type's oid, modifier and declaration. A domain counts as its base type.
fn column(
    connection: &PostgresConnection,
    name: String,
    (oid, modifier, declaration): (u32, i32, String),
    mut native: Native,
) -> Result<Column> {
    if oid >= FIRST_USER_TYPE
        && let Some(row) = connection.query(USER_TYPE, &[&oid.to_string()])?.first()
    {
        if row.try_get::<_, u32>(0)? != 0 {
            return column(connection, name, (row.try_get(0)?, row.try_get(1)?, row.try_get(2)?), native);
        }
        native.enumeration = row.try_get::<_, Option<String>>(3)?.zip(Some(row.try_get(4)?));
    }
    let ty = type_of(oid, modifier, &declaration);
    native.second_digits =
        u8::try_from(modifier).ok().filter(|digits| *digits < 6 && (ty.is_timestamp() || ty == Type::Time));
    native.shows_catalog |= needs_catalog(oid);
    native.declaration.insert_str(0, &declaration);
    Ok(Column { name, ty, native: Some(Native { dialect: NAME, ..native }.into()) })
}

fn stored_column(connection: &PostgresConnection, row: &Row) -> Result<Column> {
    let sql = "SELECT FROM pg_collation WHERE oid = $1::oid AND NOT collisdeterministic";
    let is_inexact = || Ok::<_, Error>(!connection.query(sql, &[&row.try_get::<_, u32>(5)?.to_string()])?.is_empty());
    let native = Native {
        odd_collation: row.try_get(4)? && (connection.dialect.bytewise || is_inexact()?),
        generated: row.try_get(6)?,
        // A virtual column's expression can be replaced without writing a row.
        shows_catalog: row.try_get(17)?,
        declaration: if row.try_get(7)? { IDENTITY.into() } else { String::new() },
        ..Native::default()
    };
    column(connection, row.try_get(0)?, (row.try_get(1)?, row.try_get(2)?, row.try_get(3)?), native)
}

pub fn describe(connection: &PostgresConnection, name: &TableName) -> Result<Option<Table>> {
    let rows =
        connection.query(&TABLE.replace("$policies", POLICIES), &[name.schema.as_deref().unwrap_or(""), &name.name])?;
    let Some(first) = rows.first() else { return Ok(None) };
    let oid: u32 = first.try_get(10)?;
    let kind: &str = first.try_get(11)?;
    let is_related: bool = first.try_get(12)?;
    let shown = if kind == "v" || is_related {
        connection.query(&SHOWN.replace("$policies", POLICIES), &[&oid.to_string()])?
    } else {
        vec![]
    };
    let sizes: Vec<i64> = shown.iter().map(|row| row.try_get(2)).chain([first.try_get(13)]).try_collect()?;
    let definitions: Vec<String> = shown.iter().map(|row| row.try_get(3)).try_collect()?;
    let key_positions: Vec<Option<i32>> = rows.iter().map(|row| row.try_get(9)).try_collect()?;
    let numbers: Vec<i16> = rows.iter().map(|row| row.try_get(8)).try_collect()?;
    let are_heaps: Vec<bool> = shown.iter().map(|row| row.try_get(4)).chain([first.try_get(16)]).try_collect()?;
    let cascading = rows.iter().filter(|row| row.try_get(18).unwrap_or(true)).map(|row| row.try_get(0));
    let behind_view = shown.iter().filter(|_| kind == "v").map(|row| row.try_get(5));
    let row_security: Vec<Vec<String>> = behind_view.chain([first.try_get(19)]).try_collect()?;
    // A row's version is its writer and its place: an update changes both, and freezing changes neither.
    let hidden =
        [("xmin", "xid"), ("ctid", "tid"), ("tableoid", "oid")].into_iter().take(if kind == "p" { 3 } else { 2 });
    let row_version = RowVersion {
        columns: hidden.map(|(name, ty)| Column::new(name, Type::Other(ty.into()))).collect(),
        era: connection.era.clone(),
    };
    let key = key_positions.iter().positions(Option::is_some).sorted_by_key(|position| key_positions[*position]);
    let name_of = |row: &Row| Ok::<_, Error>(TableName { schema: row.try_get(0)?, name: row.try_get(1)? });
    Ok(Some(Table {
        row_version: (!are_heaps.contains(&false)).then_some(row_version),
        datastore: String::new(),
        name: name.clone(),
        kind: match kind {
            "r" => TableKind::Stored,
            "v" => TableKind::View,
            _ => TableKind::Special,
        },
        columns: rows.iter().map(|row| stored_column(connection, row)).try_collect()?,
        key: key.collect(),
        // A table's key does not reach the tables that inherit from it.
        key_is_enforced: kind == "p" || !is_related,
        estimated_rows: sizes.into_iter().max().filter(|_| kind != "f").map(i64::unsigned_abs),
        identity: oid.to_string(),
        version: format!("{} {numbers:?} {}", first.try_get::<_, u32>(14)?, definitions.into_iter().sorted().join(" ")),
        shows: shown.iter().map(name_of).try_collect()?,
        referenced_by: first.try_get(15)?,
        cascading: cascading.try_collect()?,
        row_security: row_security.concat(),
    }))
}

fn result_columns(connection: &PostgresConnection, statement: &tokio_postgres::Statement) -> Result<Vec<Column>> {
    let describe = |described: &tokio_postgres::Column| {
        let oid = described.type_().oid();
        let modifier = described.type_modifier();
        let sql = "SELECT format_type($1::oid, $2::int)";
        let declaration = connection.texts(sql, &[&oid.to_string(), &modifier.to_string()])?.concat();
        column(connection, described.name().into(), (oid, modifier, declaration), Native::default())
    };
    statement.columns().iter().map(describe).collect()
}

/// Blames the project for an error of class 42, which means that the statement is wrong in itself.
fn as_mistake(error: tokio_postgres::Error) -> Error {
    let fault =
        if error.code().is_some_and(|code| code.code().starts_with("42")) { Fault::Project } else { Fault::Run };
    Error::from(error).blame(fault)
}

pub fn describe_query(connection: &PostgresConnection, sql: &str) -> Result<Vec<Column>> {
    let statement = connection.prepare(&format!("SELECT * FROM (\n{sql}\n) AS native"))?.map_err(as_mistake)?;
    result_columns(connection, &statement)
}

/// The server itself picks the overload, by preparing a call.
pub fn routine(
    connection: &PostgresConnection,
    schema: Option<&str>,
    name: &Name,
    args: &[Type],
) -> Result<Option<Routine>> {
    let sql = "SELECT p.proname::text, n.nspname::text, p.provolatile = 'i', p.prokind = 'f' AND NOT p.proretset
        FROM pg_proc p JOIN pg_namespace n ON n.oid = p.pronamespace
        WHERE p.proname IN ($2::name, lower($2)::name) AND (n.nspname = $1 OR $1 = '' AND n.nspname = ANY (current_schemas(true)))";
    let read = |row: &Row| {
        Ok::<(String, String, bool, bool), Error>((row.try_get(0)?, row.try_get(1)?, row.try_get(2)?, row.try_get(3)?))
    };
    let rows = connection.query(sql, &[schema.unwrap_or(""), &name.text])?;
    let found = name.pick(rows.iter().map(read).collect::<Result<Vec<_>>>()?, |found| &found.0);
    let Some((spelled, home, ..)) = found.first() else { return Ok(None) };
    if found.iter().all(|(.., is_plain)| !is_plain) {
        return Err(Error::project(format!("`{name}` is an aggregate or gives several rows"))
            .hint("call it in a `native:` step"));
    }
    let schema = found.iter().map(|found| &found.1).all_equal().then(|| home.clone());
    let name = TableName { schema, name: spelled.clone() };
    let placeholders = args.iter().enumerate().map(|(position, ty)| {
        let placeholder = Sql::atom(format!("${}", position + 1));
        if *ty == Type::Unknown { placeholder } else { placeholder.cast(ty) }
    });
    let call = Sql::call(&connection.dialect.qualified(&name), placeholders);
    let statement = connection.prepare(&format!("SELECT {call}"))?.map_err(|error| match error.code() {
        Some(&SqlState::INDETERMINATE_DATATYPE) => as_mistake(error).hint("cast the constants among its arguments"),
        _ => as_mistake(error),
    })?;
    let param = |(ty, given): (&tokio_postgres::types::Type, &Type)| match type_of(ty.oid(), -1, "") {
        _ if *given != Type::Unknown => given.clone(),
        Type::Other(_) => Type::Other(
            format!("{}.{}", connection.dialect.quote(ty.schema()), connection.dialect.quote(ty.name())).into(),
        ),
        known => known,
    };
    let definitions = Definitions::of_function(connection, &name)?;
    let is_declared_immutable = found.iter().all(|(_, _, immutable, _)| *immutable);
    Ok(result_columns(connection, &statement)?.pop().map(|result| Routine {
        datastore: String::new(),
        params: statement.params().iter().zip(args).map(param).collect(),
        returns: result.ty,
        version: definitions.iter().map(Definitions::fingerprint).collect(),
        immutable: is_declared_immutable && definitions.as_ref().is_some_and(Definitions::is_immutable),
        name,
    }))
}

/// Returns a column that this database can hold: an enum is created or extended if this user may, and any other
/// unknown type is text.
pub fn with_known_type(connection: &PostgresConnection, column: Column, prepare: bool) -> Result<Column> {
    let Type::Other(name) = &column.ty else { return Ok(column) };
    let ask =
        |sql: &str, name: &str| Ok::<_, Error>(!connection.query(&format!("SELECT WHERE {sql}"), &[name])?.is_empty());
    let exists = |name: &str| ask(TYPE_EXISTS, name);
    let as_text = || declared(&column, NAME, Type::TEXT, "text");
    let Some((enumeration, labels)) = column.native.as_ref().and_then(|native| native.enumeration.as_ref()) else {
        return Ok(if exists(name)? { column } else { as_text() });
    };
    if !exists(enumeration)? && !ask(MAY_CREATE_TYPE, enumeration)? {
        return Ok(as_text());
    }
    let known_labels =
        || connection.texts("SELECT enumlabel::text FROM pg_enum WHERE enumtypid = to_regtype($1)", &[enumeration]);
    if connection.leaves_types_alone {
        let known = if exists(enumeration)? { known_labels()? } else { return Ok(as_text()) };
        return Ok(if labels.iter().all(|label| known.contains(label)) { column } else { as_text() });
    }
    if !prepare {
        return Ok(column);
    }
    let quoted = |label: &String| connection.dialect.literal(&Value::from(label.as_str()), &Type::TEXT);
    if !exists(enumeration)? {
        let schema = "SELECT parts[1] FROM parse_ident($1) AS parts WHERE cardinality(parts) = 2 AND to_regnamespace(quote_ident(parts[1])) IS NULL";
        for schema in connection.texts(schema, &[enumeration])? {
            connection.execute(&format!("CREATE SCHEMA {}", connection.dialect.quote(&schema)))?;
        }
        let constants = labels.iter().map(quoted).collect::<Result<Vec<_>, _>>()?;
        connection.execute(&format!("CREATE TYPE {enumeration} AS {}", Sql::call("ENUM ", constants)))?;
    }
    let known = known_labels()?;
    for (position, label) in labels.iter().enumerate().filter(|(_, label)| !known.contains(label)) {
        let next = labels[position..].iter().find(|later| known.contains(later)).map(quoted).transpose()?;
        let place = next.map_or(String::new(), |next| format!(" BEFORE {next}"));
        connection.execute(&format!("ALTER TYPE {enumeration} ADD VALUE IF NOT EXISTS {}{place}", quoted(label)?))?;
    }
    Ok(column)
}
