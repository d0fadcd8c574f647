//! The checks of a server's settings, the user's rights and the catalog.

use super::{Check, Finding};
use crate::error::{Error, Result};
use crate::plan::catalog::TableName;
use crate::project::datastores::Opened;
use crate::store::{Access, Database};
use crate::value::time;

const MOST_TABLES: usize = 200;
const GREATEST_SKEW: i64 = 5 * time::MINUTE;

pub fn checks(opened: &Opened, database: &dyn Database) -> Vec<Check> {
    let schema = opened.schema.clone().or_else(|| database.default_schemas().into_iter().next()).unwrap_or_default();
    let right = |is_held: bool, without: &str| {
        Ok(if is_held { Finding::Passed(String::new()) } else { Finding::Skipped(without.into()) })
    };
    let connection = database.absence().map_or(Ok(Finding::Passed(database.dialect().name().into())), Err);
    vec![
        Check::of("connection", connection),
        Check::of("settings: clock", clock(database)),
        Check::of("settings: snapshot", snapshot(database)),
        Check::of("settings: change log", change_log(opened)),
        Check::of(
            "rights: new tables",
            database.can_create_in(&schema).and_then(|can| right(can, "this user can load only existing tables")),
        ),
        Check::of("rights: staging", right(database.can_stage(), "rows are staged here only where a flow asks for it")),
        Check::of("catalog: schemas", database.schemas().map(|all| Finding::Passed(format!("{} listed", all.len())))),
        Check::of("catalog: tables", tables(database, &schema)),
    ]
}

fn clock(database: &dyn Database) -> Result<Finding> {
    let clock = database.clock()?;
    let skew = (clock.utc - chrono::Utc::now().timestamp_micros()).abs();
    if skew > GREATEST_SKEW {
        return Err(Error::run(format!("the server's clock is {} minutes from this machine's", skew / time::MINUTE)));
    }
    Ok(Finding::Passed(format!("its zone is {:+} minutes from UTC", clock.offset / time::MINUTE)))
}

fn snapshot(database: &dyn Database) -> Result<Finding> {
    let begun = database.begin(Access::Read, &[]);
    database.release().and(begun).map(|()| Finding::Passed(String::new()))
}

fn change_log(opened: &Opened) -> Result<Finding> {
    Ok(match opened.change_log().and_then(|log| log.check(&[], opened.read_only)) {
        Ok(_) => Finding::Passed("`delta: cdc` is set up".into()),
        Err(error) => Finding::Skipped(error.problems()[0].message.clone()),
    })
}

fn tables(database: &dyn Database, schema: &str) -> Result<Finding> {
    let names = database.table_names(schema)?;
    for name in names.iter().take(MOST_TABLES) {
        let name = TableName { schema: Some(schema.into()), name: name.clone() };
        database.describe(&name).map_err(|error| error.context(&name))?;
    }
    Ok(Finding::Passed(format!("{} of {} described", names.len().min(MOST_TABLES), names.len())))
}
