//! The statements that a target's next run would send, and why anything is left to downflow.
//!
//! They come from the very steps that a run executes.

use std::collections::BTreeMap;

use serde::Serialize;

use super::data_tests::Tester;
use super::indexes;
use super::load::TargetLoad;
use crate::compile::layout::Alteration;
use crate::compile::{FlowPlan, Planner, TargetPlan};
use crate::error::Result;
use crate::place::{Executor, LeftOver, Statement};
use crate::project::{Flow, Hook, Pushdown};
use crate::target;

#[derive(Serialize)]
pub struct Explanation {
    pub table: String,
    pub mode: String,
    pub key: Vec<String>,
    pub delta: String,
    /// The target's keys for facts and dimensions, such as `scope`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub settings: BTreeMap<&'static str, String>,
    pub pushdown: Pushdown,
    pub statements: Vec<Statement>,
    pub local: Vec<LeftOver>,
    /// The indexes that a source lacks for the ranges that are pushed to it. downflow does not create them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub indexes: Vec<Statement>,
    /// What the next run will change in the table's definition.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub alterations: Vec<String>,
}

#[derive(Default, Serialize)]
pub struct FlowExplanation {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub before: Vec<Statement>,
    pub targets: Vec<Explanation>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub after: Vec<Statement>,
}

pub fn explain<'a>(flow: &Flow, plan: &FlowPlan, planner: &'a Planner<'a>) -> Result<FlowExplanation> {
    let hooks = |hooks: &[Hook], note: &str| {
        hooks
            .iter()
            .map(|hook| Ok(Statement::new(&hook.datastore, planner.hook_sql(hook)?, note)))
            .collect::<Result<_>>()
    };
    Ok(FlowExplanation {
        before: hooks(&flow.before, "`before:`")?,
        targets: explain_targets(plan, planner)?,
        after: hooks(&flow.after, "`after:`")?,
    })
}

fn explain_targets(flow: &FlowPlan, planner: &Planner) -> Result<Vec<Explanation>> {
    let Planner { datastores, options, variables, .. } = *planner;
    let explain = |position: usize, plan: &TargetPlan| -> Result<Explanation> {
        let executor = Executor::without_progress(datastores, 0);
        let target = target::open(plan, &executor, flow.reads_own_target)?;
        // Under another dialect or name than its own, a target cannot be asked, and no saved state would fit.
        let takes_state_as_current = datastores.project.dialect_override.is_some() || plan.layout.renaming.is_some();
        let [mut statements, within_transaction] =
            TargetLoad::new(plan, &*target, &executor, options, Default::default())
                .statements(takes_state_as_current, variables.withholds_values)?;
        // The steps' checks come once in a flow, and are shown with its first target.
        for check in flow.checks.iter().filter(|_| position == 0) {
            statements.extend(executor.statements_to_prepare(&check.placement)?);
            let note = format!("checks the rows of step {}", check.step);
            statements.extend(executor.statements_to_read(&check.placement.root, &note)?);
        }
        statements.extend(within_transaction);
        statements.extend(Tester { datastores, options }.statements(flow, plan)?);
        Ok(Explanation {
            table: plan.target.table.value.to_string(),
            mode: plan.target.mode.to_string(),
            key: plan.key_columns().into_iter().map(|column| column.name).collect(),
            delta: if plan.view.is_some() { "none: a view is always current".into() } else { plan.delta.to_string() },
            settings: plan.settings(datastores),
            pushdown: plan.placement.pushdown,
            statements,
            local: plan.placement.left_over.clone(),
            indexes: indexes::missing(&plan.placement, datastores)?,
            alterations: plan.alterations().iter().map(Alteration::as_foreseen).collect(),
        })
    };
    let targets = flow.targets.iter().enumerate();
    targets.map(|(position, plan)| explain(position, plan).map_err(|error| error.at(&plan.target.table.span))).collect()
}
