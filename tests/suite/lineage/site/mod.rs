//! `downflow docs`, and its pages in Chromium.

mod graphs;
mod runs;

use serde_json::json;

use super::two_tables;
use crate::support::browser::{Browser, key};
use crate::support::{Db, Kind, Project, on_each_kind};

on_each_kind!(descriptions_and_runs_are_shown);

fn document(project: &Project) {
    project.succeeds(&["docs", "--out", project.path("site").to_str().unwrap()]);
}

fn shop() -> (Project, Db) {
    let (project, db) = two_tables(Kind::Sqlite);
    project.configure(&[("db", &db.url), ("files", "file:.")], "");
    project.write("rates.csv", "id,rate\n1,2\n");
    project.flow(
        "first",
        "
        description: Sums at the rate of the day.
        steps:
          sums: select id, a + b as total from db.t where c > 0
          rated: select id, total * rate as total from sums join files.\"rates.csv\" using (id)
          unused: select d from db.u
        targets: [{table: db.first, from: rated, key: [id]}]",
    );
    project.query("second", "db.second", "select id, total * 2 as twice from db.first", "");
    (project, db)
}

/// The least contrast between any text and what is behind it, as WCAG measures it.
const LEAST_CONTRAST: &str = r"(() => {
    const channels = (colour) => colour.match(/[\d.]+/g).map((part) => part / (colour.startsWith('rgb') ? 255 : 1));
    const linear = (part) => (part <= 0.04045 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4);
    const light = (colour) => [0.2126, 0.7152, 0.0722].reduce((sum, share, at) => sum + share * linear(channels(colour)[at]), 0.05);
    const behind = (e) => ((colour) => (channels(colour)[3] === 0 ? behind(e.parentElement) : colour))(getComputedStyle(e).backgroundColor);
    const ratios = all('main *').filter((e) => e.firstChild?.data?.trim()).map((e) => light(getComputedStyle(e).color) / light(behind(e)));
    return Math.min(...ratios.map((ratio) => Math.max(ratio, 1 / ratio)));
})()";

#[test]
fn the_pages_work_by_mouse_and_by_keyboard() {
    let (project, _db) = shop();
    let browser = Browser::start();
    document(&project);
    browser.open(&project.path("site/index.html"));
    assert_eq!(browser.eval("all('#graph path[d]').length"), 3);
    browser.click("#graph a", "first");
    browser.shows(".card.step small", &["runs in db", "runs in downflow, reading files", "no target loads its rows"]);
    assert_eq!(browser.eval("new Set(all('.card.step').map(e => getComputedStyle(e).borderColor)).size"), 3);
    let page = browser.texts("main").concat();
    assert!(
        page.contains("is a folder of files") && page.contains("SELECT") && page.contains("a + b as total"),
        "{page}"
    );

    browser.click("h2 a", "db.first");
    browser.click("#columns button", "total");
    browser.shows(".row.before", &["a", "b", "rate"]);
    browser.shows(".row.after", &["twice"]);
    browser.click("label", "also what picks its rows");
    browser.shows(".row:not(.before, .after, .chosen)", &["which rows", "c", "id", "id"]);

    browser.press("/twice");
    browser.shows("#results a", &["columndb.second.twice"]);
    browser.press(key::ENTER);
    browser.shows(".row.chosen", &["twice"]);
    browser.press(&[key::TAB, key::TAB, key::LEFT].concat());
    browser.shows(":focus", &["total"]);
    browser.press(key::ENTER);
    browser.shows("#columns [aria-pressed=true]:focus", &["total"]);
    browser.press("/day");
    browser.press(&[key::DOWN, key::ENTER].concat());
    browser.shows("h1", &["Flow first"]);

    for page in ["index.html", "flow/first.html", "table/db.first.html"] {
        let backgrounds = ["light", "dark"].map(|scheme| {
            browser.prefer(scheme);
            browser.open(&project.path(&format!("site/{page}")));
            let contrast = browser.eval(LEAST_CONTRAST);
            assert!(contrast.as_f64().unwrap() >= 4.5, "{page} in {scheme}: {contrast}");
            browser.eval("getComputedStyle(document.body).backgroundColor")
        });
        assert_ne!(backgrounds[0], backgrounds[1]);
    }
    browser.assert_no_complaints();
}

#[test]
fn a_users_text_stays_text() {
    let (project, db) = two_tables(Kind::Postgres);
    let browser = Browser::start();
    let markup = "</script><img src=x onerror=alert(1)>";
    let column = "<b>50% & more+";
    project.configure(&[("db", &db.url_as("postgres:hunter2"))], "");
    let steps = json!({markup: format!("select id, a as \"{column}\" from db.t")});
    project.flow(
        "Ä #1?",
        &json!({"description": markup, "steps": steps, "targets": [{"table": "db.\"../<i>\""}]}).to_string(),
    );
    document(&project);
    browser.open(&project.path("site/index.html"));
    browser.click("#graph a", "Ä #1?");
    browser.shows(".description, .step .name", &[markup, markup]);
    browser.press(&["/more", key::ENTER].concat());
    browser.shows(".row.chosen", &[column]);
    browser.assert_no_complaints();
    for file in glob::glob(project.path("site/**/*.*").to_str().unwrap()).unwrap() {
        let text = std::fs::read_to_string(file.unwrap()).unwrap();
        assert!(["<img", "<b>50", "hunter2", "http"].iter().all(|unwanted| !text.contains(unwanted)), "{text}");
    }
}

#[test]
fn search_finds_steps_and_quoted_names() {
    let (project, _db) = shop();
    project.query("odd", "db.\"Order Items\"", "select id, a as \"Net Price\" from db.t", "");
    let browser = Browser::start();
    document(&project);
    for (typed, found) in [
        ("rated", "stepfirst.rated"),
        ("files.rates.csv.rate", "columnfiles.\"rates.csv\".rate"),
        ("db.\"Order Items\".\"Net Price\"", "columndb.\"Order Items\".\"Net Price\""),
        ("order items.net price", "columndb.\"Order Items\".\"Net Price\""),
    ] {
        browser.open(&project.path("site/index.html"));
        browser.press(&format!("/{typed}"));
        browser.shows("#results a", &[found]);
    }
    browser.open(&project.path("site/index.html"));
    browser.press(&["/rated", key::ENTER].concat());
    browser.shows(
        "section:target code",
        &["select id, total * rate as total from sums join files.\"rates.csv\" using (id)"],
    );
}

#[test]
fn nothing_overflows_or_hides_with_long_names_or_on_a_phone() {
    let (project, db) = two_tables(Kind::Sqlite);
    let long = "revenue_by_customer_and_month_".repeat(2);
    let columns =
        (0..60).map(|number| format!(", a + {number} as column_of_the_wide_table_{number}")).collect::<String>();
    project.query(&long, &format!("db.{long}"), &format!("select id, 6 / b as share{columns} from db.t"), "");
    db.insert("t", ["1, 1, 1, 1".to_owned()]);
    project.run();
    db.execute("update t set b = 0");
    project.fails(&["run"]);
    document(&project);
    let browser = Browser::start();
    // A graph scrolls inside its own frame.
    let overflowing = "all('body *:not(.graph *)').filter(e => e.checkVisibility() && e.getBoundingClientRect().right > \
        document.documentElement.clientWidth + 1).map(e => e.outerHTML.slice(0, 80))";
    let is_in_sight = |selector: &str| {
        let top = browser.eval(&format!("document.querySelector('{selector}').getBoundingClientRect().top"));
        (0.0..700.0).contains(&top.as_f64().unwrap())
    };
    for width in [1000, 390] {
        browser.resize(width, 800);
        for page in ["index".into(), format!("flow/{long}"), format!("table/db.{long}")] {
            browser.open(&project.path(&format!("site/{page}.html")));
            browser.eval("all('details').forEach(e => e.open = true)");
            assert_eq!(browser.eval(overflowing), json!([]), "{page} at {width}");
            assert!(page.starts_with("table") || is_in_sight(".notice.failed pre"), "{page} at {width}");
        }
        for column in ["column_of_the_wide_table_59", "share"] {
            browser.click("#columns button", column);
            browser.shows(".row.chosen", &[column]);
            assert!(is_in_sight("#sources"), "{column} at {width}");
        }
    }
    browser.assert_no_complaints();
}

fn descriptions_and_runs_are_shown(kind: Kind) {
    let (project, db) = two_tables(kind);
    match kind {
        Kind::Postgres | Kind::Duckdb => {
            db.execute("comment on table t is 'Parts'; comment on column t.a is 'In stock'")
        }
        Kind::Mysql => db.execute("alter table t comment 'Parts', modify a int comment 'In stock'"),
        Kind::Sqlite => {}
    }
    let described = "description: Shares, columns: {share: Of six, gone: Nothing}";
    project.query("q", "db.q", "select id, a as stock, 6 / b as share from db.t", described);
    project.succeeds(&["check"]).says("warning: there is no column `gone`");
    db.insert("t", (1..=1234).map(|id| format!("{id}, 1, 1, 1")));
    project.run();
    db.execute("update t set b = 0");
    project.fails(&["run"]);
    document(&project);
    let [source, target, flow] =
        ["table/db.t", "table/db.q", "flow/q"].map(|page| project.read(&format!("site/{page}.html")));
    assert!(kind == Kind::Sqlite || source.contains("Parts") && target.contains("In stock"));
    assert!(target.contains("Shares") && target.contains("Of six"));
    for page in [target, flow] {
        assert!(page.contains("1,234 inserted</title>") && page.contains("<rect class=\"failed\""), "{page}");
    }
}

#[test]
fn only_its_own_files_are_replaced() {
    let (project, _db) = shop();
    project.write("site/index.html", "mine");
    project.refuses(&["docs", "--out", project.path("site").to_str().unwrap()]).says("did not write it");
    project.remove("site/index.html");
    document(&project);
    project.write("site/flow/notes.html", "mine");
    project.remove("flows/second.yaml");
    project.query("broken", "db.broken", "select nothing from db.t", "");
    project.refuses(&["docs", "--out", project.path("site").to_str().unwrap()]);
    assert!(!project.path("site/flow/second.html").exists() && project.path("site/flow/notes.html").exists());
    assert!(project.read("site/flow/broken.html").contains("flows/broken.yaml:2"));
}
