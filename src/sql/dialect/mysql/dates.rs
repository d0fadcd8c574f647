//! Functions on dates. MySQL has intervals only as a part of `+` and `-`.

use super::string;
use crate::function::Function;
use crate::function::date_format::{self, Piece};
use crate::plan::{Expr, Op};
use crate::sql::dialect::{Argument, spelling, written};
use crate::sql::{Rendered, Sql};
use crate::value::Type;
use crate::value::interval::Interval;

const SPELLINGS: &[(&str, &str)] = &[
    ("add(date, integer)", "DATE_ADD({0}, INTERVAL {1} DAY)"),
    ("subtract(date, integer)", "DATE_SUB({0}, INTERVAL {1} DAY)"),
    ("subtract(date, date)", "DATEDIFF({0}, {1})"),
    ("add(date, time)", "TIMESTAMP({0}, {1})"),
    (
        "make_date",
        "CAST(CONCAT(IF({0} < 1 OR {0} > 9999, 'a year beyond MySQL', LPAD({0}, 4, '0')), '-', {1}, '-', {2}) AS DATE)",
    ),
    (
        "to_timestamp(double)",
        "DATE_ADD(TIMESTAMP '1970-01-01 00:00:00.000000', INTERVAL ROUND({0} * 1000000) MICROSECOND)",
    ),
];

pub fn call(function: &Function, args: &[Argument]) -> Option<Sql> {
    let values = written(args);
    let constant = |position: usize| args[position].expr.constant_text();
    let template = match (function.name.as_str(), function.params.last()?) {
        ("extract", Type::Date) if constant(0)? == "epoch" => "TIMESTAMPDIFF(SECOND, '1970-01-01', {1})",
        ("extract", Type::Time) if constant(0)? == "epoch" => "(FLOOR(TIME_TO_SEC({1})) + MICROSECOND({1}) * 0.000001)",
        ("extract", _) => extract_template(constant(0)?)?,
        ("date_trunc", _) => return Some(Sql::fill(start_of(constant(0)?)?, &values).cast("DATETIME(6)")),
        ("make_time", _) if args[2].expr.without_implicit_casts().ty.is_integer() => {
            "SEC_TO_TIME(({0} * 3600 + {1} * 60 + CAST({2} AS SIGNED)) \
             DIV ({0} >= 0 AND {1} BETWEEN 0 AND 59 AND {2} BETWEEN 0 AND 60 AND {0} * 3600 + {1} * 60 + {2} <= 86400))"
        }
        ("timezone", _) if constant(0)?.eq_ignore_ascii_case("utc") => "{1}",
        ("to_char", _) if function.params[0] == Type::TimestampTz => return format(&values[0], constant(1)?),
        ("to_date", _) => return Some(parse(&values[0], constant(1)?)?.cast("DATE")),
        ("to_timestamp", Type::Text(_)) => return Some(parse(&values[0], constant(1)?)?.cast("DATETIME(6)")),
        _ => spelling(SPELLINGS, function)?,
    };
    Some(Sql::fill(template, &values))
}

fn extract_template(field: &str) -> Option<&'static str> {
    Some(match field {
        "millennium" => "((YEAR({1}) + 999) DIV 1000)",
        "century" => "((YEAR({1}) + 99) DIV 100)",
        "decade" => "(YEAR({1}) DIV 10)",
        "year" => "YEAR({1})",
        "isoyear" => "(YEARWEEK({1}, 3) DIV 100)",
        "quarter" => "QUARTER({1})",
        "month" => "MONTH({1})",
        "week" => "WEEK({1}, 3)",
        "day" => "DAYOFMONTH({1})",
        "doy" => "DAYOFYEAR({1})",
        "dow" => "(DAYOFWEEK({1}) - 1)",
        "isodow" => "(WEEKDAY({1}) + 1)",
        "hour" => "HOUR({1})",
        "minute" => "MINUTE({1})",
        "second" => "(SECOND({1}) + MICROSECOND({1}) * 0.000001)",
        "millisecond" => "(SECOND({1}) * 1000 + MICROSECOND({1}) * 0.001)",
        "microsecond" => "(SECOND({1}) * 1000000 + MICROSECOND({1}))",
        "epoch" => "(TIMESTAMPDIFF(MICROSECOND, '1970-01-01', {1}) * 0.000001)",
        _ => return None,
    })
}

fn start_of(unit: &str) -> Option<&'static str> {
    Some(match unit {
        "year" => "DATE_FORMAT({1}, '%Y-01-01')",
        "quarter" => "CONCAT(DATE_FORMAT({1}, '%Y-'), QUARTER({1}) * 3 - 2, '-01')",
        "month" => "DATE_FORMAT({1}, '%Y-%m-01')",
        "week" => "DATE_SUB(DATE({1}), INTERVAL WEEKDAY({1}) DAY)",
        "day" => "DATE({1})",
        "hour" => "DATE_FORMAT({1}, '%Y-%m-%d %H:00:00')",
        "minute" => "DATE_FORMAT({1}, '%Y-%m-%d %H:%i:00')",
        "second" => "DATE_FORMAT({1}, '%Y-%m-%d %H:%i:%s')",
        "millisecond" => "LEFT(DATE_FORMAT({1}, '%Y-%m-%d %H:%i:%s.%f'), 23)",
        "microsecond" => "{1}",
        _ => return None,
    })
}

fn specifier(field: &str) -> Option<&'static str> {
    let specifiers = [
        ("YYYY", "%Y"),
        ("YY", "%y"),
        ("IYYY", "%x"),
        ("IW", "%v"),
        ("MM", "%m"),
        ("MON", "%b"),
        ("MONTH", "%M"),
        ("DD", "%d"),
        ("DDD", "%j"),
        ("DY", "%a"),
        ("DAY", "%W"),
        ("HH24", "%H"),
        ("HH12", "%h"),
        ("HH", "%h"),
        ("MI", "%i"),
        ("SS", "%s"),
        ("US", "%f"),
        ("FF6", "%f"),
        ("AM", "%p"),
        ("PM", "%p"),
    ];
    specifiers.iter().find(|(known, _)| *known == field).map(|(_, specifier)| *specifier)
}

fn format(moment: &Sql, format: &str) -> Option<Sql> {
    let formatted = |pattern: &str| Sql::call("DATE_FORMAT", [moment.clone(), string(pattern)]);
    let mut parts = Vec::new();
    let mut pending = String::new();
    for piece in date_format::pieces(format).ok().filter(|pieces| !pieces.is_empty())? {
        let special = match piece {
            Piece::Plain(text) => {
                pending += &text.replace('%', "%%");
                continue;
            }
            Piece::Field { name: "Q", .. } => Sql::call("QUARTER", [moment]),
            Piece::Field { name: "D", .. } => Sql::call("DAYOFWEEK", [moment]),
            Piece::Field { name: "ID", .. } => Sql::fill("WEEKDAY({0}) + 1", std::slice::from_ref(moment)),
            Piece::Field { name, .. } if matches!(name, "MS" | "US") || name.starts_with("FF") => {
                Sql::call("LEFT", [formatted("%f"), Sql::number(date_format::width(name))])
            }
            Piece::Field { name: name @ ("MON" | "MONTH" | "DY" | "DAY" | "AM" | "PM"), typed, padded } => {
                let word = formatted(specifier(name)?);
                let word = if padded && matches!(name, "MONTH" | "DAY") {
                    Sql::fill("RPAD({0}, 9, ' ')", &[word])
                } else {
                    word
                };
                Sql::call(
                    if typed == name {
                        "UPPER"
                    } else if typed.starts_with(char::is_lowercase) {
                        "LOWER"
                    } else {
                        ""
                    },
                    [word],
                )
            }
            Piece::Field { name, padded: false, .. } => formatted(specifier(name)?).cast("SIGNED"),
            Piece::Field { name, .. } => {
                pending += specifier(name)?;
                continue;
            }
        };
        parts.extend((!pending.is_empty()).then(|| formatted(&std::mem::take(&mut pending))));
        parts.push(special);
    }
    parts.extend((!pending.is_empty()).then(|| formatted(&pending)));
    Some(Sql::call("CONCAT", parts))
}

/// STR_TO_DATE wants the very separators of its format, so all are made alike first.
fn parse(text: &Sql, format: &str) -> Option<Sql> {
    let mut pattern = String::new();
    let mut fields = Vec::new();
    for piece in date_format::pieces(format).ok()? {
        match piece {
            Piece::Plain(plain) if plain.chars().all(char::is_alphabetic) => pattern += plain,
            Piece::Plain(_) if pattern.ends_with('-') => {}
            Piece::Plain(_) => pattern.push('-'),
            Piece::Field { name, .. } => {
                pattern += if name == "MS" || name.starts_with("FF") { "%f" } else { specifier(name)? };
                fields.push(name);
            }
        }
    }
    let has = |names: &[&str]| fields.iter().any(|field| names.contains(field));
    let mut text = Sql::fill("REGEXP_REPLACE(TRIM({0}), '[^0-9A-Za-z]+', '-')", std::slice::from_ref(text));
    // STR_TO_DATE would add a century to a short year, and PostgreSQL does not.
    if let Some((before, _)) = pattern.split_once("%Y") {
        let short_year = format!(r"\A(?!(?:[^-]*-){{{}}}[^-]*[0-9]{{4}}).+", before.matches('-').count());
        text = Sql::call("REGEXP_REPLACE", [text, string(&short_year), string("(a text with no year of four digits)")]);
    }
    for (is_missing, specifier) in [(!has(&["DD", "DDD"]), "%d"), (!has(&["MM", "MON", "MONTH", "DDD"]), "%m")] {
        if is_missing {
            text = Sql::call("CONCAT", [string("1-"), text]);
            pattern = format!("{specifier}-{pattern}");
        }
    }
    has(&["YYYY", "YY"]).then(|| Sql::call("STR_TO_DATE", [text, string(&pattern)]))
}

fn as_call_of<'e>(expr: &'e Expr, names: &[&str]) -> Option<(&'e str, &'e [Expr])> {
    let Op::Call(function) = &expr.op else { return None };
    names.contains(&function.name.as_str()).then_some((function.name.as_str(), &expr.args[..]))
}

/// Reads a constant interval, and the whole number that it may be multiplied by.
fn interval_and_factor(expr: &Expr) -> Option<(Interval, Option<&Expr>)> {
    match as_call_of(expr, &["multiply"]) {
        Some((_, [interval, times])) => {
            let times = Some(times.without_implicit_casts()).filter(|times| times.ty.scale() == Some(0))?;
            Some((Interval::parse(interval.constant_text()?).ok()?, Some(times)))
        }
        _ => Some((Interval::parse(expr.constant_text()?).ok()?, None)),
    }
}

/// Writes a timestamp plus or minus an interval, or a part of the difference of two timestamps.
pub fn with_interval(expr: &Expr, part: &mut dyn FnMut(&Expr) -> Rendered) -> Option<Rendered> {
    let (name, [first, second]) = as_call_of(expr, &["add", "subtract", "extract"])? else { return None };
    if second.ty != Type::Interval {
        return None;
    }
    if name == "extract" {
        let (_, [later, earlier]) = as_call_of(second, &["subtract"]).filter(|(_, args)| args[0].ty.is_timestamp())?
        else {
            return None;
        };
        let template = match first.constant_text()? {
            "epoch" => "(TIMESTAMPDIFF(MICROSECOND, {1}, {0}) * 0.000001)",
            "day" => "TIMESTAMPDIFF(DAY, {1}, {0})",
            "hour" => "(TIMESTAMPDIFF(HOUR, {1}, {0}) % 24)",
            "minute" => "(TIMESTAMPDIFF(MINUTE, {1}, {0}) % 60)",
            _ => return None,
        };
        return Some(part(later).and_then(|later| Ok(Sql::fill(template, &[later, part(earlier)?]))));
    }
    let (interval, times) = interval_and_factor(second).filter(|_| first.ty.is_timestamp())?;
    let mut shifted = || {
        let mut moment = part(first)?;
        let times = times.map(&mut *part).transpose()?;
        for (amount, unit) in
            [(interval.months.into(), "MONTH"), (interval.days.into(), "DAY"), (interval.micros, "MICROSECOND")]
        {
            // A count that is NULL gives NULL, even of an empty interval.
            if amount != 0 || unit == "DAY" && times.is_some() && interval == Interval::default() {
                let amount = times
                    .iter()
                    .fold(Sql::number(amount), |amount, times| Sql::fill("{0} * {1}", &[amount, times.clone()]));
                moment = Sql::fill(
                    &format!("{}({{0}}, INTERVAL {{1}} {unit})", if name == "add" { "DATE_ADD" } else { "DATE_SUB" }),
                    &[moment, amount],
                );
            }
        }
        Ok(moment)
    };
    Some(shifted())
}
