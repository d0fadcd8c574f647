//! Logical decoding, through a slot and pgoutput.

use itertools::Itertools;

use super::pgoutput::{Decoded, Decoder, Transaction};
use super::publication::SlotState;
use super::shared_slot::lsn;
use super::{PostgresConnection, codec};
use crate::error::{Cause, Error, Fault, Result};
use crate::plan::catalog::Table;
use crate::sql::{Dialect, Sql};
use crate::store::Connection;
use crate::store::changes::{ChangeLog, Changes, LogRead, SharedSubscriptions, Subscription, not_set_up};
use crate::value::batch::Cells;
use crate::value::{Column, Type};

/// Finds the transactions not yet visible. A commit is logged before it is visible, long before if a standby lags.
const SNAPSHOT: &str = "SELECT pg_snapshot_xmax(s)::text, ARRAY(SELECT pg_snapshot_xip(s)::text) FROM (SELECT pg_current_snapshot()) AS now(s)";

/// Flushes the log, since an asynchronous commit cannot be decoded until something does.
const FLUSH: &str = "SET LOCAL synchronous_commit = local;
    SELECT pg_logical_emit_message(true, 'downflow', '') WHERE pg_current_wal_flush_lsn() < pg_current_wal_insert_lsn()";

const ADVANCE: &str = "SELECT pg_replication_slot_advance(slot_name, $2::pg_lsn)::text FROM pg_replication_slots
    WHERE slot_name = $1 AND confirmed_flush_lsn < $2::pg_lsn";

/// Decoding starts at `restart_lsn`, which one advance moves only by a step. A second brings it up to the confirmed
/// position, at a tenth of what decoding that stretch again would cost the next run.
const ADVANCE_RESTART: &str = "SELECT pg_replication_slot_advance(slot_name, confirmed_flush_lsn)::text
    FROM pg_replication_slots WHERE slot_name = $1 AND confirmed_flush_lsn - restart_lsn > 16 * 1024 * 1024";

/// The server writes all that it decodes to a temporary file first, so such a backlog could never be read.
pub const TOO_MANY_CHANGES: &str = "held more changes than the server had room to decode";

/// The end of the log at one moment, and the transactions that were not visible just after it.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct Mark {
    pub end: String,
    next: u32,
    open: Vec<u32>,
}

impl Mark {
    fn shows(&self, transaction: Transaction) -> bool {
        let is_later = transaction.id.wrapping_sub(self.next) as i32 >= 0;
        !is_later && !self.open.contains(&transaction.id) && Some(transaction.commit) < lsn(&self.end)
    }
}

impl ChangeLog for PostgresConnection {
    fn check(&self, tables: &[&Table], read_only: bool) -> Result<Option<String>> {
        if read_only {
            let message = "`delta: cdc` creates a replication slot and a publication, but the source is read_only";
            return Err(Error::project(message).hint("remove `read_only`, or use `delta: hash`"));
        }
        if !self.query("SELECT WHERE pg_is_in_recovery()", &[])?.is_empty() {
            return Ok(Some("the server is a standby, where no publication can be created".into()));
        }
        let level = self.texts("SELECT current_setting('wal_level')", &[])?.concat();
        if level != "logical" {
            let message = format!("`delta: cdc` needs wal_level = logical, and the source has `{level}`");
            return Err(not_set_up(message, "set it and restart the server"));
        }
        tables.iter().find_map(|table| self.why_unpublishable(table).transpose()).transpose()
    }

    fn read(&self, subscription: &Subscription, changes: Changes) -> Result<LogRead> {
        let slot = self.subscribe(subscription)?;
        match self.peek(subscription, slot, changes) {
            Err(error) if error.is_caused_by(Cause::NoRoom) => {
                let slot = self.subscribe_again(subscription.name, &subscription.tables, TOO_MANY_CHANGES)?;
                self.peek(subscription, slot, changes)
            }
            read => read,
        }
    }

    fn can_reach_a_snapshot(&self) -> bool {
        true
    }

    /// A slot cannot be read on from the middle, so all decoding is left to `finish_read`.
    fn start_read(&self, subscription: &Subscription, _changes: Changes) -> Result<LogRead> {
        let SlotState { origin, lost } = self.subscribe(subscription)?;
        Ok(LogRead { position: serde_json::to_string(&self.mark()?).map_err(Error::internal)?, lost, origin })
    }

    fn finish_read(&self, subscription: &Subscription, started: LogRead, changes: Changes) -> Result<LogRead> {
        let mark = serde_json::from_str(&started.position).map_err(Error::internal)?;
        match self.decode(subscription.name, &Decoded::all(subscription), &mark, &self.mark()?.end, changes) {
            // A new slot would wait for the load's own transaction, so it is left to the next try.
            Err(error) if error.is_caused_by(Cause::NoRoom) => {
                self.unsubscribe(subscription.name).and(Err(error.blame(Fault::Transient)))
            }
            position => Ok(LogRead { position: position?, ..started }),
        }
    }

    fn shared(&self) -> Option<&dyn SharedSubscriptions> {
        Some(self)
    }

    fn confirm(&self, name: &str, position: &str) -> Result<()> {
        self.query(ADVANCE, &[name, position])?;
        self.query(ADVANCE_RESTART, &[name]).map(drop)
    }

    fn unsubscribe(&self, name: &str) -> Result<bool> {
        let dropped = self.query("SELECT pg_drop_replication_slot(slot_name)::text FROM pg_replication_slots WHERE slot_name = $1 AND database = current_database()", &[name])?;
        for publication in self.texts("SELECT pubname::text FROM pg_publication WHERE pubname = $1", &[name])? {
            self.execute(&format!("DROP PUBLICATION {}", self.dialect.quote(&publication)))?;
        }
        Ok(!dropped.is_empty())
    }

    fn subscription_names(&self) -> Result<Vec<String>> {
        let sql = "SELECT slot_name::text FROM pg_replication_slots
            WHERE starts_with(slot_name, 'downflow_') AND database = current_database()
            UNION SELECT pubname::text FROM pg_publication WHERE starts_with(pubname, 'downflow_')";
        self.texts(sql, &[])
    }

    fn blocks_writes(&self, name: &str) -> Result<bool> {
        self.publication_blocks_writes(name)
    }

    fn subscriptions(&self) -> Result<Vec<(String, u64)>> {
        let sql =
            "SELECT slot_name::text, coalesce(pg_current_wal_lsn() - restart_lsn, 0)::int8 FROM pg_replication_slots
            WHERE starts_with(slot_name, 'downflow_') AND database = current_database() ORDER BY 1";
        let rows = self.query(sql, &[])?;
        rows.iter().map(|row| Ok((row.try_get(0)?, row.try_get::<_, i64>(1)?.unsigned_abs()))).collect()
    }
}

impl PostgresConnection {
    fn peek(&self, subscription: &Subscription, slot: SlotState, changes: Changes) -> Result<LogRead> {
        let mark = self.mark()?;
        let position = self.decode(subscription.name, &Decoded::all(subscription), &mark, &mark.end, changes)?;
        Ok(LogRead { position, lost: slot.lost, origin: slot.origin })
    }

    pub(super) fn mark(&self) -> Result<Mark> {
        self.execute(FLUSH)?;
        let end = self.texts("SELECT pg_current_wal_flush_lsn()::text", &[])?.concat();
        let now = self.query(SNAPSHOT, &[])?.pop().ok_or_else(codec::malformed)?;
        let short = |id: &str| id.parse::<u64>().map(|id| id as u32).map_err(|_| codec::malformed());
        let open = now.try_get::<_, Vec<&str>>(1)?.into_iter().map(short).try_collect()?;
        Ok(Mark { end, next: short(now.try_get(0)?)?, open })
    }

    /// Reports the slot's changes up to `end`, and leaves them there. Returns the position up to which every one of
    /// them was visible at `mark`.
    pub(super) fn decode(
        &self,
        name: &str,
        tables: &[Decoded],
        mark: &Mark,
        end: &str,
        changes: Changes,
    ) -> Result<String> {
        let slot = Sql::quoted(name);
        // Without streaming, the server writes each large transaction to disk and reads it back, whatever its tables.
        let sql = format!(
            "SELECT lsn::text, data FROM pg_logical_slot_peek_binary_changes({slot}, '{end}', NULL, 'proto_version', '2', 'streaming', 'on', 'publication_names', {slot})"
        );
        let mut decoder = Decoder::new(tables, changes);
        let mut visible_to = self.confirmed(name)?.unwrap_or_default();
        let mut is_pending = false;
        let columns = [Column::new("lsn", Type::TEXT), Column::new("data", Type::Bytes)];
        Connection::read(self, &sql, &columns, &mut |batch| {
            let cells = Cells::of(&batch)?;
            for (position, data) in (0..batch.num_rows()).map(|row| (cells[0].get(row), cells[1].get(row))) {
                if let Some(committed) = decoder.take(data.bytes()?)? {
                    is_pending |= !mark.shows(committed);
                    if !is_pending {
                        position.text()?.clone_into(&mut visible_to);
                    }
                }
            }
            Ok(())
        })?;
        Ok(if is_pending { visible_to } else { mark.end.clone() })
    }
}
