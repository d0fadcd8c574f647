//! One DuckDB file, which all of the process's connections to it share.
//!
//! DuckDB lets either one process write a file, or several read it, and its locks do not keep one process from opening
//! the file twice. So there is one instance for each file. It is opened for reading, opened anew when a load must
//! write, and closed when it is not in use.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use adbc_driver_manager::{ManagedConnection, ManagedDriver};

use super::instance::{Instance, Mode};
use crate::activity;
use crate::error::{Error, Result};
use crate::store::interrupt;

const PAUSE: Duration = Duration::from_millis(50);
const SILENT_WAIT: Duration = Duration::from_secs(1);
/// After this long without a statement or a transaction, other programs may have the file.
const LONGEST_IDLE: Duration = Duration::from_secs(1);
pub const WAIT_VARIABLE: &str = "DOWNFLOW_DUCKDB_WAIT";

static FILES: Mutex<BTreeMap<PathBuf, Arc<SharedFile>>> = Mutex::new(BTreeMap::new());

struct SharedFile {
    path: PathBuf,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    instance: Option<Instance>,
    handles: usize,
    leases: usize,
    idle_since: Option<Instant>,
    /// A thread is waiting to close the instance once it is idle.
    is_watched: bool,
    /// A user's statements may have set the instance up, as with ATTACH, so it stays open until the run ends.
    is_kept_open: bool,
    /// The longest wait has passed once, so that the rest of the run does not wait again.
    has_given_up: bool,
    /// The tables that flows of this process are loading.
    locked: HashSet<String>,
}

impl SharedFile {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn close_when_idle(&self) {
        loop {
            std::thread::sleep(LONGEST_IDLE / 4);
            let mut state = self.state();
            let is_idle = state.leases == 0 && state.idle_since.is_some_and(|since| since.elapsed() >= LONGEST_IDLE);
            if is_idle && !state.is_kept_open {
                state.instance = None;
            }
            if state.instance.is_none() {
                state.is_watched = false;
                return;
            }
        }
    }
}

/// One datastore's way to a file. The file is closed when the last handle is dropped.
pub struct FileHandle {
    file: Arc<SharedFile>,
    driver: ManagedDriver,
    longest_wait: Duration,
}

/// Keeps the instance open as it is, and holds the locks of one connection.
pub struct Lease {
    file: Arc<SharedFile>,
    pub mode: Mode,
    locks: Vec<String>,
}

impl FileHandle {
    /// `path` must be the one spelling that all of the file's names have.
    pub fn new(path: PathBuf, driver: ManagedDriver, longest_wait: Duration) -> FileHandle {
        let mut files = FILES.lock().unwrap_or_else(PoisonError::into_inner);
        let new = || Arc::new(SharedFile { path: path.clone(), state: Mutex::default() });
        let file = files.entry(path.clone()).or_insert_with(new).clone();
        file.state().handles += 1;
        FileHandle { file, driver, longest_wait }
    }

    pub fn path(&self) -> &Path {
        &self.file.path
    }

    pub fn keep_open(&self) {
        self.file.state().is_kept_open = true;
    }

    /// Connects, once the file can be opened in this mode. Drop the connection before the lease.
    pub fn connect(&self, mode: Mode) -> Result<(ManagedConnection, Lease)> {
        let mut held_since = None;
        let mut has_said_so = false;
        loop {
            let mut state = self.file.state();
            let needed = if mode == Mode::Read && !self.path().exists() { Mode::Absent } else { mode };
            if let Some(instance) = state.instance.as_ref().filter(|instance| instance.mode >= needed) {
                let connection = instance.connect()?;
                let lease = Lease { file: self.file.clone(), mode: instance.mode, locks: vec![] };
                state.leases += 1;
                return Ok((connection, lease));
            }
            // While other flows of this process read the file, it cannot be opened anew.
            if state.leases == 0 {
                state.instance = None;
                let holder = match Instance::open(&self.driver, self.path(), needed)? {
                    Ok(instance) => {
                        self.install(&mut state, instance);
                        continue;
                    }
                    Err(holder) => holder,
                };
                let waited = held_since.get_or_insert_with(Instant::now).elapsed();
                if state.has_given_up || waited >= self.longest_wait {
                    state.has_given_up = true;
                    return Err(self.held_by(&holder));
                }
                if waited >= SILENT_WAIT && !std::mem::replace(&mut has_said_so, true) {
                    activity::waiting_for(format!("{}, which is open in {holder}", self.path().display()));
                }
            }
            drop(state);
            pause()?;
        }
    }

    fn install(&self, state: &mut State, instance: Instance) {
        state.instance = Some(instance);
        state.has_given_up = false;
        if !state.is_watched {
            let file = self.file.clone();
            // Without this thread, the file is closed at the end of the run.
            state.is_watched = std::thread::Builder::new().spawn(move || file.close_when_idle()).is_ok();
        }
    }

    fn held_by(&self, holder: &str) -> Error {
        let seconds = self.longest_wait.as_secs();
        let message = format!("{} is still open in {holder} after {seconds} seconds", self.path().display());
        Error::run(message).without_values().hint(format!(
            "DuckDB lets either one program write a file, or several read it: close it there, or set {WAIT_VARIABLE} \
             to the seconds to wait"
        ))
    }
}

impl Drop for FileHandle {
    fn drop(&mut self) {
        let mut state = self.file.state();
        state.handles -= 1;
        if state.handles == 0 {
            *state = State { is_watched: state.is_watched, ..State::default() };
        }
    }
}

impl Lease {
    /// Waits until no other flow of this process holds `name`. Other processes are kept out of the whole file.
    pub fn lock(&mut self, name: &str) -> Result<()> {
        while !self.locks.iter().any(|held| held == name) {
            let is_free = self.file.state().locked.insert(name.into());
            if is_free { self.locks.push(name.into()) } else { pause()? }
        }
        Ok(())
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut state = self.file.state();
        state.locked.retain(|name| !self.locks.contains(name));
        state.leases -= 1;
        state.idle_since = Some(Instant::now());
    }
}

/// The thread that records an interrupted run must not wait, since the other threads will never let go.
fn pause() -> Result<()> {
    interrupt::stop_if_interrupted();
    if interrupt::is_interrupted() {
        return Err(Error::run("the DuckDB file is in use"));
    }
    std::thread::sleep(PAUSE);
    Ok(())
}
