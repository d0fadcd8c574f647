//! SQL Server, through tiberius. Untested against a server.

mod catalog;
mod load;
mod tracking;
mod values;

use std::cell::{Cell, RefCell};

use futures::{StreamExt, TryStreamExt};
use tiberius::error::Error as TdsError;
use tiberius::{AuthMethod, Config, EncryptionLevel, SqlBrowser};
use tokio::net::TcpStream;
use tokio::runtime::Runtime;
use tokio_util::compat::{Compat, TokioAsyncWriteCompatExt};

use super::changes::{Capture, ChangeLog, Clock};
use super::notes::CatalogQueries;
use super::vendor::catalog::{VendorCatalog, VendorConnection, facts, texts};
use super::vendor::{self, Login, Product, Scratch, Tls};
use super::{
    Access, Connection, Database, Destination, Identity, Settings, TableRules, Transactions, ValueTest, Writer,
    driver_error, in_column, statement_log,
};
use crate::error::{Error, Result};
use crate::plan::catalog::Table;
use crate::sql::dialect::mssql::{DEFAULT_COLLATION, Mssql, NAME, string};
use crate::sql::{Dialect, Sql};
use crate::value::Column;
use crate::value::batch::{BatchBuilder, Consumer};

const PRODUCT: Product = Product { name: NAME, port: 1433, tls: Tls::Verified, parameters: &["instance"] };
const MOST_REDIRECTS: usize = 3;
const ROWS_AT_ONCE: usize = 512;
/// The settings that the dialect's SQL takes for granted.
const SET_UP: &str =
    "SET ANSI_NULLS, ANSI_NULL_DFLT_ON, ANSI_PADDING, ANSI_WARNINGS, ARITHABORT, CONCAT_NULL_YIELDS_NULL,
    QUOTED_IDENTIFIER, XACT_ABORT ON; SET NUMERIC_ROUNDABORT, IMPLICIT_TRANSACTIONS OFF; SET TEXTSIZE 2147483647;
    SET ROWCOUNT 0; SET TRANSACTION ISOLATION LEVEL READ COMMITTED";
const FACTS: &str = "SELECT name, SUSER_SNAME(), SCHEMA_NAME(), snapshot_isolation_state, collation_name
    FROM sys.databases WHERE name = DB_NAME()";

type TdsClient = tiberius::Client<Compat<TcpStream>>;

pub struct MssqlConnection {
    client: RefCell<TdsClient>,
    runtime: Runtime,
    identity: Identity,
    schema: String,
    collation: String,
    has_snapshots: bool,
    cuts_nanoseconds: bool,
    is_abandoned: Cell<bool>,
    scratch: Scratch,
    locks: RefCell<Vec<Sql>>,
}

impl From<TdsError> for Error {
    fn from(error: TdsError) -> Error {
        // The codes are for a killed session, a deadlock, conflicts of a snapshot, and Azure's failovers.
        const TRANSIENT: [u32; 7] = [596, 1205, 3960, 3961, 40197, 40501, 40613];
        match error {
            TdsError::Server(reported) => driver_error(reported.message(), TRANSIENT.contains(&reported.code())),
            TdsError::Io { message, .. } => driver_error(message, true),
            other => Error::run(other.to_string()),
        }
    }
}

/// Azure's gateway, and the listener of an availability group, may answer a login with another server's address.
async fn connect(login: &Login) -> Result<TdsClient> {
    let (host, instance) = login.host.split_once('\\').map_or((&*login.host, None), |(host, name)| (host, Some(name)));
    let instance = instance.or(login.own.get("instance").map(String::as_str));
    let mut config = configuration(login, host);
    // As in the vendor's clients, a port is used as it is given, and an instance's is looked up only without one.
    match instance.filter(|_| !login.has_port) {
        Some(name) => config.instance_name(name),
        None => config.port(login.port),
    }
    for _ in 0..=MOST_REDIRECTS {
        let stream = TcpStream::connect_named(&config).await?;
        match TdsClient::connect(config, stream.compat_write()).await {
            Err(TdsError::Routing { host, port }) => {
                config = configuration(login, host.split('\\').next().unwrap_or(&host));
                config.port(port);
            }
            connected => return Ok(connected?),
        }
    }
    Err(Error::run(format!("the login was redirected more than {MOST_REDIRECTS} times")))
}

fn configuration(login: &Login, host: &str) -> Config {
    let mut config = Config::new();
    config.host(host);
    config.application_name("downflow");
    config.authentication(AuthMethod::sql_server(&login.user, &login.password));
    // By default, the driver gives a statement only 30 seconds.
    config.command_timeout(None);
    login.database.iter().for_each(|database| config.database(database));
    let is_plain = login.tls == Tls::Disabled;
    config.encryption(if is_plain { EncryptionLevel::NotSupported } else { EncryptionLevel::Required });
    match &login.trusted {
        _ if login.tls == Tls::Unverified => config.trust_cert(),
        Some(path) => config.trust_cert_ca(path.display()),
        None => {}
    }
    config
}

impl MssqlConnection {
    pub fn open(settings: &Settings) -> Result<MssqlConnection> {
        let login = Login::new(settings, &PRODUCT)?;
        let runtime = super::connection_runtime()?;
        let connection = MssqlConnection {
            client: RefCell::new(runtime.block_on(login.in_time(connect(&login)))?),
            runtime,
            identity: login.identity(NAME, "", String::new()),
            schema: String::new(),
            collation: String::new(),
            has_snapshots: false,
            cuts_nanoseconds: login.cuts_nanoseconds,
            is_abandoned: Cell::new(false),
            scratch: Scratch::default(),
            locks: RefCell::default(),
        };
        connection.run(SET_UP)?;
        let [database, user, schema, snapshots, collation] = facts(&connection, FACTS)?;
        let instance = login.own.get("instance").map(|name| format!("{name} ")).unwrap_or_default();
        let identity = login.identity(NAME, &format!("{instance}{database}"), user);
        Ok(MssqlConnection { identity, schema, collation, has_snapshots: snapshots == "1", ..connection })
    }

    /// Runs SQL as a batch. The driver's `execute` would give it a scope of its own, with which a scratch table ends.
    fn run(&self, sql: &str) -> Result<Vec<Vec<tiberius::Row>>> {
        let mut client = self.client.borrow_mut();
        Ok(self.runtime.block_on(async { client.simple_query(sql).await?.into_results().await })?)
    }

    fn code_page(&self, collation: &str) -> Option<u32> {
        let collation = string(if collation == DEFAULT_COLLATION { &self.collation } else { collation });
        let [page] = facts(self, &format!("SELECT CAST(COLLATIONPROPERTY({collation}, 'CodePage') AS int)")).ok()?;
        page.parse().ok()
    }
}

impl Connection for MssqlConnection {
    fn dialect(&self) -> &dyn Dialect {
        &Mssql
    }

    fn identity(&self) -> &Identity {
        &self.identity
    }

    /// The server is asked for the count, since the driver's own includes the rows that triggers change.
    fn execute(&self, sql: &str) -> Result<u64> {
        statement_log::executing(self, sql, || {
            let count = self.run(&format!("{sql};\nSELECT ROWCOUNT_BIG()"))?.pop().and_then(|mut rows| rows.pop());
            let count = count.ok_or_else(|| Error::internal("no count of rows"))?.try_get::<i64, _>(0)?;
            Ok(count.unwrap_or(0).unsigned_abs())
        })
    }

    fn create_table(&self, table: &Table, sql: &str) -> Result<u64> {
        self.scratch.add(&Mssql, table);
        self.run(sql).map(|_| 0)
    }

    fn run_script(&self, sql: &str) -> Result<()> {
        self.run(sql).and_then(|_| self.run(SET_UP)).map(drop)
    }

    fn read(&self, sql: &str, columns: &[Column], consumer: Consumer) -> Result<()> {
        statement_log::reading(self, sql, consumer, |consumer| {
            let mut client = self.client.borrow_mut();
            let mut builder = BatchBuilder::new(columns, consumer);
            let mut stream = self.runtime.block_on(client.simple_query(sql))?.into_row_stream().fuse();
            self.is_abandoned.set(true);
            loop {
                let rows: Vec<tiberius::Row> =
                    self.runtime.block_on(stream.by_ref().take(ROWS_AT_ONCE).try_collect())?;
                if rows.is_empty() {
                    break;
                }
                for row in rows {
                    for (position, (value, column)) in row.into_iter().zip(columns).enumerate() {
                        builder.push(position, &values::decode(value, &column.ty).map_err(in_column(column))?)?;
                    }
                    builder.end_row()?;
                }
            }
            self.is_abandoned.set(false);
            drop(stream);
            drop(client);
            builder.flush()
        })
    }

    fn writer(&self, destination: Destination) -> Result<Box<dyn Writer + '_>> {
        Ok(Box::new(load::MssqlLoad::new(self, destination)))
    }
}

impl VendorConnection for MssqlConnection {
    const CATALOG: VendorCatalog = catalog::CATALOG;
    const QUERIES: &CatalogQueries = &catalog::CATALOG_QUERIES;

    fn own_schema(&self) -> &str {
        &self.schema
    }

    fn cuts_nanoseconds(&self) -> bool {
        self.cuts_nanoseconds
    }

    /// For a table that it cannot describe, the server gives one row with an error in place of the columns.
    fn check_described(&self, table: &Table) -> Result<()> {
        if table.columns.iter().all(|column| !column.name.is_empty()) {
            return Ok(());
        }
        let all = format!("SELECT * FROM {}", Mssql.qualified(&table.name));
        Err(self.result_columns(&all).err().unwrap_or(Error::run("it has no columns")).context(&table.name))
    }

    fn result_columns(&self, sql: &str) -> Result<Vec<Column>> {
        let column = |[name, declaration, _, _, error]: [String; 5]| match error.is_empty() {
            true => Ok(Self::CATALOG.listed([name, declaration, String::new(), String::new()])),
            false => Err(Error::project(error)),
        };
        texts(self, &Sql::fill(catalog::DESCRIBE, &[string(sql)]).text)?.into_iter().map(column).collect()
    }

    /// A session cannot have another default schema than its user's.
    fn switch_schema(&self, _schema: &str) -> Result<()> {
        Ok(())
    }
}

impl TableRules for MssqlConnection {
    fn can_stage(&self) -> bool {
        true
    }

    fn hidden_bounds(&self, column: &Column) -> Option<ValueTest> {
        values::bounds(column, &|collation| self.code_page(collation))
    }

    /// CREATE SCHEMA must be alone in its batch.
    fn create_schema(&self, sql: &str) -> Result<()> {
        self.run(sql).map(drop)
    }

    fn can_retype(&self, table: &Table, position: usize, _column: &Column) -> bool {
        !table.key.contains(&position)
    }
}

impl Transactions for MssqlConnection {
    fn clock(&self) -> Result<Clock> {
        vendor::clock(self, "SELECT CAST(SYSUTCDATETIME() AS datetime2(6)), CAST(SYSDATETIME() AS datetime2(6))")
    }

    fn lock(&self, name: &str) -> Result<()> {
        let name = string(&format!("downflow {:x}", xxhash_rust::xxh3::xxh3_128(name.as_bytes())));
        self.run(&format!(
            "DECLARE @outcome int; EXEC @outcome = sp_getapplock {name}, 'Exclusive', 'Session', -1;
             IF @outcome < 0 THROW 50000, 'another run holds the lock of the target', 1"
        ))?;
        self.locks.borrow_mut().push(name);
        Ok(())
    }

    /// A load gets no snapshot, since a transaction that has one cannot alter a table.
    fn begin(&self, access: Access, _tables: &[&Table]) -> Result<()> {
        let level = if self.has_snapshots && access != Access::Load { "SNAPSHOT" } else { "READ COMMITTED" };
        self.run(&format!("SET TRANSACTION ISOLATION LEVEL {level}; BEGIN TRANSACTION")).map(drop)
    }

    fn commit(&self) -> Result<()> {
        self.run("COMMIT").map(drop)
    }

    fn release(&self) -> Result<()> {
        if self.is_abandoned.get() {
            return Err(Error::run("the connection was left in the middle of a result"));
        }
        self.run("IF @@TRANCOUNT > 0 ROLLBACK; SET TRANSACTION ISOLATION LEVEL READ COMMITTED")?;
        let drops = self.scratch.take().into_iter().map(|name| format!("DROP TABLE IF EXISTS {name}"));
        let unlocks = self.locks.take().into_iter().map(|name| format!("EXEC sp_releaseapplock {name}, 'Session'"));
        drops.chain(unlocks).try_for_each(|sql| self.run(&sql).map(drop))
    }
}

impl Database for MssqlConnection {
    fn change_log(&self) -> Option<&dyn ChangeLog> {
        Some(self)
    }

    fn capture(&self, capture: &Capture) -> Vec<String> {
        vendor::without_existing_log(self, capture, catalog::capture(capture))
    }
}
