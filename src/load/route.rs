//! How a target's rows reach its table. A run and `explain` follow the same route.

use super::mode::{Staged, changes};
use super::target::TargetPlan;
use super::{conversion, layout};
use crate::error::{Error, Result};
use crate::place::{Executor, Fragment, scratch_name};
use crate::plan::catalog::Table;
use crate::plan::{Plan, facts};
use crate::project::Mode;
use crate::sql::{Sql, dialect::Feature, statement};
use crate::store::Database;
use crate::value::Column;

pub struct Route<'a> {
    pub plan: &'a TargetPlan<'a>,
    pub database: &'a dyn Database,
    /// The table that new rows are compared with.
    pub current: Table,
    pub is_in_place: bool,
    /// The result's columns as they are staged: the target's, and then those that only steer the mode.
    pub columns: Vec<Column>,
    /// The columns whose values must be checked in the database before they are converted.
    pub at_risk: Vec<usize>,
    /// The rows may go straight into the table, if it has none to compare them with.
    may_go_direct: bool,
    /// One statement creates the table with its rows, in place of any that is there.
    pub creates_filled: bool,
}

/// Below this, filling a table in parallel saves too little to be worth a new one.
const MANY_ROWS: u64 = 250_000;

/// Whether the table is new, or `replace` would lose nothing by making it anew.
fn may_create(plan: &TargetPlan, database: &dyn Database) -> Result<bool> {
    let layout = &plan.layout;
    let is_large = facts::estimated_rows(&plan.placement.root.plan).is_some_and(|rows| rows >= MANY_ROWS);
    if !is_large || layout.table.columns != plan.columns() || !plan.columns().iter().all(statement::can_create_filled) {
        return Ok(false);
    }
    let Some(table) = &layout.existing else { return Ok(true) };
    Ok(plan.target.mode == Mode::Replace
        && !layout.changes_columns()
        && table.columns.iter().all(|column| layout::is_ours(column, table, layout.state.as_ref()))
        && database.is_bare(table)?)
}

impl<'a> Route<'a> {
    pub fn new(plan: &'a TargetPlan<'a>, executor: &Executor, reads_own_target: bool) -> Result<Route<'a>> {
        let (database, root, layout, mode) =
            (plan.opened.database()?, &plan.placement.root, &plan.layout, plan.target.mode);
        let (dialect, is_in_place, given) = (database.dialect(), executor.is_in(root, database)?, root.plan.columns());
        // A first load compares nothing, but must not start what a second cannot go on with.
        let compared = if mode == Mode::Append { plan.key_columns() } else { plan.columns().to_vec() };
        for column in compared.iter().filter(|_| plan.target.needs_key()) {
            let same = dialect.same_value(Sql::number(0), Sql::number(0), column);
            same.map_err(|declined| Error::from(declined).context(format!("column {}", column.name)))?;
        }
        let steering = given[plan.loaded..]
            .iter()
            .map(|column| dialect.declare(&Column::new(&column.name, column.ty.unbounded()), 0));
        let columns = plan.columns().iter().cloned().chain(steering).collect();
        let at_risk = if is_in_place { conversion::at_risk(database, &given, plan.columns()) } else { vec![] };
        let has_same_key = layout
            .table
            .key
            .iter()
            .map(|part| &layout.table.columns[*part])
            .eq(plan.key.iter().map(|part| &layout.columns[*part]));
        let key_is_safe = plan.key.is_empty() || plan.key_is_sure || has_same_key && dialect.has(Feature::LateKey);
        let is_faster_created = is_in_place && dialect.has(Feature::ParallelCreate);
        let is_faster_staged = is_faster_created && facts::is_summary(&root.plan);
        let copies_rows = matches!(mode, Mode::Sync | Mode::Upsert | Mode::Replace | Mode::Append);
        let must_stage = reads_own_target || !layout.table.cascading.is_empty();
        let may_go_direct = copies_rows && !must_stage && at_risk.is_empty() && key_is_safe && !is_faster_staged;
        let creates_filled = is_faster_created && may_go_direct && may_create(plan, database)?;
        let current = if mode == Mode::Changes { changes::current_table(plan) } else { layout.table.clone() };
        Ok(Route { plan, database, current, is_in_place, columns, at_risk, may_go_direct, creates_filled })
    }

    /// Whether every staged row must end up in the table, where a delete of this flow could take it out again.
    pub fn may_lose_rows_by_cascade(&self) -> bool {
        let keeps_all = matches!(self.plan.target.mode, Mode::Sync | Mode::Upsert | Mode::Replace);
        keeps_all && !self.plan.layout.table.cascading.is_empty()
    }

    pub fn is_direct(&self, is_empty: bool) -> bool {
        self.may_go_direct && (is_empty || !self.plan.target.needs_key())
    }

    /// Whether deleting every row and inserting the result comes to the same as updating each.
    pub fn may_rewrite(&self) -> Result<bool> {
        let (plan, table) = (self.plan, &self.plan.layout.table);
        let is_plain = table.columns.len() == plan.loaded && table.referenced_by.is_empty();
        Ok(plan.target.mode == Mode::Sync
            && self.may_go_direct
            && is_plain
            && !self.database.may_have_triggers(&table.name)?)
    }

    /// The table that is dropped to be created anew.
    pub fn rebuilt(&self) -> Option<&'a Table> {
        self.plan.layout.existing.as_deref().filter(|_| self.creates_filled)
    }

    pub fn create_filled(&self) -> Result<String> {
        let rows = self.converted(&self.plan.placement.root);
        Ok(statement::create_filled(self.database.dialect(), &self.plan.layout.table, &rows.plan)?)
    }

    /// A table that is only emptied keeps the statistics that its readers are planned with.
    pub fn after_rebuilding(&self) -> Option<String> {
        self.rebuilt().map(|table| format!("ANALYZE {}", self.database.dialect().table(table)))
    }

    /// A key is built faster once the rows are there.
    pub fn has_late_key(&self) -> bool {
        let layout = &self.plan.layout;
        (layout.existing.is_none() || self.creates_filled)
            && !layout.table.key.is_empty()
            && self.may_go_direct
            && self.database.dialect().has(Feature::LateKey)
    }

    pub fn scratch(&self, purpose: &str, columns: Vec<Column>, key: Vec<usize>) -> Table {
        Table { key, ..Table::scratch(&self.plan.opened.name, scratch_name(purpose), columns) }
    }

    /// The scratch tables for the new rows, and for the keys that were read.
    pub fn staged(&self, by_key: bool) -> Staged {
        let deletes = by_key && self.plan.target.mode.owns_table();
        let keys = by_key.then(|| self.scratch("keys", self.plan.key_columns(), (0..self.plan.key.len()).collect()));
        Staged {
            rows: self.scratch("rows", self.columns.clone(), self.plan.key.clone()),
            keys: keys.filter(|_| deletes),
        }
    }

    /// Holds the result in its own types, where those must be checked first.
    pub fn unconverted(&self) -> Option<Table> {
        let columns = self.plan.placement.root.plan.columns();
        let own = columns
            .iter()
            .zip(&self.columns)
            .map(|(column, to)| self.database.dialect().declare(&column.renamed(&to.name), 0));
        (!self.at_risk.is_empty()).then(|| self.scratch("result", own.collect(), vec![]))
    }

    /// Within a database the statement converts the values; elsewhere, downflow does as they pass.
    pub fn converted(&self, rows: &Fragment) -> Fragment {
        rows.with(|plan| if self.is_in_place { conversion::converted(plan, &self.columns) } else { plan })
    }

    pub fn scan(&self, table: &Table) -> Fragment {
        Fragment {
            datastore: self.plan.opened.name.clone(),
            plan: Plan::scan(table.clone().into(), self.plan.placement.root.plan.origin.clone()),
        }
    }

    /// Where a column of the table is too narrow, adds the statement that would widen it.
    pub fn advise(&self, error: Error) -> Error {
        let (plan, dialect, said) = (self.plan, self.database.dialect(), error.to_string());
        let is_named =
            |column: &Column| [':', ','].iter().any(|end| said.contains(&format!("column {}{end}", column.name)));
        if said.contains("hint:") && !said.contains("does not fit") {
            return error;
        }
        let given = plan.placement.root.plan.columns();
        let wanted =
            given.iter().zip(plan.columns()).map(|(from, to)| (dialect.declare(&from.renamed(&to.name), 0), to));
        let mut narrow = wanted.filter(|(wanted, to)| {
            plan.layout.existing.is_some() && is_named(to) && crate::value::fit::may_lose(wanted, to)
        });
        match narrow.find_map(|(wanted, _)| dialect.retype(&plan.layout.table, &wanted)) {
            Some(alter) => error.instead(format!("round or cast the column in the flow, or run: {alter}")),
            None => error,
        }
    }
}
