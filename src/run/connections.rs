//! The databases that one flow uses, each with one transaction.

use std::collections::BTreeMap;
use std::rc::Rc;

use itertools::Itertools;

use crate::compile::FlowPlan;
use crate::error::{Error, Fault, Result};
use crate::place::{Host, MoveKind};
use crate::plan::catalog::Table;
use crate::project::datastores::{Datastores, Opened};
use crate::store::{Access, Database, Identity};

struct UsedDatabase {
    opened: Rc<Opened>,
    access: Access,
}

impl UsedDatabase {
    fn with<T>(&self, work: impl FnOnce(&dyn Database) -> Result<T>) -> Result<T> {
        work(self.opened.database()?).map_err(|error| error.context(format!("datastore `{}`", self.opened.name)))
    }

    fn check_snapshot(&self) -> Result<()> {
        self.opened.database()?.table_outside_snapshot()?.map_or(Ok(()), |table| Err(changed_meanwhile(&table)))
    }
}

/// Returns a transient error, since another try, with a new plan and snapshot, will see the table whole.
fn changed_meanwhile(table: &str) -> Error {
    Error::run(format!("{table} was altered, reloaded or replaced while the flow was reading it"))
        .without_values()
        .blame(Fault::Transient)
}

pub struct Connections<'a> {
    datastores: &'a Datastores<'a>,
    by_place: BTreeMap<Identity, UsedDatabase>,
}

impl<'a> Connections<'a> {
    pub fn of(plan: &FlowPlan, datastores: &'a Datastores) -> Result<Self> {
        let mut connections = Connections { datastores, by_place: BTreeMap::new() };
        for target in &plan.targets {
            connections.add(&target.opened.name, Access::Load)?;
        }
        for placement in plan.placements() {
            let mut read = placement.fragments().filter_map(|fragment| fragment.host.datastore());
            read.try_for_each(|name| connections.add(name, Access::Read))?;
            for step in &placement.moves {
                match &step.how {
                    MoveKind::Calling { datastore, .. } => connections.add(datastore, Access::Read)?,
                    _ if Host::of(&step.into) == Host::Engine => {}
                    _ => connections.add(&step.into.datastore, Access::Stage)?,
                }
            }
        }
        Ok(connections)
    }

    fn add(&mut self, datastore: &str, access: Access) -> Result<()> {
        let opened = self.datastores.get(datastore)?;
        if opened.store.database().is_some() {
            let known = self.by_place.entry(opened.place.clone()).or_insert(UsedDatabase { opened, access });
            known.access = known.access.max(access);
        }
        Ok(())
    }

    fn sources(&self) -> impl Iterator<Item = &UsedDatabase> {
        self.by_place.values().filter(|connection| connection.access < Access::Load)
    }

    fn written(&self) -> impl Iterator<Item = &UsedDatabase> {
        self.by_place.values().filter(|connection| connection.access == Access::Load)
    }

    /// Takes a snapshot of each database, and fails if a source is no longer as it was planned for.
    pub fn begin(&self, plan: &FlowPlan, recreated: &[&Table]) -> Result<()> {
        // A cluster reads the sources on connections of its own, so its placement holds only downflow's own SQL.
        let direct = plan.placements().filter(|placement| placement.relay.is_none());
        let read = direct.flat_map(|placement| placement.tables()).map(|table| &**table);
        let tables =
            read.chain(plan.targets.iter().filter_map(|target| target.layout.existing.as_deref())).collect_vec();
        for (place, connection) in &self.by_place {
            let is_there =
                |table: &&Table| self.datastores.get(&table.datastore).is_ok_and(|opened| opened.place == *place);
            let tables = tables.iter().copied().filter(is_there).collect_vec();
            let database = connection.opened.database()?;
            let recreated = recreated.iter().copied().filter(is_there).collect_vec();
            match database.recreate() {
                Some(recreate) => recreate.begin_recreating(connection.access, &tables, &recreated)?,
                None => database.begin(connection.access, &tables)?,
            }
            // A target may have been altered by this very run, and its lock keeps other runs away.
            let targets = plan.targets.iter().filter(|target| target.opened.place.database == place.database);
            let targets = targets.map(|target| &target.layout.table.name).collect_vec();
            let sources = tables.into_iter().filter(|table| !targets.contains(&&table.name));
            for table in sources.unique_by(|table| (&table.name, &table.kind)) {
                if !database.is_unchanged(table)? {
                    let name = table.name.to_string();
                    let name = if table.is_query() { "a table behind a view or native SQL" } else { &name };
                    return Err(changed_meanwhile(name));
                }
            }
        }
        Ok(())
    }

    /// Ends the transactions that only read, once it is sure that they saw one snapshot.
    pub fn release_sources(&self) -> Result<()> {
        self.sources().try_for_each(UsedDatabase::check_snapshot)?;
        self.sources().for_each(|source| self.datastores.release(&source.opened));
        Ok(())
    }

    /// Checks the snapshots of the databases that are written, since those may have been read too.
    pub fn check_other_snapshots(&self) -> Result<()> {
        self.written().try_for_each(UsedDatabase::check_snapshot)
    }

    /// Checks deferred constraints if several databases will commit, since the first commit cannot be taken back.
    pub fn check_deferred(&self) -> Result<()> {
        let mut several = self.written().filter(|_| self.written().count() > 1);
        several.try_for_each(|written| written.with(|database| database.check_deferred()))
    }

    pub fn commit(&self) -> Result<()> {
        self.written().try_for_each(|written| written.with(|database| database.commit()))
    }
}
