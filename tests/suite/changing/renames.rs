//! A target or one of its columns gets another name.

use super::{CITIES, loading_into};
use crate::support::{Db, Kind, Project, assert_same_rows, on_each_kind};

fn a_renamed_column_keeps_its_past(kind: Kind) {
    for mode in ["history", "changes"] {
        let (project, src, dst) = loading_into(kind, CITIES);
        let flow = |column: &str, options: &str| {
            project.query(
                "dim",
                "dst.dim",
                &format!("select id, {column} from src.c"),
                &format!("mode: {mode}, {options}"),
            )
        };
        flow("city", "");
        project.run_with(&[]);
        src.execute("update c set city = 'Gera' where id = 1");
        flow("city as town", "");
        project.refuses(&["run"]).says("renamed_columns: {city: town}");
        flow("city as town", "renamed_columns: {cty: town}");
        project.refuses(&["run"]).says("did you mean `city`");
        flow("city as town", "renamed_columns: {city: town}");
        project.succeeds(&["check"]).says("the next run will rename column city to town");
        project.succeeds(&["explain"]).says("RENAME COLUMN");
        project.kill_at("renamed", &["run"]);
        assert_eq!([project.run(), project.run()], [(0, 1, 0), (0, 0, 0)]);
        assert_eq!(dst.lines("select town from dim where id = 1 order by town"), ["Gera", "Kiel"]);
        flow("code", "renamed_columns: {city: town}");
        project.refuses(&["run"]).says("stop filling `town`");
        flow("code", "renamed_columns: {}");
        project.run_with(&[]);
    }
}

fn a_renamed_table_keeps_its_rows_state_and_runs(kind: Kind) {
    for mode in ["sync", "history, surrogate_key: sk", "changes"] {
        let (project, src, dst) = loading_into(kind, CITIES);
        project.copy("dim", "dst.dim", "src.c", &format!("mode: {mode}"));
        project.run_with(&[]);
        src.execute("update c set city = 'Gera' where id = 1");
        project.run_with(&[]);
        let kept = dst.all("dim");
        let own_tables = dst.tables().len();
        project.query(
            "dim",
            "dst.city",
            "select id, code, city as name from src.c",
            &format!("mode: {mode}, renamed_from: dst.dim, renamed_columns: {{city: name}}"),
        );
        project.query("mart", "dst.mart", "select distinct name from dst.city", "mode: replace");
        project.succeeds(&["check"]).says("will rename the table");
        project.remove("flows/mart.yaml");
        project.run_with(&[]).says("renamed the table");
        assert_eq!(project.run(), (0, 0, 0));
        assert_same_rows(dst.all("city"), kept);
        assert_eq!((dst.user_tables(), dst.tables().len()), (vec!["city".into()], own_tables));
        assert_eq!(dst.lines("select target, count(*) from _downflow_runs group by target"), ["city|4"]);
        assert_eq!(dst.lines("select target from _downflow_state"), ["city"]);
    }
}

on_each_kind!(a_renamed_column_keeps_its_past, a_renamed_table_keeps_its_rows_state_and_runs);

#[test]
fn a_table_moves_to_a_new_schema_and_keeps_its_delta() {
    let src = Db::postgres();
    let dst = Db::postgres();
    src.execute(CITIES);
    let project = Project::with(&[("src", &src), ("dst", &dst)]);
    project.copy("raw", "dst.raw_*", "src.*", "");
    project.run_with(&[]);
    project.copy("raw", "dst.raw.*", "src.*", "renamed_from: dst.raw_*");
    project.run_with(&[]).never_says("compared every row");
    assert_eq!(dst.count("raw.c"), 2);
    assert_eq!(dst.count("_downflow_digests"), 0);
}

#[test]
fn a_rename_takes_no_table_from_another_flow_and_overwrites_none() {
    let (project, _src, _dst) = loading_into(Kind::Postgres, CITIES);
    project.copy("old", "dst.old", "src.c", "mode: history");
    project.run_with(&[]);
    project.copy("new", "dst.new", "src.c", "mode: history, renamed_from: dst.old");
    project.refuses(&["run", "new"]).says("`old` still loads it");
    project.copy("new", "dst.new", "src.c", "mode: history");
    project.run_with(&[]);
    project.remove("flows/old.yaml");
    project.copy("new", "dst.new", "src.c", "mode: history, renamed_from: dst.old");
    project.refuses(&["run"]).says("is there already");
}
