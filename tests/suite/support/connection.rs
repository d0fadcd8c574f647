//! The tests' own connections, which share no code with downflow's.

use mysql_async::consts::ColumnType;
use mysql_async::prelude::Queryable;
use postgres::SimpleQueryMessage;
use postgres::types::Type;
use rusqlite::types::ValueRef;
use tokio::runtime::Runtime;

use super::Row;
use super::duckdb::OpenFile;
use super::spelling::{Family, spell, spell_bytes};

/// Lets one text of SQL mean the same on all three databases.
const MYSQL_SETTINGS: &str = "SET NAMES utf8mb4, time_zone = '+00:00',
    sql_mode = 'ANSI_QUOTES,PIPES_AS_CONCAT,NO_BACKSLASH_ESCAPES,STRICT_ALL_TABLES'";
const MYSQL_BINARY_CHARSET: u16 = 63;

pub struct Table {
    pub columns: Vec<String>,
    pub rows: Vec<Row>,
}

pub enum Connection {
    Postgres(Box<postgres::Client>),
    Mysql(mysql_async::Conn, Runtime),
    Sqlite(rusqlite::Connection),
    /// The file's path.
    Duckdb(String),
}

impl Connection {
    pub fn open(url: &str) -> Connection {
        if let Some(path) = url.strip_prefix("sqlite:") {
            let connection = rusqlite::Connection::open(path).unwrap();
            // A write makes the file a database.
            connection.execute_batch("PRAGMA synchronous = OFF; PRAGMA user_version = 0").unwrap();
            Connection::Sqlite(connection)
        } else if let Some(path) = url.strip_prefix("duckdb:") {
            // Opening makes the file a database.
            OpenFile::new(path, false).unwrap();
            Connection::Duckdb(path.into())
        } else if url.starts_with("mysql:") {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            let options = mysql_async::OptsBuilder::from_opts(url).prefer_socket(false).setup(vec![MYSQL_SETTINGS]);
            Connection::Mysql(runtime.block_on(mysql_async::Conn::new(options)).unwrap(), runtime)
        } else {
            let mut config: postgres::Config = url.parse().unwrap();
            Connection::Postgres(config.options("-c timezone=UTC").connect(postgres::NoTls).unwrap().into())
        }
    }

    pub fn execute(&mut self, sql: &str) -> Result<(), String> {
        match self {
            Connection::Postgres(client) => client.batch_execute(sql).map_err(postgres_message),
            Connection::Mysql(connection, runtime) => runtime
                .block_on(async {
                    let mut results = connection.query_iter(sql).await?;
                    // An error in a later statement shows only when its result is read.
                    while !results.is_empty() {
                        results.collect::<mysql_async::Row>().await?;
                    }
                    results.drop_result().await
                })
                .map_err(|error| error.to_string()),
            Connection::Sqlite(connection) => connection.execute_batch(sql).map_err(|error| error.to_string()),
            Connection::Duckdb(path) => OpenFile::new(path, false)?.execute(sql),
        }
    }

    pub fn query(&mut self, sql: &str) -> Result<Table, String> {
        match self {
            Connection::Postgres(client) => query_postgres(client, sql).map_err(postgres_message),
            Connection::Mysql(connection, runtime) => {
                runtime.block_on(query_mysql(connection, sql)).map_err(|error| error.to_string())
            }
            Connection::Sqlite(connection) => query_sqlite(connection, sql).map_err(|error| error.to_string()),
            Connection::Duckdb(path) => OpenFile::new(path, true)?.query(sql),
        }
    }
}

fn postgres_message(error: postgres::Error) -> String {
    error.as_db_error().map_or_else(|| error.to_string(), ToString::to_string)
}

fn query_postgres(client: &mut postgres::Client, sql: &str) -> Result<Table, postgres::Error> {
    let statement = client.prepare(sql)?;
    let cell = |text: &str, ty: &Type| match *ty {
        Type::BOOL => spell(text, Family::Bool),
        Type::NUMERIC => spell(text, Family::Decimal),
        Type::FLOAT4 | Type::FLOAT8 => spell(text, Family::Float),
        Type::TIME | Type::TIMESTAMP | Type::TIMESTAMPTZ => spell(text, Family::Moment),
        Type::BPCHAR => text.trim_end_matches(' ').into(),
        _ => text.into(),
    };
    let rows = client.simple_query(sql)?.into_iter().filter_map(|message| {
        let SimpleQueryMessage::Row(row) = message else { return None };
        let columns = statement.columns().iter().enumerate();
        Some(columns.map(|(position, column)| Some(cell(row.get(position)?, column.type_()))).collect())
    });
    Ok(Table { columns: statement.columns().iter().map(|column| column.name().into()).collect(), rows: rows.collect() })
}

async fn query_mysql(connection: &mut mysql_async::Conn, sql: &str) -> mysql_async::Result<Table> {
    use ColumnType::*;
    let mut result = connection.query_iter(sql).await?;
    let columns = result.columns_ref().to_vec();
    let cell = |(value, column): (mysql_async::Value, &mysql_async::Column)| {
        let mysql_async::Value::Bytes(bytes) = value else { return None };
        let family = match column.column_type() {
            MYSQL_TYPE_NEWDECIMAL => Family::Decimal,
            MYSQL_TYPE_FLOAT | MYSQL_TYPE_DOUBLE => Family::Float,
            MYSQL_TYPE_TIME | MYSQL_TYPE_DATETIME | MYSQL_TYPE_TIMESTAMP => Family::Moment,
            ty if (ty.is_character_type() || ty == MYSQL_TYPE_BIT)
                && column.character_set() == MYSQL_BINARY_CHARSET =>
            {
                return Some(spell_bytes(&bytes));
            }
            _ => Family::Verbatim,
        };
        Some(spell(&String::from_utf8_lossy(&bytes), family))
    };
    let rows = result.collect::<mysql_async::Row>().await?;
    Ok(Table {
        rows: rows.into_iter().map(|row| row.unwrap().into_iter().zip(&columns).map(cell).collect()).collect(),
        columns: columns.iter().map(|column| column.name_str().into()).collect(),
    })
}

fn query_sqlite(connection: &rusqlite::Connection, sql: &str) -> rusqlite::Result<Table> {
    // A statement is prepared on the schema as it was last read, which downflow may have changed since.
    connection.query_row("SELECT count(*) FROM sqlite_schema", [], |_| Ok(()))?;
    let mut statement = connection.prepare(sql)?;
    let family = |declared: String| match () {
        () if declared.contains("TIME") => Family::Moment,
        () if declared.starts_with("NUMERIC") || declared.starts_with("DECIMAL") => Family::Decimal,
        () => Family::Verbatim,
    };
    let (columns, families): (Vec<String>, Vec<Family>) = statement
        .columns()
        .map(|column| (column.name().into(), family(column.decl_type().unwrap_or("").to_uppercase())))
        .unzip();
    let cell = |value: ValueRef, family: Family| match value {
        ValueRef::Null => None,
        ValueRef::Integer(number) => Some(number.to_string()),
        ValueRef::Real(number) => Some(number.to_string()),
        ValueRef::Text(text) => Some(spell(&String::from_utf8_lossy(text), family)),
        ValueRef::Blob(bytes) => Some(spell_bytes(bytes)),
    };
    let rows = statement.query_map([], |row| {
        families.iter().enumerate().map(|(position, family)| Ok(cell(row.get_ref(position)?, *family))).collect()
    })?;
    Ok(Table { columns, rows: rows.collect::<Result<_, _>>()? })
}
