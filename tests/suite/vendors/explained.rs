//! `explain --dialect`, whose statements are kept as snapshots, and what a user is told on connecting.

use itertools::Itertools;

use super::{DIALECTS, reference};
use crate::support::{Db, Project};

const QUERIES: [&str; 6] = [
    "select id, row_hash(n, price, name, ok, day, seen) as hash from db.item",
    "select i.id, decode(i.n > 0, 'up', i.n < 0, null, 'flat') as trend, i.n > 0 as is_up, trim(t.label) || '!' as label
     from db.item i left join db.tag t on t.label = i.name and t.day = i.day where i.name like 'a%' and i.ok",
    "select name, sum(price) as total, avg(price) as mean, rank() over (order by sum(price) desc) as place
     from db.item where day >= date '2020-01-01' - interval '1 year' group by name",
    "select id, (select max(cost) from db.tag where tag.item_id = item.id) as most from db.item order by name limit 3",
    "select name from db.item except select label from db.tag union select 'x'",
    "with few as (select id, n from db.item where n < 5) select a.id + b.n as total from few a join few b on a.n = b.id",
];

const MODES: [&str; 7] = [
    "mode: sync",
    "mode: upsert",
    "mode: replace",
    "mode: append",
    "mode: history, surrogate_key: version",
    "mode: changes",
    "mode: apply, key: [id], operation: op",
];

/// Without the time of the run, nor the number that stands for a flow's definition.
fn script(project: &Project, dialect: &str) -> String {
    let plan = project.plan(&["--dialect", dialect]);
    let mut statements =
        plan["statements"].as_array().unwrap().iter().map(|statement| statement["sql"].as_str().unwrap());
    let text = format!("-- {}; {}\n{};", plan["pushdown"], plan["delta"], statements.join(";\n"));
    let varying = [
        (r"'20\d\d-\d\d-\d\d \d\d:\d\d:\d\d\.\d+'", "NOW"),
        (r"\b\d{16}\b", "RUN"),
        (r"TO_CHAR\(\d{17,},", "TO_CHAR(BASIS,"),
    ];
    varying
        .iter()
        .fold(text, |text, (pattern, name)| regex::Regex::new(pattern).unwrap().replace_all(&text, *name).into())
}

#[test]
fn queries_stay_as_reviewed() {
    let db = reference("");
    let project = Project::with(&[("db", &db)]);
    for dialect in DIALECTS {
        let explained = |sql| {
            project.query("q", "db.q", sql, "mode: replace, pushdown: full");
            script(&project, dialect)
        };
        insta::assert_snapshot!(format!("queries_{dialect}"), QUERIES.map(explained).join("\n\n"));
    }
}

#[test]
fn each_modes_statements_stay_as_reviewed() {
    let db = reference("");
    let project = Project::with(&[("db", &db)]);
    let mut scripts = DIALECTS.map(|_| Vec::new());
    for (number, mode) in MODES.iter().enumerate() {
        let operation = if mode.contains("apply") { ", cast('U' as varchar(1)) as op" } else { "" };
        project.query(
            "q",
            &format!("db.target_{number}"),
            &format!("select id, label, cost{operation} from db.tag"),
            mode,
        );
        project.run();
        for (scripts, dialect) in scripts.iter_mut().zip(DIALECTS) {
            scripts.push(format!("-- {mode}\n{}", script(&project, dialect)));
        }
    }
    for (scripts, dialect) in scripts.iter().zip(DIALECTS) {
        insta::assert_snapshot!(format!("modes_{dialect}"), scripts.join("\n\n"));
    }
}

#[test]
fn the_hash_deltas_statements_stay_as_reviewed() {
    let src = reference("");
    let dst = Db::postgres();
    let project = Project::with(&[("src", &src), ("dst", &dst)]);
    project.query("q", "dst.item", "select id, price, name, ok, day, seen from src.item", "");
    project.run();
    for dialect in DIALECTS {
        insta::assert_snapshot!(format!("hash_{dialect}"), script(&project, dialect));
    }
}

#[test]
fn what_data_services_cannot_push_is_one_statement_in_each_dialect() {
    let db = reference("");
    db.execute("create function net(numeric, numeric) returns numeric immutable return $1 * (1 - $2)");
    let project = Project::with(&[("db", &db), ("lib", &db)]);
    let classes = (0..40).map(|size| format!("decode(n = {size}, 'class {size}', ")).join("");
    let sql = format!(
        "select i.id, lib.net(price, cost) as net, ltrim_blanks(rtrim_blanks(label)) as note, {classes}'other'{} as class,
         decode(code = 'ab', null, 'B') as flag from db.item i join
         (select * from db.tag where label = 'a' union all select * from db.tag where label = 'A') t on item_id = i.id",
        ")".repeat(40)
    );
    project.query("q", "db.q", &sql, "mode: replace, pushdown: full");
    for dialect in DIALECTS.into_iter().chain(["postgres", "mysql", "mariadb"]) {
        let plan = project.plan(&["--dialect", dialect]);
        let statements =
            plan["statements"].as_array().unwrap().iter().map(|statement| statement["sql"].as_str().unwrap());
        let insert = statements.filter(|sql| sql.contains("SELECT")).exactly_one().ok().unwrap();
        assert!(
            insert.starts_with(if dialect == "oracle" { "INSERT /*+ APPEND */ INTO" } else { "INSERT INTO" }),
            "{insert}"
        );
    }
    assert_eq!(db.tables(), ["item", "node", "raw", "tag"]);
}

#[test]
fn a_disguise_keeps_variables_and_says_what_is_declined() {
    let db = reference("");
    let project = Project::with(&[("db", &db)]);
    project.declare("variables: {last: {sql: select max(name) from db.item where ok}}");
    project.query("q", "db.q", "select id, initcap(name) as name from db.item where name = $last", "mode: replace");
    for (dialect, product) in DIALECTS.into_iter().zip(["HANA", "Oracle", "SQL Server"]) {
        let plan = project.plan(&["--dialect", dialect]);
        assert_eq!(plan["local"][0]["reason"], format!("{product} has no exact equivalent of initcap(text)"));
    }
    assert_eq!(project.plan(&["--dialect", "sqlite"])["pushdown"], "full");
    project.refuses(&["explain", "--dialect", "db2"]).says("hana");
}

#[test]
fn what_saps_tables_need_is_pushed_and_keeps_the_hash_delta() {
    let src = Db::postgres();
    let dst = Db::sqlite();
    src.execute("create table vbap (vbeln varchar(10) primary key, erdat varchar(8), erzet varchar(6), umref float8, netwr varchar(20))");
    let project = Project::with(&[("src", &src), ("dst", &dst)]);
    let sql = "select vbeln, umref, alpha_out(vbeln) as a, alpha_in(vbeln, 18) as b, sap_date(erdat) as c, sap_time(erzet) as d,
        to_decimal(netwr, ',', '.', 2) as e, try_cast(vbeln as bigint) as f, is_valid_date(erdat, 'YYYYMMDD') as g,
        add_months(to_date(erdat, 'YYYYMMDD'), 1) as h, date_diff(sap_date(erdat), date '2020-01-01', 'D') as i from src.vbap";
    project.query("q", "dst.q", sql, "pushdown: source");
    for dialect in DIALECTS {
        let plan = project.plan(&["--dialect", dialect]);
        assert!(plan["delta"].as_str().unwrap().starts_with("hash"), "{dialect}: {}", plan["delta"]);
    }
}

#[test]
fn connecting_warns_once_and_shows_no_password() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || listener.incoming().for_each(drop));
    let project = Project::empty();
    project.copy("q", "b.copy", "a.orders", "");
    for scheme in DIALECTS {
        let url = format!("{scheme}://me:s3cret@{address}/shop");
        project.configure(&[("a", &url), ("b", &url)], "");
        let output = project.command(&["check"]).output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert_eq!(
            (output.status.code(), said.matches("is experimental, and untested").count()),
            (Some(1), 1),
            "{said}"
        );
        assert!(said.contains(&format!("cannot connect to {address}")) && !said.contains("s3cret"), "{said}");
        project.configure(&[("a", &format!("{url}?sslmode=maybe")), ("b", &format!("{url}?colour=red"))], "");
        project.refuses(&["check"]).says("choose from");
    }
}
