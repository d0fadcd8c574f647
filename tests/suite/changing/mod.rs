//! A warehouse that is edited after its first load, and that people read meanwhile.

mod dependencies;
mod history;
mod keys;
mod personal_data;
mod readers;
mod renames;
mod runs;
mod types;
mod validation;

use crate::support::{Db, Kind, Outcome, Project};

const CITIES: &str = "create table c (id int primary key, code varchar(5), city varchar(20));
    insert into c values (1, 'a', 'Kiel'), (2, 'b', 'Ulm')";

/// A project whose `src` is SQLite with the `tables`, and whose `dst` is of this kind.
fn loading_into(kind: Kind, tables: &str) -> (Project, Db, Db) {
    let src = Db::sqlite();
    let dst = Db::new(kind);
    src.execute(tables);
    (Project::with(&[("src", &src), ("dst", &dst)]), src, dst)
}

/// Runs the statements with which a hint ends.
fn follow_hint(db: &Db, outcome: &Outcome) {
    let start = regex::Regex::new("(?m)^hint: .*?((ALTER|DROP) .*)").unwrap();
    db.execute(&start.captures(&outcome.stderr).unwrap_or_else(|| panic!("no statement in {}", outcome.stderr))[1]);
}
