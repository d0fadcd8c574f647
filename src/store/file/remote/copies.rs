//! What has been fetched of remote files, kept on the local disk.
//!
//! A text file is read for its layout, its types, its rows and its checksum. It should cross the network only once.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use bytes::Bytes;

use super::RemoteFile;
use crate::error::Result;
use crate::store::engine::files::TemporaryFile;
use crate::store::file::FileVersion;

/// Once the copies take so much room, they are all dropped.
pub const MOST_BYTES: u64 = 1 << 30;

/// Some ranges of one file.
pub struct Pieces {
    spool: TemporaryFile,
    /// Where in the spool each piece is, by its start in the file.
    places: BTreeMap<u64, Range<u64>>,
}

impl Pieces {
    pub fn new() -> Result<Pieces> {
        Ok(Pieces { spool: TemporaryFile::create()?, places: BTreeMap::new() })
    }

    pub fn put(&mut self, start: u64, bytes: &[u8]) -> Result<()> {
        self.places.insert(start, self.spool.append(bytes)?);
        Ok(())
    }

    /// Returns the places in the spool that together hold the range, if all of it is there.
    fn places_of(&self, mut range: Range<u64>) -> Option<Vec<Range<u64>>> {
        let mut places = Vec::new();
        while !range.is_empty() {
            let (start, place) = self.places.range(..=range.start).next_back()?;
            let from = Some(place.start + (range.start - start)).filter(|from| *from < place.end)?;
            let length = (place.end - from).min(range.end - range.start);
            places.push(from..from + length);
            range.start += length;
        }
        Some(places)
    }

    pub fn get(&self, range: &Range<u64>) -> Option<Bytes> {
        let mut parts = self.places_of(range.clone())?.into_iter().map(|place| self.spool.read(&place).ok());
        let mut bytes = parts.next().unwrap_or(Some(vec![]))?;
        for part in parts {
            bytes.extend(part?);
        }
        Some(bytes.into())
    }
}

#[derive(Default)]
pub struct Copies {
    /// All files share one spool.
    spool: Option<TemporaryFile>,
    files: HashMap<String, (FileVersion, Pieces)>,
    bytes: u64,
}

impl Copies {
    fn of(&self, file: &RemoteFile) -> Option<&Pieces> {
        self.files.get(&file.path).filter(|(version, _)| version.is_same_as(&file.version)).map(|(_, pieces)| pieces)
    }

    pub fn has(&self, file: &RemoteFile, range: &Range<u64>) -> bool {
        self.of(file).is_some_and(|pieces| pieces.places_of(range.clone()).is_some())
    }

    pub fn get(&self, file: &RemoteFile, range: &Range<u64>) -> Option<Bytes> {
        self.of(file)?.get(range)
    }

    pub fn put(&mut self, file: &RemoteFile, start: u64, bytes: &[u8]) -> Result<()> {
        if self.bytes + bytes.len() as u64 > MOST_BYTES {
            *self = Copies::default();
        }
        if self.of(file).is_none() {
            let spool = match &self.spool {
                Some(spool) => spool.clone(),
                None => self.spool.insert(TemporaryFile::create()?).clone(),
            };
            self.files.insert(file.path.clone(), (file.version.clone(), Pieces { spool, places: BTreeMap::new() }));
        }
        self.bytes += bytes.len() as u64;
        self.files.get_mut(&file.path).map_or(Ok(()), |(_, pieces)| pieces.put(start, bytes))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_range_is_put_together_from_pieces_without_gaps() {
        let mut pieces = super::Pieces::new().unwrap();
        for (start, bytes) in [(13, "def"), (10, "abc"), (17, "h")] {
            pieces.put(start, bytes.as_bytes()).unwrap();
        }
        assert_eq!(pieces.get(&(11..15)).unwrap(), "bcde");
        assert_eq!([9..11, 15..18, 17..19].map(|range| pieces.get(&range)), [None, None, None]);
    }
}
