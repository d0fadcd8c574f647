//! The one replication slot that serves a pattern's tables, from before the first of them loads until after the last.

use std::rc::Rc;

use itertools::Itertools;

use crate::compile::matching::Match;
use crate::delta::{Member, SharedLog};
use crate::error::{Cause, Error, Result};
use crate::plan::catalog::{Table, TableKind, TableName};
use crate::project::datastores::{Datastores, Opened};
use crate::project::{Delta, Pattern};
use crate::state::StateStore;
use crate::state::position::Subscribed;
use crate::store::changes::{ChangeLog, SharedSubscriptions};

pub struct SharedSlot<'a> {
    /// These connections are the slot's own, since a load lets go of all the locks of those that it uses.
    datastores: Datastores<'a>,
    source: Rc<Opened>,
    target: Rc<Opened>,
    name: String,
    /// Each source table that the log can follow, with its target.
    tables: Vec<(Table, TableName)>,
}

impl<'a> SharedSlot<'a> {
    /// Waits for any other run of the pattern. Returns `None` if the pattern neither needs a slot nor has one.
    pub fn open<'m>(
        datastores: &Datastores<'a>,
        pattern: &Pattern,
        matches: impl Iterator<Item = &'m Match>,
    ) -> Result<Option<SharedSlot<'a>>> {
        let whole = &pattern.template.table.value;
        let source = datastores.get(&pattern.from.value.datastore)?;
        let target = datastores.get(&whole.datastore)?;
        let all_targets = datastores.resolve(whole)?;
        let log = source.store.change_log().filter(|log| log.shared().is_some() && !source.read_only);
        let (Some(log), Some(store)) = (log, StateStore::of(datastores, &target, &all_targets)) else {
            return Ok(None);
        };
        let mut tables = Vec::new();
        for found in matches.filter(|_| matches!(pattern.template.delta, Delta::Cdc)) {
            // A table that the log cannot follow says why in its own load.
            let Ok(table) = datastores.table(&pattern.source_path(&found.source)) else { continue };
            let is_keyed = !table.key.is_empty() || !pattern.template.key.is_empty();
            if table.kind == TableKind::Stored && is_keyed && matches!(log.check(&[&table], false), Ok(None)) {
                tables.push((Table::clone(&table), datastores.resolve(&pattern.target_path(&found.name))?));
            }
        }
        let existing = log.subscription_names()?;
        if tables.is_empty() && existing.is_empty() {
            return Ok(None);
        }
        let name = store.shared_subscription_name(&pattern.from.value.to_string())?;
        if tables.is_empty() && !existing.contains(&name) {
            return Ok(None);
        }
        let datastores = Datastores::new(datastores.project);
        let source = datastores.get(&source.name)?;
        let target = datastores.get(&target.name)?;
        source.database()?.lock(&name)?;
        Ok(Some(SharedSlot { datastores, source, target, name, tables }))
    }

    fn log(&self) -> Result<(&dyn ChangeLog, &dyn SharedSubscriptions)> {
        let log = self.source.change_log()?;
        Ok((log, log.shared().ok_or_else(|| Error::internal("the log cannot be shared"))?))
    }

    /// Returns the subscription that each table's target has saved, whichever that is.
    fn saved(&self) -> Result<Vec<Option<Subscribed>>> {
        self.datastores.forget();
        let of_target = |(_, target): &(Table, TableName)| {
            let store = StateStore::of(&self.datastores, &self.target, target);
            Ok(store.map(|store| store.read()).transpose()?.flatten().and_then(|state| state.position.cdc))
        };
        self.tables.iter().map(of_target).collect()
    }

    /// Reads the log for all tables. Returns `None` if it can follow none.
    pub fn read(&self) -> Result<Option<SharedLog>> {
        let (log, shared) = self.log()?;
        if self.tables.is_empty() {
            return log.unsubscribe(&self.name).map(|_| None);
        }
        let saved = self.saved()?;
        let member = |((table, _), saved): (&(Table, TableName), &Option<Subscribed>)| {
            (table.clone(), saved.clone().filter(|saved| saved.name == self.name))
        };
        let members: Vec<Member> = self.tables.iter().zip(&saved).map(member).collect();
        let own_slot = saved.iter().flatten().filter(|saved| !saved.is_shared).map(|saved| &saved.name);
        match SharedLog::read(shared, &self.name, &members) {
            // The tables' own slots may be all that the server allows. The one that gives way compares every row once.
            Err(error) if error.is_caused_by(Cause::NoRoom) => {
                let dropped =
                    own_slot.map(|name| log.unsubscribe(name)).find_or_last(|dropped| !matches!(dropped, Ok(false)));
                if dropped.transpose()? != Some(true) {
                    return Err(error);
                }
                SharedLog::read(shared, &self.name, &members).map(Some)
            }
            read => read.map(Some),
        }
    }

    /// Lets the server forget what every table has loaded, and drops the slot if no table has a position in it.
    pub fn confirm(&self) -> Result<()> {
        let (log, shared) = self.log()?;
        let saved = self.saved()?.into_iter().flatten().filter(|saved| saved.name == self.name).collect_vec();
        match shared.lowest_needed(&self.name, &saved.iter().map(|saved| saved.position.as_str()).collect_vec())? {
            Some(position) => log.confirm(&self.name, &position),
            None => log.unsubscribe(&self.name).map(drop),
        }
    }
}
