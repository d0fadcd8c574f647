//! Generates `docs/functions.md`, by binding a call of each function and asking each dialect to write it.

use indexmap::IndexMap;
use itertools::Itertools;

use super::Dialect;
use super::dialect::{duckdb::Duckdb, hana::Hana, local::Local, mssql::Mssql, mysql::Mysql, oracle::Oracle};
use super::dialect::{postgres::Postgres, sqlite::Sqlite, trino::Trino};
use crate::error::Result;
use crate::function::{self, Function};
use crate::plan::bind::{self, Binder, EmptyProject};
use crate::plan::parse::SqlText;
use crate::plan::{Plan, rules};
use crate::value::Type;

const INTRODUCTION: &str = "\
# Functions

<!-- Generated from the code by `DOWNFLOW_UPDATE_DOCS=1 cargo test --lib reference`. -->

Every function runs in downflow itself. These tables say which databases also run it. Where one does not, downflow
computes that part with the same result, and `explain` gives the reason. [SQL](sql.md) describes what they mean.

\"With constants\" means that the pattern, format or unit is a literal or a variable. Some constants are still
declined; [SQL in detail](sql-details.md#what-is-not-pushed-down) lists them. \"Inexact\" means that downflow has no exact equivalent
there, and \"intervals\" that the database lacks PostgreSQL's interval type. HANA, Oracle and SQL Server are
[untested live](experimental.md), and [ODBC](odbc.md) gets next to no function.
";

/// Calls whose arguments no signature describes, over the columns that `samples` gives them.
const OF_ANY_TYPE: &str = "coalesce(a, b); nvl(a, b); ifnull(a, b); nullif(a, b); greatest(a, b); least(a, b); \
    decode(test, a, b); ifthenelse(test, a, b); concat(a, b); concat_ws(text, a, b); row_hash(a, b); num_nulls(a, b); \
    num_nonnulls(a, b); now(); date_part('year', day); try_cast(text as integer)";
const AGGREGATES: &str = "count(a); sum(a); avg(a); min(a); max(a); any_value(a); string_agg(text, ','); \
    string_agg(text, text); bool_and(test); bool_or(test); every(test); variance(a); var_samp(a); var_pop(a); \
    stddev(a); stddev_samp(a); stddev_pop(a); percentile_cont(0.5) within group (order by a); \
    percentile_disc(0.5) within group (order by a); mode() within group (order by a); grouping(a)";
const WINDOWS: &str = "row_number() over w; rank() over w; dense_rank() over w; percent_rank() over w; \
    cume_dist() over w; ntile(4) over w; lag(a, 1, b) over w; lead(a, 1, b) over w; first_value(a) over w; \
    last_value(a) over w; nth_value(a, 2) over w; sum(a) over w; string_agg(text, ',') over w; gen_row_num(); \
    gen_row_num_by_group(a)";

fn bound(text: String) -> Result<Plan> {
    let catalog = EmptyProject::default();
    Binder::new(&catalog, None, 0).step("call", &SqlText { text, span: None }, None, None).map(rules::simplify)
}

/// Writes a cell for each database. `general` has columns for all its arguments, if the function allows that.
fn cells(general: Option<Plan>, with_constants: Plan) -> String {
    let mariadb = Mysql { is_mariadb: true, ..Mysql::default() };
    let dialects: [&dyn Dialect; 9] = [
        &Postgres::default(),
        &mariadb,
        &Mysql::default(),
        &Sqlite,
        &Duckdb::default(),
        &Trino::default(),
        &Hana,
        &Oracle::default(),
        &Mssql,
    ];
    super::query(&Local, &with_constants).unwrap();
    let takes_interval = with_constants.any_expr(|expr| expr.args.iter().any(|arg| arg.ty == Type::Interval));
    let cell = |dialect: &dyn Dialect| match super::query(dialect, &with_constants) {
        _ if general.as_ref().is_some_and(|plan| super::query(dialect, plan).is_ok()) => "pushed",
        Ok(_) => "with constants",
        Err(_) if takes_interval => "no: intervals",
        Err(_) => "no: inexact",
    };
    dialects.map(cell).join(" | ")
}

/// Returns a typical constant for an argument that users often give as one.
fn constant(function: &Function, position: usize) -> Option<&'static str> {
    let name = function.name.as_str();
    Some(match (&function.params[position], position) {
        (Type::Text(_), 0) if name == "timezone" => "'Europe/Berlin'",
        (Type::Text(_), 0) if matches!(name, "date_trunc" | "extract") => "'hour'",
        (_, 0) => return None,
        (Type::Int, _) => "2",
        (Type::Text(_), 1) if name == "to_decimal" => "','",
        (Type::Text(_), 2) if name == "to_decimal" => "'.'",
        (Type::Text(_), _) if name == "date_diff" => "'D'",
        (Type::Text(_), _) if function.params[0].is_number() => "'999'",
        (Type::Text(_), _) if name.starts_with("to_") || name.starts_with("is_valid") => "'YYYY-MM-DD'",
        (Type::Text(_), _) => "'i'",
        _ => return None,
    })
}

fn overload(function: &Function) -> String {
    let call = |has_constants: bool| {
        let positions = 0..function.params.len();
        let columns = positions.clone().map(|at| format!(", cast(null as {}) as c{at}", function.params[at])).join("");
        let arg = |at| constant(function, at).filter(|_| has_constants).map_or(format!("c{at}"), String::from);
        let args = positions.map(arg).collect_vec();
        let call = match function.name.as_str() {
            "extract" if function.params[1] == Type::Date => format!("extract(day from {})", args[1]),
            "extract" => format!("extract(hour from {})", args[1]),
            "like" | "ilike" => format!("{} {} {}", args[0], function.name, args[1]),
            name => format!("\"{name}\"({})", args.join(", ")),
        };
        bound(format!("select {call} from (select 1 as one{columns}) given"))
    };
    cells(call(false).ok(), call(true).unwrap_or_else(|error| panic!("{}: {error:?}", function.signature())))
}

fn table(title: &str, rows: impl Iterator<Item = String>) -> String {
    format!(
        "\n## {title}\n\n| function | PostgreSQL | MariaDB | MySQL | SQLite | DuckDB | Trino | HANA | Oracle | SQL Server |\n|{}\n{}\n",
        " --- |".repeat(10),
        { rows }.join("\n")
    )
}

fn samples(title: &str, calls: &str) -> String {
    let row = |call: &str| {
        let plan = bound(format!(
            "select {call} from (select 1 as a, 2 as b, 'x' as text, true as test, date '2000-01-01' as day) given
             group by a, b, text, test, day window w as (order by a)"
        ));
        let plan = plan.unwrap_or_else(|error| panic!("{call}: {error:?}"));
        format!("| `{call}` | {} |", cells(Some(plan.clone()), plan))
    };
    table(title, calls.split("; ").map(row))
}

fn page() -> String {
    let listed = function::all()
        .iter()
        .filter(|function| function.public || ["extract", "like", "ilike"].contains(&&*function.name));
    let mut rows: IndexMap<(&str, String), Vec<String>> = IndexMap::new();
    for function in listed.sorted_by_key(|function| &function.name) {
        rows.entry((&function.name, overload(function))).or_default().push(format!("`{}`", function.signature()));
    }
    let rows = rows.into_iter().map(|((_, cells), signatures)| format!("| {} | {cells} |", signatures.join(", ")));
    [
        INTRODUCTION.into(),
        table("Text, numbers and dates", rows),
        samples("For any type", OF_ANY_TYPE),
        samples("Aggregates", AGGREGATES),
        samples("Window functions", WINDOWS),
    ]
    .concat()
}

#[test]
fn the_page_of_functions_is_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/functions.md");
    let page = page();
    let unlisted = bind::function_names().filter(|name| !page.contains(&format!("`{name}("))).collect_vec();
    assert!(unlisted.is_empty(), "add sample calls of {unlisted:?}");
    for from_end in 1..=3 {
        let cells =
            page.lines().filter(|line| line.starts_with("| `")).filter_map(|line| line.rsplit('|').nth(from_end));
        assert!(cells.filter(|cell| cell.starts_with(" no")).count() <= 20, "too little is pushed to a vendor");
    }
    if std::env::var_os("DOWNFLOW_UPDATE_DOCS").is_some() {
        std::fs::write(path, &page).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == page, "{path} is stale: run this with DOWNFLOW_UPDATE_DOCS=1");
}
