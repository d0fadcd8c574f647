//! `verify`, `status`, locks and parallel flows.

use super::crashes::{paused, resume};
use super::loaded;
use crate::support::{Db, Kind, Project, between, on_each_kind, on_each_route, wait_until};

fn verify_names_the_keys_that_differ(project: &Project, src: &Db, dst: &Db) {
    let columns = format!(
        "id int PRIMARY KEY, name char(5), price decimal(6,2), share double precision, stamp {}",
        src.kind.timestamp()
    );
    src.execute(&format!("CREATE TABLE item ({columns})"));
    src.insert("item", (1..=3).map(|id| format!("{id}, 'é', 1.50, 0.1, '2020-01-01 10:00:00.5'")));
    project.query(
        "copy",
        "dst.copy",
        "SELECT *, price / 3 AS third, price > 1 AS dear, now() AS loaded FROM src.item",
        "",
    );
    project.query("keyless", "dst.keyless", "SELECT name FROM src.item", "mode: replace");
    project.run_with(&[]);
    project.succeeds(&["verify"]).says("3 rows");
    dst.execute("UPDATE copy SET share = 0.2 WHERE id = 1; UPDATE copy SET id = 44 WHERE id = 2; INSERT INTO keyless VALUES ('é')");
    let found = project.fails(&["verify", "--json"]).targets();
    assert_eq!(
        ["different", "missing", "extra"].map(|kind| found[0][kind]["keys"][0].clone()),
        ["id = 1", "id = 2", "id = 44"]
    );
    assert_eq!(found[1]["extra"]["count"], 1);
    project.run_with(&["--full"]);
    project.succeeds(&["verify"]);
}

on_each_route!(verify_names_the_keys_that_differ);

fn status_lists_runs_also_after_the_flow_is_gone(kind: Kind) {
    between(Kind::Sqlite, kind, |project, src, dst| {
        // To MySQL's root, the databases of other tests are schemas of this one.
        if kind == Kind::Mysql {
            let user = crate::support::unique_name("loader");
            dst.execute(&format!("CREATE USER {user}@localhost; GRANT ALL ON {}.* TO {user}@localhost", dst.name));
            project.configure(&[("src", &src.url), ("dst", &dst.url_as(&user))], "");
        }
        loaded(project, src, "");
        src.execute("DELETE FROM item");
        project.fails(&["run"]);
        project.remove("flows/copy.yaml");
        let status = project.succeeds(&["status", "--json"]).json()["targets"][0].clone();
        assert_eq!(
            (status["table"].as_str(), status["flow"].is_null(), status["runs"][1]["inserted"].as_u64()),
            (Some("dst.copy"), true, Some(3))
        );
        assert!(status["runs"][0]["error"].as_str().unwrap().contains("allow_empty"));
        project.succeeds(&["status"]).says("FAILED");
    });
}

fn a_second_run_waits_and_sees_what_the_first_loaded(kind: Kind) {
    between(Kind::Postgres, kind, |project, src, dst| {
        project.declare("variables:\n  last: {sql: 'SELECT coalesce(max(id), 0) FROM dst.copy'}");
        src.execute("CREATE TABLE item (id int); INSERT INTO item VALUES (1), (2)");
        dst.execute("CREATE TABLE copy (id int)");
        project.query("copy", "dst.copy", "SELECT id FROM src.item WHERE id > $last", "mode: append");
        let mut first = paused(project, "copy", "saved");
        let mut second = project.command(&["run"]).stdout(std::process::Stdio::null()).spawn().unwrap();
        if kind == Kind::Postgres {
            wait_until("the second run waits", || {
                dst.count("pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory'") == 1
            });
        }
        resume(&mut first);
        assert!(first.wait().unwrap().success() && second.wait().unwrap().success());
        assert_eq!(dst.count("copy"), 2);
    });
}

on_each_kind!(status_lists_runs_also_after_the_flow_is_gone, a_second_run_waits_and_sees_what_the_first_loaded);

#[test]
fn independent_flows_run_at_once_and_dependent_ones_wait() {
    between(Kind::Postgres, Kind::Postgres, |project, src, dst| {
        loaded(project, src, "");
        project.copy("other", "dst.other", "src.item", "");
        project.copy("sequel", "dst.sequel", "dst.copy", "");
        src.execute("INSERT INTO item VALUES (4, 'd', 4)");
        let blocker = dst.connect_again();
        blocker.execute("BEGIN; LOCK copy IN SHARE MODE");
        let mut run = project.command(&["run", "--jobs", "3"]).stdout(std::process::Stdio::null()).spawn().unwrap();
        wait_until("the other flow has loaded", || dst.user_tables() == ["copy", "other"]);
        blocker.execute("COMMIT");
        assert!(run.wait().unwrap().success());
        assert_eq!(dst.count("sequel"), 4);
    });
}

#[test]
fn state_from_a_later_release_is_refused() {
    between(Kind::Sqlite, Kind::Sqlite, |project, src, dst| {
        loaded(project, src, "");
        dst.execute("UPDATE _downflow_state SET format = format + 1");
        project.fails(&["run"]).says("upgrade downflow");
    });
}
