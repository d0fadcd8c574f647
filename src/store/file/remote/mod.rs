//! A folder on another machine. Formats read and write its files as they do local ones.

mod archive;
mod copies;
mod database_copy;
mod draft;
mod file;
mod input;
mod listing;
pub mod server;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub use copies::Pieces;
pub use database_copy::DatabaseCopy;
pub use draft::RemoteDraft;
pub use file::{RemoteFile, fetched_ahead};
pub use input::RemoteInput;

use super::{FileVersion, Located};
use crate::error::{Error, Result};
use crate::store::{Settings, cloud, sftp};
use copies::Copies;
use server::{Server, wait};

pub struct RemoteFolder {
    server: Box<dyn Server>,
    /// The scheme with the bucket or the host, such as `s3://bucket`.
    origin: String,
    /// The folder's path on the server.
    root: String,
    /// The user of an SFTP server, which may show each user other files under the same paths.
    pub user: Option<String>,
    copies: Mutex<Copies>,
    /// Why a file could not be read, by its path. The formats' readers pass on only an error's text.
    failures: Mutex<HashMap<String, Error>>,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Puts a name behind a folder's path, which may be empty.
pub fn joined(folder: &str, name: &str) -> String {
    if folder.is_empty() || folder.ends_with('/') { format!("{folder}{name}") } else { format!("{folder}/{name}") }
}

/// Splits a path into its folder and its last part.
pub fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

impl RemoteFolder {
    /// Connects only when a file is first asked for.
    pub fn open(settings: &Settings) -> Result<Arc<RemoteFolder>> {
        let new = |server, origin, root, user| {
            Arc::new(RemoteFolder { server, origin, root, user, copies: Mutex::default(), failures: Mutex::default() })
        };
        if cloud::is_url(&settings.url) {
            let bucket = cloud::open(&settings.url, settings)?;
            let origin = format!("{}://{}", bucket.url.scheme(), bucket.url.host_str().unwrap_or_default());
            let root = bucket.prefix.to_string();
            return Ok(new(Box::new(bucket), origin, root, None));
        }
        let login = sftp::Login::new(settings)?;
        let origin = login.origin();
        let root = login.folder.clone();
        let user = login.user.clone();
        Ok(new(Box::new(sftp::Sftp::new(login)), origin, root, Some(user)))
    }

    /// Returns the path on the server of a name that starts from the folder, or with `/` from the server's root.
    fn path_of(&self, name: &str) -> String {
        let start = if name.starts_with('/') { "" } else { &self.root };
        let mut parts = Vec::new();
        for part in start.split('/').chain(name.split('/')) {
            match part {
                "" | "." => {}
                ".." if parts.last().is_none_or(|last| !["~", ".."].contains(last)) => _ = parts.pop(),
                part => parts.push(part),
            }
        }
        parts.join("/")
    }

    /// Returns a file's URL, with no user or password, and with nothing escaped.
    pub fn url_of(&self, name: &str) -> PathBuf {
        format!("{}/{}", self.origin, self.path_of(name)).into()
    }

    pub fn is_on_server_of(&self, other: &RemoteFolder) -> bool {
        self.origin == other.origin
    }

    fn located(self: &Arc<Self>, name: &str, version: FileVersion) -> Located {
        let path = self.path_of(name);
        locked(&self.failures).remove(&path);
        let remote = Some(RemoteFile { folder: self.clone(), path, version: version.clone() });
        Located { path: self.url_of(name), shown: name.into(), version, file_column: None, is_archived: false, remote }
    }

    /// Adds the file's URL to a server's error.
    fn about(&self, name: &str) -> impl FnOnce(Error) -> Error {
        move |error| error.context(self.url_of(name).display())
    }

    pub fn file(self: &Arc<Self>, name: &str) -> Result<Option<Located>> {
        let version = wait(self.server.version(&self.path_of(name))).map_err(self.about(name))?;
        Ok(version.map(|version| self.located(name, version)))
    }

    /// Lists what is directly in the folder.
    pub fn names(&self) -> Result<Vec<String>> {
        let entries = wait(self.server.list(&self.path_of(""))).map_err(self.about(""))?;
        Ok(entries.into_iter().map(|(name, _)| name).collect())
    }

    /// Moves a file over any other of the new name. Says whether the file was there.
    pub fn rename(self: &Arc<Self>, from: &str, to: &str) -> Result<bool> {
        let Some(file) = self.file(from)? else { return Ok(false) };
        wait(self.server.rename(&self.path_of(from), &file.version, &self.path_of(to))).map_err(self.about(to))
    }

    pub fn remove(&self, name: &str) -> Result<()> {
        wait(self.server.remove(&self.path_of(name))).map_err(self.about(name))
    }

    /// Drops the local copies, unless the server tells every version of a file from the others.
    pub fn forget_doubtful_copies(&self) -> bool {
        let are_doubtful = self.user.is_some();
        if are_doubtful {
            *locked(&self.copies) = Copies::default();
        }
        are_doubtful
    }
}
