//! Records the runs that no load's own transaction has: those that failed or were skipped, and those of files.
//!
//! Nothing here fails a run, whose own outcome matters more.

use crate::compile::matching;
use crate::error::Result;
use crate::plan::catalog::{Name, Path};
use crate::project::datastores::Datastores;
use crate::project::{Flow, Pattern};
use crate::report::TargetReport;
use crate::state::{Journal, Run, RunHistory, StateStore};

/// Returns whether the run is now beside the target. It creates the ledger only with `may_create`.
fn in_ledger(datastores: &Datastores, table: &Path, run: &Run, may_create: bool) -> Result<bool> {
    let opened = datastores.get(&table.datastore)?;
    let name = datastores.resolve(table)?;
    let Some(state) = StateStore::of(datastores, &opened, &name) else { return Ok(false) };
    opened.check_writable("record a run")?;
    let history = RunHistory(&state);
    if state.database.absence().is_some() || !may_create && !history.exists()? {
        return Ok(false);
    }
    history.prepare()?;
    history.save_failure(run)?;
    datastores.forget();
    Ok(true)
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
        let report = reports.iter().find(|report| report.loaded.as_ref() == Some(table));
        of_table(
            datastores,
            table,
            &Run { counts: report.map_or(run.counts, |report| report.counts), ..run.clone() },
            may_create,
        );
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

pub fn of_files(datastores: &Datastores, run: &Run, reports: &[TargetReport]) {
    let is_file = |path: &Path| datastores.kind(&path.datastore).is_some_and(|kind| kind.has_tables_option());
    for report in reports.iter().filter(|report| report.loaded.as_ref().is_some_and(is_file)) {
        _ = Journal::of(datastores.project).add(&report.table, &Run { counts: report.counts, ..run.clone() });
    }
}
