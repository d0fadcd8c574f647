//! The values of a project's variables in one run.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use crate::error::{Error, Fault, Result};
use crate::plan::bind::number;
use crate::plan::catalog::Name;
use crate::plan::{Expr, Op};
use crate::project::{Project, Variable, each};
use crate::secret;
use crate::state::{Run, RunDetails};
use crate::value::{Column, Type, Value, cast, decimal, fit, text, time};

/// Every project has this variable, unless it declares its own.
pub const RUN_ID: &str = "run_id";
/// A run's id has the 16 digits of its time in microseconds.
const RUN_ID_LENGTH: u32 = 20;

pub struct Variables {
    /// The values that `--var` has given, as text.
    given: HashMap<String, String>,
    /// Set where plans are published: no query variable is evaluated then, and no saved position is shown.
    pub withholds_values: bool,
    /// Set where plans are shown, and not run.
    has_stand_ins: bool,
    /// The time at which the run started, in microseconds.
    started: i64,
    evaluated: Mutex<HashMap<String, Expr>>,
}

impl Default for Variables {
    fn default() -> Self {
        Variables {
            given: HashMap::new(),
            withholds_values: false,
            has_stand_ins: false,
            started: chrono::Utc::now().timestamp_micros(),
            evaluated: Mutex::default(),
        }
    }
}

/// Returns a value that can stand wherever the secret does, and tells nothing of it.
fn stand_in(secret: &Expr) -> Result<Expr> {
    let text = secret.constant().map(|value| text::format(value, &secret.ty)).transpose()?.unwrap_or_default();
    let shown = match secret.ty {
        Type::Bool => "false",
        _ if text.parse::<f64>().is_ok() => "1",
        _ if time::parse(&text).is_some() => "1970-01-01",
        _ => secret::STAND_IN,
    };
    typed("", shown, &secret.ty)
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
            if let Variable::Secret(_) = variable {
                secret::register(text);
            }
            if let Variable::Constant(default) | Variable::Secret(default) = variable {
                typed(name, text, &default.ty)?;
            }
            Ok((name.clone(), text.to_owned()))
        });
        let given = given.map_err(|error| error.blame(Fault::Project))?;
        Ok(Variables { given: given.into_iter().collect(), ..Variables::default() })
    }

    /// Returns the same overrides, with no query evaluated yet.
    pub fn unevaluated(&self) -> Variables {
        Variables { given: self.given.clone(), started: self.started, ..Variables::default() }
    }

    /// Like `unevaluated`, for plans that are shown: each secret has a stand-in.
    pub fn with_stand_ins(&self) -> Variables {
        Variables { has_stand_ins: true, ..self.unevaluated() }
    }

    /// Starts the record of a flow's run with these variables.
    pub fn start_run(&self, project: &Project, flow: &str) -> Run {
        let shown = |(name, text): (&String, &String)| match project.variables.get(name) {
            Some(Ok(Variable::Secret(_))) => (name.clone(), secret::STAND_IN.to_owned()),
            _ => (name.clone(), secret::hidden(text.clone())),
        };
        let details = RunDetails {
            invocation: Some(self.started),
            variables: self.given.iter().map(shown).collect(),
            commit: project.commit().map(Into::into),
            ..RunDetails::default()
        };
        Run::start(flow, details)
    }

    /// The id is made of the clock, so that deltas know that it differs in each run.
    pub fn run_id(&self) -> Expr {
        Expr::new(Op::Now(self.started), vec![], Type::BigInt).cast(Type::Text(Some(RUN_ID_LENGTH)))
    }

    pub fn secret(&self, name: &str, default: &Expr) -> Result<Expr> {
        let value = self.given(name, &default.ty).unwrap_or_else(|| Ok(default.clone()))?;
        let is_null = value.constant().is_some_and(Value::is_null);
        if (self.has_stand_ins || self.withholds_values) && !is_null { stand_in(&value) } else { Ok(value) }
    }

    /// Lists the names that a `$` can stand before.
    pub fn names(project: &Project) -> Vec<&str> {
        project.variables.keys().map(String::as_str).chain([RUN_ID]).collect()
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
