//! Writing CSV.

use std::fs::File;

use arrow::array::RecordBatch;

use super::formula;
use crate::error::{Error, Result};
use crate::store::file::spelling::Spelling;
use crate::store::file::text_output::TextOutput;
use crate::store::file::{FileOptions, Located, Survey};
use crate::store::{Writer, in_column};
use crate::value::Column;
use crate::value::batch::Cells;

struct CsvOutput {
    out: TextOutput,
    columns: Vec<(Column, Spelling)>,
    delimiter: u8,
    line_end: String,
    spreadsheet_safe: Option<bool>,
    rows: u64,
}

pub fn create(file: File, columns: &[Column], options: &FileOptions) -> Result<Box<dyn Writer>> {
    let delimiter =
        options.delimiter.unwrap_or(if FileOptions::extension(options.path.as_ref()) == "tsv" { b'\t' } else { b',' });
    let spelled = columns.iter().map(|column| (column.clone(), Spelling::of(options, &column.ty))).collect();
    let mut output = CsvOutput {
        out: TextOutput::create(file, options)?,
        columns: spelled,
        delimiter,
        line_end: "\n".into(),
        spreadsheet_safe: options.spreadsheet_safe,
        rows: 0,
    };
    for (position, column) in columns.iter().enumerate().filter(|_| !options.is_headless()) {
        let name = formula::guarded(column.name.as_str().into(), options.spreadsheet_safe);
        output.field(position, Some(&name.map_err(|error| error.context("the header"))?))?;
    }
    Ok(Box::new(output))
}

/// Returns a writer that copies the earlier file, and then appends rows in that file's layout and spellings.
pub fn extend(
    file: File,
    earlier: &Located,
    survey: &Survey,
    columns: &[Column],
    options: &FileOptions,
) -> Result<Box<dyn Writer>> {
    let (sheet, layout) = super::sheet(earlier, options)?;
    if layout.is_framed {
        return Err(earlier.blame("downflow does not append to a list in a frame").hint("append to another file"));
    }
    if let Some(new) = columns.get(sheet.names.len()) {
        return Err(Error::run(format!("{} has no column `{}`", earlier.shown, new.name))
            .hint("add it to the file, or append to another file"));
    }
    let out = TextOutput::extend(file, earlier, layout.line_end, options)?;
    let spelled = |column: &Column| Ok((column.clone(), survey.spelling_to_append(column, options)?));
    let line_end = char::from(layout.delimiter).to_string().repeat(sheet.width - sheet.names.len()) + layout.line_end;
    let columns = columns.iter().map(spelled).collect::<Result<_>>()?;
    Ok(Box::new(CsvOutput {
        out,
        columns,
        delimiter: layout.delimiter,
        line_end,
        spreadsheet_safe: options.spreadsheet_safe,
        rows: 0,
    }))
}

impl CsvOutput {
    /// Writes one field. Other usual delimiters are quoted too, so that a reader cannot mistake the file's own.
    fn field(&mut self, position: usize, value: Option<&str>) -> Result<()> {
        if let Some(value) = value {
            let is_special = |byte: u8| {
                byte == self.delimiter
                    || b"\"\r\n;|\t".contains(&byte)
                    || byte == b',' && self.spreadsheet_safe == Some(true)
            };
            let quoted = (value.trim_ascii().is_empty() || value.starts_with(' ') || value.bytes().any(is_special))
                .then(|| format!("\"{}\"", value.replace('"', "\"\"")));
            self.out.write(quoted.as_deref().unwrap_or(value))?;
        }
        let is_last = position + 1 == self.columns.len();
        let ending = if is_last { self.line_end.as_bytes() } else { std::slice::from_ref(&self.delimiter) };
        self.out.write_bytes(ending)
    }
}

impl Writer for CsvOutput {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let cells = Cells::of(batch)?;
        let columns = self.columns.clone();
        for row in 0..batch.num_rows() {
            for (position, (column, spelling)) in columns.iter().enumerate() {
                let value = cells[position].get(row);
                let guarded =
                    |text| if column.ty.is_number() { Ok(text) } else { formula::guarded(text, self.spreadsheet_safe) };
                let written =
                    (!value.is_null()).then(|| spelling.write(&value, &column.ty).and_then(guarded)).transpose();
                written.and_then(|written| self.field(position, written.as_deref())).map_err(in_column(column))?;
            }
        }
        self.rows += batch.num_rows() as u64;
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<u64> {
        self.out.finish()?;
        Ok(self.rows)
    }
}
