//! What this user may do, and the statements that would allow more.
//!
//! The catalog does not show what a user has through roles or wildcards. But the server checks rights when it prepares
//! a statement, and that changes nothing.

use mysql_async::prelude::Queryable;

use super::MysqlConnection;
use crate::error::{Cause, Error, Result};
use crate::sql::Dialect;
use crate::sql::dialect::mysql::string;
use crate::store::Catalog;
use crate::store::capabilities::{Need, Rights};

impl MysqlConnection {
    fn is_denied(&self, sql: &str) -> Result<bool> {
        let mut inner = self.inner.borrow_mut();
        let prepared = self.runtime.block_on(async {
            let statement = inner.prep(sql).await?;
            inner.close(statement).await
        });
        match prepared.map_err(Error::from) {
            Err(error) if error.is_transient() => Err(error),
            prepared => Ok(prepared.is_err_and(|error| error.is_caused_by(Cause::MissingRight))),
        }
    }

    pub(super) fn may_create_scratch(&self) -> Result<bool> {
        Ok(!self.is_denied("CREATE TEMPORARY TABLE _downflow_rows (n int)")?)
    }

    pub(super) fn grant(&self, privilege: &str, object: &str) -> String {
        let (name, host) = self.identity.user.rsplit_once('@').unwrap_or((&self.identity.user, "%"));
        format!("GRANT {privilege} ON {object} TO {}@{}", string(name), string(host))
    }
}

impl Rights for MysqlConnection {
    fn grants_for(&self, need: &Need) -> Result<Vec<String>> {
        let all_of = |schema: &str| format!("{}.*", self.dialect.quote(schema));
        let grant = match need {
            Need::Table(privilege, table) => {
                let name = self.dialect.qualified(table);
                let (privilege, trial) = match *privilege {
                    "SELECT" => ("SELECT", format!("SELECT 1 FROM {name}")),
                    "INSERT" => ("INSERT", format!("INSERT INTO {name} () VALUES ()")),
                    "UPDATE" => ("UPDATE", format!("UPDATE {name} SET _downflow_column = NULL")),
                    _ => ("DELETE", format!("DELETE FROM {name}")),
                };
                // No right can be given on a table that is yet to be created.
                let schema = table.schema.as_deref().unwrap_or("");
                let object = || {
                    Ok::<_, Error>(if self.table_names(schema)?.contains(&table.name) { name } else { all_of(schema) })
                };
                if self.is_denied(&trial)? { Some(self.grant(privilege, &object()?)) } else { None }
            }
            Need::CreateIn(schema) => {
                let trial = format!("CREATE TABLE {}._downflow_rows (n int)", self.dialect.quote(schema));
                self.is_denied(&trial)?.then(|| self.grant("CREATE", &all_of(schema)))
            }
            Need::ScratchTables => match &self.database {
                Some(database) if !self.may_create_scratch()? => {
                    Some(self.grant("CREATE TEMPORARY TABLES", &all_of(database)))
                }
                _ => None,
            },
            // The rights for ALTER are checked only when it runs, and those for the log when a flow is planned.
            Need::Own(_) | Need::ChangeLog => None,
        };
        Ok(grant.into_iter().collect())
    }
}
