//! Formulas on dates and times. None of them makes an interval, which these databases lack as a value.

use super::{Formula, zero_unless};
use crate::function::Function;
use crate::plan::{Expr, Op};
use crate::value::interval::Interval;
use crate::value::{Type, time};

pub fn formula(function: &Function, args: &[Expr]) -> Option<String> {
    Some(match (function.name.as_str(), &function.params[..]) {
        ("extract", [_, of]) if *of != Type::Interval => part(args[0].constant_text()?, of)?,
        ("date_trunc", _) => start_of(args[0].constant_text()?)?,
        ("make_date", _) => make_date(),
        ("make_time", _) => {
            let clock = clock(["a", "b", "c"], &args[2]);
            format!("cast(plus_micros(timestamp '2000-01-01', {clock}) as time)")
        }
        ("make_timestamp", _) => {
            format!("plus_micros(cast(make_date(a, b, c) as timestamp), {})", clock(["d", "e", "f"], &args[5]))
        }
        ("add", [Type::Date, Type::Time]) => format!("plus_micros(cast(a as timestamp), {})", micros_of_day("b")),
        ("to_timestamp", [Type::Double]) => {
            format!(
                "plus_micros(timestamp '2000-01-01', cast((a - {}) * 1000000 as bigint))",
                time::START_OF_2000 / time::SECOND
            )
        }
        ("timezone", _) if args[0].constant_text()?.eq_ignore_ascii_case("utc") => "b".into(),
        _ => return None,
    })
}

fn micros_of_day(moment: &str) -> String {
    format!(
        "cast((extract(hour from {moment}) * 60 + extract(minute from {moment})) * 60000000
            + extract(microsecond from {moment}) as bigint)"
    )
}

fn micros_since_1970(moment: &str) -> String {
    format!("(cast(cast({moment} as date) - date '1970-01-01' as bigint) * {} + {})", time::DAY, micros_of_day(moment))
}

fn part(field: &str, of: &Type) -> Option<String> {
    // A week belongs to the year of its Thursday.
    let thursday = "cast(b as date) + (4 - day_in_week(b))";
    Some(match (field, of) {
        ("second", _) => "extract(microsecond from b) * 0.000001".into(),
        ("millisecond", _) => "extract(microsecond from b) * 0.001".into(),
        ("epoch", Type::Date) => "cast(b - date '1970-01-01' as bigint) * 86400".into(),
        ("epoch", Type::Time) => format!("{} * 0.000001", micros_of_day("b")),
        ("epoch", _) => format!("{} * 0.000001", micros_since_1970("b")),
        (_, Type::Time) => return None,
        ("doy", _) => "cast(b as date) - make_date(year(b), 1, 1) + 1".into(),
        // The year 1900 began on a Monday.
        ("isodow", _) => "((cast(b as date) - date '1900-01-01') % 7 + 7) % 7 + 1".into(),
        ("dow", _) => "day_in_week(b) % 7".into(),
        ("week", _) => format!("(day_in_year({thursday}) + 6) / 7"),
        ("isoyear", _) => format!("year({thursday})"),
        ("decade", _) => "year(b) / 10".into(),
        ("century", _) => "(year(b) + 99) / 100".into(),
        ("millennium", _) => "(year(b) + 999) / 1000".into(),
        _ => return None,
    })
}

fn start_of(unit: &str) -> Option<String> {
    let less = |micros: &str| format!("plus_micros(cast(b as timestamp), -cast({micros} as bigint))");
    Some(match unit {
        "century" => "make_date((year(b) - 1) / 100 * 100 + 1, 1, 1)".into(),
        "decade" => "make_date(year(b) / 10 * 10, 1, 1)".into(),
        "quarter" => "make_date(year(b), quarter(b) * 3 - 2, 1)".into(),
        "week" => "cast(b as date) - (day_in_week(b) - 1)".into(),
        "hour" => less("extract(minute from b) * 60000000 + extract(microsecond from b)"),
        "minute" => less("extract(microsecond from b)"),
        "second" => less("extract(microsecond from b) % 1000000"),
        "millisecond" => less("extract(microsecond from b) % 1000"),
        "microsecond" => "b".into(),
        _ => return None,
    })
}

fn make_date() -> String {
    "cast(checked(case when a not between 1 and 9999 or b not between 1 and 12 or c not between 1 and 31
        then 'date field value out of range'
        else slice(cast(100000000 + a * 10000 + b * 100 + c as text), 2, 8) end) as date)"
        .into()
}

/// Writes the microseconds since midnight. These databases have no 24:00.
fn clock([hour, minute, second]: [&str; 3], seconds: &Expr) -> String {
    let is_wrong =
        format!("{hour} not between 0 and 23 or {minute} not between 0 and 59 or {second} < 0 or {second} >= 60");
    let check = zero_unless(&is_wrong, "time field value out of range");
    let is_whole = seconds.without_implicit_casts().ty.is_integer();
    let micros = if is_whole {
        format!("cast({second} as bigint) * 1000000")
    } else {
        format!("cast({second} * 1000000 as bigint)")
    };
    format!("cast({hour} * 60 + {minute} + {check} as bigint) * 60000000 + {micros}")
}

fn as_call_of<'e>(expr: &'e Expr, name: &str) -> Option<&'e [Expr]> {
    matches!(expr.op, Op::Call(function) if function.name == name).then_some(&expr.args[..])
}

/// Writes a timestamp plus or minus a constant interval or a whole multiple of one, or a part of two timestamps'
/// difference.
pub fn with_interval(function: &Function, args: &[Expr]) -> Option<Formula> {
    let [first, second] = args else { return None };
    let sign = match (function.name.as_str(), &second.ty) {
        ("extract", Type::Interval) => return part_of_difference(first.constant_text()?, second),
        ("add", Type::Interval) if first.ty.is_timestamp() => 1,
        ("subtract", Type::Interval) if first.ty.is_timestamp() => -1,
        _ => return None,
    };
    let (interval, times) = match as_call_of(second, "multiply") {
        Some([interval, times]) => {
            (interval, Some(times.without_implicit_casts()).filter(|times| times.ty.scale() == Some(0))?.clone())
        }
        _ => (second, Expr::literal(1, Type::Int)),
    };
    let interval = Interval::parse(interval.constant_text()?).ok()?;
    let steps = [
        ("plus_months", i64::from(interval.months), "integer"),
        ("plus_days", interval.days.into(), "integer"),
        ("plus_micros", interval.micros, "bigint"),
    ];
    // A count that is NULL gives NULL, even of an empty interval.
    let is_needed =
        |(name, amount, _): &(&str, i64, &str)| *amount != 0 || *name == "plus_days" && interval == Interval::default();
    let add = |moment, (name, amount, ty): (&str, i64, &str)| match amount.checked_mul(sign) {
        Some(1) => Some(format!("{name}({moment}, cast(b as {ty}))")),
        amount => Some(format!("{name}({moment}, cast(b as {ty}) * cast({} as {ty}))", amount?)),
    };
    let sql = steps.into_iter().filter(is_needed).try_fold("cast(a as timestamp)".to_owned(), add)?;
    Some(Formula { sql, args: vec![first.clone(), times] })
}

fn part_of_difference(field: &str, difference: &Expr) -> Option<Formula> {
    let moments = as_call_of(difference, "subtract").filter(|args| args[0].ty.is_timestamp())?;
    let micros = format!("({} - {})", micros_since_1970("a"), micros_since_1970("b"));
    let sql = match field {
        "epoch" => format!("{micros} * 0.000001"),
        "day" => format!("{micros} / {}", time::DAY),
        "hour" => format!("{micros} / {} % 24", time::HOUR),
        "minute" => format!("{micros} / {} % 60", time::MINUTE),
        "second" => format!("{micros} % {} * 0.000001", time::MINUTE),
        _ => return None,
    };
    Some(Formula::over(sql, moments))
}
