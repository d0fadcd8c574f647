//! Calls of aggregates and window functions.

use itertools::Itertools;
use sqlparser::ast::{self, FunctionArgumentClause, FunctionArguments, NamedWindowExpr, WindowFrameBound, WindowType};

use super::scope::Scope;
use super::{Binder, coerce, unsupported};
use crate::error::{Error, Result};
use crate::plan::{Aggregate, Bound, Direction, Expr, Frame, FrameUnit, Op, Ranked, Window, WindowFunction, parse};
use crate::value::{Type, Value};

const AGGREGATES: [(&str, Aggregate); 19] = [
    ("count", Aggregate::Count),
    ("sum", Aggregate::Sum),
    ("avg", Aggregate::Average),
    ("min", Aggregate::Min),
    ("max", Aggregate::Max),
    ("any_value", Aggregate::Any),
    ("string_agg", Aggregate::StringAgg),
    ("bool_and", Aggregate::BoolAnd),
    ("every", Aggregate::BoolAnd),
    ("bool_or", Aggregate::BoolOr),
    ("variance", Aggregate::Variance { sample: true }),
    ("var_samp", Aggregate::Variance { sample: true }),
    ("var_pop", Aggregate::Variance { sample: false }),
    ("stddev", Aggregate::Deviation { sample: true }),
    ("stddev_samp", Aggregate::Deviation { sample: true }),
    ("stddev_pop", Aggregate::Deviation { sample: false }),
    ("percentile_cont", Aggregate::Ranked(Ranked::ContinuousPercentile)),
    ("percentile_disc", Aggregate::Ranked(Ranked::DiscretePercentile)),
    ("mode", Aggregate::Ranked(Ranked::Mode)),
];

const WINDOW_FUNCTIONS: [&str; 11] = [
    "row_number",
    "rank",
    "dense_rank",
    "percent_rank",
    "cume_dist",
    "ntile",
    "lag",
    "lead",
    "first_value",
    "last_value",
    "nth_value",
];

pub fn names<'a>() -> impl Iterator<Item = &'a str> {
    AGGREGATES.iter().map(|(name, _)| *name).chain(WINDOW_FUNCTIONS)
}

pub fn is_known(name: &str) -> bool {
    names().any(|known| known == name)
}

pub fn direction(options: &ast::OrderByOptions) -> Result<Direction> {
    let descending = match options.sort {
        None | Some(ast::OrderBySort::Asc) => false,
        Some(ast::OrderBySort::Desc) => true,
        Some(_) => return Err(unsupported("ORDER BY ... USING")),
    };
    Ok(Direction { descending, nulls_first: options.nulls_first.unwrap_or(descending) })
}

fn misfit(name: &str, args: &[Expr]) -> Error {
    Error::project(format!("there is no function {name}({})", args.iter().map(|arg| arg.ty.unbounded()).join(", ")))
        .hint("check the number of arguments, or cast them")
}

impl Binder<'_> {
    pub(super) fn aggregate_or_window(
        &mut self,
        name: &str,
        args: Vec<Expr>,
        call: &ast::Function,
        scope: &Scope,
    ) -> Result<Expr> {
        let mut distinct = false;
        let mut order = Vec::new();
        if let FunctionArguments::List(list) = &call.args {
            distinct = list.duplicate_treatment == Some(ast::DuplicateTreatment::Distinct);
            for clause in &list.clauses {
                let FunctionArgumentClause::OrderBy(keys) = clause else {
                    return Err(unsupported(format!("`{clause}`")));
                };
                order = self.order(keys, scope)?;
            }
        }
        let filter = call.filter.as_ref().map(|filter| self.condition(filter, scope)).transpose()?;
        let aggregate = AGGREGATES.iter().find(|(known, _)| *known == name).map(|(_, aggregate)| *aggregate);
        if let Some(Aggregate::Ranked(ranked)) = aggregate {
            let mut keys = self.order(&call.within_group, scope)?;
            let Some(key) =
                keys.pop().filter(|_| keys.is_empty() && order.is_empty() && !distinct && call.over.is_none())
            else {
                return Err(Error::project(format!(
                    "`{name}` is written {name}(...) WITHIN GROUP (ORDER BY one key), without OVER"
                )));
            };
            return ranked_call(name, ranked, args, key, filter);
        }
        let named = WINDOW_FUNCTIONS.into_iter().find(|known| *known == name);
        let (function, (mut args, ty)) = match (aggregate, named) {
            (Some(aggregate), _) => {
                (WindowFunction::Aggregate(aggregate), self.typed_aggregate(name, aggregate, args, filter)?)
            }
            (_, Some(named)) if filter.is_none() => (WindowFunction::Named(named), typed_window(name, args)?),
            _ => {
                return Err(Error::project(format!("`{}` is not an aggregate or a window function", call.name))
                    .suggest(name, names()));
            }
        };
        match (&call.over, function) {
            (Some(_), _) if distinct || !order.is_empty() => {
                Err(unsupported("DISTINCT or ORDER BY among a window function's arguments"))
            }
            (Some(over), _) => self.over(function, args, ty, over, scope),
            (None, WindowFunction::Named(_)) => Err(Error::project(format!("`{name}` needs an OVER clause"))),
            (None, WindowFunction::Aggregate(function)) => {
                let order = order.into_iter().filter(|_| function == Aggregate::StringAgg);
                // With DISTINCT, the order can only be the value's own. PostgreSQL sees that only if no cast is implied.
                if distinct && function == Aggregate::StringAgg {
                    args[0] = Expr::new(Op::Cast { implicit: false }, vec![args[0].take()], Type::TEXT);
                }
                let (keys, order): (Vec<_>, Vec<_>) =
                    order.map(|(key, direction)| (if distinct { args[0].clone() } else { key }, direction)).unzip();
                Ok(Expr::new(Op::Aggregate { function, distinct, order }, [args, keys].concat(), ty))
            }
        }
    }

    /// Every aggregate skips NULLs, so FILTER becomes a CASE, which all databases have.
    fn typed_aggregate(
        &self,
        name: &str,
        aggregate: Aggregate,
        args: Vec<Expr>,
        filter: Option<Expr>,
    ) -> Result<(Vec<Expr>, Type)> {
        use Aggregate::*;
        let mut args = args.into_iter().map(coerce::settled).collect_vec();
        let ty = match (aggregate, args.as_slice()) {
            (Count, [] | [_]) => Type::BigInt,
            (Sum, [only]) if only.ty.is_integer() && self.is_narrow(only) => Type::BigInt,
            (Sum, [only]) if only.ty.is_integer() || only.ty.is_decimal() => {
                Type::Decimal { precision: None, scale: only.ty.scale() }
            }
            (Sum, [only]) if only.ty.is_float() => only.ty.clone(),
            (Sum | Average, [only]) if only.ty == Type::Interval => Type::Interval,
            (Average | Variance { .. } | Deviation { .. }, [only]) if only.ty.is_float() => Type::Double,
            (Average | Variance { .. } | Deviation { .. }, [only]) if only.ty.is_number() => Type::DECIMAL,
            (Min | Max | Any, [only]) => only.ty.clone(),
            (BoolAnd | BoolOr, [_]) => {
                args = args.into_iter().map(coerce::condition).try_collect()?;
                Type::Bool
            }
            (StringAgg, [text, separator]) if text.ty.is_text() && separator.ty.is_text() => {
                args = args.into_iter().map(coerce::as_text).try_collect()?;
                Type::TEXT
            }
            _ => return Err(misfit(name, &args)),
        };
        if let Some(filter) = filter {
            let counted = if args.is_empty() { Expr::literal(1, Type::Int) } else { args.remove(0) };
            args.insert(0, counted.only_if(filter));
        }
        Ok((args, ty))
    }

    /// Whether an integer would be narrower than `bigint` if its columns had their declared types.
    pub(super) fn is_narrow(&self, expr: &Expr) -> bool {
        match &expr.op {
            _ if expr.ty != Type::BigInt => true,
            Op::Column(id) => self.loose_integers.contains(id),
            Op::Literal(value) => !matches!(value, Value::Int(number) if i32::try_from(*number).is_err()),
            Op::Cast { implicit: true }
            | Op::Call(_)
            | Op::Case
            | Op::Coalesce
            | Op::NullIf
            | Op::Greatest
            | Op::Least => expr.args.iter().all(|arg| self.is_narrow(arg)),
            _ => false,
        }
    }

    fn order(&mut self, keys: &[ast::OrderByExpr], scope: &Scope) -> Result<Vec<(Expr, Direction)>> {
        keys.iter().map(|key| Ok((coerce::settled(self.expr(&key.expr, scope)?), direction(&key.options)?))).collect()
    }

    fn over(
        &mut self,
        function: WindowFunction,
        args: Vec<Expr>,
        ty: Type,
        over: &WindowType,
        scope: &Scope,
    ) -> Result<Expr> {
        let spec = match over {
            WindowType::WindowSpec(spec) => completed(spec, scope.windows)?,
            WindowType::NamedWindow(name) => named_window(name, scope.windows)?,
        };
        let partitions = self.exprs(&spec.partition_by, scope)?.into_iter().map(coerce::settled).collect_vec();
        let (keys, order): (Vec<_>, Vec<_>) = self.order(&spec.order_by, scope)?.into_iter().unzip();
        let frame = spec.window_frame.as_ref().map(|frame| self.frame(frame, &keys)).transpose()?;
        let has_frame = !matches!(function, WindowFunction::Named(name) if !name.ends_with("_value"));
        let window = Window { function, partitions: partitions.len(), order, frame: frame.filter(|_| has_frame) };
        Ok(Expr::new(Op::Window(Box::new(window)), [args, partitions, keys].concat(), ty))
    }

    fn frame(&mut self, frame: &ast::WindowFrame, keys: &[Expr]) -> Result<Frame> {
        let unit = match frame.units {
            ast::WindowFrameUnits::Rows => FrameUnit::Rows,
            ast::WindowFrameUnits::Range => FrameUnit::Range,
            ast::WindowFrameUnits::Groups => FrameUnit::Groups,
        };
        let mut offset = |written: &Option<Box<ast::Expr>>| -> Result<Option<Box<Expr>>> {
            let Some(written) = written else { return Ok(None) };
            let ty = match (unit, keys) {
                (FrameUnit::Range, [key]) if key.ty.is_number() => key.ty.unbounded(),
                (FrameUnit::Range, [key]) if !key.ty.is_text() => Type::Interval,
                (FrameUnit::Range, _) => {
                    return Err(Error::project("RANGE with an offset needs one ORDER BY key, a number or a date"));
                }
                _ => Type::BigInt,
            };
            let offset = coerce::explicit(self.expr(written, &Scope::default())?, &ty)?;
            offset.constant().ok_or_else(|| Error::project("a frame's offset must be a constant"))?;
            Ok(Some(Box::new(offset)))
        };
        let mut bound = |bound: &WindowFrameBound| match bound {
            WindowFrameBound::CurrentRow => Ok(Bound::Current),
            WindowFrameBound::Preceding(written) => offset(written).map(Bound::Preceding),
            WindowFrameBound::Following(written) => offset(written).map(Bound::Following),
        };
        Ok(Frame {
            unit,
            bounds: [
                bound(&frame.start_bound)?,
                bound(frame.end_bound.as_ref().unwrap_or(&WindowFrameBound::CurrentRow))?,
            ],
        })
    }
}

fn ranked_call(
    name: &str,
    ranked: Ranked,
    mut args: Vec<Expr>,
    (mut key, direction): (Expr, Direction),
    filter: Option<Expr>,
) -> Result<Expr> {
    match (ranked, args.as_mut_slice()) {
        (Ranked::Mode, []) => {}
        (Ranked::ContinuousPercentile | Ranked::DiscretePercentile, [fraction]) => {
            *fraction = coerce::explicit(fraction.take(), &Type::Double)?;
            if !matches!(fraction.constant(), Some(Value::Float(0.0..=1.0))) {
                return Err(Error::project(format!("`{name}` takes a constant between 0 and 1")));
            }
        }
        _ => return Err(misfit(name, &args)),
    }
    if ranked == Ranked::ContinuousPercentile {
        if !key.ty.is_number() {
            return Err(Error::project(format!("`{name}` orders numbers, not {}", key.ty)).hint("use percentile_disc"));
        }
        key = coerce::explicit(key, &Type::Double)?;
    }
    let ty = key.ty.clone();
    let order = vec![Direction { nulls_first: false, ..direction }];
    args.push(filter.into_iter().fold(key, Expr::only_if));
    Ok(Expr::new(Op::Aggregate { function: Aggregate::Ranked(ranked), distinct: false, order }, args, ty))
}

fn typed_window(name: &str, mut args: Vec<Expr>) -> Result<(Vec<Expr>, Type)> {
    let count = usize::from(name != "ntile");
    let ty = match (name, args.len()) {
        _ if args.get(count).is_some_and(|count| !count.ty.is_integer()) => return Err(misfit(name, &args)),
        ("row_number" | "rank" | "dense_rank", 0) => Type::BigInt,
        ("percent_rank" | "cume_dist", 0) => Type::Double,
        ("ntile", 1) => Type::Int,
        ("lag" | "lead", 3) => {
            let (mut pair, ty) = coerce::unify(vec![args[0].take(), args[2].take()])?;
            args[2] = pair.remove(1);
            args[0] = pair.remove(0);
            ty
        }
        ("lag" | "lead", 1 | 2) | ("first_value" | "last_value", 1) | ("nth_value", 2) => {
            args[0] = coerce::settled(args[0].take());
            args[0].ty.clone()
        }
        _ => return Err(misfit(name, &args)),
    };
    if let Some(count) = args.get_mut(count) {
        *count = coerce::implicit(count.take(), &Type::Int)?;
    }
    Ok((args, ty))
}

/// A window may only build on one defined before it.
fn named_window(name: &ast::Ident, windows: &[ast::NamedWindowDefinition]) -> Result<ast::WindowSpec> {
    let position = windows.iter().position(|window| parse::name(name).matches(&parse::name(&window.0).folded()));
    let position = position.ok_or_else(|| Error::project(format!("unknown window `{name}`")))?;
    match &windows[position].1 {
        NamedWindowExpr::NamedWindow(other) => named_window(other, &windows[..position]),
        NamedWindowExpr::WindowSpec(spec) => completed(spec, &windows[..position]),
    }
}

fn completed(spec: &ast::WindowSpec, windows: &[ast::NamedWindowDefinition]) -> Result<ast::WindowSpec> {
    let Some(base) = &spec.window_name else { return Ok(spec.clone()) };
    let base = named_window(base, windows)?;
    Ok(ast::WindowSpec {
        partition_by: base.partition_by,
        order_by: [base.order_by, spec.order_by.clone()].concat(),
        ..spec.clone()
    })
}
