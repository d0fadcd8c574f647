//! What a mode needs of its table.

use crate::value::{Column, Type};

/// The columns and keys that a mode needs. Positions count the result's loaded columns, and then `own_columns`.
#[derive(Clone, Default)]
pub struct Shape {
    /// The columns that the mode keeps beside the result's.
    pub own_columns: Vec<Column>,
    pub primary_key: Vec<usize>,
    pub unique: Vec<usize>,
    /// The column that holds the surrogate key.
    pub numbered: Option<usize>,
    /// The columns of each further index, which a database may have to declare as it would a key's.
    pub indexed: Vec<Vec<usize>>,
    pub old_rows: OldRows,
    pub current_rows: CurrentRows,
    /// Set if loading an empty table only inserts the result's rows as they are.
    pub copies_rows: bool,
    /// The result's column that must hold `I`, `U` or `D`.
    pub operation: Option<usize>,
}

impl Shape {
    /// Adds a surrogate key, which takes the primary key's place. The former key stays unique.
    pub(super) fn with_surrogate_key(mut self, name: String, loaded: usize) -> Shape {
        let position = loaded + self.own_columns.len();
        self.own_columns.push(Column::new(name, Type::BigInt));
        let unique = std::mem::replace(&mut self.primary_key, vec![position]);
        Shape { unique, numbered: Some(position), copies_rows: false, ..self }
    }

    /// Counts the columns of the widest key or index that the column at `position` is in. It is 0 for a column in none.
    pub fn key_width(&self, position: usize) -> usize {
        let keys = [&self.primary_key, &self.unique].into_iter().chain(&self.indexed);
        keys.filter(|key| key.contains(&position)).map(Vec::len).max().unwrap_or(0)
    }

    /// Whether the table has each row that a load has written just as the result has it, so that this can be checked.
    pub fn can_be_checked(&self) -> bool {
        self.current_rows == CurrentRows::WholeTable && self.old_rows != OldRows::MatchedByKey
    }
}

/// What a load does with the rows that the table has.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum OldRows {
    /// The old rows' keys and values are compared with the result's.
    #[default]
    Compared,
    /// Only the keys are compared, to find the rows that are new.
    MatchedByKey,
    Ignored,
    Cleared,
}

/// Where a target keeps its current rows: those that equal the result as it was last loaded.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum CurrentRows {
    #[default]
    WholeTable,
    /// They are the versions that the table marks as current.
    Marked,
    /// They are in a table of downflow's own, while the target only logs what has changed.
    Apart,
}
