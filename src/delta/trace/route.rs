//! How a changed input row leads to the keys of the result.
//!
//! For an operator and some expressions over its rows, a [`Route`] gives at least every value that those expressions
//! have in a row that the operator has gained, lost or changed. At the top, the expressions are the result's key.

use std::sync::Arc;

use crate::plan::Plan;
use crate::plan::catalog::Table;
use crate::value::{Column, Owned};

pub enum Route {
    /// The values come from the changed rows of the input with this number.
    Input(usize),
    Union(Vec<Route>),
    /// The values come from rows that have not changed themselves, and that are joined to a changed one.
    Lookup(Box<Side>),
    /// The values come partly from each side of a join.
    Pair(Box<Pair>),
}

/// Finds the present rows that are joined to changed ones.
pub struct Side {
    /// This route gives the changed rows, which start with the values that they are joined by.
    pub changed: Route,
    /// This query gives the other side's present rows, which start with the values that they are joined by.
    pub others: Plan,
    /// How many values they are joined by.
    pub width: usize,
}

pub struct Pair {
    /// The changed rows of the left side, and those of the right side.
    pub sides: [Side; 2],
    /// For each side that an outer join can pad with NULLs, the query for the values that it then gives.
    pub paddings: [Option<Plan>; 2],
    /// For each value, its position among the left side's values followed by the right side's.
    pub order: Vec<usize>,
}

/// One place at which the plan reads a table.
pub struct Input {
    pub table: Arc<Table>,
    /// This query gives the table's primary key and then the values, for the rows that pass the filter on the table.
    pub rows: Plan,
    /// Set if the primary key alone tells the values, so that nothing needs to be kept for a row that has gone.
    pub from_key: Option<Vec<KeyValue>>,
    /// A column whose values would be kept in the target's database, though the target does not show them.
    pub hidden_column: Option<String>,
}

pub enum KeyValue {
    Part(usize),
    Constant(Owned),
}

impl Input {
    pub fn key(&self) -> Vec<Column> {
        self.rows.columns()[..self.table.key.len()].to_vec()
    }

    pub fn values(&self) -> Vec<Column> {
        self.rows.columns()[self.table.key.len()..].to_vec()
    }
}

impl Route {
    /// Lists the sides whose queries are asked, in the order in which they are.
    pub fn sides(&self) -> Vec<&Side> {
        let sides = match self {
            Route::Input(_) => vec![],
            Route::Union(routes) => return routes.iter().flat_map(Route::sides).collect(),
            Route::Lookup(side) => vec![&**side],
            Route::Pair(pair) => pair.sides.iter().collect(),
        };
        sides.into_iter().flat_map(|side| side.changed.sides().into_iter().chain([side])).collect()
    }

    pub fn has_pair(&self) -> bool {
        match self {
            Route::Input(_) => false,
            Route::Union(routes) => routes.iter().any(Route::has_pair),
            Route::Lookup(side) => side.changed.has_pair(),
            Route::Pair(_) => true,
        }
    }
}
