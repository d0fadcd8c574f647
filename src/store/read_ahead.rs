//! Reads on a thread of its own, so that the next rows are parsed while the last ones are written.

use std::sync::mpsc;

use crate::activity;
use crate::error::{Error, Result};
use crate::value::batch::Consumer;

/// The reader waits once it is this many batches ahead, which bounds the memory.
const BATCHES_AHEAD: usize = 2;

/// Hands the batches that `read` gives to `consumer`, which stays on this thread. If that fails, so does the reader's
/// next batch.
pub fn read_ahead<T: Send>(read: impl FnOnce(Consumer) -> Result<T> + Send, consumer: Consumer) -> Result<T> {
    let (sender, receiver) = mpsc::sync_channel(BATCHES_AHEAD);
    let flow = activity::flow();
    std::thread::scope(|scope| {
        let reader = std::thread::Builder::new().spawn_scoped(scope, move || {
            activity::set_flow(flow);
            read(&mut |batch| sender.send(batch).map_err(|_| Error::internal("nothing takes the rows")))
        })?;
        let consumed = receiver.into_iter().try_for_each(consumer);
        let read = reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        consumed.and(read)
    })
}
