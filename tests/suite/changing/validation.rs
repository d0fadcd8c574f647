//! What a `validate` step keeps from the steps after it.

use crate::support::{Db, Kind, Project, on_each_kind};

const VALIDATED: &str = "steps:
  good: {from: db.t, validate: {rules: {number: \"regexp_like(upper(n), '^[0-9]+$') and n <> '0'\"}, failed: bad}}";

fn a_rejected_row_fails_no_later_step(kind: Kind) {
    let db = Db::new(kind);
    db.execute("create table t (id int primary key, n varchar(9)); insert into t values (1, '5'), (2, 'x'), (3, '0'), (4, '1')");
    let project = Project::with(&[("db", &db)]);
    let steps = "
  typed: select id, cast(n as int) as n from good
  filtered: select id from typed where 10 / n = 2
  joined: select good.id from good join db.t on t.id = cast(good.n as int)
  among: select id from db.t where id in (select n from typed)
targets:
  - {table: db.filtered, from: filtered}
  - {table: db.joined, from: joined, key: [id]}
  - {table: db.among, from: among}
  - {table: db.keyed, from: typed, key: [n]}";
    project.flow("t", &format!("{VALIDATED}{steps}"));
    for flags in [&[][..], &["--no-pushdown"], &[], &[]] {
        project.run_with(flags);
        db.execute("update t set n = '05' where id = 1");
        assert_eq!(
            ["filtered", "joined", "among"].map(|table| db.value(&format!("select id from {table}"))),
            ["1", "4", "1"]
        );
    }
}

on_each_kind!(a_rejected_row_fails_no_later_step);

#[test]
fn only_a_condition_that_can_fail_costs_a_fence_and_rejects_may_run_out() {
    let db = Db::postgres();
    db.execute("create table t (id int primary key, n text); insert into t values (1, '5'), (2, 'x')");
    let project = Project::with(&[("db", &db)]);
    let steps = "
  typed: select id, cast(n as int) as n from good where id > 0
  reasons: select id, _failed_rules from bad
targets: [{table: db.typed, from: typed}, {table: db.rejects, from: reasons}]";
    project.flow("t", &format!("{VALIDATED}{steps}"));
    project.succeeds(&["explain"]).never_says("OFFSET 0");
    project.run_with(&[]);
    db.execute("update t set n = '6'");
    project.run_with(&[]);
    assert_eq!([db.count("typed"), db.count("rejects")], [2, 0]);
    db.execute("update t set n = 'x'");
    project.fails(&["run"]).says("remove all 2 rows");
}

#[test]
fn a_lookup_is_explained_as_one() {
    let db = Db::postgres();
    db.execute("create table t (id int primary key, code text); create table dim (sk int primary key, code text)");
    let project = Project::with(&[("db", &db)]);
    project.flow("t", "steps: {keyed: {from: db.t, lookup: {table: db.dim, match: lookup.code = input.code, columns: [sk]}}}\ntargets: [{table: db.fact, delta: {watermark: id}}]");
    project.succeeds(&["explain"]).says("the lookup in step `keyed`").never_says("window function");
}
