//! A row as text, which is how every format but Parquet is read.

use std::io::{BufRead, Read};
use std::ops::Range;

use crate::error::{Error, Result};

pub const LONGEST_RECORD: usize = 64 << 20;

/// What a file says of a field, beside its text.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FieldMark {
    /// A field without quotes, which is NULL if it is empty.
    Bare,
    Quoted,
    /// A field that is known not to be a number or a boolean.
    Text,
    /// A number, date or boolean in downflow's own spelling.
    Typed,
    /// A cell without a value, such as `#DIV/0!`.
    Broken,
}

#[derive(Clone, Default)]
pub struct Record {
    /// The fields lie in this text. It may hold delimiters and quotes between them.
    pub(super) text: String,
    pub(super) fields: Vec<(Range<usize>, FieldMark)>,
    pub line: u64,
    /// The row as the file has it, unless `text` is just that.
    pub(super) written: String,
    /// Why the row cannot be read, if it cannot. The rows after it may still be.
    pub fault: Option<Error>,
    /// The position of a workbook's cell whose formula sums other rows of its column.
    pub sum_position: Option<usize>,
}

impl Record {
    pub fn width(&self) -> usize {
        self.fields.len()
    }

    /// Returns a field's text and mark, or `None` if the field is NULL or missing.
    #[inline]
    pub fn cell(&self, position: usize) -> Option<(&str, FieldMark)> {
        let (range, mark) = self.fields.get(position)?;
        let text = self.text.get(range.clone())?;
        (*mark != FieldMark::Bare || !text.is_empty()).then_some((text, *mark))
    }

    pub fn trimmed(&self) -> impl Iterator<Item = &str> {
        (0..self.width()).map(|position| self.cell(position).map_or("", |(text, _)| text.trim()))
    }

    /// Counts the fields that are not blank.
    pub fn filled(&self) -> usize {
        self.trimmed().filter(|cell| !cell.is_empty()).count()
    }

    /// Whether the row holds nothing. A row of one quoted field is not blank: it holds the empty text.
    pub fn is_blank(&self) -> bool {
        let mut cells = (0..self.width()).filter_map(|position| self.cell(position));
        self.fault.is_none()
            && cells.all(|(text, _)| text.trim_ascii().is_empty())
            && !matches!(self.fields[..], [(_, FieldMark::Quoted)])
    }

    pub fn clear(&mut self) {
        self.text.clear();
        self.fields.clear();
        self.written.clear();
        self.fault = None;
        self.sum_position = None;
    }

    pub fn as_written(&self) -> &str {
        if self.written.is_empty() { &self.text } else { &self.written }
    }

    /// Gives a field that the row has another text.
    pub fn replace(&mut self, position: usize, text: &str, mark: FieldMark) {
        let start = self.text.len();
        self.text.push_str(text);
        self.fields.get_mut(position).into_iter().for_each(|field| *field = (start..self.text.len(), mark));
    }

    pub fn push(&mut self, text: &str, mark: FieldMark) {
        let start = self.text.len();
        self.text.push_str(text);
        self.fields.push((start..self.text.len(), mark));
    }

    /// Adds NULLs until the row has `width` fields.
    pub fn pad(&mut self, width: usize) {
        self.fields.resize(self.width().max(width), (0..0, FieldMark::Bare));
    }
}

/// A file's rows, one after another.
pub trait RecordSource {
    /// Reads the next row into `record`, or returns `false` at the end. After an error, `record.line` says where.
    fn advance(&mut self, record: &mut Record) -> Result<bool>;
}

pub fn too_long() -> Error {
    Error::run(format!("the row is longer than {} MB, which is the limit", LONGEST_RECORD >> 20))
}

pub fn not_utf8() -> Error {
    Error::run("the file is not in UTF-8")
        .hint("name its `encoding` under the datastore's `tables:`, such as windows-1252")
}

/// Reads lines, for the formats that have one row on each line.
pub struct Lines<R> {
    input: R,
    bytes: Vec<u8>,
    /// The number of the line that was read last.
    number: u64,
}

impl<R: BufRead> Lines<R> {
    pub fn new((input, first): (R, u64)) -> Self {
        Lines { input, bytes: vec![], number: first - 1 }
    }

    /// Starts `record` anew with the next line, and returns that. A line that is no text is the record's fault.
    pub fn next(&mut self, record: &mut Record) -> Result<Option<&str>> {
        self.bytes.clear();
        self.number += 1;
        record.clear();
        record.line = self.number;
        match self.input.by_ref().take(LONGEST_RECORD as u64 + 1).read_until(b'\n', &mut self.bytes)? {
            0 => return Ok(None),
            length if length > LONGEST_RECORD => return Err(too_long()),
            _ => {}
        }
        let Ok(line) = std::str::from_utf8(&self.bytes) else {
            record.written.push_str(String::from_utf8_lossy(&self.bytes).trim_end_matches(['\r', '\n']));
            record.fault = Some(not_utf8());
            return Ok(Some(""));
        };
        let line = line.trim_end_matches(['\r', '\n']);
        record.written.push_str(line);
        Ok(Some(line))
    }
}
