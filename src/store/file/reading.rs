//! Reads the rows of files that have been surveyed.

use itertools::Itertools;

use super::FileOptions;
use super::decoder::Decoder;
use super::evidence::Undecided;
use super::record::{FieldMark, Record};
use super::spelling::Spelling;
use super::survey::{Depth, FileSurvey, Survey, cell, with_rows};
use crate::error::Result;
use crate::store::in_column;
use crate::value::batch::{BatchBuilder, Consumer};
use crate::value::{Column, Value};

pub struct FileReader<'a> {
    surveyed: &'a FileSurvey,
    options: &'a FileOptions,
    decoders: Vec<Decoder<'a>>,
    /// The survey of every row, once a value has needed more than that of the first ones.
    whole: Option<FileSurvey>,
}

impl<'a> FileReader<'a> {
    /// Each column is read as its type, which need not be the one that the survey found.
    pub fn new(
        survey: &Survey,
        surveyed: &'a FileSurvey,
        columns: &'a [Column],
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
        let decoders = columns.iter().map(decoder).collect::<Result<_>>()?;
        Ok(FileReader { surveyed, options, decoders, whole: None })
    }

    pub fn read(mut self, consumer: Consumer) -> Result<()> {
        let columns = self.decoders.iter().map(|decoder| decoder.column.clone()).collect_vec();
        let mut builder = BatchBuilder::new(&columns, consumer);
        with_rows(&self.surveyed.file, self.options, |rows, _| {
            while rows.advance()? {
                self.push_row(rows.record(), &mut builder)?;
            }
            builder.flush()
        })
    }

    fn push_row(&mut self, record: &Record, builder: &mut BatchBuilder) -> Result<()> {
        for index in 0..self.decoders.len() {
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
        let at_line =
            |error| in_column(decoder.column)(error).context(format!("{}:{}", self.surveyed.file.shown, record.line));
        decoder.read(text, mark).map_err(at_line)
    }

    /// Lets all of the file's rows decide how a column is spelled.
    fn decide(&mut self, index: usize) -> Result<()> {
        let whole = match &mut self.whole {
            Some(whole) => whole,
            unknown => unknown.insert(FileSurvey::of(&self.surveyed.file, self.options, Depth::EveryRow, |_| Ok(()))?),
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
