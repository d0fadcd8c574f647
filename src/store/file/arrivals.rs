//! Files that arrive in a folder: telling a loaded one from a new one, and moving it to the archive.

use std::fs::Metadata;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use super::folder::Folder;
use super::remote::{RemoteFile, fetched_ahead};
use super::{FileOptions, Files, Located, lock_folder, paths};
use crate::error::{Error, Result};
use crate::plan::catalog::TableName;

/// A file may be written again within the second that SFTP gives as its time, and the server's clock may be behind.
const TIME_TO_SETTLE: Duration = Duration::from_secs(60 * 60);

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

    /// Returns a text that changes whenever the file is written. It is empty if only the checksum can tell.
    ///
    /// That holds even if the file's time is then put back, except over SFTP. So a file there has no stamp while it is
    /// new, or if a wrong one would send it to the archive unread.
    pub fn stamp(&self) -> Result<String> {
        let version = &self.version;
        let is_settled = |time: SystemTime| time.elapsed().is_ok_and(|age| age > TIME_TO_SETTLE);
        let described = match (&self.remote, &version.tag) {
            (None, _) => {
                let facts = self.path.metadata().map_err(|error| self.blame(error))?;
                format!("{} {:?} {}", facts.len(), facts.modified().ok(), hidden_facts(&facts))
            }
            (Some(_), Some(tag)) => format!("{} {tag}", version.bytes),
            (Some(_), None) if self.is_archived || !version.modified.is_some_and(is_settled) => {
                return Ok(String::new());
            }
            (Some(_), None) => format!("{} {:?}", version.bytes, version.modified),
        };
        Ok(format!("{:016x}", xxh3_64(described.as_bytes())))
    }

    /// Goes through files whose checksums will be asked for. Small remote ones are fetched several at once.
    pub fn for_checksums<'a>(files: impl IntoIterator<Item = &'a Located>) -> impl Iterator<Item = &'a Located> {
        fetched_ahead(files, RemoteFile::if_small)
    }

    /// Reads the file, and returns the checksum of its bytes.
    pub fn checksum(&self) -> Result<String> {
        let mut input = BufReader::with_capacity(1 << 16, self.open()?);
        let mut hasher = Xxh3::new();
        while let bytes @ [_, ..] = input.fill_buf().map_err(|error| self.explain(self.blame(error)))? {
            hasher.update(bytes);
            input.consume(input.buffer().len());
        }
        Ok(format!("{:032x}", hasher.digest128()))
    }
}

/// Gives `a.csv` itself, and then `a.2.csv`, `a.3.csv` and so on.
pub(super) fn numbered_names(name: &str) -> impl Iterator<Item = String> {
    let (stem, endings) = name.split_at(name.find('.').unwrap_or(name.len()));
    [name.to_owned()].into_iter().chain((2u64..).map(move |number| format!("{stem}.{number}{endings}")))
}

/// Returns `path` if no file has that name, or else the first numbered one that is free.
fn free_name(path: PathBuf) -> PathBuf {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let mut paths = numbered_names(&name).map(|name| path.with_file_name(name));
    paths.find(|free| free.symlink_metadata().is_err()).unwrap_or(path.clone())
}

fn archive_locally(folder: &Path, file: &Located, archive: &str) -> Result<bool> {
    let wanted = folder.join(archive).join(within_archive(&file.shown));
    let _lock = lock_folder(wanted.parent().unwrap_or(&wanted))?;
    if file.has_changed_locally() {
        return Ok(false);
    }
    let failed = |error| Error::run(format!("cannot move {} to {archive}: {error}", file.shown));
    std::fs::rename(&file.path, free_name(wanted)).map(|()| true).map_err(failed)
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

    /// Moves files into `archive`, and says how many have moved. One that has changed since it was found stays.
    pub fn archive(&self, files: &[&Located], archive: &str) -> Result<usize> {
        match &self.folder {
            Folder::Local(folder) => {
                files.iter().map(|file| archive_locally(folder, file, archive).map(usize::from)).sum()
            }
            Folder::Remote(folder) => {
                let named =
                    files.iter().map(|file| (*file, within_archive(&file.shown).to_string_lossy().into_owned()));
                folder.archive(&named.collect::<Vec<_>>(), archive)
            }
        }
    }

    /// Returns the table's newest file in its archive, whose columns are likely to be those of the next.
    pub(super) fn last_archived(&self, options: &FileOptions) -> Result<Option<Located>> {
        let Some(archive) = &options.archive else { return Ok(None) };
        let pattern = within_archive(&options.path).to_string_lossy();
        let found = self.folder.find(Some(archive), &pattern, options)?;
        Ok(found.into_iter().max_by_key(Located::modified))
    }
}
