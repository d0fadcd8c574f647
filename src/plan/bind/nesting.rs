//! Keeps nesting within bounds.
//!
//! BETWEEN, a project's function and many others copy an argument, so nested ones would multiply the expression.
//! Once an argument has grown that way, a column stands in for it while the expression around it is bound.

use super::Binder;
use super::from::FromItem;
use crate::error::{Error, Result};
use crate::plan::naming::LARGEST_EXPRESSION;
use crate::plan::{ColumnId, Expr, Field, Op, Plan, parse};

/// An expression has grown when it has more parts than this, and `MOST_GROWTH` times as many as were written.
const SMALL_EXPRESSION: usize = 200;
const MOST_GROWTH: usize = 4;

/// The result of binding one level of nesting: an expression, a query or an item of FROM.
pub(super) trait Level: Sized {
    const IS_EXPR: bool = false;

    fn as_expr(&mut self) -> Option<&mut Expr> {
        None
    }
}

impl Level for Plan {}
impl Level for [Plan; 2] {}
impl Level for FromItem {}

impl Level for Expr {
    const IS_EXPR: bool = true;

    fn as_expr(&mut self) -> Option<&mut Expr> {
        Some(self)
    }
}

#[derive(Default)]
pub(super) struct Nesting {
    /// For each open level that is an expression, the arguments that columns stand in for.
    open: Vec<Option<Vec<(ColumnId, Expr)>>>,
    /// How many levels have been bound.
    count: usize,
}

pub(super) fn too_large() -> Error {
    Error::project(format!("written out in full, the SQL has more than {LARGEST_EXPRESSION} parts, which is the limit"))
        .hint("compute the inner parts in an earlier step")
}

/// Whether the expression is like `... + x`, where only one argument could be large.
fn is_plain_operator(expr: &Expr) -> bool {
    matches!((&expr.op, &expr.args[..]), (Op::Call(_), [_, last]) if last.args.is_empty() && last.subquery().is_none())
}

impl Binder<'_> {
    pub(super) fn deeper<T: Level>(&mut self, bind: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.nesting.open.len() >= parse::DEEPEST_NESTING {
            return Err(self.text.blame(parse::too_deep(), sqlparser::tokenizer::Span::empty()));
        }
        let count_before = self.nesting.count;
        self.nesting.count += 1;
        self.nesting.open.push(T::IS_EXPR.then(Vec::new));
        let bound = bind(self);
        let arguments = self.nesting.open.pop().flatten().unwrap_or_default();
        let mut bound = bound?;
        if let Some(expr) = bound.as_expr() {
            self.close(expr, arguments, self.nesting.count - count_before)?;
        }
        Ok(bound)
    }

    /// Puts the arguments back, and has a column stand in for the expression itself if it has grown.
    fn close(&mut self, expr: &mut Expr, arguments: Vec<(ColumnId, Expr)>, written: usize) -> Result<()> {
        // Measuring each level of a long chain of operators would take quadratic time.
        if arguments.is_empty() && written > SMALL_EXPRESSION && is_plain_operator(expr) {
            return Ok(());
        }
        // A function's body comes after its arguments, and reads their stand-ins.
        for (stand_in, value) in arguments.into_iter().rev() {
            expr.fill_in(stand_in, value);
            if expr.op == Op::And {
                *expr = Expr::and(expr.take().args);
            }
        }
        let size = expr.full_size();
        if size <= SMALL_EXPRESSION && !expr.has_let() {
            return Ok(());
        }
        let has_grown = size > written * MOST_GROWTH;
        if size > LARGEST_EXPRESSION && (has_grown || !self.inlining.is_empty()) {
            return Err(too_large());
        }
        if !has_grown && !expr.has_let() {
            return Ok(());
        }
        // The cast stays in sight, since a cast of a boolean can serve as a condition.
        let grown = if matches!(expr.op, Op::Cast { .. }) { &mut expr.args[0] } else { expr };
        let is_narrow = self.is_narrow(grown);
        if let Some(Some(siblings)) = self.nesting.open.last_mut() {
            let stand_in = Field::new("argument", grown.ty.clone());
            siblings.push((stand_in.id, std::mem::replace(grown, stand_in.expr())));
            self.loose_integers.extend(is_narrow.then_some(stand_in.id));
        }
        Ok(())
    }
}
