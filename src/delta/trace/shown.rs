//! Which of the sources' values the target's database may be given to keep.

use std::collections::HashSet;

use crate::plan::catalog::TableName;
use crate::plan::equalities::without_widening;
use crate::plan::{Expr, Node, Plan, facts};
use crate::value::Type;

/// A text of at most this many characters is a code, such as SAP's client or plant.
const LONGEST_CODE: u32 = 4;

/// The stored columns that the result has unchanged.
pub struct ShownColumns(HashSet<(TableName, usize)>);

impl ShownColumns {
    pub fn of(result: &Plan) -> ShownColumns {
        ShownColumns((0..result.fields.len()).flat_map(|position| stored(result, position)).collect())
    }

    /// Whether keeping the values of `expr` tells nothing new. A longer text may be a name that the flow masks.
    pub fn has(&self, plan: &Plan, expr: &Expr) -> bool {
        let expr = without_widening(expr);
        match expr.ty {
            Type::Text(Some(length)) | Type::Char(length) if length <= LONGEST_CODE => true,
            Type::Text(_) | Type::Char(_) | Type::Bytes => {
                let position = expr.column().and_then(|id| plan.position(id));
                position.is_some_and(|position| stored(plan, position).iter().any(|column| self.0.contains(column)))
            }
            _ => true,
        }
    }
}

/// Lists the stored columns whose values the plan's column carries.
fn stored(plan: &Plan, position: usize) -> Vec<(TableName, usize)> {
    let of_maker = |(maker, position): (&Plan, usize)| match &maker.node {
        Node::Scan { table, columns, .. } => vec![(table.name.clone(), columns[position])],
        Node::Aggregate { input, groups, .. } => {
            let group = groups.get(position).and_then(Expr::column).and_then(|id| input.position(id));
            group.map_or(vec![], |position| stored(input, position))
        }
        _ => vec![],
    };
    facts::makers(plan, position).into_iter().flat_map(of_maker).collect()
}
