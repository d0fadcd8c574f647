//! Reads `tests/queries`, whose README describes the format.

use std::fs;
use std::path::Path;

use itertools::Itertools;

use crate::support::{Kind, Row};

pub enum Expected {
    /// What PostgreSQL answers to this text.
    SameAs(String),
    Rows(Vec<Row>),
    /// A failed run, in PostgreSQL too.
    Failure,
}

pub struct Case {
    pub name: String,
    pub sql: String,
    pub expected: Expected,
    /// The databases that leave a part of it to downflow. `None` allows any to.
    pub declined: Option<Vec<Kind>>,
}

impl Case {
    pub fn new(name: impl Into<String>, sql: String) -> Case {
        Case { name: name.into(), expected: Expected::SameAs(sql.clone()), sql, declined: Some(vec![]) }
    }

    pub fn same_as(self, sql: &str) -> Case {
        Case { expected: Expected::SameAs(sql.into()), ..self }
    }
}

pub fn all_written() -> Vec<Case> {
    let files = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/queries")).unwrap();
    let paths = files.map(|file| file.unwrap().path()).filter(|path| path.extension().is_some_and(|end| end == "sql"));
    let of_file = |path: std::path::PathBuf| {
        let topic = path.file_stem().unwrap().to_string_lossy();
        let text = fs::read_to_string(&path).unwrap();
        text.split("\n\n").map(|block| parse(&topic, block)).collect_vec()
    };
    paths.filter(|path| !path.ends_with("tables.sql")).sorted().flat_map(of_file).collect()
}

/// Those whose name contains `DOWNFLOW_TEST_QUERY`, if that is set.
pub fn written() -> Vec<Case> {
    let part = std::env::var("DOWNFLOW_TEST_QUERY").unwrap_or_default();
    all_written().into_iter().filter(|case| case.name.contains(&part)).collect()
}

fn parse(topic: &str, block: &str) -> Case {
    let (notes, sql): (Vec<_>, Vec<_>) = block.lines().partition(|line| line.starts_with("-- "));
    let mut case = Case::new(format!("{topic}_{}", notes[0][3..].replace(' ', "_")), sql.join("\n"));
    for note in &notes[1..] {
        match note[3..].split_once(": ").unwrap_or((&note[3..], "")) {
            ("fails", _) => case.expected = Expected::Failure,
            ("may be declined", _) => case.declined = None,
            ("same as", sql) => case = case.same_as(sql),
            ("declined", kinds) => {
                let is_named = |kind: &Kind| kinds.contains(&format!("{kind:?}").to_lowercase());
                case.declined = Some(Kind::ALL.into_iter().chain([Kind::Duckdb]).filter(is_named).collect());
            }
            ("row", cells) => {
                let row = cells.split('|').map(|cell| (cell != "NULL").then(|| cell.to_owned())).collect();
                match &mut case.expected {
                    Expected::Rows(rows) => rows.push(row),
                    other => *other = Expected::Rows(vec![row]),
                }
            }
            _ => panic!("{} has the unknown note `{note}`", case.name),
        }
    }
    case
}
