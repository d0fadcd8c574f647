//! The tables that SQL reads, found without parsing it, so that a function's body in any language is covered.

use std::sync::LazyLock;

use regex::Regex;

use crate::plan::catalog::TableName;
use crate::plan::parse::dotted_name;

/// After one of these words, a comma no longer comes before a table.
const ENDING_WORDS: [&str; 14] = [
    "select", "where", "group", "having", "order", "limit", "window", "union", "into", "loop", "then", "set", "return",
    ";",
];

pub fn tables(sql: &str) -> Vec<TableName> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        let part = r#"(?:\w[\w$]*|"[^"]+")"#;
        Regex::new(&format!(r"--[^\n]*|/\*(?s:.*?)\*/|{part}(?:\.{part})*|[(),;]")).expect("a valid pattern")
    });
    let sql = sql.replace('`', "\"");
    let mut tables = Vec::new();
    // For each open bracket, whether a FROM clause is being read within it.
    let mut is_in_from = vec![false];
    let mut expects_table = false;
    for token in TOKEN.find_iter(&sql).map(|found| found.as_str()).filter(|token| !token.starts_with(['-', '/'])) {
        let depth = is_in_from.len() - 1;
        let was_expected = std::mem::take(&mut expects_table);
        match token.to_lowercase().as_str() {
            "from" | "join" | "table" => {
                is_in_from[depth] = true;
                expects_table = true;
            }
            "only" | "lateral" => expects_table = was_expected,
            "," => expects_table = is_in_from[depth],
            "(" => {
                is_in_from.push(was_expected);
                expects_table = was_expected;
            }
            ")" => is_in_from.truncate(depth.max(1)),
            word if ENDING_WORDS.contains(&word) => is_in_from[depth] = false,
            _ if was_expected => tables.extend(dotted_name(token).and_then(|mut parts| {
                let name = parts.pop()?.text;
                Some(TableName { schema: parts.pop().map(|schema| schema.text), name })
            })),
            _ => {}
        }
    }
    tables
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    #[test]
    fn only_names_in_from_clauses_are_tables() {
        let found = |sql| super::tables(sql).iter().join(" ");
        assert_eq!(
            found("select rate, customer from ONLY a.rates r, (b join c on f(x, y)), d where p in (q, z)"),
            "a.rates b c d"
        );
        assert_eq!(
            found("begin execute 'select 1 from \"My T\"'; return (select n, m from `db`.`t`); end"),
            "My T db.t"
        );
        assert_eq!(found("-- from old\nselect x into a, b from new order by c, d"), "new");
    }
}
