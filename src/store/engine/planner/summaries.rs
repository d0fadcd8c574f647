//! Plans groups and windows. Emulation makes formulas of some calls, so the plain calls in those are computed first.

use std::sync::Arc;

use itertools::Itertools;

use super::{Planner, simplify, union};
use crate::error::Result;
use crate::plan::{Aggregate, ColumnId, Expr, Field, Op};
use crate::store::engine::operator::{Kind, Operator, Relation, Window};

type Items = Vec<(Field, Expr)>;

fn passed_on<'a>(fields: impl IntoIterator<Item = &'a Field>) -> Items {
    fields.into_iter().map(|field| (field.clone(), field.expr())).collect()
}

fn fields_of(items: &[(Field, Expr)]) -> impl Iterator<Item = &Field> + Clone {
    items.iter().map(|(field, _)| field)
}

/// Returns the column of the item with this expression, which is added if there is none.
fn column_for(expr: Expr, items: &mut Items) -> Expr {
    let position = items.iter().position(|(_, known)| *known == expr).unwrap_or_else(|| {
        items.push((Field::new("computed", expr.ty.clone()), expr));
        items.len() - 1
    });
    items[position].0.expr()
}

/// Puts a column in the place of each aggregate or window call, and returns those calls.
fn take_calls(formulas: &mut Items) -> Items {
    let mut calls = Items::new();
    for (_, formula) in formulas {
        formula.walk_mut(&mut |part| {
            if matches!(part.op, Op::Aggregate { .. } | Op::Window(_)) {
                *part = column_for(part.take(), &mut calls);
            }
        });
    }
    calls
}

/// Splits items into lists with equal keys, which cannot be hashed.
fn grouped<K: PartialEq>(items: Items, key_of: impl Fn(&Expr) -> K) -> Vec<(K, Items)> {
    let mut lists: Vec<(K, Items)> = Vec::new();
    for item in items {
        let key = key_of(&item.1);
        match lists.iter_mut().find(|(known, _)| *known == key) {
            Some((_, list)) => list.push(item),
            None => lists.push((key, vec![item])),
        }
    }
    lists
}

pub fn windows(mut input: Operator, fields: &[Field], mut formulas: Items) -> Operator {
    let keys_of = |call: &Expr| {
        let Op::Window(window) = &call.op else { return (vec![], vec![]) };
        let (_, partitions, order) = window.split(&call.args);
        (partitions.to_vec(), order.iter().cloned().zip(window.order.iter().copied()).collect_vec())
    };
    for ((partitions, order), calls) in grouped(take_calls(&mut formulas), keys_of) {
        let columns = input.columns.iter().copied().chain(fields_of(&calls).map(|field| field.id)).collect();
        input = Operator {
            rows: input.rows,
            columns,
            kind: Kind::Window(Box::new(Window { input, partitions, order, calls })),
        };
    }
    input.project([passed_on(fields), formulas].concat())
}

/// Returns the arguments that a call sees only once each, if it has DISTINCT and that matters.
fn distinct_arguments(call: &Expr) -> Option<Vec<Expr>> {
    let Op::Aggregate { function, distinct: true, .. } = call.op else { return None };
    (!matches!(function, Aggregate::Min | Aggregate::Max | Aggregate::Any)).then(|| call.args.clone())
}

impl Planner<'_> {
    pub(super) fn distinct(&mut self, input: Operator, fields: &[Field]) -> Operator {
        self.group(input, passed_on(fields), vec![])
    }

    fn group(&mut self, input: Operator, groups: Items, calls: Items) -> Operator {
        self.estimates.note_copies(&groups);
        let rows = self.estimates.domain(groups.iter().map(|(_, key)| key), &input).values.min(input.rows).max(1.0);
        let columns = fields_of(&groups).chain(fields_of(&calls)).map(|field| field.id).collect();
        Operator { kind: Kind::Aggregate { input: Box::new(input), groups, calls }, columns, rows }
    }

    pub(super) fn aggregate(&mut self, input: Operator, groups: Items, mut formulas: Items) -> Result<Operator> {
        let results = passed_on(fields_of(&groups));
        let mut lists = grouped(take_calls(&mut formulas), distinct_arguments);
        let grouped = match lists.len() {
            0 => self.group(input, groups, vec![]),
            1 => self.calls_of_one_kind(input, groups, lists.remove(0)),
            _ => self.calls_of_several_kinds(input, groups, lists)?,
        };
        Ok(grouped.project([results, formulas].concat()))
    }

    /// A first grouping drops repeated arguments. Unlike a set for each group, that can spill.
    fn calls_of_one_kind(
        &mut self,
        input: Operator,
        groups: Items,
        (distinct, mut calls): (Option<Vec<Expr>>, Items),
    ) -> Operator {
        if distinct.is_none() {
            return self.group(input, groups, calls);
        }
        let mut arguments = Items::new();
        for arg in calls.iter_mut().flat_map(|(_, call)| &mut call.args) {
            *arg = column_for(arg.take(), &mut arguments);
        }
        let outer_groups = passed_on(fields_of(&groups));
        let unique = self.group(input, [groups, arguments].concat(), vec![]);
        self.group(unique, outer_groups, calls)
    }

    /// Each kind is computed by itself from the same rows. A last grouping brings each group's results together.
    fn calls_of_several_kinds(
        &mut self,
        input: Operator,
        groups: Items,
        lists: Vec<(Option<Vec<Expr>>, Items)>,
    ) -> Result<Operator> {
        let mut read = Vec::new();
        for (_, expr) in groups.iter().chain(lists.iter().flat_map(|(_, calls)| calls)) {
            expr.walk(&mut |part| {
                read.extend(part.column().map(|id| Field { id, ..Field::new("read", part.ty.clone()) }))
            });
        }
        let read = read.into_iter().unique_by(|field| field.id).collect_vec();
        let id = ColumnId::fresh();
        let count = input.rows;
        let rows = Arc::new(Relation { operator: input, fields: read.clone() });
        let results = lists.iter().flat_map(|(_, calls)| fields_of(calls)).cloned().collect_vec();
        let fields = fields_of(&groups).chain(&results).cloned().collect_vec();
        let mut branches = Vec::new();
        for list in lists {
            let shared =
                Kind::Shared { id, rows: Some(rows.clone()), columns: read.iter().cloned().zip(0..).collect() };
            let own = self.calls_of_one_kind(Operator::new(shared, &read, count), groups.clone(), list);
            let or_null = |field: &Field| {
                let value =
                    if own.columns.contains(&field.id) { field.expr() } else { Expr::null(field.column.ty.clone()) };
                (field.clone(), value)
            };
            let padded = fields.iter().map(or_null).collect();
            branches.push(Relation { operator: own.project(padded), fields: fields.clone() });
        }
        let only_value = |field: Field| {
            let any = simplify(Expr::aggregate(Aggregate::Any, vec![field.expr()], field.column.ty.clone()))?;
            Ok((field, any))
        };
        let picks = results.into_iter().map(only_value).collect::<Result<_>>()?;
        self.aggregate(union(&fields, branches), passed_on(fields_of(&groups)), picks)
    }
}
