//! Regroups joins so that the tables of one database meet there, and none is crossed with another needlessly.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::Placer;
use crate::plan::rules::decorrelate_subqueries::is_lateral;
use crate::plan::{ColumnId, Comparison, Expr, JoinKind, Node, Op, Origin, Plan};

/// A tree of joins, taken apart. Inner joins may come in any order; a left join must follow the inputs that it reads.
struct JoinParts {
    inputs: Vec<Plan>,
    conditions: Vec<Expr>,
    left_joins: Vec<(Plan, Expr)>,
    /// The columns of all inputs. Any other column belongs to an outer query.
    columns: BTreeSet<ColumnId>,
    origin: Origin,
}

fn is_movable(plan: &Plan) -> bool {
    matches!(plan.node, Node::Join { kind: JoinKind::Inner | JoinKind::Left, .. }) && !is_lateral(plan)
}

impl JoinParts {
    fn add(&mut self, plan: Plan, placer: &Placer) {
        let is_whole = !is_movable(&plan) || placer.site(&plan).is_ok();
        match plan.node {
            Node::Join { kind: JoinKind::Inner, left, right, on } if !is_whole => {
                self.add(*left, placer);
                self.add(*right, placer);
                self.conditions.extend(on.conjuncts());
            }
            Node::Join { left, mut right, on, .. } if !is_whole => {
                self.add(*left, placer);
                placer.arrange_joins(&mut right);
                self.left_joins.push((*right, on));
            }
            _ => {
                let mut plan = plan;
                placer.arrange_joins(&mut plan);
                self.inputs.push(plan);
            }
        }
    }

    fn reads_only(&self, condition: &Expr, sides: &[&Plan]) -> bool {
        condition.columns().intersection(&self.columns).all(|id| sides.iter().any(|side| side.position(*id).is_some()))
    }

    /// Applies one filter or join whose result `is_good`. Returns false if there is none.
    fn combine(&mut self, is_good: &dyn Fn(&Plan) -> bool) -> bool {
        for (input, condition) in (0..self.inputs.len()).cartesian_product(0..self.conditions.len()) {
            if self.reads_only(&self.conditions[condition], &[&self.inputs[input]]) {
                let filtered =
                    self.inputs[input].clone().filter([self.conditions[condition].clone()]).from(&self.origin);
                if is_good(&filtered) {
                    self.inputs[input] = filtered;
                    self.conditions.remove(condition);
                    return true;
                }
            }
        }
        for [first, second] in (0..self.inputs.len()).array_combinations() {
            let sides = [&self.inputs[first], &self.inputs[second]];
            let join = |on| sides[0].clone().join(JoinKind::Inner, sides[1].clone(), on).from(&self.origin);
            let links = |condition: &Expr| {
                self.reads_only(condition, &sides) && sides.iter().all(|side| !self.reads_only(condition, &[side]))
            };
            let chosen = self
                .conditions
                .iter()
                .positions(|condition| links(condition) && is_good(&join(condition.clone())))
                .collect_vec();
            if !chosen.is_empty() {
                self.inputs[first] = join(Expr::and(chosen.iter().map(|position| self.conditions[*position].clone())));
                self.inputs.remove(second);
                chosen.into_iter().rev().for_each(|position| _ = self.conditions.remove(position));
                return true;
            }
        }
        for (input, position) in (0..self.inputs.len()).cartesian_product(0..self.left_joins.len()) {
            let (right, on) = &self.left_joins[position];
            if self.reads_only(on, &[&self.inputs[input], right]) {
                let joined =
                    self.inputs[input].clone().join(JoinKind::Left, right.clone(), on.clone()).from(&self.origin);
                if is_good(&joined) {
                    self.inputs[input] = joined;
                    self.left_joins.remove(position);
                    return true;
                }
            }
        }
        false
    }
}

impl Placer<'_> {
    pub(super) fn arrange_joins(&self, plan: &mut Plan) {
        if self.site(plan).is_ok() {
            return;
        }
        if !is_movable(plan) {
            return plan.inputs_mut().into_iter().for_each(|input| self.arrange_joins(input));
        }
        let fields = plan.fields.clone();
        let mut parts = JoinParts {
            inputs: vec![],
            conditions: vec![],
            left_joins: vec![],
            columns: plan.ids(),
            origin: plan.origin.clone(),
        };
        parts.add(plan.take(), self);
        let has_equality =
            |plan: &Plan| !matches!(&plan.node, Node::Join { kind: JoinKind::Inner, on, .. } if !on.any(&is_equality));
        let is_plain = |plan: &Plan| !plan.exprs().into_iter().any(Expr::has_subquery);
        // Prefer a join that a database runs, then one that the engine can hash, then any.
        loop {
            let found = parts.combine(&|plan| self.site(plan).is_ok())
                || parts.combine(&|plan| is_plain(plan) && has_equality(plan))
                || parts.combine(&|_| true);
            if !found {
                let Some(last) = parts.inputs.pop() else { return };
                let Some(before) = parts.inputs.pop() else { return *plan = last.select(&fields) };
                parts.inputs.push(before.join(JoinKind::Inner, last, Expr::bool(true)).from(&parts.origin));
            }
        }
    }
}

fn is_equality(expr: &Expr) -> bool {
    matches!(expr.op, Op::Compare(Comparison::Equal | Comparison::Same))
}
