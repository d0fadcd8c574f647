//! Tells from a part's lowest and highest values that none of its rows can meet a scan's conditions.

use std::cmp::Ordering;

use super::expr::compare_values;
use super::operator::Scan;
use crate::plan::{ColumnId, Comparison, Expr, Op};
use crate::value::Owned;

impl Scan {
    /// Lists the parts that may have a row to give.
    pub fn parts_to_read(&self) -> Vec<usize> {
        let may_match = |part: &usize| self.conditions.iter().all(|condition| self.may_hold(condition, *part));
        (0..self.input.parts()).filter(may_match).collect()
    }

    pub fn range(&self, part: usize, id: ColumnId) -> Option<&[Owned; 2]> {
        let (_, position) = self.columns.iter().find(|(field, _)| field.id == id)?;
        self.input.range(part, *position)
    }

    fn may_hold(&self, condition: &Expr, part: usize) -> bool {
        let allows = |comparison, column, value| self.allows(part, comparison, column, value).unwrap_or(true);
        match (&condition.op, condition.args.as_slice()) {
            (Op::And, all) => all.iter().all(|one| self.may_hold(one, part)),
            (Op::Or, any) => any.iter().any(|one| self.may_hold(one, part)),
            (Op::Compare(comparison), [column, value]) => allows(*comparison, column, value),
            (Op::InList, [column, items @ ..]) => items.iter().any(|item| allows(Comparison::Equal, column, item)),
            _ => true,
        }
    }

    /// Whether the column's range has a value that compares so with the constant, if that can be told.
    fn allows(&self, part: usize, comparison: Comparison, column: &Expr, constant: &Expr) -> Option<bool> {
        let [lowest, highest] = self.range(part, column.column()?)?;
        let lowest = compare_values(lowest, constant.constant()?, &column.ty)?;
        let highest = compare_values(highest, constant.constant()?, &column.ty)?;
        Some(match comparison {
            Comparison::Equal | Comparison::Same => lowest.is_le() && highest.is_ge(),
            Comparison::NotEqual => [lowest, highest] != [Ordering::Equal; 2],
            Comparison::Less => lowest.is_lt(),
            Comparison::LessOrEqual => lowest.is_le(),
            Comparison::Greater => highest.is_gt(),
            Comparison::GreaterOrEqual => highest.is_ge(),
        })
    }
}
