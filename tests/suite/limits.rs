//! No project file takes all time or memory: it is planned in proportion to its size, or refused with the limit named.

use std::process::Command;

use crate::support::{Db, Kind, Outcome, Project, on_each_kind};

fn project() -> Project {
    let project = Project::empty();
    project.configure(&[("db", "sqlite:x.db")], "");
    project
}

#[test]
fn aliases_cannot_multiply() {
    let levels = (1..12).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(9)));
    let project = project();
    project.write("flows/f.yaml", format!("a0: &a0 [x, x]\n{}", levels.collect::<String>()));
    project.refuses(&["check"]).says("f.yaml").says("a limit on its size, depth or aliases");
}

#[test]
fn a_flow_runs_under_a_limit_of_two_gigabytes() {
    let project = project();
    project.query("f", "db.t", "select 1 as n", "mode: replace");
    let inner = project.command(&["run", "--json"]);
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", "ulimit -d 2097152; exec \"$@\"", "sh"]).arg(inner.get_program()).args(inner.get_args());
    assert_eq!(Outcome::of(&["run"], shell.output().unwrap()).exited(0).changes(), (1, 0, 0));
}

#[test]
fn sql_cannot_nest_without_end() {
    let nested = |open: &str, close: &str| format!("select {}1{} as n", open.repeat(100_000), close.repeat(100_000));
    for sql in [
        nested("(", ")"),
        nested("abs(", ")"),
        nested("(select ", ")"),
        nested("1 + ", ""),
        nested("not ", ""),
        nested("case when ", " then 1 end"),
    ] {
        let project = project();
        project.query("f", "db.t", &sql, "mode: replace");
        project.refuses(&["check"]).says("5000 levels deep, which is the limit");
    }
}

// Nesting and chains. At these depths, anything that doubled with each level would never finish.

on_each_kind!(
    nested_calls_are_not_multiplied,
    a_nested_call_is_computed_only_where_it_is_reached,
    nested_calls_work_in_every_clause,
    a_chain_of_steps_is_not_multiplied,
    steps_that_read_their_input_twice_are_not_multiplied,
    nested_subqueries_are_not_multiplied,
    a_chain_of_lateral_joins_is_not_multiplied,
    an_in_that_tests_another_is_not_multiplied,
    a_chain_of_lookups_passes_the_limit_on_joins,
);

const DEPTH: usize = 40;
const CLEANING: &str = "select id, case when s = 'a' then 'b' when s is null then '' else trim(s) end as s from @";

struct Numbers {
    project: Project,
    db: Db,
}

impl Numbers {
    fn new(kind: Kind) -> Numbers {
        let db = Db::new(kind);
        db.execute("create table t (id int primary key, v int, s varchar(9))");
        db.execute("insert into t values (1, 0, ' a '), (2, 5, 'x,y'), (3, null, null)");
        let project = Project::with(&[("db", &db)]);
        project.declare(
            "functions:
  same: {args: [x], sql: (x + x) / 2}
  only_if: {args: [c, x], sql: case when c then (x + x) / 2 else -1 end}",
        );
        Numbers { project, db }
    }

    /// Each step is `step`, with `@` for the one before it.
    fn chain(&self, step: &str, steps: usize, options: &str) {
        let numbered = |n: usize| step.replace('@', &format!("s{}", n - 1)).replace('#', &n.to_string());
        let steps: String = (1..=steps).map(|n| format!("  s{n}: {}\n", numbered(n))).collect();
        let target = format!("targets:\n  - {{table: db.r, {options}}}");
        self.project.flow("f", &format!("steps:\n  s0: select * from db.t\n{steps}{target}"));
    }

    /// Runs the flow in the database and in the engine.
    #[track_caller]
    fn loads(&self, columns: &str, expected: &[&str]) {
        for arguments in [&["run"][..], &["run", "--no-pushdown"]] {
            self.bounded(arguments).exited(0);
            assert_eq!(self.db.lines(&format!("select {columns} from r")), expected, "{arguments:?}");
            self.db.execute("drop table r");
        }
    }

    #[track_caller]
    fn gives(&self, sql: &str, expected: &[&str]) {
        self.project.query("f", "db.r", sql, "mode: replace");
        self.loads("*", expected);
    }

    /// The limits are far above what is needed. They keep a fault from taking the machine down.
    fn bounded(&self, arguments: &[&str]) -> Outcome {
        let inner = self.project.command(arguments);
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", "ulimit -t 120; ulimit -d 8000000; exec \"$@\"", "sh"]);
        shell.arg(inner.get_program()).args(inner.get_args()).env_clear();
        shell.envs(inner.get_envs().filter_map(|(name, value)| Some((name, value?))));
        Outcome::of(arguments, shell.output().unwrap())
    }

    fn select(&self) -> String {
        let plan = self.project.plan(&[]);
        let statement = plan["statements"].as_array().unwrap().iter().find(|sent| sent["datastore"] == "db");
        statement.unwrap()["sql"].as_str().unwrap().into()
    }
}

/// `call` around itself, with `@` for the inner one.
fn nested(call: &str, innermost: &str, depth: usize) -> String {
    (0..depth).fold(innermost.to_owned(), |inner, _| call.replace('@', &inner))
}

fn nested_calls_are_not_multiplied(kind: Kind) {
    let numbers = Numbers::new(kind);
    let columns = [
        nested("nullif(@, 0)", "v", DEPTH),
        nested("greatest(@, 1)", "v", DEPTH),
        nested("coalesce(@ + 1, 0)", "v", DEPTH),
        nested("same(@)", "v", DEPTH),
        nested("split_part(@, ',', 1)", "s", DEPTH),
        nested("case @ when 0 then 5 when 5 then 0 end", "v", DEPTH),
        format!("case when {} then 1 else 0 end", nested("(@ between true and true)", "(v > 1)", DEPTH)),
    ];
    let columns: Vec<String> = columns.iter().enumerate().map(|(n, column)| format!("{column} as c{n}")).collect();
    let sql = format!("select id, {} from db.t", columns.join(", "));
    numbers.gives(&sql, &["1|NULL|1|40|0| a |0|0", "2|5|5|45|5|x|5|1", "3|NULL|1|39|NULL|NULL|NULL|0"]);
    assert_eq!(numbers.project.plan(&[])["pushdown"], "full");
}

fn a_nested_call_is_computed_only_where_it_is_reached(kind: Kind) {
    let numbers = Numbers::new(kind);
    let quotient = nested("same(nullif(@, 7))", "10 / v", DEPTH / 2);
    let columns = [
        format!("case when v = 0 then -1 when id > 0 then {quotient} end as a"),
        format!("coalesce(case when v = 0 then -1 end, {quotient}) as b"),
        format!("only_if(v <> 0, {quotient}) as c"),
    ];
    numbers
        .gives(&format!("select id, {} from db.t", columns.join(", ")), &["1|-1|-1|-1", "2|2|2|2", "3|NULL|NULL|-1"]);
    numbers.gives(&format!("select id from db.t where v <> 0 and {quotient} = 2"), &["2"]);
    numbers.project.query("f", "db.r", &format!("select {quotient} as a from db.t"), "mode: replace");
    numbers.bounded(&["run"]).exited(1);
}

fn nested_calls_work_in_every_clause(kind: Kind) {
    let numbers = Numbers::new(kind);
    let deep = |value| nested("same(@)", value, DEPTH);
    let v = deep("a.v");
    let pairs = "select a.id, b.id as other from db.t a";
    numbers.gives(&format!("{pairs} left join db.t b on b.id = {v} + 1"), &["1|1", "2|NULL", "3|NULL"]);
    numbers.gives(&format!("{pairs} join db.t b on {} = 10", deep("a.v + b.v")), &["2|2"]);
    numbers.gives(&format!("select {v} as k, max({v}) as m from db.t a where id < 3 group by {v}"), &["0|0", "5|5"]);
    numbers.gives(&format!("select * from (values ({})) q(n)", nested("nullif(@, 0)", "4", DEPTH)), &["4"]);
    numbers.gives(&format!("select id, rank() over (order by {v} desc) as n from db.t a"), &["1|3", "2|2", "3|1"]);
}

fn a_chain_of_steps_is_not_multiplied(kind: Kind) {
    let numbers = Numbers::new(kind);
    // The server's memory is not capped here, so the chain is first shown to be cut.
    numbers.chain(CLEANING, 30, "mode: replace");
    let fence = if kind == Kind::Mysql { "LIMIT" } else { "OFFSET 0" };
    assert!(numbers.project.succeeds(&["explain"]).stdout.matches(fence).count() >= 7);
    numbers.loads("*", &["1|b", "2|x,y", "3|"]);
    numbers.chain(&format!("{CLEANING} where coalesce(s, '') <> 'x,y'"), 12, "mode: replace");
    numbers.loads("*", &["1|b", "3|"]);
    numbers.chain("select id, v + 1 as v from @", 220, "mode: replace");
    numbers.loads("*", &["1|220", "2|225", "3|NULL"]);
}

fn steps_that_read_their_input_twice_are_not_multiplied(kind: Kind) {
    let numbers = Numbers::new(kind);
    for step in [
        "select a.id, (a.v + b.v) / 2 as v from @ a join @ b on a.id = b.id",
        "select id, v from @ where id = 1 union all select id, v from @ where id > 1",
        "select id, max(v) as v from @ group by rollup (id) having id is not null",
    ] {
        numbers.chain(step, 24, "key: [id]");
        numbers.loads("*", &["1|0", "2|5", "3|NULL"]);
        numbers.bounded(&["lineage"]).exited(0).says("db.t.v");
    }
}

fn nested_subqueries_are_not_multiplied(kind: Kind) {
    let numbers = Numbers::new(kind);
    numbers.gives(&nested("select id from db.t where id not in (@)", "select id from db.t where v = 5", 24), &["2"]);
    let tested = "(select max(v) from db.t b where b.id = a.id) not in (select v from db.t where id < 2)";
    numbers.gives(&format!("select id from db.t a where {tested}"), &["2"]);
    numbers.gives(
        "select a.id, b.id as other from db.t a left join db.t b on a.v + b.v + 1 in (select id from db.t)",
        &["1|1", "2|NULL", "3|NULL"],
    );
}

fn a_chain_of_lateral_joins_is_not_multiplied(kind: Kind) {
    let numbers = Numbers::new(kind);
    for (subquery, expected) in [
        ("select @.v + 1 as v", ["1|30", "2|35", "3|NULL"]),
        ("select max(b.v) as v from db.t b where b.v <= @.v", ["1|0", "2|5", "3|NULL"]),
    ] {
        let join = |n: usize| format!(" cross join lateral ({}) l{n}", subquery.replace('@', &format!("l{}", n - 1)));
        let joins: String = (1..=30).map(join).collect();
        numbers.project.query("f", "db.r", &format!("select l0.id, l30.v from db.t l0{joins}"), "mode: replace");
        // Where LATERAL is emulated, each DISTINCT reads all the rows before it once more.
        assert!(numbers.select().matches("SELECT DISTINCT").count() <= 5);
        numbers.loads("*", &expected);
    }
}

fn an_in_that_tests_another_is_not_multiplied(kind: Kind) {
    let numbers = Numbers::new(kind);
    for (test, expected) in [
        ("(@ in (select v > 1 from db.t where id < 3))", ["1|1", "2|1", "3|NULL"]),
        ("(@ not in (select v > 1 from db.t b where b.id = a.id))", ["1|0", "2|1", "3|NULL"]),
        ("(@ >= any (select v > 1 from db.t where id = 2))", ["1|0", "2|1", "3|NULL"]),
    ] {
        numbers.gives(&format!("select id, {}::int as n from db.t a", nested(test, "(v > 1)", 24)), &expected);
        assert!(numbers.bounded(&["explain"]).exited(0).stdout.len() < 100_000);
    }
}

#[test]
fn each_step_of_a_chain_that_is_read_twice_is_computed_once() {
    let numbers = Numbers::new(Kind::Sqlite);
    numbers.chain("select a.id, (a.v + b.v) / 2 + 1 as v from @ a join @ b on a.id = b.id", 300, "mode: replace");
    assert!(numbers.project.plan(&[])["statements"].as_array().unwrap().len() < 320);
    numbers.bounded(&["run"]).exited(0);
    assert_eq!(numbers.db.lines("select * from r"), ["1|300", "2|305", "3|NULL"]);
}

fn a_chain_of_lookups_passes_the_limit_on_joins(kind: Kind) {
    let numbers = Numbers::new(kind);
    let lookup = "{from: @, lookup: {table: db.t, match: lookup.id = input.id, columns: {c#: v}}}";
    numbers.chain(lookup, 70, "mode: replace");
    numbers.loads("id, c1, c70", &["1|0|0", "2|5|5", "3|NULL|NULL"]);
}

#[test]
fn a_constant_filter_drops_the_row_of_a_total() {
    let numbers = Numbers::new(Kind::Sqlite);
    numbers.gives("select max(v) as m from db.t having 1 = 0", &[]);
    numbers.gives("select * from (select 'a' as k, count(*) as n from db.t) x where k = 'b'", &[]);
    numbers.gives("select id, count(*) as n from db.t group by rollup (id) having id > 2", &["3|1"]);
}

#[test]
fn a_filter_reaches_the_index_below_a_chain() {
    let numbers = Numbers::new(Kind::Postgres);
    numbers.db.execute("insert into t select n, n, 'a' from generate_series(4, 5000) n; analyze t");
    let cleaned = nested(&CLEANING.replace('@', "(@) x"), "select * from db.t", 12);
    numbers.project.query("f", "out.r", &format!("select * from ({cleaned}) x where id = 2"), "mode: replace");
    numbers.project.configure(&[("db", &numbers.db.url), ("out", "sqlite:out.db")], "");
    let plan = numbers.db.lines(&format!("explain verbose {}", numbers.select())).join("\n");
    assert!(plan.contains("Index Cond: (t.id = 2)"), "{plan}");
    assert!(plan.matches("CASE").count() < 400, "{plan}");
}

#[test]
fn the_sql_of_a_chain_grows_with_its_length() {
    let numbers = Numbers::new(Kind::Sqlite);
    let size = |steps| {
        numbers.chain(CLEANING, steps, "mode: replace");
        numbers.bounded(&["explain"]).exited(0).stdout.len()
    };
    assert!(size(800) < size(200) * 5);
}

#[test]
fn nested_calls_are_planned_for_every_dialect() {
    let numbers = Numbers::new(Kind::Sqlite);
    let sql = format!("select {} as a from db.t", nested("least(nullif(same(@), 0), 9)", "v", 100));
    numbers.project.query("f", "db.r", &sql, "mode: replace");
    for dialect in ["postgres", "mysql", "sqlite", "hana", "oracle", "mssql"] {
        assert!(numbers.bounded(&["explain", "--dialect", dialect]).exited(0).stdout.len() < 1_000_000);
    }
}

#[test]
fn copies_that_no_column_can_hold_are_refused() {
    let numbers = Numbers::new(Kind::Sqlite);
    let sum = nested("same(@)", "a.v + b.v", DEPTH);
    numbers.project.query(
        "f",
        "db.r",
        &format!("select b.id from db.t a left join db.t b on {sum} = 1"),
        "mode: replace",
    );
    numbers.bounded(&["check"]).exited(2).says("over both sides of an outer join").says("the limit");
}
