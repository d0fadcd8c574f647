//! Oracle's casts and functions. Each returns `None` for what Oracle cannot compute exactly.

use itertools::Itertools;

use super::{null_if_empty, or_empty, types};
use crate::function::Function;
use crate::plan::{Expr, Op};
use crate::sql::dialect::{Argument, arithmetic, spelling, strict, written};
use crate::sql::fragment::Binding;
use crate::sql::{Rendered, Sql};
use crate::value::interval::Interval;
use crate::value::{Type, time};

const SPELLINGS: &[(&str, &str)] = &[
    ("ceil", "CEIL({0})"),
    ("floor", "FLOOR({0})"),
    ("round(numeric)", "ROUND({0})"),
    ("round(numeric, integer)", "ROUND({0}, {1})"),
    ("trunc(numeric)", "TRUNC({0})"),
    ("trunc(numeric, integer)", "TRUNC({0}, {1})"),
    ("trim_scale", "{0}"),
    ("length(text)", "CASE WHEN {0} = CHR(0) THEN 0 ELSE LENGTH({0}) END"),
    ("upper", "UPPER({0})"),
    ("lower", "LOWER({0})"),
    ("sha256_hex", "LOWER(RAWTOHEX(STANDARD_HASH({0}, 'SHA256')))"),
    ("add(date, integer)", "({0} + {1})"),
    ("subtract(date, integer)", "({0} - {1})"),
    ("subtract(date, date)", "({0} - {1})"),
];

/// A NUMBER never overflows. Moving it to the top and the bottom of a precision fails just when `ty` cannot hold it.
fn in_range(value: Sql, ty: &Type) -> Sql {
    let (digits, highest) = match ty {
        Type::SmallInt => (5, i128::from(i16::MAX)),
        Type::Int => (10, i32::MAX.into()),
        Type::BigInt => (19, i64::MAX.into()),
        _ => return value,
    };
    let up = 10i128.pow(digits) - 1 - highest;
    let checked = format!("NUMBER({digits})");
    let moved = |value: Sql, sign, by| value.infix(sign, &Sql::number(by), Binding::Sum);
    moved(moved(moved(value, "+", up).cast(&checked), "-", up * 2 - 1).cast(&checked), "+", up - 1)
}

pub fn call(function: &Function, args: &[Argument]) -> Option<Sql> {
    let values = written(args);
    let ty = &function.returns;
    let fill = |template: &str| Sql::fill(template, &values);
    if function.params.iter().all(Type::is_number)
        && let Some(operation) = arithmetic(function, args)
    {
        return Some(match function.name.as_str() {
            "negate" if ty.is_float() => operation,
            // Oracle's floats give infinity where the contract fails.
            _ if ty.is_float() => return None,
            "divide" if ty.is_integer() && strict::is_at_least(args.get(1), 1) => Sql::call("TRUNC", [operation]),
            "divide" if ty.is_integer() => in_range(Sql::call("TRUNC", [operation]), ty),
            // MOD itself gives its first argument for a divisor of zero.
            "mod" if strict::is_at_least(args.get(1), 1) => fill("MOD({0}, {1})"),
            "mod" => fill("(MOD({0}, {1}) + 0 / {1})"),
            _ => in_range(operation, ty),
        });
    }
    let shortened = |template| Some(or_empty(&values[0], &fill(template)));
    let has_constants = args.iter().skip(1).all(strict::is_filled_constant);
    match (function.name.as_str(), args.len()) {
        ("like", _) => {
            let pattern = strict::like_pattern(&args[1], "").filter(|pattern| !pattern.is_empty())?;
            Some(values[0].test(format!("LIKE {} ESCAPE '!'", Sql::quoted(&pattern))))
        }
        ("abs", _) => Some(in_range(fill("ABS({0})"), ty)),
        ("ltrim", 1) => shortened("LTRIM({0})"),
        ("rtrim", 1) => shortened("RTRIM({0})"),
        ("btrim", 1) => shortened("TRIM({0})"),
        ("ltrim", _) if has_constants => shortened("LTRIM({0}, {1})"),
        ("rtrim", _) if has_constants => shortened("RTRIM({0}, {1})"),
        ("btrim", _) if has_constants => shortened("LTRIM(RTRIM({0}, {1}), {1})"),
        ("replace", _) if has_constants => Some(fill("REPLACE({0}, {1}, {2})")),
        ("replace", _) if strict::is_filled_constant(&args[1]) && args[2].expr.constant_text().is_some() => {
            shortened("REPLACE({0}, {1}, '')")
        }
        ("strpos", _) if has_constants => Some(fill("INSTR({0}, {1})")),
        ("substr", _) if strict::is_at_least(args.get(1), 1) && strict::is_at_least(args.get(2), 0) => {
            shortened(if args.len() == 2 { "SUBSTR({0}, {1})" } else { "SUBSTR({0}, {1}, {2})" })
        }
        ("left", _) if strict::is_at_least(args.get(1), 0) => shortened("SUBSTR({0}, 1, {1})"),
        ("extract", _) if !matches!(function.params[1], Type::Interval | Type::Time) => {
            extract_template(args[0].expr.constant_text()?).map(fill)
        }
        ("date_trunc", _) => {
            let units = [
                ("year", "YYYY"),
                ("quarter", "Q"),
                ("month", "MM"),
                ("day", "DD"),
                ("hour", "HH24"),
                ("minute", "MI"),
            ];
            let (_, unit) = units.iter().find(|(name, _)| Some(*name) == args[0].expr.constant_text())?;
            Some(Sql::call("TRUNC", [&values[1], &Sql::quoted(unit)]).cast("TIMESTAMP"))
        }
        _ => spelling(SPELLINGS, function).map(fill),
    }
}

fn extract_template(field: &str) -> Option<&'static str> {
    Some(match field {
        "year" => "EXTRACT(YEAR FROM {1})",
        "quarter" => "TRUNC((EXTRACT(MONTH FROM {1}) + 2) / 3)",
        "month" => "EXTRACT(MONTH FROM {1})",
        "day" => "EXTRACT(DAY FROM {1})",
        "hour" => "EXTRACT(HOUR FROM CAST({1} AS TIMESTAMP))",
        "minute" => "EXTRACT(MINUTE FROM CAST({1} AS TIMESTAMP))",
        "second" => "EXTRACT(SECOND FROM CAST({1} AS TIMESTAMP))",
        "microsecond" => "(EXTRACT(SECOND FROM CAST({1} AS TIMESTAMP)) * 1000000)",
        _ => return None,
    })
}

pub fn shifted(moment: &Sql, interval: Interval) -> Sql {
    let sign = if interval.span() < 0 { "-" } else { "+" };
    let micros = interval.span().unsigned_abs();
    let days = micros / time::DAY as u128;
    let rest = (micros % time::DAY as u128) as u64;
    let span = Sql::atom(format!("TO_DSINTERVAL('{days} {}')", time::format_time(rest)));
    moment.cast("TIMESTAMP").infix(sign, &span, Binding::Sum)
}

fn is_never_null(text: &Expr) -> bool {
    match text.op {
        Op::Coalesce => text.args.iter().any(is_never_null),
        _ => text.constant_text().is_some(),
    }
}

fn is_never_empty(text: &Expr) -> bool {
    match text.op {
        Op::Coalesce => text.args.iter().all(is_never_empty),
        Op::Concat => text.args.iter().any(is_never_empty),
        Op::Cast { .. } => text.ty == Type::TEXT && !text.args[0].ty.is_text(),
        _ => text.constant_text().is_some_and(|constant| !constant.is_empty()),
    }
}

/// `||` skips NULLs, where the contract gives NULL.
pub fn concat(parts: &[Expr], write: &mut dyn FnMut(&Expr) -> Rendered) -> Rendered {
    let written: Vec<Sql> = parts.iter().map(write).try_collect()?;
    let pairs = || parts.iter().zip(&written);
    let own = pairs().map(|(part, sql)| if is_never_empty(part) { sql.clone() } else { null_if_empty(sql) });
    let mut joined = Sql::chain(&own.collect_vec(), "||", Binding::Other);
    if !parts.iter().any(is_never_empty) {
        joined = Sql::fill("COALESCE({0}, CHR(0))", &[joined]);
    }
    let guards = pairs().filter(|(part, _)| !is_never_null(part)).map(|(_, sql)| sql.test("IS NOT NULL")).collect_vec();
    Ok(if guards.is_empty() { joined } else { Sql::atom(format!("CASE WHEN {} THEN {joined} END", Sql::all(&guards))) })
}

fn as_text(value: &Argument) -> Option<Sql> {
    let template = match &value.expr.ty {
        ty if ty.is_text() || *ty == Type::Uuid => "{0}".into(),
        Type::Bool => "CASE {0} WHEN 1 THEN 'true' WHEN 0 THEN 'false' END".into(),
        // TM9 leaves out the zero before the point.
        Type::Decimal { .. } if strict::is_trimmed_decimal(value.expr) => {
            "CASE WHEN ABS({0}) < 1 THEN REPLACE(TO_CHAR({0}, 'TM9'), '.', '0.') ELSE TO_CHAR({0}, 'TM9') END".into()
        }
        ty if ty.scale() == Some(0) => "TO_CHAR({0}, 'TM9')".into(),
        Type::Decimal { scale: Some(scale @ ..strict::MOST_DIGITS), .. } => {
            let whole = "9".repeat((strict::MOST_DIGITS - scale - 1).into());
            format!("TO_CHAR({{0}}, 'FM{whole}0.{}')", "0".repeat((*scale).into()))
        }
        Type::Date => "TO_CHAR({0}, 'YYYY-MM-DD')".into(),
        Type::Timestamp => {
            "RTRIM(RTRIM(TO_CHAR(CAST({0} AS TIMESTAMP), 'YYYY-MM-DD HH24:MI:SS.FF6'), '0'), '.')".into()
        }
        _ => return None,
    };
    Some(Sql::fill(&template, std::slice::from_ref(&value.sql)))
}

pub fn cast(value: &Argument, to: &Type) -> Option<Sql> {
    let from = &value.expr.ty;
    let sql = &value.sql;
    let cut = |length: &u32| Some(Sql::call("SUBSTR", [as_text(value)?, Sql::number(1), Sql::number(length)]));
    let is_exact = from.is_integer() || from.is_decimal();
    Some(match to {
        _ if from.unbounded() == *to || from.is_timestamp() && to.is_timestamp() => sql.clone(),
        Type::Text(None) => as_text(value)?,
        Type::Text(Some(length)) => cut(length)?,
        Type::Char(length) => or_empty(sql, &Sql::call("RTRIM", [cut(length)?])),
        Type::Other(name) if &**name == "clob" && from.is_text() => Sql::call("TO_CLOB", [null_if_empty(sql)]),
        Type::Bool if from.is_integer() => Sql::fill("ABS(SIGN({0}))", std::slice::from_ref(sql)),
        _ if to.is_integer() && (*from == Type::Bool || from.is_integer() && to.holds(from)) => sql.clone(),
        _ if to.is_integer() && from.is_integer() => in_range(sql.clone(), to),
        _ if to.is_integer() && is_exact => in_range(Sql::call("ROUND", [sql]), to),
        Type::Decimal { precision: None, .. } if is_exact => sql.clone(),
        Type::Decimal { precision: Some(..=strict::MOST_DIGITS), .. } if is_exact => {
            sql.cast(types::declaration(to, 0))
        }
        Type::Double if from.is_number() => sql.cast("BINARY_DOUBLE"),
        Type::Date if from.is_timestamp() => Sql::call("TRUNC", [sql, &Sql::quoted("DD")]),
        Type::Timestamp | Type::TimestampTz if *from == Type::Date => sql.cast("TIMESTAMP"),
        _ => return None,
    })
}
