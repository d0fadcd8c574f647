//! What follows from a `validate` step for the steps that read it.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::{ColumnId, Expr, JoinKind, Node, Plan, SetOperator, SharedStep, StepRole, facts, rules};

fn role(step: &SharedStep) -> StepRole {
    if *step.plan.origin.step == step.name { step.plan.origin.role } else { StepRole::Query }
}

/// Whether the result has a row only where a validation has rejected one.
pub fn gives_rejects(plan: &Plan) -> bool {
    rejects(plan, &mut HashMap::new())
}

fn rejects(plan: &Plan, known: &mut HashMap<ColumnId, bool>) -> bool {
    match &plan.node {
        Node::Shared { step, .. } if let Some(answer) = known.get(&step.id) => *answer,
        Node::Shared { step, .. } => {
            let answer = role(step) == StepRole::Rejected || rejects(&step.plan, known);
            *known.entry(step.id).or_insert(answer)
        }
        Node::Join { kind: JoinKind::Inner, left, right, .. } => rejects(left, known) || rejects(right, known),
        Node::Join { kind: JoinKind::Full, .. } | Node::Set { operator: SetOperator::Union, .. } => {
            plan.inputs().into_iter().all(|input| rejects(input, known))
        }
        _ => plan.inputs().first().is_some_and(|first| rejects(first, known)),
    }
}

/// A database may evaluate any condition before a validation's own. So a validation whose columns reach a condition
/// that can fail is put behind a fence. `asked_for` are the result's columns by which a delta adds conditions.
pub fn protect(mut plan: Plan, asked_for: &[usize]) -> Plan {
    let steps = rules::shared_steps(&plan);
    let validations = steps.values().filter(|step| role(step) == StepRole::Passed);
    let is_exposed = |step: &&Arc<SharedStep>| {
        let mut exposure = Exposure { from_step: step.plan.ids(), ..Exposure::default() };
        steps.values().filter(|other| other.id != step.id).for_each(|other| exposure.follow(&other.plan));
        exposure.follow(&plan);
        exposure.has_risky_condition
            || asked_for.iter().any(|position| exposure.risky.contains(&plan.fields[*position].id))
    };
    let exposed: Vec<_> = validations.filter(is_exposed).map(|step| step.plan.fields.clone()).collect();
    if !exposed.is_empty() {
        rules::for_each_step(&mut plan, &mut |body| {
            if exposed.contains(&body.fields) {
                fence(body);
            }
        });
    }
    plan
}

/// Rows that are staged are behind a fence already.
fn fence(body: &mut Plan) {
    if !matches!(body.node, Node::Stage { .. }) {
        *body = body.take().fenced();
    }
}

/// Follows one validation's columns through a plan.
#[derive(Default)]
struct Exposure {
    /// The columns that are computed from the validation's.
    from_step: BTreeSet<ColumnId>,
    /// Those of them whose computation can fail.
    risky: BTreeSet<ColumnId>,
    has_risky_condition: bool,
}

impl Exposure {
    fn is_risky(&self, expr: &Expr) -> bool {
        let columns = expr.columns();
        let fails_on_step = |part: &Expr| facts::can_fail(part) && !part.columns().is_disjoint(&self.from_step);
        !columns.is_disjoint(&self.risky) || !columns.is_disjoint(&self.from_step) && expr.any(&fails_on_step)
    }

    fn derive(&mut self, id: ColumnId, expr: &Expr) {
        if self.is_risky(expr) {
            self.risky.insert(id);
        }
        if !expr.columns().is_disjoint(&self.from_step) {
            self.from_step.insert(id);
        }
    }

    fn follow(&mut self, plan: &Plan) {
        plan.inputs().into_iter().for_each(|input| self.follow(input));
        plan.children().into_iter().skip(plan.inputs().len()).for_each(|subquery| self.follow(subquery));
        let ids = plan.fields.iter().map(|field| field.id);
        match &plan.node {
            Node::Filter { predicate, .. } | Node::Join { on: predicate, .. } => {
                let mut compared = Vec::new();
                predicate.walk(&mut |part| compared.extend(part.subquery().into_iter().flat_map(Plan::ids)));
                self.has_risky_condition |=
                    self.is_risky(predicate) || compared.iter().any(|id| self.risky.contains(id));
            }
            Node::Shared { step, columns } => {
                let column =
                    |id: &ColumnId| step.plan.fields.iter().find(|field| field.id == *id).map(|field| field.expr());
                ids.zip(columns.iter().filter_map(column)).for_each(|(id, expr)| self.derive(id, &expr));
            }
            Node::Set { .. } | Node::Recursive { .. } => {
                let pairs = plan.inputs().into_iter().flat_map(|input| ids.clone().zip(input.columns_as_exprs()));
                pairs.for_each(|(id, expr)| self.derive(id, &expr));
            }
            Node::Project { exprs, .. } | Node::Aggregate { groups: exprs, .. } => {
                ids.zip(exprs).for_each(|(id, expr)| self.derive(id, expr));
            }
            _ => {}
        }
    }
}
