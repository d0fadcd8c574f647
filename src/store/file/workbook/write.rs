//! Writing a workbook of one sheet. Text is always a text cell, so that it is never computed.

use std::fs::File;
use std::io::{BufReader, BufWriter, Read, Write};

use arrow::array::RecordBatch;
use calamine::{DataRef, Reader};
use rust_xlsxwriter::{DocProperties, Format, Workbook, Worksheet, XlsxError};

use super::{open, unreadable};
use crate::error::{Error, Result};
use crate::store::file::{FileOptions, Located};
use crate::store::{Writer, in_column, temporary};
use crate::value::batch::Cells;
use crate::value::{Column, Type, Value, text, time};

const MOST_ROWS: u32 = 1 << 20;
/// Excel keeps this many digits of a number.
const MOST_DIGITS: usize = 15;
/// This is Excel's number for 1970-01-01.
const EPOCH: f64 = 25_569.0;
/// Excel has the days from 1900-03-01, since it takes 1900 for a leap year, to 9999-12-31.
const DAYS: std::ops::RangeInclusive<i64> = -25_508..=2_932_896;
const AUTHOR: &str = "downflow";

impl From<XlsxError> for Error {
    fn from(error: XlsxError) -> Error {
        Error::run(error.to_string())
    }
}

struct WorkbookOutput {
    book: Workbook,
    file: File,
    /// Each column, with the format of its dates or times.
    columns: Vec<(Column, Format)>,
    next_row: u32,
    rows: u64,
}

fn display_format(ty: &Type) -> Format {
    Format::new().set_num_format(match ty {
        Type::Date => "yyyy-mm-dd",
        Type::Time => "hh:mm:ss",
        _ => "yyyy-mm-dd hh:mm:ss",
    })
}

/// Returns Excel's number for a date or a time, if it has one that is exact. It keeps only milliseconds.
fn serial(count: i64, ty: &Type) -> Option<f64> {
    let in_days = count as f64 / time::DAY as f64;
    match ty {
        Type::Date => DAYS.contains(&count).then_some(count as f64 + EPOCH),
        Type::Time => (count % 1000 == 0 && count < time::DAY).then_some(in_days),
        _ => (count % 1000 == 0 && DAYS.contains(&time::day_of(count))).then_some(in_days + EPOCH),
    }
}

/// Returns the number that is written like this, unless Excel would change a digit of it.
fn exact_number(written: &str) -> Option<f64> {
    let digits = written.bytes().filter(u8::is_ascii_digit).skip_while(|digit| *digit == b'0').count();
    let trailing_zeros =
        written.split_once('.').map_or(0, |(_, places)| places.len() - places.trim_end_matches('0').len());
    let number: f64 = written.parse().ok()?;
    (digits.saturating_sub(trailing_zeros) <= MOST_DIGITS && (number.is_normal() || digits == 0 && number == 0.0))
        .then_some(number)
}

/// A value that no other kind of cell holds exactly becomes text.
fn write_cell(
    sheet: &mut Worksheet,
    row: u32,
    place: u16,
    value: &Value,
    (column, format): &(Column, Format),
) -> Result<()> {
    let ty = &column.ty;
    match value {
        Value::Null => return Ok(()),
        Value::Bool(value) => sheet.write_boolean(row, place, *value),
        Value::Float(number) if number.is_finite() && *ty == Type::Double => sheet.write_number(row, place, *number),
        Value::Int(count)
            if !ty.is_integer()
                && let Some(serial) = serial(*count, ty) =>
        {
            sheet.write_number_with_format(row, place, serial, format)
        }
        _ => match text::format(value, ty)? {
            written
                if ty.is_number()
                    && let Some(number) = exact_number(&written) =>
            {
                sheet.write_number(row, place, number)
            }
            written => sheet.write_string(row, place, written),
        },
    }?;
    Ok(())
}

/// Whether downflow was the last to save the workbook, so that it holds nothing but what a copy of its cells keeps.
fn is_as_written(earlier: &Located) -> Result<bool> {
    const LONGEST_PROPERTIES: u64 = 1 << 16;
    let mut archive = zip::ZipArchive::new(BufReader::new(earlier.open()?)).map_err(unreadable)?;
    let mut properties = String::new();
    if let Ok(part) = archive.by_name("docProps/core.xml") {
        part.take(LONGEST_PROPERTIES).read_to_string(&mut properties).map_err(unreadable)?;
    }
    // Programs that keep the author's name still write the file's creation and its last change as two times.
    let time_of = |tag: &str| properties.split_once(tag).and_then(|(_, rest)| rest.split(['>', '<']).nth(1));
    Ok(properties.contains(&format!("<cp:lastModifiedBy>{AUTHOR}<"))
        && time_of("<dcterms:created") == time_of("<dcterms:modified"))
}

impl WorkbookOutput {
    /// Copies the cells below the header.
    fn copy(&mut self, earlier: &Located) -> Result<()> {
        let refusal = || {
            Error::run("another program has saved this workbook, and appending would lose its formats and formulas")
                .hint("append to another file, or use `mode: replace`")
        };
        let mut book = open(earlier)?;
        let [name] = &book.sheet_names()[..] else { return Err(refusal()) };
        if !is_as_written(earlier)? {
            return Err(refusal());
        }
        let first_row = self.next_row;
        let sheet = self.book.worksheet_from_index(0)?;
        let mut cells = book.worksheet_cells_reader(name).map_err(unreadable)?;
        while let Some(cell) = cells.next_cell_with_formula_metadata().map_err(unreadable)? {
            let (row, place) = (cell.pos.0, u16::try_from(cell.pos.1).map_err(unreadable)?);
            let format = self.columns.get(usize::from(place)).map(|(_, format)| format).ok_or_else(refusal)?;
            match cell.value {
                _ if cell.formula.is_some() => return Err(refusal()),
                _ if row < first_row => continue,
                DataRef::Empty => continue,
                DataRef::Int(value) => sheet.write_number(row, place, value as f64),
                DataRef::Float(value) => sheet.write_number(row, place, value),
                DataRef::Bool(value) => sheet.write_boolean(row, place, value),
                DataRef::String(text) => sheet.write_string(row, place, text),
                DataRef::SharedString(text) => sheet.write_string(row, place, text),
                DataRef::DateTime(value) => sheet.write_number_with_format(row, place, value.as_f64(), format),
                _ => return Err(refusal()),
            }?;
            self.next_row = row + 1;
        }
        Ok(())
    }
}

/// With `earlier`, the workbook starts with that one's rows.
pub fn writer(
    file: File,
    columns: &[Column],
    earlier: Option<&Located>,
    options: &FileOptions,
) -> Result<Box<dyn Writer>> {
    const NARROWEST: usize = 12;
    const TIMESTAMP_WIDTH: usize = 19;
    let mut book = Workbook::new();
    book.set_properties(&DocProperties::new().set_author(AUTHOR));
    let sheet = book.add_worksheet_with_constant_memory().map_err(temporary::failure)?;
    if let Some(name) = &options.sheet {
        sheet.set_name(name).map_err(|error| Error::project(format!("`sheet`: {error}")))?;
    }
    let top = options.skip_rows.unwrap_or(0) as u32;
    let bold = Format::new().set_bold();
    for (place, column) in (0..=u16::MAX).zip(columns) {
        // Excel shows nothing of a date whose column is too narrow.
        let width = column.name.chars().count().max(if column.ty.is_timestamp() { TIMESTAMP_WIDTH } else { NARROWEST });
        sheet.set_column_width(place, width.min(u8::MAX.into()) as f64)?;
        if !options.is_headless() {
            sheet.write_string_with_format(top, place, &column.name, &bold)?;
        }
    }
    let columns = columns.iter().map(|column| (column.clone(), display_format(&column.ty))).collect();
    let mut output = WorkbookOutput { book, file, columns, next_row: top + u32::from(!options.is_headless()), rows: 0 };
    earlier.map_or(Ok(()), |earlier| output.copy(earlier).map_err(|error| error.context(&earlier.shown)))?;
    Ok(Box::new(output))
}

impl Writer for WorkbookOutput {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let cells = Cells::of(batch)?;
        let sheet = self.book.worksheet_from_index(0)?;
        for row in 0..batch.num_rows() {
            if self.next_row >= MOST_ROWS {
                return Err(
                    Error::run("a sheet holds 1,048,576 rows, which is Excel's limit").hint("write CSV or Parquet")
                );
            }
            for (place, (cells, column)) in (0..=u16::MAX).zip(cells.iter().zip(&self.columns)) {
                write_cell(sheet, self.next_row, place, &cells.get(row), column).map_err(in_column(&column.0))?;
            }
            self.next_row += 1;
        }
        self.rows += batch.num_rows() as u64;
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<u64> {
        let mut out = BufWriter::new(&self.file);
        self.book.save_to_writer(&mut out)?;
        out.flush()?;
        Ok(self.rows)
    }
}
