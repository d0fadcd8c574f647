//! Runs a program. A part under CASE, COALESCE, AND or OR sees only the rows that reach it, unless it cannot fail.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, BooleanBufferBuilder, StringViewBuilder, new_null_array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::{FilterBuilder, FilterPredicate};
use arrow::datatypes::DataType;
use itertools::Itertools;

use super::program::{Program, Slot, Step};
use super::{Operand, compare};
use crate::error::{Error, Result};

/// Even a cheap condition is computed for the wanted rows alone, if they are fewer than one in this many.
const SPARSE: usize = 12;

/// Some rows, and the values that an expression can read for them.
pub struct Scope<'a> {
    rows: usize,
    source: Source<'a>,
}

enum Source<'a> {
    Columns(&'a [ArrayRef]),
    Narrowed { outer: &'a Scope<'a>, kept: FilterPredicate, known: RefCell<HashMap<Slot, Operand>> },
    Named { outer: &'a Scope<'a>, name: u32, value: Operand },
}

impl<'a> Scope<'a> {
    pub fn of(columns: &'a [ArrayRef], rows: usize) -> Scope<'a> {
        Scope { rows, source: Source::Columns(columns) }
    }

    fn read(&self, slot: Slot) -> Result<Operand> {
        match (&self.source, slot) {
            (Source::Columns(columns), Slot::Column(position)) => Ok(Operand::of(columns[position].clone())),
            (Source::Columns(_), Slot::Named(_)) => Err(Error::internal("a name has no value")),
            (Source::Named { name, value, .. }, _) if slot == Slot::Named(*name) => Ok(value.clone()),
            (Source::Named { outer, .. }, _) => outer.read(slot),
            (Source::Narrowed { outer, kept, known }, _) => {
                if let Some(values) = known.borrow().get(&slot) {
                    return Ok(values.clone());
                }
                let all = outer.read(slot)?;
                let values = if all.is_constant { all } else { Operand::of(kept.filter(&all.array)?) };
                known.borrow_mut().insert(slot, values.clone());
                Ok(values)
            }
        }
    }
}

fn booleans(values: Operand, rows: usize) -> Result<BooleanArray> {
    Ok(values.converted(&DataType::Boolean)?.into_array(rows)?.as_boolean().clone())
}

/// Puts one bit at each row that is set in `rows`.
fn scatter(bits: &BooleanBuffer, rows: &BooleanBuffer) -> BooleanBuffer {
    let mut scattered = BooleanBufferBuilder::new(rows.len());
    scattered.append_n(rows.len(), false);
    rows.set_indices().zip(bits).filter(|(_, bit)| *bit).for_each(|(row, _)| scattered.set_bit(row, true));
    scattered.finish()
}

impl Program {
    pub(super) fn evaluate(&self, scope: &Scope) -> Result<Operand> {
        let args = || self.args.iter().map(|arg| arg.evaluate(scope)).collect::<Result<Vec<_>>>();
        let of_first = |compute: &dyn Fn(&ArrayRef) -> Result<BooleanArray>| {
            let first = self.args[0].evaluate(scope)?;
            Ok(Operand { array: Arc::new(compute(&first.array)?), ..first })
        };
        match &self.step {
            Step::Read(slot) => scope.read(*slot),
            Step::Constant(value) => Ok(value.clone()),
            Step::Call(kernel) => kernel.apply(&args()?, scope.rows),
            Step::Compare(comparison) => compare::compare(*comparison, &args()?, scope.rows),
            Step::InSet(set) => of_first(&|values| set.contains(values)),
            Step::And => self.connect(scope, false),
            Step::Or => self.connect(scope, true),
            Step::Not => {
                of_first(&|values| Ok(arrow::compute::not(&booleans(Operand::of(values.clone()), values.len())?)?))
            }
            Step::IsNull => of_first(&|values| Ok(arrow::compute::is_null(values)?)),
            Step::Concat => concat(&args()?, scope.rows),
            Step::Case(ty) => self.case(scope, ty),
            Step::Coalesce(ty) => self.coalesce(scope, ty),
            Step::Let(name) => {
                let source = Source::Named { outer: scope, name: *name, value: self.args[0].evaluate(scope)? };
                self.args[1].evaluate(&Scope { rows: scope.rows, source })
            }
        }
    }

    /// Gives values only for the rows that are set in `rows`.
    fn evaluate_for(&self, scope: &Scope, rows: &BooleanBuffer) -> Result<Operand> {
        match rows.count_set_bits() {
            0 => Ok(Operand::null(&DataType::Boolean)),
            count if count == scope.rows => self.evaluate(scope),
            count => {
                let kept = FilterBuilder::new(&BooleanArray::new(rows.clone(), None)).build();
                let source = Source::Narrowed { outer: scope, kept, known: RefCell::default() };
                self.evaluate(&Scope { rows: count, source })
            }
        }
    }

    /// Gives a boolean for every row, but only those of `rows` have a meaning.
    fn test(&self, scope: &Scope, rows: &BooleanBuffer) -> Result<BooleanArray> {
        let count = rows.count_set_bits();
        if count == 0 {
            return Ok(BooleanArray::new(rows.clone(), None));
        }
        if count == scope.rows || self.is_cheap && count * SPARSE > scope.rows {
            return booleans(self.evaluate(scope)?, scope.rows);
        }
        let results = booleans(self.evaluate_for(scope, rows)?, count)?;
        let nulls = results.nulls().map(|nulls| NullBuffer::new(scatter(nulls.inner(), rows)));
        Ok(BooleanArray::new(scatter(results.values(), rows), nulls))
    }

    pub(super) fn true_among(&self, scope: &Scope, rows: &BooleanBuffer) -> Result<BooleanBuffer> {
        let results = self.test(scope, rows)?;
        let met = rows & results.values();
        Ok(results.nulls().map_or_else(|| met.clone(), |nulls| &met & nulls.inner()))
    }

    /// Computes OR, which an argument that is true settles, or AND, which one that is false settles.
    fn connect(&self, scope: &Scope, settled_by: bool) -> Result<Operand> {
        let mut open = BooleanBuffer::new_set(scope.rows);
        let mut unknown: Option<BooleanBuffer> = None;
        for arg in &self.args {
            let results = arg.test(scope, &open)?;
            let mut stays_open = if settled_by { !results.values() } else { results.values().clone() };
            if let Some(nulls) = results.nulls() {
                let missing = !nulls.inner();
                stays_open = &stays_open | &missing;
                unknown = Some(unknown.map_or_else(|| missing.clone(), |unknown| &unknown | &missing));
            }
            open = &open & &stays_open;
        }
        let nulls = unknown.map(|unknown| NullBuffer::new(!&(&unknown & &open)));
        Ok(Operand::of(Arc::new(BooleanArray::new(if settled_by { !&open } else { open }, nulls))))
    }

    fn case(&self, scope: &Scope, ty: &DataType) -> Result<Operand> {
        let mut choices = Choices::new(scope.rows, ty);
        let mut open = BooleanBuffer::new_set(scope.rows);
        for branch in self.args.chunks(2) {
            let (chosen, value) = match branch {
                [condition, value] => (condition.true_among(scope, &open)?, value),
                _ => (open.clone(), &branch[0]),
            };
            choices.add(&value.evaluate_for(scope, &chosen)?, &chosen)?;
            open = &open ^ &chosen;
        }
        choices.finish()
    }

    fn coalesce(&self, scope: &Scope, ty: &DataType) -> Result<Operand> {
        let mut choices = Choices::new(scope.rows, ty);
        let mut open = BooleanBuffer::new_set(scope.rows);
        for (position, arg) in self.args.iter().enumerate() {
            let values = arg.evaluate_for(scope, &open)?;
            if values.is_null() {
                continue;
            }
            let nulls = values.array.nulls().filter(|nulls| nulls.null_count() > 0);
            if position == 0 && nulls.is_none() {
                return Ok(values);
            }
            choices.add(&values, &open)?;
            let Some(nulls) = nulls else { break };
            open = scatter(&!nulls.inner(), &open);
        }
        choices.finish()
    }
}

/// Puts an array together from the values of several branches. A row that no branch has is NULL.
struct Choices {
    arrays: Vec<ArrayRef>,
    /// For each row, one of `arrays` and an index in it.
    picks: Vec<(usize, usize)>,
}

impl Choices {
    fn new(rows: usize, ty: &DataType) -> Choices {
        Choices { arrays: vec![new_null_array(ty, 1)], picks: vec![(0, 0); rows] }
    }

    fn add(&mut self, values: &Operand, rows: &BooleanBuffer) -> Result<()> {
        if !values.is_null() {
            let branch = self.arrays.len();
            self.arrays.push(values.converted(self.arrays[0].data_type())?.array);
            rows.set_indices().enumerate().for_each(|(index, row)| self.picks[row] = (branch, values.index(index)));
        }
        Ok(())
    }

    fn finish(self) -> Result<Operand> {
        let arrays = self.arrays.iter().map(AsRef::as_ref).collect_vec();
        Ok(Operand::of(arrow::compute::interleave(&arrays, &self.picks)?))
    }
}

fn concat(parts: &[Operand], rows: usize) -> Result<Operand> {
    let parts: Vec<Operand> = parts.iter().map(|part| part.converted(&DataType::Utf8View)).try_collect()?;
    let parts = parts.iter().map(|part| (part, part.array.as_string_view())).collect_vec();
    let mut texts = StringViewBuilder::with_capacity(rows);
    let mut text = String::new();
    for row in 0..rows {
        text.clear();
        text.extend(parts.iter().map(|(part, values)| values.value(part.index(row))));
        let is_valid = parts.iter().all(|(part, values)| values.is_valid(part.index(row)));
        texts.append_option(is_valid.then_some(&text));
    }
    Ok(Operand::of(Arc::new(texts.finish())))
}
