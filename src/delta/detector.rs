//! What every delta offers.

use std::fmt;

use arrow::array::RecordBatch;

use super::keys::{Changed, Keys};
use super::request::DeltaRequest;
use crate::error::{Error, Result};
use crate::place::{Executor, Fragment, Placement, Statement};
use crate::state::{Position, RowCheck, StateStore};
use crate::value::Column;

/// What a delta saves with a load.
#[derive(Clone, Copy, PartialEq)]
pub enum Memory {
    Nothing,
    /// It saves a position in its source.
    Position,
    /// It saves a checksum for each key in the ledger of digests.
    Digests,
    /// It saves a signature for each key in a table beside the target.
    Signatures,
}

impl Memory {
    /// Whether it stands for each of the target's rows, which must therefore be counted.
    pub fn has_every_key(self) -> bool {
        matches!(self, Memory::Digests | Memory::Signatures)
    }
}

/// What a delta works with during a run.
pub struct DeltaContext<'a> {
    pub placement: &'a Placement,
    /// The key's columns in the result.
    pub key: Vec<Column>,
    pub executor: &'a Executor<'a>,
    pub state: Option<StateStore<'a>>,
}

impl<'a> DeltaContext<'a> {
    pub(super) fn state(&self) -> Result<&StateStore<'a>> {
        self.state.as_ref().ok_or_else(|| Error::internal("a delta that needs state was given a target without any"))
    }
}

/// Saved state that fits the flow and the table. It can be relied on if the table's rows are intact too.
#[derive(Clone, Copy)]
pub struct Saved<'a> {
    pub position: &'a Position,
    pub rows: &'a RowCheck<'a>,
}

/// One target's delta. Its `Display` is the name that `explain` gives it.
///
/// A run calls `before_snapshot`, `changed` and `save`, once each and in this order. Between the last two, the rows are
/// read. A run that is tried again gets a new detector.
pub trait ChangeDetector: fmt::Display {
    fn memory(&self) -> Memory;

    /// All that its memory depends on, on the sources' side.
    fn fingerprint(&self, request: &DeltaRequest) -> Result<String>;

    /// What the datastores get when it runs, in two lists: before the placement's moves, and after them.
    fn statements(&self, saved: Option<&Position>, context: &DeltaContext) -> Result<[Vec<Statement>; 2]>;

    /// A log is read here, so that the snapshot has every change that it names. `is_current` is set unless the flow or
    /// the table has changed since `saved`.
    fn before_snapshot(&mut self, _saved: &Position, _is_current: bool, _context: &DeltaContext) -> Result<()> {
        Ok(())
    }

    fn changed(&mut self, saved: Option<Saved>, context: &DeltaContext) -> Result<Changed>;

    /// The result followed by columns of its own, if it takes any from the rows that are loaded.
    fn tapped_rows(&self) -> Option<Fragment> {
        None
    }

    /// Takes those columns.
    fn tap(&mut self, _batch: &RecordBatch) -> Result<()> {
        Ok(())
    }

    /// Whether the rows that were read by key are the ones that it named the keys for. If not, it forgets them, since
    /// every row will be read.
    fn accept_rows(&mut self, _rows_read: u64) -> bool {
        true
    }

    /// `read` are the keys that were read, unless every row was. Gives the position to save with them.
    fn save(&mut self, read: Option<Keys>, context: &DeltaContext) -> Result<Position>;
}
