//! Opens a Parquet file by its footer.

use std::sync::Arc;

use arrow::datatypes::{Fields, Schema};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
};
use parquet::file::metadata::{FileMetaData, ParquetMetaData, ParquetMetaDataReader, RowGroupMetaData};

use super::types::{self, Reading};
use crate::error::{Error, Result};
use crate::plan::catalog::Table;
use crate::store::file::Located;
use crate::value::batch::BATCH_ROWS;

pub struct Footer {
    main: ArrowReaderMetadata,
    pub table: Table,
}

/// Some writers give a wrong total of rows, and the reader would take a total of 0 at its word.
fn with_counted_rows(metadata: ParquetMetaData) -> ParquetMetaData {
    let rows = metadata.row_groups().iter().map(RowGroupMetaData::num_rows).fold(0, i64::saturating_add);
    let file = metadata.file_metadata();
    if file.num_rows() == rows {
        return metadata;
    }
    let created_by = file.created_by().map(Into::into);
    let notes = file.key_value_metadata().cloned();
    let file = FileMetaData::new(
        file.version(),
        rows,
        created_by,
        notes,
        file.schema_descr_ptr(),
        file.column_orders().cloned(),
    );
    ParquetMetaData::new(file, metadata.row_groups().to_vec())
}

fn for_reading(plain: &ArrowReaderMetadata, reading: Reading) -> Result<ArrowReaderMetadata> {
    let mut leaves = plain.parquet_schema().columns().iter();
    let fields: Fields =
        plain.schema().fields().iter().map(|field| types::as_read(field, &mut leaves, reading)).collect();
    if fields == *plain.schema().fields() {
        return Ok(plain.clone());
    }
    let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields)));
    Ok(ArrowReaderMetadata::try_new(plain.metadata().clone(), options)?)
}

impl Footer {
    pub fn of(file: &Located) -> Result<Footer> {
        let opened = file.open()?;
        let read = || {
            let metadata = with_counted_rows(ParquetMetaDataReader::new().parse_and_finish(&opened)?);
            for_reading(&ArrowReaderMetadata::try_new(metadata.into(), ArrowReaderOptions::new())?, Reading::Main)
        };
        let main = read().map_err(|error: Error| {
            error.context(&file.shown).hint("check that the file is Parquet, and was copied whole")
        })?;
        let columns = main.schema().fields().iter().map(|field| types::column_of(field)).collect();
        Ok(Footer { main, table: Table { columns, ..Table::default() } })
    }

    pub fn fields(&self) -> &Fields {
        self.main.schema().fields()
    }

    pub fn rows(&self) -> u64 {
        self.main.metadata().file_metadata().num_rows().unsigned_abs()
    }

    fn leaves_of(&self, position: usize) -> impl Iterator<Item = usize> {
        let leaves = self.main.parquet_schema();
        (0..leaves.num_columns()).filter(move |leaf| leaves.get_column_root_idx(*leaf) == position)
    }

    /// Whether the file's schema or statistics say that a column is all NULL. Writers give such a column any type.
    pub fn has_no_value(&self, position: usize) -> bool {
        let stored = self.fields()[position].data_type();
        let leaf = self.leaves_of(position).next();
        let is_all_null = |group: &RowGroupMetaData| {
            let nulls = leaf.and_then(|leaf| group.column(leaf).statistics()?.null_count_opt());
            group.num_rows() == 0 || !stored.is_nested() && nulls == Some(group.num_rows().unsigned_abs())
        };
        stored.is_null() || self.main.metadata().row_groups().iter().all(is_all_null)
    }

    /// Whether one reading gives only a part of the column's values.
    pub fn has_rest(&self, position: usize) -> bool {
        let mut marks =
            self.leaves_of(position).filter_map(|leaf| types::mark_of_leaf(&self.main.parquet_schema().column(leaf)));
        marks.any(|mark| [types::INT96, types::INTERVAL].contains(&mark))
    }

    /// Reads the columns at these positions, which must rise.
    pub fn batches(&self, file: &Located, positions: &[usize], reading: Reading) -> Result<ParquetRecordBatchReader> {
        let mask = ProjectionMask::roots(self.main.parquet_schema(), positions.iter().copied());
        let reader =
            ParquetRecordBatchReaderBuilder::new_with_metadata(file.open()?, for_reading(&self.main, reading)?);
        Ok(reader.with_projection(mask).with_batch_size(BATCH_ROWS).build()?)
    }
}
