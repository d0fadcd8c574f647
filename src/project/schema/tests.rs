//! Compares the schema with what the readers ask for, while they read files that have every kind of map and choice.

use std::cell::RefCell;
use std::collections::BTreeSet;

use itertools::Itertools;

use super::{CONFIG, FLOW, Map, ValueSchema};
use crate::project::Project;

type Words = BTreeSet<String>;

thread_local! {
    static ASKED: RefCell<BTreeSet<Words>> = RefCell::default();
}

/// Records the keys that a reader allows in a map, or the choices that it allows for a value.
pub fn record<'w>(words: impl IntoIterator<Item = &'w str>) {
    ASKED.with_borrow_mut(|asked| asked.insert(words.into_iter().map(Into::into).collect()));
}

const EVERY_CONFIG: &str = "
datastores:
  db: {url: 'mysql://localhost/db', zero_dates: fail, read_only: true}
  erp: {url: 'oracle://me:x@erp/P01', nanoseconds: cut, empty_text: blank}
  files: {url: 'file:.', tables: {a: a.csv, b: {path: b, format: csv, escape: double, decimal: ',', skip_rows: 2, null_if: [NULL]},
    c: {path: c.xlsx, skip_footer: total, subtotals: skip, if_none: skip, file_column: f, resent: replace}}}
variables: {a: 1.5, b: {sql: select 1}, c: , d: {value: x, secret: true}}
defaults: {max_deletes: 5}
time_zone: Europe/Berlin
notify: {webhook: 'http://localhost/hook', 'on': [failure]}
environments: {dev: {datastores: {db: {schema: x}}, variables: {a: 2}, schema_prefix: dev_}}
functions: {f: {args: [a], sql: a}}
jobs: {a: [every], b: {in_order: [every]}}";

const EVERY_FLOW: &str = "
written_for: mssql
tags: [finance]
unit_tests: [{step: a, given: {db.t: [{id: 1}]}, expect: []}]
before: {datastore: db, sql: select 1}
steps:
  a: select 1
  b: {numbers: {last: 3}}
  c: {dates: {first: 2026-01-01, last: 2026-12-31, every: week}}
  d: {from: a, validate: {rules: {one: x > 0, two: {check: x > 1, send_to: both}}}}
  e: {from: a, lookup: {table: b, match: x = n, columns: {n: {default: 0}}}}
  f: {from: a, pivot: {label_column: x, labels: [1, 2], values: sum(y)}}
  g: {from: a, unpivot: {label_column: x, values: {y: [p, q]}}}
  h: {from: a, hierarchy: {node: x, parent: y, shape: pairs}}
targets:
  - {table: db.a, from: a, mode: upsert, delta: cdc, pushdown: full, key: x}
  - {table: db.b, from: a, delta: {watermark: x, lookback: 3, other_tables: ignore}}
  - {table: db.c, from: a, delta: {log_table: db.log, sequence: x}}
  - {table: db.d, from: a, mode: history, validity: {flags: [Y, N]}, on_schema_change: fail}
  - {table: db.e, from: a, indexes: [[x, y], {columns: [z], unique: true}], grants: {select: [bi]}}
  - {table: db.f, from: a, tests: [{unique: x, severity: warn}, {accepted: {x: [1, 2]}}]}
  - {table: db.raw.*, from: db.*, except: [tmp_*]}";

impl ValueSchema {
    /// Returns this schema and all the schemas nested in it.
    pub fn parts(&self) -> Vec<&ValueSchema> {
        let inner = match self {
            ValueSchema::List(inner) | ValueSchema::Named(inner) => vec![*inner],
            ValueSchema::Keyed(map) => map.keys.iter().map(|(_, value, _)| value).collect(),
            ValueSchema::Either(values) => values.iter().collect(),
            _ => vec![],
        };
        [self].into_iter().chain(inner.into_iter().flat_map(ValueSchema::parts)).collect()
    }
}

#[test]
fn the_schema_has_the_keys_and_choices_that_are_read() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("flows")).unwrap();
    std::fs::write(folder.path().join("downflow.yaml"), EVERY_CONFIG).unwrap();
    std::fs::write(folder.path().join("flows/every.yaml"), EVERY_FLOW).unwrap();
    let project = Project::load(folder.path()).unwrap();
    let mistakes = project.mistakes.iter().chain(&project.flows["every"].mistakes).join("\n");
    assert_eq!(mistakes, "");

    let words = |value: &ValueSchema| match value {
        ValueSchema::Keyed(map) => Some(map.keys.iter().map(|(key, ..)| key.to_string()).collect::<Words>()),
        ValueSchema::Choice(choices) => Some(choices.iter().map(|choice| choice.to_string()).collect()),
        _ => None,
    };
    let files = [ValueSchema::Keyed(&CONFIG), ValueSchema::Keyed(&FLOW)];
    let described: BTreeSet<Words> = files.iter().flat_map(ValueSchema::parts).filter_map(words).collect();
    let without =
        |words: Words, left_out: &[&str]| words.into_iter().filter(|word| !left_out.contains(&word.as_str())).collect();
    // A delta's reader knows the other kinds' words only to give hints.
    let asked = ASKED.take().into_iter().map(|words| match words {
        _ if words.contains("hash") => without(words, &["watermark", "log_table"]),
        _ if words.contains("watermark") => without(words, &["log_table"]),
        _ => words,
    });
    let asked: BTreeSet<Words> = asked.collect();
    let lacking = asked.difference(&described).collect_vec();
    let extra = described.difference(&asked).collect_vec();
    assert!(asked == described, "only the readers have {lacking:?}, and only the schema has {extra:?}");
}

fn is_valid(file: &Map, yaml: &str) -> bool {
    jsonschema::is_valid(&file.json_schema(), &serde_saphyr::from_str(yaml).unwrap())
}

#[test]
fn the_schema_takes_right_files_and_refuses_slips() {
    assert!(is_valid(&CONFIG, EVERY_CONFIG) && is_valid(&FLOW, EVERY_FLOW));
    for path in glob::glob(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/**/*.yaml")).unwrap().flatten() {
        let file = if path.ends_with("downflow.yaml") { &CONFIG } else { &FLOW };
        assert!(is_valid(file, &std::fs::read_to_string(&path).unwrap()), "{}", path.display());
    }
    for (right, wrong) in
        [("mode: upsert", "mode: upsort"), ("lookback", "look_back"), ("table: db.a, ", ""), ("key: x", "key: {x: y}")]
    {
        assert!(!is_valid(&FLOW, &EVERY_FLOW.replace(right, wrong)), "{wrong}");
    }
}
