//! Changes to a table, written over its *old* rows and the *new* rows that a load has read.
//!
//! An old and a new row match if they have the same key. Old rows outside the target's scope, and its unknown member,
//! are never cleared, repeated or gone.

use crate::plan::{Comparison, Expr, Field};
use crate::value::{Column, Owned};

/// One operation on many rows of a table. A target that is a table makes one statement of it, as a rule.
pub struct Change {
    pub action: Action,
    pub effect: Effect,
    pub new_rows: NewRows,
    /// A late change waits until all the flow's targets have their new rows, as a foreign key may point to old ones.
    pub is_late: bool,
}

impl Change {
    pub fn new(action: Action, effect: Effect) -> Change {
        Change { action, effect, new_rows: NewRows::Read, is_late: false }
    }

    pub fn with_derived_rows(self) -> Change {
        Change { new_rows: NewRows::Derived, ..self }
    }
}

/// How the rows that a change touches are counted in the run's report.
#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    Inserts,
    Updates,
    Deletes,
    /// A later insert replaces each touched row, and the two together count as an update.
    Supersedes,
    Nothing,
}

#[derive(Clone, Copy, PartialEq)]
pub enum NewRows {
    /// The rows that were read from the source.
    Read,
    /// The rows that the last [`Action::Derive`] has made.
    Derived,
}

pub enum Action {
    /// Deletes every old row.
    Clear,
    Insert {
        into: Receiver,
        rows: Pairing,
        values: Vec<(Column, Term)>,
        when: Vec<Condition>,
    },
    /// Changes the old rows that match a new one.
    Update {
        set: Vec<(Column, Term)>,
        when: Vec<Condition>,
    },
    /// Changes old rows, whether or not they match a new one.
    UpdateOld {
        set: Vec<(Column, Term)>,
        when: Vec<Condition>,
    },
    Delete {
        when: Vec<Condition>,
    },
    /// Deletes all the old rows of each key that has several.
    DeleteRepeated,
    /// Gives each old row that has no number in this column the next one.
    Number(Column),
    /// Makes new rows for later changes, and leaves the table as it is.
    Derive(Derivation),
    /// Takes each key's last row in the log as an old row, unless `operation` says that it was deleted.
    RestoreFromLog {
        order: Column,
        operation: Column,
        deleted: &'static str,
    },
}

/// The table that an insert adds to. Both are the target itself, unless its current rows are kept apart.
#[derive(Clone, Copy, PartialEq)]
pub enum Receiver {
    Current,
    Log,
}

/// The rows from which an insert takes its values.
#[derive(Clone, Copy)]
pub enum Pairing {
    New,
    Old,
    /// Each new row together with the old one that it matches.
    Matched,
    /// The new rows that match no old one.
    Unmatched,
}

/// A value that a change writes to a column.
#[derive(Clone)]
pub enum Term {
    New(Column),
    Old(Column),
    Null,
    Text(&'static str),
    Integer(i64),
    Bool(bool),
    /// A value of the column's own type.
    Constant(Owned),
    /// A time, in microseconds.
    Time(i64),
    /// The column's highest value in the old rows that match the new one, and meet these conditions.
    HighestOld(Column, Vec<Condition>),
    /// The greater of two values, neither of which is NULL.
    Greater(Box<[Term; 2]>),
}

#[derive(Clone)]
pub enum Condition {
    /// The old and the new row agree in all of these columns.
    Same(Vec<Column>),
    Differs(Vec<Column>),
    OldIsTrue(Column),
    OldIsNull(Column),
    OldIsInScope,
    /// The old row has exactly one of these texts in the column.
    OldIsOneOf(Column, Vec<String>),
    NewIsNull(Column),
    /// The two values compare like this. The column gives the type of a constant.
    Compares(Column, Term, Comparison, Term),
    /// One of these lists of conditions holds.
    Any(Vec<Vec<Condition>>),
    NewIs(Column, &'static str),
    NewIsNot(Column, &'static str),
    /// The source was asked for the old row's key, and has no row for it.
    IsGone,
    /// The old row matches a new one that meets these conditions.
    HasNew(Vec<Condition>),
    /// The new row matches no old one that meets these conditions.
    LacksOld(Vec<Condition>),
}

/// Makes one row with all the table's columns from each new row that meets `when`.
pub struct Derivation {
    pub when: Vec<Condition>,
    pub inputs: Vec<(Field, Term)>,
    /// A value for each column but the numbered one, computed from `inputs`.
    pub values: Vec<Expr>,
    /// This last column numbers the rows in the order of their keys, counting on from the table's highest number.
    pub numbered: Option<Column>,
}

/// Gives each column the new row's value.
pub fn from_new(columns: &[Column]) -> Vec<(Column, Term)> {
    columns.iter().map(|column| (column.clone(), Term::New(column.clone()))).collect()
}

/// Inserts new rows with their own values.
pub fn insert(columns: &[Column], rows: Pairing, when: &[Condition]) -> Change {
    let action = Action::Insert { into: Receiver::Current, rows, values: from_new(columns), when: when.to_vec() };
    Change::new(action, Effect::Inserts)
}

/// Overwrites `columns` in the rows where one of `compared` differs.
pub fn update_changed(columns: &[Column], compared: &[Column], when: &[Condition]) -> Change {
    let when = [when, &[Condition::Differs(compared.to_vec())]].concat();
    Change::new(Action::Update { set: from_new(columns), when }, Effect::Updates)
}
