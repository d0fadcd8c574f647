//! Transforms of a step's rows. Each becomes operators that a query could have, and is pushed down and traced as those.

mod hierarchy;
mod lookup;
mod pivot;
mod validate;

use std::sync::Arc;

use itertools::Itertools;

pub use hierarchy::{Hierarchy, HierarchyShape};
pub use lookup::{LookedUp, Lookup};
pub use pivot::{Pivot, Unpivot};
pub use validate::{Outlet, Rule, SendTo, Validation};

use super::scope::{Scope, Visible};
use super::{Binder, coerce, group};
use crate::error::{Error, Result, Span};
use crate::plan::catalog::Name;
use crate::plan::parse::SqlText;
use crate::plan::{Expr, Field, Plan, StepRole};

/// The alias of a transform's input.
const INPUT: &str = "input";

#[derive(Clone)]
pub enum Transform {
    Validate(Validation, Outlet),
    Lookup(Lookup),
    Pivot(Pivot),
    Unpivot(Unpivot),
    Hierarchy(Hierarchy),
}

#[derive(Clone, Copy, Debug)]
pub enum RowLimit {
    Rows(u64),
    Percent(f64),
}

impl RowLimit {
    pub fn is_exceeded(self, rows: u64, all_rows: impl FnOnce() -> Result<u64>) -> Result<bool> {
        Ok(match self {
            RowLimit::Rows(most) => rows > most,
            RowLimit::Percent(share) => rows as f64 * 100.0 > all_rows()? as f64 * share,
        })
    }
}

/// What a step asks of its rows before anything is loaded.
#[derive(Clone)]
pub enum Demand {
    /// Few enough rows may fail validation. The check's plan counts the failed rows, and all rows.
    FewFailures(RowLimit),
    /// A hierarchy may be this deep. The check's plan gives a node that is deeper, if there is one.
    NoDeeperThan(u16),
}

#[derive(Clone)]
pub struct StepCheck {
    pub plan: Plan,
    pub demand: Demand,
}

/// A column's name, and where the project says it.
#[derive(Clone)]
pub struct ColumnName {
    pub name: Name,
    pub span: Span,
}

impl ColumnName {
    fn find<'s>(&self, scope: &'s Scope) -> Result<&'s Visible> {
        scope.find(std::slice::from_ref(&self.name)).map_err(|error| error.at(&self.span))
    }
}

impl Transform {
    pub fn role(&self) -> StepRole {
        match self {
            Transform::Validate(_, Outlet::Passed) => StepRole::Passed,
            Transform::Validate(_, Outlet::Failed) => StepRole::Rejected,
            Transform::Lookup(_) => StepRole::Lookup,
            _ => StepRole::Query,
        }
    }

    /// Returns the SQL that the user wrote in the transform, which may name tables, variables and functions.
    pub fn texts(&self) -> Vec<&SqlText> {
        match self {
            Transform::Validate(validation, _) => {
                let substitutes = validation.rules.iter().flat_map(|rule| &rule.substitutes).map(|(_, value)| value);
                validation.rules.iter().map(|rule| &rule.check).chain(substitutes).collect()
            }
            Transform::Lookup(lookup) => {
                let columns = lookup.columns.iter().flat_map(|column| column.default.iter().chain([&column.value]));
                [&lookup.rows, &lookup.condition].into_iter().chain(&lookup.order).chain(columns).collect()
            }
            Transform::Pivot(pivot) => pivot.values.iter().map(|(_, value)| value).collect(),
            Transform::Unpivot(_) | Transform::Hierarchy(_) => vec![],
        }
    }
}

fn scope_of(sides: &[(&str, &Plan)]) -> Scope<'static> {
    let columns =
        sides.iter().flat_map(|(alias, plan)| plan.fields.iter().map(|field| Visible::of(Some(alias), field)));
    Scope { columns: columns.collect(), ..Scope::default() }
}

fn carried<'f>(fields: impl IntoIterator<Item = &'f Field>) -> Vec<(Field, Expr)> {
    fields.into_iter().map(|field| (field.clone(), field.expr())).collect()
}

fn named(name: &str, value: Expr) -> (Field, Expr) {
    let value = coerce::settled(value);
    (Field::new(name, value.ty.clone()), value)
}

impl Binder<'_> {
    pub(super) fn transform(&mut self, transform: &Transform, input: Plan) -> Result<Plan> {
        let plan = match transform {
            Transform::Validate(validation, outlet) => self.validate(validation, *outlet, input),
            Transform::Lookup(lookup) => self.lookup(lookup, input),
            Transform::Pivot(pivot) => self.pivot(pivot, input),
            Transform::Unpivot(unpivot) => self.unpivot(unpivot, input),
            Transform::Hierarchy(hierarchy) => self.hierarchy(hierarchy, input),
        }?;
        match plan.fields.iter().map(|field| &field.column.name).duplicates().next() {
            Some(name) => Err(Error::project(format!("the step would have two columns named `{name}`"))
                .hint("give one of them another name")),
            None => Ok(plan),
        }
    }

    /// Runs `bind`, and points its mistakes at `sql`.
    fn within<T>(&mut self, sql: &SqlText, bind: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outer = std::mem::replace(&mut self.text, Arc::new(sql.clone()));
        let bound = bind(self);
        self.text = outer;
        bound.map_err(|error| sql.span.iter().fold(error, Error::at))
    }

    fn row_value(&mut self, sql: &SqlText, scope: &Scope) -> Result<Expr> {
        self.within(sql, |binder| group::plain(binder.expr(&sql.expr()?, scope)?, "this place"))
    }

    fn row_condition(&mut self, sql: &SqlText, scope: &Scope) -> Result<Expr> {
        self.within(sql, |binder| group::plain(binder.condition(&sql.expr()?, scope)?, "a condition"))
    }

    /// Binds a condition on the columns of `rows`.
    pub fn condition_on(&mut self, rows: &Plan, sql: &SqlText) -> Result<Expr> {
        self.condition_on_named(INPUT, rows, sql)
    }

    /// Like `condition_on`, for rows that the condition knows under this alias.
    pub fn condition_on_named(&mut self, alias: &str, rows: &Plan, sql: &SqlText) -> Result<Expr> {
        let condition = self.row_condition(sql, &scope_of(&[(alias, rows)]));
        Error::all(std::mem::take(&mut self.mistakes)).and(condition)
    }

    /// Binds a query of downflow's own, which can read `input` under that name.
    fn over_input(&mut self, input: Plan, sql: String) -> Result<Plan> {
        let sql = SqlText { text: sql, span: None };
        self.relations.push((INPUT.into(), super::Relation::Shared(input.share(INPUT))));
        let bound = self.within(&sql, |binder| binder.query(&*sql.query()?, &Scope::default()));
        self.relations.pop();
        bound
    }
}
