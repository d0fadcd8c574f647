//! What each command prints, and that only `init` and `run` write.

use crate::support::{Db, Kind, Project, create_parts, on_each_kind};

on_each_kind!(looking_writes_nothing, explained_sql_runs_as_it_is_printed, preview_shows_a_step);

#[test]
fn init_writes_a_project_that_runs_without_a_server() {
    let project = Project::empty();
    project.succeeds(&["init", project.path("").to_str().unwrap()]);
    project.succeeds(&["check"]);
    project.succeeds(&["explain"]);
    let written = |targets: Vec<serde_json::Value>| targets.iter().filter_map(|t| t["inserted"].as_u64()).sum::<u64>();
    assert!(written(project.run_with(&[]).targets()) > 0);
    assert!(project.run_with(&[]).statuses().values().all(|status| status == "ok"));
}

#[test]
fn init_overwrites_no_project() {
    let project = Project::empty();
    project.write("downflow.yaml", "# mine");
    project.refuses(&["init", project.path("").to_str().unwrap()]);
    assert_eq!(project.read("downflow.yaml"), "# mine");
}

#[test]
fn a_folder_without_a_project_is_refused() {
    Project::empty().refuses(&["run"]).says("downflow.yaml");
}

fn looking_writes_nothing(kind: Kind) {
    let db = Db::new(kind);
    create_parts(&db, 3);
    let project = Project::with(&[("db", &db)]);
    project.copy("first", "db.mirror", "db.part", "");
    project.query("second", "db.total", "select sum(stock) as stock from db.mirror", "mode: replace");
    for command in [&["check"][..], &["explain"], &["preview", "first"]] {
        project.succeeds(command);
        project.succeeds(&[command, &["--json"]].concat()).json();
    }
    assert_eq!(db.tables(), ["part"]);
}

#[test]
fn looking_creates_no_file() {
    let project = Project::empty();
    project.configure(&[("files", "file:data"), ("dwh", "sqlite:dwh.db")], "");
    project.write("data/in.csv", "id\n1\n");
    project.copy("database", "dwh.mirror", r#"files."in.csv""#, "key: [id]");
    project.copy("file", r#"files."out/new.csv""#, r#"files."in.csv""#, "mode: replace");
    project.succeeds(&["check"]);
    project.succeeds(&["explain"]);
    assert!(!project.path("dwh.db").exists() && !project.path("data/out").exists());
}

fn explained_sql_runs_as_it_is_printed(kind: Kind) {
    let src = Db::new(kind);
    let dst = Db::sqlite();
    create_parts(&src, 3);
    let project = Project::with(&[("src", &src), ("dst", &dst)]);
    project.query("low", "dst.low", "select id, stock from src.part where stock < 250", "mode: replace");
    let plan = project.plan(&[]);
    assert_eq!(plan["pushdown"], "source");
    let statements = plan["statements"].as_array().unwrap();
    let sql = statements.iter().find(|statement| statement["datastore"] == "src").unwrap()["sql"].as_str().unwrap();
    assert_eq!(src.lines(sql), ["1|100", "2|200"]);
    project.succeeds(&["explain"]).says(sql.lines().next().unwrap());
}

fn preview_shows_a_step(kind: Kind) {
    let db = Db::new(kind);
    create_parts(&db, 3);
    let project = Project::with(&[("db", &db)]);
    project.flow(
        "loud",
        "
        steps:
          sorted: select * from db.part order by stock desc
          shouted: select id, upper(name) as shout from sorted
        targets:
          - table: db.loud",
    );
    project.succeeds(&["preview", "loud"]).says("shout").says("PART 1");
    project.succeeds(&["preview", "loud", "sorted", "--limit", "2"]).says("part 3").says("part 2").never_says("part 1");
    project.refuses(&["preview", "loud", "sortd"]).says("did you mean `sorted`?");
}

#[test]
fn run_reports_each_target_and_draws_nothing_when_piped() {
    let src = Db::sqlite();
    let dst = Db::sqlite();
    create_parts(&src, 731);
    let project = Project::with(&[("src", &src), ("dst", &dst)]);
    project.copy("copy", "dst.mirror", "src.part", "");
    project.succeeds(&["run"]).says("dst.mirror").says("731").never_says("\x1b").never_says("\r");

    src.execute("update part set stock = 0 where id = 7");
    let flow = project.run_with(&[]).flows().remove(0);
    assert!(flow["name"] == "copy" && flow["status"] == "ok" && flow["seconds"].is_number(), "{flow}");
    assert_eq!([&flow["targets"][0]["table"]], ["dst.mirror"]);
    assert_eq!([&flow["targets"][0]["updated"], &flow["targets"][0]["rows_read"]], [1, 1]);
}

#[test]
fn only_what_is_named_runs() {
    let db = Db::sqlite();
    create_parts(&db, 1);
    let project = Project::with(&[("db", &db)]);
    project.declare("jobs: {nightly: [two, three]}");
    for name in ["one", "two", "three", "four"] {
        project.copy(&format!("sales/{name}"), &format!("db.{name}"), "db.part", "");
    }
    project.run_with(&["one"]);
    assert_eq!(db.user_tables(), ["one", "part"]);
    project.run_with(&["nightly"]);
    assert_eq!(db.user_tables(), ["one", "part", "three", "two"]);
    project.refuses(&["run", "nigthly"]).says("did you mean `nightly`?");
}
