//! The binary log, read as a replica would read it. Nothing is created on the server.

use std::collections::HashSet;

use futures::TryStreamExt;
use itertools::Itertools;
use mysql_async::binlog::events::{Event, EventData};
use mysql_async::binlog::row::BinlogRow;
use mysql_async::binlog::value::BinlogValue;
use mysql_async::prelude::Queryable;
use mysql_async::{BinlogStream, BinlogStreamRequest, Row};

use super::{MysqlConnection, connect, statements};
use crate::error::{Error, Result};
use crate::plan::catalog::{Table, TableName};
use crate::store::Transactions;
use crate::store::changes::{Change, ChangeLog, Changes, LogRead, Subscription, not_set_up};
use crate::value::{Column, Owned, Type, text};

const FIRST_EVENT: u64 = 4;
/// MySQL logs a commit before it is visible, and gives no snapshot position. So commits this recent are read again.
const PENDING_MICROS: i64 = 60_000_000;
/// The event types of queries and of rows. If one cannot be read, any row may have changed.
const CHANGING_EVENTS: [u8; 8] = [2, 23, 24, 25, 30, 31, 32, 39];
/// The event type of MySQL's compressed transactions, which the driver unpacks.
const PAYLOAD_EVENT: u8 = 40;
/// The event types of MariaDB's compressed queries and rows, which the driver cannot read.
const COMPRESSED_EVENTS: std::ops::RangeInclusive<u8> = 165..=171;

/// A place in the log. `begun`, the time when the file was started, tells it from a later file of the same name.
#[derive(Clone)]
struct BinlogPosition {
    file: String,
    offset: u64,
    begun: u32,
}

impl BinlogPosition {
    fn parse(text: &str) -> Option<BinlogPosition> {
        let (begun, offset, file) = text.rsplitn(3, ':').collect_tuple()?;
        Some(BinlogPosition { file: file.into(), offset: offset.parse().ok()?, begun: begun.parse().ok()? })
    }
}

impl std::fmt::Display for BinlogPosition {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}:{}", self.file, self.offset, self.begun)
    }
}

fn cell<T: mysql_async::prelude::FromValue>(row: &Row, position: usize) -> Result<T> {
    let value = row.get_opt(position).and_then(Result::ok);
    value.ok_or_else(|| Error::internal("the server's answer about its binary log"))
}

impl MysqlConnection {
    fn needs_rights(&self, error: Error) -> Error {
        let grant = self.grant("REPLICATION SLAVE, REPLICATION CLIENT", "*.*");
        error.context("`delta: cdc`").hint(format!("its user needs: {grant};"))
    }

    fn log_status(&self) -> Result<Row> {
        const SYNTAX_ERROR: u16 = 1064;
        let answer = self.runtime.block_on(self.inner.borrow_mut().query("SHOW MASTER STATUS"));
        let status: Vec<Row> = match answer {
            // MySQL 8.4 has renamed the statement.
            Err(mysql_async::Error::Server(error)) if error.code == SYNTAX_ERROR => {
                self.query("SHOW BINARY LOG STATUS")
            }
            answer => answer.map_err(Into::into),
        }
        .map_err(|error| self.needs_rights(error))?;
        let row = status.into_iter().next();
        row.ok_or_else(|| not_set_up("`delta: cdc` needs log_bin = ON", "set it and restart the server"))
    }

    /// Whether the server may be a replica that does not log what it replays. Only MariaDB shows if it ever replayed.
    fn replays_without_logging(&self) -> Result<bool> {
        let listed: Vec<(String, String)> = self.query(
            "SHOW GLOBAL VARIABLES WHERE variable_name IN ('log_slave_updates', 'log_replica_updates', 'gtid_slave_pos')",
        )?;
        let is_off = listed.iter().any(|(_, value)| value == "OFF");
        let has_never_replayed = listed.iter().any(|(name, value)| name == "gtid_slave_pos" && value.is_empty());
        Ok(is_off && !has_never_replayed)
    }

    fn end_of_log(&self) -> Result<(String, u64)> {
        if !self.dialect.is_mariadb {
            return self.log_status().and_then(|status| Ok((cell(&status, 0)?, cell(&status, 1)?)));
        }
        self.run("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; START TRANSACTION WITH CONSISTENT SNAPSHOT")?;
        let status: Vec<Row> =
            self.query("SHOW STATUS WHERE variable_name IN ('binlog_snapshot_file', 'binlog_snapshot_position')")?;
        self.run("COMMIT")?;
        let [file, offset] = &status[..] else { return Err(Error::internal("no snapshot position")) };
        Ok((cell(file, 1)?, cell(offset, 1)?))
    }
}

impl ChangeLog for MysqlConnection {
    fn check(&self, tables: &[&Table], _read_only: bool) -> Result<Option<String>> {
        let settings: Vec<(bool, String, String)> =
            self.query("SELECT @@log_bin, @@global.binlog_format, @@global.binlog_row_image")?;
        for (is_on, format, image) in settings {
            let wrong = [
                (!is_on, "log_bin = ON"),
                (format != "ROW", "binlog_format = ROW"),
                (image != "FULL", "binlog_row_image = FULL"),
            ];
            if let Some((_, setting)) = wrong.iter().find(|(is_wrong, _)| *is_wrong) {
                return Err(not_set_up(format!("`delta: cdc` needs {setting} on the source"), "set it"));
            }
        }
        let status = self.log_status()?;
        if !(cell::<String>(&status, 2)? + &cell::<String>(&status, 3)?).is_empty() {
            return Ok(Some("binlog_do_db or binlog_ignore_db keeps changes out of the log".into()));
        }
        if self.replays_without_logging()? {
            let reason = "the server is a replica with log_slave_updates = OFF, so its log lacks what it replays";
            return Ok(Some(reason.into()));
        }
        tables.iter().find_map(|table| self.cascade_into(table).transpose()).transpose()
    }

    fn can_reach_a_snapshot(&self) -> bool {
        true
    }

    fn read(&self, subscription: &Subscription, changes: Changes) -> Result<LogRead> {
        let clock = self.clock()?;
        let end = self.end_of_log()?;
        let listed: Vec<Row> = self.query("SHOW BINARY LOGS").map_err(|error| self.needs_rights(error))?;
        let files: Vec<(String, u64)> =
            listed.iter().map(|row| Ok::<_, Error>((cell(row, 0)?, cell(row, 1)?))).try_collect()?;
        let is_listed = |at: &BinlogPosition| files.iter().any(|(file, size)| *file == at.file && *size >= at.offset);
        // The saved position may lie before the end of the last read. The log must still hold both.
        let last_end = subscription.origin.and_then(BinlogPosition::parse);
        let saved = subscription.since.and_then(BinlogPosition::parse).filter(is_listed);
        let saved = saved.filter(|_| last_end.iter().all(is_listed));
        let mut reader = BinlogReader {
            subscription,
            changes,
            files: files.into_iter().map(|(file, _)| file).collect(),
            end: end.clone(),
            pending_from: clock.utc - PENDING_MICROS,
            prepared: HashSet::new(),
        };
        let mut resumed = None;
        if let Some(saved) = saved {
            let known = [saved.clone()].into_iter().chain(last_end).collect_vec();
            resumed = self.runtime.block_on(reader.read(self, saved, &known))?;
        }
        let lost = resumed
            .is_none()
            .then(|| "the binary log has been purged or reset, or its server has restarted".to_owned());
        let fresh =
            BinlogPosition { file: end.0, offset: if self.dialect.is_mariadb { end.1 } else { FIRST_EVENT }, begun: 0 };
        let reached = resumed
            .map_or_else(|| self.runtime.block_on(reader.read(self, fresh, &[])), |reached| Ok(Some(reached)))?;
        let Reached { visible, end } = reached.ok_or_else(|| Error::run("the binary log could not be read"))?;
        Ok(LogRead { position: visible.to_string(), lost, origin: Some(end.to_string()) })
    }
}

struct Reached {
    /// Where the next read starts.
    visible: BinlogPosition,
    end: BinlogPosition,
}

struct BinlogReader<'a, 'b> {
    subscription: &'a Subscription<'a>,
    changes: Changes<'b>,
    files: Vec<String>,
    end: (String, u64),
    pending_from: i64,
    /// The open XA transactions whose rows this read has seen.
    prepared: HashSet<String>,
}

/// A compressed transaction that is being read. Its events have no positions of their own.
struct Payload {
    end: u64,
    has_events: bool,
}

impl BinlogReader<'_, '_> {
    fn is_at_end(&self, at: &BinlogPosition) -> bool {
        at.file == self.end.0 && at.offset >= self.end.1
    }

    /// Reads from `at` to the end. Returns `None` if a `known` position's file was replaced, or the server restarted.
    async fn read(
        &mut self,
        connection: &MysqlConnection,
        mut at: BinlogPosition,
        known: &[BinlogPosition],
    ) -> Result<Option<Reached>> {
        // Two replicas with one id would end each other's streams.
        let id = xxhash_rust::xxh3::xxh3_64(self.subscription.name.as_bytes()) as u32 | 1 << 30;
        let file = at.file.clone();
        let (mut replica, _) = connect::connect(&connection.settings, Some(&connection.address)).await?;
        // Otherwise MariaDB rewrites its events for old replicas, and fails at those of XA transactions.
        replica.query_drop("SET @mariadb_slave_capability = 4, net_write_timeout = 86400").await?;
        let request =
            BinlogStreamRequest::new(id).with_filename(file.as_bytes()).with_pos(at.offset).with_non_blocking();
        let mut stream =
            replica.get_binlog_stream(request).await.map_err(|error| connection.needs_rights(error.into()))?;
        let mut later_files = self.files.clone().into_iter().skip_while(|other| *other != file).skip(1);
        let mut has_begun = false;
        let mut pending = None;
        let mut payload = None::<Payload>;
        while !has_begun || !self.is_at_end(&at) {
            let event = stream.try_next().await?;
            if event.as_ref().is_some_and(|event| event.header().log_pos() == 0) {
                payload.iter_mut().for_each(|payload| payload.has_events = true);
            } else if let Some(Payload { end, has_events }) = payload.take() {
                // The driver says nothing if it cannot unpack a transaction.
                if !has_events {
                    (self.changes)(Change::Any)?;
                }
                at.offset = at.offset.max(end);
                if self.is_at_end(&at) {
                    break;
                }
            }
            let event = event.ok_or_else(|| Error::run("the binary log ended early"))?;
            if event.header().event_type_raw() == PAYLOAD_EVENT {
                payload = Some(Payload { end: event.header().log_pos().into(), has_events: false });
                continue;
            }
            let commit_time = match event.read_data() {
                Ok(Some(EventData::FormatDescriptionEvent(description))) => {
                    if std::mem::replace(&mut has_begun, true) {
                        // Only the first file after a restart has this time, and the server may have run unlogged.
                        if description.create_timestamp() != 0 {
                            return Ok(None);
                        }
                        at.file = later_files.next().ok_or_else(|| Error::run("the binary log ended early"))?;
                        at.offset = FIRST_EVENT;
                    }
                    at.begun = event.header().timestamp();
                    if known.iter().any(|known| known.file == at.file && known.begun != at.begun) {
                        return Ok(None);
                    }
                    None
                }
                Ok(Some(EventData::GtidEvent(start))) => Some(start.immediate_commit_timestamp()),
                Ok(Some(EventData::AnonymousGtidEvent(start))) => Some(start.0.immediate_commit_timestamp()),
                Err(_) if CHANGING_EVENTS.contains(&event.header().event_type_raw()) => {
                    (self.changes)(Change::Any).map(|()| None)?
                }
                data => self.take(&event, data.ok().flatten(), &stream).map(|()| None)?,
            };
            if commit_time.is_some_and(|time| time as i64 > self.pending_from) {
                pending.get_or_insert_with(|| at.clone());
            }
            at.offset = at.offset.max(event.header().log_pos().into());
        }
        Ok(Some(Reached { visible: pending.unwrap_or_else(|| at.clone()), end: at }))
    }

    fn take(&mut self, event: &Event, data: Option<EventData>, stream: &BinlogStream) -> Result<()> {
        let tables = &self.subscription.tables;
        match data {
            Some(EventData::RowsEvent(rows)) => {
                let Some(map) = stream.get_tme(rows.table_id()) else { return (self.changes)(Change::Any) };
                let is_it = |(_, table): &(usize, &&Table)| {
                    let TableName { schema, name } = &table.name;
                    name.eq_ignore_ascii_case(&map.table_name())
                        && schema.as_ref().is_some_and(|schema| schema.eq_ignore_ascii_case(&map.database_name()))
                };
                // Two tables may differ only in letter case, and a change then counts for both.
                for (position, table) in tables.iter().enumerate().filter(is_it) {
                    let key = self.subscription.key_of(table);
                    for images in rows.rows(map) {
                        let Some((before, after)) = images.ok().filter(|_| !key.is_empty()) else {
                            return (self.changes)(Change::Any);
                        };
                        for row in before.iter().chain(&after) {
                            (self.changes)(Change::of(position, key_of(row, table, &key)))?;
                        }
                    }
                }
                Ok(())
            }
            Some(EventData::QueryEvent(query)) => {
                let may_change = statements::may_change(&query.query(), tables, &mut self.prepared);
                if may_change { (self.changes)(Change::Any) } else { Ok(()) }
            }
            Some(EventData::IncidentEvent(_) | EventData::ExecuteLoadQueryEvent(_)) => (self.changes)(Change::Any),
            _ if COMPRESSED_EVENTS.contains(&event.header().event_type_raw()) => (self.changes)(Change::Any),
            _ => Ok(()),
        }
    }
}

/// Returns a logged row's key, or `None` if the log does not give its value for sure.
fn key_of(row: &BinlogRow, table: &Table, key: &[Column]) -> Option<Vec<Owned>> {
    let part = |column: &Column| {
        let BinlogValue::Value(value) = row.as_ref(table.column_for(&column.name)?)? else { return None };
        let declared = |word: &str| column.is(|native| native.declaration.contains(word));
        let native = column.native.as_ref()?;
        let widths = [("tinyint", 8), ("smallint", 16), ("mediumint", 24), ("bigint", 64), ("int", 32)];
        let written = match value {
            // The log does not say which integers are unsigned, and the driver drops a MEDIUMINT's sign.
            mysql_async::Value::Int(number) => {
                let (_, bits) = widths.iter().find(|(name, _)| native.declaration.starts_with(name))?;
                let unsigned = i128::from(*number).rem_euclid(1 << bits);
                let is_negative = !declared("unsigned") && unsigned >> (bits - 1) == 1;
                (if is_negative { unsigned - (1 << bits) } else { unsigned }).to_string()
            }
            mysql_async::Value::UInt(number) if column.ty.is_number() => number.to_string(),
            mysql_async::Value::Date(year, month, day, hour, minute, second, micros) => {
                format!("{year:04}-{month}-{day} {hour}:{minute}:{second}.{micros:06}")
            }
            mysql_async::Value::Bytes(bytes) if declared("varbinary") => format!("\\x{}", hex::encode(bytes)),
            mysql_async::Value::Bytes(bytes)
                if declared("decimal") || matches!(column.ty, Type::Text(Some(_)) | Type::Char(_)) =>
            {
                let is_utf8 = native.collation.as_ref().is_none_or(|name| {
                    name.starts_with("utf8") || bytes.is_ascii() && !name.starts_with("utf") && !name.starts_with("ucs")
                });
                String::from_utf8(bytes.clone()).ok().filter(|_| is_utf8)?
            }
            _ => return None,
        };
        Some(text::parse(&written, &column.ty).ok()?.into_owned())
    };
    key.iter().map(part).collect::<Option<_>>().filter(|_| row.len() == table.columns.len())
}
