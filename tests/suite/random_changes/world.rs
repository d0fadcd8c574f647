//! A source that changes at random, and a target for each delta and each of a few queries.

use itertools::Itertools;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::json;

use super::shapes::{self, Shape};
use crate::support::{Db, Kind, Project, Row, assert_same_rows, unique_name};

pub const KEYS: u32 = 24;
const SHELVES: u32 = 4;
const DELTAS: [(&str, &str); 5] = [
    ("hash", "hash"),
    ("compare", "compare"),
    ("watermark", "{watermark: version}"),
    ("log", "{log_table: src.goods_log, sequence: _seq}"),
    ("cdc", "cdc"),
];

pub struct Target {
    pub table: String,
    pub shape: Shape,
    pub delta: &'static str,
}

pub struct World {
    pub random: StdRng,
    project: Project,
    pub src: Db,
    /// `None` where the targets are in the source's database.
    other: Option<Db>,
    /// On PostgreSQL, flows run as this role. It has an owner's rights, but row security applies to it.
    role: String,
    /// The last `version` given out.
    clock: u32,
    pub targets: Vec<Target>,
}

impl World {
    /// Ends with the first load.
    pub fn new(source: Kind, target: Option<Kind>, seed: u64) -> World {
        let mut world = World {
            random: StdRng::seed_from_u64(seed),
            project: Project::empty(),
            src: Db::new(source),
            other: target.map(Db::new),
            role: unique_name("loader"),
            clock: 0,
            targets: vec![],
        };
        if source == Kind::Postgres {
            world.src.execute(&format!("CREATE ROLE {} LOGIN REPLICATION IN ROLE postgres", world.role));
        }
        world.set_up_source();
        let mapped = if source == Kind::Sqlite { shapes::MAPPED_WITHOUT_FUNCTION } else { shapes::MAPPED };
        // Shapes go by the seed, so that neighbouring seeds leave none out.
        let indirect = shapes::INDIRECT[seed as usize % shapes::INDIRECT.len()];
        let dependent = shapes::DEPENDENT[seed as usize % shapes::DEPENDENT.len()];
        let deltas = DELTAS.into_iter().filter(|(name, _)| *name != "cdc" || source != Kind::Sqlite);
        for (shape, (name, delta)) in [mapped, indirect, dependent].into_iter().cartesian_product(deltas) {
            let table = format!("{}_{name}", shape.name);
            let step = if shape.is_native { json!({"sql": shape.sql, "native": "src"}) } else { json!(shape.sql) };
            let yaml =
                format!("steps:\n  result: {step}\ntargets:\n  - {{table: dst.{table}, key: id, delta: {delta}}}");
            world.project.flow(&table, &yaml);
            world.targets.push(Target { table, shape, delta: name });
        }
        assert_eq!(world.project.plan(&["mapped_log"])["delta"], "log table");
        assert!(source == Kind::Sqlite || world.project.plan(&["mapped_cdc"])["delta"] == "cdc");
        world.load();
        world
    }

    pub fn dst(&self) -> &Db {
        self.other.as_ref().unwrap_or(&self.src)
    }

    fn set_up_source(&mut self) {
        let url = |db: &Db| match db.kind == Kind::Postgres && db.url == self.src.url {
            true => db.url_as(&self.role),
            false => db.url.clone(),
        };
        self.project.configure(&[("src", &url(&self.src)), ("dst", &url(self.dst()))], "");
        self.src.execute("CREATE TABLE shelf (id int PRIMARY KEY, size int)");
        self.src.insert("shelf", (0..SHELVES).map(|id| format!("{id}, {}", id * 3)));
        self.create_goods("goods");
        self.define_function();
        self.define_view();
        self.capture();
        (0..KEYS).for_each(|id| self.put(id));
    }

    /// The new source has the keys and versions that the old one began with, and other values.
    pub fn replace_source(&mut self) {
        let new = Db::new(self.src.kind);
        let old = std::mem::replace(&mut self.src, new);
        self.other.get_or_insert(old);
        let clock = std::mem::take(&mut self.clock);
        self.set_up_source();
        self.clock = clock;
    }

    pub fn scaled_column(&mut self) -> String {
        let storage = if self.src.kind == Kind::Postgres { "STORED" } else { "VIRTUAL" };
        format!("scaled int GENERATED ALWAYS AS (qty * {}) {storage}", self.random.random_range(2..1000))
    }

    pub fn create_goods(&mut self, name: &str) {
        let columns = format!("id int PRIMARY KEY, shelf int, qty int, version int NOT NULL, {}", self.scaled_column());
        self.src.execute(&format!("CREATE TABLE {name} ({columns})"));
    }

    pub fn define_function(&mut self) {
        let sum = format!("n + {}", self.random.random_range(0..1000));
        match self.src.kind {
            Kind::Postgres => self.src.execute(&format!(
                "CREATE OR REPLACE FUNCTION bonus(n int) RETURNS int LANGUAGE sql IMMUTABLE AS 'SELECT {sum}'"
            )),
            Kind::Mysql => self.src.execute(&format!(
                "DROP FUNCTION IF EXISTS bonus; CREATE FUNCTION bonus(n int) RETURNS int DETERMINISTIC RETURN {sum}"
            )),
            Kind::Sqlite | Kind::Duckdb => {}
        }
    }

    pub fn define_view(&mut self) {
        let qty = if self.src.kind == Kind::Sqlite { "qty" } else { "bonus(qty)" };
        let query = format!("SELECT id, version, {qty} + {} AS v FROM goods", self.random.random_range(0..1000));
        self.src.execute(&format!("DROP VIEW IF EXISTS offered; CREATE VIEW offered AS {query}"));
    }

    pub fn capture(&self) {
        self.project.succeeds(&["capture", "src.goods", "--log-table", "src.goods_log", "--install"]);
    }

    fn put(&mut self, id: u32) {
        self.clock += 1;
        let shelf = self.random.random_range(0..SHELVES);
        let qty = self.random.random_range(0..10);
        self.src.execute(&format!(
            "DELETE FROM goods WHERE id = {id}; INSERT INTO goods (id, shelf, qty, version) VALUES ({id}, {shelf}, {qty}, {})",
            self.clock
        ));
    }

    /// A few changes, each of which gives its row a version that the key has never had.
    pub fn change(&mut self) {
        for _ in 0..*[1, 3, 8].choose(&mut self.random).unwrap() {
            let id = self.random.random_range(0..KEYS);
            let number = self.random.random_range(0..10);
            self.clock += 1;
            match self.random.random_range(0..6) {
                0 => self.src.execute(&format!("DELETE FROM goods WHERE id = {id}")),
                1 => self.put(id),
                2 => self.change_key(),
                3 => self.src.execute(&format!("UPDATE shelf SET size = {number} WHERE id = {}", id % SHELVES)),
                _ => self
                    .src
                    .execute(&format!("UPDATE goods SET qty = {number}, version = {} WHERE id = {id}", self.clock)),
            }
        }
    }

    /// Moves a row to another key, and leaves its other columns as they are.
    pub fn change_key(&mut self) {
        let old = self.random.random_range(0..KEYS);
        let new = self.random.random_range(0..KEYS);
        self.src.execute(&format!("DELETE FROM goods WHERE id = {new}; UPDATE goods SET id = {new} WHERE id = {old}"));
    }

    /// The query's rows, as the source gives them to the flows' user.
    fn ask(&self, sql: &str) -> Vec<Row> {
        let is_postgres = self.src.kind == Kind::Postgres;
        if is_postgres {
            self.src.execute(&format!("SET ROLE {}", self.role));
        }
        let rows = self.src.rows(&sql.replace("src.", ""));
        if is_postgres {
            self.src.execute("RESET ROLE");
        }
        rows
    }

    /// Runs every flow, and asserts that each target holds what a full reload could have put there.
    pub fn load(&self) {
        self.project.run_with(&["--allow-deletes"]);
        for Target { table, shape, .. } in &self.targets {
            println!("  checking {table}");
            let loaded = self.dst().rows(&format!("SELECT id, version, v FROM {table}"));
            let expected = self.ask(shape.sql);
            let Some(any_of) = shape.any_of else {
                assert_same_rows(loaded, expected);
                continue;
            };
            let possible = self.ask(any_of);
            assert_eq!(loaded.iter().find(|row| !possible.contains(row)), None);
            let values = |rows: Vec<Row>| rows.into_iter().map(|row| row[2..].to_vec()).collect();
            assert_same_rows(values(loaded), values(expected));
        }
    }
}
