//! Turns a plan into operators.

mod estimates;
mod joins;
mod simplify;
mod summaries;

use std::collections::HashMap;
use std::sync::Arc;

use itertools::Itertools;

use super::Inputs;
use super::expr::Layout;
use super::operator::{Kind, Operator, Recursion, Relation, Scan, Singles};
use crate::error::{Error, Result};
use crate::plan::rules::{self, push_filters};
use crate::plan::{ColumnId, Comparison, Expr, Field, JoinKind, Node, Plan, SetOperator, SharedStep};
use crate::sql::dialect::local;
use estimates::Estimates;
use simplify::simplify;

/// The guess at how many rows a recursion gives in one round, and in all.
const ROWS_IN_A_ROUND: f64 = 100.0;
const ROWS_OF_A_RECURSION: f64 = 10_000.0;

struct Planner<'a> {
    inputs: &'a Inputs,
    estimates: Estimates,
    steps: HashMap<ColumnId, Arc<Relation>>,
}

pub fn plan(plan: &Plan, inputs: &Inputs) -> Result<Relation> {
    let mut emulated = local::with_emulated_operators(plan.clone())?;
    rules::for_each_step(&mut emulated, &mut |step| *step = with_pushed_filters(step.take()));
    let joins = |plan: &&Plan| matches!(plan.node, Node::Join { .. }) || plan.children().len() > plan.inputs().len();
    let estimates = Estimates::new(emulated.operators().iter().any(joins));
    Planner { inputs, estimates, steps: HashMap::new() }.relation(&emulated)
}

fn with_pushed_filters(plan: Plan) -> Plan {
    push_filters::apply(plan, &|_, _| true)
}

fn simplified<'a>(fields: &[Field], exprs: impl IntoIterator<Item = &'a Expr>) -> Result<Vec<(Field, Expr)>> {
    fields.iter().zip(exprs).map(|(field, expr)| Ok((field.clone(), simplify(expr.clone())?))).collect()
}

fn union(fields: &[Field], branches: Vec<Relation>) -> Operator {
    let rows = branches.iter().map(|branch| branch.operator.rows).sum();
    Operator::new(Kind::Union { fields: fields.to_vec(), branches }, fields, rows)
}

impl Planner<'_> {
    fn relation(&mut self, plan: &Plan) -> Result<Relation> {
        Ok(Relation { operator: self.operator(plan)?, fields: plan.fields.clone() })
    }

    fn operator(&mut self, plan: &Plan) -> Result<Operator> {
        let fields = &plan.fields;
        let operator = |kind, rows| Operator::new(kind, fields, rows);
        Ok(match &plan.node {
            Node::Scan { table, columns, .. } => {
                let input = self.inputs.get(&table.name.name).ok_or_else(|| Error::internal("an input is missing"))?;
                let columns = fields.iter().cloned().zip(columns.iter().copied()).collect();
                let scan = Scan { input: input.clone(), columns, conditions: vec![] };
                self.estimates.note_scan(&scan);
                operator(Kind::Scan(scan), input.rows() as f64)
            }
            Node::Values { rows } => {
                let simplified = rows.iter().map(|row| row.iter().cloned().map(simplify).collect()).try_collect()?;
                operator(Kind::Values { fields: fields.clone(), rows: simplified }, rows.len() as f64)
            }
            Node::Filter { .. } | Node::Join { kind: JoinKind::Inner, .. } => self.inner_joins(plan)?,
            Node::Join { kind, left, right, on } => {
                let left = (self.operator(left)?, Singles::Unmatched);
                let right =
                    (self.operator(right)?, if *kind == JoinKind::Full { Singles::Unmatched } else { Singles::None });
                self.join(left, right, simplify(on.clone())?.conjuncts(), true)
            }
            Node::Project { input, exprs } => {
                let input = self.operator(input)?;
                let items = simplified(fields, exprs)?;
                self.estimates.note_copies(&items);
                input.project(items)
            }
            Node::Aggregate { input, groups, sets: None, calls } => {
                let input = self.operator(input)?;
                self.aggregate(input, simplified(fields, groups)?, simplified(&fields[groups.len()..], calls)?)?
            }
            Node::Window { input, calls } => {
                let calls = simplified(&fields[input.fields.len()..], calls)?;
                summaries::windows(self.operator(input)?, &input.fields, calls)
            }
            Node::Distinct { input } => self.operator(input).map(|input| self.distinct(input, fields))?,
            Node::Sort { input, keys, directions, limit, offset } => {
                let input = Box::new(self.operator(input)?);
                let keys: Vec<Expr> = keys.iter().cloned().map(simplify).try_collect()?;
                let keys = keys.into_iter().zip(directions.iter().copied()).filter(|(key, _)| key.constant().is_none());
                let rows = limit.map_or(input.rows, |limit| input.rows.min(limit as f64));
                operator(Kind::Sort { input, keys: keys.collect(), limit: *limit, offset: *offset }, rows)
            }
            Node::Set { operator, all, inputs } => self.set(*operator, *all, inputs, fields)?,
            Node::Shared { step, columns } => self.shared(step, columns, fields)?,
            Node::Recursive { id, all, anchor, next, .. } => {
                let anchor = self.relation(anchor)?;
                let next = self.relation(next)?;
                let recursion = Recursion { id: *id, fields: fields.clone(), keeps_duplicates: *all, anchor, next };
                operator(Kind::Recursion(Arc::new(recursion)), ROWS_OF_A_RECURSION)
            }
            Node::WorkTable { id } => {
                let columns = fields.iter().cloned().zip(0..).collect();
                operator(Kind::Shared { id: *id, rows: None, columns }, ROWS_IN_A_ROUND)
            }
            _ => return Err(Error::internal("the engine was given an operator that it cannot run")),
        })
    }

    fn shared(&mut self, step: &SharedStep, columns: &[ColumnId], fields: &[Field]) -> Result<Operator> {
        let rows = match self.steps.get(&step.id) {
            Some(rows) => rows.clone(),
            None => Arc::new(self.relation(&step.plan)?),
        };
        self.steps.insert(step.id, rows.clone());
        let layout = Layout::of(&rows.fields);
        let columns = fields.iter().zip(columns).map(|(field, id)| Ok((field.clone(), layout.position(*id)?)));
        let columns = columns.collect::<Result<_>>()?;
        let count = rows.operator.rows;
        Ok(Operator::new(Kind::Shared { id: step.id, rows: Some(rows), columns }, fields, count))
    }

    /// INTERSECT is a semi join and EXCEPT an anti join, in which NULLs match. With ALL, they have been emulated.
    fn set(&mut self, operator: SetOperator, all: bool, inputs: &[Plan], fields: &[Field]) -> Result<Operator> {
        let mut branches: Vec<Relation> = inputs.iter().map(|input| self.relation(input)).try_collect()?;
        let others = if operator == SetOperator::Union { vec![] } else { branches.split_off(1) };
        let mut rows = union(fields, branches);
        if !all {
            rows = self.distinct(rows, fields);
        }
        let kept = if operator == SetOperator::Intersect { Singles::Matched } else { Singles::Unmatched };
        for other in others {
            let theirs = fields.iter().map(Field::renewed).collect_vec();
            let is_same = |(ours, theirs): (&Field, &Field)| ours.expr().compare(Comparison::Same, theirs.expr());
            let conditions = fields.iter().zip(&theirs).map(is_same).collect();
            rows = self.join((rows, kept), (union(&theirs, vec![other]), Singles::None), conditions, false);
        }
        Ok(rows)
    }
}
