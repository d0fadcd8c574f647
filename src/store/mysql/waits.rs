//! Asks on a second connection what the first is waiting for.

use itertools::Itertools;
use mysql_async::prelude::Queryable;

use super::connect::connect;
use crate::store::Settings;

/// Only a user with the right PROCESS sees a wait for a row, and who may be holding a lock.
pub async fn awaited(settings: Settings, address: String, id: u32) -> Option<String> {
    let (mut other, _) = connect(&settings, Some(&address)).await.ok()?;
    let state = format!("SELECT COALESCE(state, '') FROM information_schema.processlist WHERE id = {id}");
    let state: Option<String> = other.query_first(state).await.unwrap_or_default();
    let transactions = "SELECT id, user, trx_state FROM information_schema.innodb_trx
        JOIN information_schema.processlist ON id = trx_mysql_thread_id ORDER BY trx_started";
    let transactions: Vec<(u64, String, String)> = other.query(transactions).await.unwrap_or_default();
    _ = other.disconnect().await;
    let (own, others): (Vec<_>, Vec<_>) = transactions.iter().partition(|(thread, ..)| *thread == u64::from(id));
    let what = match state?.as_str() {
        "User lock" => return Some("another run of the same target, or another user lock".into()),
        state if state.starts_with("Waiting for table") => "a lock on a table",
        _ if own.iter().any(|(.., state)| state == "LOCK WAIT") => "a lock on a row",
        _ => return None,
    };
    let holders = others.iter().take(5).map(|(thread, user, _)| format!("connection {thread} of {user}")).join(" or ");
    Some(if holders.is_empty() { what.into() } else { format!("{what}, perhaps held by {holders}") })
}
