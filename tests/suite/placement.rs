//! What runs where: push-down, staging, and the local engine.

use serde_json::Value;

use crate::support::{Db, Kind, Project, create_parts, on_each_kind};

on_each_kind!(
    one_database_needs_no_rows_moved,
    a_step_is_staged_by_hand,
    a_staged_step_can_be_read_twice,
    a_small_table_is_staged_beside_a_big_one,
    a_small_sides_keys_filter_a_read_only_source,
    a_native_step_is_part_of_the_pushed_statement,
);

const WANTED: &str = "select p.id, p.stock, w.urgency from big.part p join small.wanted w on w.name = p.name";

fn sent_to(plan: &Value, datastore: &str) -> String {
    let statements = plan["statements"].as_array().unwrap().iter();
    statements.filter(|statement| statement["datastore"] == datastore).map(|sent| sent["sql"].to_string()).collect()
}

/// `big` has `part`, with statistics, and `small` has `wanted`, two of whose names are parts.
fn big_and_small(kind: Kind, parts: u32) -> (Project, Db, Db) {
    let big = Db::new(kind);
    let small = Db::sqlite();
    create_parts(&big, parts);
    big.execute(if kind == Kind::Mysql { "analyze table part" } else { "analyze" });
    small.execute(
        "create table wanted (name text, urgency int, remark text);
         insert into wanted values ('part 2', 1, ''), ('part 7', 2, ''), ('PART 8', 3, ''), (null, 4, '')",
    );
    (Project::with(&[("big", &big), ("small", &small)]), big, small)
}

#[track_caller]
fn assert_found(db: &Db) {
    assert_eq!(db.lines("select * from found"), ["2|200|1", "7|700|2"]);
}

fn one_database_needs_no_rows_moved(kind: Kind) {
    let db = Db::new(kind);
    let project = Project::empty();
    create_parts(&db, 4);
    let respelled = db.url.replace("127.0.0.1", "localhost").replace("/test.db", "/./test.db");
    project.configure(&[("one", &db.url), ("two", &respelled)], "");
    let sql = "select a.id, b.name from one.part a join two.part b on b.id = a.id + 2 union all select 0, 'none'";
    for mode in ["sync", "upsert", "replace", "append"] {
        project.query(
            "pairs",
            &format!("two.by_{mode}"),
            sql,
            &format!("mode: {mode}, key: [id], pushdown: full").replace("append, key: [id]", "append"),
        );
        assert_eq!(project.plan(&[])["pushdown"], "full");
        assert_eq!(project.run_with(&[]).rows_read(), 0);
        assert_eq!(db.lines(&format!("select * from by_{mode}")), ["0|none", "1|part 3", "2|part 4"]);
    }
}

#[test]
fn each_source_gets_its_part_and_the_rest_is_explained() {
    let (project, big, _small) = big_and_small(Kind::Postgres, 10);
    project.query("find", "big.found", &format!("{WANTED} where p.stock < 750 and w.urgency < 4"), "key: [id]");
    let plan = project.plan(&[]);
    let join = &plan["local"][0];
    assert_eq!([&plan["pushdown"], &join["step"], &join["operation"]], ["partial", "result", "join"]);
    assert!(join["reason"].to_string().contains("small") && join["hint"].to_string().contains("stage"), "{join}");
    assert!(sent_to(&plan, "big").contains("750"), "{plan}");
    assert!(sent_to(&plan, "small").contains("< 4") && !sent_to(&plan, "small").contains("remark"), "{plan}");
    assert_eq!(project.run_with(&[]).rows_read(), 7 + 3);
    assert_found(&big);
}

#[test]
fn a_required_pushdown_fails_before_anything_is_written() {
    let (project, big, _small) = big_and_small(Kind::Postgres, 10);
    for (sql, level) in [(WANTED, "source"), ("select urgency as id from small.wanted", "full")] {
        project.query("find", "big.found", sql, &format!("key: [id], pushdown: {level}"));
        assert_ne!(project.call(&["run"]).says("pushdown").says("find.yaml").status, 0);
        assert_eq!(big.tables(), ["part"]);
    }
}

fn a_step_is_staged_by_hand(kind: Kind) {
    let (project, big, small) = big_and_small(kind, 10);
    project.flow(
        "find",
        "
        steps:
          wanted: {sql: select * from small.wanted, stage: big}
          found: select p.id, p.stock, w.urgency from big.part p join wanted w using (name)
        targets:
          - {table: big.found, key: [id], pushdown: source}",
    );
    project.succeeds(&["preview", "find"]).says("700");
    assert_eq!(big.tables(), ["part"]);
    assert_eq!(project.run_with(&[]).rows_read(), 4);
    assert_found(&big);
    small.execute("update wanted set name = 'part 8' where urgency = 1");
    assert_eq!(project.run(), (1, 0, 1));
    assert!(!big.tables().iter().any(|table| table.contains("stage")));
}

fn a_staged_step_can_be_read_twice(kind: Kind) {
    let (project, big, _small) = big_and_small(kind, 3);
    for (sql, count) in [
        ("select a.urgency from wanted a join wanted b on b.urgency > a.urgency", 6),
        ("select id from matched union all select id + 1 from matched", 2),
        ("select id from matched where id in (select id from matched)", 1),
        ("select p.id from big.part p full join wanted w using (name)", 6),
        ("select count(*) as n from wanted group by cube (urgency)", 5),
    ] {
        project.flow(
            "find",
            &format!(
                "
                steps:
                  wanted: {{sql: select * from small.wanted, stage: big}}
                  matched: select id from big.part join wanted using (name)
                  found: {sql}
                targets:
                  - {{table: big.found, mode: replace}}"
            ),
        );
        project.run();
        assert_eq!(big.count("found"), count, "{sql}");
    }
}

fn a_small_table_is_staged_beside_a_big_one(kind: Kind) {
    let (project, big, _small) = big_and_small(kind, 15_000);
    project.query("find", "big.found", WANTED, "key: [id]");
    assert_eq!(project.plan(&[])["pushdown"], "source");
    assert_eq!(project.run_with(&[]).rows_read(), 4);
    assert_found(&big);
}

#[test]
fn staging_by_itself_starts_at_ten_thousand_rows() {
    let (project, big, _small) = big_and_small(Kind::Postgres, 9_999);
    project.query("find", "big.found", WANTED, "key: [id]");
    assert_eq!(project.plan(&[])["pushdown"], "partial");
    big.execute("insert into part values (0, null, null); analyze");
    assert_eq!(project.plan(&[])["pushdown"], "source");
}

#[test]
fn a_file_is_staged_beside_a_big_table() {
    let (project, big, _small) = big_and_small(Kind::Postgres, 15_000);
    project.configure(&[("big", &big.url), ("small", "{url: 'file:.', tables: {wanted: wanted.csv}}")], "");
    project.write("wanted.csv", "name,urgency\npart 2,1\npart 7,2\n");
    project.query("find", "big.found", WANTED, "key: [id]");
    assert_eq!(project.run_with(&[]).rows_read(), 2);
    assert_found(&big);
}

fn a_small_sides_keys_filter_a_read_only_source(kind: Kind) {
    let (project, big, small) = big_and_small(kind, 15_000);
    let mut sources = vec![format!("{{url: '{}', read_only: true}}", big.url)];
    // A user who may not create tables is not staged for, whatever the settings say.
    sources.extend(kind.is_server().then(|| big.reader_url()));
    for source in sources {
        project.configure(&[("big", &source), ("small", &small.url)], "");
        project.query("find", "small.found", WANTED, "mode: replace");
        let plan = project.plan(&[]);
        assert!(plan["pushdown"] == "partial" && !sent_to(&plan, "big").contains("CREATE"), "{plan}");
        assert_eq!(project.run_with(&[]).rows_read(), 4 + 2);
        assert_found(&small);
    }
}

fn a_native_step_is_part_of_the_pushed_statement(kind: Kind) {
    let (project, big, _small) = big_and_small(kind, 3);
    let padded = match kind {
        Kind::Postgres => "format('%s', to_char(id, 'FM000'))",
        Kind::Mysql => "lpad(`id`, 3, \"0\")",
        Kind::Sqlite => "printf('%03d', [id])",
        Kind::Duckdb => "format('{:03d}', [id][1])",
    };
    let flow = |sql: &str| {
        let rest = "  both: select id, code, stock from coded join big.part using (id) where id > 1
targets: [{table: big.found, key: [id], pushdown: full}]";
        project.flow("find", &format!("steps:\n  coded:\n    native: big\n    sql: {sql}\n{rest}"));
    };
    flow(&format!("select id, {padded} as code from part; -- as written"));
    assert_eq!(project.run(), (2, 0, 0));
    assert_eq!(big.lines("select * from found"), ["2|002|200", "3|003|300"]);
    flow("select id, absent as code from part");
    project.refuses(&["check"]).says("find.yaml:4").says("absent");
}
