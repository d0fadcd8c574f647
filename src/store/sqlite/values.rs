//! Values to and from SQLite's five storage classes. A column's declared type does not bind what it holds.

use rusqlite::types::ValueRef;

use crate::error::{Error, Result};
use crate::sql::dialect::sqlite::spelled;
use crate::value::{Type, Value, cast, decimal, float, text, time};

/// `value` must be in SQLite's form already.
pub fn borrowed<'a>(value: &'a Value) -> ValueRef<'a> {
    match value {
        Value::Null => ValueRef::Null,
        Value::Bool(value) => ValueRef::Integer((*value).into()),
        Value::Int(value) => ValueRef::Integer(*value),
        Value::Float(value) => ValueRef::Real(*value),
        Value::Text(text) => ValueRef::Text(text.as_bytes()),
        Value::Bytes(bytes) => ValueRef::Blob(bytes),
    }
}

/// Reads a value of an expression, where decimals are already in downflow's spelling.
pub fn read<'a>(value: ValueRef<'a>, ty: &Type) -> Result<Value<'a>> {
    let as_text = |bytes| std::str::from_utf8(bytes).map_err(|_| Error::run("the text is not valid UTF-8"));
    let misplaced = |shown: String| {
        Error::run(format!("{shown} is not a valid {ty}"))
            .hint("SQLite does not enforce a column's type: correct the value, or the declared type")
    };
    Ok(match (value, ty) {
        (ValueRef::Null, _) => Value::Null,
        (ValueRef::Text(bytes) | ValueRef::Blob(bytes), Type::Bytes) => Value::Bytes(bytes.into()),
        (ValueRef::Blob(bytes), Type::Uuid) if let Ok(bytes) = bytes.try_into() => text::format_uuid(bytes).into(),
        (ValueRef::Text(bytes), Type::Decimal { .. } | Type::Interval) => as_text(bytes)?.into(),
        (ValueRef::Text(bytes) | ValueRef::Blob(bytes), _) => {
            let written = as_text(bytes)?;
            let moment = || time::parse(written);
            match ty {
                Type::Date if written.len() > 10 && moment().is_some_and(|moment| moment.time.unwrap_or(0) != 0) => {
                    return Err(misplaced(text::quoted(written)));
                }
                // SQLite's own functions take a zone to mean that the time is to be moved to UTC.
                Type::Timestamp => {
                    moment().and_then(|moment| moment.utc()).ok_or_else(|| misplaced(text::quoted(written)))?.into()
                }
                _ => text::parse(written, ty).map_err(|_| misplaced(text::quoted(written)))?,
            }
        }
        (ValueRef::Integer(number @ (0 | 1)), Type::Bool) => (number == 1).into(),
        (ValueRef::Integer(number), _) if ty.is_integer() => number.into(),
        (ValueRef::Integer(number), _) if ty.is_float() => (number as f64).into(),
        (ValueRef::Integer(number), _) if ty.is_decimal() || ty.is_text() => number.to_string().into(),
        (ValueRef::Real(number), _) if ty.is_float() => number.into(),
        (ValueRef::Real(number), _) if ty.is_integer() && number.fract() == 0.0 => {
            cast::cast(&number.into(), &Type::Double, ty)?
        }
        (ValueRef::Real(number), _) if ty.is_text() => format!("{number:?}").into(),
        (ValueRef::Real(number), Type::Decimal { scale, .. }) => from_real(number, *scale)?.into(),
        (ValueRef::Integer(number), _) => return Err(misplaced(number.to_string())),
        (ValueRef::Real(number), _) => return Err(misplaced(number.to_string())),
    })
}

/// Arithmetic in SQLite leaves 0.30000000000000004 in a column with two places, and SQLite itself shows 0.3.
fn from_real(number: f64, scale: Option<u16>) -> Result<String> {
    let shortest = if number.is_finite() { (number + 0.0).to_string() } else { float::format(number, &Type::Double) };
    let is_within = |text: &str| scale.is_none_or(|scale| decimal::split(text).2.len() <= scale.into());
    if is_within(&shortest) {
        return Ok(shortest);
    }
    Ok(Some(decimal::from_float(number, 15)?).filter(|rounded| is_within(rounded)).unwrap_or(shortest))
}

/// Reads a value as a column holds it.
pub fn read_stored<'a>(value: ValueRef<'a>, ty: &Type) -> Result<Value<'a>> {
    Ok(match (read(value, ty)?, ty) {
        (Value::Text(number), Type::Decimal { scale, .. }) => {
            let number = if matches!(value, ValueRef::Text(_)) { decimal::parse(&number)?.into() } else { number };
            let places = usize::from(scale.unwrap_or(0));
            if decimal::split(&number).2.len() < places {
                decimal::with_places(&number, places).into_owned().into()
            } else {
                Value::Text(number)
            }
        }
        (other, _) => other,
    })
}

/// Returns the number that equals a decimal. If none does, it stays text, or fails if the column would convert that.
pub fn as_number(number: &str, converts_text: bool) -> Result<Value<'static>> {
    let plain = decimal::with_places(number, 0);
    if let Ok(whole) = plain.parse::<i64>() {
        return Ok(whole.into());
    }
    match plain.parse::<f64>() {
        Ok(real) if real.is_finite() && real.to_string() == plain => Ok(real.into()),
        _ if !converts_text || !decimal::is_finite(number) => Ok(number.to_owned().into()),
        _ => Err(Error::run(format!("{number} has more digits than a number in SQLite keeps"))
            .hint("round it in the flow, or declare the column as NUMERIC BLOB or TEXT")),
    }
}

pub fn to_store<'a>(value: Value<'a>, ty: &Type, converts_text: bool) -> Result<Value<'a>> {
    match &value {
        Value::Text(number) if ty.is_decimal() => as_number(number, converts_text),
        Value::Text(text)
            if converts_text
                && text.trim().parse::<f64>().is_ok_and(f64::is_finite)
                && text.parse::<i64>().map(|whole| whole.to_string()).as_deref() != Ok(text) =>
        {
            Err(Error::run(format!("SQLite would turn {} into a number", text::quoted(text)))
                .hint("declare the column as TEXT"))
        }
        _ => spelled(value, ty),
    }
}
