//! A remote folder does all that a local one does.

use std::process::Stdio;

use super::{Remote, on_each_server};

on_each_server!(
    every_format_is_written_extended_and_read,
    a_pattern_finds_files_at_any_depth,
    each_file_is_loaded_once_and_then_archived,
    a_file_that_is_written_again_at_once_is_read_again,
    bad_lines_are_listed_beside_their_files,
    a_failed_or_killed_write_leaves_the_old_file,
    changes_are_written_once,
    runs_on_several_machines_lose_no_appended_row,
    looking_writes_nothing,
);

const ROWS: &str = "create table t (id int primary key, note text, price numeric(9,2));
    insert into t values (1, 'é \"a\"', 1.5), (2, null, null), (3, 'c', -7.25)";

fn every_format_is_written_extended_and_read(remote: Remote) {
    let Remote { project, db, .. } = &remote;
    db.execute(&format!("{ROWS}; create table back (id int, note text, price numeric(9,2))"));
    let names = ["a b+%20.csv", "out/t.csv.gz", "t.jsonl", "t.parquet", "t.xlsx"];
    for name in names {
        remote.name_table(&format!("path: '{name}'"));
        for (condition, mode) in [("id = 1", "replace"), ("id > 1", "append")] {
            project.query("f", "files.t", &format!("select * from db.t where {condition}"), &format!("mode: {mode}"));
            project.run();
        }
        project.copy("f", "db.back", "files.t", "mode: replace");
        project.run();
        assert_eq!(db.all("back"), db.all("t"), "{name}");
    }
    assert_eq!(remote.names(), names);
    assert_eq!(remote.text(names[0]), "id,note,price\n1,\"é \"\"a\"\"\",1.50\n2,,\n3,c,-7.25\n");
}

fn a_pattern_finds_files_at_any_depth(remote: Remote) {
    let Remote { project, db, .. } = &remote;
    let names =
        ["in/year=2025/a #1?.csv", "in/year=2026/q/b.csv", "in/year=2026/.hidden.csv", "in/c.txt", "inner/d.csv"];
    names.iter().enumerate().for_each(|(id, name)| remote.write(name, format!("id\n{id}\n")));
    remote.name_table("path: 'in/**/*.csv', file_column: file");
    project.copy("f", "db.t", "files.t", "key: [id]");
    assert_eq!(project.run(), (2, 0, 0));
    assert_eq!(
        db.lines("select id, year, file from t"),
        [format!("0|2025|{}", names[0]), format!("1|2026|{}", names[1])]
    );
    remote.remove(names[0]);
    assert_eq!(project.run(), (0, 0, 1));
    remote.remove(names[1]);
    project.fails(&["run"]).says("no file matches").says("in/**/*.csv");
    assert_eq!(db.count("t"), 1);
}

fn each_file_is_loaded_once_and_then_archived(remote: Remote) {
    let Remote { project, db, .. } = &remote;
    remote.name_table("path: '**/*.csv', archive: done/, if_none: skip");
    project.copy("f", "db.t", "files.t", "mode: append");
    remote.write("x.csv", "n\n1\n");
    project.kill_at("committed", &["run"]);
    assert_eq!(remote.names(), ["x.csv"]);
    project.succeeds(&["run"]).says("moved 1 file to done/");
    remote.write("x.csv", "n\n2\n");
    remote.write("north/x.csv", "n\n3\n");
    project.succeeds(&["run"]).says("moved 2 files to done/");
    project.succeeds(&["run"]).says("files.t has no file");
    assert_eq!(db.lines("select n from t"), ["1", "2", "3"]);
    assert_eq!(remote.names(), ["done/north/x.csv", "done/x.2.csv", "done/x.csv"]);
    assert_eq!(remote.text("done/x.2.csv"), "n\n2\n");
}

fn a_file_that_is_written_again_at_once_is_read_again(remote: Remote) {
    let Remote { project, db, .. } = &remote;
    remote.name_table("path: '*.csv', file_column: file");
    project.copy("f", "db.t", "files.t", "mode: upsert, key: [id], delta: files");
    remote.write("a.csv", "id,n\n1,1\n");
    remote.write("b.csv", "id,n\n2,1\n");
    assert_eq!(project.run(), (2, 0, 0));
    assert_eq!(project.run_with(&[]).rows_read(), 0);
    remote.write("b.csv", "id,n\n2,5\n");
    assert_eq!(project.run_with(&[]).rows_read(), 1);
    assert_eq!(db.lines("select id, n from t"), ["1|1", "2|5"]);
}

fn bad_lines_are_listed_beside_their_files(remote: Remote) {
    let Remote { project, db, .. } = &remote;
    remote.write("a.csv", "id,n\n1,1\n2,x\n");
    remote.name_table("path: '*.csv', columns: {n: int}");
    project.copy("f", "db.t", "files.t", "key: [id]");
    project.fails(&["run"]).says("a.csv:3");
    remote.name_table("path: '*.csv', columns: {n: int}, bad_rows: rejected.csv");
    assert_eq!([project.run(), project.run()], [(1, 0, 0), (0, 0, 0)]);
    assert_eq!(db.lines("select * from t"), ["1|1"]);
    assert!(remote.text("rejected.csv").starts_with("file,line,reason,text\na.csv,3,"));
}

fn a_failed_or_killed_write_leaves_the_old_file(remote: Remote) {
    let Remote { project, db, .. } = &remote;
    db.execute(ROWS);
    remote.write("t.csv", "share\n0\n");
    project.query("f", "files.\"t.csv\"", "select 6 / (id - 3) as share from db.t", "mode: replace");
    project.fails(&["run"]).says("division by zero");
    project.query("f", "files.\"t.csv\"", "select 6 / id as share from db.t", "mode: replace");
    project.kill_at("saved", &["run"]);
    assert_eq!(remote.text("t.csv"), "share\n0\n");
    assert_eq!(project.run(), (3, 0, 1));
    assert_eq!((remote.names(), remote.text("t.csv")), (vec!["t.csv".into()], "share\n6\n3\n2\n".into()));
}

fn changes_are_written_once(remote: Remote) {
    let Remote { project, db, .. } = &remote;
    db.execute(ROWS);
    project.query("f", "files.\"t.csv\"", "select id, price from db.t", "mode: changes");
    let written = || {
        let text = remote.text("t.csv");
        text.lines().skip(1).map(|line| line.rsplit_once(',').unwrap().0.to_owned()).collect::<Vec<_>>()
    };
    for point in ["saved", "committed"] {
        project.kill_at(point, &["run"]);
        project.run();
        db.execute("update t set price = price + 1 where id = 1");
    }
    assert_eq!(written(), ["1,1.50,I", "2,,I", "3,-7.25,I", "1,2.50,U"]);
    remote.remove("t.csv");
    assert_eq!(project.run(), (0, 1, 0));
    assert_eq!(written(), ["1,3.50,U"]);
}

/// Runs that share no folder for temporary files share no lock, as on different machines.
fn runs_on_several_machines_lose_no_appended_row(remote: Remote) {
    let project = &remote.project;
    project.query("f", "files.\"t.csv\"", "select 7 as n", "mode: append");
    project.run();
    let start = |machine| {
        let folder = project.path(&format!("machine_{machine}"));
        std::fs::create_dir(&folder).unwrap();
        project.command(&["run"]).env("TMPDIR", folder).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
    };
    let runs: Vec<_> = (0..5).map(start).collect();
    let succeeded = runs.into_iter().filter_map(|mut run| run.wait().unwrap().success().then_some(())).count();
    assert!(succeeded > 0);
    assert_eq!(remote.text("t.csv"), format!("n\n{}", "7\n".repeat(1 + succeeded)));
}

fn looking_writes_nothing(remote: Remote) {
    let project = &remote.project;
    remote.write("a.csv", "id\n1\n");
    project.copy("f", "files.\"out/b.parquet\"", "files.\"a.csv\"", "mode: replace");
    for command in [&["check"][..], &["explain"], &["preview", "f"], &["run", "--dry-run"], &["status"]] {
        project.succeeds(command);
    }
    assert_eq!(remote.names(), ["a.csv"]);
}
