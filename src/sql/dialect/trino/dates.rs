//! Functions on dates. Trino's own round to milliseconds, so a second's fraction is read from its text.

use super::{fill, fill_one, string};
use crate::function::Function;
use crate::function::date_format::{self, Piece};
use crate::plan::{Expr, Op};
use crate::sql::dialect::{Argument, spelling, written};
use crate::sql::{Rendered, Sql};
use crate::value::Type;
use crate::value::interval::Interval;

const SPELLINGS: &[(&str, &str)] = &[
    ("add(date, integer)", "date_add('day', {1}, {0})"),
    ("subtract(date, integer)", "date_add('day', -{1}, {0})"),
    ("subtract(date, date)", "CAST(date_diff('day', {1}, {0}) AS integer)"),
    ("add(date, time)", "CAST(CAST({0} AS varchar) || ' ' || CAST({1} AS varchar) AS timestamp(6))"),
    (
        "make_date",
        "IF({0} <= 0, fail('Trino has no years before 1'), \
         CAST(CAST({0} AS varchar) || '-' || CAST({1} AS varchar) || '-' || CAST({2} AS varchar) AS date))",
    ),
];

const FRACTION: &str = "CAST(substr(CAST({0} AS varchar), -7) AS decimal(6,6))";
const WHOLE_EPOCH: &str = "date_diff('second', TIMESTAMP '1970-01-01 00:00:00', date_trunc('second', {0}))";

pub fn call(function: &Function, args: &[Argument]) -> Option<Sql> {
    let values = written(args);
    let constant = |position: usize| args[position].expr.constant_text();
    match (function.name.as_str(), function.params.last()?) {
        ("extract", Type::Interval) => None,
        ("extract", ty) => Some(fill_one(&extract_template(constant(0)?, ty)?, &values[1])),
        ("date_trunc", _) => match constant(0)? {
            "microsecond" => Some(values[1].clone()),
            "century" | "decade" => None,
            _ => Some(Sql::call("date_trunc", values)),
        },
        ("timezone", _) => constant(0)?.eq_ignore_ascii_case("utc").then(|| values[1].clone()),
        ("to_char", _) if function.params[0] == Type::TimestampTz => format(&values[0], constant(1)?),
        ("to_date", _) => Some(parse(&values[0], constant(1)?)?.cast("date")),
        ("to_timestamp", Type::Text(_)) => Some(parse(&values[0], constant(1)?)?.cast("timestamp(6)")),
        _ => Some(fill(spelling(SPELLINGS, function)?, &values)),
    }
}

fn extract_template(field: &str, ty: &Type) -> Option<String> {
    let whole = match (field, ty) {
        ("epoch", Type::Date) => "date_diff('day', DATE '1970-01-01', {0}) * 86400",
        ("hour" | "minute" | "second" | "millisecond" | "microsecond", Type::Date) => return None,
        ("epoch", Type::Time) => {
            return Some(format!("(hour({{0}}) * 3600 + minute({{0}}) * 60 + second({{0}}) + {FRACTION})"));
        }
        ("epoch", _) => return Some(format!("({WHOLE_EPOCH} + {FRACTION})")),
        ("second", _) => return Some(format!("(second({{0}}) + {FRACTION})")),
        ("millisecond", _) => return Some(format!("CAST((second({{0}}) + {FRACTION}) * 1000 AS decimal(8,3))")),
        ("microsecond", _) => &format!("(second({{0}}) + {FRACTION}) * 1000000"),
        ("hour" | "minute", _) => &format!("{field}({{0}})"),
        (_, Type::Time) => return None,
        ("year" | "quarter" | "month" | "week" | "day" | "doy", _) => &format!("{field}({{0}})"),
        ("millennium", _) => "(year({0}) + 999) / 1000",
        ("century", _) => "(year({0}) + 99) / 100",
        ("decade", _) => "year({0}) / 10",
        ("isoyear", _) => "year_of_week({0})",
        ("dow", _) => "day_of_week({0}) % 7",
        ("isodow", _) => "day_of_week({0})",
        _ => return None,
    };
    Some(format!("CAST({whole} AS decimal(19,0))"))
}

/// Joda's letters: <https://trino.io/docs/434/functions/datetime.html#java-date-functions>.
fn letters(field: &str) -> Option<&'static str> {
    Some(match field {
        "YYYY" => "yyyy",
        "MM" => "MM",
        "DD" => "dd",
        "HH24" => "HH",
        "MI" => "mm",
        "SS" => "ss",
        _ => return None,
    })
}

fn format(moment: &Sql, format: &str) -> Option<Sql> {
    let formatted = |letters: &str| format!("format_datetime(date_trunc('second', {{0}}), '{letters}')");
    let mut args = vec![moment.clone()];
    let mut parts = vec!["substr(CAST({0} AS varchar), 1, 0)".to_owned()];
    for piece in date_format::pieces(format).ok().filter(|pieces| pieces.len() < 100)? {
        parts.push(match piece {
            Piece::Plain(text) => {
                args.push(string(text));
                format!("{{{}}}", args.len() - 1)
            }
            Piece::Field { name: "Q", .. } => "CAST(quarter({0}) AS varchar)".into(),
            Piece::Field { name, .. } if matches!(name, "MS" | "US") || name.starts_with("FF") => {
                format!("substr(CAST({{0}} AS varchar), -6, {})", date_format::width(name))
            }
            Piece::Field { name: name @ ("MON" | "MONTH" | "DY" | "DAY" | "AM" | "PM"), typed, padded } => {
                let (letters, is_long) = match name {
                    "MON" => ("MMM", false),
                    "MONTH" => ("MMMM", true),
                    "DY" => ("EEE", false),
                    "DAY" => ("EEEE", true),
                    _ => ("a", false),
                };
                let word = formatted(letters);
                let word = if padded && is_long { format!("rpad({word}, 9, ' ')") } else { word };
                match typed.starts_with(char::is_lowercase) {
                    true => format!("lower({word})"),
                    false if typed == name => format!("upper({word})"),
                    false => word,
                }
            }
            Piece::Field { name, padded, .. } => {
                let digits = formatted(match name {
                    "YY" => "yy",
                    "DDD" => "DDD",
                    "IW" => "ww",
                    "IYYY" => "xxxx",
                    "HH" | "HH12" => "hh",
                    _ => letters(name)?,
                });
                if padded { digits } else { format!("CAST(CAST({digits} AS integer) AS varchar)") }
            }
        });
    }
    Some(fill(&format!("concat({}, '')", parts.join(", ")), &args))
}

/// Any separator stands for any other, so all are made alike first.
fn parse(text: &Sql, format: &str) -> Option<Sql> {
    let mut pattern = String::new();
    for piece in date_format::pieces(format).ok()? {
        match piece {
            Piece::Plain(plain) if plain.chars().any(char::is_alphanumeric) => return None,
            Piece::Plain(_) if pattern.ends_with('-') => {}
            Piece::Plain(_) => pattern.push('-'),
            Piece::Field { name, .. } => pattern += letters(name)?,
        }
    }
    let text = fill_one("regexp_replace(trim({0}), '[^0-9A-Za-z]+', '-')", text);
    pattern.contains("yyyy").then(|| Sql::call("parse_datetime", [text, string(&pattern)]))
}

/// Writes a timestamp plus or minus whole multiples of a constant interval, or the seconds between two timestamps.
pub fn with_interval(expr: &Expr, part: &mut dyn FnMut(&Expr) -> Rendered) -> Option<Rendered> {
    let (Op::Call(function), [first, second]) = (&expr.op, &expr.args[..]) else { return None };
    let inner = if let Op::Call(inner) = second.op { inner.name.as_str() } else { "" };
    let sign = match function.name.as_str() {
        _ if second.ty != Type::Interval => return None,
        "extract" if first.constant_text()? == "epoch" && inner == "subtract" && second.args[0].ty.is_timestamp() => {
            let mut seconds = |moment| part(moment).map(|at| fill_one(&format!("({WHOLE_EPOCH} + {FRACTION})"), &at));
            return Some(
                seconds(&second.args[0]).and_then(|later| Ok(fill("({0} - {1})", &[later, seconds(&second.args[1])?]))),
            );
        }
        "add" if first.ty.is_timestamp() => 1,
        "subtract" if first.ty.is_timestamp() => -1,
        _ => return None,
    };
    let (constant, times) = match inner {
        "multiply" => (&second.args[0], Some(second.args[1].without_implicit_casts())),
        _ => (second, None),
    };
    let interval = Interval::parse(constant.constant_text()?).ok().filter(|interval| interval.micros % 1000 == 0)?;
    times.is_none_or(|times| times.ty.scale() == Some(0)).then_some(())?;
    let mut shifted = || {
        let mut moment = part(first)?;
        let times = times.map(&mut *part).transpose()?;
        let units =
            [(interval.months.into(), "month"), (interval.days.into(), "day"), (interval.micros / 1000, "millisecond")];
        for (amount, unit) in
            units.into_iter().filter(|(amount, unit)| *amount != 0 || *unit == "day" && times.is_some())
        {
            let amount = Sql::number(amount * sign);
            let amount =
                times.iter().fold(amount, |amount, times| fill("{0} * CAST({1} AS bigint)", &[amount, times.clone()]));
            moment = Sql::call("date_add", [Sql::quoted(unit), amount, moment]);
        }
        Ok(moment)
    };
    Some(shifted())
}
