//! Loads one table, in the phases that a flow's targets go through together.

use std::sync::OnceLock;

use itertools::Itertools;

use super::guard::{self, Loss};
use super::mode::{self, Effect, Staged, Statement, apply, changes, history};
use super::route::Route;
use super::runs::{RUNS, Run};
use super::state::{STATE, State};
use super::{Counts, Options, conversion};
use crate::delta::{self, Changed, Position, Tracker};
use crate::error::{Error, Result};
use crate::place::{Executor, Fragment};
use crate::plan::catalog::Table;
use crate::project::Mode;
use crate::sql::{dialect::Feature, statement};
use crate::store::{Database, Destination};

pub struct TableLoad<'a> {
    pub route: Route<'a>,
    executor: &'a Executor<'a>,
    options: Options,
    tracker: Tracker<'a>,
    /// Empty where the rows go direct, or where nothing has changed.
    statements: Vec<Statement>,
    is_direct: bool,
    /// Set where every row has changed, and all are written anew: how many of them count as updated.
    rewritten: Option<u64>,
    /// The current rows, where they had to be counted.
    rows_before: Option<u64>,
    /// Why the saved state cannot be relied on, if it cannot.
    doubt: Option<&'static str>,
    /// For `changes`: its table of current rows, where that goes on being used.
    old_current: Option<Table>,
    moment: Option<i64>,
    keeps_runs: bool,
    pub run: Run,
    pub notes: Vec<String>,
}

impl<'a> TableLoad<'a> {
    pub fn new(route: Route<'a>, executor: &'a Executor<'a>, options: Options, run: Run) -> Self {
        let plan = route.plan;
        let tracker = Tracker::new(
            &plan.method,
            &plan.placement.root,
            &plan.key,
            (route.database, &plan.layout.table.name),
            executor,
        );
        let (statements, notes, moment) =
            (vec![], plan.placement.notes.clone(), plan.layout.state.as_ref().and_then(|state| state.moment));
        TableLoad {
            route,
            executor,
            options,
            tracker,
            statements,
            is_direct: false,
            rewritten: None,
            rows_before: None,
            doubt: None,
            old_current: None,
            moment,
            keeps_runs: false,
            run,
            notes,
        }
    }

    fn execute(&self, sql: &str) -> Result<u64> {
        self.route.database.execute(sql)
    }

    fn mode(&self) -> Mode {
        self.route.plan.target.mode
    }

    fn keeps_state(&self) -> bool {
        let plan = self.route.plan;
        plan.layout.state.is_some()
            || plan.layout.changes_columns()
            || plan.method.remembers()
            || self.mode().keeps_the_past()
    }

    fn saved_position(&self) -> Position {
        self.route.plan.layout.state.as_ref().map(|state| state.position.clone()).unwrap_or_default()
    }

    /// What must be done before the transaction: schemas, types, ledgers, logs, and all DDL where that commits.
    pub fn prepare(&mut self) -> Result<()> {
        let (plan, database) = (self.route.plan, self.route.database);
        let (layout, dialect) = (&plan.layout, database.dialect());
        if let Some(schema) =
            layout.table.name.schema.as_ref().filter(|_| layout.existing.is_none() && layout.state.is_none())
        {
            let exists = || Ok::<_, Error>(database.schemas()?.contains(schema));
            if !exists()?
                && let Err(error) = dialect.create_schema(schema).map_or(Ok(0), |sql| self.execute(&sql))
                && !exists()?
            {
                return Err(error);
            }
        }
        for (given, column) in plan.placement.root.plan.columns().iter().zip(plan.columns()) {
            if given.ty == column.ty && given.is(|native| native.enumeration.is_some()) {
                database.column_for(given, 0, true)?;
            }
        }
        let datastores = self.executor.datastores;
        let ensure = |ledger: &crate::store::ledger::Ledger| match datastores
            .has_table(&plan.opened, &ledger.beside(&layout.table.name))?
        {
            true => Ok(()),
            false => ledger.of(database, &layout.table.name).create(),
        };
        [self.keeps_state().then_some(&STATE), plan.method.keeps_digests().then_some(&delta::DIGESTS)]
            .into_iter()
            .flatten()
            .try_for_each(ensure)?;
        // A user who may only fill an existing table goes without a history of runs.
        self.keeps_runs = ensure(&RUNS).is_ok();
        if self.mode() == Mode::Changes {
            self.old_current = changes::usable(plan, database)?;
        }
        self.doubt = match (&layout.existing, &layout.state) {
            (None, _) | (_, None) => Some("there is no saved state"),
            _ if self.options.full => Some("--full was given"),
            (Some(table), Some(state)) => (layout.changes_columns() || state.fingerprint != self.fingerprint(table))
                .then_some("the flow, its sources or the table have changed"),
        };
        self.tracker.read_log(&self.saved_position(), self.doubt.is_none())?;
        if dialect.has(Feature::TransactionalDdl) { Ok(()) } else { self.alter() }
    }

    fn alter(&mut self) -> Result<()> {
        let (layout, database) = (&self.route.plan.layout, self.route.database);
        for column in &layout.widened {
            database.retype(&layout.table, column)?;
            self.notes.push(format!("widened column {} to {}", column.name, column.ty));
        }
        self.notes.extend(
            layout
                .added
                .iter()
                .filter(|_| layout.existing.is_some())
                .map(|column| format!("added column {}", column.name)),
        );
        layout
            .statements(database.dialect(), self.route.has_late_key())
            .iter()
            .try_for_each(|sql| self.execute(sql).map(drop))?;
        if self.mode() == Mode::Changes {
            changes::alter(database, &self.route.current, self.old_current.as_ref())
        } else {
            Ok(())
        }
    }

    fn current_rows(&self) -> String {
        let (dialect, table) = (self.route.database.dialect(), &self.route.current);
        let flag = table
            .column_for(history::IS_CURRENT)
            .filter(|_| self.mode() == Mode::History)
            .map(|position| dialect.quote(&table.columns[position].name));
        let filter = flag.map(|flag| format!(" WHERE {flag} = {}", dialect.grammar().boolean(true)));
        format!("FROM {}{}", dialect.table(table), filter.unwrap_or_default())
    }

    fn counting(&self) -> String {
        format!("SELECT count(*) {}", self.current_rows())
    }

    fn count(&self) -> Result<u64> {
        self.route.database.number(&self.counting())
    }

    fn is_empty(&self) -> Result<bool> {
        let database = self.route.database;
        Ok(database.number(&statement::any_row(database.dialect(), &self.current_rows())?)? == 0)
    }

    fn fingerprint(&self, table: &Table) -> String {
        let plan = self.route.plan;
        let declared = plan.layout.columns.iter().map(|column| {
            table.column_for(&column.name).map(|position| (&column.name, table.columns[position].ty.to_string()))
        });
        let parts = (
            self.mode().to_string(),
            &plan.key,
            &table.identity,
            &table.version,
            declared.collect_vec(),
            &plan.method.fingerprint,
        );
        format!("{:032x}", xxhash_rust::xxh3::xxh3_128(serde_json::to_string(&parts).unwrap_or_default().as_bytes()))
    }

    fn find_changes(&mut self, is_empty: bool) -> Result<Changed> {
        let (plan, is_trusted) = (self.route.plan, self.doubt.is_none() && !is_empty);
        let expected = plan.layout.state.as_ref().and_then(|state| state.rows).filter(|_| is_trusted);
        let (count, counted) = (self.counting(), OnceLock::new());
        let is_intact = |database: &dyn Database| match expected {
            Some(rows) => Ok(counted.get_or_init(|| database.number(&count)).clone()? == rows),
            None => Ok(true),
        };
        let changed =
            self.tracker.changed(&plan.placement, is_trusted.then_some(&self.saved_position()), &is_intact)?;
        if let Some(counted) = counted.into_inner() {
            self.rows_before = Some(counted?);
            self.doubt = (self.rows_before != expected).then_some("something else has added or removed rows");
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
            let staged = self.route.staged(matches!(changed, Changed::Keys(_)));
            self.stage(&staged, &mut changed)?;
            self.check(&staged)?;
            // The lock is held, so this is after every earlier load, and stays so if the clock was put back.
            let moment = chrono::Utc::now().timestamp_micros().max(self.moment.map_or(0, |last| last + 1));
            self.moment = self.mode().keeps_the_past().then_some(moment);
            if is_empty && self.mode() == Mode::Changes {
                self.statements.push(changes::refill(plan, database.dialect(), &self.route.current)?);
            }
            self.statements.extend(mode::statements(&self.route, &staged, moment)?);
        }
        self.tracker.remember_keys(changed);
        Ok(())
    }

    fn stage(&mut self, staged: &Staged, changed: &mut Changed) -> Result<()> {
        let (route, executor, database) = (&self.route, self.executor, self.route.database);
        let (unconverted, key) = (route.unconverted(), self.tracker.key_columns());
        let (first, whole) = (unconverted.as_ref().unwrap_or(&staged.rows), self.tracker.with_digests());
        let is_narrowed = self.tracker.input_key().is_some();
        let (tracker, mut exists) = (&mut self.tracker, false);
        let mut fetch = |rows: &Fragment| {
            let (rows, tap) =
                (if unconverted.is_some() { rows.clone() } else { route.converted(rows) }, &mut |batch| {
                    tracker.tap(&batch)
                });
            match std::mem::replace(&mut exists, true) {
                true => executor.insert(
                    &rows,
                    database,
                    Destination { table: first, columns: &first.columns, is_new: false },
                    tap,
                ),
                false => executor.create(&rows, database, first, tap),
            }
        };
        match changed {
            Changed::Everything => _ = fetch(&whole)?,
            Changed::Keys(keys) => {
                let columns = route.plan.key.iter().map(|position| whole.plan.fields[*position].expr()).collect_vec();
                match is_narrowed {
                    true => _ = fetch(&whole)?,
                    false => keys.for_each_lot(&key, &mut |lot| {
                        executor.by_keys(&whole, &columns, lot)?.iter().try_for_each(|rows| fetch(rows).map(drop))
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
        Ok(())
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
        }
        self.route.after_rebuilding().map_or(Ok(()), |sql| self.execute(&sql).map(drop))
    }

    pub fn write_late(&mut self) -> Result<()> {
        self.run_statements(true)
    }

    /// Checks what was lost, and saves the state and the run.
    pub fn finish(&mut self) -> Result<()> {
        let (plan, counts) = (self.route.plan, self.run.counts);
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
        }
        if self.keeps_state() {
            self.save_state()?;
        }
        self.run.position = self.tracker.position.to_string();
        if self.keeps_runs { self.run.save(self.route.database, &plan.layout.table.name) } else { Ok(()) }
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
