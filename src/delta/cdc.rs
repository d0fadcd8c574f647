//! The cdc delta: the source's own change log names the changed rows, or at least says whether there are any.

use std::fmt;

use arrow::array::RecordBatch;
use itertools::Itertools;

use super::detector::{ChangeDetector, DeltaContext, Memory, Saved};
use super::keys::{Changed, KeyCollector, Keys};
use super::logged::LogCollector;
use super::proof::{self, Shortcut};
use super::request::DeltaRequest;
use super::trace::{Obstacle, Traced, Tracer};
use crate::error::{Error, Result};
use crate::place::{Fragment, Statement};
use crate::plan::catalog::Table;
use crate::plan::{Plan, facts};
use crate::project::datastores::Datastores;
use crate::sql::dialect::Feature;
use crate::state::position::{Links, Subscribed};
use crate::state::{LINKS, Position};
use crate::store::changes::{LogRead, Subscription};
use crate::store::ledger::Ledger;

/// How the result's keys come from the log's entries.
pub enum KeyFinder {
    /// Each source row makes one result row. The list has the place in the primary key of each part of the result's.
    OwnKey(Vec<usize>),
    Traced(Box<Tracer>),
    /// Any entry starts this delta, which finds the keys by itself.
    Follower(Box<dyn ChangeDetector>, Obstacle),
}

/// What the log has told in this run.
enum Told {
    /// The read is finished once the snapshot has been taken.
    Started { log: Box<LogCollector>, read: LogRead, saved: Option<Subscribed> },
    /// The list has the changes of each table.
    Changes(Vec<Changed>),
}

pub struct Cdc {
    datastore: String,
    tables: Vec<Table>,
    finder: KeyFinder,
    told: Option<Told>,
    subscribed: Option<Subscribed>,
    links: Option<Links>,
}

/// If each row of a table makes one row of the plan, with its primary key at `key`, returns `KeyFinder::OwnKey`.
fn own_key(plan: &Plan, key: &[usize]) -> Option<KeyFinder> {
    let (table, sources) = facts::carried(plan, key)?;
    let places = sources.iter().filter_map(|source| table.key.iter().position(|part| part == source));
    sources.iter().sorted().eq(table.key.iter().sorted()).then(|| KeyFinder::OwnKey(places.collect()))
}

fn datastore_of(request: &DeltaRequest) -> Result<String> {
    let read = request.placement.engine_input(request.key).map_or(&request.placement.root, |(input, _)| &input.from);
    Ok(request.inputs().first().map_or_else(|| read.datastore(), |table| Ok(&table.datastore))?.to_owned())
}

impl KeyFinder {
    /// Finds a way from the log's keys to the result's. The caller must have proved that all inputs are in one source.
    pub fn new(request: &DeltaRequest) -> Result<Result<KeyFinder, Obstacle>> {
        let (read, key) = match request.placement.engine_input(request.key) {
            Some((input, key)) => (&input.from, key),
            None => (&request.placement.root, request.key.to_vec()),
        };
        let source = request.datastores.get(&datastore_of(request)?)?;
        let Some(database) = source.store.database() else {
            let is_asked_by_key =
                read.host.datastore() == Some(&source.name) && source.store.finds_by(&read.plan, &key);
            let found = own_key(&read.plan, &key).filter(|_| is_asked_by_key);
            return Ok(found.ok_or_else(|| "the source cannot be asked for the result's keys".into()));
        };
        if let Some(obstacle) = proof::obstacle(request, Shortcut::ReadingByKey)? {
            return Ok(Err(obstacle));
        }
        if let Some(found) = own_key(&read.plan, &key) {
            return Ok(Ok(found));
        }
        let tracer = match Tracer::new(request, false)? {
            Ok(tracer) => tracer,
            Err(obstacle) => return Ok(Err(obstacle)),
        };
        let dialect = database.dialect();
        let is_beside_target = source.place == request.datastores.get(&request.target.table.value.datastore)?.place;
        let has_snapshot = source.change_log()?.can_reach_a_snapshot()
            && (!is_beside_target || dialect.has(Feature::InsertsFromSnapshot));
        Ok(match tracer.needs_every_change() && !has_snapshot {
            true => {
                Err(format!("the old values of a join need a snapshot, which {} does not give here", dialect.name()))
            }
            false => Ok(KeyFinder::Traced(tracer.into())),
        })
    }
}

impl Cdc {
    pub fn new(request: &DeltaRequest, finder: KeyFinder) -> Result<Cdc> {
        let tables = request.inputs().into_iter().cloned().collect();
        Ok(Cdc { datastore: datastore_of(request)?, tables, finder, told: None, subscribed: None, links: None })
    }

    fn follower(&self) -> Option<&dyn ChangeDetector> {
        if let KeyFinder::Follower(follower, _) = &self.finder { Some(&**follower) } else { None }
    }

    fn follower_mut(&mut self) -> Option<&mut Box<dyn ChangeDetector>> {
        if let KeyFinder::Follower(follower, _) = &mut self.finder { Some(follower) } else { None }
    }

    fn tracer(&self) -> Option<&Tracer> {
        if let KeyFinder::Traced(tracer) = &self.finder { Some(tracer) } else { None }
    }

    fn subscription<'a>(&'a self, name: &'a str, saved: Option<&'a Subscribed>) -> Subscription<'a> {
        Subscription {
            name,
            tables: self.tables.iter().collect(),
            names_keys: self.follower().is_none(),
            since: saved.map(|saved| saved.position.as_str()),
            origin: saved.and_then(|saved| saved.origin.as_deref()),
        }
    }

    /// Notes how far the log was read, and returns each table's changes.
    fn conclude(&mut self, name: String, log: LogCollector, read: LogRead, was_saved: bool) -> Result<Vec<Changed>> {
        let LogRead { position, origin, lost } = read;
        self.subscribed =
            Some(Subscribed { datastore: self.datastore.clone(), name, position, origin, is_shared: false });
        if !was_saved || lost.is_some() {
            return Ok(vec![Changed::Everything { reason: lost.filter(|_| was_saved) }]);
        }
        let mut logged = log.finish()?;
        (0..self.tables.len()).map(|table| logged.of(table)).collect()
    }

    /// Reads the log of this target's own subscription, or starts to.
    fn read_own(&mut self, name: String, saved: Option<&Subscribed>, context: &DeltaContext) -> Result<Told> {
        let source = context.executor.datastores.get(&self.datastore)?;
        let subscription = self.subscription(&name, saved);
        let mut log = LogCollector::new(self.tables.iter());
        if self.tracer().is_some_and(Tracer::needs_every_change) {
            let read = source.change_log()?.start_read(&subscription, &mut |change| log.add(change))?;
            return Ok(Told::Started { log: log.into(), read, saved: saved.cloned() });
        }
        let read = source.change_log()?.read(&subscription, &mut |change| log.add(change))?;
        self.conclude(name, log, read, saved.is_some()).map(Told::Changes)
    }

    /// Returns each table's changes. The rest of a started read needs a connection outside the snapshot.
    fn finish_read(&mut self, context: &DeltaContext) -> Result<Vec<Changed>> {
        let (mut log, started, saved) = match self.told.take() {
            Some(Told::Changes(changes)) => return Ok(changes),
            Some(Told::Started { log, read, saved }) => (*log, read, saved),
            None => return Err(Error::internal("the log has not been read")),
        };
        // MySQL takes its snapshot with the first row that is read.
        for table in &self.tables {
            let scan = table.scan();
            let key = table.key.iter().map(|part| scan.fields[*part].clone()).collect_vec();
            let any_row = crate::plan::rules::simplify(scan.select(&key).limit(1));
            context.executor.collect(&Fragment::in_datastore(&self.datastore, any_row))?;
        }
        let name = context.state()?.subscription_name()?;
        let outside = Datastores::new(context.executor.datastores.project).get(&self.datastore)?;
        let subscription = self.subscription(&name, saved.as_ref());
        let read = outside.change_log()?.finish_read(&subscription, started, &mut |change| log.add(change))?;
        self.conclude(name, log, read, saved.is_some())
    }

    fn trace(
        &self,
        tracer: &Tracer,
        changes: Vec<Changed>,
        saved: Option<Saved>,
        context: &DeltaContext,
    ) -> Result<Traced> {
        let source = context.executor.datastores.get(&self.datastore)?;
        let has_snapshot = !context.flow.written.contains(&source.place)
            || source.database()?.dialect().has(Feature::InsertsFromSnapshot);
        if tracer.needs_every_change() && !has_snapshot {
            let reason = Some("the flow also writes to the source, which then gives no snapshot".into());
            return Ok(Traced { changed: Changed::Everything { reason }, links: None });
        }
        let (named, reasons): (Vec<_>, Vec<_>) = changes.into_iter().map(Changed::into_keys).partition_result();
        let named = (reasons.is_empty() && saved.is_some()).then_some(named);
        let links = saved.and_then(|saved| saved.position.links.as_ref());
        let traced = tracer.of_logged(&self.tables, named, links, context)?;
        Ok(match reasons.into_iter().next() {
            Some(reason) => Traced { changed: Changed::Everything { reason }, ..traced },
            None => traced,
        })
    }
}

/// Returns the keys with their parts in the result's order.
fn reordered(mut keys: Keys, places: &[usize], table: &Table, context: &DeltaContext) -> Result<Changed> {
    if places.is_sorted() {
        return Ok(keys.if_worth_reading(context.result()));
    }
    let mut named = KeyCollector::new(context.key.clone());
    keys.for_each_chunk(&table.key_columns().cloned().collect_vec(), &mut |chunk| {
        chunk.iter().try_for_each(|key| named.add_logged(places.iter().map(|place| key[*place].clone())))
    })?;
    named.finish(context.result())
}

impl ChangeDetector for Cdc {
    fn memory(&self) -> Memory {
        let of_follower = self.follower().map(|follower| follower.memory());
        of_follower.filter(|memory| *memory != Memory::Nothing).unwrap_or(Memory::Position)
    }

    fn ledgers(&self) -> Vec<&'static Ledger> {
        let links = self.tracer().filter(|tracer| tracer.keeps_links()).map(|_| &LINKS);
        self.follower().map_or_else(|| Vec::from_iter(links), |follower| follower.ledgers())
    }

    fn fingerprint(&self, request: &DeltaRequest) -> Result<String> {
        let follower = self.follower().map(|follower| follower.fingerprint(request)).transpose()?;
        let links = self.tracer().map_or("", |tracer| &tracer.fingerprint);
        Ok(format!("cdc {follower:?}{links}\n{}", request.sources()?))
    }

    fn statements(&self, saved: Option<&Position>, context: &DeltaContext) -> Result<[Vec<Statement>; 2]> {
        match &self.finder {
            KeyFinder::Follower(follower, _) => follower.statements(saved, context),
            KeyFinder::Traced(tracer) if saved.is_some() => Ok([vec![], tracer.statements(context)?]),
            _ => Ok(Default::default()),
        }
    }

    /// Reads on from the saved position even if the state is stale, so that the server can forget the log up to here.
    fn before_snapshot(&mut self, saved: &Position, _is_current: bool, context: &DeltaContext) -> Result<()> {
        let name = context.state()?.subscription_name()?;
        let own = saved.cdc.as_ref().filter(|saved| saved.name == name);
        let share = match (context.flow.shared_log, &self.tables[..]) {
            (Some(log), [table]) if !self.tracer().is_some_and(Tracer::needs_every_change) => {
                log.share(table, saved.cdc.as_ref())?
            }
            _ => None,
        };
        let Some(share) = share else {
            self.told = Some(self.read_own(name, own, context)?);
            return Ok(());
        };
        // A subscription of the target's own is read one last time. That reaches past the start of the shared one.
        let source = context.executor.datastores.get(&self.datastore)?;
        self.told = Some(match own.is_some() && source.change_log()?.subscription_names()?.contains(&name) {
            true => self.read_own(name, own, context)?,
            false => Told::Changes(vec![share.changed]),
        });
        self.subscribed = Some(share.subscribed);
        Ok(())
    }

    fn changed(&mut self, saved: Option<Saved>, context: &DeltaContext) -> Result<Changed> {
        let mut changes = self.finish_read(context)?;
        let is_intact = saved.map_or(Ok(false), |saved| saved.rows.is_intact(context.state()?.database))?;
        let saved = saved.filter(|_| is_intact);
        match &mut self.finder {
            KeyFinder::OwnKey(places) => match changes.pop().filter(|_| is_intact) {
                Some(Changed::Keys(keys)) => reordered(keys, places, &self.tables[0], context),
                other => Ok(other.unwrap_or(Changed::EVERYTHING)),
            },
            KeyFinder::Follower(follower, _) => {
                let is_quiet = changes.iter_mut().all(|changed| changed.keys().is_some_and(|keys| keys.is_empty()));
                let nothing = changes.pop().filter(|_| is_quiet && is_intact);
                nothing.map_or_else(|| follower.changed(saved, context), Ok)
            }
            KeyFinder::Traced(_) => {
                let tracer = self.tracer().ok_or_else(|| Error::internal("no tracer"))?;
                let Traced { changed, links } = self.trace(tracer, changes, saved, context)?;
                self.links = links;
                Ok(changed)
            }
        }
    }

    fn tapped_rows(&self) -> Option<Fragment> {
        self.follower()?.tapped_rows()
    }

    fn tap(&mut self, batch: &RecordBatch) -> Result<()> {
        self.follower_mut().map_or(Ok(()), |follower| follower.tap(batch))
    }

    fn accept_rows(&mut self, rows_read: u64) -> bool {
        self.follower_mut().is_none_or(|follower| follower.accept_rows(rows_read))
    }

    fn save(&mut self, read: Option<Keys>, context: &DeltaContext) -> Result<Position> {
        let own = Position { links: self.links.take(), ..Position::default() };
        let position = self.follower_mut().map_or(Ok(own), |follower| follower.save(read, context))?;
        Ok(Position { cdc: self.subscribed.take(), ..position })
    }
}

impl fmt::Display for Cdc {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.finder {
            KeyFinder::OwnKey(_) => f.write_str("cdc"),
            KeyFinder::Traced(_) => f.write_str("cdc, following the logged rows to the keys that they reach"),
            KeyFinder::Follower(follower, obstacle) => {
                write!(
                    f,
                    "cdc cannot name the keys ({obstacle}), so it only tells whether anything has changed; if so: {follower}"
                )
            }
        }
    }
}

/// Lets the source forget its log up to the position that the target has committed, and drops a subscription that the
/// target had `before` and no longer has. A pattern does both for its shared subscription, after all its tables.
pub fn confirm_subscription(before: &Position, committed: &Position, context: &DeltaContext) -> Result<()> {
    let datastores = context.executor.datastores;
    let now = committed.cdc.as_ref();
    let is_kept = |old: &&Subscribed| now.is_some_and(|now| (&now.datastore, &now.name) == (&old.datastore, &old.name));
    if let Some(old) = before.cdc.as_ref().filter(|old| !is_kept(old)) {
        let undroppable = format!("{} is no longer used, but cannot be dropped", old.name);
        let source = datastores.get(&old.datastore).map_err(|error| error.context(undroppable))?;
        let is_only_renamed = |now: &Subscribed| {
            now.name == old.name
                && datastores.get(&now.datastore).is_ok_and(|now| now.place.database == source.place.database)
        };
        let serves_others = old.is_shared && context.state()?.is_subscribed_by_another(&old.name)?;
        if !now.is_some_and(is_only_renamed) && !serves_others {
            source.change_log()?.unsubscribe(&old.name)?;
        }
    }
    let own = now.filter(|now| !now.is_shared);
    own.map_or(Ok(()), |own| datastores.get(&own.datastore)?.change_log()?.confirm(&own.name, &own.position))
}
