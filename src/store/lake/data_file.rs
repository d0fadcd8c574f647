//! Reads one Parquet file of a table by ranges: only the wanted columns, and only the wanted rows.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, BooleanBufferBuilder, new_null_array};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{Fields, Schema};
use bytes::Bytes;
use delta_kernel::scan::state::DvInfo;
use delta_kernel::schema::StructField;
use delta_kernel::table_features::ColumnMappingMode;
use futures::future::BoxFuture;
use futures::{FutureExt, executor};
use itertools::Itertools;
use object_store::path::Path;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, RowSelection};
use parquet::arrow::async_reader::AsyncFileReader;
use parquet::arrow::{ParquetRecordBatchStreamBuilder, ProjectionMask};
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use url::Url;

use super::storage::Storage;
use super::types;
use crate::error::{Error, Result};
use crate::store::file::parquet::types::{Reading, as_read};
use crate::store::in_column;
use crate::value::Column;

/// Most footers are shorter, and then take one request.
const FOOTER_BYTES: usize = 64 << 10;

/// What all the files that were written under one definition of a table share.
#[derive(Clone)]
pub struct FileLayout {
    pub storage: Arc<Storage>,
    pub table: Url,
    pub fields: Vec<StructField>,
    /// The names of the fields whose values are in the log, and not in the files.
    pub partition_by: Vec<String>,
    pub mapping: ColumnMappingMode,
}

#[derive(Clone)]
pub struct DataFile {
    pub layout: Arc<FileLayout>,
    pub path: Path,
    pub bytes: u64,
    /// This counts the rows that a deletion vector hides too.
    pub rows: usize,
    pub deleted: Option<DvInfo>,
    /// Each partition column's value as the log spells it, by its physical name. A NULL has no entry.
    pub partition: HashMap<String, String>,
    /// The log's statistics, as JSON.
    pub statistics: Option<String>,
}

pub type Arrays = Box<dyn Iterator<Item = Result<Vec<ArrayRef>>> + Send>;

/// The requests run on the shared runtime, so that any thread can wait for them, also one of the engine's.
struct Ranges {
    storage: Arc<Storage>,
    path: Path,
    bytes: u64,
}

impl AsyncFileReader for Ranges {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, ParquetResult<Bytes>> {
        self.get_byte_ranges(vec![range]).map(|pieces| Ok(pieces?.pop().unwrap_or_default())).boxed()
    }

    fn get_byte_ranges(&mut self, ranges: Vec<Range<u64>>) -> BoxFuture<'_, ParquetResult<Vec<Bytes>>> {
        let store = self.storage.store.clone();
        let path = self.path.clone();
        let request = self.storage.runtime.spawn(async move { store.get_ranges(&path, &ranges).await });
        let answer = |answer: Result<object_store::Result<_>, _>| match answer {
            Ok(pieces) => pieces.map_err(|error| ParquetError::External(Box::new(error))),
            Err(error) => Err(ParquetError::External(Box::new(error))),
        };
        request.map(answer).boxed()
    }

    fn get_metadata<'a>(
        &'a mut self,
        _options: Option<&'a ArrowReaderOptions>,
    ) -> BoxFuture<'a, ParquetResult<Arc<ParquetMetaData>>> {
        let bytes = self.bytes;
        let reader = ParquetMetaDataReader::new().with_prefetch_hint(Some(FOOTER_BYTES));
        async move { reader.load_and_finish(self, bytes).await.map(Arc::new) }.boxed()
    }
}

/// Where a column's values come from.
enum Origin {
    /// This is the column's position among the file's.
    File(usize, StructField),
    Partition(StructField),
    /// The file was written before the table had the column.
    Nowhere(StructField),
}

impl FileLayout {
    pub fn field(&self, name: &str) -> Option<&StructField> {
        self.fields.iter().find(|field| field.name() == name)
    }
}

impl DataFile {
    fn ranges(&self) -> Ranges {
        Ranges { storage: self.layout.storage.clone(), path: self.path.clone(), bytes: self.bytes }
    }

    fn error(&self, error: ParquetError) -> Error {
        match error {
            ParquetError::External(inner) => match inner.downcast::<object_store::Error>() {
                Ok(error) => self.layout.storage.error(*error),
                Err(other) => self.layout.storage.message(other).context(&self.path),
            },
            other => Error::from(other).context(&self.path),
        }
    }

    /// Spark's INT96 timestamps are read as microseconds, since nanoseconds would wrap around before the year 9999.
    fn footer(&self) -> Result<ArrowReaderMetadata> {
        let read = || {
            let metadata = executor::block_on(self.ranges().get_metadata(None))?;
            let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
            let plain = ArrowReaderMetadata::try_new(metadata.clone(), options)?;
            let mut leaves = plain.parquet_schema().columns().iter();
            let fields = plain.schema().fields();
            let wanted: Fields = fields.iter().map(|field| as_read(field, &mut leaves, Reading::Main)).collect();
            if wanted == *fields {
                return Ok(plain);
            }
            ArrowReaderMetadata::try_new(metadata, ArrowReaderOptions::new().with_schema(Schema::new(wanted).into()))
        };
        read().map_err(|error| self.error(error))
    }

    /// Reads the number of rows from the file itself.
    pub fn count(&self) -> Result<usize> {
        Ok(rows_in(&self.footer()?))
    }

    pub fn live_rows(&self) -> usize {
        let deleted = self.deleted.as_ref().and_then(|deleted| deleted.cardinality().ok()?);
        self.rows.saturating_sub(deleted.unwrap_or(0) as usize)
    }

    /// Marks the rows that no deletion vector hides.
    pub fn live(&self) -> Result<BooleanBuffer> {
        let mut live = BooleanBufferBuilder::new(self.rows);
        live.append_n(self.rows, true);
        let FileLayout { storage, table, .. } = &*self.layout;
        let deleted = self.deleted.as_ref().map(|deleted| deleted.get_row_indexes(&*storage.kernel, table));
        let deleted = deleted.transpose().map_err(|error| storage.kernel_error(error))?.flatten();
        let deleted = deleted.into_iter().flatten().map(|row| row as usize);
        deleted.filter(|row| *row < self.rows).for_each(|row| live.set_bit(row, false));
        Ok(live.finish())
    }

    /// Returns a partition column's value, as often as there are `rows`.
    pub fn partition_values(&self, field: &StructField, rows: usize) -> Result<ArrayRef> {
        let written = self.partition.get(field.physical_name(self.layout.mapping));
        let Some((written, ty)) = written.zip(field.data_type().as_primitive_opt()) else {
            return Ok(new_null_array(&types::arrow_type(field.data_type())?, rows));
        };
        let values = ty.parse_scalar(written).and_then(|value| value.to_array(rows));
        values.map_err(|error| self.layout.storage.kernel_error(error))
    }

    fn origin(&self, column: &Column, stored: &Fields) -> Origin {
        let layout = &self.layout;
        let Some(field) = layout.field(&column.name).cloned() else { return Origin::Nowhere(types::field_of(column)) };
        match types::position_in(stored, &field, layout.mapping) {
            _ if layout.partition_by.contains(field.name()) => Origin::Partition(field),
            Some(position) => Origin::File(position, field),
            None => Origin::Nowhere(field),
        }
    }

    /// Reads the `wanted` rows in their order, with the table's own types.
    pub fn read(&self, columns: &[Column], wanted: &BooleanBuffer, batch_rows: usize) -> Result<Arrays> {
        let footer = self.footer()?;
        if rows_in(&footer) != wanted.len() {
            let counts = format!("has {} rows, but the log says {}", rows_in(&footer), wanted.len());
            return Err(Error::run(format!("{} {counts}", self.path)).hint("restore a version before it was written"));
        }
        let origins = columns.iter().map(|column| self.origin(column, footer.schema().fields())).collect_vec();
        let in_file = |origin: &Origin| if let Origin::File(position, _) = origin { Some(*position) } else { None };
        let positions = origins.iter().filter_map(in_file).sorted().dedup().collect_vec();
        let projection = ProjectionMask::roots(footer.parquet_schema(), positions.iter().copied());
        let mut builder = ParquetRecordBatchStreamBuilder::new_with_metadata(self.ranges(), footer);
        if wanted.count_set_bits() < wanted.len() {
            builder = builder.with_row_selection(RowSelection::from_filters(&[BooleanArray::from(wanted.clone())]));
        }
        let batches = builder.with_projection(projection).with_batch_size(batch_rows).build()?;
        let file = self.clone();
        let columns = columns.to_vec();
        Ok(Box::new(executor::block_on_stream(Box::pin(batches)).map(move |batch| {
            let batch = batch.map_err(|error| file.error(error))?;
            let array = |origin: &Origin| match origin {
                Origin::File(position, field) => {
                    let stored = batch.column(positions.partition_point(|other| other < position));
                    types::as_declared(stored, field.data_type(), file.layout.mapping)
                }
                Origin::Partition(field) => file.partition_values(field, batch.num_rows()),
                Origin::Nowhere(field) => Ok(new_null_array(&types::arrow_type(field.data_type())?, batch.num_rows())),
            };
            origins.iter().zip(&columns).map(|(origin, column)| array(origin).map_err(in_column(column))).collect()
        })))
    }

    /// Like `read`, with the arrays in downflow's own forms.
    pub fn read_values(&self, columns: &[Column], wanted: &BooleanBuffer, batch_rows: usize) -> Result<Arrays> {
        let arrays = self.read(columns, wanted, batch_rows)?;
        Ok(Box::new(arrays.map(|arrays| arrays?.iter().map(types::to_own).collect())))
    }
}

fn rows_in(footer: &ArrowReaderMetadata) -> usize {
    footer.metadata().row_groups().iter().map(|group| group.num_rows().unsigned_abs() as usize).sum()
}
