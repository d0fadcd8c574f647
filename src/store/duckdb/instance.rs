//! Opens a DuckDB database with downflow's settings.

use std::path::Path;

use adbc_core::options::{OptionDatabase, OptionValue};
use adbc_core::{Database as _, Driver as _};
use adbc_driver_manager::{ManagedConnection, ManagedDatabase, ManagedDriver};
use itertools::Itertools;
use tempfile::TempDir;

use super::library::{self, from_driver};
use super::session;
use crate::error::{Error, Result};
use crate::store::interrupt::Cancellable;
use crate::store::temporary;

const OLDEST_RELEASE: (u32, u32) = (1, 5);
/// DuckDB needs about this much memory for each of its threads.
const BYTES_A_THREAD: usize = 128 << 20;

/// Each mode allows all that those before it do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mode {
    /// An empty database in memory stands in while the file does not exist, so that reading creates nothing.
    Absent,
    Read,
    Write,
}

pub struct Instance {
    pub mode: Mode,
    database: ManagedDatabase,
    _spill_folder: TempDir,
    /// An interrupted process ends without closing the database.
    _cleanup: Cancellable,
}

impl Instance {
    /// The inner error names the program that holds the file.
    pub fn open(driver: &ManagedDriver, path: &Path, mode: Mode) -> Result<Result<Instance, String>> {
        let cannot_open = |error: Error| error.context(format!("cannot open {}", path.display())).without_values();
        if mode == Mode::Write {
            path.parent().map_or(Ok(()), std::fs::create_dir_all).map_err(|error| cannot_open(error.into()))?;
        }
        let spill_folder = spill_folder()?;
        let options = options(path, mode, spill_folder.path()).into_iter();
        let options = options.map(|(name, value)| (OptionDatabase::Other(name.into()), OptionValue::String(value)));
        let database = match driver.clone().new_database_with_opts(options) {
            Ok(database) => database,
            Err(error) => return holder(&error.message).map(Err).ok_or_else(|| cannot_open(from_driver(error))),
        };
        let spilled = spill_folder.path().to_owned();
        let cleanup = Cancellable::new(move || std::future::ready(_ = std::fs::remove_dir_all(&spilled)));
        let instance = Instance { mode, database, _spill_folder: spill_folder, _cleanup: cleanup };
        instance.set_up().map(|()| Ok(instance))
    }

    pub fn connect(&self) -> Result<ManagedConnection> {
        self.database.new_connection().map_err(from_driver)
    }

    fn set_up(&self) -> Result<()> {
        let mut connection = self.connect()?;
        let version = session::first_text(&mut connection, "SELECT version()")?;
        let release = version
            .trim_start_matches('v')
            .split('.')
            .map_while(|number| number.parse::<u32>().ok())
            .next_tuple::<(_, _)>();
        if release.is_some_and(|release| release < OLDEST_RELEASE) {
            return Err(
                Error::run(format!("DuckDB's library is {version}, which is too old")).hint(library::HOW_TO_GET_IT)
            );
        }
        // Views, hooks and native SQL would otherwise follow this machine's zone and calendar.
        session::execute(&mut connection, "SET GLOBAL TimeZone = 'UTC'; SET GLOBAL Calendar = 'gregorian'").map(drop)
    }
}

fn spill_folder() -> Result<TempDir> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    builder.prefix("downflow-duckdb-").tempdir().map_err(temporary::failure)
}

fn options(path: &Path, mode: Mode, spill_folder: &Path) -> Vec<(&'static str, String)> {
    let mut options = vec![
        // Without the prefix, DuckDB would open a CSV file as a database in memory, and lose what is written to it.
        ("path", if mode == Mode::Absent { ":memory:".into() } else { format!("duckdb:{}", path.display()) }),
        ("access_mode", if mode == Mode::Read { "READ_ONLY" } else { "READ_WRITE" }.into()),
        ("autoinstall_known_extensions", "false".into()),
        ("temp_directory", spill_folder.display().to_string()),
    ];
    if let Some(bytes) = temporary::GIVEN_MEMORY_LIMIT.get() {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        options.push(("memory_limit", format!("{} bytes", bytes.max(&BYTES_A_THREAD))));
        options.push(("threads", (bytes / BYTES_A_THREAD).clamp(1, cores).to_string()));
    }
    options
}

/// Names the program that holds the file, if that is what the message is about. The second wording is Windows's.
fn holder(message: &str) -> Option<String> {
    if !["Could not set lock on file", "used by another process"].iter().any(|words| message.contains(words)) {
        return None;
    }
    let named =
        message.split_once("Conflicting lock is held in ").and_then(|(_, rest)| rest.split_inclusive(')').next());
    Some(named.filter(|name| name.ends_with(')')).unwrap_or("another program").into())
}
