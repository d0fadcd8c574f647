//! What a table's maker has declared that can get in the way of a load.

use indexmap::IndexMap;

use super::Database;
use crate::error::{Error, Result};
use crate::plan::catalog::TableName;

#[derive(Clone)]
pub struct ForeignKey {
    pub columns: Vec<String>,
    pub parent: TableName,
    pub parent_columns: Vec<String>,
}

#[derive(Default)]
pub struct Constraints {
    /// The columns of each unique index. The list is empty for an index on an expression.
    pub unique: Vec<Vec<String>>,
    pub foreign_keys: Vec<ForeignKey>,
    pub not_null: Vec<String>,
    /// The columns that the database sets whenever a row is updated, unless the statement does.
    pub stamped: Vec<String>,
    /// The columns in which the database puts a value of its own in place of NULL.
    pub filled: Vec<String>,
    /// The columns that an INSERT may set, and an UPDATE may not.
    pub fixed: Vec<String>,
    pub has_deferrable: bool,
}

impl Constraints {
    /// A kind of database that has no query for them seems to have none, and reports a breach itself.
    pub fn of(database: &dyn Database, table: &TableName) -> Result<Constraints> {
        let mut constraints = Constraints::default();
        let Some(query) = database.catalog_queries().constraints else { return Ok(constraints) };
        let mut unique = IndexMap::<String, Vec<String>>::new();
        let mut foreign_keys = IndexMap::new();
        for [kind, name, column, parent_schema, parent, parent_column] in database.ask_about(query, table)? {
            match kind.as_str() {
                "unique" => unique.entry(name).or_default().push(column),
                "foreign key" => {
                    let parent = TableName { schema: Some(parent_schema), name: parent };
                    let key = foreign_keys.entry(name).or_insert(ForeignKey {
                        columns: vec![],
                        parent,
                        parent_columns: vec![],
                    });
                    key.columns.push(column);
                    key.parent_columns.push(parent_column);
                }
                "not null" => constraints.not_null.push(column),
                "stamped" => constraints.stamped.push(column),
                "filled" => constraints.filled.push(column),
                "fixed" => constraints.fixed.push(column),
                "deferrable" => constraints.has_deferrable = true,
                other => return Err(Error::internal(format!("a constraint of the kind {other}"))),
            }
        }
        let plain = |columns: Vec<String>| if columns.iter().any(String::is_empty) { vec![] } else { columns };
        constraints.unique = unique.into_values().map(plain).collect();
        constraints.foreign_keys = foreign_keys.into_values().collect();
        Ok(constraints)
    }
}
