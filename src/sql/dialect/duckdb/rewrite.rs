//! Brings a plan into the shapes that DuckDB takes, or declines it.

use super::Duckdb;
use crate::plan::rules::{self, decorrelate_subqueries::is_lateral};
use crate::plan::{Aggregate, Comparison, Expr, Field, JoinKind, Node, Op, Plan, Subquery};
use crate::sql::dialect::strict;
use crate::sql::{Dialect, Rendered, emulate};
use crate::value::Type;

/// A whole power up to this one is written as a product, and so is exact.
const HIGHEST_EXACT_POWER: usize = 4;

pub fn apply(duckdb: &Duckdb, mut plan: Plan) -> Rendered<Plan> {
    let is_correlated = |plan: &&Plan| matches!(plan.node, Node::Recursive { .. }) && !plan.outer_columns().is_empty();
    if plan.operators().iter().any(is_correlated) {
        plan = emulate::without_subqueries(plan)?;
    }
    // The operators come first, since their emulation may add decimals.
    let mut plan = emulate::operators(plan, duckdb)?;
    let mut outcome = Ok(());
    rules::for_each_step(&mut plan, &mut |step| {
        step.walk_mut(&mut |plan| {
            move_lateral_condition(plan);
            if is_outer_join_on_subquery(plan) {
                outcome = Err(duckdb.lacks("a subquery in the condition of an outer join"));
            }
            for expr in plan.exprs_mut() {
                expr.walk_mut(&mut |expr| {
                    if outcome.is_ok() {
                        outcome = rewrite_expression(duckdb, expr);
                    }
                });
            }
        });
    });
    outcome.map(|()| plan)
}

/// A LEFT JOIN LATERAL takes only simple conditions, so the condition filters the right side instead.
fn move_lateral_condition(plan: &mut Plan) {
    if is_lateral(plan)
        && let Node::Join { kind: JoinKind::Left, right, on, .. } = &mut plan.node
    {
        **right = right.take().filter([std::mem::replace(on, Expr::bool(true))]);
    }
}

fn is_outer_join_on_subquery(plan: &Plan) -> bool {
    matches!(&plan.node, Node::Join { kind: JoinKind::Left | JoinKind::Full, on, .. } if on.has_subquery())
}

fn rewrite_expression(duckdb: &Duckdb, expr: &mut Expr) -> Rendered<()> {
    match &expr.op {
        Op::Greatest | Op::Least | Op::NullIf if expr.ty == Type::Interval => {
            return Err(duckdb.lacks("picking among intervals"));
        }
        // NULLIF keeps the type of its first argument, where DuckDB's takes that of both.
        Op::NullIf if expr.args[0].ty != expr.args[1].ty => {
            let is_equal = expr.args[0].clone().compare(Comparison::Equal, expr.args[1].clone());
            *expr = Expr::case([(is_equal, Expr::null(expr.ty.clone()))], expr.args[0].clone());
        }
        Op::Case | Op::Coalesce => expr.args[1..].iter_mut().try_for_each(count_rows_outside)?,
        Op::Cast { .. } if expr.ty.is_text() && has_varying_scale(&expr.args[0]) => {
            return Err(duckdb
                .lacks("the text of a decimal whose scale varies")
                .hint("round it, or cast it to numeric(p, s), first"));
        }
        Op::Call(function) => match function.name.as_str() {
            "to_char" | "to_date" | "to_timestamp" if function.params.len() == 2 => {
                let mut args = expr.args.clone();
                if args[0].ty == Type::TimestampTz {
                    args[0] = args[0].without_implicit_casts().clone().cast(Type::Timestamp);
                }
                if let Some(formula) = emulate::formula_for(function, &args, duckdb)? {
                    *expr = formula.cast(expr.ty.clone());
                }
            }
            "round" => round_float_at_once(expr),
            "power" if expr.ty.is_decimal() => write_power_as_product(expr)?,
            _ => {}
        },
        _ => {}
    }
    Ok(())
}

/// DuckDB runs a subquery even for rows that take another branch, and fails if it has several rows. So they are counted
/// by a second one, and that number is checked in the branch itself.
fn count_rows_outside(branch: &mut Expr) -> Rendered<()> {
    branch.args.iter_mut().try_for_each(count_rows_outside)?;
    let Op::Subquery(Subquery::Scalar, rows) = &branch.op else { return Ok(()) };
    if is_one_total(rows) {
        return Ok(());
    }
    let total = |rows: Plan, call: Expr| {
        let ty = call.ty.clone();
        let total = rows.aggregate(vec![], vec![(Field::new("total", ty.clone()), call)]);
        Expr::new(Op::Subquery(Subquery::Scalar, Box::new(total)), vec![], ty)
    };
    let is_single = Expr::call("one_row", vec![total(rows.renumbered(), Expr::count_rows())])?;
    let value = Expr::aggregate(Aggregate::Any, vec![rows.fields[0].expr()], branch.ty.clone());
    *branch = Expr::case([(is_single, total((**rows).clone(), value))], Expr::null(branch.ty.clone()));
    Ok(())
}

fn is_one_total(rows: &Plan) -> bool {
    match &rows.node {
        Node::Project { input, .. } => is_one_total(input),
        Node::Aggregate { groups, sets: None, .. } => groups.is_empty(),
        Node::Sort { limit, .. } => *limit == Some(1),
        _ => false,
    }
}

fn has_varying_scale(expr: &Expr) -> bool {
    expr.ty.is_decimal() && expr.ty.scale().is_none() && !strict::is_trimmed_decimal(expr)
}

/// A float may have more places than any decimal of DuckDB's, so it goes straight to those that are kept.
fn round_float_at_once(expr: &mut Expr) {
    if let [number, places] = &expr.args[..]
        && let (Op::Cast { .. }, None) = (&number.op, number.ty.scale())
        && number.args[0].ty.is_float()
        && let Some(Ok(places @ 0..=20)) = places.constant().map(|places| places.int())
    {
        *expr = number.args[0].clone().cast(Type::decimal(super::decimals::MOST_DIGITS, places as u16));
    }
}

fn write_power_as_product(expr: &mut Expr) -> Rendered<()> {
    let exponent = expr.args[1].without_implicit_casts();
    let written = exponent.constant().and_then(|value| crate::value::text::format(value, &exponent.ty).ok());
    let base = &expr.args[0];
    let Some(count @ 1..=HIGHEST_EXACT_POWER) = written.and_then(|text| text.parse().ok()) else { return Ok(()) };
    // PostgreSQL rounds a power to 16 places.
    if base.without_implicit_casts().ty.scale().is_some_and(|scale| usize::from(scale) * count <= 16) {
        let times = |product, _| Expr::call("multiply", vec![product, base.clone()]);
        *expr = (1..count).try_fold(base.clone(), times)?;
    }
    Ok(())
}
