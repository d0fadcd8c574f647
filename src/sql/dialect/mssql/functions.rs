//! Casts, and the functions on numbers and dates. Each returns `None` for what SQL Server cannot compute as it is.

use super::{decimals, text, types};
use crate::function::Function;
use crate::sql::Sql;
use crate::sql::dialect::{Argument, arithmetic, spelling, strict, written};
use crate::value::Type;

const SPELLINGS: &[(&str, &str)] = &[
    ("ceil(double)", "CEILING({0})"),
    ("floor(double)", "FLOOR({0})"),
    ("sqrt(double)", "SQRT({0})"),
    ("exp(double)", "EXP({0})"),
    ("ln(double)", "LOG({0})"),
    ("log(double)", "LOG10({0})"),
    ("power(double, double)", "POWER({0}, {1})"),
    ("atan2", "ATN2({0}, {1})"),
    ("plus_months", "DATEADD(month, {1}, {0})"),
    ("plus_days", "DATEADD(day, {1}, {0})"),
    // DATEADD takes only an `int`.
    ("plus_micros", "DATEADD(microsecond, {1} % 60000000, DATEADD(minute, {1} / 60000000, CAST({0} AS datetime2(7))))"),
    ("iso_text", "CONVERT(nvarchar(27), CAST({0} AS datetime2(7)), 121)"),
    ("octet_length(bytea)", "CAST(DATALENGTH({0}) AS int)"),
    ("add(date, integer)", "DATEADD(day, {1}, {0})"),
    ("subtract(date, integer)", "DATEADD(day, -{1}, {0})"),
    ("subtract(date, date)", "DATEDIFF(day, {1}, {0})"),
    ("make_date", "DATEFROMPARTS({0}, {1}, {2})"),
];

pub fn call(function: &Function, args: &[Argument]) -> Option<Sql> {
    let values = written(args);
    let ty = &function.returns;
    let template = match function.name.as_str() {
        _ if function.params.first().is_some_and(Type::is_decimal) => return decimals::call(function, args),
        _ if *ty == Type::Real => return None,
        // Both give an `int` for a `smallint`.
        "abs" | "negate" if *ty == Type::SmallInt => return None,
        "abs" => "ABS({0})",
        _ if function.params.iter().all(Type::is_number)
            && let Some(operation) = arithmetic(function, args) =>
        {
            return Some(if *ty == Type::SmallInt { operation.cast(ty) } else { operation });
        }
        "extract" if function.params[1] != Type::Interval => {
            return Some(Sql::fill(extract_template(args[0].expr.constant_text()?)?, &values).cast("decimal(10,0)"));
        }
        "date_trunc" => match args[0].expr.constant_text()? {
            "year" => "CAST(DATEFROMPARTS(YEAR({1}), 1, 1) AS datetime2(6))",
            "month" => "CAST(DATEFROMPARTS(YEAR({1}), MONTH({1}), 1) AS datetime2(6))",
            "day" => "CAST(CAST({1} AS date) AS datetime2(6))",
            _ => return None,
        },
        _ if let Some(template) = spelling(SPELLINGS, function) => template,
        _ => return strict::common_call(function, &values).or_else(|| text::call(function, args)),
    };
    Some(Sql::fill(template, &values))
}

fn extract_template(field: &str) -> Option<&'static str> {
    Some(match field {
        "year" => "DATEPART(year, {1})",
        "quarter" => "DATEPART(quarter, {1})",
        "month" => "DATEPART(month, {1})",
        "day" => "DATEPART(day, {1})",
        "doy" => "DATEPART(dayofyear, {1})",
        "hour" => "DATEPART(hour, {1})",
        "minute" => "DATEPART(minute, {1})",
        "microsecond" => "(DATEPART(second, {1}) * 1000000 + DATEPART(microsecond, {1}))",
        // The first day of the calendar was a Monday.
        "isodow" => "(DATEDIFF(day, CAST('0001-01-01' AS date), CAST({1} AS date)) % 7 + 1)",
        _ => return None,
    })
}

fn as_text(value: &Argument) -> Option<Sql> {
    let fill = |template| Sql::fill(template, std::slice::from_ref(&value.sql));
    let digits = |scale| Some(decimals::widened(&value.sql, strict::MOST_DIGITS, scale)?.cast("nvarchar(41)"));
    Some(match &value.expr.ty {
        ty if ty.is_text() || *ty == Type::Uuid => value.sql.clone(),
        Type::Other(name) if &**name == "xml" => value.sql.clone(),
        ty if ty.is_integer() => value.sql.cast("nvarchar(20)"),
        Type::Bool => fill("CASE {0} WHEN 1 THEN N'true' WHEN 0 THEN N'false' END"),
        Type::Decimal { .. } if strict::is_trimmed_decimal(value.expr) => {
            match decimals::scale_of(&value.expr.args[0])? {
                0 => digits(0)?,
                scale => text::without_trailing_zeros(digits(scale)?),
            }
        }
        Type::Decimal { scale, .. } => digits((*scale)?)?,
        Type::Date => fill("CONVERT(nvarchar(10), {0}, 23)"),
        Type::Time => text::without_trailing_zeros(fill("CONVERT(nvarchar(16), CAST({0} AS time(7)), 121)")),
        Type::Timestamp => {
            let time = fill("SUBSTRING(CONVERT(nvarchar(27), CAST({0} AS datetime2(7)), 121), 12, 16)");
            Sql::fill(
                "(CONVERT(nvarchar(10), {0}, 23) + N' ' + {1})",
                &[value.sql.clone(), text::without_trailing_zeros(time)],
            )
        }
        _ => return None,
    })
}

pub fn cast(value: &Argument, to: &Type) -> Option<Sql> {
    let from = &value.expr.ty;
    let sql = &value.sql;
    let plain = sql.cast(types::name(to, 0));
    let is_exact = from.is_integer() || from.is_decimal();
    let is_day = |ty: &Type| *ty == Type::Date || ty.is_timestamp();
    let is_checked = strict::is_checked(value.expr);
    Some(match to {
        // A cast would round a text with more places than a decimal of unknown scale has.
        Type::Decimal { precision: None, .. } if is_checked && from.is_text() => {
            let pattern = format!("%.{}%[1-9]%", "[0-9]".repeat(decimals::PLACES.into()));
            let template = "CASE WHEN {2} LIKE {1} THEN N'too many places: ' + {0} ELSE {0} END";
            Sql::fill(template, &[sql.clone(), text::string(&pattern), text::under(value, text::BINARY_COLLATION)])
                .cast(types::name(&Type::DECIMAL, 0))
        }
        Type::Decimal { precision: Some(39..), .. } => return None,
        _ if is_checked && to.is_number() => plain,
        _ if is_checked && from.is_text() && is_day(to) => {
            Sql::fill("CONVERT(datetime2(6), {0}, 121)", std::slice::from_ref(sql)).cast(types::name(to, 0))
        }
        Type::Decimal { precision: None, .. } if from.is_decimal() => {
            (from.scale() <= Some(decimals::PLACES)).then(|| sql.clone())?
        }
        _ if from.unbounded() == *to || from.is_timestamp() && to.is_timestamp() => sql.clone(),
        Type::Text(None) => as_text(value)?,
        Type::Text(Some(length)) => text::cut(&as_text(value)?, *length),
        Type::Char(length) => Sql::call("RTRIM", [text::cut(&as_text(value)?, *length)]),
        Type::Bool if from.is_integer() => plain,
        _ if to.is_integer() && (from.is_integer() || *from == Type::Bool) => plain,
        // A cast to a decimal rounds, and one to an integer cuts.
        _ if to.is_integer() && from.is_decimal() => sql.cast("decimal(38,0)").cast(types::name(to, 0)),
        Type::Decimal { precision: None, .. } if from.is_integer() => sql.cast("decimal(19,0)"),
        Type::Decimal { precision: Some(..=strict::MOST_DIGITS), .. } if is_exact => plain,
        Type::Real | Type::Double if from.is_number() => plain,
        _ if is_day(to) && is_day(from) || *to == Type::Time && from.is_timestamp() => plain,
        _ => return None,
    })
}
