//! Reads CSV records, and adds what csv-core does not report: which fields were quoted, and unclosed quotes.
//!
//! Most records are one line in which nothing is escaped. Those are split where they lie, without csv-core.

use std::io::BufRead;
use std::ops::Range;

use csv_core::{ReadRecordResult, ReaderBuilder};

use super::rewind::Rewindable;
use crate::error::{Error, Result};
use crate::store::file::FileOptions;
use crate::store::file::record::{FieldMark, LONGEST_RECORD, Record, RecordSource, not_utf8, too_long};

pub struct Records<R> {
    input: Rewindable<R>,
    parser: csv_core::Reader,
    delimiter: u8,
    escapes_with_backslash: bool,
    raw: Vec<u8>,
    fields: Vec<u8>,
    ends: Vec<usize>,
    /// The line that the unread input starts on.
    line: u64,
    /// csv-core reads the first record, since it drops a byte order mark from the first that it sees.
    has_started: bool,
}

/// Finds the fields of a line. Returns `None` if a quoted one holds a quote, or does not end in the line.
fn split(line: &[u8], delimiter: u8, fields: &mut Vec<(Range<usize>, FieldMark)>) -> Option<()> {
    let mut start = 0;
    loop {
        let rest = &line[start..];
        let end = if let [b'"', inside @ ..] = rest {
            let length = inside.iter().position(|byte| *byte == b'"')?;
            fields.push((start + 1..start + 1 + length, FieldMark::Quoted));
            start + length + 2
        } else {
            let end = start + rest.iter().position(|byte| *byte == delimiter).unwrap_or(rest.len());
            fields.push((start..end, FieldMark::Bare));
            end
        };
        match line.get(end) {
            None => return Some(()),
            Some(next) if *next == delimiter => start = end + 1,
            Some(_) => return None,
        }
    }
}

fn count_lines(bytes: &[u8]) -> u64 {
    bytes.iter().filter(|byte| **byte == b'\n').count() as u64
}

impl<R: BufRead> Records<R> {
    pub fn new(input: R, delimiter: u8, line: u64, options: &FileOptions) -> Self {
        let escapes_with_backslash = options.escapes_with_backslash;
        let parser = ReaderBuilder::new().delimiter(delimiter).escape(escapes_with_backslash.then_some(b'\\')).build();
        Records {
            input: Rewindable::new(input),
            parser,
            delimiter,
            escapes_with_backslash,
            raw: vec![],
            fields: vec![0; 1024],
            ends: vec![0; 64],
            line,
            has_started: false,
        }
    }

    /// Takes the next record if it is a line of the buffer that `split` can read. Otherwise it takes nothing.
    fn take_simple_line(&mut self, record: &mut Record) -> Option<()> {
        let input = self.input.fill_buf().ok()?;
        let start = input.iter().position(|byte| !matches!(byte, b'\r' | b'\n'))?;
        let end = start + memchr::memchr2(b'\r', b'\n', &input[start..])?;
        let line = &input[start..end];
        if self.escapes_with_backslash && line.contains(&b'\\') || !self.delimiter.is_ascii() {
            return None;
        }
        record.clear();
        split(line, self.delimiter, &mut record.fields)?;
        record.text.push_str(std::str::from_utf8(line).ok()?);
        self.line += count_lines(&input[..start]);
        record.line = self.line;
        self.input.consume(end);
        Some(())
    }

    /// Returns how many bytes a quoted field has taken in the file, if each escape in it stands for itself or a quote.
    fn quoted_length(&self, field: &[u8]) -> usize {
        let is_escaped = |byte: &&u8| **byte == b'"' || self.escapes_with_backslash && **byte == b'\\';
        field.len() + 2 + field.iter().filter(is_escaped).count()
    }

    fn not_closed(&self) -> Error {
        let hint = match self.raw.windows(2).any(|pair| pair == b"\\\"") {
            _ if self.escapes_with_backslash => {
                "in a quoted field, put a backslash before each quote and backslash, and nowhere else"
            }
            true => {
                "if a backslash escapes each quote, as in Spark's files, set `escape: backslash` under the datastore's `tables:`"
            }
            false => "double each quote inside a quoted field",
        };
        Error::run("a quoted field is not closed where it ends").hint(hint)
    }

    /// Makes the record's first line a faulty record, and has the lines after it read anew.
    fn cut_at_first_line(&mut self, record: &mut Record, start: usize, fault: Error) {
        let end = memchr::memchr2(b'\r', b'\n', &self.raw[start..]).map_or(self.raw.len(), |length| start + length);
        self.input.give_back(&self.raw[end..]);
        self.parser.reset();
        self.line = record.line;
        record.clear();
        record.written.push_str(&String::from_utf8_lossy(&self.raw[start..end]));
        record.fault = Some(fault);
    }

    /// Fails if a quote is not closed.
    fn finish_record(&self, record: &mut Record, mut at: usize, length: usize, count: usize) -> Result<()> {
        record.clear();
        record.written.push_str(String::from_utf8_lossy(&self.raw[at..]).trim_end_matches(['\r', '\n']));
        match std::str::from_utf8(&self.fields[..length]) {
            Ok(text) if self.ends[..count].iter().all(|end| text.is_char_boundary(*end)) => record.text.push_str(text),
            _ => record.fault = Some(not_utf8()),
        }
        let mut start = 0;
        for end in self.ends[..count].iter().copied() {
            let quoted = self.raw.get(at) == Some(&b'"');
            at += if quoted { self.quoted_length(&self.fields[start..end]) } else { end - start };
            let ends_here = self.raw.get(at).is_none_or(|next| [self.delimiter, b'\r', b'\n'].contains(next));
            if quoted && (self.raw.get(at - 1) != Some(&b'"') || !ends_here) {
                return Err(self.not_closed());
            }
            record.fields.push((start..end, if quoted { FieldMark::Quoted } else { FieldMark::Bare }));
            start = end;
            at += 1;
        }
        Ok(())
    }
}

impl<R: BufRead> RecordSource for Records<R> {
    fn advance(&mut self, record: &mut Record) -> Result<bool> {
        record.line = self.line;
        // A failure to read is reported here, since a second try might not meet it again.
        self.input.fill_buf()?;
        if std::mem::replace(&mut self.has_started, true) && self.take_simple_line(record).is_some() {
            return Ok(true);
        }
        let mut length = 0;
        let mut count = 0;
        self.raw.clear();
        let outcome = loop {
            let input = self.input.fill_buf()?;
            let (result, read, written, ended) =
                self.parser.read_record(input, &mut self.fields[length..], &mut self.ends[count..]);
            self.raw.extend(&input[..read]);
            self.input.consume(read);
            length += written;
            count += ended;
            match result {
                _ if self.raw.len() > LONGEST_RECORD => {
                    break Err(too_long().hint("look for a quote that is not closed"));
                }
                ReadRecordResult::InputEmpty => {}
                ReadRecordResult::OutputFull => self.fields.resize(self.fields.len() * 2, 0),
                ReadRecordResult::OutputEndsFull => self.ends.resize(self.ends.len() * 2, 0),
                ReadRecordResult::Record => break Ok(true),
                ReadRecordResult::End => break Ok(false),
            }
        };
        let start = self.raw.iter().take_while(|byte| b"\r\n".contains(byte)).count();
        record.line = self.line + count_lines(&self.raw[..start]);
        self.line += count_lines(&self.raw);
        let fault = match outcome {
            Ok(false) => return Ok(false),
            Ok(true) => self.finish_record(record, start, length, count).err(),
            Err(error) if memchr::memchr2(b'\r', b'\n', &self.raw[start..]).is_none() => return Err(error),
            Err(error) => Some(error),
        };
        fault.into_iter().for_each(|fault| self.cut_at_first_line(record, start, fault));
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use std::io::BufReader;

    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    /// Lists each record's line, text and cells, and whether it has a fault.
    fn read_all(input: impl BufRead, options: &FileOptions) -> Vec<String> {
        let mut records = Records::new(input, b',', 1, options);
        let mut record = Record::default();
        let mut found = Vec::new();
        while records.advance(&mut record).unwrap() {
            let cells: Vec<_> = (0..record.width()).map(|position| record.cell(position)).collect();
            found.push(format!("{}: {:?} {cells:?} {}", record.line, record.as_written(), record.fault.is_some()));
        }
        found
    }

    #[test]
    fn a_line_that_is_split_in_place_has_the_fields_that_csv_core_finds() {
        let pieces = ["a", "é", " ", ",", ",", "\n", "\r\n", "\r", "\"", "\"\"", ",\"b,c\",", "\\"];
        let mut random = StdRng::seed_from_u64(2);
        for _ in 0..2000 {
            let text: String = (0..12).map(|_| pieces[random.random_range(0..pieces.len())]).collect();
            let options = FileOptions { escapes_with_backslash: random.random(), ..FileOptions::default() };
            // A buffer of one byte never holds a line with its end, so csv-core reads everything.
            let by_csv_core = read_all(BufReader::with_capacity(1, text.as_bytes()), &options);
            assert_eq!(read_all(text.as_bytes(), &options), by_csv_core, "{text:?}");
        }
    }
}
