//! Changes to a filled table that go beyond a new or wider column.

use crate::error::Result;
use crate::plan::catalog::{Table, TableName};
use crate::value::Column;

/// The names of the columns in a table's primary key, and in the unique constraint that a mode keeps beside it.
#[derive(Clone, Default, PartialEq)]
pub struct TableKeys {
    pub primary: Vec<String>,
    pub unique: Vec<String>,
}

impl TableKeys {
    /// Lists the columns of `table` that are in this primary key, but not in the `next`.
    pub fn released<'t>(&self, next: &TableKeys, table: &'t Table) -> Vec<&'t Column> {
        let is_released =
            |column: &&Column| self.primary.contains(&column.name) && !next.primary.contains(&column.name);
        table.columns.iter().filter(is_released).collect()
    }
}

/// A view that must be dropped before a column's type can change.
pub struct BlockingView {
    pub name: String,
    pub table: TableName,
    pub drop: String,
    pub create: String,
}

/// The database can give a table another key, and a column a type of another kind.
pub trait Reshaping {
    /// Whether `retype` converts stored values as a cast in a flow would.
    fn converts(&self, _from: &Column, _to: &Column) -> bool {
        true
    }

    /// Lists the views on a table, or only on one of its columns, each after those that read it.
    fn blocking_views(&self, _table: &TableName, _column: Option<&str>) -> Result<Vec<BlockingView>> {
        Ok(vec![])
    }

    /// Returns the statements that would give a view its present grants and comment again, once it is created anew.
    fn view_attachments(&self, _view: &TableName) -> Result<Vec<String>> {
        Ok(vec![])
    }

    /// Returns the statements that replace the `old` keys of a table, or `None` if that would harm it.
    /// A column that leaves the primary key takes NULL again.
    fn key_statements(&self, table: &Table, old: &TableKeys, new: &TableKeys) -> Result<Option<Vec<String>>>;
}
