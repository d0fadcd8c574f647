//! Reads an input. Each thread takes the next part that none has begun.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::array::{AsArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::Int64Type;
use itertools::Itertools;

use super::Resources;
use super::key_filter::KeyFilter;
use super::rows::{Columns, Rows, Selection, batches, with_columns_of};
use crate::error::Result;
use crate::store::engine::expr::{Layout, Predicate};
use crate::store::engine::forms;
use crate::store::engine::input::or_failure;
use crate::store::engine::operator::Scan;
use crate::value::Value;

/// A thread is worth starting for so many rows. Fewer are read by one, and keep their order.
const ROWS_A_THREAD: usize = 32_768;

impl Scan {
    /// Returns the layout of the wanted columns, and their positions in the input.
    pub fn columns_for(&self, wanted: &Columns) -> (Layout, Vec<usize>) {
        let mut columns = self.columns.iter().filter(|(field, _)| wanted.contains(&field.id)).collect_vec();
        // Rows can be counted only by reading some column.
        if columns.is_empty() {
            columns.extend(self.columns.first());
        }
        let layout = Layout::new(columns.iter().map(|(field, position)| {
            (field.id, self.input.fixed_decimal(*position).unwrap_or_else(|| forms::arrow_type(&field.column.ty)))
        }));
        (layout, columns.iter().map(|(_, position)| *position).collect())
    }

    fn may_have_keys(&self, part: usize, filter: &KeyFilter) -> bool {
        match self.range(part, filter.column) {
            Some([Value::Int(lowest), Value::Int(highest)]) => filter.may_have_between(*lowest, *highest),
            _ => true,
        }
    }
}

/// Picks the wanted rows and columns of the batches that are read.
struct Sieve {
    layout: Layout,
    key_filters: Vec<KeyFilter>,
    predicate: Predicate,
    selection: Selection,
}

impl Sieve {
    fn apply(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let batch = forms::convert_batch(batch, &self.layout.schema)?;
        let mut rows = BooleanBuffer::new_set(batch.num_rows());
        for filter in &self.key_filters {
            if let Some(keys) = batch.column(self.layout.position(filter.column)?).as_primitive_opt::<Int64Type>() {
                rows = &rows & &filter.test(keys.values());
            }
        }
        self.selection.of(&batch, self.predicate.narrow(batch.columns(), rows)?)
    }
}

pub fn open(resources: &Resources, scan: &Scan, wanted: &Columns, key_filters: &[KeyFilter]) -> Result<Rows> {
    let (layout, columns) = scan.columns_for(&with_columns_of(wanted, &scan.conditions));
    let key_filters = key_filters.iter().filter(|filter| layout.position(filter.column).is_ok()).cloned().collect_vec();
    let mut parts = scan.parts_to_read();
    parts.retain(|part| key_filters.iter().all(|filter| scan.may_have_keys(*part, filter)));
    let rows: usize = parts.iter().map(|part| scan.input.rows_in(*part)).sum();
    let threads = (rows / ROWS_A_THREAD).min(parts.len()).clamp(1, resources.parts);
    let parts: Arc<[usize]> = parts.into();
    let next = Arc::new(AtomicUsize::new(0));
    let reader = || {
        let parts = parts.clone();
        let next = next.clone();
        let input = scan.input.clone();
        let columns = columns.clone();
        let batch_rows = resources.batch_rows;
        let counter = input.is_external().then(|| resources.rows_scanned.clone());
        let count = move |batch: &Result<RecordBatch>| {
            if let (Some(counter), Ok(batch)) = (&counter, batch) {
                counter.fetch_add(batch.num_rows() as u64, Ordering::Relaxed);
            }
        };
        let taken = std::iter::from_fn(move || parts.get(next.fetch_add(1, Ordering::Relaxed)).copied());
        batches(taken.flat_map(move |part| or_failure(input.read(part, &columns, batch_rows))).inspect(count))
    };
    let read = Rows { layout: layout.clone(), parts: std::iter::repeat_with(reader).take(threads).collect() };
    let predicate = Predicate::new(&scan.conditions, &layout)?;
    let sieve = Sieve { selection: Selection::new(&layout, wanted), layout, key_filters, predicate };
    Ok(read.map(sieve.selection.layout.clone(), move |batch| sieve.apply(&batch)))
}
