//! Forms in which plain equality and plain ordering give each type's own.

use super::interval::Interval;
use super::{Owned, Type, Value, decimal};
use crate::error::Result;

/// Returns the one value that stands for all those equal to `value`. Decimals keep their type's places.
pub fn canonical(value: &Value, ty: &Type) -> Result<Owned> {
    Ok(match (value, ty) {
        (Value::Text(number), Type::Decimal { scale, .. }) => {
            decimal::with_places(number, scale.unwrap_or(0).into()).into_owned().into()
        }
        (Value::Text(written), Type::Interval) => {
            let span = Interval::parse(written)?.span();
            let day = i128::from(super::time::DAY);
            Interval { months: 0, days: (span / day) as i32, micros: (span % day) as i64 }.to_string().into()
        }
        (Value::Float(number), _) => (if number.is_nan() { f64::NAN } else { number + 0.0 }).into(),
        _ => value.clone().into_owned(),
    })
}

/// Turns a decimal, interval, date or time into text without blanks, whose byte order is the values' order.
pub fn sort_key(value: &Value, ty: &Type) -> Result<String> {
    let whole = |number: i128| format!("{:032x}", (number as u128) ^ (1 << 127));
    Ok(match (value, ty) {
        (Value::Text(written), Type::Interval) => whole(Interval::parse(written)?.span()),
        (Value::Text(number), _) => decimal_key(number),
        _ => whole(value.int()?.into()),
    })
}

fn decimal_key(number: &str) -> String {
    let (negative, whole, fraction) = decimal::split(number);
    let whole = whole.trim_start_matches('0');
    let fraction = fraction.trim_end_matches('0');
    match number {
        "-Infinity" => "A".into(),
        "Infinity" => "D".into(),
        "NaN" => "E".into(),
        _ if negative => {
            let mirrored = whole.bytes().chain(fraction.bytes()).map(|digit| char::from(b'9' - digit + b'0'));
            format!("B{:06}{}~", 999_999 - whole.len(), mirrored.collect::<String>())
        }
        _ => format!("C{:06}{whole}{fraction}", whole.len()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decimal_keys_sort_as_numbers() {
        let rising = [
            "-Infinity",
            "-100",
            "-9.55",
            "-9.5",
            "-0.05",
            "0.00",
            "0.05",
            "0.5",
            "9.5",
            "9.55",
            "100",
            "Infinity",
            "NaN",
        ];
        assert!(rising.map(decimal_key).is_sorted_by(|left, right| left < right));
        assert_eq!(decimal_key("1.0"), decimal_key("1.00"));
    }
}
