//! The session's settings, and the warnings that stand for errors.

use itertools::Itertools;
use mysql_async::prelude::Queryable;

use super::MysqlConnection;
use crate::error::{Cause, Error, Result};
use crate::sql::dialect::mysql::string;

/// The longest wait that a server on any system takes, which is 24 days.
const LONGEST_WAIT: &str = "2147483";

/// Settings that could change a result or cut a run short, with the values that they must have. Not every server has each.
const PINNED: [(&str, &str); 26] = [
    ("big_tables", "OFF"),
    ("check_constraint_checks", "ON"),
    ("completion_type", "NO_CHAIN"),
    ("default_regex_flags", ""),
    ("default_week_format", "0"),
    ("explicit_defaults_for_timestamp", "ON"),
    ("foreign_key_checks", "ON"),
    ("idle_readonly_transaction_timeout", "0"),
    ("idle_transaction_timeout", "0"),
    ("idle_write_transaction_timeout", "0"),
    // Otherwise a table is refused if its rows could be too long, as those of SAP's widest tables could.
    ("innodb_strict_mode", "OFF"),
    ("lc_messages", "en_US"),
    ("max_error_count", "1024"),
    ("max_execution_time", "0"),
    ("max_statement_time", "0.000000"),
    ("net_read_timeout", LONGEST_WAIT),
    ("net_write_timeout", LONGEST_WAIT),
    ("note_verbosity", "basic,explain"),
    ("sql_auto_is_null", "OFF"),
    ("sql_if_exists", "OFF"),
    ("sql_quote_show_create", "ON"),
    ("standard_compliant_cte", "ON"),
    ("system_versioning_asof", "DEFAULT"),
    ("unique_checks", "ON"),
    ("wait_timeout", LONGEST_WAIT),
    ("windowing_use_high_precision", "ON"),
];

impl MysqlConnection {
    /// Sets what the dialect's SQL takes for granted. The limits are lifted because passing them cuts results short.
    pub(super) fn set_up(&self) -> Result<()> {
        let own = match self.dialect.is_mariadb {
            // At level 8, MariaDB joins by hash only where there is no index. At a lower one, it may ignore an index.
            true => {
                "max_recursive_iterations = 4294967295, join_cache_level = 8, join_buffer_size = 16777216,
                join_buffer_space_limit = 67108864, optimizer_switch = 'subquery_cache=off,join_cache_bka=on,mrr=off'"
            }
            // MySQL's merging of subqueries gives wrong rows: it takes an outer join's constants for never NULL, and
            // mixes up two readings of one CTE.
            false => "cte_max_recursion_depth = 4294967295, optimizer_switch = 'derived_merge=off'",
        };
        self.run(&format!(
            "SET NAMES utf8mb4 COLLATE {}, time_zone = '+00:00', lc_time_names = 'en_US', div_precision_increment = 30, autocommit = 1,
            sql_mode = 'STRICT_ALL_TABLES,ERROR_FOR_DIVISION_BY_ZERO,NO_UNSIGNED_SUBTRACTION,NO_AUTO_VALUE_ON_ZERO,NO_ZERO_DATE,NO_ZERO_IN_DATE,NO_ENGINE_SUBSTITUTION',
            group_concat_max_len = 1073741824, max_sort_length = 65536,
            sort_buffer_size = CAST(GREATEST(@@sort_buffer_size, 16777216) AS UNSIGNED),
            sql_select_limit = 18446744073709551615, sql_safe_updates = 0, sql_notes = 1,
            sql_big_selects = 1, {}",
            self.dialect.exact_collation(),
            own,
        ))?;
        if self.server.refuses_scratch_in_transactions() {
            self.pin("binlog_format", "MIXED")?;
        }
        self.pin_settings()
    }

    fn pin_settings(&self) -> Result<()> {
        let names = PINNED.iter().map(|(name, _)| string(name)).join(", ");
        let listing = format!("SHOW SESSION VARIABLES WHERE Variable_name IN ('old_mode', {names})");
        for (name, value) in self.query::<(String, String)>(&listing)? {
            let wanted = match PINNED.iter().find(|(pinned, _)| *pinned == name) {
                Some((_, wanted)) => wanted,
                // Of the flags of `old_mode`, this one only says what the name `utf8` stands for.
                None => value.split(',').find(|flag| *flag == "UTF8_IS_UTF8MB3").unwrap_or(""),
            };
            if wanted != value {
                self.pin(&name, wanted)?;
            }
        }
        Ok(())
    }

    fn pin(&self, name: &str, value: &str) -> Result<()> {
        // MariaDB before 10.6.9 fixes `explicit_defaults_for_timestamp` when it starts.
        const READ_ONLY: u16 = 1238;
        // MySQL lets only an administrator set these. Where one matters after all, a statement fails.
        const RESTRICTED: [&str; 3] = ["binlog_format", "innodb_strict_mode", "max_error_count"];
        const NEEDS_A_RIGHT: u16 = 1227;
        let needs_no_quotes = value == "DEFAULT" || value.parse::<f64>().is_ok();
        let statement = format!("SET {name} = {}", if needs_no_quotes { value.into() } else { string(value).text });
        match self.runtime.block_on(self.inner.borrow_mut().query_drop(statement)) {
            Err(mysql_async::Error::Server(error))
                if error.code == READ_ONLY || error.code == NEEDS_A_RIGHT && RESTRICTED.contains(&name) =>
            {
                Ok(())
            }
            outcome => Ok(outcome?),
        }
    }

    /// A warning means that a value was cut, rounded or replaced by NULL.
    pub(super) fn fail_on_warnings(&self) -> Result<()> {
        // These codes are about speed, replication, spelling or how long a row could be, not about values.
        const HARMLESS: [u32; 10] = [139, 1003, 1105, 1276, 1287, 1592, 1681, 1739, 3170, 4176];
        if self.inner.borrow().get_warnings() == 0 {
            return Ok(());
        }
        // MariaDB gives a lossy cast the catch-all code 1105, so only its words tell it from the harmless notes.
        let is_harmless =
            |(_, code, message): &(String, u32, String)| HARMLESS.contains(code) && !message.starts_with("Cast to");
        let warnings: Vec<(String, u32, String)> = self.query("SHOW WARNINGS")?;
        if warnings.is_empty() {
            return Err(
                Error::run("the server has a warning, and does not say which").hint("set its max_error_count above 0")
            );
        }
        let harmful = warnings.into_iter().find(|warning| !is_harmless(warning));
        harmful.map_or(Ok(()), |(_, _, message)| Err(Error::run(message).caused_by(Some(Cause::BadValue))))
    }
}
