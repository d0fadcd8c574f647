//! The session's settings.

/// The settings that the dialect's SQL and the codec take for granted, whatever the server, database or role has set.
///
/// `lc_monetary` stays, since it says what a stored `money` is worth. So does `row_security`, which can only turn
/// hidden rows into an error. Time limits are lifted as `pg_dump` lifts them, unless the URL or a hook has set them.
/// Text of SQL_ASCII arrives unchecked, so that downflow's own check can name the column. The last statement takes
/// `pg_catalog` out of the search path: it then comes first, and no schema's function or operator stands in for a
/// built-in one.
pub const SESSION: &str = "SET TimeZone = 'UTC'; SET timezone_abbreviations = 'Default'; SET DateStyle = 'ISO, YMD';
    SET IntervalStyle = 'postgres'; SET lc_numeric = 'C'; SET lc_time = 'C'; SET extra_float_digits = 3;
    SET bytea_output = 'hex'; SET xmlbinary = 'base64'; SET xmloption = 'content'; SET client_encoding = 'UTF8';
    SET standard_conforming_strings = on; SET transform_null_equals = off; SET array_nulls = on;
    SET quote_all_identifiers = off; SET gin_fuzzy_search_limit = 0; SET exit_on_error = off;
    SET client_min_messages = 'error'; SET default_transaction_isolation = 'read committed';
    SELECT pg_catalog.set_config(name, '0', false) FROM pg_catalog.pg_settings WHERE source NOT IN ('client', 'session')
        AND name IN ('statement_timeout', 'transaction_timeout', 'idle_in_transaction_session_timeout', 'idle_session_timeout');
    SELECT pg_catalog.set_config('client_encoding', 'SQL_ASCII', false) WHERE pg_catalog.getdatabaseencoding() = 'SQL_ASCII';
    SELECT pg_catalog.set_config('search_path', pg_catalog.array_to_string(ARRAY(
        SELECT pg_catalog.quote_ident(schema) FROM pg_catalog.unnest(others) AS schema), ', '), false)
    FROM pg_catalog.array_remove(pg_catalog.current_schemas(false), 'pg_catalog') AS others
    WHERE pg_catalog.array_position(pg_catalog.current_schemas(false), 'pg_catalog') IS NOT NULL";
