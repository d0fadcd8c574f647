//! Under any edits of flow and data, versions never overlap, and each past moment gives what was true then.

use std::collections::BTreeMap;

use itertools::Itertools;
use rand::prelude::*;

use super::loading_into;
use crate::support::{Db, Kind, on_each_kind};

/// Returns each key's value at a time. A key with two values at once fails the test.
fn as_of(dst: &Db, value: &str, time: &str) -> BTreeMap<String, String> {
    let sql = format!(
        "select id, {value} from dim where valid_from <= '{time}' and (valid_to is null or '{time}' < valid_to)"
    );
    let rows = dst.rows(&sql).into_iter().map(|row| (row[0].clone().unwrap(), row[1].clone().unwrap())).collect_vec();
    assert!(rows.iter().map(|(id, _)| id).all_unique(), "at {time}: {rows:?}");
    rows.into_iter().collect()
}

fn assert_no_overlap(dst: &Db) {
    let lasts = |version: &str| format!("({version}.valid_to is null or {version}.valid_from < {version}.valid_to)");
    let sql = format!(
        "select a.id, a.valid_from from dim a join dim b on a.id = b.id and a.valid_from < b.valid_from
        where {} and {} and (a.valid_to is null or b.valid_from < a.valid_to)",
        lasts("a"),
        lasts("b")
    );
    assert_eq!(dst.lines(&sql), [""; 0]);
}

fn now() -> String {
    chrono::Utc::now().format("%F %T%.6f").to_string()
}

/// The flow, as far as it has been edited.
struct Edits {
    name: &'static str,
    former_name: Option<&'static str>,
    is_number: bool,
    key: &'static str,
    has_clock: bool,
}

fn random_edits_keep_the_past(kind: Kind) {
    let mut random = StdRng::seed_from_u64(16);
    let (project, src, dst) =
        loading_into(kind, "create table t (id int primary key, v text); insert into t values (0, '0')");
    let mut edits = Edits { name: "a", former_name: None, is_number: false, key: "id", has_clock: false };
    let mut truth = BTreeMap::from([("0".to_owned(), "0".to_owned())]);
    let mut past = Vec::new();
    let mut first_seen = BTreeMap::new();
    for round in 0..16 {
        for _ in 0..3 {
            let id = random.random_range(1..5).to_string();
            let value = random.random_range(0..12).to_string();
            src.execute(&format!("delete from t where id = {id}"));
            truth.remove(&id);
            if random.random_bool(0.75) {
                src.execute(&format!("insert into t values ({id}, '{value}')"));
                truth.insert(id, value);
            }
        }
        edits.former_name = None;
        match random.random_range(0..6) {
            0 => {
                edits.former_name = Some(edits.name);
                edits.name = if edits.name == "a" { "b" } else { "a" };
            }
            1 => edits.is_number = !edits.is_number,
            2 => edits.key = if edits.key == "id" { "id, twin" } else { "id" },
            3 => edits.has_clock = !edits.has_clock,
            4 => _ = project.call(&["run", "--full"]),
            _ => {}
        }
        let Edits { name, key, .. } = edits;
        let value = if edits.is_number { "cast(v as int)" } else { "v" };
        let clock = if edits.has_clock { ", now() as loaded" } else { "" };
        let renamed = edits.former_name.map_or(String::new(), |former| format!("{former}: {name}"));
        let sql = format!("select id, id + 1 as twin, {value} as {name}{clock} from src.t");
        project.query("dim", "dst.dim", &sql, &format!("mode: history, key: [{key}], renamed_columns: {{{renamed}}}"));
        project.run_with(&[]);
        truth.keys().for_each(|id| _ = first_seen.entry(id.clone()).or_insert(round));
        past.push((now(), truth.clone()));
        assert_no_overlap(&dst);
        for (then, (time, truth)) in past.iter().enumerate() {
            // A key's first version reaches back to the beginning.
            let mut found = as_of(&dst, name, time);
            found.retain(|id, _| first_seen[id] <= then);
            assert_eq!(found, *truth, "round {round}, as of round {then}");
        }
    }
}

fn random_effective_dates_hold_from_their_day(kind: Kind) {
    for options in ["", "track: [v], surrogate_key: sk"] {
        let mut random = StdRng::seed_from_u64(61);
        let tables =
            "create table t (id int primary key, v text, since date); insert into t values (1, 'first', '2000-01-01')";
        let (project, src, dst) = loading_into(kind, tables);
        project.copy("dim", "dst.dim", "src.t", &format!("mode: history, effective: since, {options}"));
        project.run_with(&[]);
        let years = [2010, 2020, 2200, 2210, 2220];
        let mut truth = years.map(|_| "first".to_owned());
        for round in 0..10 {
            let from = random.random_range(0..years.len());
            src.execute(&format!("update t set v = 'v{round}', since = '{}-01-01'", years[from]));
            truth[from..].fill(format!("v{round}"));
            assert_eq!(project.run(), (0, 1, 0));
            assert_no_overlap(&dst);
            assert_eq!(years.map(|year| as_of(&dst, "v", &format!("{year}-01-01 00:00:00"))["1"].clone()), truth);
        }
        assert_eq!([dst.count("dim"), dst.count("dim where is_current")], [11, 1]);

        src.execute("update t set v = 'planned', since = '2230-01-01'");
        project.run_with(&[]);
        src.execute("update t set since = '2225-01-01'");
        project.run_with(&[]);
        assert_eq!(as_of(&dst, "v", "2226-01-01 00:00:00")["1"], "planned");
        src.execute("update t set v = 'withdrawn', since = null");
        project.run_with(&[]);
        assert_eq!([&now(), "2240-01-01 00:00:00"].map(|time| as_of(&dst, "v", time)["1"].clone()), ["withdrawn"; 2]);
        src.execute("update t set v = 'planned', since = '2230-01-01'; insert into t values (2, 'other', null)");
        project.run_with(&[]);
        src.execute("delete from t where id = 1");
        project.run_with(&[]);
        assert_eq!([&now(), "2240-01-01 00:00:00"].map(|time| as_of(&dst, "v", time).len()), [1; 2]);
    }
}

fn a_dimension_that_ends_in_9000_goes_on(kind: Kind) {
    let (project, src, dst) = loading_into(
        kind,
        "create table t (id int primary key, v text); insert into t values (1, 'new'), (2, 'other')",
    );
    dst.execute(
        "create table dim (sk int primary key, id int, v varchar(9), valid_from date not null, valid_to date not null,
            is_current boolean, unique (id, valid_from));
        insert into dim values (1, 1, 'old', '2020-01-01', '9000-12-31', true)",
    );
    project.copy("dim", "dst.dim", "src.t", "mode: history, surrogate_key: sk");
    assert_eq!(project.run(), (1, 1, 0));
    src.execute("update t set v = 'newer' where id = 1");
    assert_eq!(project.run(), (0, 1, 0));
    assert_eq!(dst.lines("select valid_to from dim where is_current"), ["9000-12-31"; 2]);
    assert_eq!(["2021-01-01", &now()[..10]].map(|day| as_of(&dst, "v", day)["1"].clone()), ["old", "newer"]);
}

on_each_kind!(
    random_edits_keep_the_past,
    random_effective_dates_hold_from_their_day,
    a_dimension_that_ends_in_9000_goes_on
);

#[test]
fn a_variable_made_of_the_clock_starts_no_version() {
    let (project, _src, _dst) = loading_into(Kind::Postgres, super::CITIES);
    project.declare("variables: {started: {sql: select now() - interval '1 second'}}");
    project.query("dim", "dst.dim", "select id, $started as loaded from src.c", "mode: history");
    assert_eq!([project.run(), project.run()], [(2, 0, 0), (0, 0, 0)]);
}
