//! What can happen to a source, its log or a target between two runs. Random changes come before and after each.

use itertools::Itertools;
use rand::RngExt;

use super::world::{KEYS, World};
use crate::support::{Backup, Kind};

pub struct Event {
    pub name: &'static str,
    pub is_possible: fn(&World) -> bool,
    pub happen: fn(&mut World),
}

const fn anywhere(name: &'static str, happen: fn(&mut World)) -> Event {
    Event { name, is_possible: |_| true, happen }
}

const fn in_postgres(name: &'static str, happen: fn(&mut World)) -> Event {
    Event { name, is_possible: |world| world.src.kind == Kind::Postgres, happen }
}

pub const ALL: [Event; 16] = [
    Event {
        name: "the targets of hash and compare are edited",
        is_possible: |world| world.dst().kind == Kind::Postgres,
        happen: edit_targets,
    },
    anywhere("the view is redefined", World::define_view),
    Event {
        name: "the function is redefined",
        is_possible: |world| world.src.kind != Kind::Sqlite,
        happen: World::define_function,
    },
    anywhere("the generated column is redefined", redefine_generated_column),
    in_postgres("a policy applies for a while", apply_policy),
    in_postgres("the replica identity changes for a while", change_replica_identity),
    anywhere("others prune the log", |world| world.src.execute("DELETE FROM goods_log")),
    anywhere("the log starts again", restart_log),
    anywhere("the triggers are gone for a while", drop_triggers),
    anywhere("the table is rebuilt", rebuild_table),
    anywhere("the table is truncated", truncate_table),
    anywhere("the source is put back", restore_source),
    anywhere("the target is put back", restore_target),
    anywhere("the datastore names another database", World::replace_source),
    anywhere("the state is lost", |world| world.dst().lose_state()),
    anywhere("a delete cascades into the targets", cascade_into_targets),
];

fn redefine_generated_column(world: &mut World) {
    let column = world.scaled_column();
    world.src.execute(&format!("ALTER TABLE goods DROP COLUMN scaled; ALTER TABLE goods ADD COLUMN {column}"));
}

fn apply_policy(world: &mut World) {
    world.src.execute(
        "ALTER TABLE goods ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
         CREATE POLICY roomy ON goods USING (shelf IN (SELECT id FROM shelf WHERE size > 4))",
    );
    world.load();
    world.src.execute("UPDATE shelf SET size = 9 - size");
    world.load();
    world.src.execute("DROP POLICY roomy ON goods; ALTER TABLE goods DISABLE ROW LEVEL SECURITY");
}

fn change_replica_identity(world: &mut World) {
    world.src.execute(
        "CREATE UNIQUE INDEX by_version ON goods (version); ALTER TABLE goods REPLICA IDENTITY USING INDEX by_version",
    );
    if world.random.random_bool(0.5) {
        world.load();
    }
    (0..3).for_each(|_| world.change_key());
    world.src.execute("ALTER TABLE goods REPLICA IDENTITY DEFAULT; DROP INDEX by_version");
}

fn restart_log(world: &mut World) {
    let highest = world.src.value("SELECT coalesce(max(_seq), 0) FROM goods_log");
    world.src.execute(match world.src.kind {
        Kind::Postgres => "TRUNCATE goods_log RESTART IDENTITY",
        Kind::Mysql => "TRUNCATE goods_log",
        Kind::Duckdb => unreachable!("DuckDB has no triggers"),
        Kind::Sqlite => "DELETE FROM goods_log; DELETE FROM sqlite_sequence",
    });
    while world.src.count(&format!("goods_log WHERE _seq > {highest}")) == 0 {
        world.change();
    }
}

/// Changes go unlogged, with or without a run meanwhile, until `capture` is run again.
fn go_without_triggers(world: &mut World) {
    if world.random.random_bool(0.5) {
        world.load();
        world.change();
        world.load();
    }
    world.change();
    world.capture();
}

fn drop_triggers(world: &mut World) {
    let listing = match world.src.kind {
        Kind::Postgres => "SELECT tgname || ' ON goods' FROM pg_trigger WHERE tgrelid = 'goods'::regclass",
        Kind::Mysql => {
            "SELECT CAST(trigger_name AS char) FROM information_schema.triggers WHERE trigger_schema = database()"
        }
        Kind::Duckdb => unreachable!("DuckDB has no triggers"),
        Kind::Sqlite => "SELECT name FROM sqlite_schema WHERE type = 'trigger'",
    };
    world.src.lines(listing).iter().for_each(|trigger| world.src.execute(&format!("DROP TRIGGER {trigger}")));
    go_without_triggers(world);
}

fn rebuild_table(world: &mut World) {
    world.create_goods("rebuilt");
    world.src.execute(
        "INSERT INTO rebuilt (id, shelf, qty, version) SELECT id, shelf, qty, version FROM goods;
         DROP VIEW offered; DROP TABLE goods; ALTER TABLE rebuilt RENAME TO goods",
    );
    world.define_view();
    go_without_triggers(world);
}

fn truncate_table(world: &mut World) {
    let empty = if world.src.kind == Kind::Sqlite { "DELETE FROM" } else { "TRUNCATE" };
    world.src.execute(&format!(
        "CREATE TABLE kept AS SELECT id, shelf, qty, version FROM goods WHERE id % 4 > 0; {empty} goods;
         INSERT INTO goods (id, shelf, qty, version) SELECT * FROM kept; DROP TABLE kept"
    ));
}

fn restore_source(world: &mut World) {
    let backup = Backup::of(&world.src);
    world.change();
    world.load();
    backup.restore(&world.src);
    (0..3).for_each(|_| world.change());
}

fn restore_target(world: &mut World) {
    let backup = Backup::of(world.dst());
    world.load();
    backup.restore(world.dst());
}

fn cascade_into_targets(world: &mut World) {
    let mapped = world.targets.iter().filter(|target| target.shape.name == "mapped").map(|target| &target.table);
    let tables = mapped.collect_vec();
    let dst = world.dst();
    dst.execute("CREATE TABLE known (id int PRIMARY KEY)");
    dst.insert("known", (0..KEYS).map(|id| id.to_string()));
    for table in &tables {
        dst.execute(&format!(
            "DROP TABLE {table};
             CREATE TABLE {table} (id int PRIMARY KEY, version int, v int, FOREIGN KEY (id) REFERENCES known (id) ON DELETE CASCADE)"
        ));
    }
    world.load();
    dst.execute("DELETE FROM known WHERE id < 8");
    dst.insert("known", (0..8).map(|id| id.to_string()));
    world.load();
    // Later events are to meet the deltas' shortcuts again.
    tables.iter().for_each(|table| dst.execute(&format!("DROP TABLE {table}")));
}

fn edit_targets(world: &mut World) {
    for target in world.targets.iter().filter(|target| ["hash", "compare"].contains(&target.delta)) {
        world.dst().execute(&format!("UPDATE {} SET v = -1 WHERE id % 3 = 0", target.table));
    }
}
