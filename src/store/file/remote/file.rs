//! One version of a remote file, read by ranges.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};

use super::server::{AT_ONCE, changed, wait};
use super::{Pieces, RemoteFolder, locked};
use crate::error::{Error, Result};
use crate::store::file::{FileVersion, Located};

/// No request asks for more, unless one page of a Parquet file is larger.
pub const BLOCK_BYTES: u64 = 2 << 20;

#[derive(Clone)]
pub struct RemoteFile {
    pub(super) folder: Arc<RemoteFolder>,
    pub(super) path: String,
    pub version: FileVersion,
}

impl PartialEq for RemoteFile {
    fn eq(&self, other: &RemoteFile) -> bool {
        self.path == other.path && self.version == other.version
    }
}

impl RemoteFile {
    /// Returns what has kept the file from being read since it was found.
    pub fn failure(&self) -> Option<Error> {
        locked(&self.folder.failures).get(&self.path).cloned()
    }

    pub(super) fn note_failure(&self, error: &Error) {
        locked(&self.folder.failures).insert(self.path.clone(), error.clone());
    }

    pub fn copy_of(&self, range: &Range<u64>) -> Option<Bytes> {
        locked(&self.folder.copies).get(self, range)
    }

    pub(super) async fn fetch(&self, range: Range<u64>, keeps_copy: bool) -> Result<Bytes> {
        if let Some(bytes) = self.copy_of(&range).or(range.is_empty().then(Bytes::new)) {
            return Ok(bytes);
        }
        let bytes = self.folder.server.read(&self.path, &self.version, range.clone()).await?;
        if keeps_copy {
            // Without room for a copy, the bytes are only fetched again.
            _ = locked(&self.folder.copies).put(self, range.start, &bytes);
        }
        Ok(bytes)
    }

    pub fn read(&self, range: Range<u64>) -> Result<Bytes> {
        wait(self.fetch(range, true)).inspect_err(|error| self.note_failure(error))
    }

    /// Fetches the ranges into a temporary file, several at once.
    pub fn download(&self, ranges: &[Range<u64>]) -> Result<Pieces> {
        let blocks = ranges.iter().flat_map(|range| {
            range.clone().step_by(BLOCK_BYTES as usize).map(|start| start..range.end.min(start + BLOCK_BYTES))
        });
        let fetch = async |block: Range<u64>| self.fetch(block.clone(), false).await.map(|bytes| (block.start, bytes));
        let mut fetched = stream::iter(blocks).map(fetch).buffer_unordered(AT_ONCE / 2);
        let mut pieces = Pieces::new()?;
        let downloaded = wait(async {
            while let Some((start, bytes)) = fetched.try_next().await? {
                pieces.put(start, &bytes)?;
            }
            Ok(pieces)
        });
        downloaded.inspect_err(|error| self.note_failure(error))
    }

    /// Returns the range that most likely holds a Parquet file's footer. A small file is not worth several requests.
    pub fn tail(&self) -> Range<u64> {
        let end = self.version.bytes;
        if end <= 256 << 10 { 0..end } else { end - (64 << 10)..end }
    }

    /// Returns the whole file, if one request can fetch it.
    pub fn if_small(&self) -> Range<u64> {
        0..if self.version.bytes <= BLOCK_BYTES { self.version.bytes } else { 0 }
    }

    /// Fails if one of the files could not be read, or has changed.
    ///
    /// An object store is not asked again, since each read has named its version, and objects appear only whole.
    pub fn check_unchanged(files: &[Located]) -> Result<()> {
        let remote = files.iter().filter_map(|file| Some((file.remote.as_ref()?, &file.shown))).collect::<Vec<_>>();
        if let Some(failure) = remote.iter().find_map(|(file, shown)| Some(file.failure()?.context(shown))) {
            return Err(failure);
        }
        let doubtful = remote.into_iter().filter(|(file, _)| file.version.tag.is_none()).collect::<Vec<_>>();
        let check = async |(file, shown): (&RemoteFile, &String)| {
            let now = file.folder.server.version(&file.path).await.map_err(|error| error.context(shown))?;
            if now.is_some_and(|now| now.is_same_as(&file.version)) { Ok(()) } else { Err(changed().context(shown)) }
        };
        match doubtful.is_empty() {
            true => Ok(()),
            false => wait(stream::iter(doubtful).map(check).buffer_unordered(4 * AT_ONCE).try_collect()),
        }
    }
}

fn fetch_ahead(files: &[&Located], first_needed: fn(&RemoteFile) -> Range<u64>) {
    let wanted = files.iter().filter_map(|file| file.remote.as_ref()).map(|file| (file, first_needed(file)));
    let missing = wanted.filter(|(file, range)| !range.is_empty() && !locked(&file.folder.copies).has(file, range));
    let missing = missing.collect::<Vec<_>>();
    if missing.len() > 1 {
        let fetch = async |(file, range): (&RemoteFile, _)| file.fetch(range, true).await.map(drop);
        // A file that cannot be fetched fails again when it is read.
        _ = wait(stream::iter(missing).map(fetch).buffer_unordered(AT_ONCE).try_collect::<()>());
    }
}

/// Goes through the files, and fetches a range of the next remote ones together, so that each need not be waited for.
pub fn fetched_ahead<'a>(
    files: impl IntoIterator<Item = &'a Located>,
    first_needed: fn(&RemoteFile) -> Range<u64>,
) -> impl Iterator<Item = &'a Located> {
    let mut files = files.into_iter();
    let next_files = move || {
        let next: Vec<&Located> = files.by_ref().take(8 * AT_ONCE).collect();
        fetch_ahead(&next, first_needed);
        (!next.is_empty()).then_some(next)
    };
    std::iter::from_fn(next_files).flatten()
}
