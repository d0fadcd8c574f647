//! Registers downflow's functions with DataFusion.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use datafusion::common::{DataFusionError, Result as Computed, ScalarValue};
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, ColumnarValue, Signature, Volatility, create_udf,
};
use datafusion::prelude::SessionContext;

use crate::error::{Error, Result};
use crate::function::{self, Function, sum::Sum};
use crate::sql::dialect::local::{SUM_DECIMAL, SUM_INTERVAL};
use crate::value::Value;
use crate::value::batch::{ArrayBuilder, Cells, arrow_type};

fn failure(error: Error) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}

pub fn register(session: &SessionContext) {
    for function in function::kernels() {
        let params = function.params.iter().map(|ty| arrow_type(ty.form())).collect();
        let returns = arrow_type(function.returns.form());
        let kernel = Arc::new(move |args: &[ColumnarValue]| apply(function, args));
        session.register_udf(create_udf(&function.id, params, returns, Volatility::Immutable, kernel));
    }
    for (name, is_interval) in [(SUM_DECIMAL, false), (SUM_INTERVAL, true)] {
        let signature = Signature::exact(vec![DataType::Utf8], Volatility::Immutable);
        session.register_udaf(AggregateUDF::from(EngineSum { name, is_interval, signature }));
    }
}

fn apply(function: &Function, args: &[ColumnarValue]) -> Computed<ColumnarValue> {
    let rows = args.iter().find_map(|arg| if let ColumnarValue::Array(array) = arg { Some(array.len()) } else { None });
    let length = |arg: &ColumnarValue| if matches!(arg, ColumnarValue::Scalar(_)) { 1 } else { rows.unwrap_or(1) };
    let arrays: Vec<ArrayRef> = args.iter().map(|arg| arg.to_array(length(arg))).collect::<Computed<_>>()?;
    let compute = || -> Result<ArrayRef> {
        let cells: Vec<Cells> = arrays.iter().map(|array| Cells::new(array)).collect::<Result<_>>()?;
        let mut results = ArrayBuilder::new(function.returns.form());
        let mut values = Vec::new();
        for row in 0..rows.unwrap_or(1) {
            values.clear();
            values.extend(cells.iter().zip(&arrays).map(|(cells, array)| cells.get(row.min(array.len() - 1))));
            results.push(&function.call(&values)?)?;
        }
        Ok(results.finish())
    };
    let results = compute().map_err(failure)?;
    match rows {
        Some(_) => Ok(ColumnarValue::Array(results)),
        None => ScalarValue::try_from_array(&results, 0).map(ColumnarValue::Scalar),
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct EngineSum {
    name: &'static str,
    is_interval: bool,
    signature: Signature,
}

impl AggregateUDFImpl for EngineSum {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Computed<DataType> {
        Ok(DataType::Utf8)
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Computed<Box<dyn Accumulator>> {
        let seen = args.is_distinct.then(Default::default);
        Ok(Box::new(Total { sum: Sum::default(), is_interval: self.is_interval, seen }))
    }
}

#[derive(Debug)]
struct Total {
    sum: Sum,
    is_interval: bool,
    /// The values so far, for DISTINCT. Joined by commas, they are also the accumulator's state.
    seen: Option<std::collections::BTreeSet<String>>,
}

impl Total {
    fn each(&mut self, array: &ArrayRef, mut change: impl FnMut(&mut Self, &Value) -> Result<()>) -> Computed<()> {
        let cells = Cells::new(array).map_err(failure)?;
        let mut values = (0..array.len()).map(|row| cells.get(row)).filter(|value| !value.is_null());
        values.try_for_each(|value| change(self, &value)).map_err(failure)
    }
}

impl Accumulator for Total {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Computed<()> {
        self.each(&values[0], |total, value| {
            for part in value.text()?.split(',') {
                if total.seen.as_mut().is_none_or(|seen| seen.insert(part.into())) {
                    total.sum.add(&part.into(), total.is_interval)?;
                }
            }
            Ok(())
        })
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Computed<()> {
        self.update_batch(states)
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Computed<()> {
        self.each(&values[0], |total, value| total.sum.remove(value, total.is_interval))
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> Computed<ScalarValue> {
        Ok(ScalarValue::Utf8(if let Value::Text(total) = self.sum.total() { Some(total.into_owned()) } else { None }))
    }

    fn state(&mut self) -> Computed<Vec<ScalarValue>> {
        Ok(vec![match &self.seen {
            Some(seen) if !seen.is_empty() => itertools::join(seen, ",").into(),
            _ => self.evaluate()?,
        }])
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.seen.as_ref().map_or(0, |seen| seen.len() * 64)
    }
}
