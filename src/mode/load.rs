//! What a mode is told of one load.

use super::change::{self, Action, Change, Condition, Effect};
use crate::value::{Column, Type};

/// Positions are those in `columns`.
#[derive(Clone, Default)]
pub struct Load {
    /// The table's columns that the result's go into.
    pub columns: Vec<Column>,
    /// Those that the mode's shape has added.
    pub own_columns: Vec<Column>,
    /// The result's further columns, which only steer the mode.
    pub steering: Vec<Column>,
    pub key: Vec<usize>,
    /// The columns that are computed from the time of the run alone.
    pub load_times: Vec<usize>,
    /// The columns that no earlier load has filled.
    pub unfilled: Vec<usize>,
    pub track: Option<Vec<usize>>,
    pub effective: Option<usize>,
    pub is_new_table: bool,
    pub has_no_current_rows: bool,
    /// Set unless the table's own constraints keep the key unique.
    pub may_repeat_keys: bool,
    /// Set if a foreign key points to the table.
    pub is_referenced: bool,
    /// Set if the new rows are the whole result, and not only those of some keys.
    pub is_whole: bool,
    /// The time of this load, in microseconds. Each is later than the one before.
    pub moment: i64,
}

impl Load {
    /// The positions of the columns whose change makes a row count as changed.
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

    /// A new column for the time of the run is filled, although no row has changed.
    pub(super) fn fill_load_times(&self, when: &[Condition]) -> Vec<Change> {
        let fill = |position: &usize| {
            let column = &self.columns[*position];
            let when = [when, &[Condition::OldIsNull(column.clone())]].concat();
            Change::new(Action::Update { set: change::from_new(std::slice::from_ref(column)), when }, Effect::Nothing)
        };
        self.load_times.iter().filter(|position| self.unfilled.contains(position)).map(fill).collect()
    }
}
