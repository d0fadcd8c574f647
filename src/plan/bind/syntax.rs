//! Casts, and functions with a syntax of their own.

use sqlparser::ast::{self, DataType};

use super::scope::Scope;
use super::{Binder, coerce, literal, unsupported};
use crate::error::{Error, Result};
use crate::plan::{Expr, Op};
use crate::value::{Type, Value, time};

impl Binder<'_> {
    pub(super) fn special_call(&mut self, expr: &ast::Expr, scope: &Scope) -> Result<Expr> {
        use ast::Expr::*;
        let (name, args): (&str, Vec<&ast::Expr>) = match expr {
            Extract { field, expr, .. } => {
                let args = vec![Expr::text(field.to_string().replace('\'', "")), self.expr(expr, scope)?];
                return self.extract(args);
            }
            Ceil { expr, field: ast::CeilFloorKind::DateTimeField(ast::DateTimeField::NoDateTime) } => {
                ("ceil", vec![expr])
            }
            Floor { expr, field: ast::CeilFloorKind::DateTimeField(ast::DateTimeField::NoDateTime) } => {
                ("floor", vec![expr])
            }
            Position { expr, r#in } => ("strpos", vec![r#in, expr]),
            AtTimeZone { timestamp, time_zone } => ("timezone", vec![time_zone, timestamp]),
            Substring { expr, substring_from: None, substring_for: Some(count), .. } => {
                let args = vec![self.expr(expr, scope)?, Expr::literal(1, Type::Int), self.expr(count, scope)?];
                return self.call("substr", args);
            }
            Substring { expr, substring_from, substring_for, shorthand, .. } => {
                let args = [Some(expr), substring_from.as_ref(), substring_for.as_ref()];
                (
                    if *shorthand { "substr" } else { "substring" },
                    args.into_iter().flatten().map(|arg| &**arg).collect(),
                )
            }
            Trim { trim_where, trim_what, expr, trim_characters } => {
                let name = match trim_where {
                    Some(ast::TrimWhereField::Leading) => "ltrim",
                    Some(ast::TrimWhereField::Trailing) => "rtrim",
                    _ => "btrim",
                };
                (
                    name,
                    [&**expr].into_iter().chain(trim_what.as_deref()).chain(trim_characters.iter().flatten()).collect(),
                )
            }
            Overlay { expr, overlay_what, overlay_from, overlay_for } => {
                let mut args =
                    self.exprs([&**expr, overlay_what, overlay_from].into_iter().chain(overlay_for.as_deref()), scope)?;
                if overlay_for.is_none() {
                    args.push(self.call("length", vec![args[1].clone()])?);
                }
                return self.call("overlay", args);
            }
            other => return Err(unsupported(format!("`{other}`"))),
        };
        let args = self.exprs(args, scope)?;
        self.call(name, args)
    }

    /// Binds `extract`, which refuses to take a part of the time of day from a date.
    fn extract(&mut self, args: Vec<Expr>) -> Result<Expr> {
        if is_clock_part_of_date(&args) {
            return Err(Error::project("a date has no time of day").hint("cast it to timestamp"));
        }
        self.call("extract", args)
    }

    /// Binds `date_part`, which unlike `extract` reads a date as its midnight.
    pub(super) fn date_part(&mut self, mut args: Vec<Expr>) -> Result<Expr> {
        if is_clock_part_of_date(&args) {
            args[1] = coerce::explicit(args[1].take(), &Type::Timestamp)?;
        }
        coerce::explicit(self.call("extract", args)?, &Type::Double)
    }

    /// Binds a constant like `timestamp '2024-01-01'`. Unlike in a cast, a `char` with no length keeps all its text.
    pub(super) fn typed_constant(&mut self, typed: &ast::TypedString) -> Result<Expr> {
        let value = self.value(&typed.value.value)?;
        match (&typed.data_type, value.constant_text()) {
            (DataType::Char(None) | DataType::Character(None), Some(text)) => {
                let length = text.chars().count().max(1) as u32;
                coerce::explicit(value, &Type::Char(length))
            }
            (to, _) => self.cast(value, to),
        }
    }

    pub(super) fn cast(&mut self, value: Expr, to: &DataType) -> Result<Expr> {
        match to {
            DataType::Timestamp(Some(digits @ 0..6), _) | DataType::Datetime(Some(digits @ 0..6)) => {
                self.rounded_timestamp(coerce::explicit(value, &literal::data_type(to)?)?, *digits, to)
            }
            DataType::Time(Some(digits @ 0..6), zone) => {
                let exact = coerce::explicit(value, &literal::data_type(&DataType::Time(None, *zone))?)?;
                match exact.constant() {
                    Some(Value::Int(micros)) => Ok(Expr::literal(time::round(*micros, *digits), Type::Time)),
                    _ => Err(unsupported(format!("a cast to {to}"))),
                }
            }
            DataType::Interval { fields, precision } if fields.is_some() || precision.is_some() => {
                let text = value.constant_text().filter(|_| matches!(value.ty, Type::Unknown | Type::Interval));
                let text = text.ok_or_else(|| unsupported(format!("a cast to {to}")))?;
                literal::interval_of(text, literal::interval_fields(*fields), *precision)
            }
            _ => {
                let cast = coerce::explicit(value, &literal::data_type(to)?)?;
                // The cast says what a file's column is meant to be, even where tonight's values have that type anyway.
                let ty = cast.ty.clone();
                let is_kept = self.reads_files && cast.column().is_some();
                Ok(if is_kept { Expr::new(Op::Cast { implicit: false }, vec![cast], ty) } else { cast })
            }
        }
    }

    fn rounded_timestamp(&mut self, mut moment: Expr, digits: u64, to: &DataType) -> Result<Expr> {
        // The run's start time is rounded in place, so that it stays an `Op::Now`.
        let mut innermost = &mut moment;
        while matches!(innermost.op, Op::Cast { .. }) && innermost.args[0].ty.is_timestamp() {
            innermost = &mut innermost.args[0];
        }
        if let Op::Now(micros) | Op::Literal(Value::Int(micros)) = &mut innermost.op {
            *micros = time::round_timestamp(*micros, digits)?;
            return Ok(moment);
        }
        match digits {
            0 => self.call("round_to_second", vec![moment]),
            3 => self.call("round_to_millisecond", vec![moment]),
            _ => Err(unsupported(format!("a cast to {to}"))),
        }
    }
}

/// Whether the arguments of `extract` ask a date for its hour, or for a smaller part.
fn is_clock_part_of_date(args: &[Expr]) -> bool {
    let part = args[0].constant_text().unwrap_or("").to_lowercase();
    let is_of_clock = ["hour", "minute", "second", "millisecond", "microsecond"].contains(&part.trim_end_matches('s'));
    is_of_clock && args[1].ty == Type::Date
}
