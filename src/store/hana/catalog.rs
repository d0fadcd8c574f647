//! HANA's catalog, from the views in `SYS`, and the statements of `capture`.

use crate::sql::dialect::hana;
use crate::store::changes::Capture;
use crate::store::notes::CatalogQueries;
use crate::store::vendor::{self, catalog::VendorCatalog};

pub const CATALOG: VendorCatalog = VendorCatalog {
    schemas: "SELECT SCHEMA_NAME FROM SYS.SCHEMAS UNION SELECT 'PUBLIC' FROM DUMMY",
    tables: "SELECT TABLE_NAME FROM SYS.TABLES WHERE SCHEMA_NAME = {0} AND IS_USER_DEFINED_TYPE = 'FALSE'
UNION ALL SELECT VIEW_NAME FROM SYS.VIEWS WHERE SCHEMA_NAME = {0}
UNION ALL SELECT SYNONYM_NAME FROM SYS.SYNONYMS WHERE SCHEMA_NAME = {0} AND OBJECT_TYPE IN ('TABLE', 'VIEW', 'SYNONYM')",
    synonym: "SELECT OBJECT_SCHEMA, CASE WHEN OBJECT_DATABASE IS NULL THEN OBJECT_NAME END
FROM SYS.SYNONYMS WHERE SCHEMA_NAME = {0} AND SYNONYM_NAME = {1}",
    // Only a table made with RECORD COMMIT TIMESTAMP has row versions. A restart may have been a recovery.
    table: "SELECT
  CASE WHEN t.TABLE_TYPE IN ('ROW', 'COLUMN') THEN 'table' ELSE 'virtual' END,
  m.RECORD_COUNT,
  t.TABLE_OID,
  TO_NVARCHAR(t.CREATE_TIME),
  CASE WHEN t.HAS_RECORD_COMMIT_TIMESTAMP = 'TRUE' THEN TO_NVARCHAR(d.START_TIME) END
FROM SYS.TABLES t
LEFT JOIN SYS.M_TABLES m ON m.SCHEMA_NAME = t.SCHEMA_NAME AND m.TABLE_NAME = t.TABLE_NAME
LEFT JOIN SYS.M_DATABASE d ON 1 = 1
WHERE t.SCHEMA_NAME = {0} AND t.TABLE_NAME = {1}
UNION ALL
SELECT 'view', NULL, VIEW_OID, TO_NVARCHAR(CREATE_TIME), NULL FROM SYS.VIEWS WHERE SCHEMA_NAME = {0} AND VIEW_NAME = {1}",
    columns: "SELECT
  COLUMN_NAME,
  DATA_TYPE_NAME || CASE
    WHEN DATA_TYPE_NAME = 'DECIMAL' AND SCALE IS NOT NULL THEN '(' || LENGTH || ',' || SCALE || ')'
    WHEN DATA_TYPE_NAME IN ('CHAR', 'NCHAR', 'VARCHAR', 'NVARCHAR', 'ALPHANUM', 'SHORTTEXT', 'BINARY', 'VARBINARY')
      THEN '(' || LENGTH || ')'
    ELSE ''
  END,
  CASE WHEN GENERATION_TYPE LIKE 'ALWAYS%' THEN 'Y' END,
  CASE WHEN GENERATION_TYPE = 'ALWAYS CALCULATED AS' THEN 'Y' END
FROM (
  SELECT COLUMN_NAME, DATA_TYPE_NAME, LENGTH, SCALE, GENERATION_TYPE, POSITION
  FROM SYS.TABLE_COLUMNS WHERE SCHEMA_NAME = {0} AND TABLE_NAME = {1} AND IS_HIDDEN = 'FALSE'
  UNION ALL
  SELECT COLUMN_NAME, DATA_TYPE_NAME, LENGTH, SCALE, NULL, POSITION
  FROM SYS.VIEW_COLUMNS WHERE SCHEMA_NAME = {0} AND VIEW_NAME = {1}
)
ORDER BY POSITION",
    key: "SELECT COLUMN_NAME FROM SYS.CONSTRAINTS
WHERE SCHEMA_NAME = {0} AND TABLE_NAME = {1} AND IS_PRIMARY_KEY = 'TRUE'
ORDER BY POSITION",
    referring: "SELECT DISTINCT TABLE_NAME FROM SYS.REFERENTIAL_CONSTRAINTS
WHERE REFERENCED_SCHEMA_NAME = {0} AND REFERENCED_TABLE_NAME = {1}",
    cascading: "SELECT COLUMN_NAME FROM SYS.REFERENTIAL_CONSTRAINTS
WHERE SCHEMA_NAME = {0} AND TABLE_NAME = {1} AND (DELETE_RULE <> 'RESTRICT' OR UPDATE_RULE <> 'RESTRICT')",
    shown: "SELECT BASE_SCHEMA_NAME, BASE_OBJECT_NAME FROM SYS.OBJECT_DEPENDENCIES
WHERE DEPENDENT_SCHEMA_NAME = {0} AND DEPENDENT_OBJECT_NAME = {1} AND BASE_OBJECT_TYPE IN ('TABLE', 'VIEW')
ORDER BY 1, 2",
    routines: "SELECT
  f.FUNCTION_NAME,
  p.DATA_TYPE_NAME,
  f.INPUT_PARAMETER_COUNT,
  CASE f.IS_DETERMINISTIC WHEN 'TRUE' THEN 'Y' END,
  f.DEFINITION
FROM SYS.FUNCTIONS f
JOIN SYS.FUNCTION_PARAMETERS p ON p.FUNCTION_OID = f.FUNCTION_OID AND p.PARAMETER_TYPE = 'RETURN'
WHERE f.SCHEMA_NAME = {0} AND UPPER(f.FUNCTION_NAME) = UPPER({1}) AND f.FUNCTION_USAGE_TYPE = 'SCALAR'
  AND f.RETURN_VALUE_COUNT = 1",
    column: hana::column,
    pseudo_column: Some([hana::ROW_VERSION, "BIGINT"]),
};

pub const CATALOG_QUERIES: CatalogQueries = CatalogQueries {
    comments: &[
        "SELECT TABLE_NAME, '', COMMENTS FROM SYS.TABLES WHERE SCHEMA_NAME = $schema AND COMMENTS IS NOT NULL",
        "SELECT TABLE_NAME, COLUMN_NAME, COMMENTS FROM SYS.TABLE_COLUMNS
WHERE SCHEMA_NAME = $schema AND COMMENTS IS NOT NULL",
    ],
    views: &["SELECT VIEW_NAME, '', DEFINITION FROM SYS.VIEWS WHERE SCHEMA_NAME = $schema AND DEFINITION IS NOT NULL"],
    functions: &["SELECT LOWER(FUNCTION_NAME), '', '' FROM SYS.FUNCTIONS WHERE SCHEMA_NAME = $schema"],
    indexes: Some(
        "SELECT INDEX_NAME, CASE WHEN \"CONSTRAINT\" IS NOT NULL THEN 'Y' END, COLUMN_NAME FROM SYS.INDEX_COLUMNS
WHERE SCHEMA_NAME = $schema AND TABLE_NAME = $table ORDER BY INDEX_NAME, POSITION",
    ),
    index_names: Some("SELECT INDEX_NAME FROM SYS.INDEXES WHERE SCHEMA_NAME = $schema"),
    grants: Some(
        "SELECT PRIVILEGE, GRANTEE FROM SYS.GRANTED_PRIVILEGES WHERE SCHEMA_NAME = $schema AND OBJECT_NAME = $table",
    ),
    view: Some("SELECT DEFINITION FROM SYS.VIEWS WHERE SCHEMA_NAME = $schema AND VIEW_NAME = $table"),
    ..CatalogQueries::NOTHING
};

/// Returns the statements for the log table and then its triggers. An update logs both keys, even if they are equal.
pub fn capture(capture: &Capture) -> Vec<String> {
    let table = capture.dialect.table(capture.table);
    let log = capture.dialect.table(capture.log);
    let trigger = |(event, rows): (&str, &[&str])| {
        let name = vendor::trigger_name(capture, event);
        let named = itertools::join(rows.iter().map(|row| format!("{row} ROW {row}_ROW")), ", ");
        let inserts: String =
            rows.iter().map(|row| format!("  {};\n", capture.insert(&log, &format!(":{row}_ROW")))).collect();
        format!(
            "CREATE OR REPLACE TRIGGER {name} AFTER {event} ON {table}\nREFERENCING {named} FOR EACH ROW\nBEGIN\n{inserts}END"
        )
    };
    let triggers = [("INSERT", &["NEW"][..]), ("UPDATE", &["OLD", "NEW"]), ("DELETE", &["OLD"])].map(trigger);
    let create = vendor::create_log(capture, "BIGINT PRIMARY KEY GENERATED BY DEFAULT AS IDENTITY");
    [create].into_iter().chain(triggers).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn statements_stay_as_reviewed() {
        insta::assert_snapshot!("queries", CATALOG.queries().join(";\n\n"));
        insta::assert_snapshot!("capture", vendor::samples::capture(&hana::Hana, capture));
    }
}
