//! Delta tables that other programs have written.

use serde_json::{Value, json};

use super::Lake;

/// Writes the log of a table whose one file is `data.parquet`.
fn write_log(lake: &Lake, fields: Value, features: &[&str], configuration: Value, deletion_vector: Value) {
    let schema = json!({"type": "struct", "fields": fields}).to_string();
    let size = std::fs::metadata(lake.project.path("lake/t/data.parquet")).unwrap().len();
    let statistics = if deletion_vector.is_null() { Value::Null } else { json!(r#"{"numRecords": 30}"#) };
    let actions = [
        json!({"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": features, "writerFeatures": features}}),
        json!({"metaData": {"id": "0", "format": {"provider": "parquet", "options": {}}, "schemaString": schema,
            "partitionColumns": [], "configuration": configuration}}),
        json!({"add": {"path": "data.parquet", "partitionValues": {}, "size": size, "modificationTime": 0,
            "dataChange": true, "stats": statistics, "deletionVector": deletion_vector}}),
    ];
    lake.project.write("lake/t/_delta_log/00000000000000000000.json", actions.map(|line| line.to_string()).join("\n"));
}

fn write_file(lake: &Lake, columns: &str) {
    std::fs::create_dir_all(lake.project.path("lake/t")).unwrap();
    let settings = "use_deprecated_int96_timestamps=True, store_schema=False";
    lake.python("t", &format!("pa.parquet.write_table(pa.table({columns}), place + '/data.parquet', {settings})"));
}

fn field(name: &str, ty: Value, metadata: Value) -> Value {
    json!({"name": name, "type": ty, "nullable": true, "metadata": metadata})
}

#[test]
fn only_the_files_that_can_match_are_read() {
    let lake = Lake::local();
    for part in 0..4 {
        let ids = format!("range({}, {})", part * 100, part * 100 + 100);
        let at = format!("[datetime.datetime(2026, 1, {}, 0, 0, 0, 1500)] * 100", part + 1);
        let columns =
            format!("{{'id': {ids}, 'at': {at}, 'plant': ['p{part}'] * 100, 'price': [Decimal('1.50')] * 100}}");
        lake.python("Sales", &format!("write({columns}, partition_by=['plant'])"));
    }
    for (condition, rows, read) in [
        ("plant = 'p2'", 100, 100),
        ("id between 90 and 109", 20, 200),
        ("at >= timestamp '2026-01-04 00:00:00.0015'", 100, 100),
    ] {
        let sql = format!("select id, price * 2 as twice from lake.sales where {condition}");
        lake.project.query("copy", "db.copy", &sql, "mode: replace, max_deletes: 100%");
        let run = lake.project.run_with(&[]);
        assert_eq!((run.changes().0, run.rows_read()), (rows, read), "{condition}");
        assert_eq!(lake.lines_in_db("copy", "distinct twice"), ["3"]);
    }
    lake.project.copy("copy", "db.copy", "lake.sale", "mode: replace");
    lake.project.refuses(&["run"]).says("Sales");
}

/// Encodes a set of small numbers as the protocol's inline deletion vector: a 64-bit roaring bitmap in Z85.
fn inline_vector(rows: &[u16]) -> Value {
    const DIGITS: &[u8] = b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#";
    let words = [1_681_511_377, 1, 0, 0, 12_346, 1, (rows.len() as u32 - 1) << 16, 16];
    let bytes: Vec<u8> =
        words.iter().flat_map(|word| word.to_le_bytes()).chain(rows.iter().flat_map(|row| row.to_le_bytes())).collect();
    let digits = |word: &[u8]| {
        let number = u32::from_be_bytes(word.try_into().unwrap());
        [4, 3, 2, 1, 0].map(|place| DIGITS[(number / 85u32.pow(place) % 85) as usize] as char)
    };
    let text: String = bytes.chunks(4).flat_map(digits).collect();
    json!({"storageType": "i", "pathOrInlineDv": text, "sizeInBytes": bytes.len(), "cardinality": rows.len()})
}

#[test]
fn a_deletion_vector_hides_its_rows_and_a_rewrite_leaves_none() {
    let lake = Lake::local();
    write_file(&lake, "{'id': range(30)}");
    let fields = json!([field("id", json!("long"), json!({}))]);
    write_log(&lake, fields, &["deletionVectors"], json!({}), inline_vector(&[0, 3, 4, 29]));
    lake.project.copy("copy", "db.copy", "lake.t", "key: [id]");
    assert_eq!(lake.project.run(), (26, 0, 0));
    assert_eq!(lake.lines_in_db("copy", "min(id), max(id), sum(id)"), ["1|28|399"]);
    lake.db.execute("delete from copy where id = 5; insert into copy values (3)");
    lake.project.copy("copy", "lake.t", "db.copy", "");
    assert_eq!(lake.project.run(), (1, 0, 1));
    assert_eq!(lake.lines("t", "id"), lake.lines_in_db("copy", "id"));
    let commit = lake.project.read("lake/t/_delta_log/00000000000000000001.json");
    assert!(commit.lines().filter(|line| line.starts_with(r#"{"add""#)).all(|line| !line.contains("pathOrInlineDv")));
}

#[test]
fn mapped_columns_and_sparks_timestamps_are_read_as_the_table_has_them() {
    let lake = Lake::local();
    write_file(
        &lake,
        "{'b': [1], 'a': [2], 'dropped': [3], 'c': pa.array([datetime.datetime(9999, 12, 31)], pa.timestamp('us')),
          'd': [[{'e': 'x', 'gone': 1}]]}",
    );
    let mapped = |name: &str, ty: Value, physical: &str, id: u32| {
        field(name, ty, json!({"delta.columnMapping.physicalName": physical, "delta.columnMapping.id": id}))
    };
    let member = json!({"type": "struct", "fields": [mapped("city", json!("string"), "e", 6)]});
    let fields = json!([
        mapped("a", json!("long"), "b", 1),
        mapped("b", json!("long"), "a", 2),
        mapped("dropped", json!("long"), "added again", 3),
        mapped("until", json!("timestamp"), "c", 4),
        mapped("places", json!({"type": "array", "elementType": member, "containsNull": true}), "d", 5),
    ]);
    write_log(&lake, fields, &["columnMapping"], json!({"delta.columnMapping.mode": "name"}), Value::Null);
    lake.project.copy("copy", "db.copy", "lake.t", "mode: replace");
    lake.project.run();
    let columns = "a, b, dropped, until at time zone 'UTC', places";
    assert_eq!(lake.lines_in_db("copy", columns), [r#"1|2|NULL|9999-12-31 00:00:00|[{"city":"x"}]"#]);
}
