//! Has a plan read other rows in place of some of its tables or steps.

use std::collections::HashMap;
use std::sync::Arc;

use super::{for_each_step, shared_steps};
use crate::error::Result;
use crate::plan::catalog::{Name, Table};
use crate::plan::{ColumnId, Expr, Field, Node, Plan, SharedStep};
use crate::value::Type;

/// Returns a copy with ids of its own, also in its steps, since the plan around it may read other versions of those.
fn detached(plan: &Plan) -> Plan {
    let mut copies: HashMap<ColumnId, Arc<SharedStep>> = HashMap::new();
    let copy = |plan: &Plan, copies: &HashMap<ColumnId, Arc<SharedStep>>| {
        let mut copy = plan.renumbered();
        copy.walk_mut(&mut |plan| {
            let Node::Shared { step, columns } = &mut plan.node else { return };
            let Some(new) = copies.get(&step.id) else { return };
            for id in columns {
                *id = step.plan.position(*id).map_or(*id, |position| new.plan.fields[position].id);
            }
            *step = new.clone();
        });
        copy
    };
    for (id, step) in shared_steps(plan) {
        let body = copy(&step.plan, &copies);
        copies.insert(id, body.share(&step.name));
    }
    copy(plan, &copies)
}

/// Returns the value of `rows`' column of this name as `ty`. It is NULL if there is no such column.
pub fn column_as(rows: &Plan, name: &str, ty: &Type) -> Expr {
    let named = |name: Name| rows.fields.iter().find(move |field| name.matches(&field.column.name));
    match named(Name::exact(name)).or_else(|| named(Name::loose(name))).map(Field::expr) {
        Some(value) if value.ty == *ty => value,
        Some(value) if value.ty.unbounded() == ty.unbounded() && !matches!(ty, Type::Char(_)) => value,
        Some(value) => value.cast(if matches!(ty, Type::Char(_)) { ty.clone() } else { ty.unbounded() }),
        None => Expr::null(ty.clone()),
    }
}

/// Replaces each table for which `rows_of` gives rows. Their columns are matched by name.
pub fn apply(mut plan: Plan, mut rows_of: impl FnMut(&Table) -> Result<Option<Plan>>) -> Result<Plan> {
    let mut replacements: Vec<(Arc<Table>, Arc<SharedStep>)> = Vec::new();
    for table in plan.tables() {
        if replacements.iter().all(|(known, _)| known != table) {
            replacements.extend(rows_of(table)?.map(|rows| (table.clone(), detached(&rows).share("replaced"))));
        }
    }
    let mut replace = |plan: &mut Plan| {
        let Node::Scan { table, columns, .. } = &plan.node else { return };
        let Some((_, step)) = replacements.iter().find(|(known, _)| known == table) else { return };
        let rows = Plan::read(step).from(&plan.origin);
        let value = |(field, position): (&Field, &usize)| {
            (field.clone(), column_as(&rows, &table.columns[*position].name, &field.column.ty))
        };
        let items: Vec<_> = plan.fields.iter().zip(columns).map(value).collect();
        *plan = rows.project(items);
    };
    if !replacements.is_empty() {
        for_each_step(&mut plan, &mut |step| step.walk_mut(&mut replace));
    }
    Ok(plan)
}

/// Replaces the steps that have these ids. Each one's `rows` have all its columns, in their order.
pub fn steps(mut plan: Plan, rows: &HashMap<ColumnId, Plan>) -> Plan {
    let mut replace = |plan: &mut Plan| {
        let Node::Shared { step, columns } = &plan.node else { return };
        let Some(rows) = rows.get(&step.id).map(Plan::renumbered) else { return };
        let values = columns.iter().filter_map(|id| Some(rows.fields[step.plan.position(*id)?].expr()));
        let items: Vec<_> = plan.fields.iter().cloned().zip(values).collect();
        *plan = rows.project(items);
    };
    for_each_step(&mut plan, &mut |step| step.walk_mut(&mut replace));
    plan
}
