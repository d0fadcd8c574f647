//! Shortcuts for the spellings that nearly all values have. They read each byte once, and allocate nothing.
//!
//! Each gives just what [`text::parse`](super::text::parse) would, or `None` for a text that it leaves to that.

use chrono::NaiveDate;

use super::batch::BatchBuilder;
use super::{Type, Value, time};
use crate::error::Result;

/// Any number of this many digits fits 64 bits.
const SAFE_DIGITS: usize = 18;
/// A longer decimal is left to the parser that knows the limits.
const LONGEST_DECIMAL: usize = 100;

fn digits(bytes: &[u8]) -> Option<i64> {
    if bytes.is_empty() || bytes.len() > SAFE_DIGITS {
        return None;
    }
    bytes.iter().try_fold(0, |number, byte| byte.is_ascii_digit().then(|| number * 10 + i64::from(byte - b'0')))
}

fn integer(bytes: &[u8]) -> Option<i64> {
    match bytes {
        [b'-', rest @ ..] => digits(rest).map(|number| -number),
        bytes => digits(bytes),
    }
}

/// Returns the number of places, if the text is a decimal in the very spelling in which decimals travel.
pub fn decimal_places(text: &str) -> Option<usize> {
    let unsigned = text.strip_prefix('-').unwrap_or(text).as_bytes();
    let whole = unsigned.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let places = match &unsigned[whole..] {
        [] => 0,
        [b'.', fraction @ ..] if !fraction.is_empty() && fraction.iter().all(u8::is_ascii_digit) => fraction.len(),
        _ => return None,
    };
    let is_whole_usual = whole == 1 || whole > 1 && unsigned[0] != b'0';
    let is_negative_zero = unsigned.len() < text.len() && unsigned.iter().all(|byte| matches!(byte, b'0' | b'.'));
    (is_whole_usual && !is_negative_zero && text.len() <= LONGEST_DECIMAL).then_some(places)
}

fn day(bytes: &[u8]) -> Option<i64> {
    let [_, _, _, _, b'-', _, _, b'-', _, _] = bytes else { return None };
    let year = digits(&bytes[..4]).filter(|year| *year > 0)?;
    NaiveDate::from_ymd_opt(year as i32, digits(&bytes[5..7])? as u32, digits(&bytes[8..])? as u32).map(time::days)
}

/// Reads `2026-03-31`.
pub fn date(text: &str) -> Option<i64> {
    day(text.as_bytes())
}

/// Reads `2026-03-31 23:59:59`, with up to six more digits and with no zone but UTC.
fn timestamp(bytes: &[u8]) -> Option<i64> {
    let local = bytes.strip_suffix(b"+00").or(bytes.strip_suffix(b"Z")).unwrap_or(bytes);
    let (date, clock) = local.split_at_checked(10)?;
    let [b' ' | b'T', _, _, b':', _, _, b':', _, _, fraction @ ..] = clock else { return None };
    let part = |start: usize, limit: i64| digits(&clock[start..start + 2]).filter(|part| *part < limit);
    let micros = match fraction {
        [] => 0,
        [b'.', places @ ..] if places.len() <= 6 => digits(places)? * time::last_place(places.len() as u64),
        _ => return None,
    };
    let time_of_day = part(1, 24)? * time::HOUR + part(4, 60)? * time::MINUTE + part(7, 60)? * time::SECOND + micros;
    Some(day(date)? * time::DAY + time_of_day)
}

/// The shortcut for one column, which is chosen once for all of its values.
#[derive(Clone, Copy, PartialEq)]
pub enum Shortcut {
    Text,
    Integer {
        greatest: i64,
    },
    /// With `places`, it takes only the decimals that have just so many.
    Decimal {
        places: Option<usize>,
    },
    Date,
    Timestamp,
    None,
}

impl Shortcut {
    pub fn of(ty: &Type) -> Shortcut {
        match ty {
            Type::Text(_) => Shortcut::Text,
            Type::SmallInt => Shortcut::Integer { greatest: i16::MAX.into() },
            Type::Int => Shortcut::Integer { greatest: i32::MAX.into() },
            Type::BigInt => Shortcut::Integer { greatest: i64::MAX },
            Type::Decimal { .. } => Shortcut::Decimal { places: None },
            Type::Date => Shortcut::Date,
            Type::Timestamp | Type::TimestampTz => Shortcut::Timestamp,
            _ => Shortcut::None,
        }
    }

    /// Reads a value that travels as an integer. Its bytes need not be known to be UTF-8.
    #[inline]
    pub fn number(self, bytes: &[u8]) -> Option<i64> {
        match self {
            Shortcut::Integer { greatest } => integer(bytes).filter(|number| number.abs() <= greatest),
            Shortcut::Date => day(bytes),
            Shortcut::Timestamp => timestamp(bytes),
            _ => None,
        }
    }

    /// Whether the value travels as this very text.
    #[inline]
    pub fn keeps(self, text: &str) -> bool {
        match self {
            Shortcut::Text => true,
            Shortcut::Decimal { places: wanted } => {
                decimal_places(text).is_some_and(|places| wanted.is_none_or(|wanted| wanted == places))
            }
            _ => false,
        }
    }

    pub fn read(self, text: &str) -> Option<Value<'_>> {
        self.number(text.as_bytes()).map(Value::Int).or_else(|| self.keeps(text).then(|| text.into()))
    }

    /// Adds the value to a column of `builder`, and says whether it could.
    #[inline]
    pub fn push(self, text: &str, builder: &mut BatchBuilder, column: usize) -> Result<bool> {
        match self.number(text.as_bytes()) {
            Some(number) => builder.push_int(column, number).map(|()| true),
            None if self.keeps(text) => builder.push_text(column, text).map(|()| true),
            None => Ok(false),
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::value::text;

    #[test]
    fn a_shortcut_gives_what_the_full_parser_gives() {
        let samples = [
            (Type::SmallInt, "32767"),
            (Type::Int, "-2147483647"),
            (Type::BigInt, "922337203685477580"),
            (Type::DECIMAL, "-0.010"),
            (Type::DECIMAL, "100"),
            (Type::Date, "2000-02-29"),
            (Type::Date, "0001-01-01"),
            (Type::Timestamp, "1969-12-31 23:59:59.999999"),
            (Type::TimestampTz, "9999-12-30T00:00:00.5+00"),
            (Type::Timestamp, "2026-03-31 20:50:50Z"),
        ];
        let mut random = StdRng::seed_from_u64(1);
        for (ty, sample) in samples {
            let shortcut = Shortcut::of(&ty);
            assert!(shortcut.read(sample).is_some(), "{sample}");
            for _ in 0..5000 {
                let mut written: Vec<char> = sample.chars().collect();
                for _ in 0..random.random_range(0..3) {
                    let at = random.random_range(0..written.len());
                    let other = "0001234689-+.:e é".chars().nth(random.random_range(0..17)).unwrap();
                    match random.random_range(0..3) {
                        0 => written.insert(at, other),
                        1 => written[at] = other,
                        _ => _ = written.remove(at),
                    }
                }
                let written = String::from_iter(written);
                if let Some(value) = shortcut.read(&written) {
                    assert_eq!(Some(value), text::parse(&written, &ty).ok(), "{written} as {ty}");
                }
            }
        }
    }
}
