//! Arithmetic on decimals. DuckDB's own gives a float for a quotient, and overflows at 18 digits unless it is given more.

use super::{casts, fill, fill_one};
use crate::function::Function;
use crate::plan::{Aggregate, Expr, Op};
use crate::sql::fragment::Binding;
use crate::sql::{Rendered, Sql};
use crate::value::{Type, Value, decimal};

pub const MOST_DIGITS: u16 = 38;
/// The places of a decimal whose scale varies, such as a quotient. PostgreSQL gives as many to one third.
pub const OPEN_PLACES: u16 = 20;
/// More places than these would leave too few digits before the point.
pub const MOST_PLACES: u16 = 26;
/// DuckDB keeps up to this many digits in 64 bits, and computes much faster with those.
const NARROW_DIGITS: u16 = 18;

/// A value, and the places that it has in DuckDB.
#[derive(Clone)]
pub struct Number {
    pub sql: Sql,
    pub scale: u16,
}

impl Number {
    pub fn of(sql: Sql, ty: &Type) -> Number {
        Number { sql, scale: ty.scale().unwrap_or(OPEN_PLACES) }
    }

    /// Writes the value with room for all 38 digits.
    pub fn wide(&self) -> Sql {
        self.sql.cast(type_name(&with_scale(self.scale)))
    }

    /// Writes the digits as one integer, without the point.
    fn digits(&self) -> Sql {
        match self.scale {
            0 => self.sql.cast("HUGEINT"),
            _ => fill_one("CAST(replace(CAST({0} AS VARCHAR), '.', '') AS HUGEINT)", &self.sql),
        }
    }
}

pub fn with_scale(scale: u16) -> Type {
    Type::Decimal { precision: None, scale: Some(scale) }
}

/// Returns a decimal type without its precision, and any other type as it is.
pub fn widest(ty: &Type) -> Type {
    if ty.is_decimal() { Type::Decimal { precision: None, scale: ty.scale() } } else { ty.clone() }
}

pub fn type_name(ty: &Type) -> String {
    let scale = ty.scale().unwrap_or(OPEN_PLACES).min(MOST_DIGITS);
    let precision = ty.whole_digits().map_or(MOST_DIGITS, |digits| (digits + scale).clamp(1, MOST_DIGITS));
    format!("DECIMAL({precision},{scale})")
}

/// Whether the value is no decimal, or one that DuckDB's form of the type has room for.
pub fn can_hold(ty: &Type, value: &Value) -> bool {
    match (value, ty) {
        (Value::Text(number), Type::Decimal { scale, .. }) => {
            decimal::is_finite(number) && decimal::fits(number, MOST_DIGITS, scale.unwrap_or(OPEN_PLACES))
        }
        _ => true,
    }
}

/// Writes a constant with the places of its type. DuckDB would take one with more than 38 digits for a float.
pub fn literal(number: &str, ty: &Type) -> Option<Sql> {
    decimal::is_finite(number).then_some(())?;
    let number = ty.scale().map_or(number.into(), |scale| decimal::with_places(number, scale.into()));
    let (_, whole, fraction) = decimal::split(&number);
    let digits = whole.len() + fraction.len();
    (digits <= MOST_DIGITS.into()).then(|| match fraction {
        "" => Sql::quoted(&number).cast(format!("DECIMAL({digits},0)")),
        _ => Sql::number(&number),
    })
}

pub fn is_inexact(function: &Function) -> bool {
    matches!(function.name.as_str(), "divide" | "sqrt" | "exp" | "ln" | "log" | "power")
}

pub fn is_quotient(function: Aggregate) -> bool {
    matches!(function, Aggregate::Average | Aggregate::Variance { .. } | Aggregate::Deviation { .. })
}

/// Writes a call that gives a decimal from decimals. Returns `None` for any other expression.
pub fn call(expr: &Expr, part: &mut dyn FnMut(&Expr) -> Rendered) -> Option<Rendered> {
    let Op::Call(function) = expr.op else { return None };
    // A whole power is exact in PostgreSQL, so only one that cannot be whole may go through a float.
    let is_fraction = |exponent: &Expr| exponent.constant_text().is_some_and(|text| !decimal::fits(text, 1000, 0));
    if !expr.ty.is_decimal()
        || !function.params[0].is_decimal()
        || function.name == "power" && !is_fraction(&expr.args[1])
    {
        return None;
    }
    let numbers: Rendered<Vec<Number>> = expr.args.iter().map(|arg| Ok(Number::of(part(arg)?, &arg.ty))).collect();
    Some(numbers.map(|numbers| written(function, expr, &numbers)))
}

fn written(function: &Function, expr: &Expr, numbers: &[Number]) -> Sql {
    let name = function.name.as_str();
    let scale = expr.ty.scale().unwrap_or(OPEN_PLACES);
    let result = type_name(&with_scale(scale));
    let first = &numbers[0];
    // An operator's result has the width of its wider side, or one that is sure to hold it within 18 digits.
    let digits =
        expr.args.iter().map(|arg| arg.ty.whole_digits().zip(arg.ty.scale()).map(|(whole, scale)| whole + scale));
    let is_narrow = digits.sum::<Option<u16>>().is_some_and(|digits| digits < NARROW_DIGITS);
    let left = || if is_narrow { first.sql.clone() } else { first.wide() };
    match (name, numbers) {
        ("add", [_, right]) => left().infix("+", &right.sql, Binding::Sum),
        ("subtract", [_, right]) => left().infix("-", &right.sql, Binding::Sum),
        ("multiply", [_, right]) if first.scale + right.scale == scale => {
            left().infix("*", &right.sql, Binding::Product)
        }
        ("multiply", [_, right]) => left().infix("*", &right.sql, Binding::Product).cast(result),
        ("divide", [_, right]) => quotient(first, right, scale),
        ("mod", [_, right]) => fill(
            "CASE WHEN {1} = 0 AND {0} IS NOT NULL THEN error('division by zero') ELSE {0} % {1} END",
            &[first.sql.cast(&result), right.sql.cast(&result)],
        ),
        ("negate", _) => Sql::new(format!("-{}", first.sql.at_least(Binding::Atom)), Binding::Product),
        ("trim_scale", _) => first.sql.clone(),
        ("round" | "trunc", [_, places]) if !matches!(expr.args[1].constant(), Some(Value::Int(_))) => {
            rounded_to_varying_places(name, first, &places.sql)
        }
        ("round" | "trunc", [_, places]) => Sql::call(name, [first.wide(), places.sql.clone()]).cast(result),
        ("sqrt" | "exp" | "ln" | "log" | "power", _) => {
            let floats: Vec<Sql> = numbers.iter().map(|number| casts::nearest_float(&number.sql, "DOUBLE")).collect();
            let float = Sql::call(if name == "log" { "log10" } else { name }, floats);
            casts::float_as_text(&float, 16).cast(result)
        }
        _ => Sql::call(name, [&first.sql]),
    }
}

/// DuckDB's `round` takes only a constant number of places, so this takes away the remainder of a power of ten.
fn rounded_to_varying_places(name: &str, number: &Number, places: &Sql) -> Sql {
    let ty = type_name(&with_scale(number.scale));
    let scale = number.scale;
    let unit = format!(
        "CAST(CASE WHEN {{0}} <= 0 OR {scale} = 0 AND {{0}} > 0 THEN '1' || repeat('0', -{{0}}) \
         WHEN {{0}} > 0 THEN '0.' || repeat('0', least({{0}}, {scale}) - 1) || '1' END AS {ty})"
    );
    let template = match name {
        "trunc" => "({0} - {0} % {1})",
        _ => "({0} - {0} % {1} + CASE WHEN 2 * abs({0} % {1}) >= {1} THEN sign({0}) ELSE 0 END * {1})",
    };
    fill(template, &[number.wide(), fill_one(&unit, places)]).cast(ty)
}

/// Writes a quotient that is rounded to `scale` places, by long division of the digits. Where the remainder is too
/// long for that, it goes through floats, and has 15 digits.
pub fn quotient(dividend: &Number, divisor: &Number, scale: u16) -> Sql {
    let ty = type_name(&with_scale(scale));
    let power = |zeros: u16| format!("1{}", "0".repeat(zeros.into()));
    let apart = i32::from(divisor.scale) - i32::from(dividend.scale);
    let float = Sql::atom(format!("CAST({{0}} AS DOUBLE) / CAST({{1}} AS DOUBLE) * 1e{apart}"));
    let rough = format!("CAST({} AS {ty})", casts::float_as_text(&float, 15));
    let shift = (scale + divisor.scale).saturating_sub(dividend.scale);
    let exact = (shift + 1 < MOST_DIGITS && scale < MOST_DIGITS).then(|| {
        let whole = format!("{{0}} // {{1}} * {}", power(shift));
        let rest = format!("CAST({{0}} % {{1}} * {} // {{1}} * 0.1 AS HUGEINT)", power(shift + 1));
        let last_place = format!("0.{}1", "0".repeat(usize::from(scale).saturating_sub(1)));
        let longest = power(MOST_DIGITS - shift - 1);
        format!("WHEN abs({{0}} % {{1}}) < {longest} THEN CAST({whole} + {rest} AS DECIMAL(38,0)) * {last_place} ")
    });
    let template = format!(
        "CASE WHEN {{1}} = 0 AND {{0}} IS NOT NULL THEN error('division by zero') {}ELSE {rough} END",
        exact.unwrap_or_default()
    );
    fill(&template, &[dividend.digits(), divisor.digits()])
}
