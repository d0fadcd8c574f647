//! `generate_series`, as a recursive query, which every place can run.

use itertools::Itertools;
use sqlparser::ast::{FunctionArg, FunctionArgExpr};

use super::scope::Scope;
use super::{Binder, coerce, group, unsupported};
use crate::error::{Error, Result};
use crate::plan::{ColumnId, Comparison, Expr, Field, Node, Plan};
use crate::value::interval::Interval;
use crate::value::{Type, Value, decimal};

/// Returns the comparison with the end that holds for every member of the series.
fn direction(step: &Expr) -> Result<Comparison> {
    let size = match (step.constant(), &step.ty) {
        (Some(Value::Int(size)), _) => *size as f64,
        (Some(Value::Text(size)), Type::Interval) => Interval::parse(size)?.span() as f64,
        (Some(Value::Text(size)), _) => decimal::to_float(size)?,
        _ => 0.0,
    };
    if !size.is_normal() {
        return Err(Error::project("the step of generate_series must be a constant other than zero"));
    }
    Ok(if size > 0.0 { Comparison::LessOrEqual } else { Comparison::GreaterOrEqual })
}

/// The start, the end and the step, each in the type that PostgreSQL gives it.
fn typed(mut args: Vec<Expr>) -> Result<[Expr; 3]> {
    let misfit =
        || Error::project("generate_series takes two or three whole or decimal numbers, or two dates and an interval");
    let of_ends = coerce::common_type(args.get(..2).ok_or_else(misfit)?)?;
    let (ty, step) = if of_ends.is_number() {
        args.resize(args.len().max(3), Expr::literal(1, Type::Int));
        let ty = coerce::common_type(&args)?.common(&Type::Int).filter(|ty| !ty.is_float()).ok_or_else(misfit)?;
        (ty.unbounded(), ty.unbounded())
    } else if of_ends.distance_to(&Type::TimestampTz).is_some() {
        (if of_ends == Type::Date { Type::TimestampTz } else { of_ends }, Type::Interval)
    } else {
        return Err(misfit());
    };
    let [start, end, size] = <[Expr; 3]>::try_from(args).map_err(|_| misfit())?;
    Ok([coerce::explicit(start, &ty)?, coerce::explicit(end, &ty)?, coerce::explicit(size, &step)?])
}

impl Binder<'_> {
    pub(super) fn series(&mut self, name: &str, args: &[FunctionArg], scope: &Scope) -> Result<Plan> {
        let args = args.iter().map(|arg| match arg {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(arg)) => group::plain(self.expr(arg, scope)?, "FROM"),
            other => Err(unsupported(format!("the argument `{other}`"))),
        });
        let [start, end, step] = typed(args.try_collect()?)?;
        let id = ColumnId::fresh();
        let goes_on = direction(&step)?;
        let ty = start.ty.common(&step.ty).unwrap_or(start.ty.clone());
        let end_ty = end.ty.clone();
        let columns = || vec![Field::new(name, ty.clone()), Field::new("series_end", end_ty.clone())];
        let round = |before: Plan, member: Expr, end: Expr| {
            before
                .filter([member.clone().compare(goes_on, end.clone())])
                .project(columns().into_iter().zip([member, end]))
        };
        let anchor = Box::new(round(Plan::one_row(self.origin.clone()), start, end));
        let before = Plan { node: Node::WorkTable { id }, fields: columns(), origin: self.origin.clone() };
        let member = self.call("add", vec![before.fields[0].expr(), step])?;
        let end = before.fields[1].expr();
        let node = Node::Recursive {
            id,
            name: "series".into(),
            all: true,
            anchor,
            next: Box::new(round(before, member, end)),
        };
        let fields = columns();
        Ok(Plan { node, fields: fields.clone(), origin: self.origin.clone() }.select(&fields[..1]))
    }
}
