//! Comments, views, macros, constraints and indexes.

use crate::store::notes::CatalogQueries;

/// The catalog has an index's columns only as SQL, in which an expression has brackets.
pub const CATALOG_QUERIES: CatalogQueries = CatalogQueries {
    comments: &["SELECT name, part, comment FROM (
            SELECT database_name, schema_name, table_name AS name, '' AS part, comment FROM duckdb_tables()
            UNION ALL SELECT database_name, schema_name, view_name, '', comment FROM duckdb_views()
            UNION ALL SELECT database_name, schema_name, table_name, column_name, comment FROM duckdb_columns()
        ) WHERE database_name = current_database() AND schema_name = $schema AND comment IS NOT NULL"],
    views: &["SELECT view_name, '', sql FROM duckdb_views()
        WHERE database_name = current_database() AND schema_name = $schema AND NOT internal"],
    functions: &["SELECT lower(function_name), '', '' FROM duckdb_functions()
        WHERE database_name = current_database() AND schema_name = $schema AND NOT internal"],
    parents: &["SELECT table_name, referenced_table, '' FROM duckdb_constraints()
        WHERE database_name = current_database() AND schema_name = $schema AND constraint_type = 'FOREIGN KEY'"],
    constraints: Some(CONSTRAINTS),
    definitions: Some(DEFINITIONS),
    indexes: Some(
        r#"SELECT name, is_unique, part FROM (
            SELECT database_name, schema_name, table_name, index_name AS name,
                CASE WHEN is_unique THEN 'Y' ELSE '' END AS is_unique, place,
                CASE WHEN part LIKE '"%"' THEN replace(part[2:-2], '""', '"') WHEN part NOT LIKE '%(%' THEN part END AS part
            FROM duckdb_indexes(), unnest(CAST(expressions AS VARCHAR[])) WITH ORDINALITY AS parts(part, place)
            UNION ALL
            SELECT database_name, schema_name, table_name, ' ' || constraint_index, 'Y', place, part
            FROM duckdb_constraints(), unnest(constraint_column_names) WITH ORDINALITY AS parts(part, place)
            WHERE constraint_type IN ('PRIMARY KEY', 'UNIQUE')
        ) WHERE database_name = current_database() AND schema_name = $schema AND table_name = $table
        ORDER BY name, place"#,
    ),
    index_names: Some(
        "SELECT index_name FROM duckdb_indexes() WHERE database_name = current_database() AND schema_name = $schema",
    ),
    view: Some(
        "SELECT sql FROM duckdb_views()
        WHERE database_name = current_database() AND schema_name = $schema AND view_name = $table",
    ),
    grammar: &sqlparser::dialect::DuckDbDialect {},
    ..CatalogQueries::NOTHING
};

/// A foreign key always points to a table of the same schema.
const CONSTRAINTS: &str = r#"SELECT kind, name, part, schema_name, parent, parent_part FROM (
        SELECT database_name, schema_name, table_name,
            CASE constraint_type WHEN 'PRIMARY KEY' THEN 'unique' ELSE lower(constraint_type) END AS kind,
            ' ' || constraint_index AS name, part, referenced_table AS parent, referenced_column_names[place] AS parent_part
        FROM duckdb_constraints(), unnest(constraint_column_names) WITH ORDINALITY AS parts(part, place)
        WHERE constraint_type <> 'CHECK'
        UNION ALL
        SELECT database_name, schema_name, table_name, 'unique', index_name,
            CASE WHEN part LIKE '"%"' THEN replace(part[2:-2], '""', '"') WHEN part NOT LIKE '%(%' THEN part END, '', ''
        FROM duckdb_indexes(), unnest(CAST(expressions AS VARCHAR[])) AS parts(part) WHERE is_unique
    ) WHERE database_name = current_database() AND schema_name = $schema AND table_name = $table"#;

/// A table function such as `read_csv` reads what no snapshot covers, so it counts as varying.
const DEFINITIONS: &str = "SELECT 'table', schema_name, table_name, '', sql FROM duckdb_tables()
    WHERE database_name = current_database() AND lower(table_name) IN ($names)
    UNION ALL
    SELECT 'view', schema_name, view_name, sql, '' FROM duckdb_views()
    WHERE database_name = current_database() AND lower(view_name) IN ($names)
    UNION ALL
    SELECT DISTINCT CASE WHEN function_type = 'table' OR stability <> 'CONSISTENT' THEN 'varying' ELSE 'function' END,
        CASE WHEN NOT internal THEN schema_name END, function_name, coalesce(macro_definition, ''),
        CASE WHEN NOT internal THEN CAST(parameters AS VARCHAR) ELSE '' END
    FROM duckdb_functions() WHERE lower(function_name) IN ($names)
        AND (NOT internal OR function_type = 'table' OR stability <> 'CONSISTENT')";
