//! Values as OData spells them in JSON and in URLs, in versions 2 and 4.

use std::sync::LazyLock;

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use regex::Regex;
use serde_json::value::RawValue;

use super::metadata::{ProtocolVersion, edm_type};
use crate::error::{Error, Result};
use crate::value::{Column, Owned, Type, Value, decimal, fit, text, time};

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}

/// Reads a JSON value. A number is parsed from the text that was sent, so that no digit is lost.
pub fn from_json(json: &RawValue, column: &Column) -> Result<Owned> {
    match json.get() {
        "null" => Ok(Value::Null),
        quoted if quoted.starts_with('"') => {
            from_text(&serde_json::from_str::<String>(quoted).map_err(|error| Error::run(error.to_string()))?, column)
        }
        bare => from_text(bare, column),
    }
}

fn from_text(written: &str, column: &Column) -> Result<Owned> {
    static TICKS: LazyLock<Regex> = LazyLock::new(|| pattern(r"^/Date\((-?\d+)(?:([+-]\d{1,4}))?\)/$"));
    static CLOCK: LazyLock<Regex> = LazyLock::new(|| pattern(r"^PT(?:(\d+)H)?(?:(\d+)M)?(?:([\d.]+)S)?$"));
    static TOO_FINE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\.\d{6}0*[1-9]"));
    let ty = &column.ty;
    let invalid = || text::invalid(written, &column.ty);
    let is_moment = ty.is_timestamp() || *ty == Type::Date;
    Ok(match ty {
        _ if (is_moment || *ty == Type::Time) && TOO_FINE.is_match(written) => {
            return Err(Error::run(format!("{written} is finer than a microsecond")));
        }
        // Version 2 gives milliseconds since 1970 in local time, and the minutes by which that is ahead of UTC.
        _ if is_moment && let Some(parts) = TICKS.captures(written) => {
            let [millis, minutes] =
                [1, 2].map(|part| parts.get(part).map_or(Some(0), |part| part.as_str().parse::<i64>().ok()));
            let micros = millis
                .zip(minutes)
                .and_then(|(millis, minutes)| millis.checked_sub(minutes * 60_000)?.checked_mul(1000));
            match micros.ok_or_else(invalid)? {
                micros if *ty != Type::Date => micros.into(),
                micros if micros % time::DAY == 0 => time::day_of(micros).into(),
                _ => return Err(invalid()),
            }
        }
        Type::Time if let Some(parts) = CLOCK.captures(written) => {
            let [hours, minutes, seconds] = [1, 2, 3].map(|part| parts.get(part).map_or("0", |part| part.as_str()));
            time::parse_time(&format!("{hours}:{minutes}:{seconds}")).ok_or_else(invalid)?.into()
        }
        Type::Bytes => {
            let config = GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent);
            let bytes = GeneralPurpose::new(&base64::alphabet::STANDARD, config)
                .decode(written.replace('-', "+").replace('_', "/"));
            Value::Bytes(bytes.map_err(|_| invalid())?.into())
        }
        Type::Decimal { precision: Some(precision), scale: Some(scale) } => {
            let digits = decimal::parse(written)?;
            if !decimal::fits(&digits, *precision, *scale) {
                return Err(fit::misfit(written, column));
            }
            decimal::with_places(&digits, (*scale).into()).into_owned().into()
        }
        _ => text::parse(written, ty)?.into_owned(),
    })
}

/// Reads what `literal` writes.
pub fn from_literal(literal: &str, column: &Column) -> Result<Owned> {
    match literal.split_once('\'').and_then(|(_, rest)| rest.strip_suffix('\'')) {
        Some(quoted) if column.ty != Type::Bytes => from_text(&quoted.replace("''", "'"), column),
        Some(_) => Err(text::invalid(literal, &column.ty)),
        None if column.ty.is_integer() || column.ty.is_decimal() => {
            from_text(literal.trim_end_matches(['L', 'l', 'M', 'm']), column)
        }
        None => from_text(literal, column),
    }
}

/// Whether `literal` writes values of the column.
pub fn has_literals(column: &Column) -> bool {
    let ty = &column.ty;
    edm_type(column) == "Edm.String" || !(ty.is_text() || ty.is_float() || matches!(ty, Type::Time | Type::Bytes))
}

/// Spells a value for a URL. Returns `None` for NULL, and for a value that a service might read differently.
pub fn literal(value: &Value, column: &Column, version: ProtocolVersion) -> Option<String> {
    let written =
        text::format(value, if column.ty == Type::TimestampTz { &Type::Timestamp } else { &column.ty }).ok()?;
    let is_two = version == ProtocolVersion::Two;
    let typed = |prefix: &str, plain: String| if is_two { format!("{prefix}'{plain}'") } else { plain };
    let moment = || time::is_in_usual_years(value.int().ok()?, &column.ty).then(|| written.replace(' ', "T"));
    Some(match edm_type(column).strip_prefix("Edm.")? {
        _ if value.is_null() => return None,
        "String" => format!("'{}'", written.replace('\'', "''")),
        "Boolean" => value.bool().ok()?.to_string(),
        "Byte" | "SByte" | "Int16" | "Int32" => value.int().ok()?.to_string(),
        "Int64" => format!("{}{}", value.int().ok()?, if is_two { "L" } else { "" }),
        "Decimal" if decimal::is_finite(&written) => format!("{written}{}", if is_two { "M" } else { "" }),
        "Guid" => typed("guid", written.into()),
        "Date" => moment()?,
        "DateTime" => typed("datetime", moment()? + if column.ty == Type::Date { "T00:00:00" } else { "" }),
        "DateTimeOffset" => typed("datetimeoffset", moment()? + "Z"),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::super::metadata::NAME;
    use super::*;
    use crate::sql::dialect::declared;

    fn column(edm: &str, ty: Type) -> Column {
        declared(&Column::new("c", Type::Unknown), NAME, ty, format!("Edm.{edm}"))
    }

    fn read(json: &str, ty: Type) -> Result<String> {
        let value = from_json(serde_json::from_str(json).unwrap(), &column("", ty.clone()))?;
        text::format(&value, &ty).map(Into::into)
    }

    #[test]
    fn both_versions_spellings_are_read_exactly() {
        for (json, ty, expected) in [
            ("12345678901234567890.123456789", Type::DECIMAL, "12345678901234567890.123456789"),
            (r#""9223372036854775807""#, Type::BigInt, "9223372036854775807"),
            (r#""-INF""#, Type::Double, "-Infinity"),
            (r#""\/Date(-86400000)\/""#, Type::Date, "1969-12-31"),
            (r#""/Date(7200000+0060)/""#, Type::TimestampTz, "1970-01-01 01:00:00+00"),
            (r#""2026-03-01T10:00:00.1234560+01:00""#, Type::TimestampTz, "2026-03-01 09:00:00.123456+00"),
            (r#""PT09H05M07S""#, Type::Time, "09:05:07"),
            (r#""-_8""#, Type::Bytes, r"\xfbff"),
            (r#"{"a": 1.10}"#, Type::TEXT, r#"{"a": 1.10}"#),
        ] {
            assert_eq!(read(json, ty).unwrap(), expected);
        }
    }

    #[test]
    fn what_would_be_cut_is_refused() {
        assert!(read(r#""2026-03-01T10:00:00.1234567Z""#, Type::TimestampTz).is_err());
        assert!(read(r#""/Date(1000)/""#, Type::Date).is_err());
        assert!(read("1.234", Type::decimal(5, 2)).is_err());
    }

    #[test]
    fn literals_are_read_back() {
        for (edm, ty, text) in [
            ("String", Type::TEXT, "it's (a), 'b'"),
            ("Int64", Type::BigInt, "-5"),
            ("Decimal", Type::DECIMAL, "1.50"),
            ("Guid", Type::Uuid, "0f8fad5b-d9cb-469f-a165-70867728950e"),
            ("DateTime", Type::Date, "2026-01-31"),
            ("DateTimeOffset", Type::TimestampTz, "2026-01-31 01:02:03.5+00"),
        ] {
            let value = text::parse(text, &ty).unwrap();
            let column = column(edm, ty);
            for version in [ProtocolVersion::Two, ProtocolVersion::Four] {
                assert_eq!(from_literal(&literal(&value, &column, version).unwrap(), &column).unwrap(), value);
            }
        }
    }
}
