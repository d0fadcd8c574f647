//! Users with few rights, and row security.

use crate::support::{Db, ITEMS, Kind, Outcome, Project, assert_same_rows};

/// Runs the statements that a command has asked for, and says whether there were any.
fn follow_hints(db: &Db, outcome: &Outcome) -> bool {
    let hints: Vec<_> =
        outcome.stderr.lines().filter_map(|line| line.split_once("have an administrator run: ")).collect();
    hints.iter().for_each(|(_, statements)| db.execute(statements));
    !hints.is_empty()
}

fn newcomer(db: &Db) -> String {
    db.user_url(match db.kind {
        Kind::Postgres => "revoke temp on database {db} from public; revoke create on schema public from public",
        _ => "grant select on {db}.* to {user}",
    })
}

#[test]
fn what_check_asks_for_is_enough() {
    for (kind, mode) in itertools::iproduct!(
        [Kind::Postgres, Kind::Mysql],
        ["sync", "upsert", "replace", "append", "history", "changes"]
    ) {
        println!("{kind:?} {mode}");
        let src = Db::sqlite();
        let dst = Db::new(kind);
        src.execute(ITEMS);
        let project = Project::empty();
        project.configure(&[("src", &src.url), ("dst", &newcomer(&dst))], "");
        project.copy("copy", "dst.mirror", "src.item", &format!("mode: {mode}"));
        project.fails(&["run"]).says("GRANT CREATE");
        assert!(follow_hints(&dst, &project.succeeds(&["check"])));
        project.run();
        src.execute("update item set qty = 11 where id = 1; delete from item where id = 2");
        assert_ne!(project.run(), (0, 0, 0));
        project.succeeds(&["check"]).never_says("GRANT");
    }
}

#[test]
fn a_second_user_is_told_what_the_state_needs() {
    let db = Db::postgres();
    db.execute(ITEMS);
    let project = Project::with(&[("db", &db)]);
    project.copy("copy", "db.mirror", "db.item", "");
    project.run();
    project.configure(&[("db", &newcomer(&db))], "");
    assert!(follow_hints(&db, project.fails(&["check"]).says("_downflow_state")));
    assert!(follow_hints(&db, project.fails(&["check"]).says("GRANT SELECT ON public.item")));
    project.succeeds(&["check"]).never_says("GRANT");
    db.execute("update item set qty = 11 where id = 1");
    assert_eq!(project.run(), (0, 1, 0));
}

#[test]
fn what_check_asks_for_is_enough_for_cdc() {
    let src = Db::postgres();
    let dst = Db::sqlite();
    src.execute(ITEMS);
    let project = Project::empty();
    project.configure(&[("src", &newcomer(&src)), ("dst", &dst.url)], "");
    project.copy("copy", "dst.mirror", "src.item", "delta: cdc");
    assert!(follow_hints(&src, project.succeeds(&["check"]).says("REPLICATION")));
    assert_eq!(project.run(), (3, 0, 0));
    project.succeeds(&["reset", "dst.mirror"]);
}

#[test]
fn an_enum_that_cannot_be_created_becomes_text() {
    let src = Db::postgres();
    let dst = Db::postgres();
    src.execute("create type size as enum ('s', 'm'); create table t (id int primary key, s size); insert into t values (1, 's')");
    let url = dst.user_url("revoke create on schema public from public; create schema raw authorization {user}");
    let project = Project::empty();
    project.configure(&[("src", &src.url), ("dst", &url)], "");
    project.copy("copy", "dst.raw.t", "src.t", "");
    project.run();
    src.execute("update t set s = 'm'");
    assert_eq!(project.run(), (0, 1, 0));
    assert_eq!(dst.value("select s, pg_typeof(s)::text from raw.t"), "m|text");
}

#[test]
fn a_new_policy_deletes_nothing_unasked() {
    for (step, options) in [
        ("select * from src.t", ""),
        ("select * from src.t", "delta: compare"),
        ("select * from src.t", "mode: replace"),
        ("select * from src.t", "mode: history, max_deletes: 100%"),
        ("select * from src.seen", "key: [id]"),
        ("{native: src, sql: select * from t}", "key: [id]"),
    ] {
        println!("{step} {options}");
        let src = Db::postgres();
        let dst = Db::sqlite();
        src.execute("create table t (id int primary key); insert into t select generate_series(1, 100); create view seen as table t");
        let project = Project::empty();
        project.configure(
            &[("src", &src.user_url("grant all on t to {user}; alter view seen owner to {user}")), ("dst", &dst.url)],
            "",
        );
        project.flow("copy", &format!("steps:\n  seen: {step}\ntargets: [{{table: dst.t, {options}}}]"));
        project.run();
        src.execute("alter table t enable row level security; create policy few on t using (id <= 90)");
        project.fails(&["run"]).says("row security has begun to apply to t");
        assert_eq!(dst.count("t"), 100);
        project.run_with(&["--allow-deletes"]);
        src.execute("delete from t where id = 1");
        project.run();
        if !step.contains("native") {
            src.execute("create policy fewer on t as restrictive using (id <= 80)");
            project.fails(&["run"]).says("policy fewer");
        }
    }
}

#[test]
fn a_target_under_row_security_is_loaded() {
    let src = Db::sqlite();
    let dst = Db::postgres();
    src.execute(ITEMS);
    dst.execute("create table item (id int primary key, qty int); alter table item enable row level security; create policy open on item using (true)");
    let project = Project::empty();
    project.configure(&[("src", &src.url), ("dst", &dst.user_url("grant all on item to {user}"))], "");
    project.copy("copy", "dst.item", "src.item", "delta: compare");
    project.run();
    assert_same_rows(dst.all("item"), src.all("item"));
}
