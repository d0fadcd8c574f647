//! Reads CSV records, and adds what csv-core does not report: which fields were quoted, and unclosed quotes.

use std::io::BufRead;

use csv_core::{ReadRecordResult, ReaderBuilder};

use crate::error::{Error, Result};
use crate::store::file::FileOptions;
use crate::store::file::record::{FieldMark, LONGEST_RECORD, Record, RecordSource, not_utf8, too_long};

pub struct Records<R> {
    input: R,
    parser: csv_core::Reader,
    delimiter: u8,
    escapes_with_backslash: bool,
    raw: Vec<u8>,
    fields: Vec<u8>,
    ends: Vec<usize>,
    /// The line that the unread input starts on.
    line: u64,
}

impl<R: BufRead> Records<R> {
    pub fn new(input: R, delimiter: u8, line: u64, options: &FileOptions) -> Self {
        let escapes_with_backslash = options.escapes_with_backslash;
        let parser = ReaderBuilder::new().delimiter(delimiter).escape(escapes_with_backslash.then_some(b'\\')).build();
        Records {
            input,
            parser,
            delimiter,
            escapes_with_backslash,
            raw: vec![],
            fields: vec![0; 1024],
            ends: vec![0; 64],
            line,
        }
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

    fn finish_record(&self, record: &mut Record, mut at: usize, length: usize, count: usize) -> Result<()> {
        let text = std::str::from_utf8(&self.fields[..length])
            .ok()
            .filter(|text| self.ends[..count].iter().all(|end| text.is_char_boundary(*end)));
        text.ok_or_else(not_utf8)?.clone_into(&mut record.text);
        record.ends.clear();
        let mut start = 0;
        for end in self.ends[..count].iter().copied() {
            let quoted = self.raw.get(at) == Some(&b'"');
            at += if quoted { self.quoted_length(&self.fields[start..end]) } else { end - start };
            let ends_here = self.raw.get(at).is_none_or(|next| [self.delimiter, b'\r', b'\n'].contains(next));
            if quoted && (self.raw.get(at - 1) != Some(&b'"') || !ends_here) {
                return Err(self.not_closed());
            }
            record.ends.push((end, if quoted { FieldMark::Quoted } else { FieldMark::Bare }));
            start = end;
            at += 1;
        }
        Ok(())
    }
}

impl<R: BufRead> RecordSource for Records<R> {
    fn advance(&mut self, record: &mut Record) -> Result<bool> {
        let mut length = 0;
        let mut count = 0;
        self.raw.clear();
        record.line = self.line;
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
        let lines = |bytes: &[u8]| bytes.iter().filter(|byte| **byte == b'\n').count() as u64;
        let start = self.raw.iter().take_while(|byte| b"\r\n".contains(byte)).count();
        record.line = self.line + lines(&self.raw[..start]);
        self.line += lines(&self.raw);
        if outcome? { self.finish_record(record, start, length, count).map(|()| true) } else { Ok(false) }
    }
}
