//! Compares a target with a fresh result. Each side sends only its keys and a checksum for each.

use itertools::Itertools;

use crate::compile::{Planner, TargetPlan};
use crate::delta::difference::{self, Difference};
use crate::error::{Error, Result};
use crate::place::{self, Executor, Placement, PlacementRules};
use crate::plan::bind::row_hash;
use crate::plan::{Expr, Field, Plan};
use crate::value::{Column, Type};

/// A value as the table would hold it. Where its type has no places of its own, it gets the column's.
fn as_stored(value: Expr, column: &Column) -> Expr {
    match (&value.ty, &column.ty) {
        (Type::Decimal { scale: None, .. }, Type::Decimal { scale: Some(30..), .. }) => value.cast(column.ty.clone()),
        (from, to) if from.unbounded() == to.unbounded() => value,
        (_, to) => value.cast(to.unbounded()),
    }
}

fn checksums(plan: &TargetPlan, rows: Plan, values: Vec<Expr>, planner: &Planner) -> Result<Placement> {
    let compared = values
        .iter()
        .enumerate()
        .filter(|(position, _)| !plan.load_times.contains(position))
        .map(|(_, value)| value.clone());
    let checksum = row_hash::of([Expr::text("")].into_iter().chain(compared).collect())?;
    let items = plan
        .key
        .iter()
        .map(|position| values[*position].clone())
        .chain([checksum])
        .map(|value| (Field::new("value", value.ty.clone()), value));
    place::place(
        rows.unordered().project(items),
        None,
        planner.datastores,
        PlacementRules { pushes_down: planner.options.pushes_down, may_stage: false },
    )
}

pub fn verify(plan: &TargetPlan, planner: &Planner, executor: &Executor) -> Result<Difference> {
    let not_loaded = |what: &str| Error::run(format!("{} {what}", plan.target.table.value)).hint("run the flow first");
    let mut table = (**plan.layout.existing.as_ref().ok_or_else(|| not_loaded("does not exist"))?).clone();
    let position = |column: &Column| {
        table.column_for(&column.name).ok_or_else(|| not_loaded(&format!("has no column `{}`", column.name)))
    };
    let positions: Vec<usize> = plan.columns().iter().map(position).try_collect()?;
    if table.kind == crate::plan::catalog::TableKind::Untyped {
        positions
            .iter()
            .zip(plan.columns())
            .for_each(|(position, column)| table.columns[*position].ty = column.ty.unbounded());
    }
    let stored = Plan::scan(table.into(), plan.result.origin.clone());
    let columns = positions.iter().map(|position| stored.fields[*position].column.clone()).collect_vec();
    let theirs = positions.iter().map(|position| stored.fields[*position].expr()).collect();
    let ours = plan.result.fields.iter().zip(&columns).map(|(field, column)| as_stored(field.expr(), column)).collect();
    let result = checksums(plan, plan.result.clone(), ours, planner)?;
    let stored = checksums(plan, stored, theirs, planner)?;
    let key = if plan.key.is_empty() {
        vec![Column::new("checksum", Type::TEXT)]
    } else {
        plan.key.iter().map(|position| columns[*position].clone()).collect()
    };
    difference::between(&result, &stored, &key, !plan.key.is_empty(), executor)
}
