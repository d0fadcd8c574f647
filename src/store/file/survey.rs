//! Files whose columns have no types: one pass finds them, and a second reads the values.
//!
//! Each file is judged by its own values alone. Only the columns' types are those of all the files together.

use arrow::array::RecordBatch;
use itertools::Itertools;

use super::evidence::{Evidence, Finding};
use super::record::{FieldMark, Lines, Record};
use super::sheet::{Sheet, SheetRows};
use super::spelling::Spelling;
use super::{FileOptions, Format, Located, csv, fixed, json, workbook};
use crate::error::{Error, Result};
use crate::plan::catalog::Name;
use crate::store::in_column;
use crate::value::batch::BatchBuilder;
use crate::value::{Column, Type, Value};

/// Takes each batch of rows, with the file that it is from.
type FileConsumer<'a> = &'a mut dyn FnMut(&Located, RecordBatch) -> Result<()>;

/// What one pass over all of a table's values has shown.
pub struct Survey {
    names: Vec<String>,
    /// Each column's type, or `None` for a column that has no value in any file.
    types: Vec<Option<Type>>,
    files: Vec<FileSurvey>,
    pub rows: u64,
}

struct FileSurvey {
    file: Located,
    names: Vec<String>,
    findings: Vec<Finding>,
    rows: u64,
    /// The line of a header that could as well be a row.
    doubtful_header: Option<u64>,
}

fn position_of(names: &[String], name: &str) -> Option<usize> {
    let exact = names.iter().position(|known| known == name);
    exact.or_else(|| names.iter().position(|known| Name::loose(name).matches(known)))
}

/// Opens the file's rows for `visit`, which also gets the delimiter, since that hints at the decimal mark.
fn with_rows<T>(
    file: &Located,
    options: &FileOptions,
    visit: impl FnOnce(&mut dyn SheetRows, Option<u8>) -> Result<T>,
) -> Result<T> {
    match options.format_of(&file.path)? {
        Format::Csv => {
            csv::sheet(file, options).and_then(|(mut sheet, layout)| visit(&mut sheet, Some(layout.usual_delimiter())))
        }
        Format::Workbook => visit(&mut workbook::sheet(&mut workbook::open(file)?, file, options)?, None),
        Format::JsonLines => visit(&mut json::Objects::new(Lines::new(file.text(options)?), file.shown.clone()), None),
        Format::FixedWidth => {
            let lines = Lines::new(file.text(options)?);
            let may_be_header = options.has_header != Some(false);
            let fields = fixed::FixedFields { lines, widths: &options.widths, may_be_header };
            visit(&mut Sheet::named(Box::new(fields), options.widths.keys().cloned().collect(), file, options), None)
        }
        Format::Parquet => Err(file.blame("a pattern cannot match both Parquet and other files")),
    }
}

fn cell<'r>(record: &'r Record, position: usize, options: &FileOptions) -> Option<(&'r str, FieldMark)> {
    let (text, mark) = record.cell(position)?;
    if options.null_if.iter().any(|null| null == text.trim()) {
        return None;
    }
    let unescaped = csv::unescaped(text).filter(|_| options.escapes_formulas());
    Some(unescaped.map_or((text, mark), |text| (text, FieldMark::Text)))
}

/// Returns a type for the values of both. Failing any other, text holds them as they were written.
fn common_type(one: &Type, other: &Type) -> Type {
    match one.common(other) {
        Some(Type::Decimal { .. }) => {
            Type::Decimal { precision: None, scale: one.scale().zip(other.scale()).map(|(one, other)| one.max(other)) }
        }
        common => common.unwrap_or(Type::TEXT),
    }
}

impl FileSurvey {
    /// `check_header` gets the names that the file starts with, before its rows are read.
    fn of(
        file: &Located,
        options: &FileOptions,
        check_header: impl FnOnce(&[String]) -> Result<()>,
    ) -> Result<FileSurvey> {
        with_rows(file, options, |rows, delimiter| {
            check_header(rows.names())?;
            let mut evidence = rows.names().iter().map(|_| Evidence::new(options)).collect_vec();
            let mut count = 0;
            while rows.advance()? {
                evidence.resize_with(rows.names().len(), || Evidence::new(options));
                for (position, column) in evidence.iter_mut().enumerate() {
                    if let Some((text, mark)) = cell(rows.record(), position, options) {
                        column.observe(text, mark);
                    }
                }
                count += 1;
            }
            Ok(FileSurvey {
                file: file.clone(),
                names: rows.names().to_vec(),
                findings: Finding::of_file(&evidence, delimiter, options),
                rows: count,
                doubtful_header: rows.doubtful_header(),
            })
        })
    }

    fn spelling(&self, position: Option<usize>, column: &Column) -> Result<Spelling> {
        let spelling = position.map_or(Ok(Spelling::Plain), |position| self.findings[position].spelling(&column.ty));
        spelling.map_err(|error| in_column(column)(error).context(&self.file.shown))
    }
}

impl Survey {
    pub fn of(files: &[Located], options: &FileOptions) -> Result<Survey> {
        let mut survey = Survey { names: vec![], types: vec![], files: vec![], rows: 0 };
        for file in files {
            let surveyed = FileSurvey::of(file, options, |header| survey.check_header(file, header))?;
            survey.add(surveyed);
        }
        Ok(survey)
    }

    fn check_header(&self, file: &Located, header: &[String]) -> Result<()> {
        let Some(first) = self.files.iter().find(|earlier| !earlier.names.is_empty()) else { return Ok(()) };
        let is_same =
            header.len() == self.names.len() && self.names.iter().all(|name| self.position_in(header, name).is_some());
        if is_same || header.is_empty() {
            return Ok(());
        }
        let found = header.join(", ");
        let expected = self.names.join(", ");
        let message = format!("{} has the columns {found}, but {} has {expected}", file.shown, first.file.shown);
        Err(Error::run(message).hint("narrow the pattern, and join the tables with `union all`"))
    }

    /// Finds one of the table's columns in a file. Two names that differ only in case stay two columns.
    fn position_in(&self, own_names: &[String], name: &str) -> Option<usize> {
        position_of(own_names, name).filter(|own| own_names[*own] == name || !self.names.contains(&own_names[*own]))
    }

    fn add(&mut self, file: FileSurvey) {
        let mut is_known = vec![false; file.names.len()];
        for position in 0..self.names.len() {
            let Some(own) = self.position_in(&file.names, &self.names[position]) else { continue };
            is_known[own] = true;
            let types = [&self.types[position], &file.findings[own].ty].into_iter().flatten().cloned();
            self.types[position] = types.reduce(|one, other| common_type(&one, &other));
        }
        for own in is_known.iter().positions(|is_known| !is_known) {
            self.names.push(file.names[own].clone());
            self.types.push(file.findings[own].ty.clone());
        }
        self.rows += file.rows;
        self.files.push(file);
    }

    /// `options` may also give the types of the columns `from_folders`.
    pub fn columns(&self, options: &FileOptions, from_folders: &[Column]) -> Result<Vec<Column>> {
        let typed = self.names.iter().zip(&self.types);
        let mut columns = typed.map(|(name, ty)| Column::new(name, ty.clone().unwrap_or(Type::TEXT))).collect_vec();
        // In JSON Lines, `columns` may name a key that no object has yet.
        let is_open = options.format_of(options.path.as_ref()).is_ok_and(|format| format == Format::JsonLines);
        for (name, ty) in &options.columns {
            match position_of(&self.names, name) {
                Some(position) => columns[position].ty = ty.clone(),
                None if from_folders.iter().any(|column| Name::loose(name).matches(&column.name)) => {}
                None if is_open => columns.push(Column::new(name, ty.clone())),
                None => {
                    let message = format!("`columns` names `{name}`, which {} does not have", options.path);
                    return Err(Error::project(message).suggest(name, &self.names));
                }
            }
        }
        if columns.is_empty() {
            return Err(Error::run(format!("{} is empty, so its columns are not known", options.path))
                .hint("name them in `columns` under the datastore's `tables:`"));
        }
        Ok(columns)
    }

    /// Returns how the last file spells a column's values, so that appended rows can match.
    pub fn spelling(&self, column: &Column) -> Result<Spelling> {
        let Some(last) = self.files.last() else { return Ok(Spelling::Plain) };
        last.spelling(self.position_in(&last.names, &column.name), column)
    }

    /// Each column is read as its type, which need not be the one that the survey found.
    pub fn read(&self, options: &FileOptions, columns: &[Column], consumer: FileConsumer) -> Result<()> {
        // A second file with the same first line proves it a header, and so does a flow that picks columns by name.
        if let [FileSurvey { file, doubtful_header: Some(line), .. }] = &self.files[..]
            && columns.len() == self.names.len()
        {
            tracing::warn!(
                "{}:{line}: this row is taken for the header, but nothing tells it from data\n\
                 hint: set `header` to true or false under the datastore's `tables:`",
                file.shown.escape_debug()
            );
        }
        let typed_spellings = columns.iter().map(|column| Spelling::own(&column.ty)).collect_vec();
        for surveyed in &self.files {
            let file = &surveyed.file;
            let mut consume = |batch| consumer(file, batch);
            let mut builder = BatchBuilder::new(columns, &mut consume);
            let positions = columns.iter().map(|column| self.position_in(&surveyed.names, &column.name)).collect_vec();
            let spellings: Vec<Spelling> =
                positions.iter().zip(columns).map(|(own, column)| surveyed.spelling(*own, column)).try_collect()?;
            with_rows(file, options, |rows, _| {
                while rows.advance()? {
                    let record = rows.record();
                    for (index, column) in columns.iter().enumerate() {
                        let value = match positions[index].and_then(|position| cell(record, position, options)) {
                            None => Ok(Value::Null),
                            Some((text, FieldMark::Broken)) => Err(Error::run(format!("the cell holds {text}"))
                                .hint("correct it in Excel, or name it in `null_if` under the datastore's `tables:`")),
                            Some((text, FieldMark::Typed)) => typed_spellings[index].read(text, column),
                            Some((text, _)) => spellings[index].read(text, column),
                        };
                        let at_line =
                            |error| in_column(column)(error).context(format!("{}:{}", file.shown, record.line));
                        builder.push(index, &value.map_err(at_line)?)?;
                    }
                    builder.end_row()?;
                }
                builder.flush()
            })?;
        }
        Ok(())
    }
}
