//! A folder of files.

mod csv;
mod decoder;
mod draft;
mod evidence;
mod fixed;
mod folders;
mod header;
mod json;
mod margins;
mod number;
mod options;
mod parquet;
pub mod paths;
mod reading;
mod record;
mod sheet;
mod spelling;
mod survey;
mod workbook;
mod writing;

use std::cell::RefCell;
use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use indexmap::IndexMap;
use itertools::Itertools;

pub use draft::Draft;
pub use options::{FileOptions, Format};
pub use writing::lock_folder;

use super::read_ahead::read_ahead;
use super::{FileWriter, Identity, PlanReader, Source};
use crate::error::{Error, Fault, Result};
use crate::plan::Plan;
use crate::plan::catalog::{self, Name, Table, TableKind, TableName};
use crate::sql::{Declined, Rendered};
use crate::value::Column;
use crate::value::batch::Consumer;
use options::Located;
use reading::FileReader;
use survey::{Depth, Survey};

type Surveyed = (Vec<Located>, Rc<Survey>);

/// The files of a table as it was described.
#[derive(Clone)]
struct FileList {
    files: Vec<Located>,
    /// The names of the columns that their folders give.
    from_folders: Vec<String>,
}

pub struct Files {
    folder: PathBuf,
    tables: IndexMap<String, FileOptions>,
    /// The setting for the tables whose own options do not give one.
    spreadsheet_safe: Option<bool>,
    /// Finding a text file's types may read all of it, so that is done once for each version of its files.
    surveys: RefCell<HashMap<String, Surveyed>>,
    /// The files of each `Table::version` that was described. A file that arrives later waits for the next plan.
    versions: RefCell<HashMap<String, FileList>>,
}

/// Fails if a file has changed. The error is transient, since another try plans anew with the files as they are then.
fn check_unchanged(files: &[Located]) -> Result<()> {
    let changed = files.iter().find(|file| file.has_changed());
    changed.map_or(Ok(()), |file| Err(file.blame("it changed while the flow was reading it").blame(Fault::Transient)))
}

impl Files {
    pub fn new(folder: PathBuf, tables: IndexMap<String, FileOptions>, spreadsheet_safe: Option<bool>) -> Files {
        Files { folder, tables, spreadsheet_safe, surveys: RefCell::default(), versions: RefCell::default() }
    }

    fn options(&self, name: &TableName) -> FileOptions {
        let named = self.tables.get(&name.name).cloned();
        let options = named.unwrap_or_else(|| FileOptions { path: name.name.clone(), ..FileOptions::default() });
        FileOptions { spreadsheet_safe: options.spreadsheet_safe.or(self.spreadsheet_safe), ..options }
    }

    fn file_names(&self) -> impl Iterator<Item = String> {
        let entries = self.folder.read_dir().into_iter().flatten().flatten();
        entries.map(|entry| entry.file_name().to_string_lossy().into_owned()).filter(|name| !name.starts_with('.'))
    }

    /// Returns the file of exactly that name, or else the files that the name matches as a pattern.
    fn locate(&self, name: &TableName) -> Result<Vec<Located>> {
        let wanted = self.options(name).path;
        // Only `downflow.yaml`, which names the folder itself, may point past it.
        if !self.tables.contains_key(&name.name) {
            paths::check_inside(&wanted)?;
        }
        let plain = self.folder.join(&wanted);
        if plain.is_file() {
            return Ok(vec![Located::new(plain, wanted)?]);
        }
        let pattern = Path::new(&glob::Pattern::escape(&self.folder.to_string_lossy())).join(&wanted);
        let matching = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
        let found = glob::glob_with(&pattern.to_string_lossy(), matching)
            .map_err(|error| Error::project(format!("{wanted}: {error}")))?;
        let found: Vec<PathBuf> =
            found.try_collect().map_err(|error: glob::GlobError| Error::run(error.to_string()))?;
        let locate = |path: PathBuf| {
            let without_dot = self.folder.strip_prefix(".").unwrap_or(&self.folder);
            let inside = path.strip_prefix(&self.folder).or(path.strip_prefix(without_dot));
            let shown = inside.unwrap_or(&path).display().to_string();
            Located::new(path, shown)
        };
        // Excel keeps such a file beside a workbook that is open.
        let is_lock = |path: &Path| path.file_name().is_some_and(|name| name.to_string_lossy().starts_with("~$"));
        found
            .into_iter()
            .filter(|path| path.is_file() && !is_lock(path) && !folders::is_bookkeeping(path))
            .map(locate)
            .collect()
    }

    fn survey(&self, name: &TableName, files: &[Located], depth: Depth) -> Result<Rc<Survey>> {
        let will_do =
            |(surveyed, survey): &&Surveyed| surveyed == files && (depth == Depth::AsNeeded || survey.is_whole());
        if let Some((_, survey)) = self.surveys.borrow().get(&name.name).filter(will_do) {
            return Ok(survey.clone());
        }
        let survey = Rc::new(Survey::of(files, &self.options(name), depth)?);
        self.surveys.borrow_mut().insert(name.name.clone(), (files.to_vec(), survey.clone()));
        Ok(survey)
    }

    fn no_match(&self, name: &TableName) -> Error {
        let error = Error::run(format!("no file matches {}", self.folder.join(self.options(name).path).display()))
            .without_values();
        let known = self.tables.keys().cloned().chain(self.file_names().map(|name| format!("\"{name}\"")));
        // A name under `tables` is right as it is written, and only its files are missing.
        if self.tables.contains_key(&name.name) {
            error
        } else {
            error.suggest(&format!("\"{}\"", name.name), known.sorted())
        }
    }

    /// Keeps the list of files, and returns the version that stands for them as they are now.
    fn remember(&self, list: FileList) -> String {
        let mut hasher = DefaultHasher::new();
        list.files.iter().for_each(|file| (&file.shown, &file.version).hash(&mut hasher));
        let version = format!("{:016x}", hasher.finish());
        self.versions.borrow_mut().insert(version.clone(), list);
        version
    }
}

impl PlanReader for Files {
    fn read(&self, plan: &Plan, consumer: Consumer) -> Result<()> {
        let (table, positions) = plan.picked_columns().ok_or_else(|| Error::internal("a file was asked to compute"))?;
        let options = self.options(&table.name);
        let columns = positions.iter().map(|position| table.columns[*position].clone()).collect_vec();
        let list = self.versions.borrow().get(&table.version).cloned().ok_or_else(|| self.no_match(&table.name))?;
        let FileList { files, from_folders } = list;
        check_unchanged(&files)?;
        let mut own = columns.iter().filter(|column| !from_folders.contains(&column.name)).cloned().collect_vec();
        // Rows can be counted only by reading some column.
        if own.is_empty() {
            own.extend(table.columns.first().cloned());
        }
        let mut consume = |file: &Located, batch| match from_folders.is_empty() {
            true => consumer(batch),
            false => consumer(folders::complete(&batch, file, &columns, &from_folders)?),
        };
        let read = match options.format_of(&files[0].path)? {
            Format::Parquet => {
                files.iter().try_for_each(|file| parquet::read(file, &own, &mut |batch| consume(file, batch)))
            }
            _ => self.survey(&table.name, &files, Depth::AsNeeded).and_then(|survey| {
                survey.warn_of_doubtful_header(&own);
                survey.files.iter().try_for_each(|surveyed| {
                    let reader = FileReader::new(&survey, surveyed, &own, &options)?;
                    read_ahead(|consumer| reader.read(consumer), &mut |batch| consume(&surveyed.file, batch))
                })
            }),
        };
        // A change also explains whatever went wrong with the rows.
        check_unchanged(&files).and(read)
    }
}

impl Source for Files {
    fn identity(&self) -> Identity {
        // Each datastore has its own options, so no two are one place.
        let settings = format!("{} {:?} {:?}", self.folder.display(), self.tables, self.spreadsheet_safe);
        Identity::new("files", "").with_settings(settings)
    }

    fn description(&self) -> &'static str {
        "a folder of files"
    }

    /// A name is a key of `tables:`, or else a path. In `files.orders.csv`, what looks like a schema is part of it.
    fn table_name(&self, path: &catalog::Path) -> Option<TableName> {
        let text = path.schema.iter().chain([&path.name]).map(|part| &part.text).join(".");
        let name = Name { text, ..path.name.clone() };
        let known = name.pick(self.tables.keys(), |name| name).pop();
        Some(TableName { schema: None, name: known.unwrap_or(&name.text).clone() })
    }

    /// The location is an absolute path or pattern.
    fn location(&self, name: &TableName) -> String {
        super::real_path(&self.folder.join(self.options(name).path)).display().to_string()
    }

    fn named_tables(&self) -> Option<Vec<String>> {
        Some(self.tables.keys().cloned().collect())
    }

    fn describe(&self, name: &TableName) -> Result<Option<Table>> {
        let options = self.options(name);
        let files = self.locate(name)?;
        let Some(first) = files.first() else { return options.format_of(options.path.as_ref()).map(|_| None) };
        // A file that is named by itself may be a target, which has only its own columns.
        let is_pattern = first.shown != options.path;
        let mut from_folders = if is_pattern { folders::columns(&files, &options)? } else { vec![] };
        let surveyed = || {
            self.survey(name, &files, Depth::AsNeeded)
                .and_then(|survey| Ok((survey.columns(&options, &from_folders)?, survey.rows)))
        };
        let (kind, described) = match options.format_of(&first.path)? {
            Format::Parquet => (TableKind::Stored, parquet::describe(&files)),
            _ => (TableKind::Untyped, surveyed()),
        };
        check_unchanged(&files)?;
        let (mut columns, rows): (Vec<Column>, _) = described?;
        from_folders.retain(|given| columns.iter().all(|own| !Name::loose(&own.name).matches(&given.name)));
        let version = self.remember(FileList {
            files,
            from_folders: from_folders.iter().map(|column| column.name.clone()).collect(),
        });
        columns.extend(from_folders);
        Ok(Some(Table { name: name.clone(), kind, columns, estimated_rows: Some(rows), version, ..Table::default() }))
    }

    fn missing(&self, _path: &catalog::Path, name: &TableName) -> Option<Error> {
        Some(self.no_match(name))
    }

    fn request(&self, datastore: &str, plan: &Plan) -> Rendered<Option<String>> {
        plan.picked_columns().map(|_| None).ok_or_else(|| {
            Declined::new(format!("`{datastore}` is a folder of files, which computes nothing"))
                .hint("give the step that reads the file `stage: DATASTORE`, and that database does the rest")
        })
    }

    fn computes(&self) -> bool {
        false
    }

    fn file_writer(&self) -> Option<&dyn FileWriter> {
        Some(self)
    }
}
