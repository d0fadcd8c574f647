//! Reads the rows of files that have been surveyed.

use itertools::Itertools;

use super::FileOptions;
use super::bad_rows::{self, BadRow};
use super::decoder::Decoder;
use super::evidence::Undecided;
use super::record::{FieldMark, Record};
use super::spelling::Spelling;
use super::survey::{Depth, FileSurvey, Survey, cell, with_rows};
use crate::error::{Error, Result};
use crate::store::in_column;
use crate::value::batch::{BatchBuilder, Consumer};
use crate::value::{Column, Value, fit, text};

pub struct FileReader<'a> {
    surveyed: &'a FileSurvey,
    options: &'a FileOptions,
    decoders: Vec<Decoder<'a>>,
    /// How many of the decoders give columns. The others only tell bad rows.
    given: usize,
    /// The survey of every row, once a value has needed more than that of the first ones.
    whole: Option<FileSurvey>,
}

impl<'a> FileReader<'a> {
    /// Each column is read as its type, which need not be the one that the survey found. A value that cannot
    /// be read in one of `also_checked` makes a bad row too.
    pub fn new(
        survey: &Survey,
        surveyed: &'a FileSurvey,
        columns: &'a [Column],
        also_checked: &'a [Column],
        options: &'a FileOptions,
    ) -> Result<Self> {
        let decoder = |column: &'a Column| {
            let position = survey.position_in(&surveyed.names, &column.name);
            let finding = position.filter(|_| !surveyed.is_whole).map(|position| &surveyed.findings[position]);
            let undecided = finding.map_or(Undecided::None, |finding| finding.undecided(&column.ty));
            let spelling =
                if undecided == Undecided::All { Spelling::Plain } else { surveyed.spelling(position, column)? };
            Ok(Decoder::new(column, position, spelling, undecided))
        };
        let mut decoders: Vec<_> = columns.iter().map(decoder).collect::<Result<_>>()?;
        decoders.extend(also_checked.iter().flat_map(decoder));
        Ok(FileReader { surveyed, options, decoders, given: columns.len(), whole: None })
    }

    /// Adds the rows that it sets aside to `bad_rows`.
    pub fn read(mut self, bad_rows: &mut Vec<BadRow>, consumer: Consumer) -> Result<()> {
        let file = &self.surveyed.file;
        let columns = self.decoders[..self.given].iter().map(|decoder| decoder.column.clone()).collect_vec();
        let mut builder = BatchBuilder::new(&columns, consumer);
        with_rows(file, self.options, |rows, _| {
            while rows.advance()? {
                let record = rows.record();
                let Some(fault) = self.fault_of(record)? else {
                    self.push_row(record, &mut builder)?;
                    continue;
                };
                match &self.options.bad_rows {
                    None => return Err(file.at_line(record.line, fault)),
                    Some(allowed) if bad_rows.len() >= allowed.limit => {
                        return Err(bad_rows::too_many(file.at_line(record.line, fault), allowed.limit));
                    }
                    Some(_) => bad_rows.push(BadRow::new(file, record, &fault)),
                }
            }
            builder.flush()
        })
    }

    /// Returns why the row cannot be read. Its values are tried only if it would be set aside for them.
    fn fault_of(&mut self, record: &Record) -> Result<Option<Error>> {
        if record.fault.is_some() || self.options.bad_rows.is_none() {
            return Ok(record.fault.clone());
        }
        for index in 0..self.decoders.len() {
            let decoder = &self.decoders[index];
            let Some((text, mark)) = decoder.position.and_then(|position| cell(record, position, self.options)) else {
                continue;
            };
            let usual = decoder.shortcut.read(text).filter(|_| mark != FieldMark::Broken);
            if usual.is_none() && decoder.undecided.includes(text) {
                self.decide(index)?;
            }
            let decoder = &self.decoders[index];
            let column = decoder.column;
            let fault = match usual.map_or_else(|| decoder.read(text, mark), Ok) {
                Ok(value) if fit::is_within_bounds(&value, &column.ty) => continue,
                Ok(value) => fit::misfit(&text::show(&value, &column.ty), column),
                Err(fault) => fault,
            };
            return Ok(Some(fault.in_column(&column.name)));
        }
        Ok(None)
    }

    fn push_row(&mut self, record: &Record, builder: &mut BatchBuilder) -> Result<()> {
        for index in 0..self.given {
            let decoder = &self.decoders[index];
            match decoder.position.and_then(|position| cell(record, position, self.options)) {
                None => builder.push(index, &Value::Null)?,
                Some((text, mark)) if mark != FieldMark::Broken && decoder.shortcut.push(text, builder, index)? => {}
                Some((text, mark)) => {
                    if decoder.undecided.includes(text) {
                        self.decide(index)?;
                    }
                    builder.push(index, &self.value(index, text, mark, record)?)?
                }
            }
        }
        builder.end_row()
    }

    fn value<'t>(&self, index: usize, text: &'t str, mark: FieldMark, record: &Record) -> Result<Value<'t>> {
        let decoder = &self.decoders[index];
        let at_line = |error| self.surveyed.file.at_line(record.line, in_column(decoder.column)(error));
        decoder.read(text, mark).map_err(at_line)
    }

    /// Lets all of the file's rows decide how a column is spelled.
    fn decide(&mut self, index: usize) -> Result<()> {
        let whole = match &mut self.whole {
            Some(whole) => whole,
            unknown => unknown.insert(FileSurvey::of(&self.surveyed.file, self.options, Depth::EveryRow)?),
        };
        let Decoder { column, position, spelling: earlier, undecided, .. } = &self.decoders[index];
        let mut spelling = whole.spelling(*position, column)?;
        // A mark that the first rows have proved has been used already, and a value that contradicts it must fail.
        if matches!(undecided, Undecided::With([_])) {
            spelling = earlier.clone();
        }
        self.decoders[index] = Decoder::new(column, *position, spelling, Undecided::None);
        Ok(())
    }
}
