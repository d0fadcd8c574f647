//! The tests' own way into a DuckDB file. It is opened for each statement, since downflow needs it in between.

use std::sync::LazyLock;

use adbc_core::options::{AdbcVersion, OptionDatabase};
use adbc_core::{Connection, Database, Driver, Statement};
use adbc_driver_manager::{ManagedConnection, ManagedDriver};
use arrow::array::AsArray;
use itertools::Itertools;

use super::Row;
use super::connection::Table;
use super::spelling::{Family, spell};

pub fn library() -> String {
    std::env::var("DUCKDB_LIBRARY").expect("scripts/test sets DUCKDB_LIBRARY")
}

/// Holds the file, for writing or only for reading, until it is dropped.
pub struct OpenFile(ManagedConnection);

impl OpenFile {
    pub fn new(path: &str, is_read_only: bool) -> Result<OpenFile, String> {
        static DRIVER: LazyLock<ManagedDriver> = LazyLock::new(|| {
            ManagedDriver::load_dynamic_from_filename(library(), Some(b"duckdb_adbc_init"), AdbcVersion::V110).unwrap()
        });
        let mode = if is_read_only { "READ_ONLY" } else { "READ_WRITE" };
        let options =
            [("path", path), ("access_mode", mode), ("autoinstall_known_extensions", "false"), ("threads", "1")];
        let options = options.map(|(name, value)| (OptionDatabase::Other(name.into()), value.into()));
        let database = DRIVER.clone().new_database_with_opts(options).map_err(|error| error.message)?;
        let mut file = OpenFile(database.new_connection().unwrap());
        file.execute("SET TimeZone = 'UTC'").map(|()| file)
    }

    pub fn execute(&mut self, sql: &str) -> Result<(), String> {
        let mut statement = self.0.new_statement().unwrap();
        statement.set_sql_query(sql).and_then(|()| statement.execute_update()).map(drop).map_err(|error| error.message)
    }

    fn texts(&mut self, sql: &str) -> Result<Vec<Row>, String> {
        let mut statement = self.0.new_statement().unwrap();
        let batches = statement.set_sql_query(sql).and_then(|()| statement.execute()).map_err(|error| error.message)?;
        let mut rows = Vec::new();
        for batch in batches {
            let batch = batch.map_err(|error| error.to_string())?;
            let columns =
                batch.columns().iter().map(|array| array.as_string::<i32>().iter().collect_vec()).collect_vec();
            rows.extend(
                (0..batch.num_rows()).map(|row| columns.iter().map(|cells| cells[row].map(Into::into)).collect()),
            );
        }
        Ok(rows)
    }

    pub fn query(&mut self, sql: &str) -> Result<Table, String> {
        let described = self.texts(&format!("SELECT column_name, column_type FROM (DESCRIBE {sql})"))?;
        let (columns, types): (Vec<String>, Vec<String>) = described.into_iter().flatten().flatten().tuples().unzip();
        let as_text = |(at, ty): (usize, &String)| match ty.as_str() {
            "BLOB" => format!(r"'\x' || lower(hex(#{}))", at + 1),
            "BOOLEAN" => format!("left(CAST(#{} AS VARCHAR), 1)", at + 1),
            _ => format!("CAST(#{} AS VARCHAR)", at + 1),
        };
        let family = |ty: &String| match ty.as_str() {
            "BOOLEAN" => Family::Bool,
            "FLOAT" | "DOUBLE" => Family::Float,
            _ if ty.starts_with("DECIMAL") => Family::Decimal,
            _ if ty.starts_with("TIME") => Family::Moment,
            _ => Family::Verbatim,
        };
        let rows = self.texts(&format!("SELECT {} FROM ({sql})", types.iter().enumerate().map(as_text).join(", ")))?;
        let cell = |(cell, ty): (Option<String>, &String)| match ty.as_str() {
            "INTERVAL" => Some(as_postgres_interval(&cell?)),
            _ => Some(spell(&cell?, family(ty))),
        };
        let spelled = |row: Row| row.into_iter().zip(&types).map(cell).collect();
        Ok(Table { columns, rows: rows.into_iter().map(spelled).collect() })
    }
}

/// PostgreSQL writes `mon` for a month, and a plus before a part that follows a negative one. Only 1 is singular there.
fn as_postgres_interval(text: &str) -> String {
    let mut words = Vec::new();
    let mut follows_minus = false;
    for part in &text.split(' ').chunks(2) {
        let part = part.collect_vec();
        let is_negative = part[0].starts_with('-');
        words.push(format!("{}{}", if follows_minus && !is_negative { "+" } else { "" }, part[0]));
        let unit = part.get(1).map(|unit| unit.trim_end_matches('s').replace("month", "mon"));
        words.extend(unit.map(|unit| if part[0] == "1" { unit } else { unit + "s" }));
        follows_minus = is_negative;
    }
    words.join(" ")
}
