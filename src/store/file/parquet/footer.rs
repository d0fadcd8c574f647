//! Opens a Parquet file by its footer.

use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields, Schema};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::basic::{ColumnOrder, ConvertedType, Type as PhysicalType};
use parquet::file::metadata::{FileMetaData, ParquetMetaData, ParquetMetaDataReader, RowGroupMetaData};

use super::chunks::Chunks;
use super::types::{self, Reading};
use super::values::Stored;
use crate::error::{Error, Result};
use crate::plan::catalog::Table;
use crate::store::file::Located;
use crate::value::batch::Cells;
use crate::value::{Owned, Value};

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
        let opened = Chunks::open_footer(file)?;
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

    pub fn groups(&self) -> &[RowGroupMetaData] {
        self.main.metadata().row_groups()
    }

    /// Whether the column is plain text, which the reader checks to be UTF-8 in whichever array it gives it.
    pub fn is_plain_text(&self, position: usize) -> bool {
        let field = &self.fields()[position];
        let is_utf8 = |leaf| self.main.parquet_schema().column(leaf).converted_type() == ConvertedType::UTF8;
        field.data_type().is_string() && types::mark(field).is_none() && self.leaves_of(position).all(is_utf8)
    }

    /// Returns the column's lowest and highest value in each row group, where the statistics can be relied on.
    pub fn ranges(&self, position: usize) -> Option<Vec<Option<[Owned; 2]>>> {
        use DataType::*;
        let field = &self.fields()[position];
        // Statistics leave out a float's NaN, and the other types are not ordered as they are stored.
        let is_ordered = match field.data_type() {
            Int8 | Int16 | Int32 | Int64 | Date32 | Timestamp(..) | Decimal128(_, 0..) => types::mark(field).is_none(),
            _ => self.is_plain_text(position),
        };
        let leaf = self.leaves_of(position).next().filter(|_| is_ordered)?;
        let converter = StatisticsConverter::from_column_index(leaf, field, self.main.parquet_schema()).ok()?;
        let ends = [converter.row_group_mins(self.groups()).ok()?, converter.row_group_maxes(self.groups()).ok()?];
        let [lowest, highest] = ends.map(|ends| Stored { field, main: &ends, rest: &ends }.values().ok());
        let [lowest, highest] = [lowest?, highest?];
        let ends = [Cells::new(&lowest).ok()?, Cells::new(&highest).ok()?];
        // Old writers compared bytes as if they were signed.
        let has_order =
            matches!(self.main.metadata().file_metadata().column_order(leaf), ColumnOrder::TYPE_DEFINED_ORDER(_));
        let range = |(number, group): (usize, &RowGroupMetaData)| {
            let statistics = group.column(leaf).statistics()?;
            let is_integer = matches!(statistics.physical_type(), PhysicalType::INT32 | PhysicalType::INT64);
            let is_reliable = is_integer || has_order && !statistics.is_min_max_deprecated();
            let range = ends.each_ref().map(|ends| ends.get(number).into_owned());
            (is_reliable && !range.iter().any(Value::is_null)).then_some(range)
        };
        Some(self.groups().iter().enumerate().map(range).collect())
    }

    /// Prepares to read some columns of some row groups. Those in `as_views`, which are plain text, come as `Utf8View`.
    pub fn reader(
        &self,
        file: &Located,
        groups: Range<usize>,
        positions: &[usize],
        as_views: &[usize],
        reading: Reading,
    ) -> Result<ParquetRecordBatchReaderBuilder<Chunks>> {
        let mut metadata = for_reading(&self.main, reading)?;
        let mut fields = metadata.schema().fields().to_vec();
        for position in as_views {
            fields[*position] = Arc::new(Field::clone(&fields[*position]).with_data_type(DataType::Utf8View));
        }
        if fields[..] != metadata.schema().fields()[..] {
            let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields)));
            metadata = ArrowReaderMetadata::try_new(metadata.metadata().clone(), options)?;
        }
        let mask = ProjectionMask::roots(self.main.parquet_schema(), positions.iter().copied());
        let leaves: Vec<usize> =
            (0..self.main.parquet_schema().num_columns()).filter(|leaf| mask.leaf_included(*leaf)).collect();
        let chosen =
            self.groups()[groups.clone()].iter().map(|group| leaves.iter().map(|leaf| group.column(*leaf)).collect());
        let reader = ParquetRecordBatchReaderBuilder::new_with_metadata(Chunks::open(file, chosen)?, metadata);
        Ok(reader.with_projection(mask).with_row_groups(groups.collect()))
    }
}
