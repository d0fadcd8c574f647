//! `apply`: the result's rows are changes, of which each key's last is carried out.

use itertools::Itertools;

use super::change::{Change, Condition};
use super::load::Load;
use super::shape::Shape;
use super::sync;
use crate::error::Result;
use crate::plan::{Comparison, Direction, Expr, Field, Op, Plan, WindowFunction};
use crate::project::TargetConfig;
use crate::value::Type;

/// Moves the operation and the sequence to the end of the result, and returns the number of columns before them.
pub fn arrange(target: &TargetConfig, result: Plan) -> Result<(Plan, usize)> {
    let columns = result.columns();
    let steering_names = target.operation.iter().chain(&target.sequence);
    let steering: Vec<usize> = steering_names.map(|name| name.position_in(&columns)).try_collect()?;
    let loaded = (0..result.fields.len()).filter(|position| !steering.contains(position)).collect_vec();
    let in_order = loaded.iter().chain(&steering).map(|position| &result.fields[*position]);
    let mut items = in_order.map(|field| (field.renewed(), field.expr())).collect_vec();
    let Some((field, operation)) = items.get_mut(loaded.len()) else { return Ok((result, loaded.len())) };
    *operation = Expr::call("upper", vec![operation.take().cast(Type::TEXT)])?;
    *field = Field::new(&field.column.name, Type::TEXT);
    // The operation B marks the image of a row before its update, which is no change of its own.
    let is_image = field.expr().compare(Comparison::Same, Expr::text("B"));
    Ok((result.project(items).filter([is_image.negated()]), loaded.len()))
}

/// Keeps each key's highest sequence. Two rows that share it stay, and are then refused as a repeated key.
pub fn pick_last(changes: Plan, key: &[usize]) -> Plan {
    let fields = changes.fields.clone();
    let place = Field::new("place", Type::BigInt);
    let descending = Direction { descending: true, nulls_first: false };
    let latest_first = Vec::from_iter(fields.last().map(|sequence| (sequence.expr(), descending)));
    let mut rank = Expr::row_number(key.iter().map(|position| fields[*position].expr()).collect(), latest_first);
    if let Op::Window(window) = &mut rank.op {
        window.function = WindowFunction::Named("rank");
    }
    let is_last = place.expr().compare(Comparison::Equal, Expr::bigint(1));
    changes.window(vec![(place, rank)]).filter([is_last]).select(&fields)
}

pub(super) fn shape(key: &[usize], loaded: usize) -> Shape {
    Shape { primary_key: key.to_vec(), operation: Some(loaded), ..Shape::default() }
}

pub(super) fn changes(load: &Load) -> Vec<Change> {
    let operation = &load.steering[0];
    let is_deleted = Condition::HasNew(vec![Condition::NewIs(operation.clone(), "D")]);
    sync::merge(load, Some(is_deleted), &[Condition::NewIsNot(operation.clone(), "D")])
}
