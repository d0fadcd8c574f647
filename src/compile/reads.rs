//! The tables that a flow reads, found without planning it, so that a flow with a mistake still waits for them.

use std::collections::BTreeSet;
use std::sync::Arc;

use itertools::Itertools;

use super::data_tests::THIS;
use crate::plan::bind::path_of;
use crate::plan::catalog::{Name, Path, Table, TableName};
use crate::plan::parse::SqlText;
use crate::project::datastores::Datastores;
use crate::project::{DataTest, Flow, FlowStep, Project, TargetConfig, Variable};
use crate::store::definitions::Definitions;

/// A piece of a flow's SQL, with what its names are resolved against.
pub(super) struct Query<'a> {
    pub sql: &'a SqlText,
    /// The datastore whose own dialect it is in, if any.
    pub native: Option<&'a str>,
    /// How many of the flow's steps it can read.
    pub steps: usize,
}

/// Lists the flow's SQL, with that of the variables and functions that it uses.
pub(super) fn queries<'a>(project: &'a Project, flow: &'a Flow) -> Vec<Query<'a>> {
    let mut queries = Vec::new();
    for (position, step) in flow.steps.iter().enumerate() {
        let native = step.native.as_deref();
        queries.push(Query { sql: &step.sql, native, steps: if native.is_some() { 0 } else { position } });
        let of_transform = step.transform.iter().flat_map(|transform| transform.texts());
        queries.extend(of_transform.map(|sql| Query { sql, native: None, steps: position }));
    }
    let targets = flow.targets.iter().chain(flow.patterns.iter().map(|pattern| &pattern.template));
    let of_targets = targets.flat_map(|target| target.sql.iter().chain(&target.scope));
    queries.extend(of_targets.map(|sql| Query { sql, native: None, steps: 0 }));
    let variables = project.variables.iter().filter_map(|(name, variable)| {
        if let Ok(Variable::Query(sql)) = variable { Some((format!("${name}"), sql)) } else { None }
    });
    let functions =
        project.functions.iter().filter_map(|(name, function)| Some((name.clone(), &function.as_ref().ok()?.sql)));
    let mut unused = variables.chain(functions).collect_vec();
    let hooks = flow.before.iter().chain(&flow.after).map(|hook| &hook.sql).collect_vec();
    while let Some(used) = unused.iter().position(|(name, _)| {
        let in_hooks = hooks.iter().filter(|_| name.starts_with('$'));
        queries.iter().map(|query| &query.sql).chain(in_hooks).any(|sql| mentions(sql, name))
    }) {
        queries.push(Query { sql: unused.remove(used).1, native: None, steps: usize::MAX });
    }
    queries
}

/// Whether a variable of the target's `scope` is also read where the result is computed.
pub fn shares_a_variable(project: &Project, flow: &Flow, target: &TargetConfig, scope: &SqlText) -> bool {
    let scopes = flow.targets.iter().chain(flow.patterns.iter().map(|pattern| &pattern.template));
    let scopes = scopes.filter_map(|target| target.scope.as_ref()).collect_vec();
    let queries = queries(project, flow);
    let others =
        queries.iter().map(|query| query.sql).filter(|sql| !scopes.iter().any(|scope| std::ptr::eq(*scope, *sql)));
    let others = others.chain(&target.sql).collect_vec();
    let mut variables = project.variables.keys().map(|name| format!("${name}"));
    variables.any(|name| mentions(scope, &name) && others.iter().any(|sql| mentions(sql, &name)))
}

fn mentions(sql: &SqlText, name: &str) -> bool {
    sql.text.to_lowercase().contains(&name.to_lowercase())
}

impl Query<'_> {
    fn path(&self, parts: &[Name], project: &Project, flow: &Flow) -> Option<Path> {
        let known = project.datastores.keys().filter(|_| self.native.is_none()).cloned().collect_vec();
        path_of(parts, &known, self.native.or(flow.datastore.as_deref())).ok()
    }
}

/// Lists the tables that a flow names, also through variables and functions.
pub fn named(project: &Project, flow: &Flow) -> Vec<Path> {
    let is_step = |parts: &[Name], before: usize| matches!(parts, [only] if flow.steps.iter().take(before).any(|step| only.matches(&step.name)));
    let queries = queries(project, flow);
    let in_queries = queries.iter().flat_map(|query| {
        let names = query.sql.table_names().into_iter().filter(|parts| !is_step(parts, query.steps));
        names.filter_map(|parts| query.path(&parts, project, flow))
    });
    let known = project.datastores.keys().cloned().collect_vec();
    let sources = flow.targets.iter().flat_map(|target| target.sources());
    let tables = sources.filter(|parts| !is_step(parts, usize::MAX));
    let in_targets = tables.filter_map(|parts| path_of(parts, &known, flow.datastore.as_deref()).ok());
    in_queries.chain(in_targets).unique().collect()
}

/// Lists the tables that one target's result is made from, through any steps. Those of query variables are left out.
pub fn of_target(project: &Project, flow: &Flow, target: &TargetConfig) -> Vec<Path> {
    let known = project.datastores.keys().cloned().collect_vec();
    let of_query = target.sql.iter().flat_map(SqlText::table_names).map(|parts| (parts, 0));
    let mut waiting = of_query.chain([(target.from.value.clone(), flow.steps.len())]).collect_vec();
    let mut seen = BTreeSet::new();
    let mut paths = Vec::new();
    while let Some((parts, steps)) = waiting.pop() {
        let is_named = |step: &FlowStep| matches!(&parts[..], [only] if only.matches(&step.name));
        let Some(position) = flow.steps[..steps].iter().rposition(is_named) else {
            paths.extend(path_of(&parts, &known, flow.datastore.as_deref()).ok());
            continue;
        };
        let step = &flow.steps[position];
        if step.native.is_none() && seen.insert(position) {
            let texts = step.transform.iter().flat_map(|transform| transform.texts()).chain([&step.sql]);
            waiting.extend(texts.flat_map(SqlText::table_names).map(|parts| (parts, position)));
        }
    }
    paths.into_iter().unique().collect()
}

/// Lists the tables that the tests of a flow's targets read, beside `this` and the flow's steps.
pub fn tested(project: &Project, flow: &Flow) -> Vec<Path> {
    let known = project.datastores.keys().cloned().collect_vec();
    let is_step = |parts: &Vec<Name>| matches!(&parts[..], [only] if only.matches(THIS) || flow.steps.iter().any(|step| only.matches(&step.name)));
    let names = flow.tests().flat_map(DataTest::table_names).filter(|parts| !is_step(parts));
    names.filter_map(|parts| path_of(&parts, &known, flow.datastore.as_deref()).ok()).unique().collect()
}

fn path_in(datastore: &str, table: TableName, name: fn(String) -> Name) -> Path {
    Path { datastore: datastore.into(), schema: table.schema.map(name), name: name(table.name) }
}

/// Describes a database's table. Describing a file would read all of it.
fn stored(datastores: &Datastores, path: &Path) -> Option<Arc<Table>> {
    let is_file = datastores.kind(&path.datastore).is_some_and(|kind| kind.has_tables_option());
    (!is_file).then(|| datastores.table(path).ok()).flatten()
}

/// Lists the tables that the catalog shows behind a view or a partitioned table.
pub fn shown_by(datastores: &Datastores, path: &Path) -> Vec<Path> {
    let shown = stored(datastores, path).into_iter().flat_map(|table| table.shows.clone());
    shown.map(|table| path_in(&path.datastore, table, Name::exact)).collect()
}

/// Lists the tables that stand in FROM clauses behind the flow's database functions, views and native SQL.
/// No catalog knows these, so they are found by their spelling, and a statement that is put together at run time is missed.
pub fn behind_definitions(datastores: &Datastores, flow: &Flow) -> Vec<Path> {
    let project = datastores.project;
    let mut roots = Vec::new();
    for query in queries(project, flow) {
        roots.extend(query.native.map(|datastore| (datastore.to_owned(), query.sql.text.clone())));
        let calls = query.sql.function_names().into_iter().filter(|_| query.native.is_none());
        let is_own =
            |parts: &Vec<Name>| matches!(&parts[..], [only] if crate::function::named(&only.folded()).next().is_some());
        let calls = calls.filter(|parts| !is_own(parts)).filter_map(|parts| query.path(&parts, project, flow));
        roots.extend(
            calls.map(|path| (path.datastore, format!("{}()", path.schema.iter().chain([&path.name]).join(".")))),
        );
    }
    for path in
        named(project, flow).into_iter().filter(|path| stored(datastores, path).is_some_and(|table| table.is_query()))
    {
        roots.extend(datastores.resolve(&path).map(|name| (path.datastore, name.to_string())));
    }
    let of_datastore = |(datastore, texts): (String, Vec<String>)| {
        let opened = datastores.get(&datastore).ok()?;
        let definitions = Definitions::of_sql(opened.store.connection()?, &texts.join(";\n")).ok()??;
        Some(definitions.tables_read().into_iter().map(move |table| path_in(&datastore, table, Name::loose)))
    };
    roots.into_iter().into_group_map().into_iter().filter_map(of_datastore).flatten().collect()
}
