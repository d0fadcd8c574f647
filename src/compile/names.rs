//! What the names in a flow's SQL stand for.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use chrono::{Offset, TimeZone};
use indexmap::IndexMap;
use sqlparser::dialect::GenericDialect;
use sqlparser::tokenizer::{Token, Tokenizer};

use super::files::UnreadTables;
use super::variables::RUN_ID;
use super::{Planner, Variables};
use crate::error::{Error, Result};
use crate::place::{self, Executor};
use crate::plan::bind::{Binder, FunctionDefinition, NameResolver};
use crate::plan::catalog::{Name, Path, Routine, Table, TableKind};
use crate::plan::parse::SqlText;
use crate::plan::{Expr, Node, Op, Plan, Subquery, facts, rules};
use crate::project::Variable;
use crate::store::Identity;
use crate::value::{Type, Value, time};

pub struct ProjectNames<'a> {
    planner: &'a Planner<'a>,
    /// The schema that each place's native SQL was described in. One connection can have only one.
    pub native_schemas: RefCell<HashMap<Identity, Option<String>>>,
    evaluating: RefCell<Vec<String>>,
    /// Whether a query variable stays a subquery, and is not run.
    pub keeps_variables: bool,
    pub unread: Option<UnreadTables<'a>>,
    /// Whether the binder keeps each column's expression as it is written.
    pub keeps_expressions: bool,
    /// While tests are bound, these are the flow's own targets as the load will leave them.
    pub siblings: RefCell<Vec<Arc<Table>>>,
}

impl<'a> ProjectNames<'a> {
    pub fn new(planner: &'a Planner<'a>) -> Self {
        let native_schemas = RefCell::default();
        ProjectNames {
            planner,
            native_schemas,
            evaluating: RefCell::default(),
            keeps_variables: false,
            unread: None,
            keeps_expressions: false,
            siblings: RefCell::default(),
        }
    }

    fn query_variable(&self, name: &str, sql: &SqlText) -> Result<Expr> {
        let planner = self.planner;
        let plan = Binder::new(self, None, planner.now).step(name, sql, None, None)?;
        let [field] = &plan.fields[..] else {
            return Err(Error::project(format!("the query of `${name}` must give one column")));
        };
        let ty = field.column.ty.clone();
        if let Some(given) = planner.variables.given(name, &ty) {
            return given;
        }
        if self.keeps_variables {
            return Ok(Expr::new(Op::Subquery(Subquery::Scalar, Box::new(plan)), vec![], ty));
        }
        // A value that is made of the clock must stay known as such, or it would make every row count as changed.
        if let Some(expr) = clock_expression(&plan) {
            return Ok(expr);
        }
        let hides = |table: &&Arc<Table>| table.kind == TableKind::Planned || planner.variables.withholds_values;
        if plan.tables().iter().any(hides) {
            return Ok(Expr::null(ty));
        }
        let placement = place::for_reading(plan.limit(2), planner.datastores, true)?;
        let executor = Executor::without_progress(planner.datastores, planner.options.memory_limit);
        let values = executor.prepare(&placement).and_then(|()| executor.collect(&placement.root));
        match &values.map_err(|error| error.context(format!("variable `{name}`")))?.concat()[..] {
            [] => Ok(Expr::literal(Value::Null, ty)),
            [only] => Ok(Expr::literal(only.clone(), ty)),
            _ => Err(Error::run(format!("the query of `${name}` gives more than one row"))),
        }
    }
}

/// Returns the query's one expression, if the query has no FROM and reads the clock.
fn clock_expression(query: &Plan) -> Option<Expr> {
    let query = rules::simplify(query.clone());
    let [(maker, position)] = facts::makers(&query, 0)[..] else { return None };
    let expr = *maker.exprs().get(position)?;
    let has_no_from = query
        .operators()
        .iter()
        .all(|plan| matches!(&plan.node, Node::Project { .. }) || plan.fields.is_empty() && plan.inputs().is_empty());
    (has_no_from && expr.columns().is_empty() && facts::is_load_time(&query, 0)).then(|| expr.clone())
}

/// Cuts off the final semicolons, since native SQL becomes a subquery, which cannot end in one.
fn without_semicolon(sql: &str) -> &str {
    let is_last = |at: &usize| {
        let tokens = |text| Tokenizer::new(&GenericDialect, text).tokenize();
        tokens(&sql[..*at]).is_ok_and(|_| {
            tokens(&sql[*at..])
                .is_ok_and(|rest| rest.iter().all(|token| matches!(token, Token::SemiColon | Token::Whitespace(_))))
        })
    };
    let first_of_final = sql.rmatch_indices(';').map(|(at, _)| at).take(10).filter(is_last).last();
    first_of_final.map_or(sql.trim_end().trim_end_matches(';'), |at| sql[..at].trim_end())
}

impl NameResolver for ProjectNames<'_> {
    fn datastores(&self) -> Vec<String> {
        self.planner.datastores.project.datastores.keys().cloned().collect()
    }

    fn table(&self, path: &Path) -> Result<Arc<Table>> {
        let datastores = self.planner.datastores;
        let is_it = |sibling: &&Arc<Table>| {
            let place = datastores.table_identity(&datastores.as_loaded_here(path)).ok();
            place.is_some() && place == datastores.identity_of(&sibling.datastore, sibling.name.clone()).ok()
        };
        if let Some(sibling) = self.siblings.borrow().iter().find(is_it) {
            return Ok(sibling.clone());
        }
        // A variable's query reads all of a table's files.
        let unread = self.unread.as_ref().filter(|_| self.evaluating.borrow().is_empty());
        unread.map_or(Ok(None), |unread| unread.describe(path))?.map_or_else(|| self.planner.table(path), Ok)
    }

    fn routine(&self, path: &Path, args: &[Type]) -> Result<Option<Routine>> {
        let datastores = self.planner.datastores;
        let opened = self.planner.datastores.get(&path.datastore)?;
        let Some(database) = opened.store.database() else { return Ok(None) };
        let named = if path.schema.is_some() || opened.schema.is_some() { datastores.schemas(path)? } else { vec![] };
        for schema in named.iter().map(|schema| Some(schema.as_str())).chain(path.schema.is_none().then_some(None)) {
            if let Some(routine) = database.routine(schema, &path.name, args)? {
                return Ok(Some(Routine { datastore: path.datastore.clone(), ..routine }));
            }
        }
        Ok(None)
    }

    fn native(&self, datastore: &str, sql: &str) -> Result<Arc<Table>> {
        let opened = self.planner.datastores.get(datastore)?;
        let sql = self.planner.with_values(datastore, &SqlText { text: without_semicolon(sql).into(), span: None })?;
        let mut schemas = self.native_schemas.borrow_mut();
        if *schemas.entry(opened.place.clone()).or_insert(opened.schema.clone()) != opened.schema {
            let message = "the `native:` steps of one flow and one database must have the same default schema";
            return Err(Error::project(message).hint("use one datastore for them, and write the other schema out"));
        }
        opened.database()?.use_schema(opened.schema.as_deref())?;
        let columns = opened.database()?.describe_query(&sql)?;
        let kind = TableKind::Native(sql);
        Ok(Arc::new(Table { datastore: datastore.into(), kind, columns, ..Table::default() }))
    }

    fn variable(&self, name: &str) -> Result<Expr> {
        let variables = self.planner.variables;
        let project = self.planner.datastores.project;
        if Name::loose(name).matches(RUN_ID) && !Variables::is_declared(project, name) {
            return Ok(variables.run_id());
        }
        match Variables::declared(project, name)? {
            (name, Variable::Secret(default)) => variables.secret(name, default),
            (name, Variable::Constant(default)) => {
                variables.given(name, &default.ty).unwrap_or_else(|| Ok(default.clone()))
            }
            (name, _) if self.evaluating.borrow().contains(name) => {
                Err(Error::project(format!("the query of `${name}` needs its own value")))
            }
            (name, Variable::Query(sql)) => {
                let evaluate = || {
                    self.evaluating.borrow_mut().push(name.clone());
                    let value = self.query_variable(name, sql);
                    self.evaluating.borrow_mut().pop();
                    value.map_err(|error| sql.span.iter().fold(error, Error::at))
                };
                if self.keeps_variables { evaluate() } else { variables.once(name, evaluate) }
            }
        }
    }

    fn utc_offset(&self, time: i64) -> i64 {
        let zone = self.planner.datastores.project.time_zone;
        let offset = zone.zip(time::datetime(time).ok()).map(|(zone, at)| zone.offset_from_utc_datetime(&at).fix());
        offset.map_or(0, |offset| i64::from(offset.local_minus_utc()) * time::SECOND)
    }

    fn functions(&self) -> &IndexMap<String, Result<FunctionDefinition>> {
        &self.planner.datastores.project.functions
    }
}
