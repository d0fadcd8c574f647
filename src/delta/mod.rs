//! Which keys may have changed. A method only names keys; one shared path reads them again and compares.

mod cdc;
mod checksum;
pub mod difference;
mod hash;
mod in_place;
mod keys;
mod log_table;
mod method;
mod proof;
mod roster;
mod signature;
mod sorted;
mod watermark;

use arrow::array::RecordBatch;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

pub use cdc::subscription_name;
pub use hash::DIGESTS;
pub use in_place::signatures_name;
pub use keys::Keys;
pub use log_table::Progress;
pub use method::{Method, Request};

use crate::error::{Error, Result};
use crate::place::{Executor, Fragment, Move, Placement};
use crate::plan::catalog::TableName;
use crate::plan::facts;
use crate::sql::dialect::Feature;
use crate::store::Database;
use crate::value::{Column, Value, text};
use checksum::Checksums;
use hash::Digests;
use in_place::Signatures;
use method::Finder;

pub enum Changed {
    Everything,
    Keys(Keys),
}

/// Asks the target's database whether the table is still as the state has it.
pub type IsIntact<'a> = &'a (dyn Fn(&dyn Database) -> Result<bool> + Sync);

/// How far a target has come. It is saved with the rows.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Position {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub watermark: Option<watermark::Mark>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log_table: Option<Progress>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cdc: Option<cdc::Subscribed>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub horizon: Option<roster::Horizon>,
}

impl std::fmt::Display for Position {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let parts = [
            self.watermark.as_ref().and_then(|mark| Some(format!("watermark {}", mark.value.as_ref()?))),
            self.log_table.as_ref().and_then(|progress| Some(format!("log entry {}", progress.last?))),
            self.cdc.as_ref().map(|cdc| format!("change log {}", cdc.position)),
        ];
        f.write_str(&itertools::join(parts.into_iter().flatten(), ", "))
    }
}

pub fn missing_key(columns: &[Column], values: &[Value]) -> Error {
    Error::run(format!("the result has a row whose key is NULL: {}", text::show_key(columns, values)))
        .hint("filter such rows out, or choose another `key`")
}

pub fn repeated_key(columns: &[Column], values: &[Value]) -> Error {
    Error::run(format!("the result has several rows with the key {}", text::show_key(columns, values)))
        .hint("add a column to `key`, or keep one row for each key in the flow")
}

/// One target's delta during one run.
pub struct Tracker<'a> {
    method: &'a Method,
    result: &'a Fragment,
    key: &'a [usize],
    target: (&'a dyn Database, &'a TableName),
    executor: &'a Executor<'a>,
    digests: Digests<'a>,
    /// What a log has named; later, the keys that were read.
    named: Option<Keys>,
    /// How many of the named keys are known to have a row.
    present: u64,
    /// What a watermark has seen of its source before the snapshot.
    survey: Option<watermark::Survey>,
    pub position: Position,
    /// The subscription of an earlier `delta: cdc` that this target no longer has.
    abandoned: Option<cdc::Subscribed>,
    /// Why a log could not tell what has changed.
    pub setback: Option<String>,
}

impl<'a> Tracker<'a> {
    pub fn new(
        method: &'a Method,
        result: &'a Fragment,
        key: &'a [usize],
        target: (&'a dyn Database, &'a TableName),
        executor: &'a Executor<'a>,
    ) -> Self {
        let columns = key.iter().map(|position| result.plan.fields[*position].column.clone()).collect();
        let digests = Digests::new(target, columns);
        Tracker {
            method,
            result,
            key,
            target,
            executor,
            digests,
            named: None,
            present: 0,
            survey: None,
            position: Position::default(),
            abandoned: None,
            setback: None,
        }
    }

    pub fn key_columns(&self) -> Vec<Column> {
        self.key.iter().map(|position| self.result.plan.fields[*position].column.clone()).collect()
    }

    /// A log is read before the rows' snapshot is taken, so that the snapshot has every change that it names.
    pub fn read_log(&mut self, placement: &Placement, saved: &Position, is_trusted: bool) -> Result<()> {
        let mut named = keys::Collector::new(self.key_columns());
        match &self.method.finder {
            Some(Finder::LogTable(log)) => {
                let progress = saved.log_table.clone().filter(|_| is_trusted);
                self.position.log_table = Some(log.read(progress, &mut named, self.executor)?);
            }
            Some(Finder::Cdc(log)) => {
                self.position.cdc =
                    Some(log.read(saved.cdc.as_ref(), self.target, &mut named, self.executor.datastores)?)
            }
            Some(Finder::Watermark(watermark)) if placement.moves.is_empty() => {
                self.survey = Some(watermark.survey(saved.watermark.as_ref().filter(|_| is_trusted), self.executor)?);
            }
            _ => {}
        }
        let is_replaced = |old: &cdc::Subscribed| {
            self.position.cdc.as_ref().is_none_or(|new| (&new.datastore, &new.name) != (&old.datastore, &old.name))
        };
        self.abandoned = saved.cdc.clone().filter(is_replaced);
        if self.position.log_table.is_some() || self.position.cdc.is_some() {
            (self.named, self.setback) = named.finish()?;
        }
        Ok(())
    }

    /// The keys that a finder has named, if it pays to read just those.
    fn few_named(&mut self, is_trusted: bool) -> Option<Keys> {
        let total = facts::estimated_rows(&self.result.plan).unwrap_or(u64::MAX);
        let is_few = |keys: &Keys| is_trusted && keys::is_worth_reading(keys.len(), total, &self.result.plan);
        self.named.take().filter(is_few)
    }

    /// Where the keys narrow the engine's input, in place of its result: their positions in that input.
    pub fn input_key(&self) -> Option<&'a [usize]> {
        if let Some(Finder::Cdc(cdc)) = &self.method.finder { cdc.input_key.as_deref() } else { None }
    }

    /// Also makes the placement's moves, as far as those keys need them. `saved` is the position, if the state can
    /// be relied on while the table is intact.
    pub fn changed(&mut self, placement: &Placement, saved: Option<&Position>, is_intact: IsIntact) -> Result<Changed> {
        // Where the source is sure to be scanned, the target is asked meanwhile.
        let asks_later = self.method.finder.is_none() && self.method.keeps_digests();
        let saved = if asks_later || is_intact(self.target.0)? { saved } else { None };
        if let Some(mut keys) = self.few_named(saved.is_some()) {
            match (self.input_key(), &placement.moves[..]) {
                _ if keys.len() == 0 => {}
                (Some(positions), [Move { from, into, .. }]) => {
                    let columns = positions.iter().map(|position| from.plan.fields[*position].expr()).collect_vec();
                    self.executor.hold_parts(into, &mut |hold| {
                        keys.for_each_lot(&self.key_columns(), &mut |lot| hold(&from.having_keys(columns.clone(), lot)))
                    })?;
                }
                _ => self.executor.prepare(placement)?,
            }
            return Ok(Changed::Keys(keys));
        }
        self.executor.prepare(placement)?;
        if let Some(Finder::Watermark(watermark)) = &self.method.finder {
            let mut named = keys::Collector::new(self.key_columns());
            let mark = saved.and_then(|saved| saved.watermark.as_ref());
            let survey = self.survey.take().map_or_else(|| watermark.survey(mark, self.executor), Ok)?;
            self.position.watermark = watermark.read(mark, survey, &mut named, self.executor)?;
            (self.named, self.setback) = named.finish()?;
            self.present = self.named.as_ref().map_or(0, Keys::len);
        }
        if let Some(keys) = self.few_named(saved.is_some()) {
            return Ok(Changed::Keys(keys));
        }
        let Some(checksums) = &self.method.checksums else { return Ok(Changed::Everything) };
        let (source, mut roll_call) = (self.executor.datastores.get(&self.result.datastore)?, None);
        if let Some(roster) = &checksums.roster {
            let database = source.database()?;
            (self.position.horizon, roll_call) =
                roster.plan(database, saved.and_then(|saved| saved.horizon.as_ref()))?;
            if roll_call.is_some() && !roster.is_dense(database)? {
                roll_call = None;
            }
        }
        match (checksums.signatures(), checksums.entries()) {
            (Some(now), None) => Signatures::new(now, self.target, self.executor).changed(
                &self.key_columns(),
                saved.is_some(),
                &mut self.present,
            ),
            (signatures, Some(entries)) if saved.is_some() => {
                self.digests.changed(roll_call, signatures.as_ref(), &entries, is_intact, self.executor)
            }
            _ => Ok(Changed::Everything),
        }
    }

    /// Whether the rows that were read by key are the ones that the keys were named for.
    pub fn got_what_was_named(&self, rows_read: u64) -> bool {
        rows_read >= self.present && self.digests.match_scan()
    }

    /// Forgets the keys, since every row will be read.
    pub fn start_over(&mut self) {
        self.digests.start_over();
    }

    /// Where checksums have shown that no row is as it was: the number of keys that stay.
    pub fn all_updated(&self) -> Option<u64> {
        self.digests.all_updated.filter(|_| !self.method.checksums.as_ref().is_some_and(Checksums::has_stamp))
    }

    /// The result, followed by the columns that `tap` takes.
    pub fn with_digests(&self) -> Fragment {
        self.method.checksums.as_ref().map_or_else(|| self.result.clone(), Checksums::rows)
    }

    /// The digests are saved from the very rows that are loaded, so that the two cannot disagree.
    pub fn tap(&mut self, batch: &RecordBatch) -> Result<()> {
        self.digests.loaded(batch)
    }

    pub fn remember_keys(&mut self, changed: Changed) {
        self.named = if let Changed::Keys(keys) = changed { Some(keys) } else { None };
    }

    pub fn save_digests(&mut self) -> Result<()> {
        if self.method.keeps_digests() { self.digests.save(self.named.take()) } else { Ok(()) }
    }

    /// Drops what an earlier method has saved, unless this one keeps the same.
    pub fn drop_leftovers(&self) -> Result<()> {
        let (database, name) = self.target;
        if database.dialect().has(Feature::InsertsFromSnapshot)
            && !self.method.checksums.as_ref().is_some_and(Checksums::is_in_place)
        {
            database
                .execute(&format!("DROP TABLE IF EXISTS {}", database.dialect().qualified(&signatures_name(name))))?;
        }
        if self.method.keeps_digests() { Ok(()) } else { self.digests.clear() }
    }

    /// Only once the target has committed may the source forget its log.
    pub fn confirm(&self) -> Result<()> {
        let datastores = self.executor.datastores;
        self.abandoned.iter().try_for_each(|old| old.end(self.position.cdc.as_ref(), datastores))?;
        self.position.cdc.iter().try_for_each(|subscribed| subscribed.confirm(datastores))
    }
}
