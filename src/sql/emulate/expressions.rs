//! Rewrites the expressions that a dialect lacks in terms of others.

use crate::error::{Error, Result};
use crate::plan::{Aggregate, Bound, Comparison, Expr, Op, Window, WindowFunction};
use crate::sql::dialect::{Dialect, Feature};
use crate::value::interval::Interval;
use crate::value::{Form, Type, Value, cast};

/// Returns `None` where the dialect can write the expression as it is.
pub fn expression(expr: &Expr, dialect: &dyn Dialect) -> Result<Option<Expr>> {
    if let Some(formula) = super::portable::expression(expr, dialect)? {
        return Ok(Some(formula));
    }
    if dialect.has(Feature::EveryExpression) {
        return Ok(None);
    }
    let args = &expr.args;
    match &expr.op {
        Op::NullIf => Ok(Some(Expr::case(
            [(args[0].clone().compare(Comparison::Equal, args[1].clone()), Expr::null(expr.ty.clone()))],
            args[0].clone(),
        ))),
        Op::Compare(Comparison::Same) => Ok(as_equalities(expr, dialect)),
        Op::Greatest => Ok(Some(first_unbeaten(args, Comparison::GreaterOrEqual))),
        Op::Least => Ok(Some(first_unbeaten(args, Comparison::LessOrEqual))),
        Op::Aggregate { function, distinct, order } => aggregate(*function, args, &expr.ty, &|function, arg, ty| {
            Expr::new(Op::Aggregate { function, distinct: *distinct, order: order.clone() }, vec![arg], ty)
        })
        .and_then(|emulated| match function {
            Aggregate::Variance { .. } | Aggregate::Deviation { .. } if *distinct => {
                Err(Error::project("a variance of DISTINCT values runs only in PostgreSQL"))
            }
            _ => Ok(emulated),
        }),
        Op::Window(window) => window_call(window, expr),
        _ => Ok(None),
    }
}

/// Turns IS NOT DISTINCT FROM into two equalities, where it could be the key of a join that the dialect gets wrong.
pub fn as_equalities(test: &Expr, dialect: &dyn Dialect) -> Option<Expr> {
    let may_join = test.op == Op::Compare(Comparison::Same) && test.args.iter().all(|arg| !arg.columns().is_empty());
    (may_join && !dialect.has(Feature::NullSafeJoins)).then(|| {
        let filled = |side: Expr| {
            let filler = match side.ty.form() {
                Form::Bool => Value::Bool(false),
                Form::Int => Value::Int(0),
                Form::Float => Value::Float(0.0),
                Form::Text => "0".into(),
                Form::Bytes => Value::Bytes(vec![].into()),
            };
            let filler = Expr::literal(filler, side.ty.clone());
            side.or_else(filler)
        };
        let equal = |form: &dyn Fn(Expr) -> Expr| {
            form(test.args[0].clone()).compare(Comparison::Equal, form(test.args[1].clone()))
        };
        Expr::and([equal(&filled), equal(&Expr::missing)])
    })
}

/// Picks the first argument that no later one beats. NULLs never win.
fn first_unbeaten(args: &[Expr], holds: Comparison) -> Expr {
    let unbeaten = |position: usize| {
        let against =
            |other: &Expr| Expr::or([args[position].clone().compare(holds, other.clone()), other.clone().missing()]);
        (Expr::and(args[position + 1..].iter().map(against)), args[position].clone())
    };
    Expr::case((0..args.len() - 1).map(unbeaten), args[args.len() - 1].clone())
}

type MakeAggregate<'a> = &'a dyn Fn(Aggregate, Expr, Type) -> Expr;

/// Rewrites an aggregate in terms of `count`, `min`, `max` and a `sum` that is exact.
fn aggregate(function: Aggregate, args: &[Expr], ty: &Type, make: MakeAggregate) -> Result<Option<Expr>> {
    let Some(value) = args.first().cloned() else { return Ok(None) };
    let sum = |value: Expr, ty: Type| make(Aggregate::Sum, value.cast(ty.clone()), ty);
    let count = |ty: Type| make(Aggregate::Count, value.clone(), Type::BigInt).cast(ty);
    let call = |name, left, right| Expr::call(name, vec![left, right]);
    Ok(Some(match function {
        Aggregate::Sum if value.ty.is_integer() && (ty.is_decimal() || value.ty == Type::BigInt) => {
            sum(value, Type::Decimal { precision: None, scale: Some(0) }).cast(ty.clone())
        }
        Aggregate::Sum if *ty == Type::Real => sum(value, Type::Double).cast(Type::Real),
        Aggregate::Average => {
            let total = if value.ty.is_decimal() {
                make(Aggregate::Sum, value.clone(), Type::DECIMAL)
            } else {
                sum(value.clone(), ty.clone())
            };
            call("divide", total, count(if ty.is_decimal() { Type::DECIMAL } else { Type::Double }))?
        }
        Aggregate::BoolAnd => make(Aggregate::Min, value, Type::Bool),
        Aggregate::BoolOr => make(Aggregate::Max, value, Type::Bool),
        Aggregate::Min | Aggregate::Max | Aggregate::Any if *ty == Type::Bool => {
            make(function, value.cast(Type::Int), Type::Int).cast(Type::Bool)
        }
        Aggregate::Variance { sample } | Aggregate::Deviation { sample } => {
            // In decimals, the textbook formula loses nothing to cancellation.
            let exact = value.clone().cast(Type::DECIMAL);
            let n = count(Type::DECIMAL);
            let constant = |number: &str| Expr::literal(number.to_owned(), Type::DECIMAL);
            let total = sum(exact.clone(), Type::DECIMAL);
            let squares = sum(call("multiply", exact.clone(), exact)?, Type::DECIMAL);
            let spread =
                call("subtract", call("multiply", n.clone(), squares)?, call("multiply", total.clone(), total)?)?;
            let pairs = call("multiply", n.clone(), if sample { call("subtract", n, constant("1"))? } else { n })?;
            let variance = call("divide", spread, Expr::new(Op::NullIf, vec![pairs, constant("0")], Type::DECIMAL))?
                .cast(ty.clone());
            if matches!(function, Aggregate::Deviation { .. }) { Expr::call("sqrt", vec![variance])? } else { variance }
        }
        _ => return Ok(None),
    }))
}

fn window_call(window: &Window, call: &Expr) -> Result<Option<Expr>> {
    let (own, ..) = window.split(&call.args);
    let with = |function, args: &[Expr], ty| {
        Expr::new(
            Op::Window(Box::new(Window { function, ..window.clone() })),
            [args, &call.args[own.len()..]].concat(),
            ty,
        )
    };
    if window.frame.as_ref().is_some_and(|frame| frame.has_range_offset())
        && call.args.last().is_some_and(|key| !key.ty.is_integer() && !key.ty.is_float())
    {
        return range_over_integers(window.clone(), call.clone()).map(Some);
    }
    let drops_rows = window.frame.as_ref().is_some_and(|frame| frame.bounds[0] != Bound::Preceding(None));
    match (window.function, own) {
        // A float that leaves the frame is subtracted again, which would leave its rounding error behind.
        (sum @ WindowFunction::Aggregate(Aggregate::Sum), [value]) if value.ty.is_float() && drops_rows => {
            Ok(Some(with(sum, &[value.clone().cast(Type::DECIMAL)], Type::DECIMAL).cast(call.ty.clone())))
        }
        (WindowFunction::Aggregate(function), _) => aggregate(function, own, &call.ty, &|function, arg, ty| {
            with(WindowFunction::Aggregate(function), &[arg], ty)
        }),
        // MariaDB rounds these two to ten places.
        (WindowFunction::Named(name @ ("percent_rank" | "cume_dist")), _) => {
            let count = WindowFunction::Aggregate(Aggregate::Count);
            let partitions = window.split(&call.args).1;
            let all = Expr::over(count, vec![], partitions.to_vec(), vec![], Type::BigInt);
            let less_one = |number| Expr::call("subtract", vec![number, Expr::bigint(1)]);
            let share = match name {
                "cume_dist" => [with(count, &[], Type::BigInt), all],
                _ => [
                    less_one(with(WindowFunction::Named("rank"), &[], Type::BigInt))?,
                    Expr::new(Op::Greatest, vec![less_one(all)?, Expr::bigint(1)], Type::BigInt),
                ],
            };
            Expr::call("divide", share.map(|number| number.cast(Type::Double)).into()).map(Some)
        }
        // MySQL takes no negative offset.
        (WindowFunction::Named(name @ ("lag" | "lead")), [value, offset])
            if let Some(Value::Int(back @ ..0)) = offset.constant() =>
        {
            let opposite = WindowFunction::Named(if name == "lag" { "lead" } else { "lag" });
            Ok(Some(with(opposite, &[value.clone(), Expr::literal(-back, Type::Int)], call.ty.clone())))
        }
        (function @ WindowFunction::Named("lag" | "lead"), [value, offset, default]) => {
            let exists =
                with(function, &[value.clone().missing().cast(Type::Int), offset.clone()], Type::Int).present();
            Ok(Some(Expr::case([(exists, with(function, &own[..2], call.ty.clone()))], default.clone())))
        }
        _ => Ok(None),
    }
}

/// Counts the key and the offsets in microseconds, or in a decimal's last place.
fn range_over_integers(mut window: Window, mut call: Expr) -> Result<Expr> {
    let unsupported = || {
        Error::project(
            "this RANGE frame runs only in PostgreSQL: its offset is in months, or its key has no fixed scale",
        )
    };
    let key = call.args.pop().ok_or_else(unsupported)?;
    let offsets = window.frame.iter_mut().flat_map(|frame| &mut frame.bounds).filter_map(|bound| match bound {
        Bound::Preceding(offset) | Bound::Following(offset) => offset.as_deref_mut(),
        Bound::Current => None,
    });
    let offsets: Vec<&mut Expr> = offsets.collect();
    let (key, places) = match key.ty.is_decimal() {
        true => (
            key.clone(),
            key.ty
                .scale()
                .ok_or_else(unsupported)?
                .max(offsets.iter().filter_map(|offset| offset.ty.scale()).max().unwrap_or(0)),
        ),
        false => (Expr::call("extract", vec![Expr::text("epoch"), key])?, 6),
    };
    let scaled = |number| {
        Expr::call("multiply", vec![number, Expr::literal(format!("1{}", "0".repeat(places.into())), Type::DECIMAL)])
    };
    for offset in offsets {
        let written = offset.constant_text().ok_or_else(unsupported)?;
        *offset = match offset.ty {
            Type::Interval => Expr::bigint(
                Some(Interval::parse(written)?).filter(|interval| interval.months == 0).ok_or_else(unsupported)?.span()
                    as i64,
            ),
            _ => Expr::literal(
                cast::cast(&Value::from(format!("{written}e{places}")), &Type::TEXT, &Type::DECIMAL)
                    .and_then(|number| cast::cast(&number, &Type::DECIMAL, &Type::BigInt))?,
                Type::BigInt,
            ),
        };
    }
    call.args.push(scaled(key)?.cast(Type::BigInt));
    Ok(Expr { op: Op::Window(Box::new(window)), ..call })
}
