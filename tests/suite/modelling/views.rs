//! `mode: view`.

use super::LEDGER;
use crate::support::{Db, Kind, Project, between, on_each_kind, unique_name, within};

on_each_kind!(views_follow_their_tables_and_flows, a_view_gives_way_to_a_table);

/// Writes a table, a view of it, and a view of that.
fn stack(project: &Project, amount: &str, columns: &str) {
    project.query("a", "dst.fact", &format!("select id, period, {amount} as amount from src.gl"), "");
    project.query("b", "dst.large", &format!("select {columns} from dst.fact where id > 2"), "mode: view");
    project.query("c", "dst.top", "select id, amount from dst.large where id > 3", "mode: view");
}

fn views_follow_their_tables_and_flows(kind: Kind) {
    within(kind, |project, db: &Db, _| {
        db.execute(LEDGER);
        stack(project, "amount", "id, amount");
        project.succeeds(&["check"]);
        project.run_with(&[]);
        db.execute("update fact set amount = 41 where id = 4");
        assert_eq!(db.value("select * from top"), "4|41");
        project.run_with(&["--no-pushdown", "b", "c"]).never_says("replaced the view");

        stack(project, "amount", "period, amount, id");
        project.run_with(&["b"]).says("replaced the view");
        assert_eq!(db.columns("large"), ["period", "amount", "id"]);
        assert_eq!(db.count("top"), 1);

        stack(project, "'x' || amount", "period, amount, id");
        project.succeeds(&["check"]);
        project.run_with(&[]);
        assert_eq!(db.value("select * from top"), "4|x40");

        db.execute("drop view top; create view top as select 1 as id");
        db.lose_state();
        project.run_with(&["c"]);
        assert_eq!(db.value("select * from top"), "4|x40");
        project.refuses(&["erase", "dst.top", "--where", "id = 4"]).says("is a view");
        project.succeeds(&["verify"]);
        project.succeeds(&["status"]).says("top");
    });
}

fn a_view_gives_way_to_a_table(kind: Kind) {
    within(kind, |project, db, _| {
        db.execute(LEDGER);
        stack(project, "amount", "id, amount");
        project.run_with(&[]);
        project.query("b", "dst.large", "select id, amount from dst.fact where id = 4", "");
        assert_eq!(project.run_with(&["b"]).changes(), (1, 0, 0));
        assert_eq!((db.count("fact"), db.count("top")), (4, 1));
        assert!(db.user_tables().contains(&"large".into()));
        stack(project, "amount", "id, amount");
        project.refuses(&["run"]).says("is a table").says("DROP TABLE");
    });
}

#[test]
fn a_view_that_was_set_aside_keeps_its_grants() {
    within(Kind::Postgres, |project, db, _| {
        db.execute(LEDGER);
        stack(project, "amount", "id, amount");
        project.run_with(&[]);
        let role = unique_name("analyst");
        db.execute(&format!("create role {role}; grant select on large, top to {role}"));
        stack(project, "cast(amount as bigint)", "id, amount");
        project.run_with(&["a"]);
        assert_eq!(db.value("select * from top"), "4|40");
        stack(project, "cast(amount as bigint)", "amount, id");
        project.run_with(&[]);
        let granted =
            format!("select table_name::text from information_schema.table_privileges where grantee = '{role}'");
        assert_eq!(db.lines(&granted), ["large", "top"]);

        db.execute("create view mine as select * from top");
        stack(project, "amount * 1.5", "amount, id");
        project.fails(&["run"]).says("the view public.mine depends on it").never_says("public.top");
    });
}

#[test]
fn a_view_is_a_mistake_unless_the_database_can_compute_it() {
    between(Kind::Postgres, Kind::Sqlite, |project, src, dst| {
        src.execute(LEDGER);
        dst.execute(LEDGER);
        project.declare("variables: {salt: {value: pepper, secret: true}}");
        for (table, sql, options, says) in [
            ("dst.v", "select * from src.gl", "", "it reads `src`"),
            ("dst.v", "select amount * 1.5 as a from dst.gl", "", "only downflow has"),
            ("src.v", "select id, current_date as day from src.gl", "", "stand still"),
            ("src.v", "select id, $salt as salt from src.gl", "", "secret"),
            ("src.v", "select * from src.gl", "indexes: [[id]]", "takes no `indexes`"),
        ] {
            project.query("a", table, sql, &format!("mode: view, {options}"));
            project.refuses(&["check"]).says(says);
            project.refuses(&["run"]).says(says);
        }
    });
}

#[test]
fn a_view_has_the_lineage_of_its_flow() {
    within(Kind::Postgres, |project, db, _| {
        db.execute(LEDGER);
        project.query("a", "src.v", "select amount * 2 as twice from src.gl where period = 1", "mode: view");
        let lineage = || project.succeeds(&["lineage", "--json"]).json();
        let before = lineage();
        assert_eq!(before["columns"][0]["sources"][0], "src.gl.amount");
        project.run();
        assert_eq!(lineage(), before);
    });
}
