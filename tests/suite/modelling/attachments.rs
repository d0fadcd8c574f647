//! `indexes`, `grants` and `on_schema_change`.

use super::LEDGER;
use crate::support::{Db, Kind, between, on_each_kind, unique_name, within};

on_each_kind!(indexes_are_made_once_and_made_again, a_unique_index_stops_the_load, a_fixed_schema_gives_the_alter);

/// Lists the names of the indexes that are no primary key.
fn indexes(db: &Db, table: &str) -> Vec<String> {
    db.lines(&match db.kind {
        Kind::Postgres => {
            format!("select indexrelid::regclass::text from pg_index where indrelid = '{table}'::regclass and not indisprimary")
        }
        Kind::Mysql => format!(
            "select distinct cast(index_name as char) from information_schema.statistics
             where table_schema = database() and table_name = '{table}' and index_name <> 'PRIMARY'"
        ),
        Kind::Sqlite => format!("select name from pragma_index_list('{table}') where origin = 'c'"),
        Kind::Duckdb => format!("select index_name from duckdb_indexes() where table_name = '{table}'"),
    })
}

fn indexes_are_made_once_and_made_again(kind: Kind) {
    between(Kind::Postgres, kind, |project, src, dst| {
        src.execute(&format!("{LEDGER}; alter table gl add note text, add remark text"));
        let wanted = "[id], [period, note], {columns: [amount], unique: true}, [amount]";
        project.copy("a", "dst.fact", "src.gl", &format!("indexes: [{wanted}]"));
        project.succeeds(&["explain"]).says("CREATE UNIQUE INDEX").says("With indexes");
        project.run();
        let made = indexes(dst, "fact");
        assert_eq!(made.len(), 2);
        assert_eq!(project.run_with(&[]).rows_read(), 0);
        project.succeeds(&["explain"]).never_says("CREATE UNIQUE INDEX");

        dst.execute(&format!("drop index {}{}", made[0], if kind == Kind::Mysql { " on fact" } else { "" }));
        project.run_with(&[]).says("created an index on (amount)");
        project.copy("a", "dst.fact", "src.gl", "indexes: [[remark]]");
        project.run();
        assert_eq!(indexes(dst, "fact").len(), 3);
        src.execute("update gl set amount = 30 - amount where id < 3");
        assert_eq!(project.run(), (0, 2, 0));
    });
}

fn a_unique_index_stops_the_load(kind: Kind) {
    within(kind, |project, db, _| {
        db.execute(LEDGER);
        project.copy("a", "dst.fact", "src.gl", "");
        project.run();
        db.execute("update gl set amount = 1, period = 7");
        project.copy("a", "dst.fact", "src.gl", "indexes: [{columns: [period], unique: true}]");
        project.fails(&["run"]).says("period = 7");
        assert_eq!(db.value("select sum(amount) from fact"), "100");
    });
}

fn a_fixed_schema_gives_the_alter(kind: Kind) {
    between(Kind::Sqlite, kind, |project, src, dst| {
        src.execute(LEDGER);
        project.copy("a", "dst.fact", "src.gl", "on_schema_change: fail");
        project.run();
        src.execute("alter table gl add plant int; update gl set plant = 7");
        let refusal = project.fails(&["run"]);
        assert_eq!(dst.columns("fact"), ["id", "period", "amount"]);
        dst.execute(refusal.stderr.split("or run: ").nth(1).unwrap().lines().next().unwrap());
        assert_eq!(project.run(), (0, 4, 0));
        project.query(
            "a",
            "dst.fact",
            "select id, period, amount * 1.5 as amount, plant from src.gl",
            "on_schema_change: fail",
        );
        project.fails(&["run"]).says("column amount").says("ALTER");
    });
}

#[test]
fn a_role_can_read_what_it_is_granted() {
    for kind in [Kind::Postgres, Kind::Mysql] {
        between(Kind::Sqlite, kind, |project, src, dst| {
            src.execute(LEDGER);
            let user = unique_name("analyst");
            let role = if kind == Kind::Mysql { format!("{user}@localhost") } else { user.clone() };
            let schema = if kind == Kind::Mysql { dst.name.as_str() } else { "mart" };
            let table = format!("dst.{schema}.fact");
            project.copy("a", &table, "src.gl", &format!("grants: {{select: [{role}]}}"));
            project.fails(&["run"]);
            dst.execute(&format!("create user {role}"));
            assert_eq!(project.run(), (4, 0, 0));
            project.succeeds(&["explain"]).never_says("GRANT");
            dst.execute(&format!("revoke select on {schema}.fact from {role}"));
            project.run_with(&[]).says("granted SELECT");

            project.configure(&[("src", &src.url), ("dst", &dst.url_as(&user))], "");
            project.copy("a", "src.back", &table, "");
            assert_eq!(project.run(), (4, 0, 0));
        });
    }
}

#[test]
fn the_tables_of_a_pattern_are_granted_side_by_side() {
    between(Kind::Sqlite, Kind::Postgres, |project, src, dst| {
        (0..8).for_each(|number| src.execute(&format!("create table t{number} (id int primary key)")));
        let role = unique_name("analyst");
        dst.execute(&format!("create role {role}"));
        project.copy("a", "dst.raw.*", "src.*", &format!("grants: {{select: [{role}, public]}}"));
        project.run_with(&[]);
        let granted = format!("select count(*) from information_schema.table_privileges where grantee = '{role}'");
        assert_eq!(dst.value(&granted), "8");
    });
}

#[test]
fn what_a_datastore_lacks_is_refused() {
    within(Kind::Sqlite, |project, db, _| {
        db.execute(LEDGER);
        project.configure(&[("db", &db.url), ("out", "file:out")], "");
        for (table, options, says) in [
            ("db.fact", "grants: {select: [bi]}", "no users"),
            ("db.fact", "indexes: [[perod]]", "did you mean `period`?"),
            ("out.\"a.csv\"", "mode: replace, indexes: [[period]]", "a file takes no `indexes`"),
            ("out.\"a.csv\"", "mode: replace, scope: period = 1", "a file takes no `scope`"),
            ("out.\"a.csv\"", "mode: view", "cannot take mode `view`"),
        ] {
            project.copy("a", table, "db.gl", options);
            project.refuses(&["check"]).says("a.yaml:2").says(says);
        }
    });
}
