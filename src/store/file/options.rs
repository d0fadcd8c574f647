//! What a project says of a table's files, and what their names say.

use std::path::Path;

use indexmap::IndexMap;

use crate::error::{Error, Result};
use crate::plan::catalog::Name;
use crate::value::Type;

/// How to read and write one table's files. An option that is not set is detected from the file.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FileOptions {
    pub path: String,
    pub format: Option<Format>,
    pub delimiter: Option<u8>,
    /// Whether a quote in a quoted field has a backslash before it, and is not doubled.
    pub escapes_with_backslash: bool,
    pub decimal: Option<char>,
    pub date_format: Option<String>,
    pub encoding: Option<&'static encoding_rs::Encoding>,
    pub skip_rows: Option<u64>,
    pub skip_footer: Option<Footer>,
    /// With `false`, the first row is data, and `columns` names the fields in their order.
    pub has_header: Option<bool>,
    /// Texts that stand for NULL.
    pub null_if: Vec<String>,
    pub columns: IndexMap<String, Type>,
    pub sheet: Option<String>,
    /// The width of each column of a fixed-width file, in characters.
    pub widths: IndexMap<String, usize>,
    /// Whether to escape text that looks like a formula. If this is not set, such text fails the load.
    pub spreadsheet_safe: Option<bool>,
    /// Whether a workbook's subtotals are left out. If this is not set, one fails the load.
    pub skips_subtotals: Option<bool>,
    /// The keys that lead to the array of rows in a JSON document.
    pub records: Vec<String>,
    /// Whether the members of a nested JSON object become columns.
    pub flattens: bool,
    /// The name of a last column that holds each row's file.
    pub file_column: Option<String>,
    /// Whether the flows that read the table do nothing while it has no file.
    pub skips_if_none: bool,
    /// The folder that loaded files move to.
    pub archive: Option<String>,
    /// Whether a loaded file that has changed replaces its own rows.
    pub replaces_resent: bool,
    pub bad_rows: Option<BadRows>,
}

/// What is left out at the end of each file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Footer {
    Rows(usize),
    /// The last row, if it looks like a total.
    Total,
}

/// Where the lines that cannot be read are set aside, and how many may be.
#[derive(Clone, Debug, PartialEq)]
pub struct BadRows {
    pub path: String,
    pub limit: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Csv,
    Parquet,
    Workbook,
    JsonLines,
    /// An array of objects. A file of this name that holds JSON Lines is read too.
    Json,
    FixedWidth,
}

impl Format {
    pub fn is_json(self) -> bool {
        matches!(self, Format::JsonLines | Format::Json)
    }
}

fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

pub fn is_gzip(path: &Path) -> bool {
    extension(path) == "gz"
}

impl FileOptions {
    /// Whether `columns` gives this column's type.
    pub fn declares(&self, column: &str) -> bool {
        self.columns.iter().any(|(name, _)| Name::loose(name).matches(column))
    }

    pub fn is_pattern(&self) -> bool {
        self.path.contains(['*', '?', '['])
    }

    /// Returns the format, unless it depends on which files a pattern finds.
    pub fn known_format(&self) -> Option<Format> {
        let extension = FileOptions::extension(self.path.as_ref());
        let is_open = extension.contains(['*', '?', '[', '$']) || extension.is_empty() && self.is_pattern();
        self.format_of(self.path.as_ref()).ok().filter(|_| !is_open || self.format.is_some() || !self.widths.is_empty())
    }

    pub(super) fn is_headless(&self) -> bool {
        self.has_header == Some(false)
    }

    pub(super) fn escapes_formulas(&self) -> bool {
        self.spreadsheet_safe == Some(true)
    }

    /// Returns the file's extension in lower case, ignoring a final `.gz`.
    pub(super) fn extension(path: &Path) -> String {
        extension(&if is_gzip(path) { path.with_extension("") } else { path.into() })
    }

    pub(super) fn format_of(&self, path: &Path) -> Result<Format> {
        let name = path.file_name().unwrap_or_default().display();
        let refusal =
            |what: &str, hint: &str| Err(Error::project(format!("{name}: downflow does not take {what}")).hint(hint));
        let format = match (self.format, FileOptions::extension(path).as_str()) {
            (Some(format), _) => format,
            _ if !self.widths.is_empty() => Format::FixedWidth,
            (_, "parquet" | "pq") => Format::Parquet,
            (_, "xlsx" | "xlsm") => Format::Workbook,
            (_, "jsonl" | "ndjson") => Format::JsonLines,
            (_, "json") => Format::Json,
            (_, other @ ("xls" | "xlsb" | "ods")) => {
                let hint = "save it as .xlsx; if it is really text, set `format: csv`";
                return refusal(&format!(".{other} files"), hint);
            }
            (_, other @ ("zip" | "zst" | "bz2" | "xz" | "7z" | "tar" | "tgz" | "xml")) => {
                return refusal(&format!(".{other} files"), "use CSV, plain or with gzip, or Parquet");
            }
            _ => Format::Csv,
        };
        match format {
            Format::Parquet | Format::Workbook if is_gzip(path) => refusal("gzip around this format", "unpack it"),
            format => Ok(format),
        }
    }
}
