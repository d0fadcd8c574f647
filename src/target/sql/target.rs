//! Implements `Target` for a table.

use super::action::SqlAction;
use super::alter::Alterations;
use super::lower::Lowering;
use super::script::StepList;
use super::strategy::{LoadStrategy, Shortcuts};
use super::table::LoadedTable;
use super::upkeep::Upkeep;
use crate::compile::TargetPlan;
use crate::compile::layout::Alteration;
use crate::error::{Error, Result};
use crate::place::Executor;
use crate::plan::catalog::{Table, TableKind};
use crate::plan::{Field, Origin, Plan};
use crate::sql::dialect::Feature;
use crate::sql::statement;
use crate::target::interface::{LoadRequest, Target};
use crate::target::step::{Phase, Step};
use crate::value::{Type, fit};

pub struct SqlTarget<'a> {
    table: LoadedTable<'a>,
    shortcuts: Shortcuts,
    /// The table of current rows that an earlier load has made, if the mode keeps those apart.
    old_current: Option<Table>,
}

impl<'a> SqlTarget<'a> {
    pub fn new(plan: &'a TargetPlan, executor: &'a Executor, is_also_read: bool) -> Result<Self> {
        let table = LoadedTable::new(plan, executor)?;
        let shortcuts = Shortcuts::of(&table, is_also_read)?;
        let old_current =
            if table.keeps_current_rows_apart() { table.database.describe(&table.current.name)? } else { None };
        Ok(SqlTarget { table, shortcuts, old_current })
    }

    fn alterations(&self) -> Alterations<'_> {
        Alterations { target: &self.table, old_current: self.old_current.as_ref() }
    }

    fn is_transactional(&self) -> bool {
        self.table.dialect().has(Feature::TransactionalDdl)
    }

    /// Adds the steps that follow the rows. `alterations` must come before the indexes.
    fn finish(&self, script: &mut StepList, alterations: Vec<SqlAction>) {
        let upkeep = Upkeep(&self.table);
        script.add(Phase::Verify, upkeep.unique_checks());
        script.add(self.last_phase(), alterations);
        let must_wait = self.table.dialect().grammar().indexes_after_commit;
        script.add(if must_wait { Phase::AfterCommit } else { self.last_phase() }, upkeep.indexes());
        script.add(Phase::Verify, upkeep.grants().into_iter().filter(|_| self.is_transactional()));
    }

    fn last_phase(&self) -> Phase {
        if self.is_transactional() { Phase::Verify } else { Phase::AfterCommit }
    }

    /// A table that is new to its readers gets statistics, or their queries would be planned blindly.
    fn analysis(&self, request: &LoadRequest, strategy: LoadStrategy) -> Option<SqlAction> {
        let is_refilled = request.is_empty || strategy == LoadStrategy::Recreate;
        let is_due = is_refilled || self.table.plan.layout.changes_table();
        (is_due && self.table.table().kind != TableKind::View).then_some(SqlAction::Analyze { is_refilled })
    }
}

impl Target for SqlTarget<'_> {
    fn preparation(&self) -> Result<Vec<Step<'_>>> {
        let plan = self.table.plan;
        let mut script = StepList::new(&self.table);
        script.add(Phase::Create, Upkeep(&self.table).schema()?);
        let pairs = plan.placement.root.plan.columns().into_iter().zip(plan.columns());
        let enums = pairs.filter(|(given, to)| given.ty == to.ty && given.is(|native| native.enumeration.is_some()));
        script.add(Phase::Create, enums.map(|(given, _)| SqlAction::CreateType(given)));
        if !self.is_transactional() {
            script.add(Phase::Alter, self.alterations().before_rows(self.shortcuts.adds_key_later(&self.table))?);
            script.add(Phase::Alter, Upkeep(&self.table).grants());
        }
        Ok(script.steps)
    }

    fn steps(&self, request: &LoadRequest) -> Result<Vec<Step<'_>>> {
        let strategy = self.shortcuts.choose(&self.table, request)?;
        let mut script = StepList::new(&self.table);
        let alterations = self.alterations();
        let adds_key_later = self.shortcuts.adds_key_later(&self.table);
        if self.is_transactional() && strategy != LoadStrategy::Recreate {
            script.add(Phase::Write, alterations.before_rows(adds_key_later)?);
        }
        script.add(Phase::Write, alterations.clearing().chain(Upkeep(&self.table).unknown_member()?));
        script.load(strategy, request, adds_key_later)?;
        self.finish(&mut script, alterations.after_rows()?);
        script.add(self.last_phase(), self.analysis(request, strategy));
        Ok(script.steps)
    }

    fn steps_without_rows(&self) -> Result<Vec<Step<'_>>> {
        let mut script = StepList::new(&self.table);
        script.add(Phase::Write, Upkeep(&self.table).unknown_member()?);
        self.finish(&mut script, vec![]);
        Ok(script.steps)
    }

    fn highest_number(&self) -> Result<Option<i64>> {
        let plan = self.table.plan;
        let Some(position) = plan.shape.numbered else { return Ok(None) };
        let highest = Lowering::highest(self.table.table(), &plan.layout.columns[position])?;
        let row = Plan::one_row(Origin::default()).project([(Field::new("highest", Type::BigInt), highest)]);
        self.table.database.rows_of(&row)?.concat().pop().map(|number| number.int()).transpose()
    }

    fn is_new(&self) -> bool {
        self.table.plan.layout.existing.is_none()
            || self.table.keeps_current_rows_apart() && self.alterations().usable_current().is_none()
    }

    fn is_empty(&self) -> Result<bool> {
        let dialect = self.table.dialect();
        Ok(self.table.database.number(&statement::any_row(dialect, &self.table.plan.current_rows(dialect))?)? == 0)
    }

    fn count(&self) -> Result<u64> {
        self.table.database.number(&statement::count(&self.table.plan.current_rows(self.table.dialect())))
    }

    fn may_stage(&self) -> bool {
        self.shortcuts.may_stage(&self.table)
    }

    fn recreated(&self) -> Option<&Table> {
        self.table.plan.layout.existing.as_deref().filter(|_| self.shortcuts.recreates)
    }

    fn table_afterwards(&self) -> Result<Table> {
        let layout = &self.table.plan.layout;
        let has_changed = layout.changes_table() || self.shortcuts.recreates || !self.table.plan.attachments.is_empty();
        let described = if has_changed { self.table.database.describe(&layout.table.name)? } else { None };
        Ok(described.unwrap_or_else(|| layout.table.clone()))
    }

    fn notes(&self) -> Vec<String> {
        self.table.plan.alterations().iter().map(Alteration::as_done).collect()
    }

    /// Where a column of the table is too narrow, adds the statement that would widen it.
    fn advise(&self, error: Error) -> Error {
        let plan = self.table.plan;
        let dialect = self.table.dialect();
        let Some(name) = error.column_that_may_be_too_narrow().filter(|_| plan.layout.existing.is_some()) else {
            return error;
        };
        let given = plan.placement.root.plan.columns();
        let Some((from, to)) = given.iter().zip(plan.columns()).find(|(_, to)| to.name == name) else { return error };
        let wanted = dialect.declare(&from.renamed(&to.name), 0);
        match dialect.retype(&plan.layout.table, to, &wanted).filter(|_| fit::may_lose(&wanted, to)) {
            Some(alter) => error.instead(format!("round or cast the column in the flow, or run: {alter}")),
            None => error,
        }
    }
}
