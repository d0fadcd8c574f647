//! PostgreSQL with publications, limits, encodings and extensions that a fresh server does not have.

use crate::support::{Db, ITEMS, Kind, Project, assert_same_rows, between, within};

#[test]
fn a_database_that_publishes_all_tables() {
    within(Kind::Postgres, |project, db, _| {
        db.execute(&format!("{ITEMS}; create publication everything for all tables"));
        for mode in ["sync", "history", "changes"] {
            project.copy(mode, &format!("dst.by_{mode}"), "src.item", &format!("mode: {mode}"));
        }
        project.run_with(&[]);
        db.execute("update item set qty = 11 where id = 1; delete from item where id = 2");
        let run = project.run_with(&[]);
        assert_eq!(
            ["dst.by_sync", "dst.by_history", "dst.by_changes"].map(|table| run.changes_in(table)),
            [(0, 1, 1); 3]
        );
    });
}

#[test]
fn cdc_gets_past_a_backlog_that_the_server_cannot_decode() {
    between(Kind::Postgres, Kind::Sqlite, |project, src, dst| {
        src.execute(&format!("{ITEMS}; alter table item add note text"));
        src.execute(&format!(
            "alter database {0} set temp_file_limit = '100kB'; alter database {0} set work_mem = '64kB'",
            src.name
        ));
        project.copy("copy", "dst.copy", "src.item", "delta: cdc");
        project.run();
        src.execute("do $$ begin for n in 1..200 loop update item set qty = qty + 1, note = repeat('x', 1500); end loop; end $$");
        project.succeeds(&["run"]).says("had room to decode");
        src.execute("delete from item where id = 1");
        assert_eq!(project.run_with(&[]).never_says("compared every row").changes(), (0, 0, 1));
        assert_same_rows(dst.all("copy"), src.all("item"));
        project.succeeds(&["reset", "dst.copy"]);
    });
}

#[test]
fn time_limits_hold_only_if_the_url_sets_them() {
    between(Kind::Postgres, Kind::Postgres, |project, src, dst| {
        src.execute(&format!("{ITEMS}; create view slow as select item.* from item, pg_sleep(2)"));
        src.execute(&format!("alter database {} set statement_timeout = 1900", src.name));
        dst.execute(&format!("alter database {} set idle_in_transaction_session_timeout = 500", dst.name));
        project.copy("copy", "dst.copy", "src.slow", "key: [id]");
        assert_eq!([project.run(), project.run()], [(3, 0, 0), (0, 0, 0)]);
        project
            .configure(&[("src", &format!("{}?options=-cstatement_timeout%3D1900", src.url)), ("dst", &dst.url)], "");
        project.fails(&["run"]).says("statement timeout");
    });
}

#[test]
fn a_query_means_the_same_in_every_encoding() {
    let texts = "create table t (k text primary key); insert into t values ('été'), ('zoo'), ('ÿes'), ('Öl 5')";
    for encoding in ["SQL_ASCII", "LATIN1", "WIN1252"] {
        let src = Db::postgres_with(&format!("ENCODING '{encoding}' LOCALE 'C'"));
        let reference = Db::postgres();
        let project = Project::with(&[("src", &src), ("reference", &reference)]);
        for db in [&src, &reference] {
            db.execute(texts);
            db.execute(if encoding == "LATIN1" { "" } else { "insert into t values ('€uro'), ('Šal')" });
        }
        for sql in [
            "select k, upper(k) as a, length(k) as b, octet_length(k) as c, ascii(k) as d, md5(k) as e from @.t",
            "select k, substr(k, 2, 2) as a, reverse(k) as b, lpad(k, 5, '*') as c, cast(k as varchar(2)) as d, row_hash(k) as e from @.t",
            "select k, k like '_t_' as a, k ~ '^.{3}$' as b, rank() over (order by k) as c, k = '日本' as d from @.t",
            "select max(k) as k, min(k) as a, string_agg(k, '' order by k) as b from @.t where k > 'a'",
        ] {
            for datastore in ["src", "reference"] {
                project.query(
                    datastore,
                    &format!("reference.from_{datastore}"),
                    &sql.replace('@', datastore),
                    "mode: replace",
                );
            }
            project.run_with(&[]);
            assert_eq!(reference.lines("table from_src"), reference.lines("table from_reference"), "{encoding}: {sql}");
            reference.execute("drop table from_src, from_reference");
        }
    }
}

#[test]
fn bytes_that_are_no_text_name_their_column() {
    let src = Db::postgres_with("ENCODING 'SQL_ASCII' LOCALE 'C'");
    src.execute(r"create table t (id int primary key, surname text); insert into t values (1, E'M\374ller')");
    for kind in [Kind::Postgres, Kind::Sqlite] {
        let dst = Db::new(kind);
        let project = Project::with(&[("src", &src), ("dst", &dst)]);
        project.copy("copy", "dst.copy", "src.t", "");
        project.fails(&["run"]).says("column surname");
    }
}

#[test]
fn spatial_and_extension_types_are_carried() {
    between(Kind::Postgres, Kind::Postgres, |project, src, dst| {
        for db in [src, dst] {
            db.execute(
                "create extension citext; create extension hstore; create extension ltree; create extension seg;
                 create table t (id citext primary key, h hstore, l ltree, s seg, p point, g polygon, v tsvector, x xml)",
            );
        }
        src.execute("insert into t values ('a', 'k=>v', 'a.b', '1..2', '(1,2)', '((0,0),(1,1),(1,0))', 'a:1', '<a/>')");
        project.copy("copy", "dst.t", "src.t", "");
        project.copy("again", "dst.again", "dst.t", "");
        project.run_with(&[]);
        src.execute("update t set id = 'A', p = '(1,2.0000001)'");
        project.run_with(&[]);
        assert_same_rows(dst.all("again"), src.all("t"));
    });
}
