//! Comparisons and checksums. Only intervals compare otherwise in DuckDB, which ranks their parts one after another.

use itertools::Itertools;

use super::{Duckdb, fill, fill_one};
use crate::plan::{Comparison, Expr, Op};
use crate::sql::dialect::{Argument, Comparisons, Dialect, RowHashing, key_constants};
use crate::sql::{Rendered, Sql};
use crate::value::{Owned, Type, time};

/// Writes the microseconds by which intervals are compared, in which a month has 30 days.
pub fn span(interval: &Sql) -> Sql {
    fill_one(
        "(CAST(((year({0}) * 12 + month({0})) * 30 + day({0})) * 24 + hour({0}) AS HUGEINT) * 3600000000 \
         + minute({0}) * 60000000 + microsecond({0}))",
        interval,
    )
}

/// DuckDB's NULLIF is a macro that copies its first argument, so each one inside another would double the work.
pub fn nested_null_if(expr: &Expr, part: &mut dyn FnMut(&Expr) -> Rendered) -> Option<Rendered> {
    (expr.op == Op::NullIf && expr.args[0].any(&|inner| inner.op == Op::NullIf)).then(|| {
        let args: Vec<Sql> = expr.args.iter().map(part).try_collect()?;
        Ok(fill("CASE WHEN {0} = {1} THEN NULL ELSE {0} END", &args))
    })
}

impl Comparisons for Duckdb {
    fn equatable(&self, value: Sql, ty: &Type) -> Rendered {
        if *ty != Type::Interval {
            return Ok(value);
        }
        let day = time::DAY;
        let canonical =
            format!("(to_days(CAST({{0}} // {day} AS INTEGER)) + to_microseconds(CAST({{0}} % {day} AS BIGINT)))");
        Ok(fill_one(&canonical, &span(&value)))
    }

    fn orderable(&self, value: Sql, ty: &Type) -> Rendered {
        match ty {
            Type::Other(_) => Err(self.lacks(&format!("the order of {ty}")).hint("cast the values to text")),
            _ => self.equatable(value, ty),
        }
    }

    fn operand(&self, comparison: Comparison, value: Sql, ty: &Type) -> Rendered {
        match ty {
            Type::Interval => Ok(span(&value)),
            _ if comparison.is_ordering() => self.orderable(value, ty),
            _ => Ok(value),
        }
    }

    fn in_keys(&self, key: &[Argument], rows: &[Vec<Owned>]) -> Rendered {
        let values: Vec<Sql> = key.iter().map(|arg| self.equatable(arg.sql.clone(), &arg.expr.ty)).try_collect()?;
        // A decimal that the key's type cannot hold matches nothing, and would change the type of the whole list.
        let is_possible =
            |row: &&Vec<Owned>| row.iter().zip(key).all(|(value, arg)| super::decimals::can_hold(&arg.expr.ty, value));
        let rows: Vec<Vec<Sql>> =
            rows.iter().filter(is_possible).map(|row| key_constants(self, key, row)).try_collect()?;
        Ok(match &values[..] {
            _ if rows.is_empty() => self.grammar().boolean(false),
            [only] => only.test(Sql::call("IN ", rows.concat())),
            _ => Sql::row(&values).test(format!("IN (VALUES {})", rows.iter().map(|row| Sql::row(row)).join(", "))),
        })
    }

    /// DuckDB's parser needs some kilobytes for each constant.
    fn most_keys(&self) -> usize {
        20_000
    }
}

impl RowHashing for Duckdb {
    /// DuckDB's own `hash` will not do: it gives the same for the wide decimals 0.00 and -0.01. In the text for MD5,
    /// NULL is empty, and a text's length says where it ends.
    fn digest(&self, values: &[Argument]) -> Rendered {
        let text = |value: &Argument| match &value.expr.ty {
            ty if super::type_name(ty) == "VARCHAR" => fill_one("concat(strlen({0}), ':', {0})", &value.sql),
            Type::Bytes => fill_one("('x' || hex({0}))", &value.sql),
            // The text of a finite one would depend on the session's zone.
            Type::TimestampTz => fill_one("COALESCE(CAST(epoch_us({0}) AS VARCHAR), CAST({0} AS VARCHAR))", &value.sql),
            _ => value.sql.clone(),
        };
        let row = values.iter().map(|value| format!("{}, ','", text(value))).chain(["''".into()]).join(", ");
        Ok(Sql::atom(format!("CAST(CAST(md5_number_lower(concat({row})) AS HUGEINT) - {} AS BIGINT)", 1u64 << 63)))
    }
}
