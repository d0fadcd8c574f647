//! DuckDB, which runs inside this process, from a shared library that is reached through ADBC.

mod catalog;
mod file;
mod instance;
mod library;
mod load;
mod notes;
mod reshaping;
mod session;
mod values;

use std::cell::{RefCell, RefMut};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use arrow::array::RecordBatch;
use itertools::Itertools;

use super::{
    Access, Connection, Database, Destination, Identity, Reshaping, Settings, TableRules, Transactions, Writer,
    in_column, statement_log,
};
use crate::error::{Error, Result};
use crate::plan::catalog::{Table, TableKind, TableName};
use crate::sql::dialect::duckdb::Duckdb;
use crate::sql::{Dialect, Sql};
use crate::value::batch::{self, Consumer};
use crate::value::{Column, Type};
use file::{FileHandle, WAIT_VARIABLE};
use instance::Mode;
use session::Session;

const DEFAULT_SCHEMA: &str = "main";
/// How long a run waits for another program to let go of the file.
const USUAL_WAIT: Duration = Duration::from_secs(60);

struct DuckdbConnection {
    /// The session that a lock, a transaction or a scratch table needs until `release`. Without one, each statement has
    /// a session of its own, so that the file can be opened anew between any two. It is dropped before `file`.
    session: RefCell<Option<Session>>,
    file: FileHandle,
    dialect: Duckdb,
    identity: Identity,
    /// The schema in which a user's SQL looks first.
    schema: RefCell<Option<String>>,
    cuts_nanoseconds: bool,
}

pub fn open(path: PathBuf, settings: &Settings) -> Result<Rc<dyn Database>> {
    let path = super::real_path(&path);
    if path.is_dir() || path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(":memory:")) {
        return Err(Error::project("this URL names no file").hint("write duckdb:PATH, such as duckdb:warehouse.duckdb"));
    }
    let longest_wait = match settings.environment.get(WAIT_VARIABLE).map(|seconds| seconds.parse()) {
        None => USUAL_WAIT,
        Some(Ok(seconds)) => Duration::from_secs(seconds),
        Some(Err(_)) => return Err(Error::project(format!("{WAIT_VARIABLE} is not a whole number of seconds"))),
    };
    Ok(Rc::new(DuckdbConnection {
        session: RefCell::default(),
        dialect: Duckdb { catalog: catalog_name(&path) },
        identity: Identity::new(path.display().to_string(), ""),
        file: FileHandle::new(path, library::load(settings)?, longest_wait),
        schema: RefCell::default(),
        cuts_nanoseconds: settings.cuts_nanoseconds,
    }))
}

/// DuckDB names a database after its file, up to the first dot, and avoids the names that it uses itself.
fn catalog_name(path: &Path) -> String {
    let file_name = path.file_name().unwrap_or_default().to_string_lossy();
    let stem = file_name.split('.').find(|part| !part.is_empty()).unwrap_or_default();
    let is_reserved = [DEFAULT_SCHEMA, "temp", "system"].iter().any(|name| name.eq_ignore_ascii_case(stem));
    format!("{stem}{}", if is_reserved { "_db" } else { "" })
}

impl DuckdbConnection {
    /// A second statement would end the result that is being read, so it is refused.
    fn kept_session(&self) -> Result<RefMut<'_, Option<Session>>> {
        self.session
            .try_borrow_mut()
            .map_err(|_| Error::internal("a statement for DuckDB while its rows are being read"))
    }

    fn search_schema(&self, session: &mut Session) -> Result<()> {
        let name =
            |schema: &String| format!("{}.{}", self.dialect.quote(&self.dialect.catalog), self.dialect.quote(schema));
        let sql =
            self.schema.borrow().as_ref().map(|schema| format!("SET search_path = {}", Sql::quoted(&name(schema))));
        session.execute(sql.as_deref().unwrap_or("RESET search_path")).map(drop)
    }

    fn new_session(&self, mode: Mode) -> Result<Session> {
        let mut session = Session::open(&self.file, mode)?;
        if self.schema.borrow().is_some() && session.lease.mode != Mode::Absent {
            self.search_schema(&mut session)?;
        }
        Ok(session)
    }

    /// Does `work` in the session that is kept, or else in one of its own that has this mode.
    fn with_session<T>(&self, mode: Mode, work: impl FnOnce(&mut Session) -> Result<T>) -> Result<T> {
        let mut kept = self.kept_session()?;
        if let Some(session) = kept.as_mut() {
            return work(session);
        }
        drop(kept);
        work(&mut self.new_session(mode)?)
    }

    /// DuckDB loads a table's indexes at its first INSERT. A unique one misses what the transaction has deleted before
    /// that, and then refuses those values as repeated. Nothing worse than that refusal follows if this fails.
    fn load_indexes(&self, table: &Table) {
        let Some(column) = table.columns.iter().find(|column| !column.is(|native| native.generated)) else { return };
        let sql = format!(
            "INSERT INTO {} ({}) SELECT NULL WHERE FALSE",
            self.dialect.table(table),
            self.dialect.quote(&column.name)
        );
        _ = self.with_session(Mode::Write, |session| session.execute(&sql));
    }

    /// Keeps a session until `release`. One that can only read gives way to one that can write.
    fn keep_session(&self, mode: Mode) -> Result<()> {
        let mut kept = self.kept_session()?;
        if kept.as_ref().is_none_or(|session| mode == Mode::Write && session.lease.mode != Mode::Write) {
            *kept = None;
            *kept = Some(self.new_session(mode)?);
        }
        Ok(())
    }
}

/// Has the query give its intervals as text, since Arrow's overflow at 292 years of hours.
fn with_intervals_as_text(sql: &str, columns: &[Column]) -> String {
    if columns.iter().all(|column| column.ty != Type::Interval) {
        return sql.into();
    }
    let value = |(at, column): (usize, &Column)| match column.ty {
        Type::Interval => format!("CAST(#{} AS VARCHAR)", at + 1),
        _ => format!("#{}", at + 1),
    };
    format!("SELECT {} FROM (\n{sql}\n)", columns.iter().enumerate().map(value).join(", "))
}

impl Connection for DuckdbConnection {
    fn dialect(&self) -> &dyn Dialect {
        &self.dialect
    }

    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn execute(&self, sql: &str) -> Result<u64> {
        statement_log::executing(self, sql, || self.with_session(Mode::Write, |session| session.execute(sql)))
    }

    /// A file that is open for reading can have temporary tables too.
    fn create_table(&self, table: &Table, sql: &str) -> Result<u64> {
        if table.kind == TableKind::Scratch {
            self.keep_session(Mode::Read)?;
        }
        self.execute(sql)
    }

    fn alter(&self, table: &TableName, sql: &str) -> Result<()> {
        match sql.starts_with(&format!("ALTER TABLE {} RENAME ", self.dialect.qualified(table))) {
            true => self.rename(table, sql),
            false => self.execute(sql).map(drop),
        }
    }

    /// DuckDB has no savepoints, so only a statement that fails before it starts leaves the transaction usable.
    fn attempt(&self, sql: &str) -> Result<Result<u64>> {
        match self.execute(sql) {
            Err(error) if self.with_session(Mode::Read, Session::check_alive).is_err() => Err(error),
            outcome => Ok(outcome),
        }
    }

    fn run_script(&self, sql: &str) -> Result<()> {
        self.keep_session(Mode::Write)?;
        self.file.keep_open();
        // A query at the end runs only as far as it is read.
        let run = || self.with_session(Mode::Write, |session| session.read(sql, &mut |_| Ok(())));
        statement_log::executing(self, sql, || run().map(|()| 0)).map(drop)
    }

    fn read(&self, sql: &str, columns: &[Column], consumer: Consumer) -> Result<()> {
        let schema = batch::schema(columns);
        let converted = |batch: RecordBatch| -> Result<RecordBatch> {
            let arrays = batch.columns().iter().zip(columns);
            let arrays = arrays.map(|(array, column)| values::received(array, &column.ty).map_err(in_column(column)));
            Ok(RecordBatch::try_new(schema.clone(), arrays.try_collect()?)?)
        };
        statement_log::reading(self, sql, consumer, |consumer| {
            self.with_session(Mode::Read, |session| {
                session.read(&with_intervals_as_text(sql, columns), &mut |batch| consumer(converted(batch)?))
            })
        })
    }

    fn writer(&self, destination: Destination) -> Result<Box<dyn Writer + '_>> {
        let load = load::Load::new(self, destination);
        Ok(statement_log::writing(self, load.insert.clone(), Box::new(load)))
    }
}

impl TableRules for DuckdbConnection {
    fn can_stage(&self) -> bool {
        true
    }

    fn may_have_triggers(&self, _table: &TableName) -> Result<bool> {
        Ok(false)
    }

    fn can_retype(&self, table: &Table, _position: usize, _column: &Column) -> bool {
        reshaping::can_be_made_anew(table)
    }

    fn retype(&self, table: &Table, old: &Column, new: &Column) -> Result<()> {
        self.change_type(&table.name, old, new)
    }
}

impl Transactions for DuckdbConnection {
    fn lock(&self, name: &str) -> Result<()> {
        self.keep_session(Mode::Write)?;
        self.with_session(Mode::Write, |session| session.lease.lock(name))
    }

    /// A transaction takes its snapshot when it first reads the database, or its catalog.
    fn begin(&self, access: Access, tables: &[&Table]) -> Result<()> {
        let mode = if access == Access::Load { Mode::Write } else { Mode::Read };
        self.keep_session(mode)?;
        for table in tables.iter().filter(|table| mode == Mode::Write && table.kind == TableKind::Stored) {
            self.load_indexes(table);
        }
        self.with_session(mode, |session| session.read("BEGIN; SELECT count(*) FROM duckdb_schemas()", &mut |_| Ok(())))
    }

    /// DuckDB's COMMIT of a transaction that has been aborted rolls it back, and reports success.
    fn commit(&self) -> Result<()> {
        self.with_session(Mode::Write, Session::check_alive)?;
        self.execute("COMMIT").map(drop)
    }

    fn release(&self) -> Result<()> {
        self.kept_session().map(|mut session| *session = None)
    }
}

impl Database for DuckdbConnection {
    fn reshaping(&self) -> Option<&dyn Reshaping> {
        Some(self)
    }
}
