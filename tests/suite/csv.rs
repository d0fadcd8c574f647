//! CSV as people save it: read as they meant it, or refused with the line and the option that decides.

use crate::support::{Db, Outcome, Project};

/// Loads `content` into the table `sheet`. `options` are those of its entry under `tables:`.
fn load(db: &Db, content: &[u8], options: &str) -> Outcome {
    let project = Project::empty();
    let files = format!("{{url: 'file:.', tables: {{sheet: {{path: in.csv, {options}}}}}}}");
    project.configure(&[("files", &files), ("db", &db.url)], "");
    project.write("in.csv", content);
    project.copy("load", "db.sheet", "files.sheet", "mode: replace, allow_empty: true");
    project.call(&["run"])
}

/// `expected` is the header, then the rows.
#[track_caller]
fn assert_read(content: impl AsRef<[u8]>, options: &str, expected: &[&str]) {
    let db = Db::sqlite();
    load(&db, content.as_ref(), options).exited(0);
    assert_eq!([vec![db.columns("sheet").join("|")], db.lines("select * from sheet")].concat(), expected);
}

#[track_caller]
fn refusal(content: impl AsRef<[u8]>) -> Outcome {
    let db = Db::sqlite();
    let outcome = load(&db, content.as_ref(), "").exited(1);
    assert!(db.user_tables().is_empty());
    outcome
}

#[test]
fn separators_and_line_ends_are_found() {
    for (separator, end) in itertools::iproduct!([",", ";", "\t", "|"], ["\n", "\r\n", "\r"]) {
        let content = ["id,town", "1,Gent", "2,Le Mans"].join(end).replace(',', separator);
        assert_read(content, "", &["id|town", "1|Gent", "2|Le Mans"]);
    }
    assert_read("sep=;\r\nlast, first;n\r\nLee, Ann;1\r\n", "", &["last, first|n", "Lee, Ann|1"]);
    assert_read("a:b\n1:x,y\n", "delimiter: ':'", &["a|b", "1|x,y"]);
    assert_read("town\nGent\nLe Mans\n", "", &["town", "Gent", "Le Mans"]);
}

#[test]
fn quotes_hold_anything_and_tell_empty_text_from_null() {
    let content = "id,note\n1,\"say \"\"hi\"\",\r\nbye\"\n2,\"\"\n3,\n4,5\" nail\n";
    assert_read(content, "", &["id|note", "1|say \"hi\",\r\nbye", "2|", "3|NULL", "4|5\" nail"]);
}

#[test]
fn encodings_are_marked_or_named() {
    let expected = ["id|town", "1|Köln"];
    assert_read("\u{feff}id,town\n1,Köln\n", "", &expected);
    assert_read(
        "\u{feff}id\ttown\r\n1\tKöln".encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(),
        "",
        &expected,
    );
    assert_read(b"id,town\n1,K\xf6ln\n", "encoding: windows-1252", &expected);
    refusal(b"id,town\n1,K\xf6ln\n").says("in.csv:2").says("encoding");
}

#[test]
fn titles_and_empty_rows_are_passed_over() {
    let expected = ["id|town|n", "1|Gent|5", "2|Oslo|6"];
    assert_read("Branches of 2026\n\nid,town,n\n1,Gent,5\n\n2,Oslo,6\n\n\n", "", &expected);
    assert_read("Branches;;\n;;\nid;town;n\n1;Gent;5\n;;\n2;Oslo;6\n;;\n", "", &expected);
    assert_read("id, town ,n,,\n1,Gent,5,,\n2,Oslo,6,,\n", "", &expected);
    assert_read("made,by,hand\nid,town,n\n1,Gent,5\n2,Oslo,6\n", "skip_rows: 1", &expected);
    assert_read("id,town\n", "", &["id|town"]);
}

#[test]
fn a_file_needs_a_header() {
    refusal("").says("in.csv").says("empty");
    refusal("1,2\n3,4\n").says("in.csv:1").says("skip_rows");
    refusal("id,id\n1,2\n").says("two columns").says("id");
}

#[test]
fn numbers_may_have_decimal_commas_and_thousands() {
    assert_read("id;price\n1;1.234,50\n2;-0,5\n3;7\n", "", &["id|price", "1|1234.5", "2|-0.5", "3|7"]);
    assert_read("id,price\n1,\"1,234.50\"\n2,\"2,000\"\n", "", &["id|price", "1|1234.5", "2|2000"]);
    refusal("id;price\n1;1,234\n").says("price").says("decimal");
    assert_read("id;price\n1;1,234\n", "decimal: ','", &["id|price", "1|1.234"]);
    assert_read("id;price\n1;1,234\n", "decimal: '.'", &["id|price", "1|1234"]);
}

#[test]
fn dates_are_read_in_their_usual_spellings() {
    for spelled in
        ["2026-03-14", "2026/03/14", "14.03.2026", "14/3/2026", "03/14/2026", "14-Mar-2026", "March 14, 2026"]
    {
        assert_read(format!("id;day\n1;{spelled}\n"), "", &["id|day", "1|2026-03-14"]);
    }
    assert_read("id,day\n1,01/02/2026\n2,13/02/2026\n", "", &["id|day", "1|2026-02-01", "2|2026-02-13"]);
    assert_read("id,at\n1,3/14/2026 1:05 PM\n", "", &["id|at", "1|2026-03-14 13:05:00"]);
    assert_read("id,at\n1,2026-03-14T01:00:00+02:00\n", "", &["id|at", "1|2026-03-13 23:00:00"]);
}

#[test]
fn a_date_that_could_be_two_days_needs_its_format() {
    for (spelled, format) in [("01/02/2026", "%d/%m/%Y"), ("02/01/26", "%m/%d/%y")] {
        let content = format!("id,due\n1,{spelled}\n");
        refusal(&content).says("due").says(spelled).says("date_format");
        assert_read(&content, &format!("date_format: '{format}'"), &["id|due", "1|2026-02-01"]);
    }
}

#[test]
fn ragged_rows_and_open_quotes_are_refused_at_their_line() {
    refusal("id,town,n\n1,\"two\nlines\",5\n2,Oslo\n3,Rome,7\n").says("in.csv:4");
    refusal("id,town\n1,Gent\n2,Paris, Texas\n3,Rome\n").says("in.csv:3");
    refusal("id,town\n1,Gent\n2,\"Oslo\n3,Rome\n").says("in.csv:3").says("quote");
    refusal("id,town\n1,\"Gent\n2,\"Oslo\"\n").says("in.csv:2").says("quote");
}

#[test]
fn types_come_from_all_the_rows() {
    let db = Db::postgres();
    let mut content = String::from("n,late,zip,phone,huge,price,ok,day,named\n");
    content += &"1,1,10115,4930,1,1.5,true,2026-01-31,1\n".repeat(20_000);
    content += "2,n/a,01067,+4930,99999999999999999999,0.125,FALSE,,2\n";
    load(&db, content.as_bytes(), "columns: {named: text}").exited(0);
    assert_eq!(db.value("select * from sheet where n = 2"), "2|n/a|01067|+4930|99999999999999999999|0.125|0|NULL|2");
    let types = "select string_agg(udt_name, ' ' order by ordinal_position) from information_schema.columns
        where table_name = 'sheet'";
    assert_eq!(db.value(types), "int8 text text text numeric numeric bool date text");
}

#[test]
fn an_existing_column_decides_how_a_field_is_read() {
    let db = Db::postgres();
    db.execute("create table sheet (code int, version text, day text)");
    load(&db, b"code,version,day\n007,1.10,01/02/2026\n8,1.2,\n", "").exited(0);
    assert_eq!(db.lines("select * from sheet"), ["7|1.10|01/02/2026", "8|1.2|NULL"]);
    load(&db, b"code,version,day\n1,,\nseven,,\n", "").exited(1).says("in.csv:3").says("code");
    assert_eq!(db.count("sheet"), 2);
}

#[test]
fn units_and_totals_are_never_taken_for_rows_unasked() {
    let rows = "1,5,a\n2,6,b\n";
    let expected = ["id|n|t", "1|5|a", "2|6|b"];
    refusal(format!("id,n,t\n{rows}Total:,11,\n\n")).says("in.csv:4").says("skip_footer");
    assert_read(format!("id,n,t\n{rows}Total,11,\n\nPrinted today\n"), "skip_footer: 2", &expected);
    assert_read("t,n\na,1\ntotal,2\n", "skip_footer: 0", &["t|n", "a|1", "total|2"]);
    assert_read("t,n\ntotal,2\nz,1\n", "", &["t|n", "total|2", "z|1"]);
    refusal(format!("id,n,t\n,kg,\n{rows}")).says("in.csv:2").says("to 2 with `header: false`");
    let headless = "skip_rows: 2, header: false, columns: {id: int, n: int, t: text}";
    assert_read(format!("id,n,t\n,kg,\n{rows}"), headless, &expected);
    refusal(format!("Keys,,Values\nid,n,t\n{rows}")).says("to 1 if it is the header");
}

#[test]
fn blanks_after_delimiters_go_if_the_header_has_them() {
    assert_read("id, a, b\n1, x y, \n2,  z,\" q\"\n", "", &["id|a|b", "1|x y|NULL", "2| z| q"]);
    assert_read("id,a\n1, x\n", "", &["id|a", "1| x"]);
    refusal("id, a\n1, \"x\"\n").says("in.csv:2").says("blank");
}

/// Only the first 10,000 rows are surveyed where every type is given, and that must not change what is read.
#[test]
fn given_types_are_read_as_if_every_row_had_been_surveyed() {
    let types = "columns: {id: int, amount: numeric, day: date}";
    let file = |first: &str, last: &str| format!("id;amount;day\n{}{last}\n", format!("1;{first}\n").repeat(10_001));
    for (first, last, expected) in [
        ("7;", "2;1.250;01/02/2026\n3;1.234,5;13/02/2026", ["1|7|NULL", "2|1250|2026-02-01", "3|1234.5|2026-02-13"]),
        ("1.250;01/02/2026", "2;0.5;02/13/2026\n3;;", ["1|1.25|2026-01-02", "2|0.5|2026-02-13", "3|NULL|NULL"]),
        ("3,5;31.03.2026", "2;1.250;\n3;5-;1.4.2026", ["1|3.5|2026-03-31", "2|1250|NULL", "3|-5|2026-04-01"]),
    ] {
        let db = Db::sqlite();
        load(&db, file(first, last).as_bytes(), types).exited(0);
        assert_eq!(db.lines("select distinct * from sheet order by id"), expected);
    }
    for (first, last, complaint) in [
        ("7;", "2;1.250;", "decimal"),
        ("0.5;", "2;1,250;", "decimal"),
        ("3,5;", "2;0.5;", "in.csv:10003"),
        ("7;", "2;7;01/02/2026", "date_format"),
        ("7;2026-01-31", "2;7;31.01.2026", "in.csv:10003"),
        ("7;", "2;7", "in.csv:10003"),
        ("7;", "Total;70007;", "in.csv:10003"),
    ] {
        let db = Db::sqlite();
        load(&db, file(first, last).as_bytes(), types).exited(1).says(complaint);
        assert!(db.user_tables().is_empty() || db.count("sheet") == 0);
    }
}

#[test]
fn the_rows_of_a_large_file_that_is_replaced_are_counted_exactly() {
    let project = Project::empty();
    project.configure(&[("files", "{url: 'file:.', tables: {out: {path: out.csv, columns: {n: int}}}}")], "");
    project.query("load", "files.out", "select n from generate_series(1, 30000) as s(n)", "mode: replace");
    project.run();
    assert_eq!(project.run(), (30_000, 0, 30_000));
}
