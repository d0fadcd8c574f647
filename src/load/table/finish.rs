//! After the rows: the guards, the state, and telling the source.

use super::TableLoad;
use crate::error::Result;
use crate::load::guard::{self, Loss};
use crate::load::runs::Run;
use crate::load::state::State;
use crate::project::Mode;

impl TableLoad<'_> {
    /// Checks what was lost, and saves the state and the run.
    pub fn finish(&mut self) -> Result<()> {
        let (plan, counts) = (self.route.plan, self.run.counts);
        if let Some(rows) = self.staged_rows.as_ref().filter(|_| self.route.may_lose_rows_by_cascade()) {
            guard::check_cascades(self.route.database, &plan.layout.table, rows)?;
        }
        if !self.options.allow_deletes {
            let rows = if self.mode() == Mode::Replace {
                counts.deleted.saturating_sub(counts.inserted)
            } else {
                counts.deleted
            };
            let rows_before = || {
                self.rows_before
                    .map_or_else(|| Ok((self.count()? + counts.deleted).saturating_sub(counts.inserted)), Ok)
            };
            // A table that `statement::load` has filled cannot always be read before the commit.
            let leaves_nothing =
                || if self.mode() == Mode::Replace { Ok(counts.inserted == 0) } else { self.is_empty() };
            guard::check_loss(plan.target, Loss { rows, leaves_nothing: &leaves_nothing, rows_before: &rows_before })?;
            if self.mode() == Mode::Sync {
                guard::check_takeover(plan.target, rows, &rows_before, &|| self.was_ever_loaded())?;
            }
        }
        if self.keeps_state() {
            self.save_state()?;
        }
        self.run.position = self.tracker.position.to_string();
        if self.keeps_runs { self.run.save(self.route.database, &plan.layout.table.name) } else { Ok(()) }
    }

    fn was_ever_loaded(&self) -> Result<bool> {
        let layout = &self.route.plan.layout;
        Ok(layout.state.is_some() || self.keeps_runs && Run::any_succeeded(self.route.database, &layout.table.name)?)
    }

    fn save_state(&mut self) -> Result<()> {
        let (plan, database, counts) = (self.route.plan, self.route.database, self.run.counts);
        let is_other = plan.layout.changes_columns() || self.route.creates_filled;
        let described = if is_other { database.describe(&plan.layout.table.name)? } else { None };
        let table = described.as_ref().unwrap_or(&plan.layout.table);
        if self.doubt.is_some() && plan.layout.state.as_ref().is_some_and(|state| state.rows.is_some()) {
            self.tracker.drop_leftovers()?;
        }
        self.tracker.save_digests()?;
        let state = State {
            mode: self.mode().to_string(),
            fingerprint: if plan.method.remembers() { self.fingerprint(table) } else { String::new() },
            rows: match self.rows_before {
                _ if plan.method.checksums.is_none() => None,
                Some(before) => Some((before + counts.inserted).saturating_sub(counts.deleted)),
                None => Some(self.count()?),
            },
            writers: match database.row_writers() {
                Some(writers) if plan.method.checksums.is_some() && table.row_version.is_some() => {
                    Some(writers.known_after_commit(&self.current_rows(), self.earlier_writers.as_deref())?)
                }
                _ => None,
            },
            table: table.identity.clone(),
            columns: plan
                .layout
                .state
                .iter()
                .flat_map(|state| &state.columns)
                .chain(plan.columns().iter().map(|column| &column.name))
                .cloned()
                .collect(),
            created_columns: plan.layout.created_columns(table),
            position: self.tracker.position.clone(),
            moment: self.moment,
        };
        if plan.layout.state.as_ref() == Some(&state) { Ok(()) } else { state.save(database, &table.name) }
    }

    /// The rows are in, so a source that cannot be told is only worth a note. The next run tells it.
    pub fn confirm(&mut self) -> Result<()> {
        self.notes.extend(
            self.tracker
                .confirm()
                .err()
                .map(|error| format!("the source still holds its log: {}", error.problems()[0].message)),
        );
        Ok(())
    }
}
