//! Window functions.
//!
//! The sorted rows are spooled, and so may be in a file. Each call then goes through them with a few cursors, such as
//! one at each end of its frame. So memory does not grow with a partition, however large its frames are.

mod calls;
mod cursor;
mod frame;
mod moving;

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::kernels::cmp::distinct;
use arrow::datatypes::DataType;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::resources::stage_of;
use super::rows::{Batches, Columns, Rows, Selection, batches};
use super::{Resources, sort};
use crate::error::Result;
use crate::plan::{Direction, Expr};
use crate::store::engine::expr::{Layout, equatable, orderable};
use crate::store::engine::operator::Window;
use crate::store::engine::spool::Spool;
use crate::store::engine::{Input, forms};
use crate::value::batch::ArrayBuilder;
use calls::Call;
use frame::{Numbers, Places};

/// Where the sorted rows have what the calls need.
struct Setup {
    partitions: Vec<usize>,
    order: Vec<usize>,
    /// Each call, with the positions of its `calls::inputs`.
    calls: Vec<(Expr, Vec<usize>)>,
    passed_on: Selection,
    layout: Layout,
}

pub fn open(resources: &Arc<Resources>, rows: Rows, window: &Window, wanted: &Columns) -> Result<Rows> {
    let partitions: Vec<Expr> = window.partitions.iter().map(|key| rows.layout.key(key, equatable)).try_collect()?;
    let order: Vec<Expr> = window.order.iter().map(|(key, _)| rows.layout.key(key, orderable)).try_collect()?;
    let inputs: Vec<Vec<Expr>> = window.calls.iter().map(|(_, call)| calls::inputs(call)).try_collect()?;
    let (rows, positions) = rows.extend(wanted, &[partitions, order, inputs.concat()].concat())?;
    let mut positions = positions.into_iter();
    let mut take = |count: usize| positions.by_ref().take(count).collect_vec();
    let passed_on = Selection::new(&rows.layout, wanted);
    let results = window.calls.iter().map(|(field, call)| (field.id, forms::arrow_type(&call.ty)));
    let setup = Arc::new(Setup {
        partitions: take(window.partitions.len()),
        order: take(window.order.len()),
        calls: window.calls.iter().zip(&inputs).map(|((_, call), inputs)| (call.clone(), take(inputs.len()))).collect(),
        layout: Layout::new(passed_on.layout.columns().chain(results)),
        passed_on,
    });
    let rows = sorted(resources, rows, &setup, window)?;
    let computed = |part| {
        let results = compute(resources.clone(), setup.clone(), rows.layout.clone(), part);
        stream::once(results).try_flatten().boxed()
    };
    Ok(Rows { layout: setup.layout.clone(), parts: rows.parts.into_iter().map(computed).collect() })
}

/// Gives parts that each have whole partitions, in order.
fn sorted(resources: &Resources, rows: Rows, setup: &Setup, window: &Window) -> Result<Rows> {
    let layout = rows.layout.clone();
    let partitions = setup.partitions.iter().map(|position| (*position, Direction::default()));
    let order = setup.order.iter().copied().zip(window.order.iter().map(|(_, direction)| *direction));
    let keys = partitions.chain(order).collect_vec();
    if keys.is_empty() {
        return Ok(Rows { layout, parts: vec![resources.merge(rows)?] });
    }
    let rows = match rows.parts.len() > 1 && !setup.partitions.is_empty() {
        true => resources.rows_of(resources.divide(stage_of(rows)?, setup.partitions.iter().copied())?, layout.clone()),
        false => rows,
    };
    let stage = resources.input_of_sort(rows)?;
    Ok(resources.rows_of(sort::sorted(stage, &keys, None, setup.partitions.is_empty())?, layout))
}

/// Numbers the runs of rows that have equal values in some columns.
struct Runs {
    columns: Vec<usize>,
    last_row: Option<RecordBatch>,
    number: i64,
    numbers: Spool,
}

impl Runs {
    fn push(&mut self, batch: &RecordBatch) -> Result<()> {
        let keys = batch.project(&self.columns)?;
        let rest = keys.num_rows() - 1;
        let differences = |ours: &RecordBatch, theirs: &RecordBatch| {
            let mut pairs = ours.columns().iter().zip(theirs.columns());
            pairs.try_fold(BooleanBuffer::new_unset(ours.num_rows()), |found, (ours, theirs)| {
                distinct(ours, theirs).map(|more| &found | more.values())
            })
        };
        let first = keys.slice(0, 1);
        let at_start = differences(&first, self.last_row.as_ref().unwrap_or(&first))?;
        let within = differences(&keys.slice(1, rest), &keys.slice(0, rest))?;
        let numbers = Int64Array::from_iter_values(at_start.iter().chain(&within).map(|differs| {
            self.number += i64::from(differs);
            self.number
        }));
        self.last_row = Some(keys.slice(rest, 1));
        self.numbers.push(forms::batch_of(&self.numbers.schema, vec![Arc::new(numbers)], batch.num_rows())?)
    }
}

async fn compute(resources: Arc<Resources>, setup: Arc<Setup>, layout: Layout, mut part: Batches) -> Result<Batches> {
    let runs = |columns| Runs {
        columns,
        last_row: None,
        number: 0,
        numbers: resources.spool(forms::schema([DataType::Int64])),
    };
    let mut partitions = runs(setup.partitions.clone());
    let mut peers = runs([&setup.partitions[..], &setup.order].concat());
    let mut passed_on = resources.spool(setup.passed_on.layout.schema.clone());
    // Each input has a spool of its own, so that a cursor reads no other column.
    let read = setup.calls.iter().flat_map(|(_, inputs)| inputs).copied().unique().collect_vec();
    let mut inputs =
        read.iter().map(|position| resources.spool(forms::schema([layout.column(*position).1]))).collect_vec();
    let push = |spool: &mut Spool, batch: &RecordBatch, positions: &[usize]| {
        let arrays = positions.iter().map(|position| batch.column(*position).clone()).collect();
        spool.push(forms::batch_of(&spool.schema, arrays, batch.num_rows())?)
    };
    while let Some(batch) = part.try_next().await? {
        if batch.num_rows() > 0 {
            partitions.push(&batch)?;
            peers.push(&batch)?;
            push(&mut passed_on, &batch, &setup.passed_on.positions)?;
            inputs.iter_mut().zip(&read).try_for_each(|(spool, position)| push(spool, &batch, &[*position]))?;
        }
    }
    drop(part);
    let inputs: HashMap<_, _> = read.into_iter().zip(inputs.into_iter().map(Arc::new)).collect();
    let numbers = Numbers { partitions: Arc::new(partitions.numbers), peers: Arc::new(peers.numbers) };
    let start = |(call, positions): &(Expr, Vec<usize>)| {
        Call::new(call, &positions.iter().map(|position| inputs[position].clone()).collect_vec(), &numbers)
    };
    let mut calls: Vec<Call> = setup.calls.iter().map(start).try_collect()?;
    let mut places = Places::new(&numbers);
    Ok(batches((0..passed_on.parts()).map(move |part| {
        let batch = passed_on.batch(part)?;
        let places: Vec<_> = (0..batch.num_rows()).map(|_| places.advance()).try_collect()?;
        let mut arrays: Vec<ArrayRef> = batch.columns().into();
        for (call, (expr, _)) in calls.iter_mut().zip(&setup.calls) {
            let mut results = ArrayBuilder::new(expr.ty.form());
            places.iter().try_for_each(|place| results.push(&call.value_at(place)?))?;
            arrays.push(forms::from_physical(&results.finish(), &expr.ty)?);
        }
        forms::batch_of(&setup.layout.schema, arrays, batch.num_rows())
    })))
}
