//! SQL Server, through tiberius. Untested against a server.

mod catalog;
mod load;
mod tracking;
mod values;

use std::cell::{Cell, RefCell};

use futures::{StreamExt, TryStreamExt};
use tiberius::{AuthMethod, Config, EncryptionLevel};
use tokio::net::TcpStream;
use tokio::runtime::Runtime;
use tokio_util::compat::{Compat, TokioAsyncWriteCompatExt};

use super::changes::{Capture, ChangeLog, Clock};
use super::vendor::catalog::{facts, texts};
use super::vendor::{self, Login, Scratch, Tls};
use super::{
    Access, Catalog, Connection, Database, Destination, Identity, Settings, TableRules, Transactions, ValueTest,
    Writer, in_column,
};
use crate::error::{Error, Fault, Result};
use crate::plan::catalog::{Name, Routine, Table, TableName};
use crate::sql::dialect::mssql::{DEFAULT_COLLATION, Mssql, NAME, string};
use crate::sql::{Dialect, Sql};
use crate::value::batch::{BatchBuilder, Consumer};
use crate::value::{Column, Type};
use catalog::CATALOG;

const ROWS_AT_ONCE: usize = 512;
/// What the dialect's SQL takes for granted.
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
    is_abandoned: Cell<bool>,
    scratch: Scratch,
    locks: RefCell<Vec<Sql>>,
}

impl From<tiberius::error::Error> for Error {
    fn from(error: tiberius::error::Error) -> Error {
        // A killed session, a deadlock, conflicts of a snapshot, and Azure's failovers.
        const TRANSIENT: [u32; 7] = [596, 1205, 3960, 3961, 40197, 40501, 40613];
        let (message, is_transient) = match &error {
            tiberius::error::Error::Server(reported) => {
                (reported.message().into(), TRANSIENT.contains(&reported.code()))
            }
            tiberius::error::Error::Io { message, .. } => (message.clone(), true),
            other => (other.to_string(), false),
        };
        Error::run(message).blame(if is_transient { Fault::Transient } else { Fault::Run })
    }
}

async fn connect(login: &Login) -> Result<TdsClient> {
    let mut config = Config::new();
    config.host(&login.host);
    config.port(login.port);
    config.application_name("downflow");
    config.authentication(AuthMethod::sql_server(&login.user, &login.password));
    // By default, a statement gets 30 seconds.
    config.command_timeout(None);
    login.database.iter().for_each(|database| config.database(database));
    config.encryption(if login.tls == Tls::Disabled {
        EncryptionLevel::NotSupported
    } else {
        EncryptionLevel::Required
    });
    match &login.trusted {
        _ if login.tls == Tls::Unverified => config.trust_cert(),
        Some(path) => config.trust_cert_ca(path.display()),
        None => {}
    }
    let stream = TcpStream::connect(login.server()).await?;
    stream.set_nodelay(true)?;
    Ok(TdsClient::connect(config, stream.compat_write()).await?)
}

impl MssqlConnection {
    pub fn open(settings: &Settings) -> Result<MssqlConnection> {
        let login = Login::new(settings, NAME, (1433, Tls::Verified))?;
        let runtime = super::connection_runtime()?;
        let connection = MssqlConnection {
            client: RefCell::new(runtime.block_on(login.in_time(connect(&login)))?),
            runtime,
            identity: login.identity(NAME, "", String::new()),
            schema: String::new(),
            collation: String::new(),
            has_snapshots: false,
            is_abandoned: Cell::new(false),
            scratch: Scratch::default(),
            locks: RefCell::default(),
        };
        connection.run(SET_UP)?;
        let [database, user, schema, snapshots, collation] = facts(&connection, FACTS)?;
        let identity = login.identity(NAME, &database, user);
        Ok(MssqlConnection { identity, schema, collation, has_snapshots: snapshots == "1", ..connection })
    }

    /// As a batch: the driver's `execute` runs it in a scope of its own, with which a scratch table would end.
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

    /// The driver's own count includes what triggers change.
    fn execute(&self, sql: &str) -> Result<u64> {
        let count = self.run(&format!("{sql};\nSELECT ROWCOUNT_BIG()"))?.pop().and_then(|mut rows| rows.pop());
        let count = count.ok_or_else(|| Error::internal("no count of rows"))?.try_get::<i64, _>(0)?;
        Ok(count.unwrap_or(0).unsigned_abs())
    }

    fn create_table(&self, table: &Table, sql: &str) -> Result<u64> {
        self.scratch.add(&Mssql, table);
        self.run(sql).map(|_| 0)
    }

    fn run_script(&self, sql: &str) -> Result<()> {
        self.run(sql).and_then(|_| self.run(SET_UP)).map(drop)
    }

    fn read(&self, sql: &str, columns: &[Column], consumer: Consumer) -> Result<()> {
        let mut client = self.client.borrow_mut();
        let mut builder = BatchBuilder::new(columns, consumer);
        let mut stream = self.runtime.block_on(client.simple_query(sql))?.into_row_stream().fuse();
        self.is_abandoned.set(true);
        loop {
            let rows: Vec<tiberius::Row> = self.runtime.block_on(stream.by_ref().take(ROWS_AT_ONCE).try_collect())?;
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
    }

    fn writer(&self, destination: Destination) -> Result<Box<dyn Writer + '_>> {
        Ok(Box::new(load::MssqlLoad::new(self, destination)))
    }
}

impl Catalog for MssqlConnection {
    fn default_schemas(&self) -> Vec<String> {
        vec![self.schema.clone()]
    }

    fn schemas(&self) -> Result<Vec<String>> {
        CATALOG.schemas(self)
    }

    fn table_names(&self, schema: &str) -> Result<Vec<String>> {
        CATALOG.table_names(self, schema)
    }

    fn describe(&self, name: &TableName) -> Result<Option<Table>> {
        match CATALOG.describe(self, name)? {
            // In place of the columns comes one row with an error.
            Some(table) if table.columns.iter().any(|column| column.name.is_empty()) => {
                let all = format!("SELECT * FROM {}", Mssql.qualified(name));
                Err(self.describe_query(&all).err().unwrap_or(Error::run("it has no columns")).context(name))
            }
            described => Ok(described),
        }
    }

    fn describe_query(&self, sql: &str) -> Result<Vec<Column>> {
        let column = |[name, declaration, _, _, error]: [String; 5]| match error.is_empty() {
            true => Ok(CATALOG.listed([name, declaration, String::new(), String::new()])),
            false => Err(Error::project(error)),
        };
        texts(self, &Sql::fill(catalog::DESCRIBE, &[string(sql)]).text)?.into_iter().map(column).collect()
    }

    fn routine(&self, schema: Option<&str>, name: &Name, args: &[Type]) -> Result<Option<Routine>> {
        CATALOG.routine(self, schema, name, args)
    }

    fn catalog_queries(&self) -> &'static super::notes::CatalogQueries {
        &catalog::CATALOG_QUERIES
    }

    /// A session cannot have another default schema than its user's.
    fn use_schema(&self, _schema: Option<&str>) -> Result<()> {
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

    /// A snapshot's transaction cannot alter a table.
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
        let exists = matches!(self.describe(&capture.log.name), Ok(Some(_)));
        catalog::capture(capture).split_off(exists.into())
    }
}
