//! Functions on dates, times and intervals. A timestamp with a zone is computed on as the plain one in UTC.

use super::{fill, fill_one};
use crate::function::Function;
use crate::plan::{Expr, Op};
use crate::sql::dialect::{Argument, spelling, written};
use crate::sql::fragment::Binding;
use crate::sql::{Rendered, Sql};
use crate::value::Type;

const SPELLINGS: &[(&str, &str)] = &[
    ("add(date, integer)", "({0} + {1})"),
    ("subtract(date, integer)", "({0} - {1})"),
    (
        "subtract(date, date)",
        "CASE WHEN NOT isfinite({0}) OR NOT isfinite({1}) THEN error('cannot subtract infinite dates') \
         ELSE CAST({0} - {1} AS INTEGER) END",
    ),
    ("add(date, time)", "({0} + {1})"),
    ("add(time, interval)", "({0} + {1})"),
    ("subtract(time, time)", "to_microseconds(epoch_us({0}) - epoch_us({1}))"),
    ("add(interval, interval)", "({0} + {1})"),
    ("negate(interval)", "(-{0})"),
    ("make_date", MAKE_DATE),
    (
        "iso_text",
        "CASE WHEN year({0}) NOT BETWEEN 1 AND 9999 THEN error('to_char takes only the years 1 to 9999 in DuckDB') \
         WHEN isfinite({0}) THEN strftime({0}, '%Y-%m-%d %H:%M:%S.%f') END",
    ),
];

/// DuckDB has a year 0, which is PostgreSQL's -1.
const MAKE_DATE: &str = "CASE WHEN {0} = 0 AND {1} + {2} IS NOT NULL THEN error('date field value out of range') \
    ELSE make_date({0} + CAST({0} < 0 AS INTEGER), {1}, {2}) END";

const MICROS_OF_CLOCK: &str = "(CAST({0} AS BIGINT) * 60 + {1}) * 60000000 + CAST({2} * 1000000 AS BIGINT)";

/// Turns a timestamp with a zone into the plain one in UTC, or the other way round.
pub fn in_utc(moment: &Sql) -> Sql {
    fill_one("timezone('UTC', {0})", moment)
}

pub fn call(function: &Function, args: &[Argument]) -> Option<Sql> {
    let plain = |arg: &Argument| if arg.expr.ty == Type::TimestampTz { in_utc(&arg.sql) } else { arg.sql.clone() };
    let values: Vec<Sql> = args.iter().map(plain).collect();
    let constant = |position: usize| args[position].expr.constant_text();
    let result = match (function.name.as_str(), &function.params[..]) {
        ("extract", [_, Type::Interval]) => part_of_interval(constant(0)?, &values[1])?,
        ("extract", [_, ty]) => part(constant(0)?, &values[1], ty)?,
        ("date_trunc", _) => match constant(0)? {
            "microsecond" => values[1].clone(),
            "century" | "decade" => return None,
            "year" | "quarter" | "month" | "week" | "day" | "hour" | "minute" | "second" | "millisecond" => {
                Sql::call("date_trunc", values).cast("TIMESTAMP")
            }
            _ => return None,
        },
        // DuckDB reads abbreviations and offsets in other ways.
        ("timezone", _) if constant(0)?.eq_ignore_ascii_case("utc") || is_place(constant(0)?) => {
            return Some(Sql::call("timezone", written(args)));
        }
        ("add", [moment, _]) if moment.is_timestamp() => values[0].infix("+", &values[1], Binding::Sum),
        ("subtract", [moment, _]) if moment.is_timestamp() => values[0].infix("-", &values[1], Binding::Sum),
        ("make_time", _) => fill_one(
            "CASE WHEN {0} = 86400000000 THEN TIME '24:00:00' ELSE TIME '00:00:00' + to_microseconds({0}) END",
            &clock(&values),
        ),
        ("make_timestamp", _) => fill(
            "(CAST({0} AS TIMESTAMP) + to_microseconds({1}))",
            &[fill(MAKE_DATE, &values[..3]), clock(&values[3..])],
        ),
        ("to_timestamp", [Type::Double]) => fill_one(
            "(TIMESTAMP '2000-01-01' + to_microseconds(CAST(({0} - 946684800) * 1000000 AS BIGINT)))",
            &values[0],
        ),
        _ => fill(spelling(SPELLINGS, function)?, &values),
    };
    Some(if function.returns == Type::TimestampTz { in_utc(&result) } else { result })
}

/// Whether the zone is named like `Europe/Berlin`.
fn is_place(zone: &str) -> bool {
    zone.contains('/') && zone.parse::<chrono_tz::Tz>().is_ok()
}

/// Writes the microseconds since midnight for an hour, a minute and a second.
fn clock(parts: &[Sql]) -> Sql {
    let is_wrong = format!(
        "{{0}} NOT BETWEEN 0 AND 24 OR {{1}} NOT BETWEEN 0 AND 59 OR {{2}} NOT BETWEEN 0 AND 60 OR {MICROS_OF_CLOCK} > 86400000000"
    );
    let template = format!(
        "CASE WHEN {{0}} IS NULL OR {{1}} IS NULL OR {{2}} IS NULL THEN NULL \
         WHEN {is_wrong} THEN error('time field value out of range') ELSE {MICROS_OF_CLOCK} END"
    );
    fill(&template, parts)
}

/// Writes a whole number as a decimal that has its last `places` digits after the point.
fn as_decimal(whole: &str, places: usize, value: &Sql) -> Sql {
    let template = match places {
        0 => format!("CAST({whole} AS DECIMAL(18,0))"),
        _ => format!("(CAST({whole} AS DECIMAL(38,0)) * 0.{}1)", "0".repeat(places - 1)),
    };
    fill_one(&template, value)
}

fn part_of_clock(field: &str, value: &Sql) -> Option<Sql> {
    Some(match field {
        "hour" | "minute" | "microsecond" => as_decimal(&format!("{field}({{0}})"), 0, value),
        "second" => as_decimal("microsecond({0})", 6, value),
        "millisecond" => as_decimal("microsecond({0})", 3, value),
        _ => return None,
    })
}

fn part(field: &str, value: &Sql, ty: &Type) -> Option<Sql> {
    // Such a part of an infinite date is infinite, which no decimal of DuckDB's can be.
    let rising =
        |whole: &str| format!("CASE WHEN NOT isfinite({{0}}) THEN error('the date is infinite') ELSE {whole} END");
    // There is no year 0, nor such a century.
    let numbered = |number: &str| rising(&format!("{number} - CAST({number} < 1 AS INTEGER)"));
    let span_of = |years: u32, offset: u32| format!("CAST(floor((year({{0}}) + {offset}) / {years}) AS BIGINT)");
    let whole = match (field, ty) {
        ("epoch", Type::Time) => return Some(as_decimal("epoch_us({0})", 6, value)),
        (_, Type::Time) => return part_of_clock(field, value),
        ("epoch", Type::Date) => return Some(as_decimal(&rising("({0} - DATE '1970-01-01') * 86400"), 0, value)),
        ("epoch", _) => return Some(as_decimal(&rising("epoch_us({0})"), 6, value)),
        ("year" | "isoyear", _) => numbered(&format!("{field}({{0}})")),
        ("decade", _) => rising(&span_of(10, 0)),
        ("century", _) => numbered(&span_of(100, 99)),
        ("millennium", _) => numbered(&span_of(1000, 999)),
        ("quarter" | "month" | "week" | "day" | "isodow", _) => format!("{field}({{0}})"),
        ("doy", _) => "dayofyear({0})".into(),
        ("dow", _) => "dayofweek({0})".into(),
        _ => return part_of_clock(field, value),
    };
    Some(as_decimal(&whole, 0, value))
}

fn part_of_interval(field: &str, value: &Sql) -> Option<Sql> {
    match field {
        "year" | "month" | "day" => Some(as_decimal(&format!("{field}({{0}})"), 0, value)),
        // A year has 365.25 days here, and a month 30.
        "epoch" => Some(as_decimal(
            "CAST(year({0}) * 8766 + (month({0}) * 30 + day({0})) * 24 + hour({0}) AS HUGEINT) * 3600000000 \
             + minute({0}) * 60000000 + microsecond({0})",
            6,
            value,
        )),
        _ => part_of_clock(field, value),
    }
}

/// Writes a whole multiple of an interval. DuckDB spreads a fraction over the parts in another way.
pub fn multiple_of_interval(expr: &Expr, part: &mut dyn FnMut(&Expr) -> Rendered) -> Option<Rendered> {
    let (Op::Call(function), [interval, times]) = (&expr.op, &expr.args[..]) else { return None };
    let times = times.without_implicit_casts();
    let is_multiple = function.name == "multiply" && interval.ty == Type::Interval && times.ty.scale() == Some(0);
    is_multiple.then(|| Ok(part(interval)?.infix("*", &part(times)?.cast("BIGINT"), Binding::Product)))
}
