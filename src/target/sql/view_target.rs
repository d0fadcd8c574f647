//! Implements `Target` for a view. No row moves, and the view is touched only if its definition must change.

use super::action::SqlAction;
use super::script::StepList;
use super::table::LoadedTable;
use super::upkeep::Upkeep;
use super::views::ViewCreation;
use crate::compile::{TargetPlan, ViewPlan};
use crate::error::Result;
use crate::place::Executor;
use crate::plan::catalog::Table;
use crate::sql::dialect::Feature;
use crate::target::interface::{LoadRequest, Target};
use crate::target::step::{Phase, Step};

pub struct ViewTarget<'a> {
    table: LoadedTable<'a>,
    view: &'a ViewPlan,
}

impl<'a> ViewTarget<'a> {
    pub fn new(plan: &'a TargetPlan, view: &'a ViewPlan, executor: &'a Executor) -> Result<Self> {
        Ok(ViewTarget { table: LoadedTable::new(plan, executor)?, view })
    }

    /// Returns the actions of the phase in which this database takes DDL, and none for any other.
    fn definition(&self, phase: Phase) -> Vec<SqlAction> {
        let dialect = self.table.dialect();
        if phase != if dialect.has(Feature::TransactionalDdl) { Phase::Write } else { Phase::Alter } {
            return vec![];
        }
        let definition = &self.view.definition;
        let creation = ViewCreation {
            name: self.table.table().name.clone(),
            create: format!("CREATE VIEW {definition}"),
            replaces: self.view.exists,
            replace: dialect.grammar().replace_view.map(|words| format!("{words} {definition}")),
            views_above: self.view.views_above.clone(),
        };
        let creation = self.table.plan.layout.existing.is_none().then_some(SqlAction::CreateView(creation));
        creation.into_iter().chain(Upkeep(&self.table).grants()).collect()
    }
}

impl Target for ViewTarget<'_> {
    fn preparation(&self) -> Result<Vec<Step<'_>>> {
        let mut script = StepList::new(&self.table);
        script.add(Phase::Create, Upkeep(&self.table).schema()?);
        script.add(Phase::Alter, self.definition(Phase::Alter));
        Ok(script.steps)
    }

    fn steps(&self, _request: &LoadRequest) -> Result<Vec<Step<'_>>> {
        let mut script = StepList::new(&self.table);
        script.add(Phase::Write, self.definition(Phase::Write));
        Ok(script.steps)
    }

    /// A view has no rows of its own to count.
    fn is_new(&self) -> bool {
        true
    }

    fn is_empty(&self) -> Result<bool> {
        Ok(true)
    }

    fn count(&self) -> Result<u64> {
        Ok(0)
    }

    fn table_afterwards(&self) -> Result<Table> {
        self.view.described(self.table.table(), self.table.database)
    }

    fn notes(&self) -> Vec<String> {
        self.table.plan.alterations().iter().map(|alteration| alteration.as_done()).collect()
    }
}
