//! Constants and the names of types.

use sqlparser::ast::{self, DataType, ExactNumberInfo, TimezoneInfo};

use super::{Binder, coerce, unsupported};
use crate::error::{Error, Fault, Result};
use crate::plan::Expr;
use crate::plan::parse::SqlText;
use crate::value::interval::{Interval, IntervalFields, Unit};
use crate::value::{Type, decimal};

pub fn number(digits: &str) -> Result<Expr> {
    let digits = digits.replace('_', "");
    if let Ok(whole) = digits.parse::<i64>() {
        return Ok(Expr::literal(whole, if i32::try_from(whole).is_ok() { Type::Int } else { Type::BigInt }));
    }
    coerce::explicit(
        Expr::literal(decimal::parse(&digits).map_err(|error| error.blame(Fault::Project))?, Type::Unknown),
        &Type::DECIMAL,
    )
}

impl Binder<'_> {
    pub(super) fn value(&self, value: &ast::Value) -> Result<Expr> {
        use ast::Value::*;
        match value {
            Number(digits, _) => number(digits),
            NationalStringLiteral(text) if text.ends_with(' ') => Err(Error::project(format!(
                "PostgreSQL drops the blanks at the end of {value}, and other databases do not"
            ))
            .hint("leave out the N")),
            SingleQuotedString(text)
            | EscapedStringLiteral(text)
            | UnicodeStringLiteral(text)
            | NationalStringLiteral(text)
            | DollarQuotedString(ast::DollarQuotedString { value: text, .. }) => match text.contains('\0') {
                true => Err(Error::project("text cannot hold a NUL character")),
                false => Ok(Expr::literal(text.clone(), Type::Unknown)),
            },
            Boolean(value) => Ok(Expr::bool(*value)),
            Null => Ok(Expr::null(Type::Unknown)),
            Placeholder(name) if name.starts_with('$') => self.catalog.variable(&name[1..]),
            other => Err(unsupported(format!("the constant {other}"))),
        }
    }

    pub(super) fn interval(&self, interval: &ast::Interval) -> Result<Expr> {
        let refused = || unsupported(format!("`{interval}`; multiply instead, as in `n * interval '1 day'`"));
        let ast::Expr::Value(amount) = &*interval.value else { return Err(refused()) };
        let is_number = matches!(amount.value, ast::Value::Number(..));
        let amount = coerce::as_text(self.value(&amount.value)?)?;
        let Some(amount) = amount.constant_text() else { return Ok(Expr::null(Type::Interval)) };
        let Some(leading) = &interval.leading_field else { return interval_of(amount, IntervalFields::ALL, None) };
        let last = interval.last_field.as_ref().unwrap_or(leading);
        match (standard_unit(leading), standard_unit(last)) {
            (Some(Unit::Second), _) if !is_number => {
                interval_of(amount, IntervalFields::ALL, interval.leading_precision)
            }
            (Some(first), Some(last)) if !is_number => {
                interval_of(amount, IntervalFields { first, last }, interval.fractional_seconds_precision)
            }
            // PostgreSQL lacks `interval 3 month` and `interval '2' week`, which other databases have.
            _ if interval.last_field.is_none() => {
                interval_of(&format!("{amount} {leading}"), IntervalFields::ALL, None)
            }
            _ => Err(refused()),
        }
    }
}

fn standard_unit(field: &ast::DateTimeField) -> Option<Unit> {
    Some(match field {
        ast::DateTimeField::Year => Unit::Year,
        ast::DateTimeField::Month => Unit::Month,
        ast::DateTimeField::Day => Unit::Day,
        ast::DateTimeField::Hour => Unit::Hour,
        ast::DateTimeField::Minute => Unit::Minute,
        ast::DateTimeField::Second => Unit::Second,
        _ => return None,
    })
}

pub fn interval_fields(written: Option<ast::IntervalFields>) -> IntervalFields {
    use ast::IntervalFields::*;
    let (first, last) = match written {
        None | Some(Second) => return IntervalFields::ALL,
        Some(Year) => (Unit::Year, Unit::Year),
        Some(Month | YearToMonth) => (Unit::Year, Unit::Month),
        Some(Day) => (Unit::Day, Unit::Day),
        Some(Hour | DayToHour) => (Unit::Day, Unit::Hour),
        Some(Minute | DayToMinute | HourToMinute) => (Unit::Day, Unit::Minute),
        Some(DayToSecond | HourToSecond) => (Unit::Day, Unit::Second),
        Some(MinuteToSecond) => (Unit::Minute, Unit::Second),
    };
    IntervalFields { first, last }
}

/// Parses an interval constant, and rounds its seconds to `digits` decimal places.
pub fn interval_of(text: &str, fields: IntervalFields, digits: Option<u64>) -> Result<Expr> {
    let interval = Interval::parse_in(text, fields).and_then(|exact| exact.rounded(digits.unwrap_or(6)));
    Ok(Expr::literal(interval.map_err(|error| error.blame(Fault::Project))?.to_string(), Type::Interval))
}

pub fn named_type(name: &SqlText) -> Result<Type> {
    data_type(&name.data_type()?).map_err(|error| name.blame(error, sqlparser::tokenizer::Span::empty()))
}

pub fn data_type(written: &DataType) -> Result<Type> {
    use DataType::*;
    let length = |length: &Option<ast::CharacterLength>| match length {
        Some(ast::CharacterLength::IntegerLength { length, .. }) => match u32::try_from(*length) {
            Ok(length @ 1..=10_485_760) => Ok(Some(length)),
            _ => Err(Error::project("a length must be between 1 and 10485760")),
        },
        _ => Ok(None),
    };
    Ok(match written {
        Bool | Boolean => Type::Bool,
        SmallInt(_) | Int2(_) => Type::SmallInt,
        Int(_) | Integer(_) | Int4(_) => Type::Int,
        BigInt(_) | Int8(_) => Type::BigInt,
        Numeric(digits) | Decimal(digits) | Dec(digits) => match *digits {
            ExactNumberInfo::None => Type::DECIMAL,
            ExactNumberInfo::Precision(precision @ 1..=1000) => Type::decimal(precision as u16, 0),
            ExactNumberInfo::PrecisionAndScale(precision @ 1..=1000, scale)
                if (0..=precision as i64).contains(&scale) =>
            {
                Type::decimal(precision as u16, scale as u16)
            }
            _ => {
                return Err(Error::project(
                    "a precision must be between 1 and 1000, and a scale between 0 and the precision",
                ));
            }
        },
        Real | Float4 | Float(ExactNumberInfo::Precision(..=24)) => Type::Real,
        Float(_) | Float8 | Double(_) | DoublePrecision => Type::Double,
        Text | String(None) => Type::TEXT,
        Varchar(most) | Nvarchar(most) | CharacterVarying(most) | CharVarying(most) => Type::Text(length(most)?),
        Char(size) | Character(size) => Type::Char(length(size)?.unwrap_or(1)),
        Bytea => Type::Bytes,
        Date => Type::Date,
        Time(None | Some(6..), TimezoneInfo::None | TimezoneInfo::WithoutTimeZone) => Type::Time,
        Timestamp(_, TimezoneInfo::None | TimezoneInfo::WithoutTimeZone) | Datetime(_) => Type::Timestamp,
        Timestamp(..) => Type::TimestampTz,
        Interval { fields: None, precision: None } => Type::Interval,
        Uuid => Type::Uuid,
        JSON => Type::Other("json".into()),
        JSONB => Type::Other("jsonb".into()),
        other => {
            let known = [
                "boolean",
                "smallint",
                "integer",
                "bigint",
                "numeric",
                "real",
                "text",
                "varchar",
                "date",
                "timestamp",
                "uuid",
            ];
            return Err(Error::project(format!("unknown type `{other}`")).suggest(&other.to_string(), known));
        }
    })
}
