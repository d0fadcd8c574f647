//! Functions on integers and floats. DuckDB's integers fail on overflow, but give NULL for a division by zero, and its
//! floats never fail.

use itertools::Itertools;

use super::fill;
use crate::function::Function;
use crate::plan::Expr;
use crate::sql::Sql;
use crate::sql::dialect::{Argument, arithmetic, spelling, written};
use crate::sql::fragment::Binding;
use crate::value::{Type, Value};

const BY_ZERO: &str = "WHEN {1} = 0 AND {0} IS NOT NULL THEN error('division by zero')";

/// These fail by themselves wherever PostgreSQL's do.
const SPELLINGS: &[(&str, &str)] = &[
    ("abs", "abs({0})"),
    ("ceil", "ceil({0})"),
    ("floor", "floor({0})"),
    ("trunc", "trunc({0})"),
    ("round", "round_even({0}, 0)"),
    ("sqrt", "sqrt({0})"),
    ("ln", "ln({0})"),
    ("log", "log10({0})"),
    ("sin", "sin({0})"),
    ("cos", "cos({0})"),
    ("tan", "tan({0})"),
    ("asin", "asin({0})"),
    ("acos", "acos({0})"),
    ("atan", "atan({0})"),
    ("atan2", "atan2({0}, {1})"),
    (
        "one_row",
        "CASE WHEN {0} > 1 THEN error('more than one row returned by a subquery used as an expression') ELSE TRUE END",
    ),
];

const RADIANS_PER_DEGREE: &str = "CAST('0.017453292519943295' AS DOUBLE)";

pub fn call(function: &Function, args: &[Argument]) -> Option<Sql> {
    function.params.iter().all(|ty| ty.is_integer() || ty.is_float()).then_some(())?;
    let values = written(args);
    let is_float = function.returns.is_float();
    let is_plain_divisor = |divisor: &Expr| matches!(divisor.without_implicit_casts().constant(), Some(Value::Int(number)) if ![0, -1].contains(number));
    Some(match function.name.as_str() {
        "add" if is_float => in_range("{0} + {1}", "", &values),
        "subtract" if is_float => in_range("{0} - {1}", "", &values),
        "multiply" if is_float => in_range("{0} * {1}", &underflow("{0} * {1}", 2), &values),
        "divide" if is_float => {
            let by_zero = "WHEN {1} = 0 AND NOT isnan({0}) THEN error('division by zero') ";
            in_range("{0} / {1}", &format!("{by_zero}{}", underflow("{0} / {1}", 2)), &values)
        }
        "exp" => in_range("exp({0})", &underflow("exp({0})", 1), &values),
        "power" => {
            let undefined = "WHEN {0} = 0 AND {1} < 0 OR isnan(power({0}, {1})) AND NOT isnan({0}) AND NOT isnan({1}) \
                THEN error('power is not defined for these numbers') ";
            in_range("power({0}, {1})", &format!("{undefined}{}", underflow("power({0}, {1})", 2)), &values)
        }
        "degrees" => in_range(&format!("{{0}} / {RADIANS_PER_DEGREE}"), "", &values),
        "radians" => values[0].infix("*", &Sql::atom(RADIANS_PER_DEGREE), Binding::Product),
        "divide" if is_plain_divisor(args[1].expr) => values[0].infix("//", &values[1], Binding::Product),
        "divide" => fill(&format!("CASE {BY_ZERO} ELSE {{0}} // {{1}} END"), &values),
        // The smallest integer's remainder by -1 would overflow.
        "mod" if !is_plain_divisor(args[1].expr) => {
            fill(&format!("CASE {BY_ZERO} WHEN {{1}} = -1 THEN {{0}} - {{0}} ELSE {{0}} % {{1}} END"), &values)
        }
        _ if let Some(operation) = arithmetic(function, args) => operation,
        _ if function.returns.is_number() || function.returns == Type::Bool => {
            fill(spelling(SPELLINGS, function)?, &values)
        }
        _ => return None,
    })
}

fn are_finite(count: usize) -> String {
    (0..count).map(|position| format!("isfinite({{{position}}})")).join(" AND ")
}

/// Writes the branch that fails where the result is zero only because it is too small for a float.
fn underflow(result: &str, count: usize) -> String {
    let are_not_zero = (0..count).map(|position| format!("{{{position}}} <> 0")).join(" AND ");
    format!(
        "WHEN {result} = 0 AND {are_not_zero} AND {} THEN error('value out of range: underflow') ",
        are_finite(count)
    )
}

/// Fails in the `other` branches, and where finite arguments give an infinite result.
fn in_range(result: &str, other: &str, values: &[Sql]) -> Sql {
    let overflow =
        format!("WHEN isinf({result}) AND {} THEN error('value out of range: overflow')", are_finite(values.len()));
    fill(&format!("CASE {other}{overflow} ELSE {result} END"), values)
}
