//! Every format that is read is written too.

use calamine::{Data, Reader, Xlsx};

use super::patterns::folder;
use crate::formats::workbook;
use crate::support::{Db, Project};

const TABLE: &str = r#"
    create table t (id bigint primary key, note text, amount numeric(30,2), ratio float8, ok boolean, day date, at timestamp, clock time);
    insert into t values
        (1, '=1+1 "é" _x0041_ <a>', 12.50, 0.25, true, '2026-03-31', '2026-03-31 23:59:58.125', '08:30'),
        (9007199254740993, '007', -12345678901234567890.12, -1e20, false, '1899-12-31', '9999-12-31 00:00:00.000001', '23:59:59.5'),
        (3, null, null, null, null, null, null, null)"#;

#[test]
fn rows_come_back_as_they_were_written_and_appended() {
    let widths = "widths: {id: 17, note: 22, amount: 25, ratio: 7, ok: 5, day: 10, at: 27, clock: 11}";
    for options in ["path: t.xlsx", "path: t.jsonl.gz", "path: t.json", &format!("path: t.txt, header: true, {widths}")]
    {
        let db = Db::postgres();
        db.execute(&format!("{TABLE}; create table back as table t with no data"));
        let project = folder(&db, options);
        project.query("f", "files.t", "select * from db.t where false", "mode: replace");
        project.run();
        for condition in ["id = 1", "id > 1"] {
            project.query("f", "files.t", &format!("select * from db.t where {condition}"), "mode: append");
            project.run();
        }
        project.copy("f", "db.back", "files.t", "mode: replace");
        project.run();
        assert_eq!(db.all("back"), db.all("t"), "{options}");
        project.copy("f", "files.t", "db.t", "mode: replace");
        assert_eq!(project.run(), (3, 0, 3));
    }
}

fn written(options: &str, name: &str, sql: &str) -> Project {
    let project = folder(&Db::sqlite(), &format!("path: {name}, {options}"));
    project.query("f", "files.t", sql, "mode: replace");
    project
}

#[test]
fn each_format_has_its_usual_look() {
    let sql = "select 7 as id, 'a\"b' as note, 1.50 as n, cast(null as date) as day";
    let object = r#"{"id":7,"note":"a\"b","n":1.50,"day":null}"#;
    for (name, options, expected) in [
        ("t.jsonl", "", format!("{object}\n")),
        ("t.json", "", format!("[\n{object}\n]\n")),
        ("t.json", "records: data.items", format!("{{\"data\":{{\"items\":[\n{object}\n]}}}}\n")),
        ("t.txt", "decimal: ',', widths: {note: 4, spare: 1, ID: 3, n: 5, day: 2}", "a\"b    7 1,50  \n".into()),
    ] {
        let project = written(options, name, sql);
        project.run();
        assert_eq!(project.read(&format!("in/{name}")), expected);
    }
}

#[test]
fn text_in_a_workbook_is_never_a_formula() {
    let project = written("sheet: Sales", "t.xlsx", "select '=1+1' as \"=A2\", 1.5 as n, 1234567890123456789 as long");
    project.run();
    let mut book: Xlsx<_> = calamine::open_workbook(project.path("in/t.xlsx")).unwrap();
    assert!(book.worksheet_formula("Sales").unwrap().used_cells().next().is_none());
    let cells = book.worksheet_range("Sales").unwrap();
    let text = |text: &str| Data::String(text.into());
    assert_eq!(cells.rows().nth(1).unwrap(), [text("=1+1"), Data::Float(1.5), text("1234567890123456789")]);
}

#[test]
fn what_a_format_cannot_hold_fails_the_load() {
    for (name, options, sql, complaint) in [
        ("t.txt", "widths: {v: 2}", "select 'abc' as v", "column v"),
        ("t.txt", "widths: {v: 9}", "select 'a' || chr(10) as v", "line break"),
        ("t.txt", "widths: {v: 2}", "select 1 as w", "`w`"),
        ("t.xlsx", "", "select lpad('a', 40000, 'b') as v", "column v"),
        ("t.csv", "file_column: f", "select 1 as v", "a target cannot have a `file_column`"),
    ] {
        let project = written(options, name, sql);
        project.call(&["run"]).says(complaint);
        assert!(!project.path(&format!("in/{name}")).exists());
    }
}

#[test]
fn a_workbook_of_another_program_is_not_appended_to() {
    let project = written("", "t.xlsx", "select 1 as n");
    let theirs = workbook(|book| _ = book.add_worksheet().write(0, 0, "n").unwrap().write(1, 0, 5).unwrap());
    project.write("in/t.xlsx", &theirs);
    project.query("f", "files.t", "select 1 as n", "mode: append");
    project.fails(&["run"]).says("t.xlsx").says("another program");
    assert_eq!(std::fs::read(project.path("in/t.xlsx")).unwrap(), theirs);
}
