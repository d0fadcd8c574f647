//! Finding the rows that may have changed, and staging them.

use std::sync::OnceLock;

use itertools::Itertools;

use super::TableLoad;
use crate::delta::Changed;
use crate::error::Result;
use crate::load::mode::{self, Staged, apply, changes};
use crate::load::{conversion, guard};
use crate::place::Fragment;
use crate::project::Mode;
use crate::sql::statement;
use crate::store::writers::RowCount;
use crate::store::{Database, Destination};

impl TableLoad<'_> {
    fn find_changes(&mut self, is_empty: bool) -> Result<Changed> {
        let plan = self.route.plan;
        let is_trusted = self.doubt.is_none() && !is_empty;
        let state = plan.layout.state.as_ref().filter(|_| is_trusted);
        let expected = state.and_then(|state| state.rows);
        let known_writers = state.and_then(|state| state.writers.as_ref());
        let from = self.current_rows();
        let count = |database: &dyn Database| match database.row_writers().zip(known_writers) {
            Some((writers, known)) => writers.count(&from, known),
            None => Ok(RowCount { rows: database.number(&format!("SELECT count(*) {from}"))?, is_edited: false }),
        };
        let counted = OnceLock::new();
        let is_intact = |database: &dyn Database| {
            let Some(expected) = expected else { return Ok(true) };
            let found = counted.get_or_init(|| count(database)).clone()?;
            Ok(found.rows == expected && !found.is_edited)
        };
        let changed =
            self.tracker.changed(&plan.placement, is_trusted.then_some(&self.saved_position()), &is_intact)?;
        if let Some(found) = counted.into_inner().transpose()? {
            self.rows_before = Some(found.rows);
            self.doubt = match self.rows_before == expected {
                true => found.is_edited.then_some("something else has changed rows"),
                false => Some("something else has added or removed rows"),
            };
            self.earlier_writers = known_writers.filter(|_| self.doubt.is_none()).map(|known| known.also.clone());
        }
        Ok(changed)
    }

    /// Reads what may have changed, and stages it. The table's rows stay as they are.
    pub fn gather(&mut self) -> Result<()> {
        let (plan, database) = (self.route.plan, self.route.database);
        let is_empty = plan.layout.existing.is_none()
            || self.mode() == Mode::Changes && self.old_current.is_none()
            || self.is_empty()?;
        self.rows_before = (is_empty && self.mode() != Mode::Changes).then_some(0);
        self.earlier_writers = is_empty.then(Vec::new);
        let mut changed = self.find_changes(is_empty)?;
        let why = self
            .doubt
            .map(String::from)
            .or(self.tracker.setback.take())
            .filter(|_| plan.method.remembers() && !is_empty);
        self.notes.extend(why.map(|why| format!("compared every row, since {why}")));
        if self.tracker.all_updated().is_some() && self.route.may_rewrite()? {
            self.rewritten = self.tracker.all_updated();
        }
        self.is_direct = self.rewritten.is_some() || self.route.is_direct(is_empty);
        if !self.is_direct && !matches!(&changed, Changed::Keys(keys) if keys.len() == 0) {
            let mut staged = self.route.staged(matches!(changed, Changed::Keys(_)));
            let rows_read = self.stage(&staged, &mut changed)?;
            if matches!(changed, Changed::Keys(_)) && !self.tracker.got_what_was_named(rows_read) {
                self.notes.push("compared every row, since the source gave other rows when it was asked by key".into());
                self.tracker.start_over();
                changed = Changed::Everything;
                staged = self.route.staged(false);
                self.stage(&staged, &mut changed)?;
            }
            self.check(&staged)?;
            // The lock is held, so this is after every earlier load, and stays so if the clock was put back.
            let moment = chrono::Utc::now().timestamp_micros().max(self.moment.map_or(0, |last| last + 1));
            self.moment = self.mode().keeps_the_past().then_some(moment);
            if is_empty && self.mode() == Mode::Changes {
                self.statements.push(changes::refill(plan, database.dialect(), &self.route.current)?);
            }
            self.statements.extend(mode::statements(&self.route, &staged, moment)?);
            self.staged_rows = Some(staged.rows);
        }
        self.tracker.remember_keys(changed);
        Ok(())
    }

    /// Gives the number of rows.
    fn stage(&mut self, staged: &Staged, changed: &mut Changed) -> Result<u64> {
        let (route, executor, database) = (&self.route, self.executor, self.route.database);
        let (unconverted, key) = (route.unconverted(), self.tracker.key_columns());
        let (first, whole) = (unconverted.as_ref().unwrap_or(&staged.rows), self.tracker.with_digests());
        let is_narrowed = self.tracker.input_key().is_some();
        let (tracker, mut exists) = (&mut self.tracker, false);
        let mut rows_read = 0;
        let mut fetch = |rows: &Fragment| {
            let (rows, tap) =
                (if unconverted.is_some() { rows.clone() } else { route.converted(rows) }, &mut |batch| {
                    tracker.tap(&batch)
                });
            rows_read += match std::mem::replace(&mut exists, true) {
                true => executor.insert(
                    &rows,
                    database,
                    Destination { table: first, columns: &first.columns, is_new: false },
                    tap,
                ),
                false => executor.create(&rows, database, first, tap),
            }?;
            Ok(())
        };
        match changed {
            Changed::Everything => fetch(&whole)?,
            Changed::Keys(keys) => {
                let columns = route.plan.key.iter().map(|position| whole.plan.fields[*position].expr()).collect_vec();
                match is_narrowed {
                    true => fetch(&whole)?,
                    false => keys.for_each_lot(&key, &mut |lot| {
                        executor.by_keys(&whole, &columns, lot)?.iter().try_for_each(&mut fetch)
                    })?,
                }
                if let Some(table) = &staged.keys {
                    database.execute(&statement::create(database.dialect(), table, false))?;
                    keys.write(&key, database, table)?;
                }
            }
        }
        if let Some(result) = &unconverted {
            route.at_risk.iter().try_for_each(|position| {
                conversion::check_values(database, result, *position, &staged.rows.columns[*position], &route.plan.key)
            })?;
            executor.create(&route.converted(&route.scan(result)), database, &staged.rows, &mut |_| Ok(()))?;
        }
        Ok(rows_read)
    }

    fn check(&self, staged: &Staged) -> Result<()> {
        let (plan, database) = (self.route.plan, self.route.database);
        for table in staged.keys.iter().chain([&staged.rows]).filter(|_| plan.target.needs_key()) {
            database.dialect().after_filling(table).map_or(Ok(0), |sql| self.execute(&sql))?;
        }
        if !plan.key_is_sure {
            guard::check_key(database, &staged.rows)?;
        }
        if self.mode() == Mode::Apply { apply::check_operations(database, &staged.rows, plan.loaded) } else { Ok(()) }
    }
}
