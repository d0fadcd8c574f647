//! What each template shows.

use askama::Template;
use itertools::Itertools;

use super::diagram::{self, Card, Place};
use super::health::{self, Health};
use super::{Link, Site, SiteFlow, kind, runs};
use crate::error::Problem;
use crate::lineage::{Attribute, ColumnRef, Dataset, TableId};
use crate::plan::bind::transform::{Outlet, Transform};
use crate::project::{Hook, Pushdown};
use crate::report::Status;
use crate::run::Explanation;
use crate::state::Run;

/// The first screen shows the errors of this many flows. Where a database was down, hundreds may have failed.
const MOST_FAILURES: usize = 5;
/// The list of flows names this many of each flow's targets.
const MOST_TARGETS: usize = 3;

fn transform_name(transform: &Transform) -> &'static str {
    match transform {
        Transform::Validate(_, Outlet::Passed) => "rows that pass",
        Transform::Validate(_, Outlet::Failed) => "rows that fail",
        Transform::Lookup(_) => "lookup",
        Transform::Pivot(_) => "pivot",
        Transform::Unpivot(_) => "unpivot",
        Transform::Hierarchy(_) => "hierarchy",
    }
}

impl SiteFlow<'_> {
    fn errors(&self) -> &[Problem] {
        self.targets.as_ref().err().map_or(&[], |error| error.problems())
    }

    fn explanations(&self) -> &[Explanation] {
        self.targets.as_deref().unwrap_or_default()
    }
}

impl Site<'_> {
    fn targets(&self, flow: &SiteFlow) -> Vec<TableId> {
        self.graph.flows[&flow.flow.name].targets.iter().map(|target| target.table).collect()
    }

    /// Returns a table's runs. If several flows load the table, only the runs of `flow` count.
    fn runs_by(&self, flow: &SiteFlow, table: TableId) -> Vec<Run> {
        let is_shared = self.writers(table).len() > 1;
        self.runs[table].iter().filter(|run| !is_shared || run.flow == flow.flow.name).cloned().collect()
    }
}

#[derive(Clone)]
struct FlowRow<'s> {
    link: &'s Link,
    description: &'s str,
    targets: Vec<TableId>,
    /// The names of the first few targets.
    loads: String,
    /// The lowest pushdown among the flow's targets, or `None` if the flow cannot be planned.
    pushdown: Option<Pushdown>,
    health: &'s Health,
}

impl<'s> FlowRow<'s> {
    fn new(site: &'s Site<'s>, flow: &'s SiteFlow<'s>) -> Self {
        let targets = site.targets(flow);
        let names = targets.iter().take(MOST_TARGETS).map(|table| site.table_links[*table].name.clone());
        let others = (targets.len() > MOST_TARGETS).then(|| format!("and {} more", targets.len() - MOST_TARGETS));
        FlowRow {
            link: &site.flow_links[flow.flow.name.as_str()],
            description: flow.flow.description.as_deref().unwrap_or_default(),
            loads: names.chain(others).join(", "),
            targets,
            pushdown: flow.explanations().iter().map(|target| target.pushdown).min(),
            health: &site.health[flow.flow.name.as_str()],
        }
    }

    fn pushdown_rank(&self) -> usize {
        self.pushdown.map_or(0, |pushdown| pushdown as usize + 1)
    }
}

/// How many flows have a mark.
struct MarkCount {
    mark: &'static str,
    label: &'static str,
    flows: usize,
}

#[derive(Template)]
#[template(path = "index.html")]
pub struct Index<'s> {
    site: &'s Site<'s>,
    root: &'static str,
    latest: String,
    counts: Vec<MarkCount>,
    flows: Vec<FlowRow<'s>>,
    failed: Vec<FlowRow<'s>>,
    problems: Vec<&'s Problem>,
}

impl<'s> Index<'s> {
    pub fn new(site: &'s Site<'s>) -> Self {
        let general = site.project.mistakes.iter().flat_map(|mistake| mistake.problems());
        let problems = general.chain(site.flows.iter().flat_map(SiteFlow::errors));
        let flows = site.flows.iter().map(|flow| FlowRow::new(site, flow)).collect_vec();
        let count = |mark: &'static str| MarkCount {
            mark,
            label: health::label(mark),
            flows: flows.iter().filter(|flow| flow.health.marks.contains(&mark)).count(),
        };
        Index {
            site,
            root: "",
            latest: health::latest_run(&site.flow_runs),
            counts: health::MARKS.map(count).into(),
            failed: flows.iter().filter(|flow| flow.health.outcome == health::FAILED).cloned().collect(),
            flows,
            problems: problems.unique_by(|problem| problem.to_string()).collect(),
        }
    }

    fn count(&self, pushdown: Pushdown) -> usize {
        self.flows.iter().filter(|flow| flow.pushdown == Some(pushdown)).count()
    }
}

struct TargetSection<'s> {
    link: &'s Link,
    plan: Option<&'s Explanation>,
    runs: Vec<Run>,
}

#[derive(Template)]
#[template(path = "flow.html")]
pub struct FlowPage<'s> {
    site: &'s Site<'s>,
    root: &'static str,
    flow: &'s SiteFlow<'s>,
    health: &'s Health,
    /// The flow for whose failure this one was last skipped.
    waited_for: Option<&'s Link>,
    cards: Vec<Card>,
    places: Vec<Place>,
    targets: Vec<TargetSection<'s>>,
    jobs: Vec<&'s String>,
}

impl<'s> FlowPage<'s> {
    pub fn new(site: &'s Site<'s>, flow: &'s SiteFlow<'s>) -> Self {
        let target = |(position, table): (usize, TableId)| TargetSection {
            link: &site.table_links[table],
            plan: flow.explanations().get(position),
            runs: site.runs_by(flow, table),
        };
        let jobs =
            site.project.jobs.iter().filter(|(_, job)| job.flows.iter().any(|member| member.value == flow.flow.name));
        let places = diagram::places(site, flow);
        let last_run = site.flow_runs.get(&flow.flow.name).and_then(|runs| runs.first());
        let skipped = last_run.filter(|run| run.status == Status::Skipped);
        FlowPage {
            site,
            root: "../",
            flow,
            health: &site.health[flow.flow.name.as_str()],
            waited_for: skipped.and_then(|run| site.flow_links.get(run.waited_for.as_deref()?)),
            cards: diagram::of_flow(site, flow, &places),
            places,
            targets: site.targets(flow).into_iter().enumerate().map(target).collect(),
            jobs: jobs.map(|(name, _)| name).collect(),
        }
    }

    fn hooks(&self) -> [(&str, &[Hook]); 2] {
        [("Before", &self.flow.flow.before), ("After", &self.flow.flow.after)]
    }
}

struct ColumnRow<'s> {
    attribute: &'s Attribute,
    description: &'s str,
    is_unknown: bool,
}

#[derive(Template)]
#[template(path = "table.html")]
pub struct TablePage<'s> {
    site: &'s Site<'s>,
    root: &'static str,
    id: TableId,
    table: &'s Dataset,
    columns: Vec<ColumnRow<'s>>,
    readers: Vec<&'s Link>,
}

impl<'s> TablePage<'s> {
    pub fn new(site: &'s Site<'s>, id: TableId, readers: &[&'s Link]) -> Self {
        let row = |column: ColumnRef| ColumnRow {
            attribute: site.graph.attribute(column),
            description: site.graph.description(column).unwrap_or_default(),
            is_unknown: site.graph.traces(column).any(|(_, trace)| !trace.unknowns().is_empty()),
        };
        TablePage {
            site,
            root: "../",
            id,
            table: &site.graph.tables[id],
            columns: site.graph.columns(id).map(row).collect(),
            readers: readers.iter().copied().unique_by(|reader| &reader.path).collect(),
        }
    }
}
