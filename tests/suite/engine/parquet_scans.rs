//! The engine reads Parquet files by itself, and skips the row groups that cannot matter.

use std::sync::Arc;

use arrow::array::{ArrayRef, Date32Array, Decimal128Array, Float64Array, Int64Array, RecordBatch, StringArray};
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;

use super::assert_as_postgres;
use crate::support::{Db, Project};

const ROWS: i64 = 80_000;
const ROWS_A_GROUP: u64 = 5_000;

/// Both the files `sale/half=N/part.parquet` and PostgreSQL have the table `sale`, whose columns rise with `id`.
fn sales() -> (Project, Db) {
    let db = Db::postgres();
    db.execute(&format!(
        "create table sale as
         select id::bigint, nullif(id % 1000, 7)::bigint as shop, date '1970-01-01' + id / 100 as day,
             (id / 100.0 - 300)::numeric(12, 2) as amount, case when id % 9 <> 0 then 'é' || id / 1000 + 100 end as code,
             case when id = 123 then 'NaN' else id::float8 end as weight, id * 2 / {ROWS} as half
         from generate_series(0, {ROWS} - 1) as id"
    ));
    let project = Project::empty();
    project.configure(&[("src", "{url: 'file:in', tables: {sale: {path: 'sale/*/*.parquet'}}}"), ("dst", &db.url)], "");
    for half in 0..2 {
        let ids = || half * ROWS / 2..(half + 1) * ROWS / 2;
        let amounts = Decimal128Array::from_iter_values(ids().map(|id| i128::from(id) - 30_000));
        let codes = ids().map(|id| (id % 9 != 0).then(|| format!("é{}", id / 1000 + 100)));
        let weights = ids().map(|id| if id == 123 { f64::NAN } else { id as f64 });
        let columns: [(&str, ArrayRef); 6] = [
            ("id", Arc::new(Int64Array::from_iter_values(ids()))),
            ("shop", Arc::new(ids().map(|id| Some(id % 1000).filter(|shop| *shop != 7)).collect::<Int64Array>())),
            ("day", Arc::new(Date32Array::from_iter_values(ids().map(|id| id as i32 / 100)))),
            ("amount", Arc::new(amounts.with_precision_and_scale(12, 2).unwrap())),
            ("code", Arc::new(codes.collect::<StringArray>())),
            ("weight", Arc::new(Float64Array::from_iter_values(weights))),
        ];
        let batch = RecordBatch::try_from_iter(columns).unwrap();
        let properties = WriterProperties::builder().set_max_row_group_row_count(Some(ROWS_A_GROUP as usize)).build();
        let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties)).unwrap();
        writer.write(&batch).unwrap();
        project.write(&format!("in/sale/half={half}/part.parquet"), writer.into_inner().unwrap());
    }
    (project, db)
}

#[test]
fn scans_give_what_postgres_gives() {
    let (project, db) = sales();
    let queries = [
        "select half, count(*) as n, sum(amount * (1 - amount)) as total, min(code) as code from sale group by half",
        "select count(*) as n from sale",
        "select id, amount from sale where amount between -250.005 and -249.99 or amount = 499.99",
        "select id from sale where weight > 79998",
        "select count(*) as n from sale where code is null or code < 'é101' or code in ('é150', 'z')",
        "select count(*) as n from sale where day >= timestamp '1970-02-19 12:00' and not day > date '1970-04-11'",
        "select count(*) as n from sale where shop is not distinct from null and half <> 0",
        "select a.id, b.amount from sale a left join sale b on b.id = a.shop * 70 where a.id < 20",
        "select count(*) as n, sum(c.amount) as total from sale a, sale b, sale c
         where b.id = a.shop and c.id = b.id + 5 and c.amount < -295",
        "select count(*) as n from sale a where exists (select 1 from sale b where b.shop = a.id and b.half = 1)",
        "select count(*) as n from sale a where a.id < 1500 and not exists (select 1 from sale b where b.id = a.shop)",
        "select id, code from sale order by amount desc limit 5 offset 2",
    ];
    assert_as_postgres(&project, &db, &queries, &[]);
}

#[test]
fn row_groups_that_cannot_match_are_not_read() {
    let (project, db) = sales();
    for (rest, groups, rows) in [
        ("where id between 4999 and 5000", 2, "2"),
        ("where amount > 499.985", 1, "1"),
        ("where code = 'é100' or day = date '1972-03-10'", 2, "988"),
        ("where half = 1", 8, "40000"),
        ("join (values (3), (4)) as wanted (n) on n = id", 1, "2"),
    ] {
        project.query("count", "dst.counted", &format!("select count(*) as n from src.sale {rest}"), "mode: replace");
        assert_eq!(project.run_with(&[]).rows_read(), groups * ROWS_A_GROUP, "{rest}");
        assert_eq!(db.value("select n from counted"), rows, "{rest}");
    }
}
