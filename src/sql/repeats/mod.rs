//! Keeps an expression that is named several times from being multiplied, in the SQL or by the database.
//!
//! A dialect may write an argument twice, and a database pastes each subquery's expressions into the query around
//! it. Either doubles the work at every level. Where that has added up, the repeated value gets a column of its own
//! (`hoist`), in a subquery that the database must not merge (`fence`). Any other plan is left as it is.

mod fence;
mod hoist;
mod measure;

use std::collections::HashMap;

use super::dialect::{Feature, planner};
use super::{Declined, Dialect, Rendered};
use crate::plan::rules::{self, decorrelate_subqueries::is_lateral, prune_columns, push_filters};
use crate::plan::{ColumnId, Node, Plan};
use fence::Fencer;

/// Steps that are read twice may add this many operators, where a database plans each reading anew.
const MOST_OPERATORS_ADDED: usize = 1000;

/// Databases fail on subqueries within subqueries from about 20 levels, or take minutes to plan them.
const DEEPEST_SUBQUERY: usize = 10;

/// Where a database lacks LATERAL, each such join is rewritten to read the rows before it twice.
const MOST_EMULATED_LATERALS: usize = 4;

/// Declines a plan whose very shape multiplies the database's work.
pub fn check(plan: &Plan, dialect: &dyn Dialect) -> Rendered<()> {
    check_shared_steps(plan, dialect)?;
    let steps = rules::shared_steps(plan);
    let mut bodies = steps.values().map(|step| &step.plan).chain([plan]);
    if !dialect.has(Feature::Lateral) && bodies.clone().any(|body| lateral_depth(body) > MOST_EMULATED_LATERALS) {
        return Err(dialect.lacks(&format!("a chain of more than {MOST_EMULATED_LATERALS} lateral joins")));
    }
    if bodies.all(|body| subquery_depth(body) <= DEEPEST_SUBQUERY) {
        return Ok(());
    }
    let reason = format!("a database gets subqueries in expressions nested at most {DEEPEST_SUBQUERY} deep");
    Err(Declined::new(reason).hint("rewrite some of them as joins"))
}

fn lateral_depth(plan: &Plan) -> usize {
    usize::from(is_lateral(plan)) + plan.children().into_iter().map(lateral_depth).max().unwrap_or(0)
}

fn subquery_depth(plan: &Plan) -> usize {
    let inputs = plan.inputs().len();
    let depths = plan.children().into_iter().map(subquery_depth).enumerate();
    depths.map(|(position, depth)| depth + usize::from(position >= inputs)).max().unwrap_or(0)
}

/// Hoists repeated values and adds fences where the plan needs them.
pub fn bound(plan: &mut Plan, dialect: &dyn Dialect) -> Rendered<()> {
    // Emulation may have added shared steps since `check` ran.
    check_shared_steps(plan, dialect)?;
    if !Fencer::is_needed(plan, dialect) {
        return Ok(());
    }
    // A database moves no filter past a fence, so they must be at their tables already.
    let moves_filters = !matches!(planner::fence(dialect), Ok(None));
    rules::for_each_step(plan, &mut |step| {
        if moves_filters {
            *step = push_filters::apply(step.take(), &|_, condition| !condition.has_subquery());
        }
        step.walk_mut(&mut |operator| hoist::apply(operator, dialect));
    });
    prune_columns::apply(plan);
    Fencer::apply(plan, dialect);
    Ok(())
}

fn check_shared_steps(plan: &Plan, dialect: &dyn Dialect) -> Rendered<()> {
    fn expanded(plan: &Plan, steps: &mut HashMap<ColumnId, usize>) -> usize {
        let Node::Shared { step, .. } = &plan.node else {
            return plan.children().into_iter().map(|child| expanded(child, steps)).fold(1, usize::saturating_add);
        };
        if !steps.contains_key(&step.id) {
            let operators = expanded(&step.plan, steps);
            steps.insert(step.id, operators);
        }
        steps[&step.id]
    }
    if planner::plans_ctes_once(dialect) {
        return Ok(());
    }
    let operators = expanded(plan, &mut HashMap::new());
    if operators <= MOST_OPERATORS_ADDED || operators <= MOST_OPERATORS_ADDED + 8 * plan.operators().len() {
        return Ok(());
    }
    let reason = format!("{} plans a step anew for each use, and these steps multiply their uses", dialect.name());
    Err(Declined::new(reason).hint("load one of the steps in the middle into a table"))
}
