//! A query means the same wherever it runs: what PostgreSQL answers under the "C" collation.

pub mod cases;
mod explained;
mod expressions;
mod long_texts;
mod mistyped;
pub mod places;
mod random;
mod settings;

use itertools::Itertools;

use crate::support::{Db, Project};
use cases::Case;
use places::{Place, assert_agreement};

/// Makes a test of the cases for each place.
macro_rules! in_each_place {
    ($name:ident, $cases:expr) => {
        mod $name {
            use super::*;
            use crate::support::Kind::*;
            #[test]
            fn postgres() {
                assert_agreement(Place::Within(Postgres), &$cases)
            }
            #[test]
            fn mysql() {
                assert_agreement(Place::Within(Mysql), &$cases)
            }
            #[test]
            fn sqlite() {
                assert_agreement(Place::Within(Sqlite), &$cases)
            }
            #[test]
            fn duckdb() {
                assert_agreement(Place::Within(Duckdb), &$cases)
            }
            #[test]
            fn local() {
                assert_agreement(Place::Local, &$cases)
            }
            #[test]
            fn split() {
                assert_agreement(Place::Split, &$cases)
            }
        }
    };
}

in_each_place!(written, cases::written());
in_each_place!(long_decodes, long_decodes());
in_each_place!(generated, random::cases());
in_each_place!(generated_expressions, expressions::cases());

fn long_decodes() -> Vec<Case> {
    let branches = || (-500..500).map(|number| (format!("n = {number}"), format!("'is {number}'")));
    let listed = |separator| branches().map(move |(test, value)| format!("{test}, {value}")).join(separator);
    let cases = branches().map(|(test, value)| format!("when {test} then {value}")).join(" ");
    let reference = format!("select id, case {cases} else 'other' end from item");
    let closing = ")".repeat(1000);
    [
        ("flat", format!("decode({}, 'other')", listed(", "))),
        ("nested", format!("decode({}, 'other'{closing}", listed(", decode("))),
        ("ifthenelse", format!("ifthenelse({}, 'other'{closing}", listed(", ifthenelse("))),
    ]
    .map(|(name, call)| Case::new(name, format!("select id, {call} from item")).same_as(&reference))
    .into()
}

#[test]
fn every_function_has_a_query() {
    let queries = cases::all_written().into_iter().map(|case| case.sql).join(" ");
    let words: Vec<&str> = queries.split(|letter: char| !letter.is_alphanumeric() && letter != '_').collect();
    let rows = include_str!("../../../docs/functions.md").lines().filter_map(|line| line.strip_prefix("| `"));
    let names = rows.filter_map(|row| row.split(['(', '`']).next()).filter(|name| !name.contains(' ')).collect_vec();
    let untested = names.iter().filter(|name| !words.contains(name)).unique().collect_vec();
    assert!(names.len() > 100 && untested.is_empty(), "no query in tests/queries calls {untested:?}");
}

#[test]
fn what_has_no_one_meaning_is_refused() {
    let db = places::filled(Db::sqlite());
    let project = Project::with(&[("db", &db)]);
    for (sql, reason) in [
        ("select (select max(t.id) from db.node) from db.tag t", "must read a column of that subquery"),
        ("select * from generate_series(1, 5, 0)", "other than zero"),
        ("select * from generate_series(1)", "takes two or three"),
        ("select id from db.tag fetch first 2 rows with ties", "needs an ORDER BY"),
        ("select percentile_cont(2) within group (order by id) from db.tag", "between 0 and 1"),
        ("select mode() from db.tag", "WITHIN GROUP"),
        ("select 0b101 from db.tag", "`0b101` is not a number"),
        ("select extract(hour from day) from db.tag", "a date has no time of day"),
        ("select interval '1 day 2 days'", "is not a valid interval"),
    ] {
        project.query("q", "db.q", sql, "mode: replace");
        project.refuses(&["check"]).says(reason);
    }
}

#[test]
fn what_mysql_would_misread_fails() {
    let db = places::filled(Db::mysql());
    let project = Project::with(&[("db", &db)]);
    for (expression, reason) in [
        ("('1/2/1' || id)::date", "?1/2/11"),
        ("('2020-01-01 10:00:0' || id || '+02:00')::timestamp", "?2020"),
        ("('1e-4' || id)::numeric > 0", "DECIMAL value"),
        ("to_date(id || '.1.24', 'DD.MM.YYYY')", "no year of four digits"),
        ("make_date(20200 + id, 1, 1)", "a year beyond MySQL"),
    ] {
        project.query("q", "db.q", &format!("select {expression} as v from db.item where id = 1"), "mode: replace");
        project.fails(&["run"]).says(reason);
        db.execute("drop table if exists q");
    }
}

#[test]
fn a_text_that_is_no_sap_date_or_time_fails_everywhere() {
    use crate::support::{Db, Kind, Project};
    for kind in Kind::ALL {
        let db = Db::new(kind);
        db.execute("create table t (id int primary key, s varchar(12))");
        let project = Project::with(&[("db", &db)]);
        let dates = ["20260230", "20260100", "00000101", "2026-01-01", "2026011"].map(|text| ("sap_date", text));
        for (function, text) in dates.into_iter().chain(["250000", "126000", "12:00"].map(|text| ("sap_time", text))) {
            println!("{kind:?} {function} {text}");
            db.execute(&format!("delete from t; insert into t values (1, '{text}')"));
            project.query(
                "q",
                "db.q",
                &format!("select id, {function}(s) as n from db.t"),
                "mode: replace, pushdown: full",
            );
            project.fails(&["run"]).says("column n");
        }
    }
}
