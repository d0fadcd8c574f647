//! A project that is about to be written, and the report on it.

use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use serde::Serialize;
use serde_json::Value;
use serde_saphyr::DoubleQuoted;

use crate::error::{Error, Result};
use crate::project::CONFIG_FILE;

pub const REPORT_FILE: &str = "import-report.md";
const LONGEST_NAME: usize = 100;

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Default, Serialize)]
pub struct DraftDatastore {
    pub url: String,
    #[serde(skip_serializing_if = "is_default")]
    pub schema: String,
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub tables: IndexMap<String, FileTable>,
}

#[derive(Default, PartialEq, Serialize)]
pub struct FileTable {
    pub path: String,
    #[serde(flatten)]
    pub options: IndexMap<&'static str, Value>,
    #[serde(skip_serializing_if = "is_default")]
    pub columns: IndexMap<String, String>,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum DraftVariable {
    Number(i64),
    Text(DoubleQuoted<String>),
    Query { sql: String },
}

#[derive(Serialize)]
pub struct DraftFunction {
    pub args: Vec<String>,
    pub sql: String,
}

#[derive(Default, Serialize)]
pub struct DraftJob {
    pub in_order: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub todo: IndexSet<String>,
}

#[derive(Default, Serialize)]
pub struct Config {
    pub datastores: IndexMap<String, DraftDatastore>,
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub variables: IndexMap<String, DraftVariable>,
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub functions: IndexMap<String, DraftFunction>,
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub jobs: IndexMap<String, DraftJob>,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum DraftStep {
    Sql(String),
    Native { native: String, sql: String },
    Validate { from: String, validate: DraftValidation },
}

#[derive(Serialize)]
pub struct DraftValidation {
    pub rules: IndexMap<String, DraftRule>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failed: Option<String>,
}

#[derive(Serialize)]
pub struct DraftRule {
    pub check: String,
    pub send_to: &'static str,
}

#[derive(Default, Serialize)]
pub struct DraftTarget {
    pub table: String,
    pub from: String,
    pub mode: &'static str,
    #[serde(skip_serializing_if = "is_default")]
    pub key: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub by_position: bool,
}

#[derive(Serialize)]
pub struct DraftHook {
    pub sql: String,
}

#[derive(Default, Serialize)]
pub struct DraftFlow {
    pub description: String,
    #[serde(skip_serializing_if = "is_default")]
    pub todo: IndexSet<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub postgres_only: IndexSet<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub datastore: String,
    #[serde(skip_serializing_if = "is_default")]
    pub written_for: Option<&'static str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub before: Vec<DraftHook>,
    pub steps: IndexMap<String, DraftStep>,
    pub targets: Vec<DraftTarget>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub after: Vec<DraftHook>,
}

#[derive(Default)]
pub struct DraftProject {
    pub source: String,
    pub config: Config,
    pub flows: IndexMap<String, DraftFlow>,
    /// The objects that were not converted, and whose absence blocks no flow.
    pub left_out: Vec<String>,
    pub notes: IndexSet<String>,
}

/// Returns the first of `wanted`, `wanted_2`, `wanted_3` and so on that is not taken.
pub fn unused(wanted: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let numbered = (2..).map(|number| format!("{wanted}_{number}"));
    [wanted.to_owned()].into_iter().chain(numbered).find(|name| !is_taken(name)).unwrap_or_default()
}

/// Returns a form of `name` that is safe as the name of a file, a datastore or a variable.
pub fn plain_name(name: &str) -> String {
    let plain = name.to_lowercase().replace(|character: char| !character.is_alphanumeric(), "_");
    if plain.is_empty() { "unnamed".into() } else { plain[..plain.floor_char_boundary(LONGEST_NAME)].into() }
}

fn yaml(value: &impl Serialize) -> Result<String> {
    let options = serde_saphyr::ser_options! { folded_wrap_chars: 1 << 20, compact_list_indent: false };
    serde_saphyr::to_string_with_options(value, options).map_err(Error::internal)
}

impl DraftProject {
    /// Returns a name that no flow or job has yet, since flows and jobs share one namespace.
    pub fn new_name(&self, wanted: &str) -> String {
        unused(&plain_name(wanted), |name| self.flows.contains_key(name) || self.config.jobs.contains_key(name))
    }

    pub fn unconverted(&self) -> Vec<String> {
        let flows = self.flows.iter().map(|(name, flow)| ("flow", name, &flow.todo));
        let all = flows.chain(self.config.jobs.iter().map(|(name, job)| ("job", name, &job.todo)));
        all.flat_map(|(kind, name, todo)| todo.iter().map(move |item| format!("{kind} `{name}`: {item}")))
            .chain(self.left_out.clone())
            .collect()
    }

    fn report(&self) -> String {
        let list = |items: &mut dyn Iterator<Item = &String>| {
            let lines = items.map(|item| format!("- {}\n", item.replace('\n', " "))).join("");
            if lines.is_empty() { "Nothing.\n".into() } else { lines }
        };
        format!(
            "# Import of {}\n\n## Not converted\n\nA flow fails `check` while it, or a job that has it, has a `todo`.\n\n{}\n\
             ## To know\n\n{}\n## Flows\n\n{}",
            self.source,
            list(&mut self.unconverted().iter()),
            list(&mut self.notes.iter()),
            list(&mut self.flows.keys()),
        )
    }

    /// Returns the path and the text of each file to write.
    pub fn files(&self) -> Result<Vec<(String, String)>> {
        let mut files = vec![(CONFIG_FILE.into(), yaml(&self.config)?), (REPORT_FILE.into(), self.report())];
        for (name, flow) in &self.flows {
            files.push((format!("flows/{name}.yaml"), yaml(flow)?));
        }
        Ok(files)
    }
}
