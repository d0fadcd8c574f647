//! Unit tests, which read and write no table.

use super::verdicts;
use crate::support::{Kind, Project, on_each_kind, within};

on_each_kind!(given_rows_stand_in_for_every_table);

fn flow_with(project: &Project, tests: &str) {
    let yaml = "steps:
  taxed: select id, c, round(total / 1.19, 2) as net from src.o where id > $floor
  named: select t.id, net, coalesce(name, '?') as name from taxed t left join dst.people c on c.id = t.c
targets: [{table: dst.net, key: id}]
unit_tests:
";
    project.write("flows/net.yaml", format!("{yaml}{tests}"));
}

fn given_rows_stand_in_for_every_table(kind: Kind) {
    within(kind, |project, db, _| {
        db.execute(
            "create table o (id int primary key, total decimal(9, 2), c int); insert into o values (7, 1, 1);
             create table c (id int primary key, name varchar(9)); insert into c values (1, 'stored')",
        );
        project.declare("variables: {floor: {sql: 'select coalesce(max(id), 0) from src.c'}}");
        project.copy("people", "dst.people", "src.c", "");
        flow_with(
            project,
            "- {name: tax, given: {src.o: [{id: 1, total: 119, c: 1}]}, expect: [{net: 100, name: '?'}]}
- name: order
  given: {src.o: [{id: 1, c: 5}, {id: 2}], dst.people: [{id: 5, name: Ann}]}
  expect: [{id: 2, name: '?', net: }, {id: 1, name: Ann}]
- {name: variable, step: taxed, given: {src.o: [id: 1], src.c: [id: 1]}, expect: []}
- {name: step, table: dst.net, given: {taxed: [{id: 3, net: 2.5}]}, expect: [{id: 3, net: 2.50}]}
- {name: twice, given: {src.o: [id: 1, id: 2]}, expect: [name: '?']}",
        );
        let tested = project.fails(&["test", "--json", "net"]);
        let expected = ["tax ok 0", "order ok 0", "variable ok 0", "step ok 0", "twice failed 1"];
        assert_eq!(verdicts(&tested.says("but found name = \"?\"").flows()[0]["unit_tests"]), expected);
        assert_eq!(db.tables(), ["c", "o"]);
        assert_eq!(verdicts(&project.run_with(&[]).flows()[1]["unit_tests"])[4], "twice warned 1");
    });
}

#[test]
fn mistakes_in_unit_tests_are_found_by_check() {
    within(Kind::Sqlite, |project, db, _| {
        db.execute(
            "create table o (id int primary key, total decimal(9, 2), c int); create table people (id int, name text)",
        );
        project.declare("variables: {floor: 0}");
        for (test, message) in [
            ("{given: {src.o: [totl: 1]}, expect: []}", "did you mean `total`"),
            ("{given: {src.oo: [id: 1]}, expect: []}", "unknown table"),
            ("{given: {src.o: [id: one]}, expect: []}", "does not fit the column `id`"),
            ("{expect: [nett: 1]}", "did you mean `net`"),
            ("{step: taxd, expect: []}", "did you mean `taxed`"),
            ("{given: {}}", "`expect` is missing"),
        ] {
            flow_with(project, &format!("- {test}"));
            project.refuses(&["check"]).says(message).says("flows/net.yaml:6");
        }
        project.flow("net", "steps: {own: {native: src, sql: select id from o}}\ntargets: [{table: dst.n, key: id}]\nunit_tests: [expect: []]");
        project.refuses(&["test"]).says("name that step under `given:`");
    });
}
