//! Moves each condition as near to the tables as its meaning allows.

use std::collections::{BTreeSet, HashMap};

use crate::plan::{ColumnId, Expr, Field, JoinKind, Node, Op, Plan, facts};

/// A column computed by a larger expression is not computed again for a filter.
const LARGEST_COPY: usize = 60;
/// A condition stops moving before the expressions that are copied into it give it more parts than this.
const LARGEST_CONDITION: usize = 200;

/// `accepts` may keep a condition above an input, for example one whose database cannot evaluate it.
pub fn apply(plan: Plan, accepts: &dyn Fn(&Plan, &Expr) -> bool) -> Plan {
    push(plan, vec![], accepts)
}

/// `(a and b) or (a and c)` is `a and (b or c)`, and that `a` is often a join's condition.
fn factored(condition: Expr) -> Vec<Expr> {
    if condition.op != Op::Or {
        return vec![condition];
    }
    let mut branches: Vec<Vec<Expr>> = condition.args.into_iter().map(Expr::conjuncts).collect();
    let mut common = branches[0].clone();
    common.retain(|part| branches.iter().all(|branch| branch.contains(part)));
    branches.iter_mut().for_each(|branch| branch.retain(|part| !common.contains(part)));
    if !branches.iter().any(Vec::is_empty) {
        common.push(Expr::or(branches.into_iter().map(Expr::and)));
    }
    common
}

fn split_condition(condition: Expr) -> Vec<Expr> {
    condition.conjuncts().into_iter().flat_map(factored).collect()
}

/// Constants do not count, so that a long list of them keeps no condition from moving.
fn variable_parts(expr: &Expr) -> usize {
    usize::from(expr.constant().is_none()) + expr.args.iter().map(variable_parts).sum::<usize>()
}

/// Takes out the conditions that can move below an operator, and restates them by what each column means there.
fn restate(
    conditions: &mut Vec<Expr>,
    own: &[Field],
    meanings: &HashMap<ColumnId, Expr>,
    accepts: impl Fn(&Expr) -> bool,
) -> Vec<Expr> {
    let mut restated = Vec::new();
    conditions.retain(|condition| {
        let known = |id: &ColumnId| meanings.contains_key(id) || own.iter().all(|field| field.id != *id);
        if facts::is_volatile(condition) || !condition.columns().iter().all(known) {
            return true;
        }
        let mut below = condition.clone();
        below.substitute(meanings);
        let moves = variable_parts(&below) <= variable_parts(condition).max(LARGEST_CONDITION) && accepts(&below);
        restated.extend(moves.then_some(below));
        !moves
    });
    restated
}

/// Maps each column that the conditions read to its expression, if that can be copied.
fn meanings<'a>(
    conditions: &[Expr],
    fields: &[Field],
    exprs: impl IntoIterator<Item = &'a Expr>,
) -> HashMap<ColumnId, Expr> {
    let read = columns_read(conditions);
    let can_copy = |expr: &Expr| expr.size() <= LARGEST_COPY && !expr.has_subquery() && !facts::is_volatile(expr);
    let copied = fields.iter().zip(exprs).filter(|(field, expr)| read.contains(&field.id) && can_copy(expr));
    copied.map(|(field, expr)| (field.id, expr.clone())).collect()
}

fn columns_read(conditions: &[Expr]) -> BTreeSet<ColumnId> {
    let mut read = BTreeSet::new();
    conditions.iter().for_each(|condition| condition.add_columns(&mut read));
    read
}

/// Like `meanings`, for an operator that passes on its input's columns unchanged.
fn unchanged(conditions: &[Expr], input: &Plan) -> HashMap<ColumnId, Expr> {
    let read = columns_read(conditions);
    input.fields.iter().filter(|field| read.contains(&field.id)).map(|field| (field.id, field.expr())).collect()
}

fn push(mut plan: Plan, mut conditions: Vec<Expr>, accepts: &dyn Fn(&Plan, &Expr) -> bool) -> Plan {
    let fields = &plan.fields;
    let descend = |input: &mut Plan, conditions: &mut Vec<Expr>, meanings: HashMap<ColumnId, Expr>| {
        let below = restate(conditions, fields, &meanings, |condition| accepts(input, condition));
        *input = push(input.take(), below, accepts);
    };
    match &mut plan.node {
        Node::Filter { input, predicate } => {
            let origin = plan.origin.clone();
            let pushed = push(input.take(), [split_condition(predicate.take()), conditions].concat(), accepts);
            return if matches!(pushed.node, Node::Filter { .. }) { pushed.from(&origin) } else { pushed };
        }
        Node::Project { input, exprs } => {
            let meanings = meanings(&conditions, fields, exprs.iter());
            descend(input, &mut conditions, meanings);
        }
        Node::Aggregate { input, groups, sets: None, .. } if !groups.is_empty() => {
            let meanings = meanings(&conditions, fields, groups.iter());
            descend(input, &mut conditions, meanings);
        }
        // A condition that can fail must not see the rows that a fence keeps out.
        Node::Sort { input, keys, limit: None, offset: 0, .. } if keys.is_empty() => {
            let mut safe = conditions.extract_if(.., |condition| !condition.any(&facts::can_fail)).collect::<Vec<_>>();
            let meanings = unchanged(&safe, input);
            descend(input, &mut safe, meanings);
            conditions.append(&mut safe);
        }
        Node::Distinct { input } | Node::Sort { input, limit: None, offset: 0, .. } => {
            let meanings = unchanged(&conditions, input);
            descend(input, &mut conditions, meanings);
        }
        Node::Set { inputs, .. } => {
            let copied: Vec<Expr> = conditions
                .extract_if(.., |condition| !condition.has_subquery() && !facts::is_volatile(condition))
                .collect();
            for input in inputs {
                let meanings = meanings(&copied, fields, &input.columns_as_exprs());
                *input = push(input.take(), restate(&mut copied.clone(), fields, &meanings, |_| true), accepts);
            }
        }
        Node::Join { kind, left, right, on } if *kind != JoinKind::Full => {
            let mut joining = split_condition(on.take());
            if *kind == JoinKind::Inner {
                joining.append(&mut conditions);
            }
            let for_left = if *kind == JoinKind::Inner { &mut joining } else { &mut conditions };
            let of_left = unchanged(for_left, left);
            descend(left, for_left, of_left);
            let of_right = unchanged(&joining, right);
            descend(right, &mut joining, of_right);
            *on = Expr::and(joining);
        }
        _ => plan.inputs_mut().into_iter().for_each(|input| *input = push(input.take(), vec![], accepts)),
    }
    let (accepted, declined): (Vec<_>, Vec<_>) =
        conditions.into_iter().partition(|condition| accepts(&plan, condition));
    plan.filter(accepted).filter(declined)
}
