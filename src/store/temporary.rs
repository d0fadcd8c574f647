//! Temporary files, which hold what does not fit in memory.

use std::sync::OnceLock;

use crate::error::Error;

/// The bytes that `--memory-limit` gives, if it was given. It also binds a database that runs inside this process.
pub static GIVEN_MEMORY_LIMIT: OnceLock<usize> = OnceLock::new();

/// Wraps the error of a temporary file. It names the folder, or the message would seem to be about a datastore.
pub fn failure(error: impl std::fmt::Display) -> Error {
    Error::run(format!("cannot use a temporary file in {}: {error}", std::env::temp_dir().display()))
        .hint("set TMPDIR to a folder that exists, can be written and has room")
}
