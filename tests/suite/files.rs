//! Files as sources and targets, one by one and by pattern.

mod archives;
mod arrivals;
mod bad_rows;
mod changes;
mod documents;
mod names;
mod outbound;
mod patterns;
mod workbooks;

use std::sync::Arc;

use arrow::array::{ArrayRef, Decimal128Array, DictionaryArray, RecordBatch, TimestampMillisecondArray, UInt64Array};
use arrow::datatypes::Int8Type;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use crate::support::{Db, Kind, Project, assert_mirrored, create_parts, on_each_kind};

on_each_kind!(rows_go_through_both_formats_and_back, a_table_is_kept_in_step_with_a_file);

fn project(db: &Db) -> Project {
    let project = Project::empty();
    project.configure(&[("db", &db.url), ("files", "file:data")], "");
    project
}

fn rows_go_through_both_formats_and_back(kind: Kind) {
    let db = Db::new(kind);
    create_parts(&db, 2);
    db.execute("insert into part values (3, '', null), (4, null, -1), (5, 'a;\"b\",\nc ', 0)");
    let project = project(&db);
    project.copy("c_out", r#"files."out/part.csv""#, "db.part", "mode: replace");
    project.copy("b_convert", r#"files."part.parquet""#, r#"files."out/part.csv""#, "mode: replace");
    project.copy("a_back", "db.mirror", r#"files."part.parquet""#, "key: [id]");
    project.run_with(&[]);
    assert_mirrored(&db, &db);
}

fn a_table_is_kept_in_step_with_a_file(kind: Kind) {
    let db = Db::new(kind);
    let project = project(&db);
    project.copy("load", "db.price", r#"files."price.csv""#, "key: [sku]");
    project.write("data/price.csv", "sku,price\na,1\nb,2\nc,3\n");
    assert_eq!([project.run(), project.run()], [(3, 0, 0), (0, 0, 0)]);
    project.write("data/price.csv", "price,sku\n1,a\n2.25,b\n4,d\n");
    assert_eq!(project.run(), (1, 1, 1));
    assert_eq!(db.lines("select * from price"), ["a|1", "b|2.25", "d|4"]);
}

#[test]
fn a_pattern_matches_columns_by_name_and_needs_a_file() {
    let db = Db::sqlite();
    let project = project(&db);
    project.copy("load", "db.sale", r#"files."2026/*.csv""#, "key: [id]");
    assert_ne!(project.call(&["run"]).says("2026/*.csv").status, 0);
    project.write("data/2026/01.csv", "id,total\n1,10\n");
    project.write("data/2026/02.csv", "Total,ID\n20.5,2\n");
    project.run();
    project.write("data/2026/03.csv", "id,sum\n3,30\n");
    project.fails(&["run"]).says("03.csv");
    assert_eq!(db.lines("select * from sale"), ["1|10", "2|20.5"]);
}

#[test]
fn csv_is_written_plainly_and_in_order() {
    let db = Db::sqlite();
    create_parts(&db, 2);
    let project = project(&db);
    let sql =
        "select id, nullif(name, 'part 1') as name, '' as empty, stock * 0.01 as share from db.part order by id desc";
    project.query("export", r#"files."part.csv""#, sql, "mode: replace");
    assert_eq!(project.run(), (2, 0, 0));
    assert_eq!(project.read("data/part.csv"), "id,name,empty,share\n2,part 2,\"\",2.00\n1,,\"\",1.00\n");
}

#[test]
fn appending_goes_on_in_the_files_own_layout() {
    let db = Db::sqlite();
    let project = project(&db);
    project.write("data/log.csv", "day;amount\r\n31.01.2026;1,50");
    project.query("log", r#"files."log.csv""#, "select 2.25 as amount, date '2026-02-01' as day", "mode: append");
    assert_eq!(project.run(), (1, 0, 0));
    assert_eq!(project.read("data/log.csv"), "day;amount\r\n31.01.2026;1,50\r\n01.02.2026;2,25\r\n");
}

#[test]
fn a_failed_or_empty_export_leaves_the_file() {
    let db = Db::sqlite();
    create_parts(&db, 2);
    let project = project(&db);
    project.write("data/part.csv", "id\n7\n");
    for (sql, reason) in
        [("select 1 / (2 - id) as id from db.part", "zero"), ("select id from db.part where id < 0", "allow_empty")]
    {
        project.query("export", r#"files."part.csv""#, sql, "mode: replace");
        project.fails(&["run"]).says(reason);
        assert_eq!(project.read("data/part.csv"), "id\n7\n");
        assert_eq!(project.path("data").read_dir().unwrap().count(), 1);
    }
    project.copy("export", r#"files."part.csv""#, "db.part", "mode: sync");
    project.refuses(&["check"]).says("replace");
}

#[test]
fn parquet_is_written_with_its_own_types_and_can_be_appended_to() {
    let db = Db::postgres();
    db.execute("create table sale as select 1 as id, 1.5::numeric(7,2) as total, date '2026-01-01' as day");
    let project = project(&db);
    project.copy("export", r#"files."sale.parquet""#, "db.sale", "mode: append");
    assert_eq!([project.run(), project.run()], [(1, 0, 0); 2]);
    let file = std::fs::File::open(project.path("data/sale.parquet")).unwrap();
    let reader = ParquetRecordBatchReaderBuilder::try_new(file).unwrap();
    let types: Vec<String> = reader.schema().fields().iter().map(|field| field.data_type().to_string()).collect();
    assert_eq!(types, ["Int32", "Decimal128(7, 2)", "Date32"]);
    assert_eq!(reader.metadata().file_metadata().num_rows(), 2);
}

#[test]
fn parquet_from_other_programs_is_read() {
    let db = Db::postgres();
    let project = project(&db);
    let batch = RecordBatch::try_from_iter([
        ("id", Arc::new(UInt64Array::from(vec![u64::MAX])) as ArrayRef),
        ("total", Arc::new(Decimal128Array::from(vec![-105]).with_precision_and_scale(20, 3).unwrap())),
        ("at", Arc::new(TimestampMillisecondArray::from(vec![1500]).with_timezone("+02:00"))),
        ("colour", Arc::new(DictionaryArray::<Int8Type>::from_iter(["red"]))),
    ])
    .unwrap();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    writer.write(&batch).unwrap();
    let bytes = writer.into_inner().unwrap();
    project.write("data/in.parquet", &bytes);
    project.copy("load", "db.sale", r#"files."in.parquet""#, "key: [id]");
    project.run();
    assert_eq!(db.value("select * from sale"), "18446744073709551615|-0.105|1970-01-01 00:00:01.5|red");
    project.write("data/in.parquet", &bytes[..bytes.len() / 2]);
    project.fails(&["run"]).says("in.parquet");
}
