//! A run is killed, or loses its connections, at each boundary between its phases.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};

use itertools::Itertools;

use super::every_kind::World;
use crate::support::{Db, Kind, Project, between, on_each_kind, wait_until};

const POINTS: [&str; 6] = ["locked", "prepared", "gathered", "written", "saved", "committed"];

fn start(project: &Project, flow: &str, point: &str) -> Child {
    let mut command = project.command(&["run", flow]);
    command.env("DOWNFLOW_FAILPOINT", point).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped());
    command.spawn().unwrap()
}

fn wait_at_point(child: &mut Child) {
    let mut line = String::new();
    BufReader::new(child.stderr.as_mut().unwrap()).read_line(&mut line).unwrap();
    assert!(line.starts_with("failpoint"), "{line}");
}

pub fn paused(project: &Project, flow: &str, point: &str) -> Child {
    let mut child = start(project, flow, point);
    wait_at_point(&mut child);
    child
}

pub fn resume(child: &mut Child) {
    child.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
}

fn kill(mut child: Child) {
    child.kill().unwrap();
    child.wait().unwrap();
}

fn all_paused(project: &Project, world: &World, point: &str) -> Vec<Child> {
    let mut children = world.targets.iter().map(|target| start(project, &target.name, point)).collect_vec();
    children.iter_mut().for_each(wait_at_point);
    children
}

fn other_connections(db: &Db) -> Vec<String> {
    db.lines(match db.kind {
        Kind::Postgres => "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid() AND backend_type = 'client backend'",
        _ => "SELECT id FROM information_schema.processlist WHERE db = database() AND id <> connection_id()",
    })
}

fn cut_connections(db: &Db) {
    for id in other_connections(db) {
        _ = db.try_execute(&if db.kind == Kind::Postgres {
            format!("SELECT pg_terminate_backend({id})")
        } else {
            format!("KILL {id}")
        });
    }
    wait_until("the connections are gone", || other_connections(db).is_empty());
}

fn the_run_after_a_kill_ends_right(kind: Kind) {
    between(kind, kind, |project, src, dst| {
        let mut world = World::new(project, src, dst, 1);
        project.run_with(&[]);
        world.check(1, "at first");
        for point in POINTS {
            world.change(8);
            match kind {
                // One run at a time can write to a file.
                Kind::Sqlite | Kind::Duckdb => {
                    world.targets.iter().for_each(|target| kill(paused(project, &target.name, point)))
                }
                _ => all_paused(project, &world, point).into_iter().for_each(kill),
            }
            project.run_with(&[]);
            world.check(if point == "committed" { 2 } else { 1 }, &format!("after a kill at {point}"));
        }
    });
}

fn a_first_load_can_be_killed_at_any_point(kind: Kind) {
    between(kind, kind, |project, src, dst| {
        let mut world = World::new(project, src, dst, 2);
        for (target, point) in world.targets.iter().zip(POINTS[..5].iter().cycle().skip(1)) {
            kill(paused(project, &target.name, point));
        }
        world.change(8);
        project.run_with(&[]);
        world.check(1, "after a first load was killed");
    });
}

on_each_kind!(the_run_after_a_kill_ends_right, a_first_load_can_be_killed_at_any_point);

fn a_run_that_loses_its_connections_tries_again(kind: Kind) {
    between(kind, kind, |project, src, dst| {
        let mut world = World::new(project, src, dst, 3);
        project.run_with(&[]);
        world.check(1, "at first");
        for point in POINTS {
            world.change(8);
            let mut children = all_paused(project, &world, point);
            [src, dst].into_iter().for_each(cut_connections);
            children.iter_mut().for_each(resume);
            for (target, child) in world.targets.iter().zip(children) {
                let output = child.wait_with_output().unwrap();
                // Rows without a key are not sent again after a commit that may have been made.
                let gives_up = target.name == "append_all" && point == "saved";
                assert_eq!(
                    output.status.success(),
                    !gives_up,
                    "{} at {point}: {}",
                    target.name,
                    String::from_utf8_lossy(&output.stderr)
                );
                if gives_up {
                    project.run_with(&[&target.name]);
                }
            }
            world.check(1, &format!("after a cut at {point}"));
        }
    });
}

#[test]
fn postgres_connections_are_cut() {
    a_run_that_loses_its_connections_tries_again(Kind::Postgres);
}

#[test]
fn mysql_connections_are_cut() {
    a_run_that_loses_its_connections_tries_again(Kind::Mysql);
}

#[test]
fn ctrl_c_or_sigterm_cancels_the_statement_on_the_server() {
    for (db, sleep) in [(Db::postgres(), "pg_sleep(600)::text"), (Db::mysql(), "sleep(600)")] {
        let project = Project::with(&[("db", &db)]);
        db.execute("CREATE TABLE item (id int); INSERT INTO item VALUES (1)");
        project.flow("slow", &format!("steps:\n  slept: {{native: db, sql: 'SELECT {sleep} AS slept FROM item'}}\ntargets:\n  - {{table: db.slow, mode: replace}}"));
        let sleeping = || {
            db.count(match db.kind {
                Kind::Postgres => "pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'",
                _ => "information_schema.processlist WHERE db = database() AND state = 'User sleep'",
            })
        };
        for (signal, status) in [("INT", 130), ("TERM", 143)] {
            let child = project.command(&["run"]).stderr(Stdio::piped()).spawn().unwrap();
            wait_until("the statement runs", || sleeping() == 1);
            std::process::Command::new("sh").args(["-c", &format!("kill -{signal} {}", child.id())]).status().unwrap();
            assert_eq!(child.wait_with_output().unwrap().status.code(), Some(status));
            wait_until("the statement has ended", || sleeping() == 0);
        }
    }
}
