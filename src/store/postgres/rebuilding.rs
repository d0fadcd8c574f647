//! Whether a table can be dropped and created again with nothing lost but its rows.

use std::sync::atomic::Ordering::Relaxed;

use tokio_postgres::error::SqlState;

use super::{PostgresConnection, snapshot};
use crate::error::Result;
use crate::plan::catalog::Table;
use crate::sql::Dialect;
use crate::store::capabilities::Recreate;
use crate::store::{Access, Connection};

/// Gives a row if the table is just what CREATE TABLE and ADD PRIMARY KEY would make it now, and nothing refers to it.
///
/// GRANT takes no lock, so one that this transaction's snapshot misses shows only in a recent `xmax`; an older
/// one was rolled back. Whoever decodes the log would not be told that the old rows are gone. From release 18 on, the
/// NOT NULL of a key's column is a constraint of its own.
const IS_SAFE_TO_RECREATE: &str = "SELECT FROM pg_class c
    LEFT JOIN pg_constraint k ON k.conrelid = c.oid AND k.contype = 'p'
    LEFT JOIN pg_index i ON i.indexrelid = k.conindid,
    LATERAL (SELECT coalesce(c.relacl, acldefault('r', c.relowner)), coalesce(
            (SELECT defaclacl FROM pg_default_acl WHERE (defaclrole, defaclnamespace, defaclobjtype) = (c.relowner, 0, 'r')),
            acldefault('r', c.relowner))
        || (SELECT defaclacl FROM pg_default_acl WHERE (defaclrole, defaclnamespace, defaclobjtype) = (c.relowner, c.relnamespace, 'r'))
    ) AS rights(present, fresh),
    age(pg_snapshot_xmin(pg_current_snapshot())::xid) AS recent
    WHERE c.oid = $1::regclass AND age(c.xmax) > recent AND c.relkind = 'r' AND c.relpersistence = 'p' AND c.relreplident = 'd'
        AND NOT (c.relrowsecurity OR c.relforcerowsecurity)
        AND pg_get_userbyid(c.relowner) = current_user AND has_schema_privilege(c.relnamespace, 'CREATE')
        AND present @> fresh AND present <@ fresh
        AND current_setting('default_tablespace') = '' AND current_setting('default_table_access_method') = 'heap'
        AND (k.oid IS NULL OR k.conname = c.relname || '_pkey' AND NOT k.condeferrable AND NOT i.indisclustered AND i.indnatts = i.indnkeyatts)
        AND NOT EXISTS (SELECT FROM pg_class
            WHERE oid IN (c.oid, c.reltoastrelid, k.conindid) AND (reloptions IS NOT NULL OR reltablespace <> 0))
        AND NOT EXISTS (SELECT FROM pg_attribute a LEFT JOIN pg_type t ON t.oid = a.atttypid
            WHERE a.attrelid = c.oid AND a.attnum > 0 AND (a.attisdropped OR age(a.xmax) <= recent OR a.attacl IS NOT NULL
                OR a.attoptions IS NOT NULL OR a.attstattarget >= 0 OR a.attstorage <> t.typstorage OR a.attcompression <> ''
                OR a.attcollation NOT IN (0, 100) OR a.attnotnull AND array_position(k.conkey, a.attnum) IS NULL))
        AND NOT EXISTS (SELECT FROM pg_depend
            WHERE classid = 'pg_class'::regclass AND objid = c.oid AND refclassid <> 'pg_namespace'::regclass)
        AND NOT EXISTS (SELECT FROM pg_depend
            WHERE refclassid = 'pg_class'::regclass AND refobjid = c.oid AND (classid, objid) NOT IN (
                ('pg_type'::regclass, c.reltype), ('pg_class'::regclass, c.reltoastrelid), ('pg_constraint'::regclass, coalesce(k.oid, 0)))
                AND (classid, objid) NOT IN (SELECT 'pg_constraint'::regclass, n.oid FROM pg_constraint n
                    WHERE n.conrelid = c.oid AND n.contype = 'n' AND n.conkey <@ k.conkey AND n.conname LIKE '%\\_not\\_null%'
                        AND obj_description(n.oid, 'pg_constraint') IS NULL))
        AND NOT EXISTS (SELECT FROM pg_description WHERE objoid IN (c.oid, c.reltype, k.oid, k.conindid))
        AND NOT EXISTS (SELECT FROM pg_seclabel WHERE objoid = c.oid)
        AND NOT EXISTS (SELECT FROM pg_subscription_rel WHERE srrelid = c.oid)
        AND NOT EXISTS (SELECT FROM pg_publication_tables WHERE tablename = c.relname)
        AND NOT EXISTS (SELECT FROM pg_replication_slots WHERE database = current_database())
        AND NOT EXISTS (SELECT FROM pg_event_trigger WHERE evtenabled <> 'D')";

impl Recreate for PostgresConnection {
    fn is_safe_to_recreate(&self, table: &Table) -> Result<bool> {
        Ok(!self.query(IS_SAFE_TO_RECREATE, &[&self.dialect.table(table)])?.is_empty())
    }

    fn begin_recreating(&self, access: Access, tables: &[&Table], recreated: &[&Table]) -> Result<()> {
        self.in_transaction.store(true, Relaxed);
        snapshot::begin(self, access, tables, recreated)
    }

    /// A view newer than the snapshot, or a use of the table's row type, shows only when the DROP is tried.
    fn drop_if_safe_to_recreate(&self, table: &Table) -> Result<bool> {
        let name = self.dialect.table(table);
        self.lock_in_turns(&table.name)?;
        if !self.is_safe_to_recreate(table)? {
            return Ok(false);
        }
        let drop = format!("SAVEPOINT dropping; DROP TABLE {name}; RELEASE dropping");
        match self.runtime.block_on(self.client.batch_execute(&drop)) {
            Err(error) if error.code() == Some(&SqlState::DEPENDENT_OBJECTS_STILL_EXIST) => {
                self.execute("ROLLBACK TO dropping; RELEASE dropping").map(|_| false)
            }
            dropped => Ok(dropped.map(|()| true)?),
        }
    }
}
