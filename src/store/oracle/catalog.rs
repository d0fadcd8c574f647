//! Oracle's catalog, from the `ALL_` views, and the statements of `capture`.

use itertools::Itertools;

use crate::sql::dialect::oracle;
use crate::store::changes::Capture;
use crate::store::notes::CatalogQueries;
use crate::store::vendor::{self, catalog::VendorCatalog};

pub const CATALOG: VendorCatalog = VendorCatalog {
    schemas: "SELECT username FROM all_users UNION SELECT 'PUBLIC' FROM DUAL",
    tables: "SELECT table_name FROM all_tables WHERE owner = {0} AND nested = 'NO' AND secondary = 'N' AND dropped = 'NO'
  AND COALESCE(iot_type, 'IOT') = 'IOT'
UNION ALL SELECT view_name FROM all_views WHERE owner = {0}
UNION ALL SELECT synonym_name FROM all_synonyms s WHERE owner = {0} AND (db_link IS NOT NULL OR EXISTS (SELECT 1 FROM all_objects o
  WHERE o.owner = s.table_owner AND o.object_name = s.table_name AND o.object_type IN ('TABLE', 'VIEW', 'SYNONYM')))",
    synonym: "SELECT table_owner, CASE WHEN db_link IS NULL THEN table_name END
FROM all_synonyms WHERE owner = {0} AND synonym_name = {1}",
    // ORA_ROWSCN is not to be relied on in an index-organized table, nor under a policy, and an exchanged partition
    // brings its own.
    table: "SELECT
  CASE WHEN o.object_type = 'VIEW' THEN 'view' WHEN x.table_name IS NULL THEN 'table' ELSE 'external' END,
  t.num_rows,
  o.object_id,
  o.timestamp,
  CASE WHEN t.iot_type IS NULL AND t.partitioned = 'NO' AND t.temporary = 'N' AND x.table_name IS NULL
    AND NOT EXISTS (SELECT 1 FROM all_policies p WHERE p.object_owner = o.owner AND p.object_name = o.object_name)
  THEN TO_CHAR(o.data_object_id) END
FROM all_objects o
LEFT JOIN all_tables t ON t.owner = o.owner AND t.table_name = o.object_name
LEFT JOIN all_external_tables x ON x.owner = o.owner AND x.table_name = o.object_name
WHERE o.owner = {0} AND o.object_name = {1} AND o.object_type IN ('TABLE', 'VIEW')",
    columns: "SELECT
  c.column_name,
  c.data_type || CASE
    WHEN c.data_type = 'NUMBER' AND c.data_scale IS NOT NULL
      THEN '(' || COALESCE(c.data_precision, 38) || NULLIF(',' || c.data_scale, ',0') || ')'
    WHEN c.data_type IN ('CHAR', 'VARCHAR2')
      THEN '(' || c.char_length || CASE c.char_used WHEN 'C' THEN ' CHAR)' ELSE ' BYTE)' END
    WHEN c.data_type IN ('NCHAR', 'NVARCHAR2') THEN '(' || c.char_length || ')'
    WHEN c.data_type = 'RAW' THEN '(' || c.data_length || ')'
  END || CASE WHEN c.collation NOT IN ('USING_NLS_COMP', 'BINARY') THEN ' COLLATE ' || c.collation END,
  CASE WHEN c.virtual_column = 'YES' AND c.data_type <> 'XMLTYPE' OR i.generation_type = 'ALWAYS' THEN 'Y' END,
  CASE WHEN c.virtual_column = 'YES' THEN 'Y' END
FROM all_tab_cols c
LEFT JOIN all_tab_identity_cols i ON i.owner = c.owner AND i.table_name = c.table_name AND i.column_name = c.column_name
WHERE c.owner = {0} AND c.table_name = {1} AND c.hidden_column = 'NO'
ORDER BY c.column_id",
    key: "SELECT c.column_name
FROM all_constraints k
JOIN all_cons_columns c ON c.owner = k.owner AND c.constraint_name = k.constraint_name
WHERE k.owner = {0} AND k.table_name = {1} AND k.constraint_type = 'P' AND k.status = 'ENABLED' AND k.validated = 'VALIDATED'
ORDER BY c.position",
    referring: "SELECT DISTINCT f.table_name
FROM all_constraints f
JOIN all_constraints k ON k.owner = f.r_owner AND k.constraint_name = f.r_constraint_name
WHERE k.owner = {0} AND k.table_name = {1} AND f.constraint_type = 'R' AND f.status = 'ENABLED'",
    cascading: "SELECT c.column_name
FROM all_constraints f
JOIN all_cons_columns c ON c.owner = f.owner AND c.constraint_name = f.constraint_name
WHERE f.owner = {0} AND f.table_name = {1} AND f.delete_rule IN ('CASCADE', 'SET NULL') AND f.status = 'ENABLED'",
    shown: "SELECT referenced_owner, referenced_name
FROM all_dependencies
WHERE owner = {0} AND name = {1} AND type = 'VIEW' AND referenced_type IN ('TABLE', 'VIEW')
ORDER BY 1, 2",
    routines: "SELECT
  o.object_name,
  r.data_type,
  (SELECT count(*) FROM all_arguments a WHERE a.object_id = o.object_id AND a.position > 0 AND a.data_level = 0),
  CASE WHEN p.deterministic = 'YES' AND NOT EXISTS (SELECT 1 FROM all_dependencies d
    WHERE d.owner = o.owner AND d.name = o.object_name AND d.referenced_owner <> 'SYS') THEN 'Y' END,
  TO_CHAR(o.last_ddl_time, 'YYYY-MM-DD HH24:MI:SS')
FROM all_objects o
JOIN all_procedures p ON p.object_id = o.object_id
JOIN all_arguments r ON r.object_id = o.object_id AND r.position = 0 AND r.data_level = 0
WHERE o.owner = {0} AND UPPER(o.object_name) = UPPER({1}) AND o.object_type = 'FUNCTION'",
    column: oracle::column,
    pseudo_column: Some([oracle::ROW_VERSION, "NUMBER"]),
};

pub const CATALOG_QUERIES: CatalogQueries = CatalogQueries {
    comments: &[
        "SELECT table_name, '', comments FROM all_tab_comments WHERE owner = $schema AND comments IS NOT NULL",
        "SELECT table_name, column_name, comments FROM all_col_comments WHERE owner = $schema AND comments IS NOT NULL",
    ],
    // A longer query would be cut short.
    views: &["SELECT view_name, '', text_vc FROM all_views WHERE owner = $schema AND text_length <= 4000"],
    functions: &[
        "SELECT LOWER(object_name), '', '' FROM all_objects WHERE owner = $schema AND object_type = 'FUNCTION'",
    ],
    indexes: Some(
        "SELECT i.index_name, CASE i.uniqueness WHEN 'UNIQUE' THEN 'Y' END, c.column_name
FROM all_indexes i JOIN all_ind_columns c ON c.index_owner = i.owner AND c.index_name = i.index_name
WHERE i.table_owner = $schema AND i.table_name = $table ORDER BY i.index_name, c.column_position",
    ),
    index_names: Some("SELECT index_name FROM user_indexes"),
    grants: Some("SELECT privilege, grantee FROM all_tab_privs WHERE table_schema = $schema AND table_name = $table"),
    view: Some("SELECT text_vc FROM all_views WHERE owner = $schema AND view_name = $table"),
    ..CatalogQueries::NOTHING
};

/// Returns the statements for the log table and then its trigger.
pub fn capture(capture: &Capture) -> Vec<String> {
    let table = capture.dialect.table(capture.table);
    let log = capture.dialect.table(capture.log);
    let names = capture.log.columns.iter().map(|column| capture.dialect.quote(&column.name));
    let has_moved = names.map(|name| format!(":OLD.{name} <> :NEW.{name}")).join(" OR ");
    let trigger = format!(
        "CREATE OR REPLACE TRIGGER {} AFTER INSERT OR UPDATE OR DELETE ON {table} FOR EACH ROW\nBEGIN\n  \
         IF DELETING OR UPDATING AND ({has_moved}) THEN {}; END IF;\n  IF NOT DELETING THEN {}; END IF;\nEND;",
        vendor::trigger_name(capture, "log"),
        capture.insert(&log, ":OLD"),
        capture.insert(&log, ":NEW"),
    );
    vec![vendor::create_log(capture, "NUMBER(18) GENERATED ALWAYS AS IDENTITY (ORDER) PRIMARY KEY"), trigger]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn statements_stay_as_reviewed() {
        insta::assert_snapshot!("queries", CATALOG.queries().join(";\n\n"));
        insta::assert_snapshot!("capture", vendor::samples::capture(&oracle::Oracle::default(), capture));
    }
}
