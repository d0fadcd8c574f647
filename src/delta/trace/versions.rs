//! The first step of `hash` for a large flow with joins or groups: row versions name each input's changed rows.
//!
//! A row that was written before the last load's horizon is the row that that load saw. If those rows and the newer
//! ones are fewer than the links, some have gone, and only then are all of the input's keys read.

use std::fmt;

use itertools::Itertools;

use super::links::{InputLinks, Present};
use super::route::Input;
use super::router::Obstacle;
use super::rows::RowCollector;
use super::tracer::{Traced, Tracer};
use crate::delta::detector::{ChangeDetector, DeltaContext, Memory, Saved};
use crate::delta::keys::{Changed, Keys};
use crate::delta::proof::{self, Shortcut};
use crate::delta::request::DeltaRequest;
use crate::delta::signature;
use crate::error::{Error, Result};
use crate::place::Statement;
use crate::plan::{Plan, facts};
use crate::project::Pushdown;
use crate::state::position::{Horizon, Links};
use crate::state::{LINKS, Position};
use crate::store::capabilities::RowWriters;
use crate::store::ledger::Ledger;

/// With smaller tables, running the joins for every row costs no more than the queries that this adds.
const FEWEST_ROWS: u64 = 10_000;

pub struct VersionTrace {
    tracer: Tracer,
    /// For each input, its `rows` followed by the transaction that wrote each.
    versioned: Vec<Plan>,
    basis: i64,
    /// What this run has to save.
    position: Position,
}

impl VersionTrace {
    /// Returns `None` for a flow that this is not meant for, since it is small, maps one table, or has no versions.
    pub fn new(request: &DeltaRequest) -> Result<Option<Result<VersionTrace, Obstacle>>> {
        let root = &request.placement.root;
        let source = request.datastores.get(root.datastore()?)?;
        let is_large = root.plan.tables().iter().any(|table| table.estimated_rows >= Some(FEWEST_ROWS));
        if !is_large || source.database()?.row_writers().is_none() || facts::carried(&root.plan, &[]).is_some() {
            return Ok(None);
        }
        if request.target.pushdown.as_ref().is_some_and(|least| least.value == Pushdown::Full) {
            return Ok(Some(Err("under `pushdown: full`, the tables' keys may not pass through downflow".into())));
        }
        if let Some(obstacle) = proof::obstacle(request, Shortcut::InputVersions)? {
            return Ok(Some(Err(obstacle)));
        }
        let tracer = match Tracer::new(request, true)? {
            Ok(tracer) => tracer,
            Err(obstacle) => return Ok(Some(Err(obstacle))),
        };
        let with_writer = |input: &Input| {
            let (rows, writer) = signature::with_version(input.rows.clone())?;
            Some(rows.select(&[&input.rows.fields[..], &[writer]].concat()))
        };
        let versioned = tracer.inputs.iter().map(with_writer).collect::<Option<_>>();
        let versioned = versioned.ok_or_else(|| Error::internal("an input has no row versions"))?;
        let eras = request.inputs().into_iter().flat_map(|table| &table.row_version).map(|version| &version.era);
        let basis = signature::basis(request, &eras.chain([&tracer.fingerprint]).cloned().collect())?;
        Ok(Some(Ok(VersionTrace { tracer, versioned, basis, position: Position::default() })))
    }

    fn with_writers<T>(&self, context: &DeltaContext, work: impl FnOnce(&dyn RowWriters) -> Result<T>) -> Result<T> {
        let source = context.executor.datastores.get(context.placement.root.datastore()?)?;
        work(source.database()?.row_writers().ok_or_else(|| Error::internal("the source has no row versions"))?)
    }

    /// Returns each input's query for the rows that were written since the saved horizon, unless that is void.
    fn queries(&self, saved: &Position, context: &DeltaContext) -> Result<Option<Vec<String>>> {
        let Some(horizon) = saved.horizon.as_ref().filter(|horizon| horizon.basis == self.basis) else {
            return Ok(None);
        };
        self.with_writers(context, |writers| {
            self.versioned.iter().map(|rows| writers.written_since(rows, horizon.transaction)).collect()
        })
    }

    /// Returns the statements of a run that goes on from `saved`, or `None` if it could not.
    pub fn statements(&self, saved: &Position, context: &DeltaContext) -> Result<Option<Vec<Statement>>> {
        let queries = self.queries(saved, context)?.filter(|_| matches!(saved.links, Some(Links::Kept { .. })));
        let Some(queries) = queries else { return Ok(None) };
        let datastore = context.placement.root.datastore()?;
        let executor = context.executor;
        let mut statements = Vec::new();
        for (input, query) in self.tracer.inputs.iter().zip(queries) {
            statements.push(Statement::new(datastore, query, "the rows written since the last load"));
            let count = self.tracer.counting(input.rows.clone());
            statements.extend(executor.statements_to_read(&count, "shows whether rows have gone")?);
            statements
                .extend(executor.statements_to_read(&self.tracer.fragment(&input.rows), "only if rows have gone")?);
        }
        Ok(Some(statements.into_iter().chain(self.tracer.statements(context)?).collect()))
    }

    /// Names the keys that changed rows reach. It gives every key where it cannot tell, or where that would not pay.
    pub fn changed(&mut self, saved: Option<&Position>, context: &DeltaContext) -> Result<Changed> {
        let transaction = self.with_writers(context, |writers| Ok(writers.open_transactions()?.start))?;
        let queries = saved.map(|saved| self.queries(saved, context)).transpose()?.flatten();
        let links = saved.and_then(|saved| saved.links.as_ref()).filter(|_| queries.is_some());
        let source = context.executor.datastores.get(context.placement.root.datastore()?)?;
        let queries = queries.unwrap_or_default();
        let mut update = |input: &Input, links: Option<&mut InputLinks>, changed: &mut RowCollector| {
            let links = links.ok_or_else(|| Error::internal("an input has no links"))?;
            let mut written = Present::new(input);
            source.database()?.read(&queries[links.number], &input.rows.columns(), &mut |batch| written.add(&batch))?;
            links.update(written, changed)?;
            if self.tracer.count(input.rows.clone(), context)? == links.buckets.rows {
                return Ok(());
            }
            links.reconcile(self.tracer.read_whole(input, context)?, changed)
        };
        let Traced { changed, links } = self.tracer.trace(Some(&mut update), links, context)?;
        self.position =
            Position { horizon: Some(Horizon { basis: self.basis, transaction }), links, ..Position::default() };
        Ok(changed)
    }

    pub fn position(&mut self) -> Position {
        std::mem::take(&mut self.position)
    }

    /// Whether this run has kept links, so that the next can go on from them.
    fn has_links(&self) -> bool {
        matches!(self.position.links, Some(Links::Kept { .. }))
    }
}

impl fmt::Display for VersionTrace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tables = self.tracer.inputs.iter().map(|input| &input.table.name.name).unique();
        write!(f, "hash, following the changed row versions of {} to their keys", tables.format(", "))
    }
}

/// The hash delta within one database, where the rows of the keys that are reached are compared without checksums.
pub struct Versions {
    pub trace: VersionTrace,
    /// This delta takes over where links do not pay.
    pub otherwise: Box<dyn ChangeDetector>,
}

impl ChangeDetector for Versions {
    fn memory(&self) -> Memory {
        Memory::Signatures
    }

    fn ledgers(&self) -> Vec<&'static Ledger> {
        vec![&LINKS]
    }

    fn fingerprint(&self, request: &DeltaRequest) -> Result<String> {
        self.otherwise.fingerprint(request)
    }

    fn statements(&self, saved: Option<&Position>, context: &DeltaContext) -> Result<[Vec<Statement>; 2]> {
        match saved {
            Some(Position { links: Some(Links::TooMany { .. }), .. }) => self.otherwise.statements(saved, context),
            Some(saved) => Ok([vec![], self.trace.statements(saved, context)?.unwrap_or_default()]),
            None => Ok(Default::default()),
        }
    }

    fn changed(&mut self, saved: Option<Saved>, context: &DeltaContext) -> Result<Changed> {
        let state = context.state()?;
        let changed = self.trace.changed(saved.map(|saved| saved.position), context)?;
        if !self.trace.has_links() {
            return self.otherwise.changed(saved, context);
        }
        if !saved.is_some_and(|saved| matches!(saved.position.links, Some(Links::Kept { .. }))) {
            state.drop_signatures()?;
        }
        let is_intact = saved.map_or(Ok(false), |saved| saved.rows.is_intact(state.database))?;
        Ok(if is_intact { changed } else { Changed::EVERYTHING })
    }

    fn accept_rows(&mut self, rows_read: u64) -> bool {
        self.otherwise.accept_rows(rows_read)
    }

    fn save(&mut self, _read: Option<Keys>, _context: &DeltaContext) -> Result<Position> {
        Ok(self.trace.position())
    }
}

impl fmt::Display for Versions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.trace.fmt(f)
    }
}
