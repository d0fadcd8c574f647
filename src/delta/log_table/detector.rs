//! Reads a log table's entries.

use std::fmt;
use std::sync::Arc;

use itertools::Itertools;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::captured::Captured;
use super::progress::{GapWalk, Remains, TransactionNumbers};
use crate::delta::detector::{ChangeDetector, DeltaContext, Memory, Saved};
use crate::delta::keys::{self, Changed, KeyCollector, Keys};
use crate::delta::request::{DeltaRequest, version_of};
use crate::error::{Error, Result};
use crate::place::{self, Executor, Placement, Statement};
use crate::plan::catalog::{Name, Table, TableKind};
use crate::plan::{Aggregate, Comparison, Direction, Expr, Field, Node, Plan};
use crate::project::Placed;
use crate::state::Position;
use crate::state::position::{Gap, Progress};
use crate::store::changes::{LOGGED_AT, LogCatalog};
use crate::value::batch::{Cells, Consumer};
use crate::value::{Column, Type, cast};

const MOST_RANGES_ASKED: usize = 100;

pub struct LogTable {
    /// This query gives the key's columns, the entry's time if `capture` has kept it, and then the entry's number.
    entries: Placement,
    /// Set where the log is a table, and not a step or a view.
    table: Option<Arc<Table>>,
    /// The log's column that numbers its entries.
    sequence_name: String,
    /// Set where `capture` made the log. A log that users fill by their own means is taken at their word.
    pub captured: Option<Captured>,
    fingerprint: String,
    /// What the log has named in this run, and how far it was read.
    named: Option<Changed>,
    progress: Option<Progress>,
}

impl LogTable {
    pub fn new(
        request: &DeltaRequest,
        sequence: &Placed<Name>,
        renamed: &[(Placed<Name>, Placed<Name>)],
    ) -> Result<LogTable> {
        let log = request.log.clone().ok_or_else(|| Error::internal("the log was not bound"))?;
        let result = request.placement.root.plan.columns();
        let named: Vec<usize> = renamed.iter().map(|(key, _)| key.position_in(&result)).try_collect()?;
        if let Some(((name, _), _)) = renamed.iter().zip(&named).find(|(_, position)| !request.key.contains(position)) {
            return Err(Error::project(format!("`{}` is not a part of the key", name.value)).at(&name.span));
        }
        let in_log = |name: &Placed<Name>| {
            let position = name.position_in(&log.columns()).map_err(|error| error.context("in the log table"))?;
            Ok::<_, Error>(log.fields[position].expr())
        };
        let mut key_names = Vec::new();
        let part = |position: &usize| {
            let column = &result[*position];
            let own = Placed { value: Name::loose(&result[*position].name), span: sequence.span.clone() };
            let name = named.iter().position(|named| named == position).map_or(&own, |at| &renamed[at].1);
            key_names.push(name.value.text.clone());
            let logged = in_log(name).map_err(|error| {
                error.instead(format!("name the log's column for it in `columns: {{{}: LOG_COLUMN}}`", column.name))
            })?;
            if !cast::exists(&logged.ty, &column.ty) {
                let message = format!("the log table has {} for `{}`, which is {}", logged.ty, column.name, column.ty);
                return Err(Error::project(message).at(&sequence.span));
            }
            Ok((Field::new(&column.name, column.ty.unbounded()), logged.cast(column.ty.unbounded())))
        };
        let number = in_log(sequence)?;
        if number.ty.scale() != Some(0) {
            return Err(Error::project(format!("a log's `sequence` must be a whole number, not {}", number.ty))
                .at(&sequence.span)
                .hint("for a log with timestamps, use `mode: apply` with a watermark"));
        }
        let number = if number.ty.is_integer() { number } else { number.cast(Type::BigInt) };
        let mut items: Vec<_> = request.key.iter().map(part).try_collect()?;
        let sequence_name = log.fields[sequence.position_in(&log.columns())?].column.name.clone();
        let table = match &log.node {
            Node::Scan { table, .. } if table.kind == TableKind::Stored => Some(table.clone()),
            _ => None,
        };
        let captured =
            table.as_ref().map_or(Ok(None), |log| Captured::find(request, log, &sequence_name, key_names))?;
        let logged_at = log.fields.iter().find(|field| captured.is_some() && field.column.name == LOGGED_AT);
        items.extend(logged_at.map(|field| (field.renewed(), field.expr())));
        items.push((Field::new("sequence", number.ty.clone()), number));
        let entries = place::for_reading(log.project(items), request.datastores, true)?;
        let names = renamed.iter().map(|(key, logged)| format!("{} {}", key.value, logged.value));
        let versions = entries.tables().into_iter().map(|table| version_of(table));
        let fingerprint = versions.chain(names).chain([sequence.value.to_string()]).join(" ");
        Ok(LogTable { entries, table, sequence_name, captured, fingerprint, named: None, progress: None })
    }

    fn ask(&self, query: Plan, executor: &Executor, take: Consumer) -> Result<()> {
        let placement = place::for_reading(query, executor.datastores, true)?;
        executor.prepare(&placement)?;
        executor.read(&placement.root, take)
    }

    fn entries_within(&self, ranges: &[Gap]) -> Plan {
        let number = self.number().expr();
        let entries = self.entries.root.plan.clone().filter([within(&number, ranges)]);
        entries.sort(vec![(number, Direction::default())], None, 0)
    }

    fn entries_numbered(&self, number: i64) -> Plan {
        let own = Expr { ty: Type::BigInt, ..self.number().expr() };
        self.entries.root.plan.clone().filter([own.compare(Comparison::Equal, Expr::bigint(number))])
    }

    fn lowest_number(&self) -> Plan {
        let number = self.number();
        let lowest = Expr::aggregate(Aggregate::Min, vec![number.expr()], number.column.ty.clone());
        self.entries.root.plan.clone().aggregate(vec![], vec![(number.renewed(), lowest)])
    }

    fn number(&self) -> &Field {
        let fields = &self.entries.root.plan.fields;
        &fields[fields.len() - 1]
    }

    fn read(&self, saved: Option<Progress>, named: &mut KeyCollector, executor: &Executor) -> Result<Progress> {
        let store = executor.reader(&self.entries.root)?;
        let catalog = store.database().and_then(|database| database.log_catalog());
        let server_start = catalog.map(LogCatalog::server_start).transpose()?;
        let triggers = self.captured.as_ref().map(Captured::version);
        executor.prepare(&self.entries)?;
        let mut progress = saved.as_ref().map(|saved| self.read_on(saved, named, executor)).transpose()?;
        // This comes after the entries, so that it also shows what was deleted while they were read.
        let remains = self.remains(saved.as_ref().and_then(|saved| saved.last), catalog, executor)?;
        let why_broken = saved.as_ref().and_then(|saved| match saved {
            _ if saved.server_start != server_start => Some("the log's server has restarted, perhaps from a backup"),
            _ if saved.triggers != triggers => Some("the log's triggers or their table have been altered or emptied"),
            _ => saved.why_broken(&remains, self.table.is_some(), self.captured.is_some()),
        });
        if saved.is_none() || why_broken.is_some() {
            named.name_every_key(why_broken.map(Into::into));
            progress = None;
        }
        let progress = progress.map_or_else(|| self.read_on(&Progress::default(), named, executor), Ok)?;
        Ok(Progress { lowest: remains.lowest, drawn: remains.drawn, server_start, triggers, ..progress })
    }

    /// Names the keys of the entries that `saved` has not seen.
    fn read_on(&self, saved: &Progress, named: &mut KeyCollector, executor: &Executor) -> Result<Progress> {
        let store = executor.reader(&self.entries.root)?;
        let writers = store.database().and_then(|database| database.row_writers());
        let open_transactions = || writers.map(|writers| writers.open_transactions()).transpose();
        let oldest_open = open_transactions()?.map(|open| open.start);
        let now = chrono::Utc::now().timestamp_micros();
        let columns = self.entries.root.plan.columns();
        let mut walk = GapWalk::new(saved, now);
        let mut last = saved.last;
        let mut checksum = saved.checksum;
        let mut previous = None;
        self.ask(self.entries_within(walk.awaited()), executor, &mut |batch| {
            let cells = Cells::of(&batch)?;
            for row in 0..batch.num_rows() {
                let number = cells[cells.len() - 1].get(row).int()?;
                if previous != Some(number) && !walk.arrive(number) {
                    continue;
                }
                previous = Some(number);
                named.add_logged(cells.iter().map(|cells| cells.get(row)))?;
                if last < Some(number) {
                    last = Some(number);
                    checksum = None;
                }
                if last == Some(number) {
                    add_entry(&mut checksum, &cells, row, &columns)?;
                }
            }
            Ok(())
        })?;
        let next = open_transactions()?.map(|open| open.end);
        let gaps = walk.open_gaps(TransactionNumbers { oldest_open, next }, now);
        Ok(Progress { last, checksum, gaps, ..Progress::default() })
    }

    /// Asks what the log still holds of its past. `last` is the number of the last entry that an earlier run has read.
    fn remains(&self, last: Option<i64>, catalog: Option<&dyn LogCatalog>, executor: &Executor) -> Result<Remains> {
        let mut remains = Remains::default();
        if let Some(last) = last {
            let columns = self.entries.root.plan.columns();
            self.ask(self.entries_numbered(last), executor, &mut |batch| {
                let cells = Cells::of(&batch)?;
                (0..batch.num_rows()).try_for_each(|row| add_entry(&mut remains.checksum, &cells, row, &columns))
            })?;
        }
        self.ask(self.lowest_number(), executor, &mut |batch| {
            remains.lowest = Cells::of(&batch)?[0].get(0).int().ok();
            Ok(())
        })?;
        if let (None, Some(catalog), Some(table)) = (remains.lowest, catalog, &self.table) {
            remains.drawn = catalog.last_number(table, &self.sequence_name)?;
        }
        Ok(remains)
    }
}

impl ChangeDetector for LogTable {
    fn memory(&self) -> Memory {
        Memory::Position
    }

    fn fingerprint(&self, request: &DeltaRequest) -> Result<String> {
        Ok(format!("{}\n{}", self.fingerprint, request.sources()?))
    }

    fn statements(&self, saved: Option<&Position>, context: &DeltaContext) -> Result<[Vec<Statement>; 2]> {
        let executor = context.executor;
        let saved = saved.and_then(|saved| saved.log_table.as_ref());
        let awaited = GapWalk::new(saved.unwrap_or(&Progress::default()), 0).awaited().to_vec();
        let unread = (self.entries_within(&awaited), "the entries that are new, or were missing");
        let last_read =
            saved.and_then(|saved| saved.last).map(|last| (self.entries_numbered(last), "must be as it was"));
        let lowest = (self.lowest_number(), "shows whether the log has been pruned");
        let queries =
            if saved.is_some() { [Some(unread), last_read, Some(lowest)] } else { [Some(lowest), Some(unread), None] };
        let mut statements = executor.statements_to_prepare(&self.entries)?;
        for (query, note) in queries.into_iter().flatten() {
            let placement = place::for_reading(query, executor.datastores, true)?;
            statements.extend(executor.statements_to_prepare(&placement)?);
            statements.extend(executor.statements_to_read(&placement.root, note)?);
        }
        Ok([statements, vec![]])
    }

    fn before_snapshot(&mut self, saved: &Position, is_current: bool, context: &DeltaContext) -> Result<()> {
        let mut named = KeyCollector::new(context.key.clone());
        let saved = saved.log_table.clone().filter(|_| is_current);
        self.progress = Some(self.read(saved, &mut named, context.executor)?);
        self.named = Some(named.finish(context.result())?);
        Ok(())
    }

    fn changed(&mut self, saved: Option<Saved>, _context: &DeltaContext) -> Result<Changed> {
        Ok(self.named.take().filter(|_| saved.is_some()).unwrap_or(Changed::EVERYTHING))
    }

    fn save(&mut self, _read: Option<Keys>, _context: &DeltaContext) -> Result<Position> {
        Ok(Position { log_table: self.progress.take(), ..Position::default() })
    }
}

impl fmt::Display for LogTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("log table")
    }
}

/// Adds an entry to the checksum. Entries that share a number give the same checksum in any order.
fn add_entry(checksum: &mut Option<u64>, cells: &[Cells], row: usize, columns: &[Column]) -> Result<()> {
    let mut bytes = Vec::new();
    let mut hash = 0;
    for position in 0..columns.len() {
        keys::encode(&cells[position..=position], row, &columns[position..=position], &mut bytes)?;
        hash = xxh3_64_with_seed(&bytes, hash);
    }
    *checksum = Some(checksum.unwrap_or(0).wrapping_add(hash));
    Ok(())
}

/// Returns a condition that holds for every number in the ranges, and for some between them if there are many.
fn within(number: &Expr, ranges: &[Gap]) -> Expr {
    let number = Expr { ty: Type::BigInt, ..number.clone() };
    let covering = ranges.chunks(ranges.len().div_ceil(MOST_RANGES_ASKED)).map(|ranges| {
        let first = ranges[0].first;
        let last = ranges[ranges.len() - 1].last;
        let bound = |comparison, limit: i64| number.clone().compare(comparison, Expr::bigint(limit));
        let bounds = [
            (first > i64::MIN).then(|| bound(Comparison::GreaterOrEqual, first)),
            (last < i64::MAX).then(|| bound(Comparison::LessOrEqual, last)),
        ];
        let is_unbounded = bounds.iter().all(Option::is_none);
        if is_unbounded { number.clone().present() } else { Expr::and(bounds.into_iter().flatten()) }
    });
    Expr::or(covering)
}
