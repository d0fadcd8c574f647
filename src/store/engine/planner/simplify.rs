//! Rewrites an expression in the few operators that the engine computes, and computes its constant parts.

use itertools::Itertools;

use crate::error::Result;
use crate::plan::{Comparison, Expr, Op};
use crate::sql::dialect::local;
use crate::store::engine::expr;
use crate::value::{Type, Value, cast, time};

/// Names for the arguments of an emulated operator count down from here, far from the binder's own.
const FIRST_NAME: u32 = u32::MAX - 1;

pub fn simplify(mut expr: Expr) -> Result<Expr> {
    if matches!(expr.op, Op::NullIf | Op::Greatest | Op::Least) && expr.args.iter().any(|arg| !arg.args.is_empty()) {
        return simplify(with_named_arguments(expr));
    }
    if expr.op != Op::Compare(Comparison::Same)
        && let Some(emulated) = local::emulated(&expr)?
    {
        return simplify(emulated);
    }
    expr.args = std::mem::take(&mut expr.args).into_iter().map(simplify).try_collect()?;
    let is_scalar = !matches!(expr.op, Op::Aggregate { .. } | Op::Window(_));
    let is_constant = is_scalar && !expr.args.is_empty() && expr.args.iter().all(|arg| arg.constant().is_some());
    Ok(match expr.op {
        Op::Now(now) => Expr::literal(now, expr.ty),
        // One that fails stays, since it may be that no row reaches it.
        _ if is_constant && let Ok(value) = expr::constant(&expr) => Expr::literal(value, expr.ty),
        Op::Cast { .. } if expr.args[0].column().is_some() && cast::is_free(&expr.args[0].ty, &expr.ty) => {
            Expr { ty: expr.ty, ..expr.args.remove(0) }
        }
        Op::Compare(comparison) => compared(comparison, expr.args[0].take(), expr.args[1].take()),
        _ => expr,
    })
}

/// The emulation repeats the arguments, which would multiply them where calls nest.
fn with_named_arguments(mut call: Expr) -> Expr {
    let name = |position: usize| FIRST_NAME - position as u32;
    let name_it = |(position, arg): (usize, &mut Expr)| {
        let named = Expr::new(Op::Named(name(position)), vec![], arg.ty.clone());
        (position, std::mem::replace(arg, named))
    };
    let values = call.args.iter_mut().enumerate().filter(|(_, arg)| !arg.args.is_empty()).map(name_it).collect_vec();
    values.into_iter().rfold(call, |body, (position, value)| {
        let ty = body.ty.clone();
        Expr::new(Op::Let(name(position)), vec![value, body], ty)
    })
}

/// Puts a constant on the right and leaves a date bare, so that a column's statistics can answer the comparison.
fn compared(comparison: Comparison, mut left: Expr, right: Expr) -> Expr {
    if left.constant().is_some() && right.constant().is_none() {
        let mirrored = match comparison {
            Comparison::Less => Comparison::Greater,
            Comparison::LessOrEqual => Comparison::GreaterOrEqual,
            Comparison::Greater => Comparison::Less,
            Comparison::GreaterOrEqual => Comparison::LessOrEqual,
            symmetric => symmetric,
        };
        return compared(mirrored, right, left);
    }
    let is_midnight = matches!(left.op, Op::Cast { .. }) && left.ty.is_timestamp() && left.args[0].ty == Type::Date;
    match right.constant() {
        Some(Value::Int(moment)) if is_midnight && moment % time::DAY == 0 => {
            left.args.remove(0).compare(comparison, Expr::literal(moment / time::DAY, Type::Date))
        }
        _ => left.compare(comparison, right),
    }
}
