//! A table's next version, from its first new file to its commit. If it is dropped before that, its files are deleted.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use delta_kernel::{Snapshot, SnapshotRef};
use itertools::Itertools;
use object_store::path::Path;

use super::data_file::DataFile;
use super::ledgers;
use super::log::APPLICATION;
use super::manifest::{Manifest, OwnFile, SavedState, commit_number};
use super::table::{LakeTable, lost_race};
use super::transaction::{Definition, Pending, Verdict};
use super::write::{Home, NewFiles};
use crate::error::{Error, Fault, Result};
use crate::store::Database;
use crate::value::Column;

/// This is Delta Lake's own default for `delta.checkpointInterval`.
const COMMITS_PER_CHECKPOINT: u64 = 10;

/// What is saved with the rows.
pub struct Accompaniment<'a> {
    pub key: Vec<String>,
    pub state: Option<SavedState>,
    /// The database in which the load has written its ledgers.
    pub ledgers: &'a dyn Database,
    /// Set if the state must get a commit of its own, even if no row has changed.
    pub needs_commit: bool,
}

pub struct Draft {
    table: Rc<LakeTable>,
    pending: Option<Pending>,
    version: u64,
    commit: i64,
    pub data: Arc<NewFiles>,
    /// One for each of the table's files.
    is_removed: Vec<bool>,
    /// The new files of current rows, and the old ones that stay.
    current_rows: Option<(Arc<NewFiles>, Vec<DataFile>)>,
    /// The manifest and the ledgers that have been written.
    own_files: Vec<Path>,
    /// Set once the files may be a part of the table.
    keeps_files: bool,
}

impl Draft {
    /// Fails if the table cannot be written like this. It writes nothing yet.
    pub fn begin(table: Rc<LakeTable>, definition: &Definition) -> Result<Draft> {
        let version = table.version.as_ref().map_or(0, |version| version.number() + 1);
        let commit = commit_number(version);
        let (pending, layout) = Pending::begin(&table, definition, commit)?;
        let state = pending.write_state().map_err(|error| table.storage.kernel_error(error))?;
        Ok(Draft {
            pending: Some(pending),
            version,
            commit,
            data: NewFiles::new(layout, Home::Table(state)),
            is_removed: vec![false; table.files().len()],
            current_rows: None,
            own_files: vec![],
            keeps_files: false,
            table,
        })
    }

    /// Takes these of the table's files out, and has its readers in this flow see the rows as they will be.
    pub fn replace_files(&mut self, is_removed: Vec<bool>) {
        let old = self.table.files();
        let kept = old.iter().zip(&is_removed).filter(|(_, is_removed)| !**is_removed).map(|(file, _)| file.clone());
        self.table.uncommitted.replace(Some(kept.chain(self.data.files()).collect()));
        self.is_removed = is_removed;
    }

    /// Starts the current rows anew from the `kept` files. Further ones are to be written to what this returns.
    pub fn replace_current_rows(&mut self, columns: &[Column], kept: Vec<DataFile>) -> Arc<NewFiles> {
        let files = NewFiles::new(self.table.own_layout(columns), Home::OwnFolder(self.version));
        self.current_rows.insert((files, kept)).0.clone()
    }

    fn changes_table(&self) -> bool {
        let old_columns = self.table.version.as_ref().map(|version| version.layout.fields.len());
        old_columns != Some(self.data.columns.len())
            || self.is_removed.contains(&true)
            || !self.data.written().is_empty()
    }

    fn manifest(&mut self, with: &Accompaniment) -> Result<Manifest> {
        let table = &self.table;
        let folder = table.own_folder()?;
        let mut files = BTreeMap::new();
        for (ledger, former) in table.ledgers.borrow().iter() {
            let saved = ledgers::save(&folder, &ledger.of(with.ledgers, &table.name), self.version, former.as_ref())?;
            files.extend(saved.map(|file| (ledger.name.to_owned(), file)));
        }
        let own = |file: &DataFile| OwnFile {
            name: file.path.filename().unwrap_or_default().into(),
            bytes: file.bytes,
            rows: file.rows,
        };
        let current = self.current_rows.as_ref().map(|(new, kept)| kept.iter().chain(&new.files()).map(own).collect());
        Ok(Manifest {
            version: self.version,
            commit: Some(self.commit),
            table: String::new(),
            key: with.key.clone(),
            state: with.state.clone(),
            ledgers: files,
            current_rows: current,
        })
    }

    /// Makes one commit of the rows and their state, or none if the table stays as it is.
    pub fn publish(mut self, with: Accompaniment) -> Result<()> {
        let table = self.table.clone();
        let folder = table.own_folder()?;
        let former = table.manifest()?;
        let manifest = self.manifest(&with)?;
        if let Some(version) = table.version.as_ref().filter(|_| !self.changes_table() && !with.needs_commit) {
            let unchanged =
                Manifest { version: version.number(), commit: former.commit, table: former.table.clone(), ..manifest };
            if unchanged == *former {
                return Ok(());
            }
            self.keeps_files = true;
            return folder.write_without_commit(&Manifest { table: version.table_id().into(), ..unchanged }, former);
        }
        self.own_files.push(folder.write_for_commit(self.commit, &manifest)?);
        let snapshot = self.commit()?;
        // The rows are in, and a later load does what fails here.
        if let Err(error) = self.checkpoint(snapshot).and_then(|()| folder.tidy(&manifest)) {
            tracing::warn!("{} was loaded, but not tidied: {}", table.name, error.problems()[0].message);
        }
        Ok(())
    }

    fn commit(&mut self) -> Result<Option<SnapshotRef>> {
        let storage = self.table.storage.clone();
        let pending = self.pending.take().ok_or_else(|| Error::internal("a table was committed twice"))?;
        let added = self.data.written().iter_mut().filter_map(|written| written.entry.take()).collect();
        let removed = self.table.version.as_ref().map_or(Ok(vec![]), |version| version.removals(&self.is_removed));
        let removed = removed.map_err(|error| storage.kernel_error(error))?;
        // If the store's answer is lost, the commit may have been made.
        self.keeps_files = true;
        let unsure = |error| {
            let error: Error = storage.kernel_error(error);
            error.blame(Fault::Run).hint("the table's history shows whether the commit was made")
        };
        if let Verdict::Committed(snapshot) = pending.commit(&*storage.kernel, added, removed).map_err(unsure)? {
            return Ok(snapshot);
        }
        // A request that was sent again finds the version taken by its own first try.
        let taken = Snapshot::builder_for(self.table.url.as_str()).at_version(self.version).build(&*storage.kernel);
        let taken = taken.map_err(unsure)?;
        self.keeps_files =
            taken.get_app_id_version(APPLICATION, &*storage.kernel).map_err(unsure)? == Some(self.commit);
        if self.keeps_files { Ok(Some(taken)) } else { Err(lost_race()) }
    }

    /// A checkpoint spares every reader the commits before it.
    fn checkpoint(&self, snapshot: Option<SnapshotRef>) -> Result<()> {
        let storage = &self.table.storage;
        let is_due = |snapshot: &SnapshotRef| {
            let interval = snapshot.table_properties().checkpoint_interval.map_or(COMMITS_PER_CHECKPOINT, Into::into);
            snapshot.version() - snapshot.log_segment().checkpoint_version.unwrap_or(0) >= interval
        };
        let written = snapshot.filter(is_due).map(|snapshot| snapshot.checkpoint(&*storage.kernel, None));
        written.transpose().map(drop).map_err(|error| storage.kernel_error(error))
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        self.table.uncommitted.take();
        if !self.keeps_files {
            let current = self.current_rows.iter().flat_map(|(new, _)| new.files());
            let new = self.data.files().into_iter().chain(current).map(|file| file.path);
            self.table.storage.discard(new.chain(self.own_files.drain(..)).collect_vec());
        }
    }
}
