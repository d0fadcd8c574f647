//! An entry under a folder's `tables:`.

use super::yaml::{Content, YamlNode, each};
use crate::error::Result;
use crate::plan::bind;
use crate::store::file::{FileOptions, Format};

const FORMATS: [(&str, Format); 4] =
    [("csv", Format::Csv), ("parquet", Format::Parquet), ("xlsx", Format::Workbook), ("jsonl", Format::JsonLines)];

pub fn read(node: &YamlNode) -> Result<FileOptions> {
    if !node.is_map() {
        return Ok(FileOptions { path: node.string()?, ..FileOptions::default() });
    }
    let mut fields = node.fields(&[
        "path",
        "format",
        "delimiter",
        "escape",
        "decimal",
        "date_format",
        "encoding",
        "skip_rows",
        "skip_footer",
        "header",
        "null_if",
        "columns",
        "sheet",
        "widths",
        "spreadsheet_safe",
    ]);
    let path = fields.required("path", YamlNode::string);
    let options = FileOptions {
        path: String::new(),
        format: fields.optional("format", |format| match node.get("widths") {
            Some(_) => Err(format.mistake("a file with `widths` has no other format")),
            None => format.choice("format", &FORMATS),
        }),
        has_header: fields.optional("header", |header| match header.flag()? {
            false if node.get("columns").or(node.get("widths")).is_none() => {
                Err(header.mistake("without a header, `columns` must name every column, in order"))
            }
            has_header => Ok(has_header),
        }),
        null_if: fields.or_default("null_if", null_texts),
        sheet: fields.optional("sheet", YamlNode::string),
        widths: fields.or_default("widths", |node| node.named(width)),
        spreadsheet_safe: fields.optional("spreadsheet_safe", YamlNode::flag),
        delimiter: fields.optional("delimiter", |node| match node.text()?.as_bytes() {
            b"\\t" | b"tab" => Ok(b'\t'),
            [only] if !b"\"\r\n".contains(only) => Ok(*only),
            _ => Err(node.mistake("a delimiter is one ASCII character, or `tab`")),
        }),
        escapes_with_backslash: fields
            .or_default("escape", |node| node.choice("escape", &[("double", false), ("backslash", true)])),
        decimal: fields.optional("decimal", |node| node.choice("decimal mark", &[(".", '.'), (",", ',')])),
        date_format: fields.optional("date_format", date_format),
        encoding: fields.optional("encoding", |node| {
            let label = node.text()?.to_lowercase().replace('_', "-").replace("latin-1", "latin1").replace("-sig", "");
            encoding_rs::Encoding::for_label(label.as_bytes()).ok_or_else(|| {
                node.mistake("unknown encoding").hint("use a name such as utf-8, windows-1252 or utf-16le")
            })
        }),
        skip_rows: fields.optional("skip_rows", row_count).map(u64::from),
        skip_footer: fields.optional("skip_footer", row_count).map(usize::from),
        columns: fields.or_default("columns", |node| node.named(|ty| bind::named_type(&ty.sql()?))),
    };
    fields.finish(path.map(|path| FileOptions { path, ..options }))
}

fn date_format(node: &YamlNode) -> Result<String> {
    match chrono::format::StrftimeItems::new(node.text()?).parse() {
        Ok(_) if node.text()?.contains('%') => node.string(),
        _ => Err(node.mistake("this is not a date format").hint("write it as for strftime, such as \"%d.%m.%Y\"")),
    }
}

fn row_count(node: &YamlNode) -> Result<u16> {
    node.text()?.parse().map_err(|_| node.mistake("expected a number of lines"))
}

fn width(node: &YamlNode) -> Result<usize> {
    let width = node.text()?.parse::<u16>().ok().filter(|width| *width > 0);
    width.map(usize::from).ok_or_else(|| node.mistake("expected a number of characters"))
}

/// YAML takes a bare `NULL` for no value, but here it means that word.
fn null_texts(node: &YamlNode) -> Result<Vec<String>> {
    let items = if let Content::List(items) = &node.content { items } else { std::slice::from_ref(node) };
    each(items, |item| match item.content {
        Content::Null => Ok(item.span.file.text[item.span.range.clone()].into()),
        _ => item.string(),
    })
}
