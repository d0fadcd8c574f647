//! The triggers that `capture` installs, and what the catalog tells of them later.

use std::sync::LazyLock;

use itertools::Itertools;
use mysql_async::Row;
use mysql_async::prelude::Queryable;
use regex::Regex;

use super::MysqlConnection;
use crate::error::{Error, Result};
use crate::plan::catalog::{Table, TableName};
use crate::sql::Dialect;
use crate::sql::dialect::mysql::string;
use crate::store::changes::{Capture, Coverage, LogCatalog, is_same_definition};

/// The server's error for a user who lacks a right such as PROCESS.
const NEEDS_A_RIGHT: u16 = 1227;

struct Trigger {
    name: String,
    event: &'static str,
    body: String,
}

/// Each trigger is one statement, so that a client needs no DELIMITER.
fn triggers(capture: &Capture) -> [Trigger; 4] {
    let log = capture.dialect.table(capture.log);
    let moved = capture.insert_if_moved(&log, "CAST({0} AS BINARY) <=> CAST({1} AS BINARY)");
    [
        ("insert", "INSERT", capture.insert(&log, "NEW")),
        ("move", "UPDATE", moved),
        ("update", "UPDATE", capture.insert(&log, "NEW")),
        ("delete", "DELETE", capture.insert(&log, "OLD")),
    ]
    .map(|(name, event, body)| Trigger { name: capture.trigger(name), event, body })
}

/// Each trigger is dropped first, since one of the same name may be out of date, or have gone with a renamed table.
pub fn statements(capture: &Capture) -> Vec<String> {
    let table = capture.dialect.table(capture.table);
    let mut statements =
        vec![capture.create_log("bigint AUTO_INCREMENT PRIMARY KEY", "datetime(6) DEFAULT CURRENT_TIMESTAMP(6)")];
    for Trigger { name, event, body } in triggers(capture) {
        let name = capture.dialect.qualified(&TableName { name, ..capture.table.name.clone() });
        statements.push(format!("DROP TRIGGER IF EXISTS {name}"));
        statements.push(format!("CREATE TRIGGER {name} AFTER {event} ON {table}\nFOR EACH ROW {body}"));
    }
    statements
}

/// Returns a LIKE pattern for InnoDB's form of a name, which encodes all characters but letters, digits and `_`.
fn innodb_pattern(name: &str) -> String {
    let part = |character: char| match character {
        '_' => "!_".into(),
        _ if character.is_ascii_alphanumeric() => character.to_string(),
        _ => "%".into(),
    };
    name.chars().map(part).collect()
}

impl MysqlConnection {
    /// Returns SHOW CREATE TABLE. Unlike much of `information_schema`, it is uncached and open to any user.
    fn definition(&self, table: &Table) -> Result<String> {
        let shown: Vec<Row> = self.query(&format!("SHOW CREATE TABLE {}", self.dialect.table(table)))?;
        let definition = shown.first().and_then(|row| row.get_opt::<Vec<u8>, _>(1)?.ok());
        Ok(String::from_utf8_lossy(&definition.ok_or_else(|| Error::internal("no definition"))?).into())
    }

    /// Returns a reason if a foreign key can change the table's rows. Neither triggers nor the binary log see that.
    pub(super) fn cascade_into(&self, table: &Table) -> Result<Option<String>> {
        static CASCADE: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?m)^  CONSTRAINT (.+) FOREIGN KEY .* ON (?:DELETE|UPDATE) (?:CASCADE|SET )")
                .expect("a valid pattern")
        });
        let definition = self.definition(table)?;
        Ok(CASCADE.captures(&definition).map(|found| {
            format!("the foreign key {} cascades into {}, which the log does not show", &found[1], table.name)
        }))
    }

    /// Returns InnoDB's ids of a table and its partitions, which a TRUNCATE changes, or none if they cannot be seen.
    fn innodb_ids(&self, table: &TableName) -> Result<Vec<String>> {
        let view = if self.dialect.is_mariadb { "innodb_sys_tables" } else { "innodb_tables" };
        let pattern =
            format!("{}/{}", innodb_pattern(table.schema.as_deref().unwrap_or("")), innodb_pattern(&table.name));
        let sql = format!(
            "SELECT CONCAT(name, ' ', table_id) FROM information_schema.{view}
            WHERE name LIKE '{pattern}' ESCAPE '!' OR name LIKE '{pattern}#%' ESCAPE '!' ORDER BY 1"
        );
        match self.runtime.block_on(self.inner.borrow_mut().query(sql)) {
            Err(mysql_async::Error::Server(refusal)) if refusal.code == NEEDS_A_RIGHT => Ok(vec![]),
            ids => Ok(ids?),
        }
    }

    fn is_auto_increment(&self, table: &Table, column: &str) -> Result<bool> {
        let sql = format!(
            "SELECT 1 FROM information_schema.columns
            WHERE table_schema = {} AND table_name = {} AND column_name = {} AND extra = 'auto_increment'",
            string(table.name.schema.as_deref().unwrap_or("")),
            string(&table.name.name),
            string(column)
        );
        Ok(!self.query::<i64>(&sql)?.is_empty())
    }
}

impl LogCatalog for MysqlConnection {
    /// The time and the uptime are both taken at the statement's start, so their difference is steady.
    fn server_start(&self) -> Result<String> {
        let schema = if self.dialect.is_mariadb { "information_schema" } else { "performance_schema" };
        let sql = format!(
            "SELECT CONCAT(UNIX_TIMESTAMP() - CAST(variable_value AS SIGNED)) FROM {schema}.global_status
            WHERE UPPER(variable_name) = 'UPTIME'"
        );
        Ok(self.query::<String>(&sql)?.concat())
    }

    fn last_number(&self, log: &Table, column: &str) -> Result<Option<i64>> {
        static NEXT: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"(?m)^\) ENGINE=\w+ AUTO_INCREMENT=(\d+)").expect("a valid pattern"));
        if !self.is_auto_increment(log, column)? {
            return Ok(None);
        }
        let definition = self.definition(log)?;
        let next = NEXT.captures(&definition).map_or(Some(1), |found| found[1].parse::<i64>().ok());
        Ok(next.map(|next| next - 1))
    }

    fn is_numbered_as_by_capture(&self, log: &Table) -> Result<bool> {
        let first = &log.columns[0];
        Ok(first.ty == crate::value::Type::BigInt && self.is_auto_increment(log, &first.name)?)
    }

    fn coverage(&self, capture: &Capture) -> Result<Coverage> {
        let table = &capture.table.name;
        let schema = string(table.schema.as_deref().unwrap_or(""));
        let sql = format!(
            "SELECT trigger_name, action_timing = 'AFTER', event_manipulation, coalesce(action_statement, ''), CONCAT_WS(' ', created)
            FROM information_schema.triggers WHERE event_object_schema = {schema} AND event_object_table = {}",
            string(&table.name)
        );
        let listed: Vec<(String, bool, String, String, String)> = self.query(&sql)?;
        let wanted = triggers(capture);
        let ours = listed.iter().filter(|(name, ..)| wanted.iter().any(|wanted| wanted.name == *name)).collect_vec();
        if ours.iter().all(|(_, _, _, body, _)| body.is_empty()) {
            let unseen = format!("this user needs the TRIGGER privilege to see the triggers on {table}");
            return Ok(if self.may_see_triggers(&schema)? { Coverage::NoTriggers } else { Coverage::Partial(unseen) });
        }
        let is_installed = |wanted: &Trigger| {
            ours.iter().any(|(name, is_after, event, body, _)| {
                *name == wanted.name && *is_after && event == wanted.event && is_same_definition(body, &wanted.body)
            })
        };
        if !wanted.iter().all(is_installed) {
            return Ok(capture.altered());
        }
        if let Some(reason) = self.cascade_into(capture.table)? {
            return Ok(Coverage::Partial(reason));
        }
        let ids = self.innodb_ids(table)?;
        if ids.is_empty() {
            return Ok(Coverage::Partial(format!(
                "a TRUNCATE of {table} fires no trigger, and downflow can detect it only for InnoDB, with the PROCESS privilege"
            )));
        }
        let times = ours.iter().map(|(.., created)| created).sorted();
        Ok(Coverage::Whole { version: times.chain(&ids).chain(&self.innodb_ids(&capture.log.name)?).join(" ") })
    }
}
