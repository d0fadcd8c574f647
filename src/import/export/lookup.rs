//! Converts `lookup_ext` to a subquery.

use itertools::Itertools;

use super::Conversion;
use super::atl::table_name;
use super::expression::{ExpressionScope, identifier};
use super::tokens::{Token, parts};

const COMPARISONS: [&str; 7] = ["=", "<", ">", "<=", ">=", "!=", "<>"];

/// Returns the items of each list in brackets.
fn lists(arguments: &[Token]) -> Option<Vec<Vec<&[Token]>>> {
    let lists = arguments.split_inclusive(|token| token.is("]")).map(|list| {
        let start = list.iter().position(|token| !token.is(","))?;
        let [open, items @ .., close] = &list[start..] else { return None };
        (open.is("[") && close.is("]")).then(|| parts(items, ","))
    });
    lists.collect()
}

fn column(tokens: &[Token]) -> Option<String> {
    if let [Token::Word(name) | Token::Quoted(name)] = tokens { Some(identifier(name)) } else { None }
}

impl Conversion<'_> {
    /// Returns `None` for a call with several results, output variables, a pattern or its own SQL.
    pub fn lookup(&mut self, arguments: &[Token], context: &mut ExpressionScope) -> Option<String> {
        let lists = lists(arguments)?;
        let [source, results, defaults, conditions, rest @ ..] = &lists[..] else { return None };
        let ([table, _, [Token::Text(policy)]], [result]) = (&source[..], &results[..]) else { return None };
        let direction = match policy.to_uppercase().as_str() {
            "MAX" => " desc nulls last",
            "MIN" => "",
            _ => return None,
        };
        let is_plain = rest.iter().skip(1).all(Vec::is_empty) && defaults.len() <= 1 && conditions.len() % 3 == 0;
        // A name of two parts is a file's.
        let is_table = table.iter().filter(|token| token.is(".")).count() == 2;
        let table = table_name(table).filter(|_| is_plain && is_table)?;
        // The table's columns get new names, so that they cannot hide those of the input.
        let mut columns = vec![format!("{} as lookup_value", column(result)?)];
        let mut renamed = |tokens: &[Token]| {
            let name = format!("lookup_{}", columns.len());
            columns.push(format!("{} as {name}", column(tokens)?));
            Some(name)
        };
        let mut tests = Vec::new();
        for (compared, sign, value) in conditions.iter().tuples() {
            let [Token::Text(sign)] = sign else { return None };
            let sign = COMPARISONS.iter().find(|known| **known == sign.trim())?;
            let name = renamed(compared)?;
            tests.push(match (*sign, self.sql(value, context).as_str()) {
                ("=", "null") => format!("{name} is null"),
                ("!=" | "<>", "null") => format!("{name} is not null"),
                (_, value) => format!("{name} {sign} ({value})"),
            });
        }
        let order: Vec<_> = rest.first().into_iter().flatten().map(|key| renamed(key)).collect::<Option<_>>()?;
        let order = order.iter().map(String::as_str).chain(["lookup_value"]).map(|key| format!("{key}{direction}"));
        let filter = if tests.is_empty() { "true".into() } else { tests.join(" and ") };
        let table = self.table_path(&table);
        let matches = format!("from (select {} from {table}) as looked_up where {filter}", columns.join(", "));
        let first = format!("(select lookup_value {matches} order by {} limit 1)", order.format(", "));
        self.draft.notes.insert("Check each `lookup_ext`: here a NULL of the input matches no row.".into());
        Some(match defaults.first().map(|default| self.sql(default, context)).filter(|default| default != "null") {
            Some(default) => format!("case when exists (select 1 {matches}) then {first} else {default} end"),
            None => first,
        })
    }
}
