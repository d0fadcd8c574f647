//! The tables and columns that one load works with.

use itertools::Itertools;

use crate::compile::{TargetPlan, layout};
use crate::error::{Error, Result};
use crate::mode::{CurrentRows, OldRows};
use crate::place::{Executor, Fragment, scratch_name};
use crate::plan::catalog::Table;
use crate::plan::{Field, Plan, facts};
use crate::sql::{Dialect, Sql};
use crate::store::Database;
use crate::store::constraints::Constraints;
use crate::value::{Column, fit};

pub struct LoadedTable<'a> {
    pub plan: &'a TargetPlan<'a>,
    pub database: &'a dyn Database,
    pub executor: &'a Executor<'a>,
    /// Set if the result is computed in the target's own database.
    pub is_in_place: bool,
    /// The table that new rows are compared with.
    pub current: Table,
    /// The result's columns as they are staged: the target's, and then those that only steer the mode.
    pub staged_columns: Vec<Column>,
    /// The columns whose values must be checked in the database before they are converted.
    pub at_risk: Vec<usize>,
    pub constraints: Constraints,
}

impl<'a> LoadedTable<'a> {
    pub fn new(plan: &'a TargetPlan, executor: &'a Executor) -> Result<Self> {
        let database = plan.opened.database()?;
        let dialect = database.dialect();
        check_comparable(plan, dialect)?;
        let is_in_place = executor.is_in(&plan.placement.root, database)?;
        let given = plan.placement.root.plan.columns();
        let steering = |column: &Column| dialect.declare(&Column::new(&column.name, column.ty.unbounded()), 0);
        let staged_columns = plan.columns().iter().cloned().chain(given[plan.loaded..].iter().map(steering)).collect();
        let is_at_risk =
            |position: &usize| may_change_silently(database, &given[*position], &plan.columns()[*position]);
        let at_risk = if is_in_place { (0..plan.loaded).filter(is_at_risk).collect() } else { vec![] };
        let current = plan.current_table();
        let constraints =
            plan.layout.existing.as_ref().map(|table| Constraints::of(database, &table.name)).transpose()?;
        let constraints = constraints.unwrap_or_default();
        Ok(LoadedTable { plan, database, executor, is_in_place, current, staged_columns, at_risk, constraints })
    }

    /// Whether the mode updates rows so that they equal the result's.
    pub fn mirrors_rows(&self) -> bool {
        self.plan.shape.can_be_checked() && self.plan.shape.old_rows == OldRows::Compared
    }

    /// Whether the column takes a value when its row is inserted, and none later.
    pub fn is_fixed(&self, column: &Column) -> bool {
        self.mirrors_rows() && self.constraints.fixed.contains(&column.name)
    }

    /// Returns the result's columns that the database decides, so that the table may differ from the result there.
    pub fn unwritten(&self) -> Vec<usize> {
        let is_referenced = !self.table().referenced_by.is_empty();
        let is_unwritten = |(position, column): (usize, &Column)| {
            column.is(|native| native.generated)
                || is_referenced && self.is_fixed(column) && !self.plan.key.contains(&position)
        };
        self.plan.columns().iter().enumerate().positions(is_unwritten).collect()
    }

    /// Returns the result's columns that may hold a NULL, which the database would replace without a word.
    pub fn filled_if_null(&self) -> Vec<usize> {
        let plan = self.plan;
        let filled = plan.columns().iter().positions(|column| self.constraints.filled.contains(&column.name));
        let is_never_null = |position: &usize| {
            plan.key.contains(position)
                || facts::keys(&plan.result).iter().any(|key| key.is_sure && key.columns.contains(position))
        };
        filled.filter(|position| !is_never_null(position)).collect()
    }

    /// Whether an index lets no two rows of a key have the same value in the mode's first own column.
    pub fn has_unique_starts(&self) -> bool {
        let Some(start) = self.plan.layout.columns.get(self.plan.loaded) else { return false };
        let state = self.plan.layout.state.as_ref();
        self.plan.layout.existing.as_ref().is_none_or(|table| layout::is_ours(start, table, state))
            || self
                .constraints
                .unique
                .iter()
                .chain([&self.table().key_names()])
                .any(|index| index.contains(&start.name))
    }

    /// Whether a row may point to one that the same load adds later, in this table or by way of another.
    pub fn may_point_ahead(&self) -> bool {
        !self.constraints.foreign_keys.is_empty() && !self.table().referenced_by.is_empty()
    }

    pub fn dialect(&self) -> &'a dyn Dialect {
        self.database.dialect()
    }

    /// Returns the target's table as it will be once it has been created or altered.
    pub fn table(&self) -> &'a Table {
        &self.plan.layout.table
    }

    pub fn keeps_current_rows_apart(&self) -> bool {
        self.plan.shape.current_rows == CurrentRows::Apart
    }

    pub fn scratch(&self, purpose: &str, columns: Vec<Column>, key: Vec<usize>) -> Table {
        Table { key, ..Table::scratch(&self.plan.opened.name, scratch_name(purpose), columns) }
    }

    pub fn scan(&self, table: &Table) -> Fragment {
        let plan = Plan::scan(table.clone().into(), self.plan.placement.root.plan.origin.clone());
        Fragment::in_datastore(&self.plan.opened.name, plan)
    }

    /// Casts the rows to the staged types if they stay in the database. Other rows are converted as they pass downflow.
    pub fn converted(&self, rows: &Fragment) -> Fragment {
        rows.with(|plan| if self.is_in_place { with_types_of(plan, &self.staged_columns) } else { plan })
    }
}

/// Fails if a column cannot be compared. A first load compares nothing, but must not succeed where a second cannot.
fn check_comparable(plan: &TargetPlan, dialect: &dyn Dialect) -> Result<()> {
    let compared = match plan.shape.old_rows {
        OldRows::Compared => plan.columns().to_vec(),
        OldRows::MatchedByKey => plan.key_columns(),
        OldRows::Ignored | OldRows::Cleared => vec![],
    };
    compared.iter().try_for_each(|column| {
        let same = dialect.same_value(Sql::number(0), Sql::number(0), column);
        same.map(drop).map_err(|declined| Error::from(declined).in_column(&column.name))
    })
}

/// Whether a statement within the database could round or cut a value without failing.
fn may_change_silently(database: &dyn Database, from: &Column, to: &Column) -> bool {
    let is_own_type = [0, 1].iter().any(|key_columns| database.dialect().declare(from, *key_columns).ty == to.ty)
        && !to.is(|native| native.second_digits.is_some());
    let declaration = |column: &Column| column.native.as_ref().map(|native| native.declaration.clone());
    fit::may_lose(from, to) && !is_own_type
        || database.hidden_bounds(to).is_some() && declaration(from) != declaration(to)
}

/// Returns the same rows with these columns' types and names.
pub fn with_types_of(plan: Plan, columns: &[Column]) -> Plan {
    let item = |(field, to): (&Field, &Column)| {
        let bare = to.ty.unbounded();
        let expr = if field.column.ty.unbounded() == bare { field.expr() } else { field.expr().cast(bare) };
        (Field::new(&to.name, expr.ty.clone()), expr)
    };
    let items: Vec<_> = plan.fields.iter().zip(columns).map(item).collect();
    plan.project(items)
}
