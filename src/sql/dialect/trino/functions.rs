//! Functions on numbers and text.

use itertools::Itertools;

use super::casts::ROUND_FLOAT;
use super::{MOST_DIGITS, OPEN_PLACES, fill, fill_one, string, type_name};
use crate::function::{Function, regexp};
use crate::plan::{Aggregate, Expr, Op, WindowFunction};
use crate::sql::Sql;
use crate::sql::dialect::{Argument, arithmetic, spelling, strict, written};
use crate::sql::fragment::Binding;
use crate::value::{Type, Value, decimal, text};

/// Functions of floats, which give NaN or infinity where PostgreSQL fails.
const PARTIAL: &[(&str, &str)] = &[
    ("sqrt", "sqrt({0})"),
    ("exp", "exp({0})"),
    ("ln", "ln({0})"),
    ("log", "log10({0})"),
    ("power(double, double)", "power({0}, {1})"),
    ("asin", "asin({0})"),
    ("acos", "acos({0})"),
];

const SPELLINGS: &[(&str, &str)] = &[
    ("abs", "abs({0})"),
    ("ceil", "ceiling({0})"),
    ("floor", "floor({0})"),
    ("round(double)", ROUND_FLOAT),
    ("round(numeric)", "round({0})"),
    ("trunc(double)", "truncate({0})"),
    ("trunc(numeric)", "truncate({0})"),
    ("trim_scale", "{0}"),
    ("sin", "sin({0})"),
    ("cos", "cos({0})"),
    ("tan", "tan({0})"),
    ("atan", "atan({0})"),
    ("atan2", "atan2({0}, {1})"),
    ("degrees", "degrees({0})"),
    ("radians", "radians({0})"),
    ("length", "CAST(length({0}) AS integer)"),
    ("octet_length(text)", "CAST(length(to_utf8({0})) AS integer)"),
    ("octet_length(bytea)", "CAST(length({0}) AS integer)"),
    ("strpos", "CAST(strpos({0}, {1}) AS integer)"),
    ("upper", "upper({0})"),
    ("lower", "lower({0})"),
    ("initcap", r"regexp_replace(lower({0}), '([\p{L}\p{N}])([\p{L}\p{N}]*)', word -> upper(word[1]) || word[2])"),
    ("replace", "IF({1} = '' AND {2} IS NOT NULL, {0}, replace({0}, {1}, {2}))"),
    ("translate", "translate({0}, {1}, {2})"),
    ("reverse", "reverse({0})"),
    ("repeat", "IF({0} = '' AND {1} IS NOT NULL, '', rpad('', length({0}) * greatest({1}, 0), {0}))"),
    ("ltrim(text)", "ltrim({0}, ' ')"),
    ("rtrim(text)", "rtrim({0}, ' ')"),
    ("btrim(text)", "trim(BOTH ' ' FROM {0})"),
    ("ltrim", "ltrim({0}, {1})"),
    ("rtrim", "rtrim({0}, {1})"),
    ("btrim", "trim(BOTH {1} FROM {0})"),
    ("substr(text, integer)", "substr({0}, greatest({1}, 1))"),
    (
        "substr",
        "IF({2} < 0 AND {0} IS NOT NULL AND {1} IS NOT NULL, fail('negative substring length not allowed'), \
         substr({0}, greatest({1}, 1), CAST({2} AS bigint) + least({1}, 1) - 1))",
    ),
    ("left", "substr({0}, 1, IF({1} < 0, length({0}) + {1}, {1}))"),
    ("right", "substr({0}, IF({1} < 0, BIGINT '1' - {1}, greatest(length({0}) - {1} + 1, 1)))"),
    ("lpad", "IF({2} = '', substr({0}, 1, {1}), lpad({0}, greatest({1}, 0), {2}))"),
    ("rpad", "IF({2} = '', substr({0}, 1, {1}), rpad({0}, greatest({1}, 0), {2}))"),
    ("ascii", "IF({0} = '', 0, codepoint(CAST(substr({0}, 1, 1) AS varchar(1))))"),
    ("chr", "IF({0} = 0, fail('chr: 0 is not a character'), chr({0}))"),
    ("md5", "lower(to_hex(md5(to_utf8({0}))))"),
    ("sha256_hex", "lower(to_hex(sha256(to_utf8({0}))))"),
    ("hex", "lower(to_hex({0}))"),
    ("one_row", "IF({0} > 1, fail('more than one row returned by a subquery used as an expression'), TRUE)"),
    (
        "split_part",
        "CASE WHEN {0} IS NULL OR {1} IS NULL OR {2} IS NULL THEN NULL \
         WHEN {2} = 0 THEN fail('split_part: field position must not be zero') \
         WHEN {1} = '' THEN IF(abs({2}) = 1, {0}, '') ELSE coalesce(element_at(split({0}, {1}), {2}), '') END",
    ),
];

pub fn call(function: &Function, args: &[Argument]) -> Option<Sql> {
    let values = written(args);
    let name = function.name.as_str();
    let ty = &function.returns;
    if let Some(operation) = arithmetic(function, args) {
        return function.params.iter().all(Type::is_number).then(|| operator(function, args, operation))?;
    }
    let constant = |position: usize| args.get(position)?.expr.constant_text();
    let at_least = |position: usize, least| strict::is_at_least(args.get(position), least);
    Some(match name {
        _ if let Some(template) = spelling(PARTIAL, function) => {
            let as_float = |value: &Sql| if ty.is_decimal() { value.cast("double") } else { value.clone() };
            let result = failing_unless_finite(
                template,
                &format!("{name} is out of range"),
                &values.iter().map(as_float).collect_vec(),
            );
            if ty.is_decimal() { result.cast(type_name(ty)) } else { result }
        }
        "power" => {
            let exponent = constant(1)?.parse::<u16>().ok().filter(|exponent| (1..=4).contains(exponent))?;
            (most_places(args[0].expr)? * exponent <= OPEN_PLACES).then_some(())?;
            fill_one(&format!("({})", vec!["{0}"; exponent.into()].join(" * ")), &values[0])
        }
        "round" | "trunc" if args.len() == 2 => {
            let rounded = Sql::call(if name == "round" { "round" } else { "truncate" }, values);
            // The result would keep its argument's places.
            match args[1].expr.constant() {
                Some(Value::Int(places)) if *places <= OPEN_PLACES.into() => {
                    rounded.cast(format!("decimal({MOST_DIGITS},{})", places.max(&0)))
                }
                _ => rounded,
            }
        }
        "substr" if at_least(1, 1) && at_least(2, 0) => Sql::call("substr", values),
        "left" if at_least(1, 0) => fill("substr({0}, 1, {1})", &values),
        "like" if constant(1).is_some_and(|pattern| !pattern.contains('\\')) => {
            values[0].infix("LIKE", &values[1], Binding::Comparison)
        }
        // Trino takes an escape only before `%`, `_` and itself.
        "like" => fill(r"({0} LIKE regexp_replace({1}, '(\\[%_\\])|\\([^%_\\])', '$1$2') ESCAPE '\')", &values),
        "regexp_like" => Sql::call(name, [values[0].clone(), string(&pattern(constant(1)?, constant(2)?)?.0)]),
        "regexp_substr" | "substring" => {
            let (whole, portable) = pattern(constant(1)?, "").filter(|(_, portable)| !portable.has_choice)?;
            let group = Sql::number(u8::from(name == "substring" && portable.has_groups));
            Sql::call("regexp_extract", [values[0].clone(), string(&whole), group])
        }
        "regexp_replace" => regexp_replace(&values[0], constant(1)?, constant(2)?, constant(3)?)?,
        _ => fill(spelling(SPELLINGS, function)?, &values),
    })
}

/// Fails where finite arguments give a result that is not.
fn failing_unless_finite(template: &str, message: &str, values: &[Sql]) -> Sql {
    let are_finite = (0..values.len()).map(|position| format!("is_finite({{{position}}})")).join(" AND ");
    fill(&format!("IF({are_finite} AND NOT is_finite({template}), fail('{message}'), {template})"), values)
}

/// Trino's integers and decimals fail on overflow by themselves.
fn operator(function: &Function, args: &[Argument], plain: Sql) -> Option<Sql> {
    let values = written(args);
    let ty = &function.returns;
    Some(match function.name.as_str() {
        "add" if ty.is_float() => failing_unless_finite("{0} + {1}", "value out of range: overflow", &values),
        "subtract" if ty.is_float() => failing_unless_finite("{0} - {1}", "value out of range: overflow", &values),
        "multiply" if ty.is_float() => failing_unless_finite("{0} * {1}", "value out of range: overflow", &values),
        "divide" if ty.is_float() => failing_unless_finite("{0} / {1}", "division by zero, or overflow", &values),
        // A quotient has only as many places as its arguments.
        "divide" if ty.is_decimal() => {
            let zero = Sql::atom(format!("DECIMAL '0.{}'", "0".repeat(OPEN_PLACES.into())));
            values[0].infix("+", &zero, Binding::Sum).infix("/", &values[1], Binding::Product)
        }
        // The product's places would leave too few digits before the point, or a large factor would move a
        // quotient's missing places among the fifteen that must agree.
        "multiply" if ty.is_decimal() => {
            let places: u16 = args.iter().map(|arg| most_places(arg.expr).unwrap_or(OPEN_PLACES)).sum();
            let is_quotient = |part: &Expr| matches!(&part.op, Op::Call(function) if function.name == "divide");
            let is_small = |factor: &Expr| {
                let digits = factor.constant().and_then(|value| text::format(value, &factor.ty).ok());
                digits.is_some_and(|digits| digits.parse().is_ok_and(|number: f64| number.abs() <= 1000.0))
            };
            let magnifies = |[one, other]: [usize; 2]| args[one].expr.any(&is_quotient) && !is_small(args[other].expr);
            (places <= OPEN_PLACES + 8 && ![[0, 1], [1, 0]].into_iter().any(magnifies)).then_some(plain)?
        }
        _ => plain,
    })
}

/// The places that Trino gives a decimal, where the expression shows them.
fn most_places(expr: &Expr) -> Option<u16> {
    let widest = |args: &[Expr]| {
        args.iter().filter(|arg| arg.ty.is_number()).try_fold(0, |most, arg| Some(most_places(arg)?.max(most)))
    };
    match &expr.op {
        _ if expr.ty.scale().is_some() => expr.ty.scale(),
        Op::Literal(value) => Some(value.text().map_or(OPEN_PLACES, |text| decimal::split(text).2.len() as u16)),
        Op::Cast { .. } => most_places(&expr.args[0]),
        Op::Case | Op::Coalesce | Op::NullIf | Op::Aggregate { function: Aggregate::Sum, .. } => widest(&expr.args),
        Op::Window(window) if window.function == WindowFunction::Aggregate(Aggregate::Sum) => widest(&expr.args[..1]),
        Op::Call(function) => match function.name.as_str() {
            "add" | "subtract" | "negate" | "abs" => widest(&expr.args),
            "multiply" => expr.args.iter().map(most_places).sum(),
            _ => None,
        },
        _ => None,
    }
}

fn pattern(pattern: &str, flags: &str) -> Option<(String, regexp::Portable)> {
    let portable = regexp::portable(pattern).filter(|_| flags.chars().all(|flag| "gi".contains(flag)))?;
    Some((format!("(?s{}){}", if flags.contains('i') { "i" } else { "" }, portable.text), portable))
}

/// Declines what Trino matches in another way: a choice, where it takes the first that fits, and an empty match.
fn regexp_replace(text: &Sql, written: &str, replacement: &str, flags: &str) -> Option<Sql> {
    let (whole, portable) = pattern(written, flags).filter(|(_, portable)| !portable.has_choice)?;
    regex::Regex::new(&portable.text).ok().filter(|compiled| !compiled.is_match("") && !replacement.contains('\\'))?;
    let replacement = replacement.replace('$', r"\$");
    let (whole, replacement) = match flags.contains('g') {
        true => (whole, replacement),
        false => (format!(r"(?s)\A(?<before>.*?)(?:{whole})"), format!("${{before}}{replacement}")),
    };
    Some(Sql::call("regexp_replace", [text.clone(), string(&whole), string(&replacement)]))
}
