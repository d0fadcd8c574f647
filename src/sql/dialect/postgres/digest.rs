//! Checksums from PostgreSQL's own hash functions. Its store's `Digest` computes the same.

use std::ops::Range;

use itertools::Itertools;

use super::Postgres;
use crate::sql::dialect::{Argument, RowHashing, written};
use crate::sql::fragment::Binding;
use crate::sql::{Rendered, Sql};
use crate::value::Type;

const AS_TEXT: &str = "hashtextextended(CAST({0} AS text) COLLATE \"C\", {1})";

/// The checksum of a constant, `xmin` and `ctid`. Two ages differ by the same number in every transaction, and are far
/// quicker to get than any hash of an `xid`, though no parallel worker may. Rows frozen before 9.4 have no age.
const OF_VERSION: &str =
    "hashtidextended({2}, COALESCE((SELECT {0} / 2 + age(CAST('3' AS xid))) - NULLIF(age({1}), 2147483647), {0}))";

/// What the value at one position of a checksum is hashed with. Saved checksums depend on these.
pub struct Seeds {
    pub value: u64,
    /// This number stands for the hash of NULL.
    pub null: u64,
}

impl Seeds {
    pub fn at(position: usize) -> Seeds {
        let seed = |purpose: u8| xxhash_rust::xxh3::xxh3_64_with_seed(&[purpose], position as u64) >> 1;
        Seeds { value: seed(0), null: seed(1) }
    }

    /// Returns a seed that fits an `integer`.
    pub fn short(&self) -> u64 {
        self.value >> 32
    }
}

/// Writes the XOR of each column's own hash, seeded by its position. The hash of `bigint` folds its halves together, so
/// such a value is used as a seed instead; that of `numeric` drops the sign, and is alike for 1 and 10000, so it
/// seeds a hash of the sign. Types without a hash that tells all their values apart are hashed as text.
pub fn digest(values: &[Argument]) -> Sql {
    let is = |value: &Argument, name: &str| matches!(&value.expr.ty, Type::Other(own) if &**own == name);
    if let [basis, xmin, ctid] = values
        && basis.expr.constant().is_some()
        && basis.expr.ty == Type::BigInt
        && is(xmin, "xid")
        && is(ctid, "tid")
    {
        return Sql::fill(OF_VERSION, &written(values));
    }
    let part = |(position, value): (usize, &Argument)| {
        let template = match &value.expr.ty {
            Type::SmallInt | Type::Int => "hashint4extended({0}, {1})",
            Type::BigInt => "hashint4extended({2}, {0})",
            Type::Decimal { precision: Some(_), .. } => {
                "hashint4extended(CAST({0} < 0 AS integer), hash_numeric_extended({0}, {1}))"
            }
            Type::Date => &format!(
                "CASE WHEN isfinite({{0}}) THEN hashint4extended({{0}} - DATE '2000-01-01', {{1}}) ELSE {AS_TEXT} END"
            ),
            _ if is(value, "tid") => "hashtidextended({0}, {1})",
            _ if is(value, "xid") => "hash_array_extended(ARRAY[{0}], {1})",
            _ => AS_TEXT,
        };
        let seeds = Seeds::at(position);
        let hash = Sql::fill(template, &[value.sql.clone(), Sql::number(seeds.value), Sql::number(seeds.short())]);
        Sql::call("COALESCE", [hash, Sql::number(seeds.null)])
    };
    Sql::chain(&values.iter().enumerate().map(part).collect_vec(), "\0  #", Binding::Other)
}

impl RowHashing for Postgres {
    fn digest(&self, values: &[Argument]) -> Rendered {
        Ok(digest(values))
    }

    /// An `xid` has an order only by its age, which wraps around. OFFSET hides the key's statistics, by which the
    /// planner would expect a group for each row, and sort.
    fn key_blocks(&self, rows: &str, written: Range<u64>) -> Option<String> {
        let [oldest, next] =
            [written.start, written.end].map(|id| format!("(SELECT age(CAST('{}' AS xid)))", id as u32));
        let bits = "bit_or(CAST(1 AS bigint) << CAST(id & 63 AS integer))";
        Some(format!(
            "SELECT first, {bits},
  COALESCE({bits}
    FILTER (WHERE age(writer) <= {oldest} AND age(writer) > {next}), 0)
FROM (SELECT id & CAST(-64 AS bigint) AS first, id, writer FROM ({rows}) AS result(id, writer) OFFSET 0) AS keys
GROUP BY first"
        ))
    }
}
