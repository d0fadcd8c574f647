//! Writing JSON Lines, and JSON documents.

use std::fs::File;

use arrow::array::RecordBatch;
use serde::de::IgnoredAny;

use super::Objects;
use crate::error::Result;
use crate::store::file::sheet::SheetRows;
use crate::store::file::spelling::Spelling;
use crate::store::file::text_output::TextOutput;
use crate::store::file::{FileOptions, Format, Located};
use crate::store::{Writer, in_column};
use crate::value::batch::Cells;
use crate::value::{Column, Type, Value, decimal, text};

struct JsonOutput {
    out: TextOutput,
    /// Each column, with its name as a JSON string.
    columns: Vec<(Column, String, Spelling)>,
    /// What closes the array and the objects around it. JSON Lines has none.
    ending: Option<String>,
    has_objects: bool,
    rows: u64,
}

fn string(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// Numbers keep all their digits. Those that JSON lacks, such as NaN, become strings.
fn spelled(value: &Value, ty: &Type, spelling: &Spelling) -> Result<String> {
    Ok(match (value, ty) {
        (Value::Null, _) => "null".into(),
        (Value::Bool(value), _) => value.to_string(),
        (Value::Text(json), Type::Other(name))
            if ["json", "jsonb"].contains(&&**name) && serde_json::from_str::<IgnoredAny>(json).is_ok() =>
        {
            json.replace(['\r', '\n'], " ")
        }
        _ if ty.is_number() => {
            let number = text::format(value, ty)?;
            if decimal::is_finite(&number) { number.into() } else { string(&number) }
        }
        _ => string(&spelling.write(value, ty)?),
    })
}

/// With `earlier`, the file starts with that one's rows, and keeps its form.
pub fn writer(
    file: File,
    columns: &[Column],
    earlier: Option<&Located>,
    options: &FileOptions,
) -> Result<Box<dyn Writer>> {
    if let Some(earlier) = earlier.filter(|_| !options.records.is_empty()) {
        return Err(earlier
            .blame("appending would lose what the document holds beside its `records`")
            .hint("append to JSON Lines, or write each run's rows to a file of their own"));
    }
    let old = earlier.map(|earlier| Objects::open(earlier, options)).transpose()?;
    let is_new_document = options.format_of(options.path.as_ref())? == Format::Json || !options.records.is_empty();
    let is_document = old.as_ref().map_or(is_new_document, |old| old.is_document);
    let described = |column: &Column| (column.clone(), string(&column.name), Spelling::of(options, &column.ty));
    let mut output = JsonOutput {
        out: match earlier.filter(|_| !is_document) {
            Some(earlier) => TextOutput::extend(file, earlier, "\n", options)?,
            None => TextOutput::create(file, options)?,
        },
        columns: columns.iter().map(described).collect(),
        ending: is_document.then(|| format!("\n]{}\n", "}".repeat(options.records.len()))),
        has_objects: false,
        rows: 0,
    };
    if is_document {
        options.records.iter().try_for_each(|key| output.out.write(&format!("{{{}:", string(key))))?;
        output.out.write("[")?;
    }
    if let Some(mut old) = old.filter(|_| is_document) {
        while old.advance()? {
            output.start_object()?;
            output.out.write(old.record().as_written())?;
        }
    }
    Ok(Box::new(output))
}

impl JsonOutput {
    fn start_object(&mut self) -> Result<()> {
        let is_first = !std::mem::replace(&mut self.has_objects, true);
        match self.ending {
            Some(_) => self.out.write(if is_first { "\n" } else { ",\n" }),
            None => Ok(()),
        }
    }
}

impl Writer for JsonOutput {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let cells = Cells::of(batch)?;
        for row in 0..batch.num_rows() {
            self.start_object()?;
            for (position, (column, key, spelling)) in self.columns.iter().enumerate() {
                let value = spelled(&cells[position].get(row), &column.ty, spelling).map_err(in_column(column))?;
                let parts = [if position == 0 { "{" } else { "," }, key, ":", &value];
                parts.iter().try_for_each(|part| self.out.write(part)).map_err(in_column(column))?;
            }
            self.out.write(if self.ending.is_some() { "}" } else { "}\n" })?;
        }
        self.rows += batch.num_rows() as u64;
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<u64> {
        self.out.write(self.ending.as_deref().unwrap_or(""))?;
        self.out.finish()?;
        Ok(self.rows)
    }
}
