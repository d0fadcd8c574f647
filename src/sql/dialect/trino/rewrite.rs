//! Brings a plan into the shapes that Trino's planner takes, or declines it. Trino would refuse the others only
//! when they run.

use super::Trino;
use crate::plan::rules;
use crate::plan::{Bound, Comparison, Direction, Expr, Field, FrameUnit, JoinKind, Node, Op, Plan, Subquery};
use crate::plan::{WindowFunction, facts};
use crate::sql::{Declined, Dialect, Rendered, emulate};
use crate::value::{Type, Value};

pub fn apply(trino: &Trino, mut plan: Plan) -> Rendered<Plan> {
    if plan.operators().iter().any(|plan| matches!(plan.node, Node::Recursive { .. })) {
        return Err(trino.lacks("recursive queries, as it unrolls them to a fixed depth"));
    }
    if !plan.operators().into_iter().all(has_plain_subqueries) {
        plan = emulate::without_subqueries(plan)?;
    }
    let mut outcome = Ok(());
    rules::for_each_step(&mut plan, &mut |step| {
        step.walk_mut(&mut |plan| {
            without_offset(plan);
            for expr in plan.exprs_mut() {
                expr.walk_mut(&mut |expr| outcome = outcome.clone().and(rewrite_expression(trino, expr)));
            }
        });
    });
    // The steps that emulation shares count too.
    let emulated = emulate::operators(plan, trino)?;
    if rules::shared_steps(&emulated).values().any(|step| facts::may_vary(&step.plan)) {
        return Err(Declined::new("Trino computes a step anew for each use, and this one might give other rows then")
            .hint("load that step into a table first"));
    }
    outcome.map(|()| emulated)
}

/// Whether Trino turns each subquery of this operator into a join by itself.
fn has_plain_subqueries(plan: &Plan) -> bool {
    let may_hold_one =
        matches!(plan.node, Node::Filter { .. } | Node::Project { .. } | Node::Join { kind: JoinKind::Inner, .. });
    let is_odd = |expr: &Expr| {
        let Op::Subquery(kind, rows) = &expr.op else { return false };
        let is_plain = match kind {
            Subquery::Any(comparison) => {
                *comparison == Comparison::Equal
                    && matches!(&expr.args[..], [only] if !only.ty.is_float())
                    && rows.outer_columns().is_empty()
            }
            _ if rows.outer_columns().is_empty() => true,
            _ if matches!(plan.node, Node::Join { .. }) => false,
            Subquery::Exists => is_filtered_by_outer(rows),
            Subquery::Scalar => is_total_by_outer(rows),
        };
        !(may_hold_one && is_plain)
    };
    !plan.exprs().into_iter().any(|expr| expr.any(&is_odd))
}

fn reads_only_input(plan: &Plan, input: &Plan) -> bool {
    plan.exprs().into_iter().all(|expr| expr.columns().is_subset(&input.ids()) && !expr.has_subquery())
}

fn is_filtered_by_outer(plan: &Plan) -> bool {
    match &plan.node {
        Node::Project { input, .. } => reads_only_input(plan, input) && is_filtered_by_outer(input),
        Node::Filter { input, predicate } => !predicate.has_subquery() && input.outer_columns().is_empty(),
        _ => false,
    }
}

fn is_total_by_outer(plan: &Plan) -> bool {
    match &plan.node {
        Node::Project { input, .. } => reads_only_input(plan, input) && is_total_by_outer(input),
        Node::Aggregate { input, groups, sets: None, calls } if groups.is_empty() => {
            let is_plain =
                |call: &Expr| matches!(&call.op, Op::Aggregate { distinct: false, order, .. } if order.is_empty());
            calls.iter().all(is_plain) && reads_only_input(plan, input) && is_filtered_by_outer(input)
        }
        _ => false,
    }
}

/// Trino wants OFFSET before LIMIT, and a limit of 31 bits, so such rows are picked by their number.
fn without_offset(plan: &mut Plan) {
    let Node::Sort { input, keys, directions, limit, offset } = &mut plan.node else { return };
    if *offset == 0 && limit.is_none_or(|limit| limit <= i32::MAX as u64) {
        return;
    }
    let number = Field::new("position", Type::BigInt);
    let order = std::mem::take(keys).into_iter().zip(directions.iter().copied()).collect();
    let bound =
        |comparison, at: u64| number.expr().compare(comparison, Expr::bigint(at.try_into().unwrap_or(i64::MAX)));
    let last = limit.map(|limit| bound(Comparison::LessOrEqual, limit.saturating_add(*offset)));
    let picked = input
        .take()
        .window(vec![(number.clone(), Expr::row_number(vec![], order))])
        .filter(last.into_iter().chain([bound(Comparison::Greater, *offset)]));
    *plan = picked.sort(vec![(number.expr(), Direction::default())], None, 0).select(&plan.fields);
}

fn rewrite_expression(trino: &Trino, expr: &mut Expr) -> Rendered<()> {
    match &mut expr.op {
        // A list would not find NaN.
        Op::InList if expr.args[0].ty.is_float() => {
            let is_equal = |other: &Expr| expr.args[0].clone().compare(Comparison::Equal, other.clone());
            *expr = Expr::or(expr.args[1..].iter().map(is_equal));
        }
        Op::Window(window) => {
            let (own, _, keys) = window.split(&expr.args);
            let is_ordered = keys.iter().any(|key| key.constant().is_none());
            if let WindowFunction::Named(name @ ("lag" | "lead")) = window.function {
                window.frame = None;
                if !is_ordered || own.get(1).is_some_and(|offset| !matches!(offset.constant(), Some(Value::Int(_)))) {
                    return Err(trino.lacks(&format!("{name} without an order, or with an offset that varies")));
                }
            }
            let counts_peers = window.frame.as_ref().is_some_and(|frame| {
                frame.unit != FrameUnit::Rows && frame.bounds != [Bound::Preceding(None), Bound::Following(None)]
            });
            if counts_peers && !is_ordered {
                return Err(trino.lacks("RANGE and GROUPS frames without an order"));
            }
        }
        _ => {}
    }
    Ok(())
}
