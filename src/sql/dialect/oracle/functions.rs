//! Oracle's casts, and its functions on numbers and dates. Each returns `None` for what Oracle cannot compute as it is.

use super::text::{self, null_if_empty, or_empty};
use super::{Oracle, types};
use crate::function::Function;
use crate::sql::Sql;
use crate::sql::dialect::{Argument, arithmetic, spelling, strict, written};
use crate::sql::fragment::Binding;
use crate::value::Type;

const SPELLINGS: &[(&str, &str)] = &[
    ("ceil", "CEIL({0})"),
    ("floor", "FLOOR({0})"),
    // A BINARY_DOUBLE is rounded to the even side, as in PostgreSQL.
    ("round(double)", "ROUND({0})"),
    ("trunc(double)", "TRUNC({0})"),
    ("round(numeric)", "ROUND({0})"),
    ("round(numeric, integer)", "ROUND({0}, {1})"),
    ("trunc(numeric)", "TRUNC({0})"),
    ("trunc(numeric, integer)", "TRUNC({0}, {1})"),
    ("trim_scale", "{0}"),
    ("add(date, integer)", "({0} + {1})"),
    ("subtract(date, integer)", "({0} - {1})"),
    ("subtract(date, date)", "({0} - {1})"),
    // ADD_MONTHS moves a month's last day to the next month's last, so the days that it adds are taken back.
    (
        "plus_months",
        "(CAST({0} AS TIMESTAMP) + NUMTODSINTERVAL(ADD_MONTHS(TRUNC({0}, 'DD'), {1}) - TRUNC({0}, 'DD') \
         - GREATEST(0, EXTRACT(DAY FROM ADD_MONTHS(TRUNC({0}, 'DD'), {1})) - EXTRACT(DAY FROM {0})), 'DAY'))",
    ),
    ("plus_days", "(CAST({0} AS TIMESTAMP) + NUMTODSINTERVAL({1}, 'DAY'))"),
    (
        "plus_micros",
        "(CAST({0} AS TIMESTAMP) + NUMTODSINTERVAL(TRUNC({1} / 60000000), 'MINUTE') \
         + NUMTODSINTERVAL(MOD({1}, 60000000) / 1000000, 'SECOND'))",
    ),
    ("iso_text", "TO_CHAR(CAST({0} AS TIMESTAMP), 'YYYY-MM-DD HH24:MI:SS.FF6')"),
];

const ON_FLOATS: &[(&str, &str)] = &[
    ("sqrt(double)", "SQRT({0})"),
    ("exp(double)", "EXP({0})"),
    ("ln(double)", "LN({0})"),
    ("log(double)", "LOG(10, {0})"),
    ("power(double, double)", "POWER({0}, {1})"),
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

/// Oracle's floats give infinity or NaN where the contract fails. NaN is greater than all others.
fn finite(value: Sql) -> Sql {
    let template =
        "({0} * TO_NUMBER(CASE WHEN ABS({0}) >= BINARY_DOUBLE_INFINITY THEN 'value out of range' ELSE '1' END))";
    Sql::fill(template, &[value])
}

fn operator(function: &Function, args: &[Argument], operation: Sql) -> Option<Sql> {
    let ty = &function.returns;
    let is_divisor = args[args.len() - 1].expr.constant().is_some() && strict::is_at_least(args.get(1), 1);
    Some(match function.name.as_str() {
        "negate" if ty.is_float() => operation,
        _ if *ty == Type::Real => return None,
        _ if ty.is_float() => finite(operation),
        "divide" if ty.is_integer() && is_divisor => Sql::call("TRUNC", [operation]),
        "divide" if ty.is_integer() => in_range(Sql::call("TRUNC", [operation]), ty),
        // MOD itself gives its first argument for a divisor of zero.
        "mod" if is_divisor => Sql::call("MOD", written(args)),
        "mod" => Sql::fill("(MOD({0}, {1}) + 0 / {1})", &written(args)),
        _ => in_range(operation, ty),
    })
}

pub fn call(oracle: &Oracle, function: &Function, args: &[Argument]) -> Option<Sql> {
    let values = written(args);
    let fill = |template: &str| Sql::fill(template, &values);
    if function.params.iter().all(Type::is_number)
        && let Some(operation) = arithmetic(function, args)
    {
        return operator(function, args, operation);
    }
    match function.name.as_str() {
        "asin" | "acos" => strict::common_call(function, &values).map(finite),
        _ if let Some(common) = strict::common_call(function, &values) => Some(common),
        _ if let Some(template) = spelling(ON_FLOATS, function) => Some(finite(fill(template))),
        "abs" => Some(in_range(fill("ABS({0})"), &function.returns)),
        "extract" if function.params[1] != Type::Interval => {
            extract_template(args[0].expr.constant_text()?, &function.params[1]).map(fill)
        }
        "date_trunc" => {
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
        _ => spelling(SPELLINGS, function).map(fill).or_else(|| text::call(oracle, function, args)),
    }
}

fn extract_template(field: &str, of: &Type) -> Option<&'static str> {
    Some(match (field, of) {
        ("hour", Type::Time) => "TO_NUMBER(SUBSTR({1}, 1, 2))",
        ("minute", Type::Time) => "TO_NUMBER(SUBSTR({1}, 4, 2))",
        ("microsecond", Type::Time) => "(TO_NUMBER(SUBSTR({1}, 7)) * 1000000)",
        (_, Type::Time) => return None,
        ("year", _) => "EXTRACT(YEAR FROM {1})",
        ("quarter", _) => "TRUNC((EXTRACT(MONTH FROM {1}) + 2) / 3)",
        ("month", _) => "EXTRACT(MONTH FROM {1})",
        ("day", _) => "EXTRACT(DAY FROM {1})",
        ("doy", _) => "TO_NUMBER(TO_CHAR({1}, 'DDD'))",
        ("isodow", _) => "(TRUNC({1}, 'DD') - TRUNC({1}, 'IW') + 1)",
        ("hour", _) => "EXTRACT(HOUR FROM CAST({1} AS TIMESTAMP))",
        ("minute", _) => "EXTRACT(MINUTE FROM CAST({1} AS TIMESTAMP))",
        ("microsecond", _) => "TO_NUMBER(TO_CHAR(CAST({1} AS TIMESTAMP), 'SSFF6'))",
        _ => return None,
    })
}

fn as_text(value: &Argument) -> Option<Sql> {
    let template = match &value.expr.ty {
        ty if ty.is_text() || matches!(ty, Type::Uuid | Type::Time) => "{0}".into(),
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

pub fn cast(oracle: &Oracle, value: &Argument, to: &Type) -> Option<Sql> {
    let from = &value.expr.ty;
    let sql = &value.sql;
    let fill = |template| Sql::fill(template, std::slice::from_ref(sql));
    let substr = oracle.characters.counting("SUBSTR");
    let cut = |length: &u32| Some(Sql::call(&substr, [as_text(value)?, Sql::number(1), Sql::number(length)]));
    let as_exact = || match from {
        _ if from.is_integer() || from.is_decimal() => Some(sql.clone()),
        _ if !strict::is_checked(value.expr) => None,
        Type::Double => Some(sql.cast("NUMBER")),
        _ => Some(fill("TO_NUMBER(TRIM({0}))")),
    };
    let is_checked_text = from.is_text() && strict::is_checked(value.expr);
    let as_moment = || fill("TO_TIMESTAMP({0}, 'YYYY-MM-DD HH24:MI:SS.FF')");
    Some(match to {
        _ if from.unbounded() == *to || from.is_timestamp() && to.is_timestamp() => sql.clone(),
        Type::Text(None) => as_text(value)?,
        Type::Text(Some(length)) => cut(length)?,
        Type::Char(length) => or_empty(sql, &Sql::call("RTRIM", [cut(length)?])),
        Type::Other(name) if &**name == "clob" && from.is_text() => Sql::call("TO_CLOB", [null_if_empty(sql)]),
        Type::Bool if from.is_integer() => fill("ABS(SIGN({0}))"),
        _ if to.is_integer() && (*from == Type::Bool || from.is_integer() && to.holds(from)) => sql.clone(),
        _ if to.is_integer() && strict::is_small_part(value.expr) => sql.clone(),
        _ if to.is_integer() && from.is_decimal() && from.scale() != Some(0) => in_range(fill("ROUND({0})"), to),
        _ if to.is_integer() => in_range(as_exact()?, to),
        Type::Decimal { precision: None, .. } => as_exact()?,
        Type::Decimal { precision: Some(..=strict::MOST_DIGITS), .. } => as_exact()?.cast(types::declaration(to, 0)),
        Type::Double if from.is_number() => sql.cast("BINARY_DOUBLE"),
        Type::Real if from.is_number() => finite(sql.cast("BINARY_FLOAT")),
        Type::Real | Type::Double if is_checked_text => finite(fill("TRIM({0})").cast(types::declaration(to, 0))),
        Type::Date if from.is_timestamp() => fill("TRUNC({0}, 'DD')"),
        Type::Date if is_checked_text => Sql::call("TRUNC", [as_moment(), Sql::quoted("DD")]),
        Type::Timestamp | Type::TimestampTz if *from == Type::Date => sql.cast("TIMESTAMP"),
        Type::Timestamp | Type::TimestampTz if is_checked_text => as_moment(),
        Type::Time if from.is_timestamp() => {
            fill("RTRIM(RTRIM(TO_CHAR(CAST({0} AS TIMESTAMP), 'HH24:MI:SS.FF6'), '0'), '.')")
        }
        _ => return None,
    })
}
