//! A transaction that sees each table as it was at one moment.
//!
//! TRUNCATE and a rewriting ALTER ignore snapshots: to an older one, the table looks empty. So tables are locked before
//! the snapshot is taken. Those that cannot be, or that only a function or native SQL names, are checked afterwards.

use itertools::Itertools;
use tokio_postgres::error::SqlState;

use super::PostgresConnection;
use crate::error::Result;
use crate::plan::catalog::{Table, TableKind};
use crate::sql::Dialect;
use crate::store::{Access, Connection};

/// Finds the tables changed since the snapshot: `pg_class` is read in it, while the functions tell how things are now.
pub const OUTSIDE_SNAPSHOT: &str = "SELECT now.identity
    FROM (SELECT DISTINCT relation FROM pg_locks WHERE pid = pg_backend_pid() AND relation >= 16384) AS used
    CROSS JOIN LATERAL pg_identify_object('pg_class'::regclass, relation, 0) AS now
    LEFT JOIN pg_class c ON c.oid = relation
    WHERE now.type IN ('table', 'materialized view') AND now.identity IS NOT NULL
        AND (quote_ident(c.relname), quote_ident((SELECT nspname FROM pg_namespace WHERE oid = c.relnamespace)),
                nullif(c.relfilenode, 0), c.relispartition)
            IS DISTINCT FROM (now.name, now.schema, pg_relation_filenode(relation),
                coalesce(pg_partition_root(relation)::oid <> relation, false))";

/// The tables in `rebuilt` are also kept from getting an index or a trigger that the snapshot would not show.
pub fn begin(connection: &PostgresConnection, access: Access, tables: &[&Table], rebuilt: &[&Table]) -> Result<()> {
    let name = |table: &&Table| connection.dialect.table(table);
    let begin = format!(
        "BEGIN ISOLATION LEVEL REPEATABLE READ{}{}",
        if access > Access::Read { "" } else { " READ ONLY" },
        rebuilt.iter().map(|table| format!("; LOCK {} IN SHARE UPDATE EXCLUSIVE MODE", name(table))).join("")
    );
    // A lock on a view or a partitioned table takes in the tables that it shows.
    let is_lockable = |table: &&&Table| table.kind == TableKind::Stored || !table.shows.is_empty();
    let lockable = tables.iter().filter(is_lockable).map(name).unique().join(", ");
    if lockable.is_empty() {
        return connection.execute(&format!("{begin}; SELECT 1")).map(drop);
    }
    let locking = format!("{begin}; LOCK {lockable} IN ACCESS SHARE MODE; SELECT 1");
    // A user who may read only some columns may not lock the table. A table that is gone is reported by the caller.
    let cannot_lock = [SqlState::INSUFFICIENT_PRIVILEGE, SqlState::WRONG_OBJECT_TYPE, SqlState::UNDEFINED_TABLE];
    match connection.runtime.block_on(connection.client.batch_execute(&locking)) {
        Err(error) if error.code().is_some_and(|code| cannot_lock.contains(code)) => {
            connection.execute(&format!("ROLLBACK; {begin}; SELECT 1")).map(drop)
        }
        locked => Ok(locked?),
    }
}
