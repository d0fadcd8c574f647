//! The method that a target really gets, which its flow and its sources may limit.

use std::fmt;

use itertools::Itertools;

use super::cdc::Cdc;
use super::checksum::Checksums;
use super::log_table::LogTable;
use super::proof::{self, Shortcut};
use super::watermark::Watermark;
use crate::error::Result;
use crate::place::{ENGINE, Fragment, Placement};
use crate::plan::catalog::{Table, TableKind};
use crate::plan::{Expr, Op, Plan, rules};
use crate::project::datastores::Datastores;
use crate::project::{Delta, Target};
use crate::sql::dialect::local::Local;
use crate::sql::{self, Dialect};
use crate::store::definitions::Definitions;
use crate::store::{Identity, Store};
use crate::value::Value;

/// What names keys without looking at every row.
pub enum Finder {
    Watermark(Watermark),
    LogTable(LogTable),
    Cdc(Cdc),
}

impl Finder {
    fn shortcut(&self) -> Shortcut {
        match self {
            Finder::Watermark(_) => Shortcut::Watermark,
            Finder::LogTable(_) => Shortcut::LogTable,
            Finder::Cdc(_) => Shortcut::ChangeLog,
        }
    }
}

/// With neither a finder nor a checksum, every row is compared.
#[derive(Default)]
pub struct Method {
    pub(super) finder: Option<Finder>,
    pub checksums: Option<Checksums>,
    loads_everything: bool,
    /// Why it is not simply what was asked for.
    reason: Option<String>,
    /// All that its memory depends on, on the sources' side.
    pub fingerprint: String,
}

pub struct Request<'a> {
    pub target: &'a Target,
    /// The result before it was placed.
    pub result: &'a Plan,
    pub placement: &'a Placement,
    /// The result's rows before a mode picks among them, where it does.
    pub unpicked: Option<Plan>,
    pub log: Option<Plan>,
    pub key: &'a [usize],
    /// The target's.
    pub table: &'a Table,
    pub load_times: &'a [usize],
    pub datastores: &'a Datastores<'a>,
}

impl Request<'_> {
    /// The result without the columns that hold the time of the run.
    pub(super) fn timeless(&self) -> Plan {
        self.without_load_times(&self.placement.root.plan)
    }

    fn without_load_times(&self, plan: &Plan) -> Plan {
        let kept = plan.fields.iter().enumerate().filter(|(position, _)| !self.load_times.contains(position));
        rules::simplify(plan.clone().project(kept.map(|(_, field)| (field.renewed(), field.expr()))))
    }

    /// Looks at every expression, wherever it runs, but for the columns that hold the time of the run.
    pub(super) fn any_expr(&self, test: impl Fn(&Expr) -> bool) -> bool {
        self.without_load_times(self.result).any_expr(test)
    }

    /// Each table that is read, once.
    pub(super) fn inputs(&self) -> Vec<&Table> {
        let tables = self.placement.tables().into_iter().map(|table| &**table);
        tables.unique_by(|table| (&table.datastore, &table.name, &table.kind)).collect()
    }

    /// The flow's SQL, its functions and its tables' columns: what could change a row while its input rows stay.
    pub(super) fn definitions(&self) -> Result<String> {
        let queries: Vec<String> =
            self.placement.fragments().map(|fragment| self.definition_of(fragment)).try_collect()?;
        Ok(queries.into_iter().chain(self.inputs().into_iter().map(version_of)).join("\n"))
    }

    fn definition_of(&self, fragment: &Fragment) -> Result<String> {
        let mut plan = fragment.plan.clone();
        let mut routines = String::new();
        rules::for_each_step(&mut plan, &mut |step| {
            step.walk_mut(&mut |plan| {
                // A scratch table's number depends on what else the run has planned.
                if let crate::plan::Node::Scan { table, alias, .. } = &mut plan.node
                    && table.kind == TableKind::Scratch
                {
                    std::sync::Arc::make_mut(table).name.name.clear();
                    *alias = "scratch".into();
                }
                for expr in plan.exprs_mut() {
                    expr.walk_mut(&mut |expr| match &mut expr.op {
                        Op::Now(now) => *now = 0,
                        Op::Routine(routine) => routines += &routine.version,
                        _ => {}
                    });
                }
            });
        });
        let opened = (fragment.datastore != ENGINE).then(|| self.datastores.get(&fragment.datastore)).transpose()?;
        let database = opened.as_ref().and_then(|opened| opened.store.database());
        let query = sql::query(database.map_or(&Local as &dyn Dialect, |database| database.dialect()), &plan)?;
        Ok(format!("{query} {routines}"))
    }

    /// Which database each input is in, and all that its rows are made with there. A position in a source means
    /// nothing once this has changed.
    fn sources(&self) -> Result<String> {
        let describe = |table: &Table| {
            let opened = self.datastores.get(&table.datastore)?;
            let Identity { database, user, settings } = &opened.place;
            let Some(source) = opened.store.database() else { return Ok(format!("{database} {user} {settings}")) };
            let definitions = Definitions::of_table(source, table)?.map(|definitions| definitions.fingerprint());
            Ok(format!("{} {user} {settings} {definitions:?}", source.lasting_name()?))
        };
        self.inputs().into_iter().map(describe).process_results(|mut sources| sources.join("\n"))
    }
}

pub(super) fn version_of(table: &Table) -> String {
    let columns = table.columns.iter().map(|column| {
        format!(
            "{} {} {:?}",
            column.name,
            column.ty,
            column.native.as_ref().and_then(|native| native.enumeration.as_ref())
        )
    });
    format!("{} {} {} {} {}", table.datastore, table.name, table.identity, table.version, columns.format(", "))
}

impl Method {
    pub fn choose(request: &Request) -> Result<Method> {
        let target = request.target;
        let root = &request.placement.root;
        let mut method = Method { loads_everything: !target.needs_key(), ..Method::default() };
        let mut stamp = match &target.delta {
            Delta::Watermark { column, .. } => Some(column.position_in(&root.plan.columns())?),
            _ => None,
        };
        if method.loads_everything || matches!(target.delta, Delta::Compare) {
            return Ok(method);
        }
        if request.placement.relay.is_some() {
            return Ok(method.because("the cluster computes the whole result"));
        }
        if let Some(reason) = proof::obstacle(request, Shortcut::SavedState)? {
            return Ok(method.because(&reason));
        }
        let asked_for = match (&target.delta, stamp) {
            (Delta::Watermark { lookback, .. }, Some(stamp)) => {
                let watermark = Watermark::new(request, stamp, lookback.as_ref())?;
                Some(Ok(Finder::Watermark(watermark)))
            }
            (Delta::LogTable { sequence, columns, .. }, _) => {
                let log = LogTable::new(request, sequence, columns)?;
                Some(log.why_incomplete(request)?.map_or(Ok(Finder::LogTable(log)), Err))
            }
            (Delta::Cdc, _) if let Some(cdc) = Cdc::of_service(request)? => {
                if let Some(reason) = proof::obstacle(request, Shortcut::ChangeLog)? {
                    return Ok(method.because(&reason));
                }
                method.finder = Some(Finder::Cdc(cdc));
                return method.finish(request, &Local);
            }
            (Delta::Cdc, _) => Some(Cdc::new(request)?.map(Finder::Cdc)),
            _ => None,
        };
        let source = (root.datastore != ENGINE).then(|| request.datastores.get(&root.datastore)).transpose()?;
        let Some(database) = source.as_ref().and_then(|source| source.store.database()) else {
            return Ok(method.because(match source.as_ref().map(|source| &source.store) {
                Some(Store::Service(_)) => "an OData service computes no checksums; `delta: cdc` uses its delta links",
                Some(_) => "a file must be read whole",
                None => "downflow computes the result, so it reads all the rows anyway",
            }));
        };
        let by_key = root.having_keys(
            request.key.iter().map(|position| root.plan.fields[*position].expr()).collect(),
            vec![vec![Value::Null; request.key.len()]],
        );
        if let Err(declined) = sql::query(database.dialect(), &by_key.plan) {
            return Ok(method.because(&declined.reason));
        }
        match asked_for {
            Some(Ok(finder)) => {
                method.reason = proof::obstacle(request, finder.shortcut())?;
                // Only a scan of all keys and stamps finds the rows that are gone.
                let scans_stamps = stamp.is_some() && target.mode.owns_table();
                method.finder = Some(finder).filter(|_| method.reason.is_none() && !scans_stamps);
                stamp = stamp.filter(|_| method.reason.is_none());
            }
            Some(Err(reason)) => method.reason = Some(reason),
            None => {}
        }
        let names_keys =
            method.finder.as_ref().is_some_and(|finder| !matches!(finder, Finder::Cdc(cdc) if !cdc.names_keys()));
        if !names_keys {
            let chosen = match database.identity() == &request.datastores.get(&target.table.value.datastore)?.place {
                true if stamp.is_some() => Err("beside the target, that costs no more than a scan of stamps".into()),
                true => Checksums::in_place(request, database)?,
                false => Checksums::across(request, stamp, database.dialect())?,
            };
            let reason = chosen.map_or_else(Some, |checksums| method.checksums.insert(checksums).unsigned.clone());
            method.reason = method.reason.take().or(reason);
        }
        method.finish(request, database.dialect())
    }

    fn because(self, reason: &str) -> Method {
        Method { reason: Some(reason.into()), ..self }
    }

    fn finish(mut self, request: &Request, dialect: &dyn Dialect) -> Result<Method> {
        let mut parts = vec![request.placement.root.plan.fields.iter().map(|field| &field.column.ty).join(", ")];
        parts.extend(self.checksums.as_ref().map(|checksums| checksums.fingerprint(dialect)));
        parts.extend(self.finder.as_ref().map(|finder| match finder {
            Finder::Watermark(watermark) => watermark.fingerprint(),
            Finder::LogTable(log) => log.fingerprint.clone(),
            Finder::Cdc(_) => "cdc".into(),
        }));
        // A checksum of the values sees for itself what an edited flow or another source has changed.
        if self.finder.is_some() || self.checksums.as_ref().is_some_and(Checksums::has_stamp) {
            parts.extend([request.definitions()?, request.sources()?]);
        }
        self.fingerprint = parts.join("\n");
        Ok(self)
    }

    /// Whether it relies on saved state.
    pub fn remembers(&self) -> bool {
        self.checksums.is_some() || self.finder.is_some()
    }

    /// Whether it keeps checksums in the ledger of digests.
    pub fn keeps_digests(&self) -> bool {
        self.checksums.as_ref().is_some_and(|checksums| !checksums.is_in_place())
    }
}

impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let thorough = match &self.checksums {
            _ if self.loads_everything => "none: every row is loaded".into(),
            Some(checksums) => checksums.to_string(),
            None => "compare".into(),
        };
        match &self.finder {
            Some(Finder::Watermark(_)) => f.write_str("watermark")?,
            Some(Finder::LogTable(_)) => f.write_str("log table")?,
            Some(Finder::Cdc(cdc)) if cdc.names_keys() => f.write_str("cdc")?,
            Some(Finder::Cdc(_)) => write!(f, "cdc: any entry in the log starts a {thorough}")?,
            None => f.write_str(&thorough)?,
        }
        self.reason.iter().try_for_each(|reason| write!(f, ", since {reason}"))
    }
}
