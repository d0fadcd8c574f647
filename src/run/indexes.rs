//! The indexes that a pushed range of text needs. Text is compared by its bytes, which a usual index may not follow.

use itertools::Itertools;

use crate::error::Result;
use crate::place::{Placement, Statement};
use crate::plan::catalog::Table;
use crate::plan::{ColumnId, Expr, Node, Op, Plan};
use crate::project::datastores::Datastores;
use crate::value::{Column, Type};

/// Returns the text that the test compares with a constant by order.
fn ranged_side(test: &Expr) -> Option<&Expr> {
    let is_range = matches!(test.op, Op::Compare(comparison) if comparison.is_ordering());
    test.args
        .iter()
        .filter(|side| !side.columns().is_empty())
        .exactly_one()
        .ok()
        .filter(|side| is_range && side.ty.is_text())
}

fn column_of(side: &Expr) -> Option<ColumnId> {
    let bare = if matches!(side.op, Op::Cast { .. }) { &side.args[0] } else { side };
    bare.column().filter(|_| bare.ty.is_text())
}

/// Each column comes with the type in which it is compared.
fn ranged_columns(plan: &Plan) -> Vec<(&Table, &Column, &Type)> {
    let operators = plan.operators();
    let mut ranged = Vec::new();
    for filter in operators.iter().filter(|plan| matches!(plan.node, Node::Filter { .. })) {
        filter.exprs().into_iter().for_each(|predicate| predicate.walk(&mut |test| ranged.extend(ranged_side(test))));
    }
    let scans = operators.into_iter().filter_map(|plan| match &plan.node {
        Node::Scan { table, .. } if !table.is_temporary() => {
            Some(plan.fields.iter().map(move |field| (&**table, field)))
        }
        _ => None,
    });
    let pairs =
        scans.flatten().cartesian_product(ranged).filter(|((_, field), side)| column_of(side) == Some(field.id));
    pairs.map(|((table, field), side)| (table, &field.column, &side.ty)).collect()
}

pub fn missing(placement: &Placement, datastores: &Datastores) -> Result<Vec<Statement>> {
    let mut statements = Vec::new();
    for (table, column, ty) in placement.fragments().flat_map(|fragment| ranged_columns(&fragment.plan)) {
        let opened = datastores.get(&table.datastore)?;
        let index =
            opened.store.database().map_or(Ok(None), |database| database.index_for_ranges(table, column, ty))?;
        statements.extend(index.map(|sql| Statement::new(&table.datastore, sql, "")));
    }
    Ok(statements.into_iter().unique_by(|statement| statement.sql.clone()).collect())
}
