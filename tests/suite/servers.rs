//! The other tests prove little unless the databases are as awkward as real ones, and are read alike.

use crate::support::{Db, Kind, on_each_kind};

on_each_kind!(values_are_read_alike, a_failing_statement_is_noticed);

fn values_are_read_alike(kind: Kind) {
    let db = Db::new(kind);
    db.execute(&format!(
        r"create table t (d decimal(9,3), f double precision, b boolean, stamp {}, s varchar(9), n int);
          insert into t values (10.500, 1e-7, true, '2026-01-02 03:04:00.250', '1.0\ ', null)",
        kind.timestamp()
    ));
    assert_eq!(db.lines("select * from t"), [r"10.5|0.0000001|1|2026-01-02 03:04:00.25|1.0\ |NULL"]);
    assert_eq!(db.tables(), ["t"]);
}

fn a_failing_statement_is_noticed(kind: Kind) {
    let script = "create table t (n int); insert into t values (1); insert into absent values (1)";
    assert!(Db::new(kind).try_execute(script).is_err());
}

#[test]
fn default_collations_differ_from_downflows_meaning() {
    assert_eq!(Db::postgres().value("select 'a' < 'B'"), "1");
    assert_eq!(Db::reference().value("select 'a' < 'B'"), "0");
    let mysql = Db::mysql();
    mysql.execute("create table t (s varchar(9)); insert into t values ('a'), ('A'), ('á'), ('a ')");
    assert_eq!(mysql.value("select count(distinct s) from t"), "1");
}
