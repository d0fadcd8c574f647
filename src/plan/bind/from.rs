//! FROM: tables, steps, subqueries and joins.

use std::sync::Arc;

use itertools::Itertools;
use sqlparser::ast::{self, JoinConstraint, JoinOperator, TableFactor};

use super::scope::{Scope, Visible};
use super::{Binder, Relation, coerce, group, nesting, refuse, unsupported};
use crate::error::{Error, Result};
use crate::plan::catalog::{Name, Table};
use crate::plan::naming::LARGEST_EXPRESSION;
use crate::plan::{Comparison, Expr, Field, JoinKind, Node, Op, Plan, parse};
use crate::value::Column;

pub struct FromItem {
    pub plan: Plan,
    pub columns: Vec<Visible>,
}

/// Gives the first columns the names in an alias's list.
pub fn rename(columns: &mut [&mut Column], alias: &ast::TableAlias) -> Result<()> {
    if alias.columns.len() > columns.len() {
        return Err(Error::project(format!(
            "`{}` names {} columns, but has {}",
            alias.name,
            alias.columns.len(),
            columns.len()
        )));
    }
    columns.iter_mut().zip(&alias.columns).for_each(|(column, given)| column.name = parse::name(&given.name).folded());
    Ok(())
}

impl Binder<'_> {
    pub(super) fn from(&mut self, from: &[ast::TableWithJoins], outer: &Scope) -> Result<FromItem> {
        let Some((first, rest)) = from.split_first() else {
            return Ok(FromItem { plan: Plan::one_row(self.origin.clone()), columns: vec![] });
        };
        rest.iter().try_fold(self.joined(first, &[], outer)?, |left, next| {
            let right = self.joined(next, &left.columns, outer)?;
            self.join(left, right, &JoinOperator::CrossJoin(JoinConstraint::None), outer)
        })
    }

    /// `earlier` is what a LATERAL subquery may read besides the joins before it.
    fn joined(&mut self, tables: &ast::TableWithJoins, earlier: &[Visible], outer: &Scope) -> Result<FromItem> {
        tables.joins.iter().try_fold(self.factor(&tables.relation, earlier, outer)?, |left, join| {
            let right = self.factor(&join.relation, &[earlier, &left.columns].concat(), outer)?;
            let joined = self.join(left, right, &join.join_operator, outer);
            self.at(join, joined)
        })
    }

    fn factor(&mut self, factor: &TableFactor, earlier: &[Visible], outer: &Scope) -> Result<FromItem> {
        let bound = self.deeper(|binder| binder.any_factor(factor, earlier, outer));
        self.at(factor, bound)
    }

    fn any_factor(&mut self, factor: &TableFactor, earlier: &[Visible], outer: &Scope) -> Result<FromItem> {
        let (mut plan, own_name, alias) = match factor {
            TableFactor::Table {
                name,
                alias,
                args: Some(ast::TableFunctionArgs { args, .. }),
                with_ordinality: false,
                ..
            }
            | TableFactor::Function { name, alias, args, with_ordinality: false, .. }
                if name.to_string().eq_ignore_ascii_case("generate_series") =>
            {
                let name = alias.as_ref().map_or("generate_series".into(), |alias| parse::name(&alias.name).folded());
                (self.series(&name, args, &Scope::within(outer, earlier.to_vec()))?, Some(name), alias)
            }
            TableFactor::Table { name, alias, args, with_hints, version, partitions, sample, .. } => {
                let is_plain = with_hints.is_empty() && version.is_none() && partitions.is_empty();
                refuse(&[
                    (args.is_some(), "functions in FROM, other than generate_series"),
                    (sample.is_some(), "TABLESAMPLE"),
                    (!is_plain, "table hints"),
                ])?;
                let parts = parse::names(name);
                let plan = self.relation(&parse::names(name));
                (self.at(name, plan)?, parts.last().map(Name::folded), alias)
            }
            TableFactor::Derived { lateral, subquery, alias, sample: None } => {
                let beside = Scope::within(outer, if *lateral { earlier.to_vec() } else { vec![] });
                (coerce::settle(self.query(subquery, &beside)?), None, alias)
            }
            TableFactor::NestedJoin { table_with_joins, alias: None } => {
                return self.joined(table_with_joins, earlier, outer);
            }
            other => return Err(unsupported(format!("`{other}` in FROM"))),
        };
        let name = alias.as_ref().map(|alias| parse::name(&alias.name).folded()).or(own_name);
        if let (Node::Scan { alias: shown, .. }, Some(_), Some(name)) = (&mut plan.node, alias, &name) {
            shown.clone_from(name);
        }
        let mut columns = plan.fields.iter().map(|field| Visible::of(name.as_deref(), field)).collect_vec();
        if let Some(alias) = alias {
            rename(&mut columns.iter_mut().map(|visible| &mut visible.column).collect_vec(), alias)?;
        }
        Ok(FromItem { plan, columns })
    }

    pub(super) fn scan(&mut self, table: Arc<Table>, alias: &str) -> Plan {
        self.reads_files |= table.name.schema.is_none() && !table.is_query();
        let mut plan = Plan::scan(table, self.origin.clone());
        if let Node::Scan { alias: shown, .. } = &mut plan.node {
            *shown = alias.into();
        }
        self.loose_integers.extend(
            plan.fields.iter().filter(|field| field.column.is(|native| native.loose_integer)).map(|field| field.id),
        );
        plan
    }

    /// Carries the marks of loose integers over to `copy`, which has the columns of `original` under other ids.
    pub(super) fn inherit(&mut self, copy: &[Field], original: &[Field]) {
        for (copy, original) in copy.iter().zip(original) {
            if self.loose_integers.contains(&original.id) {
                self.loose_integers.insert(copy.id);
            }
        }
    }

    pub(super) fn relation(&mut self, parts: &[Name]) -> Result<Plan> {
        if let [name] = parts {
            let (plan, original) = match self.relations.iter().rev().find(|(known, _)| name.matches(known)) {
                Some((_, Relation::Shared(step))) => (Plan::read(step), step.plan.fields.clone()),
                Some((_, Relation::Copied(plan))) if plan.size() > LARGEST_EXPRESSION => {
                    return Err(nesting::too_large());
                }
                Some((_, Relation::Copied(plan))) => (plan.renumbered(), plan.fields.clone()),
                Some((_, Relation::Broken(error))) => return Err(error.clone()),
                None if self.default_datastore.is_some() => return self.table(parts),
                None => {
                    let error = Error::project(format!("no earlier step is named `{name}`"));
                    let error = error.suggest(&name.text, self.relations.iter().map(|(known, _)| known));
                    return Err(error.hint("a table is written DATASTORE.TABLE, unless the flow has a `datastore:`"));
                }
            };
            self.inherit(&plan.fields, &original);
            return Ok(plan);
        }
        self.table(parts)
    }

    fn table(&mut self, parts: &[Name]) -> Result<Plan> {
        let table = self.catalog.table(&self.path(parts)?)?;
        let alias = table.name.name.clone();
        Ok(self.scan(table, &alias))
    }

    fn join(&mut self, left: FromItem, right: FromItem, operator: &JoinOperator, outer: &Scope) -> Result<FromItem> {
        use JoinOperator::*;
        let (kind, constraint) = match operator {
            Join(constraint) | Inner(constraint) | CrossJoin(constraint) => (JoinKind::Inner, constraint),
            Left(constraint) | LeftOuter(constraint) | Right(constraint) | RightOuter(constraint) => {
                (JoinKind::Left, constraint)
            }
            FullOuter(constraint) => (JoinKind::Full, constraint),
            _ => return Err(unsupported("this kind of join")),
        };
        let swapped = matches!(operator, Right(_) | RightOuter(_));
        if (swapped || kind == JoinKind::Full) && !right.plan.outer_columns().is_disjoint(&left.plan.ids()) {
            return Err(Error::project("LATERAL cannot follow a right or full join"));
        }
        let mut sides = [left.columns, right.columns].map(|columns| Scope { columns, ..Scope::default() });
        let shared = match constraint {
            JoinConstraint::Using(columns) => columns.iter().flat_map(parse::names).collect(),
            JoinConstraint::Natural => {
                let names = sides[0].of_table(None).into_iter().map(|visible| Name::loose(&visible.column.name));
                names.filter(|name| !matches!(sides[1].own(None, name), Ok(None))).collect()
            }
            JoinConstraint::None if !matches!(operator, CrossJoin(_)) => {
                return Err(Error::project("this join needs ON or USING"));
            }
            _ => vec![],
        };
        let mut conditions = Vec::new();
        let mut merged = Vec::new();
        for name in shared {
            let [left, right] = sides.each_mut().map(|side| -> Result<Visible> {
                let found = side.find(std::slice::from_ref(&name))?.clone();
                side.columns
                    .iter_mut()
                    .filter(|visible| visible.expr == found.expr)
                    .for_each(|visible| visible.merged = true);
                Ok(found)
            });
            let left = left?;
            let right = right?;
            conditions.push(coerce::compare(left.expr.clone(), Comparison::Equal, right.expr.clone())?);
            merged.push(merge(left, right, kind, swapped)?);
        }
        let [before, after] = sides.map(|side| side.columns);
        let scope = Scope::within(outer, [merged, before, after].concat());
        if let JoinConstraint::On(condition) = constraint {
            conditions.push(group::plain(self.condition(condition, &scope)?, "ON")?);
        }
        let (kept, other) = if swapped { (right.plan, left.plan) } else { (left.plan, right.plan) };
        Ok(FromItem { plan: kept.join(kind, other, Expr::and(conditions)).from(&self.origin), columns: scope.columns })
    }
}

/// The one column that USING makes of two.
fn merge(left: Visible, right: Visible, kind: JoinKind, swapped: bool) -> Result<Visible> {
    if kind == JoinKind::Full {
        let (args, ty) = coerce::unify(vec![left.expr, right.expr])?;
        return Ok(Visible {
            table: None,
            column: Column::new(left.column.name, ty.clone()),
            expr: Expr::new(Op::Coalesce, args, ty),
            merged: false,
        });
    }
    let name = left.column.name.clone();
    let kept = if swapped { right } else { left };
    Ok(Visible { table: None, column: kept.column.renamed(name), ..kept })
}
