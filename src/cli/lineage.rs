//! `downflow lineage`.

use std::collections::HashSet;
use std::process::ExitCode;

use itertools::Itertools;
use serde::Serialize;
use serde_json::json;

use super::{Context, check, output};
use crate::compile::Planner;
use crate::error::{Error, Result};
use crate::lineage::expressions::{self, Expressions};
use crate::lineage::tree::{Grower, Tree};
use crate::lineage::walk::Uses;
use crate::lineage::{ColumnRef, Graph, GraphBuilder, Role, Trace};
use crate::project::datastores::Datastores;

/// Where one column of a target comes from, within the flow that loads it.
#[derive(Serialize)]
struct ColumnLineage<'g> {
    column: String,
    flow: &'g str,
    #[serde(skip_serializing_if = "Option::is_none")]
    sql: Option<&'g str>,
    sources: Vec<String>,
    influences: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    unknown: Vec<String>,
}

fn entries<'g>(
    graph: &'g Graph,
    sql: &'g Expressions,
    is_wanted: impl Fn(&ColumnRef) -> bool,
) -> Vec<ColumnLineage<'g>> {
    let mut entries = Vec::new();
    for table in graph.tables_by_name() {
        for derivation in &graph.tables[table].derivations {
            let (Some(flow), rows) = (&derivation.flow, graph.rows_through_views(derivation)) else { continue };
            let columns =
                derivation.columns.iter().map(|(position, trace)| (ColumnRef { table, position: *position }, trace));
            entries.extend(columns.filter(|(column, _)| is_wanted(column)).map(|(column, trace)| {
                let all = Trace::all([&graph.through_views(trace), &rows], Role::Copied);
                ColumnLineage {
                    column: graph.name(column),
                    flow,
                    sql: sql.get(&(column, flow.clone())).map(String::as_str),
                    sources: graph.names(all.sources()),
                    influences: graph.names(all.influences()),
                    unknown: all.unknowns().into_iter().map(Into::into).collect(),
                }
            }));
        }
    }
    entries
}

fn listing(entries: &[ColumnLineage]) -> String {
    let row = |entry: &ColumnLineage| {
        let unknown = entry.unknown.iter().map(|why| format!("unknown: {why}"));
        let sources = entry.sources.iter().cloned().chain(unknown).join(", ");
        [&entry.column, entry.flow, &sources, entry.sql.unwrap_or_default()].map(output::printable).to_vec()
    };
    let sql = if entries.iter().any(|entry| entry.sql.is_some()) { "sql" } else { "" };
    let header = ["column", "flow", "sources", sql].map(String::from).to_vec();
    output::table(&[header].into_iter().chain(entries.iter().map(row)).collect_vec(), &|_| false)
}

fn forest(trees: impl Iterator<Item = Tree>) -> String {
    trees.map(|tree| tree.lines().iter().map(|line| output::printable(line)).join("\n")).join("\n\n")
}

fn impact_trees(graph: &Graph, sql: &Expressions, columns: &[ColumnRef]) -> Vec<Tree> {
    let uses = Uses::new(graph);
    columns.iter().map(|column| Grower::new(graph, sql).forward(*column, vec![], &uses)).collect()
}

pub fn lineage(context: &Context, column: Option<&str>, impact: bool, with_sql: bool) -> Result<ExitCode> {
    let datastores = Datastores::new(&context.project);
    let planner = Planner::new(&datastores, &context.variables, context.options, true);
    let (_, errors) = check::plan_with(&planner, &Default::default())?;
    let mut builder = GraphBuilder::of(&planner, &context.project.select(&[])?);
    let named = match column.map(|column| builder.find(column)).transpose() {
        Err(unknown) => return Error::all(errors.into_iter().chain([unknown])).map(|()| ExitCode::FAILURE),
        Ok(named) => named,
    };
    let sql = &if with_sql { expressions::of(&mut builder) } else { Expressions::new() };
    let graph = &builder.graph;
    let gaps = graph.gaps();
    match (&named, impact) {
        _ if context.json => {
            let reached = named.map(|named| if impact { graph.downstream(&named) } else { graph.upstream(&named) });
            let reached: Option<HashSet<_>> = reached.map(|reached| reached.into_iter().collect());
            let columns = entries(graph, sql, |column| reached.as_ref().is_none_or(|reached| reached.contains(column)));
            let errors = errors.as_ref().map_or(&[][..], Error::problems);
            output::json(&json!({"columns": columns, "unknown": gaps, "errors": errors}));
        }
        (None, false) => output::print(listing(&entries(graph, sql, |_| true))),
        (Some(named), false) => output::print(forest(named.iter().map(|column| Grower::new(graph, sql).back(*column)))),
        (Some(named), true) => output::print(forest(impact_trees(graph, sql, named).into_iter())),
        (None, true) => {
            let sources =
                graph.tables_by_name().into_iter().filter(|table| graph.tables[*table].derivations.is_empty());
            let trees = impact_trees(graph, sql, &sources.flat_map(|table| graph.columns(table)).collect_vec());
            output::print(forest(trees.into_iter().filter(|tree| !tree.is_leaf())));
        }
    }
    if impact && !gaps.is_empty() {
        let listed = gaps.iter().map(|gap| format!("\n  {}", output::printable(gap))).join("");
        tracing::warn!("there may be more uses, since these are not traced in full:{listed}");
    }
    Ok(output::report_errors(&errors))
}
