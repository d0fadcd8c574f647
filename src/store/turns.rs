//! Waiting for a table without holding up its readers. A server queues new queries behind a statement that waits to
//! alter the table, so that statement waits only briefly, and then steps back for a moment.

use std::time::Duration;

use super::interrupt;
use crate::error::Result;
use crate::plan::catalog::TableName;

/// The longest that a new query waits for downflow's own wait. MySQL counts in whole seconds.
pub const TURN: Duration = Duration::from_secs(1);
const PAUSE: Duration = Duration::from_secs(1);

/// Repeats `take_turn` until it gives a value. After the first turn, it tells the user who `holders` are.
pub fn wait<T>(
    table: &TableName,
    mut take_turn: impl FnMut() -> Result<Option<T>>,
    holders: impl FnOnce() -> Result<Vec<String>>,
) -> Result<T> {
    let mut holders = Some(holders);
    loop {
        if let Some(done) = take_turn()? {
            return Ok(done);
        }
        if let Some(holders) = holders.take() {
            let names = Some(holders()?.join(" and ")).filter(|names| !names.is_empty());
            let names = names.unwrap_or("a session that this user may not see".into());
            tracing::warn!(
                "waiting to alter {}, which is in use by {}",
                table.to_string().escape_debug(),
                names.escape_debug()
            );
        }
        std::thread::sleep(PAUSE);
        interrupt::stop_if_interrupted();
    }
}
