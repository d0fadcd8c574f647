//! The cdc delta: the source's own change log names the keys, or at least says whether anything has changed.

use std::sync::Arc;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::keys::Collector;
use super::method::Request;
use crate::error::{Error, Result};
use crate::place::ENGINE;
use crate::plan::catalog::{Table, TableKind, TableName};
use crate::plan::{Plan, facts};
use crate::project::datastores::{Datastores, Opened};
use crate::store::changes::{ChangeLog, Subscription};
use crate::store::{Database, Store};
use crate::value::Column;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Subscribed {
    pub datastore: String,
    pub name: String,
    pub position: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<String>,
}

pub struct Cdc {
    datastore: String,
    tables: Vec<Arc<Table>>,
    /// The table's columns that are the result's key. Empty unless each source row makes one result row.
    key: Vec<Column>,
    /// Where downflow computes the result from a service's rows: the key's positions in those.
    pub input_key: Option<Vec<usize>>,
}

fn log_of(opened: &Opened) -> Result<&dyn ChangeLog> {
    opened.store.change_log().ok_or_else(|| {
        Error::project(format!("`{}` keeps no change log, so it cannot have `delta: cdc`", opened.name))
            .hint("`downflow capture` gives a database's table triggers for `delta: {log_table: ...}`; `delta: hash` needs nothing")
    })
}

/// The same in every run, so that a run that was killed leaves nothing behind that the next would not find.
pub fn subscription_name(database: &dyn Database, table: &TableName) -> Result<String> {
    let readable: String = table
        .name
        .to_lowercase()
        .chars()
        .map(|letter| if letter.is_ascii_alphanumeric() { letter } else { '_' })
        .take(30)
        .collect();
    Ok(format!(
        "downflow_{readable}_{:016x}",
        xxhash_rust::xxh3::xxh3_64(format!("{} {table}", database.lasting_name()?).as_bytes())
    ))
}

/// The source's key columns, if each of its rows makes one of the plan's, and its primary key is at `key`.
fn source_key(plan: &Plan, key: &[usize]) -> Option<Vec<Column>> {
    let (table, sources) = facts::carried(plan, key)?;
    (sources.iter().sorted().eq(table.key.iter().sorted()))
        .then(|| sources.iter().map(|position| table.columns[*position].clone()).collect())
}

impl Cdc {
    /// The inner error is why the log could miss a change, so that another method must be used.
    pub fn new(request: &Request) -> Result<Result<Cdc, String>> {
        let (placement, mut doubts) = (request.placement, Vec::new());
        let tables =
            placement.tables().into_iter().unique_by(|table| (&table.datastore, &table.name)).cloned().collect_vec();
        for table in &tables {
            let opened = request.datastores.get(&table.datastore)?;
            let stored = [&**table].into_iter().filter(|table| table.kind == TableKind::Stored).collect_vec();
            doubts.extend(log_of(&opened)?.check(&stored, opened.read_only)?);
            doubts.extend(stored.is_empty().then(|| {
                "it reads a view, native SQL or another table whose changes are not logged as its own".to_owned()
            }));
        }
        doubts.extend(
            (!placement.moves.is_empty() || tables.is_empty())
                .then(|| "its rows do not come straight from one database".to_owned()),
        );
        let key = source_key(&placement.root.plan, request.key).unwrap_or_default();
        Ok(doubts
            .into_iter()
            .next()
            .map_or(Ok(Cdc { datastore: placement.root.datastore.clone(), tables, key, input_key: None }), Err))
    }

    /// For a result that is made from one service alone. Where the log's keys are of no use, it still says whether
    /// anything has changed.
    pub fn of_service(request: &Request) -> Result<Option<Cdc>> {
        let placement = request.placement;
        let tables =
            placement.tables().into_iter().unique_by(|table| (&table.datastore, &table.name)).cloned().collect_vec();
        let Ok(datastore) = tables.iter().map(|table| &table.datastore).all_equal_value() else { return Ok(None) };
        let opened = request.datastores.get(datastore)?;
        let Store::Service(service) = &opened.store else { return Ok(None) };
        log_of(&opened)?.check(&[], opened.read_only)?;
        let (read, positions) = match &placement.moves[..] {
            [] => (&placement.root, Some(request.key.to_vec())),
            [only] if only.into.datastore == ENGINE => {
                (&only.from, facts::carried(&placement.root.plan, request.key).map(|found| found.1))
            }
            _ => (&placement.root, None),
        };
        let positions = positions.filter(|positions| service.finds_by(&read.plan, positions));
        let key = positions.as_ref().and_then(|positions| source_key(&read.plan, positions)).unwrap_or_default();
        let input_key = positions.filter(|_| !placement.moves.is_empty() && !key.is_empty());
        Ok(Some(Cdc { datastore: datastore.clone(), tables, key, input_key }))
    }

    pub fn names_keys(&self) -> bool {
        !self.key.is_empty()
    }

    pub fn read(
        &self,
        saved: Option<&Subscribed>,
        target: (&dyn Database, &TableName),
        named: &mut Collector,
        datastores: &Datastores,
    ) -> Result<Subscribed> {
        let (source, name) = (datastores.get(&self.datastore)?, subscription_name(target.0, target.1)?);
        let own = saved.filter(|saved| saved.name == name);
        let since = own.map(|saved| saved.position.as_str());
        let subscription = Subscription {
            name: &name,
            tables: &self.tables.iter().map(|table| &**table).collect_vec(),
            key: &self.key,
            since,
            origin: own.and_then(|saved| saved.origin.as_deref()),
        };
        let read = log_of(&source)?.read(&subscription, &mut |key| {
            let Some(key) = key else {
                named.anything(
                    self.names_keys().then(|| "the log has a change that names no key, such as a TRUNCATE".into()),
                );
                return Ok(());
            };
            named.add_logged(key.into_iter())
        })?;
        if since.is_none() || read.lost.is_some() {
            named.anything(read.lost.filter(|_| saved.is_some()));
        }
        Ok(Subscribed { datastore: self.datastore.clone(), name, position: read.position, origin: read.origin })
    }
}

impl Subscribed {
    pub fn confirm(&self, datastores: &Datastores) -> Result<()> {
        log_of(&*datastores.get(&self.datastore)?)?.confirm(&self.name, &self.position)
    }

    /// Drops it from its server, unless `successor` is the same one under another datastore's name.
    pub fn end(&self, successor: Option<&Subscribed>, datastores: &Datastores) -> Result<()> {
        let source = datastores
            .get(&self.datastore)
            .map_err(|error| error.context(format!("{} is no longer used, but cannot be dropped", self.name)))?;
        let is_same = |next: &Subscribed| {
            next.name == self.name
                && datastores.get(&next.datastore).is_ok_and(|next| next.place.database == source.place.database)
        };
        if successor.is_some_and(is_same) { Ok(()) } else { log_of(&source)?.unsubscribe(&self.name).map(drop) }
    }
}
