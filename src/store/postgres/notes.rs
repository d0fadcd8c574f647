//! Comments, views, functions and constraints, from `pg_catalog`.

use crate::store::notes::CatalogQueries;

pub const CATALOG_QUERIES: CatalogQueries = CatalogQueries {
    comments: &["SELECT c.relname::text, coalesce(a.attname::text, ''), d.description
        FROM pg_description d
        JOIN pg_class c ON c.oid = d.objoid AND d.classoid = 'pg_class'::regclass
        LEFT JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum = d.objsubid
        WHERE c.relnamespace = to_regnamespace(quote_ident($schema))"],
    views: &["SELECT relname::text, ''::text, pg_get_viewdef(oid) FROM pg_class
        WHERE relnamespace = to_regnamespace(quote_ident($schema)) AND relkind IN ('v', 'm')"],
    functions: &["SELECT lower(proname)::text, ''::text, ''::text FROM pg_proc
        WHERE pronamespace = to_regnamespace(quote_ident($schema)) AND provolatile <> 'i'
            AND pronamespace <> 'pg_catalog'::regnamespace"],
    parents: &["SELECT child.relname::text, parent.relname::text, ''::text FROM pg_constraint k
        JOIN pg_class child ON child.oid = k.conrelid
        JOIN pg_class parent ON parent.oid = k.confrelid AND parent.relnamespace = child.relnamespace
        WHERE k.contype = 'f' AND k.connamespace = to_regnamespace(quote_ident($schema))"],
    partitions: &["SELECT part.relname::text, whole.relname::text, ''::text
        FROM pg_class part, pg_partition_ancestors(part.oid) AS above, pg_class whole
        WHERE part.relispartition AND part.relkind IN ('r', 'p', 'f') AND whole.oid = above.relid AND whole.oid <> part.oid
            AND part.relnamespace = to_regnamespace(quote_ident($schema)) AND whole.relnamespace = part.relnamespace"],
    constraints: Some(CONSTRAINTS),
    definitions: Some(DEFINITIONS),
    indexes: Some(INDEXES),
    index_names: Some("SELECT relname::text FROM pg_class WHERE relnamespace = to_regnamespace(quote_ident($schema))"),
    grants: Some(GRANTS),
    view: Some(
        "SELECT pg_get_viewdef(oid) FROM pg_class
        WHERE relnamespace = to_regnamespace(quote_ident($schema)) AND relname = $table AND relkind = 'v'",
    ),
    grammar: &sqlparser::dialect::PostgreSqlDialect {},
};

/// Oids from 16384 on are users' objects. Of PostgreSQL's own functions, only those that vary or aggregate are given,
/// except for the listed ones, which depend only on settings that downflow's session fixes.
const DEFINITIONS: &str = "WITH relation AS (
        SELECT c.*, nspname::text AS schema FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
        WHERE relname = ANY (ARRAY[$names]::name[]) AND relkind IN ('r', 'p', 'v', 'm', 'f') AND relpersistence <> 't'
    ), routine AS (
        SELECT p.*, nspname::text AS schema, lanname IN ('c', 'internal') AS is_compiled
        FROM pg_proc p JOIN pg_namespace n ON n.oid = p.pronamespace JOIN pg_language l ON l.oid = p.prolang
        WHERE proname = ANY (ARRAY[$names]::name[])
    )
    SELECT CASE WHEN relkind IN ('v', 'm') THEN 'view' ELSE 'table' END, schema, relname::text,
        CASE WHEN relkind <> 'f' THEN coalesce(pg_get_viewdef(r.oid), '') END,
        (SELECT concat(r.oid, array_agg((attnum, attname, atttypid, atttypmod) ORDER BY attnum),
                CASE WHEN max(atttypid::int8) >= 16384 THEN ARRAY(SELECT enumlabel FROM pg_enum ORDER BY oid) END)
         FROM pg_attribute WHERE attrelid = r.oid AND attnum > 0)
    FROM relation r
    UNION ALL
    SELECT 'policy', schema, relname::text, coalesce(pg_get_expr(polqual, polrelid), ''), concat(polpermissive, polroles, polcmd)
    FROM relation r LEFT JOIN pg_policy ON polrelid = r.oid
    WHERE relrowsecurity AND (row_security_active(r.oid) OR EXISTS (
        SELECT FROM pg_depend WHERE refobjid = r.oid AND classid = 'pg_rewrite'::regclass))
    UNION ALL
    SELECT 'column', schema, relname::text, pg_get_expr(adbin, adrelid), attname::text
    FROM relation r JOIN pg_attribute ON attrelid = r.oid AND attgenerated = 'v' JOIN pg_attrdef ON (adrelid, adnum) = (r.oid, attnum)
    UNION ALL
    SELECT CASE WHEN prokind IN ('a', 'w') THEN 'aggregate' WHEN provolatile = 'i' THEN 'function' ELSE 'varying' END,
        schema, proname::text,
        CASE WHEN NOT is_compiled THEN concat(prosrc, pg_get_function_sqlbody(oid), ' ', pg_get_expr(proargdefaults, 0))
            WHEN provolatile = 'i' THEN '' END,
        concat(prosrc, proconfig, proisstrict, pg_get_function_arguments(oid))
    FROM routine WHERE oid >= 16384
    UNION ALL
    SELECT CASE WHEN bool_or(prokind IN ('a', 'w')) THEN 'aggregate' ELSE 'varying' END, 'pg_catalog', proname::text, '', ''
    FROM routine WHERE oid < 16384 AND proname::text <> ALL (string_to_array('array_to_json array_to_string concat concat_ws '
        'convert convert_from convert_to format json_build_array json_build_object jsonb_build_array jsonb_build_object '
        'row_to_json to_char to_date to_json to_jsonb to_number to_timestamp', ' '))
    GROUP BY proname HAVING proname = 'age' OR NOT bool_or(provolatile = 'i' AND prokind = 'f')
    UNION ALL
    SELECT 'function', NULL, oprname::text, concat(oprcode, '(operands)'), ''
    FROM pg_operator o JOIN pg_proc p ON p.oid = oprcode JOIN pg_language l ON l.oid = p.prolang
    WHERE oprname = ANY (ARRAY[$names]::name[]) AND o.oid >= 16384 AND lanname NOT IN ('c', 'internal')";

/// A partial index counts as one on an expression, since other columns decide whether a row is in it.
/// Without NOT MATERIALIZED, the server would scan the columns of all its tables for each one.
const CONSTRAINTS: &str =
    "WITH target(oid) AS NOT MATERIALIZED (SELECT to_regclass(quote_ident($schema) || '.' || quote_ident($table))::oid)
    SELECT 'unique', i.indexrelid::text, CASE WHEN i.indpred IS NULL THEN a.attname::text END, '', '', ''
    FROM target JOIN pg_index i ON i.indrelid = target.oid AND i.indisunique
    CROSS JOIN generate_series(0, i.indnkeyatts - 1) AS place
    LEFT JOIN pg_attribute a ON (a.attrelid, a.attnum) = (target.oid, i.indkey[place])
    UNION ALL
    SELECT 'foreign key', k.conname::text, own.attname::text, n.nspname::text, c.relname::text, other.attname::text
    FROM target JOIN pg_constraint k ON k.conrelid = target.oid AND k.contype = 'f' AND k.conparentid = 0
    JOIN pg_class c ON c.oid = k.confrelid JOIN pg_namespace n ON n.oid = c.relnamespace
    CROSS JOIN unnest(k.conkey, k.confkey) AS pair(own, other)
    JOIN pg_attribute own ON (own.attrelid, own.attnum) = (k.conrelid, pair.own)
    JOIN pg_attribute other ON (other.attrelid, other.attnum) = (k.confrelid, pair.other)
    UNION ALL
    SELECT kind, '', attname::text, '', '', '' FROM target JOIN pg_attribute ON attrelid = target.oid AND attnum > 0
    JOIN LATERAL (VALUES ('not null', attnotnull), ('fixed', attidentity = 'a')) AS facts(kind, holds) ON holds
    UNION ALL
    SELECT 'deferrable', '', '', '', '', '' FROM target JOIN pg_constraint ON conrelid = target.oid AND condeferrable";

/// A partial or unfinished index stands in for no other.
const INDEXES: &str = "SELECT i.indexrelid::text, CASE WHEN i.indisunique THEN 'Y' END, a.attname::text
    FROM pg_class c JOIN pg_index i ON i.indrelid = c.oid AND i.indpred IS NULL AND i.indisvalid
    CROSS JOIN generate_series(0, i.indnkeyatts - 1) AS place
    LEFT JOIN pg_attribute a ON (a.attrelid, a.attnum) = (c.oid, i.indkey[place])
    WHERE c.relnamespace = to_regnamespace(quote_ident($schema)) AND c.relname = $table
    ORDER BY i.indexrelid, place";

const GRANTS: &str = "SELECT privilege_type, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE pg_get_userbyid(grantee)::text END
    FROM (
        SELECT relacl FROM pg_class WHERE relnamespace = to_regnamespace(quote_ident($schema)) AND relname = $table
        UNION ALL
        SELECT nspacl FROM pg_namespace WHERE nspname = $schema
    ) AS objects(rights), aclexplode(rights)";
