//! An operator's rows, as streams of batches that different threads can compute at once.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::FilterBuilder;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, future};
use itertools::Itertools;

use crate::error::Result;
use crate::plan::{ColumnId, Expr};
use crate::store::engine::expr::{Formula, Layout, Predicate};
use crate::store::engine::forms;

pub type Batches = BoxStream<'static, Result<RecordBatch>>;
pub type Columns = BTreeSet<ColumnId>;

/// Makes a stream that lets other tasks run now and then, and so can be cancelled.
pub fn batches(items: impl Iterator<Item = Result<RecordBatch>> + Send + 'static) -> Batches {
    let after_others = |item| async {
        tokio::task::coop::consume_budget().await;
        item
    };
    futures::stream::iter(items).then(after_others).boxed()
}

/// Returns `columns` together with those that the expressions read.
pub fn with_columns_of<'a>(columns: &Columns, exprs: impl IntoIterator<Item = &'a Expr>) -> Columns {
    let mut all = columns.clone();
    exprs.into_iter().for_each(|expr| expr.add_columns(&mut all));
    all
}

/// Some of a layout's columns.
pub struct Selection {
    pub layout: Layout,
    pub positions: Vec<usize>,
}

impl Selection {
    pub fn new(from: &Layout, wanted: &Columns) -> Selection {
        let positions = from.ids.iter().positions(|id| wanted.contains(id)).collect_vec();
        Selection { layout: Layout::new(positions.iter().map(|position| from.column(*position))), positions }
    }

    /// Takes these columns of the rows that are set in `rows`.
    pub fn of(&self, batch: &RecordBatch, rows: BooleanBuffer) -> Result<RecordBatch> {
        let filter = FilterBuilder::new(&BooleanArray::new(rows, None));
        let filter = if self.positions.len() > 1 { filter.optimize() } else { filter }.build();
        let arrays = self.positions.iter().map(|position| filter.filter(batch.column(*position))).try_collect()?;
        forms::batch_of(&self.layout.schema, arrays, filter.count())
    }
}

/// Rows that are in order have one part. There is always at least one.
pub struct Rows {
    pub layout: Layout,
    pub parts: Vec<Batches>,
}

impl Rows {
    /// Changes each batch that has rows, and drops the others.
    pub fn map(
        self,
        layout: Layout,
        change: impl Fn(RecordBatch) -> Result<RecordBatch> + Send + Sync + 'static,
    ) -> Rows {
        let change = Arc::new(change);
        let changed = |part: Batches| {
            let change = change.clone();
            let of_batch = move |batch: RecordBatch| (batch.num_rows() > 0).then(|| change(batch)).transpose();
            part.try_filter_map(move |batch| future::ready(of_batch(batch))).boxed()
        };
        Rows { layout, parts: self.parts.into_iter().map(changed).collect() }
    }

    pub fn project<'a>(self, items: impl IntoIterator<Item = (ColumnId, &'a Expr)>) -> Result<Rows> {
        let prepare = |(id, expr)| Ok((id, Formula::new(expr, &self.layout)?));
        let formulas: Vec<(ColumnId, Formula)> = items.into_iter().map(prepare).collect::<Result<_>>()?;
        let layout = Layout::new(formulas.iter().map(|(id, formula)| (*id, formula.returns.clone())));
        let schema = layout.schema.clone();
        Ok(self.map(layout, move |batch| {
            let arrays = formulas.iter().map(|(_, formula)| formula.evaluate(&batch)).try_collect()?;
            forms::batch_of(&schema, arrays, batch.num_rows())
        }))
    }

    /// Keeps the wanted columns, and adds the expressions' values after them. Returns where each of those is.
    pub fn extend(self, wanted: &Columns, exprs: &[Expr]) -> Result<(Rows, Vec<usize>)> {
        let mut kept = Selection::new(&self.layout, wanted);
        let mut added: Vec<&Expr> = Vec::new();
        let place = |expr| {
            let known = Expr::column(expr).and_then(|id| kept.layout.position(id).ok());
            known.unwrap_or_else(|| {
                let known = added.iter().position(|known| *known == expr);
                added.extend(known.is_none().then_some(expr));
                kept.positions.len() + known.unwrap_or(added.len() - 1)
            })
        };
        let places = exprs.iter().map(place).collect();
        let formulas: Vec<Formula> = added.iter().map(|expr| Formula::new(expr, &self.layout)).try_collect()?;
        let computed = formulas.iter().map(|formula| (ColumnId::fresh(), formula.returns.clone()));
        kept.layout = Layout::new(kept.layout.columns().chain(computed));
        let extended = self.map(kept.layout.clone(), move |batch| {
            let passed_on = kept.positions.iter().map(|position| Ok(batch.column(*position).clone()));
            let arrays = passed_on.chain(formulas.iter().map(|formula| formula.evaluate(&batch))).try_collect()?;
            forms::batch_of(&kept.layout.schema, arrays, batch.num_rows())
        });
        Ok((extended, places))
    }

    pub fn filter(self, conditions: &[Expr], wanted: &Columns) -> Result<Rows> {
        let predicate = Predicate::new(conditions, &self.layout)?;
        let selection = Selection::new(&self.layout, wanted);
        Ok(self.map(selection.layout.clone(), move |batch| {
            selection.of(&batch, predicate.narrow(batch.columns(), BooleanBuffer::new_set(batch.num_rows()))?)
        }))
    }

    /// Gives the columns, by position, the ids and types of `layout`.
    pub fn convert(self, layout: Layout) -> Rows {
        let schema = layout.schema.clone();
        self.map(layout, move |batch| forms::convert_batch(&batch, &schema))
    }

    /// Cuts the batches into compact ones of about this many bytes, for an operator that holds on to them.
    pub fn in_pieces(self, bytes: usize) -> Rows {
        let cut = |part: Batches| {
            part.map_ok(move |batch| futures::stream::iter(forms::pieces(batch, bytes))).try_flatten().boxed()
        };
        Rows { layout: self.layout, parts: self.parts.into_iter().map(cut).collect() }
    }
}
