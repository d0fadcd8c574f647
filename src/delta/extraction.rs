//! The cdc delta of an extractor. A full read may be stale, so the load reads its rows from what the delta sent.

use std::fmt;

use super::detector::{ChangeDetector, DeltaContext, Memory, Saved};
use super::keys::{Changed, KeyCollector, Keys};
use super::proof::{self, Shortcut};
use super::request::DeltaRequest;
use crate::error::{Error, Result};
use crate::place::Statement;
use crate::plan::catalog::Table;
use crate::plan::facts;
use crate::project::datastores::Datastores;
use crate::state::Position;
use crate::state::position::Subscribed;
use crate::store::changes::{Extract, Extractors, RESET_HINT};

/// The origin of a position that is an extractor's.
const ORIGIN: &str = "extractor";

pub struct Extraction {
    table: Table,
    /// The positions in the extractor of the result's key.
    key: Vec<usize>,
    extract: Option<Extract>,
    named: Option<Changed>,
    subscribed: Option<Subscribed>,
}

fn with_extractors<T>(
    datastores: &Datastores,
    table: &Table,
    work: impl FnOnce(&dyn Extractors) -> Result<T>,
) -> Result<Option<T>> {
    let source = datastores.get(&table.datastore)?;
    let extractors = source.store.change_log().and_then(|log| log.extractors());
    extractors.filter(|extractors| extractors.has(table)).map(work).transpose()
}

fn of_extractor(saved: &Position) -> Option<&Subscribed> {
    saved.cdc.as_ref().filter(|subscribed| subscribed.origin.as_deref() == Some(ORIGIN))
}

/// Fails if the table follows an extractor's deltas, and the load cannot go on from them.
pub fn protect_extracted_rows(saved: &Position, why_stale: Option<&str>) -> Result<()> {
    let Some(why) = why_stale.filter(|_| of_extractor(saved).is_some()) else { return Ok(()) };
    let message = format!("the table follows an extractor's deltas, and a full read would replace them, since {why}");
    Err(Error::project(message).hint(RESET_HINT))
}

impl Extraction {
    /// Returns `None` if the flow reads no extractor. Fails if it does, and its deltas cannot be applied by key.
    pub fn of(request: &DeltaRequest) -> Result<Option<Extraction>> {
        let inputs = request.inputs().into_iter();
        let mut extractors = inputs.map(|table| with_extractors(request.datastores, table, |_| Ok(table)));
        let Some(table) = extractors.find_map(Result::transpose).transpose()? else { return Ok(None) };
        let refusal = |why: &str| {
            Error::project(format!(
                "`delta: cdc` cannot apply the deltas of the extractor {} by key, since {why}",
                table.name
            ))
            .hint("load the extractor's rows by their key into a table of their own, and read that in another flow")
        };
        for shortcut in [Shortcut::ChangeLog, Shortcut::SavedState] {
            proof::obstacle(request, shortcut)?.map_or(Ok(()), |reason| Err(refusal(&reason)))?;
        }
        let (read, key) = match request.placement.engine_input(request.key) {
            Some((input, key)) => (&input.from, key),
            None => (&request.placement.root, request.key.to_vec()),
        };
        let source = request.datastores.get(&table.datastore)?;
        let is_asked_by_key = !key.is_empty()
            && read.host.datastore() == Some(&table.datastore)
            && source.store.finds_by(&read.plan, &key);
        let (_, key) = facts::carried(&read.plan, &key).filter(|_| is_asked_by_key).ok_or_else(|| {
            refusal("the flow does not load it row by row, with its key unchanged and without `stage`")
        })?;
        if with_extractors(request.datastores, table, |source| Ok(source.can_be_key(table, &key)))? != Some(true) {
            return Err(refusal("the target's key holds an ODQ_ field, or is not the key that the service declares"));
        }
        Ok(Some(Extraction { table: table.clone(), key, extract: None, named: None, subscribed: None }))
    }
}

impl ChangeDetector for Extraction {
    fn memory(&self) -> Memory {
        Memory::Position
    }

    fn fingerprint(&self, request: &DeltaRequest) -> Result<String> {
        Ok(format!("{ORIGIN}\n{}", request.sources()?))
    }

    fn statements(&self, _saved: Option<&Position>, _context: &DeltaContext) -> Result<[Vec<Statement>; 2]> {
        Ok(Default::default())
    }

    fn before_snapshot(&mut self, saved: &Position, _is_current: bool, context: &DeltaContext) -> Result<()> {
        let since = of_extractor(saved).map(|saved| saved.position.as_str());
        let mut named = KeyCollector::new(context.key.clone());
        if since.is_none() {
            named.name_every_key(None);
        }
        self.extract = with_extractors(context.executor.datastores, &self.table, |source| {
            source.extract(&self.table, &self.key, since, &mut |key| named.add_logged(key.into_iter()))
        })?;
        let named = named.finish_however_many()?;
        if let (Some(_), Changed::Everything { reason }) = (since, &named) {
            let why = reason.as_deref().unwrap_or("it names no keys");
            return Err(Error::run(format!("the delta of {} cannot be applied, since {why}", self.table.name)));
        }
        self.named = Some(named);
        let datastore = self.table.datastore.clone();
        let name = context.state()?.subscription_name()?;
        let position = self.extract.as_ref().map(|extract| extract.position.clone());
        self.subscribed = position.map(|position| Subscribed {
            datastore,
            name,
            position,
            origin: Some(ORIGIN.into()),
            is_shared: false,
        });
        Ok(())
    }

    /// Goes on by key even if the table is empty, since a delta's rows are all that the source will give.
    fn changed(&mut self, _saved: Option<Saved>, _context: &DeltaContext) -> Result<Changed> {
        self.named.take().ok_or_else(|| Error::internal("the extractor has not been read"))
    }

    fn set_reading(&self, is_reading: bool, context: &DeltaContext) -> Result<()> {
        let extract = self.extract.as_ref().filter(|_| is_reading);
        with_extractors(context.executor.datastores, &self.table, |source| source.answer_from(extract)).map(drop)
    }

    fn save(&mut self, _read: Option<Keys>, _context: &DeltaContext) -> Result<Position> {
        Ok(Position { cdc: self.subscribed.take(), ..Position::default() })
    }
}

impl fmt::Display for Extraction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("cdc: the rows of the extractor's delta")
    }
}
