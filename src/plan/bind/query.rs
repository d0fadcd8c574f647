//! Whole queries: WITH, set operations, VALUES, ORDER BY and LIMIT.

use itertools::Itertools;
use sqlparser::ast::{self, LimitClause, SetExpr, SetQuantifier};

use super::scope::{Scope, Visible};
use super::{Binder, Relation, coerce, from, group, refuse, unsupported};
use crate::error::{Error, Result};
use crate::plan::{ColumnId, Expr, Field, Node, Plan, SetOperator, parse};
use crate::value::{Column, Type, Value};

/// The clauses that follow a query's body, such as ORDER BY and LIMIT.
#[derive(Default)]
pub struct Tail<'q> {
    pub order: &'q [ast::OrderByExpr],
    pub limit: Option<u64>,
    pub offset: u64,
    /// Rows that sort like the last one within the limit are kept too.
    pub with_ties: bool,
}

impl Binder<'_> {
    pub(super) fn query(&mut self, query: &ast::Query, outer: &Scope) -> Result<Plan> {
        let known = self.relations.len();
        let bound = self.deeper(|binder| binder.query_with_ctes(query, outer));
        self.relations.truncate(known);
        bound
    }

    fn query_with_ctes(&mut self, query: &ast::Query, outer: &Scope) -> Result<Plan> {
        let is_odd = query.for_clause.is_some()
            || query.settings.is_some()
            || query.format_clause.is_some()
            || !query.pipe_operators.is_empty();
        refuse(&[(!query.locks.is_empty(), "FOR UPDATE"), (is_odd, "one of this query's clauses")])?;
        if let Some(with) = &query.with {
            with.cte_tables.iter().try_for_each(|cte| self.cte(cte, with.recursive, outer))?;
        }
        let tail = self.tail(query)?;
        if let SetExpr::Select(select) = &*query.body {
            return self.select(select, &tail, outer);
        }
        let body = self.body(&query.body, outer)?;
        if tail.order.is_empty() && tail.limit.is_none() && tail.offset == 0 {
            return Ok(body);
        }
        let body = coerce::settle(body);
        let items = body.fields.iter().map(|field| (field.renewed(), field.expr())).collect_vec();
        let scope = Scope::within(outer, body.fields.iter().map(|field| Visible::of(None, field)).collect());
        let order = self.sort_keys(tail.order, &items, &scope)?;
        let order = order
            .into_iter()
            .map(|(key, direction)| Ok((group::plain(key, "this ORDER BY")?, direction)))
            .collect::<Result<_>>()?;
        self.finish(body, items, order, false, &tail)
    }

    fn tail<'q>(&mut self, query: &'q ast::Query) -> Result<Tail<'q>> {
        let order = match query.order_by.as_ref().map(|order| &order.kind) {
            None => &[][..],
            Some(ast::OrderByKind::Expressions(keys)) => keys,
            Some(_) => return Err(unsupported("ORDER BY ALL")),
        };
        let (limit, offset) = match &query.limit_clause {
            None => (None, None),
            Some(LimitClause::LimitOffset { limit, offset, limit_by }) if limit_by.is_empty() => {
                (limit.as_ref(), offset.as_ref().map(|offset| &offset.value))
            }
            Some(other) => return Err(unsupported(other)),
        };
        let limit = match &query.fetch {
            Some(fetch) if fetch.percent => return Err(unsupported(format!("{fetch}; filter on cume_dist() instead"))),
            Some(fetch) if fetch.with_ties && order.is_empty() => {
                return Err(Error::project("WITH TIES needs an ORDER BY"));
            }
            Some(ast::Fetch { quantity: None, .. }) => Some(1),
            Some(fetch) => self.count(fetch.quantity.as_ref())?,
            None => self.count(limit)?,
        };
        let with_ties = query.fetch.as_ref().is_some_and(|fetch| fetch.with_ties);
        Ok(Tail { order, limit, offset: self.count(offset)?.unwrap_or(0), with_ties })
    }

    fn count(&mut self, written: Option<&ast::Expr>) -> Result<Option<u64>> {
        let Some(written) = written else { return Ok(None) };
        match coerce::explicit(self.expr(written, &Scope::default())?, &Type::BigInt)?.constant() {
            Some(Value::Null) => Ok(None),
            Some(Value::Int(count @ 0..)) => Ok(Some(*count as u64)),
            _ => self.at(written, Err(Error::project("LIMIT and OFFSET take a constant that is not negative"))),
        }
    }

    fn body(&mut self, body: &SetExpr, outer: &Scope) -> Result<Plan> {
        match body {
            SetExpr::Select(select) => self.select(select, &Tail::default(), outer),
            SetExpr::Query(query) => self.query(query, outer),
            SetExpr::Values(values) => self.values(values, outer),
            SetExpr::SetOperation { left, op, set_quantifier, right } => {
                let sides = self.deeper(|binder| Ok([binder.body(left, outer)?, binder.body(right, outer)?]))?;
                let operator = match op {
                    ast::SetOperator::Union => SetOperator::Union,
                    ast::SetOperator::Intersect => SetOperator::Intersect,
                    ast::SetOperator::Except | ast::SetOperator::Minus => SetOperator::Except,
                };
                let combined = keeps_duplicates(set_quantifier).and_then(|all| self.combine(operator, all, sides));
                self.at(&**right, combined)
            }
            _ => Err(Error::project("a step must be a SELECT")
                .hint("statements that change data belong in `before:` or `after:`")),
        }
    }

    fn combine(&mut self, operator: SetOperator, all: bool, sides: [Plan; 2]) -> Result<Plan> {
        let [left, right] = sides.each_ref().map(outputs);
        if left.len() != right.len() {
            return Err(Error::project(format!("the two queries give {} and {} columns", left.len(), right.len())));
        }
        let mut fields = Vec::new();
        for (position, (first, second)) in sides[0].fields.iter().zip(&sides[1].fields).enumerate() {
            let ty = coerce::common_type([&left[position], &right[position]])
                .map_err(|error| error.context(format!("column `{}`", first.column.name)))?;
            let native = first.column.native.clone().filter(|_| first.column.native == second.column.native);
            fields.push(Field::of(Column { name: first.column.name.clone(), ty, native }));
            if self.is_narrow(&left[position]) && self.is_narrow(&right[position]) {
                self.loose_integers.insert(fields[position].id);
            }
        }
        let mut inputs = Vec::new();
        for side in sides {
            match conform(side, &fields)? {
                Plan { node: Node::Set { operator: SetOperator::Union, all: same, inputs: inner }, .. }
                    if operator == SetOperator::Union && same == all =>
                {
                    inputs.extend(inner);
                }
                side => inputs.push(side),
            }
        }
        let combined =
            if all { Plan::set(operator, all, inputs, fields) } else { self.distinct_set(operator, inputs, fields)? };
        Ok(combined.from(&self.origin))
    }

    fn values(&mut self, values: &ast::Values, outer: &Scope) -> Result<Plan> {
        let mut rows: Vec<Vec<Expr>> = values.rows.iter().map(|row| self.exprs(&row.content, outer)).try_collect()?;
        let Ok(width @ 1..) = rows.iter().map(Vec::len).all_equal_value() else {
            return Err(Error::project("the rows of VALUES must all have the same length"));
        };
        let mut fields = Vec::new();
        for position in 0..width {
            let (column, ty) =
                coerce::unify(rows.iter_mut().map(|row| group::plain(row[position].take(), "VALUES")).try_collect()?)?;
            rows.iter_mut().zip(column).for_each(|(row, value)| row[position] = value);
            fields.push(Field::new(format!("column{}", position + 1), ty));
        }
        Ok(Plan { node: Node::Values { rows }, fields, origin: self.origin.clone() })
    }

    fn cte(&mut self, cte: &ast::Cte, may_recurse: bool, outer: &Scope) -> Result<()> {
        let name = parse::name(&cte.alias.name).folded();
        let plan = match &*cte.query.body {
            SetExpr::SetOperation { left, op: ast::SetOperator::Union, set_quantifier, right }
                if may_recurse && parse::mentions(&**right, &name) =>
            {
                let is_plain_union =
                    cte.query.with.is_none() && cte.query.order_by.is_none() && cte.query.limit_clause.is_none();
                refuse(&[(!is_plain_union, "WITH, ORDER BY or LIMIT in a recursive query")])?;
                let anchor = named(coerce::settle(self.body(left, outer)?), &cte.alias)?;
                let recursive = self.recursive(&name, anchor, right, keeps_duplicates(set_quantifier)?, outer);
                self.at(&**right, recursive)?
            }
            _ => named(coerce::settle(self.query(&cte.query, outer)?), &cte.alias)?,
        };
        let count = |wanted: fn(&Node) -> bool| plan.operators().iter().filter(|plan| wanted(&plan.node)).count();
        let reads_outside =
            count(|node| matches!(node, Node::WorkTable { .. })) > count(|node| matches!(node, Node::Recursive { .. }));
        let relation = if reads_outside || !plan.outer_columns().is_empty() {
            Relation::Copied(plan)
        } else {
            Relation::Shared(plan.share(&name))
        };
        self.relations.push((name, relation));
        Ok(())
    }

    /// Binds a recursive CTE. If later rounds need a wider type than the first rows have, it is bound again with that.
    fn recursive(&mut self, name: &str, anchor: Plan, next: &SetExpr, all: bool, outer: &Scope) -> Result<Plan> {
        let id = ColumnId::fresh();
        let mut fields =
            anchor.fields.iter().map(|field| Field::new(&field.column.name, field.column.ty.clone())).collect_vec();
        loop {
            let previous = Plan { node: Node::WorkTable { id }, fields: fields.clone(), origin: self.origin.clone() };
            self.relations.push((name.into(), Relation::Copied(previous)));
            let round = self.body(next, outer);
            self.relations.pop();
            let round = round?;
            if round.fields.len() != fields.len() {
                return Err(Error::project(format!(
                    "the two queries give {} and {} columns",
                    fields.len(),
                    round.fields.len()
                )));
            }
            if round.operators().iter().filter(|plan| plan.node == Node::WorkTable { id }).count() > 1 {
                return Err(Error::project(format!("`{name}` may read itself only once")));
            }
            let types: Vec<Type> = fields
                .iter()
                .zip(outputs(&round))
                .map(|(field, output)| coerce::common_type([&field.expr(), &output]))
                .try_collect()?;
            if fields.iter().map(|field| &field.column.ty).eq(&types) {
                let anchor = Box::new(conform(anchor, &fields)?);
                let next = Box::new(conform(round, &fields)?);
                let node = Node::Recursive { id, name: name.into(), all, anchor, next };
                return Ok(Plan {
                    node,
                    fields: fields.iter().map(Field::renewed).collect(),
                    origin: self.origin.clone(),
                });
            }
            fields.iter_mut().zip(types).for_each(|(field, ty)| field.column.ty = ty);
        }
    }
}

fn keeps_duplicates(quantifier: &SetQuantifier) -> Result<bool> {
    match quantifier {
        SetQuantifier::All => Ok(true),
        SetQuantifier::Distinct | SetQuantifier::None => Ok(false),
        other => Err(unsupported(other)),
    }
}

fn named(plan: Plan, alias: &ast::TableAlias) -> Result<Plan> {
    let mut fields = plan.fields.clone();
    from::rename(&mut fields.iter_mut().map(|field| &mut field.column).collect_vec(), alias)?;
    Ok(plan.select(&fields))
}

/// Returns the plan's columns. A quoted constant or NULL is returned itself, since it can still take any type.
fn outputs(plan: &Plan) -> Vec<Expr> {
    let constant = |position: usize| match &plan.node {
        Node::Project { exprs, .. } if exprs[position].ty == Type::Unknown => Some(exprs[position].clone()),
        _ => None,
    };
    plan.fields.iter().enumerate().map(|(position, field)| constant(position).unwrap_or_else(|| field.expr())).collect()
}

/// Casts a branch of a set operation to the whole's types.
fn conform(mut plan: Plan, fields: &[Field]) -> Result<Plan> {
    let cast = |expr: Expr, field: &Field| coerce::implicit(expr, &field.column.ty);
    if plan.fields.iter().zip(fields).all(|(own, field)| cast(own.expr(), field).is_ok_and(|cast| cast == own.expr())) {
        return Ok(plan);
    }
    if !matches!(plan.node, Node::Project { .. }) {
        let renewed = plan.fields.iter().map(Field::renewed).collect_vec();
        plan = plan.known_as(&renewed);
    }
    if let Node::Project { exprs, .. } = &mut plan.node {
        for ((expr, own), field) in exprs.iter_mut().zip(&mut plan.fields).zip(fields) {
            *expr = cast(expr.take(), field)?;
            *own = Field::new(&own.column.name, expr.ty.clone());
        }
    }
    Ok(plan)
}
