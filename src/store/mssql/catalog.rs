//! SQL Server's catalog, from the views in `sys`, and the statements of `capture`.

use crate::sql::dialect::mssql;
use crate::sql::statement;
use crate::store::changes::Capture;
use crate::store::notes::CatalogQueries;
use crate::store::vendor::{self, catalog::VendorCatalog};

/// Builds the SQL that describes a query's result, in the form of `VendorCatalog::columns`.
macro_rules! described {
    ($query:literal) => {
        concat!(
            "SELECT
  name,
  system_type_name + CASE
    WHEN collation_name = CAST(DATABASEPROPERTYEX(DB_NAME(), 'Collation') AS sysname) THEN N' COLLATE DATABASE_DEFAULT'
    ELSE COALESCE(N' COLLATE ' + collation_name, N'')
  END,
  CASE WHEN is_identity_column = 1 OR is_computed_column = 1 OR system_type_name = 'timestamp' THEN 'Y' END,
  CASE WHEN is_computed_column = 1 THEN 'Y' END,
  error_message
FROM sys.dm_exec_describe_first_result_set(",
            $query,
            ", NULL, 0)
ORDER BY column_ordinal"
        )
    };
}

/// Describes the query that stands for `{0}`. If the query is wrong, a fifth column says why.
pub const DESCRIBE: &str = described!("{0}");

pub const CATALOG: VendorCatalog = VendorCatalog {
    schemas: "SELECT name FROM sys.schemas",
    tables: "SELECT name FROM sys.objects WHERE schema_id = SCHEMA_ID({0}) AND (type IN ('U', 'V')
  OR type = 'SN' AND COALESCE(CAST(OBJECTPROPERTYEX(object_id, 'BaseType') AS char(2)), 'U') IN ('U', 'V'))",
    synonym: "SELECT OBJECT_SCHEMA_NAME(OBJECT_ID(base_object_name)),
  CASE WHEN PARSENAME(base_object_name, 4) IS NULL AND COALESCE(PARSENAME(base_object_name, 3), DB_NAME()) = DB_NAME()
  THEN OBJECT_NAME(OBJECT_ID(base_object_name)) END
FROM sys.synonyms WHERE schema_id = SCHEMA_ID({0}) AND name = {1}",
    // A restore starts a new recovery fork, and a restart a new tempdb.
    table: "SELECT
  CASE o.type WHEN 'V' THEN 'view' ELSE 'table' END,
  (SELECT SUM(p.rows) FROM sys.partitions p WHERE p.object_id = o.object_id AND p.index_id < 2),
  CONCAT(o.object_id, ' ', CONVERT(varchar(23), o.create_date, 121)),
  CASE o.type WHEN 'V' THEN CONVERT(varchar(23), o.modify_date, 121) END,
  CASE o.type WHEN 'U' THEN CONCAT(
    CONVERT(varchar(23), o.modify_date, 121),
    (SELECT recovery_fork_guid FROM sys.database_recovery_status WHERE database_id = DB_ID()),
    (SELECT CONVERT(varchar(23), create_date, 121) FROM sys.databases WHERE name = 'tempdb')
  ) END
FROM sys.objects o
WHERE o.schema_id = SCHEMA_ID({0}) AND o.name = {1} AND o.type IN ('U', 'V')",
    columns: described!("N'SELECT * FROM ' + QUOTENAME({0}) + N'.' + QUOTENAME({1})"),
    key: "SELECT COL_NAME(c.object_id, c.column_id)
FROM sys.indexes i
JOIN sys.index_columns c ON c.object_id = i.object_id AND c.index_id = i.index_id AND c.key_ordinal > 0
WHERE i.object_id = OBJECT_ID(QUOTENAME({0}) + N'.' + QUOTENAME({1})) AND i.is_primary_key = 1 AND i.is_disabled = 0
ORDER BY c.key_ordinal",
    referring: "SELECT DISTINCT OBJECT_NAME(parent_object_id)
FROM sys.foreign_keys
WHERE referenced_object_id = OBJECT_ID(QUOTENAME({0}) + N'.' + QUOTENAME({1})) AND is_disabled = 0",
    cascading: "SELECT COL_NAME(c.parent_object_id, c.parent_column_id)
FROM sys.foreign_keys f
JOIN sys.foreign_key_columns c ON c.constraint_object_id = f.object_id
WHERE f.parent_object_id = OBJECT_ID(QUOTENAME({0}) + N'.' + QUOTENAME({1})) AND f.is_disabled = 0
  AND f.delete_referential_action + f.update_referential_action > 0",
    shown: "SELECT TABLE_SCHEMA, TABLE_NAME
FROM INFORMATION_SCHEMA.VIEW_TABLE_USAGE
WHERE VIEW_SCHEMA = {0} AND VIEW_NAME = {1}
ORDER BY 1, 2",
    routines: "SELECT
  o.name,
  CONCAT(TYPE_NAME(r.system_type_id), CASE WHEN r.system_type_id IN (106, 108) THEN CONCAT('(', r.precision, ',', r.scale, ')') END),
  (SELECT COUNT(*) FROM sys.parameters a WHERE a.object_id = o.object_id AND a.parameter_id > 0),
  CASE WHEN OBJECTPROPERTY(o.object_id, 'IsDeterministic') = 1 AND OBJECTPROPERTYEX(o.object_id, 'UserDataAccess') = 0 THEN 'Y' END,
  CONVERT(varchar(23), o.modify_date, 121)
FROM sys.objects o
JOIN sys.parameters r ON r.object_id = o.object_id AND r.parameter_id = 0
WHERE o.schema_id = SCHEMA_ID({0}) AND UPPER(o.name) = UPPER({1}) AND o.type IN ('FN', 'FS')",
    column: mssql::column,
    pseudo_column: None,
};

pub const CATALOG_QUERIES: CatalogQueries = CatalogQueries {
    comments: &["SELECT o.name, COALESCE(COL_NAME(p.major_id, p.minor_id), N''), CAST(p.value AS nvarchar(4000))
FROM sys.extended_properties p
JOIN sys.objects o ON o.object_id = p.major_id
WHERE p.class = 1 AND p.name = N'MS_Description' AND o.schema_id = SCHEMA_ID($schema)"],
    views: &["SELECT name, N'', OBJECT_DEFINITION(object_id) FROM sys.views WHERE schema_id = SCHEMA_ID($schema)"],
    functions: &["SELECT LOWER(name), N'', N'' FROM sys.objects
WHERE schema_id = SCHEMA_ID($schema) AND type IN ('FN', 'FS')"],
    indexes: Some(
        "SELECT i.name, CASE WHEN i.is_unique = 1 THEN N'Y' END, COL_NAME(c.object_id, c.column_id)
FROM sys.indexes i JOIN sys.index_columns c ON c.object_id = i.object_id AND c.index_id = i.index_id
WHERE i.object_id = OBJECT_ID(QUOTENAME($schema) + N'.' + QUOTENAME($table)) AND i.has_filter = 0 AND c.key_ordinal > 0
ORDER BY i.index_id, c.key_ordinal",
    ),
    index_names: Some(
        "SELECT name FROM sys.indexes WHERE object_id = OBJECT_ID(QUOTENAME($schema) + N'.' + QUOTENAME($table))",
    ),
    grants: Some(
        "SELECT permission_name, CASE grantee_principal_id WHEN 0 THEN N'PUBLIC' ELSE USER_NAME(grantee_principal_id) END
FROM sys.database_permissions WHERE class = 1 AND minor_id = 0 AND state IN ('G', 'W')
  AND major_id = OBJECT_ID(QUOTENAME($schema) + N'.' + QUOTENAME($table))",
    ),
    view: Some(
        "SELECT OBJECT_DEFINITION(object_id) FROM sys.views WHERE schema_id = SCHEMA_ID($schema) AND name = $table",
    ),
    grammar: &sqlparser::dialect::MsSqlDialect {},
    ..CatalogQueries::NOTHING
};

/// Returns the statements for the log table and then its trigger. An update logs both keys, even if they are equal.
pub fn capture(capture: &Capture) -> Vec<String> {
    let table = capture.dialect.table(capture.table);
    let log = capture.dialect.table(capture.log);
    let name = vendor::trigger_name(capture, "log");
    let key = statement::names(capture.dialect, &capture.log.columns);
    let trigger = format!(
        "CREATE OR ALTER TRIGGER {name} ON {table} AFTER INSERT, UPDATE, DELETE AS\nBEGIN\n  SET NOCOUNT ON;\n  \
         INSERT INTO {log} ({key}) SELECT {key} FROM deleted UNION ALL SELECT {key} FROM inserted;\nEND"
    );
    vec![vendor::create_log(capture, "bigint IDENTITY PRIMARY KEY"), trigger]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn statements_stay_as_reviewed() {
        insta::assert_snapshot!("queries", CATALOG.queries().join(";\n\n"));
        insta::assert_snapshot!("capture", vendor::samples::capture(&mssql::Mssql, capture));
    }
}
