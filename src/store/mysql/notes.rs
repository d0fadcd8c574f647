//! Comments, views, functions and constraints, from `information_schema`.

use crate::store::notes::CatalogQueries;

pub const CATALOG_QUERIES: CatalogQueries = CatalogQueries {
    comments: &[
        "SELECT table_name, '', table_comment FROM information_schema.tables
         WHERE table_schema = $schema AND table_type <> 'VIEW' AND table_comment <> ''",
        "SELECT table_name, column_name, column_comment FROM information_schema.columns
         WHERE table_schema = $schema AND column_comment <> ''",
    ],
    views: &["SELECT table_name, '', view_definition FROM information_schema.views WHERE table_schema = $schema"],
    functions: &["SELECT lower(routine_name), '', '' FROM information_schema.routines
        WHERE routine_schema = $schema AND routine_type = 'FUNCTION'
            AND (is_deterministic = 'NO' OR sql_data_access LIKE '%SQL DATA')"],
    parents: &["SELECT table_name, referenced_table_name, '' FROM information_schema.key_column_usage
        WHERE table_schema = $schema AND referenced_table_schema = $schema"],
    partitions: &[],
    constraints: Some(CONSTRAINTS),
    definitions: Some(DEFINITIONS),
    indexes: Some(
        "SELECT CAST(index_name AS char), IF(non_unique = 0, 'Y', ''), CAST(column_name AS char)
        FROM information_schema.statistics WHERE table_schema = $schema AND table_name = $table
        ORDER BY index_name, seq_in_index",
    ),
    index_names: Some(
        "SELECT CAST(index_name AS char) FROM information_schema.statistics
        WHERE table_schema = $schema AND table_name = $table",
    ),
    grants: Some(
        "SELECT CAST(privilege_type AS char),
            CAST(TRIM(TRAILING '@' FROM TRIM(TRAILING '@%' FROM REPLACE(grantee, CHAR(39 USING utf8mb4), ''))) AS char)
        FROM information_schema.table_privileges WHERE table_schema = $schema AND table_name = $table",
    ),
    view: Some(
        "SELECT CAST(view_definition AS char) FROM information_schema.views
        WHERE table_schema = $schema AND table_name = $table",
    ),
    grammar: &sqlparser::dialect::MySqlDialect {},
};

/// A function may read tables that this user cannot see, so any query in its body makes it one that varies.
const DEFINITIONS: &str = "SELECT 'table', CAST(table_schema AS char), CAST(table_name AS char), '', CAST(create_time AS char)
    FROM information_schema.tables WHERE table_name IN ($names) AND table_type <> 'VIEW'
    UNION ALL
    SELECT 'view', CAST(table_schema AS char), CAST(table_name AS char), NULLIF(CAST(view_definition AS char), ''), ''
    FROM information_schema.views WHERE table_name IN ($names)
    UNION ALL
    SELECT 'column', CAST(table_schema AS char), CAST(table_name AS char), CAST(generation_expression AS char), CAST(column_name AS char)
    FROM information_schema.columns WHERE table_name IN ($names) AND extra LIKE '%VIRTUAL%'
    UNION ALL
    SELECT IF(is_deterministic = 'YES' AND LOWER(routine_definition) NOT LIKE '%select%', 'function', 'varying'),
        CAST(routine_schema AS char), CAST(routine_name AS char), NULLIF(CAST(routine_definition AS char), ''),
        CAST(CONCAT_WS(' ', created, dtd_identifier) AS char)
    FROM information_schema.routines WHERE routine_name IN ($names) AND routine_type = 'FUNCTION'";

const CONSTRAINTS: &str = "SELECT 'unique', CAST(index_name AS char), CAST(column_name AS char), '', '', ''
    FROM information_schema.statistics WHERE table_schema = $schema AND table_name = $table AND non_unique = 0
    UNION ALL
    SELECT 'foreign key', CAST(constraint_name AS char), CAST(column_name AS char), CAST(referenced_table_schema AS char),
        CAST(referenced_table_name AS char), CAST(referenced_column_name AS char)
    FROM information_schema.key_column_usage
    WHERE table_schema = $schema AND table_name = $table AND referenced_table_name IS NOT NULL
    UNION ALL
    SELECT kind, '', CAST(column_name AS char), '', '', ''
    FROM information_schema.columns JOIN (SELECT 'not null' AS kind UNION SELECT 'stamped' UNION SELECT 'filled') AS kinds
    WHERE table_schema = $schema AND table_name = $table AND CASE kind
        WHEN 'not null' THEN is_nullable = 'NO'
        WHEN 'stamped' THEN LOWER(extra) LIKE '%on update%'
        ELSE LOWER(extra) LIKE '%auto_increment%' OR data_type = 'timestamp' AND is_nullable = 'NO' END";
