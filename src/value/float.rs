//! Floats as text, digit for digit as PostgreSQL writes them.

use std::ops::{Bound::Excluded, RangeBounds};

use bigdecimal::BigDecimal;

use super::Type;

/// A float with more binary places has too many decimal ones to lie half way between two short numbers.
const MOST_PLACES: i32 = 25;

/// Returns the shortest text that reads back as the same float.
pub fn format(value: f64, ty: &Type) -> String {
    if value.is_infinite() {
        return if value < 0.0 { "-Infinity" } else { "Infinity" }.into();
    }
    let (shortest, sure_digits) = match ty {
        Type::Real => (format!("{:e}", value as f32), 6),
        _ => (format!("{value:e}"), 15),
    };
    let Some((digits, exponent)) = parts(&shortest) else { return shortest };
    let digits = digits.bytes().filter(u8::is_ascii_digit).count();
    let may_tie =
        exponent > sure_digits || digits as i32 > sure_digits && (value * 2f64.powi(MOST_PLACES)) % 1.0 == 0.0;
    let scientific = if may_tie { without_ties(value, ty, &shortest, digits).unwrap_or(shortest) } else { shortest };
    match parts(&scientific) {
        Some((digits, exponent)) if !(-4..sure_digits).contains(&exponent) => format!("{digits}e{exponent:+03}"),
        _ if may_tie => scientific.parse().map_or(scientific, |number: BigDecimal| number.to_plain_string()),
        _ if *ty == Type::Real => (value as f32).to_string(),
        _ => value.to_string(),
    }
}

fn parts(scientific: &str) -> Option<(&str, i32)> {
    scientific.split_once('e').and_then(|(digits, exponent)| Some((digits, exponent.parse().ok()?)))
}

/// Rust's shortest number may lie half way to the next float, and its last digit is rounded up from a half.
/// PostgreSQL takes another digit for the first, and rounds the second to even.
fn without_ties(value: f64, ty: &Type, shortest: &str, digits: usize) -> Option<String> {
    let neighbours = match ty {
        Type::Real => [(value as f32).next_down(), (value as f32).next_up()].map(f64::from),
        _ => [value.next_down(), value.next_up()],
    };
    let exact = BigDecimal::try_from(value).ok()?;
    let [low, high] = neighbours.map(|other| BigDecimal::try_from(other).ok().map(|other| (other + &exact).half()));
    let inside = (Excluded(low?), Excluded(high?));
    let nearest = |digits: usize| format!("{value:.*e}", digits - 1);
    let mut candidates = [nearest(digits), shortest.into()].into_iter().chain((digits + 1..=17).map(nearest));
    candidates.find(|text| text.parse().is_ok_and(|number: BigDecimal| inside.contains(&number)))
}
