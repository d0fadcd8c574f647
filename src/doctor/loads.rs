//! Takes every type, mode and delta through tables in the database. The same loads into SQLite say what to expect.

use std::collections::HashMap;

use itertools::Itertools;
use serde_json::{Value, json};

use super::trial::{EXAMINED, TWIN, Trial};
use super::{Check, Finding};
use crate::error::{Error, Result};
use crate::project::Datastore;
use crate::report::FlowReport;

/// Each type, with values that all of the databases can hold.
const TYPES: [(&str, &[&str]); 15] = [
    ("boolean", &["true", "false"]),
    ("smallint", &["-32768", "32767"]),
    ("integer", &["-2147483648", "2147483647"]),
    ("bigint", &["-9223372036854775808", "9223372036854775807"]),
    ("numeric(28, 8)", &["-0.00000001", "99999999999999999999.99999999"]),
    ("real", &["0.5", "-1e10"]),
    ("double precision", &["0.1", "-1.2345678901234567e100"]),
    ("varchar(9)", &["it''s ", "Grüß \\ %"]),
    ("text", &["é😀", " a  b"]),
    ("char(3)", &["a", "abc"]),
    ("bytea", &["\\x00ff", "\\x61"]),
    ("date", &["1600-02-29", "9999-12-31"]),
    ("time", &["00:00:00", "23:59:59"]),
    ("timestamp", &["1969-12-31 23:59:59.999999", "2024-03-31 02:30:00"]),
    ("uuid", &["00112233-4455-6677-8899-aabbccddeeff"]),
];

/// Each version of a row, with the first and the last night on which the source has it.
const PARTS: &str = "select id, cast(code as varchar(4)) as code, cast(price as numeric(9, 2)) as price,
        cast(note as varchar(9)) as note, cast(seen as timestamp) as seen, cast(op as varchar(1)) as op
    from (values (1, 'a', 2.50, 'x ', '2020-01-01', 'I', 0, 1), (1, 'a', -2.50, 'x', '2020-02-01', 'U', 2, 9),
        (1, 'A', null, null, '2020-01-02', 'I', 0, 9), (2, 'b', 0, 'y', '2020-01-03', 'I', 0, 1),
        (3, 'C', 1, 'z', '2020-01-04 12:00:00.5', 'U', 0, 2), (3, 'C', 1, null, '2020-03-01', 'U', 3, 9),
        (4, 'é', 0.01, 'it''s', '2020-02-02', 'I', 2, 2), (4, 'é', 0.01, 'it''s', '2020-03-02', 'D', 3, 9)
    ) as versions (id, code, price, note, seen, op, since, until) where $night between since and until";
/// The keys that change on each night, as a trigger would log them.
const LOG: &str = "select seq, id, cast(code as varchar(4)) as code
    from (values (1, 1, 'A', 1), (2, 1, 'a', 2), (3, 2, 'b', 2), (4, 4, 'é', 2), (5, 3, 'C', 3), (6, 4, 'é', 3)
    ) as entries (seq, id, code, night) where night = $night";
const NIGHTS: usize = 4;
const COLUMNS: &str = "cast(id as bigint), code, price, note, seen";

/// A load whose table must end as the query `expected` says.
struct Case {
    name: String,
    flows: Vec<(String, Value)>,
    found: String,
    expected: String,
    nights: usize,
}

fn flow(table: &str, sql: &str, options: &Value) -> (String, Value) {
    let mut target = options.clone();
    target["table"] = table.into();
    (table.replace(".@", "_"), json!({"steps": {"rows": sql}, "targets": [target]}))
}

fn type_cases() -> impl Iterator<Item = Case> {
    TYPES.into_iter().enumerate().map(|(number, (ty, values))| {
        let values = values.iter().map(|value| format!("'{value}'")).chain(["null".into()]);
        let rows = values.enumerate().map(|(id, value)| format!("({id}, cast({value} as {ty}))")).join(", ");
        let [examined, twin] = [EXAMINED, TWIN].map(|datastore| format!("{datastore}.@type_{number}"));
        let replace = json!({"mode": "replace"});
        Case {
            name: format!("type: {ty}"),
            flows: vec![
                flow(&twin, &format!("select * from (values {rows}) as given (id, v)"), &replace),
                flow(&examined, &format!("select id, cast(v as {ty}) as v from {twin}"), &replace),
            ],
            found: format!("select cast(id as bigint), cast(v as {ty}) from {examined}"),
            expected: format!("select cast(id as bigint), cast(v as {ty}) from (values {rows}) as given (id, v)"),
            nights: 1,
        }
    })
}

fn mode_cases() -> impl Iterator<Item = Case> {
    let modes = [
        (json!({"mode": "sync"}), ""),
        (json!({"mode": "upsert"}), ""),
        (json!({"mode": "replace"}), ""),
        (json!({"mode": "append"}), ""),
        (json!({"mode": "history", "surrogate_key": "version"}), ", valid_to is null, cast(is_current as boolean)"),
        (json!({"mode": "changes"}), ", _op"),
        (json!({"mode": "apply", "operation": "op", "key": ["id", "code"]}), ""),
    ];
    modes.into_iter().map(|(options, further)| {
        let mode = options["mode"].as_str().unwrap_or_default();
        let load =
            |datastore| flow(&format!("{datastore}.@{mode}"), &format!("select * from {datastore}.@part"), &options);
        let [found, expected] =
            [EXAMINED, TWIN].map(|datastore| format!("select {COLUMNS}{further} from {datastore}.@{mode}"));
        Case { name: format!("mode: {mode}"), flows: vec![load(EXAMINED), load(TWIN)], found, expected, nights: NIGHTS }
    })
}

fn delta_cases() -> impl Iterator<Item = Case> {
    let logged = json!({"log_table": format!("{EXAMINED}.@log"), "sequence": "seq"});
    let deltas = [
        ("compare", json!("compare"), [EXAMINED, TWIN]),
        ("hash", json!("hash"), [EXAMINED, TWIN]),
        ("hash_into", json!("hash"), [TWIN, EXAMINED]),
        ("watermark", json!({"watermark": "seen"}), [EXAMINED, TWIN]),
        ("watermark_within", json!({"watermark": "seen"}), [EXAMINED, EXAMINED]),
        ("log_table", logged.clone(), [EXAMINED, TWIN]),
        ("log_table_within", logged, [EXAMINED, EXAMINED]),
        ("cdc", json!("cdc"), [EXAMINED, TWIN]),
    ];
    deltas.into_iter().map(|(name, delta, [from, to])| Case {
        name: format!(
            "delta: {}",
            name.replace("_within", ", within the database").replace("_into", ", into the database")
        ),
        flows: vec![flow(
            &format!("{to}.@by_{name}"),
            &format!("select * from {from}.@part"),
            &json!({"delta": delta}),
        )],
        found: format!("select {COLUMNS} from {to}.@by_{name}"),
        expected: format!("select {COLUMNS} from {TWIN}.@part"),
        nights: NIGHTS,
    })
}

pub fn checks(datastore: &Datastore) -> Result<Vec<Check>> {
    let keyed = json!({"key": ["id", "code"], "delta": "compare"});
    let sources = [
        flow(&format!("{TWIN}.@part"), PARTS, &keyed),
        flow(&format!("{TWIN}.@log"), LOG, &json!({"mode": "replace"})),
        flow(&format!("{EXAMINED}.@part"), &format!("select * from {TWIN}.@part"), &keyed),
        flow(&format!("{EXAMINED}.@log"), &format!("select * from {TWIN}.@log"), &json!({"mode": "append"})),
    ];
    let cases = type_cases().chain(mode_cases()).chain(delta_cases()).collect_vec();
    let flows = sources.iter().chain(cases.iter().flat_map(|case| &case.flows)).cloned().collect_vec();
    let trial = Trial::new(datastore, &flows)?;
    let findings = run_nights(&trial, &sources.map(|(name, _)| name), &cases);
    let cleaned = Check::of("clean-up", trial.clean_up().map(|()| Finding::Passed(String::new())));
    let mut findings = findings?;
    let check =
        |case: &Case| Check::of(&case.name, findings.remove(&case.name).unwrap_or(Ok(Finding::Passed(String::new()))));
    Ok(cases.iter().map(check).chain([cleaned]).collect())
}

/// Returns the findings of the cases that did not pass. Such a case takes no part in later nights.
fn run_nights(trial: &Trial, sources: &[String], cases: &[Case]) -> Result<HashMap<String, Result<Finding>>> {
    let mut findings = HashMap::new();
    trial.run(sources, 0)?;
    if let Err(error) = trial.check_change_log("part") {
        findings.insert("delta: cdc".to_owned(), Ok(Finding::Skipped(error.problems()[0].message.clone())));
    }
    for night in 1..=NIGHTS {
        let due = cases.iter().filter(|case| night <= case.nights && !findings.contains_key(&case.name)).collect_vec();
        let names = due.iter().flat_map(|case| &case.flows).map(|(name, _)| name).chain(sources).cloned().collect_vec();
        let reports = trial.run(&names, night)?;
        let datastores = trial.datastores();
        for case in due {
            let loaded = Error::all(case.flows.iter().filter_map(|(name, _)| failure_of(name, &reports)));
            if let Err(error) = loaded.and_then(|()| trial.compare(&datastores, &case.found, &case.expected)) {
                findings.insert(case.name.clone(), Err(error.context(format!("load {night}"))));
            }
        }
    }
    Ok(findings)
}

/// Returns the flow's error, or that of the flow that it was skipped for.
fn failure_of(flow: &str, reports: &[FlowReport]) -> Option<Error> {
    let report = reports.iter().find(|report| report.name == flow)?;
    report.error.clone().or_else(|| failure_of(report.waited_for.as_ref()?, reports))
}
