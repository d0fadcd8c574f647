//! Dates as days since 1970, and times and timestamps as microseconds, in UTC.

use std::sync::LazyLock;

use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime};
use regex::Regex;

use super::Type;
use crate::error::{Error, Result};

pub const SECOND: i64 = 1_000_000;
pub const MINUTE: i64 = 60 * SECOND;
pub const HOUR: i64 = 60 * MINUTE;
pub const DAY: i64 = 24 * HOUR;
/// Dates and timestamps share their two infinite values.
pub const INFINITY: i64 = i64::MAX;
pub const NEGATIVE_INFINITY: i64 = -i64::MAX;

pub fn is_finite(value: i64) -> bool {
    value != INFINITY && value != NEGATIVE_INFINITY
}

/// Whether a date or a timestamp lies in the years 1 to 9999, which are all that most databases have.
pub fn is_in_usual_years(moment: i64, ty: &Type) -> bool {
    const USUAL_DAYS: std::ops::RangeInclusive<i64> = -719_162..=2_932_896;
    USUAL_DAYS.contains(&if *ty == Type::Date { moment } else { day_of(moment) })
}

pub fn out_of_range() -> Error {
    Error::run("date or timestamp out of range")
}

pub fn date(days: i64) -> Result<NaiveDate> {
    i32::try_from(days).ok().and_then(NaiveDate::from_epoch_days).ok_or_else(out_of_range)
}

pub fn days(date: NaiveDate) -> i64 {
    date.to_epoch_days().into()
}

pub fn datetime(micros: i64) -> Result<NaiveDateTime> {
    DateTime::from_timestamp_micros(micros).map(|at| at.naive_utc()).ok_or_else(out_of_range)
}

pub fn micros(at: NaiveDateTime) -> i64 {
    at.and_utc().timestamp_micros()
}

pub fn midnight(days: i64) -> Result<i64> {
    if is_finite(days) { days.checked_mul(DAY).ok_or_else(out_of_range) } else { Ok(days) }
}

pub fn day_of(micros: i64) -> i64 {
    if is_finite(micros) { micros.div_euclid(DAY) } else { micros }
}

/// PostgreSQL counts from the start of 2000, and so rounds half a second away from that moment.
pub const START_OF_2000: i64 = 10_957 * DAY;

/// Returns the microseconds that the last of this many digits after the second stands for.
pub fn last_place(digits: u64) -> i64 {
    10i64.pow(6 - digits.min(6) as u32)
}

/// Rounds a length of time to this many digits after the second. A half goes away from zero.
pub fn round(micros: i64, digits: u64) -> Option<i64> {
    let unit = last_place(digits);
    Some(micros.checked_add(micros.signum() * (unit / 2))? / unit * unit)
}

pub fn round_timestamp(micros: i64, digits: u64) -> Result<i64> {
    if !is_finite(micros) {
        return Ok(micros);
    }
    let rounded = micros.checked_sub(START_OF_2000).and_then(|since| round(since, digits)?.checked_add(START_OF_2000));
    rounded.ok_or_else(out_of_range)
}

/// Writes `HH:MM:SS` and any fraction. The hours may pass 24, as an interval's do.
pub fn format_time(micros: u64) -> String {
    let seconds = micros / SECOND as u64;
    let fraction = micros % SECOND as u64;
    let clock = format!("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    if fraction == 0 { clock } else { format!("{clock}.{fraction:06}").trim_end_matches('0').to_owned() }
}

fn format_day(days: i64, rest: &str) -> Result<String> {
    if !is_finite(days) {
        return Ok(if days == INFINITY { "infinity" } else { "-infinity" }.into());
    }
    let date = date(days)?;
    let (common_era, year) = date.year_ce();
    Ok(format!("{year:04}-{:02}-{:02}{rest}{}", date.month(), date.day(), if common_era { "" } else { " BC" }))
}

pub fn format_date(days: i64) -> Result<String> {
    format_day(days, "")
}

/// `zone` follows the time of day: `+00`, or nothing.
pub fn format_timestamp(micros: i64, zone: &str) -> Result<String> {
    format_day(day_of(micros), &format!(" {}{zone}", format_time(micros.rem_euclid(DAY) as u64)))
}

/// A date, with the time of day and the offset from UTC that were written after it.
pub struct WrittenTime {
    pub days: i64,
    pub time: Option<i64>,
    pub offset: Option<i64>,
}

impl WrittenTime {
    pub fn local(&self) -> Option<i64> {
        midnight(self.days).ok()?.checked_add(self.time.unwrap_or(0))
    }

    pub fn utc(&self) -> Option<i64> {
        self.local()?.checked_sub(self.offset.unwrap_or(0))
    }
}

fn digits(text: &str, lengths: std::ops::RangeInclusive<usize>) -> Option<i64> {
    (lengths.contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_digit())).then(|| text.parse().ok())?
}

/// Reads `H:MM[:SS[.fraction]]` with any number of hours.
pub fn parse_duration(text: &str) -> Option<i64> {
    let (clock, fraction) = text.split_once('.').unwrap_or((text, "0"));
    let mut parts = clock.splitn(3, ':');
    let hours = digits(parts.next()?, 1..=10)?;
    let minutes = digits(parts.next()?, 1..=2)?;
    let seconds = parts.next().map_or((clock == text).then_some(0), |seconds| digits(seconds, 1..=2))?;
    // Scaling in two steps settles half a microsecond as PostgreSQL does.
    let fraction = digits(fraction, 1..=18)? as f64 / 10f64.powi(fraction.len() as i32) * 1e6;
    let within_hour = minutes * MINUTE + seconds * SECOND + fraction.round_ties_even() as i64;
    hours.checked_mul(HOUR)?.checked_add(within_hour).filter(|_| minutes < 60 && seconds <= 60)
}

pub fn parse_time(text: &str) -> Option<i64> {
    parse_duration(text.trim_ascii()).filter(|micros| *micros <= DAY)
}

fn parse_offset(text: &str) -> Option<i64> {
    static OFFSET: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^([+-])([0-9]{1,2}?)(?::?([0-5][0-9]))?$").expect("a valid pattern"));
    if ["z", "utc", "gmt"].iter().any(|name| text.eq_ignore_ascii_case(name)) {
        return Some(0);
    }
    let (sign, size) = match text.split_at_checked(1)? {
        (sign @ ("+" | "-"), hours) if hours.len() <= 2 => (sign, digits(hours, 1..=2)? * HOUR),
        _ => {
            let parts = OFFSET.captures(text)?;
            let part = |index| digits(parts.get(index)?.as_str(), 1..=2);
            (parts.get(1)?.as_str(), part(2)? * HOUR + part(3)? * MINUTE)
        }
    };
    (size < 16 * HOUR).then_some(if sign == "-" { -size } else { size })
}

fn parse_day(text: &str, before_christ: bool) -> Option<i64> {
    let (year, month, day) = match text.chars().find(|separator| "-/.".contains(*separator)) {
        Some(separator) => itertools::Itertools::collect_tuple(text.split(separator))?,
        None if text.len() == 8 => (text.get(..4)?, text.get(4..6)?, text.get(6..)?),
        None => return None,
    };
    let year = digits(year, 4..=6).filter(|year| *year > 0)? as i32;
    let year = if before_christ { 1 - year } else { year };
    NaiveDate::from_ymd_opt(year, digits(month, 1..=2)? as u32, digits(day, 1..=2)? as u32).map(days)
}

/// Reads the spellings that start with the year. Any other order would be a guess.
pub fn parse(text: &str) -> Option<WrittenTime> {
    let text = text.trim_ascii();
    for (word, days) in [("infinity", INFINITY), ("-infinity", NEGATIVE_INFINITY)] {
        if text.eq_ignore_ascii_case(word) {
            return Some(WrittenTime { days, time: None, offset: None });
        }
    }
    let era = text.strip_suffix(" BC");
    let text = era.unwrap_or(text);
    let Some((day, rest)) = text.split_once([' ', 'T']) else {
        return Some(WrittenTime { days: parse_day(text, era.is_some())?, time: None, offset: None });
    };
    let rest = rest.trim_ascii_start();
    let (clock, zone) =
        rest.split_at(rest.find(|c: char| !c.is_ascii_digit() && c != ':' && c != '.').unwrap_or(rest.len()));
    let offset = if zone.is_empty() { None } else { Some(parse_offset(zone.trim_ascii_start())?) };
    Some(WrittenTime { days: parse_day(day, era.is_some())?, time: Some(parse_time(clock)?), offset })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn timestamps_survive_their_own_spelling() {
        for text in ["9999-12-31 23:59:59.999999", "0007-03-02 00:00:00", "0044-03-15 12:00:00.5 BC", "-infinity"] {
            assert_eq!(format_timestamp(parse(text).unwrap().local().unwrap(), "").unwrap(), text);
        }
    }

    #[test]
    fn offsets_are_read_in_each_spelling() {
        let utc = parse("2026-01-01 00:00").unwrap().utc();
        for text in ["2026-01-01T00:00:00Z", "2026-01-01 05:30+05:30", "2026-01-01 05:30 +0530", "2025-12-31 16:00-08"]
        {
            assert_eq!(parse(text).unwrap().utc(), utc, "{text}");
        }
    }

    #[test]
    fn the_usual_years_end_to_the_microsecond() {
        for (text, is_usual) in [
            ("0001-12-31 23:59:59.999999 BC", false),
            ("0001-01-01", true),
            ("9999-12-31 23:59:59.999999", true),
            ("10000-01-01", false),
            ("infinity", false),
        ] {
            let written = parse(text).unwrap();
            assert_eq!(is_in_usual_years(written.days, &Type::Date), is_usual, "{text}");
            assert_eq!(is_in_usual_years(written.local().unwrap(), &Type::Timestamp), is_usual, "{text}");
        }
    }

    #[test]
    fn day_first_dates_are_not_guessed() {
        assert!(parse("03/04/2026").is_none() && parse("2026-02-30").is_none());
    }
}
