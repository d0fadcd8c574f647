//! Targets that stand for every matching table of a schema.

use crate::support::{Db, Kind, Project, assert_same_rows, between, on_each_kind};

on_each_kind!(every_table_is_kept_in_step);

const TABLES: &str = "create table keyed (id int primary key, v int); insert into keyed values (1, 1), (2, 2);
    create table \"Odd name\" (id int primary key); insert into \"Odd name\" values (3);
    create table loose (v int); insert into loose values (7), (7);
    create table tmp_x (v int); create view seen as select * from keyed";

fn every_table_is_kept_in_step(kind: Kind) {
    between(kind, kind, |project, src, dst| {
        src.execute(TABLES);
        project.copy("all", "dst.erp_*", "src.*", "except: [TMP_*]");
        assert_eq!(project.succeeds(&["explain", "--json"]).targets().len(), 3);
        project.run_with(&[]);
        src.execute(
            "delete from keyed where id = 1; create table later (id int primary key); insert into later values (5)",
        );
        let run = project.run_with(&[]);
        assert_eq!((run.changes_in("dst.erp_keyed"), run.changes_in("dst.erp_loose")), ((0, 0, 1), (2, 0, 2)));
        assert_eq!(dst.user_tables(), ["erp_Odd name", "erp_keyed", "erp_later", "erp_loose"]);
        for table in ["Odd name", "keyed", "later", "loose"] {
            assert_same_rows(dst.all(&format!("\"erp_{table}\"")), src.all(&format!("\"{table}\"")));
        }
        project.succeeds(&["verify"]).says("dst.erp_later equals");
        project.succeeds(&["status"]).says("dst.erp_keyed: flow all");
    });
}

#[test]
fn one_table_fails_alone() {
    between(Kind::Sqlite, Kind::Postgres, |project, src, dst| {
        src.execute(TABLES);
        dst.execute("create table keyed (id int primary key, v int check (v = 1)); create table done (v int)");
        let after = "after: [{datastore: dst, sql: insert into done values (1)}]";
        project.flow("all", &format!("targets: [{{table: dst.*, from: src.*}}]\n{after}"));
        let run = project.fails(&["run", "--json"]);
        let failed: Vec<_> = run.targets().into_iter().filter(|target| target["error"].is_string()).collect();
        assert!(matches!(&failed[..], [only] if only["table"] == "dst.keyed"), "{run}");
        assert_eq!((dst.count("loose"), dst.count("keyed"), dst.count("done")), (2, 0, 0));
        assert_eq!(project.fails(&["run"]).stdout.matches("FAILED").count(), 1);
        src.execute("delete from keyed where v = 2");
        project.run_with(&[]);
        assert_eq!((dst.count("keyed"), dst.count("done")), (1, 1));
    });
}

#[test]
fn readers_and_other_patterns_wait_for_a_pattern() {
    between(Kind::Postgres, Kind::Postgres, |project, src, dst| {
        src.execute(TABLES);
        src.execute("create type mood as enum ('ok')");
        (0..6).for_each(|n| src.execute(&format!("create table moody{n} (id int primary key, m mood)")));
        project.query("a_total", "dst.total", "select sum(v) as v from dst.past.keyed", "mode: replace");
        project.copy("b_past", "dst.past.*", "dst.raw.k*", "mode: history");
        project.copy("c_raw", "dst.raw.*", "src.*", "");
        project.succeeds(&["check"]);
        project.run_with(&[]);
        assert_eq!(dst.value("select v from total"), "3");
    });
}

#[test]
fn a_table_has_one_writer_and_copies_are_not_copied() {
    let db = Db::sqlite();
    db.execute(TABLES);
    let project = Project::with(&[("db", &db)]);
    project.copy("all", "db.old_*", "db.*", "except: [tmp_x, odd*]");
    project.query("own", "db.old_keyed", "select 1 as id", "key: [id]");
    project.refuses(&["run"]).says("db.old_keyed is loaded by both").says("except");
    project.remove("flows/own.yaml");
    (0..2).for_each(|_| assert_eq!(project.run_with(&[]).targets().len(), 2));
    project.copy("all", "db.x_*", "db.nothing*", "");
    project.fails(&["run"]).says("no table matches db.nothing*");
    project.copy("all", "db.one", "db.*", "");
    project.refuses(&["check"]).says("`table` needs one");
}

#[test]
fn a_schema_can_be_written_as_files() {
    let db = Db::sqlite();
    let project = Project::empty();
    db.execute(TABLES);
    project.configure(&[("db", &db.url), ("out", "file:out")], "");
    project.copy("all", "out.\"*.csv\"", "db.*e*", "");
    project.run_with(&[]);
    assert_eq!([project.read("out/keyed.csv"), project.read("out/loose.csv")], ["id,v\n1,1\n2,2\n", "v\n7\n7\n"]);
}

#[test]
fn two_tables_never_load_one_target() {
    let long = "x".repeat(63);
    for (source, target, names, reason) in [
        (Kind::Postgres, Kind::Sqlite, ["part".into(), "PART".into()], "only in letter case"),
        (Kind::Sqlite, Kind::Postgres, [long.clone(), format!("{long}2")], "63 bytes"),
    ] {
        between(source, target, |project, src, dst| {
            let create = |name: &str, id: u8| {
                src.execute(&format!("create table \"{name}\" (id int primary key)"));
                src.execute(&format!("insert into \"{name}\" values ({id})"));
            };
            create(&names[0], 1);
            project.copy("all", "dst.*", "src.*", "");
            project.run();
            create(&names[1], 2);
            assert_ne!(project.call(&["run"]).says(reason).status, 0);
            assert_eq!(dst.lines(&format!("select id from {}", names[0])), ["1"]);
        });
    }
}

#[test]
fn a_partitioned_table_is_taken_once() {
    between(Kind::Postgres, Kind::Sqlite, |project, src, dst| {
        src.execute(
            "create table t (id int primary key) partition by range (id); create table t_low partition of t for values from (0) to (9);
             create table t_rest partition of t default; insert into t values (1), (11)",
        );
        dst.execute("create table t_low (id int primary key)");
        project.copy("all", "dst.*", "src.*", "");
        project.run_with(&[]);
        assert_eq!(dst.user_tables(), ["t", "t_low"]);
        project.copy("all", "dst.*", "src.*", "except: [t]");
        project.run_with(&[]);
        assert_eq!([dst.count("t_low"), dst.count("t_rest")], [1, 1]);
    });
}

#[test]
fn sqlites_own_tables_are_left_out() {
    between(Kind::Sqlite, Kind::Postgres, |project, src, dst| {
        src.execute("create table t (id integer primary key autoincrement, story blob sub_type text); insert into t values (1, 'once'); analyze");
        project.copy("all", "dst.*", "src.*", "");
        project.run();
        assert_eq!(dst.lines("table t"), ["1|once"]);
    });
}
