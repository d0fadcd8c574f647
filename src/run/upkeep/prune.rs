//! Deletes the entries of a log table that have been loaded.

use itertools::Itertools;

use crate::compile::reads;
use crate::error::{Error, Result};
use crate::plan::bind::path_of;
use crate::plan::catalog::Path;
use crate::project::Delta;
use crate::project::datastores::Datastores;
use crate::sql::statement::{self, ReadEntries};
use crate::state::StateStore;
use crate::state::position::Progress;
use crate::value::Column;

const MOST_RANGES: usize = 200;

/// Deletes the entries that every target of this project has loaded, and returns their number and those targets.
pub fn prune(datastores: &Datastores, log: &Path) -> Result<(u64, Vec<String>)> {
    let opened = datastores.get(&log.datastore)?;
    let table = datastores.table(log)?;
    let project = datastores.project;
    opened.check_writable("prune a log there")?;
    let database = opened.database()?;
    let known = project.datastores.keys().cloned().collect_vec();
    let place = datastores.table_identity(log)?;
    let mut conditions = Vec::new();
    let mut readers = Vec::new();
    for flow in project.flows.values() {
        // A flow with a mistake may be a reader.
        Error::all(flow.mistakes.clone())?;
        for target in &flow.targets {
            let Delta::LogTable { log: named, sequence, .. } = &target.delta else { continue };
            let is_it = |path: &Path| datastores.table_identity(path).map(|other| other == place);
            let is_step = matches!(&named.value[..], [only] if flow.steps.iter().any(|step| only.matches(&step.name)));
            let paths = match is_step {
                true => reads::named(project, flow),
                false => vec![path_of(&named.value, &known, flow.datastore.as_deref())?],
            };
            if !paths.iter().map(is_it).process_results(|mut found| found.any(|found| found))? {
                continue;
            }
            if is_step {
                let why = "reads its log through a step, so downflow cannot tell which entries it has loaded";
                let error = Error::project(format!("{} {why}", target.table.value));
                return Err(error.at(&named.span).hint("delete old entries yourself"));
            }
            let reader = datastores.get(&target.table.value.datastore)?;
            let name = datastores.resolve(&target.table.value)?;
            let state = StateStore::of(datastores, &reader, &name).map(|store| store.read()).transpose()?.flatten();
            let progress = state.and_then(|state| state.position.log_table).unwrap_or_default();
            conditions.push(loaded(&table.columns[sequence.position_in(&table.columns)?], &progress));
            readers.push(target.table.value.to_string());
        }
    }
    if readers.is_empty() {
        return Err(Error::project(format!("no target of this project has {log} as its `log_table`")));
    }
    Ok((database.execute(&statement::delete_read(database.dialect(), &table, &conditions))?, readers))
}

/// The entries from `Progress::first_needed` on stay, so that the next run sees that it has missed none.
fn loaded<'a>(number: &'a Column, progress: &Progress) -> ReadEntries<'a> {
    let gaps = progress.gaps.chunks(progress.gaps.len().div_ceil(MOST_RANGES).max(1));
    let except = gaps.map(|gaps| gaps[0].first.max(-i64::MAX)..=gaps[gaps.len() - 1].last).collect();
    ReadEntries { number, below: progress.first_needed(), except }
}
