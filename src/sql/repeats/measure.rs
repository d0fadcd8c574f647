//! Measures how large an expression gets, and marks the arguments that must not be repeated.

use std::collections::HashMap;

use crate::plan::{ColumnId, Expr, Field, Op, Origin, Plan};
use crate::sql::dialect::{planner, strict};
use crate::sql::writer::QueryWriter;
use crate::sql::{Dialect, Sql};

/// An expression may be written with this many parts, or else with `MOST_GROWTH` times those that it has.
const SMALL_EXPRESSION: usize = 400;
pub const MOST_GROWTH: usize = 4;
/// An operator that the dialect cannot write on its own is assumed to repeat each argument this often.
const ASSUMED_COPIES: usize = 4;
/// This character encloses an argument's position when `copies_written` writes an operator.
const MARK: char = '\u{1}';

/// For each computed column, the parts that it has once all the expressions below it are pasted in.
pub type Weights = HashMap<ColumnId, usize>;

/// Counts of an expression's parts.
#[derive(Clone, Copy, Default)]
pub struct Size {
    planned: usize,
    /// The parts in the SQL, which include the copies that the dialect makes.
    pub written: usize,
    /// The parts after the database has also replaced each computed column by its expression.
    pub merged: usize,
}

impl Size {
    const ONE: Size = Size { planned: 1, written: 1, merged: 1 };

    pub fn plus(self, other: Size, copies: usize) -> Size {
        Size {
            planned: self.planned + other.planned,
            written: self.written.saturating_add(other.written.saturating_mul(copies)),
            merged: self.merged.saturating_add(other.merged.saturating_mul(copies)),
        }
    }
}

/// Measures `expr`, and sets apart each argument whose copies make it too large.
pub fn measure(expr: &mut Expr, weights: &Weights, dialect: &dyn Dialect) -> Size {
    if let Op::Column(id) = &expr.op {
        return Size { merged: weights.get(id).copied().unwrap_or(1), ..Size::ONE };
    }
    let mut args: Vec<Size> = expr.args.iter_mut().map(|arg| measure(arg, weights, dialect)).collect();
    if let Op::Let(_) = expr.op {
        return args[1];
    }
    let own = Size { merged: 1 + expr.subquery().map_or(0, |plan| pasted_into(plan, weights)), ..Size::ONE };
    let copies = if args.iter().any(|arg| arg.merged > 1) { copies(expr, dialect) } else { vec![1; args.len()] };
    let total = |args: &[Size]| args.iter().zip(&copies).fold(own, |sum, (arg, copies)| sum.plus(*arg, *copies));
    let size = total(&args);
    let is_multiplied = size.written > SMALL_EXPRESSION.max(size.planned * MOST_GROWTH);
    for (position, arg) in expr.args.iter_mut().enumerate() {
        let is_repeated = copies[position] > 1 && args[position].written > MOST_GROWTH;
        if is_multiplied && is_repeated {
            *arg = arg.take().set_apart();
            args[position] = Size::ONE;
        }
    }
    total(&args)
}

/// The parts that computed columns of the queries around it add to a subquery.
fn pasted_into(plan: &Plan, weights: &Weights) -> usize {
    let outer = plan.outer_columns();
    let mut added = 0usize;
    let mut waiting = vec![plan];
    while let Some(operator) = waiting.pop() {
        for expr in operator.exprs() {
            expr.walk(&mut |part| {
                let weight = part.column().filter(|id| outer.contains(id)).and_then(|id| weights.get(&id));
                added = added.saturating_add(weight.map_or(0, |weight| weight.saturating_sub(1)));
            });
        }
        waiting.extend(operator.children());
    }
    added
}

/// How often each argument is repeated, by the dialect and then by the database.
fn copies(expr: &Expr, dialect: &dyn Dialect) -> Vec<usize> {
    let written = match expr.op {
        Op::Subquery(..) | Op::InKeys(_) | Op::And | Op::Or | Op::Not => None,
        _ => Some(copies_written(expr, dialect).unwrap_or_else(|| vec![ASSUMED_COPIES; expr.args.len()])),
    };
    let copies = |position: usize| {
        written.as_ref().map_or(1, |written| written[position].max(1)) * planner::copies_made(dialect, expr, position)
    };
    (0..expr.args.len()).map(copies).collect()
}

/// Writes the operator alone, with a mark for each argument, and counts the marks. So no dialect has to keep a list
/// of what it repeats.
fn copies_written(expr: &Expr, dialect: &dyn Dialect) -> Option<Vec<usize>> {
    let mut writer = QueryWriter::new(dialect, &Plan::one_row(Origin::default()));
    let marked = |(position, arg): (usize, &Expr)| {
        if arg.constant().is_some() {
            return arg.clone();
        }
        let field = Field::new("", arg.ty.clone());
        writer.columns.insert(field.id, Sql::atom(format!("{MARK}{position}{MARK}")));
        // A dialect writes far less around a value that a formula has checked.
        if strict::is_checked(arg) {
            Expr::new(arg.op.clone(), vec![field.expr()], arg.ty.clone())
        } else {
            field.expr()
        }
    };
    let alone = Expr::new(expr.op.clone(), expr.args.iter().enumerate().map(marked).collect(), expr.ty.clone());
    let sql = writer.expr(&alone).ok()?;
    let mut counts = vec![0; expr.args.len()];
    for position in sql.text.split(MARK).filter_map(|piece| piece.parse::<usize>().ok()) {
        if let Some(count) = counts.get_mut(position) {
            *count += 1;
        }
    }
    Some(counts)
}
