//! The session's settings.

/// What the dialect's SQL and the codec take for granted.
pub const SESSION: &str = "SET TimeZone = 'UTC'; SET DateStyle = 'ISO, YMD'; SET IntervalStyle = 'postgres';
    SET extra_float_digits = 3; SET bytea_output = 'hex'; SET client_min_messages = 'error'";
