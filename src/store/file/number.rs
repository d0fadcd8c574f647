//! Numbers as files spell them: with either decimal mark, separators of thousands, or an exponent.

use std::borrow::Cow;

use crate::value::{Type, float};

const MINUS_SIGN: char = '\u{2212}';

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

pub fn unsigned(text: &str) -> &str {
    text.strip_prefix(['-', '+']).unwrap_or(text)
}

/// Rewrites a negative amount with a leading `-`. Ledgers write `17.25-` or `(17.25)`, and typeset text has U+2212.
pub fn with_leading_minus(text: &str) -> Cow<'_, str> {
    if matches!(text.as_bytes(), [b'0'..=b'9', .., b'0'..=b'9']) {
        return text.into();
    }
    let in_brackets = || text.strip_prefix('(')?.strip_suffix(')');
    let amount = text.strip_prefix(MINUS_SIGN).or_else(|| text.strip_suffix(['-', MINUS_SIGN])).or_else(in_brackets);
    amount.map_or(text.into(), |amount| format!("-{amount}").into())
}

/// Rewrites a number whose decimal mark is `mark` with a point, and without separators of thousands.
pub fn plain(text: &str, mark: char) -> Option<Cow<'_, str>> {
    let digits = unsigned(text);
    if !digits.starts_with(|first: char| first.is_ascii_digit() || first == mark) {
        return None;
    }
    let (mantissa, exponent) = split_exponent(digits);
    let (whole, fraction) = mantissa.split_once(mark).unwrap_or((mantissa, ""));
    // Fortran and SAS write `40.`, but a comma at the end is punctuation.
    let is_fraction_valid = is_digits(fraction) || fraction.is_empty() && !mantissa.ends_with(',');
    if !is_fraction_valid || !exponent.is_none_or(|exponent| is_digits(unsigned(exponent))) {
        return None;
    }
    if is_digits(whole) || whole.is_empty() && !fraction.is_empty() {
        return Some(if mark == '.' || fraction.is_empty() { text.into() } else { text.replace(mark, ".").into() });
    }
    let separator = whole.chars().find(|character| ".,' \u{a0}\u{202f}\u{2019}".contains(*character))?;
    let mut groups = whole.split(separator);
    let is_grouped = groups.next().is_some_and(is_first_group) && groups.all(is_later_group);
    (is_grouped && exponent.is_none()).then(|| text.replace(separator, "").replace(mark, ".").into())
}

fn is_first_group(digits: &str) -> bool {
    digits.len() <= 3 && is_digits(digits) && !digits.starts_with('0')
}

fn is_later_group(digits: &str) -> bool {
    digits.len() == 3 && is_digits(digits)
}

/// Whether the text is like `1.250`, where `separator` may stand before decimals or between thousands.
pub fn reads_both_ways(text: &str, separator: char) -> bool {
    unsigned(text).split_once(separator).is_some_and(|(first, later)| is_first_group(first) && is_later_group(later))
}

pub fn split_exponent(number: &str) -> (&str, Option<&str>) {
    match number.bytes().position(|byte| byte.eq_ignore_ascii_case(&b'e')) {
        Some(letter) => (&number[..letter], Some(&number[letter + 1..])),
        None => (number, None),
    }
}

/// How many digits a number has on each side of its point, when it is written out.
#[derive(Clone, Copy, Default)]
pub struct Extent {
    pub whole_digits: usize,
    pub places: usize,
}

impl Extent {
    /// Measures a number that `plain` returned.
    pub fn of(number: &str) -> Extent {
        let (mantissa, exponent) = split_exponent(unsigned(number));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let shift = isize::from(exponent.map_or(0, |exponent| exponent.parse().unwrap_or(i16::MAX)));
        Extent {
            whole_digits: whole.len().saturating_add_signed(shift),
            places: fraction.len().saturating_add_signed(-shift),
        }
    }

    /// Measures digits around a point. Returns `None` for anything else, or if three digits follow, as in `1.250`.
    pub fn of_simple_decimal(digits: &str) -> Option<Extent> {
        let (whole, fraction) = digits.split_at(digits.bytes().position(|byte| !byte.is_ascii_digit())?);
        let fraction = fraction.strip_prefix('.').filter(|fraction| fraction.len() != 3 && is_digits(fraction))?;
        Some(Extent { whole_digits: whole.len(), places: fraction.len() })
    }

    pub fn widen(&mut self, other: Extent) {
        self.whole_digits = self.whole_digits.max(other.whole_digits);
        self.places = self.places.max(other.places);
    }
}

fn significant_digits(number: &str) -> String {
    let digits: String = split_exponent(number).0.chars().filter(char::is_ascii_digit).collect();
    digits.trim_matches('0').into()
}

/// Whether `value`, which was read from `number`, still has all of its digits. Programs write a float either as
/// briefly as they can, or rounded to a fixed number of digits.
pub fn survives_as_float(number: &str, value: f64, ty: &Type) -> bool {
    let sure_digits = if *ty == Type::Real { f32::DIGITS } else { f64::DIGITS } as usize;
    if number.len() <= sure_digits {
        return true;
    }
    let written = significant_digits(number);
    // No float has this many significant digits, and `format!` has a limit of its own.
    const MOST_DIGITS: usize = 800;
    written.len() <= sure_digits
        || written == significant_digits(&format!("{value:.*e}", written.len().min(MOST_DIGITS) - 1))
        || written == significant_digits(&float::format(value, ty))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_becomes_the_plain_one() {
        for (text, mark, expected) in [
            ("-1.234,5", ',', Some("-1234.5")),
            ("1,5E-05", ',', Some("1.5E-05")),
            ("40.", '.', Some("40.")),
            ("40,", ',', None),
            ("1.234e5", ',', None),
            (".", '.', None),
            ("1e", '.', None),
        ] {
            assert_eq!(plain(text, mark).as_deref(), expected, "{text}");
        }
    }

    #[test]
    fn a_float_keeps_only_the_digits_that_a_float_was_written_with() {
        let survives = |number: &str| survives_as_float(number, number.parse().unwrap(), &Type::Double);
        assert!(
            ["0.30000000000000004", "0.10000000000000001", "1.000000000000000056e-01", "1e300"].map(survives)
                == [true; 4]
        );
        assert!(["9007199254740993", "12345678901234567.89"].map(survives) == [false; 2]);
    }
}
