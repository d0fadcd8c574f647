//! The SQL that makes each column of a target, as its flow has it written.

use std::collections::HashMap;

use itertools::Itertools;

use super::walk::reach;
use super::{ColumnRef, GraphBuilder};
use crate::plan::bind::WrittenExpression;
use crate::plan::catalog::Name;
use crate::plan::{ColumnId, Expr, Node, Plan};

/// The SQL of each column, by the column and the flow that loads it.
pub type Expressions = HashMap<(ColumnRef, String), String>;

/// Lists the columns that an expression takes its value from. Those of a subquery count, unlike those of its filters.
fn operands(expr: &Expr) -> Vec<ColumnId> {
    let mut found = Vec::new();
    expr.walk(&mut |part| {
        found.extend(part.column());
        found.extend(part.subquery().into_iter().flat_map(|query| &query.fields).map(|field| field.id));
    });
    found
}

/// Returns, for each column in the plan, the columns that it is made from.
fn inputs_by_column(plan: &Plan) -> HashMap<ColumnId, Vec<ColumnId>> {
    let mut inputs = HashMap::<_, Vec<_>>::new();
    for operator in plan.operators() {
        let made: Vec<Vec<ColumnId>> = match &operator.node {
            Node::Project { .. } | Node::Aggregate { .. } | Node::Window { .. } => {
                operator.exprs().into_iter().map(operands).collect()
            }
            Node::Shared { columns, .. } => columns.iter().map(|id| vec![*id]).collect(),
            Node::Set { .. } | Node::Recursive { .. } => {
                let sides = operator.inputs();
                let of_sides = |at| sides.iter().filter_map(|side| Some(side.fields.get::<usize>(at)?.id)).collect();
                (0..operator.fields.len()).map(of_sides).collect()
            }
            _ => vec![],
        };
        for (field, made) in operator.fields.iter().rev().zip(made.into_iter().rev()) {
            inputs.entry(field.id).or_default().extend(made);
        }
    }
    inputs
}

/// Spells a column's expression, and after it those of the earlier steps' columns that it uses.
fn spelled(name: &str, chain: Vec<&WrittenExpression>) -> String {
    let is_telling = |written: &&&WrittenExpression| {
        !written.is_copy || !Name::loose(&written.column).matches(written.sql.rsplit('.').next().unwrap_or_default())
    };
    let mut telling = chain.iter().filter(is_telling);
    let Some(first) = telling.next() else { return chain.last().map_or(name.into(), |copied| copied.sql.clone()) };
    let others = telling.map(|written| format!("{} = {}", written.column, written.sql)).unique();
    [first.sql.clone()].into_iter().chain(others).join("; ")
}

/// A flow that cannot be planned has none.
pub fn of(builder: &mut GraphBuilder) -> Expressions {
    let planner = builder.planner;
    let mut all = Expressions::new();
    for flow in planner.datastores.project.flows.values() {
        let Ok(bound) = planner.bound(flow) else { continue };
        for target in &bound.targets {
            let table = builder.target(&target.target.table.value);
            let inputs = inputs_by_column(&target.result);
            for field in &target.result.fields {
                let Some(position) = builder.position(table, &Name::loose(&field.column.name)) else { continue };
                let used = reach([field.id], |id| inputs.get(&id).cloned().unwrap_or_default());
                let chain = used.iter().filter_map(|id| bound.expressions.get(id)).collect();
                all.insert((ColumnRef { table, position }, flow.name.clone()), spelled(&field.column.name, chain));
            }
        }
    }
    all
}
