//! Files that arrive in a folder: telling a loaded one from a new one, and moving it to the archive.

use std::fs::Metadata;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use super::{FileOptions, Files, Located, lock_folder, paths};
use crate::error::{Error, Result};
use crate::plan::catalog::TableName;

#[cfg(unix)]
fn hidden_facts(facts: &Metadata) -> String {
    use std::os::unix::fs::MetadataExt;
    format!("{} {} {}", facts.ino(), facts.ctime(), facts.ctime_nsec())
}

#[cfg(not(unix))]
fn hidden_facts(facts: &Metadata) -> String {
    format!("{:?}", facts.created().ok())
}

impl Located {
    pub fn modified(&self) -> Option<SystemTime> {
        self.version.modified
    }

    /// Returns a text that changes whenever the file is written, even if its time is then put back.
    pub fn stamp(&self) -> Result<String> {
        let facts = self.path.metadata().map_err(|error| self.blame(error))?;
        let described = format!("{} {:?} {}", facts.len(), facts.modified().ok(), hidden_facts(&facts));
        Ok(format!("{:016x}", xxh3_64(described.as_bytes())))
    }

    /// Reads the file, and returns the checksum of its bytes.
    pub fn checksum(&self) -> Result<String> {
        let mut input = BufReader::with_capacity(1 << 16, self.open()?);
        let mut hasher = Xxh3::new();
        while let bytes @ [_, ..] = input.fill_buf().map_err(|error| self.blame(error))? {
            hasher.update(bytes);
            input.consume(input.buffer().len());
        }
        Ok(format!("{:032x}", hasher.digest128()))
    }
}

/// Returns `path` if no file has that name, or else the first of `a.2.csv`, `a.3.csv` and so on that is free.
fn free_name(path: PathBuf) -> PathBuf {
    let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let (stem, endings) = name.split_at(name.find('.').unwrap_or(name.len()));
    let numbered = (2u64..).map(|number| path.with_file_name(format!("{stem}.{number}{endings}")));
    [path.clone()].into_iter().chain(numbered).find(|free| free.symlink_metadata().is_err()).unwrap_or(path.clone())
}

/// Returns the place of a file or a pattern within the archive, which has the same subfolders as the datastore.
fn within_archive(path: &str) -> &Path {
    if paths::leads_out(path) { Path::new(path).file_name().unwrap_or_default().as_ref() } else { path.as_ref() }
}

impl Files {
    /// Returns the table's `archive`, or else that of another one with the same `path`.
    pub fn archive_of(&self, name: &TableName) -> Option<&str> {
        let namesakes = self.tables.values().filter(|table| table.path == self.written_path(name));
        self.tables.get(&name.name).into_iter().chain(namesakes).find_map(|table| table.archive.as_deref())
    }

    /// Moves a file into `archive`, and says whether it has. One that has changed since it was found stays.
    pub fn archive(&self, file: &Located, archive: &str) -> Result<bool> {
        let wanted = self.folder.join(archive).join(within_archive(&file.shown));
        let _lock = lock_folder(wanted.parent().unwrap_or(&wanted))?;
        if file.has_changed() {
            return Ok(false);
        }
        let failed = |error| Error::run(format!("cannot move {} to {archive}: {error}", file.shown));
        std::fs::rename(&file.path, free_name(wanted)).map(|()| true).map_err(failed)
    }

    /// Returns the table's newest file in its archive, whose columns are likely to be those of the next.
    pub(super) fn last_archived(&self, options: &FileOptions) -> Result<Option<Located>> {
        let Some(archive) = &options.archive else { return Ok(None) };
        let pattern = within_archive(&options.path).to_string_lossy();
        let found = super::listing::find(&self.folder.join(archive), &pattern, options)?;
        Ok(found.into_iter().max_by_key(Located::modified))
    }
}
