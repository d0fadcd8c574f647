//! The data for search and the graphs. It is a script, since a page opened from disk cannot fetch JSON.

use itertools::Itertools;
use serde_json::{Value, json};

use super::{Link, Site, kind};
use crate::lineage::{ColumnRef, Role, Trace};

fn positions(columns: impl IntoIterator<Item = ColumnRef>) -> Vec<[usize; 2]> {
    columns.into_iter().map(|column| [column.table, column.position]).unique().collect()
}

fn column(site: &Site, column: ColumnRef) -> Value {
    let trace = Trace::all(site.graph.traces(column).map(|(_, trace)| trace), Role::Copied);
    json!({
        "name": site.graph.attribute(column).name,
        "fullName": site.graph.name(column),
        "description": site.graph.attribute(column).description,
        "sources": positions(trace.sources()),
        "influences": positions(trace.influences()),
        "unknown": trace.unknowns(),
    })
}

pub fn script(site: &Site) -> String {
    let tables = site.graph.tables.iter().enumerate().map(|(id, table)| {
        let rows = Trace::all(table.derivations.iter().map(|derivation| &derivation.rows), Role::Copied);
        let writer =
            |flow: &Link| json!({"name": flow.name, "path": flow.path, "marks": site.load_marks(&flow.name, id)});
        json!({
            "name": table.name,
            "path": site.table_links[id].path,
            "kind": kind(table),
            "colour": site.colour(&table.datastore),
            "description": table.description,
            "flows": site.writers(id).into_iter().map(writer).collect_vec(),
            "reads": table.derivations.iter().flat_map(|derivation| &derivation.reads).unique().collect_vec(),
            "influences": positions(rows.columns().map(|(column, _)| column)),
            "unknown": rows.unknowns(),
            "columns": site.graph.columns(id).map(|id| column(site, id)).collect_vec(),
        })
    });
    let flows = site.flows.iter().map(|flow| {
        let link = &site.flow_links[flow.flow.name.as_str()];
        let steps = flow.flow.steps.iter().map(|step| &step.name).collect_vec();
        json!({"name": link.name, "path": link.path, "description": flow.flow.description, "steps": steps})
    });
    let data = json!({"tables": tables.collect_vec(), "flows": flows.collect_vec(), "gaps": site.graph.gaps()});
    // `<` is escaped, so that no name could end the script if a tool pasted it into a page.
    format!("const project = {};\n", data.to_string().replace('<', "\\u003c"))
}
