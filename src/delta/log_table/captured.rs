//! Whether the triggers that `capture` installed still log every change to the tables that a flow reads.

use std::sync::Arc;

use itertools::Itertools;

use crate::delta::request::DeltaRequest;
use crate::error::Result;
use crate::plan::catalog::{Name, Table, TableKind};
use crate::plan::facts;
use crate::store::changes::{Capture, Coverage, SEQUENCE};

/// A log that `capture` made.
pub struct Captured {
    log: Arc<Table>,
    /// The flow's tables that have triggers for this log.
    tables: Vec<(Arc<Table>, Coverage)>,
    /// The log's columns for the result's key.
    key_names: Vec<String>,
}

impl Captured {
    /// Returns `None` for a log that users fill by their own means, and if the database's catalog cannot tell.
    pub fn find(
        request: &DeltaRequest,
        log: &Arc<Table>,
        sequence: &str,
        key_names: Vec<String>,
    ) -> Result<Option<Captured>> {
        let opened = request.datastores.get(&log.datastore)?;
        let Some(database) = opened.store.database().filter(|_| sequence == SEQUENCE) else { return Ok(None) };
        let Some(catalog) = database.log_catalog() else { return Ok(None) };
        if log.key != [0] || log.columns[0].name != SEQUENCE || !catalog.is_numbered_as_by_capture(log)? {
            return Ok(None);
        }
        let mut candidates = Vec::new();
        for table in request.placement.tables() {
            if request.datastores.get(&table.datastore)?.place.database != opened.place.database {
                continue;
            }
            match table.kind {
                TableKind::View => {
                    for shown in &table.shows {
                        candidates.extend(request.datastores.describe(&table.datastore, shown)?);
                    }
                }
                TableKind::Native(_) | TableKind::Planned => {}
                _ => candidates.push(table.clone()),
            }
        }
        let mut tables = Vec::new();
        for table in candidates.into_iter().unique_by(|table| table.name.clone()) {
            let logged = Capture::log_of(&table, log.name.clone());
            match catalog.coverage(&Capture { dialect: database.dialect(), table: &table, log: &logged })? {
                Coverage::NoTriggers => {}
                coverage => tables.push((table, coverage)),
            }
        }
        Ok(Some(Captured { log: log.clone(), tables, key_names }))
    }

    /// Returns a text that changes whenever the triggers may have missed a change.
    pub fn version(&self) -> String {
        let versions = self.tables.iter().filter_map(|(_, coverage)| match coverage {
            Coverage::Whole { version } => Some(version),
            _ => None,
        });
        format!("{:016x}", xxhash_rust::xxh3::xxh3_64(versions.format("\n").to_string().as_bytes()))
    }

    /// Returns why the log could miss a change, if it could.
    pub fn why_incomplete(&self, request: &DeltaRequest) -> Option<String> {
        if self.tables.is_empty() {
            let hint = "`downflow capture --install` adds them";
            return Some(format!(
                "none of the flow's source tables has triggers that write to {} ({hint})",
                self.log.name
            ));
        }
        let of_table = |(table, coverage): &(Arc<Table>, Coverage)| match coverage {
            Coverage::Partial(reason) => Some(reason.clone()),
            _ => self.why_too_narrow(table),
        };
        self.tables.iter().find_map(of_table).or_else(|| self.why_key_differs(request))
    }

    /// A key that has been widened since would be cut or rounded on its way into the log.
    fn why_too_narrow(&self, table: &Table) -> Option<String> {
        let unfit = table.key_columns().find(|part| {
            self.log.column_for(&part.name).is_none_or(|position| !self.log.columns[position].ty.holds(&part.ty))
        })?;
        Some(format!("{} cannot hold every `{}` of {}, which is {}", self.log.name, unfit.name, table.name, unfit.ty))
    }

    /// The triggers log the table's own values, which are not the result's keys if the flow computes those.
    fn why_key_differs(&self, request: &DeltaRequest) -> Option<String> {
        let plan = &request.placement.root.plan;
        // A plan that does more than map one table gets this far only if the user has said to trust the log.
        facts::carried(plan, &[])?;
        let is_logged = facts::carried(plan, request.key).is_some_and(|(table, sources)| {
            let names = sources.iter().map(|source| &table.columns[*source].name);
            names.zip(&self.key_names).all(|(name, logged)| Name::loose(logged).matches(name))
        });
        (!is_logged).then(|| format!("the result's key is not the one that {} holds", self.log.name))
    }
}
