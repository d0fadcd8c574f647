//! What a mode is told of one load.

use super::change::{self, Action, Change, Condition, Effect};
use super::marks::Marks;
use crate::value::{Column, Type};

/// What it means if a row outside the target's scope has the key of a new row.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum KeyInOtherScope {
    /// There is no scope, or the key decides it.
    #[default]
    Impossible,
    /// The source has each key once, so that row has moved into the scope.
    HasMoved,
    /// The table cannot hold both rows, and they need not be the same one. So the load fails.
    IsRefused,
    /// The table can hold both rows.
    IsAnotherRow,
}

/// The facts from which a mode makes its changes. Every `usize` here is a position in `columns`.
#[derive(Clone, Default)]
pub struct Load {
    /// The table's columns that the result is loaded into.
    pub columns: Vec<Column>,
    /// The columns that the mode's shape has added to the table.
    pub own_columns: Vec<Column>,
    /// The result's further columns, which only steer the mode and are not loaded.
    pub steering: Vec<Column>,
    pub key: Vec<usize>,
    /// The last of the mode's own columns, if it numbers the rows.
    pub surrogate_key: Option<Column>,
    /// Set if old rows may lack their number.
    pub may_lack_numbers: bool,
    pub key_in_other_scope: KeyInOtherScope,
    /// The column that holds each row's file, with the files whose earlier rows are replaced in `append`.
    pub resent: Option<(Column, Vec<String>)>,
    /// The columns that are written with a row and never compared, such as the time of the run.
    pub load_times: Vec<usize>,
    /// The columns that no earlier load has filled.
    pub unfilled: Vec<usize>,
    /// The columns whose change starts a new version in `history`. `None` stands for all of them.
    pub track: Option<Vec<usize>>,
    /// The column that says when a version starts in `history`.
    pub effective: Option<usize>,
    /// The columns that change in every version of a key in `history`.
    pub overwritten: Vec<usize>,
    pub marks: Marks,
    /// Set if two versions of a key may not have the same start in `history`.
    pub has_unique_starts: bool,
    pub is_new_table: bool,
    pub has_no_current_rows: bool,
    /// Set unless the table's own constraints keep the key unique.
    pub may_repeat_keys: bool,
    /// Set if a foreign key points to the table.
    pub is_referenced: bool,
    /// Set if the new rows are the whole result, and not only those of some keys.
    pub is_whole: bool,
    /// The time of this load, in microseconds. Each load's time is later than that of the load before.
    pub moment: i64,
}

impl Load {
    /// Returns the positions of the columns whose change makes a row count as changed.
    pub(super) fn compared(&self) -> Vec<usize> {
        // Keys of these types can be equal and yet differ, as `citext` does in its letter case.
        let has_spellings = |position: &usize| matches!(self.columns[*position].ty, Type::Other(_) | Type::Interval);
        let can_change = |position: &usize| !self.key.contains(position) || has_spellings(position);
        (0..self.columns.len()).filter(|position| can_change(position) && !self.load_times.contains(position)).collect()
    }

    pub(super) fn at(&self, positions: &[usize]) -> Vec<Column> {
        positions.iter().map(|position| self.columns[*position].clone()).collect()
    }

    /// Overwrites these columns where one of them differs, and the load times along with them.
    pub(super) fn update(&self, positions: &[usize], when: &[Condition]) -> Option<Change> {
        let written = self.at(&[positions, &self.load_times].concat());
        (!positions.is_empty()).then(|| change::update_changed(&written, &self.at(positions), when))
    }

    /// Fills each new column that holds the time of the run, even in rows that have not changed.
    pub(super) fn fill_load_times(&self, when: &[Condition]) -> Vec<Change> {
        let fill = |position: &usize| {
            let column = &self.columns[*position];
            let when = [when, &[Condition::OldIsNull(column.clone())]].concat();
            Change::new(Action::Update { set: change::from_new(std::slice::from_ref(column)), when }, Effect::Nothing)
        };
        self.load_times.iter().filter(|position| self.unfilled.contains(position)).map(fill).collect()
    }
}
