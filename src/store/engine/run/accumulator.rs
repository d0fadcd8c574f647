//! Lets DataFusion run a `Fold` as an aggregate function.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray};
use arrow::datatypes::DataType;
use datafusion_common::{Result as Computed, ScalarValue};
use datafusion_expr::function::AccumulatorArgs;
use datafusion_expr::{Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, GroupsAccumulator, Signature, Volatility};

use super::folds::Fold;
use crate::store::engine::forms;

pub fn function<F: Fold>() -> Arc<AggregateUDF> {
    Arc::new(AggregateUDF::from(FoldFunction {
        name: std::any::type_name::<F>(),
        signature: Signature::any(1, Volatility::Immutable),
        returns: F::RETURNS,
        for_all_rows: || Box::new(States::<F>::default()),
        for_groups: || Box::new(States::<F>::default()),
    }))
}

#[derive(Debug)]
struct FoldFunction {
    name: &'static str,
    signature: Signature,
    returns: DataType,
    for_all_rows: fn() -> Box<dyn Accumulator>,
    for_groups: fn() -> Box<dyn GroupsAccumulator>,
}

impl PartialEq for FoldFunction {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for FoldFunction {}

impl std::hash::Hash for FoldFunction {
    fn hash<H: std::hash::Hasher>(&self, hasher: &mut H) {
        self.name.hash(hasher);
    }
}

impl AggregateUDFImpl for FoldFunction {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Computed<DataType> {
        Ok(self.returns.clone())
    }

    fn accumulator(&self, _: AccumulatorArgs) -> Computed<Box<dyn Accumulator>> {
        Ok((self.for_all_rows)())
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(&self, _: AccumulatorArgs) -> Computed<Box<dyn GroupsAccumulator>> {
        Ok((self.for_groups)())
    }
}

#[derive(Debug, Default)]
struct States<F> {
    groups: Vec<F>,
    allocated: usize,
}

/// No call has a filter, since the binder makes a CASE of FILTER.
impl<F: Fold> GroupsAccumulator for States<F> {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        _: Option<&BooleanArray>,
        count: usize,
    ) -> Computed<()> {
        self.groups.resize_with(count, F::default);
        self.allocated += F::add(&mut self.groups, groups, &values[0])?;
        Ok(())
    }

    fn merge_batch(&mut self, values: &[ArrayRef], groups: &[usize], count: usize) -> Computed<()> {
        GroupsAccumulator::update_batch(self, values, groups, None, count)
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> Computed<ArrayRef> {
        let before = self.groups.len().max(1);
        let finished = emit_to.take_needed(&mut self.groups);
        self.allocated = self.allocated / before * self.groups.len();
        Ok(F::finish(finished)?)
    }

    fn state(&mut self, emit_to: EmitTo) -> Computed<Vec<ArrayRef>> {
        Ok(vec![GroupsAccumulator::evaluate(self, emit_to)?])
    }

    fn convert_to_state(&self, values: &[ArrayRef], _: Option<&BooleanArray>) -> Computed<Vec<ArrayRef>> {
        Ok(vec![forms::convert(&values[0], &F::RETURNS)?])
    }

    fn size(&self) -> usize {
        self.groups.capacity() * size_of::<F>() + self.allocated
    }

    fn shrink_to_fit(&mut self) {
        self.groups.shrink_to_fit();
    }
}

/// Without GROUP BY, all rows are one group.
impl<F: Fold> Accumulator for States<F> {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Computed<()> {
        GroupsAccumulator::update_batch(self, values, &vec![0; values[0].len()], None, 1)
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Computed<()> {
        Accumulator::update_batch(self, states)
    }

    fn evaluate(&mut self) -> Computed<ScalarValue> {
        self.groups.resize_with(1, F::default);
        ScalarValue::try_from_array(&GroupsAccumulator::evaluate(self, EmitTo::All)?, 0)
    }

    fn state(&mut self) -> Computed<Vec<ScalarValue>> {
        Ok(vec![Accumulator::evaluate(self)?])
    }

    fn size(&self) -> usize {
        GroupsAccumulator::size(self)
    }
}
