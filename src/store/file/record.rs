//! A row as text, which is how every format but Parquet is read.

use std::io::{BufRead, Read};

use crate::error::{Error, Result};

pub const LONGEST_RECORD: usize = 64 << 20;

/// What a file says of a field, beside its text.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FieldMark {
    /// NULL if it is empty.
    Bare,
    Quoted,
    /// Known not to be a number or a boolean.
    Text,
    /// A number, date or boolean in downflow's own spelling.
    Typed,
    /// A cell without a value, such as `#DIV/0!`.
    Broken,
}

#[derive(Clone, Default)]
pub struct Record {
    pub(super) text: String,
    pub(super) ends: Vec<(usize, FieldMark)>,
    pub line: u64,
}

impl Record {
    pub fn width(&self) -> usize {
        self.ends.len()
    }

    /// `None` for NULL.
    pub fn cell(&self, position: usize) -> Option<(&str, FieldMark)> {
        let start = position.checked_sub(1).and_then(|before| self.ends.get(before)).map_or(0, |before| before.0);
        let (end, mark) = *self.ends.get(position)?;
        self.text.get(start..end).filter(|text| mark != FieldMark::Bare || !text.is_empty()).map(|text| (text, mark))
    }

    pub fn trimmed(&self) -> impl Iterator<Item = &str> {
        (0..self.width()).map(|position| self.cell(position).map_or("", |(text, _)| text.trim()))
    }

    /// How many of its fields hold something.
    pub fn filled(&self) -> usize {
        self.trimmed().filter(|cell| !cell.is_empty()).count()
    }

    /// A row of one quoted field is the empty text.
    pub fn is_blank(&self) -> bool {
        self.text.trim_ascii().is_empty() && !matches!(self.ends[..], [(_, FieldMark::Quoted)])
    }

    pub fn clear(&mut self) {
        self.text.clear();
        self.ends.clear();
    }

    pub fn push(&mut self, text: &str, mark: FieldMark) {
        self.text.push_str(text);
        self.ends.push((self.text.len(), mark));
    }

    /// Adds NULLs until it has this many fields.
    pub fn pad(&mut self, width: usize) {
        self.ends.resize(self.width().max(width), (self.text.len(), FieldMark::Bare));
    }
}

/// A file's rows, one after another.
pub trait RecordSource {
    /// Reads the next row into `record`, whose `line` is also that of an error.
    fn advance(&mut self, record: &mut Record) -> Result<bool>;
}

pub fn too_long() -> Error {
    Error::run(format!("the row is longer than {} MB, which is the limit", LONGEST_RECORD >> 20))
}

pub fn not_utf8() -> Error {
    Error::run("the file is not in UTF-8")
        .hint("name its `encoding` under the datastore's `tables:`, such as windows-1252")
}

/// For formats that have a row on each line.
pub struct Lines<R> {
    input: R,
    bytes: Vec<u8>,
    /// That of the line that was read last.
    pub number: u64,
}

impl<R: BufRead> Lines<R> {
    pub fn new((input, first): (R, u64)) -> Self {
        Lines { input, bytes: vec![], number: first - 1 }
    }

    pub fn next(&mut self) -> Result<Option<&str>> {
        self.bytes.clear();
        self.number += 1;
        match self.input.by_ref().take(LONGEST_RECORD as u64 + 1).read_until(b'\n', &mut self.bytes)? {
            0 => Ok(None),
            length if length > LONGEST_RECORD => Err(too_long()),
            _ => Ok(Some(std::str::from_utf8(&self.bytes).map_err(|_| not_utf8())?.trim_end_matches(['\r', '\n']))),
        }
    }
}
