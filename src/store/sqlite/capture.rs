//! The triggers that `capture` installs, and what the catalog tells of them later.

use super::SqliteConnection;
use crate::error::Result;
use crate::plan::catalog::Table;
use crate::store::changes::{Capture, Coverage, LogCatalog, is_same_definition};

/// Lists the indexes through which OR REPLACE can remove a row with another key than the new row's, firing no trigger.
const REPLACING: &str = "SELECT i.name FROM pragma_index_list(?1) AS i WHERE i.\"unique\" AND (
    i.origin <> 'pk' OR EXISTS (SELECT 1 FROM pragma_index_xinfo(i.name) WHERE key AND upper(coll) <> 'BINARY'))";

/// Returns each trigger's name and definition.
fn triggers(capture: &Capture) -> [(String, String); 3] {
    let table = capture.dialect.quote(&capture.table.name.name);
    let log = capture.dialect.quote(&capture.log.name.name);
    let moved =
        format!("{};\n  {}", capture.insert_if_moved(&log, "{0} COLLATE BINARY IS {1}"), capture.insert(&log, "NEW"));
    let trigger = |(event, body): (&str, String)| {
        let name = capture.trigger(event);
        let sql =
            format!("CREATE TRIGGER {} AFTER {event} ON {table} BEGIN\n  {body};\nEND", capture.dialect.quote(&name));
        (name, sql)
    };
    [("INSERT", capture.insert(&log, "NEW")), ("UPDATE", moved), ("DELETE", capture.insert(&log, "OLD"))].map(trigger)
}

/// Without AUTOINCREMENT, a number could come again once the log is pruned. A trigger of the same name may be out of
/// date, or have gone with a table that was renamed.
pub fn statements(capture: &Capture) -> Vec<String> {
    let logged_at = "TEXT DEFAULT (strftime('%Y-%m-%d %H:%M:%f', 'now'))";
    let mut statements = vec![capture.create_log("INTEGER PRIMARY KEY AUTOINCREMENT", logged_at)];
    for (name, definition) in triggers(capture) {
        statements.push(format!("DROP TRIGGER IF EXISTS {}", capture.dialect.quote(&name)));
        statements.push(definition);
    }
    statements
}

impl SqliteConnection {
    fn is_autoincrement(&self, table: &Table, column: &str) -> Result<bool> {
        let (.., is_autoincrement) = self.inner.borrow().column_metadata(None, table.name.name.as_str(), column)?;
        Ok(is_autoincrement)
    }
}

impl LogCatalog for SqliteConnection {
    /// SQLite has no server. A restored file is recognised by the times of the log's entries.
    fn server_start(&self) -> Result<String> {
        Ok(String::new())
    }

    fn last_number(&self, log: &Table, column: &str) -> Result<Option<i64>> {
        if !self.is_autoincrement(log, column)? {
            return Ok(None);
        }
        let sql = "SELECT CAST(coalesce(max(seq), 0) AS text) FROM sqlite_sequence WHERE name = ?1";
        Ok(self.texts(sql, &[&log.name.name])?.concat().parse().ok())
    }

    fn is_numbered_as_by_capture(&self, log: &Table) -> Result<bool> {
        self.is_autoincrement(log, &log.columns[0].name)
    }

    /// Nothing tells a trigger from one that was dropped and created again, except that the file's schema has changed.
    fn coverage(&self, capture: &Capture) -> Result<Coverage> {
        let table = &capture.table.name.name;
        let version = self.texts("SELECT CAST(schema_version AS text) FROM pragma_schema_version", &[])?.concat();
        let sql = "SELECT sql FROM sqlite_schema WHERE type = 'trigger' AND name = ?1 AND tbl_name = ?2 COLLATE NOCASE";
        let mut has_any = false;
        let mut has_all = true;
        for (name, definition) in triggers(capture) {
            let stored = self.texts(sql, &[&name, table])?.pop();
            has_any |= stored.is_some();
            has_all &= stored.is_some_and(|stored| is_same_definition(&stored, &definition));
        }
        Ok(match self.texts(REPLACING, &[table])?.pop() {
            _ if !has_any => Coverage::NoTriggers,
            _ if !has_all => capture.altered(),
            Some(index) => Coverage::Partial(format!(
                "OR REPLACE can remove rows of {table} through the unique index {index}, which fires no trigger"
            )),
            None => Coverage::Whole { version },
        })
    }
}
