//! Tells a table's rows from what people put around them: titles, units and totals.

use itertools::Itertools;

use super::number;
use super::record::Record;

const TOTALS: [&str; 9] =
    ["total", "totals", "grand total", "sum", "summe", "gesamt", "gesamtergebnis", "totaal", "totale"];

/// Returns how many rows have the most common number of fields, and that number.
pub fn usual_width(rows: &[Record]) -> (usize, usize) {
    rows.iter().map(Record::width).counts().into_iter().map(|(width, rows)| (rows, width)).max().unwrap_or((0, 1))
}

pub fn is_number(text: &str) -> bool {
    text.contains(|character: char| character.is_ascii_digit())
        && text.chars().all(|character| "0123456789.,-+".contains(character))
}

/// Counts the rows that seem to come before the header: lone cells, or short rows above an empty line.
pub fn title_rows(rows: &[Record]) -> usize {
    let (_, width) = usual_width(rows);
    // Spreadsheets often save empty columns at the right, so a row's filled cells count as well as its width.
    let fullest = rows.iter().map(Record::filled).max().unwrap_or(0);
    let is_lone = |row: &&Record| width > 1 && row.trimmed().skip(1).all(str::is_empty);
    let is_short = |row: &&Record| row.width() < width && row.filled() < fullest || row.filled() * 2 <= fullest;
    let leading = rows.iter().take_while(is_short).count();
    let follows_gap = |next: &usize| rows.get(*next).is_some_and(|row| row.line > rows[next - 1].line + 1);
    let above_gap = (1..=leading).rfind(follows_gap).unwrap_or(0);
    above_gap + rows[above_gap..].iter().take_while(is_lone).count()
}

/// Whether the first row has words, and no number, above several columns of nothing but numbers.
pub fn starts_with_second_header(rows: &[Record], null_if: &[String]) -> bool {
    let [first, rest @ ..] = rows else { return false };
    let mut is_numeric = vec![rest.len() > 1; first.width()];
    for row in rest {
        is_numeric.iter_mut().zip(row.trimmed()).for_each(|(is_numeric, cell)| *is_numeric &= is_number(cell));
    }
    let above =
        first.trimmed().zip(is_numeric).filter(|(_, is_numeric)| *is_numeric).map(|(cell, _)| cell).collect_vec();
    let is_word = |cell: &&str| !cell.is_empty() && !null_if.iter().any(|null| null == cell);
    above.len() > 1 && above.iter().any(is_word) && !first.trimmed().any(is_number)
}

/// Whether the word is one that people put beside a sum.
pub fn is_total_word(word: &str) -> bool {
    TOTALS.iter().any(|total| total.eq_ignore_ascii_case(word.trim_end_matches(':')))
}

/// Whether the row is a label such as "Total" followed only by numbers, as in `Total,,,452.20`, or sums its column.
pub fn is_total(row: &Record) -> bool {
    let mut filled = row.trimmed().filter(|cell| !cell.is_empty()).peekable();
    let is_amount = |cell: &str| is_number(&number::with_leading_minus(cell).replace([' ', '\'', '\u{a0}'], ""));
    row.sum_position.is_some()
        || filled.next().is_some_and(is_total_word) && filled.peek().is_some() && filled.all(is_amount)
}
