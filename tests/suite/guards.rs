//! A run that meets bad rows, or would delete too many, fails and changes nothing.

use crate::support::{Db, Kind, Project, assert_mirrored, assert_same_rows, create_parts, on_each_kind, on_each_route};

on_each_route!(a_bad_key_is_named, an_empty_result_needs_allow_empty, a_rejected_row_undoes_the_run);
on_each_kind!(mass_deletes_need_permission, read_only_is_never_written);

fn a_bad_key_is_named(project: &Project, src: &Db, dst: &Db) {
    src.execute("create table part (sku varchar(9), stock int); insert into part values ('AX-1', 1), ('AX-2', 2)");
    let bad_rows =
        [("'AX-2', 2", "AX-2"), ("'AX-2', 3", "AX-2"), ("'AX-9', 3), ('AX-9', 3", "AX-9"), ("null, 3", "NULL")];
    let fail_with_each = |unchanged: &dyn Fn()| {
        for (bad, named) in bad_rows {
            src.execute(&format!("insert into part values ({bad}); update part set stock = 50 where sku = 'AX-1'"));
            project.fails(&["run"]).says("sku").says(named);
            unchanged();
            src.execute("delete from part; insert into part values ('AX-1', 1), ('AX-2', 2)");
        }
    };
    project.copy("copy", "dst.mirror", "src.part", "key: [sku]");
    // Where DDL commits, the new table may stay.
    fail_with_each(&|| assert!(!dst.tables().contains(&"mirror".into()) || dst.count("mirror") == 0));
    for options in ["key: [sku]", "key: [sku], delta: compare"] {
        project.copy("copy", "dst.mirror", "src.part", options);
        project.run();
        fail_with_each(&|| assert_eq!(dst.lines("select * from mirror"), ["AX-1|1", "AX-2|2"]));
        assert_eq!(project.run(), (0, 0, 0));
    }
}

fn an_empty_result_needs_allow_empty(project: &Project, src: &Db, dst: &Db) {
    create_parts(src, 0);
    for options in ["mode: sync", "delta: compare", "mode: replace"] {
        project.copy("copy", "dst.mirror", "src.part", options);
        assert_eq!(project.run(), (0, 0, 0));
        src.execute("insert into part values (1, 'only', 1)");
        project.run();
        src.execute("delete from part");
        project.fails(&["run"]).says("allow_empty");
        assert_eq!(dst.count("mirror"), 1);
        project.copy("copy", "dst.mirror", "src.part", &format!("{options}, allow_empty: true"));
        project.run();
        assert_eq!(dst.count("mirror"), 0);
    }
}

fn a_rejected_row_undoes_the_run(project: &Project, src: &Db, dst: &Db) {
    create_parts(src, 3);
    dst.execute("create table mirror (id int primary key, name varchar(30) not null, stock int, check (stock > 0))");
    for options in ["mode: sync", "delta: compare", "mode: replace"] {
        project.copy("copy", "dst.mirror", "src.part", options);
        project.run();
        let before = dst.all("mirror");
        src.execute("update part set id = id + 10, stock = stock + 1 where id < 3");
        for bad in ["99, 'negative', -1", "99, null, 1"] {
            src.execute(&format!("insert into part values ({bad})"));
            project.fails(&["run"]).says("mirror");
            assert_same_rows(dst.all("mirror"), before.clone());
            src.execute("delete from part where id = 99");
        }
        project.run();
        assert_mirrored(src, dst);
        src.execute("update part set id = id - 10 where id > 10");
    }
}

fn mass_deletes_need_permission(kind: Kind) {
    for mode in ["sync", "replace"] {
        let src = Db::sqlite();
        let dst = Db::new(kind);
        create_parts(&src, 3000);
        let project = Project::with(&[("src", &src), ("dst", &dst)]);
        let keep = |rows: u64, limit: &str| {
            src.execute(&format!("delete from part where id > {rows}"));
            project.copy("copy", "dst.mirror", "src.part", &format!("mode: {mode}, {limit}"));
        };
        keep(3000, "");
        project.run();
        keep(1500, "");
        project.run();
        keep(499, "");
        project.fails(&["run"]).says("--allow-deletes");
        assert_eq!(dst.count("mirror"), 1500);
        project.run_with(&["--allow-deletes"]);
        keep(100, "");
        project.run();
        for (rows, too_strict, enough) in [(80, "19%", "20%"), (75, "4", "5")] {
            keep(rows, &format!("max_deletes: {too_strict}"));
            project.fails(&["run"]).says("max_deletes");
            keep(rows, &format!("max_deletes: {enough}"));
            project.run();
            assert_eq!(dst.count("mirror"), rows);
        }
    }
}

fn read_only_is_never_written(kind: Kind) {
    let db = Db::new(kind);
    create_parts(&db, 1);
    let project = Project::empty();
    project.configure(&[("db", &format!("{{url: '{}', read_only: true}}", db.url)), ("dwh", "sqlite:dwh.db")], "");
    for flow in [
        "targets: [{table: db.mirror, from: db.part}]",
        "{steps: {held: {sql: select * from db.part, stage: db}}, targets: [{table: dwh.mirror, key: [id]}]}",
        "{before: [{datastore: db, sql: delete from part}], targets: [{table: dwh.mirror, from: db.part}]}",
    ] {
        project.flow("writes", flow);
        project.refuses(&["run"]).says("read_only");
    }
    assert_eq!((db.tables(), db.count("part")), (vec!["part".into()], 1));
}
