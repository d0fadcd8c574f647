//! Exact decimals, with PostgreSQL's scales and rounding. They travel as plain text: `-12.50`, `NaN`, `Infinity`.

use std::borrow::Cow;
use std::str::FromStr;

use bigdecimal::num_bigint::BigInt;
use bigdecimal::{BigDecimal, RoundingMode, Signed, Zero};

use super::Type;
use super::text::invalid;
use crate::error::{Error, Result};

/// PostgreSQL's own limits, which also keep `1e999999999` from filling memory.
const MOST_WHOLE_DIGITS: i64 = 131_072;
pub const MOST_PLACES: i64 = 16_383;

pub fn is_finite(text: &str) -> bool {
    text.ends_with(|last: char| last.is_ascii_digit())
}

/// Returns whether the number is negative, and its digits before and after the point.
pub fn split(text: &str) -> (bool, &str, &str) {
    let digits = text.strip_prefix('-');
    let unsigned = digits.unwrap_or(text);
    // On texts this short, a plain loop is quicker than `split_once`.
    match unsigned.bytes().position(|byte| byte == b'.') {
        Some(point) => (digits.is_some(), &unsigned[..point], &unsigned[point + 1..]),
        None => (digits.is_some(), unsigned, ""),
    }
}

pub fn number(text: &str) -> Result<BigDecimal> {
    let (negative, whole, fraction) = split(text);
    let mut digits = whole.bytes().chain(fraction.bytes());
    if whole.len() + fraction.len() <= 38 && !whole.is_empty() && digits.clone().all(|digit| digit.is_ascii_digit()) {
        let units = digits.by_ref().fold(0i128, |sum, digit| sum * 10 + i128::from(digit - b'0'));
        return Ok(BigDecimal::new(BigInt::from(if negative { -units } else { units }), fraction.len() as i64));
    }
    let number = BigDecimal::from_str(text).ok().filter(|_| !text.contains('_'));
    bounded(number.ok_or_else(|| invalid(text, &Type::DECIMAL))?)
}

pub fn bounded(number: BigDecimal) -> Result<BigDecimal> {
    let places = number.fractional_digit_count();
    if places > MOST_PLACES || (number.digits() as i64).saturating_sub(places) > MOST_WHOLE_DIGITS {
        return Err(Error::run("value overflows numeric format"));
    }
    Ok(if places < 0 { number.with_scale(0) } else { number })
}

pub fn format(number: &BigDecimal) -> String {
    if number.fractional_digit_count() < 0 { number.with_scale(0).to_plain_string() } else { number.to_plain_string() }
}

/// Reads any spelling that PostgreSQL reads.
pub fn parse(text: &str) -> Result<String> {
    Ok(match text.trim_ascii().to_ascii_lowercase().as_str() {
        "nan" => "NaN".into(),
        "infinity" | "+infinity" | "inf" | "+inf" => "Infinity".into(),
        "-infinity" | "-inf" => "-Infinity".into(),
        // Rust's floats have the same grammar, while `BigDecimal` also reads `1.-5`.
        other if other.parse::<f64>().is_ok() => format(&number(other)?),
        _ => return Err(invalid(text, &Type::DECIMAL)),
    })
}

/// Drops trailing zeros, then pads to `places`. No digit that counts is lost.
pub fn with_places(text: &str, places: usize) -> Cow<'_, str> {
    let (_, _, fraction) = split(text);
    if fraction.len() == places || !is_finite(text) {
        return text.into();
    }
    let whole = text.split_once('.').map_or(text, |(whole, _)| whole);
    match fraction.trim_end_matches('0') {
        "" if places == 0 => whole.into(),
        kept => format!("{whole}.{kept:0<places$}").into(),
    }
}

/// Whether the value needs no more digits than `numeric(precision, scale)` has.
pub fn fits(text: &str, precision: u16, scale: u16) -> bool {
    let (_, whole, fraction) = split(text);
    text == "NaN"
        || is_finite(text)
            && fraction.trim_end_matches('0').len() <= usize::from(scale)
            && whole.trim_start_matches('0').len() + usize::from(scale) <= usize::from(precision)
}

pub fn round(text: &str, places: i64, mode: RoundingMode) -> Result<String> {
    if !is_finite(text) {
        return Ok(text.into());
    }
    Ok(format(&number(text)?.with_scale_round(places.clamp(-2000, 2000), mode)))
}

pub fn to_float(text: &str) -> Result<f64> {
    text.parse().map_err(|_| invalid(text, &Type::DECIMAL))
}

/// Keeps as many significant digits as the float's type is sure to hold.
pub fn from_float(value: f64, digits: usize) -> Result<String> {
    if !value.is_finite() {
        return Ok(super::float::format(value, &Type::Double));
    }
    Ok(format(&number(&format!("{value:.*e}", digits - 1))?.normalized()))
}

/// Applies `exact` to two finite values; NaN and the infinities follow the floats' rules.
pub fn combine(
    left: &str,
    right: &str,
    exact: fn(BigDecimal, BigDecimal) -> Result<BigDecimal>,
    special: fn(f64, f64) -> f64,
) -> Result<String> {
    if is_finite(left) && is_finite(right) {
        Ok(format(&exact(number(left)?, number(right)?)?))
    } else {
        from_float(special(to_float(left)?, to_float(right)?), 15)
    }
}

/// Returns both numbers as counts of the same unit, and that unit's places.
fn aligned(left: BigDecimal, right: BigDecimal) -> (BigInt, BigInt, i64) {
    let places = left.fractional_digit_count().max(right.fractional_digit_count());
    let units = |number: BigDecimal| number.with_scale(places).into_bigint_and_scale().0;
    (units(left), units(right), places)
}

pub fn add(left: BigDecimal, right: BigDecimal) -> Result<BigDecimal> {
    let (left, right, places) = aligned(left, right);
    Ok(BigDecimal::new(left + right, places))
}

pub fn multiply(left: BigDecimal, right: BigDecimal) -> Result<BigDecimal> {
    let (left, left_places) = left.into_bigint_and_scale();
    let (right, right_places) = right.into_bigint_and_scale();
    bounded(BigDecimal::new(left * right, left_places + right_places))
}

pub fn division_by_zero() -> Error {
    Error::run("division by zero")
}

pub fn remainder(left: BigDecimal, right: BigDecimal) -> Result<BigDecimal> {
    let (left, right, places) = aligned(left, right);
    if right.is_zero() { Err(division_by_zero()) } else { Ok(BigDecimal::new(left % right, places)) }
}

/// Returns the position and value of the first group of four digits, counted from the point.
fn leading_group(number: &BigDecimal) -> (i64, BigInt) {
    if number.is_zero() {
        return (0, BigInt::zero());
    }
    let position = (number.digits() as i64 - number.fractional_digit_count() - 1).div_euclid(4);
    (position, number.abs().with_scale(-4 * position).into_bigint_and_scale().0)
}

/// Keeps at least 16 significant digits, and the very places that PostgreSQL would keep.
pub fn divide(left: BigDecimal, right: BigDecimal) -> Result<BigDecimal> {
    if right.is_zero() {
        return Err(division_by_zero());
    }
    let (left_position, left_group) = leading_group(&left);
    let (right_position, right_group) = leading_group(&right);
    let position = left_position - right_position - i64::from(left_group <= right_group);
    let (left, right, given_places) = aligned(left, right);
    let places = (16 - 4 * position).max(given_places).clamp(0, 1000);
    let with_extra_digit = left * BigInt::from(10).pow(places as u32 + 1) / right;
    Ok(BigDecimal::new((&with_extra_digit + with_extra_digit.signum() * 5) / 10, places))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotients_have_postgres_scales() {
        let quotient = |left, right| combine(left, right, divide, |a, b| a / b).unwrap();
        assert_eq!(quotient("1", "3"), "0.33333333333333333333");
        assert_eq!(quotient("-20.00", "3"), "-6.6666666666666667");
        assert_eq!(quotient("100000", "0.5"), "200000.000000000000");
    }

    #[test]
    fn places_change_without_losing_digits() {
        assert_eq!(with_places("1.500", 2), "1.50");
        assert_eq!(with_places("100", 0), "100");
        assert_eq!(with_places("100.0", 0), "100");
        assert_eq!(with_places("1.234", 2), "1.234");
    }

    #[test]
    fn huge_exponents_are_refused() {
        assert!(parse("1e999999999").is_err());
        assert_eq!(parse(" +1.5e2 ").unwrap(), "150");
    }
}
