//! SQLite and MariaDB index a join by themselves only on a plain column, and otherwise compare every pair of rows
//! (<https://sqlite.org/optoverview.html#autoindex>).
//!
//! Where a join has no such key, one side becomes a subquery that stores its keys in columns of their own. In SQLite
//! that includes dates and decimals, which are read through functions.

use itertools::Itertools;

use super::expressions::as_equalities;
use crate::error::Result;
use crate::plan::rules::{self, push_filters};
use crate::plan::{Comparison, Expr, Field, JoinKind, Node, Op, Plan, facts};
use crate::sql::Dialect;
use crate::value::Type;

pub fn store(plan: Plan, dialect: &dyn Dialect) -> Result<Plan> {
    if !plan.operators().iter().any(|plan| matches!(plan.node, Node::Join { .. })) {
        return Ok(plan);
    }
    let mut changed = plan.clone();
    let mut outcome = Ok(false);
    rules::for_each_step(&mut changed, &mut |step| {
        // A join's keys may be written in WHERE.
        *step = push_filters::apply(step.take(), &|_, _| true);
        step.walk_mut(&mut |plan| {
            if let Ok(any) = outcome {
                outcome = store_keys(plan, dialect).map(|stored| any || stored);
            }
        });
    });
    Ok(if outcome? { changed } else { plan })
}

fn is_plain(key: &Expr, side: &Plan, dialect: &dyn Dialect) -> bool {
    let is_computed = |at| facts::makers(side, at).iter().any(|(maker, _)| matches!(maker.node, Node::Project { .. }));
    let position = key.without_implicit_casts().column().and_then(|id| side.position(id));
    dialect.compares_as_stored(&key.ty) && position.is_some_and(|at| !is_computed(at))
}

/// Returns a form of the key that the database compares without a function around it.
fn comparable_key(key: Expr, dialect: &dyn Dialect) -> Result<Expr> {
    let is_spelled = key.ty.is_decimal() && !dialect.compares_as_stored(&key.ty);
    Ok(if is_spelled { Expr::call("trim_scale", vec![key])?.cast(Type::TEXT) } else { key })
}

fn store_keys(plan: &mut Plan, dialect: &dyn Dialect) -> Result<bool> {
    let Node::Join { kind, left, right, on } = &mut plan.node else { return Ok(false) };
    let is_of = |expr: &Expr, side: &Plan| !expr.columns().is_empty() && expr.columns().is_subset(&side.ids());
    let expanded = |part: Expr| as_equalities(&part, dialect).unwrap_or(part).conjuncts();
    let mut parts = on.clone().conjuncts().into_iter().flat_map(expanded).collect_vec();
    let mut equalities = Vec::new();
    for part in parts.iter_mut().filter(|part| matches!(part.op, Op::Compare(Comparison::Equal | Comparison::Same))) {
        if is_of(&part.args[0], right) {
            part.args.swap(0, 1);
        }
        if is_of(&part.args[0], left) && is_of(&part.args[1], right) && part.args[0].ty != Type::Interval {
            equalities.push(part);
        }
    }
    let can_search = |part: &&mut Expr| {
        is_plain(&part.args[1], right, dialect) || *kind == JoinKind::Inner && is_plain(&part.args[0], left, dialect)
    };
    let is_bound = !right.outer_columns().is_empty() || facts::reads_round(right);
    if equalities.is_empty() || equalities.iter().any(can_search) || is_bound {
        return Ok(false);
    }
    let mut keys = Vec::new();
    for equality in equalities {
        let key = comparable_key(equality.args[1].take(), dialect)?;
        let field = Field::new("join_key", key.ty.clone());
        let nothing = Expr::null(key.ty.clone());
        equality.args = vec![comparable_key(equality.args[0].take(), dialect)?, field.expr()];
        // A mere column would be passed on as it is stored.
        keys.push((field, if key.column().is_some() { key.or_else(nothing) } else { key }));
    }
    // A subquery with a limit is never merged into the join.
    let joined = left.take().join(*kind, right.take().extend(keys).limit(u64::MAX), Expr::and(parts));
    *plan = joined.from(&plan.origin).select(&plan.fields);
    Ok(true)
}
