//! Recognises the subqueries that only ask whether a row has a partner.

use crate::plan::{Comparison, Expr, Node, Op, Plan, Subquery};

/// A filter's condition that holds for the rows that have a partner in `rows`, or with `is_anti`, that have none.
pub struct SemiJoin {
    /// These read no column of the query around them.
    pub rows: Plan,
    /// What a partner must meet. None of these has a subquery.
    pub on: Vec<Expr>,
    pub is_anti: bool,
}

impl SemiJoin {
    pub fn of(condition: &Expr) -> Option<SemiJoin> {
        let is_anti = condition.op == Op::Not;
        let test = if is_anti { &condition.args[0] } else { condition };
        let (rows, on) = match &test.op {
            Op::Subquery(Subquery::Exists, rows) => take_correlated_conditions(rows),
            // A filter drops NULL and false alike. NOT IN must tell them apart, and so is no anti join.
            Op::Subquery(Subquery::Any(comparison), rows) if !is_anti => {
                let pairs = test.args.iter().zip(rows.columns_as_exprs());
                ((**rows).clone(), pairs.map(|(arg, value)| arg.clone().compare(*comparison, value)).collect())
            }
            _ => return None,
        };
        (rows.outer_columns().is_empty() && !on.iter().any(Expr::has_subquery)).then_some(SemiJoin {
            rows,
            on,
            is_anti,
        })
    }

    /// Whether partners can be looked up by a key.
    pub fn has_key(&self) -> bool {
        let own = self.rows.ids();
        let equates = |inner: &Expr, outer: &Expr| {
            let inner = inner.columns();
            let outer = outer.columns();
            !inner.is_empty() && inner.is_subset(&own) && !outer.is_empty() && outer.is_disjoint(&own)
        };
        let mut equalities = self.on.iter().filter(|part| part.op == Op::Compare(Comparison::Equal));
        equalities.any(|part| equates(&part.args[0], &part.args[1]) || equates(&part.args[1], &part.args[0]))
    }

    /// Returns a condition that `of` recognises again.
    pub fn into_condition(self) -> Expr {
        let exists = Expr::exists(self.rows.filter(self.on));
        if self.is_anti { exists.negated() } else { exists }
    }
}

/// Splits an EXISTS into its rows and the conditions of its WHERE that read other columns than theirs.
fn take_correlated_conditions(mut plan: &Plan) -> (Plan, Vec<Expr>) {
    while let Node::Project { input, .. } | Node::Distinct { input } = &plan.node {
        plan = input;
    }
    let mut conditions = Vec::new();
    while let Node::Filter { input, predicate } = &plan.node {
        conditions.splice(..0, predicate.clone().conjuncts());
        plan = input;
    }
    let own = plan.ids();
    let (local, correlated): (Vec<_>, Vec<_>) =
        conditions.into_iter().partition(|condition| condition.columns().is_subset(&own));
    (plan.clone().filter(local), correlated)
}
