//! Rewrites that keep a plan's meaning, one to a file.

pub mod decorrelate_subqueries;
pub mod inline_steps;
pub mod narrow_to_keys;
pub mod prune_columns;
pub mod push_filters;
pub mod replace_tables;
pub mod semi_joins;

use std::collections::BTreeMap;
use std::sync::Arc;

use indexmap::IndexMap;

use super::{ColumnId, Node, Plan, SharedStep};

/// Applies the rules that every plan gets before it is placed.
pub fn simplify(mut plan: Plan) -> Plan {
    inline_steps::apply(&mut plan);
    prune_columns::apply(&mut plan);
    plan
}

/// Every shared step that the plan reads, each after those that it reads itself.
pub fn shared_steps(plan: &Plan) -> IndexMap<ColumnId, Arc<SharedStep>> {
    fn collect(plan: &Plan, steps: &mut IndexMap<ColumnId, Arc<SharedStep>>) {
        match &plan.node {
            Node::Shared { step, .. } if !steps.contains_key(&step.id) => {
                collect(&step.plan, steps);
                steps.insert(step.id, step.clone());
            }
            _ => plan.children().into_iter().for_each(|child| collect(child, steps)),
        }
    }
    let mut steps = IndexMap::new();
    collect(plan, &mut steps);
    steps
}

/// Points the plan's readers to these versions of their steps.
fn relink(plan: &mut Plan, versions: &BTreeMap<ColumnId, Arc<SharedStep>>) {
    plan.walk_mut(&mut |plan| {
        if let Node::Shared { step, .. } = &mut plan.node {
            *step = versions.get(&step.id).unwrap_or(step).clone();
        }
    });
}

/// Changes each shared step once, and then the plan itself. A change must keep the ids of the plan's columns.
pub fn for_each_step(plan: &mut Plan, change: &mut dyn FnMut(&mut Plan)) {
    let mut changed = BTreeMap::new();
    for (id, step) in shared_steps(plan) {
        let mut body = step.plan.clone();
        relink(&mut body, &changed);
        change(&mut body);
        changed.insert(id, Arc::new(SharedStep { id, name: step.name.clone(), plan: body }));
    }
    relink(plan, &changed);
    change(plan);
}
