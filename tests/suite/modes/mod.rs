//! What `sync`, `upsert`, `replace` and `append` leave in a table.

mod memory;
mod nights;

use crate::support::{Db, Kind, Project, assert_mirrored, create_parts, on_each_kind, on_each_route};

on_each_route!(sync_writes_what_differs, upsert_deletes_nothing, replace_rewrites_all, append_adds_all);
on_each_kind!(
    replace_keeps_indexes_and_views,
    replace_is_refused_under_a_foreign_key - duckdb,
    a_new_table_gets_its_key
);

/// One insert, two updates and, with a key that moves, two deletes and another insert.
const CHANGES: &str = "insert into part values (6, null, null); update part set name = null where id = 1;
    update part set stock = 0 where id = 2; delete from part where id = 3; update part set id = 40 where id = 4";

fn sync_writes_what_differs(project: &Project, src: &Db, dst: &Db) {
    create_parts(src, 5);
    project.copy("by_hash", "dst.mirror", "src.part", "");
    project.copy("by_comparing", "dst.compared", "src.part", "delta: compare");
    let run = || {
        let outcome = project.run_with(&[]);
        assert_mirrored(src, dst);
        assert_eq!(dst.lines("select * from compared"), src.lines("select * from part"));
        ["dst.mirror", "dst.compared"].map(|table| outcome.changes_in(table))
    };
    assert_eq!(run(), [(5, 0, 0); 2]);
    assert_eq!(run(), [(0, 0, 0); 2]);
    src.execute(CHANGES);
    assert_eq!(run(), [(2, 2, 2); 2]);
    assert_eq!(run(), [(0, 0, 0); 2]);
}

fn upsert_deletes_nothing(project: &Project, src: &Db, dst: &Db) {
    create_parts(src, 5);
    project.copy("by_hash", "dst.hashed", "src.part", "mode: upsert");
    project.copy("by_comparing", "dst.compared", "src.part", "mode: upsert, delta: compare");
    let run = || {
        let outcome = project.run_with(&[]);
        ["dst.hashed", "dst.compared"].map(|table| outcome.changes_in(table))
    };
    assert_eq!(run(), [(5, 0, 0); 2]);
    src.execute(CHANGES);
    assert_eq!(run(), [(2, 2, 0); 2]);
    src.execute("insert into part values (3, 'part 3', 300), (4, 'back', 1)");
    assert_eq!(run(), [(0, 1, 0); 2]);
    for table in ["hashed", "compared"] {
        let rows = dst.lines(&format!("select id, stock from {table}"));
        assert_eq!(rows, ["1|100", "2|0", "3|300", "40|400", "4|1", "5|500", "6|NULL"]);
    }
}

fn replace_rewrites_all(project: &Project, src: &Db, dst: &Db) {
    src.execute("create table part (name varchar(9)); insert into part values ('twin'), ('twin'), (null)");
    project.copy("copy", "dst.mirror", "src.part", "mode: replace");
    assert_eq!(project.run().0, 3);
    src.execute("delete from part where name is null");
    assert_eq!(project.run().0, 2);
    assert_mirrored(src, dst);
}

fn append_adds_all(project: &Project, src: &Db, dst: &Db) {
    create_parts(src, 2);
    project.copy("copy", "dst.journal", "src.part", "mode: append");
    assert_eq!(project.run(), (2, 0, 0));
    src.execute("delete from part where id = 1");
    assert_eq!(project.run(), (1, 0, 0));
    assert_eq!(dst.lines("select id from journal"), ["1", "2", "2"]);
}

fn replace_keeps_indexes_and_views(kind: Kind) {
    let src = Db::sqlite();
    let dst = Db::new(kind);
    create_parts(&src, 3);
    let project = Project::with(&[("src", &src), ("dst", &dst)]);
    project.copy("copy", "dst.mirror", "src.part", "mode: replace");
    project.run();
    dst.execute("create unique index one_stock on mirror (stock); create view stocks as select stock from mirror");
    src.execute("delete from part where id = 2");
    project.run();
    assert_eq!(dst.lines("select * from stocks"), ["100", "300"]);
    assert!(dst.try_execute("insert into mirror values (9, 'again', 100)").is_err());
}

#[test]
fn replace_keeps_grants() {
    let db = Db::postgres();
    create_parts(&db, 1);
    let project = Project::with(&[("db", &db)]);
    project.copy("copy", "db.mirror", "db.part", "mode: replace");
    project.run();
    db.execute("grant select on mirror to public");
    project.run();
    assert_eq!(db.value("select has_table_privilege('public', 'mirror', 'select')"), "1");
}

fn replace_is_refused_under_a_foreign_key(kind: Kind) {
    let db = Db::new(kind);
    create_parts(&db, 2);
    db.execute(
        "create table mirror (id int primary key, name varchar(30), stock int);
         create table booking (part int, foreign key (part) references mirror (id) on delete cascade);
         insert into mirror values (1, 'old', 0); insert into booking values (1)",
    );
    let project = Project::with(&[("db", &db)]);
    project.copy("copy", "db.mirror", "db.part", "mode: replace");
    assert_ne!(project.call(&["run"]).says("booking").status, 0);
    assert_eq!([db.count("mirror"), db.count("booking")], [1, 1]);
}

fn a_new_table_gets_its_key(kind: Kind) {
    let src = Db::postgres();
    let dst = Db::new(kind);
    create_parts(&src, 1);
    let project = Project::with(&[("src", &src), ("dst", &dst)]);
    project.query("renamed", "dst.mirror", "select name, id as code from src.part", "");
    project.run();
    assert_eq!(dst.columns("mirror"), ["name", "code"]);
    dst.execute("insert into mirror values ('part 1', 2)");
    assert!(dst.try_execute("insert into mirror values ('other', 1)").is_err());
}
