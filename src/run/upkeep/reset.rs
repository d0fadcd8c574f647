//! Drops a target's state, its runs, and what `cdc` has made for it.

use itertools::Itertools;

use super::status::databases;
use crate::error::{Error, Result};
use crate::place::relay;
use crate::plan::catalog::Path;
use crate::project::datastores::Datastores;
use crate::state::StateStore;

/// Resets the target, and returns a description of each thing that was dropped.
pub fn reset(datastores: &Datastores, path: &Path) -> Result<Vec<String>> {
    let opened = datastores.get(&path.datastore)?;
    let name = datastores.resolve(path)?;
    let mut dropped = Vec::new();
    opened.check_writable("reset a target there")?;
    if let Some(absence) = opened.store.database().and_then(|database| database.absence()) {
        return Err(absence);
    }
    datastores.lock(path)?;
    let store = StateStore::of(datastores, &opened, &name).ok_or_else(|| Error::internal("no state"))?;
    let state = store.read()?;
    let subscribed = state.as_ref().and_then(|state| state.position.cdc.as_ref());
    if let Some(source) = subscribed.filter(|saved| datastores.project.datastores.contains_key(&saved.datastore)) {
        datastores.get(&source.datastore)?;
    }
    // A first run that failed has left a slot, and no state that names it.
    let serves_others = subscribed
        .filter(|saved| saved.is_shared)
        .map_or(Ok(false), |saved| store.is_subscribed_by_another(&saved.name))?;
    let saved_slot = subscribed.filter(|_| !serves_others).map(|subscribed| subscribed.name.clone());
    let slots = saved_slot.into_iter().chain(store.subscription_name().ok()).unique().collect_vec();
    let sources = databases(datastores, &mut vec![]);
    for (source, slot) in sources.iter().filter(|source| !source.read_only).cartesian_product(&slots) {
        if source.database()?.change_log().map_or(Ok(false), |log| log.unsubscribe(slot))? {
            dropped.push(format!("the replication slot {slot} in {}", source.name));
        }
    }
    if state.is_none() && dropped.is_empty() {
        datastores.table(path)?;
    }
    relay::drop_leftovers(datastores, &opened, &name)?;
    store.reset()?;
    Ok(state.map(|_| format!("the state of {path}")).into_iter().chain(dropped).collect())
}
