//! Turns subqueries and lateral joins into plain joins, for engines that cannot run them.
//!
//! The subquery is computed once for all distinct values of the outer columns that it reads (its *domain*),
//! and joined back on those columns.

mod domain;

use std::sync::Arc;

use itertools::Itertools;

use crate::error::{Error, Result};
use crate::plan::{
    Aggregate, ColumnId, Comparison, Expr, Field, JoinKind, Node, Op, Plan, SetOperator, SharedStep, Subquery, facts,
};
use crate::value::Type;
use domain::Domain;

/// Correlated IN and ANY subqueries may nest this deep, since each level triples the plan.
const DEEPEST_CORRELATED_IN: usize = 5;
/// A tested value with subqueries of its own is copied only while it has at most this many parts.
const LARGEST_TESTED_VALUE: usize = 1000;

fn refusal(what: &str) -> Error {
    Error::project(format!("{what} can only run in a database that has all of its tables"))
        .hint("rewrite it as a join, or bring the tables together with `stage:`")
}

/// Rewrites `x op ANY (...)` with EXISTS, keeping its NULL where no row decides.
pub fn any_as_exists(comparison: Comparison, args: Vec<Expr>, rows: &Plan) -> Expr {
    let exists = |condition: &dyn Fn(Vec<Expr>) -> Expr| {
        let rows = rows.renumbered();
        let condition = condition(rows.columns_as_exprs());
        Expr::exists(rows.filter([condition]))
    };
    let matches =
        |row: Vec<Expr>| Expr::and(args.iter().zip(row).map(|(arg, value)| arg.clone().compare(comparison, value)));
    let undecided = match args.as_slice() {
        [only] => Expr::or([
            exists(&|mut row| row.remove(0).missing()),
            Expr::and([only.clone().missing(), exists(&|_| Expr::bool(true))]),
        ]),
        _ => exists(&|row| matches(row).missing()),
    };
    Expr::case([(exists(&matches), Expr::bool(true)), (undecided, Expr::null(Type::Bool))], Expr::bool(false))
}

/// Like `any_as_exists`, for a rule that goes on to rewrite the copies that this makes.
pub fn nested_any_as_exists(comparison: Comparison, args: Vec<Expr>, rows: &Plan) -> Result<Expr> {
    if args.iter().any(|arg| arg.has_subquery() && arg.full_size() > LARGEST_TESTED_VALUE) {
        return Err(too_many_copies());
    }
    Ok(any_as_exists(comparison, args, &without_nested_copies(rows)?))
}

/// Returns a stand-in for `rows` that is safe to copy. Each IN or ANY within them would copy its own rows again.
fn without_nested_copies(rows: &Plan) -> Result<Plan> {
    fn depth(plan: &Plan) -> usize {
        let own = usize::from(plan.exprs().into_iter().any(|expr| expr.any(&is_any)));
        let mut deepest = plan.inputs().into_iter().map(depth).max().unwrap_or(0);
        for expr in plan.exprs() {
            expr.walk(&mut |part| deepest = deepest.max(part.subquery().map_or(0, |inner| own + depth(inner))));
        }
        deepest
    }
    match depth(rows) {
        0 => Ok(rows.clone()),
        _ if rows.outer_columns().is_empty() && !facts::reads_round(rows) => {
            Ok(Plan::read(&rows.renumbered().share(&rows.origin.step)))
        }
        1..DEEPEST_CORRELATED_IN => Ok(rows.clone()),
        _ => Err(too_many_copies()),
    }
}

fn too_many_copies() -> Error {
    refusal(&format!("an IN or ANY with such subqueries nested more than {DEEPEST_CORRELATED_IN} deep"))
}

/// Returns a plan of one row at most, and an expression over it that gives the value, or fails on several rows.
fn checked_value(rows: Plan) -> Result<(Plan, Expr)> {
    if facts::has_one_row_at_most(&rows) {
        let value = rows.fields[0].expr();
        return Ok((rows, value));
    }
    let value = rows.fields[0].renewed();
    let count = Field::new("row_count", Type::BigInt);
    let any = Expr::aggregate(Aggregate::Any, rows.columns_as_exprs(), value.column.ty.clone());
    let checked = value.expr().only_if(Expr::call("one_row", vec![count.expr()])?);
    Ok((rows.aggregate(vec![], vec![(value, any), (count, Expr::count_rows())]), checked))
}

/// Makes a scalar subquery fail on several rows, for a database that would take the first.
pub fn single_row(rows: Plan) -> Result<Plan> {
    let (rows, value) = checked_value(rows)?;
    Ok(if value.column().is_some() { rows } else { rows.project([(Field::new("value", value.ty.clone()), value)]) })
}

pub fn is_lateral(plan: &Plan) -> bool {
    let Node::Join { left, right, .. } = &plan.node else { return false };
    right.outer_columns().into_iter().any(|id| left.position(id).is_some())
}

/// Whether `apply` has anything to do.
pub fn applies_to(plan: &Plan) -> bool {
    is_lateral(plan) || plan.exprs().into_iter().any(Expr::has_subquery)
}

/// Rewrites the top operator, which must read no outer column. What was inside its subqueries is left as it is.
pub fn apply(mut plan: Plan) -> Result<Plan> {
    let fields = plan.fields.clone();
    let origin = plan.origin.clone();
    let lateral = is_lateral(&plan);
    let rewritten = match &mut plan.node {
        Node::Join { kind, left, right, on } if lateral => {
            let mut outer = Outer::new(left.take());
            outer.attach(*kind, right.take().filter([on.take()]))?;
            outer.plan
        }
        Node::Join { kind: JoinKind::Inner, left, right, on } => {
            let (late, early): (Vec<_>, Vec<_>) = on.take().conjuncts().into_iter().partition(Expr::has_subquery);
            // A filter that was left as it is would be moved back into the join.
            apply(left.take().join(JoinKind::Inner, right.take(), Expr::and(early)).filter(late).from(&origin))?
        }
        Node::Join { kind, left, right, on } => {
            let parts: Vec<&mut Expr> = if on.op == Op::And { on.args.iter_mut().collect() } else { vec![on] };
            let own = left.ids();
            let other = right.ids();
            let (mut of_left, mut rest): (Vec<_>, Vec<_>) =
                parts.into_iter().partition(|part| subquery_columns(part).all(|id| own.contains(&id)));
            if rest.iter().all(|part| subquery_columns(part).all(|id| other.contains(&id))) {
                let left = replace_subqueries(left.take(), &mut of_left)?;
                let right = replace_subqueries(right.take(), &mut rest)?;
                left.join(*kind, right, on.take())
            } else if *kind == JoinKind::Left {
                let mut outer = Outer::new(left.take());
                outer.attach(JoinKind::Left, right.take().filter([on.take()]))?;
                outer.plan
            } else {
                return Err(refusal("a subquery over both sides of a full join"));
            }
        }
        Node::Values { rows } => {
            let select =
                |row: Vec<Expr>| Plan::one_row(origin.clone()).project(fields.iter().map(Field::renewed).zip(row));
            Plan::set(SetOperator::Union, true, std::mem::take(rows).into_iter().map(select).collect(), fields.clone())
        }
        Node::Filter { input, predicate } => {
            let (late, early): (Vec<_>, Vec<_>) =
                predicate.take().conjuncts().into_iter().partition(Expr::has_subquery);
            let mut late = late.into_iter().map(where_null_is_false).collect_vec();
            replace_subqueries(input.take().filter(early), &mut late.iter_mut().collect_vec())?.filter(late)
        }
        _ => {
            let Some(input) = plan.inputs_mut().pop().map(Plan::take) else { return Ok(plan) };
            let joined = replace_subqueries(input, &mut plan.exprs_mut())?;
            plan.over(joined)
        }
    };
    Ok(rewritten.from(&origin).select(&fields))
}

fn subquery_columns(expr: &Expr) -> impl Iterator<Item = ColumnId> {
    let mut columns = Vec::new();
    expr.walk(&mut |part| columns.extend(part.subquery().into_iter().flat_map(|_| part.columns())));
    columns.into_iter()
}

/// A filter drops NULL and false alike, so IN needs only its first test.
fn where_null_is_false(condition: Expr) -> Expr {
    match &condition.op {
        Op::Subquery(Subquery::Any(comparison), rows) if !condition.args.iter().any(Expr::has_subquery) => {
            let pairs = condition.args.iter().zip(rows.columns_as_exprs());
            let matches = pairs.map(|(arg, value)| arg.clone().compare(*comparison, value));
            Expr::exists((**rows).clone().filter(matches))
        }
        _ => condition,
    }
}

/// Collects the values that an IN or an ANY tests.
fn tested_values<'e>(expr: &'e mut Expr, values: &mut Vec<&'e mut Expr>) {
    if let Op::Subquery(..) = expr.op {
        values.extend(&mut expr.args);
    } else {
        expr.args.iter_mut().for_each(|arg| tested_values(arg, values));
    }
}

/// A tested value is copied into the subquery that tests it, so its own subqueries must be gone by then.
/// One that holds another IN also gets a column, or each level would copy all the levels within it.
fn prepare_tested_values(input: Plan, mut values: Vec<&mut Expr>) -> Result<Plan> {
    let nested = values.iter().positions(|value| value.any(&is_any)).collect_vec();
    let joined = replace_subqueries(input, &mut values)?;
    let into_column = |position: &usize| {
        let field = Field::new("tested", values[*position].ty.clone());
        (field.clone(), std::mem::replace(values[*position], field.expr()))
    };
    Ok(if nested.is_empty() { joined } else { joined.extend(nested.iter().map(into_column)) })
}

fn is_any(expr: &Expr) -> bool {
    matches!(expr.op, Op::Subquery(Subquery::Any(_), _))
}

fn replace_subqueries(input: Plan, exprs: &mut [&mut Expr]) -> Result<Plan> {
    if !exprs.iter().any(|expr| expr.has_subquery()) {
        return Ok(input);
    }
    let mut tested = Vec::new();
    exprs.iter_mut().for_each(|expr| tested_values(expr, &mut tested));
    let mut outer = Outer::new(prepare_tested_values(input, tested)?);
    let mut outcome = Ok(());
    for expr in exprs {
        expr.walk_mut(&mut |part| {
            if let (Op::Subquery(Subquery::Any(comparison), rows), Ok(())) = (&part.op, &outcome) {
                outcome = nested_any_as_exists(*comparison, part.args.clone(), rows).map(|exists| *part = exists);
            }
        });
        expr.walk_mut(&mut |part| {
            if let (Op::Subquery(kind, rows), Ok(())) = (&part.op, &outcome) {
                outcome = outer.value_of(*kind, rows.renumbered()).map(|value| *part = value);
            }
        });
    }
    outcome.map(|()| outer.plan)
}

/// The rows that subqueries are computed for, and those subqueries' results so far.
struct Outer {
    rows: Arc<SharedStep>,
    fields: Vec<Field>,
    plan: Plan,
}

impl Outer {
    fn new(input: Plan) -> Outer {
        let fields = input.fields.clone();
        let rows = input.renumbered().share("outer_rows");
        // A round of a recursive query cannot be shared, but needs to be only for a correlated subquery.
        let plan =
            if facts::reads_round(&input) { input } else { Plan { fields: fields.clone(), ..Plan::read(&rows) } };
        Outer { plan, rows, fields }
    }

    fn value_of(&mut self, kind: Subquery, rows: Plan) -> Result<Expr> {
        if kind == Subquery::Scalar {
            // The check stays where the subquery was, so a CASE around it still guards it.
            let (rows, value) = checked_value(rows)?;
            return self.attach(JoinKind::Left, rows).map(|()| value);
        }
        let found = Field::new("found", Type::BigInt);
        self.attach(JoinKind::Left, rows.project([(found.clone(), Expr::bigint(1))]).distinct())?;
        Ok(found.expr().present())
    }

    fn attach(&mut self, kind: JoinKind, rows: Plan) -> Result<()> {
        let read = rows.outer_columns();
        let positions = self.fields.iter().positions(|field| read.contains(&field.id)).collect_vec();
        let outer = positions.iter().map(|at| self.fields[*at].clone()).collect_vec();
        let (rows, keys) = if outer.is_empty() {
            (rows, vec![])
        } else if facts::reads_round(&self.rows.plan) {
            return Err(refusal("a subquery that reads columns of a recursive query's last round"));
        } else {
            let values = Plan::read(&self.rows);
            let kept = positions.iter().map(|at| values.fields[*at].clone()).collect_vec();
            Domain {
                values: values.select(&kept).distinct().share("outer_values"),
                outer: outer.clone(),
                rounds: vec![],
            }
            .push(rows)?
        };
        self.plan = self.plan.take().join(kind, rows, keys_match(&outer, &keys));
        Ok(())
    }
}

fn keys_match(left: &[Field], right: &[Field]) -> Expr {
    Expr::and(left.iter().zip(right).map(|(left, right)| left.expr().compare(Comparison::Same, right.expr())))
}
