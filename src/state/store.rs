//! Reads and writes one target's state, in the target's own database and schema, or beside its Delta table.

use std::rc::Rc;

use xxhash_rust::xxh3::xxh3_64;

use super::record::State;
use super::row_check::RowCheck;
use super::runs::{DETAILS, RUNS, RunHistory};
use crate::error::{Cause, Error, Result};
use crate::plan::catalog::TableName;
use crate::project::datastores::{Datastores, Opened};
use crate::sql::dialect::Feature;
use crate::sql::statement::{self, RowsOf};
use crate::store::capabilities::Need;
use crate::store::lake::{self, Lake, SavedState};
use crate::store::ledger::{Entries, Ledger};
use crate::store::{Access, Database};
use crate::value::Type;

/// The state's format number, which rises whenever a release stores something that an earlier one would misread.
pub(super) const FORMAT: i64 = 1;

const STATE: Ledger =
    Ledger { name: "_downflow_state", key: &[], values: &[("format", Type::BigInt), ("state", Type::TEXT)] };

pub const DIGESTS: Ledger =
    Ledger { name: "_downflow_digests", key: &["segment", "part"], values: &[("entries", Type::Bytes)] };

pub const LINKS: Ledger = Ledger { name: "_downflow_links", key: &["bucket"], values: &[("entries", Type::Bytes)] };

/// Names the table that holds the current rows of a target that keeps them apart.
pub fn current_rows_name(target: &TableName) -> TableName {
    own_table("current", target)
}

/// Like `current_rows_name`, for reading them in any kind of datastore.
pub fn current_rows_in(opened: &Opened, target: &TableName) -> TableName {
    opened.store.lake().map_or_else(|| current_rows_name(target), |_| lake::current_rows_name(target))
}

/// Names the table that holds the signatures of a target that is computed in its own database.
pub fn signatures_name(target: &TableName) -> TableName {
    own_table("signatures", target)
}

fn own_table(purpose: &str, target: &TableName) -> TableName {
    TableName { name: format!("_downflow_{purpose}_{:016x}", xxh3_64(target.name.as_bytes())), ..target.clone() }
}

pub struct StateStore<'a> {
    datastores: &'a Datastores<'a>,
    opened: &'a Rc<Opened>,
    pub database: &'a dyn Database,
    /// The ledgers are read through the real connection, since `explain --dialect` gives `database` another dialect.
    connection: &'a dyn Database,
    pub target: &'a TableName,
    /// In a lake, `database` is a temporary one. It has copies of the target's ledgers, which its commit saves.
    lake: Option<&'a Lake>,
}

impl<'a> StateStore<'a> {
    /// Returns `None` for a target that keeps no state.
    pub fn of(datastores: &'a Datastores, opened: &'a Rc<Opened>, target: &'a TableName) -> Option<Self> {
        let lake = opened.store.lake();
        let database = opened.store.database().or(lake.map(Lake::ledgers))?;
        let connection = opened.store.connection().unwrap_or(database);
        Some(StateStore { datastores, opened, database, connection, target, lake })
    }

    /// Whether its runs are kept beside the target. A run of a Delta table may commit nothing that could hold them.
    pub fn keeps_runs(&self) -> bool {
        self.lake.is_none()
    }

    pub(super) fn has(&self, ledger: &Ledger) -> Result<bool> {
        Ok(self.lake.is_none() && self.datastores.has_table(self.opened, &ledger.beside(self.target))?)
    }

    /// A Delta table's version has shown already whether its rows are intact.
    pub fn row_check<'s>(&self, state: &'s State, rows: RowsOf) -> RowCheck<'s> {
        let check = RowCheck::new(state, rows);
        if self.lake.is_some() { check.confirmed() } else { check }
    }

    pub(super) fn entries(&self, ledger: &Ledger) -> Entries<'a> {
        ledger.of(self.connection, self.target)
    }

    pub(super) fn create_if_missing(&self, ledger: &Ledger) -> Result<()> {
        if self.has(ledger)? { Ok(()) } else { self.entries(ledger).create() }
    }

    /// Creates the table that `save` needs, and a delta's `ledgers`. This must come before the transaction.
    pub fn prepare(&self, ledgers: &[&'static Ledger]) -> Result<()> {
        if let Some(lake) = self.lake {
            return ledgers.iter().try_for_each(|ledger| lake.table(self.target)?.fetch_ledger(ledger, self.database));
        }
        for ledger in [&STATE].iter().chain(ledgers) {
            self.create_if_missing(ledger)?;
            self.connection.make_transactional(&ledger.beside(self.target))?;
        }
        Ok(())
    }

    /// Whether downflow has loaded anything in the target's schema.
    pub fn has_ledgers(&self) -> Result<bool> {
        Ok(self.lake.is_some() || self.has(&STATE)? || self.has(&RUNS)?)
    }

    /// Whether this user could save a state at all.
    pub fn can_be_kept(&self) -> Result<bool> {
        Ok(self.has(&STATE)? || self.database.can_create_in(self.target.schema.as_deref().unwrap_or(""))?)
    }

    /// Whether the ledger is there, and this user may read and write it. This very run may have created it.
    pub(super) fn is_open_to_user(&self, ledger: &Ledger) -> Result<bool> {
        let exists = self.has(ledger)? || self.entries(ledger).exist()?;
        let ask = || Ok(self.connection.missing_grants(&ledger.needs(self.target))?.is_empty());
        Ok(exists && self.datastores.has_rights(self.opened, &ledger.beside(self.target), ask)?)
    }

    /// Whether this user may write the ledger, or else create it.
    pub fn may_use(&self, ledger: &Ledger) -> Result<bool> {
        match self.has(ledger)? {
            true => Ok(self.connection.missing_grants(&ledger.needs(self.target))?.is_empty()),
            false => self.database.can_create_in(self.target.schema.as_deref().unwrap_or("")),
        }
    }

    /// Lists what `prepare`, `save` and a delta with these `ledgers` must be allowed to do.
    pub fn needs(&self, ledgers: &[&Ledger]) -> Result<Vec<Need>> {
        let mut needs = Vec::new();
        for ledger in [&STATE].iter().chain(ledgers) {
            needs.extend((!self.has(ledger)?).then(|| Need::CreateIn(self.target.schema.clone().unwrap_or_default())));
            needs.extend(ledger.needs(self.target));
        }
        Ok(needs)
    }

    /// Adds the statements that a second user of the schema's state lacks.
    fn with_grants(&self, error: Error) -> Error {
        let needs = [&STATE, &DIGESTS, &RUNS].map(|ledger| ledger.needs(self.target)).concat();
        match error.is_caused_by(Cause::MissingRight).then(|| self.connection.missing_grants(&needs)) {
            Some(Ok(grants)) => error.hint_at_grants(&grants),
            _ => error,
        }
    }

    /// Returns the state as it is stored, and whether it may still describe the target's rows.
    fn saved(&self) -> Result<Option<(SavedState, bool)>> {
        if let Some(lake) = self.lake {
            return lake.table(self.target)?.state();
        }
        let rows = if self.has(&STATE)? { self.entries(&STATE).rows() } else { Ok(vec![]) };
        let Some(row) = rows.map_err(|error| self.with_grants(error))?.pop() else { return Ok(None) };
        Ok(Some((SavedState { format: row[0].int()?, json: row[1].text()?.into() }, true)))
    }

    pub fn read(&self) -> Result<Option<State>> {
        let Some((SavedState { format, json }, may_describe_rows)) = self.saved()? else { return Ok(None) };
        if format > FORMAT {
            let message = format!("a later release of downflow has loaded this table (state format {format})");
            return Err(Error::run(message).hint("upgrade downflow"));
        }
        // State is a cache, so one that cannot be read is as good as none.
        let state: Option<State> = serde_json::from_str(&json).ok();
        Ok(state.map(|state| if may_describe_rows { state } else { State { fingerprint: String::new(), ..state } }))
    }

    pub fn save(&self, state: &State) -> Result<()> {
        let saved = state.to_saved()?;
        if let Some(lake) = self.lake {
            return lake.table(self.target).map(|table| table.set_state(saved));
        }
        let entries = self.entries(&STATE);
        entries.delete()?;
        entries.insert(&mut [Ok(vec![saved.format.into(), saved.json.into()])].into_iter())
    }

    /// Lists every target in this schema that has state.
    pub fn targets_beside(&self) -> Result<Vec<String>> {
        if self.has(&STATE)? { self.entries(&STATE).targets() } else { Ok(vec![]) }
    }

    pub fn digests(&self) -> Entries<'a> {
        self.entries(&DIGESTS)
    }

    pub fn clear_digests(&self) -> Result<()> {
        if self.digests().exist()? { self.digests().delete() } else { Ok(()) }
    }

    pub fn links(&self) -> Entries<'a> {
        self.entries(&LINKS)
    }

    pub fn clear_links(&self) -> Result<()> {
        if self.links().exist()? && self.may_use(&LINKS)? { self.links().delete() } else { Ok(()) }
    }

    pub fn drop_signatures(&self) -> Result<()> {
        let dialect = self.database.dialect();
        if dialect.has(Feature::InsertsFromSnapshot) {
            self.database.execute(&statement::drop_if_exists(dialect, &signatures_name(self.target)))?;
        }
        Ok(())
    }

    /// Names what `cdc` creates in a source. The name never changes, so a run finds what a killed one has left.
    pub fn subscription_name(&self) -> Result<String> {
        self.shared_subscription_name("")
    }

    /// Names what `cdc` creates for a pattern, whose `table` is this store's target and whose `from` is `sources`.
    pub fn shared_subscription_name(&self, sources: &str) -> Result<String> {
        let plain = |letter: char| if letter.is_ascii_alphanumeric() { letter } else { '_' };
        let readable: String =
            self.target.name.replace('*', "all").to_lowercase().chars().map(plain).take(30).collect();
        let home =
            if self.lake.is_some() { self.opened.place.database.clone() } else { self.database.lasting_name()? };
        let hash = xxh3_64(format!("{home} {}{sources}", self.target).as_bytes());
        Ok(format!("downflow_{readable}_{hash:016x}"))
    }

    /// Whether another target of this schema has saved a position in the subscription.
    pub fn is_subscribed_by_another(&self, name: &str) -> Result<bool> {
        let Some(lake) = self.lake else {
            return Ok(self.has(&STATE)? && self.entries(&STATE).is_named_by_another(name)?);
        };
        for other in lake.tables_beside(self.target)?.iter().filter(|other| *other != self.target) {
            if lake.table(other)?.state()?.is_some_and(|(state, _)| state.json.contains(name)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Creates the ledgers that `copy_from` needs. This must come before the transaction.
    pub fn prepare_like(&self, other: &StateStore) -> Result<()> {
        for ledger in [&STATE, &DIGESTS, &LINKS, &RUNS, &DETAILS] {
            if other.has(ledger)? {
                self.create_if_missing(ledger)?;
            }
        }
        Ok(())
    }

    /// Takes another target's state in place of its own, and moves that target's runs to its own.
    pub fn copy_from(&self, other: &StateStore) -> Result<()> {
        let has_links = other.read()?.is_some_and(|state| state.position.links.is_some());
        for ledger in [&STATE, &DIGESTS].into_iter().chain(has_links.then_some(&LINKS)) {
            if other.has(ledger)? {
                self.entries(ledger).delete()?;
                self.entries(ledger).copy_from(&other.entries(ledger))?;
            }
        }
        if other.has(&RUNS)? {
            self.entries(&RUNS).copy_from(&other.entries(&RUNS))?;
            other.entries(&RUNS).delete()?;
        }
        if other.is_open_to_user(&DETAILS)? && self.is_open_to_user(&DETAILS)? {
            self.entries(&DETAILS).copy_from(&other.entries(&DETAILS))?;
            other.entries(&DETAILS).delete()?;
        }
        Ok(())
    }

    pub fn clear_ledgers(&self) -> Result<()> {
        self.clear_links()?;
        for ledger in [&STATE, &DIGESTS] {
            if self.has(ledger)? {
                self.entries(ledger).delete()?;
            }
        }
        Ok(())
    }

    /// Removes all of the target's state, and its runs.
    pub fn reset(&self) -> Result<()> {
        if let Some(lake) = self.lake {
            return lake.table(self.target)?.reset();
        }
        self.database.begin(Access::Load, &[])?;
        self.clear_ledgers()?;
        for table in [current_rows_name(self.target), signatures_name(self.target)] {
            if self.datastores.has_table(self.opened, &table)? {
                self.database.execute(&statement::drop(self.database.dialect(), &table))?;
            }
        }
        RunHistory(self).clear()?;
        self.database.commit()
    }
}
