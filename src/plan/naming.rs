//! Gives a name to a value that an expression uses several times, so that nesting does not multiply it.

use std::collections::HashMap;

use super::{ColumnId, Expr, Op, Plan};
use crate::value::Type;

/// The most parts that an expression may grow to where its values cannot be named.
pub const LARGEST_EXPRESSION: usize = 200_000;

impl Expr {
    /// Like `size`, but with the operators and expressions of its subqueries.
    pub fn full_size(&self) -> usize {
        let mut size = 1 + self.subquery().map_or(0, Plan::size);
        for arg in &self.args {
            size += arg.full_size();
        }
        size
    }

    pub fn has_let(&self) -> bool {
        matches!(self.op, Op::Let(_)) || self.args.iter().any(Expr::has_let)
    }

    /// Whether computing the expression could raise an error.
    pub fn may_raise(&self) -> bool {
        self.any(&|part| matches!(part.op, Op::Call(_) | Op::Cast { .. } | Op::Routine(_) | Op::Subquery(..)))
    }

    /// Whether an argument is computed only if those before it did not settle the result.
    pub fn is_lazy(&self) -> bool {
        matches!(self.op, Op::Case | Op::Coalesce | Op::And | Op::Or)
    }

    /// Marks the expression to be computed in a column of its own.
    pub fn set_apart(self) -> Expr {
        let ty = self.ty.clone();
        Expr::new(Op::Let(0), vec![self, Expr::new(Op::Named(0), vec![], ty.clone())], ty)
    }

    /// Puts `value` where the column `stand_in` is read, without copying it if that can be helped.
    pub fn fill_in(&mut self, stand_in: ColumnId, value: Expr) {
        if self.op == Op::Column(stand_in) {
            *self = value;
            return;
        }
        let reads = |expr: &Expr| expr.columns().contains(&stand_in);
        // The planner moves these arguments to other operators, where a name would mean nothing.
        let takes_it_away = |part: &Expr| {
            matches!(part.op, Op::Aggregate { .. } | Op::Grouping | Op::Window(_) | Op::Subquery(..) | Op::Routine(_))
                && reads(part)
        };
        let readers: Vec<usize> = (0..self.args.len()).filter(|position| reads(&self.args[*position])).collect();
        let is_read_inside = self.subquery().is_some_and(|plan| plan.outer_columns().contains(&stand_in));
        match readers[..] {
            [] if !is_read_inside => {}
            [only] if !is_read_inside => self.args[only].fill_in(stand_in, value),
            _ if self.any(&takes_it_away) => self.substitute(&HashMap::from([(stand_in, value)])),
            _ => *self = named(stand_in, value, self.take()),
        }
    }
}

impl Plan {
    /// Counts the plan's operators and the parts of its expressions, without entering shared steps.
    pub fn size(&self) -> usize {
        let own: usize = self.exprs().into_iter().map(Expr::full_size).sum();
        1 + own + self.inputs().into_iter().map(Plan::size).sum::<usize>()
    }
}

fn named(stand_in: ColumnId, value: Expr, mut body: Expr) -> Expr {
    // The name depends only on the body, so that two equal expressions stay equal, as GROUP BY needs.
    let mut name = 0;
    body.walk(&mut |part| {
        if let Op::Let(inner) = part.op {
            name = name.max(inner + 1);
        }
    });
    let value = match when_read(&body, stand_in) {
        Some(mut needed) if !needed.is_true() && value.may_raise() => {
            needed.substitute(&HashMap::from([(stand_in, Expr::null(value.ty.clone()))]));
            value.only_if(needed)
        }
        _ => value,
    };
    body.substitute(&HashMap::from([(stand_in, Expr::new(Op::Named(name), vec![], value.ty.clone()))]));
    let ty = body.ty.clone();
    Expr::new(Op::Let(name), vec![value, body], ty)
}

/// The condition under which computing `expr` reads the column, or `None` if it never does.
/// The column's own value has no bearing on that condition.
fn when_read(expr: &Expr, column: ColumnId) -> Option<Expr> {
    if expr.op == Op::Column(column) {
        return Some(Expr::bool(true));
    }
    let mut needs: Vec<Option<Expr>> = expr.args.iter().map(|arg| when_read(arg, column)).collect();
    let last = needs.iter().rposition(Option::is_some)?;
    let always_read = if expr.is_lazy() { &needs[..1] } else { &needs[..] };
    if always_read.iter().flatten().any(Expr::is_true) {
        return Some(Expr::bool(true));
    }
    // Each branch is a test that settles the question, and the answer then.
    let mut branches = Vec::new();
    for (position, (arg, need)) in expr.args.iter().zip(&mut needs).enumerate().take(last + 1) {
        if expr.op == Op::Case && position % 2 == 1 {
            branches.push((expr.args[position - 1].clone(), need.take().unwrap_or(Expr::bool(false))));
            continue;
        }
        if let Some(mut needed) = need.take() {
            if matches!(expr.op, Op::Let(_)) && position == 1 && !needed.is_true() {
                needed = Expr::new(expr.op.clone(), vec![expr.args[0].clone(), needed], Type::Bool);
            }
            branches.push((needed, Expr::bool(true)));
        }
        let settles = match expr.op {
            _ if position == last => None,
            Op::Coalesce => Some(arg.clone().present()),
            Op::And => Some(arg.clone().negated()),
            Op::Or => Some(arg.clone()),
            _ => None,
        };
        branches.extend(settles.map(|test| (test, Expr::bool(false))));
    }
    Some(Expr::case(branches, Expr::bool(false)))
}
