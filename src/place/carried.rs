//! Which columns a plan only passes on, so that their values may stay in any form.

use std::collections::BTreeSet;

use crate::plan::{ColumnId, Expr, Node, Plan, SetOperator};

/// Returns the columns that an expression reads or makes, with all that they are copied from and to.
pub fn computed_columns(plan: &Plan) -> BTreeSet<ColumnId> {
    let mut computed = BTreeSet::new();
    let mut copies = Vec::new();
    for operator in plan.operators() {
        let own = operator.fields.iter().map(|field| field.id);
        let inputs = operator.inputs();
        let mut used = operator.exprs();
        match &operator.node {
            Node::Scan { .. } | Node::Filter { .. } | Node::Join { .. } | Node::Sort { .. } => {}
            Node::Project { exprs, .. } => {
                used.retain(|expr| expr.column().is_none());
                for (id, expr) in own.zip(exprs) {
                    match expr.column() {
                        Some(source) => copies.push([id, source]),
                        None => _ = computed.insert(id),
                    }
                }
            }
            Node::Shared { columns, .. } => copies.extend(own.zip(columns).map(|(id, source)| [id, *source])),
            Node::Set { operator: SetOperator::Union, all: true, .. } => {
                let pairs = inputs.iter().flat_map(|input| own.clone().zip(&input.fields));
                copies.extend(pairs.map(|(id, source)| [id, source.id]));
            }
            Node::Window { input, .. } => computed.extend(own.skip(input.fields.len())),
            Node::Aggregate { .. } => computed.extend(own),
            _ => computed.extend(own.chain(inputs.iter().flat_map(|input| input.ids()))),
        }
        for expr in used {
            computed.extend(expr.columns());
            expr.walk(&mut |part: &Expr| computed.extend(part.subquery().into_iter().flat_map(Plan::ids)));
        }
    }
    while let Some(at) = copies.iter().position(|pair| pair.iter().any(|id| computed.contains(id))) {
        computed.extend(copies.swap_remove(at));
    }
    computed
}
