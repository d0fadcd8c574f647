//! What the site says of the last runs.

use itertools::Itertools;
use regex::Regex;

use super::{document, two_tables};
use crate::support::browser::Browser;
use crate::support::{Db, Kind, Outcome, Project};

/// The counts that are not zero. That of slow flows is left out, since it depends on how busy the machine is.
const COUNTS: &str = "#counts button:enabled:not(.slow)";

/// Holds the first screen, the graph and the list to what `run --json` said. A flow's table has its name.
fn assert_shows(browser: &Browser, project: &Project, run: &Outcome) {
    browser.open(&project.path("site/index.html"));
    let statuses = run.statuses();
    for status in ["failed", "skipped", "ok"] {
        let flows = statuses.keys().filter(|flow| statuses[*flow] == status).map(String::as_str).collect_vec();
        browser.shows(&format!("#counts .{status} b"), &[&flows.len().to_string()]);
        browser.shows(&format!("#flow-list tr:has(td:nth-child(2) .{status}) td:first-child a"), &flows);
        if status != "ok" {
            browser.shows(&format!(".card.has-{status} small a"), &flows);
        }
    }
}

#[test]
fn the_status_is_what_run_printed() {
    let db = Db::new(Kind::Sqlite);
    let project = Project::empty();
    project.configure(&[("db", &db.url), ("files", "file:.")], "");
    project.write("orders.csv", "id,total\n1,2\n");
    project.write("rates.csv", "id,rate\n1,2\n");
    project.copy("orders", "db.orders", "files.\"orders.csv\"", "key: [id]");
    project.copy("backup", "files.\"backup.csv\"", "files.\"orders.csv\"", "mode: replace");
    project.copy("rates", "db.rates", "files.\"rates.csv\"", "key: [id]");
    project.copy("sales", "db.sales", "db.orders", "");
    project.copy("mart", "db.mart", "db.sales", "");
    project.copy("export", "files.\"export.csv\"", "db.mart", "mode: replace");
    let browser = Browser::start();
    document(&project);
    browser.open(&project.path("site/index.html"));
    browser.shows(COUNTS, &["6 not run"]);

    project.run_with(&[]);
    project.copy("newest", "db.newest", "db.mart", "");
    project.remove("orders.csv");
    let run = project.call(&["run", "--json"]);
    project.write("orders.csv", "id,total\n1,2\n");
    document(&project);
    assert_shows(&browser, &project, &run);
    assert!(browser.texts("#latest")[0].contains("2 failed, 4 skipped, 1 ok"));
    assert!(
        Regex::new(r"^Written \d{4}-\d\d-\d\d \d\d:\d\d:\d\d UTC$").unwrap().is_match(&browser.texts(".written")[0])
    );
    browser.click("#counts button", "2 failed");
    browser.shows("#flow-list td:first-child a", &["orders", "backup"]);

    browser.click("#flow-list a", "orders");
    browser.shows("h1 + #last-run .badge:not(.slow)", &["failed"]);
    assert!(browser.texts("#last-run pre")[0].contains("orders.csv"));
    browser.open(&project.path("site/flow/sales.html"));
    browser.shows("#last-run :is(.badge, a)", &["skipped", "orders"]);

    // A run of one flow leaves the others as they last were.
    project.run_with(&["orders"]);
    document(&project);
    browser.open(&project.path("site/index.html"));
    browser.shows(COUNTS, &["1 failed", "4 skipped", "2 ok"]);
    assert!(browser.texts("#latest")[0].contains("UTC: 1 ok."));
    let run = project.run_with(&[]);
    document(&project);
    assert_shows(&browser, &project, &run);
    browser.assert_no_complaints();
}

#[test]
fn a_pattern_marks_only_the_table_that_failed_and_shows_no_value() {
    let (project, source) = two_tables(Kind::Sqlite);
    let target = Db::new(Kind::Sqlite);
    project.configure(&[("db", &source.url), ("dwh", &target.url)], "");
    project.copy("raw", "dwh.*", "db.*", "");
    project.run_with(&[]);
    source.execute("insert into u values (1, 'erika@example.org', 1)");
    project.fails(&["run"]).says("erika");
    document(&project);
    let browser = Browser::start();
    browser.open(&project.path("site/index.html"));
    browser.shows(COUNTS, &["1 failed"]);
    browser.shows(".card.has-failed .name", &["dwh.u"]);
    for file in glob::glob(project.path("site/**/*.*").to_str().unwrap()).unwrap() {
        assert!(!std::fs::read_to_string(file.unwrap()).unwrap().contains("erika"));
    }
}

#[test]
fn slowdowns_are_marked_and_the_list_sorts() {
    let (project, db) = two_tables(Kind::Sqlite);
    // Each flow has its usual seconds, and those of its last run.
    let flows = [("jittery", 0.01, 0.5), ("long", 7200.0, 7300.0), ("slowed", 1.0, 3600.0)];
    flows.iter().for_each(|(name, ..)| project.copy(name, &format!("db.{name}"), "db.t", ""));
    (0..3).for_each(|_| _ = project.run_with(&[]));
    project.copy("unrun", "db.unrun", "db.t", "");
    for (name, usual, last) in flows {
        let is_last = format!("started = (select max(started) from _downflow_runs where flow = '{name}')");
        db.execute(&format!(
            "update _downflow_runs set seconds = case when {is_last} then {last} else {usual} end where flow = '{name}'"
        ));
    }
    document(&project);
    let browser = Browser::start();
    browser.open(&project.path("site/index.html"));
    browser.shows(
        "#flow-list tr:has(.badge.slow) :is(td:first-child a, .number, .badge.slow)",
        &["slowed", "1 h 0 min", "slow: usually 1.00 s"],
    );
    browser.shows(".card.has-slow .name", &["db.slowed"]);
    let order = || browser.texts("#flow-list td:first-child a").join(" ");
    assert_eq!(order(), "slowed jittery long unrun");
    for (header, sorted) in [
        ("Duration", "long slowed jittery unrun"),
        ("Duration", "jittery slowed long unrun"),
        ("Trend", "slowed long jittery unrun"),
    ] {
        browser.click("#flow-list th button", header);
        assert_eq!(order(), sorted, "{header}");
    }
    browser.reload();
    assert_eq!(order(), "slowed long jittery unrun");
    browser.assert_no_complaints();
}

#[test]
fn test_results_are_shown_without_their_rows() {
    let (project, db) = two_tables(Kind::Sqlite);
    db.insert("t", ["1, 987654, 1, 1".to_owned(), "2, 987654, 1, 1".to_owned()]);
    let tests = |severity: &str| {
        format!("tests: [{{name: filled, not_null: [a]}}, {{name: distinct, unique: [a], severity: {severity}}}]")
    };
    project.copy("lenient", "db.lenient", "db.t", &tests("warn"));
    project.copy("strict", "db.strict", "db.t", &tests("error"));
    project.fails(&["run"]).says("987654");
    document(&project);
    let browser = Browser::start();
    browser.open(&project.path("site/index.html"));
    browser.shows(COUNTS, &["1 failed", "1 warned by a test", "1 ok"]);
    browser.shows("#flow-list td:nth-child(6)", &["1 failed 1 ok", "1 warned 1 ok"]);
    browser.click("#flow-list a", "lenient");
    browser.shows(".tests td:not(.number)", &["filled", "ok", "distinct", "warned"]);
    for file in glob::glob(project.path("site/**/*.*").to_str().unwrap()).unwrap() {
        assert!(!std::fs::read_to_string(file.unwrap()).unwrap().contains("987654"));
    }
}
