//! A sheet of an Excel workbook, read cell by cell.

mod merged;
mod subtotals;
mod write;

use std::collections::VecDeque;
use std::io::{BufReader, Read};

use calamine::{DataRef, ExcelDateTime, Reader, SheetType, SheetVisible, Xlsx, XlsxCellReader, XlsxFormulaMetadata};
use itertools::Itertools;

pub use write::writer;

use super::located::OpenFile;
use super::record::{FieldMark, Record, RecordSource};
use super::sheet::{MOST_COLUMNS, SAMPLE_ROWS, Sheet, SheetRows, too_many_columns};
use super::{FileOptions, Footer, Located};
use crate::error::{Error, Result};
use crate::plan::catalog::Name;
use crate::value::time;
use merged::MergedCells;
use subtotals::Subtotals;

/// Real workbooks unpack to some ten or twenty times their size.
const GREATEST_RATIO: u64 = 100;
const ALWAYS_ALLOWED: u64 = 64 << 20;
const NEVER_ALLOWED: u64 = 2 << 30;

pub type Book = Xlsx<BufReader<Box<dyn OpenFile>>>;

fn unreadable(error: impl std::fmt::Display) -> Error {
    Error::run(format!("the workbook cannot be read: {error}")).hint("save it again as .xlsx, without a password")
}

/// Refuses a workbook that unpacks to too much. Stated sizes may be false, so each part is unpacked to check.
fn check_size(file: &Located) -> Result<()> {
    let mut archive = zip::ZipArchive::new(BufReader::new(file.open()?)).map_err(unreadable)?;
    let limit = file.version.bytes.saturating_mul(GREATEST_RATIO).clamp(ALWAYS_ALLOWED, NEVER_ALLOWED);
    let mut total = 0u64;
    for index in 0..archive.len() {
        total = total.saturating_add(archive.by_index_raw(index).map_err(unreadable)?.size());
    }
    if total > limit {
        let message =
            format!("the workbook unpacks to {} MB, and the limit for its size is {} MB", total >> 20, limit >> 20);
        return Err(Error::run(message).hint("save the sheet as CSV"));
    }
    for index in 0..archive.len() {
        let part = archive.by_index(index).map_err(unreadable)?;
        let stated = part.size();
        if std::io::copy(&mut part.take(stated + 1), &mut std::io::sink()).map_err(unreadable)? > stated {
            return Err(unreadable("a part unpacks to more than its stated size, which is the limit"));
        }
    }
    Ok(())
}

pub fn open(file: &Located) -> Result<Book> {
    let opened = check_size(file).and_then(|()| Xlsx::new(BufReader::new(file.open()?)).map_err(unreadable));
    opened.map_err(|error| error.context(&file.shown))
}

/// Returns the sheet that `sheet` names, or else the only visible sheet that holds anything.
fn sheet_name(book: &mut Book, options: &FileOptions) -> Result<String> {
    let sheets = book.sheets_metadata().iter().filter(|sheet| sheet.typ == SheetType::WorkSheet).cloned().collect_vec();
    if let Some(wanted) = &options.sheet {
        let names = || sheets.iter().map(|sheet| &sheet.name);
        let found = Name::loose(wanted).pick(names(), |name| name).pop().cloned();
        return found.ok_or_else(|| Error::run(format!("there is no sheet `{wanted}`")).suggest(wanted, names()));
    }
    let mut filled = Vec::new();
    for sheet in sheets.into_iter().filter(|sheet| sheet.visible == SheetVisible::Visible) {
        if SheetCells::new(book, &sheet.name, 0)?.next_cell()?.is_some() {
            filled.push(sheet.name);
        }
    }
    if filled.len() > 1 {
        return Err(Error::run(format!("the workbook has several sheets: {}", filled.join(", ")))
            .hint("name one as `sheet` under the datastore's `tables:`"));
    }
    filled.pop().ok_or_else(|| Error::run("the workbook is empty"))
}

/// Formats a number as Excel shows it. Excel keeps 15 digits, but stores the rounding noise beyond them.
fn number(value: f64) -> String {
    let rounded = if value.fract() == 0.0 { value } else { format!("{value:.14e}").parse().unwrap_or(value) };
    (rounded + 0.0).to_string()
}

fn moment(value: &ExcelDateTime) -> Option<String> {
    let micros = value.as_duration()?.num_microseconds()?;
    if value.is_duration() || (0..time::DAY).contains(&micros) {
        return Some(format!("{}{}", if micros < 0 { "-" } else { "" }, time::format_time(micros.unsigned_abs())));
    }
    match time::micros(value.as_datetime()?) {
        micros if micros % time::DAY == 0 => time::format_date(time::day_of(micros)).ok(),
        micros => time::format_timestamp(micros, "").ok(),
    }
}

struct Cell {
    row: u32,
    column: usize,
    text: String,
    mark: FieldMark,
    /// Whether its formula sums other rows of its column.
    is_sum: bool,
}

struct SheetCells<'a> {
    reader: XlsxCellReader<'a, BufReader<Box<dyn OpenFile>>>,
    skipped_rows: u64,
    is_done: bool,
    /// The first cell of the next row.
    ahead: Option<Cell>,
}

impl<'a> SheetCells<'a> {
    fn new(book: &'a mut Book, name: &str, skipped_rows: u64) -> Result<Self> {
        let reader = book.worksheet_cells_reader(name).map_err(unreadable)?;
        Ok(SheetCells { reader, skipped_rows, is_done: false, ahead: None })
    }

    /// Returns the next cell that is not empty.
    fn next_cell(&mut self) -> Result<Option<Cell>> {
        while !self.is_done {
            let Some(cell) = self.reader.next_cell_with_formula_metadata().map_err(unreadable)? else { break };
            let is_sum = match &cell.formula {
                Some(XlsxFormulaMetadata::Normal { formula } | XlsxFormulaMetadata::Shared { formula, .. }) => {
                    subtotals::sums_own_column(formula, cell.pos.1 as usize)
                }
                _ => false,
            };
            let (text, mark) = match cell.value {
                _ if u64::from(cell.pos.0) < self.skipped_rows => continue,
                DataRef::Empty if cell.formula.is_some() => {
                    ("a formula that was never computed".into(), FieldMark::Broken)
                }
                DataRef::Empty => continue,
                DataRef::Int(value) => (value.to_string(), FieldMark::Typed),
                DataRef::Float(value) => (number(value), FieldMark::Typed),
                DataRef::Bool(value) => (value.to_string(), FieldMark::Typed),
                DataRef::String(text) | DataRef::DurationIso(text) => (text, FieldMark::Bare),
                DataRef::SharedString(text) => (text.into(), FieldMark::Bare),
                DataRef::DateTimeIso(text) => (text, FieldMark::Typed),
                DataRef::DateTime(value) if let Some(text) = moment(&value) => (text, FieldMark::Typed),
                DataRef::DateTime(_) => ("a date that is out of range".into(), FieldMark::Broken),
                DataRef::Error(error) => (error.to_string(), FieldMark::Broken),
            };
            if !text.is_empty() {
                return Ok(Some(Cell { row: cell.pos.0, column: cell.pos.1 as usize, text, mark, is_sum }));
            }
        }
        self.is_done = true;
        Ok(None)
    }

    fn next_row(&mut self) -> Result<Vec<Cell>> {
        let mut row = Vec::from_iter(self.ahead.take());
        while let Some(cell) = self.next_cell()? {
            match row.last() {
                _ if cell.column >= MOST_COLUMNS => return Err(too_many_columns()),
                Some(last) if last.row != cell.row => {
                    self.ahead = Some(cell);
                    break;
                }
                Some(last) if last.column >= cell.column => return Err(unreadable("its cells are out of order")),
                _ => row.push(cell),
            }
        }
        Ok(row)
    }
}

/// The part of a sheet that its table fills.
struct WorkbookTable<'a> {
    cells: SheetCells<'a>,
    sample: VecDeque<Vec<Cell>>,
    first_column: usize,
    width: usize,
}

impl WorkbookTable<'_> {
    fn fill(&self, record: &mut Record, row: &[Cell]) -> Result<()> {
        record.clear();
        for cell in row {
            record.line = u64::from(cell.row) + 1;
            let position = cell.column.checked_sub(self.first_column);
            record.pad(position.ok_or_else(|| Error::run("the row has a value to the left of the header"))?);
            record.sum_position = record.sum_position.or(position.filter(|_| cell.is_sum));
            record.push(&cell.text, cell.mark);
        }
        record.pad(self.width);
        let written = record.trimmed().join(",");
        record.written = written;
        Ok(())
    }
}

impl RecordSource for WorkbookTable<'_> {
    fn advance(&mut self, record: &mut Record) -> Result<bool> {
        let row = self.sample.pop_front().map_or_else(|| self.cells.next_row(), Ok)?;
        self.fill(record, &row).map(|()| !row.is_empty())
    }
}

/// Names a column as Excel does. Columns count from 0.
fn column_name(column: usize) -> String {
    let letter = char::from(b'A' + (column % 26) as u8);
    if column < 26 { letter.into() } else { format!("{}{letter}", column_name(column / 26 - 1)) }
}

/// A table's rows, with merged cells filled in, and without subtotals.
pub struct WorkbookRows<'a> {
    sheet: Sheet<'a>,
    record: Record,
    merged: MergedCells,
    subtotals: Subtotals,
    first_column: usize,
    shown: String,
    skips_subtotals: Option<bool>,
    /// Whether `skip_footer: 0` says that the last row is data, whatever it looks like.
    is_last_row_data: bool,
}

impl WorkbookRows<'_> {
    fn subtotal_error(&self, position: usize) -> Error {
        let line = self.record.line;
        let cell = format!("{}{line}", column_name(self.first_column + position));
        Error::run(format!(
            "{}:{line}: cell {cell} looks like a subtotal, which would count its rows twice",
            self.shown
        ))
        .hint("under the datastore's `tables:`, set `subtotals: skip` to leave such rows out, or `subtotals: keep`")
    }
}

impl SheetRows for WorkbookRows<'_> {
    fn names(&self) -> &[String] {
        &self.sheet.names
    }

    fn advance(&mut self) -> Result<bool> {
        while self.sheet.advance()? {
            self.record.clone_from(self.sheet.record());
            let subtotal = self.subtotals.find(&self.record);
            self.merged.fill(&mut self.record);
            match (subtotal, self.skips_subtotals) {
                (Some(_), Some(true)) => {}
                (Some(position), None) => {
                    // For the last row, the sheet itself has the better message.
                    let is_last = !self.sheet.advance()?;
                    return if is_last && self.is_last_row_data {
                        Ok(true)
                    } else {
                        Err(self.subtotal_error(position))
                    };
                }
                _ => return Ok(true),
            }
        }
        Ok(false)
    }

    fn record(&self) -> &Record {
        &self.record
    }

    fn doubtful_header(&self) -> Option<u64> {
        self.sheet.doubtful_header()
    }
}

pub fn rows<'a>(book: &'a mut Book, file: &Located, options: &FileOptions) -> Result<WorkbookRows<'a>> {
    let in_file = |error: Error| error.context(&file.shown);
    let name = sheet_name(book, options).map_err(in_file)?;
    let merged = book.merge_cells_by_sheet_name(&name).map_err(|error| in_file(unreadable(error)))?;
    let mut cells = SheetCells::new(book, &name, options.skip_rows.unwrap_or(0)).map_err(in_file)?;
    let sample: VecDeque<_> = (0..SAMPLE_ROWS).map(|_| cells.next_row()).try_collect().map_err(in_file)?;
    let (first_column, last) = sample.iter().flatten().map(|cell| cell.column).minmax().into_option().unwrap_or((0, 0));
    let table = WorkbookTable { cells, sample, first_column, width: last + 1 - first_column };
    let mut rows = Vec::new();
    for row in &table.sample {
        let mut record = Record::default();
        table.fill(&mut record, row)?;
        rows.extend(Some(record).filter(|record| !record.is_blank()));
    }
    // `subtotals` also decides on a total in the last row.
    let skip_footer = options.skip_footer.or(options.skips_subtotals.map(|_| Footer::Rows(0)));
    let sheet = Sheet::below_titles(Box::new(table), &rows, file, &FileOptions { skip_footer, ..options.clone() })?;
    Ok(WorkbookRows {
        merged: MergedCells::new(&merged, first_column, sheet.header_line),
        subtotals: Subtotals::default(),
        sheet,
        record: Record::default(),
        first_column,
        shown: file.shown.clone(),
        skips_subtotals: options.skips_subtotals,
        is_last_row_data: options.skip_footer == Some(Footer::Rows(0)),
    })
}
