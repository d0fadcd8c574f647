//! The people who query the warehouse and its sources.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use super::{CITIES, follow_hint, loading_into};
use crate::support::{Db, Kind, Project, wait_until};

#[test]
fn waiting_to_alter_lets_new_readers_through() {
    for (kind, mode, timeout) in [
        (Kind::Postgres, "sync", "set statement_timeout = '20s'"),
        (Kind::Postgres, "replace", "set statement_timeout = '20s'"),
        (Kind::Mysql, "sync", "set lock_wait_timeout = 20"),
    ] {
        let (project, src, dst) = loading_into(kind, CITIES);
        project.copy("copy", "dst.copy", "src.c", &format!("mode: {mode}"));
        project.run_with(&[]);
        src.execute(if mode == "sync" { "alter table c add plant int" } else { "delete from c where id = 1" });
        let report = dst.connect_again();
        report.execute("begin; select * from copy");
        let mut run = project.command(&["run"]).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let warning = BufReader::new(run.stderr.take().unwrap()).lines().next().unwrap().unwrap();
        let holder =
            report.value(if kind == Kind::Postgres { "select pg_backend_pid()" } else { "select connection_id()" });
        // Without the performance schema, MySQL's list of suspects may be full of other tests' transactions.
        assert!(
            warning.contains("waiting to alter") && (kind == Kind::Mysql || warning.contains(&holder)),
            "{warning}"
        );
        dst.execute(timeout);
        for _ in 0..25 {
            assert_eq!(dst.count("copy"), 2);
            std::thread::sleep(std::time::Duration::from_millis(60));
        }
        report.execute("commit");
        assert!(run.wait().unwrap().success());
    }
}

#[test]
fn a_new_table_is_analysed() {
    for (kind, statistics) in [
        (Kind::Postgres, "pg_stats where tablename = 'copy' and attname = 'id'"),
        (
            Kind::Mysql,
            "mysql.innodb_table_stats where database_name = database() and table_name = 'copy' and n_rows > 900",
        ),
        (Kind::Sqlite, "sqlite_stat1 where tbl = 'copy'"),
    ] {
        let (project, src, dst) = loading_into(kind, "create table t (id int primary key)");
        src.insert("t", (1..=1500).map(|id| id.to_string()));
        project.copy("copy", "dst.copy", "src.t", "mode: history");
        project.run_with(&[]);
        assert_eq!(dst.count(statistics), 1, "{kind:?}");
    }
}

fn documents(ty: &str) -> (Project, Db, Db) {
    let src = Db::postgres();
    let dst = Db::sqlite();
    src.execute(&format!(
        "create table t (id int primary key, day {ty}); insert into t select n, to_char(date '2020-01-01' + n / 20, 'YYYYMMDD')
        from generate_series(1, 20000) n; create index by_day on t (day); analyze t"
    ));
    (Project::with(&[("src", &src), ("dst", &dst)]), src, dst)
}

/// Returns the server's plans for the flow's statements that filter by `day`.
fn plans(project: &Project, src: &Db) -> String {
    let plan = project.plan(&[]);
    let statements = plan["statements"].as_array().unwrap().iter().filter(|statement| statement["datastore"] == "src");
    let ranges = statements.map(|statement| statement["sql"].as_str().unwrap()).filter(|sql| sql.contains(">="));
    ranges.flat_map(|sql| src.lines(&format!("explain {sql}"))).collect()
}

#[test]
fn a_watermark_on_text_uses_the_columns_index() {
    for ty in ["varchar(8)", "char(8)"] {
        let (project, src, _dst) = documents(ty);
        project.copy("copy", "dst.copy", "src.t", "mode: upsert, delta: {watermark: day}");
        wait_until("the mark is saved", || {
            project.run() == (0, 0, 0) && project.succeeds(&["status"]).stdout.contains("at watermark")
        });
        let plans = plans(&project, &src);
        assert!(plans.contains("by_day") && !plans.contains("Seq Scan"), "{plans}");
        src.execute("insert into t values (-1, '20300101'), (-2, null), (-3, 'later')");
        assert_eq!(project.run(), (3, 0, 0));
    }
}

#[test]
fn explain_gives_the_index_that_a_range_of_text_needs() {
    for ty in ["varchar(8)", "char(8)"] {
        let (project, src, _dst) = documents(ty);
        project.query("copy", "dst.copy", "select * from src.t where day >= '20220920'", "mode: replace");
        project.succeeds(&["explain"]).says("CREATE INDEX");
        src.execute(project.plan(&[])["indexes"][0]["sql"].as_str().unwrap());
        src.execute("analyze t");
        assert!(!plans(&project, &src).contains("Seq Scan"), "{ty}");
        project.succeeds(&["explain"]).never_says("CREATE INDEX ON");
    }
}

#[test]
fn the_statement_for_a_users_column_runs() {
    let (project, src, dst) = loading_into(
        Kind::Postgres,
        "create table t (id int primary key, at text); insert into t values (1, '215800')",
    );
    dst.execute("create table t (id int primary key, at varchar(6))");
    project.copy("t", "dst.t", "src.t", "");
    project.run_with(&[]);
    src.execute("update t set at = '21:58:01'");
    project.query("t", "dst.t", "select id, cast(at as time) as at from src.t", "");
    follow_hint(&dst, &project.fails(&["run"]));
    assert_eq!(project.run(), (0, 1, 0));
}
