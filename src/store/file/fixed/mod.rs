//! Text in columns of fixed widths.

mod write;

use std::io::BufRead;

use indexmap::IndexMap;

pub use write::writer;

use super::record::{FieldMark, Lines, Record, RecordSource};
use crate::error::{Error, Result};

pub struct FixedFields<'a, R> {
    pub lines: Lines<R>,
    pub widths: &'a IndexMap<String, usize>,
    /// Whether the next line that is not blank may repeat the names.
    pub may_be_header: bool,
}

impl<R: BufRead> RecordSource for FixedFields<'_, R> {
    fn advance(&mut self, record: &mut Record) -> Result<bool> {
        let Some(mut rest) = self.lines.next(record)? else { return Ok(false) };
        for width in self.widths.values() {
            let (field, after) = rest.split_at(rest.char_indices().nth(*width).map_or(rest.len(), |(end, _)| end));
            record.push(field.trim_matches(' '), FieldMark::Bare);
            rest = after;
        }
        if !rest.trim().is_empty() {
            let total: usize = self.widths.values().sum();
            let fault = Error::run(format!("the line is longer than the {total} characters of its `widths`"));
            record.fault = Some(fault.hint("correct `widths`, or set `skip_rows` under the datastore's `tables:`"));
        }
        // A first line that only repeats the names is a header.
        if !record.is_blank()
            && std::mem::take(&mut self.may_be_header)
            && record.trimmed().zip(self.widths.keys()).all(|(field, name)| field.eq_ignore_ascii_case(name))
        {
            record.clear();
        }
        Ok(true)
    }
}
