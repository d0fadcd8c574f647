//! Moves the rows of a query into a table elsewhere, undecoded where both ends speak the same bulk format.

use arrow::array::{ArrayRef, RecordBatch};

use super::capabilities::RawRows;
use super::{Database, Destination, PlanReader, Writer, in_column};
use crate::error::Result;
use crate::plan::Plan;
use crate::value::batch::{self, ArrayBuilder, Cells, Consumer};
use crate::value::{Column, cast, fit};

/// Rows that can be read once.
pub struct SourceRows<'a> {
    pub reader: &'a dyn PlanReader,
    pub plan: &'a Plan,
    /// This is called with the number of rows in each batch that passes.
    pub progress: &'a dyn Fn(u64),
}

impl SourceRows<'_> {
    /// Returns the rows in their source's bulk format, if it has one and `columns` take every value as it is.
    pub fn raw(&self, columns: &[Column]) -> Result<Option<Box<dyn RawRows + '_>>> {
        let given = self.plan.columns();
        let is_unchanged = given.iter().zip(columns).all(|(from, to)| !fit::may_lose(from, to));
        let source = self.reader.database().and_then(Database::raw_copy).filter(|_| is_unchanged);
        source.map_or(Ok(None), |source| source.read_raw(self.plan, given.len() - columns.len()))
    }

    /// Loads the rows and returns their number. The plan's columns beyond the destination's go to `tap`.
    pub fn into_table(self, target: &dyn Database, destination: Destination, tap: Consumer) -> Result<u64> {
        if let Some(target) = target.raw_copy()
            && let Some(raw) = self.raw(destination.columns)?
            && let Some(mut writer) = target.raw_writer(destination, raw.format())?
        {
            raw.send(&mut *writer, tap, self.progress)?;
            return writer.finish();
        }
        self.into_writer(target.writer(destination)?, destination.columns, tap)
    }

    pub fn into_writer(self, mut writer: Box<dyn Writer + '_>, columns: &[Column], tap: Consumer) -> Result<u64> {
        self.add_to(&mut *writer, columns, tap)?;
        writer.finish()
    }

    pub fn add_to(self, writer: &mut dyn Writer, columns: &[Column], tap: Consumer) -> Result<()> {
        let given = self.plan.columns();
        let tapped: Vec<usize> = (columns.len()..given.len()).collect();
        self.reader.read(self.plan, &mut |batch| {
            writer.write(&convert(&batch, &given, columns)?)?;
            (self.progress)(batch.num_rows() as u64);
            if tapped.is_empty() { Ok(()) } else { tap(batch.project(&tapped)?) }
        })
    }
}

/// Gives a batch's first columns the types of `to`. Each value arrives exactly, or this fails and names its column.
pub fn convert(batch: &RecordBatch, from: &[Column], to: &[Column]) -> Result<RecordBatch> {
    let columns = batch.columns().iter().zip(from).zip(to);
    let arrays = columns.map(|((array, from), to)| convert_array(array, from, to).map_err(in_column(to)));
    let converted = RecordBatch::try_new(batch::schema(to), arrays.collect::<Result<_>>()?)?;
    fit::check_bounds(&converted, to).map(|()| converted)
}

fn convert_array(array: &ArrayRef, from: &Column, to: &Column) -> Result<ArrayRef> {
    if cast::is_free(&from.ty, &to.ty.unbounded()) && !to.is(|native| native.second_digits.is_some()) {
        return Ok(array.clone());
    }
    let cells = Cells::new(array)?;
    let mut builder = ArrayBuilder::new(to.ty.form());
    (0..array.len()).try_for_each(|row| builder.push(&fit::convert(&cells.get(row), &from.ty, to)?))?;
    Ok(builder.finish())
}
