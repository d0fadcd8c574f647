//! Reads intervals as PostgreSQL does (<https://www.postgresql.org/docs/current/datatype-datetime.html>).

use super::Interval;
use crate::value::time::{self, DAY, HOUR, MINUTE, SECOND};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unit {
    Millennium,
    Century,
    Decade,
    Year,
    Month,
    Week,
    Day,
    Hour,
    Minute,
    Second,
    Millisecond,
    Microsecond,
}

/// The units after an interval's text or type, as in `DAY TO HOUR`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct IntervalFields {
    pub first: Unit,
    pub last: Unit,
}

impl IntervalFields {
    pub const ALL: IntervalFields = IntervalFields { first: Unit::Year, last: Unit::Second };
}

impl Unit {
    fn named(word: &str) -> Option<Unit> {
        Some(match word {
            "millennium" | "millenniums" | "millennia" | "mil" | "mils" => Unit::Millennium,
            "century" | "centuries" | "cent" | "c" => Unit::Century,
            "decade" | "decades" | "dec" | "decs" => Unit::Decade,
            "year" | "years" | "yr" | "yrs" | "y" => Unit::Year,
            "month" | "months" | "mon" | "mons" => Unit::Month,
            "week" | "weeks" | "w" => Unit::Week,
            "day" | "days" | "d" => Unit::Day,
            "hour" | "hours" | "hr" | "hrs" | "h" => Unit::Hour,
            "minute" | "minutes" | "min" | "mins" | "m" => Unit::Minute,
            "second" | "seconds" | "sec" | "secs" | "s" => Unit::Second,
            "millisecond" | "milliseconds" | "msecond" | "mseconds" | "msec" | "msecs" | "ms" => Unit::Millisecond,
            "microsecond" | "microseconds" | "usecond" | "useconds" | "usec" | "usecs" | "us" => Unit::Microsecond,
            _ => return None,
        })
    }

    fn bit(self) -> u16 {
        1 << self as u16
    }
}

/// The sum so far, in numbers too wide to overflow.
#[derive(Default)]
struct IntervalTotal {
    months: i128,
    days: i128,
    micros: i128,
    /// A bit for each unit that was given, since none may come twice.
    given: u16,
}

impl IntervalTotal {
    fn note(&mut self, units: &[Unit]) -> Option<()> {
        let bits = units.iter().fold(0, |bits, unit| bits | unit.bit());
        (self.given & bits == 0).then(|| self.given |= bits)
    }

    fn add(&mut self, amount: &str, unit: Unit) -> Option<()> {
        let (whole, fraction) = split_number(amount)?;
        match unit {
            Unit::Millennium => self.add_years(whole, fraction, 1000),
            Unit::Century => self.add_years(whole, fraction, 100),
            Unit::Decade => self.add_years(whole, fraction, 10),
            Unit::Year => self.add_years(whole, fraction, 1),
            Unit::Month => {
                self.months += whole;
                self.add_days(0, fraction, 30);
            }
            Unit::Week => self.add_days(whole, fraction, 7),
            Unit::Day => {
                self.days += whole;
                self.add_time(0, fraction, DAY);
            }
            Unit::Hour => self.add_time(whole, fraction, HOUR),
            Unit::Minute => self.add_time(whole, fraction, MINUTE),
            Unit::Second => self.add_time(whole, fraction, SECOND),
            Unit::Millisecond => self.add_time(whole, fraction, 1000),
            Unit::Microsecond => self.add_time(whole, fraction, 1),
        }
        match unit {
            Unit::Second if fraction != 0.0 => self.note(&[Unit::Second, Unit::Millisecond, Unit::Microsecond]),
            _ => self.note(&[unit]),
        }
    }

    fn add_years(&mut self, whole: i128, fraction: f64, years: i16) {
        self.months += whole * i128::from(years) * 12 + (fraction * f64::from(years) * 12.0).round_ties_even() as i128;
    }

    fn add_days(&mut self, whole: i128, fraction: f64, days: i16) {
        let spilled = fraction * f64::from(days);
        self.days += whole * i128::from(days) + spilled as i128;
        self.add_time(0, spilled.fract(), DAY);
    }

    /// Half a microsecond is dropped, and more is rounded up.
    fn add_time(&mut self, whole: i128, fraction: f64, micros: i64) {
        let spilled = fraction * micros as f64;
        let rounded = if spilled.fract().abs() > 0.5 { spilled.round() } else { spilled.trunc() };
        self.micros += whole * i128::from(micros) + rounded as i128;
    }

    /// `1-2` is a year and two months.
    fn add_years_and_months(&mut self, years: &str, months: &str, is_negative: bool) -> Option<()> {
        let months = months.parse::<u8>().ok().filter(|months| *months < 12)?;
        let size = i128::from(years.parse::<u32>().ok()?) * 12 + i128::from(months);
        self.months += if is_negative { -size } else { size };
        self.note(&[Unit::Month])
    }

    /// Two numbers are hours and minutes, unless a fraction or the fields show that they are minutes and seconds.
    fn set_clock(&mut self, clock: &str, is_negative: bool, fields: IntervalFields) -> Option<()> {
        let is_minutes = clock.contains('.') || fields == IntervalFields { first: Unit::Minute, last: Unit::Second };
        let micros = match clock.matches(':').count() {
            1 if is_minutes => time::parse_duration(&format!("0:{clock}"))?,
            _ => time::parse_duration(clock)?,
        };
        self.micros = (if is_negative { -micros } else { micros }).into();
        self.note(&[Unit::Hour, Unit::Minute, Unit::Second, Unit::Millisecond, Unit::Microsecond])
    }

    fn finish(self) -> Option<Interval> {
        (self.given != 0).then_some(Interval {
            months: self.months.try_into().ok()?,
            days: self.days.try_into().ok()?,
            micros: self.micros.try_into().ok()?,
        })
    }
}

/// Splits a number into its whole part and its fraction, both signed. One float would lose a long number's last digits.
fn split_number(number: &str) -> Option<(i128, f64)> {
    let (whole, fraction) = number.split_at(number.find('.').unwrap_or(number.len()));
    let size = if fraction.len() > 1 { fraction.parse::<f64>().ok()? } else { 0.0 };
    let whole = if whole.is_empty() && fraction.len() > 1 { 0 } else { whole.parse::<i64>().ok()? };
    Some((whole.into(), if number.starts_with('-') { -size } else { size }))
}

/// Splits the text into words, and numbers with their signs.
fn pieces(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        text = text.trim_start_matches(|character: char| character.is_ascii_whitespace() || "@,".contains(character));
        let first = text.chars().next()?;
        let has_colon = |start: &str| start.contains(':');
        let goes_on = |(at, next): &(usize, char)| match first {
            'a'..='z' => next.is_ascii_lowercase(),
            _ => next.is_ascii_digit() || ":.".contains(*next) || *next == '-' && !has_colon(&text[..*at]),
        };
        let end = text.char_indices().skip(1).find(|next| !goes_on(next)).map_or(text.len(), |(at, _)| at);
        let (piece, rest) = text.split_at(end);
        text = rest;
        Some(piece)
    })
}

pub fn interval(text: &str, fields: IntervalFields) -> Option<Interval> {
    if let Some(designated) = text.strip_prefix('P') {
        return iso(designated);
    }
    let lower = text.to_ascii_lowercase();
    let mut pieces: Vec<&str> = pieces(&lower).collect();
    let is_ago = pieces.pop_if(|last| *last == "ago").is_some();
    let mut total = IntervalTotal::default();
    // The unit of a number depends on what follows it, so the text is read from its end.
    let mut unit = fields.last;
    let mut awaits_number = false;
    for piece in pieces.into_iter().rev() {
        let is_word = piece.starts_with(|first: char| first.is_ascii_lowercase());
        let unsigned = piece.strip_prefix(['+', '-']).unwrap_or(piece);
        let is_negative = piece.starts_with('-');
        if is_word {
            unit = Unit::named(piece).filter(|_| !awaits_number)?;
        } else if piece.contains(':') {
            total.set_clock(unsigned, is_negative, fields).filter(|()| !awaits_number)?;
            unit = Unit::Day;
        } else if let Some((years, months)) = unsigned.split_once('-') {
            total.add_years_and_months(years, months, is_negative)?;
            unit = Unit::Month;
        } else {
            total.add(piece, unit)?;
            if unit == Unit::Hour {
                unit = Unit::Day;
            }
        }
        awaits_number = is_word;
    }
    let total = total.finish().filter(|_| !awaits_number)?;
    if is_ago { total.negated().ok() } else { Some(total) }
}

/// Reads what follows the `P` of ISO 8601's `P1Y2M3DT4H5M6S`.
fn iso(text: &str) -> Option<Interval> {
    let (date, clock) = text.split_once('T').unwrap_or((text, ""));
    let of_date = [('Y', Unit::Year), ('M', Unit::Month), ('W', Unit::Week), ('D', Unit::Day)];
    let of_clock = [('H', Unit::Hour), ('M', Unit::Minute), ('S', Unit::Second)];
    let mut total = IntervalTotal::default();
    for (mut rest, units) in [(date, &of_date[..]), (clock, &of_clock[..])] {
        for (letter, unit) in units {
            if let Some((amount, after)) = rest.split_once(*letter) {
                total.add(amount, *unit).filter(|()| !amount.contains(char::is_alphabetic))?;
                rest = after;
            }
        }
        if !rest.is_empty() {
            return None;
        }
    }
    total.finish()
}
