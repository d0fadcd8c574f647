//! The modes `changes` and `apply`.

use super::loaded;
use crate::support::{Db, Kind, Project, between, on_each_kind};

fn changes_that_were_read_may_be_deleted(kind: Kind) {
    between(Kind::Postgres, kind, |project, src, dst| {
        loaded(project, src, "mode: changes");
        let first = dst.value("SELECT max(_run) FROM copy");
        dst.execute("DELETE FROM copy");
        src.execute("UPDATE item SET name = 'x' WHERE id = 1; DELETE FROM item WHERE id = 2");
        assert_eq!(project.run_with(&["--full"]).changes(), (0, 1, 1));
        assert_eq!(
            dst.lines(&format!("SELECT id, name, version, _op FROM copy WHERE _run > {first}")),
            ["1|x|1|U", "2|NULL|NULL|D"]
        );
    });
}

fn lost_state_repeats_no_change(kind: Kind) {
    between(kind, kind, |project, src, dst| {
        loaded(project, src, "mode: changes");
        src.execute("UPDATE item SET name = 'x' WHERE id = 1; DELETE FROM item WHERE id = 2");
        project.run();
        dst.lose_state();
        src.execute("DELETE FROM item WHERE id = 3");
        assert_eq!((project.run(), dst.count("copy")), ((0, 0, 1), 6));
        dst.execute("DROP TABLE copy");
        assert_eq!(project.run(), (1, 0, 0));
    });
}

fn the_highest_sequence_wins_and_bad_changes_are_named(kind: Kind) {
    between(kind, kind, |project, src, dst| {
        src.execute("CREATE TABLE feed (id int, name varchar(9), op varchar(1), seq int)");
        src.execute("INSERT INTO feed VALUES (1, 'old', 'B', 3), (1, 'new', 'u', 3), (1, 'first', 'I', 1), (2, 'x', 'I', 1), (2, NULL, 'D', 2)");
        project.copy("copy", "dst.copy", "src.feed", "mode: apply, key: id, operation: op, sequence: seq");
        assert_eq!((project.run(), dst.lines("SELECT * FROM copy")), ((1, 0, 0), vec!["1|new".into()]));
        src.execute("INSERT INTO feed VALUES (77, '', 'X', 4)");
        project.fails(&["run"]).says("\"X\"").says("id = 77");
        src.execute("UPDATE feed SET op = 'I' WHERE id = 77; INSERT INTO feed VALUES (77, '', 'U', 4)");
        project.fails(&["run"]).says("several rows with the key id = 77");
    });
}

on_each_kind!(
    changes_that_were_read_may_be_deleted,
    lost_state_repeats_no_change,
    the_highest_sequence_wins_and_bad_changes_are_named
);

#[test]
fn the_example_built_by_hand_loads_what_the_one_line_form_does() {
    let project = Project::empty();
    let example = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/checksums");
    for file in
        glob::glob(&format!("{}/**/*.yaml", glob::Pattern::escape(example.to_str().unwrap()))).unwrap().flatten()
    {
        project.write(file.strip_prefix(&example).unwrap().to_str().unwrap(), std::fs::read(&file).unwrap());
    }
    let erp = Db::postgres();
    let dwh = Db::postgres();
    project.write(".env", format!("ERP_URL={}\nDWH_URL={}", erp.url, dwh.url));
    erp.execute(&std::fs::read_to_string(example.join("erp.sql")).unwrap());
    project.run_with(&[]);
    erp.execute("UPDATE material SET price = 1 WHERE id = 1; DELETE FROM material WHERE id = 2; INSERT INTO material VALUES (9, 'new', 2)");
    let outcome = project.run_with(&[]);
    assert_eq!([outcome.changes_in("dwh.material"), outcome.changes_in("dwh.material_by_hand")], [(1, 1, 1); 2]);
    assert_eq!(dwh.lines("SELECT * FROM material_by_hand"), erp.lines("SELECT * FROM material"));
}
