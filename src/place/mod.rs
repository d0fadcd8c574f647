//! What runs where, and why. Each database gets the largest parts that its dialect can write; the engine does the rest.

mod carried;
pub mod cluster;
mod execute;
mod joins;
pub mod relay;
mod routines;
mod segments;
mod split;
mod stage;
mod statements;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use itertools::Itertools;

pub use execute::Executor;
pub use statements::Statement;

use crate::error::Result;
use crate::plan::catalog::Table;
use crate::plan::rules::{self, prune_columns};
use crate::plan::{ColumnId, Expr, Field, Node, Op, Plan, facts};
use crate::project::Pushdown;
use crate::project::datastores::Datastores;
use crate::sql::{self, Declined, Rendered, dialect::local::Local};
use crate::store::{Identity, Store, file::Files};
use crate::value::{Column, Type};

/// Stands for the local engine wherever a datastore's name is expected.
pub const ENGINE: &str = "";

/// A plan that one datastore runs whole.
#[derive(Clone)]
pub struct Fragment {
    pub datastore: String,
    pub plan: Plan,
}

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
    /// For the run's report.
    pub notes: Vec<String>,
}

impl Placement {
    pub fn fragments(&self) -> impl Iterator<Item = &Fragment> {
        self.moves.iter().map(|step| &step.from).chain([&self.root])
    }

    /// About how many rows will pass through downflow, if any do.
    pub fn expected_rows(&self) -> Option<u64> {
        let is_read_whole = |fragment: &Fragment| !facts::is_summary(&fragment.plan);
        let estimates =
            self.fragments().map(|fragment| facts::estimated_rows(&fragment.plan).filter(|_| is_read_whole(fragment)));
        estimates.sum::<Option<u64>>().filter(|_| self.pushdown != Pushdown::Full)
    }

    /// The stored tables that are read.
    pub fn tables(&self) -> Vec<&Arc<Table>> {
        self.fragments()
            .flat_map(|fragment| fragment.plan.tables())
            .filter(|table| table.kind != crate::plan::catalog::TableKind::Scratch)
            .collect()
    }
}

#[derive(Clone, Copy)]
pub struct PlacementRules {
    pub pushes_down: bool,
    /// Off for commands that write nothing.
    pub may_stage: bool,
}

/// A name that no other scratch table of this process has.
pub fn scratch_name(purpose: &str) -> String {
    static NEXT: AtomicU32 = AtomicU32::new(1);
    format!("_downflow_{purpose}_{}", NEXT.fetch_add(1, Ordering::Relaxed))
}

struct Placer<'a> {
    datastores: &'a Datastores<'a>,
    rules: PlacementRules,
    /// Where a plan that reads no table runs.
    home: &'a str,
    moves: Vec<Move>,
    left_over: Vec<LeftOver>,
    /// Set once the plan is known not to run in one place.
    is_splitting: bool,
    /// The databases get their parts from a cluster.
    is_for_cluster: bool,
    /// The shared steps that the engine holds, each as the plan that reads it there.
    held: HashMap<ColumnId, Plan>,
}

/// `home` is the datastore that the rows are for, or `ENGINE`.
pub fn place(plan: Plan, home: &str, datastores: &Datastores, rules: PlacementRules) -> Result<Placement> {
    let mut placer = Placer::new(datastores, rules, home);
    let staged = placer.stage(rules::simplify(plan))?;
    let root = placer.fragment(staged)?;
    let stays = |from: &str, to: &str| {
        Ok::<_, crate::error::Error>(
            from != ENGINE
                && to != ENGINE
                && placer.place_of(from)? == placer.place_of(to)?
                && datastores.get(from)?.store.database().is_some(),
        )
    };
    let hops = placer
        .moves
        .iter()
        .map(|step| (&step.from.datastore[..], &step.into.datastore[..]))
        .chain([(&root.datastore[..], home)]);
    let pushdown = match hops.map(|(from, to)| stays(from, to)).process_results(|mut hops| hops.all(|stays| stays))? {
        _ if !placer.left_over.is_empty() => Pushdown::Partial,
        true => Pushdown::Full,
        false => Pushdown::Source,
    };
    Ok(Placement { moves: placer.moves, root, left_over: placer.left_over, pushdown, relay: None, notes: vec![] })
}

/// The datastores whose tables or functions the plan names.
fn datastores_of(plan: &Plan) -> Vec<String> {
    let mut names = plan.tables().into_iter().map(|table| table.datastore.clone()).collect_vec();
    for expr in plan.operators().into_iter().flat_map(Plan::exprs) {
        expr.walk(&mut |part| {
            names.extend(if let Op::Routine(routine) = &part.op { Some(routine.datastore.clone()) } else { None })
        });
    }
    names.into_iter().unique().collect()
}

impl<'a> Placer<'a> {
    fn new(datastores: &'a Datastores<'a>, rules: PlacementRules, home: &'a str) -> Self {
        let moves = vec![];
        let left_over = vec![];
        let held = HashMap::new();
        Placer { datastores, rules, home, moves, left_over, is_splitting: false, is_for_cluster: false, held }
    }

    fn place_of(&self, datastore: &str) -> Result<Option<Identity>> {
        (datastore != ENGINE).then(|| Ok(self.datastores.get(datastore)?.place.clone())).transpose()
    }

    /// The one datastore that can run all of `plan`, or why there is none.
    fn site(&self, plan: &Plan) -> Rendered<String> {
        let names = datastores_of(plan);
        if names.iter().any(|name| name == ENGINE) {
            return Err(Declined::new("its input is computed in downflow").hint("it is pushed down once its input is"));
        }
        let opened: Vec<_> = names.iter().map(|name| self.datastores.get(name)).try_collect()?;
        let places = opened.iter().unique_by(|opened| &opened.place).collect_vec();
        if let [only] = places[..]
            && let Store::Service(service) = &only.store
            && (self.rules.pushes_down || Files::scanned(plan).is_some())
        {
            return service.request(plan).map(|_| only.name.clone());
        }
        if let Some(files) = places.iter().find(|opened| matches!(opened.store, Store::Files(_))) {
            let error = Declined::new(format!("`{}` is a folder of files, which computes nothing", files.name))
                .hint("give the step that reads the file `stage: DATASTORE`, and that database does the rest");
            return Files::scanned(plan).map(|_| files.name.clone()).ok_or(error);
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
        if !self.rules.pushes_down && Files::scanned(plan).is_none() {
            return Err(Declined::new("--no-pushdown was given").hint("run without it"));
        }
        if self.is_splitting && rules::shared_steps(plan).values().any(|step| facts::may_vary(&step.plan)) {
            return Err(Declined::new("it reads a step that might give other rows if it ran twice")
                .hint("give that step `stage: DATASTORE`"));
        }
        let name = names.first().map_or(self.home, |name| name);
        match (name != ENGINE).then(|| self.datastores.get(name)).transpose()?.as_deref().map(|opened| &opened.store) {
            Some(Store::Database(database)) if !database.can_reread_scratch() && stage::is_reread(plan) => {
                Err(Declined::new(format!("`{name}` cannot read a staged step twice in one statement"))
                    .hint("stage a copy of the step for each use"))
            }
            Some(Store::Database(database))
                if self.is_for_cluster
                    && let Err(declined) = cluster::check_relayed(database.dialect(), plan) =>
            {
                Err(declined)
            }
            Some(Store::Database(database)) => sql::query(database.dialect(), plan).map(|_| name.into()),
            _ => Err(Declined::new("it reads no table of a database").hint("nothing needs to be done")),
        }
    }

    /// Makes `plan` one that a single datastore runs, adding the moves that this takes.
    fn fragment(&mut self, mut plan: Plan) -> Result<Fragment> {
        prune_columns::apply(&mut plan);
        let was_splitting = std::mem::replace(&mut self.is_splitting, false);
        let whole = self.site(&plan).ok().map(|datastore| Fragment { datastore, plan: plan.clone() });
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
        sql::query(&Local, &plan)
            .map_err(|declined| origin.span.iter().fold(declined.into(), crate::error::Error::at))?;
        Ok(Fragment { datastore: ENGINE.into(), plan })
    }

    /// Has the engine hold a fragment's rows, and gives the plan that reads them there.
    fn hold(&mut self, mut from: Fragment, how: MoveKind) -> Plan {
        if from.plan.fields.is_empty() {
            from.plan = with_a_column(from.plan);
        }
        let columns = from
            .plan
            .fields
            .iter()
            .enumerate()
            .map(|(position, field)| Column::new(format!("c{position}"), field.column.ty.clone()));
        let into = Arc::new(Table {
            estimated_rows: facts::estimated_rows(&from.plan),
            ..Table::scratch(ENGINE, scratch_name("input"), columns.collect())
        });
        let held = Plan { fields: from.plan.fields.clone(), ..Plan::scan(into.clone(), from.plan.origin.clone()) };
        self.moves.push(Move { from, into, how });
        held
    }
}

/// Rows need a column to travel in, and a file can give only its own.
fn with_a_column(plan: Plan) -> Plan {
    match plan.node {
        Node::Project { input, .. } if Files::scanned(&input).is_some() => {
            if input.fields.is_empty() {
                with_a_column(*input)
            } else {
                *input
            }
        }
        _ => plan.project([(Field::new("one", Type::Int), Expr::literal(1, Type::Int))]),
    }
}
