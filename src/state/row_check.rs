//! Whether a target's rows are still the ones that its state was saved for.

use std::sync::OnceLock;

use super::record::State;
use crate::error::Result;
use crate::sql::statement::{self, RowsOf};
use crate::store::Database;
use crate::store::capabilities::RowCount;

/// Counts the table at most once, and only if a delta asks, which it may do from another thread.
pub struct RowCheck<'a> {
    state: &'a State,
    rows: RowsOf,
    found: OnceLock<Result<RowCount>>,
}

impl<'a> RowCheck<'a> {
    pub fn new(state: &'a State, rows: RowsOf) -> Self {
        RowCheck { state, rows, found: OnceLock::new() }
    }

    /// Takes the rows to be as the state says, without a count.
    pub(super) fn confirmed(self) -> Self {
        self.state.rows.iter().for_each(|rows| _ = self.found.set(Ok(RowCount { rows: *rows, is_edited: false })));
        self
    }

    pub fn is_intact(&self, database: &dyn Database) -> Result<bool> {
        if self.state.rows.is_some() {
            self.found.get_or_init(|| self.count(database)).clone()?;
        }
        Ok(self.why_not_intact().is_none())
    }

    fn count(&self, database: &dyn Database) -> Result<RowCount> {
        match database.row_writers().zip(self.state.writers.as_ref()) {
            Some((writers, known)) => writers.count(&self.rows, known),
            None => Ok(RowCount { rows: database.number(&statement::count(&self.rows))?, is_edited: false }),
        }
    }

    /// Returns the number of rows, if they have been counted.
    pub fn rows(&self) -> Option<u64> {
        Some(self.found.get()?.as_ref().ok()?.rows)
    }

    /// Returns what the count has shown to be wrong. It is `None` also if the rows have not been counted.
    pub fn why_not_intact(&self) -> Option<&'static str> {
        let found = self.found.get()?.as_ref().ok()?;
        match Some(found.rows) == self.state.rows {
            true => found.is_edited.then_some("something else has changed rows"),
            false => Some("something else has added or removed rows"),
        }
    }

    /// Returns the recent transactions that wrote the table's rows, if the count has shown that there are no others.
    pub fn confirmed_writers(&self) -> Option<&'a [u64]> {
        let is_confirmed = self.rows().is_some() && self.why_not_intact().is_none();
        self.state.writers.as_ref().filter(|_| is_confirmed).map(|known| &known.also[..])
    }
}
