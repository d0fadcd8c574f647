//! `to_char`, `to_date` and `to_timestamp`, with PostgreSQL's patterns.

use chrono::{Datelike, NaiveDate};

use super::Library;
use crate::error::{Error, Result};
use crate::value::text::quoted;
use crate::value::time::{self, DAY, HOUR, MINUTE, SECOND};

pub(super) fn define(library: &mut Library) {
    library.kernel("to_char(timestamptz, text) text", |args| Ok(format(args[0].int()?, args[1].text()?)?.into()));
    library.kernel("to_timestamp(text, text) timestamptz", |args| Ok(parse(args[0].text()?, args[1].text()?)?.into()));
    library
        .kernel("to_date(text, text) date", |args| Ok(time::day_of(parse(args[0].text()?, args[1].text()?)?).into()));
}

pub const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub const DAYS: [&str; 7] = ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];

/// Longer names come before those that they start with.
const FIELDS: [&str; 29] = [
    "YYYY", "IYYY", "YY", "MONTH", "MON", "MM", "MI", "MS", "DDD", "DD", "DAY", "DY", "D", "HH24", "HH12", "HH", "SS",
    "US", "FF1", "FF2", "FF3", "FF4", "FF5", "FF6", "AM", "PM", "IW", "ID", "Q",
];

/// What PostgreSQL would read as a field, and downflow does not.
const OTHER_FIELDS: [&str; 18] =
    ["SSSS", "IDDD", "YYY", "Y,", "Y", "I", "W", "J", "CC", "RM", "TZ", "OF", "BC", "AD", "A.", "P.", "B.", "FX"];

#[derive(Debug, PartialEq)]
pub enum Piece<'a> {
    Plain(&'a str),
    /// `typed` keeps the letter case, which names follow; `padded` is false after `FM`.
    Field {
        name: &'static str,
        typed: &'a str,
        padded: bool,
    },
}

pub fn pieces(format: &str) -> Result<Vec<Piece<'_>>> {
    let spells = |rest: &str, name: &str| {
        rest.get(..name.len()).is_some_and(|typed| {
            let is_name = name.starts_with("MON") || name == "DAY" || name == "DY";
            typed == name
                || typed == name.to_lowercase()
                || is_name && typed == name[..1].to_owned() + &name[1..].to_lowercase()
        })
    };
    let mut pieces = Vec::new();
    let mut rest = format;
    while !rest.is_empty() {
        let padded = !spells(rest, "FM");
        rest = &rest[if padded { 0 } else { 2 }..];
        let field = FIELDS.iter().find(|name| spells(rest, name));
        let other =
            OTHER_FIELDS.iter().find(|name| spells(rest, name) && name.len() > field.map_or(0, |name| name.len()));
        let suffixed = field.is_some_and(|name| spells(&rest[name.len()..], "TH"));
        if other.is_some() || suffixed || spells(rest, "TM") {
            return Err(Error::run(format!(
                "the date format {} has a part that runs only in PostgreSQL",
                quoted(format)
            )));
        }
        if let Some(name) = field {
            pieces.push(Piece::Field { name, typed: &rest[..name.len()], padded });
            rest = &rest[name.len()..];
        } else if let Some(inner) = rest.strip_prefix('"') {
            let (plain, after) = inner.split_once('"').unwrap_or((inner, ""));
            pieces.push(Piece::Plain(plain));
            rest = after;
        } else {
            let (plain, after) = rest.split_at(rest.ceil_char_boundary(1.min(rest.len())));
            pieces.push(Piece::Plain(plain));
            rest = after;
        }
    }
    Ok(pieces)
}

/// How many digits a numeric field has.
pub fn width(name: &str) -> usize {
    match name {
        "YYYY" | "IYYY" => 4,
        "DDD" | "MS" => 3,
        "US" => 6,
        "D" | "ID" | "Q" => 1,
        _ => name.strip_prefix("FF").and_then(|digits| digits.parse().ok()).unwrap_or(2),
    }
}

pub(super) fn format(micros: i64, format: &str) -> Result<Option<String>> {
    if !time::is_finite(micros) || format.is_empty() {
        return Ok(None);
    }
    let date = time::date(time::day_of(micros))?;
    let clock = micros.rem_euclid(DAY);
    let month = MONTHS[date.month0() as usize];
    let weekday = date.weekday().num_days_from_sunday();
    let written = pieces(format)?.into_iter().map(|piece| {
        let Piece::Field { name, typed, padded } = piece else {
            return if let Piece::Plain(plain) = piece { plain.to_owned() } else { String::new() };
        };
        let word = |word: &str, room: usize| {
            let word = format!("{word:room$}", room = if padded { room } else { 0 });
            match typed {
                _ if typed == name => word.to_uppercase(),
                _ if typed.starts_with(char::is_lowercase) => word.to_lowercase(),
                _ => word,
            }
        };
        let number = match name {
            "MONTH" => return word(month, 9),
            "MON" => return word(&month[..3], 0),
            "DAY" => return word(DAYS[weekday as usize], 9),
            "DY" => return word(&DAYS[weekday as usize][..3], 0),
            "AM" | "PM" => return word(if clock < 12 * HOUR { "AM" } else { "PM" }, 0),
            "YYYY" => date.year_ce().1.into(),
            "YY" => (date.year_ce().1 % 100).into(),
            "IYYY" => date.iso_week().year().into(),
            "IW" => date.iso_week().week().into(),
            "Q" => date.quarter().into(),
            "MM" => date.month().into(),
            "DDD" => date.ordinal().into(),
            "DD" => date.day().into(),
            "D" => (weekday + 1).into(),
            "ID" => date.weekday().number_from_monday().into(),
            "HH24" => clock / HOUR,
            "HH12" | "HH" => (clock / HOUR + 11) % 12 + 1,
            "MI" => clock % HOUR / MINUTE,
            "SS" => clock % MINUTE / SECOND,
            _ => return format!("{:06}", clock % SECOND)[..width(name)].to_owned(),
        };
        format!("{number:0room$}", room = if padded { width(name) } else { 0 })
    });
    Ok(Some(written.collect()))
}

fn is_word(name: &str) -> bool {
    matches!(name, "MONTH" | "MON" | "DAY" | "DY" | "AM" | "PM")
}

fn parse(text: &str, format: &str) -> Result<i64> {
    read(text, &pieces(format)?)
        .ok_or_else(|| Error::run(format!("{} is not a date in the format {}", quoted(text), quoted(format))))
}

/// Reads as leniently as PostgreSQL: any separator stands for any other, and fields missing at the end are 1 or 0.
fn read(text: &str, pieces: &[Piece]) -> Option<i64> {
    let mut year = 0;
    let mut month = 1;
    let mut day = 1;
    let mut ordinal = None;
    let mut hour = 0;
    let mut within_hour = 0;
    let mut twelve_hours = false;
    let mut afternoon = false;
    let mut rest = text;
    for (index, piece) in pieces.iter().enumerate() {
        rest = rest.trim_start_matches(' ');
        let name = match piece {
            _ if rest.is_empty() => break,
            Piece::Field { name, .. } => *name,
            Piece::Plain(plain) => {
                for wanted in plain.chars() {
                    rest = rest
                        .strip_prefix(|found: char| wanted.is_alphanumeric() || !found.is_alphanumeric())
                        .unwrap_or(rest);
                }
                continue;
            }
        };
        if is_word(name) {
            let words: &[&str] = if name.starts_with('M') {
                &MONTHS
            } else if name.starts_with('D') {
                &DAYS
            } else {
                &["AM", "PM"]
            };
            let words = words.iter().map(|word| if matches!(name, "MON" | "DY") { &word[..3] } else { word });
            let (at, word) = words
                .enumerate()
                .find(|(_, word)| rest.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word)))?;
            rest = &rest[word.len()..];
            match name {
                "MONTH" | "MON" => month = at as i64 + 1,
                "AM" | "PM" => (twelve_hours, afternoon) = (true, at == 1),
                _ => {}
            }
            continue;
        }
        let available = rest.bytes().take_while(u8::is_ascii_digit).count();
        let packed = matches!(pieces.get(index + 1), Some(Piece::Field { name, .. }) if !is_word(name));
        let (digits, after) =
            rest.split_at(if packed { Some(width(name)).filter(|width| *width <= available)? } else { available });
        let number = i64::from(digits.parse::<i32>().ok()?);
        rest = after;
        match name {
            "YY" if digits.len() < 4 && number < 100 => year = number + if number < 70 { 2000 } else { 1900 },
            "YYYY" | "YY" => year = number,
            "MM" => month = number.max(1),
            "DD" => day = number.max(1),
            "DDD" => ordinal = Some(number),
            "HH24" => hour = number,
            "HH12" | "HH" => (hour, twelve_hours) = (number, true),
            "MI" | "SS" if number > 59 => return None,
            "MI" => within_hour += number * MINUTE,
            "SS" => within_hour += number * SECOND,
            "IYYY" | "IW" | "ID" => return None,
            "D" | "Q" => {}
            _ => within_hour += number * 10i64.pow(6u32.checked_sub(digits.len() as u32)?),
        }
    }
    if twelve_hours {
        hour = Some(hour).filter(|hour| *hour <= 12)? % 12 + if afternoon { 12 } else { 0 };
    }
    let date = match ordinal {
        Some(ordinal) => NaiveDate::from_yo_opt(year as i32, ordinal as u32),
        None => NaiveDate::from_ymd_opt(year as i32, month as u32, day as u32),
    };
    Some(time::days(date?) * DAY + Some(hour).filter(|hour| *hour < 24)? * HOUR + within_hour)
}
