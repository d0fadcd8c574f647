//! downflow on a Trino cluster. `scripts/test --trino` starts one, and runs these.

#[path = "../suite/meaning/cases.rs"]
#[allow(dead_code)]
mod cases;
#[path = "../suite/meaning/places.rs"]
#[allow(dead_code)]
mod places;
#[path = "../suite/support/mod.rs"]
#[allow(unused_imports, unused_macros)]
mod support;

mod datastore;
mod engine;
mod meaning;
mod types;

use support::{Db, Kind, Outcome, Project, servers};

const ON_CLUSTER: [&str; 4] = ["run", "--json", "--engine", "cluster"];

/// A database that one of the cluster's catalogs reaches.
fn reachable(kind: Kind) -> Db {
    if kind == Kind::Postgres { Db::postgres_schema() } else { Db::new(kind) }
}

/// Each of these datastores names its catalog, and `cluster` is Trino.
fn project(datastores: &[(&str, &Db)]) -> Project {
    let definition = |db: &Db| match db.kind {
        Kind::Postgres => format!("{{url: '{}', catalog: pg}}", db.url),
        Kind::Mysql => format!("{{url: '{}', catalog: maria}}", db.url),
        Kind::Sqlite | Kind::Duckdb => db.url.clone(),
    };
    let cluster = ("cluster", format!("trino://test@{}/memory/default", servers::trino()));
    let all: Vec<_> = datastores.iter().map(|(name, db)| (*name, definition(db))).chain([cluster]).collect();
    let project = Project::empty();
    project.configure(&all.iter().map(|(name, definition)| (*name, definition.as_str())).collect::<Vec<_>>(), "");
    project
}

/// Runs the project's one target, none of whose rows may pass through downflow.
#[track_caller]
fn run(project: &Project) -> Outcome {
    let outcome = project.succeeds(&ON_CLUSTER);
    assert_eq!(outcome.rows_read(), 0, "{outcome}");
    outcome
}
