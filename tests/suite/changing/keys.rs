//! A target gets another key.

use super::{CITIES, loading_into};
use crate::support::{Kind, on_each_kind};

fn the_primary_key_follows(kind: Kind) {
    for mode in ["sync", "upsert", "replace"] {
        println!("{mode}");
        let (project, src, dst) = loading_into(kind, CITIES);
        let load = |columns: &str, key: &str| {
            project.query(
                "copy",
                "dst.copy",
                &format!("select {columns} from src.c"),
                &format!("mode: {mode}, key: [{key}]"),
            );
            project.run_with(&[])
        };
        load("id, code, city || '' as city", "id");
        dst.execute("create index by_code on copy (code)");
        src.execute("insert into c values (3, 'a', 'Jena')");
        load("id, code, city || '' as city", "code, city").says("changed the key to (code, city)");
        src.execute("insert into c values (4, 'a', 'Gera')");
        load("code, city || '' as city", "code, city").never_says("changed the key");
        assert_eq!(dst.count("copy"), 4);
        assert!(dst.try_execute("insert into copy (code, city) values ('a', 'Jena')").is_err());
        assert!(dst.try_execute("create index by_code on copy (code)").is_err());
    }
}

fn a_key_of_a_new_column_loads_the_rows_anew(kind: Kind) {
    let (project, src, dst) = loading_into(kind, "create table t (id int primary key)");
    src.insert("t", (1..=2500).map(|id| id.to_string()));
    project.copy("copy", "dst.copy", "src.t", "");
    project.copy("kept", "dst.kept", "src.t", "mode: upsert");
    project.run_with(&[]);
    let clients = "select client, id from src.t, (values ('100'), ('200')) as clients(client)";
    project.query("copy", "dst.copy", clients, "key: [client, id]");
    project.query("kept", "dst.kept", clients, "key: [client, id], mode: upsert");
    project.kill_at("saved", &["run", "copy"]);
    assert_eq!(dst.count("copy"), 2500);
    project.fails(&["run"]).says("the key of dst.kept cannot become (client, id)");
    assert_eq!([dst.count("copy"), dst.count("kept")], [5000, 2500]);
    assert!(dst.try_execute("insert into copy (client, id) values ('100', 1)").is_err());
    project.succeeds(&["verify", "copy"]);
}

fn the_past_takes_a_new_key_only_if_it_stays_clear(kind: Kind) {
    for mode in ["history", "history, surrogate_key: sk", "changes"] {
        println!("{mode}");
        let (project, src, dst) = loading_into(kind, CITIES);
        let flow = |columns: &str, key: &str| {
            project.query(
                "dim",
                "dst.dim",
                &format!("select {columns} from src.c"),
                &format!("mode: {mode}, key: [{key}]"),
            )
        };
        flow("id, code, city", "id");
        project.run_with(&[]);
        src.execute("update c set city = 'Ulm' where id = 1");
        project.run_with(&[]);
        flow("id, code, city", "city");
        project.fails(&["run"]).says("cannot become (city)");
        flow("id, code, city, 1 as client", "client, id");
        project.fails(&["check"]).says("cannot become (client, id)");
        flow("id, code, city", "id, code");
        assert_eq!(project.run(), (0, 0, 0));
        flow("id, code, city", "code");
        src.execute("update c set id = 7 where id = 1; insert into c values (1, 'c', 'Jena')");
        assert_eq!(project.run(), (1, 1, 0));
        assert_eq!(dst.count("dim"), 5);
    }
}

on_each_kind!(
    the_primary_key_follows,
    a_key_of_a_new_column_loads_the_rows_anew,
    the_past_takes_a_new_key_only_if_it_stays_clear
);

#[test]
fn versions_that_would_overlap_are_refused() {
    let (project, src, dst) = loading_into(Kind::Postgres, CITIES);
    project.copy("dim", "dst.dim", "src.c", "mode: history");
    for change in ["update c set code = 'a' where id = 2", "update c set code = 'c' where id = 1", "select 1"] {
        project.run_with(&[]);
        src.execute(change);
    }
    project.copy("dim", "dst.dim", "src.c", "mode: history, key: [code]");
    project.fails(&["run"]).says("versions of code = \"a\" that would overlap");
    assert_eq!(dst.count("dim"), 4);
}

#[test]
fn a_key_that_others_made_or_point_to_stays() {
    let (project, _src, dst) = loading_into(Kind::Postgres, CITIES);
    dst.execute("create table own (id int primary key, code text, city text)");
    project.copy("own", "dst.own", "src.c", "key: [code]");
    project.copy("copy", "dst.copy", "src.c", "");
    project.run_with(&[]);
    project.run_with(&[]).never_says("the key");
    dst.execute("create table sale (id bigint references copy)");
    project.copy("copy", "dst.copy", "src.c", "key: [code]");
    project.refuses(&["run"]).says("a foreign key of sale");
}

#[test]
fn a_key_that_the_last_release_made_follows_too() {
    let (project, src, dst) = loading_into(Kind::Postgres, CITIES);
    project.copy("dim", "dst.dim", "src.c", "mode: history, surrogate_key: sk");
    project.run_with(&[]);
    dst.execute("update _downflow_state set state = (cast(state as jsonb) - 'key' - 'created_key' - 'loaded')::text");
    project.copy("dim", "dst.dim", "src.c", "mode: history, surrogate_key: sk, key: [code]");
    src.execute("update c set id = 7 where id = 1; insert into c values (1, 'c', 'Jena')");
    assert_eq!(project.run(), (1, 1, 0));
}
