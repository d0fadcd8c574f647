//! The cdc delta: the source's own change log names the keys, or at least says whether anything has changed.

use std::fmt;

use arrow::array::RecordBatch;
use itertools::Itertools;

use super::detector::{ChangeDetector, DeltaContext, Memory, Saved};
use super::keys::{Changed, KeyCollector, Keys};
use super::proof::{self, Shortcut};
use super::request::DeltaRequest;
use crate::error::Result;
use crate::place::{Fragment, Statement};
use crate::plan::catalog::Table;
use crate::plan::{Plan, facts};
use crate::project::datastores::Datastores;
use crate::state::Position;
use crate::state::position::Subscribed;
use crate::store::changes::Subscription;
use crate::value::Column;

pub struct Cdc {
    datastore: String,
    tables: Vec<Table>,
    /// The source's columns that make the result's key. The list is empty unless each source row makes one result row.
    key: Vec<Column>,
    /// If the log names no keys, the follower is the delta that finds them once anything has changed.
    follower: Option<Box<dyn ChangeDetector>>,
    /// What the log has named in this run, and how far it was read.
    named: Option<Changed>,
    subscribed: Option<Subscribed>,
}

/// Returns the source's key columns, if each of its rows makes one row of the plan, with its primary key at `key`.
fn source_key(plan: &Plan, key: &[usize]) -> Option<Vec<Column>> {
    let (table, sources) = facts::carried(plan, key)?;
    (sources.iter().sorted().eq(table.key.iter().sorted()))
        .then(|| sources.iter().map(|position| table.columns[*position].clone()).collect())
}

impl Cdc {
    /// The caller must have proved that all inputs are in one source.
    pub fn new(request: &DeltaRequest) -> Result<Cdc> {
        let placement = request.placement;
        let tables = request.inputs().into_iter().cloned().collect_vec();
        let (read, key) = match placement.engine_input(request.key) {
            Some((input, key)) => (&input.from, key),
            None => (&placement.root, request.key.to_vec()),
        };
        let datastore = tables.first().map_or_else(|| read.datastore(), |table| Ok(&table.datastore))?.to_owned();
        let source = &request.datastores.get(&datastore)?.store;
        let is_asked_by_key = match source.database() {
            Some(_) => proof::obstacle(request, Shortcut::ReadingByKey)?.is_none(),
            None => read.host.datastore() == Some(&datastore) && source.finds_by(&read.plan, &key),
        };
        let key = source_key(&read.plan, &key).filter(|_| is_asked_by_key).unwrap_or_default();
        Ok(Cdc { datastore, tables, key, follower: None, named: None, subscribed: None })
    }

    pub fn names_keys(&self) -> bool {
        !self.key.is_empty()
    }

    pub fn followed_by(self, follower: Box<dyn ChangeDetector>) -> Cdc {
        Cdc { follower: Some(follower), ..self }
    }
}

impl ChangeDetector for Cdc {
    fn memory(&self) -> Memory {
        let of_follower = self.follower.as_ref().map(|follower| follower.memory());
        of_follower.filter(|memory| *memory != Memory::Nothing).unwrap_or(Memory::Position)
    }

    fn fingerprint(&self, request: &DeltaRequest) -> Result<String> {
        let follower = self.follower.as_ref().map(|follower| follower.fingerprint(request)).transpose()?;
        Ok(format!("cdc {follower:?}\n{}", request.sources()?))
    }

    fn statements(&self, saved: Option<&Position>, context: &DeltaContext) -> Result<[Vec<Statement>; 2]> {
        self.follower.as_ref().map_or(Ok(Default::default()), |follower| follower.statements(saved, context))
    }

    /// Reads on from the saved position even if the state is stale, so that the server can forget the log up to here.
    fn before_snapshot(&mut self, saved: &Position, _is_current: bool, context: &DeltaContext) -> Result<()> {
        let source = context.executor.datastores.get(&self.datastore)?;
        let name = context.state()?.subscription_name()?;
        let own = saved.cdc.as_ref().filter(|saved| saved.name == name);
        let subscription = Subscription {
            name: &name,
            tables: &self.tables.iter().collect_vec(),
            key: &self.key,
            since: own.map(|saved| saved.position.as_str()),
            origin: own.and_then(|saved| saved.origin.as_deref()),
        };
        let mut named = KeyCollector::new(context.key.clone());
        let read = source.change_log()?.read(&subscription, &mut |key| {
            let Some(key) = key else {
                let reason = "the log has a change that names no key, such as a TRUNCATE";
                named.name_every_key(self.names_keys().then(|| reason.into()));
                return Ok(());
            };
            named.add_logged(key.into_iter())
        })?;
        if own.is_none() || read.lost.is_some() {
            named.name_every_key(read.lost.filter(|_| saved.cdc.is_some()));
        }
        self.named = Some(named.finish(&context.placement.root.plan)?);
        self.subscribed =
            Some(Subscribed { datastore: self.datastore.clone(), name, position: read.position, origin: read.origin });
        Ok(())
    }

    fn changed(&mut self, saved: Option<Saved>, context: &DeltaContext) -> Result<Changed> {
        let is_intact = saved.map_or(Ok(false), |saved| saved.rows.is_intact(context.state()?.database))?;
        match (self.named.take().filter(|_| is_intact), &mut self.follower) {
            (Some(keys @ Changed::Keys(_)), _) => Ok(keys),
            (_, Some(follower)) => follower.changed(saved.filter(|_| is_intact), context),
            (named, None) => Ok(named.unwrap_or(Changed::EVERYTHING)),
        }
    }

    fn tapped_rows(&self) -> Option<Fragment> {
        self.follower.as_ref()?.tapped_rows()
    }

    fn tap(&mut self, batch: &RecordBatch) -> Result<()> {
        self.follower.as_mut().map_or(Ok(()), |follower| follower.tap(batch))
    }

    fn accept_rows(&mut self, rows_read: u64) -> bool {
        self.follower.as_mut().is_none_or(|follower| follower.accept_rows(rows_read))
    }

    fn save(&mut self, read: Option<Keys>, context: &DeltaContext) -> Result<Position> {
        let of_follower = self.follower.as_mut().map(|follower| follower.save(read, context)).transpose()?;
        Ok(Position { cdc: self.subscribed.take(), ..of_follower.unwrap_or_default() })
    }
}

impl fmt::Display for Cdc {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.follower {
            Some(follower) => write!(f, "cdc: any entry in the log starts a {follower}"),
            None => f.write_str("cdc"),
        }
    }
}

/// Lets the source forget its log up to the position that the target has committed, and drops a subscription that the
/// target had `before` and no longer has.
pub fn confirm_subscription(before: &Position, committed: &Position, datastores: &Datastores) -> Result<()> {
    let now = committed.cdc.as_ref();
    let is_kept = |old: &&Subscribed| now.is_some_and(|now| (&now.datastore, &now.name) == (&old.datastore, &old.name));
    if let Some(old) = before.cdc.as_ref().filter(|old| !is_kept(old)) {
        let undroppable = format!("{} is no longer used, but cannot be dropped", old.name);
        let source = datastores.get(&old.datastore).map_err(|error| error.context(undroppable))?;
        let is_only_renamed = |now: &Subscribed| {
            now.name == old.name
                && datastores.get(&now.datastore).is_ok_and(|now| now.place.database == source.place.database)
        };
        if !now.is_some_and(is_only_renamed) {
            source.change_log()?.unsubscribe(&old.name)?;
        }
    }
    now.map_or(Ok(()), |now| datastores.get(&now.datastore)?.change_log()?.confirm(&now.name, &now.position))
}
