//! Oracle's and HANA's statements of every mode and delta, run with rows. `tests/h2/README.md` says what that proves.

use std::rc::Rc;
use std::sync::Arc;

use downflow::doctor::{self, Status};
use downflow::store::Connector;
use itertools::Itertools;

use super::h2::H2;
use crate::support::Project;

fn assert_every_load_is_right(dialect: &'static str, checksum: &str) {
    let folder = Project::empty();
    folder.configure(&[("db", &format!("{dialect}://me:x@127.0.0.1/unused"))], "");
    let mut datastore = downflow::project::Project::load(&folder.path("")).unwrap().datastores["db"].clone().unwrap();
    let database = H2::start(dialect);
    let shared = database.clone();
    let connector: Connector = Arc::new(move || Ok(Rc::new(shared.clone())));
    datastore.settings.connector = Some(connector);
    let examine = move || doctor::load_checks(&datastore).unwrap();
    let checks = std::thread::Builder::new().stack_size(downflow::STACK_BYTES).spawn(examine).unwrap().join().unwrap();

    let others = checks.iter().filter(|check| check.status != Status::Ok && check.name != "delta: cdc");
    assert_eq!(others.map(|check| format!("{}: {:.900}", check.name, check.detail)).join("\n\n"), "");
    let sent = database.sent();
    for word in [checksum, "MERGE INTO", "TEMPORARY", "_downflow_digests", "_downflow_runs"] {
        assert!(sent.iter().any(|sql| sql.contains(word)), "no statement has {word}");
    }
    let aliased = regex::Regex::new(r"\) AS \w+ WHERE").unwrap();
    assert!(dialect != "oracle" || !sent.iter().any(|sql| aliased.is_match(sql)));
}

#[test]
fn oracle() {
    assert_every_load_is_right("oracle", "STANDARD_HASH");
}

#[test]
fn hana() {
    assert_every_load_is_right("hana", "HASH_SHA256");
}
