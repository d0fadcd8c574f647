//! The rights that a flow's next run needs, and the statements that would give those that are missing.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::memory;
use crate::compile::{FlowPlan, TargetPlan};
use crate::delta::Memory;
use crate::error::{Error, Result};
use crate::place::Executor;
use crate::plan::catalog::{Table, TableKind};
use crate::project::datastores::Datastores;
use crate::project::{Delta, Mode};
use crate::state::{RunHistory, StateStore};
use crate::store::capabilities::Need;
use crate::target;

const EVERY_PRIVILEGE: &[&str] = &["SELECT", "INSERT", "UPDATE", "DELETE"];

fn privileges(plan: &TargetPlan) -> &'static [&'static str] {
    match plan.target.mode {
        Mode::Sync | Mode::Apply => EVERY_PRIVILEGE,
        Mode::Replace if plan.managed.is_partial() => EVERY_PRIVILEGE,
        Mode::Append if plan.resent().is_some() => &["SELECT", "INSERT", "DELETE"],
        Mode::View => &[],
        Mode::Upsert | Mode::History => &["SELECT", "INSERT", "UPDATE"],
        Mode::Replace => &["SELECT", "INSERT", "TRUNCATE"],
        Mode::Append | Mode::Changes => &["SELECT", "INSERT"],
    }
}

fn of_target(plan: &TargetPlan, is_also_read: bool, datastores: &Datastores) -> Result<Vec<Need>> {
    let layout = &plan.layout;
    let name = &layout.table.name;
    let Some(state) = StateStore::of(datastores, &plan.opened, name) else { return Ok(vec![]) };
    let memory = plan.delta.detector.borrow().memory();
    let mut needs = privileges(plan).iter().map(|privilege| Need::Table(privilege, name.clone())).collect_vec();
    let apart = Some(plan.current_table().name).filter(|current| current != name);
    if layout.existing.is_none() || apart.is_some() {
        needs.push(Need::CreateIn(name.schema.clone().unwrap_or_default()));
    }
    if let Some(current) = apart {
        needs.extend(EVERY_PRIVILEGE.iter().map(|privilege| Need::Table(privilege, current.clone())));
    }
    needs.extend((layout.changes_table() || !plan.attachments.is_empty()).then(|| Need::Own(name.clone())));
    let executor = Executor::without_progress(datastores, 0);
    needs.extend(target::open(plan, &executor, is_also_read)?.may_stage().then_some(Need::ScratchTables));
    // Signatures that an earlier run has left are either written or dropped.
    let signatures = crate::state::signatures_name(name);
    if memory == Memory::Signatures || datastores.has_table(&plan.opened, &signatures)? {
        needs.push(Need::Own(signatures));
    }
    if memory::needs_state(plan, memory) {
        needs.extend(state.needs(&plan.delta.detector.borrow().ledgers())?);
    }
    needs.extend(RunHistory(&state).needs()?);
    Ok(needs)
}

fn is_stored(table: &Table) -> bool {
    !table.is_temporary() && !matches!(table.kind, TableKind::Native(_) | TableKind::Planned)
}

/// Lists the needs by datastore.
fn needs<'a>(flow: &'a FlowPlan, datastores: &Datastores) -> Result<BTreeMap<&'a str, Vec<Need>>> {
    let mut needs = BTreeMap::<&str, Vec<Need>>::new();
    for placement in flow.placements() {
        for table in placement.tables().into_iter().filter(|table| is_stored(table)) {
            needs.entry(&table.datastore).or_default().push(Need::Table("SELECT", table.name.clone()));
        }
        for staged in placement.moves.iter().filter(|step| step.into.kind == TableKind::Scratch) {
            needs.entry(&staged.into.datastore).or_default().push(Need::ScratchTables);
        }
    }
    for plan in &flow.targets {
        needs.entry(&plan.opened.name).or_default().extend(of_target(plan, flow.reads_own_target, datastores)?);
        let reads_log = matches!(plan.target.delta, Delta::Cdc) && plan.delta.is_as_asked();
        for table in plan.placement.tables().into_iter().filter(|table| reads_log && is_stored(table)) {
            needs.entry(&table.datastore).or_default().extend([Need::ChangeLog, Need::Own(table.name.clone())]);
        }
    }
    Ok(needs)
}

/// Returns the statements for each datastore whose user lacks a right.
pub fn missing<'a>(flow: &'a FlowPlan, datastores: &Datastores) -> Result<Vec<(&'a str, Vec<String>)>> {
    let mut missing = Vec::new();
    for (datastore, needs) in needs(flow, datastores)? {
        let opened = datastores.get(datastore)?;
        let needs = needs.into_iter().unique().collect_vec();
        let grants = opened.store.database().map_or(Ok(vec![]), |database| database.missing_grants(&needs))?;
        missing.extend((!grants.is_empty()).then_some((datastore, grants)));
    }
    Ok(missing)
}

/// These are no errors, since a run may never come to the statement that needs the right.
pub fn warnings(flow: &FlowPlan, datastores: &Datastores) -> Result<Vec<Error>> {
    let warning = |(datastore, grants): (&str, Vec<String>)| {
        let warning =
            Error::run(format!("the user of `{datastore}` lacks rights that a run needs")).hint_at_grants(&grants);
        flow.targets.iter().fold(warning, |warning, plan| warning.at(&plan.target.table.span))
    };
    Ok(missing(flow, datastores)?.into_iter().map(warning).collect())
}
