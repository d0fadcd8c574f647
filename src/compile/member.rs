//! A target's `unknown_member`: a row that the table always has, and that is no part of the result.

use itertools::Itertools;

use super::conversion;
use super::layout::Layout;
use crate::error::{Error, Result};
use crate::mode::Shape;
use crate::mode::marks::Marks;
use crate::plan::{Comparison, Expr, Field};
use crate::project::{MemberValues, Placed, each};
use crate::value::{Column, Owned, Value};

/// Every number is a position in the layout's columns.
pub struct UnknownMember {
    /// The values as the table stores them.
    pub values: Vec<(usize, Owned)>,
    key: Vec<usize>,
    /// The surrogate key, if the member's number is none that a load would give out.
    reserved_number: Option<usize>,
}

impl UnknownMember {
    /// `given` are the result's columns, and `marks` those of a `history` table.
    pub fn new(
        written: &Placed<MemberValues>,
        layout: &Layout,
        given: &[Column],
        key: &[usize],
        shape: &Shape,
        marks: Option<&Marks>,
    ) -> Result<UnknownMember> {
        let columns = &layout.columns;
        let wanted = [given, &shape.own_columns].concat();
        let mut values = each(&written.value, |(name, text)| {
            let position = name.position_in(&wanted)?;
            let value = match &text.value {
                Some(written) => conversion::written_value(written, &wanted[position].ty, &columns[position])
                    .map_err(|error| error.at(&text.span))?,
                None => Value::Null,
            };
            Ok((position, value))
        })?;
        let value_at = |position: &usize| values.iter().find(|(at, _)| at == position).map(|(_, value)| value);
        let is_lacking = |position: &&usize| value_at(position).is_none_or(Value::is_null);
        if let Some(lacking) = key.iter().chain(&shape.numbered).find(is_lacking) {
            let error = Error::project(format!("`unknown_member` needs a value for `{}`", wanted[*lacking].name));
            return Err(error.at(&written.span).hint("give it one that no row of the result has, such as -1"));
        }
        let is_reserved = |value: &Owned| value.int().map_or_else(|_| is_zero_or_negative(value), |number| number <= 0);
        let reserved_number = shape.numbered.filter(|position| value_at(position).is_some_and(is_reserved));
        if let Some(marks) = marks {
            values.extend((given.len()..).zip(marks.of_lasting_version(&columns[given.len()..])?));
        }
        let values = values.into_iter().unique_by(|(position, _)| *position).collect();
        Ok(UnknownMember { values, key: key.to_vec(), reserved_number })
    }

    pub fn fingerprint(&self) -> String {
        format!("{:?}", self.values)
    }

    /// `fields` are the layout's columns, in the table or among the staged rows.
    fn has_values_at(&self, positions: &[usize], fields: &[Field]) -> Expr {
        let is_equal = |(position, value): &(usize, Owned)| {
            let stored = fields[*position].expr();
            let value = Expr::literal(value.clone(), stored.ty.unbounded());
            Expr::and([stored.clone().compare(Comparison::Equal, value), stored.present()])
        };
        Expr::and(self.values.iter().filter(|(position, _)| positions.contains(position)).map(is_equal))
    }

    pub fn has_its_key(&self, fields: &[Field]) -> Expr {
        self.has_values_at(&self.key, fields)
    }

    /// Picks the member's row, and is never NULL. Its number finds it even if the flow now gives it another key.
    pub fn is_it(&self, fields: &[Field]) -> Expr {
        let by_number = self.reserved_number.map(|position| self.has_values_at(&[position], fields));
        Expr::or([self.has_its_key(fields)].into_iter().chain(by_number))
    }
}

/// A user's surrogate key may be a decimal column.
fn is_zero_or_negative(decimal: &Owned) -> bool {
    decimal.text().ok().and_then(|digits| digits.parse::<f64>().ok()).is_some_and(|number| number <= 0.0)
}
