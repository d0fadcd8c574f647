//! The statements that a target's next run would send, and why anything is left to downflow.
//!
//! They come from the very steps that a run executes.

use serde::Serialize;

use super::load::TargetLoad;
use crate::compile::{FlowPlan, TargetPlan};
use crate::error::Result;
use crate::options::Options;
use crate::place::{Executor, LeftOver, Statement};
use crate::project::Pushdown;
use crate::project::datastores::Datastores;
use crate::target;

#[derive(Serialize)]
pub struct Explanation {
    pub table: String,
    pub mode: String,
    pub key: Vec<String>,
    pub delta: String,
    pub pushdown: Pushdown,
    pub statements: Vec<Statement>,
    pub local: Vec<LeftOver>,
}

pub fn explain(flow: &FlowPlan, datastores: &Datastores, options: Options) -> Result<Vec<Explanation>> {
    let explain = |position: usize, plan: &TargetPlan| -> Result<Explanation> {
        let executor = Executor::without_progress(datastores, 0);
        let target = target::open(plan, &executor, flow.reads_own_target)?;
        // Under another dialect than its own, a target cannot be asked, and no saved state would fit.
        let takes_state_as_current = datastores.project.dialect_override.is_some();
        let [mut statements, within_transaction] =
            TargetLoad::new(plan, &*target, &executor, options).statements(takes_state_as_current)?;
        // The steps' checks come once in a flow, and are shown with its first target.
        for check in flow.checks.iter().filter(|_| position == 0) {
            statements.extend(executor.statements_to_prepare(&check.placement)?);
            let note = format!("checks the rows of step {}", check.step);
            statements.extend(executor.statements_to_read(&check.placement.root, &note)?);
        }
        statements.extend(within_transaction);
        Ok(Explanation {
            table: plan.target.table.value.to_string(),
            mode: plan.target.mode.to_string(),
            key: plan.key_columns().into_iter().map(|column| column.name).collect(),
            delta: plan.delta.to_string(),
            pushdown: plan.placement.pushdown,
            statements,
            local: plan.placement.left_over.clone(),
        })
    };
    let targets = flow.targets.iter().enumerate();
    targets.map(|(position, plan)| explain(position, plan).map_err(|error| error.at(&plan.target.table.span))).collect()
}
