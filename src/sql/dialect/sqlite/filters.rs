//! The columns of a union or of groups are converted ones, which no index knows. So filters on them move down to the
//! tables, where they can test the bare columns.

use crate::plan::rules::{self, push_filters};
use crate::plan::{Node, Plan, SetOperator};

pub fn moved_to_tables(mut plan: Plan) -> Plan {
    if !plan.operators().into_iter().any(should_move) {
        return plan;
    }
    rules::for_each_step(&mut plan, &mut |step| {
        step.walk_mut(&mut |operator| {
            if should_move(operator) {
                *operator = push_filters::apply(operator.take(), &|_, _| true);
            }
        });
    });
    plan
}

fn should_move(operator: &Plan) -> bool {
    let Node::Filter { input, predicate } = &operator.node else { return false };
    let mut source = &**input;
    while let Node::Project { input, .. } = &source.node {
        source = input;
    }
    match source.node {
        Node::Set { operator: SetOperator::Union, all: true, .. } => true,
        // With an outer query's column inside them, these would be computed again for each of its rows.
        Node::Set { .. } | Node::Aggregate { .. } | Node::Distinct { .. } => {
            predicate.columns().is_subset(&input.ids())
        }
        _ => false,
    }
}
