//! A folder of files.

mod arrivals;
mod bad_rows;
mod csv;
mod current_rows;
mod decoder;
mod draft;
mod evidence;
mod fixed;
mod folder;
mod folders;
mod header;
mod json;
mod listing;
mod located;
mod margins;
mod number;
mod options;
pub(super) mod parquet;
pub mod paths;
mod reading;
mod record;
pub(super) mod remote;
mod sheet;
mod spelling;
mod survey;
mod text_output;
mod workbook;
mod writing;

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::rc::Rc;
use std::sync::Arc;

use indexmap::IndexMap;
use itertools::Itertools;

pub use current_rows::{CurrentRows, Seen};
pub use draft::Draft;
pub use located::{FileVersion, Located, check_unchanged};
pub use options::{BadRows, FileOptions, Footer, Format};
pub use writing::lock_folder;

use super::engine::Input;
use super::read_ahead::read_ahead;
use super::{FileWriter, Identity, PlanReader, Source};
use crate::error::{Error, Result};
use crate::plan::Plan;
use crate::plan::catalog::{self, Name, Table, TableKind, TableName};
use crate::sql::{Declined, Rendered};
use crate::value::batch::Consumer;
use crate::value::{Column, Type};
use bad_rows::SetAside;
use folder::Folder;
use reading::FileReader;
use remote::{RemoteFile, fetched_ahead};
use survey::{Depth, Survey};

/// Takes each batch of rows, with the file that it is from.
type FileConsumer<'a> = &'a mut dyn FnMut(&Located, arrow::array::RecordBatch) -> Result<()>;
type Surveyed = (Vec<Located>, Rc<Survey>);

/// The files of a table as it was described.
#[derive(Clone)]
struct FileList {
    /// The files to read, which may be fewer than those that gave the table its columns.
    files: Vec<Located>,
    /// The names of the columns that their paths give.
    from_folders: Vec<String>,
    /// Parquet files need none.
    survey: Option<Rc<Survey>>,
    gaps: Vec<Gap>,
}

/// A column that one file of a pattern lacks, and another has.
#[derive(Clone)]
struct Gap {
    column: String,
    file: String,
    other: String,
}

pub struct Files {
    folder: Folder,
    tables: IndexMap<String, FileOptions>,
    /// The setting for the tables whose own options do not give one.
    spreadsheet_safe: Option<bool>,
    /// Finding a text file's types may read all of it, so that is done once for each version of its files.
    surveys: RefCell<HashMap<String, Surveyed>>,
    /// The files of each `Table::version` that was described. A file that arrives later waits for the next plan.
    versions: RefCell<HashMap<String, FileList>>,
    /// The values of the variables in files' names.
    variables: RefCell<HashMap<String, String>>,
    set_aside: RefCell<Vec<SetAside>>,
    /// The version that each target's file had when its load was planned, if it was there.
    planned: RefCell<HashMap<String, Option<FileVersion>>>,
}

impl Files {
    pub fn open(settings: &super::Settings) -> Result<Files> {
        Ok(Files {
            folder: Folder::open(settings)?,
            tables: settings.files.clone(),
            spreadsheet_safe: settings.spreadsheet_safe,
            surveys: RefCell::default(),
            versions: RefCell::default(),
            variables: RefCell::default(),
            set_aside: RefCell::default(),
            planned: RefCell::default(),
        })
    }

    /// Whether the two datastores may have a file in common.
    pub fn may_overlap(&self, other: &Files) -> bool {
        match (&self.folder, &other.folder) {
            (Folder::Local(_), Folder::Local(_)) => true,
            (Folder::Remote(one), Folder::Remote(other)) => one.is_on_server_of(other),
            _ => false,
        }
    }

    pub fn is_remote(&self) -> bool {
        matches!(self.folder, Folder::Remote(_))
    }

    /// Drops what earlier reading has left: the lines set aside, and what is known of files that may change unseen.
    pub fn start_flow(&self) {
        self.set_aside.take();
        if matches!(&self.folder, Folder::Remote(folder) if folder.forget_doubtful_copies()) {
            self.surveys.take();
        }
    }

    /// Returns the table's file or pattern as the project spells it, with any variables.
    pub fn written_path<'n>(&'n self, name: &'n TableName) -> &'n str {
        self.tables.get(&name.name).map_or(&name.name, |options| &options.path)
    }

    /// Sets what `$name` stands for in files' names. Without a value, it stays as it is written.
    pub fn set_variable(&self, name: &str, value: Option<String>) -> Result<()> {
        self.variables.borrow_mut().remove(name);
        if let Some(value) = value {
            paths::check_variable(name, &value)?;
            self.variables.borrow_mut().insert(name.into(), value);
        }
        Ok(())
    }

    pub fn options(&self, name: &TableName) -> FileOptions {
        let mut path = self.written_path(name).to_owned();
        let variables = self.variables.borrow();
        let names = variables.keys().map(String::as_str).collect_vec();
        for (range, name) in paths::variables_in(&path, &names).into_iter().rev() {
            path.replace_range(range, &variables[name]);
        }
        let options = FileOptions { path, ..self.tables.get(&name.name).cloned().unwrap_or_default() };
        // No other format is taken for formulas.
        let is_csv = options.known_format().is_none_or(|format| format == Format::Csv);
        FileOptions {
            spreadsheet_safe: options.spreadsheet_safe.or(self.spreadsheet_safe.filter(|_| is_csv)),
            ..options
        }
    }

    /// Lists a table's files. A pattern takes neither its own archive nor a list of bad rows.
    pub fn locate(&self, name: &TableName) -> Result<Vec<Located>> {
        self.locate_by(name, self.options(name))
    }

    /// Lists the files that the table would have for any values of these variables.
    pub fn locate_for_any(&self, name: &TableName, variables: &[&str]) -> Result<Vec<Located>> {
        let path = paths::with_wildcards(self.written_path(name), variables);
        self.locate_by(name, FileOptions { path, ..self.options(name) })
    }

    fn locate_by(&self, name: &TableName, options: FileOptions) -> Result<Vec<Located>> {
        // Only `downflow.yaml`, which names the folder itself, may point past it.
        if !self.tables.contains_key(&name.name) {
            paths::check_inside(&options.path)?;
        }
        let lists = self.tables.values().filter_map(|table| Some(&table.bad_rows.as_ref()?.path));
        let left_out = lists.map(String::as_str).chain(self.archive_of(name)).collect_vec();
        let mut files = self.folder.find(None, &options.path, &options)?;
        files.retain(|file| {
            file.shown == options.path || !left_out.iter().any(|other| paths::is_within(&file.shown, other))
        });
        Ok(files)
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
        let path = self.folder.path_of(&self.options(name).path);
        let error = Error::run(format!("no file matches {}", path.display())).without_values();
        let names = match self.folder.names() {
            Ok(names) => names.into_iter().filter(|name| !name.starts_with('.')),
            // This tells a missing bucket from a missing file.
            Err(failure) => return failure,
        };
        let known = self.tables.keys().cloned().chain(names.map(|name| format!("\"{name}\"")));
        // A name under `tables` is right as it is written, and only its files are missing.
        if self.tables.contains_key(&name.name) {
            error
        } else {
            error.suggest(&format!("\"{}\"", name.name), known.sorted())
        }
    }

    /// Keeps the list of files, and returns the version that stands for them as they are now, in this `context`.
    fn remember(&self, context: &str, list: FileList) -> String {
        let mut hasher = DefaultHasher::new();
        context.hash(&mut hasher);
        list.files.iter().for_each(|file| (&file.shown, &file.version).hash(&mut hasher));
        let version = format!("{:016x}", hasher.finish());
        self.versions.borrow_mut().insert(version.clone(), list);
        version
    }

    fn list_of(&self, table: &Table) -> Result<FileList> {
        self.versions.borrow().get(&table.version).cloned().ok_or_else(|| self.no_match(&table.name))
    }

    /// Returns the files that reading the table would read.
    pub fn files_of(&self, table: &Table) -> Result<Vec<Located>> {
        Ok(self.list_of(table)?.files)
    }

    /// Returns the table with the same columns, and the rows of only some of its files.
    pub fn narrowed(&self, table: &Table, keeps: impl Fn(&Located) -> bool) -> Result<Table> {
        let mut list = self.list_of(table)?;
        let bytes = |list: &FileList| list.files.iter().map(|file| u128::from(file.version.bytes)).sum::<u128>();
        let all_bytes = bytes(&list).max(1);
        list.files.retain(keeps);
        let estimated_rows = table.estimated_rows.map(|rows| (u128::from(rows) * bytes(&list) / all_bytes) as u64);
        Ok(Table { version: self.remember(&table.version, list), estimated_rows, ..table.clone() })
    }

    /// Describes a table by these of its files, of which there is at least one.
    pub fn describe_by(&self, name: &TableName, files: Vec<Located>) -> Result<Table> {
        let options = self.options(name);
        let first = files.first().ok_or_else(|| self.no_match(name))?;
        // A file that is named by itself may be a target, which has only its own columns.
        let is_pattern = first.shown != options.path;
        let mut from_folders = if is_pattern { folders::columns(&files, &options)? } else { vec![] };
        let is_parquet = options.format_of(&first.path)? == Format::Parquet;
        let survey = (!is_parquet).then(|| self.survey(name, &files, Depth::AsNeeded)).transpose();
        let described = survey.and_then(|survey| match &survey {
            Some(known) => Ok(((known.columns(&options, &from_folders)?, known.rows), known.gaps(), survey)),
            None => Ok((parquet::describe(&files)?, parquet_gaps(&files)?, None)),
        });
        check_unchanged(&files)?;
        let ((mut columns, rows), gaps, survey) = described?;
        from_folders.retain(|given| columns.iter().all(|own| !Name::loose(&own.name).matches(&given.name)));
        if let Some(name) = &options.file_column {
            if columns.iter().chain(&from_folders).any(|own| Name::loose(name).matches(&own.name)) {
                return Err(Error::project(format!("{} has a column `{name}` of its own", options.path))
                    .hint("give `file_column` another name"));
            }
            from_folders.push(Column::new(name, Type::TEXT));
        }
        let given = from_folders.iter().map(|column| column.name.clone()).collect();
        let version = self.remember(&name.name, FileList { files, from_folders: given, survey, gaps });
        columns.extend(from_folders);
        let kind = if is_parquet { TableKind::Stored } else { TableKind::Untyped };
        Ok(Table { name: name.clone(), kind, columns, estimated_rows: Some(rows), version, ..Table::default() })
    }

    /// Fails if one of the table's files lacks a column at these positions.
    pub fn check_columns(&self, table: &Table, positions: &[usize]) -> Result<()> {
        let Some(list) = self.versions.borrow().get(&table.version).cloned() else { return Ok(()) };
        let is_read = |gap: &&Gap| {
            positions.iter().any(|position| table.columns[*position].name == gap.column)
                && list.files.iter().any(|file| file.shown == gap.file)
        };
        list.gaps.iter().find(is_read).map_or(Ok(()), |Gap { column, file, other }| {
            Err(Error::run(format!("{file} and {other} have different columns: the flow reads `{column}`, which {file} lacks"))
                .hint("name only columns that all the files have; or narrow the pattern, and join the tables with `union all`"))
        })
    }

    fn read_surveyed(
        &self,
        table: &Table,
        survey: &Survey,
        files: &[Located],
        columns: &[Column],
        consumer: FileConsumer,
    ) -> Result<()> {
        let options = self.options(&table.name);
        survey.warn_of_doubtful_header(columns);
        // Whichever columns a flow reads, a line is bad if it does not have the types that `columns` gives.
        let unread = table.columns.iter().filter(|column| columns.iter().all(|read| read.name != column.name));
        let (also_checked, unchecked): (Vec<Column>, Vec<Column>) =
            unread.cloned().partition(|column| options.bad_rows.is_some() && options.declares(&column.name));
        let wanted: HashSet<&str> = files.iter().map(|file| file.shown.as_str()).collect();
        let mut rows = Vec::new();
        let surveys = || survey.files.iter().filter(|surveyed| wanted.contains(surveyed.file.shown.as_str()));
        for (_, surveyed) in fetched_ahead(surveys().map(|it| &it.file), RemoteFile::if_small).zip(surveys()) {
            let reader = FileReader::new(survey, surveyed, columns, &also_checked, &options)?;
            read_ahead(|consumer| reader.read(&mut rows, consumer), &mut |batch| consumer(&surveyed.file, batch))?;
        }
        self.set_aside.borrow_mut().extend(options.bad_rows.map(|BadRows { path, .. }| SetAside {
            path,
            files: wanted.into_iter().map(Into::into).collect(),
            unchecked: unchecked.into_iter().map(|column| column.name).collect(),
            rows,
        }));
        Ok(())
    }
}

/// Lists the columns that each of these Parquet files lacks, though another has them.
fn parquet_gaps(files: &[Located]) -> Result<Vec<Gap>> {
    let of_file =
        |file| parquet::describe(std::slice::from_ref(file)).map(|(columns, _)| Table { columns, ..Table::default() });
    let tables: Vec<Table> = files.iter().filter(|_| files.len() > 1).map(of_file).try_collect()?;
    let described = || files.iter().zip(&tables);
    let all = described().flat_map(|(file, table)| table.columns.iter().map(move |column| (file, &column.name)));
    let pairs = itertools::iproduct!(described(), all.unique_by(|(_, name)| *name).collect_vec());
    let lacking = pairs.filter(|((_, table), (_, name))| table.column_for(name).is_none());
    Ok(lacking
        .map(|((file, _), (other, name))| Gap {
            column: name.clone(),
            file: file.shown.clone(),
            other: other.shown.clone(),
        })
        .collect())
}

impl PlanReader for Files {
    fn read(&self, plan: &Plan, consumer: Consumer) -> Result<()> {
        let (table, positions) = plan.picked_columns().ok_or_else(|| Error::internal("a file was asked to compute"))?;
        let columns = positions.iter().map(|position| table.columns[*position].clone()).collect_vec();
        self.check_columns(table, &positions)?;
        let FileList { files, from_folders, survey, .. } = self.list_of(table)?;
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
        let read = match survey {
            Some(survey) => self.read_surveyed(table, &survey, &files, &own, &mut consume),
            None => fetched_ahead(&files, RemoteFile::tail)
                .try_for_each(|file| parquet::read(file, &own, &mut |batch| consume(file, batch))),
        };
        // A change also explains whatever went wrong with the rows.
        check_unchanged(&files).and(read)
    }

    fn as_input(&self, plan: &Plan) -> Result<Option<Arc<dyn Input>>> {
        let Some((table, positions)) = plan.picked_columns() else { return Ok(None) };
        let list = self.list_of(table)?;
        // Only Parquet files have no survey.
        let Some(first_column) = table.columns.first().filter(|_| list.survey.is_none()) else { return Ok(None) };
        self.check_columns(table, &positions)?;
        let columns = positions.iter().map(|position| table.columns[*position].clone()).collect();
        let scan = parquet::ParquetScan::new(list.files, columns, list.from_folders, first_column.clone())?;
        Ok(Some(Arc::new(scan)))
    }
}

impl Source for Files {
    fn identity(&self) -> Identity {
        let (folder, user) = match &self.folder {
            Folder::Local(folder) => (folder.clone(), None),
            Folder::Remote(folder) => (folder.url_of(""), folder.user.as_deref()),
        };
        let database = user.map_or("files".into(), |user| format!("files of {user}"));
        // Each datastore has its own options, so no two are one place.
        let settings = format!("{} {:?} {:?}", folder.display(), self.tables, self.spreadsheet_safe);
        Identity::new(database, "").with_settings(settings)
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

    /// The location is an absolute path or a URL. Its variables stay as written, since flows are ordered without them.
    fn location(&self, name: &TableName) -> String {
        self.folder.real_path_of(self.written_path(name)).display().to_string()
    }

    fn pattern_candidates(&self, _path: &catalog::Path) -> Option<Result<Vec<String>>> {
        Some(Ok(self.tables.keys().cloned().collect()))
    }

    /// A table that may be without files is described by the last one that it had, and has no rows.
    fn describe(&self, name: &TableName) -> Result<Option<Table>> {
        let options = self.options(name);
        let files = self.locate(name)?;
        if !files.is_empty() {
            return self.describe_by(name, files).map(Some);
        }
        options.format_of(options.path.as_ref())?;
        let last = self.last_archived(&options)?.filter(|_| options.skips_if_none);
        let described = last.and_then(|last| self.describe_by(name, vec![last]).ok());
        described.map(|table| self.narrowed(&table, |_| false)).transpose()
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

    fn folder(&self) -> Option<&Files> {
        Some(self)
    }

    fn file_writer(&self) -> Option<&dyn FileWriter> {
        Some(self)
    }
}
