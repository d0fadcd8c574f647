//! The things that a load can do in a database. Printing and running share each action, so that they cannot differ.

use itertools::Itertools;

use super::checks::{self, LinkSearch, RowSearch};
use super::staging::Staging;
use super::table::LoadedTable;
use super::views::{self, ViewCreation};
use crate::error::{Cause, Result};
use crate::mode::Effect;
use crate::place::{Fragment, Statement};
use crate::plan::catalog::{Table, TableName};
use crate::sql::{self, statement};
use crate::store::Destination;
use crate::target::step::{Feed, Outcome, Work};
use crate::value::Column;

pub enum SqlAction {
    Execute {
        sql: String,
        effect: Effect,
        note: &'static str,
    },
    /// Runs a statement to which a constraint may object for no other reason than the order of its rows.
    Attempt {
        sql: String,
        effect: Effect,
        remedies: Vec<Remedy>,
    },
    /// Runs a statement until it changes no more rows.
    Repeat {
        sql: String,
        effect: Effect,
    },
    /// Lets rows be written that point to nothing, until `CheckLinks`.
    SuspendForeignKeys(&'static str),
    /// Looks for rows that point to nothing, if foreign keys have been suspended.
    CheckLinks(Vec<LinkSearch>),
    /// Runs a statement that removes all rows without telling how many, and so counts them first.
    Clear {
        count: String,
        then: Box<SqlAction>,
    },
    /// Creates a schema, and lets it pass if another run has created it at the same moment.
    CreateSchema {
        name: String,
        sql: String,
    },
    CreateTable {
        table: Table,
        sql: String,
    },
    /// Lets a role into the schema. Runs that do so at the same moment get in each other's way, and try again.
    GrantSchema {
        role: String,
        sql: String,
    },
    CreateView(ViewCreation),
    /// Does `then` while downflow's own `views` above the target are dropped.
    WithoutViews {
        views: Vec<TableName>,
        then: Vec<SqlAction>,
    },
    /// Runs `insert` if `count` finds no row, and `update` if it does.
    KeepRow {
        count: String,
        insert: String,
        update: String,
    },
    /// Creates the column's enum, or adds its new labels.
    CreateType(Column),
    /// Runs a statement that needs the table to itself.
    Alter {
        table: TableName,
        sql: String,
    },
    Retype {
        table: Table,
        old: Column,
        new: Column,
    },
    /// Gathers the target's statistics. If it was filled anew, the load's rows are all that it has.
    Analyze {
        is_refilled: bool,
    },
    Stage(Staging),
    /// Copies staged rows into a new scratch table.
    Restage {
        rows: Fragment,
        into: Table,
    },
    /// Fills a new scratch table with the keys that were read.
    StageKeys(Table),
    /// Reads the source straight into the target.
    Load(Fragment),
    CountAsUpdated(u64),
    Check(RowSearch),
    AddKey,
    /// Drops the target and does `then`. If something has been attached to it since planning, does `otherwise` instead.
    DropTable {
        then: Vec<SqlAction>,
        otherwise: Vec<SqlAction>,
    },
}

/// What is done around a second try of a statement that has failed for this cause.
pub struct Remedy {
    pub cause: Cause,
    pub before: Vec<SqlAction>,
    pub after: Vec<SqlAction>,
}

impl SqlAction {
    pub fn execute(sql: String) -> SqlAction {
        SqlAction::Execute { sql, effect: Effect::Nothing, note: "" }
    }

    pub fn alter(table: &Table, sql: String) -> SqlAction {
        SqlAction::Alter { table: table.name.clone(), sql }
    }

    fn statements(&self, target: &LoadedTable) -> Result<Vec<Statement>> {
        let LoadedTable { plan, database, executor, .. } = *target;
        let dialect = target.dialect();
        let here = |sql: &str, note: &str| vec![Statement::new(&plan.opened.name, sql, note)];
        Ok(match self {
            SqlAction::Execute { sql, note, .. } => here(sql, note),
            SqlAction::Attempt { sql, .. } => {
                here(sql, "if a constraint objects to the order of the rows, downflow clears the way and tries again")
            }
            SqlAction::Repeat { sql, .. } => here(sql, "repeated until it changes no row"),
            SqlAction::SuspendForeignKeys(sql) => here(sql, ""),
            SqlAction::Clear { then, .. } => then.statements(target)?,
            SqlAction::CreateSchema { sql, .. } | SqlAction::CreateTable { sql, .. } => here(sql, ""),
            SqlAction::GrantSchema { sql, .. } => here(sql, ""),
            SqlAction::CreateView(view) => view.statements(database).iter().flat_map(|sql| here(sql, "")).collect(),
            SqlAction::WithoutViews { views, then } => {
                let note = "it is created again afterwards";
                let drops = views.iter().flat_map(|view| here(&statement::drop_view(dialect, view), note));
                let rest: Vec<_> = then.iter().map(|action| action.statements(target)).try_collect()?;
                drops.chain(rest.into_iter().flatten()).collect()
            }
            SqlAction::KeepRow { insert, update, .. } => {
                let insert = here(insert, "if the unknown member is missing");
                insert.into_iter().chain(here(update, "if it is there")).collect()
            }
            SqlAction::CreateType(_) | SqlAction::CountAsUpdated(_) | SqlAction::CheckLinks(_) => vec![],
            SqlAction::Alter { sql, .. } => here(sql, ""),
            SqlAction::Retype { table, old, new } => {
                dialect.retype(table, old, new).map_or(vec![], |sql| here(&sql, ""))
            }
            SqlAction::Analyze { .. } => dialect
                .analyze(target.table(), u64::MAX)
                .map_or(vec![], |sql| here(&sql, "if the table has enough rows")),
            SqlAction::Stage(staging) => staging.statements(target)?,
            SqlAction::Restage { rows, into } => executor.statements_to_create(rows, database, into, "")?,
            SqlAction::StageKeys(keys) => {
                here(&statement::create(dialect, keys, false), "downflow fills this with the changed keys")
            }
            SqlAction::Load(rows) => {
                let note = format!("loaded in bulk into {}", plan.target.table.value);
                executor.statements_to_insert(rows, database, destination(target), &note)?
            }
            SqlAction::Check(check) => here(&sql::query(dialect, &check.rows)?, check.note),
            SqlAction::AddKey => here(&statement::add_key(dialect, target.table()), ""),
            SqlAction::DropTable { then, .. } => {
                let rest: Vec<_> = then.iter().map(|action| action.statements(target)).try_collect()?;
                let drop = here(&statement::drop(dialect, &target.table().name), "if nothing is attached to it");
                drop.into_iter().chain(rest.into_iter().flatten()).collect()
            }
        })
    }

    fn run(&self, target: &LoadedTable, feed: &mut Feed, outcome: &mut Outcome) -> Result<()> {
        let LoadedTable { plan, database, executor, .. } = *target;
        match self {
            SqlAction::Execute { sql, effect, .. } => outcome.add(*effect, database.execute(sql)?),
            SqlAction::Attempt { sql, effect, remedies } => {
                let rows = attempt(sql, &remedies.iter().collect_vec(), target, feed, outcome)?;
                outcome.add(*effect, rows);
            }
            SqlAction::Repeat { sql, effect } => {
                while let rows @ 1.. = database.execute(sql)? {
                    outcome.add(*effect, rows);
                }
            }
            SqlAction::SuspendForeignKeys(sql) => {
                outcome.has_unchecked_links = true;
                database.execute(sql)?;
            }
            SqlAction::CheckLinks(searches) => {
                searches.iter().filter(|_| outcome.has_unchecked_links).try_for_each(|search| search.run(database))?;
            }
            SqlAction::Clear { count, then } => {
                outcome.add(Effect::Deletes, database.number(count)?);
                then.run(target, feed, outcome)?;
            }
            SqlAction::CreateSchema { name, sql } => {
                if let Err(error) = database.create_schema(sql)
                    && !database.schemas()?.contains(name)
                {
                    return Err(error);
                }
            }
            SqlAction::GrantSchema { role, sql } => grant_schema(target, role, sql)?,
            SqlAction::CreateView(view) => view.run(database)?,
            SqlAction::WithoutViews { views, then } => {
                let work = || then.iter().try_for_each(|action| action.run(target, feed, outcome));
                views::without_views(database, &target.table().name, views, work)?;
            }
            SqlAction::KeepRow { count, insert, update } => {
                database.execute(if database.number(count)? == 0 { insert } else { update })?;
            }
            SqlAction::CreateTable { table, sql } => _ = database.create_table(table, sql)?,
            SqlAction::CreateType(column) => _ = database.column_for(column, 0, true)?,
            SqlAction::Alter { table, sql } => database.alter(table, sql)?,
            SqlAction::Retype { table, old, new } => database.retype(table, old, new)?,
            SqlAction::Analyze { is_refilled } => {
                let rows = if *is_refilled { outcome.counts().inserted } else { u64::MAX };
                // The load is right without statistics, so a failure here is none of its own.
                if let Some(sql) = target.dialect().analyze(target.table(), rows) {
                    _ = database.attempt(&sql)?;
                }
            }
            SqlAction::Stage(staging) => outcome.rows_staged = staging.run(target, feed)?,
            SqlAction::Restage { rows, into } => _ = executor.create(rows, database, into, &mut |_| Ok(()))?,
            SqlAction::StageKeys(table) => {
                database.create_table(table, &statement::create(target.dialect(), table, false))?;
                if let Some(keys) = &mut feed.keys {
                    let writer = database.writer(Destination { table, columns: &table.columns, is_new: false })?;
                    keys.write(&plan.result_key(), writer, &table.columns)?;
                }
            }
            SqlAction::Load(rows) => {
                executor.prepare(&plan.placement)?;
                outcome.add(Effect::Inserts, executor.insert(rows, database, destination(target), feed.tap)?);
            }
            SqlAction::CountAsUpdated(rows) => outcome.count_as_updated(*rows),
            SqlAction::Check(check) => check.run(database)?,
            SqlAction::AddKey => {
                // The database's own message would not always name the key.
                if let Err(error) = database.attempt(&statement::add_key(target.dialect(), target.table()))? {
                    checks::key(target.table()).map_or(Ok(()), |check| check.run(database))?;
                    return Err(error);
                }
            }
            SqlAction::DropTable { then, otherwise } => {
                let old = plan.layout.existing.as_deref().unwrap_or(target.table());
                let is_dropped =
                    database.recreate().map_or(Ok(false), |recreate| recreate.drop_if_safe_to_recreate(old))?;
                let actions = if is_dropped { then } else { otherwise };
                actions.iter().try_for_each(|action| action.run(target, feed, outcome))?;
            }
        }
        Ok(())
    }
}

/// Returns the number of rows that the statement has changed. Each remedy is used at most once.
fn attempt(
    sql: &str,
    remedies: &[&Remedy],
    target: &LoadedTable,
    feed: &mut Feed,
    outcome: &mut Outcome,
) -> Result<u64> {
    let error = match target.database.attempt(sql)? {
        Ok(rows) => return Ok(rows),
        Err(error) => error,
    };
    let (fitting, others): (Vec<&Remedy>, _) = remedies.iter().partition(|remedy| error.is_caused_by(remedy.cause));
    let [remedy, ..] = fitting[..] else { return Err(error) };
    let prepared = remedy.before.iter().try_for_each(|action| action.run(target, feed, outcome));
    let changed = prepared.and_then(|()| attempt(sql, &others, target, feed, outcome));
    // A setting of the session must be put back even if the statement has failed again.
    let restored = remedy.after.iter().try_for_each(|action| action.run(target, feed, outcome));
    changed.and_then(|rows| restored.map(|()| rows))
}

fn grant_schema(target: &LoadedTable, role: &str, sql: &str) -> Result<()> {
    const MOST_TRIES: usize = 5;
    let wanted = [statement::USAGE.to_owned(), role.to_owned()];
    for _ in 1..MOST_TRIES {
        if target.database.execute(sql).is_ok() || target.database.grants_on(&target.table().name)?.contains(&wanted) {
            return Ok(());
        }
    }
    target.database.execute(sql).map(drop)
}

fn destination<'a>(target: &LoadedTable<'a>) -> Destination<'a> {
    Destination { table: target.table(), columns: target.plan.columns(), is_new: target.plan.layout.existing.is_none() }
}

/// An action together with the table that it is for.
pub struct TableWork<'a> {
    pub target: &'a LoadedTable<'a>,
    pub action: SqlAction,
}

impl Work for TableWork<'_> {
    fn statements(&self) -> Result<Vec<Statement>> {
        self.action.statements(self.target)
    }

    fn run(&self, feed: &mut Feed, outcome: &mut Outcome) -> Result<()> {
        self.action.run(self.target, feed, outcome)
    }
}
