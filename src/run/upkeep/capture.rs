//! Gives a table triggers that log its changed keys.

use crate::error::{Error, Result};
use crate::plan::catalog::{Path, Table};
use crate::project::datastores::Datastores;
use crate::store::Access;
use crate::store::changes::{Capture, SEQUENCE};

/// Returns the statements that make `log` a log of the keys that change in `table`. With `install`, runs them too.
pub fn capture(datastores: &Datastores, table: &Path, log: &Path, install: bool) -> Result<Vec<String>> {
    let opened = datastores.get(&table.datastore)?;
    let source = datastores.table(table)?;
    let database = opened.database()?;
    if datastores.get(&log.datastore)?.place.database != opened.place.database {
        return Err(Error::project(format!("a trigger on {table} cannot write to {log}"))
            .hint("put the log table in the same database"));
    }
    if source.key.is_empty() {
        let error = Error::project(format!("{table} has no primary key to log"));
        return Err(error.hint("give it one, or use `delta: hash`"));
    }
    let log_table = Capture::log_of(&source, datastores.resolve(log)?);
    let needed = || log_table.columns.iter().map(|column| column.name.as_str()).chain([SEQUENCE]);
    let is_a_log = |old: &Table| needed().all(|name| old.column_for(name).is_some());
    if datastores.describe(&log.datastore, &log_table.name)?.is_some_and(|old| !is_a_log(&old)) {
        return Err(Error::project(format!("{log} exists, and is not a log of {table}")).hint("choose another name"));
    }
    let statements = database.capture(&Capture { dialect: database.dialect(), table: &source, log: &log_table });
    if statements.is_empty() {
        let error = Error::project(format!("downflow cannot write triggers for `{}`", opened.name));
        return Err(error.hint("write them in the database itself, or use `delta: hash`"));
    }
    if install {
        opened.check_writable("install triggers there")?;
        database.lock(&log_table.name.to_string())?;
        database.begin(Access::Load, &[])?;
        statements.iter().try_for_each(|sql| database.run_script(sql))?;
        database.commit()?;
    }
    Ok(statements)
}
