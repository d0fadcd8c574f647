//! Values to and from PostgreSQL's text spellings.

use std::borrow::Cow;

use super::interval::Interval;
use super::{Type, Value, cast, decimal, float, time};
use crate::error::{Error, Result};

/// Quotes text for a message, and cuts it short.
pub fn quoted(text: &str) -> String {
    let start: String = text.chars().take(60).collect();
    format!("{start:?}{}", if start.len() < text.len() { "..." } else { "" })
}

pub fn invalid(text: &str, ty: &Type) -> Error {
    Error::run(format!("{} is not a valid {ty}", quoted(text)))
}

/// Spells the value for a message.
pub fn show(value: &Value, ty: &Type) -> String {
    match format(value, ty) {
        _ if value.is_null() => "NULL".into(),
        Ok(text) if ty.is_text() => quoted(&text),
        Ok(text) => text.chars().take(80).collect(),
        Err(_) => format!("{value:?}"),
    }
}

/// Spells a key for a message, as in `a = 1, b = "x"`.
pub fn show_key(columns: &[super::Column], values: &[Value]) -> String {
    itertools::join(
        columns.iter().zip(values).map(|(column, value)| format!("{} = {}", column.name, show(value, &column.ty))),
        ", ",
    )
}

/// Spells the value as PostgreSQL does. NULL gives empty text.
pub fn format<'a>(value: &'a Value, ty: &Type) -> Result<Cow<'a, str>> {
    Ok(match (value, ty) {
        (Value::Null, _) => "".into(),
        (Value::Text(text), _) => text.as_ref().into(),
        (Value::Bool(value), _) => if *value { "true" } else { "false" }.into(),
        (Value::Int(days), Type::Date) => time::format_date(*days)?.into(),
        (Value::Int(micros), Type::Time) => time::format_time(micros.unsigned_abs()).into(),
        (Value::Int(micros), Type::Timestamp) => time::format_timestamp(*micros, "")?.into(),
        (Value::Int(micros), Type::TimestampTz) => time::format_timestamp(*micros, "+00")?.into(),
        (Value::Int(value), _) => value.to_string().into(),
        (Value::Float(value), _) => float::format(*value, ty).into(),
        (Value::Bytes(bytes), _) => format!("\\x{}", hex::encode(bytes)).into(),
    })
}

fn parse_bool(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "t" | "true" | "y" | "yes" | "on" | "1" => Some(true),
        "f" | "false" | "n" | "no" | "off" | "0" => Some(false),
        _ => None,
    }
}

/// Refuses a number that would overflow to infinity or underflow to zero.
fn parse_float(text: &str, ty: &Type) -> Option<f64> {
    let value = if *ty == Type::Real { text.parse::<f32>().ok()?.into() } else { text.parse::<f64>().ok()? };
    let mantissa = text.split(['e', 'E']).next()?;
    let lost = (value == 0.0 || value.is_infinite()) && mantissa.contains(|digit| ('1'..='9').contains(&digit));
    (!lost).then_some(value)
}

pub fn format_uuid(bytes: &[u8; 16]) -> String {
    let digits = hex::encode(bytes);
    [0..8, 8..12, 12..16, 16..20, 20..32].map(|part| &digits[part]).join("-")
}

pub fn parse_uuid(text: &str) -> Option<[u8; 16]> {
    let digits = text.strip_prefix('{').and_then(|inner| inner.strip_suffix('}')).unwrap_or(text).replace('-', "");
    hex::decode(digits).ok()?.try_into().ok()
}

/// Ignores the type's bounds: `cast` and `fit` each enforce them in their own way.
pub fn parse<'a>(text: &'a str, ty: &Type) -> Result<Value<'a>> {
    let trimmed = text.trim_ascii();
    let value = match ty {
        Type::Unknown | Type::Text(_) | Type::Other(_) => Some(text.into()),
        Type::Char(_) => Some(text.trim_end_matches(' ').into()),
        Type::Bool => parse_bool(trimmed).map(Value::Bool),
        Type::SmallInt | Type::Int | Type::BigInt => match trimmed.parse::<i128>() {
            Ok(value) => Some(cast::integer(value, ty)?),
            Err(_) => None,
        },
        Type::Decimal { .. } => Some(decimal::parse(text)?.into()),
        Type::Real | Type::Double => parse_float(trimmed, ty).map(Value::Float),
        Type::Bytes => match text.strip_prefix("\\x") {
            Some(digits) => hex::decode(digits).ok().map(|bytes| Value::Bytes(bytes.into())),
            None => (!text.contains('\\')).then(|| Value::Bytes(text.as_bytes().into())),
        },
        Type::Date => time::parse(text).map(|written| written.days.into()),
        Type::Time => time::parse_time(text).or_else(|| time::parse(text)?.time).map(Value::Int),
        Type::Timestamp => time::parse(text).and_then(|written| written.local()).map(Value::Int),
        Type::TimestampTz => time::parse(text).and_then(|written| written.utc()).map(Value::Int),
        Type::Interval => Some(Interval::parse(text)?.to_string().into()),
        Type::Uuid => parse_uuid(text).map(|bytes| format_uuid(&bytes).into()),
    };
    value.ok_or_else(|| invalid(text, ty))
}
