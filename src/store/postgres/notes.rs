//! Comments, views and functions, from `pg_catalog`.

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
    definitions: Some(DEFINITIONS),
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
