//! A flow locks its targets, begins, commits and releases, in that order.

use crate::error::Result;
use crate::plan::catalog::Table;
use crate::store::changes::Clock;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    Read,
    /// The transaction creates scratch tables, and changes nothing else.
    Stage,
    Load,
}

pub trait Transactions {
    /// Waits until no other run holds `name`, and holds it until `release`.
    fn lock(&self, name: &str) -> Result<()>;

    /// Starts a transaction that sees one snapshot of `tables`.
    fn begin(&self, access: Access, tables: &[&Table]) -> Result<()>;

    /// Names a table that this transaction has read, and that was replaced or rewritten after its snapshot was taken.
    fn table_outside_snapshot(&self) -> Result<Option<String>> {
        Ok(None)
    }

    /// Names each transaction of another session that has written here and is still open, if the database tells.
    fn open_writers(&self) -> Result<Vec<String>> {
        Ok(vec![])
    }

    fn clock(&self) -> Result<Clock> {
        Ok(Clock { utc: chrono::Utc::now().timestamp_micros(), offset: 0 })
    }

    /// Fails as the commit would, where that can be told beforehand.
    fn check_deferred(&self) -> Result<()> {
        Ok(())
    }

    fn commit(&self) -> Result<()>;

    /// Rolls back what is not committed, and drops scratch tables and locks. If this fails, close the connection.
    fn release(&self) -> Result<()>;
}
