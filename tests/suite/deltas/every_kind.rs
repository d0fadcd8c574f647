//! One source, loaded in every mode by every delta, beside a model of what each target should hold.

use std::collections::BTreeMap;

use itertools::Itertools;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::support::{Db, Kind, Project, literal, on_each_route};

const DELTAS: [(&str, &str); 5] = [
    ("hash", "hash"),
    ("compare", "compare"),
    ("watermark", "{watermark: version}"),
    ("log", "{log_table: src.feed, sequence: seq}"),
    ("cdc", "cdc"),
];
const COLUMNS: &str = "id, part, name, qty, version";

type Rows = BTreeMap<String, String>;

pub struct Target {
    pub name: String,
    pub mode: &'static str,
    finds_deletes: bool,
    current: Rows,
    /// Rows that only ever add up: versions, changes, or appended ones.
    total: usize,
}

pub struct World<'a> {
    src: &'a Db,
    dst: &'a Db,
    random: StdRng,
    clock: u32,
    pub targets: Vec<Target>,
}

impl<'a> World<'a> {
    pub fn new(project: &Project, src: &'a Db, dst: &'a Db, seed: u64) -> World<'a> {
        let exact = if src.kind == Kind::Mysql { "COLLATE utf8mb4_bin" } else { "" };
        let columns =
            format!("id int NOT NULL, part varchar(5) {exact} NOT NULL, name varchar(20), qty int, version int");
        src.execute(&format!("CREATE TABLE item ({columns}, PRIMARY KEY (id, part))"));
        src.execute(&format!("CREATE TABLE feed ({columns}, seq int PRIMARY KEY, op varchar(1))"));
        let deltas = DELTAS.into_iter().filter(|(name, _)| *name != "cdc" || src.kind.is_server());
        let keyed = ["sync", "upsert", "history", "changes", "apply"].into_iter().cartesian_product(deltas);
        let others = [("replace", ("all", "")), ("append", ("all", "")), ("append", DELTAS[2])];
        let target = |(mode, (short, delta)): (&'static str, (&str, &str))| {
            let name = format!("{mode}_{short}");
            let delta = if delta.is_empty() { String::new() } else { format!(", delta: {delta}") };
            let (sql, steering) = match mode {
                "apply" => (
                    "SELECT id, part, name, qty, version, seq, decode(qty < 8, op, 'D') AS op FROM src.feed",
                    ", operation: op, sequence: seq",
                ),
                _ => ("SELECT * FROM src.item WHERE qty < 8", ""),
            };
            project.query(
                &name,
                &format!("dst.{name}"),
                sql,
                &format!("mode: {mode}, key: [id, part]{delta}{steering}"),
            );
            let finds_deletes = !matches!(mode, "upsert" | "append");
            Target { name, mode, finds_deletes, current: Rows::new(), total: 0 }
        };
        let mut world = World {
            src,
            dst,
            random: StdRng::seed_from_u64(seed),
            clock: 0,
            targets: keyed.chain(others).map(target).collect(),
        };
        world.put(0, "stays", Some("NULL, 0"));
        world
    }

    fn put(&mut self, id: u32, part: &str, values: Option<&str>) {
        self.clock += 1;
        let part = literal(part);
        let clock = self.clock;
        let op = if values.is_some() { 'U' } else { 'D' };
        let insert = values
            .map_or(String::new(), |values| format!("INSERT INTO item VALUES ({id}, {part}, {values}, {clock});"));
        let logged = format!(
            "INSERT INTO feed VALUES ({id}, {part}, {}, {clock}, {clock}, '{op}')",
            values.unwrap_or("NULL, 0")
        );
        self.src.execute(&format!("DELETE FROM item WHERE id = {id} AND part = {part}; {insert} {logged}"));
    }

    pub fn change(&mut self, count: usize) {
        for _ in 0..count {
            let name = *["NULL", "''", "'a'", "'A'", "'a '"].choose(&mut self.random).unwrap();
            let values =
                Some(format!("{name}, {}", self.random.random_range(0..10))).filter(|_| self.random.random_bool(0.75));
            let id = self.random.random_range(1..6);
            let part = *["x", "X", "é'"].choose(&mut self.random).unwrap();
            self.put(id, part, values.as_deref());
        }
    }

    /// Tells the model that each target was loaded once more, or `appends` times where that shows.
    pub fn check(&mut self, appends: usize, when: &str) {
        let keyed = |line: String| (line.split('|').take(2).join("|"), line);
        let result: Rows = self.src.lines("SELECT * FROM item WHERE qty < 8").into_iter().map(keyed).collect();
        for target in &mut self.targets {
            let name = &target.name;
            let before = target.current.clone();
            target.current.retain(|key, _| !target.finds_deletes || result.contains_key(key));
            target.current.extend(
                result.clone().into_iter().filter(|(key, _)| target.mode != "append" || !before.contains_key(key)),
            );
            let written = target.current.iter().filter(|(key, row)| before.get(*key) != Some(row)).count();
            let deleted = before.keys().filter(|key| !target.current.contains_key(*key)).count();
            let (rows, total) = match target.mode {
                "history" => (format!("{name} WHERE is_current = TRUE"), target.total + written),
                "changes" => {
                    let later = format!(
                        "SELECT 1 FROM {name} later WHERE later.id = c.id AND later.part = c.part AND later._run > c._run"
                    );
                    (format!("{name} c WHERE _op <> 'D' AND NOT EXISTS ({later})"), target.total + written + deleted)
                }
                _ if name == "append_all" => (String::new(), target.total + appends * result.len()),
                _ => (name.clone(), target.current.len()),
            };
            target.total = total;
            assert_eq!(self.dst.count(name), total as u64, "rows of {name} {when}");
            if !rows.is_empty() {
                assert_eq!(
                    self.dst.lines(&format!("SELECT {COLUMNS} FROM {rows}")),
                    target.current.values().cloned().sorted().collect_vec(),
                    "{name} {when}"
                );
            }
        }
    }
}

fn random_changes_end_as_the_model_says(project: &Project, src: &Db, dst: &Db) {
    let mut world = World::new(project, src, dst, 4 * src.kind as u64 + dst.kind as u64);
    for (round, changes) in [6, 12, 0, 25].into_iter().enumerate() {
        world.change(changes);
        let outcome = project.run_with(&["--jobs", "2"]);
        world.check(1, &format!("after round {round}"));
        for delta in ["hash", "compare", "watermark", "log"] {
            for mode in ["history", "apply"] {
                let by_mode = outcome.changes_in(&format!("dst.{mode}_{delta}"));
                assert_eq!(
                    by_mode,
                    outcome.changes_in("dst.sync_compare"),
                    "counts of {mode}_{delta} in round {round}"
                );
            }
        }
    }
}

on_each_route!(random_changes_end_as_the_model_says);
