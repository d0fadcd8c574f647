//! A JSON document gives the objects of one array as rows.

use serde_json::json;

use crate::formats::{preview, read};

#[test]
fn rows_are_found_in_an_array_or_at_a_path() {
    let rows = r#"[ {"id": 1, "note": "a \" ] }"},
        {"id": 2} ]"#;
    let expected = json!([[1, "a \" ] }"], [2, null]]);
    assert_eq!(read("a.json", rows, "")["rows"], expected);
    let wrapped = format!(
        r#"{{"items": [7], "n": -1.5, "data": {{"x": {{"items": "["}}, "items": {rows}, "more": null}}, "ok": true}}"#
    );
    assert_eq!(read("a.json", wrapped, "records: data.items")["rows"], expected);
    let pages = r#"{"a.b": [{"id": 1}]} {"a.b": []} {"a.b": null} {"a.b": [{"id": 2}]}"#;
    assert_eq!(read("a.jsonl", pages, "records: [a.b]")["rows"], json!([[1], [2]]));
    assert_eq!(read("a.json", "{\"id\": 1}\n{\"id\": 2}\n", "")["rows"], json!([[1], [2]]));
}

#[test]
fn a_document_that_is_cut_short_anywhere_is_refused() {
    let whole = r#"{"rows": [{"id": 1}, {"id": 22}], "n": 2}"#;
    for length in (1..whole.len()).step_by(3).chain([whole.len() - 1]) {
        preview("a.json", &whole[..length], "records: rows").exited(1).says("a.json:1");
    }
}

#[test]
fn faults_are_named_with_their_line() {
    for (text, options, complaint) in [
        ("[{\"a\": 1},\n 7]", "", "a.json:2"),
        ("[{\"a\": 1},\n {\"a\": 2},]", "", "a.json:2"),
        ("[{\"a\": 1}\n {\"a\": 2}]", "", "a.json:2"),
        ("[{\"a\": 1}]\n x", "", "a.json:2"),
        ("{\n\"items\": [{\"a\": 1}]\n}", "", "`records`"),
        ("{\"items\": [{\"a\": 1}]}", "records: itemz", "items"),
        ("{\"items\": {\"a\": 1}}", "records: items", "not an array"),
        ("{\"items\": [{\"a\": 1}], \"items\": []}", "records: items", "twice"),
    ] {
        preview("a.json", text, options).exited(1).says(complaint);
    }
    preview("a.csv", "a\n1\n", "flatten: true").exited(2).says("only JSON takes `flatten`");
}

#[test]
fn nested_objects_become_columns() {
    let text = r#"[{"id": 1, "at": null}, {"id": 2, "at": {"city": "Ulm", "geo": {"lat": 48.4}}, "tags": [{"a": 1}]}]"#;
    let found = read("a.json", text, "flatten: true");
    assert_eq!(found["rows"], json!([[1, null, null, null], [2, "Ulm", "48.4", "[{\"a\": 1}]"]]));
    assert!(found["columns"].to_string().contains("at_geo_lat"));
    preview("a.json", r#"[{"a_b": 1, "a": {"b": 2}}]"#, "flatten: true").exited(1).says("`a_b` twice");
    let deep = format!("[{}1{}]", "{\"a\":".repeat(40), "}".repeat(40));
    preview("a.json", deep, "flatten: true").exited(1).says("32 deep");
}
