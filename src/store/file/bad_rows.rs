//! The lines that a table's `bad_rows` sets aside, and the file that lists them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::record::{Record, RecordSource};
use super::remote::server::Replaces;
use super::{Draft, FileOptions, Files, Located, csv};
use crate::error::{Error, Result};
use crate::plan::catalog::TableName;
use crate::value::batch::BatchBuilder;
use crate::value::{Column, Type};

const COLUMNS: [&str; 4] = ["file", "line", "reason", "text"];

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct BadRow {
    pub file: String,
    line: u64,
    reason: String,
    text: String,
}

impl BadRow {
    pub fn new(file: &Located, record: &Record, fault: &Error) -> BadRow {
        let reason = fault.problems().iter().map(|problem| &problem.message).join("; ");
        BadRow { file: file.shown.clone(), line: record.line, reason, text: record.as_written().into() }
    }

    fn is_about(&self, column: &str) -> bool {
        self.reason.starts_with(&Error::run("").in_column(column).problems()[0].message)
    }
}

/// What one reading of a table has set aside.
pub struct SetAside {
    /// The table's `bad_rows`.
    pub path: String,
    pub files: Vec<String>,
    /// The columns that were not looked at, so that what another flow has found in them still stands.
    pub unchecked: Vec<String>,
    pub rows: Vec<BadRow>,
}

impl SetAside {
    fn outdates(&self, earlier: &BadRow) -> bool {
        self.files.iter().any(|file| as_text(file) == earlier.file)
            && !self.unchecked.iter().any(|column| earlier.is_about(column))
    }
}

/// Turns the fault of the first line past the limit into the error of the load.
pub fn too_many(fault: Error, limit: usize) -> Error {
    fault
        .context(format!("more than {limit} lines cannot be read, which is the table's `max_bad_rows`"))
        .hint("correct the file, or raise `max_bad_rows`")
}

/// People open this list in a spreadsheet, and a bad line must not stop the load. So a formula is always escaped.
fn as_text(text: &str) -> String {
    csv::guarded(text.into(), None).map_or_else(|_| format!("'{text}"), Into::into)
}

/// Reads the list as an earlier run has left it. Any other file of that name must not be overwritten.
fn read_list(file: &Located) -> Result<Vec<BadRow>> {
    let options = FileOptions::default();
    let mut records = csv::Records::new(file.text(&options)?.0, b',', 1, &options);
    let mut record = Record::default();
    let foreign = || file.blame("this is not a list of bad rows").hint("move it away, or give `bad_rows` another name");
    if records.advance(&mut record)? && !record.trimmed().eq(COLUMNS) {
        return Err(foreign());
    }
    let mut rows = Vec::new();
    while records.advance(&mut record)? {
        let [file, line, reason, text] =
            [0, 1, 2, 3].map(|position| record.cell(position).map_or("", |(text, _)| text).to_owned());
        rows.push(BadRow { file, line: line.parse().map_err(|_| foreign())?, reason, text });
    }
    Ok(rows)
}

fn write_list(mut draft: Draft, shown: &str, rows: &[BadRow]) -> Result<()> {
    let columns = COLUMNS.map(|name| Column::new(name, Type::TEXT));
    let options = FileOptions {
        path: shown.into(),
        delimiter: Some(b','),
        spreadsheet_safe: Some(false),
        ..FileOptions::default()
    };
    let mut writer = csv::create(draft.output()?, &columns, &options)?;
    let mut write = |batch| writer.write(&batch);
    let mut builder = BatchBuilder::new(&columns, &mut write);
    for BadRow { file, line, reason, text } in rows {
        builder.push_row(&[
            file.as_str().into(),
            line.to_string().into(),
            reason.as_str().into(),
            text.as_str().into(),
        ])?;
    }
    builder.flush()?;
    writer.finish()?;
    draft.save()?;
    draft.commit()
}

impl Files {
    /// Returns the folder of the table's list of bad rows. A flow must hold its lock to save them.
    pub fn bad_rows_folder(&self, name: &TableName) -> Option<PathBuf> {
        self.folder.real_path_of(&self.options(name).bad_rows?.path).parent().map(Path::to_owned)
    }

    /// Lists what has been set aside, in place of what earlier runs have found in the same files.
    /// Returns the number of such lines for each list.
    pub fn save_bad_rows(&self) -> Result<BTreeMap<String, usize>> {
        let mut counts = BTreeMap::new();
        for (shown, readings) in self.set_aside.take().into_iter().into_group_map_by(|reading| reading.path.clone()) {
            let list = self.folder.replaced_file(&shown)?;
            let found = readings
                .iter()
                .flat_map(|reading| &reading.rows)
                .sorted()
                .dedup_by(|one, other| (&one.file, one.line) == (&other.file, other.line));
            let escaped = |row: &BadRow| BadRow { file: as_text(&row.file), text: as_text(&row.text), ..row.clone() };
            let found = found.map(escaped).collect_vec();
            let earlier = list.as_ref().map(|list| read_list(list).map_err(|error| list.explain(error)));
            let earlier = earlier.transpose()?.unwrap_or_default();
            let kept = earlier.iter().filter(|row| !readings.iter().any(|reading| reading.outdates(row)));
            let rows = kept.chain(&found).cloned().sorted().dedup().collect_vec();
            if rows != earlier {
                let draft = self.folder.draft(&shown, Replaces::only(list.map(|list| list.version)))?;
                write_list(draft, &shown, &rows)?;
            }
            counts.extend((!found.is_empty()).then_some((shown, found.len())));
        }
        Ok(counts)
    }
}
