//! Values to and from the driver.

use tiberius::ColumnData;
use tiberius::numeric::Numeric;
use tiberius::time::{Date, DateTime2, Time};

use crate::error::Result;
use crate::store::vendor::values;
use crate::value::{Column, Owned, Type, Value, decimal, text, time};

/// The days from 0001-01-01, where the server counts from, to 1970-01-01.
const DAYS_TO_1970: i64 = 719_162;

fn moment(date: Date, at: Time, ty: &Type) -> Result<Owned> {
    let midnight = time::datetime(time::midnight(i64::from(date.days()) - DAYS_TO_1970)?)?;
    let nanoseconds = at.increments().saturating_mul(10u64.pow(9 - u32::from(at.scale().min(9))));
    values::moment(midnight + std::time::Duration::from_nanos(nanoseconds), ty)
}

fn digits(number: Numeric) -> String {
    decimal::format(&bigdecimal::BigDecimal::new(number.value().into(), number.scale().into()))
}

/// The dialect reads `money`, `datetime` and the like through casts, since the driver would round them.
pub fn decode(value: ColumnData, ty: &Type) -> Result<Owned> {
    let decoded = match value {
        ColumnData::Bit(set) => set.map(|set| values::integer(set.into(), ty)),
        ColumnData::U8(number) => number.map(|number| values::integer(number.into(), ty)),
        ColumnData::I16(number) => number.map(|number| values::integer(number.into(), ty)),
        ColumnData::I32(number) => number.map(|number| values::integer(number.into(), ty)),
        ColumnData::I64(number) => number.map(|number| values::integer(number, ty)),
        ColumnData::F32(number) => number.map(|number| values::float(number.into(), ty)),
        ColumnData::F64(number) => number.map(|number| values::float(number, ty)),
        ColumnData::Numeric(number) => number.map(|number| values::number(&digits(number), ty)),
        ColumnData::String(text) => text.map(|text| values::string(text.into(), ty)),
        ColumnData::Guid(id) => id.map(|id| values::string(id.to_string(), ty)),
        ColumnData::Xml(xml) => xml.map(|xml| values::string(xml.to_string(), ty)),
        ColumnData::Binary(bytes) => bytes.map(|bytes| values::bytes(bytes.into(), ty)),
        ColumnData::Date(date) => date.map(|date| moment(date, Time::new(0, 0), ty)),
        ColumnData::Time(at) => at.map(|at| moment(Date::new(0), at, ty)),
        ColumnData::DateTime2(at) => at.map(|at| moment(at.date(), at.time(), ty)),
        // The protocol sends a `datetimeoffset` in UTC, so the offset is not needed.
        ColumnData::DateTimeOffset(at) => at.map(|at| moment(at.datetime2().date(), at.datetime2().time(), ty)),
        ColumnData::DateTime(at) => at.map(|_| Err(values::unexpected("a datetime", ty))),
        ColumnData::SmallDateTime(at) => at.map(|_| Err(values::unexpected("a smalldatetime", ty))),
    };
    decoded.unwrap_or(Ok(Value::Null))
}

/// The column types that the driver's bulk load declares correctly.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bulk {
    Bit,
    TinyInt,
    SmallInt,
    Int,
    BigInt,
    Real,
    Float,
    Decimal(u8),
    Date,
    DateTime2(u8),
    Guid,
    Text,
    Bytes,
}

impl Bulk {
    pub fn of(column: &Column) -> Option<Bulk> {
        let native = column.native.as_deref()?;
        Some(match (native.declaration.split(['(', ' ']).next()?, &column.ty) {
            ("bit", _) => Bulk::Bit,
            ("tinyint", _) => Bulk::TinyInt,
            ("smallint", _) => Bulk::SmallInt,
            ("int", _) => Bulk::Int,
            ("bigint", _) => Bulk::BigInt,
            ("real", _) => Bulk::Real,
            ("float", _) => Bulk::Float,
            ("decimal" | "numeric", ty) => Bulk::Decimal(ty.scale().filter(|scale| *scale < 38)? as u8),
            ("date", _) => Bulk::Date,
            ("datetime2", _) if native.declaration.ends_with("(7)") => Bulk::DateTime2(7),
            ("datetime2", _) => Bulk::DateTime2(native.second_digits.unwrap_or(6)),
            ("uniqueidentifier", _) => Bulk::Guid,
            // The driver mistakes an `nvarchar`'s length in bytes for its length in units, and omits collations.
            ("nvarchar", Type::Text(None | Some(..=2000))) => Bulk::Text,
            ("varchar" | "char", _) if !native.odd_collation => Bulk::Text,
            ("varbinary", _) => Bulk::Bytes,
            _ => return None,
        })
    }
}

/// The driver's bulk load refuses more than 65,535 bytes, even for a column that has no limit.
pub fn is_long(value: &Value) -> bool {
    match value {
        Value::Text(text) => text.len() > usize::from(u16::MAX / 2),
        Value::Bytes(bytes) => bytes.len() >= u16::MAX.into(),
        _ => false,
    }
}

pub fn encode<'a>(value: Value<'a>, bulk: Bulk, column: &Column) -> Result<ColumnData<'a>> {
    fn narrowed<T: TryFrom<i64>>(value: &Value, column: &Column) -> Result<Option<T>> {
        let narrow = || value.int()?.try_into().map_err(|_| values::misfit(value, column));
        (!value.is_null()).then(narrow).transpose()
    }
    let present = Some(&value).filter(|value| !value.is_null());
    let misfit = || values::misfit(&value, column);
    let float =
        || present.map(|value| value.float().ok().filter(|number| number.is_finite()).ok_or_else(misfit)).transpose();
    let micros = || present.map(|value| values::calendar(value, column).map(time::micros)).transpose();
    let date = |micros: i64| Date::new((time::day_of(micros) + DAYS_TO_1970) as u32);
    Ok(match bulk {
        Bulk::Bit => ColumnData::Bit(present.map(Value::bool).transpose()?),
        Bulk::TinyInt => ColumnData::U8(narrowed(&value, column)?),
        Bulk::SmallInt => ColumnData::I16(narrowed(&value, column)?),
        Bulk::Int => ColumnData::I32(narrowed(&value, column)?),
        Bulk::BigInt => ColumnData::I64(narrowed(&value, column)?),
        Bulk::Real => ColumnData::F32(float()?.map(|number| number as f32)),
        Bulk::Float => ColumnData::F64(float()?),
        Bulk::Decimal(scale) => {
            let number = |value: &Value| {
                let digits = decimal::with_places(value.text()?, scale.into());
                let has_scale = decimal::split(&digits).2.len() == usize::from(scale);
                let units = digits.replace('.', "").parse().ok().filter(|_| has_scale);
                units.map(|units| Numeric::new_with_scale(units, scale)).ok_or_else(misfit)
            };
            ColumnData::Numeric(present.map(number).transpose()?)
        }
        Bulk::Date => ColumnData::Date(micros()?.map(date)),
        Bulk::DateTime2(scale) => ColumnData::DateTime2(micros()?.map(|micros| {
            let increments = micros.rem_euclid(time::DAY) * 10 / 10i64.pow(7 - u32::from(scale));
            DateTime2::new(date(micros), Time::new(increments.unsigned_abs(), scale))
        })),
        Bulk::Guid => {
            let id = |value: &Value| text::parse_uuid(value.text()?).map(tiberius::Uuid::from_bytes).ok_or_else(misfit);
            ColumnData::Guid(present.map(id).transpose()?)
        }
        Bulk::Text => ColumnData::String(if let Value::Text(text) = value { Some(text) } else { None }),
        Bulk::Bytes => ColumnData::Binary(if let Value::Bytes(bytes) = value { Some(bytes) } else { None }),
    })
}

/// Returns a test that fails values which the column would silently change. `code_page` looks up a collation.
pub fn bounds(column: &Column, code_page: &dyn Fn(&str) -> Option<u32>) -> Option<crate::store::ValueTest> {
    let native = column.native.as_deref()?;
    Some(match native.declaration.split(['(', ' ']).next()? {
        "datetime" => {
            Box::new(|value| value.int().map_or(true, |micros| [0, 3000, 7000].contains(&micros.rem_euclid(10_000))))
        }
        "smalldatetime" => Box::new(|value| value.int().map_or(true, |micros| micros % time::MINUTE == 0)),
        "binary" => {
            let length = native.declaration.split(['(', ')']).nth(1)?.parse::<usize>().ok()?;
            Box::new(move |value| value.bytes().map_or(true, |bytes| bytes.len() == length))
        }
        "char" | "varchar" | "text" => {
            let page = code_page(native.collation.as_deref()?);
            if page == Some(65001) {
                return None;
            }
            let encoding = page.and_then(|page| encoding_rs::Encoding::for_label(format!("windows-{page}").as_bytes()));
            let holds = move |text: &str| text.is_ascii() || encoding.is_some_and(|encoding| !encoding.encode(text).2);
            Box::new(move |value| value.text().map_or(true, holds))
        }
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sql::dialect::mssql::column;

    fn round_trip(declaration: &str, written: &str) -> Result<String> {
        let column = column("c", declaration);
        let sent = encode(text::parse(written, &column.ty)?, Bulk::of(&column).unwrap(), &column)?;
        Ok(text::format(&decode(sent, &column.ty)?, &column.ty)?.into())
    }

    #[test]
    fn values_come_back_as_they_were_sent() {
        for (declaration, written) in [
            ("bit", "true"),
            ("tinyint", "255"),
            ("bigint", "-9223372036854775808"),
            ("real", "0.1"),
            ("decimal(38,2)", "-0.05"),
            ("decimal(38,0)", &"9".repeat(38)),
            ("date", "0001-01-01"),
            ("date", "9999-12-31"),
            ("datetime2(7)", "1969-12-31 23:59:59.999999"),
            ("datetime2(3)", "2020-02-29 13:14:15.016"),
            ("uniqueidentifier", "00112233-4455-6677-8899-aabbccddeeff"),
            ("nvarchar(max) COLLATE DATABASE_DEFAULT", "é😀 "),
            ("varbinary(9)", "\\x00ff"),
        ] {
            assert_eq!(round_trip(declaration, written).unwrap(), written, "{declaration}");
        }
    }

    #[test]
    fn days_and_ticks_count_as_the_protocol_does() {
        let read = |days, ticks| moment(Date::new(days), Time::new(ticks, 7), &Type::Timestamp);
        assert_eq!(read(719_162, 10).unwrap(), Value::Int(1));
        assert_eq!(text::format(&read(0, 0).unwrap(), &Type::Timestamp).unwrap(), "0001-01-01 00:00:00");
        assert!(read(719_162, 11).is_err());
    }

    #[test]
    fn what_sql_server_would_change_is_refused() {
        let refused = [
            ("tinyint", "256"),
            ("float", "NaN"),
            ("decimal(5,2)", "NaN"),
            ("decimal(5,2)", "0.001"),
            ("date", "infinity"),
        ];
        refused
            .iter()
            .for_each(|(declaration, written)| assert!(round_trip(declaration, written).is_err(), "{written}"));
        let keeps = |declaration, value: Owned| bounds(&column("c", declaration), &|_| Some(1252)).unwrap()(&value);
        assert!(keeps("varchar(5) COLLATE x", "é€".into()) && !keeps("varchar(5) COLLATE x", "ł".into()));
        assert!(keeps("datetime", 997_000.into()) && !keeps("datetime", 999_000.into()));
        assert!(!keeps("smalldatetime", time::SECOND.into()) && !keeps("binary(2)", Value::Bytes(vec![1].into())));
    }
}
