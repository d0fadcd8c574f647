//! A database without locks of its own gets a table, in which a row that is never committed stands for a lock.

use super::Database;
use crate::error::Result;
use crate::plan::catalog::TableName;

pub const NAME: &str = "_downflow_locks";

/// Returns the lock table's name in SQL. If the table is missing, `create` gives the statement that creates it.
pub fn prepare(database: &dyn Database, schema: &str, create: fn(&str) -> String) -> Result<String> {
    let dialect = database.dialect();
    let table = dialect.qualified(&TableName { schema: Some(schema.into()), name: NAME.into() });
    let exists = || database.table_names(schema).map(|names| names.iter().any(|name| name == NAME));
    if !exists()? {
        // A driver may not list an empty schema, and another run may create both at the same moment.
        _ = database.execute(&format!("CREATE SCHEMA {}", dialect.quote(schema)));
        if let Err(error) = database.execute(&create(&table))
            && !exists()?
        {
            return Err(error);
        }
    }
    Ok(table)
}
