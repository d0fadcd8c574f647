//! A folder of files.

mod csv;
mod draft;
mod evidence;
mod fixed;
mod header;
mod json;
mod margins;
mod number;
mod options;
mod parquet;
pub mod paths;
mod record;
mod sheet;
mod spelling;
mod survey;
mod workbook;

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use indexmap::IndexMap;
use itertools::Itertools;

pub use draft::Draft;
pub use options::{FileOptions, Format};

use super::{Identity, Writer};
use crate::error::{Error, Fault, Result};
use crate::plan::catalog::{Name, Table, TableKind, TableName};
use crate::plan::{Node, Plan};
use crate::value::Column;
use crate::value::batch::Consumer;
use options::Located;
use survey::Survey;

type Surveyed = (Vec<Located>, Rc<Survey>);

pub struct Files {
    folder: PathBuf,
    tables: IndexMap<String, FileOptions>,
    /// For the tables that do not say.
    spreadsheet_safe: Option<bool>,
    /// Finding a text file's types reads all of it, so that is done once for each version of its files.
    surveys: RefCell<HashMap<String, Surveyed>>,
    /// The files of each `Table::version` that was described. A file that arrives later waits for the next plan.
    versions: RefCell<HashMap<String, Vec<Located>>>,
}

/// Another try plans anew, with the files as they are then.
fn check_unchanged(files: &[Located]) -> Result<()> {
    let changed = files.iter().find(|file| file.has_changed());
    changed.map_or(Ok(()), |file| Err(file.blame("it changed while the flow was reading it").blame(Fault::Transient)))
}

impl Files {
    pub fn new(folder: PathBuf, tables: IndexMap<String, FileOptions>, spreadsheet_safe: Option<bool>) -> Files {
        Files { folder, tables, spreadsheet_safe, surveys: RefCell::default(), versions: RefCell::default() }
    }

    pub fn identity(&self) -> Identity {
        // Each datastore has its own options, so no two are one place.
        let settings = format!("{} {:?} {:?}", self.folder.display(), self.tables, self.spreadsheet_safe);
        Identity::new("files", "").with_settings(settings)
    }

    /// The table's own name: one from `tables:`, or else a path.
    pub fn table_name(&self, name: &Name) -> TableName {
        TableName { schema: None, name: name.pick(self.tables.keys(), |name| name).pop().unwrap_or(&name.text).clone() }
    }

    fn options(&self, name: &TableName) -> FileOptions {
        let named = self.tables.get(&name.name).cloned();
        let options = named.unwrap_or_else(|| FileOptions { path: name.name.clone(), ..FileOptions::default() });
        FileOptions { spreadsheet_safe: options.spreadsheet_safe.or(self.spreadsheet_safe), ..options }
    }

    /// The absolute path, or pattern, that tells whether two tables are the same.
    pub fn location(&self, name: &TableName) -> String {
        super::real_path(&self.folder.join(self.options(name).path)).display().to_string()
    }

    fn file_names(&self) -> impl Iterator<Item = String> {
        let entries = self.folder.read_dir().into_iter().flatten().flatten();
        entries.map(|entry| entry.file_name().to_string_lossy().into_owned()).filter(|name| !name.starts_with('.'))
    }

    /// The names under `tables:`.
    pub fn named_tables(&self) -> Vec<String> {
        self.tables.keys().cloned().collect()
    }

    /// The file of that very name, or else those that the name matches as a pattern.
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
        found.into_iter().filter(|path| path.is_file() && !is_lock(path)).map(locate).collect()
    }

    fn survey(&self, name: &TableName, files: &[Located]) -> Result<Rc<Survey>> {
        if let Some((_, survey)) = self.surveys.borrow().get(&name.name).filter(|(surveyed, _)| surveyed == files) {
            return Ok(survey.clone());
        }
        let survey = Rc::new(Survey::of(files, &self.options(name))?);
        self.surveys.borrow_mut().insert(name.name.clone(), (files.to_vec(), survey.clone()));
        Ok(survey)
    }

    pub fn missing(&self, name: &TableName) -> Error {
        let error = Error::run(format!("no file matches {}", self.folder.join(self.options(name).path).display()));
        let known = self.named_tables().into_iter().chain(self.file_names().map(|name| format!("\"{name}\"")));
        error.suggest(&format!("\"{}\"", name.name), known.sorted())
    }

    /// Its row count is exact.
    pub fn describe(&self, name: &TableName) -> Result<Option<Table>> {
        let options = self.options(name);
        let files = self.locate(name)?;
        let Some(first) = files.first() else { return options.format_of(options.path.as_ref()).map(|_| None) };
        let (kind, described) = match options.format_of(&first.path)? {
            Format::Parquet => (TableKind::Stored, parquet::describe(&files)),
            _ => (
                TableKind::Untyped,
                self.survey(name, &files).and_then(|survey| Ok((survey.columns(&options)?, survey.rows))),
            ),
        };
        check_unchanged(&files)?;
        let (columns, rows) = described?;
        let version = self.remember(files);
        Ok(Some(Table { name: name.clone(), kind, columns, estimated_rows: Some(rows), version, ..Table::default() }))
    }

    /// Gives the version that stands for these files as they are.
    fn remember(&self, files: Vec<Located>) -> String {
        let mut hasher = DefaultHasher::new();
        files.iter().for_each(|file| (&file.shown, &file.version).hash(&mut hasher));
        let version = format!("{:016x}", hasher.finish());
        self.versions.borrow_mut().insert(version.clone(), files);
        version
    }

    /// The table and the columns that a plan asks for, if it only picks columns of one table.
    pub fn scanned(plan: &Plan) -> Option<(&Table, Vec<usize>)> {
        match &plan.node {
            Node::Scan { table, columns, .. } => Some((table, columns.clone())),
            Node::Project { input, exprs } => {
                let (table, columns) = Files::scanned(input)?;
                Some((
                    table,
                    exprs.iter().map(|expr| Some(columns[input.position(expr.column()?)?])).collect::<Option<_>>()?,
                ))
            }
            _ => None,
        }
    }

    pub fn read(&self, plan: &Plan, consumer: Consumer) -> Result<()> {
        let (table, positions) = Files::scanned(plan).ok_or_else(|| Error::internal("a file was asked to compute"))?;
        let options = self.options(&table.name);
        let columns = positions.iter().map(|position| table.columns[*position].clone()).collect_vec();
        let files = self.versions.borrow().get(&table.version).cloned().ok_or_else(|| self.missing(&table.name))?;
        check_unchanged(&files)?;
        let read = match options.format_of(&files[0].path)? {
            Format::Parquet => files.iter().try_for_each(|file| parquet::read(file, &columns, consumer)),
            _ => self.survey(&table.name, &files).and_then(|survey| survey.read(&options, &columns, consumer)),
        };
        // A change also explains whatever went wrong with the rows.
        check_unchanged(&files).and(read)
    }

    /// The one file that a target names.
    pub fn target_path(&self, name: &TableName) -> Result<PathBuf> {
        let options = self.options(name);
        let path = &options.path;
        paths::check_inside(path)?;
        if path.contains(['*', '?']) {
            return Err(Error::project(format!("`{path}` is a pattern, but a target is one file")));
        }
        match options.format_of(path.as_ref())? {
            _ if options.skip_footer > Some(0) => Err(Error::project(format!("{path}: a target cannot have a footer"))),
            Format::Csv | Format::Parquet => Ok(super::real_path(&self.folder.join(path))),
            _ => Err(Error::project(format!("{path}: downflow reads this format, but does not write it"))
                .hint("write CSV or Parquet; `spreadsheet_safe: true` suits CSV that is opened in Excel")),
        }
    }

    /// Whether a target's file is there. Its name is never a pattern, even with brackets in it.
    pub fn has_target(&self, name: &TableName) -> Result<bool> {
        Ok(draft::existing(&self.target_path(name)?)?.is_some())
    }

    /// Waits until no other run writes in the file's folder. The lock lasts as long as what is returned.
    pub fn lock(folder: &Path) -> Result<File> {
        let locked = std::fs::create_dir_all(folder)
            .and_then(|()| File::open(folder))
            .and_then(|folder| folder.lock().map(|()| folder));
        locked.map_err(|error| Error::run(format!("{}: {error}", folder.display())))
    }

    /// Starts a new version of a file. With `append`, it starts with the rows that the file has, whose columns are `columns`.
    pub fn draft(&self, name: &TableName, columns: &[Column], append: bool) -> Result<(Draft, Box<dyn Writer>)> {
        let options = self.options(name);
        let draft = Draft::create(self.target_path(name)?)?;
        let out = draft.output()?;
        let earlier = if append && self.has_target(name)? { self.locate(name)?.pop() } else { None };
        let writer = match (options.format_of(options.path.as_ref())?, earlier) {
            (Format::Parquet, earlier) => parquet::writer(out, columns, earlier.as_ref())?,
            (_, None) => csv::create(out, columns, &options)?,
            (_, Some(earlier)) => {
                csv::extend(out, &earlier, &*self.survey(name, std::slice::from_ref(&earlier))?, columns, &options)?
            }
        };
        Ok((draft, writer))
    }
}
