//! Computes a correlated subquery for all values of its outer columns at once, by joining those values in below it.

use std::collections::HashMap;
use std::sync::Arc;

use itertools::Itertools;

use super::{apply, is_lateral, keys_match, refusal};
use crate::error::Result;
use crate::plan::{Aggregate, ColumnId, Comparison, Expr, Field, JoinKind, Node, Op, Plan, SharedStep};
use crate::value::Type;

fn carried(fields: &[Field]) -> Vec<(Field, Expr)> {
    fields.iter().map(|field| (field.clone(), field.expr())).collect()
}

#[derive(Clone)]
pub struct Domain {
    pub values: Arc<SharedStep>,
    pub outer: Vec<Field>,
    /// The recursive queries whose rows carry their value of the domain from round to round.
    pub rounds: Vec<ColumnId>,
}

impl Domain {
    fn is_read_by(&self, plan: &Plan) -> bool {
        let read = plan.outer_columns();
        let carries = |plan: &&Plan| matches!(&plan.node, Node::WorkTable { id } if self.rounds.contains(id));
        self.outer.iter().any(|field| read.contains(&field.id)) || plan.operators().iter().any(carries)
    }

    fn bind(&self, mut expr: Expr, keys: &[Field]) -> Expr {
        expr.substitute(&self.meanings(keys));
        expr
    }

    fn meanings(&self, keys: &[Field]) -> HashMap<ColumnId, Expr> {
        self.outer.iter().zip(keys).map(|(outer, key)| (outer.id, key.expr())).collect()
    }

    /// Returns the plan's rows for every value of the domain, and the added columns that hold that value.
    pub fn push(&self, plan: Plan) -> Result<(Plan, Vec<Field>)> {
        let values = Plan::read(&self.values);
        let all = values.fields.clone();
        if !self.is_read_by(&plan) {
            return Ok((values.from(&plan.origin).join(JoinKind::Inner, plan, Expr::bool(true)), all));
        }
        let lateral = is_lateral(&plan);
        let Plan { node, fields, origin } = plan;
        let items = |exprs: Vec<Expr>, fields: &[Field], keys: &[Field]| {
            fields.iter().cloned().zip(exprs.into_iter().map(|expr| self.bind(expr, keys))).collect_vec()
        };
        let (pushed, keys) = match node {
            Node::Filter { input, predicate } => {
                let (input, keys) = self.push(*input)?;
                (input.filter([self.bind(predicate, &keys)]), keys)
            }
            Node::Project { input, exprs } => {
                let (input, keys) = self.push(*input)?;
                (input.project([items(exprs, &fields, &keys), carried(&keys)].concat()), keys)
            }
            Node::Distinct { input } => self.push(*input).map(|(input, keys)| (input.distinct(), keys))?,
            Node::Join { kind, left, mut right, on }
                if kind != JoinKind::Full && (lateral || !self.is_read_by(&right)) =>
            {
                let (left, keys) = self.push(*left)?;
                right.substitute(&self.meanings(&keys));
                (left.join(kind, *right, self.bind(on, &keys)), keys)
            }
            Node::Join { kind, left, right, on } => {
                let (left, left_keys) = self.push(*left)?;
                let (right, right_keys) = self.push(*right)?;
                let joined =
                    left.join(kind, right, Expr::and([self.bind(on, &left_keys), keys_match(&left_keys, &right_keys)]));
                let either = left_keys.iter().zip(&right_keys).map(|(left, right)| left.expr().or_else(right.expr()));
                match kind {
                    JoinKind::Full => (joined.extend(all.iter().cloned().zip(either)), all),
                    _ => (joined, left_keys),
                }
            }
            Node::Aggregate { input, groups, sets: None, calls } => {
                let (input, keys) = self.push(*input)?;
                let (group_fields, call_fields) = fields.split_at(groups.len());
                let is_count = calls
                    .iter()
                    .map(|call| matches!(call.op, Op::Aggregate { function: Aggregate::Count, .. }))
                    .collect_vec();
                let groups = [items(groups, group_fields, &keys), carried(&keys)].concat();
                if !group_fields.is_empty() {
                    (input.aggregate(groups, items(calls, call_fields, &keys)), keys)
                } else {
                    // Without GROUP BY, a value that has no rows still gets its one row.
                    let inner = fields.iter().map(Field::renewed).collect_vec();
                    let grouped = input.aggregate(groups, items(calls, &inner, &keys));
                    let totals = inner.iter().zip(is_count).map(|(total, is_count)| {
                        if is_count { total.expr().or_else(Expr::bigint(0)) } else { total.expr() }
                    });
                    let joined = values.join(JoinKind::Left, grouped, keys_match(&all, &keys));
                    (joined.project(fields.iter().cloned().zip(totals).chain(carried(&all))), all)
                }
            }
            Node::Window { input, calls } => {
                let (input, keys) = self.push(*input)?;
                let added = &fields[fields.len() - calls.len()..];
                let mut calls = items(calls, added, &keys);
                for (_, call) in &mut calls {
                    if let Op::Window(window) = &mut call.op {
                        let at = call.args.len() - window.order.len();
                        call.args.splice(at..at, keys.iter().map(Field::expr));
                        window.partitions += keys.len();
                    }
                }
                (input.window(calls), keys)
            }
            Node::Sort { input, limit: None, offset: 0, .. } => self.push(*input)?,
            Node::Sort { input, keys: order, directions, limit, offset } => {
                let (input, keys) = self.push(*input)?;
                let order = order.into_iter().map(|key| self.bind(key, &keys)).zip(directions).collect();
                let number = Field::new("position", Type::BigInt);
                let numbered = input
                    .window(vec![(number.clone(), Expr::row_number(keys.iter().map(Field::expr).collect(), order))]);
                let bound = |comparison, at: u64| {
                    number.expr().compare(comparison, Expr::bigint(at.try_into().unwrap_or(i64::MAX)))
                };
                let last = limit.map(|limit| bound(Comparison::LessOrEqual, limit.saturating_add(offset)));
                (numbered.filter(last.into_iter().chain([bound(Comparison::Greater, offset)])), keys)
            }
            Node::Set { operator, all: keep_all, inputs } => {
                let pushed: Vec<Plan> =
                    inputs.into_iter().map(|input| self.push(input).map(|(input, _)| input)).try_collect()?;
                (Plan::set(operator, keep_all, pushed, [&fields[..], &all].concat()), all)
            }
            node @ Node::Values { .. } => {
                self.push(apply(Plan { node, fields: fields.clone(), origin: origin.clone() })?)?
            }
            Node::Recursive { id, name, all: keep_all, anchor, next } => {
                let inner = Domain { rounds: [&self.rounds[..], &[id]].concat(), ..self.clone() };
                let anchor = Box::new(self.push(*anchor)?.0);
                let next = Box::new(inner.push(*next)?.0);
                let node = Node::Recursive { id, name, all: keep_all, anchor, next };
                (Plan { node, fields: [&fields[..], &all].concat(), origin: origin.clone() }, all)
            }
            node @ Node::WorkTable { .. } => {
                (Plan { node, fields: [&fields[..], &all].concat(), origin: origin.clone() }, all)
            }
            _ => return Err(refusal("a correlated subquery with grouping sets")),
        };
        Ok((pushed.from(&origin).select(&[fields, keys.clone()].concat()), keys))
    }
}
