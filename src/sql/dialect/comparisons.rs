//! How a database is made to compare and sort values as the contract does.

use itertools::Itertools;

use super::{Argument, MOST_ROWS};
use crate::plan::{Comparison, Direction};
use crate::sql::Rendered;
use crate::sql::fragment::{Binding, Sql};
use crate::value::{Owned, Type};

pub trait Comparisons {
    /// Returns a form of the value for which the database's own `=` is exact.
    fn equatable(&self, value: Sql, _ty: &Type) -> Rendered {
        Ok(value)
    }

    /// Undoes `equatable`. Returns `None` if that form already equals the value.
    fn after_equating(&self, _value: &Sql, _ty: &Type) -> Option<Sql> {
        None
    }

    /// Returns a form of the value that the database's own `<` ranks as the contract ranks the value.
    fn orderable(&self, value: Sql, _ty: &Type) -> Rendered {
        Ok(value)
    }

    /// Undoes `orderable` for a value that was picked by its order.
    fn after_ordering(&self, value: Sql, _ty: &Type) -> Sql {
        value
    }

    /// Whether a column of this type is compared without a function around it.
    fn compares_as_stored(&self, _ty: &Type) -> bool {
        true
    }

    fn operator(&self, comparison: Comparison) -> &'static str {
        standard_operator(comparison)
    }

    /// Returns other forms of a comparison's sides. Each makes a looser test, which an index can answer.
    fn indexable(&self, _comparison: Comparison, _args: &[Argument]) -> Vec<Vec<Sql>> {
        vec![]
    }

    /// Returns the form of a value that `comparison` needs.
    fn operand(&self, comparison: Comparison, value: Sql, ty: &Type) -> Rendered {
        if comparison.is_ordering() { self.orderable(value, ty) } else { self.equatable(value, &ty.unbounded()) }
    }

    fn compare(&self, comparison: Comparison, args: &[Argument]) -> Rendered {
        let form = |arg: &Argument| self.operand(comparison, arg.sql.clone(), &arg.expr.ty);
        let test = |sides: &[Sql]| sides[0].infix(self.operator(comparison), &sides[1], Binding::Comparison);
        let forms = self.indexable(comparison, args).into_iter().chain([vec![form(&args[0])?, form(&args[1])?]]);
        Ok(Sql::all(&forms.map(|sides| test(&sides)).collect_vec()))
    }

    fn in_list(&self, args: &[Argument]) -> Rendered {
        let test = |values: &[Sql]| values[0].test(Sql::call("IN ", &values[1..]));
        let exact: Vec<Sql> =
            args.iter().map(|arg| self.equatable(arg.sql.clone(), &arg.expr.ty.unbounded())).try_collect()?;
        let forms = self.indexable(Comparison::Equal, args).into_iter().chain([exact]);
        Ok(Sql::all(&forms.map(|values| test(&values)).collect_vec()))
    }

    /// Tests a row against a subquery. `test` starts with IN, or with an operator and ANY.
    fn in_subquery(&self, row: &[Sql], test: &str) -> Sql {
        Sql::row(row).test(test)
    }

    fn in_keys(&self, key: &[Argument], rows: &[Vec<Owned>]) -> Rendered;

    /// How many keys one statement may list.
    fn most_keys(&self) -> usize {
        usize::MAX
    }

    fn sort_key(&self, value: &Sql, direction: Direction) -> String {
        format!(
            "{value}{} NULLS {}",
            if direction.descending { " DESC" } else { "" },
            if direction.nulls_first { "FIRST" } else { "LAST" }
        )
    }

    /// Writes the sort keys that order values of this type.
    fn sorted_by(&self, value: Sql, ty: &Type, direction: Direction) -> Rendered<String> {
        Ok(self.sort_key(&self.orderable(value, ty)?, direction))
    }

    /// Returns a further key for GROUP BY or PARTITION BY, where the database would look at only the start of this one.
    fn tie_breaker(&self, _key: &Sql, _ty: &Type) -> Option<Sql> {
        None
    }

    /// Writes the clause that limits the rows. It follows ORDER BY, or stands in its place.
    fn limit(&self, limit: Option<u64>, offset: u64, _is_ordered: bool) -> Rendered<String> {
        let rows = limit.unwrap_or(MOST_ROWS);
        Ok(if offset == 0 { format!("LIMIT {rows}") } else { format!("LIMIT {rows} OFFSET {offset}") })
    }
}

pub fn standard_operator(comparison: Comparison) -> &'static str {
    match comparison {
        Comparison::Equal => "=",
        Comparison::NotEqual => "<>",
        Comparison::Less => "<",
        Comparison::LessOrEqual => "<=",
        Comparison::Greater => ">",
        Comparison::GreaterOrEqual => ">=",
        Comparison::Same => "IS NOT DISTINCT FROM",
    }
}
