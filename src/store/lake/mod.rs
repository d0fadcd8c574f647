//! Delta Lake tables, in a folder or an object store. The kernel's crate reads and writes their logs.
//!
//! A table is read at one version from its first use until the catalogs are forgotten, which is after each flow. A
//! [`Draft`] makes the next version.

mod data_file;
mod draft;
mod first_commit;
mod ledgers;
mod log;
mod manifest;
mod scan;
mod storage;
mod table;
mod transaction;
mod types;
mod write;

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::File;
use std::rc::Rc;
use std::sync::Arc;

use arrow::array::RecordBatch;
use itertools::Itertools;
use url::Url;

pub use data_file::DataFile;
pub use draft::{Accompaniment, Draft};
pub use manifest::SavedState;
pub use scan::Ranges;
pub use table::LakeTable;
pub use transaction::Definition;
pub use write::{DataWriter, FILE_BYTES, NewFiles};

use super::engine::Input;
use super::sqlite::SqliteConnection;
use super::{Database, Identity, PlanReader, Settings, Source};
use crate::error::{Error, Fault, Result};
use crate::plan::Plan;
use crate::plan::catalog::{Path, Table, TableName};
use crate::sql::{Declined, Rendered};
use crate::value::Column;
use crate::value::batch::{self, Consumer};
use manifest::OWN_FOLDER;
use storage::{Storage, path_of};

pub struct Lake {
    storage: Arc<Storage>,
    tables: RefCell<HashMap<String, Rc<LakeTable>>>,
    /// The subfolders of each folder that has been listed.
    listings: RefCell<HashMap<String, Rc<Vec<String>>>>,
    ledgers: SqliteConnection,
    locks: RefCell<Vec<File>>,
}

/// Returns the column as a new table would have it.
pub fn column_for(column: &Column) -> Column {
    types::column_of(&types::field_of(column))
}

/// Names the rows that a mode keeps apart from a table, so that they can be read as a table too.
pub fn current_rows_name(table: &TableName) -> TableName {
    TableName { schema: Some(OWN_FOLDER.into()), name: table.name.clone() }
}

impl Lake {
    pub fn open(settings: &Settings) -> Result<Lake> {
        Ok(Lake {
            storage: Arc::new(Storage::open(settings)?),
            tables: RefCell::default(),
            listings: RefCell::default(),
            ledgers: ledgers::temporary_database()?,
            locks: RefCell::default(),
        })
    }

    /// Returns the temporary database in which loads work on their ledgers.
    pub fn ledgers(&self) -> &dyn Database {
        &self.ledgers
    }

    /// A table's name is the path of its folder from the lake's, which it cannot leave.
    fn url_of(&self, name: &str) -> Result<Url> {
        let is_unusable = |part: &str| {
            part.is_empty()
                || part.starts_with('.')
                || [OWN_FOLDER, log::LOG_FOLDER].contains(&part)
                || part.contains(|sign: char| sign.is_control() || "*\\".contains(sign))
        };
        if name.split('/').any(is_unusable) {
            return Err(Error::project(format!("a Delta table cannot be named {name:?}"))
                .hint("its name is that of a subfolder, which does not start with a dot"));
        }
        let mut url = self.storage.root.clone();
        if let Ok(mut parts) = url.path_segments_mut() {
            parts.pop_if_empty().extend(name.split('/')).push("");
        }
        Ok(url)
    }

    /// Returns the table at the version that this flow sees. It need not exist.
    pub fn table(&self, name: &TableName) -> Result<Rc<LakeTable>> {
        if let Some(known) = self.tables.borrow().get(&name.name) {
            return Ok(known.clone());
        }
        let name = TableName { schema: None, name: name.name.clone() };
        let table = Rc::new(LakeTable::open(&self.storage, &name, self.url_of(&name.name)?)?);
        self.tables.borrow_mut().insert(name.name, table.clone());
        Ok(table)
    }

    /// Has the runs on this machine take turns with a local table. Any others find out when they commit.
    pub fn lock(&self, name: &TableName) -> Result<()> {
        let url = self.url_of(&name.name)?;
        let folder = url.to_file_path().ok().filter(|_| url.scheme() == "file");
        let Some(folder) = folder.and_then(|folder| File::open(folder).ok()) else { return Ok(()) };
        if let Err(std::fs::TryLockError::WouldBlock) = folder.try_lock() {
            crate::activity::waiting_for(format!("another run that is loading {name}"));
            folder.lock()?;
        }
        self.locks.borrow_mut().push(folder);
        Ok(())
    }

    fn subfolders(&self, folder: &str) -> Result<Rc<Vec<String>>> {
        if let Some(known) = self.listings.borrow().get(folder) {
            return Ok(known.clone());
        }
        let url = if folder.is_empty() { self.storage.root.clone() } else { self.url_of(folder)? };
        let (folders, _) = self.storage.list(&path_of(&url)?)?;
        let names = Rc::new(folders.iter().filter_map(|path| path.filename().map(String::from)).collect_vec());
        self.listings.borrow_mut().insert(folder.into(), names.clone());
        Ok(names)
    }

    /// Lists the tables in the folder that `neighbour` is in.
    pub fn tables_beside(&self, neighbour: &TableName) -> Result<Vec<TableName>> {
        let folder = neighbour.name.rsplit_once('/').map_or("", |(folder, _)| folder);
        let mut tables = Vec::new();
        for subfolder in self.subfolders(folder)?.iter() {
            let name = [folder, subfolder].into_iter().filter(|part| !part.is_empty()).join("/");
            let Ok(url) = self.url_of(&name) else { continue };
            if self.storage.has_files(&path_of(&url)?.join(log::LOG_FOLDER))? {
                tables.push(TableName { schema: None, name });
            }
        }
        Ok(tables)
    }

    /// Returns the files that hold the plan's rows, and the columns that it picks.
    fn picked(&self, plan: &Plan) -> Result<(Arc<[DataFile]>, Vec<Column>)> {
        let (planned, positions) =
            plan.picked_columns().ok_or_else(|| Error::internal("a lake was asked to compute"))?;
        let columns = positions.iter().map(|position| planned.columns[*position].clone()).collect_vec();
        let table = self.table(&planned.name)?;
        if planned.name.schema.is_some() {
            return Ok((table.current_rows(&planned.columns)?.unwrap_or_default(), columns));
        }
        if let Some(files) = table.uncommitted.borrow().clone() {
            return Ok((files, columns));
        }
        let fields = table.version.as_ref().map(|version| &version.layout);
        let is_there =
            |column: &Column| fields?.field(&column.name).filter(|field| types::column_of(field).ty == column.ty);
        if !columns.iter().all(|column| is_there(column).is_some()) {
            let error = Error::run(format!("{} was altered or dropped while the flow was reading it", planned.name));
            return Err(error.without_values().blame(Fault::Transient));
        }
        Ok((table.files(), columns))
    }
}

impl PlanReader for Lake {
    fn read(&self, plan: &Plan, consumer: Consumer) -> Result<()> {
        let (files, columns) = self.picked(plan)?;
        let schema = batch::schema(&columns);
        for file in files.iter() {
            for arrays in file.read_values(&columns, &file.live()?, batch::BATCH_ROWS)? {
                consumer(RecordBatch::try_new(schema.clone(), arrays?)?)?;
            }
        }
        Ok(())
    }

    fn as_input(&self, plan: &Plan) -> Result<Option<Arc<dyn Input>>> {
        let (files, columns) = self.picked(plan)?;
        Ok(Some(Arc::new(scan::TableScan::new(files, columns))))
    }
}

impl Source for Lake {
    fn identity(&self) -> Identity {
        Identity::new(format!("deltalake:{}", self.storage.shown(&self.storage.root)), "")
    }

    fn description(&self) -> &'static str {
        "a folder of Delta tables"
    }

    /// What looks like a schema is a further folder. A listing that fails here fails again when the table is read.
    fn table_name(&self, path: &Path) -> Option<TableName> {
        let mut name = String::new();
        for part in path.schema.iter().chain([&path.name]) {
            let known = self.subfolders(&name).unwrap_or_default();
            let spelled = part.pick(known.iter(), |name| name).pop().cloned().unwrap_or_else(|| part.folded());
            name = if name.is_empty() { spelled } else { format!("{name}/{spelled}") };
        }
        Some(TableName { schema: None, name })
    }

    fn location(&self, name: &TableName) -> String {
        format!("{}/{}", self.storage.shown(&self.storage.root), name.name)
    }

    fn pattern_candidates(&self, path: &Path) -> Option<Result<Vec<String>>> {
        let last_part = |table: TableName| table.name.rsplit('/').next().unwrap_or_default().to_owned();
        Some(self.tables_beside(&self.table_name(path)?).map(|tables| tables.into_iter().map(last_part).collect()))
    }

    fn describe(&self, name: &TableName) -> Result<Option<Table>> {
        let table = self.table(name)?;
        let Some(described) = table.describe() else { return Ok(None) };
        if name.schema.is_none() {
            return Ok(Some(described));
        }
        let is_there = table.manifest()?.current_rows.is_some();
        Ok(is_there.then(|| Table { name: name.clone(), columns: described.columns, ..Table::default() }))
    }

    fn missing(&self, path: &Path, name: &TableName) -> Option<Error> {
        let error = Error::project(format!("unknown table `{path}`: {} has no Delta log", self.location(name)));
        Some(error.suggest(&path.name.text, self.pattern_candidates(path)?.unwrap_or_default()))
    }

    fn request(&self, datastore: &str, plan: &Plan) -> Rendered<Option<String>> {
        plan.picked_columns().map(|_| None).ok_or_else(|| {
            Declined::new(format!("`{datastore}` is a folder of Delta tables, which computes nothing"))
                .hint("give the step that reads the table `stage: DATASTORE`, and that database does the rest")
        })
    }

    fn computes(&self) -> bool {
        false
    }

    fn why_read_whole(&self) -> &'static str {
        "a Delta table computes no checksums"
    }

    fn how_to_erase(&self) -> &'static str {
        "delete the rows with the lake's own tools, VACUUM the table, and run `downflow reset`"
    }

    fn keeps_state_by_table(&self) -> bool {
        true
    }

    fn lake(&self) -> Option<&Lake> {
        Some(self)
    }

    fn forget(&self) {
        self.tables.take();
        self.listings.take();
    }

    fn release(&self) -> Result<()> {
        self.locks.take();
        Ok(())
    }
}
