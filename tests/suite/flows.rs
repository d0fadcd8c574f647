//! Flows with several targets, their order, and the statements around them.

use itertools::Itertools;

use crate::support::{Db, Kind, Outcome, Project, create_parts, on_each_kind, on_each_route};

on_each_route!(targets_commit_together_and_keep_foreign_keys - duckdb);
on_each_kind!(a_flow_can_read_its_own_target, targets_read_the_tables_as_they_were, hooks_surround_the_load);

fn statuses(outcome: &Outcome) -> String {
    outcome.statuses().iter().map(|(name, status)| format!("{name} {status}")).join(", ")
}

fn one_database(kind: Kind) -> (Project, Db) {
    let db = Db::new(kind);
    create_parts(&db, 3);
    (Project::with(&[("db", &db)]), db)
}

fn targets_commit_together_and_keep_foreign_keys(project: &Project, src: &Db, dst: &Db) {
    src.execute(
        "create table shop (id int primary key); create table till (id int primary key, shop int, cash int);
         insert into shop values (1), (2); insert into till values (10, 1, 5), (20, 2, 5), (21, 2, 5)",
    );
    dst.execute(
        "create table shops (id int primary key);
         create table tills (id int primary key, shop int, cash int not null, foreign key (shop) references shops (id))",
    );
    project.flow("both", "targets: [{table: dst.shops, from: src.shop}, {table: dst.tills, from: src.till}]");
    project.run_with(&[]);
    src.execute(
        "update shop set id = 3 where id = 2; update till set shop = 3 where id = 20; delete from till where id = 21;
         insert into till values (30, 3, null)",
    );
    project.fails(&["run"]);
    assert_eq!(dst.lines("select * from shops"), ["1", "2"]);
    src.execute("update till set cash = 0 where id = 30");
    let outcome = project.run_with(&[]);
    assert_eq!([outcome.changes_in("dst.shops"), outcome.changes_in("dst.tills")], [(1, 0, 1), (1, 1, 1)]);
    assert_eq!(dst.lines("select * from tills"), src.lines("select * from till"));
}

#[test]
fn one_flow_loads_several_databases() {
    let mysql = Db::mysql();
    let sqlite = Db::sqlite();
    let src = Db::postgres();
    create_parts(&src, 3);
    let project = Project::with(&[("src", &src), ("my", &mysql), ("lite", &sqlite)]);
    project.flow(
        "split",
        "
        datastore: src
        steps:
          low: select id from part where stock < 200
          rest: select id from part except select id from low
        targets:
          - {table: my.low, from: low}
          - {table: lite.rest, from: rest, key: [id]}",
    );
    project.run_with(&[]);
    assert_eq!(mysql.lines("select * from low"), ["1"]);
    assert_eq!(sqlite.lines("select * from rest"), ["2", "3"]);
}

fn a_flow_can_read_its_own_target(kind: Kind) {
    let (project, db) = one_database(kind);
    for (mode, stocks) in [("sync", ["101", "201", "301"]), ("replace", ["102", "202", "302"])] {
        let sql = "select id, name, stock + 1 as stock from db.part";
        project.query("restock", "db.part", sql, &format!("mode: {mode}"));
        project.run();
        assert_eq!(db.lines("select stock from part"), stocks);
    }
    project.query("restock", "db.part", "select id + 3 as id, name, stock from db.part", "mode: append");
    assert_eq!(project.run(), (3, 0, 0));
}

fn targets_read_the_tables_as_they_were(kind: Kind) {
    let (project, db) = one_database(kind);
    project.flow(
        "reset",
        "
        steps:
          cleared: select id, name, 0 as stock from db.part
        targets:
          - {table: db.part, from: cleared}
          - {table: db.earlier, from: db.part}",
    );
    project.run_with(&[]);
    assert_eq!(db.lines("select p.stock, e.stock from part p join earlier e using (id)"), ["0|100", "0|200", "0|300"]);
}

#[test]
fn flows_run_in_the_order_of_their_tables() {
    let db = Db::postgres();
    create_parts(&db, 2);
    db.execute("create table raw (like part including all); create view shown as select * from raw");
    let project = Project::with(&[("db", &db), ("alias", &db)]);
    project.query("a_last", "db.total", "select sum(stock) as stock from alias.public.CLEAN", "mode: replace");
    project.copy("b_middle", "db.clean", "db.shown", "key: [id]");
    project.copy("c_first", "db.raw", "db.part", "");
    project.succeeds(&["check"]);
    project.run_with(&[]);
    assert_eq!(db.value("select * from total"), "300");
}

#[test]
fn a_failure_stops_only_what_depends_on_it() {
    let (project, db) = one_database(Kind::Sqlite);
    project.query("faulty", "db.ratio", "select id, id / (stock - 200) as ratio from db.part", "");
    project.copy("child", "db.child", "db.ratio", "");
    project.copy("grandchild", "db.grandchild", "db.child", "");
    project.copy("unrelated", "db.mirror", "db.part", "");
    let outcome = project.fails(&["run", "--json"]);
    assert_eq!(statuses(&outcome), "child skipped, faulty failed, grandchild skipped, unrelated ok");
    outcome.says("division by zero");
    assert_eq!(db.user_tables(), ["mirror", "part"]);
}

#[test]
fn a_cycle_is_refused_unless_a_job_gives_the_order() {
    let (project, db) = one_database(Kind::Sqlite);
    db.execute("create table previous (id int primary key, name varchar(30), stock int)");
    project.copy("keep", "db.previous", "db.part", "");
    project.query("double", "db.part", "select id, name, stock * 2 as stock from db.previous", "");
    project.refuses(&["run"]).says("keep").says("double").says("in_order");
    project.declare("jobs: {round: {in_order: [keep, double]}}");
    project.run_with(&[]);
    assert_eq!(db.lines("select stock from part"), ["200", "400", "600"]);
}

#[test]
fn an_ordered_job_stops_at_a_failure() {
    let (project, _db) = one_database(Kind::Sqlite);
    project.declare("jobs: {round: {in_order: [zeta, alpha]}}");
    project.query("zeta", "db.ratio", "select id, id / (id - 1) as ratio from db.part", "");
    project.copy("alpha", "db.mirror", "db.part", "");
    assert_eq!(statuses(&project.fails(&["run", "round", "--json"])), "alpha skipped, zeta failed");
}

fn hooks_surround_the_load(kind: Kind) {
    let (project, db) = one_database(kind);
    db.execute("create table journal (event varchar(9), parts int); create table ratio (id int, ratio int)");
    project.flow(
        "watched",
        "
        before:
          - {datastore: db, sql: update part set stock = stock - 50}
          - {datastore: db, sql: \"insert into journal select 'before', count(*) from ratio\"}
        steps:
          ratios: select id, 100 / stock as ratio from db.part
        targets:
          - table: db.ratio
        after:
          - {datastore: db, sql: \"insert into journal select 'after', count(*) from ratio\"}",
    );
    project.succeeds(&["check"]);
    project.succeeds(&["preview", "watched"]);
    project.run();
    assert_eq!(db.value("select ratio from ratio where id = 1"), "2");
    project.fails(&["run"]);
    assert_eq!(db.lines("select * from journal"), ["after|3", "before|0", "before|3"]);
}

#[test]
fn a_failing_hook_stops_its_flow() {
    let (project, db) = one_database(Kind::Postgres);
    project.flow(
        "copy",
        "
        targets: [{table: db.mirror, from: db.part}]
        before:
          - {datastore: db, sql: delete from absent}",
    );
    project.fails(&["run"]).says("copy.yaml:3").says("absent");
    assert_eq!(db.user_tables(), ["part"]);
}
