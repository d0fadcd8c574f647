//! Pieces of SQL that know when they need brackets, and their layout.

use std::fmt;
use std::sync::Arc;

use itertools::Itertools;

use crate::value::Column;

/// Stands for a line break until the statement is finished, so that indenting never alters a user's text.
/// No SQL can hold this character.
pub const BREAK: &str = "\0";

pub fn finish(sql: String) -> String {
    sql.split(BREAK).map(|line| line.trim_end_matches(' ')).join("\n")
}

pub fn indented(sql: &str) -> String {
    format!("{BREAK}{sql}").replace(BREAK, "\0  ")
}

/// Indenting every level of a long chain would make its size quadratic.
const LONGEST_INDENTED: usize = 20_000;

pub fn bracketed(sql: &str) -> String {
    if sql.len() > LONGEST_INDENTED {
        return format!("({BREAK}{sql}{BREAK})");
    }
    format!("({}{BREAK})", indented(sql))
}

/// Joins the items, on one line while the list is short and else on a line each.
pub fn list(items: &[String], separator: &str) -> String {
    if items.iter().map(|item| item.len() + 2).sum::<usize>() <= 90 && !items.iter().any(|item| item.contains(BREAK)) {
        format!(" {}", items.join(&format!("{separator} ")))
    } else if separator == "," {
        indented(&items.join(",\0"))
    } else {
        indented(&items.join(&format!("\0{} ", separator.trim_start())))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Binding {
    Or,
    And,
    Not,
    Comparison,
    /// Operators that databases rank differently, such as `||`.
    Other,
    Sum,
    Product,
    Collate,
    Atom,
}

/// The constants that some dialects treat apart.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Constant {
    /// A NULL without a cast.
    Null,
    /// SQL Server's `N'...'`.
    UnicodeText,
}

#[derive(Clone, Debug)]
pub struct Sql {
    pub text: String,
    pub binding: Binding,
    /// If this wraps a stored column to give it the right meaning, the column and its bare form, which indexes know.
    pub bare: Option<Arc<(String, Column)>>,
    pub constant: Option<Constant>,
}

impl fmt::Display for Sql {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl Sql {
    pub fn new(text: impl Into<String>, binding: Binding) -> Sql {
        Sql { text: text.into(), binding, bare: None, constant: None }
    }

    pub fn atom(text: impl Into<String>) -> Sql {
        Sql::new(text, Binding::Atom)
    }

    pub fn null() -> Sql {
        Sql { constant: Some(Constant::Null), ..Sql::atom("NULL") }
    }

    pub fn number(text: impl ToString) -> Sql {
        let text = text.to_string();
        let binding = if text.starts_with('-') { Binding::Product } else { Binding::Atom };
        Sql::new(text, binding)
    }

    /// Quotes in the standard way, in which a backslash is plain.
    pub fn quoted(text: &str) -> Sql {
        Sql::atom(format!("'{}'", text.replace('\'', "''")))
    }

    pub fn call(name: &str, args: impl IntoIterator<Item = impl fmt::Display>) -> Sql {
        Sql::atom(format!("{name}({})", args.into_iter().join(", ")))
    }

    pub fn cast(&self, to: impl fmt::Display) -> Sql {
        Sql::atom(format!("CAST({self} AS {to})"))
    }

    pub fn collate(&self, collation: &str) -> Sql {
        Sql::new(format!("{} COLLATE {collation}", self.at_least(Binding::Atom)), Binding::Collate)
    }

    pub fn at_least(&self, binding: Binding) -> String {
        if self.binding >= binding { self.text.clone() } else { format!("({self})") }
    }

    pub fn above(&self, binding: Binding) -> String {
        if self.binding > binding { self.text.clone() } else { format!("({self})") }
    }

    pub fn infix(&self, operator: &str, right: &Sql, binding: Binding) -> Sql {
        let (left, right) = match binding {
            Binding::Sum | Binding::Product => (self.at_least(binding), right.above(binding)),
            Binding::Other => (self.above(Binding::Product), right.above(Binding::Product)),
            _ => (self.above(binding), right.above(binding)),
        };
        Sql::new(format!("{left} {operator} {right}"), binding)
    }

    pub fn test(&self, suffix: impl fmt::Display) -> Sql {
        Sql::new(format!("{} {suffix}", self.above(Binding::Comparison)), Binding::Comparison)
    }

    /// Long chains are bracketed in halves, since databases limit the depth of an expression.
    pub fn chain(parts: &[Sql], operator: &str, binding: Binding) -> Sql {
        match parts {
            [only] => only.clone(),
            _ if parts.len() > 100 => {
                let (left, right) = parts.split_at(parts.len() / 2);
                Sql::new(
                    format!(
                        "({}) {operator} ({})",
                        Sql::chain(left, operator, binding),
                        Sql::chain(right, operator, binding)
                    ),
                    binding,
                )
            }
            _ => {
                let tightest = if binding == Binding::Other { Binding::Product } else { binding.max(Binding::And) };
                Sql::new(parts.iter().map(|part| part.above(tightest)).join(&format!(" {operator} ")), binding)
            }
        }
    }

    pub fn all(parts: &[Sql]) -> Sql {
        Sql::chain(parts, "AND", Binding::And)
    }

    pub fn any(parts: &[Sql]) -> Sql {
        Sql::chain(parts, "OR", Binding::Or)
    }

    /// Writes one value as it is, and several in brackets.
    pub fn row(parts: &[Sql]) -> Sql {
        if let [only] = parts { only.clone() } else { Sql::call("", parts) }
    }

    /// Fills `{0}`, `{1}`, ..., with brackets unless the place is a whole argument of a call.
    pub fn fill(template: &str, args: &[Sql]) -> Sql {
        let mut text = String::new();
        let mut pieces = template.split('{');
        text += pieces.next().unwrap_or("");
        for piece in pieces {
            match piece
                .split_once('}')
                .and_then(|(index, after)| Some((args.get(index.parse::<usize>().ok()?)?, after)))
            {
                Some((arg, after)) => {
                    let is_whole = (text.ends_with('(') || text.ends_with(", "))
                        && (after.starts_with([')', ',']) || after.starts_with(" AS "));
                    text += &if is_whole { arg.text.clone() } else { arg.at_least(Binding::Atom) };
                    text += after;
                }
                None => text.extend(["{", piece]),
            }
        }
        let mut depth = 0;
        let is_one_call = template.chars().all(|character| {
            depth += i32::from(character == '(') - i32::from(character == ')');
            depth > 0 || !" -".contains(character)
        });
        Sql::new(text, if is_one_call { Binding::Atom } else { Binding::Or })
    }
}
