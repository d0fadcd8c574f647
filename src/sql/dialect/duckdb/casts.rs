//! Casts. Text is checked first, since DuckDB reads more spellings than PostgreSQL, and rounds where that refuses.

use super::dates::in_utc;
use super::decimals::{self, MOST_DIGITS, OPEN_PLACES};
use super::{fill, fill_one, type_name};
use crate::sql::Sql;
use crate::sql::dialect::{Argument, strict};
use crate::value::Type;

/// A double holds every number with this many digits, so that DuckDB's own cast finds the nearest.
const SURE_DIGITS: u16 = 15;

const TRIMMED: &str = "trim({0}, ' ' || chr(9) || chr(10) || chr(12) || chr(13))";
const NUMBER: &str = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,4})?";
const CLOCK: &str = r"\d{1,2}:\d{1,2}(:\d{1,2}(\.\d+)?)?";
const ZONE: &str = r" *(Z|UTC|[+-]\d{1,2}(:?[0-5]\d)?)";

/// Moves the point by the exponent. DuckDB itself rounds such a text wrongly: to two places, its 9e-5 is 0.01.
const WITHOUT_EXPONENT: &str = concat!(
    r"list_transform([regexp_extract({0}, '^([+-]?)(\d*)\.?(\d*)[eE](.*)', ['sign', 'whole', 'rest', 'power'])], ",
    "lambda _number: _number.sign || list_transform([length(_number.whole) + CAST(_number.power AS BIGINT)], ",
    "lambda _point: CASE WHEN _point < 1 THEN '0.' || repeat('0', -_point) || _number.whole || _number.rest ",
    "ELSE rpad(_number.whole || _number.rest, CAST(_point AS INTEGER), '0') || '.' ",
    "|| substr(_number.whole || _number.rest, _point + 1) END)[1])[1]",
);

/// Writes a float without an exponent, rounded to so many digits.
pub fn float_as_text(float: &Sql, digits: usize) -> Sql {
    let scientific = format!(
        "CASE WHEN NOT isfinite({{0}}) THEN error('a decimal cannot be infinite or NaN in DuckDB') \
         ELSE printf('%.{}e', {{0}}) END",
        digits - 1
    );
    fill_one(WITHOUT_EXPONENT, &fill_one(&scientific, float))
}

/// DuckDB's direct way divides two floats, and may miss the nearest.
pub fn nearest_float(decimal: &Sql, float_type: &str) -> Sql {
    decimal.cast("VARCHAR").cast(float_type)
}

/// Spells a value as PostgreSQL does. DuckDB has other rules for floats and intervals.
fn as_text(value: &Argument) -> Option<Sql> {
    let sql = &value.sql;
    let with_era = |moment: &Sql| fill_one(r"regexp_replace({0}, ' \(BC\)(.*)', '\1 BC')", moment);
    Some(match &value.expr.ty {
        ty if type_name(ty) == "VARCHAR" => sql.clone(),
        // A decimal without room for a digit before the point would be written without one.
        ty @ Type::Decimal { scale: Some(..MOST_DIGITS), .. } => {
            let text = sql.cast(type_name(&decimals::widest(ty))).cast("VARCHAR");
            match strict::is_trimmed_decimal(value.expr) {
                true => fill_one(r"regexp_replace({0}, '\.0*$|(\.\d*[1-9])0+$', '\1')", &text),
                false => text,
            }
        }
        Type::Decimal { .. } | Type::Real | Type::Double | Type::Interval => return None,
        Type::Bytes => fill_one(r"('\x' || lower(hex({0})))", sql),
        Type::Date | Type::Timestamp => with_era(&sql.cast("VARCHAR")),
        Type::TimestampTz => {
            with_era(&fill_one(r"regexp_replace({0}, '(\d)$', '\1+00')", &in_utc(sql).cast("VARCHAR")))
        }
        _ => sql.cast("VARCHAR"),
    })
}

/// Gives `value` where the whole `text` has the pattern and `is_wrong` does not hold, and otherwise fails.
fn checked(text: &Sql, pattern: &str, is_wrong: &str, value: &str, to: &Type) -> Sql {
    let template = format!(
        "CASE WHEN NOT regexp_full_match({{0}}, '{pattern}'){is_wrong} \
         THEN error('not a valid {}: ' || {{0}}) ELSE {value} END",
        to.unbounded()
    );
    fill_one(&template, text)
}

fn from_text(text: &Sql, to: &Type) -> Option<Sql> {
    let text = fill_one(TRIMMED, text);
    let name = type_name(to);
    let plain = format!("CAST({{0}} AS {name})");
    Some(match to {
        Type::Bool => {
            let pattern = "(?i)t|true|y|yes|on|1|f|false|n|no|off|0";
            checked(&text, pattern, "", "lower({0}) IN ('t', 'true', 'y', 'yes', 'on', '1')", to)
        }
        Type::SmallInt | Type::Int | Type::BigInt => checked(&text, r"[+-]?\d+", "", &plain, to),
        Type::Real | Type::Double => {
            let is_lost = format!(" OR regexp_matches({{0}}, '^[^eE]*[1-9]') AND ({plain} = 0 OR isinf({plain}))");
            checked(&text, &format!("{NUMBER}|(?i)nan|[+-]?inf(inity)?"), &is_lost, &plain, to)
        }
        Type::Decimal { precision, .. } => {
            let spelled = format!("CASE WHEN contains(lower({{0}}), 'e') THEN {WITHOUT_EXPONENT} ELSE {{0}} END");
            let digits = checked(&text, NUMBER, "", &spelled, to);
            if precision.is_some() {
                return Some(digits.cast(name));
            }
            let places = to.scale().unwrap_or(OPEN_PLACES);
            let exact = format!(
                "CASE WHEN length(rtrim(split_part({{0}}, '.', 2), '0')) > {places} \
                 THEN error('DuckDB keeps only {places} places of ' || {{0}}) ELSE {plain} END"
            );
            fill_one(&exact, &digits)
        }
        Type::Date | Type::Timestamp | Type::TimestampTz => moment_from_text(&text, to),
        Type::Time => checked(&text, r"\d{1,2}:\d{1,2}(:\d{1,2}(\.\d{1,6}0*)?)?", "", &plain, to),
        Type::Uuid => checked(&text, r"\{?[-0-9a-fA-F]+\}?", "", &plain, to),
        _ => return None,
    })
}

/// Takes the date, the time and the offset apart. DuckDB would cut a seventh place off, and read only some offsets.
fn moment_from_text(text: &Sql, to: &Type) -> Sql {
    let text = fill_one(
        r"regexp_replace({0}, '^(\d{4})[-/.]?(\d\d?)[-/.](\d)|^(\d{4})(\d\d)(\d\d)\b', '\1\4-\2\5-\3\6')",
        text,
    );
    let pattern = format!(r"\d{{4}}-\d\d?-\d\d?([ T]{CLOCK}({ZONE})?)?|-?infinity");
    let local = r"CAST(regexp_extract({0}, '^[^ T]*([ T][\d:.]*)?') AS TIMESTAMP)";
    let rounded = format!(r"{local} + to_microseconds(CAST(regexp_matches({{0}}, '\.\d{{6}}[5-9]') AS INTEGER))");
    let offset = |group: u8| format!(r"regexp_extract({{0}}, ':.*([+-])(\d\d?):?(\d\d)?$', {group})");
    let value = match to {
        Type::Date => format!(r"CASE WHEN {local} IS NOT NULL THEN CAST(regexp_extract({{0}}, '^[^ T]*') AS DATE) END"),
        Type::Timestamp => rounded,
        _ => format!(
            "timezone('UTC', {rounded} - to_minutes(CAST({} || '1' AS INTEGER) \
             * (CAST('0' || {} AS INTEGER) * 60 + CAST('0' || {} AS INTEGER))))",
            offset(1),
            offset(2),
            offset(3)
        ),
    };
    // An offset of three digits could be split in two ways.
    checked(&text, &pattern, r" OR regexp_matches({0}, '^0000|:.*[+-]\d\d\d$')", &value, to)
}

pub fn cast(value: &Argument, to: &Type) -> Option<Sql> {
    let from = &value.expr.ty;
    let sql = &value.sql;
    let name = type_name(to);
    let cut = |length: &u32| Some(Sql::call("left", [as_text(value)?, Sql::number(length)]));
    let as_plain = || if *from == Type::TimestampTz { in_utc(sql) } else { sql.clone() };
    Some(match to {
        _ if from.unbounded() == *to => sql.clone(),
        Type::Text(None) | Type::Other(_) | Type::Unknown => as_text(value)?,
        Type::Text(Some(length)) => cut(length)?,
        Type::Char(length) => fill_one("rtrim({0}, ' ')", &cut(length)?),
        Type::Decimal { precision, scale } if precision.max(scale).is_some_and(|digits| digits > MOST_DIGITS) => {
            return None;
        }
        _ if from.is_text() => from_text(sql, to)?,
        Type::Bool if from.is_integer() => sql.test("<> 0"),
        Type::Decimal { precision: Some(_), .. } if from.is_float() => {
            float_as_text(&sql.cast("DOUBLE"), if *from == Type::Real { 6 } else { SURE_DIGITS.into() }).cast(name)
        }
        Type::Decimal { .. } if from.is_float() => return None,
        Type::Double if matches!(from, Type::Decimal { precision: Some(..=SURE_DIGITS), .. }) => sql.cast(name),
        Type::Real | Type::Double if from.is_decimal() => nearest_float(sql, &name),
        Type::Real if *from == Type::Double => fill(
            "CASE WHEN {0} <> 0 AND CAST({0} AS FLOAT) = 0 THEN error('value out of range for real') \
             ELSE CAST({0} AS FLOAT) END",
            std::slice::from_ref(sql),
        ),
        _ if to.is_number() && (from.is_number() || *from == Type::Bool) => sql.cast(name),
        Type::Time if from.is_timestamp() => {
            fill_one("CASE WHEN isfinite({0}) THEN CAST({0} AS TIME) END", &as_plain())
        }
        Type::Timestamp if *from == Type::TimestampTz => as_plain(),
        Type::Date | Type::Timestamp if from.is_timestamp() || *from == Type::Date => as_plain().cast(name),
        Type::TimestampTz if *from == Type::Timestamp => in_utc(sql),
        Type::TimestampTz if *from == Type::Date => in_utc(&sql.cast("TIMESTAMP")),
        Type::Interval if *from == Type::Time => fill_one("to_microseconds(epoch_us({0}))", sql),
        Type::Time if *from == Type::Interval => fill_one("(TIME '00:00:00' + {0})", sql),
        _ => return None,
    })
}
