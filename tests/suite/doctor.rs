//! `doctor`, on the databases that can be started for a test.

use itertools::Itertools;
use serde_json::Value;

use crate::support::{Db, Kind, Project, on_each_kind};

fn named(report: &Value, status: &str) -> Vec<String> {
    let checks = report["checks"].as_array().unwrap().iter().filter(|check| check["status"] == status);
    checks.map(|check| check["name"].as_str().unwrap().into()).collect()
}

fn a_sound_server_passes_and_keeps_only_its_own_tables(kind: Kind) {
    let db = Db::new(kind);
    db.execute("create table mine (id int primary key, name varchar(20)); insert into mine values (1, 'hunter2')");
    let project = Project::with(&[("db", &db)]);
    let report = project.succeeds(&["doctor", "db", "--write", "--json"]).never_says("hunter2").json();
    let passed = named(&report, "ok");
    for (start, least) in [("function: ", 80), ("query: ", 13), ("type: ", 15), ("mode: ", 7), ("delta: ", 7)] {
        assert!(
            passed.iter().filter(|name| name.starts_with(start)).count() >= least,
            "{start}{:?}",
            named(&report, "skipped")
        );
    }
    assert_eq!(db.tables(), ["mine"]);
}

on_each_kind!(a_sound_server_passes_and_keeps_only_its_own_tables);

#[test]
fn a_server_that_changes_values_fails_those_checks_and_no_state_is_lost() {
    let db = Db::postgres();
    db.execute("create table mine (id int primary key); insert into mine values (1)");
    let project = Project::with(&[("db", &db)]);
    project.copy("copy", "db.copy", "db.mine", "");
    project.run();
    db.execute(
        "create function trimmed() returns trigger language plpgsql as 'begin new.v := rtrim(new.v); return new; end';
         create function attach() returns event_trigger language plpgsql as $$ declare t record; begin
           for t in select object_identity as name from pg_event_trigger_ddl_commands() where object_identity like '%type\\_7' loop
             execute format('create trigger trimmed before insert on %s for each row execute function trimmed()', t.name);
           end loop; end $$;
         create event trigger attach on ddl_command_end when tag in ('CREATE TABLE') execute function attach()",
    );
    let tables = db.tables();
    let report = project.fails(&["doctor", "db", "--write", "--json"]).json();
    assert_eq!(named(&report, "failed"), ["type: varchar(9)"]);
    assert_eq!((db.tables(), db.lines("select target from _downflow_state").iter().join("")), (tables, "copy".into()));
}

#[test]
fn what_cannot_be_examined_is_said() {
    let project = Project::empty();
    project.configure(&[("gone", "postgres://me:hunter2@127.0.0.1:1/db"), ("files", "file:.")], "");
    project.fails(&["doctor", "gone"]).says("FAILED  connection").never_says("hunter2");
    project.refuses(&["doctor", "files"]).says("needs a database");
    project.refuses(&["doctor", "gome"]).says("did you mean");
}
