//! The project's documentation, as pages that open from disk. The browser lays out their graphs.

mod data;
mod diagram;
mod folder;
mod health;
mod pages;
mod runs;

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use askama::Template;

use self::health::Health;
use crate::compile::FlowPlan;
use crate::error::{Error, Result};
use crate::lineage::{Dataset, DatasetKind, Graph, TableId};
use crate::project::datastores::Datastores;
use crate::project::{self, Project};
use crate::report::TestStatus;
use crate::run::Explanation;
use crate::run::history::{self, FlowRun};
use crate::state::Run;

macro_rules! assets {
    ($($name:literal),*) => {
        [$((concat!("assets/", $name), include_str!(concat!("assets/", $name)))),*]
    };
}

const ASSETS: [(&str, &str); 8] =
    assets!("site.css", "common.js", "graph.js", "search.js", "tables.js", "overview.js", "columns.js", "page.js");

/// How many of the latest runs of a flow or a table are shown.
const RUNS_SHOWN: usize = 30;

/// How many colours `site.css` has for datastores.
const COLOURS: usize = 6;

pub struct SiteFlow<'a> {
    pub flow: &'a project::Flow,
    pub plan: Option<Rc<FlowPlan<'a>>>,
    pub targets: Result<Vec<Explanation>>,
    pub warnings: Vec<Error>,
}

/// A name, and its page's path from the site's root.
#[derive(Clone)]
struct Link {
    name: String,
    path: String,
}

pub struct Site<'a> {
    title: String,
    /// When the site was written.
    written: String,
    project: &'a Project,
    graph: &'a Graph,
    flows: Vec<SiteFlow<'a>>,
    flow_links: HashMap<&'a str, Link>,
    table_links: Vec<Link>,
    /// Each table's runs, with the latest first.
    runs: Vec<Vec<Run>>,
    /// Each flow's runs, with the latest first.
    flow_runs: BTreeMap<String, Vec<FlowRun>>,
    health: HashMap<&'a str, Health>,
    pub warnings: Vec<Error>,
}

impl<'a> Site<'a> {
    pub fn new(title: String, graph: &'a Graph, flows: Vec<SiteFlow<'a>>, datastores: &Datastores<'a>) -> Site<'a> {
        let link = |folder: &str, name: &str| Link {
            name: name.into(),
            path: format!("{folder}/{}", folder::page_name(name)),
        };
        let history = history::read(datastores, RUNS_SHOWN);
        let runs_of = |table: &Dataset| history.of_table(datastores, &table.datastore, &table.table).to_vec();
        let runs = graph.tables.iter().map(runs_of).collect();
        let health_of = |name: &'a str| (name, Health::of(history.flows.get(name).map_or(&[], Vec::as_slice)));
        Site {
            title,
            written: runs::moment(chrono::Utc::now().timestamp_micros()),
            health: flows.iter().map(|flow| health_of(&flow.flow.name)).collect(),
            project: datastores.project,
            flow_links: flows.iter().map(|flow| (flow.flow.name.as_str(), link("flow", &flow.flow.name))).collect(),
            table_links: graph.tables.iter().map(|table| link("table", &table.name)).collect(),
            graph,
            flows,
            runs,
            flow_runs: history.flows,
            warnings: history.warnings,
        }
    }

    /// Writes the site, and returns the path of its index page.
    pub fn write(&self, out: &Path) -> Result<PathBuf> {
        let mut folder = folder::Folder::open(out)?;
        let mut page = |path: &str, html: askama::Result<String>| folder.write(path, &html.map_err(Error::internal)?);
        page(folder::INDEX, pages::Index::new(self).render())?;
        for flow in &self.flows {
            page(&self.flow_links[flow.flow.name.as_str()].path, pages::FlowPage::new(self, flow).render())?;
        }
        let readers = self.readers();
        for (table, link) in self.table_links.iter().enumerate() {
            page(&link.path, pages::TablePage::new(self, table, &readers[table]).render())?;
        }
        folder.write("assets/data.js", &data::script(self))?;
        ASSETS.iter().try_for_each(|(path, text)| folder.write(path, text))?;
        folder.remove_other_pages(&["flow", "table"]).map(|()| out.join(folder::INDEX))
    }

    /// Returns, for each table, the flows and views that read it.
    fn readers(&self) -> Vec<Vec<&Link>> {
        let mut readers = vec![Vec::<&Link>::new(); self.graph.tables.len()];
        for table in self.graph.tables_by_name() {
            for derivation in &self.graph.tables[table].derivations {
                let reader =
                    derivation.flow.as_ref().map_or(&self.table_links[table], |flow| &self.flow_links[flow.as_str()]);
                derivation.reads.iter().for_each(|read| readers[*read].push(reader));
            }
        }
        readers
    }

    /// Returns the flows that load a table.
    fn writers(&self, table: TableId) -> Vec<&Link> {
        let flows = self.graph.tables[table].derivations.iter().filter_map(|derivation| derivation.flow.as_deref());
        flows.map(|flow| &self.flow_links[flow]).collect()
    }

    /// Returns the table's part in a flow's last run. The tables of a pattern each have an outcome of their own.
    fn last_load(&self, flow: &str, table: TableId) -> Option<&Run> {
        let last = self.flow_runs.get(flow)?.first()?;
        let latest = self.runs[table].iter().find(|run| run.flow == flow);
        latest.filter(|run| run.details.invocation == last.invocation)
    }

    /// Returns the mark for how a flow's last run went for one of its tables.
    fn load_outcome(&self, flow: &str, table: TableId) -> &'static str {
        self.last_load(flow, table).map_or(self.health[flow].outcome, |run| health::outcome(run.status))
    }

    /// Returns a flow's marks as they apply to one of its tables.
    fn load_marks(&self, flow: &str, table: TableId) -> Vec<&'static str> {
        let mut tests = self.last_load(flow, table).into_iter().flat_map(|run| &run.details.tests);
        let warned = tests.any(|test| test.status == TestStatus::Warned).then_some(health::WARNED);
        let slow = self.health[flow].slower_than.as_ref().map(|_| health::SLOW);
        [Some(self.load_outcome(flow, table)), warned, slow].into_iter().flatten().collect()
    }

    /// Returns the CSS class that colours a datastore's tables, and the steps that run in it.
    fn colour(&self, datastore: &str) -> String {
        format!("place-{}", self.project.datastores.get_index_of(datastore).unwrap_or(0) % COLOURS)
    }
}

fn kind(table: &Dataset) -> &'static str {
    match table.kind {
        DatasetKind::Table => "table",
        DatasetKind::View => "view",
        DatasetKind::File => "file",
    }
}
