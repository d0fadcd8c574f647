//! HANA's casts, and its functions on numbers and dates. Each returns `None` for what HANA cannot compute as it is.

use super::{text, types};
use crate::function::Function;
use crate::plan::{Expr, Op};
use crate::sql::Sql;
use crate::sql::dialect::{Argument, arithmetic, spelling, strict, written};
use crate::value::Type;

const SPELLINGS: &[(&str, &str)] = &[
    ("abs", "ABS({0})"),
    ("ceil", "CEIL({0})"),
    ("floor", "FLOOR({0})"),
    ("round(numeric)", "ROUND({0}, 0, ROUND_HALF_UP)"),
    ("round(numeric, integer)", "ROUND({0}, {1}, ROUND_HALF_UP)"),
    ("trunc(numeric)", "ROUND({0}, 0, ROUND_DOWN)"),
    ("trunc(numeric, integer)", "ROUND({0}, {1}, ROUND_DOWN)"),
    ("trim_scale", "{0}"),
    ("sqrt(double)", "SQRT({0})"),
    ("exp(double)", "EXP({0})"),
    ("ln(double)", "LN({0})"),
    ("log(double)", "LOG(10, {0})"),
    ("power(double, double)", "POWER({0}, {1})"),
    ("add(date, integer)", "ADD_DAYS({0}, {1})"),
    ("subtract(date, integer)", "ADD_DAYS({0}, -{1})"),
    ("subtract(date, date)", "DAYS_BETWEEN({1}, {0})"),
    ("plus_months", "ADD_MONTHS(CAST({0} AS TIMESTAMP), {1})"),
    ("plus_days", "ADD_DAYS(CAST({0} AS TIMESTAMP), {1})"),
    ("plus_micros", "ADD_NANO100(CAST({0} AS TIMESTAMP), CAST({1} AS BIGINT) * 10)"),
    ("iso_text", "TO_NVARCHAR(CAST({0} AS TIMESTAMP), 'YYYY-MM-DD HH24:MI:SS.FF7')"),
];

pub fn call(function: &Function, args: &[Argument]) -> Option<Sql> {
    let values = written(args);
    let ty = &function.returns;
    if function.params.iter().all(Type::is_number)
        && let Some(operation) = arithmetic(function, args)
    {
        let operation = match function.name.as_str() {
            _ if *ty == Type::Real => return None,
            // A fixed decimal's quotient may keep only six places. A cast to an integer cuts towards zero.
            "divide" if !ty.is_float() => Sql::fill("(TO_DECIMAL({0}) / {1})", &values),
            // MOD itself gives its first argument for a divisor of zero.
            "mod" if is_divisor(&args[1]) => Sql::call("MOD", values),
            "mod" => Sql::fill("(MOD({0}, {1}) + CAST(0 / {1} AS INTEGER))", &values),
            _ => operation,
        };
        return Some(if ty.is_integer() { operation.cast(types::declaration(ty, 0)) } else { operation });
    }
    let template = match function.name.as_str() {
        _ if let Some(common) = strict::common_call(function, &values) => return Some(common),
        "extract" if function.params[1] != Type::Interval => {
            let template = extract_template(args[0].expr.constant_text()?, &function.params[1])?;
            return Some(Sql::fill(template, &values).cast("DECIMAL(10,0)"));
        }
        "date_trunc" => match args[0].expr.constant_text()? {
            "year" => "TO_TIMESTAMP(TO_NVARCHAR({1}, 'YYYY') || '-01-01', 'YYYY-MM-DD')",
            "month" => "TO_TIMESTAMP(TO_NVARCHAR({1}, 'YYYY-MM') || '-01', 'YYYY-MM-DD')",
            "day" => "CAST(CAST({1} AS DATE) AS TIMESTAMP)",
            _ => return None,
        },
        _ if let Some(template) = spelling(SPELLINGS, function) => template,
        _ => return text::call(function, args),
    };
    Some(Sql::fill(template, &values))
}

fn is_divisor(arg: &Argument) -> bool {
    arg.expr.constant().is_some() && strict::is_at_least(Some(arg), 1)
}

fn extract_template(field: &str, of: &Type) -> Option<&'static str> {
    Some(match field {
        "hour" => "HOUR({1})",
        "minute" => "MINUTE({1})",
        "microsecond" if of.is_timestamp() => "TO_INTEGER(TO_NVARCHAR({1}, 'SSFF6'))",
        "microsecond" => "(TO_INTEGER(SECOND({1})) * 1000000)",
        _ if *of == Type::Time => return None,
        "year" => "YEAR({1})",
        "quarter" => "FLOOR((MONTH({1}) + 2) / 3)",
        "month" => "MONTH({1})",
        "day" => "DAYOFMONTH({1})",
        "doy" => "DAYOFYEAR({1})",
        "isodow" => "(WEEKDAY({1}) + 1)",
        "dow" => "MOD(WEEKDAY({1}) + 1, 7)",
        _ => return None,
    })
}

fn as_text(value: &Argument) -> Option<Sql> {
    let decimal = |scale: u16| format!("TO_NVARCHAR(CAST({{0}} AS DECIMAL({},{scale})))", strict::MOST_DIGITS);
    let template = match &value.expr.ty {
        ty if ty.is_text() || *ty == Type::Uuid => "{0}".into(),
        ty if ty.is_integer() => "TO_NVARCHAR({0})".into(),
        Type::Bool => "CASE WHEN {0} = TRUE THEN 'true' WHEN {0} = FALSE THEN 'false' END".into(),
        Type::Decimal { .. } if strict::is_trimmed_decimal(value.expr) => match value.expr.args[0].ty.scale()? {
            0 => decimal(0),
            scale => format!("RTRIM(RTRIM({}, '0'), '.')", decimal(scale)),
        },
        Type::Decimal { scale, .. } => decimal((*scale)?),
        Type::Date => "TO_NVARCHAR({0}, 'YYYY-MM-DD')".into(),
        Type::Time => "TO_NVARCHAR({0}, 'HH24:MI:SS')".into(),
        Type::Timestamp => "RTRIM(RTRIM(TO_NVARCHAR({0}, 'YYYY-MM-DD HH24:MI:SS.FF7'), '0'), '.')".into(),
        _ => return None,
    };
    Some(Sql::fill(&template, std::slice::from_ref(&value.sql)))
}

/// A TIME has no parts of a second. A text with some fails, and a stored or computed timestamp is left to downflow.
fn is_made_of_whole_parts(moment: &Expr) -> bool {
    match moment.op {
        Op::Cast { .. } => strict::is_checked(&moment.args[0]),
        Op::Call(function) if function.name == "plus_micros" => {
            moment.args[0].constant().is_some() && !moment.any(&|part| part.ty.is_float())
        }
        _ => false,
    }
}

pub fn cast(value: &Argument, to: &Type) -> Option<Sql> {
    let from = &value.expr.ty;
    let sql = &value.sql;
    let fill = |template| Sql::fill(template, std::slice::from_ref(sql));
    let declared = types::declaration(to, 0);
    let is_day = |ty: &Type| *ty == Type::Date || ty.is_timestamp();
    let as_exact = || match from {
        _ if from.is_decimal() || from.is_integer() => Some(sql.clone()),
        _ if !strict::is_checked(value.expr) => None,
        Type::Double => Some(fill("TO_DECIMAL({0})")),
        _ => Some(fill("TO_DECIMAL(TRIM({0}))")),
    };
    let is_checked_text = from.is_text() && strict::is_checked(value.expr);
    Some(match to {
        _ if from.unbounded() == *to || from.is_timestamp() && to.is_timestamp() => sql.clone(),
        Type::Text(None) => as_text(value)?,
        Type::Text(Some(length)) => text::cut(as_text(value)?, *length),
        Type::Char(length) => Sql::call("RTRIM", [text::cut(as_text(value)?, *length)]),
        Type::Other(name) if name.ends_with("clob") && from.is_text() => Sql::call("TO_NCLOB", [sql]),
        Type::Bool if from.is_integer() => fill("CASE WHEN {0} <> 0 THEN TRUE WHEN {0} = 0 THEN FALSE END"),
        _ if to.is_integer() && *from == Type::Bool => {
            fill("CASE WHEN {0} = TRUE THEN 1 WHEN {0} = FALSE THEN 0 END").cast(declared)
        }
        _ if to.is_integer() && from.scale() == Some(0) => sql.cast(declared),
        _ if to.is_integer() && from.is_decimal() => fill("ROUND({0}, 0, ROUND_HALF_UP)").cast(declared),
        _ if to.is_integer() => as_exact()?.cast(declared),
        Type::Decimal { precision: None, .. } if from.is_integer() => sql.cast("DECIMAL(19,0)"),
        Type::Decimal { precision: None, .. } => as_exact()?,
        Type::Decimal { precision: Some(..=strict::MOST_DIGITS), scale: Some(scale) } => {
            Sql::fill("ROUND({0}, {1}, ROUND_HALF_UP)", &[as_exact()?, Sql::number(scale)]).cast(declared)
        }
        Type::Real | Type::Double if from.is_number() => sql.cast(declared),
        Type::Real | Type::Double if is_checked_text => fill("TRIM({0})").cast(declared),
        _ if is_day(to) && is_day(from) => sql.cast(declared),
        _ if is_day(to) && is_checked_text => fill("TO_TIMESTAMP({0})").cast(declared),
        Type::Time if from.is_timestamp() && is_made_of_whole_parts(value.expr) => {
            fill("TO_TIME(REPLACE(TO_NVARCHAR({0}, 'HH24:MI:SS/FF7'), '/0000000', ''), 'HH24:MI:SS')")
        }
        _ => return None,
    })
}
