//! Traces one flow: how its steps hang together, and what fills each column of its targets.

use std::collections::{BTreeSet, HashMap};

use super::plan::Tracer;
use super::{GraphBuilder, Loaded, Reads, Role, TableDerivation, TableId, Trace, Wiring};
use crate::compile::bound::{BoundFlow, BoundTarget};
use crate::compile::reads;
use crate::plan::catalog::{Name, Path};
use crate::plan::{ColumnId, Node, Plan, SharedStep};
use crate::project::{Flow, Placed, TargetConfig};

pub fn trace<'a>(builder: &mut GraphBuilder<'a>, flow: &'a Flow) {
    let wiring = match builder.planner.bound(flow) {
        Ok(bound) if flow.mistakes.is_empty() => of_bound(builder, flow, &bound),
        _ => of_broken(builder, flow),
    };
    builder.graph.flows.insert(flow.name.clone(), wiring);
}

/// Returns the tables that a flow loads, as far as they are known despite any mistakes.
pub fn written<'a>(builder: &GraphBuilder<'a>, flow: &'a Flow) -> Vec<&'a Path> {
    match builder.planner.targets(flow) {
        Ok(targets) if flow.mistakes.is_empty() => targets.iter().map(|target| &target.table.value).collect(),
        _ => flow.writes.iter().map(|written| &written.value).filter(|path| !path.name.text.contains('*')).collect(),
    }
}

fn describe(builder: &mut GraphBuilder, table: TableId, target: &TargetConfig) {
    let known = &mut builder.graph.tables[table].description;
    *known = known.take().or(target.description.clone());
    for (name, text) in &target.column_descriptions {
        if let Some(position) = builder.position(table, &name.value) {
            builder.graph.tables[table].columns[position].description = Some(text.clone());
        }
    }
}

fn step_of(reader: &Plan) -> Option<&SharedStep> {
    if let Node::Shared { step, .. } = &reader.node { Some(step) } else { None }
}

fn of_bound(builder: &mut GraphBuilder, flow: &Flow, bound: &BoundFlow) -> Wiring {
    let steps: Vec<&SharedStep> = bound.steps.iter().filter_map(step_of).collect();
    let positions = steps.iter().enumerate().map(|(position, step)| (step.id, position)).collect();
    let mut tracer = Tracer::new(builder);
    let mut wiring = Wiring::default();
    bound.steps.iter().for_each(|reader| _ = tracer.plan(reader));
    wiring.steps = steps.iter().map(|step| reads(&tracer, &step.plan, &positions)).collect();
    for target in &bound.targets {
        let table = tracer.builder.target(&target.target.table.value);
        let mut derivation = derivation(&mut tracer, target, table);
        derivation.flow = Some(flow.name.clone());
        if !bound.has_variables {
            derivation
                .rows
                .add(&Trace::unknown("a query variable is used where the SQL needs a constant"), Role::Filter);
        }
        tracer.builder.graph.tables[table].derivations.push(derivation);
        describe(tracer.builder, table, target.target);
        let path = target.target.table.value.to_string();
        let reads = reads(&tracer, &target.result, &positions);
        wiring.targets.push(Loaded { table, path, reads });
    }
    wiring
}

/// Returns the tables and flow steps that a plan reads directly. It looks into CTEs, but not into `steps`.
fn reads(tracer: &Tracer, plan: &Plan, steps: &HashMap<ColumnId, usize>) -> Reads {
    let mut reads = Reads::default();
    let mut waiting = vec![plan];
    let mut seen = BTreeSet::new();
    while let Some(operator) = waiting.pop() {
        reads.tables.extend(tracer.tables(operator));
        match step_of(operator).map(|step| (step, steps.get(&step.id))) {
            Some((_, Some(position))) => _ = reads.steps.insert(*position),
            Some((cte, None)) => waiting.extend(seen.insert(cte.id).then_some(&cte.plan)),
            None => waiting.extend(operator.children()),
        }
    }
    reads
}

fn derivation(tracer: &mut Tracer, bound: &BoundTarget, table: TableId) -> TableDerivation {
    let BoundTarget { target, result, own_columns } = bound;
    let columns = bound.result.columns();
    let mut derivation = TableDerivation { rows: tracer.plan(result), ..TableDerivation::default() };
    derivation.reads = result.operators().into_iter().flat_map(|operator| tracer.tables(operator)).collect();
    let traces = tracer.outputs(result);
    let position = |name: &Option<Placed<Name>>| name.as_ref()?.position_in(&columns).ok();
    let steering = [position(&target.operation), position(&target.sequence)];
    for (position, (column, trace)) in columns.iter().zip(&traces).enumerate() {
        if steering.contains(&Some(position)) {
            derivation.rows.add(trace, Role::Filter);
        } else {
            derivation.columns.insert(tracer.builder.column(table, column), trace.clone());
        }
    }
    let effective = Trace::all(position(&target.effective).map(|position| &traces[position]), Role::Computed);
    for own in own_columns {
        let trace = if own.ty.is_timestamp() { effective.clone() } else { Trace::default() };
        derivation.columns.insert(tracer.builder.column(table, own), trace);
    }
    derivation
}

/// Traces a flow that cannot be planned: its tables are still known, but the sources of its columns are not.
fn of_broken<'a>(builder: &mut GraphBuilder<'a>, flow: &'a Flow) -> Wiring {
    let planner = builder.planner;
    let named = reads::named(planner.datastores.project, flow).into_iter().filter_map(|path| planner.table(&path).ok());
    let reads: BTreeSet<TableId> = named.map(|table| builder.table(&table)).collect();
    let unknown = Trace::unknown(format!("flow `{}` cannot be planned", flow.name));
    let mut wiring = Wiring::default();
    for path in written(builder, flow) {
        let table = builder.target(path);
        let derivation = TableDerivation {
            flow: Some(flow.name.clone()),
            columns: builder.graph.columns(table).map(|column| (column.position, unknown.clone())).collect(),
            rows: Trace::all([&unknown], Role::Filter),
            reads: reads.clone(),
        };
        builder.graph.tables[table].derivations.push(derivation);
        let reads = Reads { tables: reads.clone(), ..Reads::default() };
        wiring.targets.push(Loaded { table, path: path.to_string(), reads });
    }
    wiring
}
