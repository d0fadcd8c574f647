//! The bytes of a Parquet file. Of a remote one, only the footer and the chosen columns of row groups are fetched.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use itertools::Itertools;
use parquet::errors::ParquetError;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length};

use crate::error::{Error, Result};
use crate::store::file::Located;
use crate::store::file::remote::{Pieces, RemoteFile};

/// Small row groups are fetched together until they have so many bytes.
const BYTES_WORTH_A_WAIT: u64 = 16 << 20;
/// Fetching a gap of this size costs less than another request.
const SMALL_GAP: u64 = 16 << 10;

pub enum Chunks {
    Local(File),
    Remote(Arc<RemoteChunks>),
}

/// The reader asks for a page at a time, from each column in turn. So all that it will need of a row group is fetched
/// at once, into a temporary file that lasts until each column has been read to its end.
pub struct RemoteChunks {
    file: RemoteFile,
    /// The chosen column chunks by their start, each with the number of the download that has it.
    chunks: Vec<(Range<u64>, usize)>,
    /// The downloads in use, each with the number of its chunks that are still being read.
    downloads: Mutex<HashMap<usize, (Pieces, usize)>>,
}

fn range_of(chunk: &ColumnChunkMetaData, file: &RemoteFile) -> Option<Range<u64>> {
    let start = u64::try_from(chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset())).ok()?;
    let end = start.saturating_add(chunk.compressed_size().try_into().ok()?).min(file.version.bytes);
    (start < end).then_some(start..end)
}

impl Chunks {
    /// `groups` has the column chunks that will be read, of each row group.
    pub fn open<'a>(file: &Located, groups: impl IntoIterator<Item = Vec<&'a ColumnChunkMetaData>>) -> Result<Chunks> {
        let Some(file) = file.remote.clone() else { return file.open_locally().map(Chunks::Local) };
        let mut chunks = Vec::new();
        let mut download = 0;
        let mut bytes = 0;
        for group in groups {
            for range in group.into_iter().filter_map(|chunk| range_of(chunk, &file)) {
                bytes += range.end - range.start;
                chunks.push((range, download));
            }
            if bytes >= BYTES_WORTH_A_WAIT {
                download += 1;
                bytes = 0;
            }
        }
        chunks.sort_by_key(|(range, _)| range.start);
        Ok(Chunks::Remote(Arc::new(RemoteChunks { file, chunks, downloads: Mutex::default() })))
    }

    /// Opens a file for its footer, which one request can then give in most cases.
    pub fn open_footer(file: &Located) -> Result<Chunks> {
        if let Some(remote) = &file.remote {
            remote.read(remote.tail()).map_err(|error| error.context(&file.shown))?;
        }
        Chunks::open(file, [])
    }
}

impl RemoteChunks {
    fn chunk_at(&self, position: u64) -> Option<&(Range<u64>, usize)> {
        let begun = &self.chunks[..self.chunks.partition_point(|(range, _)| range.start <= position)];
        begun.last().filter(|(range, _)| position < range.end)
    }

    fn download(&self, number: usize) -> Result<(Pieces, usize)> {
        let chunks = self.chunks.iter().filter(|(_, download)| *download == number).map(|(range, _)| range.clone());
        let joined = chunks.clone().coalesce(|one, next| match next.start <= one.end + SMALL_GAP {
            true => Ok(one.start..one.end.max(next.end)),
            false => Err((one, next)),
        });
        Ok((self.file.download(&joined.collect_vec())?, chunks.count()))
    }

    /// A page's header is read with more than its own bytes, so only a page itself can finish a chunk.
    fn read(&self, range: Range<u64>, is_page: bool) -> Result<Bytes> {
        if range.end > self.file.version.bytes {
            return Err(Error::run("the file is shorter than its footer says"));
        }
        let is_small = self.file.tail().start == 0;
        let chunk = self.chunk_at(range.start).filter(|(chunk, _)| range.end <= chunk.end && !is_small);
        let Some((chunk, number)) = chunk else { return self.file.read(range) };
        let mut downloads = self.downloads.lock().unwrap_or_else(PoisonError::into_inner);
        let (pieces, unfinished) = downloads.remove(number).map_or_else(|| self.download(*number), Ok)?;
        let bytes = pieces.get(&range);
        let unfinished = unfinished - usize::from(is_page && range.end == chunk.end);
        if unfinished > 0 {
            downloads.insert(*number, (pieces, unfinished));
        }
        bytes.map_or_else(|| self.file.read(range), Ok)
    }
}

struct RemoteReader {
    chunks: Arc<RemoteChunks>,
    position: u64,
}

impl Read for RemoteReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let end = self.chunks.chunk_at(self.position).map_or(self.chunks.file.version.bytes, |(chunk, _)| chunk.end);
        let length = end.saturating_sub(self.position).min(buffer.len() as u64);
        let bytes = self.chunks.read(self.position..self.position + length, false).map_err(io::Error::other)?;
        self.position += length;
        (&bytes[..]).read(buffer)
    }
}

impl Length for Chunks {
    fn len(&self) -> u64 {
        match self {
            Chunks::Local(file) => Length::len(file),
            Chunks::Remote(chunks) => chunks.file.version.bytes,
        }
    }
}

impl ChunkReader for Chunks {
    type T = Box<dyn Read>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        Ok(match self {
            Chunks::Local(file) => Box::new(file.get_read(start)?),
            Chunks::Remote(chunks) => {
                Box::new(BufReader::new(RemoteReader { chunks: chunks.clone(), position: start }))
            }
        })
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        match self {
            Chunks::Local(file) => file.get_bytes(start, length),
            Chunks::Remote(chunks) => {
                let read = chunks.read(start..start.saturating_add(length as u64), true);
                read.map_err(|error| ParquetError::External(error.into()))
            }
        }
    }
}
