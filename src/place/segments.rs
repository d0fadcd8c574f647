//! Cuts a long chain of steps that no database can run into segments, which the engine computes one after another.
//!
//! Placing an operator looks at all that lies below it, and so does the engine's own planner. With segments, both
//! take time in proportion to the chain's length.

use super::{Placer, hosts_of};
use crate::error::Result;
use crate::plan::rules::{self, decorrelate_subqueries::is_lateral, prune_columns, push_filters};
use crate::plan::{ColumnId, Expr, Node, Op, Plan, facts};

/// How many operators may lie on top of each other in a segment. A step makes one to three.
const SEGMENT_HEIGHT: usize = 32;
/// A plan that is no higher than this stays whole.
const HIGHEST_WHOLE: usize = 2 * SEGMENT_HEIGHT;

/// A path with fewer operators than this needs no bisection, since trying each is quick.
const LONG_PATH: usize = SEGMENT_HEIGHT / 2;
/// A plan with more shared steps than this has them held one by one, from the first.
const MOST_STEPS_WHOLE: usize = 8;

/// A lateral join counts as the operators that the engine needs in its place.
fn own_height(plan: &Plan) -> usize {
    if is_lateral(plan) { 8 } else { 1 }
}

fn height(plan: &Plan) -> usize {
    own_height(plan) + plan.inputs().into_iter().map(height).max().unwrap_or(0)
}

/// Whether nearly every datastore can evaluate the condition.
fn is_simple(condition: &Expr) -> bool {
    !condition.any(&|part| matches!(part.op, Op::Call(_) | Op::Routine(_) | Op::Subquery(..)))
}

/// Whether the rows end up sorted. Holding them as a segment would lose that order.
fn ends_sorted(plan: &Plan) -> bool {
    match &plan.node {
        Node::Sort { keys, .. } => !keys.is_empty(),
        Node::Project { input, .. } => ends_sorted(input),
        _ => false,
    }
}

impl Placer<'_> {
    pub(super) fn in_segments(&mut self, mut plan: Plan) -> Result<Plan> {
        let is_high = |plan: &Plan| height(plan) > HIGHEST_WHOLE;
        let steps = rules::shared_steps(&plan);
        let has_many_steps = steps.len() > MOST_STEPS_WHOLE;
        if !has_many_steps && !is_high(&plan) && !steps.values().any(|step| is_high(&step.plan)) {
            return Ok(plan);
        }
        rules::for_each_step(&mut plan, &mut |step| {
            *step = push_filters::apply(step.take(), &|_, condition| is_simple(condition));
        });
        prune_columns::apply(&mut plan);
        let mut step_ids = rules::shared_steps(&plan).into_keys();
        let mut outcome = Ok(());
        rules::for_each_step(&mut plan, &mut |step| {
            if outcome.is_ok() && is_high(step) {
                outcome = self.hold_segments(step, true).and_then(|_| self.hold_pushed_base(step));
            }
            if let Some(id) = step_ids.next().filter(|_| has_many_steps && outcome.is_ok()) {
                outcome = self.hold_step(id, step);
            }
        });
        outcome.map(|()| plan)
    }

    /// Holds a shared step that no database runs. Readers outside this plan find the same rows by the step's id.
    fn hold_step(&mut self, id: ColumnId, step: &mut Plan) -> Result<()> {
        if let Some(held) = self.held.get(&id).filter(|held| step.ids().is_subset(&held.ids())) {
            *step = held.clone().select(&step.fields);
        } else if can_hold(step) && !hosts_of(step).is_empty() && self.site(step).is_err() {
            self.hold_in_place(step)?;
            self.held.insert(id, step.clone());
        }
        Ok(())
    }

    /// Holds segments from the bottom up. Returns the height that is left, and the height at which to try the next cut.
    fn hold_segments(&mut self, plan: &mut Plan, is_ordered: bool) -> Result<(usize, usize)> {
        let own_height = own_height(plan);
        let mut height = own_height;
        let mut next_cut = SEGMENT_HEIGHT;
        let keeps_order = is_ordered && matches!(plan.node, Node::Project { .. });
        for input in plan.inputs_mut() {
            let (input_height, mut input_cut) = self.hold_segments(input, keeps_order)?;
            if input_height >= input_cut {
                if can_hold(input) && !(keeps_order && ends_sorted(input)) && self.site(input).is_err() {
                    self.hold_pushed_base(input)?;
                    self.hold_in_place(input)?;
                    continue;
                }
                // The next try waits until the chain is a quarter higher, so all tries together take linear time.
                input_cut = input_height + input_height / 4;
            }
            height = height.max(input_height + own_height);
            next_cut = next_cut.max(input_cut);
        }
        Ok((height, next_cut))
    }

    /// Holds the longest start of the chain that one database runs. Each try writes all its SQL, so it is found by
    /// bisection.
    fn hold_pushed_base(&mut self, plan: &mut Plan) -> Result<()> {
        let (parts, turns) = highest_path(plan);
        if parts.len() < LONG_PATH {
            return Ok(());
        }
        let first_pushed = parts.partition_point(|part| self.site(part).is_err());
        if first_pushed == 0
            || parts.len() - first_pushed < LONG_PATH
            || !can_hold(parts[first_pushed])
            || ends_sorted(parts[first_pushed])
        {
            return Ok(());
        }
        let base = turns[..first_pushed].iter().fold(plan, |part, turn| part.inputs_mut().swap_remove(*turn));
        self.hold_in_place(base)
    }

    fn hold_in_place(&mut self, part: &mut Plan) -> Result<()> {
        let fields = part.fields.clone();
        *part = self.held(self.arranged(part.take()))?.select(&fields);
        Ok(())
    }
}

fn can_hold(part: &Plan) -> bool {
    !part.fields.is_empty() && part.outer_columns().is_empty() && !facts::reads_round(part)
}

/// The operators on the longest way down, and which input leads from each to the next.
fn highest_path(plan: &Plan) -> (Vec<&Plan>, Vec<usize>) {
    fn turns_upwards(plan: &Plan) -> Vec<usize> {
        let below = plan.inputs().into_iter().map(turns_upwards).enumerate().max_by_key(|(_, turns)| turns.len());
        let Some((turn, mut turns)) = below else { return vec![] };
        turns.push(turn);
        turns
    }
    let mut turns = turns_upwards(plan);
    turns.reverse();
    let mut parts = vec![plan];
    for turn in &turns {
        parts.push(parts[parts.len() - 1].inputs()[*turn]);
    }
    (parts, turns)
}
