//! A flow as it was written, before any rule or placement has changed it. Lineage reads this.

use std::collections::HashMap;

use super::names::ProjectNames;
use super::{Planner, target};
use crate::error::{Error, Result};
use crate::plan::bind::WrittenExpression;
use crate::plan::{ColumnId, Plan};
use crate::project::{Flow, TargetConfig, Variable, each};
use crate::value::Column;

pub struct BoundFlow<'a> {
    /// For each of the flow's steps, the plan that reads it.
    pub steps: Vec<Plan>,
    pub targets: Vec<BoundTarget<'a>>,
    /// Whether query variables stand in the plans as subqueries, and not as their values.
    pub has_variables: bool,
    pub expressions: HashMap<ColumnId, WrittenExpression>,
}

pub struct BoundTarget<'a> {
    pub target: &'a TargetConfig,
    pub result: Plan,
    /// The columns that the target's mode adds.
    pub own_columns: Vec<Column>,
}

impl<'a> Planner<'a> {
    pub fn bound(&'a self, flow: &'a Flow) -> Result<BoundFlow<'a>> {
        let bind = |has_variables: bool| {
            let mut names = ProjectNames::new(self);
            names.keeps_variables = has_variables;
            names.keeps_expressions = true;
            let (mut binder, steps) = self.bind_steps(flow, &names);
            let targets = each(self.targets(flow)?, |target| {
                let existing = target.validity.as_ref().and_then(|_| self.datastores.table(&target.table.value).ok());
                let own_columns = target::shape_of(target, &[], 0, existing.as_deref()).own_columns;
                let (result, _) = self.bind_result(&mut binder, flow, target)?;
                Ok(BoundTarget { target, result, own_columns })
            });
            let expressions = binder.expressions.unwrap_or_default();
            Ok(BoundFlow { steps: each(steps, |step| step)?, targets: targets?, has_variables, expressions })
        };
        let is_query = |variable: &Result<Variable>| matches!(variable, Ok(Variable::Query(_)));
        match bind(true) {
            // A subquery cannot stand where a constant must, as in LIMIT.
            Err(error) if Error::is_mistake(&error) && self.datastores.project.variables.values().any(is_query) => {
                bind(false)
            }
            bound => bound,
        }
    }
}
