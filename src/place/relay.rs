//! A cluster's part in a load: it fills an ordinary table beside the target, before the target's transaction begins.

use itertools::Itertools;

use crate::error::{Error, Result};
use crate::plan::Plan;
use crate::plan::catalog::{Table, TableName};
use crate::project::datastores::{Datastores, Opened};
use crate::sql::statement;
use crate::store::Database;
use crate::store::cluster::{Cluster, Question, RelayedDatabase};
use crate::value::Type;

#[derive(Default)]
pub struct Relay {
    pub engine: String,
    pub(super) checks: Vec<CatalogCheck>,
    /// The session properties that its sources need.
    pub(super) properties: Vec<String>,
    /// This is `None` for a target that the cluster cannot reach. Then downflow reads the result from the cluster.
    pub filling: Option<Filling>,
}

pub struct Filling {
    pub table: Table,
    pub(super) catalog: String,
    pub insert: String,
}

/// A question that a database must answer to the cluster as it does to downflow.
pub(super) struct CatalogCheck {
    datastore: String,
    catalog: String,
    question: Question,
}

fn staging_prefix(target: &TableName) -> String {
    format!("_downflow_cluster_{:016x}_", xxhash_rust::xxh3::xxh3_64(target.name.as_bytes()))
}

/// Names a staging table. Each run has its own, since the query of a run that was killed may still be writing.
pub(super) fn staging_name(target: &TableName) -> TableName {
    let name = format!("{}{:.12}", staging_prefix(target), uuid::Uuid::new_v4().simple().to_string());
    TableName { name, ..target.clone() }
}

fn drop_table(database: &dyn Database, name: &TableName) -> Result<()> {
    database.run_script(&statement::drop_if_exists(database.dialect(), name))
}

/// Drops the staging tables of killed runs. The caller holds the target's lock, so no run is using one.
pub fn drop_leftovers(datastores: &Datastores, opened: &Opened, target: &TableName) -> Result<()> {
    let (Some(database), prefix) = (opened.store.database(), staging_prefix(target)) else { return Ok(()) };
    let names = datastores.listing(opened, target.schema.as_deref())?;
    let mut left = names.iter().filter(|name| name.starts_with(&prefix));
    left.try_for_each(|name| drop_table(database, &TableName { name: name.clone(), ..target.clone() }))
}

impl CatalogCheck {
    /// Returns the checks for one catalog. `plan` is what the database runs for the cluster, if it is a source.
    pub(super) fn all(datastore: &str, catalog: &dyn RelayedDatabase, plan: Option<&Plan>) -> Vec<CatalogCheck> {
        let check = |question| CatalogCheck { datastore: datastore.into(), catalog: catalog.name().into(), question };
        catalog.questions(plan).into_iter().map(check).collect()
    }

    fn pass(&self, cluster: &dyn Cluster, datastores: &Datastores) -> Result<()> {
        let CatalogCheck { datastore, catalog, question: Question { direct, relayed, fault, hint } } = self;
        let ours = datastores.get(datastore)?.database()?.rows(direct, &[Type::TEXT])?.concat();
        let theirs = cluster.recall(relayed).map_err(|error| {
            error
                .context(format!("catalog `{catalog}` of `{datastore}`"))
                .hint("the catalog must reach that datastore's database, and allow its `system.query` function")
        })?;
        if ours.iter().map(|value| value.text().ok()).eq(theirs.iter().map(|text| Some(text.as_str()))) {
            return Ok(());
        }
        Err(Error::project(format!("the catalog `{catalog}` {fault} `{datastore}`")).hint(*hint))
    }
}

impl Relay {
    /// Has the cluster do its part. This must come before the target's transaction, whose snapshot needs the rows.
    pub fn carry_out(&self, datastores: &Datastores) -> Result<()> {
        let engine = datastores.get(&self.engine)?;
        let cluster = engine.cluster()?;
        let in_engine = |error: Error| error.context(format!("engine `{}`", self.engine));
        for check in self.checks.iter().unique_by(|check| (&check.datastore, &check.question.relayed)) {
            check.pass(cluster, datastores).map_err(in_engine)?;
        }
        let Some(Filling { table, catalog, insert }) = &self.filling else { return Ok(()) };
        let opened = datastores.get(&table.datastore)?;
        let database = opened.database()?;
        let dialect = database.dialect();
        database.create_table(table, &statement::create(dialect, table, false))?;
        let sent = cluster.fill(insert, catalog, &self.properties).map_err(in_engine)?;
        let arrived = database.number(&statement::count(&statement::all_rows(dialect, table, None)))?;
        if arrived != sent {
            return Err(in_engine(Error::run(format!("it reported {sent} rows, but {arrived} arrived"))));
        }
        dialect.after_filling(table).map_or(Ok(()), |sql| database.execute(&sql).map(drop))
    }

    /// Ends the target's transaction, and drops the staging table. If that fails, the next run drops it.
    pub fn clean_up(&self, datastores: &Datastores) {
        if let Some(Filling { table, .. }) = &self.filling {
            datastores.get(&table.datastore).iter().for_each(|opened| datastores.release(opened));
            _ = datastores.get(&table.datastore).and_then(|opened| drop_table(opened.database()?, &table.name));
        }
    }
}
