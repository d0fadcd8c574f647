//! Change Tracking, which names changed keys and holds nothing back for its readers.

use itertools::Itertools;

use super::MssqlConnection;
use crate::error::Result;
use crate::plan::catalog::{Table, TableKind};
use crate::sql::dialect::StoredColumns;
use crate::sql::dialect::mssql::{Mssql, string};
use crate::sql::{Dialect, Sql};
use crate::store::Connection;
use crate::store::changes::{Change, ChangeLog, Changes, LogRead, Subscription, not_set_up};
use crate::store::vendor::catalog::{facts, texts};
use crate::value::{Column, Type, Value, batch};

/// Returns the query for the oldest version still kept, and for an era that a restore or re-enabled tracking changes.
fn bounds(table: &Table) -> String {
    format!(
        "SELECT CHANGE_TRACKING_MIN_VALID_VERSION(object_id), CONCAT(object_id, '-', begin_version, '-',
  (SELECT recovery_fork_guid FROM sys.database_recovery_status WHERE database_id = DB_ID()))
FROM sys.change_tracking_tables WHERE object_id = OBJECT_ID({})",
        string(&Mssql.table(table))
    )
}

/// Returns the query for the changed keys, each after a flag that says whether it may stand for other keys too. Two
/// spellings that are equal under a key's collation share an entry, which happens only if the key was inserted again.
fn changed_keys(table: &Table, key: &[Column], since: i64) -> String {
    let is_vague = match key.iter().any(|part| part.ty.is_text()) {
        true => format!(
            "CASE WHEN c.SYS_CHANGE_OPERATION <> 'I' AND c.SYS_CHANGE_CREATION_VERSION > {since} THEN 1 ELSE 0 END"
        ),
        false => u8::from(key.is_empty()).to_string(),
    };
    let parts = key.iter().map(|part| Mssql.stored(Sql::atom(format!("c.{}", Mssql.quote(&part.name))), part).text);
    let top = if key.is_empty() { "TOP 1 " } else { "" };
    let items = [is_vague].into_iter().chain(parts).join(", ");
    format!("SELECT {top}{items}\nFROM CHANGETABLE(CHANGES {}, {since}) AS c", Mssql.table(table))
}

impl MssqlConnection {
    fn tracking(&self, tables: &[&Table]) -> Result<(i64, String)> {
        let mut lowest = 0;
        let mut era = Vec::new();
        for table in tables {
            let Some([valid, own_era]) = texts(self, &bounds(table))?.pop().filter(|[valid, _]| !valid.is_empty())
            else {
                let hint = format!(
                    "run ALTER DATABASE CURRENT SET CHANGE_TRACKING = ON and ALTER TABLE {} ENABLE CHANGE_TRACKING, and \
                     grant VIEW CHANGE TRACKING on it",
                    Mssql.table(table)
                );
                return Err(not_set_up(format!("changes to {} are not tracked", table.name), &hint));
            };
            lowest = valid.parse().unwrap_or(i64::MAX).max(lowest);
            era.push(own_era);
        }
        Ok((lowest, format!("{:016x}", xxhash_rust::xxh3::xxh3_64(era.join(" ").as_bytes()))))
    }
}

/// Returns the version in a saved position, if the changes after it are all still there.
fn usable(saved: &str, era: &str, valid: std::ops::RangeInclusive<i64>) -> Option<i64> {
    let (version, saved_era) = saved.split_once('/')?;
    version.parse().ok().filter(|version| saved_era == era && valid.contains(version))
}

impl ChangeLog for MssqlConnection {
    fn check(&self, tables: &[&Table], _read_only: bool) -> Result<Option<String>> {
        let stored = tables.iter().copied().filter(|table| table.kind == TableKind::Stored);
        self.tracking(&stored.collect_vec())?;
        let computed =
            tables.iter().flat_map(|table| &table.columns).find(|column| column.is(|native| native.shows_catalog));
        Ok(computed.map(|column| format!("the computed column {} may change without being tracked", column.name)))
    }

    /// The version is read first, and its validity checked again last, since a clean-up may run at any time.
    fn read(&self, subscription: &Subscription, changes: Changes) -> Result<LogRead> {
        let [current] = facts(self, "SELECT CHANGE_TRACKING_CURRENT_VERSION()")?;
        let current = current.parse().unwrap_or(0);
        let (lowest, era) = self.tracking(&subscription.tables)?;
        let position = format!("{current}/{era}");
        let Some(saved) = subscription.since else { return Ok(LogRead { position, lost: None, origin: None }) };
        let tables = subscription.tables.iter().enumerate();
        for (since, (position, table)) in usable(saved, &era, lowest..=current).into_iter().cartesian_product(tables) {
            let key = subscription.key_of(table);
            let columns = [&[Column::new("is_vague", Type::Bool)], &key[..]].concat();
            Connection::read(self, &changed_keys(table, &key, since), &columns, &mut |rows| {
                let mut report = |mut row: Vec<_>| {
                    changes(Change::of(position, (row.remove(0) == Value::Bool(false)).then_some(row)))
                };
                batch::rows(&rows)?.into_iter().try_for_each(&mut report)
            })?;
        }
        let (lowest_now, era_now) = self.tracking(&subscription.tables)?;
        let is_whole = era_now == era && usable(saved, &era, lowest.max(lowest_now)..=current).is_some();
        let lost = (!is_whole).then(|| "Change Tracking no longer reaches back to the last run".into());
        Ok(LogRead { position, lost, origin: None })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn statements_stay_as_reviewed() {
        let table = crate::store::vendor::samples::orders(&Mssql, "ORDERS");
        let keys = [&table.columns[..1], &table.columns, &[]].map(|key| changed_keys(&table, key, 7));
        insta::assert_snapshot!("queries", [&[bounds(&table)][..], &keys].concat().join(";\n\n"));
    }

    #[test]
    fn a_position_is_lost_after_a_clean_up_or_a_restore() {
        let found = ["7/a", "4/a", "10/a", "7/b", "7"].map(|saved| usable(saved, "a", 5..=9));
        assert_eq!(found, [Some(7), None, None, None, None]);
    }
}
