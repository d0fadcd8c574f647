//! How a database declares, reads, fills and matches a table's columns.

use super::Comparisons;
use crate::plan::Comparison;
use crate::sql::Rendered;
use crate::sql::fragment::{Binding, Sql};
use crate::value::{Column, Native, Type};

pub trait StoredColumns: Comparisons {
    /// Returns the column that this database would create for such values. `key_columns` is 0 for one outside the key.
    fn declare(&self, column: &Column, _key_columns: usize) -> Column {
        column.clone()
    }

    /// Whether such values can be staged here without a fair chance that one does not fit.
    fn has_room_for(&self, _ty: &Type) -> bool {
        true
    }

    /// Declares a column of one of downflow's own tables, whose values may be long and whose names stand unquoted.
    fn declare_own(&self, column: &Column, key_columns: usize) -> Column {
        self.declare(column, key_columns)
    }

    /// Reads a stored column, in the form that the dialect's expressions take.
    fn stored(&self, value: Sql, _column: &Column) -> Sql {
        value
    }

    /// Whether a subquery may hand the column on without `stored`, so that its index stays of use.
    fn passes_bare(&self, _column: &Column) -> bool {
        true
    }

    /// Reads a `RowVersion` column of the table `alias`. Returns `None` if the column is simply read by its name.
    fn pseudo_column(&self, _alias: &str, _column: &Column) -> Option<Sql> {
        None
    }

    /// Turns an expression into the form that the column stores.
    fn storing(&self, value: Sql, _column: &Column) -> Sql {
        value
    }

    /// Tests whether two stored values of a key column are the same.
    fn same_key(&self, left: &Sql, right: &Sql, _column: &Column) -> Sql {
        left.infix("=", right, Binding::Comparison)
    }

    /// Reads a stored value in a form that shows every difference that a user would see.
    fn distinguishable(&self, value: Sql, column: &Column) -> Rendered {
        self.equatable(self.stored(value, column), &column.ty.unbounded())
    }

    /// Tests whether two stored values of any column are the same. Two NULLs are.
    fn same_value(&self, left: Sql, right: Sql, column: &Column) -> Rendered {
        let left = self.distinguishable(left, column)?;
        let right = self.distinguishable(right, column)?;
        Ok(left.infix(self.operator(Comparison::Same), &right, Binding::Comparison))
    }
}

/// Returns the column as declared in `dialect`, where its values have the type `ty`.
pub fn declared(column: &Column, dialect: &'static str, ty: Type, declaration: impl Into<String>) -> Column {
    let native = Native { dialect, declaration: declaration.into(), ..Default::default() };
    Column { name: column.name.clone(), ty, native: Some(native.into()) }
}
