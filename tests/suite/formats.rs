//! Gzip, workbooks, JSON Lines and fixed widths give what the same rows give as a clean CSV file.

use std::io::{Read, Write};

use rust_xlsxwriter::{ExcelDateTime, Format, Formula, Workbook, Worksheet};
use serde_json::{Value, json};

use crate::support::{Db, Outcome, Project};

const CLEAN: &str = "id,city,zip,amount,day\n1,Köln,01067,1234.5,2026-03-31\n2,,80331,0.3,2026-04-01\n";

fn project_for(options: &str) -> Project {
    let project = Project::empty();
    project.configure(
        &[("db", "sqlite:x.db"), ("files", &format!("{{url: 'file:.', tables: {{t: {{{options}}}}}}}"))],
        "",
    );
    project.copy("f", "db.t", "files.t", "mode: replace");
    project
}

pub fn preview(name: &str, content: impl AsRef<[u8]>, options: &str) -> Outcome {
    let project = project_for(&format!("path: {name}, {options}"));
    project.write(name, content);
    project.call(&["preview", "f", "--json"])
}

#[track_caller]
pub fn read(name: &str, content: impl AsRef<[u8]>, options: &str) -> Value {
    preview(name, content, options).exited(0).json()
}

fn gzip(text: &str) -> Vec<u8> {
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packed.write_all(text.as_bytes()).unwrap();
    packed.finish().unwrap()
}

#[test]
fn gzip_is_read_whole_or_not_at_all() {
    let clean = read("a.csv", CLEAN, "");
    let (head, tail) = CLEAN.split_at(30);
    assert_eq!(read("a.csv.gz", [gzip(head), gzip(tail)].concat(), ""), clean);
    let packed = gzip(CLEAN);
    preview("a.csv.gz", &packed[..packed.len() - 9], "").exited(1).says("a.csv.gz");
}

#[test]
fn gzip_is_written_and_appended_to() {
    let project = project_for("path: out.csv.gz");
    project.query("f", "files.t", "select 1 as n", "mode: append");
    (0..2).for_each(|_| _ = project.run());
    let file = std::fs::File::open(project.path("out.csv.gz")).unwrap();
    let mut text = String::new();
    flate2::read::GzDecoder::new(file).read_to_string(&mut text).unwrap();
    assert_eq!(text, "n\n1\n1\n");
}

fn fill(sheet: &mut Worksheet, top: u32, left: u16) {
    let date = |text| ExcelDateTime::parse_from_str(text).unwrap();
    let format = Format::new().set_num_format("dd/mm/yyyy");
    sheet.write_row(top, left, ["id", "city", "zip", "amount", "day"]).unwrap();
    sheet.write_column(top + 1, left, [1, 2]).unwrap().write(top + 1, left + 1, "Köln").unwrap();
    sheet.write(top + 1, left + 2, "01067").unwrap().write(top + 2, left + 2, 80331).unwrap();
    sheet.write_column(top + 1, left + 3, [1234.5, 0.1 + 0.2]).unwrap();
    sheet.write_with_format(top + 1, left + 4, date("2026-03-31"), &format).unwrap();
    sheet.write_with_format(top + 2, left + 4, date("2026-04-01"), &format).unwrap();
}

pub fn workbook(build: impl FnOnce(&mut Workbook)) -> Vec<u8> {
    let mut book = Workbook::new();
    build(&mut book);
    book.save_to_buffer().unwrap()
}

#[test]
fn a_workbook_is_read_wherever_its_table_stands() {
    let clean = read("a.csv", CLEAN, "");
    let titled = workbook(|book| {
        book.add_worksheet();
        fill(book.add_worksheet().write(0, 1, "Sales").unwrap(), 2, 1);
    });
    assert_eq!(read("a.xlsx", titled, ""), clean);
    let typed_by_hand = workbook(|book| {
        let sheet = book.add_worksheet();
        fill(sheet, 0, 0);
        sheet.write(1, 3, "1.234,5").unwrap().write(1, 4, "31.03.2026").unwrap();
    });
    assert_eq!(read("a.xlsx", typed_by_hand, ""), clean);
    let two = workbook(|book| {
        book.add_worksheet().set_name("Notes").unwrap().write(0, 0, "Read me").unwrap();
        fill(book.add_worksheet().set_name("Data").unwrap(), 0, 0);
    });
    preview("a.xlsx", &two, "").exited(1).says("Notes, Data").says("`sheet`");
    assert_eq!(read("a.xlsx", two, "sheet: data"), clean);
    preview("a.xlsx", CLEAN, "").exited(1).says("a.xlsx: the workbook cannot be read");
}

#[test]
fn a_cell_with_an_error_is_named() {
    let book = workbook(|book| {
        let sheet = book.add_worksheet();
        fill(sheet, 0, 0);
        sheet.write(2, 1, Formula::new("NA()").set_result("#N/A")).unwrap();
    });
    preview("a.xlsx", &book, "").exited(1).says("a.xlsx:3").says("column city").says("#N/A");
    assert_eq!(read("a.xlsx", book, "null_if: '#N/A'"), read("a.csv", CLEAN, ""));
}

#[test]
fn a_workbook_that_unpacks_to_gigabytes_is_refused() {
    let mut book = workbook(|book| fill(book.add_worksheet(), 0, 0));
    let entry = book.windows(4).position(|bytes| bytes == b"PK\x01\x02").unwrap();
    let stated_size = entry + 24..entry + 28;
    book[stated_size.clone()].copy_from_slice(&3_000_000_000u32.to_le_bytes());
    preview("a.xlsx", &book, "").exited(1).says("the limit for its size is 64 MB");
    book[stated_size].copy_from_slice(&10u32.to_le_bytes());
    preview("a.xlsx", &book, "").exited(1).says("cannot be read");
}

#[test]
fn json_lines_keep_their_types_and_digits() {
    let lines = r#"{"id": 1, "city": "K\u00f6ln", "zip": "01067", "amount": 1234.5, "day": "2026-03-31"}

        { "day":"2026-04-01" , "amount":0.3,"zip":"80331","id":2 }"#;
    assert_eq!(read("a.jsonl", lines, ""), read("a.csv", CLEAN, ""));
    let odd = r#"{"code": "7", "big": 12345678901234567890.123456789, "ok": true}
        {"code": "", "big": null, "tags": [1, {"a": "}"}]}"#;
    let rows = json!([["7", "12345678901234567890.123456789", true, null], ["", null, null, r#"[1, {"a": "}"}]"#]]);
    assert_eq!(read("a.ndjson.gz", gzip(odd), "")["rows"], rows);
    for broken in ["{\"a\": 1", "[{\"a\": 1}]", "{\"a\": 1} {\"a\": 2}", "{\"a\": 1,}", "{\"a\": 1, \"a\": 2}"] {
        preview("a.jsonl", format!("{{\"a\": 0}}\n{broken}\n"), "").exited(1).says("a.jsonl:2");
    }
}

#[test]
fn fixed_widths_count_characters() {
    let clean = read("a.csv", CLEAN, "");
    let widths = "widths: {id: 2, city: 5, zip: 5, amount: 7, day: 12}";
    let rows = " 1Köln 01067 1234.52026-03-31  \r\n\r\n 2     80331    0.32026-04-01";
    assert_eq!(read("a.txt", rows, widths), clean);
    assert_eq!(read("a.txt", format!("IDCITY ZIP  AMOUNT DAY\n{rows}"), widths), clean);
    preview("a.txt", format!("{rows}  more"), widths).exited(1).says("a.txt:3").says("widths");
}

#[test]
fn a_header_and_a_word_for_null_can_be_given() {
    let columns = "columns: {id: bigint, city: text, zip: text, amount: numeric, day: date}";
    let rows = CLEAN.split_once('\n').unwrap().1.replace(",,", ",NULL,");
    let read_rows = read("a.csv", rows, &format!("header: false, null_if: [NULL], {columns}"));
    assert_eq!(read_rows["rows"], read("a.csv", CLEAN, "")["rows"]);
}

#[test]
fn text_for_spreadsheets_stays_text() {
    let db = Db::sqlite();
    db.execute(
        "create table t (n int, \"=v\" text); insert into t values (-1, '=1+1'), (2, '''@a'), (3, '-5'), (4, '''b')",
    );
    let project = Project::empty();
    let files = "{url: 'file:.', tables: {t: {path: out.csv, spreadsheet_safe: true}}}";
    project.configure(&[("db", &db.url), ("files", files)], "");
    project.copy("f", "files.t", "db.t", "mode: replace");
    project.copy("g", "db.back", "files.t", "mode: replace");
    project.run_with(&[]);
    assert_eq!(project.read("out.csv"), "n,'=v\n-1,'=1+1\n2,''@a\n3,'-5\n4,'b\n");
    assert_eq!((db.columns("back"), db.all("back")), (db.columns("t"), db.all("t")));
}
