//! The datastores. Each is a [`Source`] of Arrow batches, and some are a [`Database`]. Nothing here knows of flows.

mod address;
pub mod changes;
pub mod cloud;
pub mod constraints;
mod database;
pub mod definitions;
mod duckdb;
pub mod engine;
pub mod file;
mod hana;
pub mod http;
pub mod interrupt;
mod kind;
pub mod lake;
pub mod ledger;
mod lock_table;
mod mssql;
mod mysql;
pub mod naming;
pub mod notes;
mod odata;
#[cfg(feature = "odbc")]
mod odbc;
mod option_file;
mod oracle;
mod parameter;
mod postgres;
mod read_ahead;
mod sftp;
mod source;
mod sqlite;
pub mod statement_log;
pub mod temporary;
mod tls;
pub mod transfer;
mod trino;
mod turns;
mod vendor;
mod watched;
pub mod xml;

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use indexmap::IndexMap;

pub use database::dialect_override::DialectOverride;
pub use database::reshaping::{BlockingView, Reshaping, TableKeys};
pub use database::{
    Access, Catalog, Connection, Database, Destination, TableRules, Transactions, ValueTest, Writer, capabilities,
    cluster,
};
pub use kind::{StoreKind, local_place, open};
pub use source::{FileWriter, PlanReader, Source};
pub use trino::catalog_name;

use crate::error::{Error, Fault, Result};
use crate::value::Column;

/// A firewall may drop a connection that is silent for longer, as one is while the other database works.
const KEEPALIVE_IDLE: std::time::Duration = std::time::Duration::from_secs(60);

pub type Connector = Arc<dyn Fn() -> Result<std::rc::Rc<dyn Database>> + Send + Sync>;

/// How to reach a datastore. It has no `Debug`, since the URL may hold a password.
#[derive(Clone, Default)]
pub struct Settings {
    pub url: String,
    /// The folder in which relative paths start.
    pub folder: PathBuf,
    /// The process's environment, and any further variables from the project's `.env`.
    pub environment: Arc<HashMap<String, String>>,
    pub zero_dates_as_null: bool,
    /// Digits past the microsecond are cut off, and do not fail the run.
    pub cuts_nanoseconds: bool,
    pub stores_empty_as_blank: bool,
    /// A test's own way to the database, in place of the driver that the URL names.
    pub connector: Option<Connector>,
    /// How a database behind ODBC computes checksums.
    pub hash: Option<String>,
    pub files: IndexMap<String, file::FileOptions>,
    /// The setting for the files whose own options do not give one.
    pub spreadsheet_safe: Option<bool>,
    /// An object store may be opened with the credentials that the cloud gives this machine.
    pub instance_credentials: bool,
    /// No type is created or altered, since it would be outside an environment's schemas.
    pub leaves_types_alone: bool,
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

/// Warns once for each product.
fn warn_untested(product: &'static str, against: &str) {
    static WARNED: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
    if WARNED.lock().unwrap_or_else(PoisonError::into_inner).insert(product) {
        tracing::warn!(
            "support for {product} is experimental, and untested against {against}; \
             check what it loads with `downflow verify`"
        );
    }
}

/// Names the column of a value that could not be read or written.
fn in_column(column: &Column) -> impl FnOnce(Error) -> Error + '_ {
    move |error| error.in_column(&column.name)
}

/// Wraps a driver's message. A transient error is one that another try may not meet.
fn driver_error(message: impl Into<String>, is_transient: bool) -> Error {
    Error::run(message).blame(if is_transient { Fault::Transient } else { Fault::Run })
}

/// Blames the project for the failure of SQL that a user wrote, unless another try may succeed.
fn as_mistake(error: Error) -> Error {
    if error.is_transient() { error } else { error.blame(Fault::Project) }
}

/// Builds one connection's runtime. It runs only while that connection is waited for, so no thread is woken per row.
fn connection_runtime() -> Result<tokio::runtime::Runtime> {
    Ok(tokio::runtime::Builder::new_current_thread().enable_all().build()?)
}

/// Returns the absolute path, with links resolved as far as the file or its folders exist.
pub fn real_path(path: &std::path::Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| match (path.parent().filter(|parent| *parent != path), path.file_name()) {
        (Some(parent), Some(name)) if !parent.as_os_str().is_empty() => real_path(parent).join(name),
        _ => std::path::absolute(path).unwrap_or_else(|_| path.into()),
    })
}
