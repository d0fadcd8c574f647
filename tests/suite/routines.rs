//! A database's own functions, and the project's.

use crate::support::{Db, Kind, Project, create_parts, on_each_kind};

on_each_kind!(a_project_function_runs_where_its_caller_does);

fn with_tag_function(kind: Kind) -> Db {
    let db = Db::new(kind);
    db.execute(match kind {
        Kind::Postgres => {
            "create function tag(name text, n bigint) returns text language sql immutable return name || '#' || n"
        }
        _ => "create function tag(name text, n bigint) returns text deterministic return concat(name, '#', n)",
    });
    db
}

#[test]
fn a_function_is_pushed_through_any_datastore_that_names_its_database() {
    for kind in [Kind::Postgres, Kind::Mysql] {
        let db = with_tag_function(kind);
        create_parts(&db, 2);
        let project = Project::with(&[("db", &db), ("library", &db)]);
        project.query("tags", "db.tags", "select id, library.tag(name, id) as tag from db.part", "pushdown: full");
        project.run();
        assert_eq!(db.lines("select * from tags"), ["1|part 1#1", "2|part 2#2"]);
        for wrong in ["library.tog(name, id)", "library.tag(name)"] {
            project.query("tags", "db.tags", &format!("select id, {wrong} as tag from db.part"), "");
            project.refuses(&["check"]).says("tags.yaml:2");
        }
    }
}

#[test]
fn a_function_in_another_database_gets_its_arguments_in_batches() {
    for kind in [Kind::Postgres, Kind::Mysql] {
        let library = with_tag_function(kind);
        let db = Db::sqlite();
        let project = Project::empty();
        create_parts(&db, 2500);
        db.execute("update part set name = null where id = 2");
        project.configure(&[("db", &db.url), ("library", &format!("{{url: '{}', read_only: true}}", library.url))], "");
        let sql = "select id, library.tag(library.tag(name, id), 0) as tag from db.part where id <> 1";
        project.query("tags", "db.tags", sql, "key: [id]");
        assert_eq!(project.run(), (2499, 0, 0));
        assert_eq!(db.count("tags join part using (id) where tag is name || '#' || id || '#0'"), 2499);
        assert!(library.tables().is_empty());
    }
}

#[test]
fn a_function_elsewhere_is_not_called_where_a_case_rules_it_out() {
    let library = Db::postgres();
    let db = Db::sqlite();
    library.execute(
        "create schema maths; create function maths.share(n bigint) returns bigint language sql return 100 / n",
    );
    create_parts(&db, 3);
    let project = Project::with(&[("db", &db), ("library", &library)]);
    let sql = "select id, case when id > 1 then library.maths.share(id - 1) end as share from db.part";
    project.query("shares", "db.shares", sql, "key: [id]");
    project.run();
    assert_eq!(db.lines("select * from shares"), ["1|NULL", "2|100", "3|50"]);
}

#[test]
fn a_target_follows_a_redefined_function() {
    let src = with_tag_function(Kind::Postgres);
    let dst = Db::sqlite();
    create_parts(&src, 2);
    let project = Project::with(&[("src", &src), ("dst", &dst)]);
    project.query("tags", "dst.tags", "select id, src.tag(name, id) as tag from src.part", "");
    project.run();
    src.execute("create or replace function tag(name text, n bigint) returns text language sql immutable return name");
    assert_eq!(project.run(), (0, 2, 0));
}

fn a_project_function_runs_where_its_caller_does(kind: Kind) {
    let db = Db::new(kind);
    create_parts(&db, 2);
    let project = Project::with(&[("db", &db)]);
    project.declare(
        "
        functions:
          margin: {args: [stock, id], sql: stock - id}
          doubled: {args: [n], sql: 'margin(n, 0) * 2'}
          endless: {args: [n], sql: endless(n)}",
    );
    project.query(
        "sums",
        "db.sums",
        "select id, 10 - margin(id, stock), doubled(id + 1) from db.part",
        "pushdown: full",
    );
    project.run();
    assert_eq!(db.lines("select * from sums"), ["1|109|4", "2|208|6"]);
    for (call, named) in
        [("margin(id)", "margin"), ("endless(id)", "endless"), ("dobled(id)", "did you mean `doubled`?")]
    {
        project.query("sums", "db.sums", &format!("select id, {call} as n from db.part"), "");
        project.refuses(&["check"]).says(named);
    }
}
