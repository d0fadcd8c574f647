//! Computes expressions over whole batches.

mod compare;
mod evaluate;
mod kernels;
mod program;

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Datum, RecordBatch, UInt32Array, new_null_array};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{DataType, SchemaRef};

pub use compare::{compare_values, equatable, orderable};

use super::forms;
use crate::error::{Error, Result};
use crate::plan::{ColumnId, Expr, Field};
use crate::value::Owned;
use crate::value::batch::Cells;
use evaluate::Scope;
use program::Program;

/// Which columns the batches of a stream have, and in which Arrow types.
#[derive(Clone)]
pub struct Layout {
    pub ids: Arc<[ColumnId]>,
    pub schema: SchemaRef,
    positions: Arc<HashMap<ColumnId, usize>>,
}

impl Layout {
    pub fn new(columns: impl IntoIterator<Item = (ColumnId, DataType)>) -> Layout {
        let (ids, types): (Vec<_>, Vec<_>) = columns.into_iter().unzip();
        let positions = Arc::new(ids.iter().copied().zip(0..).collect());
        Layout { ids: ids.into(), schema: forms::schema(types), positions }
    }

    pub fn of(fields: &[Field]) -> Layout {
        Layout::new(fields.iter().map(|field| (field.id, forms::arrow_type(&field.column.ty))))
    }

    pub fn position(&self, id: ColumnId) -> Result<usize> {
        self.positions.get(&id).copied().ok_or_else(|| Error::internal("the engine has lost a column"))
    }

    pub fn column(&self, position: usize) -> (ColumnId, DataType) {
        (self.ids[position], self.schema.field(position).data_type().clone())
    }

    pub fn columns(&self) -> impl Iterator<Item = (ColumnId, DataType)> {
        (0..self.ids.len()).map(|position| self.column(position))
    }

    /// A column that is only passed on keeps its Arrow type.
    pub fn type_of(&self, expr: &Expr) -> DataType {
        let position = expr.column().and_then(|id| self.positions.get(&id));
        position.map_or_else(|| forms::arrow_type(&expr.ty), |position| self.column(*position).1)
    }

    /// Returns `form` of the expression, unless it is a `Decimal128` column, which Arrow compares rightly as it is.
    pub fn key(&self, expr: &Expr, form: fn(Expr) -> Result<Expr>) -> Result<Expr> {
        if let DataType::Decimal128(..) = self.type_of(expr) { Ok(expr.clone()) } else { form(expr.clone()) }
    }
}

/// An expression's values: one for each row, or one for all of them.
#[derive(Clone)]
struct Operand {
    array: ArrayRef,
    is_constant: bool,
}

impl Operand {
    fn of(array: ArrayRef) -> Operand {
        Operand { array, is_constant: false }
    }

    fn null(ty: &DataType) -> Operand {
        Operand { array: new_null_array(ty, 1), is_constant: true }
    }

    fn is_null(&self) -> bool {
        self.is_constant && self.array.is_null(0)
    }

    /// Returns where in the array a row's value is.
    #[inline(always)]
    fn index(&self, row: usize) -> usize {
        if self.is_constant { 0 } else { row }
    }

    fn converted(&self, to: &DataType) -> Result<Operand> {
        Ok(Operand { array: forms::convert(&self.array, to)?, is_constant: self.is_constant })
    }

    fn into_array(self, rows: usize) -> Result<ArrayRef> {
        if !self.is_constant || rows == 1 {
            return Ok(self.array);
        }
        Ok(arrow::compute::take(&self.array, &UInt32Array::from_value(0, rows), None)?)
    }
}

impl Datum for Operand {
    fn get(&self) -> (&dyn Array, bool) {
        (self.array.as_ref(), self.is_constant)
    }
}

/// An expression that is ready to be computed over batches of one layout.
pub struct Formula {
    program: Program,
    pub returns: DataType,
}

impl Formula {
    pub fn new(expr: &Expr, layout: &Layout) -> Result<Formula> {
        Ok(Formula { program: Program::new(expr, layout)?, returns: layout.type_of(expr) })
    }

    /// The batch must have a row, or a constant that fails would fail for none.
    pub fn evaluate(&self, batch: &RecordBatch) -> Result<ArrayRef> {
        let scope = Scope::of(batch.columns(), batch.num_rows());
        self.program.evaluate(&scope)?.converted(&self.returns)?.into_array(batch.num_rows())
    }
}

/// Computes an expression that reads no column.
pub fn constant(expr: &Expr) -> Result<Owned> {
    if let Some(value) = expr.constant() {
        return Ok(value.clone());
    }
    let values = Program::new(expr, &Layout::of(&[]))?.evaluate(&Scope::of(&[], 1))?;
    Ok(Cells::new(&forms::physical(&values.array)?)?.get(0).into_owned())
}

/// Conditions that must all be true. None that could fail sees a row that an earlier one has turned down.
pub struct Predicate(Vec<Program>);

impl Predicate {
    pub fn new(conditions: &[Expr], layout: &Layout) -> Result<Predicate> {
        conditions.iter().map(|condition| Program::new(condition, layout)).collect::<Result<_>>().map(Predicate)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Clears the bit of each row that does not meet the conditions.
    pub fn narrow(&self, columns: &[ArrayRef], rows: BooleanBuffer) -> Result<BooleanBuffer> {
        let scope = Scope::of(columns, rows.len());
        self.0.iter().try_fold(rows, |rows, condition| condition.true_among(&scope, &rows))
    }
}
