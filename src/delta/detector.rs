//! What every delta offers.

use std::fmt;

use arrow::array::RecordBatch;

use super::keys::{Changed, KeyedResult, Keys};
use super::request::DeltaRequest;
use super::shared_log::SharedLog;
use crate::error::{Error, Result};
use crate::place::{Executor, Fragment, Placement, Statement};
use crate::state::{DIGESTS, Position, RowCheck, StateStore};
use crate::store::Identity;
use crate::store::ledger::Ledger;
use crate::value::Column;

/// What a delta saves with a load.
#[derive(Clone, Copy, PartialEq)]
pub enum Memory {
    Nothing,
    /// It saves a position in its source.
    Position,
    /// It saves a checksum for each key in the ledger of digests.
    Digests,
    /// It saves a signature for each key in a table beside the target, or else the links of its inputs.
    Signatures,
}

impl Memory {
    /// Whether the memory has an entry for each of the target's rows, so that a count must show that they are intact.
    pub fn has_every_key(self) -> bool {
        matches!(self, Memory::Digests | Memory::Signatures)
    }
}

/// What a delta must know of the other targets that are loaded with its own.
#[derive(Clone, Default)]
pub struct FlowContext<'a> {
    /// The databases that the flow writes to.
    pub written: Vec<Identity>,
    /// The log of the pattern that the flow is a part of.
    pub shared_log: Option<&'a SharedLog>,
}

/// What a delta works with during a run.
pub struct DeltaContext<'a> {
    pub placement: &'a Placement,
    /// The key's columns in the result.
    pub key: Vec<Column>,
    pub key_positions: &'a [usize],
    pub flow: FlowContext<'a>,
    pub executor: &'a Executor<'a>,
    pub state: Option<StateStore<'a>>,
}

impl<'a> DeltaContext<'a> {
    pub(super) fn result(&self) -> KeyedResult<'a> {
        KeyedResult { plan: &self.placement.root.plan, key: self.key_positions }
    }

    pub(super) fn state(&self) -> Result<&StateStore<'a>> {
        self.state.as_ref().ok_or_else(|| Error::internal("a delta that needs state was given a target without any"))
    }
}

/// Saved state that fits the flow and the table. A delta may rely on it once `rows` has shown that they are intact.
#[derive(Clone, Copy)]
pub struct Saved<'a> {
    pub position: &'a Position,
    pub rows: &'a RowCheck<'a>,
}

/// Finds the keys of one target that may have changed. Its `Display` is the name that `explain` prints.
///
/// A run calls `before_snapshot`, `changed` and `save`, once each and in this order. Between the last two, the rows are
/// read. A run that is tried again gets a new detector.
pub trait ChangeDetector: fmt::Display {
    fn memory(&self) -> Memory;

    /// Lists the ledgers that the delta writes, besides the state's own.
    fn ledgers(&self) -> Vec<&'static Ledger> {
        Vec::from_iter((self.memory() == Memory::Digests).then_some(&DIGESTS))
    }

    /// Describes all that its memory depends on in the flow and its sources. If this changes, the memory is not used.
    fn fingerprint(&self, request: &DeltaRequest) -> Result<String>;

    /// Returns the statements that a run would send, in two lists: those before the transaction, and those within it.
    fn statements(&self, saved: Option<&Position>, context: &DeltaContext) -> Result<[Vec<Statement>; 2]>;

    /// Reads any log. This comes before the snapshot, so that the snapshot has every change that the log names.
    /// `is_current` is set unless the flow or the table has changed since `saved`.
    fn before_snapshot(&mut self, _saved: &Position, _is_current: bool, _context: &DeltaContext) -> Result<()> {
        Ok(())
    }

    /// Names the keys to read, within the snapshot. `saved` is `None` if there is no state that fits.
    fn changed(&mut self, saved: Option<Saved>, context: &DeltaContext) -> Result<Changed>;

    /// Returns the query to load in place of the result, if the detector needs columns of its own after the result's.
    fn tapped_rows(&self) -> Option<Fragment> {
        None
    }

    /// Receives the further columns of `tapped_rows`, one batch at a time, as the rows are loaded.
    fn tap(&mut self, _batch: &RecordBatch) -> Result<()> {
        Ok(())
    }

    /// Whether the rows that were read by key are the ones that `changed` saw. If they are not, the detector forgets
    /// them, and the load reads every row.
    fn accept_rows(&mut self, _rows_read: u64) -> bool {
        true
    }

    /// Marks the start or the end of this target's steps, since other targets read the same source in between.
    fn set_reading(&self, _is_reading: bool, _context: &DeltaContext) -> Result<()> {
        Ok(())
    }

    /// Saves the detector's memory, and returns its position. `read` has the keys that were read, unless all were.
    fn save(&mut self, read: Option<Keys>, context: &DeltaContext) -> Result<Position>;
}
