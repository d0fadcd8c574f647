//! The aggregates whose meaning DataFusion's own do not have: its sums wrap around, and it knows no packed decimals.

use std::fmt::Debug;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, Float64Array, Int64Array};
use arrow::datatypes::{DataType, Float64Type, Int64Type};
use itertools::Itertools;

use crate::error::Result;
use crate::function::checked_float;
use crate::function::sum::Sum;
use crate::store::engine::decimals::{Decimals, Number, Packer, compare_texts};
use crate::store::engine::forms;
use crate::value::{Type, Value, cast};

/// One group's result so far. Partial results are values like any other, and are folded in the same way.
pub trait Fold: Debug + Default + Send + Sync + 'static {
    const RETURNS: DataType;

    /// Adds each value to the state of its group. Returns about how many bytes the states have allocated for that.
    fn add(states: &mut [Self], groups: &[usize], values: &ArrayRef) -> Result<usize>;

    fn finish(states: Vec<Self>) -> Result<ArrayRef>;
}

/// Calls `add` with the group and the number of each row that is not NULL.
#[inline(always)]
fn each(groups: &[usize], values: &dyn Array, mut add: impl FnMut(usize, usize) -> Result<()>) -> Result<()> {
    match values.nulls() {
        None => groups.iter().enumerate().try_for_each(|(row, group)| add(*group, row)),
        Some(nulls) => nulls.valid_indices().try_for_each(|row| add(groups[row], row)),
    }
}

#[derive(Debug, Default)]
pub struct IntegerSum(Option<i64>);

impl Fold for IntegerSum {
    const RETURNS: DataType = DataType::Int64;

    fn add(states: &mut [Self], groups: &[usize], values: &ArrayRef) -> Result<usize> {
        let numbers = values.as_primitive::<Int64Type>().values();
        each(groups, values, |group, row| {
            let total = states[group].0.unwrap_or(0).checked_add(numbers[row]);
            states[group].0 = Some(total.ok_or_else(|| cast::out_of_range(&Type::BigInt))?);
            Ok(())
        })?;
        Ok(0)
    }

    fn finish(states: Vec<Self>) -> Result<ArrayRef> {
        Ok(Arc::new(states.into_iter().map(|state| state.0).collect::<Int64Array>()))
    }
}

#[derive(Debug, Default)]
pub struct FloatSum(pub Option<f64>);

impl FloatSum {
    #[inline]
    pub fn add_one(&mut self, number: f64) -> Result<()> {
        let before = self.0.unwrap_or(-0.0);
        let total = before + number;
        self.0 = Some(if total.is_finite() { total } else { checked_float(total, &[before, number])?.float()? });
        Ok(())
    }
}

impl Fold for FloatSum {
    const RETURNS: DataType = DataType::Float64;

    fn add(states: &mut [Self], groups: &[usize], values: &ArrayRef) -> Result<usize> {
        let numbers = values.as_primitive::<Float64Type>().values();
        each(groups, values, |group, row| states[group].add_one(numbers[row])).map(|()| 0)
    }

    fn finish(states: Vec<Self>) -> Result<ArrayRef> {
        Ok(Arc::new(states.into_iter().map(|state| state.0).collect::<Float64Array>()))
    }
}

/// The highest or the lowest of floats in their canonical form, in which NaN is the highest.
#[derive(Debug, Default)]
pub struct FloatExtreme<const IS_MAX: bool>(Option<f64>);

impl<const IS_MAX: bool> Fold for FloatExtreme<IS_MAX> {
    const RETURNS: DataType = DataType::Float64;

    fn add(states: &mut [Self], groups: &[usize], values: &ArrayRef) -> Result<usize> {
        let numbers = values.as_primitive::<Float64Type>().values();
        each(groups, values, |group, row| {
            if states[group].0.is_none_or(|best| numbers[row].total_cmp(&best).is_gt() == IS_MAX) {
                states[group].0 = Some(numbers[row]);
            }
            Ok(())
        })?;
        Ok(0)
    }

    fn finish(states: Vec<Self>) -> Result<ArrayRef> {
        Ok(Arc::new(states.into_iter().map(|state| state.0).collect::<Float64Array>()))
    }
}

#[derive(Debug, Default)]
pub struct DecimalSum {
    units: i128,
    scale: u8,
    has_value: bool,
    /// The sum of the values that are no `Number`, or would have overflowed one.
    rest: Option<Box<Sum>>,
}

impl DecimalSum {
    fn number(&self) -> Number {
        Number { units: self.units, scale: self.scale }
    }

    #[cold]
    fn add_to_rest(&mut self, text: String) -> Result<usize> {
        let allocated = if self.rest.is_none() { size_of::<Sum>() + text.len() } else { 0 };
        self.rest.get_or_insert_default().add(&text.into(), false).map(|()| allocated)
    }
}

impl Fold for DecimalSum {
    const RETURNS: DataType = DataType::BinaryView;

    fn add(states: &mut [Self], groups: &[usize], values: &ArrayRef) -> Result<usize> {
        let decimals = Decimals::new(values)?;
        let mut allocated = 0;
        each(groups, values, |group, row| {
            let state = &mut states[group];
            state.has_value = true;
            match decimals.number(row).and_then(|number| state.number().plus(number)) {
                Some(total) => (state.units, state.scale) = (total.units, total.scale),
                None => allocated += state.add_to_rest(decimals.text(row))?,
            }
            Ok(())
        })?;
        Ok(allocated)
    }

    fn finish(states: Vec<Self>) -> Result<ArrayRef> {
        let nulls = states.iter().map(|state| state.has_value).collect();
        let mut totals = Packer::with_capacity(states.len());
        for mut state in states {
            let Some(mut rest) = state.rest.take() else {
                totals.push(state.number());
                continue;
            };
            rest.add(&state.number().text().into(), false)?;
            totals.push_text(rest.total().text()?);
        }
        totals.finish(Some(nulls))
    }
}

/// The highest or the lowest decimal, with its own scale.
#[derive(Debug, Default)]
pub enum DecimalExtreme<const IS_MAX: bool> {
    #[default]
    Nothing,
    Number(Number),
    Text(String),
}

impl<const IS_MAX: bool> Fold for DecimalExtreme<IS_MAX> {
    const RETURNS: DataType = DataType::BinaryView;

    fn add(states: &mut [Self], groups: &[usize], values: &ArrayRef) -> Result<usize> {
        let decimals = Decimals::new(values)?;
        let mut allocated = 0;
        each(groups, values, |group, row| {
            let number = decimals.number(row);
            let by_text = |best: &str| compare_texts(&decimals.text(row), best);
            let order = match &states[group] {
                Self::Nothing => None,
                Self::Number(best) => {
                    number.and_then(|number| number.compare(*best)).or_else(|| Some(by_text(&best.text())))
                }
                Self::Text(best) => Some(by_text(best)),
            };
            if order.is_none_or(|order| order.is_eq() || order.is_gt() == IS_MAX) {
                allocated += if number.is_none() && order.is_none() { size_of::<Self>() } else { 0 };
                states[group] = number.map_or_else(|| Self::Text(decimals.text(row)), Self::Number);
            }
            Ok(())
        })?;
        Ok(allocated)
    }

    fn finish(states: Vec<Self>) -> Result<ArrayRef> {
        let mut results = Packer::with_capacity(states.len());
        for state in &states {
            match state {
                Self::Nothing => results.push(Number::default()),
                Self::Number(number) => results.push(*number),
                Self::Text(text) => results.push_text(text),
            }
        }
        results.finish(Some(states.iter().map(|state| !matches!(state, Self::Nothing)).collect()))
    }
}

#[derive(Debug, Default)]
pub struct IntervalSum(Sum);

impl Fold for IntervalSum {
    const RETURNS: DataType = DataType::Utf8View;

    fn add(states: &mut [Self], groups: &[usize], values: &ArrayRef) -> Result<usize> {
        let texts = values.as_string_view();
        each(groups, values, |group, row| states[group].0.add(&Value::from(texts.value(row)), true)).map(|()| 0)
    }

    fn finish(states: Vec<Self>) -> Result<ArrayRef> {
        forms::array_of(&states.iter().map(|state| state.0.total()).collect_vec(), &Type::Interval)
    }
}

/// The pieces of a `string_agg`, one after another.
#[derive(Debug, Default)]
pub struct Pieces(Vec<u8>);

impl Fold for Pieces {
    const RETURNS: DataType = DataType::Binary;

    fn add(states: &mut [Self], groups: &[usize], values: &ArrayRef) -> Result<usize> {
        let pieces = values.as_binary::<i32>();
        let mut allocated = 0;
        each(groups, values, |group, row| {
            states[group].0.extend(pieces.value(row));
            allocated += pieces.value(row).len();
            Ok(())
        })?;
        Ok(allocated)
    }

    fn finish(states: Vec<Self>) -> Result<ArrayRef> {
        let gathered = states.into_iter().map(|state| Some(state.0).filter(|pieces| !pieces.is_empty()));
        Ok(Arc::new(gathered.collect::<BinaryArray>()))
    }
}
