//! Compares a target with a fresh result. Each side sends only its keys and a checksum for each.

use itertools::Itertools;

use crate::compile::{Planner, TargetPlan, schedule};
use crate::delta::difference::{self, Difference};
use crate::error::{Error, Result};
use crate::place::{self, Executor, Placement};
use crate::plan::bind::row_hash;
use crate::plan::catalog::TableKind;
use crate::plan::{Expr, Field, Plan};
use crate::project::Mode;
use crate::value::{Column, Type};

/// Casts a value to what the table would hold. A decimal without a scale of its own may get the column's.
fn as_stored(value: Expr, column: &Column) -> Expr {
    match (&value.ty, &column.ty) {
        (Type::Decimal { scale: None, .. }, Type::Decimal { scale: Some(30..), .. }) => value.cast(column.ty.clone()),
        (from, to) if from.unbounded() == to.unbounded() => value,
        (_, to) => value.cast(to.unbounded()),
    }
}

fn checksums(plan: &TargetPlan, rows: Plan, values: Vec<Expr>, planner: &Planner) -> Result<Placement> {
    let positions = (0..values.len()).filter(|position| !plan.load_times.contains(position));
    let compared = positions.map(|position| values[position].clone());
    let checksum = row_hash::of([Expr::text("")].into_iter().chain(compared).collect())?;
    let key = plan.key.iter().map(|position| values[*position].clone());
    let items = key.chain([checksum]).map(|value| (Field::new("value", value.ty.clone()), value));
    place::for_reading(rows.unordered().project(items), planner.datastores, planner.options.pushes_down)
}

/// Returns why a target cannot be held against its result, if it cannot.
pub fn why_not_verified(plan: &TargetPlan, planner: &Planner) -> Option<String> {
    let target = plan.target;
    match target.mode {
        Mode::Sync | Mode::Replace | Mode::History => None,
        Mode::Upsert => (schedule::writers(planner.datastores, &target.table.value).len() > 1)
            .then(|| "several flows load it".into()),
        Mode::View => Some("it is a view of its result".into()),
        mode => Some(format!("in mode `{mode}`, it holds the rows of all its runs, and not just one result")),
    }
}

pub fn verify(plan: &TargetPlan, planner: &Planner, executor: &Executor) -> Result<Difference> {
    let not_loaded = |what: &str| Error::run(format!("{} {what}", plan.target.table.value)).hint("run the flow first");
    let existing = plan.layout.existing.as_ref().filter(|_| plan.layout.renaming.is_none());
    let mut table = (**existing.ok_or_else(|| not_loaded("does not exist as the flow names it"))?).clone();
    let position = |column: &Column| {
        table.column_for(&column.name).ok_or_else(|| not_loaded(&format!("has no column `{}`", column.name)))
    };
    let positions: Vec<usize> = plan.columns().iter().map(position).try_collect()?;
    if table.kind == TableKind::Untyped {
        for (position, column) in positions.iter().zip(plan.columns()) {
            table.columns[*position].ty = column.ty.unbounded();
        }
    }
    let stored = plan.managed.current_of(&table, Plan::scan(table.clone().into(), plan.result.origin.clone()));
    let columns = positions.iter().map(|position| stored.fields[*position].column.clone()).collect_vec();
    let theirs = positions.iter().map(|position| stored.fields[*position].expr()).collect();
    let ours = plan.result.fields.iter().zip(&columns).map(|(field, column)| as_stored(field.expr(), column)).collect();
    let result = checksums(plan, plan.result.clone(), ours, planner)?;
    let stored = checksums(plan, stored, theirs, planner)?;
    let key = match plan.key.is_empty() {
        true => vec![Column::new("checksum", Type::TEXT)],
        false => plan.key.iter().map(|position| columns[*position].clone()).collect(),
    };
    let difference = difference::between(&result, &stored, &key, !plan.key.is_empty(), executor)?;
    // A table that is never deleted from keeps the rows that have left the result.
    Ok(if plan.target.mode.owns_table() { difference } else { Difference { extra: Default::default(), ..difference } })
}
