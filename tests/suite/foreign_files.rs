//! Files as Spark, DuckDB and SAP GUI write them.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, Int32Builder, ListBuilder, MapBuilder, RecordBatch, StringBuilder, TimestampMillisecondArray,
};
use parquet::arrow::ArrowWriter;
use parquet::data_type::{ByteArrayType, DataType, FixedLenByteArrayType, Int32Type, Int96, Int96Type};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;

use crate::support::{Db, Project};

/// A project that copies the files at `path` to `dst.t`.
fn reading(path: &str, options: &str) -> (Project, Db) {
    let dst = Db::postgres();
    let project = Project::empty();
    project.configure(
        &[("drop", &format!("{{url: 'file:in', tables: {{t: {{path: '{path}', {options}}}}}}}")), ("dst", &dst.url)],
        "",
    );
    project.copy("copy", "dst.t", "drop.t", "mode: replace");
    (project, dst)
}

/// A file of one column, with no Arrow schema. Each value has the same `level` of definition, and starts a row.
fn raw_parquet<T: DataType>(column: &str, level: i16, values: &[T::T]) -> Vec<u8> {
    let schema = parse_message_type(&format!("message file {{ {column} }}")).unwrap();
    let mut writer = SerializedFileWriter::new(Vec::new(), schema.into(), Default::default()).unwrap();
    let mut group = writer.next_row_group().unwrap();
    let mut chunk = group.next_column().unwrap().unwrap();
    chunk.typed::<T>().write_batch(values, Some(&vec![level; values.len()]), Some(&vec![0; values.len()])).unwrap();
    chunk.close().unwrap();
    group.close().unwrap();
    writer.into_inner().unwrap()
}

fn arrow_parquet(columns: Vec<(&str, ArrayRef)>) -> Vec<u8> {
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

fn int96(julian_day: u32, nanoseconds: u32) -> Int96 {
    vec![nanoseconds, 0, julian_day].into()
}

#[test]
fn parquets_own_types_keep_their_meaning() {
    let interval: Vec<u8> = [14u32, 3, 1500].iter().flat_map(|part| part.to_le_bytes()).collect();
    let list = |item: &str| format!("optional group v (LIST) {{ repeated group list {{ optional {item}; }} }}");
    for (file, expected) in [
        (
            raw_parquet::<Int96Type>("optional int96 v;", 1, &[int96(5_373_484, 1000)]),
            "timestamp without time zone|9999-12-31 00:00:00.000001",
        ),
        (
            raw_parquet::<Int96Type>(&list("int96 element"), 3, &[int96(1_721_426, 0)]),
            r#"text|["0001-01-01T00:00:00"]"#,
        ),
        (raw_parquet::<ByteArrayType>("optional binary v (ENUM);", 1, &["OPEN".into()]), "text|OPEN"),
        (raw_parquet::<ByteArrayType>("repeated binary v (ENUM);", 1, &["OPEN".into()]), r#"text|["OPEN"]"#),
        (
            raw_parquet::<FixedLenByteArrayType>(
                "optional fixed_len_byte_array(16) v (UUID);",
                1,
                &[vec![0xab; 16].into()],
            ),
            "uuid|abababab-abab-abab-abab-abababababab",
        ),
        (
            raw_parquet::<FixedLenByteArrayType>(
                "optional fixed_len_byte_array(12) v (INTERVAL);",
                1,
                &[interval.into()],
            ),
            "interval|1 year 2 mons 3 days 00:00:01.5",
        ),
    ] {
        let (project, dst) = reading("t.parquet", "");
        project.write("in/t.parquet", &file);
        project.run();
        assert_eq!(dst.value("select pg_typeof(v)::text, v::text from t"), expected);
        project.copy("copy", "drop.t", "dst.t", "mode: append");
        project.fails(&["run"]).says("appending would change the type of column v");
    }
    let (project, _dst) = reading("t.parquet", "");
    project.write("in/t.parquet", raw_parquet::<Int96Type>("optional int96 v;", 1, &[int96(5_373_484, 1001)]));
    project.fails(&["run"]).says("nanoseconds");
}

#[test]
fn nested_values_are_json() {
    let mut lists = ListBuilder::new(StringBuilder::new());
    lists.extend([Some(vec![Some("a, \"b\""), Some("null"), None]), Some(vec![]), None]);
    let mut maps = MapBuilder::new(None, Int32Builder::new(), Int32Builder::new());
    for key in 1..=3 {
        maps.keys().append_value(key);
        maps.values().append_option((key > 1).then_some(key * 10));
        maps.append(true).unwrap();
    }
    let (project, dst) = reading("t.parquet", "");
    project.write("in/t.parquet", arrow_parquet(vec![("m", Arc::new(maps.finish())), ("l", Arc::new(lists.finish()))]));
    project.run();
    assert_eq!(dst.lines("table t"), [r#"{"1":null}|["a, \"b\"","null",null]"#, r#"{"2":20}|[]"#, r#"{"3":30}|NULL"#]);
}

#[test]
fn a_footer_that_counts_no_rows_loses_none() {
    let mut file = raw_parquet::<Int32Type>("optional int32 v;", 1, &[1, 2, 3]);
    // In the footer, the total of 3 comes right before the list of one row group.
    let total = file.windows(4).position(|bytes| bytes == [0x16, 6, 0x19, 0x1c]).unwrap() + 1;
    file[total] = 0;
    let (project, _dst) = reading("t.parquet", "");
    project.write("in/t.parquet", &file);
    assert_eq!(project.run(), (3, 0, 0));
    project.write("in/t.parquet", &file[..file.len() - 3]);
    project.fails(&["run"]).says("t.parquet").says("copied whole");
}

#[test]
fn appended_rows_get_the_files_own_types() {
    let (project, _dst) = reading("t.parquet", "");
    project.write("in/t.parquet", arrow_parquet(vec![("at", Arc::new(TimestampMillisecondArray::from(vec![1])))]));
    project.query("copy", "drop.t", "select timestamp '2020-01-01 00:00:00.002' as at", "mode: append");
    project.run();
    project.query("copy", "drop.t", "select timestamp '2020-01-01 00:00:00.0025' as at", "mode: append");
    project.fails(&["run"]).says("column at").says("does not fit");
}

#[test]
fn folders_give_columns() {
    let (project, dst) = reading("sales/**/*", "");
    for (folder, amount) in [
        ("year=2025/shop=a%2Fb", 1),
        ("year=2026/shop=__HIVE_DEFAULT_PARTITION__", 2),
        ("_temporary/year=2026/shop=c", 3),
    ] {
        project.write(
            &format!("in/sales/{folder}/part-0.parquet"),
            raw_parquet::<Int32Type>("optional int32 amount;", 1, &[amount]),
        );
    }
    project.write("in/sales/_SUCCESS", "");
    project.run();
    assert_eq!(dst.lines("select amount, year + 1, shop from t"), ["1|2026|a/b", "2|2027|NULL"]);

    let (project, dst) = reading("*/*.csv", "columns: {day: text}");
    project.write("in/day=20260101/a.csv", "n\n1\n2\n");
    project.query("copy", "dst.t", "select day || '.' as day from drop.t", "mode: replace");
    project.run();
    assert_eq!(dst.lines("table t"), ["20260101."; 2]);
    project.write("in/other/a.csv", "n\n3\n");
    project.fails(&["run"]).says("give different columns");
}

#[test]
fn codes_stay_text() {
    for codes in [["4711.1.2", "2001.3.4"], ["3-4-5678", "13-4-5679"], ["1.2.3456", "2.2.2020"], ["41_10_1", "12E3"]] {
        let (project, dst) = reading("t.csv", "");
        project.write("in/t.csv", format!("id,code,until\n1,{},31.12.9999\n2,{},1.2.2020\n", codes[0], codes[1]));
        project.run();
        assert_eq!(
            dst.lines("select id, code, until from t"),
            [format!("1|{}|9999-12-31", codes[0]), format!("2|{}|2020-02-01", codes[1])]
        );
    }
}

#[test]
fn saps_list_is_read_out_of_its_frame() {
    let rule = "-".repeat(30);
    let page = |number: u8, rows: &str| {
        format!(
            "27.12.2026  Stock  {number}\n{rule}\n|Material|Text     |   Amount|\n|{}|\n{rows}\n{rule}\n\n",
            &rule[2..]
        )
    };
    let (project, dst) = reading("t.txt", "");
    project.write("in/t.txt", page(1, "|00001001|Bolt|M8  |1.234,50-|") + &page(2, "|00001002|\"Nüt     |    7,00 |"));
    project.run();
    assert_eq!(dst.lines("table t"), ["00001001|Bolt|M8|-1234.5", "00001002|\"Nüt|7"]);
    for (row, reason) in [("|*       |         |    7,00 |", "a total"), ("|00001003|Washer", "does not start and end")]
    {
        project.write("in/t.txt", page(1, &format!("|00001001|Bolt     |    1,00 |\n{row}")));
        project.fails(&["run"]).says("t.txt:6").says(reason);
    }
}

#[test]
fn a_quote_behind_a_backslash_is_read_only_when_asked_for() {
    let file = ["id,text", r"1,plain\", r#"2,"5\"""#, r#"3,"a\",\\b""#].join("\n");
    let (project, _dst) = reading("t.csv", "");
    project.write("in/t.csv", &file);
    project.fails(&["run"]).says("t.csv:3").says("escape: backslash");
    let (project, dst) = reading("t.csv", "escape: backslash");
    project.write("in/t.csv", &file);
    project.run();
    assert_eq!(dst.lines("table t"), [r"1|plain\", "2|5\"", r#"3|a",\b"#]);
    project.write("in/t.csv", "id,text\n1,\"C:\\dir\"\n");
    project.fails(&["run"]).says("t.csv:2");
}
