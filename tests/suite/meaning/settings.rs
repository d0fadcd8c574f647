//! No setting of a server changes a result.

use crate::support::{Db, Project};

#[test]
fn postgres_settings_of_a_database_change_nothing() {
    let db = Db::postgres();
    db.execute(
        "create table t (id int primary key, note text, at timestamp, data bytea, words tsvector);
        insert into t select n, 'ab', '2024-07-01 10:00', 'x', 'word' from generate_series(1, 2000) n;
        create index on t using gin (words);
        create function public.length(text) returns int language sql as 'select -1'",
    );
    for setting in [
        "search_path = public, pg_catalog",
        "transform_null_equals = on",
        "timezone_abbreviations = 'Australia'",
        "array_nulls = off",
        "standard_conforming_strings = off",
        "quote_all_identifiers = on",
        "xmlbinary = hex",
        "gin_fuzzy_search_limit = 1",
        "enable_seqscan = off",
        "exit_on_error = on",
    ] {
        db.execute(&format!("alter database {} set {setting}", db.name));
    }
    let project = Project::with(&[("db", &db)]);
    let sql = "select length(note) as a, note = null as b, at at time zone 'EST' as c from db.t where id = 1";
    project.query("computed", "db.computed", sql, "mode: replace");
    project.flow(
        "native",
        r#"
steps:
  own:
    native: db
    sql: |
      select count(*) as a, ('{NULL}'::text[])[1] as b, 'a\b' as c, quote_ident('a') as d,
        xmlelement(name a, 'x'::bytea)::text as e
      from t where words @@ 'word'
targets: [{table: db.native, mode: replace}]"#,
    );
    project.run_with(&[]);
    assert_eq!(db.lines("select a, b is null, c = '2024-07-01 15:00Z' from computed"), ["2|1|1"]);
    assert_eq!(db.lines("select a, b is null, c, d, e from native"), [r"2000|1|a\b|a|<a>eA==</a>"]);
}

/// A hook stands in for a server's global settings, which other tests share: downflow sets its session up again after it.
#[test]
fn mysql_settings_change_nothing() {
    let db = Db::mysql();
    db.execute(
        "create table t (id int primary key, note varchar(9), at timestamp null, clock time);
        insert into t values (1, '12 x', null, '10:00'), (2, '12 x', null, '10:00')",
    );
    let mut settings = "max_error_count = 0, sql_select_limit = 1, max_join_size = 1, default_week_format = 2,
        explicit_defaults_for_timestamp = 0, completion_type = 'RELEASE', max_sort_length = 64"
        .replace('\n', "");
    if db.is_mariadb() {
        settings += ", default_regex_flags = 'EXTENDED', old_mode = 'ZERO_DATE_TIME_CAST'";
    }
    let project = Project::with(&[("db", &db)]);
    let flow = |steps: &str, table: &str| {
        let hook = format!("before: [{{datastore: db, sql: \"set {settings}\"}}]");
        project.flow(
            "copy",
            &format!("{hook}\nsteps: {{result: {steps}}}\ntargets: [{{table: db.{table}, mode: replace}}]"),
        );
        project.call(&["run"])
    };
    flow("\"select id, note ~ '2 x' as found, at from db.t\"", "found").exited(0);
    assert_eq!(db.lines("select id, found, at is null from found"), ["1|1|1", "2|1|1"]);
    flow("{native: db, sql: \"select week('2024-01-01') as a, year(cast(clock as datetime)) > 0 as b from t\"}", "own")
        .exited(0);
    assert_eq!(db.lines("select * from own"), ["0|1", "0|1"]);
    flow("select cast(note as int) as n from db.t", "numbers").exited(1).says("12 x");
}
