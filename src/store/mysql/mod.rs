//! MySQL and MariaDB, through mysql_async.

mod binlog;
mod bounds;
mod capture;
mod catalog;
mod connect;
mod load;
mod lookalikes;
mod notes;
mod parameters;
mod read;
mod reshaping;
mod rights;
mod server;
mod session;
mod statements;
mod tls;
#[cfg(unix)]
mod tunnel;
mod waits;

use std::cell::{Cell, RefCell};

use itertools::Itertools;
use mysql_async::prelude::{FromRow, Queryable};
use mysql_async::{Conn, DriverError, IoError, Row};

use super::capabilities::Rights;
use super::changes::{Capture, ChangeLog, Clock, LogCatalog};
use super::interrupt::Cancellable;
use super::watched::WatchedRuntime;
use super::{
    Access, Catalog, Connection, Database, Destination, Identity, Reshaping, Settings, TableRules, Transactions,
    ValueTest, Writer, driver_error, statement_log,
};
use crate::error::{Cause, Error, Fault, Result};
use crate::plan::catalog::{Name, Routine, Table, TableKind, TableName};
use crate::sql::dialect::mysql::{Mysql, string};
use crate::sql::{Dialect, Sql};
use crate::value::batch::Consumer;
use crate::value::{Column, Type};

pub struct MysqlConnection {
    inner: RefCell<Conn>,
    runtime: WatchedRuntime,
    dialect: Mysql,
    identity: Identity,
    /// What the server says of itself, and the database's name.
    description: String,
    database: Option<String>,
    server: server::ServerSettings,
    takes_local_files: bool,
    has_scratch: Cell<bool>,
    is_abandoned: Cell<bool>,
    /// Further connections, as for reading the binary log, go to this one of the servers in `settings`.
    address: String,
    settings: Settings,
    _cancellable: Cancellable,
}

impl From<mysql_async::Error> for Error {
    fn from(error: mysql_async::Error) -> Error {
        match error {
            mysql_async::Error::Server(reported) => server_error(reported),
            mysql_async::Error::Io(IoError::Io(cause)) => driver_error(cause.to_string(), true),
            mysql_async::Error::Io(cause) => driver_error(cause.to_string(), true),
            mysql_async::Error::Driver(DriverError::ConnectionClosed) => driver_error(error.to_string(), true),
            other => Error::run(other.to_string()),
        }
    }
}

/// The codes are listed in <https://dev.mysql.com/doc/mysql-errors/8.4/en/server-error-reference.html>.
fn server_error(reported: mysql_async::ServerError) -> Error {
    // These are for a row or a table newer than the snapshot, a server that is shutting down, a lock timeout, a
    // deadlock, and a connection that was killed.
    const TRANSIENT: [u16; 7] = [1020, 1412, 1053, 1205, 1213, 1927, 4031];
    const SCRATCH_IN_TRANSACTION: u16 = 3748;
    const ROW_TOO_LARGE: u16 = 1118;
    let error = driver_error(reported.message, TRANSIENT.contains(&reported.code));
    match reported.code {
        1062 | 1586 => error.caused_by(Some(Cause::UniqueIndex)),
        1216 | 1217 | 1451 | 1452 => error.caused_by(Some(Cause::ForeignKey)),
        1044 | 1142 | 1143 | 1227 => error.caused_by(Some(Cause::MissingRight)),
        SCRATCH_IN_TRANSACTION => error.hint("set binlog_format to ROW or MIXED, or grant SESSION_VARIABLES_ADMIN"),
        ROW_TOO_LARGE => {
            error.hint("load fewer columns; if the rows are short, set innodb_strict_mode = OFF on the server")
        }
        // These are for a missing column or table, and for SQL that cannot be read.
        1054 | 1064 | 1146 => error.without_values(),
        1411 => error.caused_by(Some(Cause::BadValue)),
        _ if reported.state.starts_with("22") => error.caused_by(Some(Cause::BadValue)),
        _ => error,
    }
}

impl MysqlConnection {
    pub fn open(settings: &Settings) -> Result<MysqlConnection> {
        let runtime = super::connection_runtime()?;
        let parameters = parameters::Parameters::new(settings)?;
        let (mut inner, address) = runtime.block_on(connect::connect(settings, None))?;
        let server =
            runtime.block_on(server::ServerSettings::read(&mut inner)).map_err(|error| error.context(&address))?;
        let login: Option<Row> = runtime.block_on(inner.query_first("SELECT CURRENT_USER(), DATABASE() LIMIT 1"))?;
        let (user, database): (String, Option<String>) = converted(login.ok_or_else(|| Error::internal("no login"))?)?;
        let description = [server.description()].iter().chain(&database).join(" ");
        let place = lookalikes::identify(&runtime, &mut inner, &description, &address, settings)?;
        let options = format!("{}{}", settings.zero_dates_as_null, parameters.get("init-command").unwrap_or(""));
        let id = inner.id();
        let own = (settings.clone(), address.clone());
        let watched = own.clone();
        let runtime = WatchedRuntime::new(runtime, move || waits::awaited(watched.0.clone(), watched.1.clone(), id));
        let cancellable = Cancellable::new(move || {
            let (settings, address) = own.clone();
            async move {
                if let Ok((mut other, _)) = connect::connect(&settings, Some(&address)).await {
                    _ = other.query_drop(format!("KILL {id}")).await;
                }
            }
        });
        let connection = MysqlConnection {
            settings: settings.clone(),
            _cancellable: cancellable,
            dialect: server.dialect(settings.zero_dates_as_null),
            identity: Identity::new(place, user).with_settings(options),
            inner: RefCell::new(inner),
            has_scratch: Cell::new(false),
            is_abandoned: Cell::new(false),
            takes_local_files: server.takes_local_files() && parameters.switch("local-infile") != Some(false),
            runtime,
            description,
            database,
            server,
            address,
        };
        connection.set_up().map(|()| connection)
    }

    /// The server would answer a statement that is too long only by closing the connection.
    fn check_length(&self, sql: &str) -> Result<()> {
        self.dialect.check_limits(sql).map_err(|declined| Error::from(declined).blame(Fault::Run))
    }

    fn run(&self, sql: &str) -> Result<()> {
        self.check_length(sql)?;
        let run = || {
            self.runtime.block_on(self.inner.borrow_mut().query_drop(sql))?;
            Ok(self.inner.borrow().affected_rows())
        };
        statement_log::executing(self, sql, run).map(drop)
    }

    fn query<T: FromRow>(&self, sql: &str) -> Result<Vec<T>> {
        let rows: Vec<Row> = self.runtime.block_on(self.inner.borrow_mut().query(sql))?;
        rows.into_iter().map(converted).collect()
    }

    fn may_see_triggers(&self, schema: &Sql) -> Result<bool> {
        let is_ours = "privilege_type = 'TRIGGER' AND REPLACE(grantee, '''', '') = CURRENT_USER()";
        let sql = format!(
            "SELECT 1 FROM information_schema.user_privileges WHERE {is_ours}
            UNION SELECT 1 FROM information_schema.schema_privileges WHERE {is_ours} AND table_schema = {schema}"
        );
        Ok(!self.query::<i64>(&sql)?.is_empty())
    }
}

fn converted<T: FromRow>(row: Row) -> Result<T> {
    mysql_async::from_row_opt(row).map_err(Error::internal)
}

impl Connection for MysqlConnection {
    fn dialect(&self) -> &dyn Dialect {
        &self.dialect
    }

    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn execute(&self, sql: &str) -> Result<u64> {
        self.run(sql)?;
        let changed = self.inner.borrow().affected_rows();
        self.fail_on_warnings().map(|()| changed)
    }

    /// Warnings are not checked, since a new table has no values yet that one could be about.
    fn create_table(&self, table: &Table, sql: &str) -> Result<u64> {
        self.has_scratch.set(self.has_scratch.get() || table.kind == TableKind::Scratch);
        self.run(sql).map(|()| 0)
    }

    fn alter(&self, table: &TableName, sql: &str) -> Result<()> {
        self.alter_in_turns(table, sql)
    }

    fn run_script(&self, sql: &str) -> Result<()> {
        self.run(sql).and_then(|()| self.set_up())
    }

    fn read(&self, sql: &str, columns: &[Column], consumer: Consumer) -> Result<()> {
        statement_log::reading(self, sql, consumer, |consumer| read::rows(self, sql, columns, consumer))
    }

    fn writer(&self, destination: Destination) -> Result<Box<dyn Writer + '_>> {
        Ok(Box::new(load::MysqlLoad::new(self, destination)))
    }
}

impl Catalog for MysqlConnection {
    fn default_schemas(&self) -> Vec<String> {
        self.database.iter().cloned().collect()
    }

    fn schemas(&self) -> Result<Vec<String>> {
        self.query("SHOW DATABASES")
    }

    fn table_names(&self, schema: &str) -> Result<Vec<String>> {
        self.query(&format!("SELECT table_name FROM information_schema.tables WHERE table_schema = {}", string(schema)))
    }

    fn describe(&self, name: &TableName) -> Result<Option<Table>> {
        catalog::describe(self, name)
    }

    fn catalog_queries(&self) -> &'static super::notes::CatalogQueries {
        &notes::CATALOG_QUERIES
    }

    fn describe_query(&self, sql: &str) -> Result<Vec<Column>> {
        catalog::describe_query(self, sql)
    }

    fn routine(&self, schema: Option<&str>, name: &Name, args: &[Type]) -> Result<Option<Routine>> {
        catalog::routine(self, schema, name, args)
    }

    fn use_schema(&self, schema: Option<&str>) -> Result<()> {
        let Some(schema) = schema.or(self.database.as_deref()) else { return Ok(()) };
        self.run(&format!("USE {}", self.dialect.quote(schema)))
    }

    fn lasting_name(&self) -> Result<String> {
        Ok(self.description.clone())
    }
}

impl TableRules for MysqlConnection {
    /// A user sees only the triggers of tables on which they may create some.
    fn may_have_triggers(&self, table: &TableName) -> Result<bool> {
        let [schema, name] = [table.schema.as_deref().unwrap_or(""), &table.name].map(string);
        let sql = format!(
            "SELECT 1 FROM information_schema.triggers WHERE event_object_schema = {schema} AND event_object_table = {name}"
        );
        Ok(!self.query::<i64>(&sql)?.is_empty() || !self.may_see_triggers(&schema)?)
    }

    fn can_stage(&self) -> bool {
        self.server.is_writable() && self.database.is_some() && self.may_create_scratch().unwrap_or(false)
    }

    fn make_transactional(&self, table: &TableName) -> Result<()> {
        match catalog::lacks_transactions(self, table)? {
            true => {
                self.run(&format!("ALTER TABLE {} ENGINE = InnoDB ROW_FORMAT = DYNAMIC", self.dialect.qualified(table)))
            }
            false => Ok(()),
        }
    }

    /// Only MariaDB can. MySQL fails with "Can't reopen table".
    fn can_reread_scratch(&self) -> bool {
        self.dialect.is_mariadb
    }

    fn hidden_bounds(&self, column: &Column) -> Option<ValueTest> {
        match bounds::Bounds::of(column) {
            bounds::Bounds::None => None,
            bounds => Some(Box::new(move |value| bounds.keep(value))),
        }
    }

    /// A row has 65,535 bytes, of which InnoDB keeps about 8,000 in place. TEXT takes little of either.
    fn fit_row_size_limit(&self, columns: &mut [Column]) {
        let bytes = |column: &Column| {
            if let Type::Text(Some(length)) | Type::Char(length) = column.ty { u64::from(length) * 4 } else { 16 }
        };
        let total: u64 = columns.iter().map(|column| bytes(column).min(1020)).sum();
        let in_place: u64 = columns.iter().map(bytes).map(|bytes| if bytes > 255 { 42 } else { bytes }).sum();
        let is_loosenable = |column: &Column| bytes(column) > 42 && column.native_in(self.dialect.name()).is_none();
        for column in columns.iter_mut().filter(|column| (total > 60_000 || in_place > 7000) && is_loosenable(column)) {
            column.ty = Type::TEXT;
        }
    }
}

impl Transactions for MysqlConnection {
    fn clock(&self) -> Result<Clock> {
        let sql = "SELECT TIMESTAMPDIFF(MICROSECOND, '1970-01-01', NOW(6)), TIMESTAMPDIFF(MICROSECOND, NOW(), CONVERT_TZ(NOW(), '+00:00', @@global.time_zone))";
        let (utc, offset) = self.query::<(i64, Option<i64>)>(sql)?.pop().ok_or_else(|| Error::internal("no time"))?;
        Ok(Clock { utc, offset: offset.unwrap_or(0) })
    }

    fn lock(&self, name: &str) -> Result<()> {
        let name = format!("downflow {:x}", xxhash_rust::xxh3::xxh3_128(name.as_bytes()));
        match self.query::<Option<i64>>(&format!("SELECT GET_LOCK('{name}', 2147483)"))?[..] {
            [Some(1)] => Ok(()),
            _ => Err(Error::run("another run holds the target's lock")),
        }
    }

    /// A load reads committed rows if the server allows: under a stricter level, INSERT ... SELECT locks its sources, and has no snapshot.
    ///
    /// The snapshot is taken by the first row that is read. By then the tables cannot be renamed or truncated any more.
    fn begin(&self, access: Access, tables: &[&Table]) -> Result<()> {
        let level =
            if access == Access::Load && !self.server.logs_statements() { "READ COMMITTED" } else { "REPEATABLE READ" };
        let only_reads = if access == Access::Read { " READ ONLY" } else { "" };
        self.run(&format!("SET TRANSACTION ISOLATION LEVEL {level}; START TRANSACTION{only_reads}"))?;
        let source = |table: &&Table| match &table.kind {
            TableKind::Native(sql) => format!("(\n{sql}\n)"),
            _ => self.dialect.table(table),
        };
        // A view or native SQL may read a row even so, which is why those come last.
        let mut sources = tables.iter().sorted_by_key(|table| table.is_query()).map(source).unique();
        sources.try_for_each(|source| self.run(&format!("SELECT 1 FROM {source} AS locked LIMIT 0")))
    }

    fn open_writers(&self) -> Result<Vec<String>> {
        const NO_PROCESS_PRIVILEGE: u16 = 1227;
        let sql = "SELECT CAST(trx_id AS char) FROM information_schema.innodb_trx
            WHERE trx_rows_modified > 0 AND trx_mysql_thread_id <> CONNECTION_ID()";
        match self.runtime.block_on(self.inner.borrow_mut().query(sql)) {
            Err(mysql_async::Error::Server(error)) if error.code == NO_PROCESS_PRIVILEGE => Ok(vec![]),
            open => Ok(open?),
        }
    }

    fn commit(&self) -> Result<()> {
        self.run("COMMIT")
    }

    fn release(&self) -> Result<()> {
        if self.is_abandoned.get() {
            return Err(Error::run("the connection was left in the middle of a result"));
        }
        if !self.has_scratch.take() {
            return self.run("ROLLBACK; DO RELEASE_ALL_LOCKS()");
        }
        self.runtime.block_on(self.inner.borrow_mut().reset())?;
        self.set_up()
    }
}

impl Database for MysqlConnection {
    fn change_log(&self) -> Option<&dyn ChangeLog> {
        Some(self)
    }

    fn reshaping(&self) -> Option<&dyn Reshaping> {
        Some(self)
    }

    fn rights(&self) -> Option<&dyn Rights> {
        Some(self)
    }

    fn capture(&self, capture: &Capture) -> Vec<String> {
        capture::statements(capture)
    }

    fn log_catalog(&self) -> Option<&dyn LogCatalog> {
        Some(self)
    }
}
