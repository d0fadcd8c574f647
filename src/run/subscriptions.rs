//! Drops the replication slots and publications that a flow's runs have left behind.

use itertools::Itertools;

use crate::compile::reads;
use crate::error::Result;
use crate::plan::catalog::Path;
use crate::project::Flow;
use crate::project::datastores::Datastores;
use crate::state::StateStore;
use crate::store::changes::ChangeLog;

/// After a run, drops each subscription of the flow's targets that no saved position needs, as after a first run that
/// failed or was killed. It also drops one that makes the source's updates fail.
pub fn drop_unused(datastores: &Datastores, flow: &Flow) -> Result<()> {
    if datastores.project.schema_prefix().is_some() {
        return Ok(());
    }
    let read = reads::named(datastores.project, flow).into_iter().map(|path| path.datastore).unique();
    let sources = read.filter_map(|name| datastores.get(&name).ok()).filter(|source| !source.read_only);
    for source in sources.unique_by(|source| source.place.clone()) {
        let Some(log) = source.store.change_log() else { continue };
        let names = log.subscription_names()?;
        if names.is_empty() {
            continue;
        }
        // One target that cannot be reached must not keep the others' slots.
        let tables = flow.targets.iter().map(|target| &target.table.value);
        let outcomes = tables.map(|table| drop_if_unused(datastores, table, log, &names)).collect_vec();
        datastores.release_all();
        outcomes.into_iter().collect::<Result<()>>()?;
    }
    Ok(())
}

fn drop_if_unused(datastores: &Datastores, target: &Path, log: &dyn ChangeLog, names: &[String]) -> Result<()> {
    let opened = datastores.get(&target.datastore)?;
    let table = datastores.resolve(target)?;
    let Some(store) = StateStore::of(datastores, &opened, &table) else { return Ok(()) };
    let name = store.subscription_name()?;
    let is_unused = || -> Result<bool> {
        // Another run may have created the state's table since the schema was listed.
        datastores.forget();
        let state = store.read()?;
        let is_saved = state.and_then(|state| state.position.cdc).is_some_and(|saved| saved.name == name);
        Ok(!is_saved || log.blocks_writes(&name)?)
    };
    if !names.contains(&name) || !is_unused()? {
        return Ok(());
    }
    // Another run may have made it a moment ago, and be about to save its position.
    datastores.lock(target)?;
    let dropped = is_unused().and_then(|is_unused| if is_unused { log.unsubscribe(&name).map(drop) } else { Ok(()) });
    datastores.release(&opened);
    dropped
}
