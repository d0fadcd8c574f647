//! PostgreSQL, through tokio-postgres. Rows move by COPY.

mod capture;
mod catalog;
mod codec;
mod connect;
mod copy_in;
mod copy_out;
mod decoding;
mod digest;
mod notes;
mod options;
mod parameters;
mod passfile;
mod pgoutput;
mod publication;
mod raw;
mod rebuilding;
mod reshaping;
mod rights;
mod session;
mod shared_slot;
mod snapshot;
mod tls;
mod waits;
mod writers;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use itertools::Itertools;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{ToSql, Type as WireType};
use tokio_postgres::{Client, Row, SimpleQueryMessage};

use super::capabilities::{KeyBitmaps, RawCopy, Recreate, Rights, RowWriters};
use super::changes::{Capture, ChangeLog, Clock, LogCatalog};
use super::interrupt::Cancellable;
use super::watched::WatchedRuntime;
use super::{
    Access, Catalog, Connection, Database, Destination, Identity, Reshaping, Settings, TableRules, Transactions,
    Writer, driver_error, statement_log,
};
use crate::error::{Cause, Error, Result};
use crate::plan::catalog::{Name, Routine, Table, TableName};
use crate::sql::Dialect;
use crate::sql::dialect::StoredColumns;
use crate::sql::dialect::postgres::{Encoding, Postgres};
use crate::value::batch::Consumer;
use crate::value::{Column, Type};
use session::SESSION;

/// Reads the server's facts. A crash shows in the time of the statistics' reset, or in release 14 in new process ids.
const FACTS: &str = "SELECT concat_ws(' ', pg_postmaster_start_time(), current_setting('port'), d.oid, d.datname),
    current_user::text, current_schemas(false)::text[], current_setting('server_version_num')::int,
    d.datcollate IN ('C', 'POSIX') AND coalesce(to_jsonb(d) ->> 'datlocprovider', 'c') = 'c',
    (SELECT collname::text FROM pg_collation
     WHERE collname IN ('pg_c_utf8', 'C.utf8', 'C.UTF-8', 'und-x-icu') AND collencoding IN (-1, d.encoding) AND d.encoding > 0
     ORDER BY collprovider LIMIT 1),
    has_database_privilege(d.oid, 'TEMP') AND current_setting('transaction_read_only') = 'off',
    CASE WHEN current_setting('server_version_num')::int >= 150000 THEN pg_stat_get_bgwriter_stat_reset_time()::text
        ELSE (SELECT min(pid)::text FROM pg_stat_activity WHERE datid IS NULL AND usesysid IS NULL) END,
    getdatabaseencoding() = 'UTF8' AND $probe, getdatabaseencoding()::text, pg_backend_pid()
    FROM pg_database d WHERE d.datname = current_database()";

pub struct PostgresConnection {
    client: Client,
    runtime: WatchedRuntime,
    dialect: Postgres,
    identity: Identity,
    default_schemas: Vec<String>,
    can_stage: bool,
    leaves_types_alone: bool,
    /// A text that changes when the server restarts or recovers from a crash, after which it may reuse transaction ids.
    era: String,
    /// Whether the server hashes as `digest` does, so that checksums can be computed from the rows that it sends.
    hashes_alike: bool,
    used_schema: Mutex<Option<String>>,
    in_transaction: AtomicBool,
    /// The low 32 bits of the numbers under which this transaction has written rows within a savepoint.
    subtransactions: Mutex<Vec<u32>>,
    /// Whether a user's script has run, which may have begun a transaction of its own.
    has_run_script: AtomicBool,
    is_abandoned: AtomicBool,
    _cancellable: Cancellable,
}

impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Error {
        let Some(reported) = error.as_db_error() else {
            let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
            let is_cut = error.is_closed() || causes.clone().any(|cause| cause.is::<std::io::Error>());
            return driver_error(causes.map(ToString::to_string).unique().join(": "), is_cut);
        };
        let place =
            reported.where_().filter(|place| place.starts_with("COPY")).and_then(|place| place.split_once(", column "));
        let column = place.and_then(|(_, column)| column.split(':').next());
        let parts = [Some(reported.message()), reported.detail()];
        let code = reported.code().code();
        // The codes are for lost connections, conflicts between transactions, and a server that is shutting down.
        let is_transient = ["08", "40001", "40P01", "57P0"].iter().any(|class| code.starts_with(class));
        let cause = match *reported.code() {
            SqlState::UNIQUE_VIOLATION => Some(Cause::UniqueIndex),
            SqlState::FOREIGN_KEY_VIOLATION => Some(Cause::ForeignKey),
            SqlState::INSUFFICIENT_PRIVILEGE => Some(Cause::MissingRight),
            SqlState::CONFIGURATION_LIMIT_EXCEEDED | SqlState::DISK_FULL => Some(Cause::NoRoom),
            _ if code.starts_with("22") => Some(Cause::BadValue),
            _ => None,
        };
        let error = driver_error(parts.into_iter().flatten().join(": "), is_transient).caused_by(cause);
        // These are for a division by zero, and for trouble with connections, names, locks and limits of time.
        let is_public = ["22012", "08", "3F", "42", "55P03", "57"].iter().any(|class| code.starts_with(class));
        let error = if is_public { error.without_values() } else { error };
        reported.hint().into_iter().fold(column.into_iter().fold(error, Error::in_column), Error::hint)
    }
}

impl PostgresConnection {
    pub fn open(settings: &Settings) -> Result<PostgresConnection> {
        let runtime = super::connection_runtime()?;
        let parameters = parameters::Parameters::new(settings)?;
        let (client, tls) = runtime.block_on(connect::connect(&parameters))?;
        let token = client.cancel_token();
        let cancellable = Cancellable::new(move || {
            let token = token.clone();
            let tls = tls.clone();
            async move { _ = token.cancel_query(tls).await }
        });
        // This setting ends the statement of a killed run. Servers on some systems refuse it, which is ignored.
        let watch = client.batch_execute("SET client_connection_check_interval = 1000");
        let (session, _, facts) = runtime.block_on(futures::future::join3(
            client.batch_execute(SESSION),
            watch,
            client.query_typed_one(&FACTS.replace("$probe", &digest::probe()), &[]),
        ));
        let facts = session.and(facts)?;
        if facts.try_get::<_, i32>(3)? < 140_000 {
            return Err(Error::run("downflow needs PostgreSQL 14 or later"));
        }
        let process: i32 = facts.try_get(10)?;
        let own_settings = settings.clone();
        let runtime = WatchedRuntime::new(runtime, move || waits::awaited(own_settings.clone(), process));
        Ok(PostgresConnection {
            dialect: Postgres {
                bytewise: facts.try_get(4)?,
                unicode_collation: facts.try_get::<_, Option<String>>(5)?.unwrap_or("default".into()),
                encoding: Encoding::named(facts.try_get(9)?),
            },
            identity: Identity::new(facts.try_get::<_, &str>(0)?, facts.try_get::<_, &str>(1)?)
                .with_settings(options::affecting_rows(&parameters)),
            default_schemas: facts.try_get(2)?,
            can_stage: facts.try_get(6)?,
            leaves_types_alone: settings.leaves_types_alone,
            era: format!("{} {:?}", facts.try_get::<_, &str>(0)?, facts.try_get::<_, Option<&str>>(7)?),
            hashes_alike: facts.try_get(8)?,
            used_schema: Mutex::default(),
            in_transaction: false.into(),
            subtransactions: Mutex::default(),
            has_run_script: false.into(),
            is_abandoned: false.into(),
            _cancellable: cancellable,
            client,
            runtime,
        })
    }

    fn query(&self, sql: &str, texts: &[&str]) -> Result<Vec<Row>> {
        let params = texts.iter().map(|text| (text as &(dyn ToSql + Sync), WireType::TEXT)).collect_vec();
        Ok(self.runtime.block_on(self.client.query_typed(sql, &params))?)
    }

    fn texts(&self, sql: &str, texts: &[&str]) -> Result<Vec<String>> {
        self.query(sql, texts)?.iter().map(|row| Ok(row.try_get(0)?)).collect()
    }

    /// Spares the server the rest of a result that nobody will read. The connection is not used again.
    fn abandon_statement(&self) {
        self.is_abandoned.store(true, Relaxed);
    }

    /// Prepares a statement that may be wrong, without spoiling the transaction if it is.
    fn prepare(&self, sql: &str) -> Result<Result<tokio_postgres::Statement, tokio_postgres::Error>> {
        let guard = |sql| if self.in_transaction.load(Relaxed) { self.execute(sql).map(drop) } else { Ok(()) };
        guard("SAVEPOINT asking")?;
        let prepared = self.runtime.block_on(self.client.prepare(sql));
        guard("ROLLBACK TO asking; RELEASE asking").map(|()| prepared)
    }
}

impl Connection for PostgresConnection {
    fn dialect(&self) -> &dyn Dialect {
        &self.dialect
    }

    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn execute(&self, sql: &str) -> Result<u64> {
        let count = |message| if let SimpleQueryMessage::CommandComplete(rows) = message { Some(rows) } else { None };
        statement_log::executing(self, sql, || {
            let messages = self.runtime.block_on(self.client.simple_query(sql))?;
            Ok(messages.into_iter().rev().find_map(count).unwrap_or(0))
        })
    }

    fn attempt(&self, sql: &str) -> Result<Result<u64>> {
        self.execute("SAVEPOINT attempt")?;
        let outcome = self.execute(sql);
        if outcome.as_ref().is_ok_and(|rows| *rows > 0) {
            self.note_subtransaction()?;
        }
        self.execute(if outcome.is_ok() { "RELEASE attempt" } else { "ROLLBACK TO attempt; RELEASE attempt" })?;
        Ok(outcome)
    }

    fn alter(&self, table: &TableName, sql: &str) -> Result<()> {
        // Moving a table to another schema takes two statements, and the first has locked it.
        if !self.query("SELECT WHERE to_regclass($1) IS NOT NULL", &[&self.dialect.qualified(table)])?.is_empty() {
            self.lock_in_turns(table)?;
        }
        self.execute(sql).map(drop)
    }

    fn run_script(&self, sql: &str) -> Result<()> {
        self.has_run_script.store(true, Relaxed);
        self.execute(sql).and_then(|_| self.execute(SESSION)).map(drop)
    }

    fn read(&self, sql: &str, columns: &[Column], consumer: Consumer) -> Result<()> {
        statement_log::reading(self, sql, consumer, |consumer| copy_out::read(self, sql, columns, consumer))
    }

    fn writer(&self, destination: Destination) -> Result<Box<dyn Writer + '_>> {
        copy_in::writer(self, destination)
    }
}

impl Catalog for PostgresConnection {
    fn default_schemas(&self) -> Vec<String> {
        if self.default_schemas.is_empty() { vec!["public".into()] } else { self.default_schemas.clone() }
    }

    fn schemas(&self) -> Result<Vec<String>> {
        self.texts("SELECT nspname::text FROM pg_namespace WHERE nspname !~ '^pg_(toast|temp)'", &[])
    }

    fn table_names(&self, schema: &str) -> Result<Vec<String>> {
        let sql = "SELECT relname::text FROM pg_class
            WHERE relnamespace = to_regnamespace(quote_ident($1)) AND relkind IN ('r', 'p', 'v', 'm', 'f')";
        self.texts(sql, &[schema])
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
        let mut used = self.used_schema.lock().unwrap_or_else(PoisonError::into_inner);
        if std::mem::replace(&mut *used, schema.map(Into::into)).as_deref() != schema {
            let path = schema.into_iter().chain(self.default_schemas.iter().map(String::as_str));
            let path = path.map(|schema| self.dialect.quote(schema)).join(", ");
            self.query("SELECT set_config('search_path', $1, false)", &[&path])?;
        }
        Ok(())
    }

    fn index_for_ranges(&self, table: &Table, column: &Column, compared_as: &Type) -> Result<Option<String>> {
        let existing =
            "SELECT FROM pg_index WHERE indrelid = to_regclass($1) AND indcollation[0] = '\"C\"'::regcollation
            AND pg_get_indexdef(indexrelid, 1, true) IN (quote_ident($2), '(' || quote_ident($2) || '::text)')";
        let name = self.dialect.table(table);
        let could_help = !self.dialect.bytewise && self.dialect.encoding.sorts_alike() && !table.is_query();
        let is_missing = could_help && self.query(existing, &[&name, &column.name])?.is_empty();
        let quoted = self.dialect.quote(&column.name);
        let is_cast = matches!((&column.ty, compared_as), (Type::Char(_), Type::Text(_)));
        let value = if is_cast { format!("CAST({quoted} AS text)") } else { quoted };
        Ok(is_missing.then(|| format!("CREATE INDEX ON {name} ({value} COLLATE \"C\")")))
    }

    fn lasting_name(&self) -> Result<String> {
        Ok(self.texts("SELECT system_identifier || ' ' || current_database() FROM pg_control_system()", &[])?.concat())
    }
}

impl TableRules for PostgresConnection {
    fn can_stage(&self) -> bool {
        self.can_stage
    }

    fn may_have_triggers(&self, table: &TableName) -> Result<bool> {
        let sql = "SELECT FROM pg_class WHERE oid = $1::regclass
            AND (relhastriggers OR relhasrules OR relrowsecurity OR relhassubclass OR relkind <> 'r')";
        Ok(!self.query(sql, &[&self.dialect.qualified(table)])?.is_empty())
    }

    fn can_create_in(&self, schema: &str) -> Result<bool> {
        let sql = "SELECT FROM pg_namespace WHERE nspname = $1::name AND NOT has_schema_privilege(oid, 'CREATE')";
        Ok(self.query(sql, &[schema])?.is_empty())
    }

    fn column_for(&self, column: &Column, key_columns: usize, prepare: bool) -> Result<Column> {
        catalog::with_known_type(self, self.dialect.declare(column, key_columns), prepare)
    }
}

impl Transactions for PostgresConnection {
    fn clock(&self) -> Result<Clock> {
        let sql = "SELECT (extract(epoch FROM t) * 1e6)::int8, (extract(epoch FROM (t AT TIME ZONE reset_val) - (t AT TIME ZONE 'UTC')) * 1e6)::int8
            FROM pg_settings, now() AS t WHERE name = 'TimeZone'";
        let row = self.query(sql, &[])?.pop().ok_or_else(codec::malformed)?;
        Ok(Clock { utc: row.try_get(0)?, offset: row.try_get(1)? })
    }

    fn open_writers(&self) -> Result<Vec<String>> {
        self.texts(writers::OPEN_WRITERS, &[])
    }

    fn lock(&self, name: &str) -> Result<()> {
        self.execute(&format!("SELECT pg_advisory_lock({})", xxhash_rust::xxh3::xxh3_64(name.as_bytes()) >> 1))
            .map(drop)
    }

    fn begin(&self, access: Access, tables: &[&Table]) -> Result<()> {
        self.begin_recreating(access, tables, &[])
    }

    fn table_outside_snapshot(&self) -> Result<Option<String>> {
        Ok(self.texts(snapshot::OUTSIDE_SNAPSHOT, &[])?.pop())
    }

    fn check_deferred(&self) -> Result<()> {
        self.execute("SET CONSTRAINTS ALL IMMEDIATE").map(drop)
    }

    fn commit(&self) -> Result<()> {
        self.in_transaction.store(false, Relaxed);
        self.execute("COMMIT").map(drop)
    }

    fn release(&self) -> Result<()> {
        if self.is_abandoned.load(Relaxed) {
            return Err(Error::run("the connection was left in the middle of a result"));
        }
        self.subtransactions.lock().unwrap_or_else(PoisonError::into_inner).clear();
        // Outside a transaction, ROLLBACK would put a warning in the server's log.
        let may_be_open = self.in_transaction.swap(false, Relaxed) | self.has_run_script.swap(false, Relaxed);
        let rollback = if may_be_open { "ROLLBACK; " } else { "" };
        // A standby has no temporary tables to discard, and says so.
        let discard = if self.can_stage { "; DISCARD TEMP" } else { "" };
        self.execute(&format!("{rollback}SELECT pg_advisory_unlock_all(){discard}")).map(drop)
    }
}

impl Database for PostgresConnection {
    fn for_another_thread(&self) -> Option<&(dyn Database + Sync)> {
        Some(self)
    }

    fn change_log(&self) -> Option<&dyn ChangeLog> {
        Some(self)
    }

    fn capture(&self, capture: &Capture) -> Vec<String> {
        capture::statements(capture)
    }

    fn log_catalog(&self) -> Option<&dyn LogCatalog> {
        Some(self)
    }

    fn raw_copy(&self) -> Option<&dyn RawCopy> {
        Some(self)
    }

    fn recreate(&self) -> Option<&dyn Recreate> {
        Some(self)
    }

    fn reshaping(&self) -> Option<&dyn Reshaping> {
        Some(self)
    }

    fn key_bitmaps(&self) -> Option<&dyn KeyBitmaps> {
        Some(self)
    }

    fn rights(&self) -> Option<&dyn Rights> {
        Some(self)
    }

    fn row_writers(&self) -> Option<&dyn RowWriters> {
        Some(self)
    }
}
