//! An entry under a folder's `tables:`.

use super::yaml::{Content, YamlNode, each};
use crate::error::Result;
use crate::plan::bind;
use crate::store::file::{BadRows, FileOptions, Footer, Format, paths};

const FORMATS: [(&str, Format); 5] = [
    ("csv", Format::Csv),
    ("parquet", Format::Parquet),
    ("xlsx", Format::Workbook),
    ("jsonl", Format::JsonLines),
    ("json", Format::Json),
];

const USUAL_MAX_BAD_ROWS: usize = 100;
/// The bad rows of a load are held in memory.
const GREATEST_MAX_BAD_ROWS: usize = 1_000_000;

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
        "subtotals",
        "records",
        "flatten",
        "file_column",
        "if_none",
        "archive",
        "resent",
        "bad_rows",
        "max_bad_rows",
    ]);
    let path = fields.required("path", YamlNode::string);
    let limit = fields.optional("max_bad_rows", |limit| match limit.text()?.parse() {
        _ if node.get("bad_rows").is_none() => {
            Err(limit.mistake("`max_bad_rows` needs `bad_rows`, the file that such lines go to"))
        }
        Ok(count @ ..=GREATEST_MAX_BAD_ROWS) => Ok(count),
        _ => Err(limit.mistake("expected a number of lines, up to 1000000")),
    });
    let options = FileOptions {
        path: path.clone().unwrap_or_default(),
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
        skip_footer: fields.optional("skip_footer", |node| match node.text()?.starts_with(char::is_alphabetic) {
            true => node.choice("footer", &[("total", Footer::Total)]),
            false => Ok(Footer::Rows(row_count(node)?.into())),
        }),
        skips_subtotals: fields.optional("subtotals", |node| node.choice("choice", &[("skip", true), ("keep", false)])),
        records: fields.or_default("records", record_path),
        flattens: fields.or_default("flatten", YamlNode::flag),
        file_column: fields.optional("file_column", |node| super::flow::name(node).map(|name| name.text)),
        skips_if_none: fields.or_default("if_none", |node| node.choice("choice", &[("fail", false), ("skip", true)])),
        archive: fields.optional("archive", inner_path),
        replaces_resent: fields.or_default("resent", |resent| {
            match resent.choice("choice", &[("fail", false), ("replace", true)])? {
                true if node.get("file_column").is_none() => {
                    Err(resent.mistake("`resent: replace` needs a `file_column`, by which a file's rows are found"))
                }
                replaces => Ok(replaces),
            }
        }),
        bad_rows: fields.optional("bad_rows", |node| match inner_path(node)? {
            list if list == path.as_deref().unwrap_or("") || list.ends_with('/') => {
                Err(node.mistake("`bad_rows` names a file of its own, such as rejected.csv"))
            }
            list => Ok(BadRows { path: list, limit: limit.unwrap_or(USUAL_MAX_BAD_ROWS) }),
        }),
        columns: fields.or_default("columns", |node| node.named(|ty| bind::named_type(&ty.sql()?))),
    };
    if let Some(format) = options.known_format() {
        let only_for = [
            ("records", format.is_json(), "JSON"),
            ("flatten", format.is_json(), "JSON"),
            ("subtotals", format == Format::Workbook, "a workbook"),
            ("bad_rows", format != Format::Parquet, "a file of lines or rows of text, unlike Parquet,"),
        ];
        for (key, _, what) in only_for.into_iter().filter(|(_, applies, _)| !applies) {
            fields.mistakes.extend(node.get(key).map(|node| node.mistake(format!("only {what} takes `{key}`"))));
        }
    }
    fields.finish(path.map(|_| options))
}

/// Reads the name of a file or folder that downflow writes to.
fn inner_path(node: &YamlNode) -> Result<String> {
    let path = node.text()?;
    if paths::leads_out(path) || path.trim_matches(['.', '/']).is_empty() || path.contains(['*', '?']) {
        return Err(node.mistake("expected one name within the datastore's folder"));
    }
    Ok(path.into())
}

/// Reads `data.items`, or a list of keys that may hold dots.
fn record_path(node: &YamlNode) -> Result<Vec<String>> {
    let keys = match &node.content {
        Content::List(keys) => each(keys, YamlNode::string)?,
        _ => node.text()?.split('.').map(Into::into).collect(),
    };
    match keys.is_empty() || keys.iter().any(String::is_empty) {
        true => Err(node.mistake("expected the keys that lead to the array, such as data.items")),
        false => Ok(keys),
    }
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
