//! What every target offers.

use super::step::Step;
use crate::error::{Error, Result};
use crate::place::Fragment;
use crate::plan::catalog::Table;

/// The rows of the result that a load reads.
#[derive(Clone, Copy, PartialEq)]
pub enum Selection {
    Everything,
    /// Everything, where the delta has seen that no row is as it was. This many keys stay.
    AllUpdated(u64),
    /// The rows of the keys that the delta has named.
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
    /// The steps before the transaction, in the phases `Create` and `Alter`.
    fn preparation(&self) -> Result<Vec<Step<'_>>> {
        Ok(vec![])
    }

    /// The steps within the transaction.
    fn steps(&self, request: &LoadRequest) -> Result<Vec<Step<'_>>>;

    /// Whether there is no place for current rows yet, so that they cannot be counted.
    fn is_new(&self) -> bool;

    /// Whether it has no current rows, as the load has left it so far.
    fn is_empty(&self) -> Result<bool>;

    /// How many current rows it has, as the load has left it so far.
    fn count(&self) -> Result<u64>;

    /// The table that the load will drop and create again. The transaction must keep others from attaching to it.
    fn recreated(&self) -> Option<&Table> {
        None
    }

    /// The table as it is after the load.
    fn table_afterwards(&self) -> Result<Table>;

    /// What a user would want to know of changes to the table itself.
    fn notes(&self) -> Vec<String> {
        vec![]
    }

    /// Adds what the user can do about an error.
    fn advise(&self, error: Error) -> Error {
        error
    }

    /// Comes after the databases have committed. A target outside any transaction shows its new rows only now.
    fn publish(&self) -> Result<()> {
        Ok(())
    }
}
