//! Logical decoding, through a slot and pgoutput:
//! <https://www.postgresql.org/docs/current/protocol-logicalrep-message-formats.html>.

use itertools::Itertools;

use super::publication::SlotState;
use super::{PostgresConnection, codec};
use crate::error::{Cause, Error, Result};
use crate::plan::catalog::Table;
use crate::sql::{Dialect, Sql};
use crate::store::Connection;
use crate::store::changes::{ChangeLog, Changes, LogRead, Subscription, not_set_up};
use crate::value::batch::Cells;
use crate::value::{Column, Owned, Type, text};

/// Finds the transactions not yet visible. A commit is logged before it is visible, long before if a standby lags.
const SNAPSHOT: &str = "SELECT pg_snapshot_xmax(s)::text, ARRAY(SELECT pg_snapshot_xip(s)::text) FROM (SELECT pg_current_snapshot()) AS now(s)";

/// Flushes the log, since an asynchronous commit cannot be decoded until something does.
const FLUSH: &str = "SET LOCAL synchronous_commit = local;
    SELECT pg_logical_emit_message(true, 'downflow', '') WHERE pg_current_wal_flush_lsn() < pg_current_wal_insert_lsn()";

/// The flag of a column that is a part of its table's replica identity.
const IS_IN_IDENTITY: u8 = 1;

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
            // The server writes all that it decodes to a temporary file first, so this backlog could never be read.
            Err(error) if error.is_caused_by(Cause::NoRoom) => {
                let slot =
                    self.subscribe_again(subscription, "held more changes than the server had room to decode")?;
                self.peek(subscription, slot, changes)
            }
            read => read,
        }
    }

    fn confirm(&self, name: &str, position: &str) -> Result<()> {
        self.query("SELECT pg_replication_slot_advance(slot_name, $2::pg_lsn)::text FROM pg_replication_slots WHERE slot_name = $1 AND confirmed_flush_lsn < $2::pg_lsn", &[name, position]).map(drop)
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
    /// Decodes the slot's changes, and leaves them there.
    fn peek(&self, subscription: &Subscription, slot: SlotState, changes: Changes) -> Result<LogRead> {
        let SlotState { origin, lost } = slot;
        self.execute(FLUSH)?;
        let end = self.texts("SELECT pg_current_wal_flush_lsn()::text", &[])?.concat();
        let now = self.query(SNAPSHOT, &[])?.pop().ok_or_else(codec::malformed)?;
        let short = |id: &str| id.parse::<u64>().map(|id| id as u32).map_err(|_| codec::malformed());
        let next: u32 = short(now.try_get(0)?)?;
        let open: Vec<u32> = now.try_get::<_, Vec<&str>>(1)?.into_iter().map(short).try_collect()?;
        let name = Sql::quoted(subscription.name);
        let sql = format!(
            "SELECT lsn::text, data FROM pg_logical_slot_peek_binary_changes({name}, '{end}', NULL, 'proto_version', '1', 'publication_names', {name})"
        );
        let mut decoder = Decoder { key: subscription.key, positions: None, logs_old_key: false, changes };
        let confirmed = "SELECT confirmed_flush_lsn::text FROM pg_replication_slots WHERE slot_name = $1";
        let mut visible_to = self.texts(confirmed, &[subscription.name])?.concat();
        let mut is_pending = false;
        let columns = [Column::new("lsn", Type::TEXT), Column::new("data", Type::Bytes)];
        Connection::read(self, &sql, &columns, &mut |batch| {
            let cells = Cells::of(&batch)?;
            for (position, data) in (0..batch.num_rows()).map(|row| (cells[0].get(row), cells[1].get(row))) {
                match data.bytes()? {
                    [b'B', .., a, b, c, d] => {
                        let id = u32::from_be_bytes([*a, *b, *c, *d]);
                        is_pending |= open.contains(&id) || id.wrapping_sub(next) as i32 >= 0;
                    }
                    [b'C', ..] if !is_pending => position.text()?.clone_into(&mut visible_to),
                    message => decoder.decode(message).unwrap_or_else(|| Err(codec::malformed()))?,
                }
            }
            Ok(())
        })?;
        Ok(LogRead { position: if is_pending { visible_to } else { end }, lost, origin })
    }
}

struct Decoder<'a, 'b> {
    key: &'a [Column],
    /// The position of each key column in the table's logged rows, or `None` if one is missing.
    positions: Option<Vec<usize>>,
    /// Whether the table's replica identity holds the whole key. If not, an update or a delete hides the key it had.
    logs_old_key: bool,
    changes: Changes<'b>,
}

fn count(message: &mut &[u8]) -> Option<u16> {
    Some(u16::from_be_bytes(message.split_off(..2)?.try_into().ok()?))
}

fn name<'m>(message: &mut &'m [u8]) -> Option<&'m [u8]> {
    message.split_off(..message.iter().position(|byte| *byte == 0)? + 1)?.split_last().map(|(_, name)| name)
}

impl Decoder<'_, '_> {
    /// Reports the keys that one message changes. Returns `None` if the message is malformed.
    fn decode(&mut self, message: &[u8]) -> Option<Result<()>> {
        let kind = *message.first()?;
        let mut rest = message.get(5..)?;
        match kind {
            b'R' => {
                let _schema = name(&mut rest)?;
                let _table = name(&mut rest)?;
                let _identity = rest.split_off_first()?;
                let mut names = Vec::new();
                let mut identity = Vec::new();
                for _ in 0..count(&mut rest)? {
                    let flags = rest.split_off_first()?;
                    let name = name(&mut rest)?;
                    let _type = rest.split_off(..8)?;
                    names.push(name);
                    if flags & IS_IN_IDENTITY != 0 {
                        identity.push(name);
                    }
                }
                self.logs_old_key = self.key.iter().all(|column| identity.contains(&column.name.as_bytes()));
                let position = |column: &Column| names.iter().position(|name| *name == column.name.as_bytes());
                self.positions = self.key.iter().map(position).collect();
            }
            b'T' => return Some((self.changes)(None)),
            b'U' | b'D' if !self.logs_old_key => return Some((self.changes)(None)),
            // An update has the old row too, if its key has changed.
            b'I' | b'U' | b'D' => {
                while rest.split_off_first().is_some() {
                    let key = self.key_of(&mut rest)?;
                    if let Err(error) = (self.changes)(key) {
                        return Some(Err(error));
                    }
                }
            }
            _ => {}
        }
        Some(Ok(()))
    }

    /// Reads one row's key. The outer `None` means a malformed row, and the inner one a key that is not all there.
    fn key_of(&self, rest: &mut &[u8]) -> Option<Option<Vec<Owned>>> {
        let mut fields = Vec::new();
        for _ in 0..count(rest)? {
            fields.push(if *rest.split_off_first()? == b't' { codec::next_field(rest).ok()? } else { None });
        }
        let part = |(position, column): (&usize, &Column)| {
            Some(text::parse(std::str::from_utf8((*fields.get(*position)?)?).ok()?, &column.ty).ok()?.into_owned())
        };
        let positions = self.positions.as_ref().filter(|positions| !positions.is_empty());
        Some(positions.and_then(|positions| positions.iter().zip(self.key).map(part).collect()))
    }
}
