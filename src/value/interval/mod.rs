//! Intervals: months, days and microseconds, which do not convert into one another.

mod read;

use std::fmt;

use chrono::Months;

pub use read::{IntervalFields, Unit};

use super::Type;
use super::text::invalid;
use super::time::{self, DAY, HOUR, MINUTE};
use crate::error::{Error, Result};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Interval {
    pub months: i32,
    pub days: i32,
    pub micros: i64,
}

fn out_of_range() -> Error {
    Error::run("interval out of range")
}

impl Interval {
    pub fn parse(text: &str) -> Result<Interval> {
        Interval::parse_in(text, IntervalFields::ALL)
    }

    /// The fields say what a bare number counts, and the parts below the last of them are dropped.
    pub fn parse_in(text: &str, fields: IntervalFields) -> Result<Interval> {
        let Interval { months, days, micros } =
            read::interval(text, fields).ok_or_else(|| invalid(text, &Type::Interval))?;
        Ok(match fields.last {
            Unit::Year => Interval { months: months - months % 12, days: 0, micros: 0 },
            Unit::Month => Interval { months, days: 0, micros: 0 },
            Unit::Day => Interval { months, days, micros: 0 },
            Unit::Hour => Interval { months, days, micros: micros - micros % HOUR },
            Unit::Minute => Interval { months, days, micros: micros - micros % MINUTE },
            _ => Interval { months, days, micros },
        })
    }

    /// Keeps this many digits after the second.
    pub fn rounded(self, digits: u64) -> Result<Interval> {
        Ok(Interval { micros: time::round(self.micros, digits).ok_or_else(out_of_range)?, ..self })
    }

    pub fn plus(self, other: Interval) -> Result<Interval> {
        Ok(Interval {
            months: self.months.checked_add(other.months).ok_or_else(out_of_range)?,
            days: self.days.checked_add(other.days).ok_or_else(out_of_range)?,
            micros: self.micros.checked_add(other.micros).ok_or_else(out_of_range)?,
        })
    }

    pub fn negated(self) -> Result<Interval> {
        Ok(Interval {
            months: self.months.checked_neg().ok_or_else(out_of_range)?,
            days: self.days.checked_neg().ok_or_else(out_of_range)?,
            micros: self.micros.checked_neg().ok_or_else(out_of_range)?,
        })
    }

    pub fn times(self, factor: f64) -> Result<Interval> {
        self.scaled(|amount| amount * factor)
    }

    /// Fractions of a month become days, at 30 a month, and fractions of a day become time.
    pub fn scaled(self, scale: impl Fn(f64) -> f64) -> Result<Interval> {
        let to_micro = |amount: f64| (amount * 1e6).round_ties_even() / 1e6;
        let months = scale(self.months.into());
        let days = scale(self.days.into());
        let spilled_days = to_micro(months.fract() * 30.0);
        let seconds = to_micro((days.fract() + spilled_days.fract()) * 86400.0);
        let days = days.trunc() + spilled_days.trunc() + (seconds / 86400.0).trunc();
        let micros = (scale(self.micros as f64) + seconds % 86400.0 * 1e6).round_ties_even();
        let in_range =
            months.abs() <= i32::MAX.into() && days.abs() <= i32::MAX.into() && micros.abs() < i64::MAX as f64;
        in_range
            .then_some(Interval { months: months as i32, days: days as i32, micros: micros as i64 })
            .ok_or_else(out_of_range)
    }

    /// The length that intervals are compared by.
    pub fn span(self) -> i128 {
        (i128::from(self.months) * 30 + i128::from(self.days)) * i128::from(DAY) + i128::from(self.micros)
    }

    pub fn between(later: i64, earlier: i64) -> Result<Interval> {
        let finite = time::is_finite(later) && time::is_finite(earlier);
        let micros = later.checked_sub(earlier).filter(|_| finite).ok_or_else(out_of_range)?;
        Ok(Interval { months: 0, days: (micros / DAY) as i32, micros: micros % DAY })
    }

    pub fn after(self, timestamp: i64) -> Result<i64> {
        if !time::is_finite(timestamp) {
            return Ok(timestamp);
        }
        let at = time::datetime(timestamp)?;
        let months = Months::new(self.months.unsigned_abs());
        let at = if self.months < 0 { at.checked_sub_months(months) } else { at.checked_add_months(months) };
        let rest = Interval { months: 0, ..self }.span();
        let sum = i128::from(time::micros(at.ok_or_else(time::out_of_range)?)) + rest;
        time::datetime(sum.try_into().map_err(|_| time::out_of_range())?).map(time::micros)
    }
}

/// Writes PostgreSQL's default style: `1 year 2 mons -3 days +04:00:00`.
impl fmt::Display for Interval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut parts = Vec::new();
        let mut after_negative = false;
        for (amount, unit) in [(self.months / 12, "year"), (self.months % 12, "mon"), (self.days, "day")] {
            if amount != 0 {
                let sign = if after_negative && amount > 0 { "+" } else { "" };
                parts.push(format!("{sign}{amount} {unit}{}", if amount == 1 { "" } else { "s" }));
                after_negative = amount < 0;
            }
        }
        if self.micros != 0 || parts.is_empty() {
            let sign = if self.micros < 0 {
                "-"
            } else if after_negative {
                "+"
            } else {
                ""
            };
            parts.push(format!("{sign}{}", time::format_time(self.micros.unsigned_abs())));
        }
        f.write_str(&parts.join(" "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn intervals_are_spelled_as_postgres_spells_them() {
        for (typed, shown) in [
            ("1.5 months", "1 mon 15 days"),
            ("14 months -3 days 4 hours", "1 year 2 mons -3 days +04:00:00"),
            ("90 minutes ago", "-01:30:00"),
            ("0", "00:00:00"),
            ("1 02:00:00", "1 day 02:00:00"),
            ("-1-2 3 4:05", "-1 years -2 mons +3 days 04:05:00"),
            ("P1Y2M3DT4H5M6.5S", "1 year 2 mons 3 days 04:05:06.5"),
            ("9007199254740993 us", "2501999:47:34.740993"),
        ] {
            assert_eq!(Interval::parse(typed).unwrap().to_string(), shown);
            assert_eq!(Interval::parse(shown).unwrap().to_string(), shown);
        }
    }
}
