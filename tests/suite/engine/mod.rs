//! The engine on tables that are large enough for several threads, and for temporary files.

mod parquet_scans;
mod spilling;

use crate::support::{Db, Project};

/// Runs each query as a flow, whose tables are in `src`, and compares its rows with those of `db`, which has the same.
fn assert_as_postgres(project: &Project, db: &Db, queries: &[&str], flags: &[&str]) {
    for (number, sql) in queries.iter().enumerate() {
        let target = format!("{{table: dst.answer_{number}, mode: replace}}");
        let flow = format!("datastore: src\nsteps: {}\ntargets: [{target}]", serde_json::json!({"result": sql}));
        project.flow(&format!("query_{number}"), &flow);
    }
    project.run_with(flags);
    for (number, sql) in queries.iter().enumerate() {
        db.execute(&format!("create table expected_{number} as {sql}"));
        let surplus = |one: &str, other: &str| {
            db.lines(&format!("table {one}_{number} except all table {other}_{number} limit 3"))
        };
        assert!(db.count(&format!("expected_{number}")) > 0, "{sql}");
        assert_eq!([surplus("answer", "expected"), surplus("expected", "answer")].concat(), [""; 0], "{sql}");
    }
}
