//! Delta Lake's types, as Arrow's and as downflow's.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, ListArray, MapArray, StructArray, new_null_array};
use arrow::datatypes::{DataType as ArrowType, Field, Fields, Int64Type};
use delta_kernel::engine::arrow_conversion::TryIntoArrow;
use delta_kernel::schema::{DataType, MetadataValue, PrimitiveType, StructField};
use delta_kernel::table_features::ColumnMappingMode;

use crate::error::{Error, Result};
use crate::store::file::parquet::values::{Stored, convert};
use crate::value::{Column, Type, Value, text, time};

/// The key in a field's metadata that marks a text as a decimal without a fixed scale, as it does in Parquet files.
const MARK: &str = "downflow.type";
const DECIMAL: &str = "numeric";
/// The key under which Spark keeps the length of a `varchar`.
const DECLARED_TEXT: &str = "__CHAR_VARCHAR_TYPE_STRING";
const MOST_DIGITS: u16 = 38;

fn note<'a>(field: &'a StructField, key: &str) -> Option<&'a str> {
    if let MetadataValue::String(text) = field.metadata().get(key)? { Some(text) } else { None }
}

/// Lists, maps and structs are read as JSON.
pub fn column_of(field: &StructField) -> Column {
    let length = || note(field, DECLARED_TEXT)?.split(['(', ')']).nth(1)?.parse().ok();
    let ty = match field.data_type().as_primitive_opt() {
        Some(PrimitiveType::Boolean) => Type::Bool,
        Some(PrimitiveType::Byte | PrimitiveType::Short) => Type::SmallInt,
        Some(PrimitiveType::Integer) => Type::Int,
        Some(PrimitiveType::Long) => Type::BigInt,
        Some(PrimitiveType::Float) => Type::Real,
        Some(PrimitiveType::Double) => Type::Double,
        Some(PrimitiveType::Decimal(decimal)) => Type::decimal(decimal.precision().into(), decimal.scale().into()),
        Some(PrimitiveType::Binary) => Type::Bytes,
        Some(PrimitiveType::Date) => Type::Date,
        Some(PrimitiveType::TimestampNtz) => Type::Timestamp,
        Some(PrimitiveType::Timestamp) => Type::TimestampTz,
        Some(PrimitiveType::String) if note(field, MARK) == Some(DECIMAL) => Type::DECIMAL,
        Some(PrimitiveType::String) => Type::Text(length()),
        _ => Type::TEXT,
    };
    Column::new(field.name(), ty)
}

/// Returns the field that a new table has for the column.
pub fn field_of(column: &Column) -> StructField {
    let fixed = |precision: Option<u16>, scale: Option<u16>| {
        DataType::decimal(precision.unwrap_or(MOST_DIGITS).try_into().ok()?, scale?.try_into().ok()?).ok()
    };
    let ty = match column.ty {
        Type::Bool => DataType::BOOLEAN,
        Type::SmallInt => DataType::SHORT,
        Type::Int => DataType::INTEGER,
        Type::BigInt => DataType::LONG,
        Type::Real => DataType::FLOAT,
        Type::Double => DataType::DOUBLE,
        Type::Decimal { precision, scale } => match fixed(precision, scale) {
            Some(ty) => ty,
            None => return StructField::nullable(&column.name, DataType::STRING).with_metadata([(MARK, DECIMAL)]),
        },
        Type::Bytes => DataType::BINARY,
        Type::Date => DataType::DATE,
        Type::Timestamp => DataType::TIMESTAMP_NTZ,
        Type::TimestampTz => DataType::TIMESTAMP,
        _ => DataType::STRING,
    };
    StructField::nullable(&column.name, ty)
}

/// Whether the values that downflow reads from such a column can be written back to it.
pub fn is_plain(ty: &DataType) -> bool {
    use PrimitiveType::{IntervalDayTime, IntervalYearMonth, Void};
    ty.as_primitive_opt().is_some_and(|ty| !matches!(ty, IntervalDayTime | IntervalYearMonth | Void))
}

pub fn arrow_type(ty: &DataType) -> Result<ArrowType> {
    Ok(ty.try_into_arrow()?)
}

/// Finds a field among those of a data file, which may know it by a number or another name.
pub fn position_in(fields: &Fields, field: &StructField, mapping: ColumnMappingMode) -> Option<usize> {
    let number = field.column_mapping_id().filter(|_| mapping == ColumnMappingMode::Id).map(|id| id.to_string());
    let number_of = |stored: &Field| stored.metadata().get(parquet::arrow::PARQUET_FIELD_ID_META_KEY).cloned();
    if number.is_some() && fields.iter().any(|stored| number_of(stored).is_some()) {
        return fields.iter().position(|stored| number_of(stored) == number);
    }
    let name = field.physical_name(mapping);
    let in_any_case = || fields.iter().position(|stored| stored.name().to_lowercase() == name.to_lowercase());
    fields.iter().position(|stored| stored.name() == name).or_else(in_any_case)
}

/// Gives an array from a data file the type that the table now has, which may be wider or have other members.
pub fn as_declared(array: &ArrayRef, ty: &DataType, mapping: ColumnMappingMode) -> Result<ArrayRef> {
    let field = |name: &str, array: &ArrayRef| Field::new(name, array.data_type().clone(), true);
    Ok(match (ty, array.data_type()) {
        (DataType::Struct(members), ArrowType::Struct(stored)) => {
            let member = |member: &StructField| {
                let values = match position_in(stored, member, mapping) {
                    Some(at) => as_declared(array.as_struct().column(at), member.data_type(), mapping)?,
                    None => new_null_array(&arrow_type(member.data_type())?, array.len()),
                };
                Ok((field(member.name(), &values), values))
            };
            let (fields, values): (Vec<_>, _) = members.fields().map(member).collect::<Result<_>>()?;
            Arc::new(StructArray::try_new(fields.into(), values, array.logical_nulls())?)
        }
        (DataType::Array(list), ArrowType::List(_)) => {
            let (_, offsets, items, nulls) = array.as_list::<i32>().clone().into_parts();
            let items = as_declared(&items, list.element_type(), mapping)?;
            Arc::new(ListArray::try_new(field("item", &items).into(), offsets, items, nulls)?)
        }
        (DataType::Map(map), ArrowType::Map(..)) => {
            let stored = array.as_map();
            let keys = as_declared(stored.keys(), map.key_type(), mapping)?;
            let values = as_declared(stored.values(), map.value_type(), mapping)?;
            let sides = vec![field("key", &keys).with_nullable(false), field("value", &values)];
            let entries: ArrayRef = Arc::new(StructArray::try_new(sides.into(), vec![keys, values], None)?);
            let entry = field("entries", &entries).with_nullable(false).into();
            let entries = entries.as_struct().clone();
            Arc::new(MapArray::try_new(entry, stored.offsets().clone(), entries, array.logical_nulls(), false)?)
        }
        _ if is_plain(ty) => convert(array, &arrow_type(ty)?)?,
        _ => return Err(Error::run(format!("downflow cannot read the type {ty}")).hint("leave the column out")),
    })
}

/// Turns an array of one of the table's types into downflow's own form.
pub fn to_own(array: &ArrayRef) -> Result<ArrayRef> {
    Stored { field: &Field::new("", array.data_type().clone(), true), main: array, rest: array }.values()
}

/// Turns a column's values into the table's type. They must be within the column's bounds.
pub fn to_stored(array: &ArrayRef, field: &StructField) -> Result<ArrayRef> {
    let ty = column_of(field).ty;
    if ty == Type::Date || ty.is_timestamp() {
        let mut moments = array.as_primitive::<Int64Type>().iter().flatten();
        if let Some(moment) = moments.find(|moment| !time::is_in_usual_years(*moment, &ty)) {
            let shown = text::show(&Value::Int(moment), &ty);
            return Err(Error::run(format!("{shown} is outside the years 1 to 9999, which a Delta table can hold"))
                .hint("replace such values in the flow"));
        }
    }
    if !field.is_nullable() && array.null_count() > 0 {
        return Err(Error::run("a value is NULL, and the table says NOT NULL").hint("give it a value in the flow"));
    }
    convert(array, &arrow_type(field.data_type())?)
}
