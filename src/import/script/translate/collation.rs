//! Patterns and order under T-SQL's default collation. The binder sees to all else, since it knows what is text.

use sqlparser::ast::{BinaryOperator as Op, Expr, Ident};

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
    /// Rewrites the operands of LIKE, and checks those of `<`. Returns `None` if no rewrite is exact.
    pub(super) fn collate(&self, expr: &mut Expr) -> Option<()> {
        match expr {
            _ if !self.is_tsql() => {}
            Expr::Like { expr, pattern, escape_char, .. } => collate_like(expr, pattern, escape_char.is_some())?,
            Expr::BinaryOp { left, op: Op::Lt | Op::LtEq | Op::Gt | Op::GtEq, right } => {
                may_be_ordered(&[left, right])?;
            }
            Expr::Between { expr, low, high, .. } => may_be_ordered(&[expr, low, high])?,
            _ => {}
        }
        Some(())
    }
}
