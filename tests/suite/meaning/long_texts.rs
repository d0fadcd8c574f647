//! MySQL and MariaDB look at only the start of a long value when they sort.

use crate::support::{Db, Project};

/// Rows 1 and 3 have the same text. That of row 2 is lower, but only in its last character.
fn with_texts_of(length: usize) -> (Project, Db) {
    let db = Db::mysql();
    db.execute(&format!(
        "create table t (id int primary key, note longtext, data longblob);
        insert into t (id, note) values (1, 'b'), (2, 'a'), (3, 'b');
        update t set note = repeat('x', {length}) || note;
        update t set data = note"
    ));
    (Project::with(&[("db", &db)]), db)
}

fn answer(project: &Project, db: &Db, sql: &str) -> Vec<String> {
    db.execute("drop table if exists answer");
    project.query("answer", "db.answer", sql, "mode: replace, pushdown: full");
    project.run();
    db.lines("select * from answer order by 1")
}

#[test]
fn long_values_are_told_apart() {
    for length in [17_000, 70_000] {
        let (project, db) = with_texts_of(length);
        for column in ["note", "data"] {
            let answer = |sql: &str| answer(&project, &db, &sql.replace('#', column));
            assert_eq!(
                answer("select id, row_number() over (partition by # order by id) as n from db.t"),
                ["1|1", "2|1", "3|2"]
            );
            assert_eq!(answer("select count(distinct id) as n from db.t group by #"), ["1", "2"]);
            assert_eq!(answer("select count(*) as n from (select distinct # from db.t) d"), ["2"]);
            assert_eq!(answer("select count(distinct #) as n from db.t"), ["2"]);
            assert_eq!(answer("select count(*) as n from (select # from db.t union select # from db.t) u"), ["2"]);
            let both = "select # from db.t where id = 1 intersect all select # from db.t where id = 2";
            assert_eq!(answer(&format!("select count(*) as n from ({both}) b")), ["0"]);
        }
    }
}

const SORTS: [(&str, &[&str]); 4] = [
    ("select id from db.t order by note, id limit 1", &["2"]),
    ("select id from db.t order by data, id limit 1", &["2"]),
    ("select id, rank() over (order by note) as n from db.t", &["1|2", "2|1", "3|2"]),
    ("select string_agg(id::text, '' order by note, id) as ids from db.t", &["213"]),
];

#[test]
fn long_values_are_sorted_by_all_their_bytes() {
    let (project, db) = with_texts_of(64_999);
    for (sql, expected) in SORTS {
        assert_eq!(answer(&project, &db, sql), expected, "{sql}");
    }
}

#[test]
fn a_sort_by_values_past_the_limit_fails() {
    let (project, db) = with_texts_of(70_000);
    for (sql, expected) in SORTS {
        db.execute("drop table if exists answer");
        project.query("answer", "db.answer", sql, "mode: replace");
        project.fails(&["run"]).says("cannot sort by 70001 bytes");
        project.run_with(&["--no-pushdown"]);
        assert_eq!(db.lines("select * from answer order by 1"), expected, "{sql}");
    }
}
