//! Tests of a target's rows, before its commit.

use super::verdicts;
use crate::support::{Db, Kind, Project, assert_same_rows, between, on_each_kind, within};

on_each_kind!(each_rule_keeps_bad_rows_out, a_delta_tests_only_the_changed_rows, a_view_is_tested_before_it_changes);

fn sales(db: &Db) {
    db.execute(&format!(
        "create table sale (id int primary key, no int, customer int, status varchar(9), total int, sold {});
         insert into sale values (1, 1, 1, 'open', 5, '2999-01-01 00:00:00'), (2, 2, null, null, null, null);
         create table customer (id int primary key); insert into customer values (1)",
        db.kind.timestamp()
    ));
}

fn each_rule_keeps_bad_rows_out(kind: Kind) {
    between(Kind::Postgres, kind, |project, src, dst| {
        sales(src);
        let tests = "[unique: no, not_null: [no], accepted: {status: [open, shipped]},
            references: {customer: src.customer.id}, fresh: {sold: 26 hours}, check: this.total >= 0,
            {name: few, sql: 'select count(*) as n from this having count(*) > 2'}]";
        project.copy("sales", "dst.sales", "src.sale", &format!("tests: {}", tests.replace('\n', " ")));
        assert_eq!(project.run_with(&[]).target()["tests"].as_array().unwrap().len(), 7);
        let good = dst.all("sales");
        src.execute(
            "update sale set no = 1, customer = 9, status = 'Open', total = -1, sold = '2020-01-01';
             insert into sale (id) values (3)",
        );
        let failed = project.fails(&["run", "--json"]);
        failed.says("id = 2, status = \"Open\"").says("no = 1, times = 2");
        let expected = [
            "unique(no) failed 1",
            "not_null(no) failed 1",
            "accepted(status) failed 2",
            "references(customer) failed 2",
            "fresh(sold) failed 1",
            "check(this.total >= 0) failed 2",
            "few failed 1",
        ];
        assert_eq!(verdicts(&failed.target()["tests"]), expected);
        assert_same_rows(dst.all("sales"), good);
        let status = project.succeeds(&["status", "--json", "sales"]);
        assert_eq!(verdicts(&status.never_says("Open").json()["targets"][0]["runs"][0]["tests"]), expected);
        project.succeeds(&["test"]).says("7 tests ok");
    });
}

fn a_delta_tests_only_the_changed_rows(kind: Kind) {
    between(Kind::Postgres, kind, |project, src, dst| {
        src.execute("create table t as select id, 1 as n, id as seq from generate_series(1, 50) id");
        let with = |tests: &str| {
            let options = format!("mode: upsert, key: id, delta: {{watermark: seq}}, tests: [{tests}]");
            project.copy("t", "dst.t", "src.t", &options);
        };
        with("check: n > 0");
        project.run();
        // Only a test that read the whole table would see this row.
        dst.execute("update t set n = -1 where id = 1");
        src.execute("update t set n = 2, seq = 51 where id = 2");
        assert_eq!(project.run(), (0, 1, 0));
        project.succeeds(&["explain"]).says("`check(n > 0)`, among those of the changed keys");
        src.execute("update t set n = -3, seq = 52 where id = 3");
        project.fails(&["run"]).says("fails for 1 row").says("id = 3");

        // A test that is new, or that rows have broken, reads them all.
        with("{check: n >= 0, severity: warn}");
        for _ in 0..2 {
            assert_eq!(verdicts(&project.run_with(&[]).target()["tests"]), ["check(n >= 0) warned 2"]);
        }
        project.succeeds(&["test"]).says("id = 1, n = -1");
    });
}

fn a_view_is_tested_before_it_changes(kind: Kind) {
    within(kind, |project, db, _| {
        sales(db);
        let define = |sql| project.query("v", "dst.v", sql, "mode: view, tests: [not_null: total]");
        define("select id, total from dst.sale where id = 1");
        project.run();
        define("select id, total from dst.sale");
        project.fails(&["run"]).says("not_null(total)");
        assert_eq!(db.count("v"), 1);
    });
}

#[test]
fn every_mode_is_tested_as_it_leaves_its_table() {
    between(Kind::Sqlite, Kind::Postgres, |project, src, _| {
        src.execute("create table t (id int primary key, n int, op text); insert into t values (1, 1, 'I')");
        let modes = ["sync", "upsert", "replace", "append", "history", "changes", "apply, operation: op"];
        for (number, mode) in modes.iter().enumerate() {
            let options = format!("mode: {mode}, tests: [{{name: rows, sql: select id from this, severity: warn}}]");
            project.copy(&format!("m{number}"), &format!("dst.m{number}"), "src.t", &options);
        }
        project.run_with(&[]);
        src.execute("update t set n = 2");
        let counts = project.run_with(&[]).targets().iter().map(|target| target["tests"][0]["rows"].clone()).collect();
        assert_eq!(serde_json::Value::Array(counts), serde_json::json!([1, 1, 1, 2, 2, 2, 1]));
    });
}

#[test]
fn a_file_is_tested_with_the_rows_that_it_keeps() {
    let project = Project::empty();
    project.configure(&[("in", "file:in"), ("out", "file:out")], "");
    for (file, mode) in [("all.csv", "append"), ("all.parquet", "append"), ("last.csv", "replace")] {
        let options = format!("mode: {mode}, tests: [unique: id, check: n > 0]");
        project.copy(&file.replace('.', "_"), &format!("out.\"{file}\""), "in.\"day.csv\"", &options);
    }
    project.write("in/day.csv", "id,n\n1,5\n");
    project.run_with(&[]);
    let statuses = project.fails(&["run", "--json"]).statuses();
    assert_eq!(statuses.values().collect::<Vec<_>>(), ["failed", "failed", "ok"]);
    project.write("in/day.csv", "id,n\n2,-5\n");
    project.fails(&["run", "last_csv"]).says("n = -5");
    assert_eq!([project.read("out/all.csv"), project.read("out/last.csv")], ["id,n\n1,5\n"; 2]);
    assert!(!project.read(".downflow/runs.jsonl").contains("n = -5"));
    project.remove("in/day.csv");
    project.succeeds(&["test"]).says("6 tests ok");
}

#[test]
fn a_test_sees_the_flows_other_targets_and_waits_for_other_flows() {
    between(Kind::Sqlite, Kind::Postgres, |project, src, dst| {
        sales(src);
        project.flow(
            "both",
            "
            targets:
              - table: dst.sales
                from: src.sale
                tests: [references: {customer: dst.customers.id, id: dst.z.id}]
              - table: dst.customers
                from: src.customer
                unknown_member: {id: -1}
                tests: [check: id > 0]",
        );
        project.copy("z", "dst.z", "src.sale", "");
        project.succeeds(&["check"]);
        project.run_with(&[]);
        src.execute("insert into customer values (2); update sale set customer = 2");
        project.run_with(&[]);
        src.execute("delete from customer where id = 2");
        project.fails(&["run"]).says("references(customer, id)` fails for 2 rows");
        assert_eq!(dst.count("customers"), 3);
    });
}

#[test]
fn each_table_of_a_pattern_has_its_own_tests_and_time() {
    between(Kind::Sqlite, Kind::Postgres, |project, src, dst| {
        src.execute(
            "create table bad (id int primary key); insert into bad values (-1);
             create table good (id int primary key); insert into good values (1)",
        );
        project.copy("all", "dst.raw.*", "src.*", "tests: [check: id > 0]");
        let targets = project.fails(&["run", "--json"]).targets();
        let tests: Vec<_> = targets.iter().flat_map(|target| verdicts(&target["tests"])).collect();
        assert_eq!(tests, ["check(id > 0) failed 1", "check(id > 0) ok 0"]);
        assert!(targets.iter().all(|target| target["seconds"].is_number()));
        assert_eq!(dst.count("raw.good"), 1);
    });
}

#[test]
fn mistakes_in_tests_are_found_by_check() {
    within(Kind::Sqlite, |project, db, _| {
        sales(db);
        for (test, message) in [
            ("unique: totl", "did you mean `total`"),
            ("{unique: no, check: total > 0}", "both `unique` and `check`"),
            ("{name: x}", "no rule"),
            ("fresh: {total: 1 day}", "needs a date or a timestamp"),
            ("fresh: {sold: 26}", "26 hours"),
            ("references: {customer: id}", "names no table"),
            ("references: {customer: src.customers.id}", "did you mean `customer`"),
            ("accepted: {no: [one]}", "not a valid"),
            ("check: total", "must be boolean"),
        ] {
            project.copy("sales", "dst.sales", "src.sale", &format!("tests: [{test}]"));
            project.refuses(&["check"]).says(message).says("flows/sales.yaml:2");
        }
    });
}
