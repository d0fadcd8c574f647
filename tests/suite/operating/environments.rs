//! `--env`, and `schema_prefix`, under which nothing else is written.

use super::chain;
use crate::support::{Db, Project};

/// Describes everything in the schemas that do not start with `dev_`, with the rows of the runs.
fn production(db: &Db) -> Vec<String> {
    let objects = db.lines(
        "select concat(nspname, '.', relname, ' ', c.xmin, ' ', relfilenode) from pg_class c
            join pg_namespace n on n.oid = relnamespace where nspname !~ '^(dev_|pg_|information_schema)'
         union all select enumlabel from pg_enum
         union all select slot_name from pg_replication_slots where database = current_database()
         union all select pubname from pg_publication order by 1",
    );
    [objects, db.lines("select count(*) from _downflow_runs"), db.lines("select * from t")].concat()
}

#[test]
fn only_the_prefixed_schemas_are_written() {
    let (project, db) = chain();
    project.declare("environments: {dev: {schema_prefix: dev_, variables: {factor: 3}}}");
    project.run_with(&[]);
    project.flow(
        "core/b",
        "
        before: {datastore: db, sql: delete from t}
        steps: {s: 'select id, $factor * 10 / n as n from db.a'}
        targets: [{table: db.b, delta: cdc, tests: [references: {id: db.a.id}]}]",
    );
    project.copy("d", "db.renamed", "db.t", "renamed_from: db.d");
    project.query("core/c", "db.mart.c", "select id, n as other from db.b", "by_position: true");
    let before = production(&db);
    project.set_env("DOWNFLOW_ENV", "dev");
    project.succeeds(&["explain", "b"]).never_says("dev_public.a");
    project.succeeds(&["run", "b+", "d"]).says("`before:` of `b` is skipped").never_says("warning");
    let values = ["b", "mart.c", "dev_public.b", "dev_mart.c"].map(|table| db.value(&format!("select n from {table}")));
    assert_eq!(values, ["10", "10", "30", "30"]);

    // Once the environment has its own copy, that is read.
    project.run_with(&["a"]);
    db.execute("update dev_public.a set n = 0");
    assert_eq!(project.fails(&["run", "--json", "b+"]).statuses()["c"], "skipped");
    project.succeeds(&["status"]).says("db.dev_mart.c").never_says("db.mart.c");
    project.succeeds(&["erase", "db.b", "--where", "true"]);
    project.succeeds(&["reset", "db.dev_mart.c"]);
    project.refuses(&["capture", "db.t", "--log-table", "db.log", "--install"]).says("outside the schemas");
    assert_eq!([db.count("b"), db.count("dev_public.b")], [1, 0]);
    assert_eq!(production(&db), before);
    project.set_env("DOWNFLOW_ENV", "");
    assert!(project.run_with(&["--failed"]).flows().is_empty());
}

#[test]
fn patterns_follow_one_another_and_create_no_type() {
    let src = Db::postgres();
    let dst = Db::postgres();
    src.execute(
        "create type mood as enum ('ok'); create table t (id int primary key, m mood); insert into t values (1, 'ok')",
    );
    let project = Project::with(&[("src", &src), ("dst", &dst)]);
    project.declare("environments: {dev: {schema_prefix: dev_}}");
    project.copy("raw", "dst.raw.*", "src.*", "");
    project.copy("clean", "dst.clean.*", "dst.raw.*", "");
    project.succeeds(&["check", "--env", "dev"]);
    project.run_with(&["--env", "dev"]);
    assert_eq!(dst.lines("select * from dev_clean.t"), ["1|ok"]);
    assert_eq!([dst.count("pg_enum"), dst.count("pg_namespace where nspname in ('raw', 'clean')")], [0, 0]);
}

#[test]
fn mysql_gets_a_database_with_the_prefix() {
    let db = Db::mysql();
    db.execute("create table t (id int primary key); insert into t values (1)");
    let project = Project::with(&[("db", &db)]);
    project.declare("environments: {dev: {schema_prefix: dev_}}");
    project.copy("copy", "db.copy", "db.t", "");
    project.run_with(&["--env", "dev"]);
    let own = format!("dev_{}", db.value("select database()"));
    assert_eq!((db.count(&format!("{own}.copy")), db.tables()), (1, vec!["t".to_owned()]));
    db.execute(&format!("drop database {own}"));
}

#[test]
fn a_target_without_schemas_needs_another_url() {
    let project = Project::empty();
    project.write("in/t.csv", "id\n1\n");
    let with = |environment: &str| {
        let more = format!("variables: {{salt: {{value: x, secret: true}}}}\nenvironments: {{dev: {environment}}}");
        project.configure(&[("files", "{url: 'file:in', tables: {t: t.csv}}"), ("dwh", "sqlite:dwh.db")], &more);
    };
    project.query("copy", "dwh.copy", "select id, $salt as salt from files.t", "key: id");
    with("{schema_prefix: dev_, datastores: {dwh: 'sqlite:./dwh.db'}}");
    project.run();
    let before = std::fs::read(project.path("dwh.db")).unwrap();
    project.refuses(&["run", "--env", "dev"]).says("give `dwh` another URL");
    project.refuses(&["reset", "dwh.copy", "--env", "dev"]).says("another URL");
    with("{schema_prefix: dev_, datastores: {dwh: 'sqlite:dev.db', files: 'file:./in'}, variables: {salt: pepper}}");
    project.succeeds(&["explain", "--env", "dev"]).never_says("pepper");
    assert_eq!(project.run_with(&["--env", "dev"]).changes(), (1, 0, 0));
    assert_eq!(std::fs::read(project.path("dwh.db")).unwrap(), before);

    project.refuses(&["run", "--env", "deb"]).says("did you mean `dev`");
    with("{datastores: {dhw: 'sqlite:dev.db'}}");
    project.refuses(&["check"]).says("did you mean `dwh`");
    with("{schema_prefix: '${NOT_SET:-}'}");
    project.refuses(&["run", "--env", "dev"]).says("letters, digits");
}
