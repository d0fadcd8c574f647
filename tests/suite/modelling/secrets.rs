//! Secret variables.

use super::CUSTOMERS;
use crate::support::{Kind, between};

const SECRET: &str = "p3pp'er\\";

#[test]
fn a_secret_is_used_and_never_shown() {
    between(Kind::Postgres, Kind::Mysql, |project, src, dst| {
        src.execute(CUSTOMERS);
        project.set_env("SALT", SECRET);
        project.declare("variables:\n  salt: {value: \"${SALT}\", secret: true}");
        project.flow(
            "a",
            "before: [{datastore: src, sql: select $salt}]
steps: {own: {native: src, sql: \"select id, name || $salt as name from c\"}, all: \"select *, $salt || 'x' as more from own\"}
targets: [{table: dst.c, key: id}]",
        );
        let events = project.path("events.jsonl");
        project.run_with(&["--openlineage", events.to_str().unwrap()]);
        assert_eq!(dst.value("select name from c where id = 1"), format!("Mill{SECRET}"));
        project.query("b", "dst.bad", "select id, cast(name || $salt as int) as n from src.c", "");
        let site = project.path("site");
        let commands: [&[&str]; 9] = [
            &["run"],
            &["run", "--json", "--var", "salt=p3pp_other"],
            &["explain"],
            &["explain", "--json"],
            &["preview", "a"],
            &["preview", "a", "--json"],
            &["status", "--json"],
            &["lineage"],
            &["docs", "--out", site.to_str().unwrap()],
        ];
        for command in commands {
            project.call(command).never_says("p3pp");
        }
        assert!(!format!("{:?} {:?}", dst.all("_downflow_runs"), dst.all("_downflow_state")).contains("p3pp"));
        let written = glob::glob(&format!("{}/**/*", project.path("").display())).unwrap().flatten();
        for file in written.filter(|path| path.is_file()) {
            assert!(!String::from_utf8_lossy(&std::fs::read(&file).unwrap()).contains("p3pp"), "{}", file.display());
        }
    });
}

#[test]
fn a_mistake_beside_a_secret_does_not_quote_it() {
    between(Kind::Sqlite, Kind::Sqlite, |project, _, _| {
        project.declare("variables:\n  salt: {value: p3pper, secret: true, typo: 1}");
        project.refuses(&["check"]).says("downflow.yaml:6").never_says("p3pp");
    });
}
