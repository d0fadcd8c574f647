//! Works out the [`Route`] to a plan's key, or the reason why there is none.

use itertools::Itertools;

use super::present::{has_exact_values, present_rows, query};
use super::route::{Input, KeyValue, Pair, Route, Side};
use super::shown::ShownColumns;
use crate::plan::catalog::TableKind;
use crate::plan::equalities::{self, may_fail, reads_only, restated, without_widening};
use crate::plan::rules::{self, push_filters};
use crate::plan::{Comparison, Expr, Field, JoinKind, Node, Op, Plan, StepRole, Subquery};

/// These limits keep steps that are read many times from multiplying.
const MOST_INPUTS: usize = 200;
const LARGEST_EXPRESSION: usize = 400;

/// The reason why changes cannot be followed, for `explain`.
pub type Obstacle = String;

/// An expression whose values are needed.
#[derive(Clone)]
struct Wanted {
    expr: Expr,
    /// Set if the target shows the values anyway.
    is_shown: bool,
}

/// Returns the route to the result's key, and the inputs that it starts from.
pub fn of(result: &Plan, key: &[usize]) -> Result<(Route, Vec<Input>), Obstacle> {
    let mut router = Router { inputs: vec![], shown: ShownColumns::of(result) };
    let key = key.iter().map(|position| Wanted { expr: result.fields[*position].expr(), is_shown: true }).collect_vec();
    if let Some(part) = key.iter().find(|part| !has_exact_values(&part.expr.ty)) {
        return Err(format!("a key of type {} cannot be asked for exactly", part.expr.ty));
    }
    let route = router.route(&with_filters_pushed(result), key)?;
    Ok((route, router.inputs))
}

fn with_filters_pushed(plan: &Plan) -> Plan {
    push_filters::apply(plan.clone(), &|_, condition| !may_fail(condition))
}

fn obstacle(plan: &Plan, operation: &str, problem: &str) -> Obstacle {
    match plan.origin.role {
        StepRole::Lookup | StepRole::FirstMatch => format!("the lookup in step `{}` {problem}", plan.origin.step),
        _ => format!("{operation} in step `{}` {problem}", plan.origin.step),
    }
}

/// Restates an expression over the operator's rows by the columns of its input at `position`. Returns `None` if the
/// expression reads a column that depends on other rows.
fn below(plan: &Plan, position: usize, expr: &Expr) -> Option<Expr> {
    let through = |fields: &[Field], meanings: &[Expr]| {
        let is_known = expr.columns().iter().all(|id| fields.iter().any(|field| field.id == *id));
        let restated = is_known.then(|| restated(expr, fields, meanings));
        restated.filter(|expr| !expr.has_subquery() && expr.size() <= LARGEST_EXPRESSION)
    };
    match &plan.node {
        Node::Project { exprs, .. } => through(&plan.fields, exprs),
        Node::Aggregate { groups, .. } => through(&plan.fields[..groups.len()], groups),
        Node::Window { input, calls } => {
            let fields = equalities::partition_columns(input, calls);
            through(&fields, &fields.iter().map(Field::expr).collect_vec())
        }
        Node::Set { inputs, .. } => through(&plan.fields, &inputs[position].columns_as_exprs()),
        Node::Shared { step, columns } => {
            let fields = columns.iter().map(|id| Some(step.plan.fields[step.plan.position(*id)?].expr()));
            through(&plan.fields, &fields.collect::<Option<Vec<_>>>()?)
        }
        _ => Some(expr.clone()),
    }
}

/// Whether a route could give the expression's values, as far as that is quick to tell.
fn can_follow(plan: &Plan, expr: &Expr) -> bool {
    match &plan.node {
        Node::Scan { .. } | Node::Values { .. } => true,
        Node::Shared { step, .. } => below(plan, 0, expr).is_some_and(|expr| can_follow(&step.plan, &expr)),
        Node::Join { left, right, .. } => {
            expr.columns().is_empty()
                || [left, right].iter().any(|side| reads_only(expr, side) && can_follow(side, expr))
        }
        _ => {
            let mut inputs = plan.inputs().into_iter().enumerate();
            inputs.all(|(position, input)| below(plan, position, expr).is_some_and(|expr| can_follow(input, &expr)))
        }
    }
}

/// Splits a subquery into the rows that it searches, and the condition that ties them to the row around it.
fn correlation(subquery: &Plan) -> Option<(Plan, Expr)> {
    match &subquery.node {
        Node::Filter { input, predicate } if input.outer_columns().is_empty() => {
            let is_own = |part: &Expr| part.columns().is_subset(&input.ids());
            let (own, tying): (Vec<_>, Vec<_>) = predicate.clone().conjuncts().into_iter().partition(is_own);
            let condition = Expr::and(tying);
            (!condition.has_subquery()).then(|| (with_filters_pushed(&input.clone().filter(own)), condition))
        }
        Node::Join { .. } | Node::Set { .. } | Node::Recursive { .. } => None,
        _ if subquery.exprs().into_iter().any(Expr::has_subquery) => None,
        _ => correlation(subquery.inputs().first()?),
    }
}

struct Router {
    inputs: Vec<Input>,
    shown: ShownColumns,
}

impl Router {
    fn route(&mut self, plan: &Plan, wanted: Vec<Wanted>) -> Result<Route, Obstacle> {
        match &plan.node {
            Node::Scan { .. } => return self.input(plan, None, wanted),
            Node::Filter { input, predicate }
                if matches!(input.node, Node::Scan { .. }) && !predicate.has_subquery() =>
            {
                return self.input(input, Some(predicate), wanted);
            }
            Node::Filter { .. } | Node::Join { .. } | Node::Sort { .. }
                if wanted.iter().any(|it| may_fail(&it.expr)) =>
            {
                let problem = "guards a computed key or join value, which could fail on other rows";
                return Err(obstacle(plan, "a join or filter", problem));
            }
            Node::Join { .. } => return self.join(plan, wanted),
            Node::Sort { limit, offset, .. } if limit.is_some() || *offset > 0 => {
                return Err(obstacle(plan, "a limit", "lets any row push out another"));
            }
            Node::Aggregate { sets: Some(_), .. } => return Err(obstacle(plan, "a rollup", "has totals of all rows")),
            Node::Recursive { .. } | Node::WorkTable { .. } | Node::Stage { .. } => {
                return Err(obstacle(plan, "a recursion", "makes a row depend on any other"));
            }
            Node::Values { .. } if plan.exprs().into_iter().any(Expr::has_subquery) => {
                return Err(obstacle(plan, "a subquery", "is tied to no table's rows"));
            }
            _ => {}
        }
        let wanted_of = |position: usize| {
            let restate = |wanted: &Wanted| Some(Wanted { expr: below(plan, position, &wanted.expr)?, ..*wanted });
            wanted.iter().map(restate).collect::<Option<Vec<_>>>().ok_or_else(|| match plan.node {
                Node::Window { .. } => obstacle(plan, "a window function", "is not partitioned by the key"),
                _ => obstacle(plan, "a key or join value", "is computed from other rows"),
            })
        };
        if let Node::Shared { step, .. } = &plan.node {
            return self.route(&with_filters_pushed(&step.plan), wanted_of(0)?);
        }
        let mut routes = Vec::new();
        for (position, input) in plan.inputs().into_iter().enumerate() {
            let wanted = wanted_of(position)?;
            routes.extend(self.subqueries(plan, input, &wanted)?);
            routes.push(self.route(input, wanted)?);
        }
        Ok(Route::Union(routes))
    }

    fn input(&mut self, scan: &Plan, filter: Option<&Expr>, wanted: Vec<Wanted>) -> Result<Route, Obstacle> {
        let mut scan = scan.clone();
        let Node::Scan { table, columns, .. } = &mut scan.node else { return Err("it reads no table".into()) };
        let table = table.clone();
        let is_table = matches!(table.kind, TableKind::Stored | TableKind::Special);
        if !is_table || table.key.is_empty() || !table.key_is_enforced {
            return Err(format!("{} is no table with a primary key", table.name));
        }
        if let Some(part) = table.key_columns().find(|part| !has_exact_values(&part.ty)) {
            return Err(format!("the primary key of {} has a column of type {}", table.name, part.ty));
        }
        if self.inputs.len() == MOST_INPUTS {
            return Err(format!("it reads tables at more than {MOST_INPUTS} places"));
        }
        let missing = table.key.iter().filter(|part| !columns.contains(part)).copied().collect_vec();
        scan.fields.extend(missing.iter().map(|part| Field::of(table.columns[*part].clone())));
        columns.extend(missing);
        let places = table.key.iter().flat_map(|part| columns.iter().position(|column| column == part));
        let key = places.map(|place| scan.fields[place].clone()).collect_vec();
        let from_key = |wanted: &Wanted| match without_widening(&wanted.expr) {
            Expr { op: Op::Literal(value), .. } => Some(KeyValue::Constant(value.clone())),
            expr => key.iter().position(|part| expr.column() == Some(part.id)).map(KeyValue::Part),
        };
        let hidden = wanted.iter().filter(|wanted| !wanted.is_shown).flat_map(|wanted| wanted.expr.columns());
        let hidden_column =
            hidden.filter_map(|id| scan.position(id)).next().map(|at| scan.fields[at].column.name.clone());
        let values = wanted.iter().map(|wanted| (Field::new("value", wanted.expr.ty.clone()), wanted.expr.clone()));
        let items = key.iter().map(|part| (part.renewed(), part.expr())).chain(values);
        let rows = rules::simplify(scan.filter(filter.cloned()).project(items));
        self.inputs.push(Input { table, rows, from_key: wanted.iter().map(from_key).collect(), hidden_column });
        Ok(Route::Input(self.inputs.len() - 1))
    }

    /// Keeps those pairs of equal expressions over two plans whose values are exact, and are known for changed rows.
    fn links(&self, pairs: Vec<(Expr, Expr)>, sides: [&Plan; 2], are_followed: [bool; 2]) -> [Vec<Wanted>; 2] {
        let mut links = [vec![], vec![]];
        for pair in pairs.into_iter().map(<[Expr; 2]>::from) {
            let is_usable = |side: usize| {
                has_exact_values(&pair[side].ty) && (!are_followed[side] || can_follow(sides[side], &pair[side]))
            };
            if is_usable(0) && is_usable(1) && pair[0].ty.form() == pair[1].ty.form() {
                let is_shown = (0..2).any(|side| self.shown.has(sides[side], &pair[side]));
                links.iter_mut().zip(pair).for_each(|(links, expr)| links.push(Wanted { expr, is_shown }));
            }
        }
        links
    }

    /// Returns the route to the rows of `kept` that one of the `pairs` ties to a changed row of `searched`.
    fn lookup(
        &mut self,
        [kept, searched]: [&Plan; 2],
        pairs: Vec<(Expr, Expr)>,
        wanted: &[Wanted],
        untied: impl FnOnce() -> Obstacle,
    ) -> Result<Route, Obstacle> {
        if searched.tables().is_empty() {
            return Ok(Route::Union(vec![]));
        }
        let [own, links] = self.links(pairs, [kept, searched], [false, true]);
        if links.is_empty() {
            return Err(untied());
        }
        let changed = self.route(searched, links)?;
        let values = wanted.iter().map(|wanted| wanted.expr.clone()).collect();
        Ok(present_rows(kept, changed, own.into_iter().map(|link| link.expr).collect(), values))
    }

    fn join(&mut self, plan: &Plan, wanted: Vec<Wanted>) -> Result<Route, Obstacle> {
        let Node::Join { kind, left, right, on } = &plan.node else { return Err("it is no join".into()) };
        let untied = || obstacle(plan, "a join", "has no `=` between columns of its two sides");
        let is_lateral = !right.outer_columns().is_empty();
        if on.has_subquery() {
            return Err(obstacle(plan, "a join", "has a subquery in its condition"));
        }
        let is_from = |side: &Plan| wanted.iter().all(|wanted| wanted.expr.columns().is_subset(&side.ids()));
        let (kept, searched, condition) = match kind {
            _ if is_lateral => {
                let (searched, condition) = correlation(right).filter(|_| is_from(left)).ok_or_else(untied)?;
                (left, searched, condition)
            }
            JoinKind::Inner | JoinKind::Left if is_from(left) => (left, Plan::clone(right), on.clone()),
            JoinKind::Inner if is_from(right) => (right, Plan::clone(left), on.clone()),
            _ => return self.pair(plan, wanted, untied),
        };
        let pairs = equalities::between(&condition, kept, &searched);
        let joined = self.lookup([kept, &searched], pairs, &wanted, untied)?;
        Ok(Route::Union(vec![joined, self.route(kept, wanted)?]))
    }

    fn pair(&mut self, plan: &Plan, wanted: Vec<Wanted>, untied: impl FnOnce() -> Obstacle) -> Result<Route, Obstacle> {
        let Node::Join { kind, left, right, on } = &plan.node else { return Err("it is no join".into()) };
        let sides = [&**left, &**right];
        let side_of = |wanted: &Wanted| sides.iter().position(|side| wanted.expr.columns().is_subset(&side.ids()));
        let places: Vec<usize> =
            wanted.iter().map(side_of).collect::<Option<_>>().ok_or_else(|| {
                obstacle(plan, "a key or join value", "is computed from columns of both sides of a join")
            })?;
        let values = [0, 1].map(|side| wanted.iter().zip(&places).filter(move |(_, place)| **place == side));
        let values = values.map(|values| values.map(|(wanted, _)| wanted.clone()).collect_vec());
        let earlier = |at: usize| places[..at].iter().filter(|side| **side == places[at]).count();
        let order = (0..places.len()).map(|at| places[at] * values[0].len() + earlier(at)).collect();
        let links = self.links(equalities::between(on, left, right), sides, [true, true]);
        if links[0].is_empty() {
            return Err(untied());
        }
        let mut side = |own: usize| {
            let other = 1 - own;
            let others =
                query(sides[other], links[other].iter().chain(&values[other]).map(|it| it.expr.clone())).distinct();
            let changed = self.route(sides[own], [&links[own][..], &values[own]].concat())?;
            Ok::<_, Obstacle>(Side { changed, others, width: links[own].len() })
        };
        let padding = |side: usize| {
            let nulls = sides[side].fields.iter().map(|field| Expr::null(field.column.ty.clone())).collect_vec();
            let padded = values[side].iter().map(|it| restated(&it.expr, &sides[side].fields, &nulls));
            query(&Plan::one_row(plan.origin.clone()), padded)
        };
        let paddings = [(*kind == JoinKind::Full).then(|| padding(0)), (*kind != JoinKind::Inner).then(|| padding(1))];
        Ok(Route::Pair(Pair { sides: [side(0)?, side(1)?], paddings, order }.into()))
    }

    /// Returns a route for each subquery that `plan` runs for the rows of `input`.
    fn subqueries(&mut self, plan: &Plan, input: &Plan, wanted: &[Wanted]) -> Result<Vec<Route>, Obstacle> {
        let mut tests = Vec::new();
        plan.exprs().into_iter().for_each(|expr| expr.walk(&mut |part| tests.extend(part.subquery().map(|_| part))));
        let untied = || obstacle(plan, "a subquery", "is not tied to the row by `=`");
        // Under NOT, or as a value, IN also depends on whether the subquery has a NULL, or any row at all.
        let required =
            if let Node::Filter { predicate, .. } = &plan.node { predicate.clone().conjuncts() } else { vec![] };
        let route = |test: &Expr| {
            let Op::Subquery(kind, subquery) = &test.op else { return Err(untied()) };
            let (searched, pairs) = match kind {
                Subquery::Any(Comparison::Equal) if required.contains(test) && subquery.outer_columns().is_empty() => {
                    let pairs = test.args.iter().cloned().zip(subquery.columns_as_exprs());
                    (with_filters_pushed(subquery), pairs.filter(|(own, _)| reads_only(own, input)).collect())
                }
                _ if subquery.tables().is_empty() => (Plan::clone(subquery), vec![]),
                _ => {
                    let (searched, condition) = correlation(subquery).ok_or_else(untied)?;
                    let pairs = equalities::between(&condition, input, &searched);
                    (searched, pairs)
                }
            };
            self.lookup([input, &searched], pairs, wanted, untied)
        };
        tests.into_iter().map(route).collect()
    }
}
