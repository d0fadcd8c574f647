//! No value of a file changes because of another row or another file, and no row is taken for a title or a header.

use std::sync::Arc;

use arrow::array::{ArrayRef, Date32Array, Float32Array, Float64Array, Int64Array, NullArray, RecordBatch};
use parquet::arrow::ArrowWriter;
use rust_xlsxwriter::Workbook;

use crate::support::{Db, Outcome, Project};

/// Copies all of `files`, as one pattern, into the table `t`.
fn load(db: &Db, files: &[(&str, impl AsRef<[u8]>)], options: &str) -> Outcome {
    let project = Project::empty();
    let folder = format!("{{url: 'file:in', tables: {{t: {{path: '*', {options}}}}}}}");
    project.configure(&[("files", &folder), ("db", &db.url)], "");
    for (name, content) in files {
        project.write(&format!("in/{name}"), content);
    }
    project.copy("load", "db.t", "files.t", "mode: replace");
    project.call(&["run"])
}

#[track_caller]
fn rows(files: &[(&str, impl AsRef<[u8]>)], options: &str) -> Vec<String> {
    let db = Db::postgres();
    load(&db, files, options).exited(0).never_says("warning");
    db.lines("select * from t")
}

#[track_caller]
fn refusal(files: &[(&str, impl AsRef<[u8]>)]) -> Outcome {
    load(&Db::sqlite(), files, "").exited(1)
}

#[test]
fn exponents_and_trailing_points_cost_no_digits() {
    let csv = "id,v\n1,12345678901234567.89\n2,40.\n3,1e-05\n4,2.5E+3\n";
    assert_eq!(rows(&[("a.csv", csv)], ""), ["1|12345678901234567.89", "2|40", "3|0.00001", "4|2500"]);
    assert_eq!(rows(&[("a.csv", "id;v\n1;1,5E-03\n2;1.234,5\n")], ""), ["1|0.0015", "2|1234.5"]);
    let objects = [("a.jsonl", r#"{"v": 9007199254740993}"#), ("b.jsonl", r#"{"v": 1e-05}"#)];
    assert_eq!(rows(&objects, ""), ["0.00001", "9007199254740993"]);
}

#[test]
fn a_column_of_floats_refuses_digits_that_it_would_lose() {
    for float in ["NaN", "1e+300", "-Infinity"] {
        let content = format!("id,v\n1,{float}\n2,9007199254740993\n");
        refusal(&[("a.csv", &content)]).says("a.csv:3").says("column v").says("numeric");
        assert_eq!(rows(&[("a.csv", content)], "columns: {v: numeric}")[1], "2|9007199254740993");
    }
    let db = Db::postgres();
    db.execute("create table t (v float8)");
    load(&db, &[("a.csv", "v\n0.10000000000000001\n")], "").exited(0);
    load(&db, &[("a.csv", "v\n12345678901234567.89\n")], "").exited(1).says("a.csv:2");
    assert_eq!(db.value("select v from t"), "0.1");
}

#[test]
fn a_minus_may_follow_its_number_or_be_brackets() {
    let content = "id;v\n1;1.234,5-\n2;(7)\n3;\u{2212}0,5\n";
    assert_eq!(rows(&[("a.csv", content)], ""), ["1|-1234.5", "2|-7", "3|-0.5"]);
    assert_eq!(rows(&[("a.csv", "id,v\n1,-5-\n2,(030)\n")], ""), ["1|-5-", "2|(030)"]);
}

#[test]
fn a_time_is_not_rounded() {
    assert_eq!(rows(&[("a.csv", "at\n2026-01-01 10:00:00.1234560\n")], ""), ["2026-01-01 10:00:00.123456"]);
    refusal(&[("a.csv", "at\n2026-01-01 10:00:00.1234567\n")]).says("a.csv:2").says("microseconds");
}

#[test]
fn each_file_has_its_own_separators_and_dates() {
    let london = ("london.csv", "id,kg,day\n1,1.250,13/02/2026\n2,2,01/02/2026\n");
    let munich = ("munich.csv", "id;kg;day\n3;3,5;01.02.2026\n4;1.250;01.02.2026\n");
    let boston = ("boston.csv", "id,kg,day\n5,1,02/13/2026\n6,1,01/02/2026\n");
    let expected = [
        "1|1.25|2026-02-13",
        "2|2|2026-02-01",
        "3|3.5|2026-02-01",
        "4|1250|2026-02-01",
        "5|1|2026-02-13",
        "6|1|2026-01-02",
    ];
    assert_eq!(rows(&[london, munich, boston], ""), expected);
    refusal(&[london, ("paris.csv", "id,kg,day\n7,1,01/02/2026\n")]).says("paris.csv").says("date_format");
    refusal(&[munich, ("paris.csv", "id;kg;day\n7;1.250;\n")]).says("paris.csv").says("decimal");
}

#[test]
fn files_whose_types_differ_keep_their_text() {
    let files = [("a.csv", "id,v\n1,1.10\n"), ("b.jsonl", r#"{"id": 2, "v": "007"}"#), ("c.csv", "id,v\n3,\n")];
    assert_eq!(rows(&files, ""), ["1|1.10", "2|007", "3|NULL"]);
}

#[test]
fn one_odd_decimal_mark_does_not_make_thousands_of_other_rows() {
    for content in
        ["id\tkg\n1\t1.250\n2\t3,5\n", "id;kg\n1;1,250\n2;3.5\n", "kg\tl\n1.250\t3,5\n", "id,kg\n1,\"1,250\"\n2,NaN\n"]
    {
        refusal(&[("a.csv", content)]).says("250").says("`decimal`");
    }
    assert_eq!(rows(&[("a.csv", "id\tkg\n1\t1.250\n2\t1.000,5\n")], ""), ["1|1250", "2|1000.5"]);
    assert_eq!(rows(&[("a.csv", "id,host\n1,192.168.100.200\n")], ""), ["1|192.168.100.200"]);
}

fn parquet(values: impl arrow::array::Array + 'static) -> Vec<u8> {
    let batch = RecordBatch::try_from_iter_with_nullable([("v", Arc::new(values) as ArrayRef, true)]).unwrap();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

#[test]
fn a_parquet_column_of_nulls_fits_any_type() {
    let days = parquet(Date32Array::from(vec![1]));
    for nulls in [parquet(NullArray::new(1)), parquet(Float64Array::from(vec![None]))] {
        let files = [("a.parquet", &nulls), ("b.parquet", &days), ("c.parquet", &nulls)];
        assert_eq!(rows(&files, ""), ["1970-01-02", "NULL", "NULL"]);
    }
    let float = ("a.parquet", parquet(Float32Array::from(vec![0.5])));
    let integer = |value| ("b.parquet", parquet(Int64Array::from(vec![value])));
    assert_eq!(rows(&[float.clone(), integer(16_777_217)], ""), ["0.5", "16777217"]);
    refusal(&[float.clone(), integer(9_007_199_254_740_993)]).says("column v").says("9007199254740993");
    refusal(&[float, ("b.parquet", days)]).says("column v is real in a.parquet, but date in b.parquet");
}

#[test]
fn a_file_of_one_column_loads_whole_or_is_refused() {
    for content in
        ["remark\nfine\nlate;wet\ntorn;back\n", "remark\n\nlate;wet\ntorn;back\n", "remark\nfine\nlate;wet\nsize;42\n"]
    {
        refusal(&[("a.csv", content)]).says("a.csv:3").says("`delimiter`");
        let values: Vec<&str> = content.lines().skip(1).filter(|line| !line.is_empty()).collect();
        assert_eq!(rows(&[("a.csv", content)], "delimiter: tab, header: true"), values);
    }
    assert_eq!(rows(&[("a.csv", "remark\nfine;\nlate;\n")], "header: true"), ["fine;", "late;"]);
}

#[test]
fn a_row_of_data_is_not_taken_for_the_header() {
    for content in [
        "1,Gent\n2,Oslo\n",
        "Gent,2026-01-31\nOslo,2026-02-01\n",
        "Gent,true\nOslo,false\n",
        "Ann,2000\nBob,350\n",
        "ann@example.com\nbob@example.com\n",
        "SKU-104\nSKU-7\n",
        "Gent,BE\nOslo,NO\nSpa,BE\n",
    ] {
        refusal(&[("a.csv", content)]).says("a.csv:1").says("`header: false`");
        assert_eq!(rows(&[("a.csv", content)], "header: true").len(), content.lines().count() - 1);
    }
    load(&Db::sqlite(), &[("a.csv", "Towns\n1,Gent\n2,Oslo\n")], "skip_rows: 1").exited(1).says("a.csv:2");
    load(&Db::sqlite(), &[("a.csv", "Gent\nOslo\n")], "").exited(0).says("a.csv:1").says("`header`");
    assert_eq!(rows(&[("a.csv", "town,2025,2026\nGent,5,6\n")], ""), ["Gent|5|6"]);
    assert_eq!(rows(&[("a.txt", "A\nB\n")], "widths: {a: 1}, header: false"), ["A", "B"]);
}

#[test]
fn rows_above_an_empty_line_are_not_taken_for_a_title() {
    let padded = "name,town,,,,\nAnn,Gent,,,,\n\nBob,Oslo,,,,\n";
    assert_eq!(rows(&[("a.csv", padded)], "header: true"), ["Ann|Gent", "Bob|Oslo"]);
    refusal(&[("a.csv", "t,n\na,5\nb,6\n\nx,y,z\n1,2,3\n4,5,6\n7,8,9\n")]).says("a.csv:5").says("skip_rows");
    assert_eq!(rows(&[("a.csv", "Staff,\n,\nname,town\nAnn,Gent\n")], "header: true"), ["Ann|Gent"]);
}

#[test]
fn a_workbook_loses_no_row_to_a_note_or_a_missing_header() {
    let workbook = |rows: &[&[&str]]| {
        let mut book = Workbook::new();
        let sheet = book.add_worksheet();
        for (number, row) in (0..).zip(rows) {
            sheet.write_row(number, 0, row.iter().copied()).unwrap();
        }
        [("a.xlsx", book.save_to_buffer().unwrap())]
    };
    refusal(&workbook(&[&["name"], &["Ann"], &[], &["Bob", "left"], &["Cy"]])).says("a.xlsx:4").says("skip_rows");
    refusal(&workbook(&[&["1", "Ann"], &["2", "Bob"]])).says("a.xlsx:1").says("`header: false`");
}
