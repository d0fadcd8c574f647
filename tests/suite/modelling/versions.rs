//! `validity` and `overwrite`.

use super::CUSTOMERS;
use crate::support::{Kind, between, on_each_kind, within};

on_each_kind!(
    a_table_that_another_program_filled_goes_on,
    a_table_needs_no_flag,
    a_new_table_gets_the_names_and_follows_their_changes,
    overwrite_reaches_every_version,
);

const VALIDITY: &str = "validity: {from: eff_from, to: eff_to, open_end: 9000-12-31, current: cur, flags: [Y, N]}";

fn a_table_that_another_program_filled_goes_on(kind: Kind) {
    between(Kind::Sqlite, kind, |project, src, dst| {
        src.execute(CUSTOMERS);
        dst.execute(
            "create table dim (sk int primary key, id int, name varchar(20), city varchar(20), eff_from date, eff_to date, cur char(1));
             insert into dim values (7, 1, 'Mill', 'Kiel', '2019-01-01', '2020-01-01', 'N'), (8, 1, 'Mill', 'Ulm', '2020-01-01', '9000-12-31', 'Y')",
        );
        let load = |validity: &str| {
            project.copy("a", "dst.dim", "src.c", &format!("mode: history, surrogate_key: sk, {validity}"))
        };
        load(&VALIDITY.replace("Y, N", "1, 0"));
        project.fails(&["run"]).says("`flags`");
        load(&VALIDITY.replace("Y, N", "N, Y"));
        project.fails(&["run"]).says("`flags`");
        load(&VALIDITY.replace(", flags: [Y, N]", ""));
        project.refuses(&["run"]).says("flags: [Y, N]");
        load(VALIDITY);
        assert_eq!(project.run(), (1, 0, 0));
        src.execute("update c set city = 'Jena' where id = 1; delete from c where id = 2");
        assert_eq!(project.run(), (0, 1, 1));
        assert_eq!(dst.lines("select sk, city, cur from dim"), ["10|Jena|Y", "7|Kiel|N", "8|Ulm|N", "9|Hof|N"]);
        assert_eq!(dst.lines("select sk from dim where eff_to = '9000-12-31'"), ["10"]);
        dst.lose_state();
        assert_eq!(project.run(), (0, 0, 0));
        project.succeeds(&["verify"]);
    });
}

fn a_table_needs_no_flag(kind: Kind) {
    between(Kind::Sqlite, kind, |project, src, dst| {
        src.execute(CUSTOMERS);
        dst.execute(
            "create table dim (id int, name varchar(20), city varchar(20), since date, till date, primary key (id, since));
             insert into dim values (1, 'Mill', 'Kiel', '2019-01-01', '2020-01-01'), (1, 'Mill', 'Ulm', '2020-01-01', '9999-12-31')",
        );
        project.copy("a", "dst.dim", "src.c", "mode: history, validity: {from: since, to: till}");
        assert_eq!(project.run(), (1, 0, 0));
        for city in ["Jena", "Gera"] {
            src.execute(&format!("update c set city = '{city}' where id = 1"));
            assert_eq!(project.run(), (0, 1, 0));
        }
        assert_eq!(dst.lines("select id, city from dim where till = '9999-12-31'"), ["1|Gera", "2|Hof"]);
        assert_eq!(dst.columns("dim"), ["id", "name", "city", "since", "till"]);
        project.succeeds(&["verify"]);
    });
}

fn a_new_table_gets_the_names_and_follows_their_changes(kind: Kind) {
    within(kind, |project, db, _| {
        db.execute(CUSTOMERS);
        let load = |options: &str| project.copy("a", "dst.dim", "src.c", &format!("mode: history, {options}"));
        load("validity: {current: cur, flags: [1, 0]}");
        project.run();
        db.execute("update c set city = 'Jena' where id = 1");
        assert_eq!(project.run(), (0, 1, 0));
        let renamed = "validity: {to: eff_to, current: cur, flags: [1, 0], open_end: 2199-12-31}";
        load(renamed);
        project.refuses(&["run"]).says("eff_to").says("renamed_columns");
        load(&format!("{renamed}, renamed_columns: {{valid_to: eff_to}}"));
        assert_eq!(project.run(), (0, 0, 0));
        assert_eq!(db.lines("select city, cur from dim where eff_to > '2199-12-30'"), ["Hof|1", "Jena|1"]);
        load("validity: {to: eff_to, current: cur, flags: [1, 0]}");
        project.run();
        assert_eq!(db.lines("select city from dim where eff_to is null"), ["Hof", "Jena"]);
    });
}

fn overwrite_reaches_every_version(kind: Kind) {
    between(Kind::Postgres, kind, |project, src, dst| {
        src.execute(CUSTOMERS);
        project.copy("a", "dst.dim", "src.c", "mode: history");
        project.run();
        src.execute("update c set name = 'Dock' where id = 1");
        project.run();
        project.copy("a", "dst.dim", "src.c", "mode: history, overwrite: [name]");
        project.run();
        assert_eq!(dst.lines("select name from dim where id = 1"), ["Dock", "Dock"]);
        src.execute("update c set name = null where id = 1");
        assert_eq!(project.run(), (0, 1, 0));
        assert_eq!(dst.lines("select name from dim where id = 1"), ["NULL", "NULL"]);
        src.execute("update c set name = 'Yard', city = 'Jena' where id = 1");
        assert_eq!(project.run(), (0, 1, 0));
        assert_eq!(dst.lines("select name, city from dim where id = 1"), ["Yard|Jena", "Yard|Ulm", "Yard|Ulm"]);
    });
}

#[test]
fn keys_that_rule_each_other_out_are_refused() {
    within(Kind::Sqlite, |project, db, _| {
        db.execute(CUSTOMERS);
        for (options, says) in [
            ("mode: history, overwrite: [id]", "the key"),
            ("mode: history, overwrite: [name], track: [name]", "`track`"),
            ("overwrite: [name]", "only `mode: history`"),
            ("mode: history, validity: {open_end: 2001-01-01}", "in the future"),
            ("mode: history, validity: {flags: [Y, Y]}", "two different values"),
        ] {
            project.copy("a", "dst.dim", "src.c", options);
            project.refuses(&["check"]).says("a.yaml:2").says(says);
        }
    });
}
