//! One slot and one publication for many tables, each of which has read the log up to a position of its own.

use std::collections::HashMap;

use itertools::Itertools;
use tokio_postgres::types::PgLsn;

use super::pgoutput::Decoded;
use super::{PostgresConnection, codec};
use crate::error::{Cause, Error, Result};
use crate::plan::catalog::Table;
use crate::sql::Dialect;
use crate::store::changes::{Changes, LogRead, SharedReader, SharedSubscriptions};
use crate::store::{Access, Connection, Transactions};

/// Lists the published tables. The origin changes with the server, its timeline, and any edit to the table's publishing.
const PUBLISHED: &str = "SELECT r.prrelid::text, r.prrelid::regclass::text,
        concat_ws(' ', (SELECT system_identifier FROM pg_control_system()),
            left(pg_walfile_name(pg_current_wal_lsn()), 8), p.oid, p.xmin, r.oid, r.xmin)
    FROM pg_publication p JOIN pg_publication_rel r ON r.prpubid = p.oid WHERE p.pubname = $1";

/// Parts an origin from the server's era.
const ERA: &str = " / ";

/// A published table's name in SQL, and its origin.
struct Published {
    name: String,
    origin: String,
}

pub fn lsn(text: &str) -> Option<u64> {
    text.parse::<PgLsn>().ok().map(u64::from)
}

impl PostgresConnection {
    /// Returns the published tables by their identity.
    fn shared_tables(&self, name: &str) -> Result<HashMap<String, Published>> {
        let entry = |row: &tokio_postgres::Row| {
            Ok((row.try_get(0)?, Published { name: row.try_get(1)?, origin: row.try_get(2)? }))
        };
        self.query(PUBLISHED, &[name])?.iter().map(entry).collect()
    }

    /// Makes the publication hold just these tables, and leaves the slot where it is.
    fn publish_only(&self, name: &str, tables: &[&Table]) -> Result<()> {
        let publication = self.dialect.quote(name);
        let mut published = self.shared_tables(name)?;
        let missing = tables.iter().filter(|table| published.remove(&table.identity).is_none()).collect_vec();
        for Published { name, .. } in published.values() {
            self.execute(&format!("ALTER PUBLICATION {publication} DROP TABLE {name}"))?;
        }
        for table in missing {
            // What an open transaction had written before the table was added would never be published.
            self.begin(Access::Load, &[])?;
            let added = self.lock_in_mode(&table.name, "SHARE").and_then(|()| {
                self.execute(&format!("ALTER PUBLICATION {publication} ADD TABLE {}", self.dialect.table(table)))
            });
            added.inspect_err(|_| _ = self.execute("ROLLBACK"))?;
            self.commit()?;
        }
        Ok(())
    }

    /// Reads from the slot as it is. If it has just been made, `renewed` says why.
    fn decode_shared(
        &self,
        name: &str,
        readers: &[SharedReader],
        renewed: Option<String>,
        changes: Changes,
    ) -> Result<Vec<LogRead>> {
        let published = self.shared_tables(name)?;
        let confirmed = self.confirmed(name)?.as_deref().and_then(lsn).ok_or_else(codec::malformed)?;
        let mark = self.mark()?;
        let origin_of = |reader: &SharedReader| published.get(&reader.table.identity).map_or("", |table| &table.origin);
        let start_of = |reader: &SharedReader| {
            let since = reader.since.as_deref().and_then(lsn);
            let (origin, era) = reader.origin.as_deref().and_then(|origin| origin.split_once(ERA)).unwrap_or_default();
            let why = match since {
                _ if let Some(renewed) = &renewed => return Err(renewed.clone()),
                _ if origin.is_empty() || origin != origin_of(reader) => "has another publication or server",
                // The slot is behind while another table fails. After a restart, it may have come back with a backup.
                Some(since) if since == confirmed || since > confirmed && era == self.era => return Ok(since),
                _ => "is not where the table's last load left it",
            };
            Err(format!("the replication slot {name} {why}"))
        };
        let starts = readers.iter().map(start_of).collect_vec();
        let decoded = readers.iter().zip(&starts).map(|(reader, start)| Decoded {
            table: &reader.table,
            names_keys: true,
            since: *start.as_ref().unwrap_or(&u64::MAX),
        });
        let position = self.decode(name, &decoded.collect_vec(), &mark, &mark.end, changes)?;
        let read = |(reader, start): (&SharedReader, Result<u64, String>)| LogRead {
            position: position.clone(),
            lost: start.err(),
            origin: Some(format!("{}{ERA}{}", origin_of(reader), self.era)),
        };
        Ok(readers.iter().zip(starts).map(read).collect())
    }
}

impl SharedSubscriptions for PostgresConnection {
    fn read_shared(&self, name: &str, readers: &[SharedReader], changes: Changes) -> Result<Vec<LogRead>> {
        let tables = readers.iter().map(|reader| &reader.table).collect_vec();
        let mut renewed = None;
        if self.confirmed(name)?.is_some() && !self.shared_tables(name)?.is_empty() {
            self.publish_only(name, &tables).map_err(|error: Error| error.context("`delta: cdc`"))?;
        } else {
            renewed = self.subscribe_again(name, &tables, "was lost")?.lost;
        }
        match self.decode_shared(name, readers, renewed, changes) {
            Err(error) if error.is_caused_by(Cause::NoRoom) => {
                let renewed = self.subscribe_again(name, &tables, super::decoding::TOO_MANY_CHANGES)?.lost;
                self.decode_shared(name, readers, renewed, changes)
            }
            reads => reads,
        }
    }

    fn lowest_needed(&self, name: &str, positions: &[&str]) -> Result<Option<String>> {
        let confirmed = self.confirmed(name)?.as_deref().and_then(lsn);
        let needed = positions.iter().filter(|position| lsn(position) >= confirmed);
        Ok(needed.min_by_key(|position| lsn(position)).map(|position| position.to_string()))
    }
}
