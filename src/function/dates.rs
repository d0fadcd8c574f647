//! Arithmetic on dates, timestamps and intervals, and their parts.

use bigdecimal::BigDecimal;
use chrono::{Datelike, NaiveDate};

use super::Library;
use crate::error::{Error, Result};
use crate::value::interval::Interval;
use crate::value::time::{self, DAY, HOUR, MINUTE, SECOND};
use crate::value::{Owned, Value, decimal};

pub fn define(library: &mut Library) {
    on_dates(library);
    on_intervals(library);
    for ty in ["timestamp", "timestamptz"] {
        library.kernel(&format!("_add({ty}, interval) {ty}"), |args| {
            Ok(interval(&args[1])?.after(args[0].int()?)?.into())
        });
        library.kernel(&format!("_subtract({ty}, interval) {ty}"), |args| {
            Ok(interval(&args[1])?.negated()?.after(args[0].int()?)?.into())
        });
        library.kernel(&format!("_subtract({ty}, {ty}) interval"), |args| {
            spelled(Interval::between(args[0].int()?, args[1].int()?))
        });
        library.kernel(&format!("date_trunc(text, {ty}) {ty}"), |args| {
            Ok(truncate(args[0].text()?, args[1].int()?)?.into())
        });
        library.kernel(&format!("_extract(text, {ty}) numeric"), |args| extract(args[0].text()?, args[1].int()?));
        library.kernel(&format!("age({ty}, {ty}) interval"), |args| spelled(age(args[0].int()?, args[1].int()?)));
        library.formula(&format!("_add(interval, {ty}) {ty}"), "b + a");
        library.formula(&format!("age({ty}) interval"), "age(current_date, a)");
        library.formula(&format!("date({ty}) date"), "cast(a as date)");
        for (unit, half) in [("second", SECOND / 2), ("millisecond", 500)] {
            // A half is rounded away from the start of 2000, as in PostgreSQL.
            let sql = format!(
                "date_trunc('{unit}', case when a < '2000-01-01' then a + interval '{} us' else a + interval '{half} us' end)",
                half - 1
            );
            library.formula(&format!("_round_to_{unit}({ty}) {ty}"), &sql);
        }
    }
    library.kernel("to_timestamp(double) timestamptz", |args| {
        let seconds = Some(args[0].float()?).filter(|seconds| seconds.is_finite()).ok_or_else(time::out_of_range)?;
        let since_2000 = ((seconds - (time::START_OF_2000 / SECOND) as f64) * 1e6).round_ties_even() as i64;
        Ok(time::micros(time::datetime(since_2000.saturating_add(time::START_OF_2000))?).into())
    });
    library.formula("current_timestamp() timestamptz", "now()");
    library.formula("localtimestamp() timestamp", "cast(now() as timestamp)");
    library.formula("current_date() date", "cast(now() as date)");
}

fn interval(value: &Value) -> Result<Interval> {
    Interval::parse(value.text()?)
}

fn spelled(interval: Result<Interval>) -> Result<Owned> {
    Ok(interval?.to_string().into())
}

fn on_dates(library: &mut Library) {
    let shift = |days: i64, by: i64| {
        if time::is_finite(days) { time::date(days.saturating_add(by)).map(time::days) } else { Ok(days) }
    };
    library.kernel("_add(date, integer) date", move |args| Ok(shift(args[0].int()?, args[1].int()?)?.into()));
    library.kernel("_subtract(date, integer) date", move |args| Ok(shift(args[0].int()?, -args[1].int()?)?.into()));
    library.kernel("_subtract(date, date) integer", |args| {
        Ok((time::date(args[0].int()?)? - time::date(args[1].int()?)?).num_days().into())
    });
    library.formula("_add(time, date) timestamp", "b + a");
    library.kernel("_add(date, time) timestamp", |args| {
        Ok(Interval { micros: args[1].int()?, ..Interval::default() }.after(time::midnight(args[0].int()?)?)?.into())
    });
    library.formula("_add(integer, date) date", "b + a");
    library.formula("_add(interval, date) timestamp", "b + a");
    library.formula("_add(date, interval) timestamp", "cast(a as timestamp) + b");
    library.formula("_subtract(date, interval) timestamp", "cast(a as timestamp) - b");
    library.kernel("_extract(text, date) numeric", |args| {
        match extract(args[0].text()?, time::midnight(args[1].int()?)?)? {
            Value::Text(number) => Ok(decimal::with_places(&number, 0).into_owned().into()),
            other => Ok(other),
        }
    });
    library.kernel("_extract(text, time) numeric", |args| {
        extract_from_clock(args[0].text()?, args[1].int()?, args[1].int()?.into())
    });
    library.kernel("make_date(integer, integer, integer) date", |args| Ok(make_date(args)?.into()));
    library.kernel("make_time(integer, integer, double) time", |args| Ok(make_time(args)?.into()));
    library.kernel("make_timestamp(integer, integer, integer, integer, integer, double) timestamp", |args| {
        Ok((time::midnight(make_date(args)?)? + make_time(&args[3..])?).into())
    });
}

fn make_date(args: &[Value]) -> Result<i64> {
    let year = args[0].int()?;
    let month = args[1].int()?;
    let day = args[2].int()?;
    let date =
        NaiveDate::from_ymd_opt((year + i64::from(year < 0)) as i32, month as u32, day as u32).filter(|_| year != 0);
    date.map(time::days).ok_or_else(|| Error::run(format!("date field value out of range: {year}-{month:02}-{day:02}")))
}

fn make_time(args: &[Value]) -> Result<i64> {
    let hour = args[0].int()?;
    let minute = args[1].int()?;
    let second = args[2].float()?;
    let fits = (0..=24).contains(&hour) && (0..60).contains(&minute) && (0.0..=60.0).contains(&second);
    let micros = fits.then(|| hour * HOUR + minute * MINUTE + (second * 1e6).round_ties_even() as i64);
    micros
        .filter(|micros| *micros <= DAY)
        .ok_or_else(|| Error::run(format!("time field value out of range: {hour}:{minute:02}:{second:02}")))
}

fn on_intervals(library: &mut Library) {
    library.kernel("_add(interval, interval) interval", |args| spelled(interval(&args[0])?.plus(interval(&args[1])?)));
    library.kernel("_negate(interval) interval", |args| spelled(interval(&args[0])?.negated()));
    library.formula("_subtract(interval, interval) interval", "a + -b");
    library.kernel("_multiply(interval, double) interval", |args| spelled(interval(&args[0])?.times(args[1].float()?)));
    library.formula("_multiply(double, interval) interval", "b * a");
    library.kernel("_divide(interval, double) interval", |args| match args[1].float()? {
        0.0 => Err(decimal::division_by_zero()),
        divisor => spelled(interval(&args[0])?.scaled(|amount| amount / divisor)),
    });
    library.kernel("_add(time, interval) time", |args| {
        Ok((args[0].int()? + interval(&args[1])?.micros % DAY).rem_euclid(DAY).into())
    });
    library.formula("_add(interval, time) time", "b + a");
    library.formula("_subtract(time, interval) time", "a + -b");
    library.kernel("_subtract(time, time) interval", |args| {
        spelled(Ok(Interval { micros: args[0].int()? - args[1].int()?, ..Interval::default() }))
    });
    library.kernel("_extract(text, interval) numeric", |args| {
        let Interval { months, days, micros } = interval(&args[1])?;
        let quarter_days = i128::from(months / 12) * 1461 + (i128::from(months % 12) * 30 + i128::from(days)) * 4;
        match args[0].text()? {
            "year" => whole((months / 12).into()),
            "month" => whole((months % 12).into()),
            "day" => whole(days.into()),
            field => extract_from_clock(field, micros, quarter_days * i128::from(DAY / 4) + i128::from(micros)),
        }
    });
}

/// Whether `extract` of this field never has a fraction.
pub fn is_whole(field: &str) -> bool {
    !matches!(field, "second" | "millisecond" | "epoch")
}

fn whole(number: i64) -> Result<Owned> {
    Ok(number.to_string().into())
}

fn unknown_field(field: &str) -> Error {
    Error::run(format!("`{field}` is not a part of this type that downflow knows"))
}

fn extract_from_clock(field: &str, micros: i64, epoch: i128) -> Result<Owned> {
    let fraction = |units: i128, places| Ok(decimal::format(&BigDecimal::new(units.into(), places)).into());
    match field {
        "hour" => whole(micros / HOUR),
        "minute" => whole(micros % HOUR / MINUTE),
        "second" => fraction((micros % MINUTE).into(), 6),
        "millisecond" => fraction((micros % MINUTE).into(), 3),
        "microsecond" => whole(micros % MINUTE),
        "epoch" => fraction(epoch, 6),
        _ => Err(unknown_field(field)),
    }
}

fn extract(field: &str, micros: i64) -> Result<Owned> {
    if !time::is_finite(micros) {
        let rises = matches!(field, "year" | "isoyear" | "decade" | "century" | "millennium" | "epoch");
        return Ok(rises.then_some(if micros > 0 { "Infinity" } else { "-Infinity" }).into());
    }
    let date = time::date(time::day_of(micros))?;
    // There is no year 0.
    let numbered = |year: i32| i64::from(if year > 0 { year } else { year - 1 });
    match field {
        "millennium" => whole(numbered((date.year() + 999).div_euclid(1000))),
        "century" => whole(numbered((date.year() + 99).div_euclid(100))),
        "decade" => whole(date.year().div_euclid(10).into()),
        "year" => whole(numbered(date.year())),
        "isoyear" => whole(numbered(date.iso_week().year())),
        "quarter" => whole(date.quarter().into()),
        "month" => whole(date.month().into()),
        "week" => whole(date.iso_week().week().into()),
        "day" => whole(date.day().into()),
        "doy" => whole(date.ordinal().into()),
        "dow" => whole(date.weekday().num_days_from_sunday().into()),
        "isodow" => whole(date.weekday().number_from_monday().into()),
        _ => extract_from_clock(field, micros.rem_euclid(DAY), micros.into()),
    }
}

fn truncate(unit: &str, micros: i64) -> Result<i64> {
    if !time::is_finite(micros) {
        return Ok(micros);
    }
    let date = time::date(time::day_of(micros))?;
    let first = |year, month| NaiveDate::from_ymd_opt(year, month, 1).map(time::days).ok_or_else(time::out_of_range);
    let down = |size: i64| Ok(micros - micros.rem_euclid(size));
    time::midnight(match unit {
        "century" => first((date.year() - 1).div_euclid(100) * 100 + 1, 1)?,
        "decade" => first(date.year().div_euclid(10) * 10, 1)?,
        "year" => first(date.year(), 1)?,
        "quarter" => first(date.year(), date.quarter() * 3 - 2)?,
        "month" => first(date.year(), date.month())?,
        "week" => time::days(date) - i64::from(date.weekday().num_days_from_monday()),
        "day" => time::days(date),
        "hour" => return down(HOUR),
        "minute" => return down(MINUTE),
        "second" => return down(SECOND),
        "millisecond" => return down(1000),
        "microsecond" => return down(1),
        _ => return Err(unknown_field(unit)),
    })
}

/// Counts whole months first. A borrowed month has the length of the earlier date's.
fn age(later: i64, earlier: i64) -> Result<Interval> {
    if later < earlier {
        return age(earlier, later)?.negated();
    }
    let to = time::date(time::day_of(later))?;
    let from = time::date(time::day_of(earlier))?;
    let micros = later.rem_euclid(DAY) - earlier.rem_euclid(DAY);
    let days = to.day() as i32 - from.day() as i32 - i32::from(micros < 0);
    let months = (to.year() - from.year()) * 12 + to.month() as i32 - from.month() as i32 - i32::from(days < 0);
    let borrowed = if days < 0 { from.num_days_in_month().into() } else { 0 };
    Ok(Interval { months, days: days + borrowed, micros: micros.rem_euclid(DAY) })
}
