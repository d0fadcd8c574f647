//! Every way to find changes, with every way to load them.

mod cdc;
mod crashes;
mod drift;
mod edits;
mod every_kind;
mod history;
mod joins;
mod key_bitmaps;
mod log_tables;
mod own_servers;
mod production;
mod proofs;
mod shared_slot;
mod shortcuts;
mod snapshots;
mod streams;
mod watermarks;

use crate::support::{Db, Project};

/// A source of three rows, loaded into `dst.copy` with these options.
fn loaded(project: &Project, src: &Db, options: &str) {
    src.execute("CREATE TABLE item (id int PRIMARY KEY, name varchar(20), version int)");
    src.execute("INSERT INTO item VALUES (1, 'a', 1), (2, 'b', 2), (3, 'c', 3)");
    project.copy("copy", "dst.copy", "src.item", options);
    assert_eq!(project.run(), (3, 0, 0));
}
