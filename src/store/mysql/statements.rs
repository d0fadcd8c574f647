//! What a statement in the binary log may have done to a flow's tables.

use std::collections::HashSet;

use crate::plan::catalog::Table;

/// Statements that start with these words change no rows.
const CONTROLLING: [&str; 10] =
    ["begin", "commit", "rollback", "savepoint", "release", "xa", "flush", "grant", "revoke", "analyze"];
/// Statements that start with these words change only the tables that they name.
const DEFINING: [&str; 7] = ["create", "alter", "drop", "rename", "truncate", "optimize", "repair"];

fn is_in_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// Whether the statement may change rows that the log does not show beside it. `prepared` keeps the XA transactions
/// whose rows have been seen.
pub fn may_change(statement: &str, tables: &[&Table], prepared: &mut HashSet<String>) -> bool {
    let statement = statement.to_lowercase();
    // An XA transaction's rows are logged when it is prepared, which may have been before the last run.
    if let Some(id) = statement.strip_prefix("xa end ") {
        prepared.insert(id.into());
    } else if let Some(id) = statement.strip_prefix("xa rollback ") {
        prepared.remove(id);
    } else if let Some(id) = statement.strip_prefix("xa commit ") {
        return !prepared.remove(id);
    }
    let words = || statement.split(|character| !is_in_word(character));
    let is_named = |table: &&Table| {
        let name = table.name.name.to_lowercase();
        words().any(|word| word == name)
            || !name.chars().all(is_in_word) && statement.contains(&name.replace('`', "``"))
    };
    match words().next().unwrap_or("") {
        first if CONTROLLING.contains(&first) => false,
        first if DEFINING.contains(&first) => tables.iter().any(is_named),
        // A change that is logged as its statement may reach any table, through a view, a trigger or a function.
        _ => true,
    }
}
