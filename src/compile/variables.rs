//! The values of a project's variables in one run.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use crate::error::{Error, Fault, Result};
use crate::plan::Expr;
use crate::plan::bind::number;
use crate::plan::catalog::Name;
use crate::project::{Project, Variable, each};
use crate::value::{Column, Type, cast, decimal, fit, text};

#[derive(Default)]
pub struct Variables {
    /// The values that `--var` has given, as text.
    given: HashMap<String, String>,
    /// Set where plans are published: no query variable is evaluated then, and no saved position is shown.
    pub withholds_values: bool,
    evaluated: Mutex<HashMap<String, Expr>>,
}

/// Reads text from the command line as a value of its variable's type.
fn typed(name: &str, text: &str, ty: &Type) -> Result<Expr> {
    let written = Expr::literal(text.to_owned(), Type::Unknown);
    let value = match ty {
        _ if ty.is_text() => return Ok(written),
        Type::SmallInt | Type::Int => {
            cast::cast(&text.into(), &Type::TEXT, &Type::BigInt).and_then(|_| number(text.trim()))
        }
        Type::Decimal { .. } => decimal::parse(text).map(|digits| {
            let scale = Some(decimal::split(&digits).2.len() as u16);
            Expr::literal(digits, Type::Decimal { precision: None, scale })
        }),
        _ => fit::convert(&text.into(), &Type::TEXT, &Column::new(name, ty.clone()))
            .map(|value| Expr::literal(value, ty.clone())),
    };
    let hint = "a variable has the type of its default";
    value.map_err(|_| Error::project(format!("--var {name}: {}", text::invalid(text, ty))).hint(hint))
}

impl Variables {
    pub fn new(project: &Project, assignments: &[String]) -> Result<Variables> {
        let given = each(assignments, |assignment| {
            let (typed_name, text) =
                assignment.split_once('=').ok_or_else(|| Error::project("--var takes NAME=VALUE"))?;
            let (name, variable) = Variables::declared(project, typed_name).map_err(|error| error.context("--var"))?;
            if let Variable::Constant(default) = variable {
                typed(name, text, &default.ty)?;
            }
            Ok((name.clone(), text.to_owned()))
        });
        let given = given.map_err(|error| error.blame(Fault::Project))?;
        Ok(Variables { given: given.into_iter().collect(), ..Variables::default() })
    }

    /// Returns the same overrides, with no query evaluated yet.
    pub fn unevaluated(&self) -> Variables {
        Variables { given: self.given.clone(), ..Variables::default() }
    }

    pub fn is_declared(project: &Project, name: &str) -> bool {
        project.variables.keys().any(|declared| Name::loose(name).matches(declared))
    }

    pub fn declared<'p>(project: &'p Project, name: &str) -> Result<(&'p String, &'p Variable)> {
        let found = Name::loose(name).pick(&project.variables, |(name, _)| name).pop();
        let unknown = || {
            Error::project(format!("unknown variable `{name}`"))
                .suggest(name, project.variables.keys())
                .hint("declare it under `variables:` in downflow.yaml")
        };
        let (name, variable) = found.ok_or_else(unknown)?;
        Ok((name, variable.as_ref().map_err(Clone::clone)?))
    }

    /// Returns the value given on the command line, if there is one.
    pub fn given(&self, name: &str, ty: &Type) -> Option<Result<Expr>> {
        self.given.get(name).map(|text| typed(name, text, ty))
    }

    /// Returns a query variable's value. It is evaluated once, and stays the same for the rest of the run.
    pub fn once(&self, name: &str, evaluate: impl FnOnce() -> Result<Expr>) -> Result<Expr> {
        let known = || self.evaluated.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(value) = known().get(name) {
            return Ok(value.clone());
        }
        evaluate().map(|value| known().entry(name.into()).or_insert(value).clone())
    }
}
