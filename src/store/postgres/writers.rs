//! Who wrote a table's rows, from `xmin`, and who is writing now.

use std::ops::Range;
use std::sync::PoisonError;

use itertools::Itertools;

use super::{PostgresConnection, codec};
use crate::error::Result;
use crate::plan::Plan;
use crate::sql;
use crate::sql::statement::RowsOf;
use crate::store::Connection;
use crate::store::capabilities::{KeyBitmaps, KnownWriters, RowCount, RowWriters};
use crate::value::Type;

/// Older transactions cannot be told apart safely, since a row has only the low 32 bits of its writer's number.
const MOST_TRANSACTIONS: u64 = 1 << 30;
/// Any writers beyond this many stay unknown, which costs a comparison of all rows.
const MOST_WRITERS: usize = 1000;

/// Lists other sessions that are writing. Drawing from a sequence takes the same lock, until the transaction ends.
pub const OPEN_WRITERS: &str =
    "SELECT DISTINCT l.virtualtransaction FROM pg_locks l JOIN pg_class c ON c.oid = l.relation
    WHERE l.mode = 'RowExclusiveLock' AND l.pid IS DISTINCT FROM pg_backend_pid()
        AND l.database = (SELECT oid FROM pg_database WHERE datname = current_database())
        AND c.oid >= 16384 AND c.relkind IN ('r', 'p', 'S') AND c.relpersistence <> 't'";

/// Returns SQL for a transaction's age. Values of `xid` wrap around, so only their ages can be compared.
fn age_of(transaction: u64) -> String {
    format!("(SELECT age(CAST('{}' AS xid)))", transaction as u32)
}

fn is_between(oldest: u64, next: u64) -> String {
    format!("age(xmin) <= {} AND age(xmin) > {}", age_of(oldest), age_of(next))
}

fn is_near(transaction: u64, next: u64) -> bool {
    next.checked_sub(transaction).is_some_and(|age| age < MOST_TRANSACTIONS)
}

impl PostgresConnection {
    /// Rows that are written within a savepoint bear a number of its own, which shows only in its lock.
    pub(super) fn note_subtransaction(&self) -> Result<()> {
        let sql =
            "SELECT transactionid::text FROM pg_locks WHERE locktype = 'transactionid' AND pid = pg_backend_pid()";
        let numbers = self.texts(sql, &[])?.into_iter().filter_map(|number| number.parse::<u32>().ok());
        self.subtransactions.lock().unwrap_or_else(PoisonError::into_inner).extend(numbers);
        Ok(())
    }
}

impl KeyBitmaps for PostgresConnection {
    fn bitmap_query(&self, rows: &Plan, saved: Option<u64>) -> Result<(u64, Option<String>)> {
        let open = self.open_transactions()?;
        let rows = sql::query(&self.dialect, rows).ok();
        let since = saved.filter(|saved| is_near(*saved, open.end));
        Ok((open.start, rows.zip(since).and_then(|(rows, since)| self.dialect().key_blocks(&rows, since..open.end))))
    }
}

impl RowWriters for PostgresConnection {
    fn open_transactions(&self) -> Result<Range<u64>> {
        let sql =
            "SELECT unnest(ARRAY[pg_snapshot_xmin(s), pg_snapshot_xmax(s)])::text FROM pg_current_snapshot() AS s";
        let ends = self.texts(sql, &[])?.iter().filter_map(|end| end.parse().ok()).collect_tuple();
        ends.map(|(oldest, next)| oldest..next).ok_or_else(codec::malformed)
    }

    fn written_since(&self, rows: &Plan, since: u64) -> Result<Option<String>> {
        let next = self.open_transactions()?.end;
        let columns = (1..rows.fields.len()).map(|number| format!("value_{number}")).join(", ");
        let rows = sql::query(&self.dialect, rows)?;
        let is_recent = is_between(since, next);
        Ok(is_near(since, next)
            .then(|| format!("SELECT {columns}\nFROM ({rows}) AS result({columns}, xmin)\nWHERE {is_recent}")))
    }

    fn count(&self, from: &RowsOf, known: &KnownWriters) -> Result<RowCount> {
        let next = self.open_transactions()?.end;
        let also = known.also.iter().map(|transaction| *transaction as u32).join(",");
        let is_unknown = format!("{} AND NOT xmin = ANY ('{{{also}}}')", is_between(known.before, next));
        let sql = format!("SELECT count(*), count(*) FILTER (WHERE {is_unknown}) {from}");
        let counts = self.rows(&sql, &[Type::BigInt, Type::BigInt])?.concat();
        let [rows, unknown] = &counts[..] else { return Err(codec::malformed()) };
        Ok(RowCount { rows: rows.int()?.unsigned_abs(), is_edited: unknown.int()? > 0 || !is_near(known.before, next) })
    }

    fn known_after_commit(&self, from: &RowsOf, earlier: Option<&[u64]>) -> Result<KnownWriters> {
        let Range { start: oldest_open, end: next } = self.open_transactions()?;
        let numbers = |sql: &str| -> Result<Vec<u64>> {
            self.texts(sql, &[])?.iter().map(|number| number.parse().map_err(|_| codec::malformed())).collect()
        };
        let others = match earlier {
            Some(earlier) => earlier.to_vec(),
            None => numbers(&format!(
                "SELECT ({next} + {} - age(xmin))::text FROM (SELECT xmin {from} GROUP BY xmin) AS writers
                 WHERE {} LIMIT {MOST_WRITERS}",
                age_of(next),
                is_between(oldest_open, next)
            ))?,
        };
        let own = numbers("SELECT pg_current_xact_id()::text")?.pop().ok_or_else(codec::malformed)?;
        let subtransactions = self.subtransactions.lock().unwrap_or_else(PoisonError::into_inner);
        let inner = subtransactions.iter().map(|low_bits| own + u64::from(low_bits.wrapping_sub(own as u32)));
        let recent =
            [own].into_iter().chain(inner).chain(others).unique().filter(|transaction| *transaction >= oldest_open);
        Ok(KnownWriters { before: oldest_open, also: recent.take(MOST_WRITERS).collect() })
    }
}
