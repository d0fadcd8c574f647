//! A target stays right when its flow, its source or the table itself has changed between runs.

use crate::support::{Db, Kind, Project, assert_mirrored, create_parts, on_each_kind, on_each_route, unique_name};

on_each_route!(
    columns_are_added_and_never_dropped,
    a_created_column_widens_with_its_source,
    a_lost_table_or_state_is_made_good,
    a_filled_table_is_taken_over,
    an_edited_flow_is_followed,
);
on_each_kind!(
    state_belongs_to_the_table,
    a_change_of_mode_leaves_no_stale_state,
    generated_columns_are_left_alone - duckdb
);

fn columns_are_added_and_never_dropped(project: &Project, src: &Db, dst: &Db) {
    create_parts(src, 2);
    project.copy("copy", "dst.mirror", "src.part", "");
    project.run();
    src.execute("alter table part add column colour varchar(9); update part set colour = 'red' where id = 2");
    assert_eq!(project.run(), (0, 1, 0));
    assert_mirrored(src, dst);

    src.execute("alter table part drop column name; insert into part values (3, 300, 'blue')");
    assert_eq!(project.run(), (1, 0, 0));
    assert_eq!(dst.lines("select * from mirror"), ["1|part 1|100|NULL", "2|part 2|200|red", "3|NULL|300|blue"]);
}

fn a_created_column_widens_with_its_source(project: &Project, src: &Db, dst: &Db) {
    src.execute(
        "create table part (id int primary key, code varchar(2), n smallint, price decimal(4,1));
         insert into part values (1, 'ab', 1, 1.5)",
    );
    project.copy("copy", "dst.mirror", "src.part", "");
    project.run();
    src.execute(
        "drop table part; create table part (id int primary key, code varchar(9), n bigint, price decimal(9,3));
         insert into part values (1, 'ab', 1, 1.5), (2, 'abcdefghi', 5000000000, 123456.789)",
    );
    assert_eq!(project.run(), (1, 0, 0));
    assert_mirrored(src, dst);
}

fn a_lost_table_or_state_is_made_good(project: &Project, src: &Db, dst: &Db) {
    create_parts(src, 3);
    project.copy("copy", "dst.mirror", "src.part", "");
    project.run();
    let recreate = "drop table mirror; create table mirror (id int primary key, name varchar(30), stock int)";
    for mishap in ["drop table mirror", "delete from mirror", recreate] {
        dst.execute(mishap);
        assert_eq!(project.run(), (3, 0, 0), "after {mishap}");
    }
    dst.lose_state();
    src.execute("delete from part where id = 3");
    assert_eq!(project.run(), (0, 0, 1));
    assert_mirrored(src, dst);
}

fn a_filled_table_is_taken_over(project: &Project, src: &Db, dst: &Db) {
    create_parts(src, 3);
    dst.execute(
        r#"create table mirror ("STOCK" bigint, owner varchar(9) default 'nobody', id int primary key, name text);
           insert into mirror values (100, 'ann', 1, 'part 1'), (200, 'bob', 2, 'Part 2'), (0, 'cy', 8, 'stray')"#,
    );
    project.copy("copy", "dst.mirror", "src.part", "");
    assert_eq!(project.run(), (1, 1, 1));
    assert_eq!(dst.lines("select * from mirror"), ["100|ann|1|part 1", "200|bob|2|part 2", "300|nobody|3|part 3"]);
}

fn an_edited_flow_is_followed(project: &Project, src: &Db, dst: &Db) {
    create_parts(src, 3);
    project.query("copy", "dst.mirror", "select id, stock from src.part where id <> 1", "");
    project.run();
    project.query("copy", "dst.mirror", "select id, least(stock, 150) as stock from src.part where id <> 3", "");
    assert_eq!(project.run(), (1, 1, 1));
    assert_eq!(dst.lines("select * from mirror"), ["1|100", "2|150"]);
}

fn state_belongs_to_the_table(kind: Kind) {
    let src = Db::sqlite();
    let dst = Db::new(kind);
    create_parts(&src, 3);
    let project = Project::with(&[("src", &src), ("dst", &dst)]);
    project.copy("old_name", "dst.mirror", "src.part", "");
    project.run();
    let elsewhere = Project::with(&[("src", &src), ("dst", &dst)]);
    elsewhere.copy("new_name", "dst.mirror", "src.part", "");
    assert_eq!(elsewhere.run_with(&[]).rows_read(), 0);
}

fn a_change_of_mode_leaves_no_stale_state(kind: Kind) {
    let src = Db::sqlite();
    let dst = Db::new(kind);
    create_parts(&src, 2);
    let project = Project::with(&[("src", &src), ("dst", &dst)]);
    for between in ["mode: replace", "delta: compare", "mode: upsert"] {
        for (options, stock) in [("", 1), (between, 2), ("", 1)] {
            src.execute(&format!("update part set stock = {stock}"));
            project.copy("copy", "dst.mirror", "src.part", options);
            project.run();
            assert_mirrored(&src, &dst);
        }
    }
}

fn generated_columns_are_left_alone(kind: Kind) {
    let db = Db::new(kind);
    create_parts(&db, 1);
    db.execute(
        "create table mirror (id int primary key, name text, stock int, twice int generated always as (stock * 2) stored)",
    );
    let project = Project::with(&[("db", &db)]);
    project.copy("copy", "db.mirror", "db.part", "");
    project.run();
    db.execute("update part set stock = 4");
    assert_eq!(project.run(), (0, 1, 0));
    assert_eq!(db.value("select twice from mirror"), "8");
}

#[test]
fn a_missing_schema_is_created() {
    for dst in [Db::postgres(), Db::mysql()] {
        let src = Db::sqlite();
        let schema = unique_name("raw");
        create_parts(&src, 2);
        let project = Project::with(&[("src", &src), ("dst", &dst)]);
        project.copy("copy", &format!("dst.{schema}.mirror"), "src.part", "");
        assert_eq!([project.run(), project.run()], [(2, 0, 0), (0, 0, 0)]);
        assert_eq!(dst.count(&format!("{schema}.mirror")), 2);
    }
}

#[test]
fn a_datastore_can_name_its_default_schema() {
    let db = Db::postgres();
    create_parts(&db, 1);
    db.execute("create schema sales; create table sales.part as select 7 as id");
    let project = Project::empty();
    project.configure(&[("db", &format!("{{url: '{}', schema: sales}}", db.url))], "");
    project.query("both", "db.ids", "select id from db.part union all select id from db.public.part", "key: [id]");
    project.run();
    assert_eq!(db.lines("select * from sales.ids"), ["1", "7"]);
}
