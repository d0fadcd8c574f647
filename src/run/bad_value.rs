//! Finds the column whose value could not be converted or computed. A database's own message names only the value.

use itertools::Itertools;

use super::runner::Runner;
use crate::compile::{FlowPlan, TargetPlan};
use crate::error::{Cause, Error, Result};
use crate::place::{self, Executor};
use crate::plan::{Aggregate, Expr, Field, Node, Plan, facts, rules};
use crate::value::Type;

/// Names the column in an error about a bad value. The flow's transactions are ended, and its sources may be read again.
pub fn with_column(error: Error, flow: &FlowPlan, runner: &Runner) -> Error {
    let is_it =
        |target: &&TargetPlan| Some(target.target.table.value.to_string().as_str()) == error.table_of_unplaced_value();
    let Some(target) = flow.targets.iter().find(is_it) else { return error };
    runner.datastores.release_all();
    match culprit(&target.result, runner) {
        Ok(Culprit::Column(position)) => error.behind_table(&target.result.fields[position].column.name),
        Ok(Culprit::Condition) => match read_by_conditions(&target.result)[..] {
            [] => error,
            ref names => error.hint(format!("it is in a condition or a grouping, on {}", names.join(" or "))),
        },
        _ => error,
    }
}

enum Culprit {
    Column(usize),
    /// It fails whichever columns are asked for.
    Condition,
    Unknown,
}

fn may_fail(plan: &Plan) -> bool {
    plan.any_expr(facts::can_fail)
}

/// Returns a query that computes just these columns, and gives one row.
fn counting(result: &Plan, positions: &[usize]) -> Plan {
    let count =
        |position: &usize| Expr::aggregate(Aggregate::Count, vec![result.fields[*position].expr()], Type::BigInt);
    let counts =
        positions.iter().map(count).chain([Expr::count_rows()]).map(|count| (Field::new("count", Type::BigInt), count));
    rules::simplify(result.clone().unordered().aggregate(vec![], counts.collect()))
}

fn culprit(result: &Plan, runner: &Runner) -> Result<Culprit> {
    // A database's own function may do more than give a value, so it is not called again.
    if result.any_expr(facts::is_volatile) {
        return Ok(Culprit::Unknown);
    }
    let fails = |positions: &[usize]| {
        let placement = place::for_reading(counting(result, positions), runner.datastores, runner.options.pushes_down)?;
        let executor = Executor::without_progress(runner.datastores, runner.options.memory_limit);
        let read = executor.prepare(&placement).and_then(|()| executor.collect(&placement.root));
        runner.datastores.release_all();
        match read {
            Err(error) if error.is_caused_by(Cause::BadValue) => Ok(true),
            read => read.map(|_| false),
        }
    };
    if may_fail(&counting(result, &[])) && fails(&[])? {
        return Ok(Culprit::Condition);
    }
    let suspects = (0..result.fields.len()).filter(|position| may_fail(&counting(result, &[*position]))).collect_vec();
    let mut suspects = &suspects[..];
    while suspects.len() > 1 {
        let (first, rest) = suspects.split_at(suspects.len() / 2);
        suspects = if fails(first)? { first } else { rest };
    }
    Ok(match suspects {
        [only] if fails(suspects)? => Culprit::Column(*only),
        _ => Culprit::Unknown,
    })
}

/// Names the columns that go into something that can fail, when no column of the result is computed.
fn read_by_conditions(result: &Plan) -> Vec<String> {
    let bare = counting(result, &[]);
    let operators = bare.operators();
    let mut read = std::collections::BTreeSet::new();
    for expr in operators.iter().flat_map(|plan| plan.exprs()) {
        expr.walk(&mut |part| {
            read.extend(Some(part).filter(|part| facts::can_fail(part)).into_iter().flat_map(Expr::columns))
        });
    }
    let makers = operators.iter().filter(|plan| !matches!(plan.node, Node::Filter { .. }));
    let fields = makers.flat_map(|plan| &plan.fields).filter(|field| read.contains(&field.id));
    fields.map(|field| format!("`{}`", field.column.name)).unique().collect()
}
