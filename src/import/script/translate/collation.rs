//! T-SQL's default collation, under which letter case and trailing blanks do not count.

use sqlparser::ast::{BinaryOperator as Op, Expr, Ident};

use super::Kind::*;
use super::Translator;
use super::quoted;
use super::text::constant;

pub fn has_letters(sql: &str) -> bool {
    // The `T` and `Z` of an ISO timestamp do not make it a word.
    let is_timestamp = |text: &str| {
        text.contains(':') && text.chars().all(|letter| letter.is_ascii_digit() || "-+:. TZ".contains(letter))
    };
    constant(sql).is_some_and(|text| text.contains(char::is_alphabetic) && !is_timestamp(&text))
}

pub fn lowered(sql: &str) -> String {
    match constant(sql) {
        Some(text) => quoted(&String::from_iter(text.chars().flat_map(char::to_lowercase))),
        None => format!("lower({sql})"),
    }
}

fn trimmed(sql: &str) -> String {
    constant(sql).map_or_else(|| format!("rtrim({sql})"), |text| quoted(text.trim_end_matches(' ')))
}

fn rewrite(operand: &mut Expr, change: impl Fn(&str) -> String) {
    *operand = Expr::Identifier(Ident::new(change(&operand.to_string())));
}

/// The order of words is the collation's own, and no rewrite gives it.
fn may_be_ordered(operands: &[&Expr]) -> Option<()> {
    (!operands.iter().any(|operand| has_letters(&operand.to_string()))).then_some(())
}

/// Blanks that end the subject are ignored, and those that end the pattern are not.
fn collate_like(subject: &mut Expr, pattern: &mut Expr, has_escape: bool) -> Option<()> {
    let written = constant(&pattern.to_string())?;
    let is_wordy = written.contains(char::is_alphabetic);
    if written.ends_with([' ', '_']) || (has_escape && is_wordy) {
        return None;
    }
    if has_escape || !written.ends_with('%') {
        rewrite(subject, trimmed);
    }
    if is_wordy {
        rewrite(subject, lowered);
        rewrite(pattern, lowered);
    }
    Some(())
}

impl Translator {
    /// Returns values as T-SQL tests them for equality, if they are visibly text.
    pub(super) fn collated(&self, values: &[String]) -> Option<Vec<String>> {
        // A constant of digits may stand for a number or a date.
        let is_text = |sql: &String| match constant(sql) {
            Some(text) => has_letters(sql) || !text.contains(|letter: char| letter.is_ascii_digit()),
            None => self.kind(sql) == Text,
        };
        let is_other = |sql: &String| matches!(self.kind(sql), Number | Fraction | Date);
        (self.is_tsql() && values.iter().any(is_text) && !values.iter().any(is_other)).then_some(())?;
        let may_have_letters = |sql: &&String| constant(sql).is_none() || has_letters(sql);
        let has_case = values.iter().filter(may_have_letters).count() > 1;
        Some(values.iter().map(|sql| if has_case { lowered(&trimmed(sql)) } else { trimmed(sql) }).collect())
    }

    fn collate_all<'e>(&self, operands: impl IntoIterator<Item = &'e mut Expr>) {
        let operands = Vec::from_iter(operands);
        let values = Vec::from_iter(operands.iter().map(ToString::to_string));
        for (operand, sql) in operands.into_iter().zip(self.collated(&values).unwrap_or_default()) {
            *operand = Expr::Identifier(Ident::new(sql));
        }
    }

    /// Rewrites the operands of a comparison. Returns `None` if no rewrite is exact.
    pub(super) fn collate(&self, expr: &mut Expr) -> Option<()> {
        match expr {
            _ if !self.is_tsql() => {}
            Expr::BinaryOp { left, op: Op::Eq | Op::NotEq, right } | Expr::IsNotDistinctFrom(left, right) => {
                self.collate_all([&mut **left, &mut **right]);
            }
            Expr::InList { expr, list, .. } => self.collate_all([&mut **expr].into_iter().chain(list)),
            Expr::Case { operand: Some(subject), conditions, .. } => {
                let wanted = conditions.iter_mut().map(|case| &mut case.condition);
                self.collate_all([&mut **subject].into_iter().chain(wanted));
            }
            Expr::Like { expr, pattern, escape_char, .. } => collate_like(expr, pattern, escape_char.is_some())?,
            Expr::BinaryOp { left, op: Op::Lt | Op::LtEq | Op::Gt | Op::GtEq, right } => {
                may_be_ordered(&[left, right])?;
                self.collate_all([&mut **left, &mut **right]);
            }
            Expr::Between { expr, low, high, .. } => may_be_ordered(&[expr, low, high])?,
            Expr::InSubquery { expr, .. } | Expr::AnyOp { left: expr, .. } | Expr::AllOp { left: expr, .. } => {
                (!has_letters(&expr.to_string())).then_some(())?;
            }
            _ => {}
        }
        Some(())
    }
}
