//! Functions of text.

use super::super::dialect::{ScriptDialect::*, is_among};
use super::Kind::*;
use super::collation::{has_letters, lowered};
use super::{Rewritten, Translator, quoted};

/// The functions whose first value is cast to text.
const TAKE_ANY_TYPE: &str = "len left right lpad rpad to_char to_varchar to_nvarchar";

/// Returns the text that `sql` spells, if it is one constant.
pub fn constant(sql: &str) -> Option<String> {
    let inner = sql.strip_prefix('\'')?.strip_suffix('\'')?;
    (!inner.replace("''", "").contains('\'')).then(|| inner.replace("''", "'"))
}

/// Rewrites an Oracle pattern. Alternatives and lazy repeats are left out, since PostgreSQL picks another match.
fn pattern(sql: &str) -> Option<String> {
    let written = constant(sql)?;
    let is_lazy = ["*?", "+?", "??", "}?"].iter().any(|lazy| written.contains(lazy));
    let plain = written.replace("[:digit:]", "0-9");
    (!is_lazy && !["[:", "[=", "[.", "[]", "[^]"].iter().any(|class| plain.contains(class))).then_some(())?;
    let mut rewritten = String::new();
    let mut is_in_set = false;
    let mut characters = plain.chars();
    while let Some(character) = characters.next() {
        match character {
            '\\' if is_in_set => rewritten.push_str(r"\\"),
            '\\' => rewritten.extend([
                '\\',
                characters.next().filter(|next| next.is_ascii_punctuation() || "dDsS".contains(*next))?,
            ]),
            '.' if !is_in_set => rewritten.push_str(r"[^\n]"),
            '|' if !is_in_set => return None,
            _ => rewritten.push(character),
        }
        is_in_set = if is_in_set { character != ']' } else { character == '[' };
    }
    Some(quoted(&rewritten))
}

impl Translator {
    /// Wraps text that may be empty, which in Oracle is NULL.
    pub(super) fn text(&self, sql: String) -> Rewritten {
        (if self.is_oracle() { format!("nullif({sql}, '')") } else { sql }, Text)
    }

    /// Writes Oracle's `||`, which skips NULLs. A chain of them becomes one call.
    pub(super) fn joined(&self, left: &str, right: &str) -> Rewritten {
        let parts = left.strip_prefix("nullif(concat(").and_then(|rest| rest.strip_suffix("), '')"));
        self.text(format!("concat({}, {right})", parts.filter(|_| self.kind(left) == Text).unwrap_or(left)))
    }

    pub(super) fn substring(&self, text: &str, start: &str, count: Option<String>) -> Option<Rewritten> {
        let from_end = format!("case when length({text}) + {start} >= 0 then length({text}) + {start} + 1 end");
        let start = match (self.dialect, start.parse::<i64>()) {
            (Mssql, _) | (_, Ok(1..)) => start.to_owned(),
            (Oracle, Ok(0)) => "1".into(),
            (Oracle, Ok(_)) => from_end,
            (Oracle, Err(_)) => format!(
                "cast(trunc(case when {start} > 0 then {start} when {start} = 0 then 1 else {from_end} end) as integer)"
            ),
            _ => return None,
        };
        let count = match count {
            None => String::new(),
            Some(count) if self.is_tsql() || count.parse::<u32>().is_ok() => format!(", {count}"),
            Some(count) => format!(", case when {count} < 0 then 0 else cast(trunc({count}) as integer) end"),
        };
        Some(self.text(format!("substr({text}, {start}{count})")))
    }

    pub(super) fn text_function(&self, name: &str, args: &[&str]) -> Option<Rewritten> {
        let list = args.join(", ");
        let first = self.kind(args.first()?);
        let number = |sql: String| Some((sql, Number));
        let never_empty = |sql: String| Some((sql, Text));
        let or_empty = |sql: &str| match constant(sql) {
            Some(_) => sql.to_owned(),
            None => format!("coalesce({sql}, '')"),
        };
        let sql = match (self.dialect, name, args) {
            _ if first == Date => return None,
            _ if is_among(name, TAKE_ANY_TYPE) && self.has_own_spelling(args[0]) => return None,
            (_, "concat", _) if args.iter().any(|part| self.has_own_spelling(part)) => return None,
            (Mssql, "replace", [_, old, _]) if has_letters(old) => return None,
            (_, "upper" | "lower", [_]) => return never_empty(format!("{name}({list})")),
            (Hana, "ucase", [_]) => format!("upper({list})"),
            (Hana, "lcase", [_]) => format!("lower({list})"),
            (Oracle, "chr", [code]) | (Mssql | Hana, "char", [code]) if matches!(code.parse(), Ok(1..128)) => {
                return never_empty(format!("chr({code})"));
            }
            (Oracle | Hana, "length", [_]) => return number(format!("length({list})")),
            (Mssql, "len", [text]) => return number(format!("length(rtrim(cast({text} as text)))")),
            (Oracle, "instr", [text, part] | [text, part, "1"] | [text, part, "1", "1"])
            | (Hana, "locate" | "instr", [text, part]) => {
                return number(format!("strpos({text}, {part})"));
            }
            (Mssql, "charindex", [part, text]) if has_letters(part) => {
                return number(format!("strpos({}, {})", lowered(text), lowered(part)));
            }
            (Mssql, "charindex", [part, text]) if constant(part).is_some_and(|part| !part.is_empty()) => {
                return number(format!("strpos({text}, {part})"));
            }
            (Mssql, "charindex", [part, text]) => {
                return number(format!(
                    "(strpos({}, {}) * cast(sign(length({part})) as integer))",
                    lowered(text),
                    lowered(part)
                ));
            }
            (Oracle, "concat", [left, right]) => return Some(self.joined(left, right)),
            (Hana, "concat", [left, right]) => format!("({left} || {right})"),
            (Mssql, "concat", _) | (_, "ltrim" | "rtrim", [_] | [_, _]) | (Mssql | Hana, "replace", [_, _, _]) => {
                format!("{name}({list})")
            }
            (Mssql, "left" | "right", [text, count]) => format!("{name}(cast({text} as text), {count})"),
            (Hana, "left" | "right", [_, count]) if count.parse::<u32>().is_ok() => format!("{name}({list})"),
            (Oracle | Hana, "lpad" | "rpad", [text, rest @ ..]) => {
                format!("{name}(cast({text} as text), {})", rest.join(", "))
            }
            (Oracle, "replace", [text, old]) => format!("replace({text}, {}, '')", or_empty(old)),
            (Oracle, "replace", [text, old, new]) => format!("replace({text}, {}, {})", or_empty(old), or_empty(new)),
            (Oracle, "translate", [_, _, _]) => format!("translate({list})"),
            (Oracle, "to_char", [value]) | (Hana, "to_varchar" | "to_nvarchar", [value]) => {
                return never_empty(format!("cast({value} as text)"));
            }
            (Oracle, "regexp_like", [text, wanted]) => {
                return Some((format!("regexp_like({text}, {})", pattern(wanted)?), Unknown));
            }
            (Oracle, "regexp_like", [text, wanted, "'i'"]) => {
                return Some((format!("regexp_like({text}, {}, 'i')", pattern(wanted)?), Unknown));
            }
            // Each match makes the first text one longer than the second. Matches of nothing may count otherwise.
            (Oracle, "regexp_count", [text, wanted]) if !wanted.contains(['*', '?', '{']) => {
                let wanted = pattern(wanted)?;
                let length = |mark: &str| format!("length(regexp_replace({text}, {wanted}, '{mark}', 'g'))");
                return number(format!("({} - {})", length("xx"), length("x")));
            }
            (Oracle, "regexp_substr", [text, wanted] | [text, wanted, "1"] | [text, wanted, "1", "1"]) => {
                format!("regexp_substr({text}, {})", pattern(wanted)?)
            }
            (Oracle, "regexp_replace", [text, old] | [text, old, "NULL"]) => {
                format!("regexp_replace({text}, {}, '', 'g')", pattern(old)?)
            }
            (Oracle, "regexp_replace", [text, old, new]) if constant(new).is_some_and(|new| !new.contains(r"\&")) => {
                format!("regexp_replace({text}, {}, {new}, 'g')", pattern(old)?)
            }
            _ => return None,
        };
        Some(self.text(sql))
    }
}
