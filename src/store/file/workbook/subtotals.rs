//! Tells the rows that sum other rows from those of the table itself.

use std::collections::VecDeque;
use std::sync::LazyLock;

use regex::Regex;

use super::column_name;
use crate::store::file::margins;
use crate::store::file::record::Record;

/// The words for a subtotal, beside those for any total.
const SUBTOTALS: [&str; 6] = ["subtotal", "sub-total", "zwischensumme", "ergebnis", "teilergebnis", "result"];
/// A subtotal of a higher level may cover this many groups, or else all.
const MOST_GROUPS: usize = 1000;

/// Whether a formula is such as `SUM(C2:C9)` or `SUBTOTAL(9,C2:C9)`, in a cell of that column.
pub fn sums_own_column(formula: &str, column: usize) -> bool {
    static SUM: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)^[=+]*(?:SUM\(|SUBTOTAL\(\s*\d+\s*,)\s*\$?([A-Z]+)\$?\d+(?:[:,]\$?([A-Z]+)\$?\d+)?[,)]")
            .expect("a valid pattern")
    });
    let is_own = |letters: regex::Match| letters.as_str().eq_ignore_ascii_case(&column_name(column));
    SUM.captures(formula).is_some_and(|found| found.iter().skip(1).flatten().all(is_own))
}

fn is_label_word(word: &str) -> bool {
    margins::is_total_word(word) || SUBTOTALS.iter().any(|known| known.eq_ignore_ascii_case(word.trim_end_matches(':')))
}

fn amount(cell: &str) -> Option<f64> {
    cell.parse().ok().filter(|_| margins::is_number(cell))
}

#[derive(Default)]
pub struct Subtotals {
    /// Each column's sum over the rows so far.
    sums: Vec<f64>,
    /// What `sums` was at each earlier subtotal.
    earlier: VecDeque<Vec<f64>>,
    /// Whether each column has been empty in some row.
    has_gaps: Vec<bool>,
    rows_in_group: usize,
    /// The first cell of the row before.
    group_name: String,
}

impl Subtotals {
    /// Whether the cell holds the sum of its column, since the table's start or since some subtotal.
    fn is_sum(&self, position: usize, cell: &str) -> bool {
        let Some((value, sum)) = amount(cell).filter(|value| *value != 0.0).zip(self.sums.get(position)) else {
            return false;
        };
        let starts = self.earlier.iter().filter_map(|sums| sums.get(position)).chain(&[0.0]);
        starts.into_iter().any(|start| (sum - start - value).abs() <= 1e-12 * sum.abs().max(value.abs()).max(1.0))
    }

    /// A label such as "North Total" needs a sum to its right. A bare "Total" needs only a row that is partly empty.
    fn labelled_sum(&self, cells: &[&str]) -> Option<usize> {
        let label = cells.iter().position(|cell| cell.split_whitespace().any(is_label_word))?;
        let mut amounts = (label + 1..cells.len()).filter(|position| amount(cells[*position]).is_some());
        let is_bare = is_label_word(cells[label])
            && self.has_new_gap(cells)
            && cells.iter().filter(|cell| !cell.is_empty() && amount(cell).is_none()).count() == 1;
        amounts.find(|position| is_bare || self.is_sum(*position, cells[*position]))
    }

    /// Whether a column is empty that has had a value in every row.
    fn has_new_gap(&self, cells: &[&str]) -> bool {
        cells.iter().zip(&self.has_gaps).any(|(cell, has_gaps)| cell.is_empty() && !has_gaps)
    }

    /// As SAP's lists have it, such a row keeps at most its group's name, and every number in it is a sum.
    fn unlabelled_sum(&self, cells: &[&str]) -> Option<usize> {
        let (first, rest) = cells.split_first()?;
        let may_be =
            self.rows_in_group > 1 && (first.is_empty() || *first == self.group_name) && self.has_new_gap(cells);
        let amounts = || (1..).zip(rest).filter(|(_, cell)| amount(cell).is_some_and(|value| value != 0.0));
        let are_sums = may_be && amounts().all(|(position, cell)| self.is_sum(position, cell));
        amounts().map(|(position, _)| position).next().filter(|_| are_sums)
    }

    /// Takes the table's next row. If that is a subtotal, it returns the position of a cell that shows it.
    pub fn find(&mut self, record: &Record) -> Option<usize> {
        let cells: Vec<&str> = record.trimmed().collect();
        let found = record.sum_position.or_else(|| self.labelled_sum(&cells)).or_else(|| self.unlabelled_sum(&cells));
        if found.is_some() {
            self.earlier.truncate(MOST_GROUPS - 1);
            self.earlier.push_front(self.sums.clone());
            self.rows_in_group = 0;
            return found;
        }
        let width = self.sums.len().max(cells.len());
        self.sums.resize(width, 0.0);
        self.has_gaps.resize(width, false);
        for (position, cell) in cells.iter().enumerate() {
            self.sums[position] += amount(cell).unwrap_or(0.0);
            self.has_gaps[position] |= cell.is_empty();
        }
        // A name that is merged down its group stands only in the first row.
        if let Some(name) = cells.first().filter(|name| !name.is_empty()) {
            (*name).clone_into(&mut self.group_name);
        }
        self.rows_in_group += 1;
        None
    }
}
