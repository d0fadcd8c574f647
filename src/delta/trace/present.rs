//! The queries for the present rows that are joined to changed ones.

use super::route::{Route, Side};
use crate::plan::equalities::{self, may_fail, reads_only, restated, without_widening};
use crate::plan::{Expr, Field, JoinKind, Node, Plan, facts, rules};
use crate::value::Type;

/// Whether equal values of the type are the same bytes to downflow, and to the database.
pub fn has_exact_values(ty: &Type) -> bool {
    !ty.is_float() && !matches!(ty, Type::Other(_) | Type::Unknown)
}

/// Returns a query for these expressions over the plan's rows.
pub fn query(plan: &Plan, values: impl Iterator<Item = Expr>) -> Plan {
    rules::simplify(
        plan.clone().unordered().project(values.map(|value| (Field::new("value", value.ty.clone()), value))),
    )
}

/// Returns a route to the `values` of at least those rows of `plan` whose `links` equal a row that `changed` gives.
pub fn present_rows(plan: &Plan, changed: Route, links: Vec<Expr>, values: Vec<Expr>) -> Route {
    let can_move = || !links.iter().chain(&values).any(|expr| may_fail(expr) || expr.has_subquery());
    if hides_indexes(plan) && can_move() {
        match &plan.node {
            Node::Project { input, exprs } if !exprs.iter().any(Expr::has_subquery) => {
                let [links, values] =
                    [links, values].map(|own| own.iter().map(|expr| restated(expr, &plan.fields, exprs)).collect());
                return present_rows(input, changed, links, values);
            }
            Node::Join { kind: kind @ (JoinKind::Inner | JoinKind::Left), left, right, on }
                if right.outer_columns().is_empty() =>
            {
                let is_from =
                    |exprs: &[Expr], side: &Plan| exprs.iter().all(|expr| expr.columns().is_subset(&side.ids()));
                // A row that is padded with NULLs equals nothing, unless an expression replaces them.
                let rejects_padding =
                    *kind == JoinKind::Inner || links.iter().any(|link| without_widening(link).column().is_some());
                for (linked, other, is_right) in [(left, right, false), (right, left, true)] {
                    if !links.iter().all(|link| reads_only(link, linked)) || is_right && !rejects_padding {
                        continue;
                    }
                    if is_from(&values, linked) {
                        return present_rows(linked, changed, links, values);
                    }
                    let pairs = equalities::between(on, linked, other).into_iter();
                    let is_exact =
                        |(own, next): &(Expr, Expr)| has_exact_values(&own.ty) && own.ty.form() == next.ty.form();
                    let (own, next): (Vec<_>, Vec<_>) = pairs.filter(is_exact).unzip();
                    if is_from(&values, other) && !own.is_empty() && (is_right || *kind == JoinKind::Inner) {
                        return present_rows(other, present_rows(linked, changed, links, own), next, values);
                    }
                }
            }
            _ => {}
        }
    }
    let width = links.len();
    let others = query(plan, links.into_iter().chain(values));
    let others = if facts::keys(&others).is_empty() { others.distinct() } else { others };
    Route::Lookup(Side { changed, others, width }.into())
}

/// A database computes a union or a grouping whole before it joins it. Such a join is taken one side at a time.
fn hides_indexes(plan: &Plan) -> bool {
    let is_computed_whole = |plan: &&Plan| {
        matches!(plan.node, Node::Set { .. } | Node::Aggregate { .. } | Node::Window { .. } | Node::Distinct { .. })
    };
    plan.operators().iter().any(is_computed_whole)
}
