//! Arrays in DuckDB's types, to and from the five forms in which values travel.

use std::fmt::Write;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Decimal128Array, StringArray, StringBuilder};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Date32Type, Decimal128Type, Int64Type, TimeUnit};

use crate::error::{Error, Result};
use crate::sql::dialect::duckdb::{OPEN_PLACES, interval_text};
use crate::value::interval::Interval;
use crate::value::{Form, Type, batch, time};

/// DuckDB's infinite date. Its infinite timestamps are the same numbers as downflow's.
const INFINITE_DAYS: i32 = i32::MAX;

/// Fails where Arrow's usual cast would give NULL.
fn cast(array: &dyn Array, to: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })?)
}

/// Converts a column of a result. An interval must come as DuckDB's text.
pub fn received(array: &ArrayRef, ty: &Type) -> Result<ArrayRef> {
    Ok(match array.data_type() {
        DataType::Date32 => Arc::new(array.as_primitive::<Date32Type>().unary::<_, Int64Type>(|days| match days {
            INFINITE_DAYS => time::INFINITY,
            _ if days == -INFINITE_DAYS => time::NEGATIVE_INFINITY,
            _ => days.into(),
        })),
        DataType::Decimal128(..) if ty.form() == Form::Text => {
            Arc::new(decimal_texts(array.as_primitive::<Decimal128Type>(), ty))
        }
        DataType::Utf8 if *ty == Type::Interval => Arc::new(respelled(array, |interval| interval.to_string())?),
        _ => cast(array, &batch::arrow_type(ty.form()))?,
    })
}

/// A decimal whose scale varies loses the zeros that only fill DuckDB's fixed places.
fn decimal_texts(numbers: &Decimal128Array, ty: &Type) -> StringArray {
    let places = usize::from(numbers.scale().unsigned_abs());
    let is_padded = ty.scale().is_none() && places >= OPEN_PLACES.into();
    let mut texts = StringBuilder::with_capacity(numbers.len(), numbers.len() * 8);
    let mut digits = String::new();
    for number in numbers {
        let Some(number) = number else {
            texts.append_null();
            continue;
        };
        digits.clear();
        _ = write!(
            digits,
            "{}{:0width$}",
            if number < 0 { "-" } else { "" },
            number.unsigned_abs(),
            width = places + 1
        );
        if places > 0 {
            digits.insert(digits.len() - places, '.');
        }
        texts.append_value(if is_padded { digits.trim_end_matches('0').trim_end_matches('.') } else { &digits });
    }
    texts.finish()
}

fn respelled(intervals: &ArrayRef, spell: impl Fn(Interval) -> String) -> Result<StringArray> {
    let texts = intervals.as_string_opt::<i32>().ok_or_else(|| Error::internal("an interval that is no text"))?;
    texts.iter().map(|text| text.map(|text| Interval::parse(text).map(&spell)).transpose()).collect()
}

/// Names the type in which DuckDB gets such values. It converts them to the column's own type without loss, or fails.
pub fn sent_type(ty: &Type) -> &'static str {
    match (ty, ty.form()) {
        (Type::Date, _) => "DATE",
        (Type::Time, _) => "TIME",
        (Type::Timestamp, _) => "TIMESTAMP",
        (Type::TimestampTz, _) => "TIMESTAMPTZ",
        (_, Form::Bool) => "BOOLEAN",
        (_, Form::Int) => "BIGINT",
        (_, Form::Float) => "DOUBLE",
        (_, Form::Text) => "VARCHAR",
        (_, Form::Bytes) => "BLOB",
    }
}

/// Converts a column to its `sent_type`.
pub fn sent(array: &ArrayRef, ty: &Type) -> Result<ArrayRef> {
    let array = cast(array, &batch::arrow_type(ty.form()))?;
    Ok(match ty {
        Type::Date => Arc::new(array.as_primitive::<Int64Type>().try_unary::<_, Date32Type, _>(|days| match days {
            time::INFINITY => Ok(INFINITE_DAYS),
            time::NEGATIVE_INFINITY => Ok(-INFINITE_DAYS),
            _ => i32::try_from(days).map_err(|_| time::out_of_range()),
        })?),
        Type::Time => cast(&array, &DataType::Time64(TimeUnit::Microsecond))?,
        Type::Timestamp => cast(&array, &DataType::Timestamp(TimeUnit::Microsecond, None))?,
        Type::TimestampTz => {
            let micros = array.as_primitive::<Int64Type>();
            Arc::new(micros.reinterpret_cast::<arrow::datatypes::TimestampMicrosecondType>().with_timezone("UTC"))
        }
        Type::Interval => Arc::new(respelled(&array, interval_text)?),
        _ => array,
    })
}
