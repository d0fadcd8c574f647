//! Surrogate keys, the unknown member, and the facts that look them up.

use super::CUSTOMERS;
use crate::support::{Db, Kind, Project, between, on_each_kind, on_each_route, within};

on_each_route!(a_fact_finds_a_row_that_arrives_late);
on_each_kind!(
    a_key_keeps_its_number,
    a_filled_table_gets_numbers_and_loses_them_again,
    the_unknown_member_outlasts_every_mode,
    the_unknown_member_follows_its_flow,
);

const MEMBER: &str = "unknown_member: {sk: -1, id: 0, name: (unknown)}";

fn a_fact_finds_a_row_that_arrives_late(project: &Project, src: &Db, dst: &Db) {
    src.execute(&format!(
        "{CUSTOMERS}; create table s (id int primary key, customer int); insert into s values (1, 1), (2, 3)"
    ));
    project.copy("dim", "dst.dim", "src.c", &format!("surrogate_key: sk, {MEMBER}"));
    let lookup = "{table: dst.dim, match: lookup.id = input.customer, columns: {sk: {default: -1}}}";
    project
        .flow("fact", &format!("steps: {{keyed: {{from: src.s, lookup: {lookup}}}}}\ntargets: [{{table: dst.fact}}]"));
    let names = "select f.id, d.name from fact f join dim d on d.sk = f.sk";
    assert_eq!(project.run_with(&[]).changes_in("dst.dim"), (2, 0, 0));
    assert_eq!(dst.lines(names), ["1|Mill", "2|(unknown)"]);
    src.execute("insert into c values (3, 'Dock', 'Kiel'); delete from c where id = 2");
    assert_eq!(project.run_with(&[]).changes_in("dst.fact"), (0, 1, 0));
    assert_eq!(dst.lines(names), ["1|Mill", "2|Dock"]);
    assert_eq!(dst.lines("select sk, id from dim"), ["-1|0", "1|1", "3|3"]);
    project.succeeds(&["verify"]);
}

fn a_key_keeps_its_number(kind: Kind) {
    between(Kind::Postgres, kind, |project, src, dst| {
        src.execute(CUSTOMERS);
        project.copy("a", "dst.dim", "src.c", "surrogate_key: sk");
        project.copy("b", "dst.kept", "src.c", "surrogate_key: sk, mode: upsert");
        project.run_with(&[]);
        src.execute("update c set city = 'Jena'");
        assert_eq!(project.run_with(&[]).changes_in("dst.dim"), (0, 2, 0));
        src.execute("delete from c where id = 2");
        project.run_with(&[]);
        src.execute("insert into c values (-5, 'Dock', 'Kiel')");
        project.run_with(&["--full"]);
        assert_eq!(dst.lines("select id, sk from dim"), ["-5|3", "1|1"]);
        dst.lose_state();
        assert_eq!(project.run_with(&[]).changes_in("dst.dim"), (0, 0, 0));
        assert_eq!(dst.lines("select id, sk from kept"), ["-5|3", "1|1", "2|2"]);
        assert!(dst.try_execute("insert into dim (id, sk) values (1, 99)").is_err());
    });
}

fn a_filled_table_gets_numbers_and_loses_them_again(kind: Kind) {
    between(Kind::Sqlite, kind, |project, src, dst| {
        src.execute(CUSTOMERS);
        project.copy("a", "dst.dim", "src.c", "mode: upsert");
        project.run();
        src.execute("delete from c where id = 1");
        project.copy("a", "dst.dim", "src.c", "mode: upsert, surrogate_key: sk");
        assert_eq!(project.run(), (0, 0, 0));
        assert_eq!(dst.lines("select id, sk from dim"), ["1|1", "2|2"]);
        project.succeeds(&["check"]).never_says("the next run will");

        project.copy("a", "dst.dim", "src.c", "mode: upsert, surrogate_key: sk, key: name");
        src.execute("update c set id = 7");
        assert_eq!(project.run(), (0, 1, 0));
        project.copy("a", "dst.dim", "src.c", "mode: upsert");
        src.execute("insert into c values (3, 'Mill', 'Kiel')");
        assert_eq!(project.run(), (1, 0, 0));
        assert_eq!(dst.lines("select id, sk from dim"), ["1|1", "3|NULL", "7|2"]);
        project.copy("a", "dst.dim", "src.c", "mode: upsert, surrogate_key: sk");
        project.run();
        assert_eq!(dst.lines("select id, sk from dim"), ["1|1", "3|3", "7|2"]);
    });
}

fn the_unknown_member_outlasts_every_mode(kind: Kind) {
    for mode in ["sync", "upsert", "replace", "history"] {
        between(Kind::Postgres, kind, |project, src, dst| {
            src.execute(CUSTOMERS);
            project.copy(
                "a",
                "dst.dim",
                "src.c",
                &format!("mode: {mode}, unknown_member: {{id: 0, name: \"it's not\"}}"),
            );
            let member = || dst.value("select name, city from dim where id = 0");
            assert_eq!(project.run(), (2, 0, 0), "{mode}");
            dst.execute("delete from dim where id = 0");
            project.run_with(&[]).never_says("compared every row");
            assert_eq!(member(), "it's not|NULL", "{mode}");
            project.succeeds(&["verify"]);

            src.execute("insert into c values (0, 'Zero', 'Ulm')");
            project.fails(&["run"]).says("id = 0").says("unknown_member");
            src.execute("delete from c");
            if mode != "upsert" {
                project.fails(&["run"]).says("remove all 2 rows");
                assert_eq!(project.run_with(&["--allow-deletes", "--full"]).changes(), (0, 0, 2), "{mode}");
            }
            assert_eq!(member(), "it's not|NULL", "{mode}");
            if mode == "history" {
                assert_eq!(dst.lines("select id from dim where is_current and valid_to is null"), ["0"]);
            }
        });
    }
}

fn the_unknown_member_follows_its_flow(kind: Kind) {
    within(kind, |project, db, _| {
        db.execute(CUSTOMERS);
        project.copy("a", "dst.dim", "src.c", &format!("mode: history, surrogate_key: sk, {MEMBER}"));
        project.run();
        project.copy(
            "a",
            "dst.dim",
            "src.c",
            "mode: history, surrogate_key: sk, unknown_member: {sk: -1, id: -9, name: none}",
        );
        assert_eq!(project.run(), (0, 0, 0));
        assert_eq!(db.lines("select sk, id, name from dim where is_current"), ["-1|-9|none", "1|1|Mill", "2|2|Farm"]);
    });
}

#[test]
fn an_unknown_member_must_fit_its_table() {
    within(Kind::Sqlite, |project, db, _| {
        db.execute(CUSTOMERS);
        for (options, says) in [
            ("unknown_member: {name: x}", "needs a value for `id`"),
            ("unknown_member: {id: 0}, surrogate_key: sk", "needs a value for `sk`"),
            ("unknown_member: {id: none}", "does not fit the column `id`"),
            ("unknown_member: {id: 0, nme: x}", "did you mean `name`?"),
            ("unknown_member: {id: 0}, mode: append", "only `mode: sync`"),
            ("surrogate_key: sk, mode: replace", "only `mode: sync`"),
        ] {
            project.copy("a", "dst.dim", "src.c", options);
            project.refuses(&["check"]).says("a.yaml:2").says(says);
        }
    });
}

#[test]
fn a_lookup_keeps_the_signatures_and_follows_its_table() {
    for condition in ["lookup.code = input.code and lookup.is_current", "lookup.code >= input.code"] {
        within(Kind::Postgres, |project, db, _| {
            db.execute(
                "create table item (id int primary key, code int); insert into item select n, n % 10 from generate_series(1, 100) n;
                 create table dim as select n as sk, n % 10 as code, n >= 10 as is_current from generate_series(0, 19) n",
            );
            let lookup = format!("{{table: src.dim, match: {condition}, order_by: code, columns: [sk]}}");
            project.flow(
                "a",
                &format!("steps: {{keyed: {{from: src.item, lookup: {lookup}}}}}\ntargets: [{{table: dst.fact}}]"),
            );
            project.run();
            assert!(project.plan(&[])["delta"].as_str().unwrap().starts_with("hash, asking row versions first"));
            db.execute("update dim set sk = sk + 100 where code = 3");
            assert_eq!(project.run(), (0, 10, 0));
            db.execute("delete from dim where code = 9");
            assert_eq!(project.run(), (0, 10, 0));
            project.succeeds(&["verify"]);
        });
    }
}
