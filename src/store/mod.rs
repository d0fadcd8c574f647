//! The datastores: Arrow batches in and out, catalogs, locks and transactions. Nothing here knows of flows.

mod address;
pub mod changes;
mod database;
pub mod definitions;
pub mod disguise;
pub mod engine;
pub mod file;
mod hana;
pub mod http;
pub mod interrupt;
pub mod ledger;
mod mssql;
mod mysql;
pub mod naming;
pub mod notes;
pub mod odata;
#[cfg(feature = "odbc")]
mod odbc;
mod oracle;
mod postgres;
mod sqlite;
pub mod temporary;
pub mod transfer;
pub mod trino;
mod vendor;
pub mod writers;

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::{Arc, Mutex, PoisonError};

use indexmap::IndexMap;

pub use database::{Access, Database, Destination, RawRows, ValueTest, Writer};

use crate::error::{Error, Result};
use crate::plan::Plan;
use crate::plan::catalog::Name;
use crate::value::Column;
use crate::value::batch::Consumer;

/// How to reach a datastore. It has no `Debug`, since the URL may hold a password.
#[derive(Clone, Default)]
pub struct Settings {
    pub url: String,
    /// Where relative paths start.
    pub folder: PathBuf,
    /// The process's environment, over the project's `.env`.
    pub environment: Arc<HashMap<String, String>>,
    pub zero_dates_as_null: bool,
    /// How a database behind ODBC computes checksums.
    pub hash: Option<String>,
    pub files: IndexMap<String, file::FileOptions>,
    /// For the files whose own options do not say.
    pub spreadsheet_safe: Option<bool>,
}

/// Two datastores with the same identity are one place.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Identity {
    pub database: String,
    pub user: String,
    /// The datastore's options under which the same SQL could give other rows.
    pub settings: String,
}

impl Identity {
    pub fn new(database: impl Into<String>, user: impl Into<String>) -> Identity {
        Identity { database: database.into(), user: user.into(), settings: String::new() }
    }

    pub fn with_settings(self, settings: impl Into<String>) -> Identity {
        Identity { settings: settings.into(), ..self }
    }
}

#[derive(Clone)]
pub enum Store {
    Database(Rc<dyn Database>),
    Files(Rc<file::Files>),
    Service(Rc<odata::Service>),
    Engine(Rc<engine::Engine>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StoreKind {
    Postgres,
    Mysql,
    Sqlite,
    Hana,
    Oracle,
    Mssql,
    Odbc,
    Trino,
    Files,
    Odata,
}

impl StoreKind {
    pub fn of(url: &str) -> Result<StoreKind> {
        let scheme = url.split_once(':').map_or("", |(scheme, _)| scheme).to_ascii_lowercase();
        match scheme.as_str() {
            "postgres" | "postgresql" => Ok(StoreKind::Postgres),
            "mysql" | "mariadb" => Ok(StoreKind::Mysql),
            "sqlite" => Ok(StoreKind::Sqlite),
            "hana" => Ok(StoreKind::Hana),
            "oracle" => Ok(StoreKind::Oracle),
            "mssql" | "sqlserver" => Ok(StoreKind::Mssql),
            "odbc" => Ok(StoreKind::Odbc),
            "trino" => Ok(StoreKind::Trino),
            "file" => Ok(StoreKind::Files),
            "odata+https" | "odata+http" => Ok(StoreKind::Odata),
            _ => Err(Error::project("this is not the URL of a kind of datastore that downflow has").hint(
                "start it with postgres://, mysql://, sqlite:, file:, hana://, oracle://, mssql://, odbc:, trino:// \
                 or odata+https://",
            )),
        }
    }

    pub fn has_tables_option(self) -> bool {
        self == StoreKind::Files
    }

    /// Whether a second load must wait for the first, even of another table.
    pub fn has_one_writer(self) -> bool {
        matches!(self, StoreKind::Sqlite | StoreKind::Files)
    }

    /// Whether `part` and `PART` are two tables, whatever its settings and its file system.
    pub fn tells_case_apart(self) -> bool {
        matches!(self, StoreKind::Postgres | StoreKind::Hana | StoreKind::Oracle)
    }

    /// Whether a cluster can read and fill it.
    pub fn has_catalog_option(self) -> bool {
        matches!(self, StoreKind::Postgres | StoreKind::Mysql)
    }

    pub fn has_hash_option(self) -> bool {
        self == StoreKind::Odbc
    }

    pub fn has_zero_dates(self) -> bool {
        self == StoreKind::Mysql
    }
}

impl Store {
    pub fn open(settings: &Settings) -> Result<Store> {
        let path = || address::local_path(&settings.url).map(|path| settings.folder.join(path));
        let kind = StoreKind::of(&settings.url)?;
        if kind == StoreKind::Odbc {
            address::check_attributes(&settings.url)?;
        }
        Ok(match kind {
            StoreKind::Postgres => Store::Database(Rc::new(postgres::PostgresConnection::open(settings)?)),
            StoreKind::Mysql => Store::Database(Rc::new(mysql::MysqlConnection::open(settings)?)),
            StoreKind::Sqlite => Store::Database(Rc::new(sqlite::SqliteConnection::open(path()?)?)),
            StoreKind::Hana => Store::Database(Rc::new(hana::HanaConnection::open(settings)?)),
            StoreKind::Oracle => Store::Database(Rc::new(oracle::OracleConnection::open(settings)?)),
            StoreKind::Mssql => Store::Database(Rc::new(mssql::MssqlConnection::open(settings)?)),
            #[cfg(feature = "odbc")]
            StoreKind::Odbc => Store::Database(Rc::new(odbc::OdbcConnection::open(settings)?)),
            #[cfg(not(feature = "odbc"))]
            StoreKind::Odbc => {
                return Err(Error::project("this build of downflow has no ODBC")
                    .hint("install unixODBC, and downflow with `--features odbc`"));
            }
            StoreKind::Trino => Store::Database(Rc::new(trino::Cluster::open(settings)?)),
            StoreKind::Files => {
                Store::Files(Rc::new(file::Files::new(path()?, settings.files.clone(), settings.spreadsheet_safe)))
            }
            StoreKind::Odata => Store::Service(Rc::new(odata::Service::open(&settings.url)?)),
        })
    }

    pub fn database(&self) -> Option<&dyn Database> {
        if let Store::Database(database) = self { Some(&**database) } else { None }
    }

    pub fn change_log(&self) -> Option<&dyn changes::ChangeLog> {
        if let Store::Service(service) = self { Some(&**service) } else { self.database()?.change_log() }
    }

    /// The spelling of a new table or schema.
    pub fn new_name(&self, name: &Name) -> String {
        self.database().map_or(name.folded(), |database| database.dialect().grammar().new_name(name))
    }

    pub fn identity(&self) -> Identity {
        match self {
            Store::Database(database) => database.identity().clone(),
            Store::Files(files) => files.identity(),
            Store::Service(service) => service.identity(),
            Store::Engine(_) => Identity::new("engine", ""),
        }
    }

    pub fn read(&self, plan: &Plan, consumer: Consumer) -> Result<()> {
        match self {
            Store::Database(database) => database.read_plan(plan, consumer),
            Store::Files(files) => files.read(plan, consumer),
            Store::Service(service) => service.read(plan, consumer),
            Store::Engine(engine) => engine.read(plan, consumer),
        }
    }
}

/// Warns once for each product.
fn warn_untested(product: &'static str, against: &str) {
    static WARNED: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
    if WARNED.lock().unwrap_or_else(PoisonError::into_inner).insert(product) {
        eprintln!(
            "warning: support for {product} is experimental, and untested against {against}; \
             check what it loads with `downflow verify`"
        );
    }
}

/// Names the column of a value that could not be read or written.
fn in_column(column: &Column) -> impl FnOnce(Error) -> Error + '_ {
    move |error| error.in_column(&column.name)
}

/// The driver of one connection: it runs only while that connection is waited for, so no thread is woken per row.
fn connection_runtime() -> Result<tokio::runtime::Runtime> {
    Ok(tokio::runtime::Builder::new_current_thread().enable_all().build()?)
}

/// The absolute path, through links where the file or its folder exists.
fn real_path(path: &std::path::Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| match (path.parent().filter(|parent| *parent != path), path.file_name()) {
        (Some(parent), Some(name)) if !parent.as_os_str().is_empty() => real_path(parent).join(name),
        _ => std::path::absolute(path).unwrap_or_else(|_| path.into()),
    })
}
