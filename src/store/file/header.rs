//! Finds the header among a file's first rows. A row that may be data is never dropped as a title, or taken for names.

use itertools::Itertools;

use super::evidence::is_date;
use super::margins::{self, is_number};
use super::record::Record;
use super::{FileOptions, Located};
use crate::error::{Error, Result};
use crate::value::text;

/// A title has at most this many rows.
const MOST_TITLE_ROWS: usize = 20;

#[derive(Default)]
pub struct Header {
    /// How many rows are above the header, not counting blank ones.
    pub title_rows: usize,
    /// Whether the header is only words above words, so that it could as well be a row of data.
    pub is_doubtful: bool,
}

/// Whether a cell is unlike a name: a number, digits without letters, a date, a boolean, a UUID or a mail address.
fn is_value(cell: &str) -> bool {
    let has_digit = cell.contains(|character: char| character.is_ascii_digit());
    let is_address = cell.split_once('@').is_some_and(|(name, host)| !name.is_empty() && host.contains('.'));
    has_digit && (!cell.contains(char::is_alphabetic) || cell.parse::<f64>().is_ok() || is_date(cell))
        || ["true", "false"].iter().any(|truth| cell.eq_ignore_ascii_case(truth))
        || text::parse_uuid(cell).is_some()
        || is_address && !cell.contains(' ')
}

fn year(cell: &str) -> Option<u16> {
    cell.parse().ok().filter(|year| (1900..2200).contains(year))
}

/// Reduces a cell to its runs of digits, capitals and small letters. `SKU-104` and `AB-7` have the same shape.
fn shape(cell: &str) -> impl Iterator<Item = char> {
    let class = |character: char| match character {
        _ if character.is_ascii_digit() => '9',
        _ if character.is_uppercase() => 'A',
        _ if character.is_alphabetic() => 'a',
        other => other,
    };
    cell.chars().map(class).dedup()
}

/// A cell of the row that may be the header, and the cells below it that hold something.
struct HeaderColumn<'a> {
    top: &'a str,
    below: Vec<&'a str>,
}

impl<'a> HeaderColumn<'a> {
    fn all(rows: &'a [Record], options: &FileOptions) -> Vec<HeaderColumn<'a>> {
        let [first, rest @ ..] = rows else { return vec![] };
        let is_filled = |cell: &str| !cell.is_empty() && !options.null_if.iter().any(|null| null == cell);
        let column = |top| HeaderColumn { top: if is_filled(top) { top } else { "" }, below: vec![] };
        let mut columns = first.trimmed().map(column).collect_vec();
        for row in rest.iter().filter(|row| !margins::is_total(row)) {
            for (column, cell) in columns.iter_mut().zip(row.trimmed()).filter(|(_, cell)| is_filled(cell)) {
                column.below.push(cell);
            }
        }
        columns
    }

    /// Counts the cells that suggest `top` is a name: all below it, if it is a word and they all pass `is_value`.
    fn witnesses(&self) -> usize {
        let is_word = !self.top.is_empty() && !is_value(self.top);
        if is_word && self.below.iter().all(|cell| is_value(cell)) { self.below.len() } else { 0 }
    }

    /// Whether `top` occurs again below, or is a code of the same shape as all the cells below.
    fn resembles_its_rows(&self) -> bool {
        let is_code = self.top.contains(|character: char| character.is_ascii_digit());
        let is_alike = !self.below.is_empty() && self.below.iter().all(|cell| shape(cell).eq(shape(self.top)));
        self.below.contains(&self.top) || is_code && is_alike
    }
}

fn witnesses(columns: &[HeaderColumn]) -> usize {
    columns.iter().map(HeaderColumn::witnesses).max().unwrap_or(0)
}

/// Whether the columns are a report's periods, like `2025`, `2026`: successive years, or dates, above amounts.
fn are_periods(columns: &[&HeaderColumn]) -> bool {
    let follows = |one: &HeaderColumn, next: &HeaderColumn| {
        year(one.top).zip(year(next.top)).is_some_and(|(one, next)| one.abs_diff(next) == 1)
    };
    let are_years = columns.iter().tuple_windows().all(|(one, next)| follows(one, next));
    let are_dates = columns.iter().all(|column| is_date(column.top) || is_date(&format!("{}-01", column.top)));
    let are_amounts = |column: &&HeaderColumn| {
        column.below.iter().all(|cell| is_amount(cell)) && !column.below.iter().all(|cell| year(cell).is_some())
    };
    columns.len() > 1 && (are_years || are_dates) && columns.iter().all(are_amounts)
}

/// Returns a cell of the first row that looks like data, if there is one.
fn datum<'a>(columns: &[HeaderColumn<'a>]) -> Option<&'a str> {
    let valued = columns.iter().filter(|column| is_value(column.top)).collect_vec();
    match valued.first() {
        Some(first) => (!are_periods(&valued)).then_some(first.top),
        None if witnesses(columns) > 0 => None,
        None => columns.iter().find(|column| column.resembles_its_rows()).map(|column| column.top),
    }
}

/// Whether the short rows above a table can only be its title. They could also be a table of their own, or the
/// start of a single column whose later values happen to hold a delimiter.
fn are_surely_titles(titles: &[Record], table: &[Record], options: &FileOptions) -> bool {
    let ([.., last], [header, rows @ ..]) = (titles, table) else { return true };
    let starts_with_number = |row: &Record| row.trimmed().find(|cell| !cell.is_empty()).is_some_and(is_amount);
    let is_own_table = titles.iter().any(starts_with_number) || witnesses(&HeaderColumn::all(titles, options)) > 1;
    let lone_rows = rows.iter().filter(|row| row.filled() == 1).count();
    if is_own_table || titles.len() > MOST_TITLE_ROWS || lone_rows * 2 > rows.len() {
        return false;
    }
    let has_gap = header.line > last.line + 1;
    // A spreadsheet saves a title with a delimiter for each column, which one column's values would not have.
    let is_padded = titles.iter().all(|title| title.width() == header.width());
    match witnesses(&HeaderColumn::all(table, options)) {
        0 => has_gap && is_padded,
        1 => has_gap || header.filled() > 2,
        _ => true,
    }
}

fn is_amount(cell: &str) -> bool {
    is_number(cell) && !is_date(cell)
}

impl Header {
    /// Finds the header in `sample`, which holds the file's first rows that are not blank.
    pub fn find(sample: &[Record], file: &Located, options: &FileOptions) -> Result<Header> {
        let title_rows = Some(margins::title_rows(sample))
            .filter(|titles| options.skip_rows.is_none() && *titles < sample.len())
            .unwrap_or(0);
        let (titles, table) = sample.split_at(title_rows);
        let [header, rows @ ..] = table else { return Ok(Header::default()) };
        let refusal = |row: &Record, what: &str, options: &str| {
            Err(Error::run(format!("{}:{}: {what}", file.shown, row.line))
                .hint(format!("under the datastore's `tables:`, set {options}")))
        };
        if options.skip_rows.is_none() && margins::starts_with_second_header(rows, &options.null_if) {
            let line = rows[0].line;
            let options = format!(
                "`skip_rows` to {} if it is data, to {} if it is the header, or else to {line} with `header: false`",
                header.line - 1,
                line - 1
            );
            return refusal(&rows[0], "this row looks like units or a second header, not like data", &options);
        }
        if !are_surely_titles(titles, table, options) {
            let options = format!(
                "`skip_rows` to {} if they are a title, or to 0 if not; \
                 a CSV file of one column needs a `delimiter` that it does not hold, such as `tab`",
                header.line - 1
            );
            return refusal(header, "the shorter rows above this one could be a title or data", &options);
        }
        if options.has_header == Some(true) || options.skip_rows == Some(0) {
            return Ok(Header { title_rows, is_doubtful: false });
        }
        let columns = HeaderColumn::all(table, options);
        if let Some(datum) = datum(&columns) {
            return refusal(
                header,
                &format!("this row should name the columns, but {} looks like data", text::quoted(datum)),
                "`header: true` if it does name them; or else `header: false` with `columns`, `skip_rows` or `delimiter`",
            );
        }
        let is_vouched_for = options.skip_rows.is_some() || !options.columns.is_empty();
        let is_all_words = witnesses(&columns) == 0 && !columns.iter().any(|column| is_value(column.top));
        Ok(Header { title_rows, is_doubtful: is_all_words && !is_vouched_for })
    }
}
