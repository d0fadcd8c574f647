//! Finding changed rows: none may be missed, and few others may be read.

use crate::support::{
    Db, Kind, Project, assert_mirrored, assert_same_rows, create_parts, literal, on_each_kind, on_each_route,
};

on_each_route!(
    values_that_look_alike_are_changes,
    keys_that_look_alike_are_distinct,
    keys_of_other_types_find_their_rows,
    a_join_and_its_groups_stay_in_step,
    the_time_of_the_load_is_no_change,
    compare_and_full_repair_the_target,
);
on_each_kind!(a_reader_sends_only_changed_rows, a_changed_view_is_noticed);

/// Two states of a row, which a weak checksum or the database's own `=` would take for one.
const TWINS: &[[&str; 2]] = &[
    ["a = 1, b = 23", "a = 12, b = 3"],
    ["a = 8, b = 9", "a = 9, b = 8"],
    ["a = 4, b = 4", "a = 6, b = 6"],
    ["a = 5, b = null", "a = null, b = 5"],
    ["a = 0", "a = null"],
    ["a = 2", "a = 8589934592"],
    ["a = 9007199254740992", "a = 9007199254740993"],
    ["s = ''", "s = null"],
    ["s = 'null'", "s = null"],
    [r"s = '\N'", "s = null"],
    ["s = 'mass'", "s = 'MASS'"],
    ["s = 'x'", "s = 'x  '"],
    ["s = 'Muller'", "s = 'Müller'"],
    ["s = '🍎'", "s = '🍏'"],
    ["s = 'ab', t = 'c'", "s = 'a', t = 'bc'"],
    ["s = 'a,', t = 'c'", "s = 'a', t = ',c'"],
    ["s = 'a|', t = 'c'", "s = 'a', t = '|c'"],
    ["s = '1:a', t = ''", "s = '', t = '1:a'"],
    ["amount = 2.5", "amount = -2.5"],
    ["amount = 0.00001", "amount = 0"],
    ["ratio = 0.1", "ratio = 0.10000000000000002"],
    ["ratio = 3e-200", "ratio = 4e-200"],
    ["born = '1970-01-01'", "born = null"],
    ["born = '2000-01-01'", "born = null"],
    ["seen = '2025-11-02 01:15:00.000008'", "seen = '2025-11-02 01:15:00.000009'"],
];

fn values_that_look_alike_are_changes(project: &Project, src: &Db, dst: &Db) {
    src.execute(&format!(
        "create table part (id int primary key, a bigint, b bigint, s varchar(9), t varchar(9), amount decimal(11,5),
            ratio double precision, born date, seen {})",
        src.kind.timestamp()
    ));
    src.insert("part (id)", (0..TWINS.len()).map(|id| id.to_string()));
    let take_side = |side: usize| {
        for (id, twins) in TWINS.iter().enumerate() {
            src.execute(&format!("update part set {} where id = {id}", twins[side]));
        }
    };
    project.copy("by_hash", "dst.mirror", "src.part", "");
    project.copy("by_comparing", "dst.compared", "src.part", "delta: compare");
    take_side(0);
    project.run_with(&[]);
    for side in [1, 0] {
        take_side(side);
        let outcome = project.run_with(&[]);
        for table in ["mirror", "compared"] {
            assert_same_rows(dst.all(table), src.all("part"));
            assert_eq!(outcome.changes_in(&format!("dst.{table}")), (0, TWINS.len() as u64, 0));
        }
    }
}

fn keys_that_look_alike_are_distinct(project: &Project, src: &Db, dst: &Db) {
    // With a primary key, MySQL would not hold these rows.
    src.execute(r#"create table part ("Plant No." varchar(9), "select" varchar(9), n int, "100%" int)"#);
    let keys = [("1", "23"), ("12", "3"), ("k,", "k"), ("k", ",k"), ("k", ""), ("K", ""), ("k ", ""), ("", "k")];
    let keys = keys.into_iter().chain([("ö", "'"), ("o", "'"), (r"\", "%"), ("\t", "\n")]);
    src.insert("part", keys.enumerate().map(|(n, (a, b))| format!("{}, {}, {n}, 0", literal(a), literal(b))));
    project.copy("copy", "dst.mirror", "src.part", "key: [Plant No., select]");
    assert_eq!(project.run(), (12, 0, 0));
    src.execute(r#"update part set "100%" = 1 where n in (4, 8, 10); delete from part where n = 6"#);
    assert_eq!(project.run(), (0, 3, 1));
    src.execute(r#"update part set "Plant No." = 'O' where n = 9"#);
    assert_eq!(project.run(), (1, 0, 1));
    assert_mirrored(src, dst);
}

fn keys_of_other_types_find_their_rows(project: &Project, src: &Db, dst: &Db) {
    src.execute(&format!(
        "create table part (d date, t {}, n decimal(6,2), c char(4), b bigint, v int, primary key (d, t, n, c, b))",
        src.kind.timestamp()
    ));
    let row =
        |v| format!("'0987-06-05', '2026-03-08 02:30:0{}.25', -1.{}0, 'c', -9223372036854775807, {v}", v / 5, v % 5);
    src.insert("part", (0..20).map(row));
    project.copy("copy", "dst.mirror", "src.part", "");
    assert_eq!(project.run(), (20, 0, 0));
    src.execute("update part set v = -1 where v in (0, 11); delete from part where v = 7");
    assert_eq!(project.run(), (0, 2, 1));
    assert_mirrored(src, dst);
}

fn a_join_and_its_groups_stay_in_step(project: &Project, src: &Db, dst: &Db) {
    create_parts(src, 4);
    src.execute(
        "create table pick (id int primary key, part int, units int);
         insert into pick values (1, 1, 2), (2, 1, 4), (3, 2, 9), (4, 4, 1)",
    );
    let sql = "select p.id, p.name, count(k.id) as picks, sum(k.units) as units
        from src.part p left join src.pick k on k.part = p.id where p.stock < 400 group by p.id, p.name";
    project.query("picked", "dst.picked", sql, "key: [id]");
    assert_eq!(project.run(), (3, 0, 0));
    src.execute("update pick set units = 3 where part = 1");
    assert_eq!(project.run(), (0, 0, 0));
    src.execute(
        "update pick set part = 3 where id = 3; update part set stock = 999 where id = 1;
         update part set stock = 1 where id = 4",
    );
    assert_eq!(project.run(), (1, 2, 1));
    assert_eq!(dst.lines("select * from picked"), ["2|part 2|0|NULL", "3|part 3|1|9", "4|part 4|1|1"]);
}

fn the_time_of_the_load_is_no_change(project: &Project, src: &Db, dst: &Db) {
    create_parts(src, 3);
    let sql = "select id, stock, cast(now() as timestamp) as loaded, sysdate() as stamped from src.part";
    for delta in ["hash", "compare"] {
        project.query("copy", "dst.mirror", sql, &format!("delta: {delta}"));
        project.run();
        dst.execute("update mirror set loaded = '2001-01-01 00:00:00'");
        src.execute("update part set stock = stock + 1 where id = 2");
        assert_eq!(project.run(), (0, 1, 0));
        assert_eq!(dst.lines("select id from mirror where loaded > '2002-01-01 00:00:00'"), ["2"]);
    }
}

fn compare_and_full_repair_the_target(project: &Project, src: &Db, dst: &Db) {
    create_parts(src, 3);
    for (delta, flags) in [("hash", &["--full"][..]), ("compare", &[])] {
        project.copy("copy", "dst.mirror", "src.part", &format!("delta: {delta}"));
        project.run();
        dst.execute("update mirror set name = 'PART 1' where id = 1; update mirror set id = 7 where id = 2");
        assert_eq!(project.run_with(flags).changes(), (1, 1, 1));
        assert_mirrored(src, dst);
    }
}

fn a_reader_sends_only_changed_rows(kind: Kind) {
    let src = Db::new(kind);
    let dst = Db::postgres();
    create_parts(&src, 3000);
    let project = Project::empty();
    project.configure(&[("src", &format!("{{url: '{}', read_only: true}}", src.reader_url())), ("dst", &dst.url)], "");
    project.copy("copy", "dst.mirror", "src.part", "");
    assert_eq!(project.run_with(&[]).rows_read(), 3000);
    assert_eq!(project.run_with(&[]).rows_read(), 0);

    dst.execute("create table earlier as select id, xmin::text as version from mirror");
    src.execute("update part set stock = 0 where id % 100 = 0; delete from part where id = 1");
    let outcome = project.run_with(&[]);
    assert_eq!((outcome.changes(), outcome.rows_read()), ((0, 30, 1), 30));
    assert_eq!(dst.count("mirror join earlier using (id) where mirror.xmin::text <> version"), 30);
    assert_mirrored(&src, &dst);
    assert_eq!(src.tables(), ["part"]);
}

fn a_changed_view_is_noticed(kind: Kind) {
    let src = Db::new(kind);
    let dst = Db::sqlite();
    create_parts(&src, 2);
    src.execute("create view shown as select id, stock from part");
    let project = Project::with(&[("src", &src), ("dst", &dst)]);
    project.copy("copy", "dst.mirror", "src.shown", "key: [id]");
    project.run();
    src.execute("drop view shown; create view shown as select id, stock + id - 1 as stock from part");
    assert_eq!(project.run(), (0, 1, 0));
    assert_eq!(dst.lines("select * from mirror"), ["1|100", "2|201"]);
}
