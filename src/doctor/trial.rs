//! A project in a temporary folder, whose flows load tables of their own into the user's database.

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::compile::{Planner, Variables};
use crate::error::{Error, Result};
use crate::options::Options;
use crate::place::{self, Executor};
use crate::plan::catalog::{Name, Path, Table, TableName};
use crate::project::datastores::Datastores;
use crate::project::{CONFIG_FILE, Datastore, Flow, Project};
use crate::report::FlowReport;
use crate::run::{self, Observer, upkeep};
use crate::sql::statement;
use crate::store::engine::DEFAULT_MEMORY_LIMIT;

/// The datastore that is examined, and a SQLite file beside it. Flows name a table of the trial as `db.@part`.
pub const EXAMINED: &str = "db";
pub const TWIN: &str = "twin";

const OPTIONS: Options = Options {
    full: false,
    allow_deletes: true,
    is_dry_run: false,
    pushes_down: true,
    memory_limit: DEFAULT_MEMORY_LIMIT,
    jobs: 1,
};

pub struct Trial {
    project: Project,
    prefix: String,
    tables_before: Vec<String>,
    _folder: TempDir,
}

struct Unobserved;

impl Observer for Unobserved {
    fn target_started(&self, _table: &str, _expected_rows: Option<u64>) -> Box<dyn Fn(u64)> {
        Box::new(|_| ())
    }

    fn trying_again(&self, _flow: &str, _error: &Error) {}

    fn warn(&self, _warning: &Error) {}

    fn flow_started(&self, _flow: &Flow) {}

    fn flow_finished<'a>(&self, _flow: &'a Flow, _report: &FlowReport, _planner: &'a Planner<'a>) {}
}

fn path(datastore: &str, table: &str) -> Path {
    Path { datastore: datastore.into(), schema: None, name: Name::loose(table) }
}

impl Trial {
    /// `flows` has each flow's name and the content of its file.
    pub fn new(datastore: &Datastore, flows: &[(String, Value)]) -> Result<Trial> {
        let folder = TempDir::new()?;
        let prefix = format!("downflow_doctor_{}_", &uuid::Uuid::new_v4().simple().to_string()[..8]);
        let config =
            json!({"datastores": {EXAMINED: "sqlite:none", TWIN: "sqlite:twin.db"}, "variables": {"night": 0}});
        std::fs::write(folder.path().join(CONFIG_FILE), config.to_string())?;
        std::fs::create_dir(folder.path().join("flows"))?;
        for (name, flow) in flows {
            std::fs::write(folder.path().join(format!("flows/{name}.yaml")), flow.to_string().replace('@', &prefix))?;
        }
        let mut project = Project::load(folder.path())?;
        project.datastores.insert(EXAMINED.into(), Ok(datastore.clone()));
        let tables_before = Datastores::new(&project).beside(&path(EXAMINED, &prefix))?;
        Ok(Trial { project, prefix, tables_before, _folder: folder })
    }

    pub fn run(&self, names: &[String], night: usize) -> Result<Vec<FlowReport>> {
        let variables = Variables::new(&self.project, &[format!("night={night}")])?;
        Ok(run::run(&self.project, &self.project.select(names)?, &variables, OPTIONS, &Unobserved))
    }

    /// Fails unless the two queries have the same rows.
    pub fn compare<'a>(&'a self, datastores: &'a Datastores<'a>, found: &str, expected: &str) -> Result<()> {
        let variables = Variables::new(&self.project, &[])?;
        let lines = |query: &str| {
            let planner = Planner::new(datastores, &variables, OPTIONS, false);
            let plan = planner.query(query.replace('@', &self.prefix))?;
            // The rows are only read there, so that a fault of a function cannot hide one of a load.
            let placement = place::for_reading(plan, datastores, false)?;
            let executor = Executor::without_progress(datastores, OPTIONS.memory_limit);
            executor.prepare(&placement)?;
            Ok::<_, Error>(super::lines(&executor.collect(&placement.root)?, &placement.root.plan.columns()))
        };
        super::compare(&lines(found)?, &lines(expected)?)
    }

    pub fn datastores(&self) -> Datastores<'_> {
        Datastores::new(&self.project)
    }

    /// Fails if `delta: cdc` is not set up for this table of the trial.
    pub fn check_change_log(&self, table: &str) -> Result<()> {
        let datastores = self.datastores();
        let table = datastores.table(&path(EXAMINED, &format!("{}{table}", self.prefix)))?;
        datastores
            .get(EXAMINED)?
            .change_log()?
            .check(&[&table], false)?
            .map_or(Ok(()), |reason| Err(Error::run(reason)))
    }

    /// Drops the trial's tables with their state, and those of downflow's own tables that only the trial has used.
    pub fn clean_up(&self) -> Result<()> {
        let datastores = self.datastores();
        let mut errors = Vec::new();
        // A target that never came to exist has nothing to reset, and that is the one mistake that `reset` can meet.
        for target in self.project.flows.values().flat_map(|flow| &flow.targets) {
            errors.extend(upkeep::reset(&datastores, &target.table.value).err().filter(|error| !error.is_mistake()));
            datastores.release_all();
        }
        let opened = datastores.get(EXAMINED)?;
        let database = opened.database()?;
        let schema = datastores.resolve(&path(EXAMINED, &self.prefix))?.schema;
        for name in datastores.beside(&path(EXAMINED, &self.prefix))? {
            let table = Table { name: TableName { schema: schema.clone(), name }, ..Table::default() };
            let count = || database.number(&statement::count(&statement::all_rows(database.dialect(), &table, None)));
            let is_new_ledger =
                table.name.name.starts_with("_downflow_") && !self.tables_before.contains(&table.name.name);
            if table.name.name.to_lowercase().starts_with(&self.prefix) || is_new_ledger && count()? == 0 {
                errors.extend(database.execute(&statement::drop(database.dialect(), &table.name)).err());
            }
        }
        Error::all(errors)
    }
}
