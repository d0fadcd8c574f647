//! Merged cells. A workbook keeps their value in the first of them, and leaves the others empty.
//!
//! A text or a date that is merged down a column holds for each of its rows. Any other merged cell in a row is marked as
//! broken, which fails a flow that reads its column: an amount, for one, may be each row's or that of all together.

use std::ops::RangeInclusive;

use calamine::Dimensions;
use itertools::Itertools;

use super::column_name;
use crate::store::file::record::{FieldMark, Record};

struct Merged {
    name: String,
    lines: RangeInclusive<u64>,
    positions: RangeInclusive<usize>,
    /// Its value, once its first row has passed as one of the table's.
    value: Option<(String, FieldMark)>,
    is_empty: bool,
}

impl Merged {
    fn mark_as_broken(&self, position: usize, record: &mut Record) {
        record.replace(position, &format!("a part of the merged cells {}", self.name), FieldMark::Broken);
    }
}

pub struct MergedCells {
    /// Those that start below the last row, the lowest first.
    waiting: Vec<Merged>,
    open: Vec<Merged>,
    /// Those that spread one name over several columns.
    in_header: Vec<Merged>,
}

impl MergedCells {
    pub fn new(ranges: &[Dimensions], first_column: usize, header_line: u64) -> MergedCells {
        let merged = |range: &Dimensions| {
            let [left, right] = [range.start.1, range.end.1].map(|column| column as usize);
            let [top, bottom] = [range.start.0, range.end.0].map(|row| u64::from(row) + 1);
            Some(Merged {
                name: format!("{}{top}:{}{bottom}", column_name(left), column_name(right)),
                lines: top..=bottom,
                positions: left.checked_sub(first_column)?..=right.checked_sub(first_column)?,
                value: None,
                is_empty: false,
            })
        };
        let all = || ranges.iter().filter_map(merged);
        let in_header = all().filter(|merged| merged.lines.contains(&header_line)).collect();
        let waiting = all().sorted_by_key(|merged| std::cmp::Reverse(*merged.lines.start())).collect();
        MergedCells { waiting, open: vec![], in_header }
    }

    /// Fills in the merged cells of the table's next row.
    pub fn fill(&mut self, record: &mut Record) {
        let line = record.line;
        while let Some(merged) = self.waiting.pop_if(|merged| *merged.lines.start() <= line) {
            self.open.push(merged);
        }
        self.open.retain(|merged| merged.lines.contains(&line));
        for merged in &self.in_header {
            let unnamed = merged.positions.clone().skip(1).take(record.width());
            for position in unnamed.filter(|position| record.cell(*position).is_some()).collect_vec() {
                merged.mark_as_broken(position, record);
            }
        }
        for merged in &mut self.open {
            let first = *merged.positions.start();
            // A report may give one column several cells in each row, and in its header too.
            let is_one_column = first == *merged.positions.end()
                || self.in_header.iter().any(|name| name.positions == merged.positions);
            let is_top = line == *merged.lines.start();
            if is_top {
                merged.value = record.cell(first).map(|(text, mark)| (text.to_owned(), mark));
                merged.is_empty = merged.value.is_none();
            }
            let is_amount = |text: &str, mark| mark == FieldMark::Typed && text.parse::<f64>().is_ok();
            match &merged.value {
                _ if merged.is_empty || is_one_column && is_top => {}
                Some((text, mark)) if is_one_column && !is_amount(text, *mark) => record.replace(first, text, *mark),
                _ => merged
                    .positions
                    .clone()
                    .take(record.width())
                    .for_each(|position| merged.mark_as_broken(position, record)),
            }
        }
    }
}
