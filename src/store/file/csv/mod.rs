//! CSV files, as people save them. An empty field is NULL and `""` is empty text.

mod formula;
mod frame;
mod records;
mod rewind;
mod write;

use std::io::{Cursor, Read};

pub use formula::{guarded, unescaped};
pub use records::Records;
pub use write::{create, extend};

use super::margins::usual_width;
use super::record::{Lines, Record, RecordSource};
use super::sheet::{SAMPLE_ROWS, Sheet};
use super::{FileOptions, Located};
use crate::error::Result;
use frame::FramedRows;

const SAMPLE_BYTES: u64 = 256 << 10;

/// How a file separates its fields and rows.
pub struct CsvLayout {
    pub delimiter: u8,
    line_end: &'static str,
    is_framed: bool,
}

impl CsvLayout {
    /// Returns the delimiter whose habits the file's numbers may be taken to have. A list from SAP has its user's decimal
    /// mark, which is as open as after semicolons.
    pub fn usual_delimiter(&self) -> u8 {
        if self.is_framed { b';' } else { self.delimiter }
    }
}

fn sample_rows(mut records: impl RecordSource) -> Vec<Record> {
    let mut record = Record::default();
    let rows = std::iter::from_fn(|| records.advance(&mut record).ok()?.then(|| record.clone()));
    rows.take_while(|row| row.fault.is_none()).filter(|row| !row.is_blank()).take(SAMPLE_ROWS).collect()
}

/// Returns the delimiter that splits the most rows evenly. A comma loses a tie, since it may be a decimal mark.
fn likeliest_delimiter(sample: &[u8], options: &FileOptions) -> u8 {
    let score = |delimiter: &u8| {
        let rows = sample_rows(Records::new(sample, *delimiter, 1, options));
        // A character that only ends some values of a single column is not a delimiter.
        let parts = rows.first()?.width() > 1 || rows.iter().any(|row| row.filled() > 1);
        Some(usual_width(&rows)).filter(|(_, width)| parts && *width > 1)
    };
    b",|;\t".iter().copied().filter(|delimiter| score(delimiter).is_some()).max_by_key(score).unwrap_or(b',')
}

pub fn sheet(file: &Located, options: &FileOptions) -> Result<(Sheet<'static>, CsvLayout)> {
    let (mut input, line) = file.text(options)?;
    let mut sample = Vec::new();
    input.by_ref().take(SAMPLE_BYTES).read_to_end(&mut sample).map_err(|error| file.blame(error))?;
    // Excel reads, and some programs write, a first line that names the delimiter.
    let declared =
        if let [b's', b'e', b'p', b'=', delimiter, b'\r' | b'\n', ..] = sample[..] { Some(delimiter) } else { None };
    sample.drain(..if declared.is_some() { 5 } else { 0 });
    let lossy = String::from_utf8_lossy(&sample).into_owned();
    let line_end = if lossy.contains("\r\n") { "\r\n" } else { "\n" };
    let whole = Cursor::new(sample).chain(input);
    let given = options.delimiter.or(declared);
    if given.is_none_or(|given| given == b'|') && frame::is_framed(&lossy) {
        let first_rows = sample_rows(FramedRows::new(Lines::new((lossy.as_bytes(), line))));
        // The frame shows which line is the header.
        let options = FileOptions { skip_rows: Some(0), ..options.clone() };
        let sheet =
            Sheet::below_titles(Box::new(FramedRows::new(Lines::new((whole, line)))), &first_rows, file, &options)?;
        return Ok((sheet, CsvLayout { delimiter: b'|', line_end, is_framed: true }));
    }
    let delimiter = given.unwrap_or_else(|| likeliest_delimiter(lossy.as_bytes(), options));
    let first_rows = sample_rows(Records::new(lossy.as_bytes(), delimiter, line, options));
    let sheet =
        Sheet::below_titles(Box::new(Records::new(whole, delimiter, line, options)), &first_rows, file, options)?;
    Ok((sheet, CsvLayout { delimiter, line_end, is_framed: false }))
}
