//! Validation: rules part the rows into those that pass and those that fail.

use itertools::Itertools;

use super::{ColumnName, Demand, INPUT, RowLimit, StepCheck, carried, named, scope_of};
use crate::error::Result;
use crate::plan::bind::{Binder, coerce};
use crate::plan::parse::SqlText;
use crate::plan::{Aggregate, Expr, Field, Plan};
use crate::value::Type;

const REASONS: &str = "_failed_rules";
const SEPARATOR: &str = ", ";

/// Where a row that breaks a rule goes.
#[derive(Clone, Copy, PartialEq)]
pub enum SendTo {
    Pass,
    Fail,
    Both,
}

/// Which of a validation's two steps this is.
#[derive(Clone, Copy)]
pub enum Outlet {
    Passed,
    Failed,
}

#[derive(Clone)]
pub struct Rule {
    pub name: String,
    pub check: SqlText,
    pub send_to: SendTo,
    /// New values for a row that breaks the rule and still passes.
    pub substitutes: Vec<(ColumnName, SqlText)>,
}

#[derive(Clone)]
pub struct Validation {
    pub rules: Vec<Rule>,
    pub max_failures: Option<RowLimit>,
}

impl Binder<'_> {
    pub(super) fn validate(&mut self, validation: &Validation, outlet: Outlet, input: Plan) -> Result<Plan> {
        let scope = scope_of(&[(INPUT, &input)]);
        let mut rules = Vec::new();
        for rule in &validation.rules {
            rules.push((rule, self.row_condition(&rule.check, &scope)?));
        }
        // A rule that is NULL is broken.
        let broken = |holds: &Expr| holds.clone().or_else(Expr::bool(false)).negated();
        let fails =
            Expr::or(rules.iter().filter(|(rule, _)| rule.send_to != SendTo::Pass).map(|(_, holds)| broken(holds)));
        let mut items = carried(&input.fields);
        if let Outlet::Failed = outlet {
            let reasons = rules.iter().map(|(rule, holds)| {
                Expr::case([(holds.clone(), Expr::text(""))], Expr::text(format!("{SEPARATOR}{}", rule.name)))
            });
            let start = Expr::literal(SEPARATOR.len() as i64 + 1, Type::Int);
            items.push(named(REASONS, self.call("substr", vec![Expr::concat(reasons), start])?));
            return Ok(input.filter([fails]).project(items));
        }
        // The first broken rule's substitute wins, so it is wrapped around the others.
        for (rule, holds) in rules.iter().rev() {
            for (column, value) in &rule.substitutes {
                let replaced = column.find(&scope)?.expr.clone();
                let value = self.row_value(value, &scope)?;
                for position in input.fields.iter().positions(|field| field.expr() == replaced) {
                    let (field, kept) = &items[position];
                    let (mut values, ty) =
                        coerce::unify(vec![kept.clone(), value.clone()]).map_err(|error| error.at(&column.span))?;
                    let chosen = Expr::case([(holds.clone(), values.remove(0))], values.remove(0));
                    items[position] = named(&field.column.name, Expr { ty, ..chosen });
                }
            }
        }
        if let Some(limit) = validation.max_failures {
            let failed = Expr::aggregate(Aggregate::Count, vec![Expr::bigint(1).only_if(fails)], Type::BigInt);
            let counts = [("failed", failed), ("checked", Expr::count_rows())];
            let counts = counts.map(|(name, count)| (Field::new(name, Type::BigInt), count));
            let plan = input.clone().aggregate(vec![], counts.into());
            self.checks.push(StepCheck { plan, demand: Demand::FewFailures(limit) });
        }
        let required = rules.into_iter().filter(|(rule, _)| rule.send_to == SendTo::Fail).map(|(_, holds)| holds);
        Ok(input.filter(required).project(items))
    }
}
