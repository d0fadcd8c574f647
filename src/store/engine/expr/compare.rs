//! Equality and order, as the contract has them.

use std::cmp::Ordering;
use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::kernels::cmp;
use arrow::datatypes::DataType;
use arrow::row::{RowConverter, SortField};
use itertools::Itertools;

use super::Operand;
use super::kernels::shared_nulls;
use crate::error::Result;
use crate::plan::{Comparison, Expr};
use crate::store::engine::decimals::{Decimals, compare_texts};
use crate::store::engine::forms;
use crate::value::{Owned, Type, Value, order};

/// Returns a form of the value that has the same bytes as every equal one. It equals the value, and can stand for it.
pub fn equatable(value: Expr) -> Result<Expr> {
    match &value.ty {
        Type::Decimal { scale, .. } => {
            let places = Expr::literal(i64::from(scale.unwrap_or(0)), Type::Int);
            Expr::call("places", vec![value, places])
        }
        // Arrow tells -0 from 0, and one NaN from another.
        Type::Interval | Type::Real | Type::Double => Expr::call("canonical", vec![value]),
        _ => Ok(value),
    }
}

/// Returns a form of the value that Arrow sorts as the contract sorts the value.
pub fn orderable(value: Expr) -> Result<Expr> {
    match value.ty {
        Type::Decimal { .. } | Type::Interval => Expr::call("order", vec![value]),
        _ => equatable(value),
    }
}

/// Returns the form of a value that `compare` needs.
pub(super) fn operand(comparison: Comparison, value: Expr) -> Result<Expr> {
    match comparison {
        _ if value.ty.is_decimal() => Ok(value),
        _ if comparison.is_ordering() => orderable(value),
        _ => equatable(value),
    }
}

/// Compares two values that are not NULL, and are either decimals or in their `orderable` form.
pub fn compare_values(left: &Value, right: &Value, ty: &Type) -> Option<Ordering> {
    Some(match (left, right) {
        (Value::Text(left), Value::Text(right)) if ty.is_decimal() => compare_texts(left, right),
        (Value::Text(left), Value::Text(right)) => left.cmp(right),
        (Value::Int(left), Value::Int(right)) => left.cmp(right),
        (Value::Float(left), Value::Float(right)) => left.total_cmp(right),
        (Value::Bool(left), Value::Bool(right)) => left.cmp(right),
        (Value::Bytes(left), Value::Bytes(right)) => left.cmp(right),
        _ => return None,
    })
}

pub(super) fn compare(comparison: Comparison, args: &[Operand], rows: usize) -> Result<Operand> {
    let is_constant = args.iter().all(|arg| arg.is_constant);
    if let Some(null) = args.iter().position(Operand::is_null) {
        return Ok(match comparison {
            Comparison::Same => {
                Operand { array: Arc::new(arrow::compute::is_null(&args[1 - null].array)?), is_constant }
            }
            _ => Operand::null(&DataType::Boolean),
        });
    }
    let left = &args[0];
    let right = &args[1];
    let results = match comparison {
        _ if matches!(left.array.data_type(), DataType::Decimal128(..) | DataType::BinaryView) => {
            compare_decimals(comparison, args, if is_constant { 1 } else { rows })?
        }
        Comparison::Equal => cmp::eq(left, right)?,
        Comparison::NotEqual => cmp::neq(left, right)?,
        Comparison::Less => cmp::lt(left, right)?,
        Comparison::LessOrEqual => cmp::lt_eq(left, right)?,
        Comparison::Greater => cmp::gt(left, right)?,
        Comparison::GreaterOrEqual => cmp::gt_eq(left, right)?,
        Comparison::Same => cmp::not_distinct(left, right)?,
    };
    Ok(Operand { array: Arc::new(results), is_constant })
}

#[inline(always)]
fn where_ordered(comparison: Comparison, rows: usize, order: impl Fn(usize) -> Ordering) -> BooleanBuffer {
    match comparison {
        Comparison::Equal | Comparison::Same => BooleanBuffer::collect_bool(rows, |row| order(row).is_eq()),
        Comparison::NotEqual => BooleanBuffer::collect_bool(rows, |row| order(row).is_ne()),
        Comparison::Less => BooleanBuffer::collect_bool(rows, |row| order(row).is_lt()),
        Comparison::LessOrEqual => BooleanBuffer::collect_bool(rows, |row| order(row).is_le()),
        Comparison::Greater => BooleanBuffer::collect_bool(rows, |row| order(row).is_gt()),
        Comparison::GreaterOrEqual => BooleanBuffer::collect_bool(rows, |row| order(row).is_ge()),
    }
}

fn compare_decimals(comparison: Comparison, args: &[Operand], rows: usize) -> Result<BooleanArray> {
    let left = Decimals::new(&args[0].array)?;
    let right = Decimals::new(&args[1].array)?;
    let nulls = shared_nulls(args);
    let results = if let Decimals::Fixed { units, scale } = left
        && args[1].is_constant
        && let Some(limit) = right.number(0).and_then(|number| number.units_at(scale))
    {
        where_ordered(comparison, rows, |row| units[row].cmp(&limit))
    } else {
        where_ordered(comparison, rows, |row| {
            let in_left = args[0].index(row);
            let in_right = args[1].index(row);
            match left.number(in_left).zip(right.number(in_right)).and_then(|(left, right)| left.compare(right)) {
                Some(order) => order,
                None if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) => Ordering::Equal,
                None => compare_texts(&left.text(in_left), &right.text(in_right)),
            }
        })
    };
    let Some(nulls) = nulls.as_ref().filter(|_| comparison == Comparison::Same) else {
        return Ok(BooleanArray::new(results, nulls));
    };
    let both_null = BooleanBuffer::collect_bool(rows, |row| args.iter().all(|arg| arg.array.is_null(arg.index(row))));
    Ok(BooleanArray::new(&(&results & nulls.inner()) | &both_null, None))
}

/// The constants of a long IN list.
pub struct ValueSet {
    ty: DataType,
    converter: RowConverter,
    members: HashSet<Box<[u8]>>,
    has_null: bool,
}

impl ValueSet {
    pub fn new(constants: &[&Owned], ty: &Type) -> Result<ValueSet> {
        let canonical: Vec<Owned> = constants.iter().map(|value| order::canonical(value, ty)).try_collect()?;
        let array = forms::array_of(&canonical, ty)?;
        let has_null = array.null_count() > 0;
        let converter = RowConverter::new(vec![SortField::new(array.data_type().clone())])?;
        let members = converter.convert_columns(&[array])?.iter().map(|row| row.as_ref().into()).collect();
        Ok(ValueSet { ty: forms::arrow_type(ty), converter, members, has_null })
    }

    /// The values must be in their `equatable` form.
    pub fn contains(&self, values: &ArrayRef) -> Result<BooleanArray> {
        let rows = self.converter.convert_columns(&[forms::convert(values, &self.ty)?])?;
        let found = BooleanBuffer::collect_bool(values.len(), |row| self.members.contains(rows.row(row).as_ref()));
        let undecided = self.has_null.then(|| NullBuffer::new(found.clone()));
        Ok(BooleanArray::new(found, NullBuffer::union(values.nulls(), undecided.as_ref())))
    }
}
