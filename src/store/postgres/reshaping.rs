//! Altering a table that people read.

use std::time::{Duration, Instant};

use itertools::Itertools;
use tokio_postgres::error::SqlState;

use super::PostgresConnection;
use crate::error::Result;
use crate::plan::catalog::{Table, TableName};
use crate::sql::{Dialect, statement};
use crate::store::turns::{self, TURN};
use crate::store::{BlockingView, Connection, Reshaping, TableKeys};
use crate::value::Column;

const HOLDERS: &str =
    "SELECT DISTINCT concat('process ', l.pid, ' of ' || a.usename, ' (' || nullif(a.application_name, '') || ')')
    FROM pg_locks l LEFT JOIN pg_stat_activity a ON a.pid = l.pid
    WHERE l.relation = to_regclass($1) AND l.granted AND l.pid IS DISTINCT FROM pg_backend_pid()
        AND l.database = (SELECT oid FROM pg_database WHERE datname = current_database())";

const VIEWS: &str = "WITH RECURSIVE above(oid, depth) AS (
        SELECT r.ev_class, 1 FROM pg_depend d
        JOIN pg_rewrite r ON r.oid = d.objid AND d.classid = 'pg_rewrite'::regclass AND r.ev_class <> d.refobjid
        LEFT JOIN pg_attribute a ON (a.attrelid, a.attnum) = (d.refobjid, d.refobjsubid)
        WHERE d.refobjid = to_regclass($1) AND $2 IN ('', a.attname::text)
        UNION
        SELECT r.ev_class, depth + 1 FROM above JOIN pg_depend d ON d.refobjid = above.oid AND depth < 100
        JOIN pg_rewrite r ON r.oid = d.objid AND d.classid = 'pg_rewrite'::regclass AND r.ev_class <> above.oid
    )
    SELECT format('%I.%I', nspname, relname), relkind = 'm', nspname::text, relname::text, pg_get_viewdef(c.oid),
        coalesce(' WITH (' || array_to_string(reloptions, ', ') || ')', '')
    FROM above JOIN pg_class c ON c.oid = above.oid JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE relkind IN ('v', 'm') GROUP BY 1, 2, 3, 4, 5, 6 ORDER BY max(depth) DESC, 1";

const VIEW_ATTACHMENTS: &str = "SELECT format('GRANT %s ON %s TO %s%s', privilege_type, $1::text,
        CASE grantee WHEN 0 THEN 'PUBLIC' ELSE quote_ident(pg_get_userbyid(grantee)) END,
        CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END)
    FROM pg_class, aclexplode(relacl) WHERE oid = to_regclass($1) AND pg_get_userbyid(grantee) <> current_user
    UNION ALL
    SELECT format('COMMENT ON VIEW %s IS %L', $1, description) FROM pg_description
    WHERE (classoid, objoid, objsubid) = ('pg_class'::regclass, to_regclass($1), 0)";

const KEYS: &str = "SELECT conname::text, contype = 'p',
        ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = conrelid AND attnum = ANY (conkey))
    FROM pg_constraint WHERE conrelid = to_regclass($1) AND contype IN ('p', 'u')";

impl PostgresConnection {
    /// Takes the lock that DDL needs. The session's `lock_timeout` limits all the turns together.
    pub(super) fn lock_in_turns(&self, table: &TableName) -> Result<()> {
        self.lock_in_mode(table, "ACCESS EXCLUSIVE")
    }

    pub(super) fn lock_in_mode(&self, table: &TableName, mode: &str) -> Result<()> {
        let name = self.dialect.qualified(table);
        let limit = self.texts("SELECT setting FROM pg_settings WHERE name = 'lock_timeout'", &[])?.concat();
        let patience = limit.parse().ok().filter(|limit| *limit > 0).map_or(Duration::MAX, Duration::from_millis);
        let one_turn = format!(
            "SAVEPOINT turn; SET LOCAL lock_timeout = {}; LOCK {name} IN {mode} MODE; SET LOCAL lock_timeout = {limit}; RELEASE turn",
            TURN.min(patience).as_millis()
        );
        let start = Instant::now();
        let take_turn = || match self.runtime.block_on(self.client.batch_execute(&one_turn)) {
            Err(error) if error.code() == Some(&SqlState::LOCK_NOT_AVAILABLE) && start.elapsed() < patience => {
                self.execute("ROLLBACK TO turn; RELEASE turn").map(|_| None)
            }
            locked => Ok(Some(locked?)),
        };
        turns::wait(table, take_turn, || self.texts(HOLDERS, &[&name]))
    }
}

impl Reshaping for PostgresConnection {
    fn blocking_views(&self, table: &TableName, column: Option<&str>) -> Result<Vec<BlockingView>> {
        let view = |row: &tokio_postgres::Row| {
            let name: String = row.try_get(0)?;
            let kind = if row.try_get(1)? { "MATERIALIZED VIEW" } else { "VIEW" };
            let table = TableName { schema: row.try_get(2)?, name: row.try_get(3)? };
            let create =
                format!("CREATE {kind} {name}{} AS {}", row.try_get::<_, &str>(5)?, row.try_get::<_, &str>(4)?);
            Ok(BlockingView { drop: format!("DROP {kind} {name}"), create, table, name })
        };
        self.query(VIEWS, &[&self.dialect.qualified(table), column.unwrap_or_default()])?.iter().map(view).collect()
    }

    fn view_attachments(&self, view: &TableName) -> Result<Vec<String>> {
        self.texts(VIEW_ATTACHMENTS, &[&self.dialect.qualified(view)])
    }

    fn key_statements(&self, table: &Table, old: &TableKeys, new: &TableKeys) -> Result<Option<Vec<String>>> {
        let dialect = &self.dialect;
        let mut drops = Vec::new();
        for row in self.query(KEYS, &[&dialect.table(table)])? {
            let columns: Vec<String> = row.try_get(2)?;
            let [was, will_be] = [old, new].map(|keys| if row.get(1) { &keys.primary } else { &keys.unique });
            if was != will_be && columns.iter().sorted().eq(was.iter().sorted()) {
                drops.push(format!("DROP CONSTRAINT {}", dialect.quote(row.try_get(0)?)));
            }
        }
        let release = |column: &&Column| format!("ALTER {} DROP NOT NULL", dialect.quote(&column.name));
        let releases = old.released(new, table).iter().map(release).collect_vec();
        let parts = [
            drops,
            releases,
            statement::key_additions(dialect, [&old.primary, &new.primary], [&old.unique, &new.unique]),
        ];
        Ok(Some(parts.iter().filter_map(|parts| statement::alter(dialect, table, parts)).collect()))
    }
}
