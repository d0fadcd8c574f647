//! DuckDB's shared library, which is loaded when a datastore first needs it, and its errors.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use adbc_core::options::AdbcVersion;
use adbc_driver_manager::ManagedDriver;

use crate::error::{Cause, Error, Result};
use crate::store::{Settings, driver_error};

const VARIABLE: &str = "DUCKDB_LIBRARY";
const ENTRY_POINT: &[u8] = b"duckdb_adbc_init";
pub const HOW_TO_GET_IT: &str = "download libduckdb 1.5 or later from https://duckdb.org/install (under C/C++), or \
    install conda-forge's `libduckdb`, and set DUCKDB_LIBRARY to the library's file, in the environment or in .env";

/// Each library stays loaded, since its threads may outlive a database. `None` stands for the system's.
static LOADED: Mutex<BTreeMap<Option<PathBuf>, ManagedDriver>> = Mutex::new(BTreeMap::new());

pub fn load(settings: &Settings) -> Result<ManagedDriver> {
    let named = settings.environment.get(VARIABLE).filter(|path| !path.is_empty());
    let path = named.map(|path| settings.folder.join(path));
    let mut loaded = LOADED.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(driver) = loaded.get(&path) {
        return Ok(driver.clone());
    }
    let driver = match &path {
        Some(path) => ManagedDriver::load_dynamic_from_filename(path, Some(ENTRY_POINT), AdbcVersion::V110),
        None => ManagedDriver::load_dynamic_from_name("duckdb", Some(ENTRY_POINT), AdbcVersion::V110),
    };
    let driver = driver.map_err(|error| {
        let which = if path.is_some() { format!("that {VARIABLE} names") } else { "from the system".into() };
        Error::run(format!("cannot load DuckDB's library {which}: {}", error.message)).hint(HOW_TO_GET_IT)
    })?;
    Ok(loaded.entry(path).or_insert(driver).clone())
}

/// Wraps one of DuckDB's messages. They come with no code, but start with the kind of error.
pub fn failure(message: &str) -> Error {
    // What follows is the statement, whose constants may be secret.
    let message = message.split("\n\nLINE ").next().unwrap_or(message).trim();
    let message = message.strip_prefix("C Data interface error: ").unwrap_or(message);
    let (kind, detail) = message.split_once(" Error: ").unwrap_or(("", message));
    let kind = kind.rsplit(": ").next().unwrap_or(kind);
    match kind {
        "Conversion" | "Out of Range" | "Invalid Input" => Error::run(detail).caused_by(Some(Cause::BadValue)),
        "Constraint" if detail.starts_with("Violates foreign key") => {
            Error::run(detail).caused_by(Some(Cause::ForeignKey))
        }
        "Out of Memory" => Error::run(format!("DuckDB is out of memory: {}", detail.lines().next().unwrap_or(detail)))
            .hint("raise --memory-limit; DuckDB keeps a table's key and indexes in memory while it loads it"),
        // Two flows have changed the same thing at once, such as a schema that both create.
        _ => driver_error(detail, kind == "TransactionContext" && detail.to_lowercase().contains("conflict")),
    }
}

pub fn from_driver(error: adbc_core::error::Error) -> Error {
    failure(&error.message)
}
