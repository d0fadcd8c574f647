//! Writes the files that take the place of those which have lost rows, and the files of the added rows.

use std::num::NonZero;
use std::sync::mpsc::sync_channel;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;

use arrow::array::RecordBatch;
use arrow::buffer::BooleanBuffer;
use itertools::Itertools;

use super::working::{Reach, WorkingTable};
use crate::error::{Error, Result};
use crate::plan::{Direction, rules};
use crate::store::PlanReader;
use crate::store::engine::Engine;
use crate::store::lake::{DataFile, DataWriter, FILE_BYTES, NewFiles};
use crate::value::batch::{BATCH_ROWS, Consumer};

/// Each holds a row group of the old file and one of the new, so that more would take too much memory.
const MOST_THREADS: usize = 4;

/// The old files whose live rows go into one new file.
type Group<'a> = Vec<(&'a DataFile, &'a BooleanBuffer)>;

/// Small files of one partition are merged, or each load would leave one more for good.
fn groups<'a>(table: &'a WorkingTable) -> Vec<Group<'a>> {
    let changed = table.files().filter(|(_, segment)| segment.has_lost_rows && segment.live.has_true());
    let by_partition = changed.sorted_by_cached_key(|(file, _)| file.partition.iter().sorted().collect_vec());
    let mut groups: Vec<Group> = Vec::new();
    for (file, segment) in by_partition {
        let has_room = |group: &&mut Group| {
            let bytes: u64 = group.iter().map(|(other, _)| other.bytes).sum();
            group[0].0.partition == file.partition && bytes + file.bytes <= FILE_BYTES
        };
        match groups.last_mut().filter(has_room) {
            Some(group) => group.push((file, &segment.live)),
            None => groups.push(vec![(file, &segment.live)]),
        }
    }
    groups
}

/// The rows that stay keep their stored types, so that none is converted.
fn copy(group: Group, into: &Arc<NewFiles>) -> Result<()> {
    let mut writer = into.writer();
    for (file, live) in group {
        file.read(&into.columns, live, BATCH_ROWS)?.try_for_each(|arrays| writer.write(&arrays?))?;
    }
    writer.finish()
}

fn joined<T>(thread: thread::ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Writes the rows that `produce` gives, on another thread. They have all the table's columns.
pub fn write_rows(mut writer: DataWriter, produce: impl FnOnce(Consumer) -> Result<()>) -> Result<()> {
    let (sender, batches) = sync_channel::<RecordBatch>(2);
    thread::scope(|scope| {
        let writing =
            scope.spawn(move || batches.iter().try_for_each(|batch| writer.write_values(&batch)).map(|()| writer));
        let produced = produce(&mut |batch| sender.send(batch).map_err(|_| Error::internal("the writer has stopped")));
        drop(sender);
        let mut writer = joined(writing)?;
        produced.and_then(|()| writer.finish())
    })
}

pub fn write_changes(table: &WorkingTable, engine: &Engine, into: &Arc<NewFiles>) -> Result<()> {
    let groups = groups(table);
    let threads = thread::available_parallelism().map_or(1, NonZero::get).min(MOST_THREADS).min(groups.len());
    let waiting = Mutex::new(groups);
    let next = || waiting.lock().unwrap_or_else(PoisonError::into_inner).pop();
    thread::scope(|scope| {
        let copy_all = || std::iter::from_fn(next).try_for_each(|group| copy(group, into));
        (0..threads).map(|_| scope.spawn(copy_all)).collect_vec().into_iter().map(joined).fold(Ok(()), Result::and)
    })?;
    let added = table.scan(Reach::Added);
    let fields = added.fields[..table.columns().len()].to_vec();
    let order = into.partition_by().into_iter().map(|at| (fields[at].expr(), Direction::default())).collect_vec();
    let added = added.select(&fields);
    let added = if order.is_empty() { added } else { added.sort(order, None, 0) };
    write_rows(into.writer(), |consumer| engine.read(&rules::simplify(added), consumer))
}
