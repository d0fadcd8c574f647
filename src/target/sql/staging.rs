//! Reads the source into a new scratch table, whole or for the changed keys.

use super::table::LoadedTable;
use crate::error::Result;
use crate::place::{Fragment, Statement};
use crate::plan::catalog::Table;
use crate::store::Destination;
use crate::target::step::Feed;

pub struct Staging {
    pub rows: Fragment,
    pub into: Table,
    pub is_by_key: bool,
    /// The scratch table has the target's types, and not the result's own.
    pub converts: bool,
}

impl Staging {
    /// Keys must be picked before the rows are converted, so that the source's index can find them.
    fn typed(&self, target: &LoadedTable, rows: &Fragment) -> Fragment {
        if self.converts { target.converted(rows) } else { rows.clone() }
    }

    pub fn statements(&self, target: &LoadedTable) -> Result<Vec<Statement>> {
        let (rows, note) = match self.is_by_key {
            true => (&target.executor.by_any_key(&self.rows, &target.plan.key)?, "for the changed keys only"),
            false => (&self.rows, ""),
        };
        target.executor.statements_to_create(&self.typed(target, rows), target.database, &self.into, note)
    }

    /// Returns the number of rows staged.
    pub fn run(&self, target: &LoadedTable, feed: &mut Feed) -> Result<u64> {
        let LoadedTable { plan, database, executor, .. } = *target;
        let Some(keys) = &mut feed.keys else {
            executor.prepare(&plan.placement)?;
            return executor.create(&self.typed(target, &self.rows), database, &self.into, feed.tap);
        };
        let destination = Destination { table: &self.into, columns: &self.into.columns, is_new: false };
        let mut staged = None;
        let mut stage_part = |part: &Fragment| {
            let part = self.typed(target, part);
            staged = Some(match staged {
                None => executor.create(&part, database, &self.into, feed.tap)?,
                Some(so_far) => so_far + executor.insert(&part, database, destination, feed.tap)?,
            });
            Ok(())
        };
        let columns = plan.result_key();
        let mut chunks = |take: &mut dyn FnMut(_) -> _| keys.for_each_chunk(&columns, take);
        executor.for_rows_of_keys(&plan.placement, &self.rows, &plan.key, &mut chunks, &mut stage_part)?;
        Ok(staged.unwrap_or(0))
    }
}
