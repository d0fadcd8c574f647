//! SQLite, built in.

mod capture;
mod catalog;
mod functions;
mod notes;
mod reshaping;
mod values;

use std::cell::{Cell, RefCell};
use std::path::PathBuf;
use std::time::Duration;

use arrow::array::RecordBatch;
use rusqlite::config::DbConfig;
use rusqlite::{OpenFlags, ffi, params_from_iter};

use super::changes::{Capture, LogCatalog};
use super::{
    Access, Catalog, Connection, Database, Destination, Identity, Reshaping, TableRules, Transactions, Writer,
    in_column, statement_log,
};
use crate::error::{Cause, Error, Fault, Result};
use crate::plan::catalog::{Name, Routine, Table, TableKind, TableName};
use crate::sql::dialect::sqlite::{Sqlite, converts_text};
use crate::sql::{Dialect, Sql, statement};
use crate::value::batch::{BatchBuilder, Cells, Consumer};
use crate::value::{Column, Type};

const SCHEMA: &str = "main";
const LONGEST_WAIT: Duration = Duration::from_secs(3600);
const SILENT_WAIT: Duration = Duration::from_secs(3);
const PAUSE: Duration = Duration::from_millis(20);

pub struct SqliteConnection {
    /// An empty database in memory stands in while the file does not exist, so that planning creates nothing.
    inner: RefCell<rusqlite::Connection>,
    exists: Cell<bool>,
    path: PathBuf,
    identity: Identity,
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Error {
        match error {
            rusqlite::Error::SqlInputError { msg, .. } => Error::run(msg),
            other => {
                functions::take_failure().unwrap_or_else(|| Error::run(other.to_string()).caused_by(cause(&other)))
            }
        }
    }
}

/// A foreign key with RESTRICT fails as a trigger does.
fn cause(error: &rusqlite::Error) -> Option<Cause> {
    match error.sqlite_error()?.extended_code.get() {
        ffi::SQLITE_CONSTRAINT_UNIQUE | ffi::SQLITE_CONSTRAINT_PRIMARYKEY => Some(Cause::UniqueIndex),
        ffi::SQLITE_CONSTRAINT_FOREIGNKEY | ffi::SQLITE_CONSTRAINT_TRIGGER => Some(Cause::ForeignKey),
        _ => None,
    }
}

/// SQLite calls this while the file is locked, and tries again if it returns `true`.
fn wait_for_lock(tries: i32) -> bool {
    let waited = PAUSE * tries.unsigned_abs();
    if waited == SILENT_WAIT {
        crate::activity::waiting_for("a SQLite file that another connection has locked");
    }
    std::thread::sleep(PAUSE);
    waited < LONGEST_WAIT
}

fn ready(opened: rusqlite::Result<rusqlite::Connection>) -> Result<rusqlite::Connection> {
    let mut connection = opened?;
    connection.busy_handler(Some(wait_for_lock))?;
    // Otherwise a misspelled name in double quotes is taken for text.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, false)?;
    connection
        .execute_batch("PRAGMA foreign_keys = ON; PRAGMA cache_size = -64000; SELECT count(*) FROM sqlite_schema")?;
    functions::register(&connection)?;
    Ok(connection)
}

impl SqliteConnection {
    pub fn open(path: PathBuf) -> Result<SqliteConnection> {
        let identity = Identity::new(super::real_path(&path).display().to_string(), "");
        let inner = RefCell::new(ready(rusqlite::Connection::open_in_memory())?);
        let connection = SqliteConnection { inner, exists: Cell::new(false), path, identity };
        if connection.path.exists() {
            connection.open_file()?;
        }
        Ok(connection)
    }

    fn open_file(&self) -> Result<()> {
        if !self.exists.get() {
            let flags =
                OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
            let opened = ready(rusqlite::Connection::open_with_flags(&self.path, flags));
            self.inner.replace(opened.map_err(|error| error.context(format!("cannot open {}", self.path.display())))?);
            self.exists.set(true);
        }
        Ok(())
    }

    fn texts(&self, sql: &str, params: &[&str]) -> Result<Vec<String>> {
        let inner = self.inner.borrow();
        let mut statement = inner.prepare(sql)?;
        Ok(statement.query_map(params_from_iter(params), |row| row.get(0))?.collect::<rusqlite::Result<_>>()?)
    }

    fn in_transaction(&self) -> bool {
        !self.inner.borrow().is_autocommit()
    }
}

impl Connection for SqliteConnection {
    fn dialect(&self) -> &dyn Dialect {
        &Sqlite
    }

    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn execute(&self, sql: &str) -> Result<u64> {
        statement_log::executing(self, sql, || {
            let inner = self.inner.borrow();
            let before = inner.total_changes();
            let changed = inner.execute(sql, [])? as u64;
            // For a statement that changes no rows, SQLite repeats the count of the last one that did.
            Ok(if inner.total_changes() == before { 0 } else { changed })
        })
    }

    fn run_script(&self, sql: &str) -> Result<()> {
        self.open_file()?;
        statement_log::executing(self, sql, || Ok(self.inner.borrow().execute_batch(sql).map(|()| 0)?)).map(drop)
    }

    fn read(&self, sql: &str, columns: &[Column], consumer: Consumer) -> Result<()> {
        statement_log::reading(self, sql, consumer, |consumer| {
            let connection = self.inner.borrow();
            let mut statement = connection.prepare(sql)?;
            let mut builder = BatchBuilder::new(columns, consumer);
            let mut rows = statement.query([])?;
            while let Some(row) = rows.next()? {
                for (position, column) in columns.iter().enumerate() {
                    let value = values::read_stored(row.get_ref(position)?, &column.ty).map_err(in_column(column))?;
                    builder.push(position, &value)?;
                }
                builder.end_row()?;
            }
            builder.flush()
        })
    }

    fn writer(&self, destination: Destination) -> Result<Box<dyn Writer + '_>> {
        let table = Sqlite.table(destination.table);
        let names = statement::names(&Sqlite, destination.columns);
        let marks = Sql::call("VALUES ", destination.columns.iter().map(|_| "?"));
        let sql = format!("INSERT OR ABORT INTO {table} ({names}) {marks}");
        let inserts = Inserts { connection: self, sql: sql.clone(), columns: destination.columns.to_vec(), rows: 0 };
        Ok(statement_log::writing(self, sql, Box::new(inserts)))
    }
}

impl Catalog for SqliteConnection {
    fn default_schemas(&self) -> Vec<String> {
        vec![SCHEMA.into()]
    }

    fn schemas(&self) -> Result<Vec<String>> {
        Ok(self.default_schemas())
    }

    fn table_names(&self, schema: &str) -> Result<Vec<String>> {
        let sql = "SELECT name FROM sqlite_schema
            WHERE type IN ('table', 'view') AND ?1 = 'main' AND name NOT GLOB 'sqlite_*'";
        self.texts(sql, &[schema])
    }

    fn describe(&self, name: &TableName) -> Result<Option<Table>> {
        catalog::describe(self, name)
    }

    fn catalog_queries(&self) -> &'static super::notes::CatalogQueries {
        &notes::CATALOG_QUERIES
    }

    fn describe_query(&self, sql: &str) -> Result<Vec<Column>> {
        catalog::describe_query(self, sql).map_err(|error| error.blame(Fault::Project))
    }

    fn routine(&self, schema: Option<&str>, name: &Name, args: &[Type]) -> Result<Option<Routine>> {
        let sql = "SELECT name FROM pragma_function_list WHERE name = lower(?1) AND type = 's' AND builtin";
        let is_known = !self.texts(sql, &[&name.text])?.is_empty();
        Ok((is_known && schema.is_none()).then(|| Routine {
            datastore: String::new(),
            name: TableName { schema: None, name: name.text.to_lowercase() },
            params: args.iter().map(|ty| if *ty == Type::Unknown { Type::TEXT } else { ty.clone() }).collect(),
            // SQLite's functions have no declared types, and text holds whatever they give.
            returns: Type::TEXT,
            immutable: false,
            version: String::new(),
        }))
    }

    fn absence(&self) -> Option<Error> {
        (!self.exists.get())
            .then(|| Error::run(format!("{} does not exist", self.path.display())).hint("check the datastore's path"))
    }

    fn use_schema(&self, _schema: Option<&str>) -> Result<()> {
        Ok(())
    }

    /// Only the definition is compared, since describing a view with untyped columns would read all its rows.
    fn is_unchanged(&self, table: &Table) -> Result<bool> {
        let is_native = matches!(table.kind, TableKind::Native(_));
        Ok(is_native || catalog::version(self, &table.name)?.is_some_and(|version| version == table.version))
    }
}

impl TableRules for SqliteConnection {
    fn may_have_triggers(&self, table: &TableName) -> Result<bool> {
        let sql = "SELECT name FROM sqlite_schema WHERE type = 'trigger' AND tbl_name = ?1 COLLATE NOCASE";
        Ok(!self.texts(sql, &[&table.name])?.is_empty())
    }

    fn can_stage(&self) -> bool {
        true
    }

    fn can_retype(&self, table: &Table, position: usize, column: &Column) -> bool {
        reshaping::can_retype(table, &table.columns[position], column)
    }

    fn retype(&self, table: &Table, old: &Column, new: &Column) -> Result<()> {
        self.change_type(table, old, new)
    }
}

impl Transactions for SqliteConnection {
    /// SQLite has one lock, for the whole file, and a transaction holds it.
    fn lock(&self, _name: &str) -> Result<()> {
        if !self.exists.get() {
            self.path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
        }
        if self.in_transaction() { Ok(()) } else { self.run_script("BEGIN IMMEDIATE") }
    }

    fn begin(&self, _access: Access, _tables: &[&Table]) -> Result<()> {
        let sql = "BEGIN; SELECT count(*) FROM sqlite_schema";
        if self.in_transaction() { Ok(()) } else { Ok(self.inner.borrow().execute_batch(sql)?) }
    }

    fn check_deferred(&self) -> Result<()> {
        let inner = self.inner.borrow();
        let mut is_violated = 0;
        let mut highest = 0;
        // SAFETY: the handle is that of an open connection, which no other thread has, and both numbers outlive the call.
        unsafe {
            ffi::sqlite3_db_status(inner.handle(), ffi::SQLITE_DBSTATUS_DEFERRED_FKS, &mut is_violated, &mut highest, 0)
        };
        if is_violated == 0 { Ok(()) } else { Err(Error::run("FOREIGN KEY constraint failed")) }
    }

    fn commit(&self) -> Result<()> {
        self.execute("COMMIT").map(drop)
    }

    fn release(&self) -> Result<()> {
        if self.in_transaction() {
            self.execute("ROLLBACK")?;
        }
        let scratch = self.texts("SELECT name FROM sqlite_temp_schema WHERE type = 'table'", &[])?;
        scratch.iter().try_for_each(|name| self.execute(&format!("DROP TABLE temp.{}", Sqlite.quote(name))).map(drop))
    }
}

impl Database for SqliteConnection {
    fn reshaping(&self) -> Option<&dyn Reshaping> {
        Some(self)
    }

    fn capture(&self, capture: &Capture) -> Vec<String> {
        capture::statements(capture)
    }

    fn log_catalog(&self) -> Option<&dyn LogCatalog> {
        Some(self)
    }
}

struct Inserts<'a> {
    connection: &'a SqliteConnection,
    sql: String,
    columns: Vec<Column>,
    rows: u64,
}

impl Writer for Inserts<'_> {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let connection = self.connection.inner.borrow();
        let mut statement = connection.prepare(&self.sql)?;
        let cells = Cells::of(batch)?;
        let converts: Vec<bool> = self.columns.iter().map(converts_text).collect();
        for row in 0..batch.num_rows() {
            for (position, column) in self.columns.iter().enumerate() {
                let value = values::to_store(cells[position].get(row), &column.ty, converts[position])
                    .map_err(in_column(column))?;
                statement.raw_bind_parameter(position + 1, values::borrowed(&value))?;
            }
            statement.raw_execute()?;
        }
        self.rows += batch.num_rows() as u64;
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<u64> {
        Ok(self.rows)
    }
}
