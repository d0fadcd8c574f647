//! The method that a target really gets, which its flow and its sources may limit.

use std::fmt;

use itertools::Itertools;

use super::cdc::Cdc;
use super::checksum::Checksums;
use super::log_table::LogTable;
use super::watermark::Watermark;
use crate::error::{Error, Result};
use crate::place::{ENGINE, Fragment, Placement};
use crate::plan::catalog::{Table, TableKind};
use crate::plan::{Expr, Op, Plan, rules};
use crate::project::datastores::Datastores;
use crate::project::{Delta, Mode, Target};
use crate::sql::{self, Dialect};
use crate::store::Store;
use crate::value::Value;

/// What names keys without looking at every row.
pub enum Finder {
    Watermark(Watermark),
    LogTable(LogTable),
    Cdc(Cdc),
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
    pub warnings: Vec<Error>,
}

pub struct Request<'a> {
    pub target: &'a Target,
    pub placement: &'a Placement,
    /// The result's rows before a mode picks among them, where it does.
    pub unpicked: Option<Plan>,
    pub log: Option<Plan>,
    pub key: &'a [usize],
    /// The target's.
    pub schema: Option<&'a str>,
    pub load_times: &'a [usize],
    pub datastores: &'a Datastores<'a>,
}

impl Request<'_> {
    /// The result without the columns that hold the time of the run.
    pub(super) fn timeless(&self) -> Plan {
        let plan = &self.placement.root.plan;
        let kept = plan.fields.iter().enumerate().filter(|(position, _)| !self.load_times.contains(position));
        rules::simplify(plan.clone().project(kept.map(|(_, field)| (field.renewed(), field.expr()))))
    }

    fn any_expr(&self, test: impl Fn(&Expr) -> bool) -> bool {
        self.timeless().any_expr(&test) || self.placement.moves.iter().any(|step| step.from.plan.any_expr(&test))
    }

    pub(super) fn reads_clock(&self) -> bool {
        self.any_expr(|expr| matches!(expr.op, Op::Now(_)))
    }

    /// Whether a function may read tables that the plan does not show.
    pub(super) fn calls_anything(&self) -> bool {
        self.any_expr(|expr| matches!(&expr.op, Op::Routine(routine) if !routine.immutable))
    }

    /// Whatever could change a row without changing its source rows.
    pub(super) fn definitions(&self) -> String {
        let describe = |fragment: &Fragment| {
            let (mut plan, mut routines) = (fragment.plan.clone(), String::new());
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
            format!(
                "{} {routines}",
                sql::query(&sql::dialect::postgres::Postgres::default(), &plan).unwrap_or_default()
            )
        };
        let tables = self.placement.tables().into_iter().map(|table| version_of(table));
        self.placement.fragments().map(describe).chain(tables).join("\n")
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
        let (target, root, mut method) = (request.target, &request.placement.root, Method::default());
        method.loads_everything = !target.needs_key();
        let stamp = if let Delta::Watermark { column, .. } = &target.delta {
            Some(column.position_in(&root.plan.columns())?)
        } else {
            None
        };
        let scans_stamps = stamp.is_some() && matches!(target.mode, Mode::Sync | Mode::History);
        let finder = match (&target.delta, stamp) {
            _ if method.loads_everything => return Ok(method),
            (Delta::Compare, _) => return Ok(method),
            _ if request.placement.relay.is_some() => {
                return Ok(method.because("the cluster computes the whole result"));
            }
            (Delta::Watermark { lookback, .. }, Some(stamp)) => {
                Some(Ok(Finder::Watermark(Watermark::new(request, stamp, lookback.as_ref())?)))
                    .filter(|_| !scans_stamps)
            }
            (Delta::LogTable { sequence, columns, .. }, _) => {
                let log = LogTable::new(request, sequence, columns)?;
                Some(log.why_incomplete(request)?.map_or(Ok(Finder::LogTable(log)), Err))
            }
            (Delta::Cdc, _)
                if !request.reads_clock()
                    && !request.calls_anything()
                    && let Some(cdc) = Cdc::of_service(request)? =>
            {
                method.finder = Some(Finder::Cdc(cdc));
                method.finish(request, &sql::dialect::local::Local);
                return Ok(method);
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
        let is_timed =
            request.reads_clock() && (scans_stamps || matches!(finder, Some(Ok(Finder::LogTable(_) | Finder::Cdc(_)))));
        match finder {
            _ if is_timed => method.reason = Some("the result depends on the time, which no stamp or log shows".into()),
            Some(Ok(finder)) => method.finder = Some(finder),
            Some(Err(reason)) => method.reason = Some(reason),
            None => {}
        }
        let names_keys =
            method.finder.as_ref().is_some_and(|finder| !matches!(finder, Finder::Cdc(cdc) if !cdc.names_keys()));
        if !names_keys {
            let stamp = stamp.filter(|_| !is_timed);
            let chosen = match database.identity() == &request.datastores.get(&target.table.value.datastore)?.place {
                true if stamp.is_some() => Err("beside the target, that costs no more than a scan of stamps".into()),
                true => Checksums::in_place(request, database)?,
                false => Checksums::across(request, stamp, database.dialect()),
            };
            let reason = chosen.map_or_else(Some, |checksums| method.checksums.insert(checksums).unsigned.clone());
            method.reason = method.reason.take().or(reason);
        }
        method.finish(request, database.dialect());
        Ok(method)
    }

    fn because(self, reason: &str) -> Method {
        Method { reason: Some(reason.into()), ..self }
    }

    fn finish(&mut self, request: &Request, dialect: &dyn Dialect) {
        let has_stamp = self.checksums.as_ref().is_some_and(Checksums::has_stamp);
        let parts = [
            Some(request.placement.root.plan.fields.iter().map(|field| &field.column.ty).join(", ")),
            self.checksums.as_ref().map(|checksums| checksums.fingerprint(dialect)),
            self.finder.as_ref().map(|finder| match finder {
                Finder::Watermark(watermark) => watermark.fingerprint(),
                Finder::LogTable(log) => log.fingerprint.clone(),
                Finder::Cdc(_) => "cdc".into(),
            }),
            // A checksum of the values sees for itself what an edited flow has changed.
            (has_stamp || self.finder.is_some()).then(|| request.definitions()),
        ];
        self.fingerprint = parts.into_iter().flatten().join("\n");
        let tables = request.placement.tables().into_iter().flat_map(|table| {
            if table.kind == TableKind::View { table.shows.clone() } else { vec![table.name.clone()] }
        });
        let trusts_source = has_stamp || matches!(self.finder, Some(Finder::Watermark(_) | Finder::LogTable(_)));
        if trusts_source && (tables.unique().count() > 1 || request.calls_anything()) {
            let what = if has_stamp || matches!(self.finder, Some(Finder::Watermark(_))) {
                "the watermark"
            } else {
                "the log table"
            };
            let warning = Error::project(format!(
                "{} reads several tables, and a change that {what} does not show is missed",
                request.target.table.value
            ));
            self.warnings.push(
                warning
                    .at(&request.target.table.span)
                    .hint("`delta: hash` and `delta: cdc` see changes in all of them"),
            );
        }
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
