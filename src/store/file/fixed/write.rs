//! Writing text in columns of fixed widths.

use std::fs::File;
use std::io::BufRead;

use arrow::array::RecordBatch;

use crate::error::{Error, Result};
use crate::plan::catalog::Name;
use crate::store::file::spelling::Spelling;
use crate::store::file::text_output::TextOutput;
use crate::store::file::{FileOptions, Located, Survey, csv};
use crate::store::{Writer, in_column};
use crate::value::batch::Cells;
use crate::value::{Column, text};

struct Field {
    width: usize,
    /// The column that fills it, with its position in a batch. Without one, the field stays blank.
    filled_by: Option<(usize, Column, Spelling)>,
}

struct FixedOutput {
    out: TextOutput,
    fields: Vec<Field>,
    line_end: &'static str,
    escapes_formulas: bool,
    rows: u64,
}

/// Numbers stand at the right of their field, and everything else at the left.
fn padded(value: &str, width: usize, is_number: bool) -> Result<String> {
    if value.contains(['\r', '\n']) {
        let error =
            Error::run(format!("{} has a line break, which a file of fixed widths cannot hold", text::quoted(value)));
        return Err(error.hint("replace it in the flow"));
    }
    if value.chars().count() > width {
        let error = Error::run(format!("{} is longer than the {width} characters of its field", text::quoted(value)));
        return Err(error.hint("cut or round it in the flow, or raise its `widths`"));
    }
    Ok(if is_number { format!("{value:>width$}") } else { format!("{value:<width$}") })
}

/// With `earlier`, the file starts as a copy of that one, whose spellings the new rows follow.
pub fn writer(
    file: File,
    columns: &[Column],
    earlier: Option<(&Located, &Survey)>,
    options: &FileOptions,
) -> Result<Box<dyn Writer>> {
    let mut fields: Vec<Field> =
        options.widths.values().map(|width| Field { width: *width, filled_by: None }).collect();
    for (position, column) in columns.iter().enumerate() {
        let named = Name::loose(&column.name).pick(options.widths.keys().zip(&mut fields), |(name, _)| name).pop();
        let Some((_, field)) = named.filter(|(_, field)| field.filled_by.is_none()) else {
            let error =
                Error::project(format!("`widths` of {} has no field for the column `{}`", options.path, column.name));
            return Err(error.hint("add one, or leave the column out of the result"));
        };
        let spelling = match earlier {
            Some((_, survey)) => survey.spelling_to_append(column, options)?,
            None => Spelling::of(options, &column.ty),
        };
        field.filled_by = Some((position, column.clone(), spelling));
    }
    let mut line_end = "\n";
    let mut out = match earlier {
        Some((earlier, _)) => {
            if earlier.text(options)?.0.fill_buf()?.contains(&b'\r') {
                line_end = "\r\n";
            }
            TextOutput::extend(file, earlier, line_end, options)?
        }
        None => TextOutput::create(file, options)?,
    };
    if earlier.is_none() && options.has_header == Some(true) {
        for (name, width) in &options.widths {
            out.write(&padded(name, *width, false).map_err(|error| error.context("the header"))?)?;
        }
        out.write(line_end)?;
    }
    Ok(Box::new(FixedOutput { out, fields, line_end, escapes_formulas: options.escapes_formulas(), rows: 0 }))
}

impl Writer for FixedOutput {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let cells = Cells::of(batch)?;
        for row in 0..batch.num_rows() {
            for Field { width, filled_by } in &self.fields {
                let Some((position, column, spelling)) = filled_by else {
                    self.out.write(&" ".repeat(*width))?;
                    continue;
                };
                let value = cells[*position].get(row);
                let is_number = column.ty.is_number();
                let escaped = |text| csv::guarded(text, Some(self.escapes_formulas && !is_number));
                let written = spelling.write(&value, &column.ty).and_then(escaped);
                let field = written.and_then(|written| padded(&written, *width, is_number));
                field.and_then(|field| self.out.write(&field)).map_err(in_column(column))?;
            }
            self.out.write(self.line_end)?;
        }
        self.rows += batch.num_rows() as u64;
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<u64> {
        self.out.finish()?;
        Ok(self.rows)
    }
}
