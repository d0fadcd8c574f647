//! The checks that steps make of their rows. They run in the snapshot that the targets read, before any is written.

use std::sync::Arc;

use super::Planner;
use crate::error::{Error, Result};
use crate::place::{self, Executor, Placement, PlacementRules};
use crate::plan::bind::transform::{Demand, RowLimit, StepCheck};
use crate::value::text;

pub struct PlacedCheck {
    pub step: Arc<str>,
    pub placement: Placement,
    demand: Demand,
}

impl PlacedCheck {
    pub fn new(check: StepCheck, planner: &Planner) -> Result<PlacedCheck> {
        let step = check.plan.origin.step.clone();
        let rules = PlacementRules { pushes_down: planner.options.pushes_down, may_stage: true };
        let placement = place::place(check.plan, None, planner.datastores, rules)?;
        Ok(PlacedCheck { step, placement, demand: check.demand })
    }

    pub fn run(&self, executor: &Executor) -> Result<()> {
        self.judge(executor).map_err(|error| error.context(format!("step `{}`", self.step)))
    }

    fn judge(&self, executor: &Executor) -> Result<()> {
        executor.prepare(&self.placement)?;
        let Some(row) = executor.collect(&self.placement.root)?.pop() else { return Ok(()) };
        match self.demand {
            Demand::FewFailures(limit) => {
                let failed = row[0].int()?.unsigned_abs();
                let checked = row[1].int()?.unsigned_abs();
                if !limit.is_exceeded(failed, || Ok(checked))? {
                    return Ok(());
                }
                let most = match limit {
                    RowLimit::Rows(rows) => rows.to_string(),
                    RowLimit::Percent(share) => format!("{share}%"),
                };
                let message =
                    format!("{failed} of {checked} rows fail, and `max_failures` is {most}, so nothing was changed");
                let hint = "`downflow preview FLOW STEP` shows them and their rules, for the step that `failed:` names";
                Err(Error::run(message).without_values().hint(hint))
            }
            Demand::NoDeeperThan(depth) => {
                let node = text::show(&row[0], &self.placement.root.plan.fields[0].column.ty);
                let message =
                    format!("the node {node} is more than {depth} levels deep, or its ancestors form a cycle");
                Err(Error::run(message).hint("correct the rows, or raise `max_depth`"))
            }
        }
    }
}
