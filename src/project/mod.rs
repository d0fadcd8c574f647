//! A project's files as a typed model. A mistake is kept with the part that has it, and stops only that part.

mod applicable;
mod config;
mod data_test;
pub mod datastores;
mod environment;
mod file_table;
mod flow;
pub mod git;
mod notify;
mod pattern;
mod prefixed;
pub mod schema;
mod secrets;
mod sql_files;
mod step;
mod target;
mod unit_test;
mod warehouse;
mod yaml;

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::{Arc, OnceLock};

use indexmap::IndexMap;

pub use config::{Datastore, Job, Variable};
pub use data_test::{DataTest, Reference, TestRule};
pub use environment::Environment;
pub use flow::{Flow, Hook};
pub use notify::{Notify, Occasion};
pub use pattern::Pattern;
pub use secrets::quotable_text;
pub use step::FlowStep;
pub use target::{Delta, Mode, Pushdown, TargetConfig};
pub use unit_test::{UnitTest, WrittenRow};
pub use warehouse::{Grant, Index, MemberValues, Validity};
pub use yaml::{each, read_text};

use crate::error::{Error, Result, Span};
use crate::plan::bind::FunctionDefinition;
use crate::plan::catalog::Name;
use crate::store::StoreKind;
use crate::value::Column;

pub const CONFIG_FILE: &str = "downflow.yaml";

/// A value, with the place in the project's files where it is written.
#[derive(Clone, Debug)]
pub struct Placed<T> {
    pub value: T,
    pub span: Span,
}

impl<T> Placed<T> {
    /// Whether a target has this value from the project's `defaults`.
    pub fn is_default(&self) -> bool {
        self.span.file.path == CONFIG_FILE
    }
}

impl Placed<Name> {
    pub fn position_in(&self, columns: &[Column]) -> Result<usize> {
        let found = self.value.pick(columns.iter().enumerate(), |(_, column)| &column.name).pop();
        let unknown = || {
            Error::project(format!("there is no column `{}`", self.value))
                .suggest(&self.value.text, columns.iter().map(|column| &column.name))
        };
        found.map(|(position, _)| position).ok_or_else(|| unknown().at(&self.span))
    }
}

#[derive(Default)]
pub struct Project {
    pub folder: std::path::PathBuf,
    pub datastores: IndexMap<String, Result<Datastore>>,
    pub variables: IndexMap<String, Result<Variable>>,
    pub functions: IndexMap<String, Result<FunctionDefinition>>,
    pub jobs: IndexMap<String, Job>,
    pub flows: BTreeMap<String, Flow>,
    /// The keys for every target that they apply to.
    defaults: Option<yaml::YamlNode>,
    pub time_zone: Option<chrono_tz::Tz>,
    pub notify: Option<Notify>,
    /// The one of the project's `environments` that is applied.
    pub chosen_environment: Option<Environment>,
    /// The warnings that concern no flow.
    pub warnings: Vec<Error>,
    /// The process's environment variables, and those of the project's `.env` that the process does not set.
    pub environment: Arc<HashMap<String, String>>,
    /// The datastore that `--engine` names.
    pub engine: Option<String>,
    /// All the mistakes in `downflow.yaml`, whether or not they affect a flow.
    pub mistakes: Vec<Error>,
    /// The dialect that `explain --dialect` shows SQL in.
    pub dialect_override: Option<crate::store::DialectOverride>,
    commit: OnceLock<Option<String>>,
}

fn environment(folder: &Path) -> Result<HashMap<String, String>> {
    let file = folder.join(".env");
    let text = if file.exists() { yaml::read_text(&file, ".env", yaml::LARGEST_FILE)? } else { String::new() };
    // dotenvy's own message would show the line, which may hold a password.
    let invalid = |error| {
        let line = match &error {
            dotenvy::Error::LineParse(line, _) => {
                text.lines().position(|known| known.contains(line.lines().next().unwrap_or("")))
            }
            _ => None,
        };
        Error::project(format!(".env:{}: expected NAME=VALUE", line.unwrap_or(0) + 1))
            .hint("put single quotes around a value with blanks or special characters")
    };
    let mut values: HashMap<_, _> =
        dotenvy::from_read_iter(text.as_bytes()).collect::<Result<_, _>>().map_err(invalid)?;
    let of_process = std::env::vars_os();
    values.extend(of_process.filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?))));
    Ok(values)
}

/// Returns a file's path from the project's folder. A search by pattern drops the `./` that the folder may start with.
fn shown_path(path: &Path, folder: &Path) -> String {
    let folder = folder.strip_prefix(".").ok().filter(|_| !path.starts_with(".")).unwrap_or(folder);
    path.strip_prefix(folder).unwrap_or(path).display().to_string()
}

impl Project {
    /// Returns the datastore's kind, without connecting to it.
    pub fn kind_of(&self, datastore: &str) -> Option<StoreKind> {
        StoreKind::of(&self.datastores.get(datastore)?.as_ref().ok()?.settings.url).ok()
    }

    /// Returns the git commit that the project's folder has checked out, if any.
    pub fn commit(&self) -> Option<&str> {
        self.commit.get_or_init(|| git::commit(&self.folder)).as_deref()
    }

    /// Reads the project. It fails only for a mistake that affects every flow; others are kept in the model.
    pub fn load(folder: &Path) -> Result<Project> {
        Project::load_with(folder, |_| None)
    }

    /// Reads the project with one of its `environments` applied: this one, or else any that DOWNFLOW_ENV names.
    pub fn load_in(folder: &Path, name: Option<&str>) -> Result<Project> {
        Project::load_with(folder, |variables| {
            let by_default = || variables.get(environment::VARIABLE).filter(|name| !name.is_empty()).cloned();
            name.map(Into::into).or_else(by_default)
        })
    }

    fn load_with(folder: &Path, choose: impl FnOnce(&HashMap<String, String>) -> Option<String>) -> Result<Project> {
        if !folder.join(CONFIG_FILE).exists() {
            return Err(Error::project(format!("{} has no {CONFIG_FILE}", std::path::absolute(folder)?.display()))
                .hint("name the project's folder with -C, or start one with `downflow init DIR`"));
        }
        let root = yaml::read(&folder.join(CONFIG_FILE), CONFIG_FILE)?;
        let variables = environment(folder)?;
        let (root, chosen_environment) = environment::apply(&root, choose(&variables).as_deref(), &variables, folder)?;
        let mut project = Project { chosen_environment, ..config::read(&root, folder, Arc::new(variables))? };
        let pattern = format!("{}/flows/**/*", glob::Pattern::escape(&folder.to_string_lossy()));
        let visible = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
        let mut sql_files = Vec::new();
        for path in glob::glob_with(&pattern, visible).map_err(Error::internal)? {
            let path = path.map_err(|error| Error::project(error.to_string()))?;
            let extension = path.extension().unwrap_or_default();
            let shown = shown_path(&path, folder);
            if ["yaml", "yml"].iter().any(|known| extension.eq_ignore_ascii_case(known)) {
                project.add(Flow::read(&path, shown, &project));
            } else if sql_files::is_sql(&path) {
                sql_files.push(shown);
            }
        }
        project.warnings = sql_files::unused(&sql_files, project.flows.values());
        project.check_jobs();
        project.check_needs();
        Ok(project)
    }

    fn add(&mut self, flow: Flow) {
        match self.flows.get_mut(&flow.name) {
            Some(first) => {
                let twice =
                    Error::project(format!("{} and {} are both the flow `{}`", first.file, flow.file, flow.name));
                first.mistakes.push(twice.hint("rename one of the files").at(&flow.span));
            }
            None => _ = self.flows.insert(flow.name.clone(), flow),
        }
    }

    fn check_needs(&mut self) {
        let names: Vec<String> = self.flows.keys().cloned().collect();
        for flow in self.flows.values_mut() {
            let unknown = flow.needs.iter().filter(|needed| !names.contains(&needed.value));
            flow.mistakes.extend(unknown.map(|Placed { value, span }| {
                Error::project(format!("unknown flow `{value}`")).at(span).suggest(value, &names)
            }));
        }
    }

    /// Checks each job. The flows of an ordered job share its mistakes, so that they never run out of order.
    fn check_jobs(&mut self) {
        for (name, job) in &mut self.jobs {
            let mut mistakes = Vec::new();
            for Placed { value: flow, span } in
                job.flows.iter().filter(|member| !self.flows.contains_key(&member.value))
            {
                mistakes
                    .push(Error::project(format!("unknown flow `{flow}`")).at(span).suggest(flow, self.flows.keys()));
            }
            mistakes.append(&mut job.mistakes);
            if self.flows.contains_key(name) && !matches!(&job.flows[..], [only] if only.value == *name) {
                let ambiguous = Error::project(format!("`{name}` names both a job and a flow"));
                mistakes.push(ambiguous.at(&job.span).hint("rename one of them"));
            }
            let is_member = |flow: &Flow| job.flows.iter().any(|member| member.value == flow.name);
            for flow in self.flows.values_mut().filter(|flow| job.in_order && is_member(flow)) {
                flow.mistakes.extend(mistakes.clone());
            }
            self.mistakes.extend(mistakes.clone());
            job.mistakes = mistakes;
        }
    }

    /// Returns the flows that these names of flows and jobs stand for. An empty list means every flow.
    pub fn select(&self, names: &[String]) -> Result<Vec<&Flow>> {
        let named = each(names, |name| match (self.jobs.get(name), self.flows.contains_key(name)) {
            (Some(job), _) => {
                Error::all(job.mistakes.clone()).map(|()| job.flows.iter().map(|member| &member.value).collect())
            }
            (None, true) => Ok(vec![name]),
            (None, false) => Err(Error::project(format!("no flow or job is named `{name}`"))
                .suggest(name, self.flows.keys().chain(self.jobs.keys()))),
        })?
        .concat();
        Ok(self.flows.values().filter(|flow| names.is_empty() || named.contains(&&flow.name)).collect())
    }
}
