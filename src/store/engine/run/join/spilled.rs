//! A join whose table does not fit in memory.
//!
//! Both sides are divided into buckets by their keys, in temporary files, and each bucket is joined by itself. Where a
//! bucket is still too large, as one key's rows can be, its other side is read once for each table that it fills.

use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::{concat_batches, take_record_batch};
use arrow::datatypes::SchemaRef;

use super::Matching;
use super::probe::Matcher;
use super::table::{self, Keys, Marks, Table, columns_at, hashes, marks};
use crate::error::Result;
use crate::store::engine::input::or_failure;
use crate::store::engine::run::Resources;
use crate::store::engine::run::rows::{Batches, Rows, batches};
use crate::store::engine::spool::Spool;
use crate::store::engine::{BatchIterator, Input, forms};

const MOST_BUCKETS: usize = 1024;
const SMALLEST_TABLE: usize = 1 << 20;
/// Dividing fewer bytes than this for each bucket would cost more than reading a bucket several times.
const SMALLEST_SHARE: usize = 16 << 10;

/// One side's rows in a file, and for each bucket the parts of that file that hold its rows.
struct Buckets {
    spool: Spool,
    parts: Vec<Vec<usize>>,
    keys: Vec<usize>,
    waiting: Vec<RecordBatch>,
    waiting_bytes: usize,
    most_waiting: usize,
}

impl Buckets {
    fn new(schema: SchemaRef, keys: &[usize], count: usize, most_waiting: usize) -> Buckets {
        let spool = Spool::new(schema, None);
        Buckets {
            spool,
            parts: vec![vec![]; count],
            keys: keys.into(),
            waiting: vec![],
            waiting_bytes: 0,
            most_waiting,
        }
    }

    fn push(&mut self, batch: RecordBatch) -> Result<()> {
        self.waiting_bytes += forms::used_bytes(&batch) + batch.num_rows() * table::BYTES_A_ROW;
        self.waiting.push(batch);
        if self.waiting_bytes >= self.most_waiting { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        self.waiting_bytes = 0;
        let batch = concat_batches(&self.spool.schema, &std::mem::take(&mut self.waiting))?;
        let mut rows: Vec<Vec<u32>> = vec![vec![]; self.parts.len()];
        for (hash, row) in hashes(&columns_at(&batch, &self.keys), batch.num_rows())?.into_iter().zip(0..) {
            rows[(hash % self.parts.len() as u64) as usize].push(row);
        }
        for (parts, rows) in self.parts.iter_mut().zip(rows).filter(|(_, rows)| !rows.is_empty()) {
            let first = self.spool.parts();
            // Rows without columns, as in a count of all pairs, have nothing to take.
            let own = match batch.num_columns() {
                0 => batch.slice(0, rows.len()),
                _ => take_record_batch(&batch, &UInt32Array::from(rows))?,
            };
            self.spool.push(own)?;
            parts.extend(first..self.spool.parts());
        }
        Ok(())
    }
}

struct Spilled {
    matching: Arc<Matching>,
    keys: Keys,
    build: Buckets,
    probe: Buckets,
    table_bytes: usize,
}

pub fn join(
    resources: &Resources,
    matching: Arc<Matching>,
    table: Spool,
    keys: Keys,
    rows: Rows,
) -> Result<Vec<Batches>> {
    let table_bytes = (resources.memory.limit / 8 / resources.parts).clamp(SMALLEST_TABLE, table::MOST_BYTES / 2);
    let needed = (2 * (table.bytes() + table.rows() * table::BYTES_A_ROW)).div_ceil(table_bytes);
    let most = if keys.positions.is_empty() { 1 } else { MOST_BUCKETS.min(table_bytes / SMALLEST_SHARE) };
    let count = needed.clamp(1, most);
    let mut build = Buckets::new(table.schema.clone(), &keys.positions, count, table_bytes);
    (0..table.parts()).try_for_each(|part| build.push(table.batch(part)?))?;
    build.flush()?;
    drop(table);
    let mut probe = Buckets::new(rows.layout.schema.clone(), &matching.probe_keys, count, table_bytes);
    resources.drain(rows.in_pieces(resources.piece_bytes()), &mut |batch| probe.push(batch))?;
    probe.flush()?;
    let spilled = Arc::new(Spilled { matching, keys, build, probe, table_bytes });
    let threads = resources.parts.min(count);
    let part = |first: usize| {
        let spilled = spilled.clone();
        batches((first..count).step_by(threads).flat_map(move |bucket| spilled.clone().bucket(bucket)))
    };
    Ok((0..threads).map(part).collect())
}

impl Spilled {
    /// Divides a bucket's parts into lists that each fill a table. There is always one, though it may be empty.
    fn tables(&self, bucket: usize) -> Vec<Vec<usize>> {
        let mut tables = vec![vec![]];
        let mut bytes = 0;
        for part in &self.build.parts[bucket] {
            if bytes >= self.table_bytes {
                tables.push(vec![]);
                bytes = 0;
            }
            bytes += self.build.spool.bytes_in(*part) + self.build.spool.rows_in(*part) * table::BYTES_A_ROW;
            tables.last_mut().into_iter().for_each(|last| last.push(*part));
        }
        tables
    }

    fn bucket(self: Arc<Self>, bucket: usize) -> impl Iterator<Item = Result<RecordBatch>> + Send {
        let tables = self.tables(bucket);
        let count = tables.len();
        // A row's mark must last from one table to the next.
        let lasting = self.probe.parts[bucket].iter().filter(|_| count > 1);
        let matched: Arc<[Marks]> = lasting.map(|part| marks(self.probe.spool.rows_in(*part))).collect();
        tables.into_iter().enumerate().flat_map(move |(number, parts)| {
            or_failure(self.clone().against_table(bucket, &parts, matched.clone(), number + 1 == count))
        })
    }

    fn against_table(
        self: Arc<Self>,
        bucket: usize,
        parts: &[usize],
        matched: Arc<[Marks]>,
        is_last: bool,
    ) -> Result<BatchIterator> {
        let table = Arc::new(Table::of_parts(&self.build.spool, parts, &self.keys)?);
        let matcher = Matcher { matching: self.matching.clone(), table };
        let singles = matcher.clone().build_singles();
        let pairs = self.probe.parts[bucket].clone().into_iter().enumerate().flat_map(move |(number, part)| {
            let matched = matched.get(number).cloned().unwrap_or_else(|| marks(self.probe.spool.rows_in(part)));
            or_failure(self.probe.spool.batch(part).and_then(|batch| matcher.probe(matched, batch, is_last)))
        });
        Ok(Box::new(pairs.chain(singles)))
    }
}
