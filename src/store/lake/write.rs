//! Writes new Parquet files. They are no part of the table until a commit names them.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{Schema, SchemaRef};
use delta_kernel::engine::arrow_conversion::TryIntoArrow;
use delta_kernel::engine::arrow_conversion::scalar::extract_primitive_scalar;
use delta_kernel::schema::{StructField, StructType};
use delta_kernel::transaction::{BoundWriteContext, WriteState};
use delta_kernel::{EngineData, FileMeta, KernelError, KernelResult};
use delta_kernel_default_engine::build_add_file_metadata;
use delta_kernel_default_engine::parquet::DataFileMetadata;
use delta_kernel_default_engine::stats::FileStatsAccumulator;
use itertools::Itertools;
use object_store::buffered::BufWriter;
use parquet::arrow::AsyncArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use url::Url;

use super::data_file::{DataFile, FileLayout};
use super::manifest::{OWN_FOLDER, file_name};
use super::storage::path_of;
use super::types;
use crate::error::{Error, Result};
use crate::store::in_column;
use crate::value::{Column, fit};

/// A changed row costs a rewrite of its file, so these are smaller than those that Spark aims for.
pub const FILE_BYTES: u64 = 64 << 20;
const ROW_GROUP_BYTES: usize = 24 << 20;
/// A column with more distinct values than this holds gains little from a dictionary, and takes long to look up in it.
const DICTIONARY_BYTES: usize = 64 << 10;

pub(super) enum Home {
    Table(Arc<WriteState>),
    /// The files belong to the state of the load that tries for this version.
    OwnFolder(u64),
}

pub(super) struct Written {
    pub file: DataFile,
    /// The log's entry for a file of the table.
    pub entry: Option<Box<dyn EngineData>>,
}

/// The new files of one load. Several threads may write them at once.
pub struct NewFiles {
    /// Its fields are in the order of `columns`.
    layout: Arc<FileLayout>,
    pub columns: Vec<Column>,
    home: Home,
    written: Mutex<Vec<Written>>,
}

impl NewFiles {
    pub(super) fn new(layout: Arc<FileLayout>, home: Home) -> Arc<NewFiles> {
        let columns = layout.fields.iter().map(types::column_of).collect();
        Arc::new(NewFiles { layout, columns, home, written: Mutex::default() })
    }

    pub(super) fn written(&self) -> std::sync::MutexGuard<'_, Vec<Written>> {
        self.written.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn files(&self) -> Vec<DataFile> {
        self.written().iter().map(|written| written.file.clone()).collect()
    }

    /// Returns the positions of the partition columns. A writer starts a new file whenever their values change.
    pub fn partition_by(&self) -> Vec<usize> {
        self.columns.iter().positions(|column| self.layout.partition_by.contains(&column.name)).collect()
    }

    pub fn writer(self: &Arc<Self>) -> DataWriter {
        DataWriter { files: self.clone(), open: None }
    }

    fn context(&self, state: &Arc<WriteState>, partition: &[ArrayRef]) -> KernelResult<BoundWriteContext> {
        let names = self.partition_by().into_iter().map(|position| self.columns[position].name.clone());
        let values = partition.iter().map(|value| extract_primitive_scalar(value, 0));
        let values: HashMap<_, _> =
            names.zip(values).map(|(name, value)| value.map(|value| (name, value))).try_collect()?;
        let builder = state.write_context_builder();
        if values.is_empty() { builder.build() } else { builder.with_partition_values(values).build() }
    }

    fn create(&self, partition: Vec<ArrayRef>) -> Result<OpenFile> {
        let storage = &self.layout.storage;
        let mut layout = FileLayout::clone(&self.layout);
        let name = format!("{}.parquet", uuid::Uuid::new_v4());
        let (url, stored, context) = match &self.home {
            Home::OwnFolder(version) => {
                let url = layout.table.join(&format!("{OWN_FOLDER}/{}", file_name(*version, &name)));
                (url, Arc::new(StructType::new_unchecked(layout.fields.clone())), None)
            }
            Home::Table(state) => {
                let context = self.context(state, &partition).map_err(|error| storage.kernel_error(error))?;
                // Under column mapping, the kernel has given each new column a physical name.
                for field in &mut layout.fields {
                    *field = context.logical_data_schema().field(field.name()).unwrap_or(field).clone();
                }
                layout.mapping = context.column_mapping_mode();
                (context.write_dir().join(&name), context.physical_data_schema().clone(), Some(context))
            }
        };
        let url = url.map_err(Error::internal)?;
        let position = |stored: &StructField| {
            layout.fields.iter().position(|field| field.physical_name(layout.mapping) == stored.name())
        };
        let positions = stored.fields().map(position).collect::<Option<_>>();
        let positions = positions.ok_or_else(|| Error::internal("a column of the table is missing"))?;
        let schema: Schema = stored.as_ref().try_into_arrow()?;
        let schema = Arc::new(schema);
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_dictionary_page_size_limit(DICTIONARY_BYTES);
        let options = ArrowWriterOptions::new().with_properties(properties.build()).with_skip_arrow_metadata(true);
        let out = AsyncArrowWriter::try_new_with_options(storage.writer(path_of(&url)?), schema.clone(), options)?;
        let statistics = context.as_ref().map(|context| FileStatsAccumulator::new(context.stats_columns(), &stored));
        Ok(OpenFile { layout, url, partition, positions, schema, out, rows: 0, entry: context.zip(statistics) })
    }
}

struct OpenFile {
    layout: FileLayout,
    url: Url,
    /// The one value of each partition column.
    partition: Vec<ArrayRef>,
    /// The positions of the columns that the file itself holds.
    positions: Vec<usize>,
    schema: SchemaRef,
    out: AsyncArrowWriter<BufWriter>,
    rows: usize,
    /// What the log's entry is made of.
    entry: Option<(BoundWriteContext, FileStatsAccumulator)>,
}

impl OpenFile {
    fn write(&mut self, arrays: &[ArrayRef]) -> Result<()> {
        let storage = &self.layout.storage;
        let stored = self.positions.iter().map(|position| arrays[*position].clone()).collect();
        let batch = RecordBatch::try_new(self.schema.clone(), stored)?;
        if let Some((_, statistics)) = &mut self.entry {
            statistics.merge(&batch).map_err(|error| storage.kernel_error(error))?;
        }
        self.rows += batch.num_rows();
        let written = storage.runtime.block_on(async {
            self.out.write(&batch).await?;
            if self.out.memory_size() > ROW_GROUP_BYTES { self.out.flush().await } else { Ok(()) }
        });
        written.map_err(|error| storage.message(error))
    }

    fn close(mut self) -> Result<Written> {
        let storage = self.layout.storage.clone();
        storage.runtime.block_on(self.out.finish()).map_err(|error| storage.message(error))?;
        let bytes = self.out.bytes_written() as u64;
        let values = self.entry.iter().flat_map(|(context, _)| context.physical_partition_values());
        let file = DataFile {
            path: path_of(&self.url)?,
            bytes,
            rows: self.rows,
            deleted: None,
            partition: values.filter_map(|(name, value)| Some((name.clone(), value.clone()?))).collect(),
            statistics: None,
            layout: Arc::new(self.layout),
        };
        let entry = self.entry.map(|(context, statistics)| {
            let statistics = statistics.finish()?.ok_or_else(|| KernelError::internal_error("a file is empty"))?;
            let last_modified = chrono::Utc::now().timestamp_millis();
            let place = FileMeta { location: self.url, last_modified, size: bytes };
            build_add_file_metadata(DataFileMetadata::new(place, statistics), &context)
        });
        Ok(Written { file, entry: entry.transpose().map_err(|error| storage.kernel_error(error))? })
    }
}

/// Writes rows to one file after another.
pub struct DataWriter {
    files: Arc<NewFiles>,
    open: Option<OpenFile>,
}

impl DataWriter {
    /// Takes rows in downflow's own forms, with an array for each of the table's columns.
    pub fn write_values(&mut self, batch: &RecordBatch) -> Result<()> {
        fit::check_bounds(batch, &self.files.columns)?;
        let stored = itertools::izip!(batch.columns(), &self.files.layout.fields, &self.files.columns);
        let stored = stored.map(|(array, field, column)| types::to_stored(array, field).map_err(in_column(column)));
        let stored: Vec<ArrayRef> = stored.try_collect()?;
        let has_empty_text = |position: &usize| {
            stored[*position].as_string_opt::<i32>().is_some_and(|texts| texts.iter().contains(&Some("")))
        };
        if let Some(position) = self.files.partition_by().into_iter().find(has_empty_text) {
            let error = Error::run("a text is empty, and in a partition column it would be read back as NULL");
            return Err(error.in_column(&self.files.columns[position].name).hint("give it another value in the flow"));
        }
        self.write(&stored)
    }

    /// Takes rows with the table's own types.
    pub fn write(&mut self, arrays: &[ArrayRef]) -> Result<()> {
        let values = self.files.partition_by().into_iter().map(|position| arrays[position].clone()).collect_vec();
        let rows = arrays.first().map_or(0, |array| array.len());
        let runs = match values.is_empty() {
            true => Vec::from_iter((rows > 0).then_some(0..rows)),
            false => arrow::compute::partition(&values)?.ranges(),
        };
        for run in runs {
            let partition = values.iter().map(|values| values.slice(run.start, 1)).collect_vec();
            let is_full = |open: &OpenFile| open.out.bytes_written() as u64 >= FILE_BYTES;
            if self.open.as_ref().is_some_and(|open| open.partition != partition || is_full(open)) {
                self.finish()?;
            }
            let open = match &mut self.open {
                Some(open) => open,
                closed => closed.insert(self.files.create(partition)?),
            };
            open.write(&arrays.iter().map(|array| array.slice(run.start, run.len())).collect_vec())?;
        }
        Ok(())
    }

    pub fn finish(&mut self) -> Result<()> {
        let written = self.open.take().map(OpenFile::close).transpose()?;
        self.files.written().extend(written);
        Ok(())
    }
}

/// A store would keep, and charge for, the parts of an upload that is neither finished nor aborted.
impl Drop for DataWriter {
    fn drop(&mut self) {
        if let Some(open) = self.open.take() {
            _ = open.layout.storage.runtime.block_on(open.out.into_inner().abort());
        }
    }
}
