//! `run --engine`: the route of the rows, the staging table, and mistakes.

use crate::support::{Db, Kind, Project, servers};
use crate::{ON_CLUSTER, project, reachable, run};

const JOIN: &str = "select o.id, c.name, o.total from erp.orders o join crm.customers c on c.code = o.code";

struct Shop {
    erp: Db,
    crm: Db,
    dwh: Db,
    project: Project,
}

/// The customers' codes differ only in ways that MariaDB's collation ignores.
fn shop(target: Kind, options: &str) -> Shop {
    let erp = reachable(Kind::Postgres);
    let crm = reachable(Kind::Mysql);
    let dwh = reachable(target);
    erp.execute(
        "create table orders (id int primary key, code text, total numeric(9,2));
         insert into orders values (1, 'a', 1.5), (2, 'A', 2), (3, 'a ', 3), (4, 'á', 4)",
    );
    crm.execute(
        "create table customers (code varchar(5), name text); insert into customers values ('a', 'Ann'), ('A', 'Bob')",
    );
    let project = project(&[("erp", &erp), ("crm", &crm), ("dwh", &dwh)]);
    project.query("sales", "dwh.sales", JOIN, options);
    Shop { erp, crm, dwh, project }
}

fn staging_tables(db: &Db) -> usize {
    let sql = format!("select table_name from information_schema.tables where table_schema = '{}'", db.name);
    db.lines(&sql).iter().filter(|name| name.starts_with("_downflow_cluster") || name.starts_with("tmp_trino")).count()
}

#[test]
fn a_join_of_two_databases_is_kept_in_step() {
    for kind in [Kind::Postgres, Kind::Mysql] {
        let Shop { erp, crm, dwh, project } = shop(kind, "key: [id], pushdown: full");
        assert_eq!(run(&project).changes(), (2, 0, 0));
        erp.execute("delete from orders where id = 1");
        crm.execute("update customers set name = 'Bo' where name = 'Bob'; insert into customers values ('á', 'Cy')");
        assert_eq!(run(&project).changes(), (1, 1, 1));
        assert_eq!(dwh.lines("select id, name, cast(total * 10 as integer) from sales"), ["2|Bo|20", "4|Cy|40"]);
        assert_eq!(staging_tables(&dwh), 0);
    }
}

#[test]
fn history_and_changes_are_applied_from_the_staging_table() {
    for (mode, rows) in [("history", 3), ("changes", 3), ("upsert", 2), ("append", 4), ("replace", 2)] {
        let key = if mode == "append" { "" } else { "key: [id]" };
        let Shop { crm, dwh, project, erp: _erp } = shop(Kind::Postgres, &format!("mode: {mode}, {key}"));
        run(&project);
        crm.execute("update customers set name = 'Bo' where name = 'Bob'");
        run(&project);
        assert_eq!((dwh.count("sales"), dwh.count("sales where name = 'Bo'")), (rows, 1), "{mode}");
    }
}

#[test]
fn a_failure_or_a_kill_leaves_the_rows_and_no_table() {
    let Shop { erp, dwh, project, crm: _crm } = shop(Kind::Postgres, "key: [id]");
    run(&project);
    let before = dwh.lines("select * from sales");
    erp.execute("update orders set total = 0");
    project.kill_at("written", &ON_CLUSTER);
    assert_eq!((dwh.lines("select * from sales"), staging_tables(&dwh)), (before, 1));
    assert_eq!(project.run(), (0, 2, 0));
    assert_eq!(staging_tables(&dwh), 0);

    let before = dwh.lines("select * from sales");
    project.query("sales", "dwh.sales", &JOIN.replace("o.total", "length(c.name) / o.total as total"), "key: [id]");
    project.fails(&ON_CLUSTER).says("engine `cluster`: Division by zero");
    assert_eq!((dwh.lines("select * from sales"), staging_tables(&dwh)), (before, 0));
}

#[test]
fn explain_shows_the_clusters_statement_and_writes_nothing() {
    let Shop { dwh, project, .. } = &shop(Kind::Postgres, "key: [id]");
    let plan = project.plan(&["--engine", "cluster"]);
    assert_eq!((&plan["pushdown"], &plan["statements"][1]["datastore"]), (&"full".into(), &"cluster".into()));
    let insert = plan["statements"][1]["sql"].as_str().unwrap();
    assert!(insert.starts_with("INSERT INTO \"pg\".") && insert.contains("\"maria\".system.query"), "{insert}");
    assert_eq!(staging_tables(dwh), 0);
}

#[test]
fn a_target_beyond_the_cluster_gets_its_rows_through_downflow() {
    let Shop { dwh, project, .. } = &shop(Kind::Sqlite, "key: [id], pushdown: source");
    assert_eq!(project.succeeds(&ON_CLUSTER).rows_read(), 2);
    assert_eq!(dwh.lines("select * from sales"), ["1|Ann|1.5", "2|Bob|2"]);
}

#[test]
fn what_trino_lacks_is_computed_in_downflow_and_said() {
    let Shop { dwh, project, .. } = &shop(Kind::Postgres, "key: [id]");
    project.query(
        "sales",
        "dwh.sales",
        &JOIN.replace("o.total", "to_char(o.total + length(c.name), '9.9') as total"),
        "key: [id]",
    );
    project.succeeds(&ON_CLUSTER).says("computed in downflow, since `cluster` cannot compute it").says("to_char");
    assert_eq!(dwh.lines("select total from sales"), [" 4.5", " 5.0"]);
}

#[test]
fn a_missing_or_wrong_catalog_is_refused() {
    let Shop { erp, crm, dwh, project } = shop(Kind::Postgres, "key: [id]");
    project.refuses(&["run", "--engine", "erp"]).says("`erp` is not a cluster");
    project.refuses(&["run", "--engine", "clustre"]).says("did you mean `cluster`");
    let twin = Db::postgres();
    twin.execute(&format!(
        "create schema {0}; create table {0}.orders (id int, code text, total numeric(9,2))",
        erp.name
    ));
    let cluster = format!("trino://{}", servers::trino());
    let crm = format!("{{url: '{}', catalog: maria}}", crm.url);
    let with_erp = |erp: String| {
        let dwh = format!("{{url: '{}', catalog: pg}}", dwh.url);
        project.configure(&[("erp", &erp), ("crm", &crm), ("dwh", &dwh), ("cluster", &cluster)], "");
        project.call(&ON_CLUSTER)
    };
    let of_twin = |more: &str| format!("{{url: '{}', schema: {}, {more}}}", twin.url, erp.name);
    with_erp(of_twin("")).exited(2).says("`erp` has no `catalog`");
    with_erp(of_twin("catalog: pg")).exited(2).says("the catalog `pg` is not the database of `erp`");
    with_erp(of_twin("catalog: nowhere")).exited(1).says("catalog `nowhere` of `erp`");
    with_erp(of_twin("catalog: 'a,b'")).exited(2).says("a catalog's name has only");
}

#[test]
fn a_view_is_not_computed_in_another_time_zone() {
    let Shop { erp, project, .. } = &shop(Kind::Postgres, "key: [id]");
    erp.execute("alter table orders rename to stored; create view orders as select * from stored");
    project.refuses(&ON_CLUSTER).says("the catalog `pg` is not in UTC");
}

#[test]
fn a_new_policy_deletes_nothing_unasked() {
    let Shop { erp, dwh, project, .. } = &shop(Kind::Postgres, "key: [id], pushdown: full");
    let reader = erp.user_url("grant usage on schema {db} to {user}; grant select on orders to {user}");
    project.write("downflow.yaml", project.read("downflow.yaml").replace(&erp.url, &reader));
    run(project);
    // The cluster's own user passes every policy, so the row has to go.
    erp.execute("alter table orders enable row level security; delete from orders where id = 1");
    project.fails(&ON_CLUSTER).says("row security has begun to apply to orders");
    assert_eq!(dwh.count("sales"), 2);
}
