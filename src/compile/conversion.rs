//! Result columns whose types differ from the target's. A value arrives exactly, or the run names its column.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use itertools::Itertools;

use crate::error::{Error, Result};
use crate::plan::catalog::TableKind;
use crate::plan::{Expr, Field, Node, Plan, facts};
use crate::value::{Column, Owned, Type, Value, cast, fit, text};

/// Fails for each column of which no value at all could be converted to the target's type.
pub fn check_types(result: &[Column], target: &[Column]) -> Result<()> {
    let mismatch = |(from, to): (&Column, &Column)| {
        let message = format!("column `{}` is {} in the result, but {} in the table", to.name, from.ty, to.ty);
        (!cast::exists(&from.ty, &to.ty))
            .then(|| Error::project(message).hint("cast it in the flow, or change the table's column"))
    };
    Error::all(result.iter().zip(target).filter_map(mismatch))
}

/// Reads a file's column as `ty` from the start, if the plan only carries it to the result's `position`.
pub fn read_as(plan: &mut Plan, position: usize, ty: &Type) {
    let [(Plan { node: Node::Scan { table, columns, .. }, fields, .. }, at)] = facts::makers(plan, position)[..] else {
        return;
    };
    let scanned = fields[at].id;
    let column = columns[at];
    let mut copies = BTreeSet::from([fields[at].id]);
    if table.kind != TableKind::Untyped {
        return;
    }
    let mut changed = plan.clone();
    let mut is_carried = true;
    changed.walk_mut(&mut |plan| {
        let meanings: HashMap<_, _> =
            copies.iter().map(|id| (*id, Field { id: *id, column: Column::new("", ty.clone()) }.expr())).collect();
        let is_used = |expr: &Expr| !expr.columns().is_disjoint(&copies);
        let is_whole_input = plan.inputs().iter().any(|input| !input.ids().is_disjoint(&copies));
        match &mut plan.node {
            Node::Scan { table, .. } if plan.fields.iter().any(|field| field.id == scanned) => {
                Arc::make_mut(table).columns[column].ty = ty.clone()
            }
            Node::Project { exprs, .. } => {
                is_carried &= exprs.iter().all(|expr| expr.column().is_some() || !is_used(expr));
                let items = plan.fields.iter().zip(exprs.iter());
                let more = items.filter(|(_, expr)| is_used(expr)).map(|(field, _)| field.id).collect_vec();
                exprs.iter_mut().for_each(|expr| expr.substitute(&meanings));
                copies.extend(more);
            }
            Node::Set { .. } | Node::Recursive { .. } | Node::Distinct { .. } => is_carried &= !is_whole_input,
            _ => is_carried &= !plan.exprs().into_iter().any(is_used),
        }
        for field in plan.fields.iter_mut().filter(|field| copies.contains(&field.id)) {
            field.column.ty = ty.clone();
        }
    });
    let copies_in_result = changed.fields.iter().filter(|field| copies.contains(&field.id)).count();
    if is_carried && copies_in_result == 1 && copies.contains(&changed.fields[position].id) {
        *plan = changed;
    }
}

/// Reads a value from the project's files for a column. It may be written as the result has it, as `true` for MySQL's 1.
pub fn written_value(text: &str, given: &Type, column: &Column) -> Result<Owned> {
    let text = Value::from(text);
    let as_given = || fit::convert(&cast::cast(&text, &Type::TEXT, &given.unbounded())?, &given.unbounded(), column);
    let value = if given.is_text() { fit::convert(&text, &Type::TEXT, column) } else { as_given() };
    let value = value.or_else(|_| fit::convert(&text, &Type::TEXT, column));
    value.ok().filter(|value| fit::is_within_bounds(value, &column.ty)).ok_or_else(|| {
        let shown = text::show(&text, &Type::TEXT);
        Error::project(format!("{shown} does not fit the column `{}`, which is {}", column.name, column.ty))
            .hint("write another value, or cast the column to a wider type in the flow")
    })
}
