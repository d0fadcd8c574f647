//! Views. SQLite has no comments, and no functions that a user wrote.

use crate::store::notes::CatalogQueries;

pub const CATALOG_QUERIES: CatalogQueries = CatalogQueries {
    views: &["SELECT name, '', sql FROM sqlite_schema WHERE type = 'view'"],
    // The flag 2048 marks a deterministic function.
    definitions: Some(
        "SELECT type, 'main', name, iif(type = 'view', sql, ''), sql FROM sqlite_schema
         WHERE type IN ('table', 'view') AND name COLLATE NOCASE IN ($names)
         UNION ALL
         SELECT 'varying', NULL, name, '', '' FROM pragma_function_list
         WHERE name IN ($names) AND type = 's' AND flags & 2048 = 0",
    ),
    grammar: &sqlparser::dialect::SQLiteDialect {},
    ..CatalogQueries::NOTHING
};
