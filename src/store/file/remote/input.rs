//! Reads a remote file from start to end, with the next few blocks already on their way.

use std::collections::BTreeMap;
use std::io::{self, Read, Seek, SeekFrom};

use bytes::Bytes;
use tokio::task::JoinHandle;

use super::RemoteFile;
use super::copies::MOST_BYTES;
use super::file::BLOCK_BYTES;
use super::server::wait;
use crate::error::{Error, Result};
use crate::store::cloud;

const BLOCKS_AHEAD: u64 = 4;

pub struct RemoteInput {
    file: RemoteFile,
    position: u64,
    /// The block that is being read, with its number.
    current: Option<(u64, Bytes)>,
    coming: BTreeMap<u64, JoinHandle<Result<Bytes>>>,
}

impl RemoteInput {
    pub fn new(file: RemoteFile) -> RemoteInput {
        RemoteInput { file, position: 0, current: None, coming: BTreeMap::new() }
    }

    fn fetch(&self, number: u64) -> impl Future<Output = Result<Bytes>> + use<> {
        let file = self.file.clone();
        let range = number * BLOCK_BYTES..file.version.bytes.min((number + 1) * BLOCK_BYTES);
        // A larger file's first blocks would be gone by the time that they were needed again.
        let keeps_copy = number == 0 || file.version.bytes < MOST_BYTES;
        async move { file.fetch(range, keeps_copy).await }
    }

    fn block(&mut self, number: u64) -> Result<Bytes> {
        let previous = match &self.current {
            Some((current, bytes)) if *current == number => return Ok(bytes.clone()),
            other => other.as_ref().map(|(previous, _)| *previous),
        };
        let asked_for = self.coming.remove(&number);
        // Nothing is fetched ahead for a reader that only looks at the start, or jumps about.
        if previous.is_some_and(|previous| previous + 1 == number) {
            let blocks = self.file.version.bytes.div_ceil(BLOCK_BYTES);
            for next in number + 1..blocks.min(number + 1 + BLOCKS_AHEAD) {
                if !self.coming.contains_key(&next) {
                    self.coming.insert(next, cloud::runtime()?.spawn(self.fetch(next)));
                }
            }
        } else {
            self.coming.clear();
        }
        let bytes = match asked_for {
            Some(task) => wait(async { task.await.map_err(Error::internal)? })?,
            None => wait(self.fetch(number))?,
        };
        self.current = Some((number, bytes.clone()));
        Ok(bytes)
    }
}

impl Read for RemoteInput {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.position >= self.file.version.bytes {
            return Ok(0);
        }
        let block = self.block(self.position / BLOCK_BYTES).inspect_err(|error| self.file.note_failure(error));
        let length = (&block.map_err(io::Error::other)?[(self.position % BLOCK_BYTES) as usize..]).read(buffer)?;
        self.position += length as u64;
        Ok(length)
    }
}

impl Seek for RemoteInput {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(offset) => self.file.version.bytes.checked_add_signed(offset),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
