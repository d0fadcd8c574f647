//! Casts. Text is checked first wherever Trino would read more spellings than PostgreSQL, or round.

use super::{MOST_DIGITS, fill_one, type_name};
use crate::plan::{Expr, Op};
use crate::sql::dialect::{Argument, strict};
use crate::sql::{Rendered, Sql};
use crate::value::{Type, Value};

/// Trino rounds a half away from zero, and PostgreSQL a float's to the even side.
pub const ROUND_FLOAT: &str = "IF(abs({0} - truncate({0})) = 0.5e0, 2 * round({0} / 2), round({0}))";

const TEXT_TO_FLOAT: &str = r"IF(regexp_like({0}, '(?i)\A(?![+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|nan|infinity)\z)')
    OR regexp_like({0}, '\A[^eE]*[1-9]') AND abs(try_cast({0} AS TYPE)) IN (0, infinity()),
    fail('not a valid float: ' || {0}), CAST({0} AS TYPE))";
const TEXT_TO_OPEN_DECIMAL: &str = r"IF(regexp_like({0}, '\.\d{18}\d*[1-9]|\.\d{10,}[eE]-|[eE]-\d\d'),
    fail('Trino keeps only 18 places of ' || {0}), CAST({0} AS TYPE))";
const TEXT_TO_BOOLEAN: &str = "CASE WHEN lower({0}) IN ('t', 'true', 'y', 'yes', 'on', '1') THEN TRUE
    WHEN lower({0}) IN ('f', 'false', 'n', 'no', 'off', '0') THEN FALSE
    WHEN {0} IS NOT NULL THEN fail('not a valid boolean: ' || {0}) END";
/// Trino reads neither `20260331` nor a `T` before the time.
const MOMENT: &str = r"regexp_replace(regexp_replace({0}, '\A(\d{4})(\d\d)(\d\d)\z', '$1-$2-$3'), '(?<=\d)T', ' ')";

pub fn without_last_zeros(text: &Sql) -> Sql {
    fill_one(r"regexp_replace({0}, '\.0*\z|(\.\d*[1-9])0+\z', '$1')", text)
}

/// Spells a value as PostgreSQL does, except that a decimal whose scale varies loses its trailing zeros.
pub fn spelled(value: &Sql, ty: &Type) -> Option<Sql> {
    Some(match ty {
        _ if type_name(ty) == "varchar" => value.clone(),
        Type::Decimal { scale: Some(scale @ ..=MOST_DIGITS), .. } => {
            value.cast(type_name(&Type::decimal(MOST_DIGITS, *scale))).cast("varchar")
        }
        Type::Decimal { .. } | Type::Time | Type::Timestamp => without_last_zeros(&value.cast("varchar")),
        Type::TimestampTz => fill_one("concat({0}, '+00')", &without_last_zeros(&value.cast("varchar"))),
        Type::Bytes => fill_one(r"concat('\x', lower(to_hex({0})))", value),
        Type::Real | Type::Double => return None,
        _ => value.cast("varchar"),
    })
}

fn as_text(value: &Argument) -> Option<Sql> {
    let is_trimmed = strict::is_trimmed_decimal(value.expr);
    spelled(&value.sql, &value.expr.ty).filter(|_| {
        is_trimmed || !value.expr.ty.is_decimal() || value.expr.ty.scale().is_some_and(|scale| scale <= MOST_DIGITS)
    })
}

/// Writes the 15 digits of a double, or 6 of a real, that PostgreSQL makes a decimal of.
fn significant_digits(value: &Sql, ty: &Type) -> Sql {
    let template = format!("IF({{0}} IS NOT NULL, format('%.{}e', {{0}}))", if *ty == Type::Real { 5 } else { 14 });
    fill_one(&template, value)
}

fn from_text(text: &Sql, to: &Type) -> Option<Sql> {
    let text = Sql::call("trim", [text]);
    let checked = |template: &str| fill_one(&template.replace("\n   ", "").replace("TYPE", &type_name(to)), &text);
    let moment = || fill_one(MOMENT, &text);
    Some(match to {
        Type::Bool => checked(TEXT_TO_BOOLEAN),
        Type::Real | Type::Double => checked(TEXT_TO_FLOAT),
        Type::Decimal { scale: None, .. } => checked(TEXT_TO_OPEN_DECIMAL),
        Type::SmallInt | Type::Int | Type::BigInt | Type::Decimal { .. } => text.cast(type_name(to)),
        Type::Date => moment().cast("timestamp(6)").cast("date"),
        Type::Timestamp => moment().cast("timestamp(6)"),
        Type::TimestampTz => {
            fill_one("CAST(at_timezone(CAST({0} AS timestamp(6) with time zone), 'UTC') AS timestamp(6))", &moment())
        }
        _ => return None,
    })
}

pub fn cast(value: &Argument, to: &Type) -> Option<Sql> {
    let from = &value.expr.ty;
    let sql = &value.sql;
    let cut = |length: &u32| Some(Sql::call("substr", [as_text(value)?, Sql::number(1), Sql::number(length)]));
    Some(match to {
        _ if from.unbounded() == *to || from.is_timestamp() && to.is_timestamp() => sql.clone(),
        Type::Text(None) => as_text(value)?,
        Type::Text(Some(length)) => cut(length)?,
        Type::Char(length) => fill_one("rtrim({0}, ' ')", &cut(length)?),
        Type::Decimal { precision, scale } if precision.max(scale).is_some_and(|digits| digits > MOST_DIGITS) => {
            return None;
        }
        _ if from.is_text() => from_text(sql, to)?,
        Type::Bool if from.is_integer() => sql.test("<> 0"),
        _ if to.is_integer() && from.is_float() => fill_one(ROUND_FLOAT, sql).cast(type_name(to)),
        _ if to.is_integer() && (from.is_number() || *from == Type::Bool) => sql.cast(type_name(to)),
        Type::Decimal { precision: None, .. } if from.is_decimal() => sql.clone(),
        Type::Decimal { precision: None, .. } if from.is_integer() => sql.cast("decimal(19,0)"),
        Type::Decimal { precision: Some(_), .. } if from.is_float() => {
            significant_digits(sql, from).cast(type_name(to))
        }
        Type::Decimal { precision: Some(_), .. } if from.is_number() => sql.cast(type_name(to)),
        // Trino's direct way divides two floats, and may miss the nearest.
        Type::Real | Type::Double if from.is_decimal() => sql.cast("varchar").cast(type_name(to)),
        Type::Real if *from == Type::Double => fill_one(
            "IF(is_finite({0}) AND {0} <> 0 AND abs(CAST({0} AS real)) IN (0, infinity()), fail('value out of range for real'), CAST({0} AS real))",
            sql,
        ),
        Type::Real | Type::Double if from.is_number() => sql.cast(type_name(to)),
        Type::Date | Type::Time if from.is_timestamp() => sql.cast(type_name(to)),
        Type::Timestamp | Type::TimestampTz if *from == Type::Date => sql.cast(type_name(to)),
        _ => return None,
    })
}

/// Writes `round(float, places)` as a whole, since the float may have more places than a decimal of Trino's.
pub fn rounded_float(expr: &Expr, part: &mut dyn FnMut(&Expr) -> Rendered) -> Option<Rendered> {
    let (Op::Call(function), [number, places]) = (&expr.op, &expr.args[..]) else { return None };
    let (Op::Cast { .. }, Some(Value::Int(0..=18))) = (&number.op, places.constant()) else { return None };
    let float = number.args.first().filter(|float| function.name == "round" && float.ty.is_float())?;
    Some(part(float).map(|value| significant_digits(&value, &float.ty).cast(type_name(&expr.ty))))
}
