//! Finds the types and spellings of files whose columns have no types of their own.
//!
//! Each file is judged by its own values alone. Only the columns' types are those of all the files together.
//! Where `columns` gives every type, the first rows are enough, and the file is parsed only once.

use itertools::Itertools;

use super::evidence::{Evidence, Finding};
use super::record::{FieldMark, Lines, Record};
use super::remote::{RemoteFile, fetched_ahead};
use super::sheet::{Sheet, SheetRows};
use super::spelling::Spelling;
use super::{FileOptions, Format, Gap, Located, csv, fixed, json, workbook};
use crate::error::{Error, Result};
use crate::plan::catalog::Name;
use crate::store::in_column;
use crate::value::{Column, Type};

/// This many rows are surveyed of a file whose types are all given.
const FIRST_ROWS: u64 = 10_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Depth {
    /// A file's later rows are left out, if nothing but the count of rows needs them.
    AsNeeded,
    EveryRow,
}

/// What a pass over a table's values has shown.
pub struct Survey {
    names: Vec<String>,
    /// Each column's type, or `None` for a column that has no value in any file.
    types: Vec<Option<Type>>,
    pub files: Vec<FileSurvey>,
    /// This count is an estimate unless the survey `is_whole`.
    pub rows: u64,
}

pub struct FileSurvey {
    pub file: Located,
    pub names: Vec<String>,
    pub findings: Vec<Finding>,
    rows: u64,
    /// Whether every row was surveyed.
    pub is_whole: bool,
    /// Unset for JSON, where a key that no object has is as good as NULL.
    has_header: bool,
    /// The line of a header that could as well be a row.
    doubtful_header: Option<u64>,
}

fn position_of(names: &[String], name: &str) -> Option<usize> {
    let exact = names.iter().position(|known| known == name);
    exact.or_else(|| names.iter().position(|known| Name::loose(name).matches(known)))
}

/// Opens the file's rows for `visit`, which also gets the delimiter, since that hints at the decimal mark.
pub fn with_rows<T>(
    file: &Located,
    options: &FileOptions,
    visit: impl FnOnce(&mut dyn SheetRows, Option<u8>) -> Result<T>,
) -> Result<T> {
    match options.format_of(&file.path)? {
        Format::Csv => {
            csv::sheet(file, options).and_then(|(mut sheet, layout)| visit(&mut sheet, Some(layout.usual_delimiter())))
        }
        Format::Workbook => visit(&mut workbook::rows(&mut workbook::open(file)?, file, options)?, None),
        Format::JsonLines | Format::Json => visit(&mut json::Objects::open(file, options)?, None),
        Format::FixedWidth => {
            let lines = Lines::new(file.text(options)?);
            let may_be_header = options.has_header != Some(false);
            let fields = fixed::FixedFields { lines, widths: &options.widths, may_be_header };
            visit(&mut Sheet::named(Box::new(fields), options.widths.keys().cloned().collect(), file, options), None)
        }
        Format::Parquet => Err(file.blame("a pattern cannot match both Parquet and other files")),
    }
}

#[inline]
pub fn cell<'r>(record: &'r Record, position: usize, options: &FileOptions) -> Option<(&'r str, FieldMark)> {
    let (text, mark) = record.cell(position)?;
    if options.null_if.iter().any(|null| null == text.trim()) {
        return None;
    }
    let unescaped = if options.escapes_formulas() { csv::unescaped(text) } else { None };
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

/// Whether `columns` gives the type of each of these columns.
fn are_all_declared(names: &[String], options: &FileOptions) -> bool {
    options.columns.keys().filter_map(|name| position_of(names, name)).unique().count() == names.len()
}

impl FileSurvey {
    pub fn of(file: &Located, options: &FileOptions, depth: Depth) -> Result<FileSurvey> {
        with_rows(file, options, |rows, delimiter| {
            let has_header = !rows.names().is_empty();
            let mut evidence = rows.names().iter().map(|_| Evidence::new(options)).collect_vec();
            let mut count = 0;
            let mut bytes = 0;
            let is_text = matches!(options.format_of(&file.path)?, Format::Csv | Format::FixedWidth);
            let may_stop = depth == Depth::AsNeeded && is_text && are_all_declared(rows.names(), options);
            let mut is_whole = true;
            while rows.advance()? {
                match &rows.record().fault {
                    Some(_) if options.bad_rows.is_some() => continue,
                    Some(fault) => return Err(file.at_line(rows.record().line, fault.clone())),
                    None => {}
                }
                if may_stop && count == FIRST_ROWS {
                    is_whole = false;
                    count = count.max(file.version.bytes.saturating_mul(count) / bytes);
                    break;
                }
                bytes += rows.record().text.len() as u64 + 1;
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
                is_whole,
                has_header,
                doubtful_header: rows.doubtful_header(),
            })
        })
    }

    pub fn spelling(&self, position: Option<usize>, column: &Column) -> Result<Spelling> {
        let spelling = position.map_or(Ok(Spelling::Plain), |position| self.findings[position].spelling(&column.ty));
        spelling.map_err(|error| in_column(column)(error).context(&self.file.shown))
    }
}

impl Survey {
    pub fn of(files: &[Located], options: &FileOptions, depth: Depth) -> Result<Survey> {
        let mut survey = Survey { names: vec![], types: vec![], files: vec![], rows: 0 };
        for file in fetched_ahead(files, RemoteFile::if_small) {
            survey.add(FileSurvey::of(file, options, depth)?);
        }
        Ok(survey)
    }

    pub fn is_whole(&self) -> bool {
        self.files.iter().all(|file| file.is_whole)
    }

    /// Lists the columns that each file lacks, though another has them.
    pub fn gaps(&self) -> Vec<Gap> {
        let has = |file: &FileSurvey, name: &str| self.position_in(&file.names, name).is_some();
        let pairs = itertools::iproduct!(self.files.iter().filter(|file| file.has_header), &self.names);
        let gap = |(file, name): (&FileSurvey, &String)| {
            let other = self.files.iter().find(|other| has(other, name))?;
            Some(Gap { column: name.clone(), file: file.file.shown.clone(), other: other.file.shown.clone() })
        };
        pairs.filter(|(file, name)| !has(file, name)).filter_map(gap).collect()
    }

    /// Finds one of the table's columns in a file. Two names that differ only in case stay two columns.
    pub fn position_in(&self, own_names: &[String], name: &str) -> Option<usize> {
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
        // In JSON, `columns` may name a key that no object has yet.
        let is_open = options.format_of(options.path.as_ref()).is_ok_and(Format::is_json);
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
        // An object that is `null` in some rows has given its members' columns, and needs none of its own.
        let is_null_object = |name: &String| {
            let has_members =
                self.names.iter().any(|other| other.strip_prefix(name).is_some_and(|rest| rest.starts_with('_')));
            let has_no_value = position_of(&self.names, name).is_some_and(|position| self.types[position].is_none());
            has_no_value && has_members && !options.declares(name)
        };
        columns.retain(|column| !(options.flattens && is_null_object(&column.name)));
        if columns.is_empty() {
            return Err(Error::run(format!("{} is empty, so its columns are not known", options.path))
                .hint("name them in `columns` under the datastore's `tables:`"));
        }
        Ok(columns)
    }

    /// Returns how the last file spells a column's values, so that appended rows can match.
    pub fn spelling_to_append(&self, column: &Column, options: &FileOptions) -> Result<Spelling> {
        match self.files.last().filter(|_| self.rows > 0) {
            Some(last) => last.spelling(self.position_in(&last.names, &column.name), column),
            None => Ok(Spelling::of(options, &column.ty)),
        }
    }

    /// Warns if the header may be a row, which reading these columns would lose.
    pub fn warn_of_doubtful_header(&self, columns: &[Column]) {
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
    }
}
