//! Altering a table that people read.

use itertools::Itertools;
use mysql_async::prelude::Queryable;

use super::MysqlConnection;
use crate::error::Result;
use crate::plan::catalog::{Table, TableName};
use crate::sql::dialect::Statements;
use crate::sql::dialect::mysql::{STAND_IN_KEY, string};
use crate::sql::{Dialect, statement};
use crate::store::turns::{self, TURN};
use crate::store::{Reshaping, TableKeys, statement_log};
use crate::value::{Column, Type};

const LOCK_WAIT_TIMEOUT: u16 = 1205;

impl MysqlConnection {
    pub(super) fn alter_in_turns(&self, table: &TableName, sql: &str) -> Result<()> {
        self.run(&format!("SET lock_wait_timeout = {}", TURN.as_secs()))?;
        let take_turn = || match self.runtime.block_on(self.inner.borrow_mut().query_drop(sql)) {
            Err(mysql_async::Error::Server(error)) if error.code == LOCK_WAIT_TIMEOUT => Ok(None),
            altered => Ok(Some(altered?)),
        };
        let alter = || turns::wait(table, take_turn, || Ok(self.holders(table))).map(|()| 0);
        let altered = statement_log::executing(self, sql, alter).and_then(|_| self.fail_on_warnings());
        altered.and(self.run("SET lock_wait_timeout = DEFAULT"))
    }

    /// Only the performance schema knows who has a table open. Without it, any open transaction may be the one.
    fn holders(&self, table: &TableName) -> Vec<String> {
        let [schema, name] = [table.schema.as_deref().unwrap_or(""), &table.name].map(string);
        let known = format!(
            "SELECT DISTINCT CONCAT('connection ', processlist_id, ' of ', processlist_user)
            FROM performance_schema.metadata_locks JOIN performance_schema.threads ON thread_id = owner_thread_id
            WHERE object_schema = {schema} AND object_name = {name} AND processlist_id <> CONNECTION_ID()"
        );
        let likely = "SELECT CONCAT('perhaps connection ', id, ' of ', user) FROM information_schema.innodb_trx
            JOIN information_schema.processlist ON id = trx_mysql_thread_id WHERE id <> CONNECTION_ID()
            ORDER BY trx_started LIMIT 5";
        let answers = [known.as_str(), likely].into_iter().filter_map(|sql| self.query::<String>(sql).ok());
        answers.into_iter().find(|names| !names.is_empty()).unwrap_or_default()
    }
}

impl Reshaping for MysqlConnection {
    /// MySQL spells other values as text in its own way, and reads a number as a date.
    fn converts(&self, from: &Column, to: &Column) -> bool {
        let is_day = |ty: &Type| *ty == Type::Date || ty.is_timestamp();
        match (&from.ty, &to.ty) {
            (from, to) if from.is_text() => to.is_text() || to.is_number() || is_day(to) || *to == Type::Time,
            (from, to) if to.is_text() => *from == Type::Date || from.scale().is_some_and(|scale| scale < 30),
            (from, to) => from.is_number() && to.is_number() && *from != Type::Real || is_day(from) && is_day(to),
        }
    }

    /// One statement does it all, since each commits.
    fn key_statements(&self, table: &Table, old: &TableKeys, new: &TableKeys) -> Result<Option<Vec<String>>> {
        let dialect = &self.dialect;
        let mut parts = Vec::new();
        if old.primary != new.primary {
            let stand_in = dialect.stand_in_key();
            parts.extend(match old.primary.is_empty() {
                true => stand_in.as_ref().map(|_| format!("DROP COLUMN {STAND_IN_KEY}")),
                false => Some("DROP PRIMARY KEY".into()),
            });
            parts.extend(stand_in.filter(|_| new.primary.is_empty()).map(|column| format!("ADD COLUMN {column}")));
        }
        if old.unique != new.unique {
            let [schema, name] = [table.name.schema.as_deref().unwrap_or(""), &table.name.name].map(string);
            let listing = format!(
                "SELECT index_name, column_name FROM information_schema.statistics
                WHERE table_schema = {schema} AND table_name = {name} AND non_unique = 0 AND index_name <> 'PRIMARY'"
            );
            let indexes = self.query::<(String, Option<String>)>(&listing)?.into_iter().into_group_map();
            let ours =
                indexes.iter().find(|(_, columns)| columns.iter().flatten().sorted().eq(old.unique.iter().sorted()));
            parts.extend(ours.map(|(index, _)| format!("DROP INDEX {}", dialect.quote(index))));
        }
        let release = |column: &Column| format!("MODIFY {} NULL", statement::definition(dialect, column));
        parts.extend(old.released(new, table).into_iter().map(release));
        parts.extend(statement::key_additions(dialect, [&old.primary, &new.primary], [&old.unique, &new.unique]));
        Ok(Some(Vec::from_iter(statement::alter(dialect, table, &parts))))
    }
}
