//! Asks on a second connection what the first is waiting for.

use super::connect::connect;
use super::parameters::Parameters;
use crate::store::Settings;

/// Advisory locks are how runs keep each other from a target, but a user's function may take one too.
const AWAITED: &str = "SELECT concat(
        CASE WHEN relation IS NOT NULL THEN 'a lock on ' || relation::regclass::text
            WHEN locktype = 'advisory' THEN 'another run of the same target, or another advisory lock'
            ELSE 'a transaction to end' END,
        ', held by ' || (
            SELECT string_agg(concat('process ', a.pid, ' of ' || usename, ' (' || nullif(application_name, '') || ')'), ' and ')
            FROM pg_stat_activity a WHERE a.pid = ANY (pg_blocking_pids(l.pid))))
    FROM pg_locks l WHERE pid = $1 AND NOT granted";

pub async fn awaited(settings: Settings, process: i32) -> Option<String> {
    let (client, _) = connect(&Parameters::new(&settings).ok()?).await.ok()?;
    let rows = client.query_typed(AWAITED, &[(&process, tokio_postgres::types::Type::INT4)]).await.ok()?;
    rows.first()?.try_get(0).ok()
}
