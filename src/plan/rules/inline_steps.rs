//! Puts a step's body where it is read, unless sharing it saves work.

use std::collections::HashMap;
use std::sync::Arc;

use itertools::Itertools;

use super::shared_steps;
use crate::plan::{ColumnId, Node, Plan, SharedStep, facts};

/// A step with more operators than this is not copied, so that chains of steps cannot multiply.
const MOST_COPIED: usize = 12;

pub fn apply(plan: &mut Plan) {
    let id = |plan: &Plan| if let Node::Shared { step, .. } = &plan.node { Some(step.id) } else { None };
    let readers = plan.operators().into_iter().filter_map(id).counts();
    let mut rewritten = HashMap::new();
    for (id, step) in shared_steps(plan).into_iter().filter(|(id, _)| readers.get(id).is_some_and(|count| *count > 1)) {
        let mut body = step.plan.clone();
        expand(&mut body, &rewritten);
        rewritten.insert(id, Arc::new(SharedStep { id, name: step.name.clone(), plan: body }));
    }
    expand(plan, &rewritten);
}

/// `rewritten` has the steps with several readers. Working from the top copies each other step just once.
fn expand(plan: &mut Plan, rewritten: &HashMap<ColumnId, Arc<SharedStep>>) {
    if let Node::Shared { step, .. } = &mut plan.node {
        if let Some(version) = rewritten.get(&step.id) {
            *step = version.clone();
            if is_cheap(&version.plan) {
                inline(plan);
            }
            return;
        }
        inline(plan);
    }
    plan.for_children_mut(&mut |child| expand(child, rewritten));
}

pub fn inline(reader: &mut Plan) {
    let Node::Shared { step, columns } = &reader.node else { return };
    let mut body = step.plan.renumbered();
    let positions: HashMap<ColumnId, usize> = step.plan.fields.iter().map(|field| field.id).zip(0..).collect();
    let read = columns.iter().filter_map(|id| positions.get(id).copied());
    let fields = std::mem::take(&mut reader.fields);
    *reader = if let Node::Project { exprs, .. } = &mut body.node {
        // The step's own select list can give the columns their new ids.
        *exprs = read.map(|position| exprs[position].clone()).collect();
        Plan { fields, ..body }
    } else {
        let exprs = read.map(|position| body.fields[position].expr()).collect_vec();
        body.project(fields.into_iter().zip(exprs))
    };
}

/// Whether the step only filters and maps a table. Reading that twice, each time filtered, beats keeping a copy.
fn is_cheap(plan: &Plan) -> bool {
    let mut waiting = vec![plan];
    for _ in 0..MOST_COPIED {
        let Some(operator) = waiting.pop() else { break };
        let is_plain = match &operator.node {
            Node::Scan { table, .. } => !matches!(table.kind, crate::plan::catalog::TableKind::Native(_)),
            Node::Filter { .. } | Node::Project { .. } => !operator.exprs().into_iter().any(facts::is_volatile),
            _ => false,
        };
        if !is_plain {
            return false;
        }
        waiting.extend(operator.children());
    }
    waiting.is_empty()
}
