//! Formulas for the functions and casts that HANA, Oracle and SQL Server lack, or have with other edges.
//!
//! Each is SQL over a few functions that all three spell exactly, and over the helpers of `function::helpers`. Where
//! an edge cannot be computed, the formula fails the statement. It never gives another value.

mod casts;
mod date_formats;
mod dates;
mod numbers;
mod text;

use itertools::Itertools;

use crate::error::Result;
use crate::function::number_spelling::NumberSpelling;
use crate::function::{Function, quote};
use crate::plan::{Expr, Op, bind};
use crate::sql::Sql;
use crate::sql::dialect::{Argument, Dialect, strict};
use crate::value::{Owned, Value, cast};

/// Returns `None` where the dialect writes the expression as it is, or declines it.
pub fn expression(expr: &Expr, dialect: &dyn Dialect) -> Result<Option<Expr>> {
    let function = match expr.op {
        Op::Call(function) => Some(function),
        Op::Cast { .. } => None,
        _ => return Ok(None),
    };
    if !dialect.grammar().takes_formulas {
        return function.map_or(Ok(None), |function| without_helper(function, &expr.args));
    }
    if let Some(simpler) = with_constants_computed(expr) {
        return Ok(Some(simpler));
    }
    let formula = match function {
        Some(function) if is_spelled(function, &expr.args, dialect) => None,
        Some(function) => of_call(function, &expr.args, dialect),
        None => casts::formula(&expr.args[0], &expr.ty).map(|sql| Formula::over(sql, &expr.args)),
    };
    let Some(Formula { sql, args }) = formula else { return Ok(None) };
    let bound = bind::formula(sql, args)?;
    Ok(Some(if bound.ty.unbounded() == expr.ty.unbounded() { bound } else { bound.cast(expr.ty.unbounded()) }))
}

/// Returns the formula for one call, if there is one, to a dialect that does not take them all.
pub fn formula_for(function: &Function, args: &[Expr], dialect: &dyn Dialect) -> Result<Option<Expr>> {
    of_call(function, args, dialect).map(|Formula { sql, args }| bind::formula(sql, args)).transpose()
}

struct Formula {
    sql: String,
    args: Vec<Expr>,
}

impl Formula {
    fn over(sql: String, args: &[Expr]) -> Formula {
        Formula { sql, args: args.to_vec() }
    }
}

fn of_call(function: &Function, args: &[Expr], dialect: &dyn Dialect) -> Option<Formula> {
    let sql = || {
        text::formula(function, args, dialect)
            .or_else(|| numbers::formula(function, args))
            .or_else(|| dates::formula(function, args))
            .or_else(|| date_formats::formula(function, args))
    };
    // Whole seconds need not pass through a float.
    let is_clock = matches!(function.name.as_str(), "make_time" | "make_timestamp");
    let given = |arg: &Expr| {
        Some(arg.without_implicit_casts()).filter(|bare| is_clock && bare.ty.is_integer()).unwrap_or(arg).clone()
    };
    dates::with_interval(function, args)
        .or_else(|| Some(Formula { sql: sql()?, args: args.iter().map(given).collect() }))
}

fn is_spelled(function: &Function, args: &[Expr], dialect: &dyn Dialect) -> bool {
    let args = args.iter().map(|expr| Argument { expr, sql: Sql::atom("x") }).collect_vec();
    dialect.call(function, &args).is_ok()
}

/// Every other database has the public functions whole, and so needs none of the helpers.
fn without_helper(function: &Function, args: &[Expr]) -> Result<Option<Expr>> {
    Ok(Some(match function.name.as_str() {
        "checked" => args[0].clone(),
        "slice" => Expr::call("substr", args.to_vec())?,
        "is_number" => {
            let pattern = NumberSpelling::read(args[1].constant_text().unwrap_or(""))?.pattern();
            Expr::call("regexp_like", vec![args[0].clone(), Expr::text(pattern), Expr::text("")])?
        }
        _ => return Ok(None),
    }))
}

/// Computes a call of constants here, or else those of its arguments that are made of constants.
fn with_constants_computed(expr: &Expr) -> Option<Expr> {
    let as_literal = |expr: &Expr| Some(Expr::literal(value_of(expr)?, expr.ty.clone()));
    let is_computable = |arg: &Expr| arg.constant().is_none() && value_of(arg).is_some();
    as_literal(expr).or_else(|| {
        let args = || expr.args.iter().map(|arg| as_literal(arg).unwrap_or_else(|| arg.clone())).collect();
        expr.args.iter().any(is_computable).then(|| Expr::new(expr.op.clone(), args(), expr.ty.clone()))
    })
}

fn value_of(expr: &Expr) -> Option<Owned> {
    // The last argument is asked first, since a long chain of operators nests in its first.
    let args = || {
        expr.args
            .iter()
            .rev()
            .map(value_of)
            .collect::<Option<Vec<_>>>()
            .map(|args| args.into_iter().rev().collect_vec())
    };
    match &expr.op {
        Op::Literal(value) => Some(value.clone()),
        Op::Call(function) => function.call(&args()?).ok(),
        Op::Cast { .. } => cast::cast(&args()?[0], &expr.args[0].ty, &expr.ty).ok(),
        Op::NullIf if expr.ty.is_integer() => {
            let (value, other) = args()?.into_iter().collect_tuple()?;
            Some(if value == other { Value::Null } else { value })
        }
        _ => None,
    }
}

fn constant_number(expr: &Expr) -> Option<i64> {
    expr.constant()?.int().ok()
}

/// Writes the text `value` for a cast. Unless `is_fine` holds, the cast gets a message with `a`, and fails on that.
fn guarded(is_fine: &str, value: &str, message: &str) -> String {
    format!("checked(case when {is_fine} then {value} else {} || a end)", quote(&format!("{message}: ")))
}

/// Writes the integer 0, which fails with the message where `is_wrong` holds.
fn zero_unless(is_wrong: &str, message: &str) -> String {
    format!("cast(checked(case when {is_wrong} then {} else '0' end) as integer)", quote(message))
}

fn is_checked(args: &[Expr]) -> bool {
    args.iter().any(strict::is_checked)
}
