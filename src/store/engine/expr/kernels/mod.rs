//! Calls functions on arrays.
//!
//! Every function has a row kernel, which defines it. The common ones also have an *array kernel*, which is quick and
//! never fails: where a row would overflow or is otherwise unusual, it declines, and the row kernel does that batch.

mod dates;
mod numbers;
mod text;

use arrow::array::{ArrayRef, AsArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::Int64Type;
use itertools::Itertools;

use super::Operand;
use crate::error::Result;
use crate::function::Function;
use crate::store::engine::forms;
use crate::value::batch::{ArrayBuilder, Cells};

/// Gets the arguments, of which no constant is NULL, and the number of rows.
type ArrayKernel = fn(&[Operand], usize) -> Option<ArrayRef>;

pub struct Kernel {
    function: &'static Function,
    for_arrays: Option<ArrayKernel>,
}

impl Kernel {
    pub fn new(function: &'static Function) -> Kernel {
        let for_arrays = [numbers::kernel, text::kernel, dates::kernel].iter().find_map(|find| find(function));
        Kernel { function, for_arrays }
    }

    pub(super) fn apply(&self, args: &[Operand], rows: usize) -> Result<Operand> {
        if args.iter().any(Operand::is_null) {
            return Ok(Operand::null(&forms::arrow_type(&self.function.returns)));
        }
        let is_constant = args.iter().all(|arg| arg.is_constant);
        let rows = if is_constant { 1 } else { rows };
        let array =
            self.for_arrays.and_then(|kernel| kernel(args, rows)).map_or_else(|| self.by_row(args, rows), Ok)?;
        Ok(Operand { array, is_constant })
    }

    fn by_row(&self, args: &[Operand], rows: usize) -> Result<ArrayRef> {
        let arrays: Vec<ArrayRef> = args.iter().map(|arg| forms::physical(&arg.array)).try_collect()?;
        let cells: Vec<Cells> = arrays.iter().map(|array| Cells::new(array)).try_collect()?;
        let mut results = ArrayBuilder::new(self.function.returns.form());
        let mut values = Vec::new();
        for row in 0..rows {
            values.clear();
            values.extend(cells.iter().zip(args).map(|(cells, arg)| cells.get(arg.index(row))));
            results.push(&self.function.call(&values)?)?;
        }
        forms::from_physical(&results.finish(), &self.function.returns)
    }
}

/// Marks the rows in which any argument is NULL. No constant may be NULL.
pub(super) fn shared_nulls(args: &[Operand]) -> Option<NullBuffer> {
    let varying = args.iter().filter(|arg| !arg.is_constant);
    varying.fold(None, |nulls, arg| NullBuffer::union(nulls.as_ref(), arg.array.nulls()))
}

fn constant_integer(arg: &Operand) -> Option<i64> {
    Some(arg.array.as_primitive_opt::<Int64Type>().filter(|_| arg.is_constant)?.value(0))
}

fn constant_text(arg: &Operand) -> Option<&str> {
    Some(arg.array.as_string_view_opt().filter(|_| arg.is_constant)?.value(0))
}

#[cfg(test)]
mod tests;
