//! One version of a table, as its log has it.

use std::sync::Arc;

use arrow::array::{Array, AsArray, RecordBatch};
use delta_kernel::engine::arrow_data::ArrowEngineData;
use delta_kernel::scan::state::ScanFile;
use delta_kernel::{FilteredEngineData, KernelError, KernelResult, Snapshot, SnapshotRef};
use itertools::Itertools;
use url::Url;

use super::data_file::{DataFile, FileLayout};
use super::storage::{Storage, path_of};
use crate::error::{Error, Result};

pub const LOG_FOLDER: &str = "_delta_log";
/// The name under which a commit of downflow's points to its state.
pub const APPLICATION: &str = "downflow";

pub struct Version {
    pub snapshot: SnapshotRef,
    pub layout: Arc<FileLayout>,
    pub files: Arc<[DataFile]>,
    /// A commit needs these to remove a file.
    entries: Vec<Entries>,
}

/// A batch of the log's entries, and those of its rows that stand for the table's files.
type Entries = (RecordBatch, Vec<usize>);

/// Returns `None` if the folder holds no table.
pub fn latest_snapshot(storage: &Storage, table: &Url) -> Result<Option<SnapshotRef>> {
    match Snapshot::builder_for(table.as_str()).build(&*storage.kernel) {
        Ok(snapshot) => Ok(Some(snapshot)),
        Err(_) if !storage.has_files(&path_of(table)?.join(LOG_FOLDER))? => Ok(None),
        // Another run has just created the table, unless its log is damaged.
        Err(_) => {
            let snapshot = Snapshot::builder_for(table.as_str()).build(&*storage.kernel);
            snapshot.map(Some).map_err(|error| storage.kernel_error(error))
        }
    }
}

/// A file as the kernel lists it, with its statistics.
type Listed = (ScanFile, Option<String>);

fn list(storage: &Storage, snapshot: &SnapshotRef) -> KernelResult<(Vec<Listed>, Vec<Entries>)> {
    let mut files = Vec::new();
    let mut entries = Vec::new();
    for part in snapshot.clone().scan_builder().build()?.scan_metadata(&*storage.kernel)? {
        let part = part?;
        let listed = part.visit_scan_files(Vec::new(), |listed, file| listed.push(file))?;
        let (data, selected) = part.scan_files.into_parts();
        let batch = ArrowEngineData::try_from_engine_data(data)?.record_batch().clone();
        let text = |name: &str| {
            let texts = batch.column_by_name(name).and_then(|column| column.as_string_opt::<i32>());
            texts.ok_or_else(|| KernelError::missing_column(name))
        };
        let paths = text("path")?;
        let statistics = text("stats")?;
        let is_file = |row: &usize| selected.get(*row).is_none_or(|is_selected| *is_selected) && paths.is_valid(*row);
        let rows = (0..batch.num_rows()).filter(is_file).collect_vec();
        if !rows.iter().map(|row| paths.value(*row)).eq(listed.iter().map(|file| file.path.as_str())) {
            return Err(KernelError::internal_error("the log's entries do not match its files"));
        }
        let statistics = rows.iter().map(|row| statistics.is_valid(*row).then(|| statistics.value(*row).to_owned()));
        files.extend(listed.into_iter().zip(statistics));
        entries.push((batch, rows));
    }
    Ok((files, entries))
}

fn data_file(layout: &Arc<FileLayout>, (listed, statistics): Listed) -> Result<DataFile> {
    let table = &layout.table;
    let url = table.join(&listed.path).ok().filter(|url| url.scheme() == table.scheme() && url.host() == table.host());
    let url = url.ok_or_else(|| {
        Error::run("the table has data files in another store, as a shallow clone may").hint("read the original")
    })?;
    let mut file = DataFile {
        layout: layout.clone(),
        path: path_of(&url)?,
        bytes: listed.size.unsigned_abs(),
        rows: 0,
        deleted: Some(listed.dv_info).filter(|deleted| deleted.has_vector()),
        partition: listed.partition_values.into_iter().filter(|(_, value)| !value.is_empty()).collect(),
        statistics,
    };
    file.rows = listed.stats.map_or_else(|| file.count(), |statistics| Ok(statistics.num_records as usize))?;
    Ok(file)
}

impl Version {
    pub fn latest(storage: &Arc<Storage>, table: &Url) -> Result<Option<Version>> {
        let Some(snapshot) = latest_snapshot(storage, table)? else { return Ok(None) };
        let configuration = snapshot.table_configuration();
        let layout = Arc::new(FileLayout {
            storage: storage.clone(),
            table: table.clone(),
            fields: snapshot.schema().fields().cloned().collect(),
            partition_by: configuration.logical_partition_columns().to_vec(),
            mapping: configuration.column_mapping_mode(),
        });
        let (files, entries) = list(storage, &snapshot).map_err(|error| storage.kernel_error(error))?;
        let files = files.into_iter().map(|listed| data_file(&layout, listed)).try_collect()?;
        Ok(Some(Version { snapshot, layout, files, entries }))
    }

    pub fn number(&self) -> u64 {
        self.snapshot.version()
    }

    /// This text changes when the table is dropped and created again.
    pub fn table_id(&self) -> &str {
        self.snapshot.table_configuration().metadata().id()
    }

    /// Returns the entries that remove these of `files`.
    pub fn removals(&self, is_removed: &[bool]) -> KernelResult<Vec<FilteredEngineData>> {
        let mut is_removed = is_removed.iter();
        let mut removals = Vec::new();
        for (batch, rows) in &self.entries {
            let mut selected = vec![false; batch.num_rows()];
            rows.iter().zip(&mut is_removed).for_each(|(row, is_removed)| selected[*row] = *is_removed);
            if selected.contains(&true) {
                removals.push(FilteredEngineData::try_new(Box::new(ArrowEngineData::new(batch.clone())), selected)?);
            }
        }
        Ok(removals)
    }
}
