//! A value arrives exactly in a column that the user made, or the run fails and names that column.

use crate::support::{Db, Kind, Project, on_each_route};

on_each_route!(a_value_is_never_cut_or_rounded);

struct Case {
    from: &'static str,
    into: &'static str,
    fits: &'static str,
    arrives_as: &'static str,
    does_not_fit: &'static str,
}

const fn case(types: [&'static str; 2], [fits, arrives_as]: [&'static str; 2], does_not_fit: &'static str) -> Case {
    Case { from: types[0], into: types[1], fits, arrives_as, does_not_fit }
}

const EVERYWHERE: &[Case] = &[
    case(["decimal(9,3)", "decimal(9,2)"], ["1.250", "1.25"], "1.255"),
    case(["decimal(9,3)", "int"], ["7.000", "7"], "7.5"),
    case(["double precision", "int"], ["7", "7"], "7.5"),
    case(["double precision", "decimal(9,2)"], ["0.25", "0.25"], "0.125"),
    case(["bigint", "double precision"], ["4096", "4096"], "9007199254740993"),
    case(["timestamp(6)", "date"], ["'2026-05-04 00:00:00'", "2026-05-04"], "'2026-05-04 03:02:01'"),
    case(["varchar(20)", "int"], ["'42'", "42"], "'forty'"),
];

/// SQLite keeps these values whole, whatever the column says.
const ON_SERVERS: &[Case] = &[
    case(["varchar(20)", "varchar(4)"], ["'äöüß'", "äöüß"], "'abcde'"),
    case(["varchar(20)", "varchar(4)"], ["'abc '", "abc "], "'abcd '"),
    case(["bigint", "smallint"], ["-32768", "-32768"], "32768"),
    case(["decimal(9,2)", "decimal(4,2)"], ["99.99", "99.99"], "100"),
    case(["double precision", "float(24)"], ["0.5", "0.5"], "0.1234567890123"),
    case(["timestamp(6)", "timestamp(0)"], ["'2026-05-04 03:02:01'", "2026-05-04 03:02:01"], "'2026-05-04 03:02:01.5'"),
];

fn declared(db: &Db, ty: &str) -> String {
    if db.kind == Kind::Mysql { ty.replace("timestamp", "datetime") } else { ty.into() }
}

fn a_value_is_never_cut_or_rounded(project: &Project, src: &Db, dst: &Db) {
    // DuckDB has no lengths of text, and itself makes a float a decimal only by a cast.
    let is_beyond_duckdb = |case: &Case| {
        let is_float_as_decimal = case.from.starts_with("double") && case.into.starts_with("decimal");
        dst.kind == Kind::Duckdb && (case.into.starts_with("varchar") || is_float_as_decimal && src.kind == dst.kind)
    };
    let all = || EVERYWHERE.iter().chain(ON_SERVERS.iter().filter(|_| dst.kind != Kind::Sqlite));
    let cases = || all().filter(|case| !is_beyond_duckdb(case)).enumerate();
    // Each of these writes rows by other statements.
    let modes = ["sync", "append"];
    for (n, case) in cases() {
        src.execute(&format!("create table from_{n} (id int primary key, tight {})", declared(src, case.from)));
        src.execute(&format!("insert into from_{n} values (1, {})", case.fits));
        for mode in modes {
            dst.execute(&format!("create table {mode}_{n} (id int, tight {})", declared(dst, case.into)));
            let table = format!("dst.{mode}_{n}");
            let from = format!("src.from_{n}");
            project.copy(&format!("{mode}_{n}"), &table, &from, &format!("mode: {mode}"));
        }
    }
    project.run_with(&[]);
    for (n, case) in cases() {
        src.execute(&format!("update from_{n} set tight = {}", case.does_not_fit));
    }
    let flows = project.fails(&["run", "--json"]).flows();
    for ((n, case), mode) in itertools::iproduct!(cases(), modes) {
        let name = format!("{mode}_{n}");
        let Case { from, into, does_not_fit, .. } = case;
        let flow = flows.iter().find(|flow| flow["name"] == name).unwrap();
        assert!(flow["error"].to_string().contains("tight"), "{does_not_fit} from {from} into {into}: {flow}");
        assert_eq!(dst.lines(&format!("select tight from {name}")), [case.arrives_as]);
    }
}
