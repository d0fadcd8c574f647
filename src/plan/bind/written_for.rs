//! What another database decides by a value's type, which `import` cannot see in a script.

use super::{Binder, coerce};
use crate::error::{Error, Result};
use crate::plan::Expr;
use crate::value::Type;

/// The database whose script a flow was made from.
#[derive(Clone, Copy, PartialEq)]
pub enum WrittenFor {
    Oracle,
    Hana,
    Mssql,
}

impl WrittenFor {
    pub const NAMES: [(&str, WrittenFor); 3] = [("oracle", Self::Oracle), ("hana", Self::Hana), ("mssql", Self::Mssql)];
}

impl Binder<'_> {
    /// Downflow's own formulas keep their meaning in every flow.
    pub(super) fn followed_database(&self) -> Option<WrittenFor> {
        self.written_for.filter(|_| !self.is_in_formula)
    }

    /// Prepares a value that is about to become text, so that it is spelled as the script's database would.
    pub(super) fn spelled(&mut self, value: Expr) -> Result<Expr> {
        use WrittenFor::*;
        let Some(database) = self.followed_database() else { return Ok(value) };
        let formula = match (database, &value.ty) {
            (_, ty) if ty.is_text() || ty.is_integer() || *ty == Type::Unknown => return Ok(value),
            (_, Type::Decimal { scale: Some(0), .. }) | (Hana | Mssql, Type::Decimal { .. } | Type::Date) => {
                return Ok(value);
            }
            (Mssql, Type::Bool) => "cast(cast(a as integer) as text)".into(),
            (Mssql, Type::Uuid) => "upper(cast(a as text))".into(),
            // Oracle writes 0.50 as .5, and 10.00 as 10.
            (Oracle, Type::Decimal { .. }) => {
                let digits = "rtrim(cast(a as text), '0')";
                format!(
                    "case when a = trunc(a) then cast(trunc(a) as text)
                        when abs(a) < 1 then replace({digits}, '0.', '.') else {digits} end"
                )
            }
            (_, ty) => {
                let message = format!("the database in `written_for` has its own way to write a {ty} as text");
                return Err(Error::project(message).hint("write it with `to_char` and a format, or cast it to numeric"));
            }
        };
        self.formula(formula, vec![value])
    }

    /// Binds T-SQL's ISNULL, which converts its second value to the type of its first.
    pub(super) fn in_first_type(&mut self, first: Expr, second: Expr) -> Result<Expr> {
        let fallback = match &first.ty {
            Type::Unknown => return Ok(second),
            ty if ty.is_text() => self.spelled(second)?,
            ty if ty.is_integer() && (second.ty.is_decimal() || second.ty.is_float()) => {
                self.call("trunc", vec![second])?
            }
            _ => second,
        };
        // A computed decimal has more places in T-SQL than it is known to have here.
        if matches!(first.ty, Type::Decimal { precision: None, .. }) {
            return self.formula("coalesce(a, b)".into(), vec![first, fallback]);
        }
        let fallback = coerce::explicit(fallback, &first.ty)?;
        Ok(first.or_else(fallback))
    }
}
