//! What a database says of the tables that it has, and of those that it could have.

use super::Connection;
use crate::error::{Error, Result};
use crate::plan::catalog::{Name, Routine, Table, TableKind, TableName};
use crate::store::notes::CatalogQueries;
use crate::value::{Column, Type, Value};

pub trait Catalog: Connection {
    /// Returns the schemas that are searched for a table whose name has none. A new table goes in the first.
    fn default_schemas(&self) -> Vec<String>;

    fn schemas(&self) -> Result<Vec<String>>;

    fn table_names(&self, schema: &str) -> Result<Vec<String>>;

    fn describe(&self, name: &TableName) -> Result<Option<Table>>;

    fn describe_query(&self, sql: &str) -> Result<Vec<Column>>;

    fn routine(&self, schema: Option<&str>, name: &Name, args: &[Type]) -> Result<Option<Routine>>;

    fn catalog_queries(&self) -> &'static CatalogQueries {
        &CatalogQueries::NOTHING
    }

    /// Returns the error for readers while the database does not exist yet. A first load would create it.
    fn absence(&self) -> Option<Error> {
        None
    }

    /// Makes SQL that a user wrote look for its tables in `schema` first. `None` puts the default back.
    fn use_schema(&self, schema: Option<&str>) -> Result<()>;

    /// Whether the table is still as it was described.
    fn is_unchanged(&self, table: &Table) -> Result<bool> {
        match &table.kind {
            TableKind::Native(sql) => Ok(self.describe_query(sql)? == table.columns),
            _ => Ok(self.describe(&table.name)?.is_some_and(|now| now.is_defined_as(table))),
        }
    }

    /// Returns the statement for an index that a range of this text column needs, unless a usual index does as well.
    fn index_for_ranges(&self, _table: &Table, _column: &Column, _compared_as: &Type) -> Result<Option<String>> {
        Ok(None)
    }

    /// Returns a name that tells the database from others. Unlike `identity`, it survives a restart of the server.
    fn lasting_name(&self) -> Result<String> {
        Ok(self.identity().database.clone())
    }
}

pub type ValueTest = Box<dyn Fn(&Value) -> bool>;

/// Which tables and columns this user can create or alter here.
pub trait TableRules: Connection {
    /// Whether downflow may create scratch tables without being asked to.
    fn can_stage(&self) -> bool;

    /// Whether one statement may read a scratch table more than once.
    fn can_reread_scratch(&self) -> bool {
        true
    }

    /// Whether this user may create tables in a schema, which may not exist yet.
    fn can_create_in(&self, _schema: &str) -> Result<bool> {
        Ok(true)
    }

    fn create_schema(&self, sql: &str) -> Result<()> {
        self.execute(sql).map(drop)
    }

    /// Makes one of downflow's own tables undo its changes with the transaction, if a server's default has kept it from that.
    fn make_transactional(&self, _table: &TableName) -> Result<()> {
        Ok(())
    }

    /// Whether anything could tell a row that is deleted and inserted from one that is updated.
    fn may_have_triggers(&self, _table: &TableName) -> Result<bool> {
        Ok(true)
    }

    /// Returns the column that would be created for such values. With `prepare`, the types that it needs are created.
    fn column_for(&self, column: &Column, key_columns: usize, _prepare: bool) -> Result<Column> {
        Ok(self.dialect().declare(column, key_columns))
    }

    /// Returns a test that passes only the values that the column keeps, if it would silently change some others.
    fn hidden_bounds(&self, _column: &Column) -> Option<ValueTest> {
        None
    }

    /// Loosens the types of columns that would not fit in one row together.
    fn fit_row_size_limit(&self, _columns: &mut [Column]) {}

    /// Whether `retype` can give the column at `position` this declaration.
    fn can_retype(&self, _table: &Table, _position: usize, _column: &Column) -> bool {
        true
    }

    fn retype(&self, table: &Table, old: &Column, new: &Column) -> Result<()> {
        self.dialect().retype(table, old, new).map_or(Ok(()), |sql| self.alter(&table.name, &sql))
    }
}
