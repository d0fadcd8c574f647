//! On PostgreSQL, a large result that is computed in place becomes a new table, unless that would lose something.

use std::process::Stdio;

use crate::support::{Db, Outcome, Project, assert_same_rows, unique_name, wait_until};

/// A table that the catalog takes for a large one.
fn with_part(options: &str) -> (Project, Db) {
    let db = Db::postgres();
    db.execute(
        "create domain code as varchar(5);
         create table part (id int primary key, name varchar(9) collate \"C\", code code, price numeric(6,2),
            flag char(2), seen timestamp(0), more jsonb) with (autovacuum_enabled = off);
         insert into part select n, 'part ' || n, 'c', n / 4.0, 'x', '2026-01-01', '[1]' from generate_series(1, 3) n;
         update pg_class set reltuples = 1e6 where relname = 'part'",
    );
    let project = Project::with(&[("db", &db)]);
    let sql = "select *, upper(name) as loud, price * 2 as twice, cast(null as date) as never from db.part";
    project.query("copy", "db.mirror", sql, options);
    (project, db)
}

fn identity(db: &Db, table: &str) -> String {
    db.value(&format!("select '{table}'::regclass::oid"))
}

fn definition(db: &Db) -> Vec<String> {
    db.lines(
        "select attname, format_type(atttypid, atttypmod), attcollation, attnotnull from pg_attribute
         where attrelid = 'mirror'::regclass and attnum > 0
         union all select conname, pg_get_constraintdef(oid), 0, true from pg_constraint
         where conrelid = 'mirror'::regclass",
    )
}

#[test]
fn the_table_is_what_a_small_result_would_get() {
    for mode in ["mode: replace", "mode: sync", "mode: append"] {
        let (project, db) = with_part(mode);
        project.succeeds(&["explain"]).says("can run in parallel").never_says("INSERT INTO public.mirror");
        assert_eq!(project.run(), (3, 0, 0));
        let created = definition(&db);
        let rows = db.all("mirror");
        db.execute("drop table mirror; analyze part");
        project.succeeds(&["explain"]).says("INSERT INTO");
        project.run();
        assert_eq!(created, definition(&db));
        assert_same_rows(rows, db.all("mirror"));
    }
}

#[test]
fn only_replace_makes_a_bare_table_anew() {
    for (mode, changes) in [("replace", (2, 0, 3)), ("sync", (0, 0, 1)), ("append", (2, 0, 0))] {
        let (project, db) = with_part(&format!("mode: {mode}"));
        project.run();
        let first = identity(&db, "mirror");
        let created = definition(&db);
        db.execute("delete from part where id = 1");
        assert_eq!(project.succeeds(&["explain"]).contains("DROP TABLE"), mode == "replace");
        assert_eq!(project.run(), changes);
        assert_eq!(identity(&db, "mirror") != first, mode == "replace");
        assert_eq!(definition(&db), created);
    }
}

#[test]
fn a_rebuilt_table_has_its_statistics_and_rights_and_still_widens() {
    let (project, db) = with_part("mode: replace");
    let loader = unique_name("loader");
    db.execute(&format!(
        "create role {loader} login; grant create on schema public to {loader}; alter table part owner to {loader};
         alter default privileges for role {loader} in schema public grant select on tables to public"
    ));
    project.configure(&[("db", &db.url_as(&loader))], "");
    project.run();
    let first = identity(&db, "mirror");
    project.run();
    assert_ne!(identity(&db, "mirror"), first);
    assert_ne!(db.count("pg_stats where tablename = 'mirror'"), 0);
    assert_eq!(db.value("select has_table_privilege('public', 'mirror', 'select')::int"), "1");
    db.execute("alter table part alter name type varchar(30); update part set name = 'a much longer name'");
    project.run_with(&[]).says("widened column name");
}

#[test]
fn a_failed_load_leaves_the_old_table() {
    let (project, db) = with_part("mode: replace, key: [name]");
    project.run();
    let before = db.all("mirror");
    for (change, message) in [
        ("update part set name = 'same'", "several rows with the key"),
        ("update part set name = nullif(id, 1)", "key is NULL"),
        ("delete from part", "remove all 3 rows"),
    ] {
        db.execute(change);
        wait_until("the last failure is past", || project.succeeds(&["explain"]).contains("DROP TABLE"));
        project.fails(&["run"]).says(message);
        assert_same_rows(db.all("mirror"), before.clone());
    }
}

/// `@` is the table, and `$role` another user.
const ATTACHMENTS: &[&str] = &[
    "create index on @ (name)",
    "create view @_view as select count(*) from @",
    "create table @_rows (one @)",
    "create table @_child () inherits (@)",
    "create table @_parent (id int); alter table @ inherit @_parent",
    "create statistics @_statistics on id, price from @",
    "create trigger t before update on @ for each row execute function suppress_redundant_updates_trigger()",
    "create rule r as on update to @ do nothing",
    "create policy p on @ using (true)",
    "create publication @_publication for table @",
    "create sequence @_numbers owned by @.id",
    "grant select on @ to $role",
    "grant select (id) on @ to $role",
    "comment on table @ is 'a'",
    "comment on column @.id is 'a'",
    "comment on index @_pkey is 'a'",
    "alter table @ owner to $role",
    "alter table @ add note text",
    "alter table @ add check (id > 0)",
    "alter table @ add unique (name)",
    "alter table @ add foreign key (id) references part",
    "alter table @ alter name set not null",
    "alter table @ alter name set default ''",
    "alter table @ alter name set statistics 5",
    "alter table @ alter name set storage main",
    "alter table @ alter name set compression pglz",
    "alter table @ alter name set (n_distinct = 3)",
    "alter table @ alter name type varchar(9) collate \"C\"",
    "alter table @ alter code type code",
    "alter table @ alter id add generated by default as identity",
    "alter table @ set (fillfactor = 70)",
    "alter table @ set (toast.autovacuum_enabled = off)",
    "alter table @ set unlogged",
    "alter table @ enable row level security",
    "alter table @ replica identity full",
    "alter table @ cluster on @_pkey",
    "alter table @ rename constraint @_pkey to @_key",
    "alter table @ drop constraint @_pkey, add primary key (id) deferrable",
    "alter table @ drop constraint @_pkey, add primary key (id) include (name)",
    "alter index @_pkey set (fillfactor = 70)",
];

#[test]
fn a_table_with_anything_attached_is_only_emptied() {
    let (project, db) = with_part("mode: replace");
    let role = unique_name("other");
    let tables = (0..ATTACHMENTS.len()).map(|number| format!("t{number}"));
    tables.clone().for_each(|table| project.copy(&table, &format!("db.{table}"), "db.part", "mode: replace"));
    project.run_with(&[]);
    db.execute(&format!("create role {role}"));
    let attach = |(table, sql): (String, &&str)| db.execute(&sql.replace('@', &table).replace("$role", &role));
    tables.clone().zip(ATTACHMENTS).for_each(attach);
    let plain = identity(&db, "mirror");
    let before: Vec<_> = tables.clone().map(|t| identity(&db, &t)).collect();
    project.run_with(&[]);
    assert_ne!(identity(&db, "mirror"), plain);
    for ((table, sql), before) in tables.zip(ATTACHMENTS).zip(before) {
        assert_eq!((identity(&db, &table), db.count(&table)), (before, 3), "{sql}");
    }
}

#[test]
fn a_database_that_would_tell_the_difference_keeps_its_tables() {
    for setting in [
        "alter default privileges grant select on tables to public",
        "create publication everything for all tables",
        "create function noted() returns event_trigger language plpgsql as 'begin end';
         create event trigger noted on sql_drop execute function noted()",
        "select pg_create_logical_replication_slot(current_database(), 'pgoutput', true)",
    ] {
        let (project, db) = with_part("mode: replace");
        project.run();
        let before = identity(&db, "mirror");
        db.execute(setting);
        assert_eq!(project.run(), (3, 0, 3));
        assert_eq!(identity(&db, "mirror"), before, "{setting}");
    }
}

#[test]
fn what_is_attached_while_the_load_waits_stays() {
    for (early, late) in [
        ("create index on mirror (name)", "select 1"),
        ("table mirror", "grant select on mirror to public"),
        ("table mirror", "grant select (id) on mirror to public"),
        ("table mirror", "create view shown as table mirror"),
    ] {
        let (project, db) = with_part("mode: replace");
        project.run();
        let before = identity(&db, "mirror");
        let other = db.connect_again();
        other.execute(&format!("begin; {early}"));
        let run = project.command(&["run", "--json"]).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        wait_until("the run waits", || db.count(&format!("pg_locks where relation = {before} and not granted")) > 0);
        other.execute(&format!("{late}; commit"));
        assert_eq!(Outcome::of(&["run"], run.wait_with_output().unwrap()).exited(0).changes(), (3, 0, 3));
        assert_eq!((identity(&db, "mirror"), db.count("mirror")), (before, 3), "{early}; {late}");
    }
}
