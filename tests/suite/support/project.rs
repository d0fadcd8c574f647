//! A project folder, and the binary run in it.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use itertools::Itertools;
use serde_json::Value;
use tempfile::TempDir;

use super::{Db, Outcome};

pub struct Project {
    folder: TempDir,
    environment: RefCell<BTreeMap<String, String>>,
}

impl Project {
    /// Without even a `downflow.yaml`.
    pub fn empty() -> Project {
        Project { folder: TempDir::new().unwrap(), environment: RefCell::default() }
    }

    pub fn with(datastores: &[(&str, &Db)]) -> Project {
        let project = Project::empty();
        project.configure(&datastores.iter().map(|(name, db)| (*name, db.url.as_str())).collect_vec(), "");
        project
    }

    /// Writes `downflow.yaml`. A datastore is a URL, or a YAML map in braces. `more` holds the other sections.
    pub fn configure(&self, datastores: &[(&str, &str)], more: &str) {
        let entries = datastores.iter().map(|(name, definition)| format!("  {name}: {definition}\n")).join("");
        self.write("downflow.yaml", format!("datastores:\n{entries}{}", unindented(more)));
    }

    /// Adds sections to `downflow.yaml`.
    pub fn declare(&self, yaml: &str) {
        self.write("downflow.yaml", format!("{}\n{}", self.read("downflow.yaml"), unindented(yaml)));
    }

    /// Writes a flow's file. The text may be indented, and may start with a line break.
    pub fn flow(&self, name: &str, yaml: &str) {
        self.write(&format!("flows/{name}.yaml"), unindented(yaml));
    }

    /// Writes a flow that loads one table from another. `options` is such as `mode: upsert, key: [id]`.
    pub fn copy(&self, name: &str, table: &str, from: &str, options: &str) {
        let table = Value::from(table);
        let from = Value::from(from);
        self.flow(name, &format!("targets:\n  - {{table: {table}, from: {from}, {options}}}\n"));
    }

    /// Writes a flow that loads one table from a query, in a step named `result`.
    pub fn query(&self, name: &str, table: &str, sql: &str, options: &str) {
        let table = Value::from(table);
        let sql = Value::from(sql);
        self.flow(name, &format!("steps:\n  result: {sql}\ntargets:\n  - {{table: {table}, {options}}}\n"));
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.folder.path().join(file)
    }

    pub fn write(&self, file: &str, content: impl AsRef<[u8]>) {
        let path = self.path(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub fn read(&self, file: &str) -> String {
        fs::read_to_string(self.path(file)).unwrap()
    }

    pub fn remove(&self, file: &str) {
        fs::remove_file(self.path(file)).unwrap();
    }

    pub fn set_env(&self, name: &str, value: &str) {
        self.environment.borrow_mut().insert(name.into(), value.into());
    }

    /// The binary sees none of the developer's variables, and the project's folder is its home.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_downflow"));
        command.arg("-C").arg(self.folder.path()).args(arguments).stdin(Stdio::null());
        command.env_clear().env("HOME", self.folder.path()).env("DUCKDB_LIBRARY", super::duckdb::library());
        command.envs(self.environment.borrow().iter());
        command
    }

    /// Kills a run between two of its phases.
    pub fn kill_at(&self, point: &str, arguments: &[&str]) {
        let mut command = self.command(arguments);
        let mut child =
            command.env("DOWNFLOW_FAILPOINT", point).stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        assert!(
            BufReader::new(child.stderr.as_mut().unwrap()).lines().any(|line| line.unwrap().starts_with("failpoint"))
        );
        child.kill().unwrap();
        child.wait().unwrap();
    }

    /// Runs a command, whatever its exit status. A panic or an internal error fails the test.
    #[track_caller]
    pub fn call(&self, arguments: &[&str]) -> Outcome {
        Outcome::of(arguments, self.command(arguments).output().unwrap())
    }

    #[track_caller]
    pub fn succeeds(&self, arguments: &[&str]) -> Outcome {
        self.call(arguments).exited(0)
    }

    /// Expects status 1: the data or a database was at fault.
    #[track_caller]
    pub fn fails(&self, arguments: &[&str]) -> Outcome {
        self.call(arguments).exited(1)
    }

    /// Expects status 2: the project or the command line was at fault.
    #[track_caller]
    pub fn refuses(&self, arguments: &[&str]) -> Outcome {
        self.call(arguments).exited(2)
    }

    /// `run --json`, which must succeed.
    #[track_caller]
    pub fn run_with(&self, arguments: &[&str]) -> Outcome {
        self.succeeds(&[&["run", "--json"], arguments].concat())
    }

    /// Runs a project with one target, and gives the rows inserted, updated and deleted.
    #[track_caller]
    pub fn run(&self) -> (u64, u64, u64) {
        self.run_with(&[]).changes()
    }

    /// What `explain --json` says of the only target.
    #[track_caller]
    pub fn plan(&self, arguments: &[&str]) -> Value {
        self.succeeds(&[&["explain", "--json"], arguments].concat()).target()
    }
}

fn unindented(text: &str) -> String {
    let text = text.strip_prefix('\n').unwrap_or(text);
    let margin = text.len() - text.trim_start_matches(' ').len();
    text.lines().map(|line| format!("{}\n", line.get(margin..).unwrap_or(""))).collect()
}
