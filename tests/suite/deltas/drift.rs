//! Sources whose columns change.

use super::loaded;
use crate::support::{Db, Kind, Project, between, on_each_kind};

fn a_new_column_reaches_old_rows_under_every_delta(kind: Kind) {
    let watermarked = ["sync", "upsert", "append"].map(|mode| format!("mode: {mode}, delta: {{watermark: version}}"));
    for options in
        watermarked.iter().map(String::as_str).chain(["delta: cdc", "delta: {log_table: src.item, sequence: version}"])
    {
        between(Kind::Postgres, kind, |project, src, dst| {
            loaded(project, src, options);
            src.execute("ALTER TABLE item ADD COLUMN plant int DEFAULT 7");
            assert_eq!((project.run(), dst.count("copy WHERE plant = 7")), ((0, 3, 0), 3), "{options}");
        });
    }
}

fn columns_that_downflow_created_widen(kind: Kind) {
    for mode in ["sync", "changes"] {
        between(Kind::Postgres, kind, |project, src, dst| {
            src.execute("CREATE TABLE item (id int PRIMARY KEY, name varchar(2), price numeric(4,2)); INSERT INTO item VALUES (1, 'ab', 10.25)");
            project.copy("copy", "dst.copy", "src.item", &format!("mode: {mode}"));
            project.run();
            src.execute(
                "ALTER TABLE item ALTER id TYPE bigint, ALTER name TYPE varchar(9), ALTER price TYPE numeric(6,4)",
            );
            src.execute("INSERT INTO item VALUES (5000000000, 'longer', 1.2345)");
            assert_eq!(
                project
                    .run_with(&[])
                    .says(if kind == Kind::Duckdb { "widened column id" } else { "widened column name" })
                    .changes(),
                (1, 0, 0)
            );
            assert_eq!(dst.value("SELECT id, name, price FROM copy WHERE id > 1"), "5000000000|longer|1.2345");
            assert_eq!(project.run_with(&[]).never_says("widened").changes(), (0, 0, 0));
        });
    }
}

on_each_kind!(a_new_column_reaches_old_rows_under_every_delta, columns_that_downflow_created_widen);

#[test]
fn a_users_column_is_never_retyped_but_the_alter_is_given() {
    for kind in [Kind::Postgres, Kind::Mysql] {
        let src = Db::postgres();
        let dst = Db::new(kind);
        let project = Project::with(&[("src", &src), ("dst", &dst)]);
        dst.execute("CREATE TABLE copy (id int PRIMARY KEY, name varchar(1), version int)");
        loaded(&project, &src, "");
        src.execute("UPDATE item SET name = 'longer' WHERE id = 1");
        let said = project.fails(&["run"]).stderr;
        dst.execute(said[said.find("ALTER TABLE").expect(&said)..].trim());
        assert_eq!(project.run(), (0, 1, 0));
    }
}
