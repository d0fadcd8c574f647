//! Computes each named value in a column below its operator.
//!
//! A value under a CASE, a COALESCE, an AND or an OR is computed only for the rows that would have reached it, so it
//! raises no error that those kept away.

use std::collections::{BTreeSet, HashMap};

use super::measure::{Weights, measure};
use crate::plan::{ColumnId, Expr, Field, JoinKind, Node, Op, Plan, SetOperator};
use crate::sql::Dialect;

/// A guard with more parts than this becomes a column itself.
const LARGEST_GUARD: usize = 12;

pub fn apply(plan: &mut Plan, dialect: &dyn Dialect) {
    plan.exprs_mut().into_iter().for_each(|expr| _ = measure(expr, &Weights::new(), dialect));
    if !plan.exprs().into_iter().any(Expr::has_let) {
        return;
    }
    let fields = plan.fields.clone();
    match plan.node {
        Node::Join { .. } => from_join(plan),
        Node::Values { .. } => from_values(plan),
        _ => from_operator(plan),
    }
    *plan = plan.take().select(&fields);
}

/// Moves the named values of an operator with one input into columns below it.
fn from_operator(plan: &mut Plan) {
    let mut layers = Layers::default();
    let mut done: Vec<(Expr, Expr)> = Vec::new();
    let is_aggregate = matches!(plan.node, Node::Aggregate { .. });
    for expr in plan.exprs_mut() {
        // The arguments of `grouping` must stay equal to the groups.
        if expr.op == Op::Grouping {
            for arg in &mut expr.args {
                if let Some((_, hoisted)) = done.iter().find(|(group, _)| group == arg) {
                    *arg = hoisted.clone();
                }
            }
        } else if expr.has_let() {
            let before = is_aggregate.then(|| expr.clone());
            layers.hoist(expr, &Expr::bool(true));
            done.extend(before.map(|before| (before, expr.clone())));
        }
    }
    if let Some(input) = plan.inputs_mut().pop().map(Plan::take) {
        *plan = plan.take().over(layers.over(input));
    }
}

/// VALUES has no input to hold a column, so each row becomes a SELECT.
fn from_values(plan: &mut Plan) {
    let Node::Values { rows } = &mut plan.node else { return };
    let select = |row: Vec<Expr>| {
        let mut select = Plan::one_row(plan.origin.clone()).project(plan.fields.iter().map(Field::renewed).zip(row));
        from_operator(&mut select);
        select
    };
    let selects = std::mem::take(rows).into_iter().map(select).collect();
    *plan = Plan::set(SetOperator::Union, true, selects, plan.fields.clone());
}

/// A part of ON that reads one side is computed on that side. In an inner join, the rest becomes a filter.
/// In an outer join the rest must stay in ON, where the writer copies its values.
fn from_join(plan: &mut Plan) {
    let Node::Join { kind, left, right, on } = &mut plan.node else { return };
    let mut conditions = on.take().conjuncts();
    for side in [&mut *left, &mut *right] {
        let mut items = Vec::new();
        conditions.iter_mut().for_each(|condition| take_out(condition, &side.ids(), &mut items));
        if !items.is_empty() {
            **side = side.take().extend(items);
            from_operator(side);
        }
    }
    let late: Vec<Expr> = conditions.extract_if(.., |part| *kind == JoinKind::Inner && part.has_let()).collect();
    *on = Expr::and(conditions);
    plan.fields = [&left.fields[..], &right.fields].concat();
    if !late.is_empty() {
        *plan = plan.take().filter(late);
        from_operator(plan);
    }
}

/// Replaces the largest parts that have named values and read only `side` by columns.
fn take_out(expr: &mut Expr, side: &BTreeSet<ColumnId>, items: &mut Vec<(Field, Expr)>) {
    if !expr.has_let() {
        return;
    }
    if expr.columns().is_subset(side) {
        let field = Field::new("part", expr.ty.clone());
        items.push((field.clone(), std::mem::replace(expr, field.expr())));
        return;
    }
    let is_guarded = expr.is_lazy() || matches!(expr.op, Op::Let(_));
    let always_computed = if is_guarded { 1 } else { expr.args.len() };
    expr.args[..always_computed].iter_mut().for_each(|arg| take_out(arg, side, items));
}

/// The new columns, in layers that each read only those below.
#[derive(Default)]
struct Layers {
    layers: Vec<Vec<(Field, Expr)>>,
    layer_of: HashMap<ColumnId, usize>,
    /// The column that holds each enclosing `Let`'s value, innermost last.
    names: Vec<(u32, Expr)>,
}

impl Layers {
    /// Replaces each `Let` in `expr` by a column. `guard` is true for the rows in which `expr` is computed.
    fn hoist(&mut self, expr: &mut Expr, guard: &Expr) {
        match expr.op {
            Op::Named(name) => {
                if let Some((_, column)) = self.names.iter().rev().find(|(known, _)| *known == name) {
                    *expr = column.clone();
                }
            }
            Op::Let(name) => {
                self.hoist(&mut expr.args[0], guard);
                let column = self.column(expr.args[0].take(), guard);
                self.names.push((name, column));
                *expr = expr.args[1].take();
                self.hoist(expr, guard);
                self.names.pop();
            }
            _ if expr.is_lazy() => self.hoist_guarded(expr, guard),
            _ => expr.args.iter_mut().for_each(|arg| self.hoist(arg, guard)),
        }
    }

    fn hoist_guarded(&mut self, expr: &mut Expr, guard: &Expr) {
        let last_to_guard = expr.args.iter().rposition(|arg| arg.has_let() && arg.may_raise()).unwrap_or(0);
        // `unsettled` is true where no argument so far gave the result, `taken` where a CASE's latest test held.
        let mut unsettled = guard.clone();
        let mut taken = guard.clone();
        for (position, arg) in expr.args.iter_mut().enumerate() {
            if expr.op == Op::Case && position % 2 == 1 {
                self.hoist(arg, &taken);
                continue;
            }
            self.hoist(arg, &unsettled);
            if position >= last_to_guard {
                continue;
            }
            // The guards repeat this argument, so it must be small, and safe to compute for any row.
            if arg.size() > LARGEST_GUARD / 2 || arg.may_raise() {
                *arg = self.column(arg.take(), &unsettled);
            }
            let goes_on = match expr.op {
                Op::Coalesce => arg.clone().missing(),
                Op::And => arg.clone().or_else(Expr::bool(true)),
                _ => arg.clone().or_else(Expr::bool(false)).negated(),
            };
            if expr.op == Op::Case {
                taken = self.narrowed(&unsettled, arg.clone());
            }
            unsettled = self.narrowed(&unsettled, goes_on);
        }
    }

    fn narrowed(&mut self, guard: &Expr, condition: Expr) -> Expr {
        let both = Expr::and([guard.clone(), condition]);
        if both.size() > LARGEST_GUARD { self.column(both, &Expr::bool(true)) } else { both }
    }

    fn column(&mut self, value: Expr, guard: &Expr) -> Expr {
        if value.column().is_some() {
            return value;
        }
        let value = if guard.is_true() || !value.may_raise() { value } else { value.only_if(guard.clone()) };
        let layer = value.columns().iter().filter_map(|id| self.layer_of.get(id)).max().map_or(0, |below| below + 1);
        if layer == self.layers.len() {
            self.layers.push(Vec::new());
        }
        let field = Field::new("part", value.ty.clone());
        self.layer_of.insert(field.id, layer);
        self.layers[layer].push((field.clone(), value));
        field.expr()
    }

    fn over(self, input: Plan) -> Plan {
        self.layers.into_iter().fold(input, Plan::extend)
    }
}
