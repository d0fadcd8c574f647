//! The project's documentation, as pages that open from disk. The browser lays out their graphs.

mod data;
mod diagram;
mod folder;
mod pages;
mod runs;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use askama::Template;

use crate::compile::FlowPlan;
use crate::error::{Error, Result};
use crate::lineage::{Dataset, DatasetKind, Graph, TableId};
use crate::project::datastores::Datastores;
use crate::project::{self, Project};
use crate::run::Explanation;
use crate::state::Run;

macro_rules! assets {
    ($($name:literal),*) => {
        [$((concat!("assets/", $name), include_str!(concat!("assets/", $name)))),*]
    };
}

const ASSETS: [(&str, &str); 5] = assets!("site.css", "graph.js", "search.js", "columns.js", "page.js");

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
    project: &'a Project,
    graph: &'a Graph,
    flows: Vec<SiteFlow<'a>>,
    flow_links: HashMap<&'a str, Link>,
    table_links: Vec<Link>,
    /// Each table's runs, with the latest first.
    runs: Vec<Vec<Run>>,
    pub warnings: Vec<Error>,
}

impl<'a> Site<'a> {
    pub fn new(title: String, graph: &'a Graph, flows: Vec<SiteFlow<'a>>, datastores: &Datastores<'a>) -> Site<'a> {
        let link = |folder: &str, name: &str| Link {
            name: name.into(),
            path: format!("{folder}/{}", folder::page_name(name)),
        };
        let (runs, warnings) = runs::read(graph, datastores);
        Site {
            title,
            project: datastores.project,
            flow_links: flows.iter().map(|flow| (flow.flow.name.as_str(), link("flow", &flow.flow.name))).collect(),
            table_links: graph.tables.iter().map(|table| link("table", &table.name)).collect(),
            graph,
            flows,
            runs,
            warnings,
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
