//! The local copy of the database in which a remote file in mode `changes` has its current rows.
//!
//! A load puts its file under a hidden name, replaces the database on the condition that no other run has, and then
//! renames the file. The database has the hidden name, so the next run can finish what a killed one has committed.

use std::path::Path;
use std::sync::Arc;

use tempfile::NamedTempFile;

use super::server::Replaces;
use super::{RemoteDraft, RemoteFolder, joined, split};
use crate::error::{Error, Fault, Result};

pub struct DatabaseCopy {
    folder: Arc<RemoteFolder>,
    name: String,
    file: NamedTempFile,
    draft: RemoteDraft,
}

impl DatabaseCopy {
    /// The copy is empty if the folder has no such file yet.
    pub fn fetch(folder: &Arc<RemoteFolder>, name: &str) -> Result<DatabaseCopy> {
        let mut file = tempfile::Builder::new().prefix("downflow-").tempfile()?;
        let stored = folder.file(name)?;
        if let Some(stored) = &stored {
            std::io::copy(&mut stored.open()?, &mut file).map_err(|error| stored.explain(stored.blame(error)))?;
        }
        let draft = RemoteDraft::new(folder, name, Replaces::only(stored.map(|file| file.version)), file.reopen()?);
        Ok(DatabaseCopy { folder: folder.clone(), name: name.into(), file, draft })
    }

    pub fn path(&self) -> &Path {
        self.file.path()
    }

    /// Returns a new hidden name for a target's file.
    pub fn unnamed(file: &str) -> String {
        let (folder, name) = split(file);
        joined(folder, &format!(".{name}.{}.committed", uuid::Uuid::new_v4().simple()))
    }

    /// Gives a committed file its name, and says whether it was still without.
    pub fn give_name(&self, unnamed: &str) -> Result<bool> {
        let (folder, hidden) = split(unnamed);
        let name = hidden.strip_prefix('.').and_then(|name| name.strip_suffix(".committed")?.rsplit_once('.'));
        name.map_or(Ok(false), |(name, _)| self.folder.rename(unnamed, &joined(folder, name)))
    }

    /// Call this once the database's transaction has ended.
    pub fn save(&mut self) -> Result<()> {
        self.draft.save()
    }

    /// Commits the load whose file is `unnamed`. `last_unnamed` reads that name from a database.
    pub fn commit(mut self, unnamed: &str, last_unnamed: impl Fn(&Path) -> Result<Option<String>>) -> Result<()> {
        let mut commit = || {
            // A request that was repeated is refused because of its own first try.
            if self.draft.try_commit()?
                || last_unnamed(DatabaseCopy::fetch(&self.folder, &self.name)?.path())?.as_deref() == Some(unnamed)
            {
                return self.give_name(unnamed).map(drop);
            }
            _ = self.folder.remove(unnamed);
            Err(self.draft.lost_race())
        };
        commit().map_err(|error: Error| error.blame(Fault::Run))
    }
}
