//! The publication and the slot behind one reader of the log.

use itertools::Itertools;

use super::{PostgresConnection, codec};
use crate::error::{Error, Result};
use crate::plan::catalog::Table;
use crate::sql::Dialect;
use crate::store::Connection;
use crate::store::changes::{ChangeLog, Subscription, not_set_up};

/// The server refuses to update or delete in a published table `c` that has no usable replica identity.
const LACKS_IDENTITY: &str = "(c.relreplident <> 'f' AND NOT EXISTS (
    SELECT FROM pg_index i WHERE i.indrelid = c.oid AND i.indimmediate AND i.indisvalid
        AND (c.relreplident = 'd' AND i.indisprimary OR c.relreplident = 'i' AND i.indisreplident)))";

/// Virtual columns cannot be published. If a published table has one, the server refuses updates and deletes once
/// the replica identity is set to FULL, and refuses to give that column a new expression.
const HAS_VIRTUAL_COLUMN: &str =
    "EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attgenerated = 'v' AND NOT attisdropped)";

const IDENTITY_OMITS_KEY: &str = "EXISTS (
    SELECT FROM pg_index i JOIN pg_index k ON k.indrelid = i.indrelid AND k.indisprimary
    WHERE i.indrelid = c.oid AND i.indisreplident AND NOT i.indkey::int2[] @> k.indkey::int2[])";

/// Identifies the server, its timeline and the publication's catalog rows, which any ALTER PUBLICATION replaces.
const ORIGIN: &str = "SELECT concat_ws(' ', (SELECT system_identifier FROM pg_control_system()),
        left(pg_walfile_name(pg_current_wal_lsn()), 8), p.oid, p.xmin,
        (SELECT string_agg(concat(r.oid, ':', r.xmin), ' ' ORDER BY r.oid) FROM pg_publication_rel r WHERE r.prpubid = p.oid))
    FROM pg_publication p WHERE p.pubname = $1";

pub struct SlotState {
    pub origin: Option<String>,
    /// The reason why the slot cannot continue from the saved position, if it cannot.
    pub lost: Option<String>,
}

impl PostgresConnection {
    /// Returns why the table's changes cannot be read from the log. Fails for a table that has no replica identity.
    pub(super) fn why_unpublishable(&self, table: &Table) -> Result<Option<String>> {
        let sql = format!(
            "SELECT {LACKS_IDENTITY}, {HAS_VIRTUAL_COLUMN}, {IDENTITY_OMITS_KEY}, c.relpersistence <> 'p'
            FROM pg_class c WHERE c.oid = $1::regclass"
        );
        let facts = self.query(&sql, &[&self.dialect.table(table)])?.pop().ok_or_else(codec::malformed)?;
        let name = &table.name;
        if facts.try_get(0)? {
            let message =
                format!("`delta: cdc` needs a primary key that is not deferrable, or a REPLICA IDENTITY, on {name}");
            return Err(not_set_up(message, "add one"));
        }
        Ok(if facts.try_get(1)? {
            Some(format!("{name} has a virtual column, so publishing it could stop its updates"))
        } else if facts.try_get(2)? {
            Some(format!("the replica identity of {name} leaves out its primary key, so the log hides a changed key"))
        } else if facts.try_get(3)? {
            Some(format!("{name} is unlogged"))
        } else if !table.shows.is_empty() {
            Some(format!(
                "rows can enter and leave {name} with a partition or a child table, which the log does not show"
            ))
        } else {
            None
        })
    }

    pub(super) fn publication_blocks_writes(&self, name: &str) -> Result<bool> {
        let sql = format!(
            "SELECT FROM pg_publication p JOIN pg_publication_rel r ON r.prpubid = p.oid JOIN pg_class c ON c.oid = r.prrelid
            WHERE p.pubname = $1 AND ({LACKS_IDENTITY} OR {HAS_VIRTUAL_COLUMN})"
        );
        Ok(!self.query(&sql, &[name])?.is_empty())
    }

    /// Returns the position from which the slot gives changes, unless the slot is missing or lost.
    pub(super) fn confirmed(&self, name: &str) -> Result<Option<String>> {
        let slot = "SELECT confirmed_flush_lsn::text FROM pg_replication_slots
            WHERE slot_name = $1 AND database = current_database() AND wal_status IS DISTINCT FROM 'lost'
                AND confirmed_flush_lsn IS NOT NULL";
        Ok(self.texts(slot, &[name])?.pop())
    }

    /// Checks that the publication and the slot are as the last load left them, and otherwise creates them anew.
    pub(super) fn subscribe(&self, subscription: &Subscription) -> Result<SlotState> {
        let name = subscription.name;
        let origin = self.texts(ORIGIN, &[name])?.pop();
        // A slot that is behind the saved position may have come back with a backup, or from a crash.
        let confirmed = self.confirmed(name)?;
        let why = if confirmed.is_none() {
            "was lost"
        } else if confirmed.as_deref() != subscription.since {
            "is not where the last load left it"
        } else if origin.is_none()
            || origin.as_deref() != subscription.origin
            || self.published(name)? != self.wanted(&subscription.tables)
        {
            "has another publication or server than at the last load"
        } else {
            return Ok(SlotState { origin, lost: None });
        };
        self.subscribe_again(name, &subscription.tables, why)
    }

    fn wanted(&self, tables: &[&Table]) -> Vec<String> {
        tables.iter().map(|table| self.dialect.table(table)).sorted().dedup().collect()
    }

    /// Starts the slot anew. `why` completes "the replication slot".
    pub(super) fn subscribe_again(&self, name: &str, tables: &[&Table], why: &str) -> Result<SlotState> {
        let lost = Some(format!("the replication slot {name} {why}, and had to be made again"));
        let origin = self.subscribe_anew(name, &self.wanted(tables)).map_err(|error| {
            error.context("`delta: cdc`").hint(
                "its user needs REPLICATION, CREATE on the database and to own the tables, and max_replication_slots must leave room",
            )
        })?;
        Ok(SlotState { origin, lost })
    }

    fn published(&self, name: &str) -> Result<Vec<String>> {
        let sql = "SELECT schemaname::text, tablename::text FROM pg_publication_tables WHERE pubname = $1";
        let qualified = |row: &tokio_postgres::Row| {
            Ok::<_, Error>(format!("{}.{}", self.dialect.quote(row.try_get(0)?), self.dialect.quote(row.try_get(1)?)))
        };
        let tables: Vec<String> = self.query(sql, &[name])?.iter().map(qualified).try_collect()?;
        Ok(tables.into_iter().sorted().collect())
    }

    /// Recreates publication and slot, and returns the origin. The publication must predate every decoded change.
    fn subscribe_anew(&self, name: &str, tables: &[String]) -> Result<Option<String>> {
        // A slot's name is taken on the whole server, and the datastore may have named another database there before.
        let drop_slot =
            "SELECT pg_drop_replication_slot(slot_name)::text FROM pg_replication_slots WHERE slot_name = $1";
        self.query(drop_slot, &[name])?;
        self.unsubscribe(name)?;
        // From release 18 on, updates fail while a generated column of the replica identity is not published.
        let can_publish_generated = "SELECT WHERE current_setting('server_version_num')::int >= 180000";
        let options = match self.query(can_publish_generated, &[])?.is_empty() {
            true => "",
            false => " WITH (publish_generated_columns = stored)",
        };
        let publication = self.dialect.quote(name);
        self.execute(&format!("CREATE PUBLICATION {publication} FOR TABLE {}{options}", tables.join(", ")))?;
        let origin = self.texts(ORIGIN, &[name])?.pop();
        if let Err(error) = self.query("SELECT pg_create_logical_replication_slot($1, 'pgoutput')::text", &[name]) {
            _ = self.unsubscribe(name);
            return Err(error);
        }
        Ok(origin)
    }
}
