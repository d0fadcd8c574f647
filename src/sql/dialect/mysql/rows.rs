//! MariaDB takes no subquery in a row before IN. It also finds one behind a column, by merging that column's query.

use std::collections::BTreeSet;

use crate::plan::rules::{self, decorrelate_subqueries::any_as_exists};
use crate::plan::{ColumnId, Expr, Node, Op, Plan, Subquery};

/// Writes each such IN with EXISTS.
pub fn without_subqueries_before_in(mut plan: Plan) -> Plan {
    if !plan.any_expr(|expr| matches!(expr.op, Op::Subquery(..)) && expr.args.len() > 1) {
        return plan;
    }
    let mut from_subqueries = BTreeSet::new();
    rules::for_each_step(&mut plan, &mut |step| {
        step.walk_mut(&mut |operator| {
            for expr in operator.exprs_mut() {
                expr.walk_mut(&mut |part| {
                    if let Op::Subquery(Subquery::Any(comparison), rows) = &part.op
                        && part.args.len() > 1
                        && part.args.iter().any(|member| holds_subquery(member, &from_subqueries))
                    {
                        *part = any_as_exists(*comparison, part.args.clone(), rows);
                    }
                });
            }
            note_columns(operator, &mut from_subqueries);
        });
    });
    plan
}

fn holds_subquery(expr: &Expr, from_subqueries: &BTreeSet<ColumnId>) -> bool {
    expr.has_subquery() || !expr.columns().is_disjoint(from_subqueries)
}

/// Adds the operator's columns that may stand for a subquery.
fn note_columns(operator: &Plan, from_subqueries: &mut BTreeSet<ColumnId>) {
    match &operator.node {
        Node::Project { exprs, .. } => {
            for (field, expr) in operator.fields.iter().zip(exprs) {
                if holds_subquery(expr, from_subqueries) {
                    from_subqueries.insert(field.id);
                }
            }
        }
        Node::Shared { step, .. } if step.plan.any_expr(Expr::has_subquery) => from_subqueries.extend(operator.ids()),
        _ => {}
    }
}
