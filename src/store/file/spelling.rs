//! Reads and writes a value in the spelling of its file.

use std::borrow::Cow;

use chrono::format::{Parsed, StrftimeItems};

use super::{FileOptions, number};
use crate::error::{Error, Result};
use crate::value::{Column, Type, Value, fit, text, time, usual};

/// This empty format stands for every date format that starts with the year.
pub const ISO: &str = "";

pub fn moment(text: &str, format: &str) -> Option<time::WrittenTime> {
    if format == ISO {
        let day = usual::date(text).map(|days| time::WrittenTime { days, time: None, offset: None });
        return day.or_else(|| time::parse(text));
    }
    let mut parsed = Parsed::new();
    let rest = chrono::format::parse_and_remainder(&mut parsed, text, StrftimeItems::new(format)).ok()?;
    let rest = rest.trim_start_matches([' ', ',', 'T']);
    // `%Y` would read `26` as the year 26, so a year below 1000 must be written with four digits.
    let has_whole_year = parsed.year().is_none_or(|year| year >= 1000 || text.contains(&format!("{year:04}")));
    let date = parsed.to_naive_date().ok().filter(|_| has_whole_year)?;
    let clock_formats = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f %p", "%I:%M %p"];
    let clock = || clock_formats.iter().find_map(|format| chrono::NaiveTime::parse_from_str(rest, format).ok());
    let clock = if rest.is_empty() { parsed.to_naive_time().ok() } else { Some(clock()?) };
    let micros = clock.and_then(|clock| (clock - chrono::NaiveTime::MIN).num_microseconds());
    let offset = parsed.offset().map(|seconds| i64::from(seconds) * time::SECOND);
    Some(time::WrittenTime { days: time::days(date), time: micros, offset })
}

/// Fails where a time has digits that microseconds cannot hold.
fn check_second_digits(text: &str) -> Result<()> {
    let fraction = text.split_once(':').and_then(|(_, clock)| clock.split_once('.')).map_or("", |(_, rest)| rest);
    if fraction.bytes().take_while(u8::is_ascii_digit).skip(6).any(|digit| digit != b'0') {
        return Err(Error::run(format!("{} is finer than the microseconds that downflow keeps", text::quoted(text)))
            .hint("make the column text in `columns` under the datastore's `tables:`, and cast it in the flow"));
    }
    Ok(())
}

fn read_number<'a>(text: &str, mark: char, column: &Column) -> Result<Value<'a>> {
    let ty = &column.ty;
    let hint = "correct the value, or name the column's type in `columns` under the datastore's `tables:`";
    let signed = number::with_leading_minus(text);
    let number = match number::plain(&signed, mark) {
        Some(number) => number,
        None if text.contains(['.', ',']) => return Err(text::invalid(text, ty).hint(hint)),
        None => text.into(),
    };
    if ty.is_decimal() && usual::decimal_places(&number).is_some() {
        return Ok(number.into_owned().into());
    }
    match text::parse(&number, ty) {
        Ok(Value::Float(value)) if !number::survives_as_float(&number, value, ty) => {
            let hint = "make the column numeric in `columns` under the datastore's `tables:`; \
                        to round it, cast it in the flow";
            Err(Error::run(format!("{} has more digits than {ty} holds", text::quoted(text))).hint(hint))
        }
        Err(_)
            if ty.is_integer()
                && let Ok(exact) = text::parse(&number, &Type::DECIMAL) =>
        {
            fit::convert(&exact, &Type::DECIMAL, column)
        }
        parsed => parsed.map(Value::into_owned).map_err(|error| error.hint(hint)),
    }
}

#[derive(Clone)]
pub enum Spelling {
    Plain,
    Number(char),
    Moment(String),
}

impl Spelling {
    /// Returns downflow's own spelling for the type, which is what a `FieldMark::Typed` cell uses.
    pub fn own(ty: &Type) -> Spelling {
        match ty {
            _ if ty.is_number() => Spelling::Number('.'),
            Type::Date | Type::Timestamp | Type::TimestampTz => Spelling::Moment(ISO.into()),
            _ => Spelling::Plain,
        }
    }

    pub fn of(options: &FileOptions, ty: &Type) -> Spelling {
        match &options.date_format {
            _ if ty.is_number() => Spelling::Number(options.decimal.unwrap_or('.')),
            Some(format) if *ty == Type::Date || ty.is_timestamp() => Spelling::Moment(format.clone()),
            _ => Spelling::Plain,
        }
    }

    pub fn read<'a>(&self, text: &'a str, column: &Column) -> Result<Value<'a>> {
        let ty = &column.ty;
        let trimmed = text.trim_ascii();
        match self {
            _ if ty.is_text() => text::parse(text, ty),
            // Many types that are carried as text, such as citext and tsvector, have an empty value. JSON has none.
            _ if matches!(ty, Type::Other(name) if !name.starts_with("json")) => text::parse(text, ty),
            _ if trimmed.is_empty() => Ok(Value::Null),
            Spelling::Number(mark) => read_number(trimmed, *mark, column),
            Spelling::Moment(format) => {
                check_second_digits(trimmed)?;
                let written = moment(trimmed, format)
                    .ok_or_else(|| text::invalid(text, ty).hint("set `date_format` under the datastore's `tables:`"))?;
                let micros = written.utc().ok_or_else(time::out_of_range)?.into();
                if *ty == Type::Date { fit::convert(&micros, &Type::Timestamp, column) } else { Ok(micros) }
            }
            Spelling::Plain if *ty == Type::Time => check_second_digits(trimmed).and_then(|()| text::parse(text, ty)),
            Spelling::Plain => text::parse(text, ty),
        }
    }

    pub fn write<'a>(&self, value: &'a Value, ty: &Type) -> Result<Cow<'a, str>> {
        Ok(match (self, value) {
            (Spelling::Number(','), _) => text::format(value, ty)?.replace('.', ",").into(),
            (Spelling::Moment(format), Value::Int(count)) if format != ISO => {
                let micros = if *ty == Type::Date { time::midnight(*count)? } else { *count };
                let mut written = String::new();
                let at = time::datetime(micros)?.and_utc();
                at.format(format).write_to(&mut written).map_err(|_| Error::project("`date_format` is not valid"))?;
                if *ty != Type::Date && moment(&written, format).is_some_and(|read| read.time.is_none()) {
                    written += &format!(" {}", time::format_time(micros.rem_euclid(time::DAY) as u64));
                }
                let survives = moment(&written, format).and_then(|read| read.utc()) == Some(micros);
                survives
                    .then_some(written.into())
                    .ok_or_else(|| Error::run(format!("`date_format` cannot hold {} exactly", text::show(value, ty))))?
            }
            _ => text::format(value, ty)?,
        })
    }
}
