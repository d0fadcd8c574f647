//! The session's settings, and the warnings that stand for errors.

use super::Connection;
use crate::error::{Error, Result};

impl Connection {
    /// What the dialect's SQL takes for granted. The limits are lifted because passing them cuts results short.
    pub(super) fn set_up(&self) -> Result<()> {
        let own = match self.dialect.is_mariadb {
            // So it joins by hash where there is no index. Under a lower level, it would also where there is one.
            true => {
                "max_recursive_iterations = 4294967295, join_cache_level = 8, join_buffer_size = 16777216,
                join_buffer_space_limit = 67108864, optimizer_switch = 'subquery_cache=off,join_cache_bka=on,mrr=off'"
            }
            // Merging subqueries gives wrong rows: it takes an outer join's constants for never NULL, and mixes up two
            // readings of one CTE.
            false => "cte_max_recursion_depth = 4294967295, optimizer_switch = 'derived_merge=off'",
        };
        self.run(&format!(
            "SET NAMES utf8mb4 COLLATE {}, time_zone = '+00:00', lc_time_names = 'en_US', div_precision_increment = 30, autocommit = 1,
            sql_mode = 'STRICT_ALL_TABLES,ERROR_FOR_DIVISION_BY_ZERO,NO_UNSIGNED_SUBTRACTION,NO_AUTO_VALUE_ON_ZERO,NO_ZERO_DATE,NO_ZERO_IN_DATE,NO_ENGINE_SUBSTITUTION',
            group_concat_max_len = 1073741824, max_sort_length = 65536,
            sort_buffer_size = CAST(GREATEST(@@sort_buffer_size, 16777216) AS UNSIGNED),
            net_write_timeout = 3600, sql_select_limit = DEFAULT, sql_safe_updates = 0, sql_notes = 1, {}",
            self.dialect.exact_collation(),
            own,
        ))
    }

    /// A warning means that a value was cut, rounded or replaced by NULL.
    pub(super) fn fail_on_warnings(&self) -> Result<()> {
        // These are about speed, replication or spelling, not about values.
        const HARMLESS: [u32; 9] = [1003, 1105, 1276, 1287, 1592, 1681, 1739, 3170, 4176];
        if self.inner.borrow().get_warnings() == 0 {
            return Ok(());
        }
        let is_harmless =
            |(_, code, message): &(String, u32, String)| HARMLESS.contains(code) && !message.starts_with("Cast to");
        let warnings: Vec<(String, u32, String)> = self.query("SHOW WARNINGS")?;
        warnings
            .into_iter()
            .find(|warning| !is_harmless(warning))
            .map_or(Ok(()), |(_, _, message)| Err(Error::run(message)))
    }
}
