//! Past `--memory-limit`, operators go on in temporary files.

use std::process::Stdio;

use super::assert_as_postgres;
use crate::support::{Db, Project, wait_until};

/// `line` has about 15 MB. Half of its rows share one `owner`, and some have none.
fn lines() -> (Project, Db) {
    let db = Db::postgres();
    db.execute(
        "create table line as
         select id, case when id % 2 = 0 then 0 when id % 7 <> 0 then id / 3 end as owner,
             repeat(md5((id % 50000)::text), 6) as body, (id % 977 / 8.0)::numeric(9, 3) as amount
         from generate_series(1, 70000) as id;
         create table few as select n from generate_series(0, 2) as n; analyze",
    );
    (Project::with(&[("src", &db), ("dst", &db)]), db)
}

const SMALL: [&str; 3] = ["--no-pushdown", "--memory-limit", "8MB"];

#[test]
fn joins_spill() {
    let (project, db) = lines();
    let queries = [
        "select count(*) as n, sum(a.id - b.id * 2) as total from line a join line b on b.body = a.body",
        "select count(*) as n, count(a.body) as lefts, count(b.body) as rights
         from line a full join line b on b.owner = a.id - 1 and b.amount > a.amount",
        "select count(*) as n, max(body) as last from line a
         where not exists (select 1 from line b where b.body = a.body and b.id > a.id)",
        "select count(*) as n, sum(id) as total from line where body in (select body from line where id % 3 = 0)",
        "select max(l.body) as last, max(f.n) as n from line l cross join (select count(*) as n from few) f
         where l.id not in (select n from few)",
    ];
    assert_as_postgres(&project, &db, &queries, &SMALL);
    project.refuses(&["run", "--memory-limit", "plenty"]);
}

#[test]
fn groups_and_windows_spill() {
    let (project, db) = lines();
    let queries = [
        "select count(distinct body) as bodies, count(distinct id) as ids, sum(amount) as total from line",
        "select count(*) as n, sum(total * total) as squares
         from (select body, sum(amount) as total from line group by body) as totals",
        "select max(length(body)) as longest, sum(id * place) as places, min(total) as total
         from (select id, body, row_number() over (order by body, id) as place, sum(id) over () as total from line) as l",
        "select max(place) as places, max(short) as last
         from (select left(body, 24) as short, row_number() over (order by left(body, 24)) as place from line) as l",
        "select sum(moving) as moving, count(distinct before) as bodies
         from (select sum(amount) over (partition by owner order by id rows 300 preceding) as moving,
             lag(body, 9000) over (partition by owner order by id) as before from line) as l",
    ];
    assert_as_postgres(&project, &db, &queries, &SMALL);
}

#[test]
fn a_killed_run_leaves_no_temporary_file() {
    let (project, _db) = lines();
    let folder = tempfile::tempdir().unwrap();
    project.query(
        "pairs",
        "dst.pairs",
        "select count(*) as n from src.line a, src.line b where a.body < b.body",
        "mode: replace",
    );
    let mut command = project.command(&[&["run"], &SMALL[..]].concat());
    let mut run = command.env("TMPDIR", folder.path()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    wait_until("the run has opened files for both inputs and for the join", || {
        let open = std::fs::read_dir(format!("/proc/{}/fd", run.id())).unwrap().flatten();
        open.filter_map(|file| file.path().read_link().ok()).filter(|path| path.starts_with(&folder)).count() >= 3
    });
    run.kill().unwrap();
    run.wait().unwrap();
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}
