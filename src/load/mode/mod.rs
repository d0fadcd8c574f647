//! What each mode adds to a table, and what it does with the staged rows, as statements for any dialect.

pub mod apply;
pub mod changes;
pub mod history;
mod rewrite;
mod sync;

use super::route::Route;
use crate::error::Result;
use crate::plan::catalog::Table;
use crate::project::{Mode, Target};
use crate::sql::statement::Merge;
use crate::value::{Column, Type};

/// What a statement's changed rows count as.
#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    Inserts,
    Updates,
    Deletes,
    /// Rows that a later insert replaces: together, those are updates.
    Supersedes,
    Nothing,
}

pub struct Statement {
    pub sql: String,
    pub effect: Effect,
    /// Waits until all the flow's targets have their new rows, since a foreign key may point to the old ones.
    pub is_late: bool,
}

impl Statement {
    fn new(sql: String, effect: Effect) -> Statement {
        Statement { sql, effect, is_late: false }
    }
}

/// Rows that are ready in the target's database.
pub struct Staged {
    pub rows: Table,
    /// The keys that were read. Without it, `rows` is the whole result.
    pub keys: Option<Table>,
}

/// The columns that a mode keeps beside the result's. Keys are positions in both together.
#[derive(Default)]
pub struct Shape {
    pub own_columns: Vec<Column>,
    pub primary_key: Vec<usize>,
    pub unique: Vec<usize>,
}

pub fn shape(target: &Target, key: &[usize], loaded: usize) -> Shape {
    match target.mode {
        Mode::History => history::shape(target, key, loaded),
        Mode::Changes => changes::shape(key, loaded),
        _ => Shape { primary_key: key.to_vec(), ..Shape::default() },
    }
}

struct Load<'a> {
    route: &'a Route<'a>,
    staged: &'a Staged,
    merge: Merge<'a>,
    /// The time of this load, in microseconds. Each is later than the one before.
    moment: i64,
}

impl Load<'_> {
    /// The loaded columns that can change in a row, without or with only those that hold the time of the run.
    fn values(&self, load_times: bool) -> Vec<Column> {
        let plan = self.route.plan;
        // Keys of these types can be equal and yet differ, as `citext` does in its letter case.
        let has_spellings =
            |position: usize| matches!(plan.layout.columns[position].ty, Type::Other(_) | Type::Interval);
        let is_wanted = |position: &usize| {
            (!plan.key.contains(position) || has_spellings(*position))
                && plan.load_times.contains(position) == load_times
        };
        (0..plan.loaded).filter(is_wanted).map(|position| plan.layout.columns[position].clone()).collect()
    }

    /// Whether no earlier load has filled the column.
    fn is_new(&self, column: &Column) -> bool {
        let layout = &self.route.plan.layout;
        layout.added.contains(column)
            || layout.state.as_ref().is_some_and(|state| !state.columns.contains(&column.name))
    }
}

pub fn statements(route: &Route, staged: &Staged, moment: i64) -> Result<Vec<Statement>> {
    let key = route.plan.key_columns();
    let merge = Merge { dialect: route.database.dialect(), target: &route.current, rows: &staged.rows, key: &key };
    let load = Load { route, staged, merge, moment };
    match route.plan.target.mode {
        Mode::Append if !key.is_empty() => rewrite::new_keys(&load),
        Mode::Replace | Mode::Append => Ok(rewrite::statements(&load)),
        Mode::Sync | Mode::Upsert if route.plan.layout.existing.is_none() => Ok(rewrite::statements(&load)),
        Mode::Sync => sync::statements(&load, Some(load.merge.is_gone(staged.keys.as_ref())), &[]),
        Mode::Upsert => sync::statements(&load, None, &[]),
        Mode::History => history::statements(&load),
        Mode::Changes => changes::statements(&load),
        Mode::Apply => apply::statements(&load),
    }
}
