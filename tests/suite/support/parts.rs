//! The small table that most tests load.

use super::{Db, assert_same_rows};

/// Creates `part`, whose row N is `N|part N|N00`.
pub fn create_parts(db: &Db, count: u32) {
    db.execute("create table part (id int primary key, name varchar(30), stock int)");
    db.insert("part", (1..=count).map(|id| format!("{id}, 'part {id}', {id}00")));
}

/// Asserts that `mirror` in `dst` has the rows of `part` in `src`.
#[track_caller]
pub fn assert_mirrored(src: &Db, dst: &Db) {
    assert_same_rows(dst.all("mirror"), src.all("part"));
}

/// The smallest table that tests of servers and rights need.
pub const ITEMS: &str =
    "create table item (id int primary key, qty int); insert into item values (1, 10), (2, 20), (3, 30)";
