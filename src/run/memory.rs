//! Whether a target's saved state can be relied on, and what is saved in its place.

use xxhash_rust::xxh3::xxh3_128;

use crate::compile::{TargetPlan, alter};
use crate::delta::Memory;
use crate::plan::catalog::Table;
use crate::state::State;
use crate::state::position::FileLists;

/// Returns why the delta cannot go on from the saved state, if it cannot.
pub fn why_state_is_stale(plan: &TargetPlan, is_full: bool) -> Option<&'static str> {
    let layout = &plan.layout;
    let (Some(table), Some(state)) = (&layout.existing, &layout.state) else { return Some("there is no saved state") };
    if is_full {
        return Some("--full was given");
    }
    (layout.changes_table() || state.fingerprint != fingerprint(plan, table))
        .then_some("the flow, its sources or the table have changed")
}

/// Whether state must be saved. Even a delta without memory needs it, to record created columns or a mode's past.
pub fn needs_state(plan: &TargetPlan, memory: Memory) -> bool {
    plan.layout.state.is_some()
        || plan.layout.changes_table()
        || memory != Memory::Nothing
        || plan.arrivals.is_some()
        || plan.target.mode.keeps_the_past()
}

/// Returns the state for `table` as the load has left it, without the parts that depend on the rows.
pub fn state_for(plan: &TargetPlan, table: &Table, memory: Memory) -> State {
    let filled_before = plan.layout.state.iter().flat_map(|state| &state.columns);
    State {
        mode: plan.target.mode.to_string(),
        fingerprint: if memory == Memory::Nothing { String::new() } else { fingerprint(plan, table) },
        table: table.identity.clone(),
        columns: filled_before.chain(plan.columns().iter().map(|column| &column.name)).cloned().collect(),
        created_columns: plan.layout.created_columns(table),
        created_key: plan.layout.created_key(table),
        loaded: plan
            .columns()
            .iter()
            .zip(&plan.layout.fresh)
            .map(|(column, fresh)| (column.name.clone(), alter::family(&fresh.ty)))
            .collect(),
        key: plan.layout.names(&plan.key),
        open_end: plan.target.validity.as_ref().and_then(|validity| validity.open_end),
        flags: plan.target.written_flags(),
        ..State::default()
    }
}

/// Returns the list of loaded files that a load must hand on, though its own delta keeps none. Another flow may.
pub fn files_of_others(plan: &TargetPlan, was_empty: bool) -> Option<FileLists> {
    let saved = plan.layout.state.as_ref()?.position.files.clone().filter(|_| !plan.target.mode.owns_table())?;
    Some(if was_empty { FileLists::new() } else { saved })
}

/// Returns the `saved` state for a table that has been altered without its rows.
pub fn altered(plan: &TargetPlan, saved: Option<State>, table: &Table) -> State {
    let layout = &plan.layout;
    let names = layout.existing.iter().flat_map(|old| &old.columns).map(|column| column.name.clone());
    let mut position = saved.as_ref().map(|saved| saved.position.clone()).unwrap_or_default();
    position.files = position.files.filter(|_| layout.existing.is_some());
    let saved = saved.filter(|_| layout.existing.is_some());
    State {
        fingerprint: String::new(),
        table: table.identity.clone(),
        created_columns: layout.created_columns(table),
        created_key: layout.created_key(table),
        key: layout.names(&plan.key),
        ..saved.unwrap_or(State { columns: names.collect(), position, ..State::default() })
    }
}

/// Returns the `saved` state for a table that has only got indexes or grants since, which may change its version.
pub fn with_attachments(plan: &TargetPlan, saved: State, table: &Table) -> State {
    State { fingerprint: if saved.fingerprint.is_empty() { String::new() } else { fingerprint(plan, table) }, ..saved }
}

fn fingerprint(plan: &TargetPlan, table: &Table) -> String {
    let declared = plan.layout.columns.iter().map(|column| {
        table.column_for(&column.name).map(|position| (&column.name, table.columns[position].ty.to_string()))
    });
    let declared: Vec<_> = declared.collect();
    let mode = plan.target.mode.to_string();
    let parts = serde_json::json!([mode, plan.key, table.identity, table.version, declared, plan.delta.fingerprint]);
    format!("{:032x}", xxh3_128(format!("{parts}{}", plan.further_rules()).as_bytes()))
}
