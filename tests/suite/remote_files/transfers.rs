//! Large files, many files, and networks that fail.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;

use super::relay::Relay;
use super::servers::S3;
use super::{Remote, on_each_server};

on_each_server!(a_file_of_several_parts_arrives_whole);

const MEGABYTE: usize = 1 << 20;

fn long_text(id: i64) -> String {
    format!("x{id:09}").repeat(400)
}

/// Gives about 10 MB, which is more than one request sends or fetches.
fn large_csv() -> String {
    (0..2500).fold("id,note\n".into(), |text, id| text + &format!("{id},{}\n", long_text(id)))
}

fn a_file_of_several_parts_arrives_whole(remote: Remote) {
    let content = large_csv();
    remote.write("in.csv", &content);
    remote.project.copy("f", "files.\"out.csv\"", "files.\"in.csv\"", "mode: append");
    assert_eq!([remote.project.run(), remote.project.run()], [(2500, 0, 0); 2]);
    assert!(remote.text("out.csv") == content.clone() + content.strip_prefix("id,note\n").unwrap());
}

#[test]
fn only_the_needed_columns_and_row_groups_of_parquet_are_fetched() {
    let remote = Remote::s3();
    let ids: ArrayRef = Arc::new(Int64Array::from_iter_values(0..2500));
    let notes: ArrayRef = Arc::new(StringArray::from_iter_values((0..2500).map(long_text)));
    let batch = RecordBatch::try_from_iter([("id", ids), ("note", notes)]).unwrap();
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(250)).build();
    let mut writer = ArrowWriter::try_new(vec![], batch.schema(), Some(properties)).unwrap();
    writer.write(&batch).unwrap();
    remote.write("t.parquet", writer.into_inner().unwrap());
    for (sql, expected, most_bytes) in [
        ("select sum(id) as n from files.\"t.parquet\"", "3123750", MEGABYTE / 2),
        ("select length(note) as n from files.\"t.parquet\" where id = 700", "4000", 2 * MEGABYTE),
    ] {
        let relay = Relay::to(S3::port(), usize::MAX);
        remote.project.set_env("AWS_ENDPOINT_URL", &relay.endpoint);
        remote.project.query("f", "files.\"n.csv\"", sql, "mode: replace");
        remote.project.run();
        assert_eq!(remote.text("n.csv"), format!("n\n{expected}\n"));
        assert!(relay.received() < most_bytes, "{sql}: {} bytes", relay.received());
    }
}

#[test]
fn a_listing_goes_on_past_its_first_page() {
    let remote = Remote::s3();
    (0..1001).for_each(|id| remote.write(&format!("part {id}+.csv"), format!("id\n{id}\n")));
    remote.project.copy("f", "db.t", "files.\"*.csv\"", "key: [id]");
    assert_eq!(remote.project.run(), (1001, 0, 0));
}

#[test]
fn a_network_that_fails_halfway_changes_nothing() {
    let remote = Remote::s3();
    let project = &remote.project;
    remote.write("in.csv", large_csv());
    remote.write("out.csv", "id,note\n1,old\n");
    remote.db.execute("create table t (id int primary key, note text); insert into t values (-1, 'old')");
    remote.db.execute("create table large (id int, note text)");
    remote.db.insert("large", (0..2500).map(|id| format!("{id}, '{}'", long_text(id))));
    for (table, from) in [("db.t", "files.\"in.csv\""), ("files.\"out.csv\"", "db.large")] {
        project.set_env("AWS_ENDPOINT_URL", &Relay::to(S3::port(), 5 * MEGABYTE).endpoint);
        project.copy("f", table, from, "mode: replace");
        project.fails(&["run"]).says("cannot reach");
    }
    assert_eq!(remote.db.lines("select * from t"), ["-1|old"]);
    assert_eq!(remote.text("out.csv"), "id,note\n1,old\n");
}
