//! A file of entries in the order of their keys.
//!
//! An entry is written as three lengths, each a LEB128 number: the bytes that its key shares with the one before,
//! the rest of its key, and its value. Then come that rest and the value.

use std::io::{BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::ops::Range;

use tempfile::SpooledTempFile;

use super::key::{SortKey, start_of};
use crate::error::{Error, Result};
use crate::store::temporary;

const IN_MEMORY_BYTES: usize = 1 << 20;
const BUFFER_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, PartialEq)]
pub struct Entry<'a> {
    pub key: SortKey<'a>,
    pub value: &'a [u8],
}

pub struct SortedRun {
    file: SpooledTempFile,
    pub bytes: u64,
}

impl SortedRun {
    pub fn new() -> SortedRun {
        SortedRun { file: SpooledTempFile::new(IN_MEMORY_BYTES), bytes: 0 }
    }

    /// Adds bytes that an earlier run's `bytes_from_start` gave.
    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.bytes += bytes.len() as u64;
        self.file.write_all(bytes).map_err(temporary::failure)
    }

    /// Adds these of the run's bytes to another run.
    pub fn copy_to(&mut self, range: Range<u64>, other: &mut SortedRun) -> Result<()> {
        self.file.seek(SeekFrom::Start(range.start)).map_err(temporary::failure)?;
        let mut part = (&mut self.file).take(range.end - range.start);
        other.bytes += std::io::copy(&mut part, &mut other.file).map_err(temporary::failure)?;
        Ok(())
    }

    pub fn bytes_from_start(&mut self) -> Result<impl BufRead + '_> {
        self.file.rewind().map_err(temporary::failure)?;
        Ok(BufReader::with_capacity(BUFFER_BYTES, &mut self.file))
    }
}

/// Writes a run. The caller must push the entries in the order of their keys.
pub struct RunWriter {
    run: SortedRun,
    buffer: Vec<u8>,
    previous: Vec<u8>,
    pub entries: u64,
    pub key_bytes: u64,
}

impl RunWriter {
    pub fn new() -> RunWriter {
        RunWriter { run: SortedRun::new(), buffer: Vec::new(), previous: Vec::new(), entries: 0, key_bytes: 0 }
    }

    pub fn push(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        let shared = SortKey::new(key).shared_with(SortKey::new(&self.previous));
        key.clone_into(&mut self.previous);
        self.push_sharing(shared, key, value)
    }

    /// Pushes an entry whose key is known to share its first `shared` bytes with the previous key.
    #[inline]
    pub(super) fn push_sharing(&mut self, shared: usize, key: &[u8], value: &[u8]) -> Result<()> {
        if self.buffer.len() >= BUFFER_BYTES {
            self.run.append(&self.buffer)?;
            self.buffer.clear();
        }
        for mut length in [shared, key.len() - shared, value.len()] {
            while length >= 0x80 {
                self.buffer.push(length as u8 | 0x80);
                length >>= 7;
            }
            self.buffer.push(length as u8);
        }
        self.buffer.extend_from_slice(&key[shared..]);
        self.buffer.extend_from_slice(value);
        self.entries += 1;
        self.key_bytes += key.len() as u64;
        Ok(())
    }

    pub fn finish(mut self) -> Result<SortedRun> {
        self.run.append(&self.buffer).map(|()| self.run)
    }
}

pub(super) struct RunCursor<'a> {
    run: &'a mut SortedRun,
    /// The part of the run that is in memory.
    window: Vec<u8>,
    key: Vec<u8>,
    /// The first eight bytes of `key`, from `start_of`.
    start: u64,
    /// The range of the current value in `window`. The next entry starts where it ends.
    value: Range<usize>,
    /// Whether the entry before had the same key.
    pub repeats: bool,
    /// The run's position among the merged runs. For equal keys, the higher rank comes first.
    pub rank: usize,
}

pub fn damaged() -> Error {
    Error::run("the saved checksums are damaged").hint("run once with --full")
}

/// Returns a mask that keeps the first `bytes` bytes of a key's `start`.
#[inline]
fn first(bytes: usize) -> u64 {
    !u64::MAX.unbounded_shr(8 * bytes as u32)
}

impl<'a> RunCursor<'a> {
    /// Returns a cursor that stands before the run's first entry.
    pub fn new(run: &'a mut SortedRun, rank: usize) -> Result<Self> {
        run.file.rewind().map_err(temporary::failure)?;
        Ok(RunCursor { run, window: vec![], key: vec![], start: 0, value: 0..0, repeats: false, rank })
    }

    #[inline]
    pub fn key(&self) -> SortKey<'_> {
        SortKey { start: self.start, bytes: &self.key }
    }

    #[inline]
    pub fn entry(&self) -> Entry<'_> {
        Entry { key: self.key(), value: &self.window[self.value.clone()] }
    }

    /// Moves to the next entry. Returns `false` at the end of the run.
    #[inline]
    pub fn advance(&mut self) -> Result<bool> {
        // Most entries are short and share a prefix with the last key. A whole word is copied faster than a part.
        if let Some(&[shared @ ..0x80, rest @ ..=8, value @ ..0x80, ref body @ ..]) =
            self.window[self.value.end..].first_chunk::<{ 3 + 8 + 0x80 }>()
            && let Some(word) = body.first_chunk::<8>()
            && usize::from(shared) <= self.key.len()
        {
            let [shared, rest, value] = [shared, rest, value].map(usize::from);
            self.repeats = rest == 0 && shared == self.key.len();
            self.key.truncate(shared);
            self.key.extend_from_slice(word);
            self.key.truncate(shared + rest);
            let added = u64::from_be_bytes(*word).unbounded_shr(8 * shared as u32);
            self.start = (self.start & first(shared) | added) & first(shared + rest);
            self.value = self.value.end + 3 + rest..self.value.end + 3 + rest + value;
            return Ok(true);
        }
        self.advance_over_any_entry()
    }

    #[inline(never)]
    fn advance_over_any_entry(&mut self) -> Result<bool> {
        if !self.has(1)? {
            return Ok(false);
        }
        let shared = self.length()?;
        let rest = self.length()?;
        let value = self.length()?;
        if shared > self.key.len() || !self.has(rest + value)? {
            return Err(damaged());
        }
        self.repeats = rest == 0 && shared == self.key.len();
        self.key.truncate(shared);
        self.key.extend_from_slice(&self.window[self.value.end..][..rest]);
        self.start = start_of(&self.key);
        self.value = self.value.end + rest..self.value.end + rest + value;
        Ok(true)
    }

    /// Returns whether the window has `bytes` unread bytes, after reading more of the run if needed.
    #[inline]
    fn has(&mut self, bytes: usize) -> Result<bool> {
        if self.window.len() - self.value.end < bytes {
            self.window.drain(..std::mem::take(&mut self.value).end);
            (&mut self.run.file)
                .take(bytes.max(BUFFER_BYTES) as u64)
                .read_to_end(&mut self.window)
                .map_err(temporary::failure)?;
        }
        Ok(self.window.len() - self.value.end >= bytes)
    }

    #[inline]
    fn length(&mut self) -> Result<usize> {
        let mut length = 0;
        for shift in (0..35).step_by(7) {
            let byte = if self.has(1)? { self.window[self.value.end] } else { break };
            self.value.end += 1;
            length |= usize::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(length);
            }
        }
        Err(damaged())
    }
}
