//! The one place that decides whether a delta may skip rows.
//!
//! Each shortcut rests on something that the plan and the catalog must show. Where they do not, the answer is the
//! reason, which `explain` prints, and the target takes the next slower way.

use itertools::Itertools;

use super::log_table::Captured;
use super::request::DeltaRequest;
use crate::error::Result;
use crate::plan::catalog::{Name, Table, TableKind};
use crate::plan::{Expr, Node, Op, Plan, StepRole, facts};
use crate::project::{Delta, Mode};
use crate::sql;
use crate::store::definitions::Definitions;
use crate::value::Value;

#[derive(Clone, Copy)]
pub enum Shortcut<'a> {
    /// What was saved with the last load stands for the table's rows. Every delta but `compare` needs this.
    SavedState,
    /// The rows of some keys can be read without the others.
    ReadingByKey,
    /// A row whose stamp has not moved is as it was.
    Watermark,
    /// A row whose key is not in the log table is as it was. The log's triggers are given if `capture` made it.
    LogTable(Option<&'a Captured>),
    /// While the database's own log has nothing for a row's inputs, the row is as it was.
    ChangeLog,
    /// A row whose input rows are the same is as it was.
    Signatures,
    /// This is `Signatures` within the target's database, where the rows that are read are not checked against them.
    SignaturesInPlace,
    /// A row is as it was while no row of its inputs has got a new version, come or gone.
    InputVersions,
}

/// One condition of a shortcut. It returns the reason if it does not hold.
type Requirement = fn(&DeltaRequest) -> Result<Option<String>>;

/// Returns why the shortcut could leave other rows than a full reload would, or `None` if it is safe.
pub fn obstacle(request: &DeltaRequest, shortcut: Shortcut) -> Result<Option<String>> {
    // These modes load events, and their rows are not meant to follow later changes elsewhere.
    let loads_events = matches!(request.target.mode, Mode::Append | Mode::Apply);
    let trusts_source = request.target.delta.ignores_other_tables() || loads_events;
    let conditions: &[Requirement] = match shortcut {
        Shortcut::SavedState if loads_events => &[has_no_cluster],
        Shortcut::SavedState => &[has_no_cluster, target_has_no_cascades],
        Shortcut::ReadingByKey => &[source_takes_keys],
        Shortcut::Watermark if loads_events => &[],
        Shortcut::Watermark if trusts_source => &[ignores_clock],
        Shortcut::Watermark => &[ignores_clock, calls_are_immutable, maps_one_table, inputs_are_stored_rows],
        Shortcut::LogTable(Some(triggers)) if let Some(reason) = triggers.why_incomplete(request) => {
            return Ok(Some(reason));
        }
        Shortcut::LogTable(_) if trusts_source => &[ignores_clock, key_can_be_asked_for],
        Shortcut::LogTable(_) => &[
            ignores_clock,
            key_can_be_asked_for,
            calls_are_immutable,
            maps_one_table,
            inputs_are_stored_rows,
            log_names_the_key,
        ],
        Shortcut::ChangeLog => {
            &[log_has_every_input, ignores_clock, key_can_be_asked_for, calls_are_immutable, inputs_are_stored_rows]
        }
        Shortcut::Signatures => &[calls_are_immutable, columns_follow_their_inputs],
        Shortcut::SignaturesInPlace => &[calls_are_immutable, columns_follow_their_inputs, has_one_answer],
        Shortcut::InputVersions => {
            &[versions_show_every_change, ignores_clock, calls_are_immutable, inputs_are_stored_rows]
        }
    };
    conditions.iter().find_map(|condition| condition(request).transpose()).transpose()
}

fn because(is_so: bool, reason: &str) -> Result<Option<String>> {
    Ok(is_so.then(|| reason.into()))
}

/// Names an operator as the flow's author knows it, who has written a lookup and no join or window.
fn named(operation: &str, plan: &Plan) -> String {
    match plan.origin.role {
        StepRole::Lookup | StepRole::FirstMatch => format!("the lookup in step `{}`", plan.origin.step),
        _ => operation.into(),
    }
}

fn has_no_cluster(request: &DeltaRequest) -> Result<Option<String>> {
    because(request.placement.relay.is_some(), "the cluster computes the whole result")
}

fn source_takes_keys(request: &DeltaRequest) -> Result<Option<String>> {
    let root = &request.placement.root;
    let Some(name) = root.host.datastore() else {
        return because(true, "downflow computes the result, so it reads all the rows anyway");
    };
    let source = request.datastores.get(name)?;
    let Some(database) = source.store.database() else { return because(true, source.store.why_read_whole()) };
    let key = request.key.iter().map(|position| root.plan.fields[*position].expr()).collect();
    let by_key = root.having_keys(key, vec![vec![Value::Null; request.key.len()]]);
    Ok(sql::query(database.dialect(), &by_key.plan).err().map(|declined| declined.reason))
}

/// Unlike the other requirements, this one fails the plan if a datastore has no log, or its log is not set up.
fn log_has_every_input(request: &DeltaRequest) -> Result<Option<String>> {
    let inputs = request.inputs();
    let mut reasons = Vec::new();
    for table in &inputs {
        let opened = request.datastores.get(&table.datastore)?;
        let is_logged = table.kind == TableKind::Stored;
        reasons.extend(opened.change_log()?.check(is_logged.then_some(*table).as_slice(), opened.read_only)?);
        if !is_logged {
            reasons.push("it reads a view, native SQL or another table whose changes are not logged as its own".into());
        }
    }
    // The engine may compute from the rows of a source that cannot do so itself.
    let has_one_source = match inputs.iter().map(|table| &table.datastore).all_equal_value() {
        Ok(only) if request.datastores.get(only)?.store.database().is_none() => true,
        _ => !inputs.is_empty() && request.placement.moves.is_empty(),
    };
    reasons.extend((!has_one_source).then(|| "its rows do not come straight from one database".into()));
    Ok(reasons.into_iter().next())
}

fn versions_show_every_change(request: &DeltaRequest) -> Result<Option<String>> {
    let of_scan = |plan: &Plan| match &plan.node {
        Node::Scan { table, .. } if table.is_temporary() => Some("a staged step has no row versions".into()),
        Node::Scan { table, .. } if table.row_version.is_none() => Some(format!("{} has no row versions", table.name)),
        Node::Scan { table, .. } => {
            let field = plan.fields.iter().find(|field| field.column.is(|native| native.shows_catalog))?;
            Some(format!(
                "{}.{} can change with its type's definition, while the row's version stays the same",
                table.name, field.column.name
            ))
        }
        _ => None,
    };
    Ok(request.placement.root.plan.operators().into_iter().find_map(of_scan))
}

fn target_has_no_cascades(request: &DeltaRequest) -> Result<Option<String>> {
    because(!request.table.cascading.is_empty(), "a foreign key of the target can change its rows by a cascade")
}

fn ignores_clock(request: &DeltaRequest) -> Result<Option<String>> {
    let reads_clock = request.any_expr(|expr| matches!(expr.op, Op::Now(_)));
    because(reads_clock, "the result depends on the time, so it can change without a new timestamp or log entry")
}

fn calls_are_immutable(request: &DeltaRequest) -> Result<Option<String>> {
    let varies = request.any_expr(|expr| matches!(&expr.op, Op::Routine(routine) if !routine.immutable));
    because(varies, "it calls a function that is not immutable")
}

/// Databases differ in which float equals the digits that a log gives.
fn key_can_be_asked_for(request: &DeltaRequest) -> Result<Option<String>> {
    let has_float = request.key.iter().any(|position| request.result.fields[*position].column.ty.is_float());
    because(has_float, "the key has a float column, by which rows cannot be looked up exactly")
}

fn maps_one_table(request: &DeltaRequest) -> Result<Option<String>> {
    let reads_other_rows = |plan: &Plan| match &plan.node {
        _ if plan.exprs().into_iter().any(Expr::has_subquery) => Some("a subquery"),
        Node::Scan { .. } | Node::Filter { .. } | Node::Project { .. } | Node::Stage { .. } => None,
        Node::Sort { limit: None, offset: 0, .. } | Node::Shared { .. } => None,
        Node::Sort { .. } => Some("a limit"),
        Node::Join { .. } => Some("a join"),
        Node::Window { .. } => Some("a window function"),
        Node::Aggregate { .. } | Node::Distinct { .. } => Some("grouping"),
        Node::Set { .. } => Some("a set operation"),
        Node::Values { .. } | Node::Recursive { .. } | Node::WorkTable { .. } => Some("a generated table"),
    };
    let operation =
        request.result.operators().into_iter().find_map(|plan| reads_other_rows(plan).map(|what| named(what, plan)));
    Ok(operation.map(|operation| {
        format!("{operation} makes a row depend on others; to accept that their changes are missed, set `other_tables: ignore`")
    }))
}

/// Each input's rows must change only with one stored row, also behind views, policies and virtual columns.
fn inputs_are_stored_rows(request: &DeltaRequest) -> Result<Option<String>> {
    let why_rows_vary = |table: &Table| {
        let opened = request.datastores.get(&table.datastore)?;
        let Some(database) = opened.store.connection() else { return Ok(None) };
        Ok(match Definitions::of_table(database, table)? {
            Some(definitions) => definitions.why_rows_vary(table),
            None if table.is_query() => Some("a view or native SQL may make a row depend on others".into()),
            None => None,
        })
    };
    request.inputs().into_iter().find_map(|table| why_rows_vary(table).transpose()).transpose()
}

/// A log has the table's own columns, so the result's key must be those, unchanged.
fn log_names_the_key(request: &DeltaRequest) -> Result<Option<String>> {
    let Delta::LogTable { columns: renamed, .. } = &request.target.delta else { return Ok(None) };
    let Some((table, sources)) = facts::carried(request.result, request.key).filter(|(table, _)| !table.is_query())
    else {
        return because(true, "the key is not made of a table's own columns, so the log cannot name it");
    };
    let is_misread = |(position, source): (&usize, &usize)| {
        let name = &request.result.fields[*position].column.name;
        let logged = renamed.iter().find(|(key, _)| key.value.matches(name));
        let logged = logged.map_or_else(|| Name::loose(name), |(_, logged)| logged.value.clone());
        table.column_for(&logged.text).is_some_and(|namesake| namesake != *source)
    };
    because(request.key.iter().zip(&sources).any(is_misread), "the log names another column than the key is made of")
}

/// Signatures come from the joins, filters and grouping alone, so a column must read nothing else.
fn columns_follow_their_inputs(request: &DeltaRequest) -> Result<Option<String>> {
    let plan = request.timeless();
    let operators = plan.operators();
    let computing = operators.iter().filter(|plan| matches!(plan.node, Node::Project { .. } | Node::Aggregate { .. }));
    let computed = computing.flat_map(|plan| plan.exprs()).collect_vec();
    // The row that a lookup picks counts by its values, which no tie can change.
    let mut windows = operators.iter().filter(|plan| matches!(plan.node, Node::Window { .. }));
    if let Some(window) = windows.find(|plan| plan.origin.role != StepRole::FirstMatch) {
        return because(true, &format!("{} makes each row depend on others", named("a window function", window)));
    }
    if computed.iter().any(|expr| expr.has_subquery()) {
        return because(true, "a subquery among its columns reads other rows");
    }
    let reads_clock = computed.iter().any(|expr| expr.any(&|part| matches!(part.op, Op::Now(_))));
    because(reads_clock, "a column is computed from the time")
}

/// One query names the keys and another reads them, so the two must not break ties differently.
fn has_one_answer(request: &DeltaRequest) -> Result<Option<String>> {
    let root = &request.placement.root.plan;
    if facts::may_break_ties(root) {
        return because(true, "a limit may pick other rows among ties each time");
    }
    for table in root.tables().into_iter().filter(|table| table.is_query()) {
        let opened = request.datastores.get(&table.datastore)?;
        if Definitions::of_table(opened.connection()?, table)?.is_none_or(|definitions| definitions.may_vary()) {
            return because(true, "a view or native SQL may give other rows each time it is read");
        }
    }
    Ok(None)
}
