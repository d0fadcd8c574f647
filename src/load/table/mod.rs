//! Loads one table, in the phases that a flow's targets go through together.

mod finish;
mod gather;
mod prepare;
mod write;

use itertools::Itertools;

use super::Options;
use super::mode::{Statement, history};
use super::route::Route;
use super::runs::Run;
use crate::delta::{Position, Tracker};
use crate::error::Result;
use crate::place::Executor;
use crate::plan::catalog::Table;
use crate::project::Mode;
use crate::sql::statement;

pub struct TableLoad<'a> {
    pub route: Route<'a>,
    executor: &'a Executor<'a>,
    options: Options,
    tracker: Tracker<'a>,
    /// Empty where the rows go direct, or where nothing has changed.
    statements: Vec<Statement>,
    is_direct: bool,
    /// Set where every row has changed, and all are written anew: how many of them count as updated.
    rewritten: Option<u64>,
    /// The current rows, where they had to be counted.
    rows_before: Option<u64>,
    /// The recent transactions that wrote the rows which were there, where all of them are known.
    earlier_writers: Option<Vec<u64>>,
    staged_rows: Option<Table>,
    /// Why the saved state cannot be relied on, if it cannot.
    doubt: Option<&'static str>,
    /// For `changes`: its table of current rows, where that goes on being used.
    old_current: Option<Table>,
    moment: Option<i64>,
    keeps_runs: bool,
    pub run: Run,
    pub notes: Vec<String>,
}

impl<'a> TableLoad<'a> {
    pub fn new(route: Route<'a>, executor: &'a Executor<'a>, options: Options, run: Run) -> Self {
        let plan = route.plan;
        let tracker = Tracker::new(
            &plan.method,
            &plan.placement.root,
            &plan.key,
            (route.database, &plan.layout.table.name),
            executor,
        );
        let (statements, notes, moment) =
            (vec![], plan.placement.notes.clone(), plan.layout.state.as_ref().and_then(|state| state.moment));
        TableLoad {
            route,
            executor,
            options,
            tracker,
            statements,
            is_direct: false,
            rewritten: None,
            rows_before: None,
            earlier_writers: None,
            staged_rows: None,
            doubt: None,
            old_current: None,
            moment,
            keeps_runs: false,
            run,
            notes,
        }
    }

    fn execute(&self, sql: &str) -> Result<u64> {
        self.route.database.execute(sql)
    }

    fn mode(&self) -> Mode {
        self.route.plan.target.mode
    }

    fn keeps_state(&self) -> bool {
        let plan = self.route.plan;
        plan.layout.state.is_some()
            || plan.layout.changes_columns()
            || plan.method.remembers()
            || self.mode().keeps_the_past()
    }

    fn saved_position(&self) -> Position {
        self.route.plan.layout.state.as_ref().map(|state| state.position.clone()).unwrap_or_default()
    }

    fn current_rows(&self) -> String {
        let (dialect, table) = (self.route.database.dialect(), &self.route.current);
        let flag = table
            .column_for(history::IS_CURRENT)
            .filter(|_| self.mode() == Mode::History)
            .map(|position| dialect.quote(&table.columns[position].name));
        let filter = flag.map(|flag| format!(" WHERE {flag} = {}", dialect.grammar().boolean(true)));
        format!("FROM {}{}", dialect.table(table), filter.unwrap_or_default())
    }

    fn count(&self) -> Result<u64> {
        self.route.database.number(&format!("SELECT count(*) {}", self.current_rows()))
    }

    fn is_empty(&self) -> Result<bool> {
        let database = self.route.database;
        Ok(database.number(&statement::any_row(database.dialect(), &self.current_rows())?)? == 0)
    }

    fn fingerprint(&self, table: &Table) -> String {
        let plan = self.route.plan;
        let declared = plan.layout.columns.iter().map(|column| {
            table.column_for(&column.name).map(|position| (&column.name, table.columns[position].ty.to_string()))
        });
        let parts = (
            self.mode().to_string(),
            &plan.key,
            &table.identity,
            &table.version,
            declared.collect_vec(),
            &plan.method.fingerprint,
        );
        format!("{:032x}", xxhash_rust::xxh3::xxh3_128(serde_json::json!(parts).to_string().as_bytes()))
    }
}
