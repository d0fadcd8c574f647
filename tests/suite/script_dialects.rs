//! `import --dialect`: a script's flows give the rows that its own database's manual promises.

use serde_json::{Value, json};

use crate::support::{Db, Kind, Project};

const TABLES: &str = "create table item (id int primary key, shelf int, label varchar(20), due_date timestamp, qty int);
    insert into item values (1, 1, 'abcdef', '2026-01-31 18:00', 7), (2, 9, null, '2026-03-15 06:00', null), (3, 1, 'x ', null, 2);
    create table shelf (id int primary key, name varchar(20)); insert into shelf values (1, 'top')";

#[track_caller]
fn import(dialect: &str, script: &str, db: &Db) -> (Project, Value) {
    let project = Project::empty();
    project.write("night.sql", script);
    project.set_env("DB_URL", &db.url);
    let flags = if dialect.is_empty() { vec![] } else { vec!["--dialect", dialect] };
    let report = project.succeeds(&[vec!["import", "night.sql", "--out", ".", "--json"], flags].concat()).json();
    (project, report)
}

fn filled() -> Db {
    let db = Db::postgres();
    db.execute(TABLES);
    db
}

/// Checks each query's one column `v`, whose values are given in order and parted by commas.
#[track_caller]
fn assert_values(dialect: &str, cases: &[(&str, &str)]) {
    let db = filled();
    let load = |(number, (query, _)): (usize, &(&str, &str))| {
        let query = if query.contains(" v ") { query.to_string() } else { format!("select {query} as v from item") };
        format!("create table t{number} as {query};\n")
    };
    let (project, report) = import(dialect, &cases.iter().enumerate().map(load).collect::<String>(), &db);
    assert_eq!(report["unconverted"], json!([]));
    project.run_with(&[]);
    for (number, (query, values)) in cases.iter().enumerate() {
        let mut found = db.lines(&format!("select v::text from t{number}"));
        found.sort();
        assert_eq!(found.join(","), *values, "{query}");
    }
}

#[test]
fn oracle_queries_keep_their_meaning() {
    assert_values(
        "oracle",
        &[
            ("decode(qty, 7, 'seven', null, 'none', 'other')", "none,other,seven"),
            ("decode(qty, qty, 1, 0)", "1,1,1"),
            ("label || '' || qty", "NULL,abcdef7,x 2"),
            ("nvl2(trim(substr(label, 2)), 'some', 'none')", "none,none,some"),
            ("substr(label, -3, 2)", "NULL,NULL,de"),
            ("substr(label, id - 1, qty - 5)", "NULL,NULL,ab"),
            ("instr(label, 'c')", "0,3,NULL"),
            ("round(qty / 2, 1)", "1.0,3.5,NULL"),
            ("greatest(qty, 5)", "5,7,NULL"),
            ("replace(label, 'cd')", "NULL,abef,x "),
            ("regexp_replace(label, '[a-c ].?')", "NULL,ef,x"),
            ("to_char(trunc(due_date, 'MM') - 1, 'YYYY-MM-DD')", "2025-12-31,2026-02-28,NULL"),
            ("round(due_date - trunc(due_date), 2)", "0.25,0.75,NULL"),
            ("last_day(due_date)", "2026-01-31 18:00:00,2026-03-31 06:00:00,NULL"),
            ("trunc(due_date) + 0.99999", "2026-01-31 23:59:59,2026-03-15 23:59:59,NULL"),
            ("select listagg(id) within group (order by id) v from item", "123"),
            ("qty - id", "-1,6,NULL"),
            ("regexp_count(label, '[a-c]')", "0,3,NULL"),
            ("select q'[it's '']' || 'a\nb' as v from dual", "it's ''a\nb"),
            (
                "select /*+ full(i) */ s.name v from shelf s, item i where s.id(+) = i.shelf and s.name(+) = 'top'",
                "NULL,top,top",
            ),
            (
                "select a || '/' || b v from (select shelf, id, qty from item) pivot (sum(qty) for id in (1 a, 3 b))",
                "/,7/2",
            ),
            ("select id v from item minus select \"ID\" from shelf", "2,3"),
            ("select id v from (select id from item order by qty desc) where rownum < 3", "1,2"),
            ("with n (i) as (select 1 from dual union all select i + 1 from n where i < 3) select i v from n", "1,2,3"),
            ("select listagg(id, ';') within group (order by id desc) v from item", "3;2;1"),
        ],
    );
}

#[test]
fn tsql_queries_keep_their_meaning() {
    assert_values(
        "mssql",
        &[
            ("isnull([Label], N'?') + '-' + iif(qty > 2, 'y', 'n')", "?-n,abcdef-y,x -n"),
            ("iif(label = 'X', 1, 0)", "0,0,1"),
            ("iif(label not in ('ABCDEF  ', '7'), 1, 0)", "0,0,1"),
            ("iif(label like '%X', 1, 0) + iif(label like 'Ab%', 2, 0)", "0,1,2"),
            ("case label when 'X' then 'Ex' when 'abcDEF' then 'Six' end", "Ex,NULL,Six"),
            ("iif(due_date > '2026-02-01T00:00:00' and id = '2', 1, 0)", "0,0,1"),
            ("nullif(label, 'X')", "NULL,NULL,abcdef"),
            ("charindex('C', label)", "0,3,NULL"),
            ("isnull(cast(label as varchar(3)), 'unknown')", "abc,unk,x "),
            ("dateadd(day, 1, cast(due_date as date))", "2026-02-01,2026-03-16,NULL"),
            ("len(label)", "1,6,NULL"),
            ("qty / 2", "1,3,NULL"),
            ("convert(int, qty * 0.5)", "1,3,NULL"),
            ("convert(varchar(10), dateadd(month, 1, due_date), 120)", "2026-02-28,2026-04-15,NULL"),
            ("datediff(month, due_date, '2026-04-01')", "1,3,NULL"),
            ("datediff(hour, '2026-01-31 17:59', due_date)", "1,1021,NULL"),
            ("select top 1 id as v from item with (nolock) order by qty", "2"),
            ("select id * 10 + row_number() over (order by qty desc) as v from item", "11,23,32"),
        ],
    );
}

/// Runs T-SQL queries on each kind of database and in the engine, and checks the sorted values of their column `v`.
fn assert_collated(cases: &[(&str, &str)]) {
    for kind in Kind::ALL {
        let db = Db::new(kind);
        db.execute(
            "create table visit (id int primary key, who varchar(5), code char(4));
            insert into visit values (1, 'bob', 'x'), (2, 'Bob ', 'X'), (3, 'ann', 'y'), (4, 'Cy', null), (5, null, null);
            create table guest (who varchar(9)); insert into guest values ('BOB'), ('cY '), ('dee')",
        );
        let load =
            |(number, (query, _)): (usize, &(&str, &str))| format!("select v into t{number} from ({query}) q;\n");
        let (project, report) = import("mssql", &cases.iter().enumerate().map(load).collect::<String>(), &db);
        assert_eq!(report["unconverted"], json!([]));
        for flags in [&[][..], &["--no-pushdown"]] {
            project.run_with(flags);
            for (number, (query, values)) in cases.iter().enumerate() {
                let mut found = db.lines(&format!("select v from t{number}"));
                found.sort();
                assert_eq!(found.join(","), *values, "{kind:?} {flags:?} {query}");
            }
        }
    }
}

#[test]
fn tsql_columns_of_text_ignore_case_and_trailing_blanks() {
    assert_collated(&[
        ("select i.id v from visit i join guest g on g.who = i.who", "1,2,4"),
        ("select id v from visit where who in (select who from guest)", "1,2,4"),
        ("select a.id v from visit a, guest g where g.who like 'd%' and a.who < g.who", "1,2,3,4"),
        ("select concat(who, count(*)) v from visit group by who", "1,Bob 2,Cy1,ann1"),
        ("select concat(code, sum(id)) v from visit group by code", "9,X3,y3"),
        ("select distinct who v from visit", "Bob ,Cy,NULL,ann"),
        ("select distinct top 2 who v from visit order by who desc", "Bob ,Cy"),
        ("select count(distinct who) v from visit", "3"),
        ("select min(who) + max(who) v from visit", "annCy"),
        ("select top 2 id v from visit order by who", "3,5"),
        ("select row_number() over (partition by who order by id) v from visit", "1,1,1,1,2"),
        ("select max(who) over () v from visit where id in (3, 4)", "Cy,Cy"),
        ("select who v from visit union select who from guest", "BOB,Cy,NULL,ann,dee"),
        ("select who v from visit except select who from guest", "NULL,ann"),
        ("select who v from visit intersect select who from guest", "Bob ,Cy"),
        ("select isnull(who, 'unknown') v from visit where id > 3", "Cy,unkno"),
        ("select isnull(b.id, 7.9) v from visit a left join visit b on b.id = a.id + 4 where a.id < 3", "5,7"),
    ]);
}

#[test]
fn a_total_shows_no_spelling_of_a_collated_key() {
    let db = Db::postgres();
    db.execute("create table visit (who text); insert into visit values ('bob'), ('Bob')");
    let project = Project::with(&[("db", &db)]);
    project.query(
        "q",
        "db.q",
        "select who, grouping(who) g, count(*) n from db.visit group by rollup (who)",
        "mode: replace",
    );
    project.write("flows/q.yaml", format!("written_for: mssql\n{}", project.read("flows/q.yaml")));
    project.run();
    assert_eq!(db.lines("select who, g, n from q"), ["Bob|0|2", "NULL|1|2"]);
}

#[test]
fn a_tsql_merge_finds_a_key_in_another_letter_case() {
    let db = filled();
    db.execute("create table stock (label varchar(20) primary key, qty int); insert into stock values ('X', 0)");
    let script = "merge into stock s using (select label, qty from item where id <> 2) i on s.label = i.label
        when matched then update set qty = i.qty when not matched then insert (label, qty) values (i.label, i.qty);";
    let (project, _) = import("mssql", script, &db);
    assert_eq!(project.run(), (1, 1, 0));
    assert_eq!(project.run(), (0, 0, 0));
    assert_eq!(db.lines("select label, qty from stock"), ["X|2", "abcdef|7"]);
}

#[test]
fn a_column_becomes_text_as_in_the_scripts_database_or_not_at_all() {
    let db = Db::postgres();
    db.execute(
        "create table price (amount numeric(6, 2), seen timestamp);
        insert into price (amount) values (0.5), (-0.25), (10), (10.5), (0), (null)",
    );
    import("oracle", "create table t as select '=' || amount v from price", &db).0.run();
    assert_eq!(db.lines("select v from t"), ["=", "=-.25", "=.5", "=0", "=10", "=10.5"]);
    for (dialect, value) in [("oracle", "'=' || seen"), ("hana", "to_varchar(seen)"), ("mssql", "concat('=', seen)")] {
        let (project, _) = import(dialect, &format!("insert into t select {value} v from price"), &db);
        project.refuses(&["check"]).says("its own way to write a timestamp as text").says("to_char");
    }
}

#[test]
fn hana_queries_keep_their_meaning() {
    assert_values(
        "hana",
        &[
            ("map(qty, 7, 'seven', 'other') || ifnull(label, '')", "other,otherx ,sevenabcdef"),
            ("add_days(to_date(due_date), 1)", "2026-02-01,2026-03-16,NULL"),
            ("locate(label, 'c')", "0,3,NULL"),
            ("to_varchar(add_days(due_date, id), 'YYYYMMDD')", "20260201,20260317,NULL"),
            ("select days_between('2026-01-01', '2026-02-01') as v from dummy", "31"),
        ],
    );
}

#[test]
fn what_no_rule_covers_is_listed_with_its_line() {
    let db = Db::sqlite();
    for (dialect, query, said) in [
        ("oracle", "select count(*) n from item where rownum < 3", "`rownum`"),
        ("oracle", "select id from item connect by prior id = shelf", "CONNECT BY"),
        ("oracle", "select trunc(qty) n from item", "`trunc`"),
        ("oracle", "select to_date(label, 'DD') d from item", "`to_date`"),
        ("oracle", "select i.id from item i, shelf s where id(+) = shelf", "`(+)`"),
        ("oracle", "select max(id) keep (dense_rank first order by qty) n from item", "cannot read"),
        ("oracle", "select '&region' r from item", "a parameter"),
        ("oracle", "select 'on ' || due_date n from item", "`||`"),
        ("oracle", "select to_char(round(qty, 2)) n from item", "`to_char`"),
        ("oracle", "select systimestamp - due_date n from item", "`-`"),
        ("mssql", "select convert(varchar(11), due_date) n from item", "conversion"),
        ("mssql", "select concat('at ', getdate()) n from item", "`concat`"),
        ("mssql", "select id from item where label < 'M'", "`<`"),
        ("mssql", "select replace(label, 'A', '') n from item", "`replace`"),
        ("mssql", "select avg(qty) n from item", "`avg`"),
        ("mssql", "select id from item where label like '[ab]%'", "LIKE"),
        ("mssql", "select id from item where id = @wanted", "`@wanted`"),
        ("", "select decode(id, 1, 2, 3) n from item", "--dialect"),
    ] {
        let (project, _) = import(dialect, &format!("\ninsert into t {query}"), &db);
        project.refuses(&["check"]).says("still to do: line 2").says(said);
    }
}

#[test]
fn a_wrong_guess_about_a_date_fails_the_check() {
    let db = Db::postgres();
    db.execute("create table stay (came timestamp, went timestamp, wait_time int, load_dt varchar(8))");
    for value in [
        "went - came",
        "(went - came) * 24",
        "came + 1",
        "wait_time + 1",
        "trunc(wait_time)",
        "trunc(load_dt)",
        "load_dt - 1",
    ] {
        let (project, report) = import("oracle", &format!("create table t as select {value} v from stay"), &db);
        assert_eq!(report["unconverted"], json!([]));
        project.refuses(&["check"]).says("flows/t.yaml");
    }
}

#[test]
fn a_moved_date_in_a_new_table_is_listed_and_the_clock_is_noted() {
    let script = "select dateadd(day, 1, due_date) d into a from item\ninsert b select dateadd(day, 1, due_date), getdate() from item";
    let (_, report) = import("mssql", script, &Db::sqlite());
    let [todo] = &report["unconverted"].as_array().unwrap()[..] else { panic!("{report}") };
    assert!(todo.as_str().unwrap().starts_with("flow `a`: line 1: this statement adds to a column"));
    assert!(report["notes"].to_string().contains("Line 2: GETDATE is now in UTC"));
}

#[test]
fn an_emptied_table_is_empty_through_the_scripts_views() {
    let db = filled();
    let views =
        "create or replace view near as select id from shelf; create or replace view far as select id from near;";
    db.execute(views);
    let load = "truncate shelf; insert into shelf (id) select id from item where id not in (select id from far);";
    let (project, _) = import("postgres", &format!("{views} {load}"), &db);
    for _ in 0..2 {
        project.run_with(&[]);
        assert_eq!(db.lines("select id from shelf"), ["1", "2", "3"]);
    }
}

#[test]
fn a_tsql_procedure_needs_no_semicolons() {
    let db = filled();
    db.execute("create table total (n int)");
    let script = "set nocount on\nGO\ncreate or alter procedure refresh as begin
        if object_id('tempdb..#big') is not null drop table #big
        select id, case when qty > 2 then 1 else 0 end as big into #big from item
        update #big set big = big + 1
        truncate table total
        ;with b as (select big from #big) insert total (n) select sum(big) from b union all select 0
        end\nGO";
    let (project, report) = import("mssql", script, &db);
    assert_eq!((&report["flows"], &report["unconverted"]), (&json!(["tmp_night_big", "total"]), &json!([])));
    for _ in 0..2 {
        project.run_with(&[]);
        assert_eq!(db.lines("select n from total"), ["0", "4"]);
    }
}

#[test]
fn a_load_in_a_block_is_listed_only_if_it_depends_on_the_block() {
    let script = "create or replace procedure p (since in number) is n number; begin
        execute immediate 'truncate table a'; dbms_stats.gather_table_stats('me', 'item');
        insert into a select id from item;
        insert into b select id from item where id > since;
        if n > 0 then insert into c select id from item; end if;
        end p;\n/\ncreate table d nologging parallel 4 as select id from item\n/\n";
    let (project, report) = import("oracle", script, &Db::sqlite());
    assert_eq!(report["flows"], json!(["a", "b", "c", "d"]));
    assert!(project.read("flows/a.yaml").contains("mode: replace"));
    assert_eq!(
        report["unconverted"],
        json!([
            "flow `b`: line 4: this statement uses the variable `since`",
            "flow `c`: line 5: this IF statement decides which statements run",
            "flow `c`: line 5: this statement may depend on the IF in line 5",
        ])
    );
}

#[test]
fn a_merge_is_a_flow_only_where_that_is_exact() {
    let db = filled();
    db.execute("create table stock (id int primary key, qty int); insert into stock values (1, 0), (5, 5)");
    let merge = |source: &str, update: &str| {
        format!(
            "merge into stock s using ({source}) i on (s.id = i.id) {update} when not matched then insert (id, qty) values (i.id, i.qty);\n"
        )
    };
    let script = merge("select id, qty from item where id < 3", "when matched then update set qty = i.qty")
        + &merge("select id, 9 qty from item", "");
    import("oracle", &script, &db).0.run_with(&[]);
    assert_eq!(db.lines("select id, qty from stock"), ["1|7", "2|NULL", "3|9", "5|5"]);
    let adding = script + &merge("select id, qty from item", "when matched then update set qty = s.qty + i.qty");
    let (project, report) = import("oracle", &adding, &db);
    assert_eq!(report["flows"], json!(["stock", "stock_2"]));
    assert!(project.read("flows/stock_2.yaml").contains("s.qty + i.qty"));
}

#[test]
fn without_a_dialect_what_differs_runs_only_on_postgres() {
    let script = "create table half as select id / 2 as n from t";
    let db = Db::mysql();
    db.execute("create table t (id int); insert into t values (7)");
    import("", script, &db).0.refuses(&["run"]).says("line 1: the operator `/`").says("--dialect");
    import("mysql", script, &db).0.run();
    assert_eq!(db.lines("select count(*) from half where n = 3.5"), ["1"]);
    import("", "create table twice as select id * 2 as n from t", &db).0.run();
    assert_eq!(db.lines("select n from twice"), ["14"]);
    let db = Db::postgres();
    db.execute("create table t (id int); insert into t values (7)");
    import("", script, &db).0.run();
    assert_eq!(db.lines("select n from half"), ["3"]);
}

#[test]
fn emptied_tables_may_be_read_or_pointed_to() {
    let db = filled();
    db.execute("create table seen (id int); create table kind (id int primary key); create table fact (kind int references kind)");
    let script =
        "truncate fact; delete from kind; insert into kind select id from item; insert into fact select id from kind;
        truncate seen; insert into seen select u from unnest(array[1, 2]) u where u not in (select id from seen);";
    let (project, _) = import("postgres", script, &db);
    for _ in 0..2 {
        project.run_with(&[]);
        assert_eq!((db.count("kind"), db.count("fact"), db.count("seen")), (3, 3, 2));
    }
}
