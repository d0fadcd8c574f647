//! Builds the events, following version 2-0-2 of <https://openlineage.io/spec>.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde_json::{Map, Value, json};
use uuid::Uuid;

use crate::lineage::{ColumnRef, Graph, Loaded, Role, TableDerivation, TableId, Trace};
use crate::project::Flow;
use crate::project::datastores::Datastores;
use crate::report::{FlowReport, Status};
use crate::store::naming::public_name;

const PRODUCER: &str = concat!("pkg:cargo/downflow@", env!("CARGO_PKG_VERSION"));
const SPEC: &str = "https://openlineage.io/spec";

fn facet(name: &str, version: &str, mut fields: Value) -> Value {
    fields["_producer"] = PRODUCER.into();
    fields["_schemaURL"] = format!("{SPEC}/facets/{version}/{name}.json#/$defs/{name}").into();
    fields
}

pub fn start(namespace: &str, flow: &Flow, run: Uuid) -> Value {
    let kind = json!({"processingType": "BATCH", "integration": "DOWNFLOW", "jobType": "FLOW"});
    let mut facets = json!({"jobType": facet("JobTypeJobFacet", "2-0-4", kind)});
    if let Some(description) = &flow.description {
        facets["documentation"] = facet("DocumentationJobFacet", "1-1-0", json!({"description": description}));
    }
    json!({
        "eventType": "START",
        "eventTime": chrono::Utc::now().format("%FT%T%.6fZ").to_string(),
        "producer": PRODUCER,
        "schemaURL": format!("{SPEC}/2-0-2/OpenLineage.json#/$defs/RunEvent"),
        "run": {"runId": run.to_string()},
        "job": {"namespace": namespace, "name": flow.name, "facets": facets},
        "inputs": [],
        "outputs": [],
    })
}

pub fn end(
    namespace: &str,
    flow: &Flow,
    run: Uuid,
    report: &FlowReport,
    graph: &Graph,
    datastores: &Datastores,
) -> Value {
    let mut event = start(namespace, flow, run);
    let datasets = Datasets::new(graph, datastores);
    event["eventType"] = if report.status == Status::Ok { "COMPLETE" } else { "FAIL" }.into();
    if let Some(error) = &report.error {
        let message = json!({"message": error.public(), "programmingLanguage": "SQL"});
        event["run"]["facets"] = json!({"errorMessage": facet("ErrorMessageRunFacet", "1-0-1", message)});
    }
    let mut inputs = BTreeSet::new();
    let mut outputs = Vec::new();
    for Loaded { table, path, .. } in &graph.flows[&flow.name].targets {
        let mut derivations = graph.tables[*table].derivations.iter();
        let Some(derivation) = derivations.find(|derivation| derivation.flow.is_some()) else { continue };
        let mut output = datasets.dataset(*table);
        output["facets"]["columnLineage"] = datasets.column_lineage(*table, derivation);
        if let Some(target) =
            report.targets.iter().find(|target| target.table == *path).filter(|_| report.status == Status::Ok)
        {
            let written = json!({"rowCount": target.counts.inserted + target.counts.updated});
            output["outputFacets"] =
                json!({"outputStatistics": facet("OutputStatisticsOutputDatasetFacet", "1-0-2", written)});
        }
        inputs.extend(graph.all_reads(derivation));
        outputs.push(output);
    }
    event["inputs"] = inputs.into_iter().map(|table| datasets.dataset(table)).collect();
    event["outputs"] = outputs.into();
    event
}

fn transformation(role: Role) -> Value {
    let subtype = match role {
        Role::Copied => "IDENTITY",
        Role::Computed => "TRANSFORMATION",
        Role::Aggregated => "AGGREGATION",
        Role::Join => "JOIN",
        Role::Filter => "FILTER",
        Role::Group => "GROUP_BY",
        Role::Sort => "SORT",
        Role::Window => "WINDOW",
    };
    json!({"type": if role.is_value() { "DIRECT" } else { "INDIRECT" }, "subtype": subtype})
}

struct Datasets<'g> {
    graph: &'g Graph,
    /// Each table's namespace and name.
    names: Vec<(String, String)>,
}

impl<'g> Datasets<'g> {
    fn new(graph: &'g Graph, datastores: &Datastores) -> Self {
        let name = |table: &crate::lineage::Dataset| {
            let settings = &datastores.project.datastores.get(&table.datastore)?.as_ref().ok()?.settings;
            public_name(settings, &*datastores.get(&table.datastore).ok()?.store, &table.table).ok()
        };
        // If a datastore is down, even its default schema is unknown, so the project's name for the table is used.
        let names = graph.tables.iter().map(|table| name(table).unwrap_or(("downflow".into(), table.name.clone())));
        Datasets { graph, names: names.collect() }
    }

    fn dataset(&self, table: TableId) -> Value {
        let fields =
            self.graph.tables[table].columns.iter().map(|column| json!({"name": column.name, "type": column.ty}));
        let schema = json!({"fields": fields.collect_vec()});
        let (namespace, name) = &self.names[table];
        json!({"namespace": namespace, "name": name, "facets": {"schema": facet("SchemaDatasetFacet", "1-2-0", schema)}})
    }

    fn input_fields(&self, trace: &Trace) -> Vec<Value> {
        let field = |uses: &[(ColumnRef, Role)]| {
            let (namespace, name) = &self.names[uses[0].0.table];
            let field = &self.graph.attribute(uses[0].0).name;
            let transformations = uses.iter().map(|(_, role)| transformation(*role)).collect_vec();
            json!({"namespace": namespace, "name": name, "field": field, "transformations": transformations})
        };
        trace.columns().collect_vec().chunk_by(|one, other| one.0 == other.0).map(field).collect()
    }

    fn column_lineage(&self, table: TableId, derivation: &TableDerivation) -> Value {
        let rows = self.graph.rows_through_views(derivation);
        let field = |(position, trace): (&usize, &Trace)| {
            let trace = self.graph.through_views(trace);
            let mut field = json!({"inputFields": self.input_fields(&trace)});
            let unknown = trace.unknowns().into_iter().chain(rows.unknowns()).unique().collect_vec();
            if !unknown.is_empty() {
                field["downflow_unknown"] = unknown.into();
            }
            (self.graph.tables[table].columns[*position].name.clone(), field)
        };
        let fields: Map<String, Value> = derivation.columns.iter().map(field).collect();
        facet("ColumnLineageDatasetFacet", "1-2-0", json!({"fields": fields, "dataset": self.input_fields(&rows)}))
    }
}
