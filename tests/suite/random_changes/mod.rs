//! The promise, on random tables under random changes: a synced target holds what a full reload would.
//!
//! Each route runs a few fixed seeds. `SEEDS=100..200 scripts/test random_changes` tries others.

mod events;
mod joins;
mod shapes;
mod world;

use itertools::Itertools;
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};

use crate::support::{Db, Project, Row, assert_same_rows, on_each_route};
use world::World;

on_each_route!(a_synced_target_equals_a_full_reload, every_delta_outlives_random_events - duckdb);

const ROUNDS: usize = 5;
const EVENTS_FOR_A_SEED: usize = 5;

/// A type, and constants of it that are easy to confuse.
type Domain = (&'static str, &'static [&'static str]);

const KEYS: &[Domain] = &[
    ("bigint", &["0", "1", "-1", "12", "2", "4294967297", "-9223372036854775807", "9223372036854775807"]),
    ("varchar(6)", &["''", "' '", "'a'", "'A'", "'a '", "'á'", "'1'", "'01'", "''''", r"'\'", "'🦀'"]),
    ("decimal(8,2)", &["0", "0.01", "-0.01", "1", "1.1", "10", "999999.99"]),
    ("date", &["'1970-01-01'", "'1969-12-31'", "'2000-01-01'", "'2024-02-29'", "'9999-12-31'"]),
    ("timestamp", &["'2026-03-08 02:30:00'", "'2026-03-08 02:30:00.000001'", "'1900-01-01 00:00:00'"]),
];
const OTHERS: &[Domain] = &[
    ("double precision", &["0", "0.1", "-1e300", "1e-300", "3"]),
    ("boolean", &["true", "false"]),
    ("text", &["''", "'NULL'", "'a,b'", "'two\nlines'", "'\"'"]),
];

struct RandomTable {
    random: StdRng,
    name: String,
    /// The key's come first.
    columns: Vec<Domain>,
    key_length: usize,
    /// Constants, by the number in the column `n`. A deleted row is `None`.
    rows: Vec<Option<Vec<&'static str>>>,
}

impl RandomTable {
    fn create(db: &Db, seed: u64) -> RandomTable {
        let mut random = StdRng::seed_from_u64(seed);
        let key_length = random.random_range(1..=3);
        let columns = (0..key_length).map(|_| *KEYS.choose(&mut random).unwrap()).collect_vec();
        let name = format!("source_{seed}");
        db.execute(&format!("create table {name} (n int)"));
        let mut table = RandomTable { random, name, columns: vec![], key_length, rows: vec![] };
        columns.into_iter().for_each(|domain| table.add_column(db, domain));
        (0..table.random.random_range(1..5)).for_each(|_| table.add_any_column(db));
        (0..30).for_each(|_| table.insert(db));
        table
    }

    fn add_column(&mut self, db: &Db, domain: Domain) {
        let ty = domain.0.replace("timestamp", db.kind.timestamp());
        db.execute(&format!("alter table {} add column c{} {ty}", self.name, self.columns.len()));
        self.columns.push(domain);
        self.rows.iter_mut().flatten().for_each(|row| row.push("null"));
    }

    fn add_any_column(&mut self, db: &Db) {
        let domain = *[KEYS, OTHERS].concat().choose(&mut self.random).unwrap();
        self.add_column(db, domain);
    }

    fn value(&mut self, column: usize) -> &'static str {
        let is_null = column >= self.key_length && self.random.random_bool(0.2);
        if is_null { "null" } else { self.columns[column].1.choose(&mut self.random).unwrap() }
    }

    fn has_key_of(&self, row: &[&str]) -> bool {
        self.rows.iter().flatten().any(|other| other[..self.key_length] == row[..self.key_length])
    }

    fn insert(&mut self, db: &Db) {
        let row = (0..self.columns.len()).map(|column| self.value(column)).collect_vec();
        if !self.has_key_of(&row) {
            db.insert(&self.name, [format!("{}, {}", self.rows.len(), row.join(", "))]);
            self.rows.push(Some(row));
        }
    }

    fn change(&mut self, db: &Db) {
        let n = self.random.random_range(0..self.rows.len());
        let Some(mut row) = self.rows[n].take() else { return self.insert(db) };
        if self.random.random_bool(0.25) {
            return db.execute(&format!("delete from {} where n = {n}", self.name));
        }
        let column = self.random.random_range(0..self.columns.len());
        let earlier = std::mem::replace(&mut row[column], self.value(column));
        if self.has_key_of(&row) {
            row[column] = earlier;
        }
        db.execute(&format!("update {} set c{column} = {} where n = {n}", self.name, row[column]));
        self.rows[n] = Some(row);
    }

    /// A query whose first columns are its key.
    fn query(&mut self) -> (String, usize) {
        let name = &self.name;
        let last = self.columns.len() - 1;
        let all = (0..=last).map(|column| format!("a.c{column}")).join(", ");
        match self.random.random_range(0..5) {
            0 => (format!("select {all} from src.{name} a where c{last} is not null"), self.key_length),
            1 => (format!("select c0, count(c{last}) as filled, sum(n) as total from src.{name} group by c0"), 1),
            2 => {
                let join = format!("src.{name} a left join src.{name} b on b.n = a.n + 1");
                (format!("select {all}, b.c{last} as next from {join}"), self.key_length)
            }
            _ => (format!("select {all} from src.{name} a"), self.key_length),
        }
    }
}

/// The rows inserted, updated and deleted, where those are found by looking at the table.
fn differences(before: &[Row], after: &[Row], key_length: usize) -> (u64, u64, u64) {
    let has_key = |rows: &[Row], row: &Row| rows.iter().any(|other| other[..key_length] == row[..key_length]);
    let inserted = after.iter().filter(|row| !has_key(before, row)).count() as u64;
    let written = after.iter().filter(|row| !before.contains(row)).count() as u64;
    (inserted, written - inserted, before.iter().filter(|row| !has_key(after, row)).count() as u64)
}

/// `count` seeds that no other route has, unless `SEEDS` names others.
fn seeds(src: &Db, dst: &Db, count: u64) -> std::ops::Range<u64> {
    let route = if src.url == dst.url { 9 + src.kind as u64 } else { src.kind as u64 * 3 + dst.kind as u64 };
    let Ok(chosen) = std::env::var("SEEDS") else { return route * count..(route + 1) * count };
    let (start, end) = chosen.split_once("..").expect("SEEDS is FIRST..END");
    start.parse().unwrap()..end.parse().unwrap()
}

/// Each seed gets databases of its own, of the route's kinds, since the events replace whole ones.
fn every_delta_outlives_random_events(_: &Project, src: &Db, dst: &Db) {
    for seed in seeds(src, dst, 1) {
        let mut world = World::new(src.kind, (src.url != dst.url).then_some(dst.kind), seed);
        // Each seed takes the next few events, so that the routes from one kind of source leave none out.
        let possible = events::ALL.iter().filter(|event| (event.is_possible)(&world)).collect_vec();
        let first = seed as usize * EVENTS_FOR_A_SEED % possible.len();
        let mut events = possible.into_iter().cycle().skip(first).take(EVENTS_FOR_A_SEED).collect_vec();
        events.shuffle(&mut world.random);
        for event in events {
            println!("seed {seed}: {}", event.name);
            world.change();
            (event.happen)(&mut world);
            world.change();
            world.load();
        }
    }
}

fn a_synced_target_equals_a_full_reload(project: &Project, src: &Db, dst: &Db) {
    for seed in seeds(src, dst, 2) {
        let mut table = RandomTable::create(src, seed);
        let synced = format!("synced_{seed}");
        let reloaded = format!("reloaded_{seed}");
        let (sql, key_length) = table.query();
        let mut before = Vec::new();
        let key = (0..key_length).map(|column| format!("c{column}")).join(", ");
        project.query("reload", &format!("dst.{reloaded}"), &sql, "mode: replace, allow_empty: true");
        for round in 0..ROUNDS {
            let delta = if table.random.random_bool(0.8) { "hash" } else { "compare" };
            let flags: &[&str] = if table.random.random_bool(0.15) { &["--no-pushdown"] } else { &[] };
            println!(
                "seed {seed}, round {round}, {delta} {flags:?}, {:?}: {sql}",
                table.columns.iter().map(|c| c.0).format(", ")
            );
            let options = format!("key: [{key}], delta: {delta}, allow_empty: true");
            project.query("sync", &format!("dst.{synced}"), &sql, &options);
            let changes = project.run_with(flags).changes_in(&format!("dst.{synced}"));
            let after = dst.all(&synced);
            assert_same_rows(after.clone(), dst.all(&reloaded));
            assert_eq!(changes, differences(&before, &after, key_length));
            before = after;

            (0..*[0, 1, 4, 30].choose(&mut table.random).unwrap()).for_each(|_| table.change(src));
            match table.random.random_range(0..15) {
                0 => dst.lose_state(),
                1 => table.add_any_column(src),
                2 => {
                    dst.execute(&format!("delete from {synced}"));
                    before.clear();
                }
                _ => {}
            }
        }
    }
}
