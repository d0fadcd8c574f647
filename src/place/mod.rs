//! What runs where, and why. Each database gets the largest parts that its dialect can write; the engine does the rest.

mod carried;
pub mod cluster;
mod execute;
mod fragment;
mod joins;
pub mod relay;
mod routines;
mod segments;
mod semi_joins;
mod split;
mod stage;
mod statements;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use itertools::Itertools;

pub use execute::{ChunkConsumer, Executor, rows_in};
pub use fragment::{Fragment, Host};
pub use statements::Statement;

use crate::error::{Error, Result};
use crate::plan::catalog::Table;
use crate::plan::rules::{self, prune_columns};
use crate::plan::{ColumnId, Expr, Field, Node, Op, Plan, facts};
use crate::project::Pushdown;
use crate::project::datastores::Datastores;
use crate::sql::{self, Declined, Rendered, dialect::local::Local};
use crate::store::Identity;
use crate::store::cluster::Cluster;
use crate::value::{Column, Type};

/// Fills a scratch table that a later fragment reads.
pub struct Move {
    pub from: Fragment,
    pub into: Arc<Table>,
    pub how: MoveKind,
}

pub enum MoveKind {
    Copy,
    /// If the engine's `keys` turn out to be few, only the rows whose `columns` match one are read.
    Matching {
        keys: Plan,
        columns: Vec<Expr>,
        most: u64,
    },
    /// The rows are sent to `datastore` in batches, and `results` are computed of them there.
    Calling {
        datastore: String,
        results: Vec<Expr>,
    },
}

/// An operation that is left to the engine.
#[derive(Clone, PartialEq, serde::Serialize)]
pub struct LeftOver {
    pub step: String,
    pub operation: &'static str,
    pub reason: String,
    pub hint: String,
}

pub struct Placement {
    pub moves: Vec<Move>,
    pub root: Fragment,
    pub left_over: Vec<LeftOver>,
    pub pushdown: Pushdown,
    /// What a cluster does before the root is read.
    pub relay: Option<Box<relay::Relay>>,
    /// Notes on the placement for the run's report.
    pub notes: Vec<String>,
}

impl Placement {
    pub fn fragments(&self) -> impl Iterator<Item = &Fragment> {
        self.moves.iter().map(|step| &step.from).chain([&self.root])
    }

    /// Estimates how many rows will pass through downflow, if any do.
    pub fn expected_rows(&self) -> Option<u64> {
        let is_read_whole = |fragment: &Fragment| !facts::is_summary(&fragment.plan);
        let estimates =
            self.fragments().map(|fragment| facts::estimated_rows(&fragment.plan).filter(|_| is_read_whole(fragment)));
        estimates.sum::<Option<u64>>().filter(|_| self.pushdown != Pushdown::Full)
    }

    /// Lists the tables that are read, without those that the placement itself fills.
    pub fn tables(&self) -> Vec<&Arc<Table>> {
        self.fragments().flat_map(|fragment| fragment.plan.tables()).filter(|table| !table.is_temporary()).collect()
    }
}

#[derive(Clone, Copy)]
pub struct PlacementRules {
    pub pushes_down: bool,
    /// This is off for commands that must write nothing.
    pub may_stage: bool,
}

/// Returns a name that no other scratch table of this process has.
pub fn scratch_name(purpose: &str) -> String {
    static NEXT: AtomicU32 = AtomicU32::new(1);
    format!("_downflow_{purpose}_{}", NEXT.fetch_add(1, Ordering::Relaxed))
}

struct Placer<'a> {
    datastores: &'a Datastores<'a>,
    rules: PlacementRules,
    /// Where a plan that reads no table runs.
    home: Option<&'a str>,
    moves: Vec<Move>,
    left_over: Vec<LeftOver>,
    /// Set once the plan is known not to run in one place.
    is_splitting: bool,
    /// The cluster that the databases get their parts from, if there is one.
    cluster: Option<&'a dyn Cluster>,
    /// The shared steps that the engine holds, each as the plan that reads it there.
    held: HashMap<ColumnId, Plan>,
}

/// Places a query whose rows downflow itself reads, and for which no rows may be staged in a database.
pub fn for_reading(plan: Plan, datastores: &Datastores, pushes_down: bool) -> Result<Placement> {
    place(plan, None, datastores, PlacementRules { pushes_down, may_stage: false })
}

/// Decides what runs where. `home` is the datastore that the rows are for, unless downflow itself reads them.
pub fn place(plan: Plan, home: Option<&str>, datastores: &Datastores, rules: PlacementRules) -> Result<Placement> {
    let mut placer = Placer::new(datastores, rules, home);
    let staged = placer.stage(rules::simplify(plan))?;
    let root = placer.fragment(staged)?;
    let stays = |from: &Host, to: &Host| {
        let Some(name) = from.datastore() else { return Ok::<_, Error>(false) };
        Ok(placer.place_of(from)? == placer.place_of(to)? && datastores.get(name)?.store.database().is_some())
    };
    let last_hop = (&root.host, home.map_or(Host::Engine, |name| Host::Datastore(name.into())));
    let hops = placer.moves.iter().map(|step| (&step.from.host, Host::of(&step.into))).chain([last_hop]);
    let pushdown = match hops.map(|(from, to)| stays(from, &to)).process_results(|mut hops| hops.all(|stays| stays))? {
        _ if !placer.left_over.is_empty() => Pushdown::Partial,
        true => Pushdown::Full,
        false => Pushdown::Source,
    };
    Ok(Placement { moves: placer.moves, root, left_over: placer.left_over, pushdown, relay: None, notes: vec![] })
}

/// Lists the hosts whose tables or functions the plan names.
fn hosts_of(plan: &Plan) -> Vec<Host> {
    let mut hosts = plan.tables().into_iter().map(|table| Host::of(table)).collect_vec();
    for expr in plan.operators().into_iter().flat_map(Plan::exprs) {
        expr.walk(&mut |part| {
            if let Op::Routine(routine) = &part.op {
                hosts.push(Host::Datastore(routine.datastore.clone()));
            }
        });
    }
    hosts.into_iter().unique().collect()
}

impl<'a> Placer<'a> {
    fn new(datastores: &'a Datastores<'a>, rules: PlacementRules, home: Option<&'a str>) -> Self {
        let held = HashMap::new();
        Placer { datastores, rules, home, moves: vec![], left_over: vec![], is_splitting: false, cluster: None, held }
    }

    fn place_of(&self, host: &Host) -> Result<Option<Identity>> {
        host.datastore().map(|name| Ok(self.datastores.get(name)?.place.clone())).transpose()
    }

    /// Names the one datastore that can run all of `plan`, or says why there is none.
    fn site(&self, plan: &Plan) -> Rendered<String> {
        let hosts = hosts_of(plan);
        let Some(names) = hosts.iter().map(Host::datastore).collect::<Option<Vec<_>>>() else {
            return Err(Declined::new("its input is computed in downflow").hint("it is pushed down once its input is"));
        };
        let opened: Vec<_> = names.iter().map(|name| self.datastores.get(name)).try_collect()?;
        let places = opened.iter().unique_by(|opened| &opened.place).collect_vec();
        if let Some(plain) = places.iter().find(|opened| !opened.store.computes()) {
            return plain.store.request(&plain.name, plan).map(|_| plain.name.clone());
        }
        if let [first, second, ..] = places[..] {
            let what = if first.place.database == second.place.database {
                "reach the database as different users, or with different settings"
            } else {
                "are different databases"
            };
            let lift = if places.iter().all(|opened| opened.read_only) { ", which must not be read_only" } else { "" };
            return Err(Declined::new(format!("`{}` and `{}` {what}", first.name, second.name)).hint(format!(
                "read the smaller side in a step with `stage: DATASTORE`, naming the other side's datastore{lift}"
            )));
        }
        if !self.rules.pushes_down && plan.picked_columns().is_none() {
            return Err(Declined::new("--no-pushdown was given").hint("run without it"));
        }
        if self.is_splitting && rules::shared_steps(plan).values().any(|step| facts::may_vary_by_itself(&step.plan)) {
            return Err(Declined::new("it reads a step that might give other rows if it ran twice")
                .hint("give that step `stage: DATASTORE`"));
        }
        let needs_none = || Declined::new("it reads no table of a database").hint("nothing needs to be done");
        let name = names.first().copied().or(self.home).ok_or_else(needs_none)?;
        let source = self.datastores.get(name)?;
        match source.store.database() {
            None if names.is_empty() => Err(needs_none()),
            Some(database) if !database.can_reread_scratch() && stage::is_reread(plan) => {
                Err(Declined::new(format!("`{name}` cannot read a staged step twice in one statement"))
                    .hint("stage a copy of the step for each use"))
            }
            Some(_) if self.cluster.is_some_and(|cluster| !cluster::can_relay(cluster, &source, plan)) => {
                Err(Declined::new("its meaning may depend on settings that only downflow's own connections have"))
            }
            _ => source.store.request(name, plan).map(|_| name.into()),
        }
    }

    /// Makes `plan` one that a single datastore runs, adding the moves that this takes.
    fn fragment(&mut self, mut plan: Plan) -> Result<Fragment> {
        prune_columns::apply(&mut plan);
        let was_splitting = std::mem::replace(&mut self.is_splitting, false);
        let whole = self.site(&plan).ok().map(|datastore| Fragment::in_datastore(datastore, plan.clone()));
        let fragment = match whole.map_or_else(|| self.gather(&plan), |whole| Ok(Some(whole)))? {
            Some(fragment) => fragment,
            None => {
                self.is_splitting = true;
                self.in_engine(plan)?
            }
        };
        self.is_splitting = was_splitting;
        Ok(fragment)
    }

    fn in_engine(&mut self, plan: Plan) -> Result<Fragment> {
        let origin = plan.origin.clone();
        let plan = self.in_segments(plan)?;
        let plan = self.split(self.arranged(plan), true)?;
        sql::query(&Local, &plan).map_err(|declined| origin.span.iter().fold(declined.into(), Error::at))?;
        Ok(Fragment::in_engine(plan))
    }

    /// Has the engine hold a fragment's rows, and returns the plan that reads them there.
    fn hold(&mut self, mut from: Fragment, how: MoveKind) -> Plan {
        if from.plan.fields.is_empty() {
            from.plan = with_a_column(from.plan);
        }
        let table = Table::held(scratch_name("input"), numbered_columns(&from.plan));
        let into = Arc::new(Table { estimated_rows: facts::estimated_rows(&from.plan), ..table });
        let held = Plan { fields: from.plan.fields.clone(), ..Plan::scan(into.clone(), from.plan.origin.clone()) };
        self.moves.push(Move { from, into, how });
        held
    }
}

/// Returns the plan's columns under names that cannot clash, for a table that holds its rows.
fn numbered_columns(plan: &Plan) -> Vec<Column> {
    let types = plan.fields.iter().map(|field| field.column.ty.clone());
    types.enumerate().map(|(position, ty)| Column::new(format!("c{position}"), ty)).collect()
}

/// Gives a plan without columns one, since rows need a column to travel in. A file can give only one of its own.
fn with_a_column(plan: Plan) -> Plan {
    match plan.node {
        Node::Project { input, .. } if input.picked_columns().is_some() => {
            if input.fields.is_empty() {
                with_a_column(*input)
            } else {
                *input
            }
        }
        _ => plan.project([(Field::new("one", Type::Int), Expr::literal(1, Type::Int))]),
    }
}
