//! Drops the columns that nothing above reads.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{relink, shared_steps};
use crate::plan::{ColumnId, Node, Op, Plan, SetOperator, SharedStep, Subquery};

type Needed = BTreeSet<ColumnId>;

pub fn apply(plan: &mut Plan) {
    let steps = shared_steps(plan);
    let mut read = BTreeMap::new();
    let all = plan.ids();
    prune(plan, all, &mut read);
    // Going in reverse prunes all of a step's readers first, so `read` is complete for the step.
    let mut pruned = Vec::new();
    for (id, step) in steps.into_iter().rev() {
        let Some(needed) = read.remove(&id) else { continue };
        let mut body = step.plan.clone();
        prune(&mut body, needed, &mut read);
        pruned.push(SharedStep { id, name: step.name.clone(), plan: body });
    }
    let mut linked = BTreeMap::new();
    for mut step in pruned.into_iter().rev() {
        relink(&mut step.plan, &linked);
        linked.insert(step.id, Arc::new(step));
    }
    relink(plan, &linked);
}

fn retain<T>(items: &mut Vec<T>, keep: &[bool]) {
    let mut keep = keep.iter();
    items.retain(|_| keep.next().copied().unwrap_or(true));
}

/// Drops columns outside `needed` where the operator allows it. `read` collects what is needed of each shared step.
/// Returns the columns that the plan still reads from a query around it.
fn prune(plan: &mut Plan, mut needed: Needed, read: &mut BTreeMap<ColumnId, Needed>) -> Needed {
    let mut keep: Vec<bool> = plan.fields.iter().map(|field| needed.contains(&field.id)).collect();
    // One column always stays, or the rows could not be counted.
    if let (false, [first, ..]) =
        (keep.contains(&true) || matches!(plan.node, Node::Project { .. }), keep.as_mut_slice())
    {
        *first = true;
    }
    match &mut plan.node {
        Node::Scan { columns, .. } => retain(columns, &keep),
        Node::Project { exprs, .. } => retain(exprs, &keep),
        Node::Values { rows } => rows.iter_mut().for_each(|row| retain(row, &keep)),
        Node::Shared { step, columns } => {
            retain(columns, &keep);
            read.entry(step.id).or_default().extend(columns.iter());
        }
        Node::Aggregate { groups, calls, .. } => {
            keep[..groups.len()].fill(true);
            retain(calls, &keep[groups.len()..]);
        }
        Node::Window { input, calls } => retain(calls, &keep[input.fields.len()..]),
        Node::Set { operator: SetOperator::Union, all: true, inputs } => {
            for input in inputs {
                let mut kept = input.fields.clone();
                retain(&mut kept, &keep);
                *input = input.take().select(&kept);
                needed.extend(input.ids());
            }
        }
        Node::Set { .. } | Node::Distinct { .. } | Node::Recursive { .. } | Node::WorkTable { .. } => {
            keep.fill(true);
            needed.extend(plan.inputs().into_iter().flat_map(Plan::ids));
        }
        Node::Filter { .. } | Node::Join { .. } | Node::Sort { .. } | Node::Stage { .. } => {}
    }
    retain(&mut plan.fields, &keep);
    for expr in plan.exprs_mut() {
        expr.walk_mut(&mut |expr| {
            if let Op::Subquery(kind, inner) = &mut expr.op {
                let needed = if *kind == Subquery::Exists { Needed::new() } else { inner.ids() };
                prune(inner, needed, read);
            }
        });
    }
    let mut outer = plan.columns_named();
    if matches!(plan.node, Node::Project { .. } | Node::Aggregate { .. }) {
        needed.clear();
    }
    // The right side comes first, since it may read the left's columns.
    for input in plan.inputs_mut().into_iter().rev() {
        let is_needed = |id: &ColumnId| outer.remove(id) || needed.contains(id);
        let of_input = input.fields.iter().map(|field| field.id).filter(is_needed).collect();
        outer.extend(prune(input, of_input, read));
    }
    carry_fields(plan);
    outer
}

/// Updates the fields of an operator that passes on its inputs' columns, after those were pruned.
fn carry_fields(plan: &mut Plan) {
    let added = match &plan.node {
        Node::Window { calls, .. } => plan.fields.split_off(plan.fields.len() - calls.len()),
        Node::Filter { .. } | Node::Join { .. } | Node::Sort { .. } | Node::Stage { .. } => vec![],
        _ => return,
    };
    plan.fields = plan.inputs().into_iter().flat_map(|input| input.fields.clone()).chain(added).collect();
    if let Node::Window { input, calls } = &mut plan.node
        && calls.is_empty()
    {
        *plan = input.take();
    }
}
