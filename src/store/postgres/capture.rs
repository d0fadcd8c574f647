//! The triggers that `capture` installs, and what the catalog tells of them later.

use super::{PostgresConnection, codec};
use crate::error::Result;
use crate::plan::catalog::{Table, TableName};
use crate::sql::dialect::postgres::IDENTITY;
use crate::sql::{Dialect, Sql};
use crate::store::changes::{Capture, Coverage, LogCatalog, is_same_definition};

/// One row for the table and each of its partitions or children. The triggers' types are bit masks: 29 is after each
/// row's insert, update and delete, and 32 is after a truncate. A trigger that is only enabled ('O') does not fire
/// under `session_replication_role = replica`, which a subscription uses and a role or database may be set to.
const TREE: &str = "WITH RECURSIVE tree(oid) AS (
        SELECT $1::regclass::oid UNION SELECT inhrelid FROM pg_inherits JOIN tree ON inhparent = tree.oid
    )
    SELECT c.oid::regclass::text, c.oid = $1::regclass, c.relispartition, c.relkind::text, c.relpersistence = 'u',
        t.count, t.logs_rows, t.logs_truncates, t.fires_always,
        EXISTS (SELECT FROM pg_subscription_rel WHERE srrelid = c.oid) OR EXISTS (
            SELECT FROM pg_db_role_setting s LEFT JOIN pg_database d ON d.oid = s.setdatabase
            WHERE 'session_replication_role=replica' ILIKE ANY (s.setconfig)
                AND coalesce(d.datname = current_database(), true)
        ) OR current_setting('session_replication_role') = 'replica',
        concat_ws(' ', c.oid, c.relfilenode, t.version, p.xmin), p.prosrc
    FROM tree JOIN pg_class c USING (oid) LEFT JOIN pg_proc p ON p.oid = to_regprocedure($2),
    LATERAL (
        SELECT count(*), coalesce(bool_and(tgenabled = 'A'), false) AS fires_always,
            coalesce(bool_or(tgtype = 29 AND tgenabled IN ('O', 'A') AND tgqual IS NULL AND tgattr = ''), false) AS logs_rows,
            coalesce(bool_or(tgtype = 32 AND tgenabled IN ('O', 'A') AND tgqual IS NULL), false) AS logs_truncates,
            string_agg(concat(oid, ':', xmin), ' ' ORDER BY oid) AS version
        FROM pg_trigger WHERE tgrelid = c.oid AND tgfoid = p.oid
    ) AS t
    ORDER BY c.oid <> $1::regclass, c.oid";

/// A row of [`TREE`].
struct Member {
    name: String,
    is_root: bool,
    is_partition: bool,
    is_foreign: bool,
    is_unlogged: bool,
    has_triggers: bool,
    logs_rows: bool,
    logs_truncates: bool,
    fires_always: bool,
    is_replicated_into: bool,
    version: String,
    body: Option<String>,
}

impl Member {
    fn of(row: &tokio_postgres::Row) -> Result<Member> {
        Ok(Member {
            name: row.try_get(0)?,
            is_root: row.try_get(1)?,
            is_partition: row.try_get(2)?,
            is_foreign: row.try_get::<_, &str>(3)? == "f",
            is_unlogged: row.try_get(4)?,
            has_triggers: row.try_get::<_, i64>(5)? > 0,
            logs_rows: row.try_get(6)?,
            logs_truncates: row.try_get(7)?,
            fires_always: row.try_get(8)?,
            is_replicated_into: row.try_get(9)?,
            version: row.try_get(10)?,
            body: row.try_get(11)?,
        })
    }

    fn blind_spot(&self) -> Option<String> {
        let what = match self {
            _ if !self.is_root && !self.is_partition => "is a child table, whose changes fire no trigger of its parent",
            _ if self.is_foreign => "is a foreign table, which can change without its triggers",
            _ if self.is_unlogged => "is unlogged, so a crash empties it without its triggers",
            _ if self.is_replicated_into && self.logs_rows && !self.fires_always => {
                "is written as a replica, which skips its triggers (`downflow capture --install` renews them)"
            }
            _ => return None,
        };
        Some(format!("{} {what}", self.name))
    }
}

fn function(capture: &Capture) -> String {
    let name = TableName { name: capture.trigger("logger"), ..capture.log.name.clone() };
    format!("{}()", capture.dialect.qualified(&name))
}

fn body(capture: &Capture) -> String {
    let log = capture.dialect.table(capture.log);
    let moved = capture.insert_if_moved(&log, "CAST({0} AS text) COLLATE \"C\" = CAST({1} AS text)");
    let lines = [
        format!("IF TG_OP = 'TRUNCATE' THEN INSERT INTO {log} DEFAULT VALUES; END IF;"),
        format!("IF TG_OP = 'DELETE' THEN {}; END IF;", capture.insert(&log, "OLD")),
        format!("IF TG_OP = 'UPDATE' THEN {moved}; END IF;"),
        format!("IF TG_OP IN ('INSERT', 'UPDATE') THEN {}; END IF;", capture.insert(&log, "NEW")),
    ];
    format!("\nBEGIN\n  {}\n  RETURN NULL;\nEND", lines.join("\n  "))
}

/// The function runs with its owner's rights, so that those who change the table need none on the log.
pub fn statements(capture: &Capture) -> Vec<String> {
    let table = capture.dialect.table(capture.table);
    let function = function(capture);
    let mut statements = vec![
        capture.create_log(&format!("bigint{IDENTITY} PRIMARY KEY"), "timestamptz DEFAULT clock_timestamp()"),
        format!(
            "CREATE OR REPLACE FUNCTION {function} RETURNS trigger\nLANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS {}",
            Sql::quoted(&body(capture))
        ),
    ];
    for (name, events, each) in [("rows", "INSERT OR UPDATE OR DELETE", "ROW"), ("truncate", "TRUNCATE", "STATEMENT")] {
        let name = capture.dialect.quote(&capture.trigger(name));
        statements.push(format!(
            "CREATE OR REPLACE TRIGGER {name} AFTER {events} ON {table}\nFOR EACH {each} EXECUTE FUNCTION {function}"
        ));
        statements.push(format!("ALTER TABLE {table} ENABLE ALWAYS TRIGGER {name}"));
    }
    statements
}

impl LogCatalog for PostgresConnection {
    fn server_start(&self) -> Result<String> {
        Ok(self.era.clone())
    }

    fn last_number(&self, log: &Table, column: &str) -> Result<Option<i64>> {
        let sql = "SELECT coalesce(pg_sequence_last_value(s::regclass), 0) FROM pg_get_serial_sequence($1, $2) AS s
            WHERE has_sequence_privilege(s, 'SELECT, USAGE')";
        let rows = self.query(sql, &[&self.dialect.table(log), column])?;
        Ok(rows.first().map(|row| row.try_get(0)).transpose()?)
    }

    fn is_numbered_as_by_capture(&self, log: &Table) -> Result<bool> {
        let sql = "SELECT FROM pg_attribute WHERE attrelid = $1::regclass AND attnum = 1 AND attidentity = 'a'";
        Ok(!self.query(sql, &[&self.dialect.table(log)])?.is_empty())
    }

    /// A partition that is truncated, attached or detached by itself fires no trigger, but changes the version.
    fn coverage(&self, capture: &Capture) -> Result<Coverage> {
        let rows = self.query(TREE, &[&self.dialect.table(capture.table), &function(capture)])?;
        let tree = rows.iter().map(Member::of).collect::<Result<Vec<_>>>()?;
        let root = tree.first().ok_or_else(codec::malformed)?;
        if !root.has_triggers {
            return Ok(Coverage::NoTriggers);
        }
        if let Some(reason) = tree.iter().find_map(Member::blind_spot) {
            return Ok(Coverage::Partial(reason));
        }
        let is_current = root.body.as_ref().is_some_and(|stored| is_same_definition(stored, &body(capture)));
        if !is_current || !root.logs_truncates || !tree.iter().all(|member| member.logs_rows) {
            return Ok(capture.altered());
        }
        Ok(Coverage::Whole { version: itertools::join(tree.iter().map(|member| &member.version), ", ") })
    }
}
