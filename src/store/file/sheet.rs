//! Rows under a header, which is found below any title.

use std::collections::VecDeque;

use itertools::Itertools;

use super::header::Header;
use super::margins;
use super::record::{FieldMark, Record, RecordSource};
use super::{FileOptions, Footer, Located};
use crate::error::{Error, Result};

pub const SAMPLE_ROWS: usize = 200;
pub const MOST_COLUMNS: usize = 16_384;

pub trait SheetRows {
    /// Returns the columns' names. In JSON Lines each row names its own fields, so the list grows as rows are read.
    fn names(&self) -> &[String];

    /// Moves to the next row, which may have a `fault`. An error means that no further row can be read.
    fn advance(&mut self) -> Result<bool>;

    fn record(&self) -> &Record;

    /// Returns the header's line number, if the header could as well be a row of data.
    fn doubtful_header(&self) -> Option<u64> {
        None
    }
}

/// A file that has been read up to its first row.
pub struct Sheet<'a> {
    pub names: Vec<String>,
    /// The number of fields in a row, including any empty, unnamed ones at its end.
    pub width: usize,
    shown: String,
    source: Box<dyn RecordSource + 'a>,
    record: Record,
    /// Whether the header has a blank after each delimiter. If so, that blank is dropped from the rows too.
    is_spaced: bool,
    doubtful_header: Option<u64>,
    /// The number of the header's line, or 0 if there is none.
    pub header_line: u64,
    footer: Option<Footer>,
    /// The rows that would be the footer if the file ended now.
    held: VecDeque<Record>,
}

pub fn too_many_columns() -> Error {
    Error::run(format!("the file has more than {MOST_COLUMNS} columns, which is the limit"))
}

impl<'a> Sheet<'a> {
    pub fn named(
        source: Box<dyn RecordSource + 'a>,
        names: Vec<String>,
        file: &Located,
        options: &FileOptions,
    ) -> Self {
        Sheet {
            width: names.len(),
            names,
            shown: file.shown.clone(),
            source,
            record: Record::default(),
            is_spaced: false,
            doubtful_header: None,
            header_line: 0,
            footer: options.skip_footer,
            held: VecDeque::new(),
        }
    }

    /// Reads past the titles and the header. `sample` holds the source's first rows that are not blank.
    pub fn below_titles(
        source: Box<dyn RecordSource + 'a>,
        sample: &[Record],
        file: &Located,
        options: &FileOptions,
    ) -> Result<Self> {
        if options.is_headless() {
            return Ok(Sheet::named(source, options.columns.keys().cloned().collect(), file, options));
        }
        let header = Header::find(sample, file, options)?;
        let mut sheet = Sheet::named(source, vec![], file, options);
        for _ in 0..=header.title_rows {
            if !sheet.next_filled()? {
                return Err(Error::run(format!("{} is empty: it has not even a header", file.shown)));
            }
        }
        sheet.read_header().map_err(|error| sheet.at_line(error))?;
        sheet.header_line = sheet.record.line;
        sheet.doubtful_header = header.is_doubtful.then_some(sheet.record.line);
        for name in sheet.names.iter_mut().filter(|_| options.escapes_formulas()) {
            *name = super::csv::unescaped(name).unwrap_or(name).into();
        }
        Ok(sheet)
    }

    fn read_header(&mut self) -> Result<()> {
        let header = &self.record;
        header.fault.clone().map_or(Ok(()), Err)?;
        if header.width() > MOST_COLUMNS {
            return Err(too_many_columns());
        }
        if header.trimmed().any(|name| name.contains('\0')) {
            return Err(Error::run("the file is not in UTF-8")
                .hint("name its `encoding` under the datastore's `tables:`, such as utf-16le"));
        }
        let last = header.trimmed().positions(|name| !name.is_empty()).last().unwrap_or(0);
        let name = |(position, name): (usize, &str)| {
            if name.is_empty() { format!("column_{}", position + 1) } else { name.into() }
        };
        self.names = header.trimmed().take(last + 1).enumerate().map(name).collect();
        self.width = header.width();
        let has_blank = |position| {
            header.cell(position).is_some_and(|(name, mark)| mark == FieldMark::Bare && name.starts_with(' '))
        };
        self.is_spaced = last > 0 && !has_blank(0) && (1..=last).all(has_blank);
        let repeated = self.names.iter().duplicates().next();
        repeated.map_or(Ok(()), |name| {
            Err(Error::run(format!("two columns are named `{name}`")).hint("rename one in the file"))
        })
    }

    fn at_line(&self, error: Error) -> Error {
        error.context(format!("{}:{}", self.shown, self.record.line))
    }

    fn next_filled(&mut self) -> Result<bool> {
        while self.source.advance(&mut self.record).map_err(|error| self.at_line(error))? {
            if !self.record.is_blank() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn next_above_footer(&mut self) -> Result<bool> {
        let total = (self.footer.is_none() && margins::is_total(&self.record)).then_some(self.record.line);
        let most_rows = match self.footer {
            None => 0,
            Some(Footer::Rows(rows)) => rows,
            Some(Footer::Total) => 1,
        };
        while self.next_filled()? {
            if most_rows == 0 {
                return Ok(true);
            }
            self.held.push_back(std::mem::take(&mut self.record));
            if self.held.len() > most_rows {
                self.record = self.held.pop_front().unwrap_or_default();
                return Ok(true);
            }
        }
        let is_data = |last: &Record| self.footer == Some(Footer::Total) && !margins::is_total(last);
        if let Some(last) = self.held.pop_front().filter(is_data) {
            self.record = last;
            return Ok(true);
        }
        total.map_or(Ok(false), |line| {
            Err(Error::run(format!("{}:{line}: the last row looks like a total", self.shown)).hint(
                "under the datastore's `tables:`, set `skip_footer: total` to leave it out, or `skip_footer: 0` if it is data",
            ))
        })
    }

    fn drop_blanks(&mut self) -> Result<()> {
        let Record { text, fields, .. } = &mut self.record;
        for (range, _) in fields.iter_mut().skip(1).filter(|(_, mark)| *mark == FieldMark::Bare) {
            let Some(bare) = text[range.clone()].strip_prefix(' ') else { continue };
            if bare.starts_with('"') {
                let error = Error::run("a blank stands between a delimiter and a quote");
                return Err(error.hint("save the file without blanks after its delimiters"));
            }
            range.start += 1;
        }
        Ok(())
    }

    fn check_row(&mut self) -> Result<()> {
        if self.is_spaced {
            self.drop_blanks()?;
        }
        let row = &self.record;
        let named = self.names.len();
        let is_filled = |position| row.cell(position).is_some_and(|(text, _)| !text.trim().is_empty());
        if row.width() < named || (named..row.width()).any(is_filled) {
            let error = Error::run(format!("the row has {} fields, but the header names {named}", row.width()));
            return Err(error.hint(
                "quote a field that holds the delimiter, \
                 or set `delimiter`, `skip_rows` or `skip_footer` under the datastore's `tables:`",
            ));
        }
        Ok(())
    }
}

impl SheetRows for Sheet<'_> {
    fn names(&self) -> &[String] {
        &self.names
    }

    fn record(&self) -> &Record {
        &self.record
    }

    fn doubtful_header(&self) -> Option<u64> {
        self.doubtful_header
    }

    fn advance(&mut self) -> Result<bool> {
        if !self.next_above_footer()? {
            return Ok(false);
        }
        if self.record.fault.is_none() {
            self.record.fault = self.check_row().err();
        }
        Ok(true)
    }
}
