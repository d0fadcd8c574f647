//! Delta Lake tables, which the `deltalake` package writes and reads back.

mod commits;
mod deltas;
mod modes;
mod sources;
mod values;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::{LazyLock, Mutex};

use itertools::Itertools;
use serde_json::{Value, json};

use crate::remote_files::servers::program;
use crate::support::{Db, Project};

/// One Python process serves all tests, since it takes long to start. It ends when its input does.
static PEER: LazyLock<Mutex<Child>> = LazyLock::new(|| {
    let mut python = Command::new(program("DOWNFLOW_TEST_PYTHON"));
    python.args(["-c", include_str!("peer.py")]).stdin(Stdio::piped()).stdout(Stdio::piped());
    Mutex::new(python.spawn().unwrap())
});

/// A project with the datastores `db`, which is PostgreSQL, and `lake`.
struct Lake {
    project: Project,
    db: Db,
    root: String,
    options: BTreeMap<String, String>,
}

impl Lake {
    fn local() -> Lake {
        let project = Project::empty();
        let root = project.path("lake").display().to_string();
        Lake::at(project, root, vec![])
    }

    fn at(project: Project, root: String, environment: Vec<(String, String)>) -> Lake {
        let db = Db::postgres();
        project.configure(&[("db", &db.url), ("lake", &format!("deltalake:{root}"))], "");
        environment.iter().for_each(|(name, value)| project.set_env(name, value));
        let mut options = BTreeMap::from_iter(environment);
        options.extend(root.contains("://").then(|| ("allow_http".into(), "true".into())));
        Lake { project, db, root, options }
    }

    /// Evaluates Python, in which `table()`, `lines(sql)` and `write(columns)` are about the named table.
    #[track_caller]
    fn python(&self, table: &str, code: &str) -> Value {
        let request = json!({"table": format!("{}/{table}", self.root), "options": self.options, "code": code});
        let mut line = String::new();
        {
            let mut peer = PEER.lock().unwrap();
            writeln!(peer.stdin.as_mut().unwrap(), "{request}").unwrap();
            BufReader::new(peer.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        }
        let reply: Value = serde_json::from_str(&line).unwrap();
        assert!(reply["error"].is_null(), "{}", reply["error"].as_str().unwrap());
        reply["value"].clone()
    }

    /// Returns the rows in the order of their text.
    #[track_caller]
    fn lines(&self, table: &str, columns: &str) -> Vec<String> {
        let lines = self.python(table, &format!("lines({})", json!(format!("select {columns} from t"))));
        serde_json::from_value::<Vec<String>>(lines).unwrap().into_iter().sorted().collect()
    }

    fn lines_in_db(&self, table: &str, columns: &str) -> Vec<String> {
        self.db.lines(&format!("select {columns} from {table}"))
    }

    fn version(&self, table: &str) -> u64 {
        self.python(table, "table().version()").as_u64().unwrap()
    }

    fn data_files(&self, table: &str) -> BTreeSet<String> {
        serde_json::from_value(self.python(table, "table().file_uris()")).unwrap()
    }

    /// Lists the files of a local lake that match a pattern.
    fn files(&self, pattern: &str) -> Vec<std::path::PathBuf> {
        glob::glob(&format!("{}/{pattern}", self.root)).unwrap().map(Result::unwrap).collect()
    }
}
