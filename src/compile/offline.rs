//! The mistakes in a flow's SQL that show without any database: its syntax, and the names that are not of tables or
//! columns.

use itertools::Itertools;
use sqlparser::dialect::GenericDialect;
use sqlparser::tokenizer::{Token, Tokenizer};

use super::data_tests::THIS;
use super::names::ProjectNames;
use super::variables::RUN_ID;
use super::{Planner, Variables, reads};
use crate::error::{Cause, Error, Result};
use crate::plan::bind::{SOURCE, function_names, path_of};
use crate::plan::catalog::Name;
use crate::plan::parse::SqlText;
use crate::project::{DataTest, Flow, Project};

/// Checks the name of a step or a table, in a place from which the first `steps` of the flow can be read.
fn check_relation(project: &Project, flow: &Flow, parts: &[Name], steps: usize) -> Result<()> {
    let steps = flow.steps.iter().take(steps).map(|step| step.name.as_str());
    match parts {
        [only] if steps.clone().chain([SOURCE, THIS, "generate_series"]).any(|step| only.matches(step)) => Ok(()),
        [only] if flow.datastore.is_none() => Err(Error::project(format!("no earlier step is named `{only}`"))
            .suggest(&only.text, steps)
            .hint("a table is written DATASTORE.TABLE, unless the flow has a `datastore:`")),
        _ => path_of(parts, &project.datastores.keys().cloned().collect_vec(), flow.datastore.as_deref()).map(drop),
    }
}

/// In a flow with a `datastore:`, a name that downflow does not know may be that database's own function.
fn check_function(project: &Project, flow: &Flow, parts: &[Name]) -> Result<()> {
    let known = || function_names().chain(project.functions.keys().map(String::as_str));
    match parts {
        [only] if flow.datastore.is_some() || flow.written_for.is_some() || known().any(|name| only.matches(name)) => {
            Ok(())
        }
        [only] => Err(Error::project(format!("unknown function `{only}`")).suggest(&only.text, known())),
        _ => check_relation(project, flow, parts, 0),
    }
}

fn mistakes_in(project: &Project, flow: &Flow, sql: &SqlText, steps: usize) -> Vec<Error> {
    let tokens = Tokenizer::new(&GenericDialect, &sql.text).tokenize_with_location().unwrap_or_default();
    let variables = tokens.iter().filter_map(|token| {
        let Token::Placeholder(written) = &token.token else { return None };
        let name = written.strip_prefix('$').filter(|name| !Name::loose(*name).matches(RUN_ID))?;
        Variables::declared(project, name).err().map(|error| sql.blame(error, token.span))
    });
    let tables = sql.table_names().into_iter().map(|parts| check_relation(project, flow, &parts, steps));
    let functions = sql.function_names().into_iter().map(|parts| check_function(project, flow, &parts));
    let names = tables.chain(functions).filter_map(Result::err);
    variables.chain(names.map(|error| sql.span.iter().fold(error, Error::at))).collect()
}

impl<'a> Planner<'a> {
    /// The project must be disconnected. The binder gets as far as each step's first table, and marks places best.
    pub fn mistakes_offline(&'a self, flow: &'a Flow) -> Vec<Error> {
        let project = self.datastores.project;
        let names = ProjectNames::new(self);
        let bound = self.bind_steps(flow, &names).1.into_iter().filter_map(Result::err).collect_vec();
        let queries = reads::queries(project, flow).into_iter().filter(|query| query.native.is_none());
        let queries = queries.map(|query| (query.sql, query.steps));
        let texts = queries.chain(flow.tests().filter_map(DataTest::sql).map(|sql| (sql, usize::MAX)));
        let in_sql = texts.flat_map(|(sql, steps)| mistakes_in(project, flow, sql, steps));
        let of_patterns = flow.patterns.iter().filter_map(|pattern| pattern.template.sql.as_ref()?.query().err());
        let of_targets = flow.targets.iter().filter(|_| flow.mistakes.is_empty()).filter_map(|target| {
            check_relation(project, flow, &target.from.value, usize::MAX).err().map(|error| error.at(&target.from.span))
        });
        let is_new = |error: &Error| {
            let mut known = bound.iter().flat_map(Error::problems);
            !known.any(|known| error.problems().iter().any(|problem| problem.message == known.message))
        };
        let further = in_sql.chain(of_patterns).chain(of_targets).filter(is_new).collect_vec();
        let all = flow.mistakes.iter().cloned().chain(bound).chain(further);
        all.filter_map(|error| error.without_cause(Cause::Offline)).collect()
    }
}
