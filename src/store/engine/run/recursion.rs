//! Runs a recursive query round by round on a thread of its own, which stops when no more rows are wanted.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::buffer::BooleanBuffer;
use arrow::compute::concat_batches;
use arrow::row::{RowConverter, SortField};
use datafusion_execution::memory_pool::{MemoryConsumer, MemoryReservation};
use futures::{StreamExt, stream};
use itertools::Itertools;
use tokio::sync::mpsc;

use super::rows::Rows;
use super::{Execution, Resources};
use crate::error::{Error, Result};
use crate::plan::{ColumnId, Expr};
use crate::store::engine::expr::{Formula, Layout, equatable};
use crate::store::engine::operator::Recursion;
use crate::store::engine::spool::Spool;
use crate::store::engine::{Input, forms};

pub fn open(execution: &Execution, recursion: Arc<Recursion>) -> Rows {
    let layout = Layout::of(&recursion.fields);
    let resources = execution.resources.clone();
    let held = execution.held.borrow().clone();
    let start = async move {
        let (sender, mut receiver) = mpsc::channel(1);
        let thread = tokio::task::spawn_blocking(move || {
            let mut outbox = Outbox { sender, waiting: vec![], rows: 0, due_at: 1, batch_rows: resources.batch_rows };
            let outcome = rounds(&resources, held, &recursion, &mut outbox);
            // The rows before a failure go first, since a limit may want no more than those.
            outbox.send().and(outcome)
        });
        let failure = async { thread.await.unwrap_or_else(|stopped| Err(Error::internal(stopped))).err().map(Err) };
        stream::poll_fn(move |context| receiver.poll_recv(context))
            .map(Ok)
            .chain(stream::once(failure).flat_map(stream::iter))
    };
    Rows { layout, parts: vec![stream::once(start).flatten().boxed()] }
}

fn rounds(
    resources: &Arc<Resources>,
    mut held: HashMap<ColumnId, Arc<Spool>>,
    recursion: &Recursion,
    outbox: &mut Outbox,
) -> Result<()> {
    let layout = Layout::of(&recursion.fields);
    let mut seen = (!recursion.keeps_duplicates).then(|| Seen::new(resources, recursion, &layout)).transpose()?;
    let mut part = &recursion.anchor;
    loop {
        let execution = Execution { resources: resources.clone(), held: RefCell::new(held.clone()) };
        let mut round = resources.spool(layout.schema.clone());
        resources.drain(execution.open_relation(part)?.convert(layout.clone()), &mut |mut batch| {
            if let Some(seen) = &mut seen {
                batch = seen.new_rows(&batch)?;
            }
            round.push(batch.clone())?;
            outbox.push(batch)
        })?;
        if round.rows() == 0 {
            return Ok(());
        }
        held.insert(recursion.id, Arc::new(round));
        part = &recursion.next;
    }
}

/// Gathers the rows of small rounds into ever larger batches.
struct Outbox {
    sender: mpsc::Sender<RecordBatch>,
    waiting: Vec<RecordBatch>,
    rows: usize,
    due_at: usize,
    batch_rows: usize,
}

impl Outbox {
    fn push(&mut self, batch: RecordBatch) -> Result<()> {
        self.rows += batch.num_rows();
        self.waiting.push(batch);
        if self.rows >= self.due_at || self.sender.is_closed() { self.send() } else { Ok(()) }
    }

    fn send(&mut self) -> Result<()> {
        let waiting = std::mem::take(&mut self.waiting);
        let Some(first) = waiting.first() else { return Ok(()) };
        self.rows = 0;
        self.due_at = (self.due_at * 2).min(self.batch_rows);
        let batch = concat_batches(first.schema_ref(), &waiting)?;
        self.sender.blocking_send(batch).map_err(|_| Error::internal("a recursion's rows are no longer wanted"))
    }
}

/// The rows that a recursion under UNION has given so far. They cannot spill.
struct Seen {
    keys: Vec<Formula>,
    converter: RowConverter,
    rows: HashSet<Box<[u8]>>,
    reservation: MemoryReservation,
}

impl Seen {
    fn new(resources: &Resources, recursion: &Recursion, layout: &Layout) -> Result<Seen> {
        let keys: Vec<Expr> = recursion.fields.iter().map(|field| equatable(field.expr())).try_collect()?;
        let keys: Vec<Formula> = keys.iter().map(|key| Formula::new(key, layout)).try_collect()?;
        let converter = RowConverter::new(keys.iter().map(|key| SortField::new(key.returns.clone())).collect())?;
        let reservation = MemoryConsumer::new("rows of a recursion").register(&resources.memory.pool);
        Ok(Seen { keys, converter, rows: HashSet::new(), reservation })
    }

    fn new_rows(&mut self, batch: &RecordBatch) -> Result<RecordBatch> {
        let arrays: Vec<_> = self.keys.iter().map(|key| key.evaluate(batch)).try_collect()?;
        let keys = self.converter.convert_columns(&arrays)?;
        let is_new: BooleanBuffer = keys.iter().map(|key| self.rows.insert(key.as_ref().into())).collect();
        let bytes = |row| keys.row(row).as_ref().len() + 2 * size_of::<Box<[u8]>>();
        self.reservation.try_grow(is_new.set_indices().map(bytes).sum())?;
        let canonical = forms::batch_of(batch.schema_ref(), arrays, batch.num_rows())?;
        Ok(arrow::compute::filter_record_batch(&canonical, &is_new.into())?)
    }
}
