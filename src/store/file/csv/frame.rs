//! Lists in a frame of pipes and dashes, as SAP GUI saves them "unconverted". Each page repeats the title and the header.

use std::io::BufRead;

use itertools::Itertools;

use crate::error::{Error, Result};
use crate::store::file::record::{FieldMark, Lines, Record, RecordSource};

/// The frame starts within this many lines.
const MOST_TITLE_LINES: usize = 30;

fn is_rule(line: &str) -> bool {
    line.contains("---") && line.chars().all(|character| "-|+".contains(character))
}

fn is_row(line: &str) -> bool {
    line.len() > 1 && line.starts_with('|') && line.ends_with('|') && !is_rule(line)
}

pub fn is_framed(sample: &str) -> bool {
    let lines = sample.lines().map(str::trim).take(MOST_TITLE_LINES).collect_vec();
    let Some(header) = lines.iter().position(|line| is_row(line)) else { return false };
    let is_title = |line: &&str| is_rule(line) || !line.contains('|');
    let is_ruled = lines[header.saturating_sub(1)..].iter().take(3).any(|line| is_rule(line));
    is_ruled && lines[..header].iter().all(is_title)
}

pub struct FramedRows<R> {
    lines: Lines<R>,
    header: Vec<String>,
    /// Where the page's header has its pipes, in characters. A text may hold more of them.
    pipes: Vec<usize>,
    /// Whether a rule or a title was the last line, as it is between two pages.
    is_outside: bool,
}

fn pipes_in(line: &str) -> Vec<usize> {
    line.chars().positions(|character| character == '|').collect()
}

fn cells(line: &str, pipes: &[usize]) -> Vec<String> {
    let characters = line.chars().collect_vec();
    let cell =
        |(start, end): (&usize, &usize)| String::from_iter(&characters[start + 1..*end]).trim_matches(' ').to_owned();
    pipes.iter().tuple_windows().map(cell).collect()
}

impl<R: BufRead> FramedRows<R> {
    pub fn new(lines: Lines<R>) -> Self {
        FramedRows { lines, header: vec![], pipes: vec![], is_outside: true }
    }

    /// Returns the cells of a line in the frame. There are none for a header that has come before.
    fn row(&mut self, line: &str) -> Result<Vec<String>> {
        let found = pipes_in(line);
        let is_aligned = found.last() == self.pipes.last() && self.pipes.iter().all(|pipe| found.contains(pipe));
        let row = cells(line, if is_aligned { &self.pipes } else { &found });
        if std::mem::replace(&mut self.is_outside, false) && (self.header.is_empty() || row == self.header) {
            self.pipes = found;
            let is_first = std::mem::replace(&mut self.header, row.clone()).is_empty();
            return Ok(if is_first { row } else { vec![] });
        }
        if row.first().is_some_and(|first| !first.is_empty() && first.chars().all(|character| character == '*')) {
            return Err(Error::run("the asterisk marks this row as a total").hint("save the list without totals"));
        }
        Ok(row)
    }
}

impl<R: BufRead> RecordSource for FramedRows<R> {
    fn advance(&mut self, record: &mut Record) -> Result<bool> {
        let Some(line) = self.lines.next(record)? else { return Ok(false) };
        let line = line.trim().to_owned();
        if is_row(&line) {
            self.row(&line)?.iter().for_each(|cell| record.push(cell, FieldMark::Bare));
        } else if is_rule(&line) {
            self.is_outside = true;
        } else if !line.is_empty() && (!self.is_outside || line.contains('|')) {
            return Err(Error::run("the line does not start and end with a pipe, as the list's other rows do")
                .hint("save the list again, wide enough for each row to have one line"));
        }
        Ok(true)
    }
}
