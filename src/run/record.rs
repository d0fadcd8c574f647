//! Records the runs that no load's own transaction has: those that failed or were skipped, and those of targets
//! without a ledger, such as files.
//!
//! Nothing here fails a run, whose own outcome matters more.

use crate::compile::matching;
use crate::error::Result;
use crate::plan::catalog::{Name, Path};
use crate::project::datastores::Datastores;
use crate::project::{Flow, Pattern, Placed};
use crate::report::{FlowReport, Status, TargetReport};
use crate::state::{Journal, Run, RunHistory, StateStore};

/// Returns whether the run is now beside the target. It creates the ledger only with `may_create`.
fn in_ledger(datastores: &Datastores, table: &Path, run: &Run, may_create: bool) -> Result<bool> {
    let opened = datastores.get(&table.datastore)?;
    let name = datastores.resolve(table)?;
    let Some(state) = StateStore::of(datastores, &opened, &name).filter(StateStore::keeps_runs) else {
        return Ok(false);
    };
    opened.check_writable("record a run")?;
    let history = RunHistory(&state);
    if state.database.absence().is_some() || !may_create && !history.exists()? {
        return Ok(false);
    }
    // The first run into a new schema may fail before it has created that.
    let schemas = datastores.listing(&opened, None)?;
    let missing = name.schema.as_ref().filter(|schema| !schemas.contains(schema));
    if let Some(sql) = missing.and_then(|schema| state.database.dialect().create_schema(schema)) {
        state.database.create_schema(&sql)?;
    }
    history.prepare()?;
    history.save_failure(run)?;
    datastores.forget();
    Ok(true)
}

fn as_reported(run: &Run, report: &TargetReport) -> Run {
    run.of_target(report.counts, &report.tests)
}

fn of_table(datastores: &Datastores, table: &Path, run: &Run, may_create: bool) {
    if !in_ledger(datastores, table, run, may_create).unwrap_or(false) {
        _ = Journal::of(datastores.project).add(&table.to_string(), run);
    }
}

/// Records a run that failed or was skipped, for each single target of the flow. A flow with a mistake must leave its
/// databases as they were, so it may not create a ledger.
pub fn unfinished(datastores: &Datastores, flow: &Flow, run: &Run, reports: &[TargetReport], may_create: bool) {
    for table in flow.writes.iter().map(|written| &written.value).filter(|path| !path.name.text.contains('*')) {
        let report = reports.iter().find(|report| report.table == table.to_string());
        of_table(datastores, table, &report.map_or_else(|| run.clone(), |report| as_reported(run, report)), may_create);
    }
}

/// Records such a run for each table that the pattern has loaded before, or else under the pattern's own name.
pub fn unfinished_pattern(datastores: &Datastores, flow: &Flow, pattern: &Pattern, run: &Run) {
    let names = matching::loaded_before(datastores, flow, pattern).unwrap_or_default();
    let whole = &pattern.template.table.value;
    for name in &names {
        of_table(datastores, &Path { name: Name::exact(name), ..whole.clone() }, run, false);
    }
    if names.is_empty() {
        _ = Journal::of(datastores.project).add(&whole.to_string(), run);
    }
}

/// Records a flow that did not begin, or did not come to its end.
pub fn unstarted(datastores: &Datastores, flow: &Flow, run: &Run) {
    unfinished(datastores, flow, run, &[], false);
    flow.patterns.iter().for_each(|pattern| unfinished_pattern(datastores, flow, pattern, run));
}

/// Records the loads whose own transaction could not.
pub fn loaded(datastores: &Datastores, run: &Run, reports: &[TargetReport]) {
    for report in reports.iter().filter(|report| report.loaded.is_some() && !report.is_recorded) {
        _ = Journal::of(datastores.project).add(&report.table, &as_reported(run, report));
    }
}

/// Records a flow that has left no other record: its targets could not be read, or it found nothing to load.
pub fn without_tables(datastores: &Datastores, flow: &Flow, report: &FlowReport, run: Run) {
    let is_pattern = |written: &Placed<Path>| written.value.name.text.contains('*');
    let has_no_table = flow.patterns.is_empty() && flow.writes.iter().all(is_pattern);
    let run = match &report.error {
        Some(error) if has_no_table => run.failed(error),
        None if report.status == Status::Ok && report.targets.iter().all(|target| target.loaded.is_none()) => run,
        _ => return,
    };
    let table = flow.writes.first().map(|written| written.value.to_string()).unwrap_or_default();
    _ = Journal::of(datastores.project).add(&table, &run);
}
