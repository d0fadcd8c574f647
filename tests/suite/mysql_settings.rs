//! MariaDB and MySQL with the settings of managed services, and with old defaults.

use itertools::Itertools;
use tempfile::TempDir;

use crate::support::{Db, ITEMS, Kind, OwnMysql, Project, assert_same_rows, between};

/// Loads in several modes, from elsewhere and within the server, before and after a change.
fn assert_loads_into(dst: &Db) {
    let src = Db::sqlite();
    src.execute(ITEMS);
    let project = Project::with(&[("src", &src), ("dst", dst)]);
    project.copy("a", "dst.mirror", "src.item", "");
    project.copy("b", "dst.past", "dst.mirror", "mode: history");
    project.query("c", "dst.keyless", "select qty from dst.mirror", "mode: replace");
    project.copy("d", "src.back", "dst.keyless", "mode: replace");
    project.run_with(&[]);
    src.execute("update item set qty = 11 where id = 1; delete from item where id = 2");
    let run = project.run_with(&[]);
    assert_eq!([run.changes_in("dst.mirror"), run.changes_in("dst.past")], [(0, 1, 1); 2]);
    assert_eq!(src.lines("select * from back"), ["11", "30"]);
}

#[test]
fn a_server_that_requires_primary_keys() {
    let server = OwnMysql::start(&["--loose-innodb-force-primary-key=1", "--loose-sql-require-primary-key=1"]);
    let db = server.database();
    assert_loads_into(&db);
    assert_eq!(db.columns("keyless"), ["qty"]);
}

#[test]
fn a_server_with_old_defaults() {
    let engines = [
        "--default-storage-engine=MyISAM",
        "--default-tmp-storage-engine=MEMORY",
        "--innodb-default-row-format=compact",
    ];
    let server =
        OwnMysql::start(&[&engines[..], &["--log-bin=binlog", "--server-id=1", "--binlog-format=STATEMENT"]].concat());
    let db = server.database();
    db.execute("create table _downflow_state (target varchar(100) primary key, format bigint, state longtext)");
    assert_loads_into(&db);
    let engines = "select distinct cast(engine as char) from information_schema.tables where table_schema = database()";
    assert_eq!(db.lines(engines), ["InnoDB"]);
}

#[test]
fn a_server_with_small_packets_and_short_timeouts() {
    let server = OwnMysql::start(&["--max-allowed-packet=1M"]);
    let src = Db::postgres();
    let dst = server.database();
    let back = Db::sqlite();
    src.execute(
        "create table t as select repeat(n::text, 150) as id, repeat('x', 600) as s from generate_series(1000, 3999) n;
         alter table t add primary key (id)",
    );
    let project = Project::with(&[("src", &src), ("dst", &dst), ("back", &back)]);
    project.copy("a", "dst.t", "src.t", "");
    project.copy("b", "back.t", "dst.t", "");
    for (local_infile, letter) in [(0, 'y'), (1, 'z')] {
        dst.execute(&format!("set global local_infile = {local_infile}"));
        src.execute(&format!("update t set s = repeat('{letter}', 600) where id < '19'"));
        project.run_with(&[]);
        assert_same_rows(back.all("t"), src.all("t"));
    }
    dst.execute("set global local_infile = 0");
    src.execute("insert into t values ('long', repeat('x', 2000000))");
    project.fails(&["run"]).says("max_allowed_packet");

    src.execute("create view slow as select 1 as id from pg_sleep(3)");
    dst.execute("set global wait_timeout = 2, global sql_select_limit = 0");
    project.copy("c", "dst.slow", "src.slow", "key: [id]");
    project.succeeds(&["run", "c"]).never_says("again");
}

#[test]
fn values_and_log_events_above_the_packets_size() {
    let server =
        OwnMysql::start(&["--max-allowed-packet=1M", "--log-bin=binlog", "--server-id=1", "--binlog-format=ROW"]);
    let src = server.database();
    let dst = Db::sqlite();
    src.execute("create table file (id int primary key, body longblob, note longtext)");
    src.execute(r"insert into file values (1, repeat('x', 900000), repeat('\', 900000)), (2, 'a', 'b')");
    let project = Project::with(&[("src", &src), ("dst", &dst)]);
    project.copy("by_hash", "dst.by_hash", "src.file", "");
    project.copy("by_cdc", "dst.by_cdc", "src.file", "delta: cdc");
    project.run_with(&[]);
    src.execute("update file set body = concat(body, 'y') where id = 1");
    let run = project.run_with(&[]);
    assert_eq!([run.changes_in("dst.by_hash"), run.changes_in("dst.by_cdc")], [(0, 1, 0); 2]);

    src.execute(if src.is_mariadb() {
        "set global log_bin_compress = on"
    } else {
        "set binlog_transaction_compression = on"
    });
    src.insert("file", (10..500).map(|id| format!("{id}, 'a', 'b'")));
    assert_eq!(project.run_with(&["by_cdc"]).changes(), (490, 0, 0));
}

#[test]
fn servers_that_look_alike_are_two_places_and_two_addresses_of_one_are_one() {
    let folder = TempDir::new().unwrap();
    let home = folder.path().join("server");
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let east = OwnMysql::start_in(&home, "127.0.0.2", port, &["--skip-log-bin"]);
    let fill = |server: &OwnMysql, name: &str| {
        server.database().execute(&format!("create database shop; create table shop.sale as select '{name}' as place"));
    };
    fill(&east, "east");
    std::fs::rename(&home, folder.path().join("moved")).unwrap();
    let west = OwnMysql::start_in(&home, "127.0.0.1", port, &["--skip-log-bin"]);
    fill(&west, "west");
    let dst = Db::sqlite();
    let project = Project::empty();
    let [east_url, west_url, again] = [&east.address, &west.address, &format!("localhost:{port}")]
        .map(|address| format!("mysql://root@{address}/shop"));
    project.configure(&[("east", &east_url), ("west", &west_url), ("again", &again), ("dst", &dst.url)], "");
    project.query(
        "both",
        "dst.sale",
        "select place from east.sale union all select place from west.sale",
        "mode: replace",
    );
    project.run();
    assert_eq!(dst.lines("select * from sale"), ["east", "west"]);
    project.query("both", "again.more", "select place from west.sale", "mode: replace");
    assert_eq!(project.plan(&[])["pushdown"], "full");
}

#[test]
fn saps_widest_tables_fit() {
    for shape in ["varchar(3)", "varchar(10)", "varchar(50)", "text"] {
        between(Kind::Postgres, Kind::Mysql, |project, src, dst| {
            let columns = (0..400).map(|number| format!("c{number} {shape} default 'abc'")).join(", ");
            src.execute(&format!("create table t (id int primary key, {columns}); insert into t (id) values (1), (2)"));
            project.copy("copy", "dst.t", "src.t", "");
            project.run();
            src.execute("update t set c9 = 'x' where id = 1; alter table t add later varchar(10)");
            assert_eq!(project.run(), (0, 1, 0), "{shape}");
            assert_same_rows(dst.all("t"), src.all("t"));
        });
    }
}

#[test]
fn spatial_types_are_carried() {
    between(Kind::Mysql, Kind::Mysql, |project, src, dst| {
        for db in [src, dst] {
            db.execute("create table t (id int primary key, p point not null, g geometry, spatial index (p))");
        }
        src.execute("insert into t values (1, point(1, 2), st_geomfromtext('LINESTRING(0 0,1 1)', 4326)), (2, point(0, 0), null)");
        project.copy("copy", "dst.t", "src.t", "");
        project.copy("again", "dst.again", "dst.t", "");
        project.run_with(&[]);
        src.execute("update t set p = point(1, 3) where id = 1");
        assert_eq!(project.run_with(&[]).changes_in("dst.again"), (0, 1, 0));
        let shown = "select id, st_astext(p), st_astext(g), st_srid(g) from";
        assert_eq!(dst.lines(&format!("{shown} again")), src.lines(&format!("{shown} t")));
    });
}
