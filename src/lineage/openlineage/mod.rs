//! OpenLineage run events: one when a flow starts, and one when it ends. Nothing here can fail a load.

mod collector;
mod event;

use std::collections::HashMap;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use serde_json::Value;
use uuid::Uuid;

use self::collector::EventCollector;
use super::GraphBuilder;
use crate::compile::Planner;
use crate::error::Error;
use crate::project::{Flow, Project};
use crate::report::{FlowReport, Status};

#[derive(Default)]
struct Outlets {
    file: Option<(PathBuf, File)>,
    collector: Option<EventCollector>,
    warnings: Vec<Error>,
}

pub struct Emitter {
    namespace: String,
    /// The run id of each flow that has started.
    runs: Mutex<HashMap<String, Uuid>>,
    outlets: Mutex<Outlets>,
}

fn file_warning(path: &Path, error: std::io::Error) -> Error {
    Error::from(error).context(format!("OpenLineage events cannot be written to {}", path.display()))
}

impl Emitter {
    /// Returns `None` if no events are asked for. OPENLINEAGE_FILE is relative to `folder`, the project's folder.
    pub fn new(project: &Project, folder: &Path, file: Option<&Path>) -> Option<Emitter> {
        let setting = |name: &str| {
            let value = project.environment.get(&format!("OPENLINEAGE_{name}"))?;
            Some(value.trim()).filter(|value| !value.is_empty())
        };
        let file = file.map(Path::to_owned).or(setting("FILE").map(|file| folder.join(file)));
        let url = setting("URL");
        if file.is_none() && url.is_none() || setting("DISABLED").is_some_and(|flag| flag.eq_ignore_ascii_case("true"))
        {
            return None;
        }
        let mut outlets = Outlets::default();
        if let Some(path) = file {
            match File::options().create(true).append(true).open(&path) {
                Ok(file) => outlets.file = Some((path, file)),
                Err(error) => outlets.warnings.push(file_warning(&path, error)),
            }
        }
        outlets.collector = url.map(|url| EventCollector::new(url, setting("ENDPOINT"), setting("API_KEY")));
        let namespace = setting("NAMESPACE").unwrap_or("default").into();
        Some(Emitter { namespace, runs: Mutex::default(), outlets: outlets.into() })
    }

    fn emit(&self, event: Value) {
        let line = format!("{event}\n");
        let mut outlets = self.outlets.lock().unwrap_or_else(PoisonError::into_inner);
        // Each event is one write, so that the lines of two processes do not mix.
        if let Some((path, mut file)) = outlets.file.take() {
            match file.write_all(line.as_bytes()) {
                Ok(()) => outlets.file = Some((path, file)),
                Err(error) => outlets.warnings.push(file_warning(&path, error)),
            }
        }
        outlets.collector.iter_mut().for_each(|collector| collector.send(line.clone()));
    }

    fn run(&self, flow: &Flow) -> Uuid {
        *self.runs.lock().unwrap_or_else(PoisonError::into_inner).entry(flow.name.clone()).or_insert_with(Uuid::now_v7)
    }

    pub fn started(&self, flow: &Flow) {
        self.emit(event::start(&self.namespace, flow, self.run(flow)));
    }

    /// The lineage is traced now, since a `before:` statement may have made the tables that the flow reads.
    pub fn finished<'a>(&self, flow: &'a Flow, report: &FlowReport, planner: &'a Planner<'a>) {
        if report.status != Status::Skipped || report.targets.iter().any(|target| target.loaded.is_some()) {
            let graph = GraphBuilder::of(planner, &[flow]).graph;
            self.emit(event::end(&self.namespace, flow, self.run(flow), report, &graph, planner.datastores));
        }
    }

    /// Waits a limited time for the collector, and returns the warnings about any events that were lost.
    pub fn close(self) -> Vec<Error> {
        let outlets = self.outlets.into_inner().unwrap_or_else(PoisonError::into_inner);
        outlets.warnings.into_iter().chain(outlets.collector.and_then(|collector| collector.close().err())).collect()
    }
}
