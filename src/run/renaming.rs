//! Renames a target and its columns, with its state. This commits by itself, so that no reader waits for the load.

use crate::compile::TargetPlan;
use crate::error::Result;
use crate::project::datastores::Datastores;
use crate::state::StateStore;
use crate::store::Access;

/// The target's lock must be held.
pub fn rename(plan: &TargetPlan, datastores: &Datastores) -> Result<()> {
    let layout = &plan.layout;
    let Some(renaming) = &layout.renaming else { return Ok(()) };
    let [Some(old), Some(new)] =
        [&renaming.stored.name, &layout.table.name].map(|name| StateStore::of(datastores, &plan.opened, name))
    else {
        return Ok(());
    };
    let database = new.database;
    let is_moved = old.target != new.target;
    if is_moved {
        database.lock(&datastores.identity_of(&plan.opened.name, old.target.clone())?.table.to_string())?;
        let schemas = database.schemas()?;
        let missing = new.target.schema.as_ref().filter(|schema| !schemas.contains(schema));
        missing
            .and_then(|schema| database.dialect().create_schema(schema))
            .map_or(Ok(()), |sql| database.create_schema(&sql))?;
        new.prepare_like(&old)?;
    }
    database.begin(Access::Load, &[])?;
    // Where DDL commits, the state is under both names for as long as the table may have either.
    if is_moved {
        new.copy_from(&old)?;
    }
    renaming.statements.iter().try_for_each(|(table, sql)| database.alter(table, sql))?;
    layout.state.iter().try_for_each(|state| new.save(state))?;
    if is_moved {
        old.clear_ledgers()?;
    }
    database.commit()
}
