//! Binds downflow's own formulas, which are SQL over the arguments `a`, `b`, `c` and so on.

use std::sync::Arc;

use indexmap::IndexMap;

use super::{Binder, FunctionDefinition, NameResolver};
use crate::error::{Error, Result};
use crate::plan::Expr;
use crate::plan::catalog::{Path, Routine, Table};
use crate::plan::parse::SqlText;
use crate::value::Type;

/// A project without datastores, variables or functions.
#[derive(Default)]
pub struct EmptyProject(IndexMap<String, Result<FunctionDefinition>>);

impl NameResolver for EmptyProject {
    fn datastores(&self) -> Vec<String> {
        vec![]
    }

    fn table(&self, _: &Path) -> Result<Arc<Table>> {
        Err(Error::project("there are no tables"))
    }

    fn routine(&self, _: &Path, _: &[Type]) -> Result<Option<Routine>> {
        Ok(None)
    }

    fn native(&self, _: &str, _: &str) -> Result<Arc<Table>> {
        Err(Error::project("there are no datastores"))
    }

    fn variable(&self, _: &str) -> Result<Expr> {
        Err(Error::project("there are no variables"))
    }

    fn functions(&self) -> &IndexMap<String, Result<FunctionDefinition>> {
        &self.0
    }
}

/// Binds a formula outside any flow.
pub fn formula(sql: String, args: Vec<Expr>) -> Result<Expr> {
    let project = EmptyProject::default();
    let mut binder = Binder::new(&project, None, 0);
    let bound = binder.formula(sql, args);
    Error::all(binder.mistakes).and(bound)
}

impl Binder<'_> {
    pub(super) fn formula(&mut self, sql: String, args: Vec<Expr>) -> Result<Expr> {
        let was_in_formula = std::mem::replace(&mut self.is_in_formula, true);
        let body = self.inline(SqlText { text: sql, span: None }, ["a", "b", "c", "d", "e", "f"].into_iter().zip(args));
        self.is_in_formula = was_in_formula;
        body
    }
}
