//! What every target offers.

use super::step::Step;
use crate::error::{Error, Result};
use crate::place::Fragment;
use crate::plan::catalog::Table;

/// The rows of the result that a load reads.
#[derive(Clone, Copy, PartialEq)]
pub enum Selection {
    Everything,
    /// Every row is read, and the delta has seen that none is unchanged. The number counts the keys that stay.
    AllUpdated(u64),
    /// Only the rows of the keys that the delta has named are read.
    Keys,
}

pub struct LoadRequest {
    /// The result, followed by any columns that the delta takes as the rows pass.
    pub rows: Fragment,
    pub selection: Selection,
    /// Set if the target has no current rows.
    pub is_empty: bool,
    /// The time of this load, in microseconds.
    pub moment: i64,
}

/// One table or file, during one run. Making steps changes nothing; only running them does.
pub trait Target {
    /// Returns the steps that come before the transaction, in the phases `Create` and `Alter`.
    fn preparation(&self) -> Result<Vec<Step<'_>>> {
        Ok(vec![])
    }

    /// Returns the steps that load the requested rows within the transaction.
    fn steps(&self, request: &LoadRequest) -> Result<Vec<Step<'_>>>;

    /// Returns the steps of a load whose delta has found no change.
    fn steps_without_rows(&self) -> Result<Vec<Step<'_>>> {
        Ok(vec![])
    }

    /// Returns the highest surrogate key at this point of the load, if the target has any.
    fn highest_number(&self) -> Result<Option<i64>> {
        Ok(None)
    }

    /// Whether the table or file for the current rows does not exist yet, so that they cannot be counted.
    fn is_new(&self) -> bool;

    /// Whether the target has no current rows at this point of the load.
    fn is_empty(&self) -> Result<bool>;

    /// Counts the target's current rows at this point of the load.
    fn count(&self) -> Result<u64>;

    /// Whether a load may put rows into a scratch table beside the target.
    fn may_stage(&self) -> bool {
        false
    }

    /// Returns the table if the load will drop and recreate it. The transaction must keep others from attaching to it.
    fn recreated(&self) -> Option<&Table> {
        None
    }

    /// Describes the table as the load has left it, for the state that is saved.
    fn table_afterwards(&self) -> Result<Table>;

    /// Returns notes for the user on changes to the table itself, such as an added column.
    fn notes(&self) -> Vec<String> {
        vec![]
    }

    /// Adds a hint to an error of the load, if the target knows what the user can do about it.
    fn advise(&self, error: Error) -> Error {
        error
    }

    /// Makes the new rows visible, for a target that has no transaction. It is called after the databases commit.
    fn publish(&self) -> Result<()> {
        Ok(())
    }
}
