//! Lines that cannot be read are set aside, and change nothing in how the others are read.

use super::patterns::folder;
use crate::support::{Db, Project};

fn project(db: &Db, options: &str) -> Project {
    let project = folder(db, &format!("bad_rows: rejected.csv, {options}"));
    project.copy("f", "db.t", "files.t", "key: [id]");
    project
}

/// Lists the file and line of each entry.
fn listed(project: &Project) -> Vec<String> {
    let list = project.read("in/rejected.csv");
    list.lines().skip(1).map(|line| line.split(',').take(2).collect::<Vec<_>>().join(":")).collect()
}

#[test]
fn each_kind_of_bad_line_is_listed_as_it_was_written() {
    let db = Db::sqlite();
    let project = project(&db, "path: '*.csv', columns: {id: int, day: date, note: varchar(3)}");
    let lines: [&[u8]; 9] = [
        b"id,day,note",
        b"1,31.03.2026,a",
        b"2,soon,b",
        b"3,01.04.2026,\"open",
        b"4,02.04.2026,\"d\"",
        b"5,03.04.2026",
        b"6,04.04.2026,long",
        b"7,05.04.2026,\xf6",
        b"=1+1,06.04.2026,h",
    ];
    project.write("in/a.csv", lines.join(&b"\r\n"[..]));
    project.succeeds(&["preview", "f"]);
    assert!(!project.path("in/rejected.csv").exists());
    project.succeeds(&["run"]).says("6 lines").says("rejected.csv");
    assert_eq!(db.lines("select * from t"), ["1|2026-03-31|a", "4|2026-04-02|d"]);
    assert_eq!(listed(&project), [3, 4, 6, 7, 8, 9].map(|line| format!("a.csv:{line}")));
    let list = project.read("in/rejected.csv");
    for part in ["file,line,reason,text\n", "column day", "\"3,01.04.2026,\"\"open\"\n", "\"'=1+1,06.04.2026,h\"\n"] {
        assert!(list.contains(part), "{part} in {list}");
    }
}

#[test]
fn the_list_follows_the_files_that_were_read_and_keeps_the_others() {
    let db = Db::sqlite();
    let project = project(&db, "path: '*.csv', max_bad_rows: 2, columns: {n: int}");
    project.write("in/a.csv", "id,n\n1,1\n2,x\n");
    project.write("in/b.csv", "id,n\n3,y\n4,4\n");
    (0..2).for_each(|_| _ = project.run());
    assert_eq!(listed(&project), ["a.csv:3", "b.csv:2"]);
    project.write("in/c.csv", "id,n\n5,5\n6,z\n");
    project.fails(&["run"]).says("max_bad_rows").says("c.csv:3");
    assert_eq!(db.count("t"), 2);
    project.remove("in/a.csv");
    project.write("in/b.csv", "id,n\n3,3\n4,4\n");
    project.run();
    assert_eq!(listed(&project), ["a.csv:3", "c.csv:3"]);
    project.write("in/rejected.csv", "my,own\n");
    project.fails(&["run"]).says("not a list of bad rows");
}

#[test]
fn a_stray_decimal_mark_does_not_decide_for_the_others() {
    let db = Db::sqlite();
    let project = project(&db, "path: a.csv, columns: {n: numeric}");
    project.write("in/a.csv", "id;n\n1;3,5\n2;0.5\n3;4,5\n");
    project.run();
    assert_eq!(db.lines("select * from t"), ["1|3.5", "3|4.5"]);
    project.write("in/a.csv", "id;n\n1;3,5\n2;0.5\n3;1.250\n");
    project.fails(&["run"]).says("`decimal`");
}

#[test]
fn json_and_fixed_widths_have_bad_lines_too() {
    for (options, text) in [
        ("path: a.txt, format: jsonl", "{\"id\": 1}\n{\"id\": 2\n{\"id\": 3}\n"),
        ("path: a.txt, format: json", "[{\"id\": 1},\n2,\n{\"id\": 3}]"),
        ("path: a.txt, widths: {id: 2}", " 1\n 22\n 3\n"),
    ] {
        let db = Db::sqlite();
        let project = project(&db, options);
        project.write("in/a.txt", text);
        project.run();
        assert_eq!(
            (db.lines("select * from t"), listed(&project)),
            (vec!["1".into(), "3".into()], vec!["a.txt:2".into()])
        );
    }
}

#[test]
fn options_that_cannot_work_are_mistakes() {
    for (options, complaint) in [
        ("path: a.csv, max_bad_rows: 3", "needs `bad_rows`"),
        ("path: a.csv, bad_rows: ../x.csv", "within the datastore's folder"),
        ("path: a.csv, bad_rows: a.csv", "a file of its own"),
        ("path: a.parquet, bad_rows: x.csv", "Parquet"),
        ("path: a.csv, archive: /tmp", "within the datastore's folder"),
        ("path: a.csv, resent: replace", "needs a `file_column`"),
        ("path: a.csv, subtotals: skip", "only a workbook"),
    ] {
        folder(&Db::sqlite(), options).refuses(&["check"]).says("downflow.yaml:3").says(complaint);
    }
}
