//! Trino as a source.

use std::io::{Read, Write};
use std::net::TcpListener;

use crate::support::{Db, Kind, Project, assert_same_rows, servers, unique_name};
use crate::{project, reachable, run};

/// `lake` is a schema of PostgreSQL, as Trino shows it.
fn lake(src: &Db, dst: &Db) -> Project {
    let project = Project::empty();
    let lake = format!("trino://test@{}/pg/{}", servers::trino(), src.name);
    project.configure(&[("lake", &lake), ("dst", &dst.url)], "");
    project
}

#[test]
fn the_hash_delta_reads_only_changed_rows() {
    let src = reachable(Kind::Postgres);
    let dst = Db::postgres();
    src.execute(
        "create table parts as select n as id, 'p' || n % 2 as plant, n * 1.5 as price, cast(null as text) as note
         from generate_series(1, 20000) n; alter table parts alter price type numeric(9,2)",
    );
    let project = lake(&src, &dst);
    project.copy("parts", "dst.parts", "lake.parts", "key: [plant, id]");
    assert_eq!(project.run(), (20000, 0, 0));
    // More keys than one statement lists.
    src.execute("update parts set note = '' where id <= 5100; delete from parts where id = 9000");
    let second = project.run_with(&[]);
    assert_eq!((second.changes(), second.rows_read()), ((0, 5100, 1), 5100));
    assert_same_rows(dst.all("parts"), src.all("parts"));
}

#[test]
fn a_column_that_the_connector_would_hide_comes_as_text() {
    let src = reachable(Kind::Postgres);
    let dst = Db::postgres();
    src.execute(
        "create table odd (id int, amount numeric, address inet); insert into odd values (1, 1.500, '10.0.0.1')",
    );
    let project = lake(&src, &dst);
    project.copy("odd", "dst.odd", "lake.odd", "mode: replace");
    project.run();
    assert_eq!(dst.value("select * from odd"), "1|1.500|10.0.0.1");
}

#[test]
fn trinos_own_types_arrive_through_downflow_and_through_the_cluster() {
    let dst = reachable(Kind::Postgres);
    let table = unique_name("typed");
    let project = project(&[("dst", &dst)]);
    let create = format!(
        "create table if not exists {table} as select tinyint '1' as id, true as flag, real '0.1' as tiny, nan() as odd, cast('a' as char(3)) as code,
           decimal '-0.010' as amount, x'00ff' as data, date '1582-10-10' as day, time '01:02:03.4' as clock,
           timestamp '1969-12-31 23:59:59.999999' as seen, timestamp '2026-03-08 02:30:00.5 +05:45' as zoned,
           timestamp '2026-01-01 00:00:00.123456789' as fine, array[1, null] as list, bigint '9007199254740993' as big"
    );
    let hook = serde_json::json!([{"datastore": "cluster", "sql": create}]);
    project.flow(
        "typed",
        &format!("before: {hook}\ntargets: [{{table: dst.typed, from: cluster.{table}, mode: append}}]"),
    );
    assert_eq!(project.run_with(&[]).rows_read(), 1);
    run(&project);
    let expected = r#"(1,t,0.1,NaN,"a  ",-0.010,"\\x00ff",1582-10-10,01:02:03.4,"1969-12-31 23:59:59.999999","2026-03-07 20:45:00.5+00","2026-01-01 00:00:00.123456789","[1,null]",9007199254740993)"#;
    assert_eq!(dst.lines("select cast(t as text) from typed t"), [expected; 2]);
}

#[test]
fn steps_are_pushed_down_and_native_ones_run() {
    let src = reachable(Kind::Postgres);
    let dst = Db::sqlite();
    src.execute("create table sale (region text, amount int); insert into sale values ('a', 1), ('a', 2), ('A', 4)");
    let project = lake(&src, &dst);
    project.flow(
        "totals",
        "
        steps:
          doubled: {native: lake, sql: 'select region, part from sale cross join unnest(array[amount, amount]) as t (part)'}
          totals: select region, sum(part) / 4.0 as total from doubled group by 1
        targets: [{table: dst.totals, key: [region], pushdown: source}]",
    );
    assert_eq!(project.run_with(&[]).rows_read(), 2);
    assert_eq!(dst.lines("select * from totals"), ["A|2", "a|1.5"]);
    project.copy("totals", "lake.totals", "dst.totals", "");
    project.refuses(&["run"]).says("Trino has no transactions");
    project.copy("totals", "dst.totals", "lake.sales", "");
    project.refuses(&["run"]).says("did you mean `sale`");
}

#[test]
fn a_link_to_another_host_is_not_followed() {
    let [coordinator, other] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let address = coordinator.local_addr().unwrap();
    let page = format!(r#"{{"nextUri": "http://{}/1"}}"#, other.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut client in coordinator.incoming().flatten() {
            _ = client.read(&mut [0; 4096]);
            _ = write!(client, "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{page}", page.len());
            _ = client.read_to_end(&mut vec![]);
        }
    });
    let project = Project::empty();
    project.configure(&[("lake", &format!("trino://{address}/a/b")), ("dst", "sqlite:dst.db")], "");
    project.copy("copy", "dst.copy", "lake.anything", "mode: replace");
    project.fails(&["run"]).says("a link to another host");
    other.set_nonblocking(true).unwrap();
    assert!(other.accept().is_err());

    project.configure(&[("lake", &format!("trino://me:s3cret@{address}/a/b?ssl=false")), ("dst", "sqlite:dst.db")], "");
    project.refuses(&["run"]).says("a password only with `ssl=true`").never_says("s3cret");
}
