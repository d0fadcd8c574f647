//! The saved checksums of one target, and their comparison with the source's.
//!
//! Two queries may break ties differently, and a key may be one that no query can ask for. So the rows that are read
//! by key must be the very ones that the scan saw, or else all are read.
//!
//! An entry is a key with its checksum, and then any signature. The saved ones are sorted runs, cut into blobs. Each
//! load adds a small run, whose entries replace older ones, and now and then all are merged into one.

use std::cmp::Ordering;
use std::io::Read;

use arrow::array::RecordBatch;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::detector::DeltaContext;
use super::key_bitmap::{self, BitmapQuery};
use super::keys::{self, Changed, Keys, missing_key, repeated_key};
use super::sorted::{Entry, MergedRuns, RunWriter, SortedRun, Sorter};
use crate::error::Result;
use crate::place::{Executor, Fragment};
use crate::sql::dialect::Workload;
use crate::state::{DIGESTS, RowCheck};
use crate::store::ledger::Entries;
use crate::value::batch::Cells;
use crate::value::{Column, Value};

const PART_BYTES: u64 = 256 << 10;
const MOST_SEGMENTS: usize = 16;
const SAMPLE_KEYS: u64 = 500;

/// The queries that the source can be asked. Each of them covers every key.
pub struct Queries<'a> {
    /// If there is a bitmap query, it is asked in place of `signatures`.
    pub bitmap: Option<BitmapQuery<'a>>,
    pub signatures: Option<Fragment>,
    pub entries: Fragment,
}

#[derive(Default)]
pub struct Digests {
    key: Vec<Column>,
    /// The saved runs, oldest first. The list is empty until `changed` has read them.
    segments: Vec<SortedRun>,
    /// The entries whose signature has changed, and whose checksum has not.
    refreshed: Option<SortedRun>,
    loaded: Sorter,
    /// The entries that the scan has promised for the changed keys, and those that have come with their rows.
    promised: Option<Tally>,
    delivered: Tally,
}

/// A sum of hashes that tells two sets of entries apart, in whatever order they come. It takes each entry's key and
/// last number, which is its signature if it has one.
#[derive(Clone, Copy, Default, PartialEq)]
struct Tally(u64);

impl Tally {
    fn add(&mut self, key: &[u8], entry: &[u8]) {
        if let Some(number) = entry.last_chunk() {
            self.0 = self.0.wrapping_add(xxh3_64_with_seed(key, u64::from_be_bytes(*number)));
        }
    }
}

const CHECKSUM_BYTES: usize = 8;

fn checksum(entry: &[u8]) -> &[u8] {
    entry.get(..CHECKSUM_BYTES).unwrap_or_default()
}

fn signature(entry: &[u8]) -> &[u8] {
    entry.get(CHECKSUM_BYTES..).unwrap_or_default()
}

/// Adds an entry to `sorter` for each row, which has the key and then numbers of 64 bits.
fn add(batch: &RecordBatch, key: &[Column], sorter: &mut Sorter, mut tally: Option<&mut Tally>) -> Result<()> {
    let cells = Cells::of(batch)?;
    let mut bytes = Vec::new();
    let mut numbers = Vec::new();
    for row in 0..batch.num_rows() {
        if !keys::encode(&cells, row, key, &mut bytes)? {
            return Err(missing_key(key, &cells.iter().map(|cells| cells.get(row)).collect::<Vec<_>>()));
        }
        numbers.clear();
        for cells in &cells[key.len()..] {
            numbers.extend_from_slice(&cells.get(row).int()?.to_be_bytes());
        }
        sorter.push(&bytes, &numbers)?;
        if let Some(tally) = &mut tally {
            tally.add(&bytes, &numbers);
        }
    }
    Ok(())
}

/// Adds the entries that a query gives to `sorter`, and returns their number.
fn read(
    from: &Fragment,
    key: &[Column],
    sorter: &mut Sorter,
    mut tally: Option<&mut Tally>,
    executor: &Executor,
) -> Result<u64> {
    let mut total = 0;
    executor.read(from, &mut |batch| {
        total += batch.num_rows() as u64;
        executor.report(batch.num_rows() as u64);
        add(&batch, key, sorter, tally.as_deref_mut())
    })?;
    Ok(total)
}

/// Reads a query over every row, which gains from all the source's workers.
fn scan(from: &Fragment, key: &[Column], sorter: &mut Sorter, executor: &Executor) -> Result<u64> {
    let opened = executor.datastores.get(from.datastore()?)?;
    opened.database()?.tuned_for(Workload::ManyNarrowRows, || read(from, key, sorter, None, executor))
}

/// Reads the saved runs, oldest first.
fn read_saved(entries: &Entries) -> Result<Vec<SortedRun>> {
    let mut segments = Vec::new();
    entries.read(&mut |batch| {
        let cells = Cells::of(&batch)?;
        for row in 0..batch.num_rows() {
            segments.resize_with(cells[0].get(row).int()?.clamp(0, MOST_SEGMENTS as i64) as usize + 1, SortedRun::new);
            segments.last_mut().map_or(Ok(()), |segment| segment.append(cells[2].get(row).bytes()?))?;
        }
        Ok(())
    })?;
    Ok(segments)
}

/// Visits each key of either side, with its new and its old value. A side that lacks the key has an empty value.
fn pair_up(
    now: Sorter,
    before: &mut [SortedRun],
    columns: &[Column],
    mut visit: impl FnMut(&[u8], &[u8], &[u8]) -> Result<()>,
) -> Result<()> {
    let mut runs = now.finish()?;
    let mut now = MergedRuns::new(&mut runs)?;
    let mut before = MergedRuns::new(before)?;
    loop {
        let (order, key, new, old) = match (now.peek(), before.peek()) {
            (None, None) => return Ok(()),
            (Some(new), None) => (Ordering::Less, new.key, new.value, &[][..]),
            (None, Some(old)) => (Ordering::Greater, old.key, &[][..], old.value),
            (Some(new), Some(old)) => match new.key.cmp(&old.key) {
                Ordering::Less => (Ordering::Less, new.key, new.value, &[][..]),
                Ordering::Equal => (Ordering::Equal, new.key, new.value, old.value),
                Ordering::Greater => (Ordering::Greater, old.key, &[][..], old.value),
            },
        };
        visit(key.bytes, new, old)?;
        if order.is_le()
            && now.next_entry()?
            && let Some(again) = now.peek()
        {
            return Err(repeated_key(columns, &keys::decode(again.key.bytes, columns)?));
        }
        if order.is_ge() {
            before.next_key()?;
        }
    }
}

impl Digests {
    pub fn new(key: Vec<Column>) -> Self {
        Digests { key, ..Digests::default() }
    }

    /// Names the keys that differ. While the source is scanned, the target is counted and its digests are read.
    pub fn changed(&mut self, queries: &Queries, rows: &RowCheck, context: &DeltaContext) -> Result<Changed> {
        let executor = context.executor;
        let state = context.state()?;
        let target = state.target;
        let mut now = Sorter::default();
        let (segments, total) = state.database.run_concurrently(
            |database| match database.tuned_for(Workload::NotAwaited, || rows.is_intact(database))? {
                true => read_saved(&DIGESTS.of(database, target)),
                false => Ok(vec![]),
            },
            || match &queries.bitmap {
                Some(bitmap) => bitmap.read(&mut now, executor),
                None => scan(queries.signatures.as_ref().unwrap_or(&queries.entries), &self.key, &mut now, executor),
            },
        )?;
        self.segments = segments;
        if self.segments.is_empty() {
            return Ok(Changed::EVERYTHING);
        }
        if queries.signatures.is_none() {
            return self.compare(now, None, total, context);
        }
        // A bitmap is of one table's integer key, which every query finds alike.
        let (suspects, promised) = match queries.bitmap {
            Some(_) => (key_bitmap::suspects(now, &mut self.segments)?, None),
            None => self.suspects(now).map(|(suspects, tally)| (suspects, Some(tally)))?,
        };
        self.check_suspects(suspects, promised, total, &queries.entries, context)
    }

    /// Names those of the `reached` keys that differ. No other key may have changed.
    pub fn changed_among(
        &mut self,
        mut reached: Keys,
        entries: &Fragment,
        rows: &RowCheck,
        context: &DeltaContext,
    ) -> Result<Changed> {
        let state = context.state()?;
        if !rows.is_intact(state.database)? {
            return Ok(Changed::EVERYTHING);
        }
        self.segments = read_saved(&state.digests())?;
        if self.segments.is_empty() {
            return Ok(Changed::EVERYTHING);
        }
        let mut saved = MergedRuns::new(&mut self.segments)?;
        let mut suspects = RunWriter::new();
        reached.for_each(|key| {
            while saved.peek().is_some_and(|entry| entry.key.bytes < key) {
                saved.next_key()?;
            }
            suspects.push(key, saved.peek().filter(|entry| entry.key.bytes == key).map_or(&[], |entry| entry.value))
        })?;
        drop(saved);
        self.check_suspects(Keys::new(suspects)?, None, rows.rows().unwrap_or(0), entries, context)
    }

    /// Asks for the checksums of the suspects, or else of every key. `promised` is the tally of their signatures.
    fn check_suspects(
        &mut self,
        mut suspects: Keys,
        promised: Option<Tally>,
        total: u64,
        entries: &Fragment,
        context: &DeltaContext,
    ) -> Result<Changed> {
        let executor = context.executor;
        if suspects.plan_reading(total, context.result()) {
            if self.seem_all_changed(&mut suspects, entries, executor)? {
                self.promised = promised;
                return suspects.without_values().map(Changed::Keys);
            }
            let mut of_suspects = Sorter::default();
            let delivered = self.read_entries(&mut suspects, entries, &mut of_suspects, executor)?;
            if promised.is_none_or(|promised| promised == delivered) {
                return self.compare(of_suspects, Some(suspects), total, context);
            }
        }
        let mut of_all = Sorter::default();
        scan(entries, &self.key, &mut of_all, executor)?;
        self.compare(of_all, None, total, context)
    }

    /// Compares the source's entries with the saved ones: those of the `suspects`, or else all.
    fn compare(&mut self, now: Sorter, suspects: Option<Keys>, total: u64, context: &DeltaContext) -> Result<Changed> {
        let mut changed = RunWriter::new();
        let mut refreshed = RunWriter::new();
        let mut promised = Tally::default();
        let mut updated = 0;
        let mut unchanged = 0;
        let mut suspects = suspects.map(|suspects| [suspects.run]);
        let is_whole = suspects.is_none();
        let before = suspects.as_mut().map_or(&mut self.segments[..], |suspects| suspects);
        pair_up(now, before, &self.key, |key, new, old| {
            let stays = u64::from(!new.is_empty() && !old.is_empty());
            if checksum(new) == checksum(old) {
                unchanged += stays;
                return if new == old { Ok(()) } else { refreshed.push(key, new) };
            }
            updated += stays;
            promised.add(key, new);
            changed.push(key, &[])
        })?;
        let mut changed = Keys::new(changed)?;
        if !changed.plan_reading(total, context.result()) {
            return Ok(if is_whole && unchanged == 0 { Changed::AllUpdated(updated) } else { Changed::EVERYTHING });
        }
        self.promised = Some(promised);
        self.refreshed = Some(refreshed.finish()?).filter(|run| run.bytes > 0);
        Ok(Changed::Keys(changed))
    }

    /// Returns the keys whose signature has changed, each with its saved entry, and the tally of their new signatures.
    fn suspects(&mut self, now: Sorter) -> Result<(Keys, Tally)> {
        let mut suspects = RunWriter::new();
        let mut tally = Tally::default();
        pair_up(now, &mut self.segments, &self.key, |key, new, old| {
            if new == signature(old) {
                return Ok(());
            }
            tally.add(key, new);
            suspects.push(key, old)
        })?;
        Ok((Keys::new(suspects)?, tally))
    }

    fn read_entries(&self, keys: &mut Keys, from: &Fragment, into: &mut Sorter, executor: &Executor) -> Result<Tally> {
        let columns = from.plan.columns_as_exprs()[..self.key.len()].to_vec();
        let mut tally = Tally::default();
        keys.for_each_chunk(&self.key, &mut |chunk| {
            let parts = executor.by_keys(from, &columns, chunk)?;
            parts.iter().try_for_each(|part| read(part, &self.key, into, Some(&mut tally), executor).map(drop))
        })?;
        Ok(tally)
    }

    /// Whether every checksum of a sample has changed. If so, asking for the other checksums would spare hardly a row.
    fn seem_all_changed(&self, suspects: &mut Keys, entries: &Fragment, executor: &Executor) -> Result<bool> {
        if suspects.len() < SAMPLE_KEYS * 10 {
            return Ok(false);
        }
        let mut sample = suspects.sample(SAMPLE_KEYS)?;
        let mut now = Sorter::default();
        let mut all_differ = true;
        self.read_entries(&mut sample, entries, &mut now, executor)?;
        pair_up(now, &mut [sample.run], &self.key, |_, new, old| {
            all_differ &= checksum(new) != checksum(old);
            Ok(())
        })?;
        Ok(all_differ)
    }

    pub fn loaded(&mut self, batch: &RecordBatch) -> Result<()> {
        add(batch, &self.key, &mut self.loaded, self.promised.is_some().then_some(&mut self.delivered))
    }

    /// Whether the rows that were read by key are the ones that the scan saw.
    pub fn match_scan(&self) -> bool {
        self.promised.is_none_or(|promised| promised == self.delivered)
    }

    /// Forgets what was found, since every row will be read.
    pub fn start_over(&mut self) {
        *self = Digests::new(std::mem::take(&mut self.key));
    }

    /// Saves the new entries. `named` has the keys that were read, unless all were; one that gave no row is gone.
    pub fn save(&mut self, named: Option<Keys>, ledger: &Entries) -> Result<()> {
        if named.as_ref().is_some_and(Keys::is_empty) && self.refreshed.is_none() {
            return Ok(());
        }
        let mut older = std::mem::take(&mut self.segments);
        older.truncate(if named.is_some() { usize::MAX } else { 0 });
        let read = named.map(|keys| keys.run).into_iter().chain(std::mem::take(&mut self.loaded).finish()?);
        let mut runs: Vec<SortedRun> = self.refreshed.take().into_iter().chain(read).collect();
        let added: u64 = older.iter().skip(1).chain(&runs).map(|run| run.bytes).sum();
        if older.len() >= MOST_SEGMENTS || older.first().is_none_or(|base| added > base.bytes / 2) {
            ledger.delete()?;
            runs.splice(..0, older.drain(..));
        }
        let mut merge = MergedRuns::new(&mut runs)?;
        let mut segment = RunWriter::new();
        while let Some(Entry { key, value }) = merge.peek() {
            if !value.is_empty() || !older.is_empty() {
                segment.push(key.bytes, value)?;
            }
            merge.next_key()?;
        }
        let mut segment = segment.finish()?;
        let parts = segment.bytes.div_ceil(PART_BYTES);
        let mut bytes = segment.bytes_from_start()?;
        ledger.insert(&mut (0..parts as i64).map(|number| {
            let mut part = Vec::new();
            bytes.by_ref().take(PART_BYTES).read_to_end(&mut part)?;
            Ok(vec![(older.len() as i64).into(), number.into(), Value::Bytes(part.into())])
        }))
    }
}
