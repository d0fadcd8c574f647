use super::loaded;
use crate::support::{Db, Kind, Project, between, on_each_kind, on_each_route};

fn versions_follow_one_another(project: &Project, src: &Db, dst: &Db) {
    loaded(project, src, "mode: history, track: [name], surrogate_key: sk");
    src.execute("UPDATE item SET name = 'x' WHERE id = 1; UPDATE item SET version = 9 WHERE id = 2; DELETE FROM item WHERE id = 3");
    assert_eq!(project.run(), (0, 2, 1));
    src.execute("INSERT INTO item VALUES (3, 'back', 3)");
    assert_eq!(project.run(), (1, 0, 0));
    assert_eq!(
        dst.lines("SELECT sk, id, name, version FROM copy WHERE is_current = TRUE AND valid_to IS NULL"),
        ["2|2|b|9", "4|1|x|1", "5|3|back|3"]
    );
    assert_eq!(
        dst.lines("SELECT a.sk, b.sk FROM copy a JOIN copy b ON a.id = b.id AND a.valid_to = b.valid_from"),
        ["1|4"]
    );
    assert_eq!(dst.count("copy WHERE valid_from < '1900-01-02'"), 3);
    dst.lose_state();
    assert_eq!([project.run(), project.run_with(&["--full"]).changes()], [(0, 0, 0); 2]);
}

on_each_route!(versions_follow_one_another);

fn versions_start_at_their_effective_date_and_never_overlap(kind: Kind) {
    between(Kind::Sqlite, kind, |project, src, dst| {
        src.execute("CREATE TABLE price (id int PRIMARY KEY, amount int, since date); INSERT INTO price VALUES (1, 10, '2020-01-01')");
        project.copy("copy", "dst.copy", "src.price", "mode: history, effective: since");
        for change in ["amount = 10", "amount = 11, since = '2021-06-01'", "amount = 12, since = '2019-01-01'"] {
            src.execute(&format!("UPDATE price SET {change}"));
            project.run();
        }
        for (moment, amount) in [("2018-06-01", "10"), ("2020-06-01", "12"), ("2022-06-01", "12")] {
            let valid = format!("valid_from <= '{moment}' AND (valid_to > '{moment}' OR valid_to IS NULL)");
            assert_eq!(dst.lines(&format!("SELECT amount FROM copy WHERE {valid}")), [amount]);
        }
        assert_eq!((dst.count("copy"), dst.count("copy WHERE valid_to < valid_from")), (3, 0));
    });
}

fn a_new_column_is_filled_without_a_new_version(kind: Kind) {
    between(kind, kind, |project, src, dst| {
        loaded(project, src, "mode: history");
        src.execute("ALTER TABLE item ADD COLUMN plant int DEFAULT 7");
        assert_eq!((project.run(), dst.count("copy WHERE plant = 7"), dst.count("copy")), ((0, 3, 0), 3, 3));
        src.execute("UPDATE item SET plant = 8 WHERE id = 1");
        assert_eq!((project.run(), dst.count("copy")), ((0, 1, 0), 4));
    });
}

on_each_kind!(versions_start_at_their_effective_date_and_never_overlap, a_new_column_is_filled_without_a_new_version);

#[test]
fn the_past_is_guarded_against_another_mode_and_an_empty_source() {
    between(Kind::Sqlite, Kind::Sqlite, |project, src, dst| {
        loaded(project, src, "mode: history");
        src.execute("DELETE FROM item");
        project.fails(&["run"]).says("allow_empty");
        project.copy("copy", "dst.copy", "src.item", "mode: replace, allow_empty: true");
        project.refuses(&["run"]).says("downflow reset dst.copy");
        assert_eq!(dst.count("copy WHERE is_current"), 3);
        project.succeeds(&["reset", "dst.copy"]);
        assert_eq!(project.run(), (0, 0, 3));
    });
}
