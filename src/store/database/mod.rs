//! One connection to a database. [`Connection`], [`Catalog`], [`TableRules`] and [`Transactions`] say what every
//! database can do, and [`Database`] adds the capabilities that only some have.

mod attached;
pub mod capabilities;
mod catalog;
pub mod cluster;
mod connection;
pub mod dialect_override;
pub mod reshaping;
mod source;
mod transactions;

pub use catalog::{Catalog, TableRules, ValueTest};
pub use connection::{Connection, Destination, Writer};
pub use source::DatabaseSource;
pub use transactions::{Access, Transactions};

use itertools::Itertools;

use super::changes::{Capture, ChangeLog, LogCatalog};
use crate::activity;
use crate::error::Result;
use crate::plan::Plan;
use crate::sql::{self, dialect::Workload};
use crate::value::batch::{self, Consumer};
use crate::value::{Owned, Type};
use capabilities::{KeyBitmaps, Need, RawCopy, Recreate, Rights, RowWriters};
use cluster::Cluster;
use reshaping::Reshaping;

pub trait Database: Catalog + TableRules + Transactions {
    /// Returns the connection if another thread can use it.
    fn for_another_thread(&self) -> Option<&(dyn Database + Sync)> {
        None
    }

    fn raw_copy(&self) -> Option<&dyn RawCopy> {
        None
    }

    fn recreate(&self) -> Option<&dyn Recreate> {
        None
    }

    fn reshaping(&self) -> Option<&dyn Reshaping> {
        None
    }

    fn key_bitmaps(&self) -> Option<&dyn KeyBitmaps> {
        None
    }

    fn row_writers(&self) -> Option<&dyn RowWriters> {
        None
    }

    fn rights(&self) -> Option<&dyn Rights> {
        None
    }

    fn cluster(&self) -> Option<&dyn Cluster> {
        None
    }

    fn change_log(&self) -> Option<&dyn ChangeLog> {
        None
    }

    /// Returns the statements that create a log table and the triggers that fill it, if downflow can write any.
    fn capture(&self, _capture: &Capture) -> Vec<String> {
        vec![]
    }

    fn log_catalog(&self) -> Option<&dyn LogCatalog> {
        None
    }
}

impl dyn Database + '_ {
    pub fn read_plan(&self, plan: &Plan, consumer: Consumer) -> Result<()> {
        self.read(&sql::query(self.dialect(), plan)?, &plan.columns(), consumer)
    }

    /// Does `work` under settings that suit it. This needs a transaction.
    pub fn tuned_for<T>(&self, workload: Workload, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let Some([before, after]) = self.dialect().session_settings(workload) else { return work() };
        self.execute(&before)?;
        let done = work()?;
        self.execute(&after).map(|_| done)
    }

    /// Runs `own` on this connection and `other`, which must not use it, at the same time if the driver allows that.
    pub fn run_concurrently<A: Send, B>(
        &self,
        own: impl FnOnce(&dyn Database) -> Result<A> + Send,
        other: impl FnOnce() -> Result<B>,
    ) -> Result<(A, B)> {
        let Some(database) = self.for_another_thread() else { return Ok((own(self)?, other()?)) };
        let flow = activity::flow();
        std::thread::scope(|scope| {
            let own = scope.spawn(move || {
                activity::set_flow(flow);
                own(database)
            });
            let other = other();
            Ok((own.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?, other?))
        })
    }

    /// Returns the statements that would give this user what it lacks of `needs`.
    pub fn missing_grants(&self, needs: &[Need]) -> Result<Vec<String>> {
        let grants = self.rights().into_iter().flat_map(|rights| needs.iter().map(|need| rights.grants_for(need)));
        grants.flatten_ok().process_results(|grants| grants.unique().collect())
    }

    pub fn rows_of(&self, plan: &Plan) -> Result<Vec<Vec<Owned>>> {
        let mut rows = Vec::new();
        self.read_plan(plan, &mut |batch| batch::rows(&batch).map(|more| rows.extend(more)))?;
        Ok(rows)
    }

    pub fn number(&self, sql: &str) -> Result<u64> {
        let value = self.rows(sql, &[Type::BigInt])?.into_iter().flatten().next().filter(|value| !value.is_null());
        Ok(value.map_or(Ok(0), |value| value.int())?.unsigned_abs())
    }
}
