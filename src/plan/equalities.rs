//! The equalities by which one plan's rows find another's, and the expressions that are safe to compute early.

use std::collections::HashMap;

use super::{Comparison, Expr, Field, Op, Plan, facts};
use crate::value::Type;

/// Lists the parts of `condition` that equate an expression over `one` with an expression over `other`, in that order.
pub fn between(condition: &Expr, one: &Plan, other: &Plan) -> Vec<(Expr, Expr)> {
    let pair = |part: Expr| {
        let (Op::Compare(Comparison::Equal), [first, second]) = (&part.op, &part.args[..]) else { return None };
        let mut orders = [(first, second), (second, first)].into_iter();
        let (own, others) = orders.find(|(own, others)| reads_only(own, one) && reads_only(others, other))?;
        Some((own.clone(), others.clone()))
    };
    condition.clone().conjuncts().into_iter().filter_map(pair).collect()
}

/// Whether the expression reads some of the plan's columns, and nothing else.
pub fn reads_only(expr: &Expr, plan: &Plan) -> bool {
    let columns = expr.columns();
    !columns.is_empty() && !expr.has_subquery() && columns.iter().all(|id| plan.position(*id).is_some())
}

/// Puts each of `meanings` in place of its field.
pub fn restated(expr: &Expr, fields: &[Field], meanings: &[Expr]) -> Expr {
    let read = expr.columns();
    let pairs = fields.iter().zip(meanings).filter(|(field, _)| read.contains(&field.id));
    let mut restated = expr.clone();
    restated.substitute(&pairs.map(|(field, meaning)| (field.id, meaning.clone())).collect::<HashMap<_, _>>());
    restated
}

/// Whether the expression could fail on a row that a filter or a join was meant to keep from it.
pub fn may_fail(expr: &Expr) -> bool {
    let has_constant_options = |call: &Expr| call.args.iter().filter(|arg| arg.constant().is_none()).count() == 1;
    let is_safe = |part: &Expr| match &part.op {
        Op::Cast { .. } => {
            let from = &part.args[0].ty;
            (from.is_timestamp() || *from == Type::Date) && (part.ty.is_timestamp() || part.ty == Type::Date)
                || from.is_integer() && part.ty.unbounded() == Type::DECIMAL && part.ty.whole_digits().is_none()
        }
        Op::Call(function) => {
            ["date_trunc", "substr", "lpad", "rpad"].contains(&function.name.as_str())
                && has_constant_options(part)
                && part.args.iter().all(|arg| arg.constant().is_some() || !arg.ty.is_number())
        }
        _ => false,
    };
    expr.any(&|part| facts::can_fail(part) && !is_safe(part))
}

/// Strips the casts that leave every value as it is.
pub fn without_widening(expr: &Expr) -> &Expr {
    let (Op::Cast { .. }, [inner]) = (&expr.op, &expr.args[..]) else { return expr };
    let widens_integer = inner.ty.is_integer() && expr.ty.is_integer() && expr.ty.holds(&inner.ty);
    if widens_integer || inner.ty.is_text() && expr.ty == Type::TEXT { without_widening(inner) } else { expr }
}

/// Lists the columns of `input` by which every one of a window operator's `calls` is partitioned.
pub fn partition_columns(input: &Plan, calls: &[Expr]) -> Vec<Field> {
    let is_partitioned_by = |call: &Expr, field: &Field| match &call.op {
        Op::Window(window) => window.split(&call.args).1.iter().any(|key| key.column() == Some(field.id)),
        _ => false,
    };
    input.fields.iter().filter(|field| calls.iter().all(|call| is_partitioned_by(call, field))).cloned().collect()
}
