//! Rewrites the relational operators that a dialect lacks in terms of others.

use itertools::Itertools;

use super::{join_keys, ranked};
use crate::error::Result;
use crate::plan::rules::{self, decorrelate_subqueries as decorrelate, push_filters};
use crate::plan::{Comparison, Expr, Field, JoinKind, Node, Op, Plan, SetOperator, Subquery, facts};
use crate::sql::dialect::{Dialect, Feature};
use crate::value::Type;

/// Rewrites each operator, parents first, until `rule` changes nothing more.
fn rewrite(mut plan: Plan, rule: &dyn Fn(&mut Plan) -> Result<bool>) -> Result<Plan> {
    fn descend(plan: &mut Plan, rule: &dyn Fn(&mut Plan) -> Result<bool>, outcome: &mut Result<bool>) {
        while let Ok(changed) = outcome {
            match rule(plan) {
                Ok(true) => *changed = true,
                Ok(false) => return plan.for_children_mut(&mut |child| descend(child, rule, outcome)),
                Err(error) => *outcome = Err(error),
            }
        }
    }
    // A rule may share a part of the plan, which the next round then reaches.
    loop {
        let mut outcome = Ok(false);
        rules::for_each_step(&mut plan, &mut |step| descend(step, rule, &mut outcome));
        if !outcome? {
            return Ok(plan);
        }
    }
}

pub fn without_subqueries(plan: Plan) -> Result<Plan> {
    let mut plan = rewrite(plan, &|plan| {
        let applies = decorrelate::applies_to(plan);
        if applies {
            *plan = decorrelate::apply(plan.take())?;
        }
        Ok(applies)
    })?;
    rules::for_each_step(&mut plan, &mut |step| *step = push_filters::apply(step.take(), &|_, _| true));
    rules::prune_columns::apply(&mut plan);
    Ok(plan)
}

pub fn operators(plan: Plan, dialect: &dyn Dialect) -> Result<Plan> {
    let has_lateral = !dialect.has(Feature::Lateral) && plan.operators().into_iter().any(decorrelate::is_lateral);
    let plan = rewrite(if has_lateral { without_subqueries(plan)? } else { plan }, &|plan| {
        let fields = || plan.fields.clone();
        let origin = plan.origin.clone();
        let replacement = match &mut plan.node {
            Node::Values { rows } if !plan.fields.is_empty() && !dialect.has(Feature::Values) => {
                let select = |row: &Vec<Expr>| {
                    Plan::one_row(origin.clone()).project(plan.fields.iter().map(Field::renewed).zip(row.clone()))
                };
                Plan::set(SetOperator::Union, true, rows.iter().map(select).collect(), fields())
            }
            Node::Join { kind: JoinKind::Full, left, right, on }
                if !dialect.has(Feature::FullJoin) || !has_equality(left, right, on) =>
            {
                full_join(left.take(), right.take(), on.take(), fields())
            }
            Node::Aggregate { input, groups, sets: Some(sets), calls } if !dialect.has(Feature::GroupingSets) => {
                grouping_sets(input.take(), groups, sets, calls, fields())
            }
            Node::Aggregate { input, groups, calls, .. }
                if calls.iter().any(ranked::is_ranked) && !dialect.has(Feature::WithinGroup) =>
            {
                for call in calls {
                    ranked::from_windows(call, groups, input)?;
                }
                return Ok(true);
            }
            Node::Aggregate { input, calls, .. }
                if calls.iter().filter(|call| ranked::is_ordered(call)).count() > 1
                    && !dialect.has(Feature::SeveralOrders) =>
            {
                calls.iter_mut().try_for_each(|call| ranked::sorted_afterwards(call, input))?;
                return Ok(true);
            }
            Node::Set { operator, all: true, inputs }
                if *operator != SetOperator::Union && !dialect.has(Feature::SetsWithDuplicates) =>
            {
                numbered_set(*operator, std::mem::take(inputs), fields())
            }
            _ => return subqueries(plan, dialect),
        };
        *plan = replacement.from(&origin);
        Ok(true)
    })?;
    if dialect.has(Feature::JoinsOnExpressions) { Ok(plan) } else { join_keys::store(plan, dialect) }
}

fn subqueries(plan: &mut Plan, dialect: &dyn Dialect) -> Result<bool> {
    let mut outcome = Ok(false);
    for expr in plan.exprs_mut() {
        expr.walk_mut(&mut |expr| match &mut expr.op {
            Op::Subquery(Subquery::Any(comparison), rows)
                if *comparison != Comparison::Equal && !dialect.has(Feature::AnySubquery)
                    || expr.args.len() > 1 && !dialect.grammar().has_row_values =>
            {
                match decorrelate::nested_any_as_exists(*comparison, expr.args.clone(), rows) {
                    Ok(exists) => *expr = exists,
                    Err(error) => outcome = Err(error),
                }
            }
            Op::Subquery(Subquery::Scalar, rows) if !dialect.has(Feature::ChecksSingleRow) => {
                match decorrelate::single_row(rows.take()) {
                    Ok(single) => **rows = single,
                    Err(error) => outcome = Err(error),
                }
            }
            _ => {}
        });
    }
    outcome
}

/// PostgreSQL runs a full join only by hashing or merging.
fn has_equality(left: &Plan, right: &Plan, on: &Expr) -> bool {
    let only_of = |expr: &Expr, side: &Plan| !expr.columns().is_empty() && expr.columns().is_subset(&side.ids());
    on.clone().conjuncts().iter().filter(|part| part.op == Op::Compare(Comparison::Equal)).any(|equality| {
        let first = &equality.args[0];
        let second = &equality.args[1];
        only_of(first, left) && only_of(second, right) || only_of(first, right) && only_of(second, left)
    })
}

/// Returns a stand-in for `plan` that can be copied without computing it again.
fn reusable(plan: Plan) -> Plan {
    let is_table = |plan: &&Plan| {
        matches!(plan.node, Node::Scan { .. } | Node::Shared { .. } | Node::Filter { .. } | Node::Project { .. })
    };
    let is_bound = !plan.outer_columns().is_empty() || facts::reads_round(&plan);
    if is_bound || plan.operators().iter().all(is_table) {
        return plan;
    }
    Plan { fields: plan.fields.clone(), ..Plan::read(&plan.renumbered().share(&plan.origin.step)) }
}

/// Builds a full join from the left join and the right rows that found no partner.
fn full_join(left: Plan, right: Plan, on: Expr, fields: Vec<Field>) -> Plan {
    let left = reusable(left);
    let right = reusable(right);
    let found = Field::new("found", Type::Int);
    let partners = left.clone().extend([(found.clone(), Expr::literal(1, Type::Int))]);
    let alone =
        right.clone().join(JoinKind::Left, partners, on.clone()).filter([found.expr().missing()]).select(&fields);
    let branches = vec![left.join(JoinKind::Left, right, on).renumbered(), alone.renumbered()];
    Plan::set(SetOperator::Union, true, branches, fields)
}

/// Builds a union of plain aggregates, one for each grouping set.
fn grouping_sets(input: Plan, groups: &[Expr], sets: &[Vec<usize>], calls: &[Expr], fields: Vec<Field>) -> Plan {
    let input = reusable(input);
    let branch = |set: &Vec<usize>| {
        let keys = set.iter().map(|key| (fields[*key].clone(), groups[*key].clone())).collect();
        let totals = fields[groups.len()..].iter().cloned().zip(calls.iter().cloned());
        let mut totals = totals.filter(|(_, call)| call.op != Op::Grouping).collect_vec();
        if set.is_empty() && totals.is_empty() {
            totals.push((Field::new("count", Type::BigInt), Expr::count_rows()));
        }
        let is_left_out = |key: &Expr| set.iter().all(|position| groups[*position] != *key);
        let value =
            |(position, field): (usize, &Field)| match position.checked_sub(groups.len()).map(|call| &calls[call]) {
                None if !set.contains(&position) => Expr::null(field.column.ty.clone()),
                Some(call) if call.op == Op::Grouping => Expr::literal(
                    call.args.iter().fold(0, |bits, key| bits * 2 + i64::from(is_left_out(key))),
                    Type::Int,
                ),
                _ => field.expr(),
            };
        let values = fields.iter().enumerate().map(value);
        input.clone().aggregate(keys, totals).project(fields.iter().map(Field::renewed).zip(values)).renumbered()
    };
    Plan::set(SetOperator::Union, true, sets.iter().map(branch).collect(), fields.clone())
}

/// Numbering each row's copies makes them distinct, and then the plain operator counts right.
fn numbered_set(operator: SetOperator, inputs: Vec<Plan>, fields: Vec<Field>) -> Plan {
    let copy = || Field::new("copy", Type::BigInt);
    let number = |input: Plan| {
        let call = Expr::row_number(input.columns_as_exprs(), vec![]);
        input.window(vec![(copy(), call)])
    };
    Plan::set(operator, false, inputs.into_iter().map(number).collect(), [fields.clone(), vec![copy()]].concat())
        .select(&fields)
}
