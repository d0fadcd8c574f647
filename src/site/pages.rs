//! What each template shows.

use askama::Template;
use itertools::Itertools;

use super::diagram::{self, Card, Place};
use super::{Link, Site, SiteFlow, kind, runs};
use crate::error::Problem;
use crate::lineage::{Attribute, ColumnRef, Dataset, TableId};
use crate::plan::bind::transform::{Outlet, Transform};
use crate::project::{Hook, Pushdown};
use crate::run::Explanation;
use crate::state::Run;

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

struct FlowRow<'s> {
    link: &'s Link,
    description: &'s str,
    targets: Vec<TableId>,
    /// The lowest pushdown among the flow's targets, or `None` if the flow cannot be planned.
    pushdown: Option<Pushdown>,
    last_run: Option<Run>,
}

#[derive(Template)]
#[template(path = "index.html")]
pub struct Index<'s> {
    site: &'s Site<'s>,
    root: &'static str,
    cards: Vec<Card>,
    flows: Vec<FlowRow<'s>>,
    problems: Vec<&'s Problem>,
}

impl<'s> Index<'s> {
    pub fn new(site: &'s Site<'s>) -> Self {
        let runs = |flow: &'s SiteFlow| site.targets(flow).into_iter().flat_map(move |table| site.runs_by(flow, table));
        let row = |flow: &'s SiteFlow| FlowRow {
            link: &site.flow_links[flow.flow.name.as_str()],
            description: flow.flow.description.as_deref().unwrap_or_default(),
            targets: site.targets(flow),
            pushdown: flow.explanations().iter().map(|target| target.pushdown).min(),
            last_run: runs(flow).max_by_key(|run| run.started),
        };
        let general = site.project.mistakes.iter().flat_map(|mistake| mistake.problems());
        let problems = general.chain(site.flows.iter().flat_map(SiteFlow::errors));
        let problems = problems.unique_by(|problem| problem.to_string()).collect();
        let flows = site.flows.iter().map(row).collect();
        Index { site, root: "", cards: diagram::of_project(site), flows, problems }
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
        FlowPage {
            site,
            root: "../",
            flow,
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
