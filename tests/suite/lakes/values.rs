//! A value arrives in a Delta table exactly, or the run names its column.

use serde_json::json;

use super::Lake;

#[test]
fn columns_have_the_formats_own_types() {
    let lake = Lake::local();
    lake.db.execute(
        r"create table t (id smallint primary key, price numeric(38, 10), free numeric, day date, at timestamp,
              zoned timestamptz, ok boolean, ratio real, raw bytea, clock time, span interval, code char(3), doc jsonb);
          insert into t values (1, -1234567890123456789012345678.0123456789, 1.50, '9999-12-31', '0001-01-01 00:00:00.000001',
              '2026-01-02 03:04:05+01', true, 0.5, '\x00ff', '24:00', '1 month', 'é', '[1]');
          insert into t values (2)",
    );
    lake.project.copy("copy", "lake.copy", "db.t", "delta: compare");
    lake.project.copy("back", "db.back", "lake.copy", "");
    lake.project.run_with(&[]);
    let types = lake.python("copy", "[field.type.type for field in table().schema().fields]");
    let expected =
        "short decimal(38,10) string date timestamp_ntz timestamp boolean float binary string string string string";
    assert_eq!(types, json!(expected.split(' ').collect::<Vec<_>>()));
    let first = r"1|-1234567890123456789012345678.0123456789|1.50|9999-12-31|0001-01-01 00:00:00.000001|2026-01-02 02:04:05+00:00|1|0.5|\x00ff|24:00:00|1 mon|é|[1]";
    assert_eq!(lake.lines("copy", "*")[0], first);
    let kept = "id, price, free + 1, day, at, zoned, ok, ratio, raw";
    assert_eq!(lake.lines_in_db("back", kept), lake.lines_in_db("t", kept));
    assert_eq!(lake.project.run_with(&["copy"]).changes(), (0, 0, 0));
    lake.project.succeeds(&["verify"]);
    lake.db.execute("update t set free = 1.5 where id = 1");
    assert_eq!(lake.project.run_with(&["copy"]).changes(), (0, 1, 0));
}

#[test]
fn a_value_that_the_table_cannot_hold_names_its_column() {
    let lake = Lake::local();
    lake.db.execute("create table t (id int primary key, price numeric(9, 2), at timestamp, plant text, n int); insert into t values (1)");
    lake.project.copy("copy", "lake.copy", "db.t", "partition_by: [plant]");
    lake.project.run();
    lake.db.execute("alter table t alter n type bigint");
    for (column, value) in [("price", "'NaN'"), ("at", "'infinity'"), ("plant", "''"), ("n", "5000000000")] {
        lake.db.execute(&format!("update t set {column} = {value}"));
        lake.project.fails(&["run"]).says(&format!("column {column}"));
        lake.db.execute(&format!("update t set {column} = null"));
    }
    lake.db.execute("alter table t alter n type text; update t set n = '007'");
    lake.project.refuses(&["run"]).says("cannot retype a column");
    assert_eq!(lake.version("copy"), 0);
}

#[test]
fn a_partition_can_have_any_text() {
    let lake = Lake::local();
    lake.db.execute(
        "create table t (id int primary key, plant text, at timestamptz, price numeric(5, 2));
         insert into t select id, plant, '2026-01-02 03:04:05.678901+00', id * 1.5 - 3
         from unnest(array['../x', 'a b%20+é', 'a=b/c?#', null]) with ordinality as plants (plant, id)",
    );
    lake.project.copy("copy", "lake.copy", "db.t", "partition_by: [plant, at, price], delta: compare");
    assert_eq!([0; 2].map(|_| lake.project.run()), [(4, 0, 0), (0, 0, 0)]);
    lake.db.execute("update t set id = id + 10 where id = 2");
    assert_eq!(lake.project.run(), (1, 0, 1));
    assert_eq!(lake.lines("copy", "id, plant, price"), lake.lines_in_db("t", "id, plant, price"));
    assert_eq!(lake.files("*").len(), 1);
}

#[test]
fn names_with_spaces_get_column_mapping() {
    let lake = Lake::local();
    lake.db.execute(r#"create table t (id int primary key, "net price" int); insert into t values (1, 1), (2, 2)"#);
    lake.project.copy("copy", "lake.copy", "db.t", "tests: [{not_null: [id]}]");
    lake.project.run();
    lake.db.execute(
        r#"alter table t add "due at" timestamp, add "Plant (new)" int; update t set "Plant (new)" = 7 where id = 1"#,
    );
    lake.project.copy("copy", "lake.copy", "db.t", r#"tests: [{check: 'id = 2 or coalesce("Plant (new)", 0) = 7'}]"#);
    assert_eq!(lake.project.run(), (0, 1, 0));
    assert_eq!(lake.lines("copy", "*"), ["1|1|NULL|7", "2|2|NULL|NULL"]);
}

#[test]
fn another_programs_table_keeps_its_other_columns() {
    let lake = Lake::local();
    let schema =
        "pa.schema([pa.field('ID', pa.int64(), False), pa.field('n', pa.int8(), False), ('note', pa.string())])";
    lake.python("copy", &format!("write(pa.table([[1, 2], [1, 2], ['x', 'y']], schema={schema}))"));
    lake.db.execute("create table t (id int primary key, n int); insert into t values (1, 5), (2, 2), (3, 3)");
    lake.project.copy("copy", "lake.copy", "db.t", "on_schema_change: fail");
    assert_eq!(lake.project.run(), (1, 1, 0));
    for (change, message) in [
        ("update t set n = null", "NOT NULL"),
        ("update t set n = 300", "300"),
        ("alter table t add m int", "add column m"),
    ] {
        lake.db.execute(change);
        lake.project.fails(&["run"]).says(message);
    }
    lake.db.execute("alter table t add at timestamp");
    lake.project.copy("copy", "lake.copy", "db.t", "");
    lake.project.refuses(&["run"]).says("lacks the feature timestampNtz");
    assert_eq!(lake.lines("copy", "*"), ["1|5|x", "2|2|y", "3|3|NULL"]);
}
