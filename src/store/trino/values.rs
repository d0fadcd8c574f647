//! Trino's types, and its values as JSON.

use base64::prelude::{BASE64_STANDARD, Engine};
use itertools::Itertools;
use serde_json::Value as Json;

use super::client::Described;
use crate::error::{Error, Result};
use crate::sql::dialect::{declared, trino::NAME};
use crate::value::{Column, Type, Value, decimal, text};

/// Builds a column. Times finer than a microsecond, and types that downflow does not compute on, are carried as text.
pub fn column(Described { name, declaration }: &Described) -> Column {
    let bounds = declaration.split(['(', ',', ')']).filter_map(|bound| bound.trim().parse::<u32>().ok()).collect_vec();
    let is_zoned = declaration.ends_with("with time zone");
    let ty = match (declaration.split('(').next().unwrap_or(""), &bounds[..]) {
        ("boolean", _) => Type::Bool,
        ("tinyint" | "smallint", _) => Type::SmallInt,
        ("integer", _) => Type::Int,
        ("bigint", _) => Type::BigInt,
        ("real", _) => Type::Real,
        ("double", _) => Type::Double,
        ("decimal", &[precision, scale]) => Type::decimal(precision as u16, scale as u16),
        ("varchar" | "unknown", _) => {
            Type::Text(bounds.first().copied().filter(|length| (1..1 << 20).contains(length)))
        }
        ("char", &[length]) if length > 0 => Type::Char(length),
        ("varbinary", _) => Type::Bytes,
        ("date", _) => Type::Date,
        ("time", [..=6]) if !is_zoned => Type::Time,
        ("timestamp", [..=6]) if is_zoned => Type::TimestampTz,
        ("timestamp", [..=6]) => Type::Timestamp,
        ("uuid", _) => Type::Uuid,
        ("json" | "array" | "map" | "row", _) => Type::Other("json".into()),
        _ => Type::Other(declaration.as_str().into()),
    };
    declared(&Column::new(name, ty.clone()), NAME, ty, declaration)
}

pub fn decode<'a>(value: &'a Json, ty: &Type) -> Result<Value<'a>> {
    let unexpected = || Error::run(format!("Trino sent {:.60} for a {ty}", value.to_string()));
    Ok(match (value, ty) {
        (Json::Null, _) => Value::Null,
        (Json::Bool(value), Type::Bool) => Value::Bool(*value),
        (Json::Number(number), Type::Real | Type::Double) => text::parse(&number.to_string(), ty)?.into_owned(),
        (Json::Number(number), _) if ty.is_integer() => Value::Int(number.as_i64().ok_or_else(unexpected)?),
        (Json::String(encoded), Type::Bytes) => {
            Value::Bytes(BASE64_STANDARD.decode(encoded).map_err(|_| unexpected())?.into())
        }
        // Trino pads a decimal to the most places that the expression could have.
        (Json::String(number), Type::Decimal { scale, .. }) if decimal::is_finite(number) => {
            decimal::with_places(&decimal::parse(number)?, scale.unwrap_or(0).into()).into_owned().into()
        }
        (Json::String(written), _) => text::parse(written, ty)?,
        _ => return Err(unexpected()),
    })
}
