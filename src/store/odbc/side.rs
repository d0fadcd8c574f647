//! What a load does outside its own transaction: it holds locks, and drops scratch tables.

use odbc_api::IntoParameter;

use super::{OdbcConnection, catalog, connect};
use crate::error::Result;
use crate::plan::catalog::TableName;
use crate::sql::Dialect;
use crate::store::{Connection, Database, lock_table};

impl OdbcConnection {
    /// `name` is SCHEMA.TABLE. The first lock also names the scratch tables, so those of a killed run can be dropped.
    pub(super) fn take_lock(&self, name: &str) -> Result<()> {
        let schema = name.split_once('.').map_or("", |(schema, _)| schema);
        let locks = lock_table::prepare(self, schema, |table| format!("CREATE TABLE {table} (target_hash CHAR(16))"))?;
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
        let scratch = TableName { schema: Some(schema.into()), name: format!("_downflow_{hash}") };
        self.drop_scratch(&scratch)?;
        self.dialect.scratch.borrow_mut().get_or_insert(scratch);
        Ok(())
    }

    fn drop_scratch(&self, start: &TableName) -> Result<()> {
        let names = catalog::table_names(self, start.schema.as_deref().unwrap_or(""))?;
        names.into_iter().filter(|name| name.starts_with(&start.name)).try_for_each(|name| {
            let table = self.dialect.qualified(&TableName { name, ..start.clone() });
            self.execute(&format!("DROP TABLE {table}")).map(drop)
        })
    }

    /// Fails if the connection that holds the locks is lost, since the locks are lost with it.
    pub(super) fn check_locks(&self) -> Result<()> {
        self.locker.borrow().iter().try_for_each(|locker| {
            let mut statement = locker.preallocate()?;
            Ok(statement.tables_cursor("", "", lock_table::NAME, "").map(drop)?)
        })
    }

    pub(super) fn leave(&self) -> Result<()> {
        let dropped = self.dialect.scratch.take().iter().try_for_each(|start| self.drop_scratch(start));
        self.locker.take().iter().try_for_each(odbc_api::Connection::rollback)?;
        dropped
    }
}
