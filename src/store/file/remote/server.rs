//! What an object store or an SFTP server must offer to be a folder of files.

use std::fs::File;
use std::ops::Range;

use bytes::Bytes;

use crate::error::{Error, Fault, Result};
use crate::store::cloud;
use crate::store::file::FileVersion;

/// So many requests are under way at once, where there are many to make.
pub const AT_ONCE: usize = 16;

pub enum Entry {
    File(FileVersion),
    Folder,
    /// `**` does not follow such a link, since it may lead in a circle.
    LinkToFolder,
}

/// What a new version of a file may take the place of.
#[derive(Clone)]
pub enum Replaces {
    Anything,
    Nothing,
    Version(FileVersion),
}

impl Replaces {
    pub fn only(found: Option<FileVersion>) -> Replaces {
        found.map_or(Replaces::Nothing, Replaces::Version)
    }

    pub fn allows(&self, found: Option<&FileVersion>) -> bool {
        match self {
            Replaces::Anything => true,
            Replaces::Nothing => found.is_none(),
            Replaces::Version(version) => found.is_some_and(|found| found.is_same_as(version)),
        }
    }
}

/// A file that has been sent as far as that can be done unseen.
#[async_trait::async_trait]
pub trait Upload: Send {
    /// Gives it its name in one step. Returns `false`, and changes nothing, if another file is there than expected.
    async fn publish(&mut self, replaces: &Replaces) -> Result<bool>;

    /// Takes back what has been sent.
    async fn abandon(&mut self);
}

/// Each path starts at the server's root, and has `/` between its parts.
#[async_trait::async_trait]
pub trait Server: Send + Sync {
    /// Returns `None` if there is no file of that name.
    async fn version(&self, path: &str) -> Result<Option<FileVersion>>;

    /// Lists the names in a folder. One that does not exist is empty.
    async fn list(&self, folder: &str) -> Result<Vec<(String, Entry)>>;

    /// Gives exactly these bytes of this version, or else fails with `changed`.
    async fn read(&self, path: &str, version: &FileVersion, range: Range<u64>) -> Result<Bytes>;

    async fn upload(&self, path: &str, content: File) -> Result<Box<dyn Upload>>;

    /// Moves a file, unless it is gone or no longer of this version. Says whether it has.
    async fn rename(&self, from: &str, version: &FileVersion, to: &str) -> Result<bool>;

    async fn remove(&self, path: &str) -> Result<()>;
}

/// The error is transient, since another try plans anew with the files as they are then.
pub fn changed() -> Error {
    Error::run("it changed while the flow was reading it").blame(Fault::Transient)
}

/// Waits for requests. Unlike the runtime's own `block_on`, this may be called on the engine's threads too.
pub fn wait<T>(requests: impl Future<Output = Result<T>>) -> Result<T> {
    let _context = cloud::runtime()?.enter();
    futures::executor::block_on(tokio::task::unconstrained(requests))
}
