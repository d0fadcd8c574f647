//! `AT TIME ZONE`. As in PostgreSQL, a zone is looked up as an abbreviation, then as a name, and then read as an offset.

use std::sync::LazyLock;

use chrono::{Datelike, NaiveDate, TimeZone};
use chrono_tz::Tz;
use regex::Regex;

use super::Library;
use crate::error::{Error, Result};
use crate::value::time::{self, DAY, HOUR, MINUTE, SECOND};
use crate::value::{Owned, Value};

/// Each group has its minutes east of UTC. An abbreviation has no summer time, even where its zone has, such as CET.
#[rustfmt::skip]
const ABBREVIATIONS: &[(i64, &[&str])] = &[
    (-600, &["HST"]), (-540, &["AKST"]), (-480, &["AKDT", "PST"]), (-420, &["MST", "PDT"]), (-360, &["CST", "MDT"]),
    (-300, &["CDT", "COT", "EST", "PET"]), (-240, &["AST", "BOT", "EDT"]), (-210, &["NST"]),
    (-180, &["ADT", "BRT", "CLST", "UYT"]), (-150, &["NDT"]), (-120, &["BRST"]),
    (0, &["GMT", "UCT", "UT", "UTC", "WET", "Z", "ZULU"]), (60, &["BST", "CET", "MET", "MEZ", "WAT"]),
    (120, &["CEST", "EET", "IST", "MEST", "MESZ", "SAST"]), (180, &["EAT", "EEST", "FET", "IDT"]), (240, &["MSD"]),
    (270, &["AFT"]), (300, &["PKT", "UZT"]), (345, &["NPT"]), (360, &["BDT"]), (390, &["MMT"]), (420, &["ICT"]),
    (480, &["AWST", "HKT", "MYT", "PHT"]), (540, &["JST", "KST"]), (570, &["ACST"]), (600, &["AEST"]),
    (630, &["ACDT"]), (660, &["AEDT"]), (720, &["FJT", "NZST", "NZT"]), (780, &["NZDT"]),
];

/// The last year for which chrono-tz lists the changes of summer time.
const LAST_LISTED_YEAR: i32 = 2099;

enum Zone {
    /// Microseconds east of UTC.
    Fixed(i64),
    Named(Tz),
}

pub fn define(library: &mut Library) {
    library.kernel("timezone(text, timestamptz) timestamp", |args| convert(args, Zone::local_time));
    library.kernel("timezone(text, timestamp) timestamptz", |args| convert(args, Zone::utc_time));
}

fn convert(args: &[Value], shift: fn(&Zone, i64) -> Option<i64>) -> Result<Owned> {
    let name = args[0].text()?;
    let zone = Zone::find(name).ok_or_else(|| {
        Error::run(format!("time zone `{name}` is not known")).hint("use a name such as Europe/Berlin")
    })?;
    let micros = args[1].int()?;
    if !time::is_finite(micros) {
        return Ok(micros.into());
    }
    let excess = beyond_listed_years(micros)?;
    Ok((shift(&zone, micros - excess).ok_or_else(time::out_of_range)? + excess).into())
}

/// How far a moment is past the same moment of the last listed year that has the same calendar.
fn beyond_listed_years(micros: i64) -> Result<i64> {
    let year = time::datetime(micros)?.year();
    if year <= LAST_LISTED_YEAR {
        return Ok(0);
    }
    let new_year = |year| NaiveDate::from_yo_opt(year, 1);
    let own = new_year(year).ok_or_else(time::out_of_range)?;
    let is_alike = |other: &NaiveDate| other.weekday() == own.weekday() && other.leap_year() == own.leap_year();
    let alike = (0..=LAST_LISTED_YEAR).rev().filter_map(new_year).find(is_alike).ok_or_else(time::out_of_range)?;
    Ok((own - alike).num_days() * DAY)
}

impl Zone {
    fn find(name: &str) -> Option<Zone> {
        let is_it = |known: &str| known.eq_ignore_ascii_case(name);
        let abbreviated = ABBREVIATIONS.iter().find(|(_, known)| known.iter().any(|known| is_it(known)));
        abbreviated
            .map(|(minutes, _)| Zone::Fixed(minutes * MINUTE))
            .or_else(|| chrono_tz::TZ_VARIANTS.iter().find(|zone| is_it(zone.name())).copied().map(Zone::Named))
            .or_else(|| Zone::of_offset(name))
    }

    /// In `UTC+3` and `+03:00`, as POSIX has it, a plus means west.
    fn of_offset(name: &str) -> Option<Zone> {
        static OFFSET: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"^[A-Za-z]*([+-]?)([0-9]{1,2})(?::([0-5][0-9])(?::([0-5][0-9]))?)?$").expect("a valid pattern")
        });
        let parts = OFFSET.captures(name)?;
        let part = |index| parts.get(index).and_then(|digits| digits.as_str().parse::<i64>().ok()).unwrap_or(0);
        let size = part(2) * HOUR + part(3) * MINUTE + part(4) * SECOND;
        Some(Zone::Fixed(if &parts[1] == "-" { size } else { -size }))
    }

    fn local_time(&self, utc: i64) -> Option<i64> {
        match self {
            Zone::Fixed(offset) => Some(utc + offset),
            Zone::Named(zone) => Some(time::micros(zone.from_utc_datetime(&time::datetime(utc).ok()?).naive_local())),
        }
    }

    /// A repeated hour takes the offset after the change, and a skipped one the offset before it.
    fn utc_time(&self, local: i64) -> Option<i64> {
        let zone = match self {
            Zone::Fixed(offset) => return Some(local - offset),
            Zone::Named(zone) => zone,
        };
        let utc = |local| Some(zone.from_local_datetime(&time::datetime(local).ok()?).latest()?.timestamp_micros());
        utc(local).or_else(|| Some(utc(local - DAY)? + DAY))
    }
}
