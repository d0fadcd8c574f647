//! Queries for patterns, `* except`, `qualify`, implied keys, `defaults`, `.sql` files and the time zone.

use serde_json::json;

use super::LEDGER;
use crate::support::{Db, Kind, Project, between, on_each_kind, within};

on_each_kind!(a_pattern_has_one_query, qualify_filters_after_windows, native_sql_takes_variables_as_values);

const CLIENTS: &str = "create table head (mandt varchar(3), id int, kind int, primary key (mandt, id));
    create table item (mandt varchar(3), id int, line int, n int, primary key (mandt, id, line));
    insert into head values ('100', 1, 7), ('200', 1, 8);
    insert into item values ('100', 1, 1, 5), ('100', 1, 2, 6), ('200', 1, 1, 9)";

fn a_pattern_has_one_query(kind: Kind) {
    between(kind, Kind::Sqlite, |project, src, dst| {
        src.execute(&format!("{CLIENTS}; create table t000 (mandt varchar(3) primary key, name varchar(9)); insert into t000 values ('100', 'a')"));
        project.declare("variables: {client: '100'}");
        project.copy("raw", "dst.raw_*", "src.*", "sql: select * except (mandt) from source where mandt = $client");
        project.query("sum", "dst.total", "select id, sum(n) as n from dst.raw_item group by id", "");
        project.succeeds(&["check"]);
        project.run_with(&[]);
        src.execute("update item set n = n + 10 where line = 1");
        let second = project.run_with(&[]);
        assert_eq!([second.changes_in("dst.raw_item"), second.changes_in("dst.raw_t000")], [(0, 1, 0), (1, 0, 1)]);
        assert_eq!(dst.lines("select * from total"), ["1|21"]);
        project.succeeds(&["lineage", "dst.raw_item.n"]).says("src.item.n");
        src.execute("create table other (id int primary key)");
        project.refuses(&["run"]).says("src.other").says("mandt");
    });
}

#[test]
fn a_query_implies_its_key() {
    within(Kind::Sqlite, |project, db, _| {
        db.execute(CLIENTS);
        for (sql, key) in [
            ("select * from item where mandt = '100'", json!(["mandt", "id", "line"])),
            ("select id, line from item where mandt = '100'", json!(["id", "line"])),
            (
                "select i.id, line, kind from item i, head h where h.id = i.id and h.mandt = '100' and i.mandt = '100'",
                json!(["id", "line"]),
            ),
            (
                "select i.id, line, kind from item i join head h using (mandt, id) where h.mandt = '100'",
                json!(["id", "line"]),
            ),
            ("select n % 2 as odd, id, count(*) as c from item group by 1, 2", json!(["odd", "id"])),
            (
                "select mandt, kind, sum(n) as n from item join head using (mandt, id) where kind = 7 group by 1, 2",
                json!(["mandt", "kind"]),
            ),
            ("select distinct n, 'x' as tag, now() as at from item", json!(["n"])),
            ("select id, line from item where mandt in ('100', '200')", json!(null)),
            ("select id, line from item where mandt = '100' or n = 9", json!(null)),
            ("select i.id, line from item i join head h on h.id = i.id where i.mandt = '100'", json!(null)),
            (
                "select i.id, line from item i left join head h on h.mandt = i.mandt and h.id = i.id and i.mandt = '100'",
                json!(null),
            ),
            ("select count(*) as c from item group by id", json!(null)),
            ("select id, count(*) as c from item group by rollup (id)", json!(null)),
        ] {
            project.flow("a", &format!("datastore: src\nsteps: {{result: \"{sql}\"}}\ntargets: [{{table: t}}]"));
            if key.is_null() {
                project.refuses(&["check"]).says("needs a key");
            } else {
                assert_eq!(project.plan(&[])["key"], key, "{sql}");
            }
        }
        project.query(
            "a",
            "dst.t",
            "select nullif(id, 1) as id, count(*) as c from src.item group by 1",
            "mode: replace",
        );
        assert_eq!(project.run(), (1, 0, 0));
    });
}

fn qualify_filters_after_windows(kind: Kind) {
    within(kind, |project, db, _| {
        db.execute(LEDGER);
        for (sql, rows) in [
            (
                "select gl.* except (amount) from src.gl qualify row_number() over (partition by period order by id desc) = 1",
                &["2|1", "4|2"][..],
            ),
            (
                "select id, rank() over (order by amount desc) as place from src.gl where id < 4 qualify place = 1 or id = 1",
                &["1|3", "3|1"],
            ),
            (
                "select period, sum(amount) as total from src.gl group by period having count(*) > 1 qualify rank() over (order by sum(amount)) = 2",
                &["2|70"],
            ),
        ] {
            for flags in [&[][..], &["--no-pushdown"]] {
                project.query("a", "dst.t", sql, "mode: replace");
                project.run_with(flags);
                assert_eq!(db.lines("select * from t"), rows, "{sql}");
                db.execute("drop table t");
            }
        }
        project.query("a", "dst.t", "select * except (amont) from src.gl", "");
        project.refuses(&["check"]).says("did you mean `amount`?");
    });
}

fn native_sql_takes_variables_as_values(kind: Kind) {
    within(kind, |project, db, _| {
        db.execute(
            "create table t (id int primary key, s varchar(20)); insert into t values (1, 'it''s; --'), (2, '$s')",
        );
        project.declare("variables: {s: \"it's; --\", low: -1}");
        let step = "{native: src, sql: \"select id from t where (s = $s or s = '$s') and 0-$low > 0\"}";
        project.flow("a", &format!("steps: {{n: {step}}}\ntargets: [{{table: dst.found, key: id}}]"));
        assert_eq!(project.run(), (2, 0, 0));
        assert_eq!(project.run_with(&["--var", "s=other"]).changes(), (0, 0, 1));
    });
}

#[test]
fn defaults_go_to_the_targets_that_can_take_them() {
    let db = Db::sqlite();
    db.execute(LEDGER);
    let project = Project::empty();
    let datastores = [("db", db.url.as_str()), ("out", "file:out")];
    let defaults = "max_deletes: 1, delta: compare, validity: {current: cur}, audit: [run], indexes: [[period]], grants: {select: [bi]}";
    project.configure(&datastores, &format!("defaults: {{{defaults}}}"));
    project.copy("a", "db.synced", "db.gl", "");
    project.copy("b", "db.versions", "db.gl", "mode: history, max_deletes: 5");
    project.query("c", "db.ids", "select id from db.gl", "mode: replace, max_deletes: 5");
    project.copy("d", "out.\"gl.csv\"", "db.gl", "mode: append");
    project.copy("e", "db.shown", "db.gl", "mode: view");
    project.run_with(&[]);
    assert_eq!(db.columns("versions").last().unwrap(), "cur");
    assert_eq!(project.plan(&["a"])["settings"], json!({"indexes": "(period)"}));
    db.execute("delete from gl where id < 3");
    let statuses = project.fails(&["run", "--json"]).statuses();
    assert_eq!(statuses.values().collect::<Vec<_>>(), ["failed", "ok", "ok", "ok", "ok"]);
    project.configure(&datastores, "defaults: {max_delete: 1}");
    project.refuses(&["check"]).says("downflow.yaml:4").says("did you mean `max_deletes`?");
}

#[test]
fn a_step_may_be_a_file() {
    within(Kind::Sqlite, |project, db, _| {
        db.execute(LEDGER);
        let flow = |file: &str| {
            project.flow("core/a", &format!("steps: {{rows: {{file: {file}}}}}\ntargets: [{{table: dst.t}}]"))
        };
        flow("ledger.sql");
        project.refuses(&["check"]).says("a.yaml:1").says("ledger.sql");
        project.write("flows/core/ledger.sql", "-- The ledger.\nselect id,\n  amont\nfrom src.gl;\n");
        project.refuses(&["check"]).says("flows/core/ledger.sql:3:3");
        project.write("flows/core/ledger.sql", "select id, amount from src.gl");
        project.write("flows/old.sql", "select 1");
        project.succeeds(&["check"]).says("no flow uses flows/old.sql").never_says("uses flows/core");
        assert_eq!(project.run(), (4, 0, 0));
        flow("../../../outside.sql");
        project.refuses(&["check"]).says("within the project");
    });
}

#[test]
fn today_is_in_the_projects_time_zone() {
    // At any hour, one of these has another date than UTC.
    for zone in ["Pacific/Kiritimati", "Pacific/Pago_Pago"] {
        within(Kind::Postgres, |project, db, _| {
            project.declare(&format!("time_zone: {zone}"));
            let sql = "select current_date as day, sysdate() as moment, systime() as clock, now() as utc";
            project.query("a", "dst.t", sql, "mode: replace");
            project.run();
            let local = format!("(utc at time zone '{zone}')");
            let agree = format!("day = {local}::date and moment = {local} and clock = {local}::time");
            assert_eq!(db.count(&format!("t where {agree} and now() - utc between '0 hours' and '1 hour'")), 1);
        });
    }
    let project = Project::empty();
    project.configure(&[("db", "sqlite:a.db")], "time_zone: Europe/Berln");
    project.refuses(&["check"]).says("did you mean `Europe/Berlin`?");
}
