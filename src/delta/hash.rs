//! The hash delta between two databases: the source sends a checksum for each key, and these are merged with the saved
//! ones. Where rows have signatures, it sends those first, and checksums only for the keys whose signature has changed.

use std::fmt;

use arrow::array::RecordBatch;
use itertools::Itertools;

use super::checksum::Checksums;
use super::detector::{ChangeDetector, DeltaContext, Memory, Saved};
use super::digests::{Digests, Queries};
use super::key_bitmap::KeyBitmap;
use super::keys::{Changed, Keys};
use super::request::DeltaRequest;
use super::trace::VersionTrace;
use crate::error::Result;
use crate::place::{Fragment, Statement};
use crate::sql::Dialect;
use crate::state::position::Horizon;
use crate::state::{DIGESTS, LINKS, Position};
use crate::store::ledger::Ledger;

pub struct Hash {
    checksums: Checksums,
    /// A quicker query in place of the signatures, for the tables that allow it.
    bitmap: Option<KeyBitmap>,
    /// This takes the place of the signatures in a large flow with joins or groups.
    trace: Option<VersionTrace>,
    /// The name of the source's dialect. Each dialect computes other checksums, so it is a part of the fingerprint.
    dialect: &'static str,
    digests: Digests,
    horizon: Option<Horizon>,
}

impl Hash {
    pub fn new(
        checksums: Checksums,
        trace: Option<VersionTrace>,
        request: &DeltaRequest,
        dialect: &dyn Dialect,
    ) -> Hash {
        let bitmap = checksums.basis().and_then(|basis| KeyBitmap::new(request, basis));
        let key = request.key.iter().map(|position| request.placement.root.plan.fields[*position].column.clone());
        Hash { checksums, bitmap, trace, dialect: dialect.name(), digests: Digests::new(key.collect()), horizon: None }
    }
}

impl ChangeDetector for Hash {
    fn memory(&self) -> Memory {
        Memory::Digests
    }

    fn ledgers(&self) -> Vec<&'static Ledger> {
        [&DIGESTS].into_iter().chain(self.trace.as_ref().map(|_| &LINKS)).collect()
    }

    /// A checksum of the values shows an edited flow or another source by itself. A stamp needs them described here.
    fn fingerprint(&self, request: &DeltaRequest) -> Result<String> {
        let sources = self.checksums.has_stamp().then(|| request.sources()).transpose()?;
        Ok([self.checksums.fingerprint(self.dialect)].into_iter().chain(sources).join("\n"))
    }

    fn statements(&self, saved: Option<&Position>, context: &DeltaContext) -> Result<[Vec<Statement>; 2]> {
        let (Some(saved), Some(entries)) = (saved, self.checksums.entries()) else { return Ok(Default::default()) };
        let executor = context.executor;
        let of_suspects = executor.by_any_key(&entries, &(0..context.key.len()).collect_vec())?;
        if let Some(mut statements) =
            self.trace.as_ref().map(|trace| trace.statements(saved, context)).transpose()?.flatten()
        {
            let note = "for the keys that were reached; compared with the saved checksums";
            statements.extend(executor.statements_to_read(&of_suspects, note)?);
            return Ok([vec![], statements]);
        }
        let Some(signatures) = self.checksums.signatures() else {
            return Ok([vec![], executor.statements_to_read(&entries, "compared with the saved checksums")?]);
        };
        let source = executor.datastores.get(entries.datastore()?)?;
        let mut statements = Vec::new();
        let mut signatures_note = "compared with the saved signatures";
        if let Some(bitmap) = &self.bitmap
            && let (_, Some(query)) = bitmap.plan(source.database()?, saved.horizon.as_ref())?
        {
            statements.extend(executor.statements_to_read(&entries.with(|_| bitmap.ends.clone()), "")?);
            let note = "a bit for each key, and for each row written since the last load";
            statements.push(Statement::new(&source.name, query.sql, note));
            signatures_note = "instead, if the keys lie too far apart; compared with the saved signatures";
        }
        statements.extend(executor.statements_to_read(&signatures, signatures_note)?);
        let note = "for the keys whose signature has changed; compared with the saved checksums";
        statements.extend(executor.statements_to_read(&of_suspects, note)?);
        Ok([vec![], statements])
    }

    fn changed(&mut self, saved: Option<Saved>, context: &DeltaContext) -> Result<Changed> {
        context.executor.prepare(context.placement)?;
        let source = context.executor.datastores.get(context.placement.root.datastore()?)?;
        let mut bitmap = None;
        if let Some(possible) = &self.bitmap {
            let database = source.database()?;
            let saved_horizon = saved.and_then(|saved| saved.position.horizon.as_ref());
            (self.horizon, bitmap) = possible.plan(database, saved_horizon)?;
            if bitmap.is_some() && !possible.is_dense(database)? {
                bitmap = None;
            }
        }
        let position = saved.map(|saved| saved.position);
        let reached = self.trace.as_mut().map(|trace| trace.changed(position, context)).transpose()?;
        let (Some(saved), Some(entries)) = (saved, self.checksums.entries()) else { return Ok(Changed::EVERYTHING) };
        if let Some(Changed::Keys(reached)) = reached {
            return self.digests.changed_among(reached, &entries, saved.rows, context);
        }
        let queries = Queries { bitmap, signatures: self.checksums.signatures(), entries };
        Ok(match self.digests.changed(&queries, saved.rows, context)? {
            // A stamp may move while the row's values stay.
            Changed::AllUpdated(_) if self.checksums.has_stamp() => Changed::EVERYTHING,
            changed => changed,
        })
    }

    /// The digests are saved from the very rows that are loaded, so that the two cannot disagree.
    fn tapped_rows(&self) -> Option<Fragment> {
        Some(self.checksums.rows())
    }

    fn tap(&mut self, batch: &RecordBatch) -> Result<()> {
        self.digests.loaded(batch)
    }

    fn accept_rows(&mut self, _rows_read: u64) -> bool {
        let is_same = self.digests.match_scan();
        if !is_same {
            self.digests.start_over();
        }
        is_same
    }

    fn save(&mut self, read: Option<Keys>, context: &DeltaContext) -> Result<Position> {
        self.digests.save(read, &context.state()?.digests())?;
        let untraced = Position { horizon: self.horizon.take(), ..Position::default() };
        Ok(self.trace.as_mut().map_or(untraced, VersionTrace::position))
    }
}

impl fmt::Display for Hash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.trace {
            Some(trace) => trace.fmt(f),
            None => self.checksums.fmt(f),
        }
    }
}
