//! Four nights of one source in every mode. Each database must end as the target in memory does.

use downflow::mode::Load;
use downflow::project::Mode;
use downflow::value::{Column, Owned, Type, Value, text, time};
use itertools::Itertools;

use super::memory::{MemoryTarget, Row};
use crate::support::{Kind, between, on_each_kind};

/// Each row has an id, a name, a stock and an operation. The state is lost before the last night.
const NIGHTS: [&[&str]; 4] = [
    &["1 a 10 I", "2 b 20 I", "3 NULL 30 I"],
    &["1 a 11 U", "2 c 20 U", "4 d 40 I"],
    &["1 a 11 U", "2 c 20 D", "3 back 30 I", "4 d 40 U"],
    &["1 a 11 U", "3 NULL 30 U", "4 d 40 U"],
];

struct Case {
    mode: Mode,
    options: &'static str,
    /// The mode's own columns that hold no time.
    shown: &'static [&'static str],
    /// The rows inserted, updated and deleted in each night.
    counts: [[u64; 3]; 4],
    rows: &'static [&'static str],
}

const CASES: [Case; 7] = [
    Case {
        mode: Mode::Sync,
        options: "",
        shown: &[],
        counts: [[3, 0, 0], [1, 2, 1], [1, 0, 0], [0, 1, 1]],
        rows: &["1|a|11", "3|NULL|30", "4|d|40"],
    },
    Case {
        mode: Mode::Upsert,
        options: "",
        shown: &[],
        counts: [[3, 0, 0], [1, 2, 0], [0, 1, 0], [0, 1, 0]],
        rows: &["1|a|11", "2|c|20", "3|NULL|30", "4|d|40"],
    },
    Case {
        mode: Mode::Replace,
        options: "",
        shown: &[],
        counts: [[3, 0, 0], [3, 0, 3], [4, 0, 3], [3, 0, 4]],
        rows: &["1|a|11", "3|NULL|30", "4|d|40"],
    },
    Case {
        mode: Mode::Append,
        options: "delta: {watermark: stock, lookback: 99}",
        shown: &[],
        counts: [[3, 0, 0], [1, 0, 0], [0, 0, 0], [0, 0, 0]],
        rows: &["1|a|10", "2|b|20", "3|NULL|30", "4|d|40"],
    },
    Case {
        mode: Mode::History,
        options: "track: [name], surrogate_key: number",
        shown: &["number"],
        counts: [[3, 0, 0], [1, 2, 1], [1, 0, 0], [0, 1, 1]],
        rows: &["1|a|11|1", "2|b|20|2", "2|c|20|4", "3|NULL|30|3", "3|NULL|30|7", "3|back|30|6", "4|d|40|5"],
    },
    Case {
        mode: Mode::Changes,
        options: "",
        shown: &["_op"],
        counts: [[3, 0, 0], [1, 2, 1], [1, 0, 0], [0, 1, 1]],
        rows: &[
            "1|a|10|I",
            "1|a|11|U",
            "2|NULL|NULL|D",
            "2|b|20|I",
            "2|c|20|U",
            "3|NULL|30|I",
            "3|NULL|30|U",
            "3|NULL|NULL|D",
            "3|back|30|I",
            "4|d|40|I",
        ],
    },
    Case {
        mode: Mode::Apply,
        options: "operation: op",
        shown: &[],
        counts: [[3, 0, 0], [1, 2, 0], [0, 1, 1], [0, 1, 0]],
        rows: &["1|a|11", "3|NULL|30", "4|d|40"],
    },
];

fn columns() -> Vec<Column> {
    [("id", Type::Int), ("name", Type::TEXT), ("stock", Type::Int), ("op", Type::TEXT)]
        .map(|(name, ty)| Column::new(name, ty))
        .into()
}

fn row(written: &str) -> Row {
    let value = |word: &str, ty| if word == "NULL" { Value::Null } else { text::parse(word, ty).unwrap().into_owned() };
    columns()
        .iter()
        .zip(written.split(' '))
        .map(|(column, word)| (column.name.clone(), value(word, &column.ty)))
        .collect()
}

fn shown_columns(case: &Case) -> Vec<&'static str> {
    [&["id", "name", "stock"], case.shown].concat()
}

#[test]
fn each_mode_ends_right_in_memory() {
    for case in &CASES {
        let load = Load {
            columns: columns()[..3].to_vec(),
            steering: columns()[3..].to_vec(),
            key: vec![0],
            track: Some(vec![1]),
            may_repeat_keys: true,
            ..Load::default()
        };
        let mut target = MemoryTarget::new(case.mode, load, Some("number".into()));
        for (night, rows) in NIGHTS.iter().enumerate() {
            if night == NIGHTS.len() - 1 {
                target.lose_state();
            }
            let counts = target.load(rows.iter().map(|written| row(written)).collect(), night as i64 * time::DAY);
            assert_eq!([counts.inserted, counts.updated, counts.deleted], case.counts[night], "{} {night}", case.mode);
        }
        let spelled = |value: &Owned| match value {
            Value::Null => "NULL".into(),
            Value::Int(number) => number.to_string(),
            other => other.text().unwrap().to_owned(),
        };
        let line = |row: &Row| shown_columns(case).iter().map(|name| spelled(&row[*name])).join("|");
        assert_eq!(target.rows().iter().map(line).sorted().collect_vec(), case.rows, "{}", case.mode);
    }
}

#[test]
fn versions_in_memory_follow_one_another() {
    let load = Load { columns: columns()[..3].to_vec(), key: vec![0], ..Load::default() };
    let mut target = MemoryTarget::new(Mode::History, load, None);
    for (day, rows) in [(1, vec!["1 a 1"]), (2, vec!["1 b 1"]), (3, vec![]), (4, vec!["1 c 1"])] {
        target.load(rows.into_iter().map(row).collect(), day * time::DAY);
    }
    let days =
        |row: &Row| ["valid_from", "valid_to"].map(|bound| row[bound].int().ok().map(|micros| micros / time::DAY));
    assert_eq!(
        target.rows().iter().map(days).collect_vec(),
        [[Some(-25_567), Some(2)], [Some(2), Some(3)], [Some(4), None]]
    );
}

fn each_mode_ends_right(kind: Kind) {
    between(Kind::Sqlite, kind, |project, src, dst| {
        src.execute("create table part (id int primary key, name varchar(9), stock int, op varchar(1))");
        for Case { mode, options, .. } in &CASES {
            let sql = format!("select id, name, stock{} from src.part", if *mode == Mode::Apply { ", op" } else { "" });
            project.query(&mode.to_string(), &format!("dst.in_{mode}"), &sql, &format!("mode: {mode}, {options}"));
        }
        for (night, rows) in NIGHTS.iter().enumerate() {
            if night == NIGHTS.len() - 1 {
                dst.lose_state();
            }
            let constants = |row: &&str| row.split(' ').map(|word| format!("nullif('{word}', 'NULL')")).join(", ");
            src.execute("delete from part");
            src.insert("part", rows.iter().map(constants));
            let outcome = project.run_with(&[]);
            for Case { mode, counts, .. } in &CASES {
                assert_eq!(
                    <[u64; 3]>::from(outcome.changes_in(&format!("dst.in_{mode}"))),
                    counts[night],
                    "{mode} {night}"
                );
            }
        }
        for case in &CASES {
            assert_eq!(
                dst.lines(&format!("select {} from in_{}", shown_columns(case).join(", "), case.mode)),
                case.rows
            );
        }
    });
}

on_each_kind!(each_mode_ends_right);
