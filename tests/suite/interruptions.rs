//! Runs that are killed, or that overlap. Each is held at a known point by a lock, so nothing depends on timing.

use std::process::{Child, Stdio};

use crate::support::{
    Db, Kind, Outcome, Project, assert_mirrored, assert_same_rows, create_parts, on_each_kind, wait_until,
};

on_each_kind!(
    killed_while_writing - duckdb,
    killed_while_reading - duckdb,
    overlapping_runs_apply_a_change_once - duckdb,
    killed_after_staging - duckdb
);

/// Keeps a run from finishing its writes to `mirror` until it is dropped.
struct Gate<'a> {
    db: &'a Db,
    _holder: Db,
}

impl Gate<'_> {
    fn install(db: &Db) {
        db.execute(match db.kind {
            Kind::Postgres => {
                "create function gate() returns trigger language plpgsql
                    as 'begin perform pg_advisory_xact_lock_shared(1); return new; end';
                 create trigger gate before insert on mirror for each row execute function gate()"
            }
            Kind::Mysql => {
                "create trigger gate before insert on mirror for each row
                 set @passed = get_lock(database(), 600) + release_lock(database())"
            }
            Kind::Duckdb => unreachable!("DuckDB lets no second process in"),
            Kind::Sqlite => "",
        });
    }

    fn close(db: &Db) -> Gate<'_> {
        let holder = db.connect_again();
        holder.execute(match db.kind {
            Kind::Postgres => "select pg_advisory_lock(1)",
            Kind::Mysql => "do get_lock(database(), 600)",
            Kind::Duckdb => unreachable!("DuckDB lets no second process in"),
            Kind::Sqlite => "begin",
        });
        // In SQLite, a reader holds up a commit.
        if db.kind == Kind::Sqlite {
            holder.tables();
        }
        Gate { db, _holder: holder }
    }

    fn wait_for(&self, run: &mut Child) {
        wait_until("the run waits at the gate", || {
            assert!(run.try_wait().unwrap().is_none(), "the run ended before it reached the gate");
            match self.db.kind {
                Kind::Postgres => {
                    self.db.count("pg_stat_activity where datname = current_database() and wait_event = 'advisory'") > 0
                }
                Kind::Mysql => {
                    self.db.count("information_schema.processlist where db = database() and state = 'User lock'") > 0
                }
                Kind::Duckdb => unreachable!("DuckDB lets no second process in"),
                Kind::Sqlite => std::fs::exists(format!("{}-journal", &self.db.url["sqlite:".len()..])).unwrap(),
            }
        });
    }
}

fn start(project: &Project) -> Child {
    project.command(&["run", "--json"]).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

fn kill_at(gate: Gate, project: &Project) {
    let mut run = start(project);
    gate.wait_for(&mut run);
    run.kill().unwrap();
    run.wait().unwrap();
}

fn loaded_once(kind: Kind, options: &str) -> (Project, Db, Db) {
    let src = Db::postgres();
    let dst = Db::new(kind);
    create_parts(&src, 30);
    let project = Project::with(&[("src", &src), ("dst", &dst)]);
    project.copy("copy", "dst.mirror", "src.part", options);
    project.run();
    Gate::install(&dst);
    src.execute("update part set stock = 0 where id = 1; update part set id = 99 where id = 2");
    (project, src, dst)
}

fn killed_while_writing(kind: Kind) {
    for options in ["mode: sync", "delta: compare", "mode: replace"] {
        let (project, src, dst) = loaded_once(kind, options);
        let before = dst.all("mirror");
        kill_at(Gate::close(&dst), &project);
        assert_same_rows(dst.all("mirror"), before);
        project.run();
        assert_mirrored(&src, &dst);
        assert_eq!(dst.user_tables(), ["mirror"]);
    }
}

/// A source whose view `part` stops at its last row while the gate is closed.
fn gated_source() -> Db {
    let src = Db::postgres();
    src.execute(
        "create table stored as select id, 'first' as name from generate_series(1, 20000) as id;
         create view part as select id, name
         from stored where case when id = 20000 then pg_advisory_xact_lock_shared(1) is not null else true end",
    );
    src
}

fn killed_while_reading(kind: Kind) {
    let src = gated_source();
    let dst = Db::new(kind);
    let project = Project::with(&[("src", &src), ("dst", &dst)]);
    project.copy("copy", "dst.mirror", "src.part", "key: [id]");
    kill_at(Gate::close(&src), &project);
    assert!(dst.user_tables().is_empty() || dst.count("mirror") == 0);
    assert_eq!(project.run(), (20000, 0, 0));

    src.execute("update stored set name = 'second'");
    project.copy("copy", "dst.mirror", "src.part", "mode: replace");
    kill_at(Gate::close(&src), &project);
    assert_eq!(dst.count("mirror where name = 'first'"), 20000);
}

#[test]
fn killed_while_writing_a_file() {
    let src = gated_source();
    let project = Project::empty();
    project.configure(&[("src", &src.url), ("files", "file:out")], "");
    project.copy("copy", r#"files."part.csv""#, "src.part", "mode: replace");
    project.write("out/part.csv", "id,name\n1,old\n");
    kill_at(Gate::close(&src), &project);
    assert_eq!(project.read("out/part.csv"), "id,name\n1,old\n");
    project.run();
    assert_eq!(project.path("out").read_dir().unwrap().count(), 1);
}

fn overlapping_runs_apply_a_change_once(kind: Kind) {
    let (project, src, dst) = loaded_once(kind, "");
    let gate = Gate::close(&dst);
    let mut runs = [start(&project), start(&project)];
    gate.wait_for(&mut runs[0]);
    drop(gate);
    let mut changes = runs.map(|run| Outcome::of(&["run"], run.wait_with_output().unwrap()).exited(0).changes());
    changes.sort();
    assert_eq!(changes, [(0, 0, 0), (1, 1, 1)]);
    assert_mirrored(&src, &dst);
}

fn killed_after_staging(kind: Kind) {
    let (project, src, dst) = loaded_once(kind, "");
    let before = dst.tables();
    project.flow(
        "copy",
        "
        steps:
          held: {sql: select * from src.part, stage: dst}
        targets:
          - {table: dst.mirror, mode: replace}",
    );
    kill_at(Gate::close(&dst), &project);
    wait_until("the scratch table is gone", || dst.tables() == before);
    project.run();
    assert_mirrored(&src, &dst);
}
