//! CSV files, as people save them. An empty field is NULL and `""` is empty text.

mod formula;
mod records;
mod write;

use std::io::{Cursor, Read};

pub use formula::unescaped;
pub use write::{create, extend};

use super::margins::usual_width;
use super::record::{Record, RecordSource};
use super::sheet::{SAMPLE_ROWS, Sheet};
use super::{FileOptions, Located};
use crate::error::Result;
use records::Records;

const SAMPLE_BYTES: u64 = 256 << 10;

/// How a file separates its fields and rows.
pub struct CsvLayout {
    pub delimiter: u8,
    line_end: &'static str,
}

fn sample_rows(sample: &[u8], delimiter: u8, first_line: u64) -> Vec<Record> {
    let mut records = Records::new(sample, delimiter, first_line);
    let mut record = Record::default();
    let rows = std::iter::from_fn(|| records.advance(&mut record).ok()?.then(|| record.clone()));
    rows.filter(|row| !row.is_blank()).take(SAMPLE_ROWS).collect()
}

/// Returns the delimiter that splits the most rows evenly. A comma loses a tie, since it may be a decimal mark.
fn likeliest_delimiter(sample: &[u8]) -> u8 {
    let score = |delimiter: &u8| {
        let rows = sample_rows(sample, *delimiter, 1);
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
    let delimiter = options.delimiter.or(declared).unwrap_or_else(|| likeliest_delimiter(lossy.as_bytes()));
    let records = Box::new(Records::new(Cursor::new(sample).chain(input), delimiter, line));
    let sheet = Sheet::below_titles(records, &sample_rows(lossy.as_bytes(), delimiter, line), file, options)?;
    Ok((sheet, CsvLayout { delimiter, line_end: if lossy.contains("\r\n") { "\r\n" } else { "\n" } }))
}
