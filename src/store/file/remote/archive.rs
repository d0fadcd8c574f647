//! Moves remote files to their archive, several at once.

use std::collections::HashSet;

use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::server::{AT_ONCE, wait};
use super::{RemoteFolder, joined, split};
use crate::error::{Error, Result};
use crate::store::file::arrivals::numbered_names;
use crate::store::file::{Located, lock_folder};

impl RemoteFolder {
    /// Lists the paths of all that is in these folders.
    async fn taken_paths(&self, folders: impl Iterator<Item = &str>) -> Result<HashSet<String>> {
        let list = async |folder: &str| {
            let entries = self.server.list(folder).await?;
            Ok::<_, Error>(entries.iter().map(|(name, _)| joined(folder, name)).collect_vec())
        };
        let paths = stream::iter(folders).map(list).buffer_unordered(AT_ONCE).try_concat().await?;
        Ok(paths.into_iter().collect())
    }

    /// Moves each file to the name beside it in `archive`, or to a free one like it. Returns how many have moved.
    pub fn archive(&self, files: &[(&Located, String)], archive: &str) -> Result<usize> {
        let _lock = lock_folder(&self.url_of(archive))?;
        let wanted = files.iter().map(|(_, name)| self.path_of(&joined(archive, name))).collect_vec();
        let folders = wanted.iter().map(|path| split(path).0).unique();
        let mut taken = wait(self.taken_paths(folders)).map_err(self.about(archive))?;
        let free_path = |path: &String| {
            let (folder, name) = split(path);
            let mut paths = numbered_names(name).map(|name| joined(folder, &name));
            paths.find(|path| taken.insert(path.clone())).unwrap_or_default()
        };
        let moves = files.iter().map(|(file, _)| *file).zip(wanted.iter().map(free_path));
        let rename = async |(file, to): (&Located, String)| {
            let moved = self.server.rename(&self.path_of(&file.shown), &file.version, &to).await;
            moved.map_err(|error| error.context(format!("cannot move {} to {archive}", file.shown)))
        };
        // A move that has begun is not cut short by the failure of another. After one, no further move begins.
        let has_failed = std::cell::Cell::new(false);
        let begun = stream::iter(moves.take_while(|_| !has_failed.get())).map(rename).buffer_unordered(AT_ONCE);
        let outcomes = begun.inspect(|moved| has_failed.set(has_failed.get() || moved.is_err()));
        wait(async { outcomes.collect::<Vec<_>>().await.into_iter().map_ok(usize::from).sum() })
    }
}
