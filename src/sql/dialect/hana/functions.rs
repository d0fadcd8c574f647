//! HANA's casts and functions. Each returns `None` for what HANA cannot compute exactly.

use super::{string, types};
use crate::function::Function;
use crate::sql::Sql;
use crate::sql::dialect::{Argument, arithmetic, spelling, strict, written};
use crate::value::interval::Interval;
use crate::value::{Type, Value};

/// TO_BINARY gives CESU-8, in which a character that LENGTH counts twice takes two bytes more than in UTF-8.
const LENGTH: &str = "(LENGTH({0}) - CAST((LENGTH(TO_BINARY({0})) - LENGTH(STRTOBIN({0}, 'UTF-8'))) / 2 AS INTEGER))";

const SPELLINGS: &[(&str, &str)] = &[
    ("abs", "ABS({0})"),
    ("ceil", "CEIL({0})"),
    ("floor", "FLOOR({0})"),
    ("round(numeric)", "ROUND({0}, 0, ROUND_HALF_UP)"),
    ("trunc(numeric)", "ROUND({0}, 0, ROUND_DOWN)"),
    ("trim_scale", "{0}"),
    ("length(text)", LENGTH),
    ("octet_length(text)", "LENGTH(STRTOBIN({0}, 'UTF-8'))"),
    ("upper", "UPPER({0})"),
    ("lower", "LOWER({0})"),
    ("ltrim(text)", "LTRIM({0})"),
    ("rtrim(text)", "RTRIM({0})"),
    ("btrim(text)", "TRIM({0})"),
    ("sha256_hex", "LOWER(BINTOHEX(HASH_SHA256(STRTOBIN({0}, 'UTF-8'))))"),
    ("add(date, integer)", "ADD_DAYS({0}, {1})"),
    ("subtract(date, integer)", "ADD_DAYS({0}, -{1})"),
    ("subtract(date, date)", "DAYS_BETWEEN({1}, {0})"),
];

pub fn call(function: &Function, args: &[Argument]) -> Option<Sql> {
    let values = written(args);
    let ty = &function.returns;
    let is_plain = |arg: &Argument| arg.expr.constant_text().is_some_and(|text| !text.is_empty() && text.is_ascii());
    let is_constant = |arg: &Argument| matches!(arg.expr.constant(), Some(Value::Int(_)));
    if function.params.iter().all(Type::is_number)
        && let Some(operation) = arithmetic(function, args)
    {
        let operation = match function.name.as_str() {
            _ if *ty == Type::Real => return None,
            // A fixed decimal's quotient may keep only six places. A cast to an integer cuts towards zero.
            "divide" if !ty.is_float() => Sql::fill("(TO_DECIMAL({0}) / {1})", &values),
            // MOD itself gives its first argument for a divisor of zero.
            "mod" if strict::is_at_least(args.get(1), 1) => Sql::call("MOD", values),
            "mod" => Sql::fill("(MOD({0}, {1}) + CAST(0 / {1} AS INTEGER))", &values),
            _ => operation,
        };
        return Some(if ty.is_integer() { operation.cast(types::declaration(ty, 0)) } else { operation });
    }
    let template = match function.name.as_str() {
        "like" => {
            return Some(values[0].test(format!("LIKE {} ESCAPE '!'", string(&strict::like_pattern(&args[1], "")?))));
        }
        "round" if args.len() == 2 && is_constant(&args[1]) => "ROUND({0}, {1}, ROUND_HALF_UP)",
        "trunc" if args.len() == 2 && is_constant(&args[1]) => "ROUND({0}, {1}, ROUND_DOWN)",
        "ltrim" if args.len() == 2 && is_plain(&args[1]) => "LTRIM({0}, {1})",
        "rtrim" if args.len() == 2 && is_plain(&args[1]) => "RTRIM({0}, {1})",
        "btrim" if args.len() == 2 && is_plain(&args[1]) => "LTRIM(RTRIM({0}, {1}), {1})",
        "replace" if strict::is_filled_constant(&args[1]) => "REPLACE({0}, {1}, {2})",
        "extract" if function.params[1] != Type::Interval => {
            return Some(
                Sql::fill(extract_template(args[0].expr.constant_text()?, &function.params[1])?, &values)
                    .cast("DECIMAL(10,0)"),
            );
        }
        "date_trunc" => match args[0].expr.constant_text()? {
            "year" => "TO_TIMESTAMP(TO_NVARCHAR({1}, 'YYYY') || '-01-01', 'YYYY-MM-DD')",
            "month" => "TO_TIMESTAMP(TO_NVARCHAR({1}, 'YYYY-MM') || '-01', 'YYYY-MM-DD')",
            "day" => "CAST(CAST({1} AS DATE) AS TIMESTAMP)",
            _ => return None,
        },
        _ => spelling(SPELLINGS, function)?,
    };
    Some(Sql::fill(template, &values))
}

fn extract_template(field: &str, of: &Type) -> Option<&'static str> {
    Some(match field {
        "hour" => "HOUR({1})",
        "minute" => "MINUTE({1})",
        "microsecond" if of.is_timestamp() => "TO_INTEGER(TO_NVARCHAR({1}, 'SSFF6'))",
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

pub fn shifted(moment: Sql, interval: Interval) -> Sql {
    let steps = [
        ("ADD_MONTHS", i128::from(interval.months)),
        ("ADD_DAYS", interval.days.into()),
        ("ADD_NANO100", i128::from(interval.micros) * 10),
    ];
    let add = |moment, (name, count)| Sql::call(name, [moment, Sql::number(count)]);
    steps.into_iter().filter(|(_, count)| *count != 0).fold(moment.cast("TIMESTAMP"), add)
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
        Type::Timestamp => "RTRIM(RTRIM(TO_NVARCHAR({0}, 'YYYY-MM-DD HH24:MI:SS.FF7'), '0'), '.')".into(),
        _ => return None,
    };
    Some(Sql::fill(&template, std::slice::from_ref(&value.sql)))
}

/// Fails rather than cut text in which LEFT would count some character twice.
fn cut(text: Sql, length: u32) -> Sql {
    let template = format!(
        "CASE WHEN {LENGTH} <= {{1}} THEN {{0}} WHEN LENGTH({{0}}) > {LENGTH} \
         THEN TO_NVARCHAR(TO_INTEGER('cannot cut characters beyond the BMP: ' || {{0}})) ELSE LEFT({{0}}, {{1}}) END"
    );
    Sql::fill(&template, &[text, Sql::number(length)])
}

pub fn cast(value: &Argument, to: &Type) -> Option<Sql> {
    let from = &value.expr.ty;
    let sql = &value.sql;
    let fill = |template| Sql::fill(template, std::slice::from_ref(sql));
    let declared = types::declaration(to, 0);
    let is_day = |ty: &Type| *ty == Type::Date || ty.is_timestamp();
    Some(match to {
        _ if from.unbounded() == *to || from.is_timestamp() && to.is_timestamp() => sql.clone(),
        Type::Text(None) => as_text(value)?,
        Type::Text(Some(length)) => cut(as_text(value)?, *length),
        Type::Char(length) => Sql::call("RTRIM", [cut(as_text(value)?, *length)]),
        Type::Other(name) if name.ends_with("clob") && from.is_text() => Sql::call("TO_NCLOB", [sql]),
        Type::Bool if from.is_integer() => fill("CASE WHEN {0} <> 0 THEN TRUE WHEN {0} = 0 THEN FALSE END"),
        _ if to.is_integer() && *from == Type::Bool => {
            fill("CASE WHEN {0} = TRUE THEN 1 WHEN {0} = FALSE THEN 0 END").cast(declared)
        }
        _ if to.is_integer() && from.is_integer() => sql.cast(declared),
        _ if to.is_integer() && from.is_decimal() => fill("ROUND({0}, 0, ROUND_HALF_UP)").cast(declared),
        Type::Decimal { precision: None, .. } if from.is_decimal() => sql.clone(),
        Type::Decimal { precision: None, .. } if from.is_integer() => sql.cast("DECIMAL(19,0)"),
        Type::Decimal { precision: Some(..=strict::MOST_DIGITS), scale: Some(scale) }
            if from.is_decimal() || from.is_integer() =>
        {
            Sql::fill("ROUND({0}, {1}, ROUND_HALF_UP)", &[sql.clone(), Sql::number(scale)]).cast(declared)
        }
        Type::Double if from.is_number() => sql.cast(declared),
        _ if is_day(to) && is_day(from) => sql.cast(declared),
        _ => return None,
    })
}
