//! Comparisons and other tests.

use sqlparser::ast::{self, BinaryOperator};

use super::coerce::{self, compare};
use super::scope::Scope;
use super::{Binder, unsupported};
use crate::error::{Error, Result};
use crate::plan::{Comparison, Expr, Op, Subquery};
use crate::value::Type;

pub fn comparison(operator: &BinaryOperator) -> Option<Comparison> {
    Some(match operator {
        BinaryOperator::Eq => Comparison::Equal,
        BinaryOperator::NotEq => Comparison::NotEqual,
        BinaryOperator::Lt => Comparison::Less,
        BinaryOperator::LtEq => Comparison::LessOrEqual,
        BinaryOperator::Gt => Comparison::Greater,
        BinaryOperator::GtEq => Comparison::GreaterOrEqual,
        _ => return None,
    })
}

fn opposite(comparison: Comparison) -> Comparison {
    match comparison {
        Comparison::Equal | Comparison::Same => Comparison::NotEqual,
        Comparison::NotEqual => Comparison::Equal,
        Comparison::Less => Comparison::GreaterOrEqual,
        Comparison::LessOrEqual => Comparison::Greater,
        Comparison::Greater => Comparison::LessOrEqual,
        Comparison::GreaterOrEqual => Comparison::Less,
    }
}

pub fn negate_if(negated: bool, expr: Expr) -> Expr {
    if negated { expr.negated() } else { expr }
}

/// The members of `(a, b)`, or else the one expression.
pub fn members(expr: &ast::Expr) -> &[ast::Expr] {
    if let ast::Expr::Tuple(members) = expr { members } else { std::slice::from_ref(expr) }
}

fn compare_rows(left: Vec<Expr>, comparison: Comparison, right: Vec<Expr>) -> Result<Expr> {
    if left.len() != right.len() {
        return Err(Error::project(format!("{} values are compared with {}", left.len(), right.len())));
    }
    let pairs = left.into_iter().zip(right);
    let each =
        |comparison| pairs.clone().map(|(left, right)| compare(left, comparison, right)).collect::<Result<Vec<_>>>();
    let strict = match comparison {
        Comparison::Equal | Comparison::Same => return Ok(Expr::and(each(comparison)?)),
        Comparison::NotEqual => return Ok(Expr::or(each(comparison)?)),
        Comparison::Less | Comparison::LessOrEqual => each(Comparison::Less)?,
        Comparison::Greater | Comparison::GreaterOrEqual => each(Comparison::Greater)?,
    };
    let last = each(comparison)?.pop().unwrap_or(Expr::bool(true));
    let earlier = strict.into_iter().zip(each(Comparison::Equal)?).rev().skip(1);
    Ok(earlier.fold(last, |rest, (decided, tied)| Expr::or([decided, Expr::and([tied, rest])])))
}

impl Binder<'_> {
    pub(super) fn predicate(&mut self, expr: &ast::Expr, scope: &Scope) -> Result<Expr> {
        use ast::Expr::*;
        match expr {
            IsNull(inner) | IsUnknown(inner) => Ok(Expr::and(
                self.exprs(members(inner), scope)?.into_iter().map(|value| coerce::settled(value).missing()),
            )),
            IsNotNull(inner) | IsNotUnknown(inner) => Ok(Expr::and(
                self.exprs(members(inner), scope)?.into_iter().map(|value| coerce::settled(value).present()),
            )),
            IsTrue(inner) | IsNotTrue(inner) | IsFalse(inner) | IsNotFalse(inner) => {
                let tested = negate_if(matches!(expr, IsFalse(_) | IsNotFalse(_)), self.condition(inner, scope)?);
                Ok(negate_if(matches!(expr, IsNotTrue(_) | IsNotFalse(_)), tested.or_else(Expr::bool(false))))
            }
            IsNotDistinctFrom(left, right) => self.comparison(left, Comparison::Same, right, scope),
            IsDistinctFrom(left, right) => Ok(self.comparison(left, Comparison::Same, right, scope)?.negated()),
            Between { expr, negated, low, high } => {
                let value = self.expr(expr, scope)?;
                let above = compare(value.clone(), Comparison::GreaterOrEqual, self.expr(low, scope)?)?;
                let below = compare(value, Comparison::LessOrEqual, self.expr(high, scope)?)?;
                self.collated(negate_if(*negated, Expr::and([above, below])))
            }
            InList { expr, list, negated } => {
                Ok(negate_if(*negated, self.any_of(expr, Comparison::Equal, list, scope)?))
            }
            InSubquery { expr, subquery, negated } => {
                Ok(negate_if(*negated, self.any_row(expr, Comparison::Equal, subquery, scope)?))
            }
            AnyOp { left, compare_op, right, .. } | AllOp { left, compare_op, right } => {
                let is_all = matches!(expr, AllOp { .. });
                let comparison =
                    comparison(compare_op).ok_or_else(|| unsupported(format!("{compare_op} before ANY or ALL")))?;
                let comparison = if is_all { opposite(comparison) } else { comparison };
                Ok(negate_if(
                    is_all,
                    match &**right {
                        Subquery(query) => self.any_row(left, comparison, query, scope)?,
                        Array(array) => self.any_of(left, comparison, &array.elem, scope)?,
                        _ => return Err(unsupported("arrays")),
                    },
                ))
            }
            Like { negated, any: false, expr: text, pattern, escape_char }
            | ILike { negated, any: false, expr: text, pattern, escape_char } => {
                let args = vec![self.expr(text, scope)?, self.like_pattern(pattern, escape_char.as_deref(), scope)?];
                Ok(negate_if(*negated, self.call(if matches!(expr, Like { .. }) { "like" } else { "ilike" }, args)?))
            }
            SimilarTo { negated, expr, pattern, escape_char: None } => {
                let pattern = self.expr(pattern, scope)?;
                let pattern = pattern
                    .constant_text()
                    .ok_or_else(|| unsupported("SIMILAR TO with a pattern that is not a constant"))?;
                let args = vec![self.expr(expr, scope)?, Expr::text(similar_as_regexp(pattern))];
                Ok(negate_if(*negated, self.call("regexp_like", args)?))
            }
            _ => self.special_call(expr, scope),
        }
    }

    pub(super) fn comparison(
        &mut self,
        left: &ast::Expr,
        comparison: Comparison,
        right: &ast::Expr,
        scope: &Scope,
    ) -> Result<Expr> {
        let mut left = self.exprs(members(left), scope)?;
        let mut right = self.exprs(members(right), scope)?;
        let test = match (left.as_mut_slice(), right.as_mut_slice()) {
            ([left], [right]) => compare(left.take(), comparison, right.take()),
            _ => compare_rows(left, comparison, right),
        };
        self.collated(test?)
    }

    fn any_of(&mut self, value: &ast::Expr, comparison: Comparison, list: &[ast::Expr], scope: &Scope) -> Result<Expr> {
        let row = self.exprs(members(value), scope)?;
        if row.len() == 1 && comparison == Comparison::Equal && !list.is_empty() {
            let mut items = self.exprs(list, scope)?;
            // Unlike `=`, a list of several constants is brought to the type of a `real` before it.
            let is_exact_constant =
                |item: &Expr| item.columns().is_empty() && (item.ty.is_decimal() || item.ty.is_integer());
            if row[0].ty == Type::Real && items.len() > 1 && items.iter().all(is_exact_constant) {
                items = items.into_iter().map(|item| coerce::explicit(item, &Type::Real)).collect::<Result<_>>()?;
            }
            return self.collated(Expr::new(Op::InList, coerce::comparable([row, items].concat())?, Type::Bool));
        }
        let tests = list.iter().map(|item| compare_rows(row.clone(), comparison, self.exprs(members(item), scope)?));
        let tests = tests.collect::<Result<Vec<_>>>()?;
        self.collated(Expr::or(tests))
    }

    fn any_row(
        &mut self,
        value: &ast::Expr,
        comparison: Comparison,
        query: &ast::Query,
        scope: &Scope,
    ) -> Result<Expr> {
        let row = self.exprs(members(value), scope)?;
        let rows = coerce::settle(self.query(query, scope)?);
        if row.len() != rows.fields.len() || row.len() > 1 && comparison != Comparison::Equal {
            return Err(Error::project(format!(
                "the subquery gives {} columns to compare with {}",
                rows.fields.len(),
                row.len()
            )));
        }
        let mut args = Vec::new();
        let mut items = Vec::new();
        for (value, field) in row.into_iter().zip(&rows.fields) {
            let mut pair = coerce::comparable(vec![value, field.expr()])?;
            items.push((crate::plan::Field::new(&field.column.name, pair[1].ty.clone()), pair.remove(1)));
            args.append(&mut pair);
        }
        self.collated(Expr::new(
            Op::Subquery(Subquery::Any(comparison), Box::new(rows.project(items))),
            args,
            Type::Bool,
        ))
    }

    /// Binds a LIKE pattern, and rewrites one with another escape character to use the backslash.
    fn like_pattern(&mut self, pattern: &ast::Expr, escape: Option<&ast::Expr>, scope: &Scope) -> Result<Expr> {
        let pattern = self.expr(pattern, scope)?;
        let escape = self.exprs(escape, scope)?.pop();
        let (text, escape) = match (pattern.constant_text(), escape.as_ref().map(Expr::constant_text)) {
            (_, None | Some(Some("\\"))) => return Ok(pattern),
            (Some(text), Some(Some(escape))) if escape.chars().count() <= 1 => (text, escape.chars().next()),
            _ => return Err(unsupported("ESCAPE other than with a constant pattern and one character")),
        };
        let mut rewritten = String::new();
        let mut rest = text.chars();
        while let Some(character) = rest.next() {
            match character {
                _ if Some(character) == escape => rewritten.extend(['\\'].into_iter().chain(rest.next())),
                '\\' => rewritten += r"\\",
                _ => rewritten.push(character),
            }
        }
        Ok(Expr::text(rewritten))
    }
}

fn similar_as_regexp(pattern: &str) -> String {
    let mut out = String::from("^(?:");
    let mut rest = pattern.chars();
    let mut in_class = false;
    while let Some(character) = rest.next() {
        match character {
            '\\' => out.extend(['\\'].into_iter().chain(rest.next())),
            '%' if !in_class => out += ".*",
            '_' if !in_class => out.push('.'),
            '.' | '^' | '$' if !in_class => out.extend(['\\', character]),
            _ => {
                in_class = character == '[' || in_class && character != ']';
                out.push(character);
            }
        }
    }
    out + ")$"
}
