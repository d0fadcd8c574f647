//! Gives each decimal of a plan the one scale that it has in DuckDB.
//!
//! Where values of two scales meet, as in a CASE, and their digits together pass 38, DuckDB rounds to the smaller scale
//! without a word. So they are cast to the larger one here, which fails where a value does not fit.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use super::Duckdb;
use super::decimals::{self, MOST_DIGITS, MOST_PLACES, OPEN_PLACES, with_scale};
use crate::function::Function;
use crate::plan::{Aggregate, ColumnId, Expr, Node, Op, Plan, Subquery, WindowFunction, rules};
use crate::sql::{Declined, Dialect, Rendered};
use crate::value::{Type, Value, decimal};

/// A larger factor would move the places that a quotient lacks among the fifteen that must agree.
const LARGEST_FACTOR: f64 = 1e5;

pub fn fix(duckdb: &Duckdb, mut plan: Plan) -> Rendered<Plan> {
    let is_open = plan.fields.iter().map(|field| field.column.ty.scale().is_none()).collect_vec();
    let mut scales = Scales { duckdb, types: HashMap::new(), rounded: HashSet::new(), rounds: vec![], named: vec![] };
    let mut outcome = Ok(());
    rules::for_each_step(&mut plan, &mut |step| {
        if outcome.is_ok() {
            outcome = scales.operator(step);
        }
    });
    outcome?;
    // The column that such a value gets would round it.
    if plan.fields.iter().zip(is_open).any(|(field, is_open)| is_open && field.column.ty.scale() > Some(OPEN_PLACES)) {
        return Err(scales.too_many_places());
    }
    Ok(plan)
}

struct Scales<'a> {
    duckdb: &'a Duckdb,
    /// The type of each decimal column that has been met.
    types: HashMap<ColumnId, Type>,
    /// The columns that come from a quotient, and so may be rounded again.
    rounded: HashSet<ColumnId>,
    /// The column types of the recursive queries around the operator.
    rounds: Vec<(ColumnId, Vec<Type>)>,
    /// The types of the `Let`s around the expression.
    named: Vec<(u32, Type)>,
}

fn scale_of(expr: &Expr) -> u16 {
    expr.ty.scale().unwrap_or(0)
}

fn types_of(plan: &Plan) -> Vec<Type> {
    plan.fields.iter().map(|field| field.column.ty.clone()).collect()
}

/// Returns, for each column, the type of the first row, with the largest scale that any row has.
fn common_types(rows: Vec<Vec<Type>>) -> Vec<Type> {
    let wider = |(one, other): (Type, Type)| match one.is_decimal() {
        true => with_scale(one.scale().max(other.scale()).unwrap_or(0)),
        false => one,
    };
    rows.into_iter().reduce(|one, other| one.into_iter().zip(other).map(wider).collect()).unwrap_or_default()
}

fn rescale(expr: &mut Expr, scale: u16) {
    if expr.ty.is_decimal() && expr.ty.scale() != Some(scale) {
        *expr = match expr.constant() {
            Some(value) => Expr::literal(value.clone(), with_scale(scale)),
            None => expr.take().cast(with_scale(scale)),
        };
    }
}

/// Gives the values one scale, and returns it.
fn align<'e>(values: impl IntoIterator<Item = &'e mut Expr>) -> u16 {
    let values = values.into_iter().collect_vec();
    let scale = values.iter().map(|value| scale_of(value)).max().unwrap_or(0);
    values.into_iter().for_each(|value| rescale(value, scale));
    scale
}

impl Scales<'_> {
    fn too_many_places(&self) -> Declined {
        self.duckdb.lacks("a decimal with so many places").hint("round the numbers that go into it")
    }

    fn operator(&mut self, plan: &mut Plan) -> Rendered<()> {
        if let Node::Recursive { id, anchor, next, .. } = &mut plan.node {
            let types = self.recursion(*id, anchor, next)?;
            self.note(plan, types);
            return Ok(());
        }
        plan.inputs_mut().into_iter().try_for_each(|input| self.operator(input))?;
        plan.exprs_mut().into_iter().try_for_each(|expr| self.expr(expr))?;
        if let Node::Project { .. } | Node::Aggregate { .. } | Node::Window { .. } = plan.node {
            let exprs = plan.exprs();
            let computed = plan.fields[plan.fields.len() - exprs.len()..].iter().zip(exprs);
            let rounded = computed.filter(|(_, expr)| self.is_rounded(expr)).map(|(field, _)| field.id).collect_vec();
            self.rounded.extend(rounded);
        }
        let of_exprs = |exprs: &[Expr]| exprs.iter().map(|expr| expr.ty.clone()).collect_vec();
        let types = match &mut plan.node {
            Node::Values { rows } => {
                (0..plan.fields.len()).for_each(|at| _ = align(rows.iter_mut().map(|row| &mut row[at])));
                common_types(rows.iter().map(|row| of_exprs(row)).collect())
            }
            Node::Project { exprs, .. } => of_exprs(exprs),
            Node::Aggregate { groups, calls, .. } => [of_exprs(groups), of_exprs(calls)].concat(),
            Node::Window { input, calls } => [types_of(input), of_exprs(calls)].concat(),
            Node::Set { inputs, .. } => common_types(inputs.iter().map(types_of).collect()),
            Node::Shared { step, columns } => {
                let pairs = plan.fields.iter().zip(&*columns).filter(|(_, id)| self.rounded.contains(id));
                self.rounded.extend(pairs.map(|(field, _)| field.id).collect_vec());
                let positions = columns.iter().filter_map(|id| step.plan.position(*id));
                positions.map(|position| step.plan.fields[position].column.ty.clone()).collect()
            }
            Node::WorkTable { id } => match self.rounds.iter().rfind(|(known, _)| known == id) {
                Some((_, types)) => types.clone(),
                None => types_of(plan),
            },
            Node::Scan { .. } => types_of(plan),
            _ => {
                plan.fields.iter().map(|field| self.types.get(&field.id).unwrap_or(&field.column.ty).clone()).collect()
            }
        };
        self.note(plan, types);
        Ok(())
    }

    fn note(&mut self, plan: &mut Plan, types: Vec<Type>) {
        for (field, ty) in plan.fields.iter_mut().zip(types).filter(|(field, _)| field.column.ty.is_decimal()) {
            field.column.ty = match ty.scale() {
                Some(_) if ty.is_decimal() => ty,
                scale => with_scale(scale.unwrap_or(OPEN_PLACES)),
            };
            self.types.insert(field.id, field.column.ty.clone());
        }
    }

    /// Returns the types that hold the values of every round. Places that grow with each round have none.
    fn recursion(&mut self, id: ColumnId, anchor: &mut Plan, next: &mut Plan) -> Rendered<Vec<Type>> {
        self.operator(anchor)?;
        let mut types = common_types(vec![types_of(anchor), types_of(anchor)]);
        for _ in 0..2 {
            let mut round = next.clone();
            self.rounds.push((id, types.clone()));
            self.operator(&mut round)?;
            self.rounds.pop();
            let wider = common_types(vec![types.clone(), types_of(&round)]);
            if wider == types {
                *next = round;
                return Ok(types);
            }
            types = wider;
        }
        Err(self.duckdb.lacks("a decimal that gains places in each round of a recursive query"))
    }

    fn is_rounded(&self, expr: &Expr) -> bool {
        expr.ty.scale() >= Some(OPEN_PLACES)
            && expr.any(&|part| match &part.op {
                Op::Column(id) => self.rounded.contains(id),
                // A constant without a precision was computed when the flow was planned.
                Op::Literal(Value::Text(number)) if part.ty == with_scale(scale_of(part)) => {
                    decimal::split(number).2.len() >= OPEN_PLACES.into()
                }
                Op::Call(function) => part.ty.is_decimal() && decimals::is_inexact(function),
                Op::Aggregate { function, .. } => decimals::is_quotient(*function),
                Op::Window(window) => {
                    matches!(window.function, WindowFunction::Aggregate(of) if decimals::is_quotient(of))
                }
                Op::Subquery(_, rows) => rows.fields.iter().any(|field| self.rounded.contains(&field.id)),
                _ => false,
            })
    }

    fn expr(&mut self, expr: &mut Expr) -> Rendered<()> {
        if let (Op::Let(name), [value, body]) = (&expr.op, &mut expr.args[..]) {
            self.expr(value)?;
            self.named.push((*name, value.ty.clone()));
            self.expr(body)?;
            self.named.pop();
        } else {
            expr.args.iter_mut().try_for_each(|arg| self.expr(arg))?;
        }
        if let Op::Subquery(kind, rows) = &mut expr.op {
            self.operator(rows)?;
            if matches!(kind, Subquery::Any(_)) && expr.args.iter().any(|arg| arg.ty.is_decimal()) {
                let mut values = rows.columns_as_exprs();
                expr.args.iter_mut().zip(&mut values).for_each(|(arg, value)| _ = align([arg, value]));
                let fields = rows.fields.iter().map(|field| field.renewed()).collect_vec();
                **rows = rows.take().project(fields.into_iter().zip(values));
            }
        }
        if !expr.ty.is_decimal() {
            return Ok(());
        }
        let promised = expr.ty.scale();
        if expr.op == (Op::Cast { implicit: true }) || matches!(expr.op, Op::Cast { .. }) && expr.ty == Type::DECIMAL {
            if expr.args[0].ty.is_decimal() {
                *expr = expr.args[0].take();
            } else {
                expr.ty = self.type_of_cast(&expr.args[0].ty)?;
            }
        } else {
            expr.ty = self.type_of(expr)?;
        }
        if let Some(scale) = promised {
            rescale(expr, scale);
        }
        if expr.ty.scale() > Some(MOST_DIGITS) { Err(self.too_many_places()) } else { Ok(()) }
    }

    /// Returns the type of a cast to `numeric` without bounds.
    fn type_of_cast(&self, from: &Type) -> Rendered<Type> {
        match from.whole_digits() {
            Some(digits) => Ok(Type::decimal(digits, 0)),
            None if from.is_float() => Err(self
                .duckdb
                .lacks("a float as a decimal of any scale")
                .hint("round it, or cast it to numeric(p, s)")),
            None => Ok(with_scale(OPEN_PLACES)),
        }
    }

    fn type_of(&self, expr: &mut Expr) -> Rendered<Type> {
        let own = if expr.ty.scale().is_some() { expr.ty.clone() } else { with_scale(OPEN_PLACES) };
        let args = &mut expr.args;
        let of_aggregate = |function: Aggregate, value: &Expr| match decimals::is_quotient(function) {
            true => with_scale(scale_of(value).max(OPEN_PLACES)),
            false => with_scale(scale_of(value)),
        };
        Ok(match &expr.op {
            Op::Column(id) => self.types.get(id).cloned().unwrap_or(own),
            Op::Named(name) => self.named.iter().rfind(|(known, _)| known == name).map_or(own, |(_, ty)| ty.clone()),
            Op::Let(_) => args[1].ty.clone(),
            Op::Literal(Value::Text(number)) if expr.ty.scale().is_none() => {
                with_scale(decimal::split(number).2.len().try_into().unwrap_or(u16::MAX))
            }
            Op::Literal(Value::Text(number)) => {
                let (_, whole, fraction) = decimal::split(number);
                let digits = |count: usize| u16::try_from(count).unwrap_or(u16::MAX);
                Type::decimal(digits(whole.len() + fraction.len()), digits(fraction.len()))
            }
            Op::Literal(_) => with_scale(expr.ty.scale().unwrap_or(0)),
            Op::Case => {
                let last = args.len() - 1;
                let values = args.iter_mut().enumerate().filter(|(position, _)| position % 2 == 1 || *position == last);
                with_scale(align(values.map(|(_, value)| value)))
            }
            Op::Coalesce | Op::NullIf | Op::Greatest | Op::Least => with_scale(align(args)),
            Op::Subquery(_, rows) => rows.fields[0].column.ty.clone(),
            Op::Aggregate { function, .. } => of_aggregate(*function, &args[0]),
            Op::Window(window) => match window.function {
                WindowFunction::Aggregate(function) => of_aggregate(function, &args[0]),
                // `lag` and `lead` round their default to the type of their value.
                WindowFunction::Named(_) if window.split(args).0.len() == 3 => {
                    let scale = align(args[..3].iter_mut().step_by(2));
                    args[0] = args[0].take().cast(with_scale(scale));
                    with_scale(scale)
                }
                WindowFunction::Named(_) => args[0].ty.clone(),
            },
            Op::Call(function) if function.name == "multiply" => with_scale(self.scale_of_product(&expr.ty, args)?),
            Op::Call(function) => with_scale(scale_of_call(function, args)),
            _ => own,
        })
    }

    fn scale_of_product(&self, ty: &Type, factors: &[Expr]) -> Rendered<u16> {
        let scale = factors.iter().map(scale_of).sum();
        let whole_digits: Option<u16> = factors.iter().map(|factor| factor.ty.whole_digits()).sum();
        if scale > MOST_PLACES && whole_digits.is_none_or(|digits| digits + scale > MOST_DIGITS) {
            return Err(self.too_many_places());
        }
        if ty.scale().is_some() || !factors.iter().any(|factor| self.is_rounded(factor)) {
            return Ok(scale);
        }
        let is_large = |factor: &Expr| {
            let factor = factor.without_implicit_casts();
            let digits = factor.constant().and_then(|value| crate::value::text::format(value, &factor.ty).ok());
            digits.is_some_and(|digits| digits.parse().is_ok_and(|number: f64| number.abs() > LARGEST_FACTOR))
        };
        match factors.iter().any(is_large) {
            true => Err(self.duckdb.lacks("a quotient times a large number").hint("multiply before you divide")),
            false => Ok(OPEN_PLACES),
        }
    }
}

fn scale_of_call(function: &Function, args: &[Expr]) -> u16 {
    match (function.name.as_str(), args) {
        ("extract", [field, _]) => match field.constant_text() {
            Some("second" | "epoch") => 6,
            Some("millisecond") => 3,
            _ => 0,
        },
        ("divide", [dividend, _]) => scale_of(dividend).max(OPEN_PLACES),
        _ if decimals::is_inexact(function) => OPEN_PLACES,
        ("round" | "trunc" | "ceil" | "floor", [_]) => 0,
        ("round" | "trunc", [_, places]) if let Some(Value::Int(places)) = places.constant() => {
            (*places).clamp(0, 1000) as u16
        }
        _ => args.iter().map(scale_of).max().unwrap_or(0),
    }
}
