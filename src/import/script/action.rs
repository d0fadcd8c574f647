//! Chooses how a statement is read: in its dialect, or else as a query for its database alone.

use super::dialect::ScriptDialect;
use super::respell;
use super::split::WrittenStatement;
use super::statement::{ScriptAction, ScriptLoad, read};

pub fn not_converted(what: &str) -> String {
    format!(
        "has what is not converted: {what}. Its query is a `native` step, which is right only on the script's own database"
    )
}

pub fn of(statement: &WrittenStatement, dialect: ScriptDialect) -> ScriptAction {
    let respelled = respell::as_plain_load(statement, dialect);
    let (text, key) = respelled.unwrap_or_else(|| (statement.text.clone(), vec![]));
    let others = [ScriptDialect::Mysql, ScriptDialect::Oracle, ScriptDialect::Mssql];
    let mut others = others.into_iter().filter(|_| dialect == ScriptDialect::Unsaid);
    let action = read(&text, dialect, dialect == ScriptDialect::Mysql);
    let unrewritten = || {
        let ScriptAction::Load(mut load) = read(&text, dialect, true).filter(|_| dialect.is_translated())? else {
            return None;
        };
        load.todo.insert(not_converted("syntax that downflow cannot read"));
        Some(ScriptAction::Load(load))
    };
    let action = action.or_else(unrewritten);
    match action.or_else(|| others.find_map(|other| read(&text, other, true))) {
        Some(ScriptAction::Load(load)) if !key.is_empty() => ScriptAction::Load(ScriptLoad { key, ..*load }.into()),
        action => action.unwrap_or(ScriptAction::Other),
    }
}
