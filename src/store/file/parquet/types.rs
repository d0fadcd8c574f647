//! Parquet's types, as Arrow's and as downflow's.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields, IntervalUnit, TimeUnit};
use parquet::basic::{ConvertedType, LogicalType, Type as PhysicalType};
use parquet::schema::types::{ColumnDescPtr, ColumnDescriptor};

use crate::value::{Column, Type, batch};

/// The key in a field's metadata that says what Arrow's type leaves out.
const MARK: &str = "downflow.type";
/// Marks a text column that holds decimals, for which no one scale is known. It is the only mark that files hold.
const DECIMAL: &str = "numeric";
pub const UUID: &str = "uuid";
pub const INT96: &str = "int96";
pub const INTERVAL: &str = "interval";
const ENUM: &str = "enum";
const JSON: &str = "json";

/// The reader gives only a part of an INT96 or an interval at a time, so a file with those is read in two ways.
#[derive(Clone, Copy, PartialEq)]
pub enum Reading {
    /// Gives an INT96's microseconds, and an interval's days and time.
    Main,
    /// Gives an INT96's nanoseconds, which wrap around far from today, and an interval's months.
    Rest,
}

pub fn mark(field: &Field) -> Option<&str> {
    field.metadata().get(MARK).map(String::as_str)
}

fn marked(field: Field, mark: &str) -> Field {
    let metadata = field.metadata().iter().map(|(key, value)| (key.clone(), value.clone()));
    let metadata: HashMap<_, _> = metadata.chain([(MARK.to_owned(), mark.to_owned())]).collect();
    field.with_metadata(metadata)
}

pub fn mark_of_leaf(leaf: &ColumnDescriptor) -> Option<&'static str> {
    match (leaf.logical_type_ref(), leaf.converted_type()) {
        _ if leaf.physical_type() == PhysicalType::INT96 => Some(INT96),
        (Some(LogicalType::Uuid), _) => Some(UUID),
        (Some(LogicalType::Enum), _) | (_, ConvertedType::ENUM) => Some(ENUM),
        (Some(LogicalType::Json), _) | (_, ConvertedType::JSON) => Some(JSON),
        (_, ConvertedType::INTERVAL) => Some(INTERVAL),
        _ => None,
    }
}

/// Returns the field as the reader must be asked for it. `leaves` are the file's columns from the field's first on.
pub fn as_read(field: &FieldRef, leaves: &mut std::slice::Iter<ColumnDescPtr>, reading: Reading) -> FieldRef {
    use DataType::*;
    let mut inner = |field: &FieldRef| as_read(field, leaves, reading);
    let with_type = |ty: DataType| Field::clone(field).with_data_type(ty);
    Arc::new(match field.data_type() {
        List(item) => with_type(List(inner(item))),
        LargeList(item) => with_type(LargeList(inner(item))),
        ListView(item) => with_type(ListView(inner(item))),
        LargeListView(item) => with_type(LargeListView(inner(item))),
        FixedSizeList(item, length) => with_type(FixedSizeList(inner(item), *length)),
        Map(entries, is_sorted) => with_type(Map(inner(entries), *is_sorted)),
        Struct(members) => with_type(Struct(members.iter().map(inner).collect::<Fields>())),
        stored => {
            let Some(mark) = leaves.next().and_then(|leaf| mark_of_leaf(leaf)) else { return field.clone() };
            let zone = if let Timestamp(_, zone) = stored { zone.clone() } else { None };
            let ty = match (mark, reading) {
                (INT96, Reading::Main) => Timestamp(TimeUnit::Microsecond, zone),
                (INT96, Reading::Rest) => Timestamp(TimeUnit::Nanosecond, None),
                (INTERVAL, Reading::Main) => Interval(IntervalUnit::DayTime),
                (INTERVAL, Reading::Rest) => Interval(IntervalUnit::YearMonth),
                (ENUM, _) => Utf8,
                _ => stored.clone(),
            };
            marked(with_type(ty), mark)
        }
    })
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
        Interval(_) | Duration(_) => Type::Interval,
        Dictionary(_, values) => type_of(values),
        _ => Type::TEXT,
    }
}

pub fn column_of(field: &Field) -> Column {
    let ty = match mark(field) {
        Some(DECIMAL) => Type::DECIMAL,
        Some(UUID) => Type::Uuid,
        _ => type_of(field.data_type()),
    };
    Column::new(field.name(), ty)
}

/// Whether a column that was read as this field would be written with the type that it had.
pub fn can_be_written(field: &Field) -> bool {
    let is_plain = !field.data_type().is_nested() && column_of(field).ty != Type::Interval;
    is_plain && mark(field).is_none_or(|mark| mark == DECIMAL)
}

pub fn field_of(column: &Column) -> Field {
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
        Type::Decimal { .. } => return marked(Field::new(&column.name, DataType::Utf8, true), DECIMAL),
        Type::Date => DataType::Date32,
        Type::Time => DataType::Time64(TimeUnit::Microsecond),
        Type::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
        Type::TimestampTz => DataType::Timestamp(TimeUnit::Microsecond, Some("+00:00".into())),
        _ => batch::arrow_type(column.ty.form()),
    };
    Field::new(&column.name, stored, true)
}
