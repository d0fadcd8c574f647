//! `import`: a project does what its script or export did, or says what is left to do and does not run.

use serde_json::{Value, json};

use crate::support::{Db, Project, assert_same_rows};

const EXPORTS: [(&str, &str); 2] =
    [("sales.xml", include_str!("../exports/sales.xml")), ("sales.atl", include_str!("../exports/sales.atl"))];

/// Also gives the report.
#[track_caller]
fn import(name: &str, content: impl AsRef<[u8]>, db: &Db) -> (Project, Value) {
    let project = Project::empty();
    project.write(name, content);
    ["DB_URL", "DS_ERP_URL"].iter().for_each(|variable| project.set_env(variable, &db.url));
    let report = project.succeeds(&["import", name, "--out", ".", "--json"]).never_says("hunter2").json();
    for file in report["files"].as_array().unwrap() {
        assert!(!project.read(file.as_str().unwrap()).contains("hunter2"), "{file} has the password");
    }
    (project, report)
}

const SOURCES: &str = "create table customers (id int primary key, name varchar(20), region varchar(2));
    insert into customers values (1, 'Anna', 'EU'), (2, 'Bob', 'US'), (3, 'C', 'EU');
    create table orders (id int primary key, customer_id int, total numeric(10, 2));
    insert into orders values (1, 1, 200), (2, 1, 20.01), (3, 2, 30), (4, 9, 5), (5, 3, 1);
    create table archive (id int, customer_id int, total numeric(10, 2), state text);
    insert into archive values (6, 3, 10, 'done'), (7, 1, 50, 'void'), (8, 1, 5, 'done')";

#[test]
fn an_export_loads_what_its_job_would() {
    for (name, text) in EXPORTS {
        let db = Db::postgres();
        db.execute(SOURCES);
        let (project, report) = import(name, text.replace('\n', "\r\n"), &db);
        assert_eq!((&report["flows"], &report["unconverted"]), (&json!(["df_orders", "df_totals"]), &json!([])));
        project.run_with(&["job_nightly"]);
        assert_eq!(db.lines("select id, name, size, tail from big"), ["1|Anna|large|na"]);
        let named = db.lines("select id, total::text, size, tail from named");
        assert_eq!(named, ["2|16.01|medium|na", "6|8.00|small|C", "8|4.00|small|na"]);
        assert_eq!(db.lines("select id, name, size, tail from rest"), ["4|n'a|small|NULL"]);
        project.run_with(&["--var", "g_region=US", "--allow-deletes"]);
        assert_eq!((db.count("big"), db.count("named"), db.count("rest")), (0, 1, 2));
        assert_eq!(db.lines("select name, total::text from totals"), ["Anna|20.01", "Bob|24.00", "C|8.00"]);
        assert_eq!(db.columns("totals"), ["name", "total"]);
    }
}

#[test]
fn what_is_not_converted_is_listed_and_stops_its_flows() {
    let db = Db::sqlite();
    for (written, instead, said) in [
        ("Case_Operation", "Table_Comparison", "`mode: sync`"),
        ("count_distinct(NAMED.SIZE)", "exec('ftp', 'hunter2', 8)", "the function `exec`"),
        ("print('Starting [$G_Region]')", "print(sql('DS_ERP', 'drop user hunter2'))", "job `job_nightly`"),
        ("loader_auto_correct", "loader_post_load1", "loader_post_load1"),
        ("case_label2", "case_name2", "Case_Operation transform"),
        ("= $P_Region", "= $Other", "`$Other`"),
        ("from archive", "from [$G_Region]", "variables pasted"),
    ] {
        for (name, text) in EXPORTS {
            let (project, report) = import(name, text.replace(written, instead), &db);
            assert!(report["unconverted"].to_string().contains(said), "{name}: {report}");
            assert!(project.read("import-report.md").contains(said));
            project.refuses(&["check"]).says("still to do");
        }
    }
}

#[test]
fn a_flat_file_is_read_by_position() {
    let export = r#"<DataIntegratorExport>
      <DIFlatFileDatastore name="FF_Towns">
        <DISchema name="FF_Towns"><DIElement name="Zip" datatype="VARCHAR" size="5"/><DIElement name="Since" datatype="DATE"/></DISchema>
        <DIAttributes>
          <DIAttribute name="column_delimiter" value=";"/><DIAttribute name="skip_row_header" value="yes"/>
          <DIAttribute name="date_format" value="dd/mm/yyyy"/><DIAttribute name="root_dir" value="D:\in"/>
        </DIAttributes>
      </DIFlatFileDatastore>
      <DIDataflow name="../Towns"><DITransforms>
        <DIFileSource formatName="FF_Towns" filename="towns.txt"><DIOutputView name="FF_Towns"/></DIFileSource>
        <DIDatabaseTableTarget datastoreName="DS_ERP" ownerName="" tableName="Order"><DIInputView name="FF_Towns"/></DIDatabaseTableTarget>
      </DITransforms></DIDataflow>
    </DataIntegratorExport>"#;
    let db = Db::sqlite();
    let (project, report) = import("towns.xml", export, &db);
    assert_eq!(report["flows"], json!(["___towns"]));
    project.write("files/towns.txt", "PLZ;Seit\n80331;01/02/2026\n");
    project.run();
    assert_eq!(db.lines("select zip, since from \"order\""), ["80331|2026-02-01"]);
}

const SCRIPT: &str = r#"-- nightly; do not edit
begin;
drop table if exists spend;
create table spend as
with orders as (
    -- only real ones; 'really'
    select * from orders where total > 1
), "Totals" (who, total) as (select customer_id, sum(total) from orders group by 1)
select c.name, c.region, t.total, 'a;
    b' as "Odd" from customers c join "Totals" t on t.who = c.id;

truncate regions;
insert into regions (total, region) select sum(total), region from spend group by region;
update spend set total = total + 1;
create temp table customers_eu as select id from customers where region = 'EU';
insert into log select count(*), 'eu' from customers_eu;
with recursive n (i) as (select 1 union all select i + 1 from n where i < 3) insert into log select i, 'n' from n;
drop table if exists both_kinds;
create table both_kinds as select id from orders;
insert into both_kinds select id from archive;
insert into latest (id, total) select id, total from orders where true on conflict (id) do update set total = excluded.total;
drop table customers_eu;
delete from log where n = 2;
commit;
"#;

#[test]
fn a_script_becomes_flows_that_leave_the_same_tables() {
    let db = Db::reference();
    let by_hand = Db::reference();
    for each in [&db, &by_hand] {
        each.execute(SOURCES);
        each.execute(
            "create table regions (region text, total numeric); create table log (n bigint, what text, more int default 7);
             create table latest (id int primary key, total numeric)",
        );
    }
    let (project, report) = import("nightly.sql", format!("\u{feff}{}", SCRIPT.replace('\n', "\r\n")), &db);
    assert_eq!(report["unconverted"], json!([]));
    let spend = project.read("flows/spend.yaml");
    assert!(
        spend.contains("-- only real ones") && spend.contains("Totals:") && spend.contains("mode: replace"),
        "{spend}"
    );
    project.succeeds(&["check"]);
    for _ in 0..2 {
        by_hand.execute(SCRIPT);
        project.run_with(&[]);
        for table in ["spend", "regions", "log", "both_kinds", "latest"] {
            assert_eq!(db.columns(table), by_hand.columns(table));
            assert_same_rows(db.all(table), by_hand.all(table));
        }
        [&db, &by_hand].iter().for_each(|each| each.execute("update orders set total = total * 2"));
    }
}

#[test]
fn a_query_in_another_dialect_is_native() {
    let db = Db::mysql();
    db.execute("create table t (n int); insert into t values (7)");
    import("a.sql", "create table `Half` as select `n` div 2 as half from `t`", &db).0.run();
    assert_eq!(db.lines("select half from \"Half\""), ["3"]);
}

#[test]
fn statements_that_cannot_run_alone_stop_the_flow_after_them() {
    let db = Db::sqlite();
    for statement in [
        "set search_path = other;",
        "\\set x 1\n",
        "create user a password 'hunter2';",
        "create user a password E'hunter2';",
        "create user a password $$hunter2$$;",
        "create server s foreign data wrapper w options (url 'postgres://me:hunter2@host/db');",
        "create temp table t (n int);",
        "create trigger g after insert on a begin delete from b; insert into b select case when 1 then 2 end; end;",
        "begin if a then delete from b; end if; end;",
    ] {
        let (project, report) = import("a.sql", format!("\n{statement} create table x as select 1 as n;"), &db);
        assert_eq!(report["flows"], json!(["x"]));
        project.refuses(&["run"]).says("still to do: line 2");
        assert!(db.user_tables().is_empty());
    }
}

#[test]
fn bad_files_are_refused_and_nothing_is_written() {
    let entities: String =
        (1..10).map(|n| format!("<!ENTITY e{n} \"{}\">", format!("&e{};", n - 1).repeat(10))).collect();
    let bomb = format!("<!DOCTYPE a [<!ENTITY e0 \"ha\">{entities}]><DataIntegratorExport>&e9;</DataIntegratorExport>");
    let atl = EXPORTS[1].1;
    let deep = "(".repeat(100_000);
    for (name, content, said) in [
        ("a.xml", bomb.as_str(), "has a DTD"),
        ("a.xml", &"<a>".repeat(100_000), "5000 levels deep, which is the limit"),
        ("a.xml", &EXPORTS[0].1[..900], "invalid XML"),
        ("a.xml", "<catalog/>", "not an export"),
        ("a.atl", &deep, "5000 levels deep, which is the limit"),
        ("a.atl", &atl[..atl.find("GUID::'0003'").unwrap()], "cut off"),
        ("a.sql", "select 1;\nselect 'open", "line 2"),
        ("a.sql", "update t set n = 1", "nothing that would be a flow"),
        ("a.sql", &format!("create table t as select {deep}"), "5000 levels deep, which is the limit"),
    ] {
        let project = Project::empty();
        project.write(name, content);
        project.refuses(&["import", name, "--out", "new"]).says(name).says(said);
        assert!(!project.path("new").exists());
    }
}
