//! Views and constraints. SQLite has no comments, and no functions that a user wrote.

use crate::store::notes::CatalogQueries;

pub const CATALOG_QUERIES: CatalogQueries = CatalogQueries {
    views: &["SELECT name, '', sql FROM sqlite_schema WHERE type = 'view'"],
    parents: &[
        "SELECT child.name, parent.name, '' FROM sqlite_schema AS child, pragma_foreign_key_list(child.name) AS link
        JOIN sqlite_schema AS parent ON parent.type = 'table' AND parent.name = link.\"table\" COLLATE NOCASE
        WHERE child.type = 'table' AND child.sql LIKE '%references%'",
    ],
    constraints: Some(CONSTRAINTS),
    // The flag 2048 marks a deterministic function.
    definitions: Some(
        "SELECT type, 'main', name, iif(type = 'view', sql, ''), sql FROM sqlite_schema
         WHERE type IN ('table', 'view') AND name COLLATE NOCASE IN ($names)
         UNION ALL
         SELECT 'varying', NULL, name, '', '' FROM pragma_function_list
         WHERE name IN ($names) AND type = 's' AND flags & 2048 = 0",
    ),
    indexes: Some(
        r#"SELECT list.name, iif(list."unique", 'Y', ''), part.name
        FROM pragma_index_list($table, 'main') AS list, pragma_index_info(list.name, 'main') AS part
        WHERE NOT list.partial ORDER BY list.name, part.seqno"#,
    ),
    index_names: Some("SELECT name FROM sqlite_schema"),
    view: Some("SELECT sql FROM sqlite_schema WHERE type = 'view' AND name = $table"),
    grammar: &sqlparser::dialect::SQLiteDialect {},
    ..CatalogQueries::NOTHING
};

/// A foreign key may leave out the parent's columns, or spell them in another case. A key that has no index is the
/// row's number, which SQLite picks itself in place of NULL.
const CONSTRAINTS: &str = r#"SELECT 'unique', list.name, iif(list.partial, NULL, part.name), '', '', ''
    FROM pragma_index_list($table, 'main') AS list, pragma_index_info(list.name, 'main') AS part WHERE list."unique"
    UNION ALL
    SELECT 'foreign key', CAST(link.id AS text), link."from", 'main', parent.name, other.name
    FROM pragma_foreign_key_list($table, 'main') AS link
    JOIN sqlite_schema AS parent ON parent.type = 'table' AND parent.name = link."table" COLLATE NOCASE
    JOIN pragma_table_xinfo(parent.name, 'main') AS other ON coalesce(other.name = link."to" COLLATE NOCASE, other.pk = link.seq + 1)
    UNION ALL
    SELECT 'not null', '', name, '', '', '' FROM pragma_table_xinfo($table, 'main') WHERE "notnull" OR pk
    UNION ALL
    SELECT 'filled', '', name, '', '', '' FROM pragma_table_xinfo($table, 'main')
    WHERE pk AND NOT EXISTS (SELECT 1 FROM pragma_index_list($table, 'main') WHERE origin = 'pk')"#;
