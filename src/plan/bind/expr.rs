//! Expressions: names, operators and CASE, and the way to all other kinds.

use itertools::Itertools;
use sqlparser::ast::{self, BinaryOperator, CastKind, UnaryOperator};

use super::coerce::{self, compare, condition};
use super::predicate::{comparison, negate_if};
use super::scope::Scope;
use super::{Binder, WrittenFor, literal, unsupported};
use crate::error::{Error, Result};
use crate::plan::{Comparison, Expr, Op, Subquery, parse};
use crate::value::Type;

impl Binder<'_> {
    pub(super) fn expr(&mut self, expr: &ast::Expr, scope: &Scope) -> Result<Expr> {
        let bound = self.deeper(|binder| binder.any_expr(expr, scope));
        self.at(expr, bound)
    }

    pub(super) fn exprs<'e>(
        &mut self,
        exprs: impl IntoIterator<Item = &'e ast::Expr>,
        scope: &Scope,
    ) -> Result<Vec<Expr>> {
        exprs.into_iter().map(|expr| self.expr(expr, scope)).collect()
    }

    pub(super) fn condition(&mut self, expr: &ast::Expr, scope: &Scope) -> Result<Expr> {
        let bound = self.expr(expr, scope)?;
        self.at(expr, condition(bound))
    }

    /// An unknown column is noted and stands as NULL, so that the rest of the step is still checked.
    fn column(&mut self, expr: &ast::Expr, idents: &[ast::Ident], scope: &Scope) -> Expr {
        let found = scope.find(&idents.iter().map(parse::name).collect_vec()).map(|found| found.expr.clone());
        self.at(expr, found).unwrap_or_else(|mistake| {
            self.mistakes.push(mistake);
            Expr::null(Type::Unknown)
        })
    }

    fn any_expr(&mut self, expr: &ast::Expr, scope: &Scope) -> Result<Expr> {
        use ast::Expr::*;
        match expr {
            Identifier(ident) => Ok(self.column(expr, std::slice::from_ref(ident), scope)),
            CompoundIdentifier(idents) => Ok(self.column(expr, idents, scope)),
            Nested(inner) => self.expr(inner, scope),
            Value(value) => self.value(&value.value),
            Interval(interval) => self.interval(interval),
            TypedString(typed) => self.typed_constant(typed),
            Cast { kind: CastKind::Cast | CastKind::DoubleColon, expr, data_type, format: None } => {
                let value = self.cast_operand(expr, data_type, scope)?;
                self.cast(value, data_type)
            }
            Cast { kind: CastKind::TryCast, expr, data_type, format: None } => {
                let value = self.cast_operand(expr, data_type, scope)?;
                self.try_cast(value, data_type)
            }
            Collate { expr, collation } if matches!(collation.to_string().as_str(), "\"C\"" | "\"POSIX\"") => {
                self.expr(expr, scope)
            }
            BinaryOp { left, op, right } => self.binary(left, op, right, scope),
            UnaryOp { op, expr } => self.unary(op, expr, scope),
            Case { operand, conditions, else_result, .. } => {
                self.case(operand.as_deref(), conditions, else_result.as_deref(), scope)
            }
            Function(function) => self.function(function, scope),
            Subquery(query) => self.scalar_subquery(query, scope),
            Exists { subquery, negated } => {
                Ok(negate_if(*negated, Expr::exists(coerce::settle(self.query(subquery, scope)?))))
            }
            _ => self.predicate(expr, scope),
        }
    }

    fn cast_operand(&mut self, operand: &ast::Expr, to: &ast::DataType, scope: &Scope) -> Result<Expr> {
        let value = self.expr(operand, scope)?;
        if literal::data_type(to).is_ok_and(|ty| ty.is_text()) { self.spelled(value) } else { Ok(value) }
    }

    fn unary(&mut self, operator: &UnaryOperator, operand: &ast::Expr, scope: &Scope) -> Result<Expr> {
        let name = match (operator, operand) {
            (UnaryOperator::Not, _) => return Ok(self.condition(operand, scope)?.negated()),
            (UnaryOperator::Plus, _) => return self.expr(operand, scope),
            (
                UnaryOperator::Minus,
                ast::Expr::Value(ast::ValueWithSpan { value: ast::Value::Number(digits, _), .. }),
            ) => {
                return literal::number(&format!("-{digits}"));
            }
            (UnaryOperator::Minus, _) => "negate",
            (UnaryOperator::PGAbs, _) => "abs",
            (UnaryOperator::PGSquareRoot, _) => "sqrt",
            _ => return Err(unsupported(format!("the operator {operator}"))),
        };
        let operand = self.expr(operand, scope)?;
        self.call(name, vec![operand])
    }

    fn binary(
        &mut self,
        left: &ast::Expr,
        operator: &BinaryOperator,
        right: &ast::Expr,
        scope: &Scope,
    ) -> Result<Expr> {
        use BinaryOperator::*;
        if let Some(comparison) = comparison(operator) {
            return self.comparison(left, comparison, right, scope);
        }
        let mut args = vec![self.expr(left, scope)?, self.expr(right, scope)?];
        let name = match operator {
            And => return Ok(Expr::and(args.into_iter().map(condition).collect::<Result<Vec<_>>>()?)),
            Or => return Ok(Expr::or(args.into_iter().map(condition).collect::<Result<Vec<_>>>()?)),
            StringConcat
                if args.iter().any(|arg| matches!(arg.ty, Type::Other(_) | Type::Bytes))
                    && !args.iter().any(|arg| matches!(arg.ty, Type::Text(_))) =>
            {
                return Err(unsupported(format!("`||` between {} and {}", args[0].ty, args[1].ty)));
            }
            StringConcat => {
                let parts = args.into_iter().map(|arg| coerce::as_text(self.spelled(arg)?));
                return Ok(Expr::concat(parts.collect::<Result<Vec<_>>>()?));
            }
            Plus if self.followed_database() == Some(WrittenFor::Mssql) && args.iter().all(|arg| arg.ty.is_text()) => {
                return Ok(Expr::concat(args.into_iter().map(coerce::as_text).collect::<Result<Vec<_>>>()?));
            }
            Plus => "add",
            Minus => "subtract",
            Multiply => "multiply",
            Divide => "divide",
            Modulo => "mod",
            PGExp => "power",
            PGLikeMatch | PGNotLikeMatch => "like",
            PGILikeMatch | PGNotILikeMatch => "ilike",
            PGStartsWith => "starts_with",
            PGRegexMatch | PGRegexNotMatch => "regexp_like",
            PGRegexIMatch | PGRegexNotIMatch => {
                args.push(Expr::text("i"));
                "regexp_like"
            }
            other => return Err(unsupported(format!("the operator {other}"))),
        };
        Ok(negate_if(
            matches!(operator, PGNotLikeMatch | PGNotILikeMatch | PGRegexNotMatch | PGRegexNotIMatch),
            self.call(name, args)?,
        ))
    }

    fn scalar_subquery(&mut self, query: &ast::Query, scope: &Scope) -> Result<Expr> {
        let rows = coerce::settle(self.query(query, scope)?);
        let [only] = rows.fields.as_slice() else {
            return Err(Error::project(format!(
                "a subquery used as a value must give one column, not {}",
                rows.fields.len()
            )));
        };
        let ty = only.column.ty.clone();
        Ok(Expr::new(Op::Subquery(Subquery::Scalar, Box::new(rows)), vec![], ty))
    }

    fn case(
        &mut self,
        operand: Option<&ast::Expr>,
        branches: &[ast::CaseWhen],
        default: Option<&ast::Expr>,
        scope: &Scope,
    ) -> Result<Expr> {
        let operand = operand.map(|operand| self.expr(operand, scope)).transpose()?;
        let mut args = Vec::new();
        for branch in branches {
            let test = self.expr(&branch.condition, scope)?;
            let test = if let Some(operand) = &operand {
                compare(operand.clone(), Comparison::Equal, test).and_then(|test| self.collated(test))
            } else {
                condition(test)
            };
            args.extend([self.at(&branch.condition, test)?, self.expr(&branch.result, scope)?]);
        }
        args.extend(self.exprs(default, scope)?);
        super::call::decode(args)
    }
}
