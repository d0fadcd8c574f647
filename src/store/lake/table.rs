//! A table as one flow sees it: one version of its log, with the state that belongs to it.

use std::cell::{OnceCell, RefCell};
use std::sync::Arc;

use delta_kernel::table_features::ColumnMappingMode;
use url::Url;

use super::data_file::{DataFile, FileLayout};
use super::log::{self, Version};
use super::manifest::{Manifest, OwnFile, OwnFolder, SavedState};
use super::storage::Storage;
use super::{ledgers, types};
use crate::error::{Cause, Error, Fault, Result};
use crate::plan::catalog::{Table, TableName};
use crate::store::Database;
use crate::store::ledger::Ledger;
use crate::value::Column;

pub struct LakeTable {
    pub(super) storage: Arc<Storage>,
    pub(super) name: TableName,
    pub(super) url: Url,
    /// This is `None` while the table does not exist.
    pub(super) version: Option<Version>,
    manifest: OnceCell<Result<Manifest>>,
    /// The state that a load has given it, which is not saved yet.
    new_state: RefCell<Option<SavedState>>,
    /// The ledgers that have been copied to the lake's temporary database, each with the file that it came from.
    pub(super) ledgers: RefCell<Vec<(&'static Ledger, Option<String>)>>,
    /// The files that a load is about to commit. Its tests read these.
    pub(super) uncommitted: RefCell<Option<Arc<[DataFile]>>>,
}

pub(super) fn lost_race() -> Error {
    Error::run("another program or run has changed the table meanwhile")
        .without_values()
        .caused_by(Some(Cause::LostRace))
        .blame(Fault::Transient)
}

impl LakeTable {
    pub(super) fn open(storage: &Arc<Storage>, name: &TableName, url: Url) -> Result<LakeTable> {
        Ok(LakeTable {
            storage: storage.clone(),
            name: name.clone(),
            version: Version::latest(storage, &url).map_err(|error| error.context(storage.shown(&url)))?,
            url,
            manifest: OnceCell::new(),
            new_state: RefCell::default(),
            ledgers: RefCell::default(),
            uncommitted: RefCell::default(),
        })
    }

    pub(super) fn own_folder(&self) -> Result<OwnFolder<'_>> {
        OwnFolder::of(&self.storage, &self.url)
    }

    pub(super) fn manifest(&self) -> Result<&Manifest> {
        self.manifest.get_or_init(|| self.find_manifest()).as_ref().map_err(Clone::clone)
    }

    fn find_manifest(&self) -> Result<Manifest> {
        let Some(version) = &self.version else { return Ok(Manifest::default()) };
        let (commit, manifest) = self.own_folder()?.find(version)?;
        let latest = || Ok::<_, Error>(log::latest_snapshot(&self.storage, &self.url)?.map(|latest| latest.version()));
        match manifest {
            Some(manifest) => Ok(manifest),
            // A later load deletes the manifests before its own.
            None if commit.is_some() && latest()? != Some(version.number()) => Err(lost_race()),
            None => Ok(Manifest { commit, ..Manifest::default() }),
        }
    }

    pub(super) fn exists_by_now(&self) -> Result<bool> {
        Ok(log::latest_snapshot(&self.storage, &self.url)?.is_some())
    }

    /// Returns the state, and whether the table's rows are still those that it was saved for.
    pub fn state(&self) -> Result<Option<(SavedState, bool)>> {
        if let Some(new) = self.new_state.borrow().clone() {
            return Ok(Some((new, true)));
        }
        let manifest = self.manifest()?;
        let is_current = self.version.as_ref().is_some_and(|version| version.number() == manifest.version);
        Ok(manifest.state.clone().map(|state| (state, is_current)))
    }

    pub fn set_state(&self, state: SavedState) {
        self.new_state.replace(Some(state));
    }

    /// Drops the state. This is no change of the table, so it makes no commit.
    pub fn reset(&self) -> Result<()> {
        let former = self.manifest()?;
        let Some(version) = &self.version else { return Ok(()) };
        let table = version.table_id().into();
        let empty = Manifest { version: version.number(), commit: former.commit, table, ..Manifest::default() };
        self.own_folder()?.write_without_commit(&empty, former)
    }

    /// Copies a ledger to `database`. The load's commit saves it again, and drops the ledgers that were not fetched.
    pub fn fetch_ledger(&self, ledger: &'static Ledger, database: &dyn Database) -> Result<()> {
        let file = self.manifest()?.ledgers.get(ledger.name);
        let is_whole = ledgers::fetch(&self.own_folder()?, file, &ledger.of(database, &self.name))?;
        self.ledgers.borrow_mut().push((ledger, file.filter(|_| is_whole).cloned()));
        Ok(())
    }

    /// The key is that of downflow's last load. Nothing keeps other programs to it.
    pub(super) fn describe(&self) -> Option<Table> {
        let version = self.version.as_ref()?;
        let mut table = Table {
            name: self.name.clone(),
            columns: version.layout.fields.iter().map(types::column_of).collect(),
            estimated_rows: Some(version.files.iter().map(|file| file.live_rows() as u64).sum()),
            ..Table::default()
        };
        // A user may be allowed to read the table, and not its state.
        let key = self.manifest().map_or(&[][..], |manifest| &manifest.key);
        table.key = key.iter().map(|name| table.column_for(name)).collect::<Option<_>>().unwrap_or_default();
        Some(table)
    }

    pub fn files(&self) -> Arc<[DataFile]> {
        self.version.as_ref().map_or_else(Arc::default, |version| version.files.clone())
    }

    /// Returns the names of the columns that the table is partitioned by, if it exists.
    pub fn partition_by(&self) -> Option<&[String]> {
        Some(&self.version.as_ref()?.layout.partition_by)
    }

    /// Returns how the files of current rows with these columns are written.
    pub(super) fn own_layout(&self, columns: &[Column]) -> Arc<FileLayout> {
        let declared = |column: &Column| self.version.as_ref()?.layout.field(&column.name).cloned();
        let field = |column: &Column| declared(column).unwrap_or_else(|| types::field_of(column));
        Arc::new(FileLayout {
            storage: self.storage.clone(),
            table: self.url.clone(),
            fields: columns.iter().map(field).collect(),
            partition_by: vec![],
            mapping: ColumnMappingMode::None,
        })
    }

    /// Returns the files with the current rows, if a mode has kept those apart.
    pub fn current_rows(&self, columns: &[Column]) -> Result<Option<Arc<[DataFile]>>> {
        let folder = self.own_folder()?;
        let layout = self.own_layout(columns);
        let file = |OwnFile { name, bytes, rows }: &OwnFile| DataFile {
            layout: layout.clone(),
            path: folder.file(name),
            bytes: *bytes,
            rows: *rows,
            deleted: None,
            partition: Default::default(),
            statistics: None,
        };
        Ok(self.manifest()?.current_rows.as_ref().map(|files| files.iter().map(file).collect()))
    }
}
