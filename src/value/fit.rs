//! Whether a value arrives in a column exactly. Unlike a cast, nothing here rounds or cuts.

use arrow::array::RecordBatch;

use super::batch::Cells;
use super::{Column, Owned, Type, Value, cast, decimal, order, text, time};
use crate::error::{Error, Result};

pub fn misfit(value: &str, column: &Column) -> Error {
    let declared = column.native.as_ref().map_or(column.ty.to_string(), |native| native.declaration.clone());
    Error::run(format!("{value} does not fit {declared} exactly"))
        .hint("round or cast the column in the flow, or give the target's column a wider type")
        .of_misfit()
}

fn second_digits(column: &Column) -> u8 {
    let most = if column.ty == Type::Date { 0 } else { 6 };
    column.native.as_ref().and_then(|native| native.second_digits).unwrap_or(most)
}

/// Whether some value of `from` could be changed by storing it in `to`.
pub fn may_lose(from: &Column, to: &Column) -> bool {
    !to.ty.holds(&from.ty) || second_digits(to) < second_digits(from)
}

/// Returns the type in which a value must survive. Text is read as the column's type, so its spelling may change.
pub fn meaning(from: &Type, to: &Type) -> Type {
    match (from, to) {
        (Type::Text(_) | Type::Char(_) | Type::Other(_), Type::Date) => Type::Timestamp,
        (Type::Text(_) | Type::Char(_) | Type::Other(_), _) => to.unbounded(),
        (_, Type::Text(_) | Type::Char(_)) => Type::TEXT,
        _ => from.clone(),
    }
}

/// A float stands for its shortest spelling, which may have more digits than a cast keeps.
fn lossless(value: &Value, from: &Type, to: &Type) -> Result<Owned> {
    match value {
        Value::Float(number) if to.is_decimal() => Ok(decimal::parse(&super::float::format(*number, from))?.into()),
        _ => cast::cast(value, from, to),
    }
}

/// Converts a value to the column's type, or fails if that changes it. Leaves lengths and digits to `check_bounds`.
pub fn convert(value: &Value, from: &Type, to: &Column) -> Result<Owned> {
    let meant = meaning(from, &to.ty).unbounded();
    let bare = to.ty.unbounded();
    let value = cast::cast(value, from, &meant)?;
    let refusal = || misfit(&text::show(&value, &meant), to);
    let converted = lossless(&value, &meant, &bare).map_err(|_| refusal())?;
    let canonical = |value: &Value| order::canonical(value, &meant).map(|value| format!("{value:?}"));
    let returns = bare.holds(&meant) || canonical(&lossless(&converted, &bare, &meant)?)? == canonical(&value)?;
    let unit = 10i64.pow(6 - u32::from(second_digits(to)));
    let is_too_fine =
        bare != Type::Date && matches!(converted, Value::Int(micros) if time::is_finite(micros) && micros % unit != 0);
    if returns && !is_too_fine { Ok(converted) } else { Err(refusal()) }
}

/// Whether the value has no more characters or digits than its type has room for.
pub fn is_within_bounds(value: &Value, ty: &Type) -> bool {
    let has_room = |text: &str, room: &u32| text.len() <= *room as usize || text.chars().count() <= *room as usize;
    match (value, ty) {
        (Value::Text(text), Type::Text(Some(room))) => has_room(text, room),
        (Value::Text(text), Type::Char(room)) => has_room(text.trim_end_matches(' '), room),
        (Value::Text(number), Type::Decimal { precision: Some(precision), scale: Some(scale) }) => {
            decimal::fits(number, *precision, *scale)
        }
        _ => true,
    }
}

/// SQLite and files do not enforce their own bounds, and a database may round or cut without a word.
pub fn check_bounds(batch: &RecordBatch, columns: &[Column]) -> Result<()> {
    for (array, column) in batch.columns().iter().zip(columns).filter(|(_, column)| column.ty != column.ty.unbounded())
    {
        let Cells::Text(values) = Cells::new(array)? else { continue };
        let mut values = values.iter().flatten().map(Value::from);
        let beyond =
            values.find(|value| !is_within_bounds(value, &column.ty)).map(|value| text::show(&value, &column.ty));
        if let Some(value) = beyond {
            return Err(misfit(&value, column).in_column(&column.name));
        }
    }
    Ok(())
}
