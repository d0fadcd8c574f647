//! What a load does outside its own transaction: it holds locks, and makes scratch tables, since CREATE may commit.

use odbc_api::IntoParameter;

use super::{OdbcConnection, catalog, connect};
use crate::error::{Error, Result};
use crate::plan::catalog::TableName;
use crate::sql::Dialect;
use crate::store::Database;

const LOCKS: &str = "_downflow_locks";

impl OdbcConnection {
    /// `name` is SCHEMA.TABLE. The first lock also names the scratch tables, so those of a killed run can be dropped.
    pub(super) fn take_lock(&self, name: &str) -> Result<()> {
        let schema = name.split_once('.').map_or("", |(schema, _)| schema);
        let beside = |name: String| TableName { schema: Some(schema.into()), name };
        let locks = self.dialect.qualified(&beside(LOCKS.into()));
        let exists = || Ok::<_, Error>(self.table_names(schema)?.iter().any(|known| known == LOCKS));
        if !exists()? {
            // A driver may not list an empty schema, and another run may create both at the same moment.
            _ = self.execute(&format!("CREATE SCHEMA {}", self.dialect.quote(schema)));
            let created = self.execute(&format!("CREATE TABLE {locks} (target_hash CHAR(16))"));
            created.map(drop).or_else(|error| if exists()? { Ok(()) } else { Err(error) })?;
        }

        let hash = format!("{:016x}", xxhash_rust::xxh3::xxh3_64(name.as_bytes()));
        let database: &dyn Database = self;
        if database.number(&format!("SELECT COUNT(*) FROM {locks} WHERE target_hash = '{hash}'"))? == 0 {
            self.execute(&format!("INSERT INTO {locks} VALUES ('{hash}')"))?;
        }
        let locker = self.locker.take().map_or_else(|| connect(&self.string), Ok)?;
        locker.set_autocommit(false)?;
        let hold = format!("UPDATE {locks} SET target_hash = target_hash WHERE target_hash = ?");
        let held = locker.execute(&hold, &hash.as_str().into_parameter(), None).map(drop);
        self.locker.replace(Some(locker));
        held?;
        let scratch = beside(format!("_downflow_{hash}"));
        self.drop_scratch(&scratch)?;
        self.dialect.scratch.borrow_mut().get_or_insert(scratch);
        Ok(())
    }

    /// Whether `sql` was the CREATE of a scratch table, and has been run.
    pub(super) fn created_scratch(&self, sql: &str) -> Result<bool> {
        let head = sql.strip_prefix("CREATE TABLE ").and_then(|rest| rest.lines().next());
        let is_scratch =
            head.zip(self.dialect.scratch.borrow().as_ref()).is_some_and(|(head, start)| head.contains(&start.name));
        if is_scratch {
            connect(&self.string)?.execute(sql, (), None)?;
        }
        Ok(is_scratch)
    }

    fn drop_scratch(&self, start: &TableName) -> Result<()> {
        let names = catalog::table_names(self, start.schema.as_deref().unwrap_or(""))?;
        names.into_iter().filter(|name| name.starts_with(&start.name)).try_for_each(|name| {
            let table = self.dialect.qualified(&TableName { name, ..start.clone() });
            self.execute(&format!("DROP TABLE {table}")).map(drop)
        })
    }

    /// A lock is lost with its connection.
    pub(super) fn check_locks(&self) -> Result<()> {
        self.locker.borrow().iter().try_for_each(|locker| {
            let mut statement = locker.preallocate()?;
            Ok(statement.tables_cursor("", "", LOCKS, "").map(drop)?)
        })
    }

    pub(super) fn leave(&self) -> Result<()> {
        let dropped = self.dialect.scratch.take().iter().try_for_each(|start| self.drop_scratch(start));
        self.locker.take().iter().try_for_each(odbc_api::Connection::rollback)?;
        dropped
    }
}
