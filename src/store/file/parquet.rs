//! Parquet files.

use std::collections::HashMap;
use std::fs::File;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringArray, new_null_array};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field, Int64Type, Schema, SchemaRef, TimeUnit};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use itertools::Itertools;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::arrow::{ArrowWriter, ProjectionMask};
use parquet::basic::Compression;
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::properties::WriterProperties;

use super::Located;
use crate::error::{Error, Result};
use crate::plan::catalog::Table;
use crate::store::{Writer, in_column, transfer};
use crate::value::batch::{self, BATCH_ROWS, Consumer};
use crate::value::{Column, Type, fit, time};

/// Marks a text column that holds decimals, for which no one scale is known.
const DECIMAL_MARK: (&str, &str) = ("downflow.type", "numeric");
const ROW_GROUP_BYTES: usize = 64 << 20;

impl From<parquet::errors::ParquetError> for Error {
    fn from(error: parquet::errors::ParquetError) -> Error {
        Error::run(error.to_string())
    }
}

fn convert(array: &dyn Array, to: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })?)
}

fn type_of(stored: &DataType) -> Type {
    use DataType::*;
    match stored {
        Boolean => Type::Bool,
        Int8 | Int16 | UInt8 => Type::SmallInt,
        Int32 | UInt16 => Type::Int,
        Int64 | UInt32 => Type::BigInt,
        UInt64 => Type::decimal(20, 0),
        Float16 | Float32 => Type::Real,
        Float64 => Type::Double,
        Decimal32(precision, scale @ 0..)
        | Decimal64(precision, scale @ 0..)
        | Decimal128(precision, scale @ 0..)
        | Decimal256(precision, scale @ 0..) => Type::decimal((*precision).into(), *scale as u16),
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => Type::Bytes,
        Date32 | Date64 => Type::Date,
        Time32(_) | Time64(_) => Type::Time,
        Timestamp(_, None) => Type::Timestamp,
        Timestamp(..) => Type::TimestampTz,
        Dictionary(_, values) => type_of(values),
        _ => Type::TEXT,
    }
}

fn column_of(field: &Arc<Field>) -> Column {
    let is_decimal = field.metadata().get(DECIMAL_MARK.0).is_some_and(|mark| mark == DECIMAL_MARK.1);
    Column::new(field.name(), if is_decimal { Type::DECIMAL } else { type_of(field.data_type()) })
}

fn open(file: &Located) -> Result<(ParquetRecordBatchReaderBuilder<File>, Table)> {
    let reader = ParquetRecordBatchReaderBuilder::try_new(file.open()?)
        .map_err(|error| Error::from(error).context(&file.shown))?;
    let columns = reader.schema().fields().iter().map(column_of).collect();
    Ok((reader, Table { columns, ..Table::default() }))
}

/// Whether the file's schema or statistics say that a column is all NULL. Writers give such a column any type.
fn has_no_value(reader: &ParquetRecordBatchReaderBuilder<File>, position: usize) -> bool {
    let stored = reader.schema().field(position).data_type();
    let leaves = reader.parquet_schema();
    let leaf = (0..leaves.num_columns()).find(|leaf| leaves.get_column_root_idx(*leaf) == position);
    let is_all_null = |group: &RowGroupMetaData| {
        let nulls = leaf.and_then(|leaf| group.column(leaf).statistics()?.null_count_opt());
        group.num_rows() == 0 || !stored.is_nested() && nulls == Some(group.num_rows().unsigned_abs())
    };
    stored.is_null() || reader.metadata().row_groups().iter().all(is_all_null)
}

/// Returns a type for both. A `real` holds few integers or decimals exactly, so with them it becomes a double.
fn common_type(one: &Type, other: &Type) -> Option<Type> {
    one.common(other).map(|common| if common == Type::Real && one != other { Type::Double } else { common })
}

/// Returns the files' columns and their total of rows. Each column's type holds its values in all the files.
pub fn describe(files: &[Located]) -> Result<(Vec<Column>, u64)> {
    let mut columns = open(&files[0])?.1.columns;
    // For each column, the first file in which it has a value.
    let mut typed_by: Vec<Option<&Located>> = vec![None; columns.len()];
    let mut rows = 0;
    let hint = "narrow the pattern, and join the tables with `union all`";
    for file in files {
        let (reader, own) = open(file)?;
        let differs = || Error::run(format!("{} and {} have different columns", files[0].shown, file.shown)).hint(hint);
        if own.columns.len() != columns.len() {
            return Err(differs());
        }
        for (column, typed_by) in columns.iter_mut().zip(&mut typed_by) {
            let position = own.column_for(&column.name).ok_or_else(differs)?;
            let ty = &own.columns[position].ty;
            if *ty == column.ty && typed_by.is_some() || has_no_value(&reader, position) {
                continue;
            }
            column.ty = match typed_by {
                None => ty.clone(),
                Some(first) => common_type(&column.ty, ty).ok_or_else(|| {
                    let Column { name, ty: earlier, .. } = &*column;
                    Error::run(format!("column {name} is {earlier} in {}, but {ty} in {}", first.shown, file.shown))
                        .hint(hint)
                })?,
            };
            typed_by.get_or_insert(file);
        }
        rows += reader.metadata().file_metadata().num_rows().unsigned_abs();
    }
    Ok((columns, rows))
}

fn from_stored(array: &ArrayRef, ty: &Type) -> Result<ArrayRef> {
    let in_micros = |unit: &TimeUnit| -> Result<ArrayRef> {
        let counts = convert(array, &DataType::Int64)?;
        let micros = counts.as_primitive::<Int64Type>().try_unary::<_, Int64Type, Error>(|count| match unit {
            TimeUnit::Second => count.checked_mul(time::SECOND).ok_or_else(time::out_of_range),
            TimeUnit::Millisecond => count.checked_mul(1000).ok_or_else(time::out_of_range),
            TimeUnit::Microsecond => Ok(count),
            TimeUnit::Nanosecond if count % 1000 == 0 => Ok(count / 1000),
            TimeUnit::Nanosecond => Err(Error::run("a time has nanoseconds, and downflow keeps microseconds")
                .hint("write the file with microseconds")),
        })?;
        Ok(Arc::new(micros))
    };
    match array.data_type() {
        DataType::Null => Ok(new_null_array(&batch::arrow_type(ty.form()), array.len())),
        DataType::Dictionary(_, values) => from_stored(&convert(array, values)?, ty),
        DataType::Timestamp(unit, _) | DataType::Time32(unit) | DataType::Time64(unit) => in_micros(unit),
        DataType::Date64 => convert(&convert(array, &DataType::Date32)?, &DataType::Int64),
        nested if nested.is_nested() => {
            let formatter = ArrayFormatter::try_new(array, &FormatOptions::default().with_null("null"))?;
            let text = |row| array.is_valid(row).then(|| formatter.value(row).to_string());
            Ok(Arc::new((0..array.len()).map(text).collect::<StringArray>()))
        }
        _ => convert(array, &batch::arrow_type(ty.form())),
    }
}

/// Reads `columns` from the file. A column that the file lacks is NULL.
pub fn read(file: &Located, columns: &[Column], consumer: Consumer) -> Result<()> {
    let (reader, own) = open(file)?;
    let positions = columns.iter().map(|column| own.column_for(&column.name)).collect_vec();
    let read = positions.iter().flatten().copied().sorted().dedup().collect_vec();
    let as_stored = |(position, column): (&Option<usize>, _)| position.map_or(column, |at| &own.columns[at]).clone();
    let stored = positions.iter().zip(columns).map(as_stored).collect_vec();
    let mask = ProjectionMask::roots(reader.parquet_schema(), read.clone());
    for batch in reader.with_projection(mask).with_batch_size(BATCH_ROWS).build()? {
        let batch = batch.map_err(|error| Error::from(error).context(&file.shown))?;
        let arrays = positions.iter().zip(&stored).map(|(position, column)| {
            match read.iter().position(|read| Some(*read) == *position) {
                Some(index) => from_stored(batch.column(index), &column.ty)
                    .map_err(|error| in_column(column)(error).context(&file.shown)),
                None => Ok(new_null_array(&batch::arrow_type(column.ty.form()), batch.num_rows())),
            }
        });
        let batch = RecordBatch::try_new(batch::schema(&stored), arrays.try_collect()?)?;
        consumer(transfer::convert(&batch, &stored, columns)?)?;
    }
    Ok(())
}

fn field_of(column: &Column) -> Field {
    let stored = match column.ty {
        Type::SmallInt => DataType::Int16,
        Type::Int => DataType::Int32,
        Type::Real => DataType::Float32,
        Type::Decimal { precision: Some(precision @ 39..=76), scale: Some(scale) } => {
            DataType::Decimal256(precision as u8, scale as i8)
        }
        Type::Decimal { precision: precision @ (None | Some(..=38)), scale: Some(scale @ ..=38) } => {
            DataType::Decimal128(precision.unwrap_or(38) as u8, scale as i8)
        }
        Type::Decimal { .. } => {
            return Field::new(&column.name, DataType::Utf8, true)
                .with_metadata(HashMap::from([(DECIMAL_MARK.0.to_owned(), DECIMAL_MARK.1.to_owned())]));
        }
        Type::Date => DataType::Date32,
        Type::Time => DataType::Time64(TimeUnit::Microsecond),
        Type::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
        Type::TimestampTz => DataType::Timestamp(TimeUnit::Microsecond, Some("+00:00".into())),
        _ => batch::arrow_type(column.ty.form()),
    };
    Field::new(&column.name, stored, true)
}

struct ParquetOutput {
    out: ArrowWriter<File>,
    schema: SchemaRef,
    rows: u64,
}

pub fn writer(file: File, columns: &[Column], earlier: Option<&Located>) -> Result<Box<dyn Writer>> {
    let schema = Arc::new(Schema::new(columns.iter().map(field_of).collect_vec()));
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let mut output =
        ParquetOutput { out: ArrowWriter::try_new(file, schema.clone(), Some(properties))?, schema, rows: 0 };
    earlier.map_or(Ok(()), |earlier| read(earlier, columns, &mut |batch| output.write(&batch)))?;
    Ok(Box::new(ParquetOutput { rows: 0, ..output }))
}

impl Writer for ParquetOutput {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let columns = self.schema.fields().iter().map(column_of).collect_vec();
        fit::check_bounds(batch, &columns)?;
        let stored = batch.columns().iter().zip(self.schema.fields()).zip(&columns);
        let arrays =
            stored.map(|((array, field), column)| convert(array, field.data_type()).map_err(in_column(column)));
        self.out.write(&RecordBatch::try_new(self.schema.clone(), arrays.try_collect()?)?)?;
        self.rows += batch.num_rows() as u64;
        if self.out.memory_size() > ROW_GROUP_BYTES { Ok(self.out.flush()?) } else { Ok(()) }
    }

    fn finish(self: Box<Self>) -> Result<u64> {
        self.out.close()?;
        Ok(self.rows)
    }
}
