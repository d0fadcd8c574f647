//! Mistakes in a project are reported together, each at its line.

use crate::support::{Db, Project, create_parts};

fn project() -> (Project, Db) {
    let db = Db::sqlite();
    create_parts(&db, 2);
    (Project::with(&[("erp", &db)]), db)
}

/// A flow, the line of its mistake, and what must be said of it.
const MISTAKES: &[(&str, u32, &str)] = &[
    (
        "steps:\n  s: |\n    select id,\n\n      stokc\n    from erp.part\ntargets: [{table: erp.TARGET}]",
        5,
        "did you mean `stock`?",
    ),
    ("steps:\n  s: >\n    select id\n    from erp.prat\ntargets: [{table: erp.TARGET}]", 4, "did you mean `part`?"),
    (
        "steps:\n  s: select id,\n    uper(name) as n from erp.part\ntargets: [{table: erp.TARGET}]",
        3,
        "did you mean `upper`?",
    ),
    (
        "steps:\n  s: |\n    select id\n    from erp.part where id = = 1\ntargets: [{table: erp.TARGET}]",
        4,
        "where id = = 1",
    ),
    ("steps:\n  s: \"select 'é' as e,\\n  id\n    + name as n from erp.part\"\ntargets: [{table: erp.TARGET}]", 0, "+"),
    (
        "steps:\n  picked: select * from erp.part\ntargets:\n  - table: erp.TARGET\n    from: pickd",
        5,
        "did you mean `picked`?",
    ),
    ("targets:\n  - table: epr.TARGET\n    from: erp.part", 2, "did you mean `erp`?"),
    ("targets:\n  - table: erp.TARGET\n    from: erp.part\n    detla: compare", 4, "did you mean `delta`?"),
    ("targets:\n  - table: erp.TARGET\n    from: erp.part\n    mode: upsret", 4, "did you mean `upsert`?"),
    ("targets:\n  - table: erp.TARGET\n    from: erp.part\n    key: [nam]", 4, "did you mean `name`?"),
    ("targets:\n  - table: erp.TARGET\n    from: erp.part\n    allow_empty: perhaps", 4, "true"),
    ("steps:\n  s: select name from erp.part\ntargets:\n  - table: erp.TARGET", 4, "key"),
    ("description: tabs\ntargets:\n\t- table: erp.TARGET", 3, "tab"),
    ("targets:\n  - table: erp.TARGET\n    from: erp.part\n    from: erp.part", 4, "from"),
];

#[test]
fn each_mistake_has_its_line_and_a_hint() {
    let (project, _db) = project();
    for (flow, line, advice) in MISTAKES {
        project.flow("wrong", flow);
        let place = if *line == 0 { "flows/wrong.yaml:".into() } else { format!("flows/wrong.yaml:{line}") };
        project.refuses(&["check"]).says(&place).says(advice);
    }
}

#[test]
fn all_are_reported_at_once_and_other_flows_still_run() {
    let (project, db) = project();
    for (n, (flow, ..)) in MISTAKES.iter().enumerate() {
        project.flow(&format!("wrong_{n}"), &flow.replace("TARGET", &format!("table_{n}")));
    }
    project.copy("dependent", "erp.later", "erp.table_0", "key: [id]");
    project.copy("right", "erp.mirror", "erp.part", "");
    for command in ["check", "run"] {
        let outcome = project.refuses(&[command]);
        for n in 0..MISTAKES.len() {
            outcome.says(&format!("flows/wrong_{n}.yaml:"));
        }
    }
    assert_eq!(db.user_tables(), ["mirror", "part"]);
    let statuses = project.refuses(&["run", "--json"]).statuses();
    assert_eq!([&statuses["wrong_0"], &statuses["dependent"], &statuses["right"]], ["failed", "skipped", "ok"]);
    project.succeeds(&["run", "right"]);
}

#[test]
fn several_in_one_file_are_reported_together() {
    let (project, _db) = project();
    project.flow("wrong", "descripton: two\ntargets:\n  - table: erp.mirror\n    from: erp.part\n    mode: synk");
    project.refuses(&["check"]).says("wrong.yaml:1").says("wrong.yaml:5");
}

#[test]
fn mistakes_in_the_settings_have_their_line() {
    let (project, db) = project();
    project.copy("copy", "erp.mirror", "erp.part", "");
    for (more, line, advice) in [
        ("varaibles: {a: 1}", 3, "did you mean `variables`?"),
        ("jobs:\n  nightly: [cpoy]", 4, "did you mean `copy`?"),
        ("functions:\n  net: {args: [x], sql: x +}", 4, "x +"),
    ] {
        project.configure(&[("erp", &db.url)], more);
        project.refuses(&["check"]).says(&format!("downflow.yaml:{line}")).says(advice);
    }
    project.configure(&[("erp", "{url: 'sqlite:a.db', readonly: true}")], "");
    project.refuses(&["check"]).says("downflow.yaml:2").says("did you mean `read_only`?");
}

#[test]
fn a_synced_table_has_one_writer() {
    let db = Db::sqlite();
    create_parts(&db, 2);
    let project = Project::with(&[("erp", &db), ("same", &db)]);
    project.copy("east", "erp.mirror", "erp.part", "");
    project.copy("west", "same.MIRROR", "erp.part", "mode: upsert");
    project.refuses(&["check"]).says("east").says("west");
    project.refuses(&["run", "west"]);
    assert_eq!(db.user_tables(), ["part"]);
    project.copy("east", "erp.mirror", "erp.part", "mode: upsert");
    project.run_with(&[]);
}

#[test]
fn two_flows_cannot_share_a_name() {
    let (project, _db) = project();
    project.copy("a/copy", "erp.one", "erp.part", "");
    project.copy("b/copy", "erp.two", "erp.part", "");
    project.refuses(&["check"]).says("a/copy.yaml").says("b/copy.yaml");
}

#[test]
fn an_expression_without_a_name_gets_one_and_a_warning() {
    let (project, db) = project();
    project.query("copy", "erp.mirror", "select id, stock + 1, name as Label from erp.part", "");
    project.succeeds(&["check"]).says("warning").says("column_2");
    project.run();
    assert_eq!(db.columns("mirror"), ["id", "column_2", "label"]);
}

#[test]
fn yaml_is_read_as_editors_write_it() {
    let (project, db) = project();
    project.write("flows/windows.yml", "\u{feff}---\r\nsteps:\r\n  s: |\r\n    select id -- the key\r\n    from erp.part\r\ntargets:\r\n  - table: erp.one\r\n");
    project.flow(
        "anchors",
        "targets:\n  - &base {table: erp.two, from: erp.part, mode: replace}\n  - {<<: *base, table: erp.three}",
    );
    project.write("flows/notes.txt", "not: [yaml");
    project.write("flows/.anchors.yaml.swp", [0xff, 0]);
    project.run_with(&[]);
    assert_eq!(db.user_tables(), ["one", "part", "three", "two"]);
}

#[test]
fn a_file_that_is_no_flow_is_named() {
    let (project, _db) = project();
    let deep = "[".repeat(100_000);
    for content in
        [&b""[..], b"# soon", b"- a\n- b", b"description: K\xf6ln", b"a: *b", b"a: 1\n---\nb: 2", deep.as_bytes()]
    {
        project.write("flows/odd.yaml", content);
        project.refuses(&["check"]).says("odd.yaml");
    }
}

#[test]
fn oracles_decode_is_told_apart() {
    let db = Db::sqlite();
    db.execute("create table orders (id int primary key, code int)");
    let project = Project::with(&[("db", &db)]);
    project.query("q", "db.q", "select id, decode(code, 0, 'new', 'other') as state from db.orders", "");
    project.refuses(&["check"]).says("Oracle's DECODE compares its first argument");
}
