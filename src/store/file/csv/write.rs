//! Writing CSV.

use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Write};

use arrow::array::RecordBatch;
use encoding_rs::{Encoding, UTF_8};
use flate2::write::GzEncoder;

use super::formula;
use crate::error::{Error, Result};
use crate::store::file::options::is_gzip;
use crate::store::file::spelling::Spelling;
use crate::store::file::{FileOptions, Located, Survey};
use crate::store::{Writer, in_column};
use crate::value::batch::Cells;
use crate::value::{Column, text};

enum Sink {
    Plain(BufWriter<File>),
    Gzip(Box<BufWriter<GzEncoder<File>>>),
}

impl Sink {
    fn new(file: File, options: &FileOptions) -> Sink {
        match is_gzip(options.path.as_ref()) {
            true => Sink::Gzip(BufWriter::new(GzEncoder::new(file, flate2::Compression::default())).into()),
            false => Sink::Plain(BufWriter::new(file)),
        }
    }

    fn write_all(&mut self, bytes: &[u8]) -> std::io::Result<()> {
        match self {
            Sink::Plain(out) => out.write_all(bytes),
            Sink::Gzip(out) => out.write_all(bytes),
        }
    }

    fn finish(self) -> std::io::Result<()> {
        match self {
            Sink::Plain(mut out) => out.flush(),
            Sink::Gzip(out) => out.into_inner()?.finish().map(drop),
        }
    }
}

struct CsvOutput {
    out: Sink,
    columns: Vec<(Column, Spelling)>,
    delimiter: u8,
    line_end: String,
    encoding: &'static Encoding,
    spreadsheet_safe: Option<bool>,
    rows: u64,
}

fn encoding(options: &FileOptions) -> Result<&'static Encoding> {
    let encoding = options.encoding.unwrap_or(UTF_8);
    if encoding.output_encoding() == encoding {
        Ok(encoding)
    } else {
        Err(Error::project(format!("downflow does not write {}", encoding.name())).hint("use UTF-8"))
    }
}

pub fn create(file: File, columns: &[Column], options: &FileOptions) -> Result<Box<dyn Writer>> {
    let delimiter =
        options.delimiter.unwrap_or(if FileOptions::extension(options.path.as_ref()) == "tsv" { b'\t' } else { b',' });
    let spelled = columns.iter().map(|column| (column.clone(), Spelling::of(options, &column.ty))).collect();
    let mut output = CsvOutput {
        out: Sink::new(file, options),
        columns: spelled,
        delimiter,
        line_end: "\n".into(),
        encoding: encoding(options)?,
        spreadsheet_safe: options.spreadsheet_safe,
        rows: 0,
    };
    output.out.write_all("\n".repeat(options.skip_rows.unwrap_or(0) as usize).as_bytes())?;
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
    let mut old = BufReader::new(earlier.unpacked()?);
    if let Some(new) = columns.get(sheet.names.len()) {
        return Err(Error::run(format!("{} has no column `{}`", earlier.shown, new.name))
            .hint("add it to the file, or append to another file"));
    }
    if Encoding::for_bom(old.fill_buf()?).is_some_and(|(encoding, _)| encoding != UTF_8) {
        return Err(Error::run(format!("{} is in UTF-16, which downflow does not write", earlier.shown))
            .hint("save it as UTF-8"));
    }
    let mut out = Sink::new(file, options);
    let mut ends_line = true;
    while let bytes @ [.., last] = old.fill_buf()? {
        ends_line = b"\r\n".contains(last);
        out.write_all(bytes)?;
        old.consume(old.buffer().len());
    }
    out.write_all(if ends_line { b"" } else { layout.line_end.as_bytes() })?;
    let spelled = |column: &Column| {
        let spelling = if survey.rows == 0 { Spelling::of(options, &column.ty) } else { survey.spelling(column)? };
        Ok((column.clone(), spelling))
    };
    let line_end = char::from(layout.delimiter).to_string().repeat(sheet.width - sheet.names.len()) + layout.line_end;
    let columns = columns.iter().map(spelled).collect::<Result<_>>()?;
    Ok(Box::new(CsvOutput {
        out,
        columns,
        delimiter: layout.delimiter,
        line_end,
        encoding: encoding(options)?,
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
            let (bytes, _, is_lossy) = self.encoding.encode(quoted.as_deref().unwrap_or(value));
            if is_lossy {
                let message = format!("{} cannot be written in {}", text::quoted(value), self.encoding.name());
                return Err(Error::run(message).hint("use the `encoding` utf-8"));
            }
            self.out.write_all(&bytes)?;
        }
        let is_last = position + 1 == self.columns.len();
        let ending = if is_last { self.line_end.as_bytes() } else { std::slice::from_ref(&self.delimiter) };
        Ok(self.out.write_all(ending)?)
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
