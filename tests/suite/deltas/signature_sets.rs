//! A large table with a key of texts is asked for signatures without their keys, which hides no change.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::support::{Kind, assert_same_rows, between};

#[test]
fn random_changes_are_found() {
    between(Kind::Postgres, Kind::Sqlite, |project, src, dst| {
        src.execute(
            "create table t (n int, client varchar(3), document text, primary key (client, document));
             insert into t select n, '100', lpad(n::text, 10, '0') from generate_series(0, 11999) n; analyze t",
        );
        let query = |prefix: &str| format!("select document, n * 2 as twice, client from {prefix}t where n % 7 <> 3");
        project.query("copy", "dst.copy", &query("src."), "");
        project.run();
        project.succeeds(&["explain"]).says("the keys of the signatures that are new");
        let mut random = StdRng::seed_from_u64(1);
        for (changes, upkeep) in
            [(30, "vacuum t"), (1, "vacuum freeze t"), (0, "select"), (30, "vacuum full t"), (9, "select")]
        {
            for _ in 0..changes {
                // Few keys, so that the same ones come and go.
                let [key, other] = [(); 2].map(|()| format!("'{:010}'", 11_980 + random.random_range(0..40)));
                let n = random.random_range(0..7);
                src.execute(&match random.random_range(0..4) {
                    0 => format!("delete from t where document = {key}"),
                    1 => format!("update t set n = n + {n} where document >= {key}"),
                    2 => format!("insert into t values ({n}, '100', {key}) on conflict do nothing"),
                    _ => format!(
                        "delete from t where document = {other}; update t set document = {other} where document = {key}"
                    ),
                });
            }
            src.execute(upkeep);
            let outcome = project.run_with(&[]);
            assert_eq!(outcome.rows_read(), outcome.changes().0 + outcome.changes().1);
            assert_same_rows(dst.all("copy"), src.rows(&query("")));
        }
    });
}
