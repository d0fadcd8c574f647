//! Tables, types and functions, from `information_schema`.

use itertools::Itertools;
use mysql_async::consts::{ColumnFlags, ColumnType};
use mysql_async::prelude::Queryable;

use super::MysqlConnection;
use crate::error::{Error, Fault, Result};
use crate::plan::catalog::{Name, Routine, Table, TableKind, TableName};
use crate::sql::dialect::mysql::{NAME, STAND_IN_KEY, string};
use crate::sql::{Dialect, Sql};
use crate::store::definitions::Definitions;
use crate::value::{Column, Native, Type};

const BINARY_CHARACTER_SET: u16 = 63;

/// Builds a column from its `declaration`, spelled as in `column_type`: `int(10) unsigned`, `decimal(15,2)`.
fn column(
    connection: &MysqlConnection,
    name: String,
    declaration: &str,
    collation: Option<String>,
    generated: bool,
) -> Column {
    let bounds = declaration.split(['(', ',', ')']).skip(1).map_while(|bound| bound.parse::<u32>().ok()).collect_vec();
    let first = bounds.first().copied().unwrap_or(0);
    let unsigned = declaration.contains("unsigned");
    let ty = match declaration.split(['(', ' ']).next().unwrap_or("") {
        "bigint" if unsigned => Type::decimal(20, 0),
        "bit" if first == 64 => Type::decimal(20, 0),
        "tinyint" | "year" => Type::SmallInt,
        "smallint" if !unsigned => Type::SmallInt,
        "smallint" | "mediumint" => Type::Int,
        "int" if !unsigned => Type::Int,
        "int" | "bigint" | "bit" => Type::BigInt,
        "decimal" => Type::decimal(first as u16, bounds.get(1).copied().unwrap_or(0) as u16),
        "float" => Type::Real,
        "double" => Type::Double,
        "char" => Type::Char(first.max(1)),
        "varchar" => Type::Text(Some(first.max(1))),
        "date" => Type::Date,
        "time" => Type::Time,
        "datetime" => Type::Timestamp,
        "timestamp" => Type::TimestampTz,
        "uuid" => Type::Uuid,
        other @ ("json" | "inet4" | "inet6") => Type::Other(other.into()),
        _ if collation.is_some() => Type::TEXT,
        _ => Type::Bytes,
    };
    let is_exact = collation.as_deref() == Some(connection.dialect.exact_collation()) && !declaration.ends_with("')");
    let native = Native {
        dialect: NAME,
        declaration: collation
            .iter()
            .fold(declaration.into(), |declaration, collation| format!("{declaration} COLLATE {collation}")),
        second_digits: (first < 6 && (ty.is_timestamp() || ty == Type::Time)).then_some(first as u8),
        odd_collation: !is_exact && (ty.is_text() || matches!(ty, Type::Uuid | Type::Other(_))),
        collation,
        generated,
        ..Native::default()
    };
    Column { name, ty, native: Some(native.into()) }
}

/// Adds the tables behind a view to `shown`, and its SQL to `version`. MySQL stores each table's name in full.
fn add_shown(
    connection: &MysqlConnection,
    view: &TableName,
    shown: &mut Vec<TableName>,
    version: &mut String,
) -> Result<()> {
    let definition: Vec<String> =
        connection.query(&format!("SELECT view_definition FROM information_schema.views WHERE {}", named(view)))?;
    version.push_str(&definition.concat());
    let pairs = regex::Regex::new(r"`((?:[^`]|``)+)`\.`((?:[^`]|``)+)`").map_err(Error::internal)?;
    for pair in pairs.captures_iter(&definition.concat()) {
        let name = TableName { schema: Some(pair[1].replace("``", "`")), name: pair[2].replace("``", "`") };
        if !shown.contains(&name) {
            shown.push(name.clone());
            add_shown(connection, &name, shown, version)?;
        }
    }
    Ok(())
}

fn named(name: &TableName) -> String {
    format!("table_schema = {} AND table_name = {}", string(name.schema.as_deref().unwrap_or("")), string(&name.name))
}

pub fn describe(connection: &MysqlConnection, name: &TableName) -> Result<Option<Table>> {
    let named = named(name);
    let sql = format!(
        "SELECT t.table_type = 'VIEW', coalesce(e.transactions = 'YES', TRUE), t.table_rows, CONCAT_WS(' ', t.create_time)
         FROM information_schema.tables t LEFT JOIN information_schema.engines e ON e.engine = t.engine WHERE {named}"
    );
    let Some((is_view, can_undo, estimated_rows, mut identity)) = connection.query::<(bool, bool, _, _)>(&sql)?.pop()
    else {
        return Ok(None);
    };
    let listed: Vec<(String, String, Option<String>, bool)> = connection.query(&format!(
        "SELECT column_name, column_type, collation_name, coalesce(generation_expression, '') <> ''
         FROM information_schema.columns WHERE {named} AND column_name <> '{STAND_IN_KEY}' ORDER BY ordinal_position"
    ))?;
    let key: Vec<String> = connection.query(&format!("SELECT column_name FROM information_schema.statistics WHERE {named} AND index_name = 'PRIMARY' ORDER BY seq_in_index"))?;
    let referring = format!(
        "SELECT DISTINCT table_name FROM information_schema.referential_constraints WHERE constraint_schema = {} AND referenced_table_name = {}",
        string(name.schema.as_deref().unwrap_or("")),
        string(&name.name)
    );
    let cascading = format!(
        "SELECT column_name FROM information_schema.key_column_usage WHERE {named} AND constraint_name IN (
            SELECT constraint_name FROM information_schema.referential_constraints
            WHERE constraint_schema = {} AND table_name = {} AND CONCAT(delete_rule, update_rule) REGEXP 'CASCADE|SET')",
        string(name.schema.as_deref().unwrap_or("")),
        string(&name.name)
    );
    let mut shows = Vec::new();
    if is_view {
        add_shown(connection, name, &mut shows, &mut identity)?;
    }
    let columns = listed
        .into_iter()
        .map(|(name, declaration, collation, generated)| column(connection, name, &declaration, collation, generated))
        .collect_vec();
    let key = key.iter().filter_map(|part| columns.iter().position(|column| column.name == *part)).collect_vec();
    let may_become_null = connection.dialect.zero_dates_as_null
        && key.iter().any(|position| columns[*position].ty == Type::Date || columns[*position].ty.is_timestamp());
    Ok(Some(Table {
        datastore: String::new(),
        name: name.clone(),
        kind: match (is_view, can_undo) {
            (true, _) => TableKind::View,
            (false, true) => TableKind::Stored,
            (false, false) => TableKind::WithoutTransactions,
        },
        key_is_enforced: !may_become_null,
        referenced_by: connection.query(&referring)?,
        cascading: connection.query(&cascading)?,
        key,
        columns,
        estimated_rows,
        // `create_time` also changes with an ALTER, so it serves as the table's version and not its identity.
        identity: String::new(),
        version: identity,
        shows,
        row_security: vec![],
        row_version: None,
    }))
}

pub fn describe_query(connection: &MysqlConnection, sql: &str) -> Result<Vec<Column>> {
    let mut inner = connection.inner.borrow_mut();
    let described = connection.runtime.block_on(async {
        let result = inner.query_iter(format!("SELECT * FROM (\n{sql}\n) AS native LIMIT 0")).await?;
        let columns = result.columns();
        result.drop_result().await.map(|()| columns)
    });
    let described = described.map_err(|error| {
        let fault = if matches!(error, mysql_async::Error::Server(_)) { Fault::Project } else { Fault::Run };
        Error::from(error).blame(fault)
    })?;
    let column = |described: &mysql_async::Column| {
        use ColumnType::*;
        let is_text = described.character_set() != BINARY_CHARACTER_SET;
        let declaration = match described.column_type() {
            MYSQL_TYPE_LONGLONG if described.flags().contains(ColumnFlags::UNSIGNED_FLAG) => "bigint unsigned".into(),
            MYSQL_TYPE_TINY | MYSQL_TYPE_SHORT | MYSQL_TYPE_INT24 | MYSQL_TYPE_YEAR => "int".into(),
            MYSQL_TYPE_LONG | MYSQL_TYPE_LONGLONG => "bigint".into(),
            MYSQL_TYPE_BIT => format!("bit({})", described.column_length()),
            MYSQL_TYPE_NEWDECIMAL | MYSQL_TYPE_DECIMAL => format!("decimal(65,{})", described.decimals()),
            MYSQL_TYPE_FLOAT => "float".into(),
            MYSQL_TYPE_DOUBLE => "double".into(),
            MYSQL_TYPE_DATE | MYSQL_TYPE_NEWDATE => "date".into(),
            MYSQL_TYPE_TIME => "time(6)".into(),
            MYSQL_TYPE_DATETIME | MYSQL_TYPE_TIMESTAMP => "datetime(6)".into(),
            MYSQL_TYPE_JSON => "json".into(),
            _ => String::from(if is_text { "longtext" } else { "longblob" }),
        };
        // The server reports no collation here, so text is treated as having one that needs guarding and has no index.
        let collation = (declaration == "longtext").then(|| connection.dialect.exact_collation().to_owned());
        let column = column(connection, described.name_str().into(), &declaration, collation, false);
        let native = column.native.as_deref().map(|native| {
            Native { odd_collation: column.ty.is_text() || native.odd_collation, collation: None, ..native.clone() }
                .into()
        });
        Column { native, ..column }
    };
    Ok(described.iter().flat_map(|columns| columns.iter()).map(column).collect())
}

/// Describes the stored function of this name, or else the server's built-in one.
pub fn routine(
    connection: &MysqlConnection,
    schema: Option<&str>,
    name: &Name,
    args: &[Type],
) -> Result<Option<Routine>> {
    let home = schema.or(connection.database.as_deref()).unwrap_or("");
    let stored: Option<(String, usize)> = connection
        .query(&format!(
            "SELECT routine_name, (
                SELECT count(*) FROM information_schema.parameters p WHERE p.specific_schema = {0}
                AND p.specific_name = r.specific_name AND p.routine_type = 'FUNCTION' AND p.ordinal_position > 0)
             FROM information_schema.routines r
             WHERE routine_schema = {0} AND LOWER(routine_name) = LOWER({1}) AND routine_type = 'FUNCTION'",
            string(home),
            string(&name.text)
        ))?
        .pop();
    let is_word = name.text.chars().all(|character| character.is_ascii_alphanumeric() || character == '_');
    let (name, immutable, version) = match stored {
        // The server would check the number of arguments only when it calls the function.
        Some((name, arity)) if arity != args.len() => {
            return Err(Error::project(format!("`{name}` takes {arity} arguments, not {}", args.len())));
        }
        Some((name, _)) => {
            let name = TableName { schema: Some(home.into()), name };
            let definitions = Definitions::of_function(connection, &name)?;
            let version = definitions.iter().map(Definitions::fingerprint).collect();
            (name, definitions.as_ref().is_some_and(Definitions::is_immutable), version)
        }
        None if is_word && schema.is_none() => {
            (TableName { schema: None, name: name.text.to_uppercase() }, false, String::new())
        }
        None => return Ok(None),
    };
    let params = args.iter().map(|ty| if *ty == Type::Unknown { Type::TEXT } else { ty.clone() }).collect_vec();
    let sample = |ty: &Type| match ty {
        _ if ty.is_integer() || *ty == Type::Bool => "CAST(NULL AS SIGNED)".into(),
        Type::Decimal { scale, .. } => format!("CAST(NULL AS DECIMAL(65,{}))", scale.unwrap_or(30).min(30)),
        Type::Real | Type::Double => "CAST(NULL AS DOUBLE)".into(),
        Type::Date => "CAST(NULL AS DATE)".into(),
        Type::Timestamp | Type::TimestampTz => "CAST(NULL AS DATETIME(6))".into(),
        _ => String::from("CAST(NULL AS CHAR)"),
    };
    let written = if name.schema.is_some() { connection.dialect.qualified(&name) } else { name.name.clone() };
    let call = Sql::call(&written, params.iter().map(sample));
    match describe_query(connection, &format!("SELECT {call} AS result FROM (SELECT 1) AS one WHERE FALSE")) {
        Err(error) if name.schema.is_none() && error.is_mistake() => Ok(None),
        described => {
            let Some(Column { ty: returns, .. }) = described?.pop() else { return Ok(None) };
            Ok(Some(Routine { datastore: String::new(), name, params, returns, version, immutable }))
        }
    }
}

pub fn lacks_transactions(connection: &MysqlConnection, name: &TableName) -> Result<bool> {
    let sql = format!(
        "SELECT 1 FROM information_schema.tables t JOIN information_schema.engines e ON e.engine = t.engine
         WHERE {} AND e.transactions = 'NO'",
        named(name)
    );
    Ok(!connection.query::<i64>(&sql)?.is_empty())
}
