//! Changing the table.

use super::TableLoad;
use crate::error::Result;
use crate::load::mode::Effect;
use crate::load::{Counts, guard};
use crate::project::Mode;
use crate::sql::{dialect::Feature, statement};
use crate::store::Destination;

impl TableLoad<'_> {
    fn run_statements(&mut self, late: bool) -> Result<()> {
        let (counts, mut superseded) = (&mut self.run.counts, 0);
        for statement in self.statements.iter().filter(|statement| statement.is_late == late) {
            let rows = self.route.database.execute(&statement.sql)?;
            match statement.effect {
                Effect::Inserts => counts.inserted += rows,
                Effect::Updates => counts.updated += rows,
                Effect::Deletes => counts.deleted += rows,
                Effect::Supersedes => superseded += rows,
                Effect::Nothing => {}
            }
        }
        (counts.inserted, counts.updated) = (counts.inserted.saturating_sub(superseded), counts.updated + superseded);
        Ok(())
    }

    /// Changes the table, but for deletes that a foreign key may still prevent.
    pub fn write(&mut self) -> Result<()> {
        let (plan, database) = (self.route.plan, self.route.database);
        let (table, dialect) = (&plan.layout.table, database.dialect());
        if dialect.has(Feature::TransactionalDdl) && !self.route.creates_filled {
            self.alter()?;
        }
        let must_empty = self.mode() == Mode::Replace && self.rows_before != Some(0);
        if must_empty {
            self.run.counts.deleted = *self.rows_before.insert(self.count()?);
        }
        if let Some(old) = self.route.rebuilt() {
            self.route.creates_filled = database.drop_if_bare(old)?;
        }
        if must_empty && !self.route.creates_filled {
            self.execute(&dialect.empty(table))?;
        }
        if self.rewritten.is_some() {
            // Unlike `empty`, this keeps no reader waiting.
            self.run.counts.deleted = self.execute(&format!("DELETE FROM {}", dialect.table(table)))?;
        }
        if self.route.creates_filled {
            self.run.counts.inserted = self.execute(&self.route.create_filled()?)?;
        } else if self.is_direct {
            let destination = Destination { table, columns: plan.columns(), is_new: plan.layout.existing.is_none() };
            let rows = self.route.converted(&self.tracker.with_digests());
            self.run.counts.inserted =
                self.executor.insert(&rows, database, destination, &mut |batch| self.tracker.tap(&batch))?;
        }
        if let Some(rewritten) = self.rewritten {
            let Counts { inserted, deleted, .. } = self.run.counts;
            let updated = rewritten.min(inserted).min(deleted);
            self.run.counts = Counts { inserted: inserted - updated, updated, deleted: deleted - updated };
        }
        self.run_statements(false)?;
        if self.route.has_late_key() {
            self.execute("SAVEPOINT before_key")?;
            if let Err(error) = self.execute(&statement::add_key(dialect, table)) {
                self.execute("ROLLBACK TO before_key")?;
                return guard::check_key(database, table).and(Err(error));
            }
            self.execute("RELEASE before_key")?;
        }
        self.route.after_rebuilding().map_or(Ok(()), |sql| self.execute(&sql).map(drop))
    }

    pub fn write_late(&mut self) -> Result<()> {
        self.run_statements(true)
    }
}
