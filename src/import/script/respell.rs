//! Writes other ways to load a table as `INSERT ... SELECT` or `CREATE TABLE ... AS`, in the same dialect.

use itertools::Itertools;
use sqlparser::ast::{self, BinaryOperator, Expr, MergeAction, MergeClauseKind, TableFactor};
use sqlparser::keywords::Keyword;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::dialect::{ScriptDialect, is_among};
use super::split::{Tokens, WrittenStatement};
use super::translate::conjuncts;
use crate::plan::catalog::Name;
use crate::plan::parse::{self, DEEPEST_NESTING};

/// Returns the statement's new text, and the key if it updates the rows that are there.
pub fn as_plain_load(statement: &WrittenStatement, dialect: ScriptDialect) -> Option<(String, Vec<Name>)> {
    let all = Tokens::of(&statement.text, dialect.grammar()).ok()?;
    let parser = |from: usize| {
        let parser = Parser::new(dialect.grammar()).with_recursion_limit(DEEPEST_NESTING);
        parser.with_tokens_with_locations(all.tokens[from..].to_vec())
    };
    let end = all.tokens.len();
    let into_makes_table = matches!(dialect, ScriptDialect::Mssql | ScriptDialect::Postgres | ScriptDialect::Unsaid);
    if statement.first_word() == "merge" {
        // The parser prints a text wrongly if it has a backslash, or two quotes in a row.
        let prints_wrongly = |text: &str| text.contains('\\') || text.contains("''");
        let is_unsafe = |token: &Token| matches!(token, Token::SingleQuotedString(text) | Token::NationalStringLiteral(text) if prints_wrongly(text));
        let mut parser = parser(0);
        let ast::Statement::Merge(merge) = parser.parse_statement().ok()? else { return None };
        let is_whole = parser.peek_token() == Token::EOF && !all.tokens.iter().any(|token| is_unsafe(&token.token));
        return merged(&merge).filter(|_| is_whole);
    }
    (is_among(statement.first_word(), "select with") && into_makes_table).then_some(())?;
    let mut depth = 0isize;
    let outer = all.significant(0, end).filter(|index| {
        depth += isize::from(all.tokens[*index] == Token::LParen) - isize::from(all.tokens[*index] == Token::RParen);
        depth == 0
    });
    let outer = outer.collect_vec();
    let find = |words: &str| outer.iter().copied().find(|index| is_among(&all.word(*index), words));
    let select = find("select")?;
    if let Some(insert) = find("insert") {
        let moved = format!("{}\n{}\n{}", all.text(insert, select), all.text(0, insert), all.text(select, end));
        return (insert < select && dialect == ScriptDialect::Mssql).then_some((moved, vec![]));
    }
    let into = find("into").filter(|into| *into > select)?;
    let mut rest = parser(into + 1);
    let is_temporary = rest.parse_one_of_keywords(&[Keyword::TEMP, Keyword::TEMPORARY]);
    _ = rest.parse_keyword(Keyword::TABLE);
    let table =
        rest.parse_object_name(false).ok().filter(|table| !table.to_string().starts_with('@') || table.0.len() > 1)?;
    let kind = if is_temporary.is_some() { "temp table" } else { "table" };
    let query = format!("{}\n{}", all.text(0, into), all.text(into + 1 + rest.index(), end));
    Some((format!("create {kind} {table} as {query}"), vec![]))
}

fn column(name: &ast::ObjectName) -> Option<String> {
    parse::names(name).last().map(|name| name.text.to_lowercase())
}

/// Converts a MERGE that only inserts, or that gives matched rows the very values that it would insert.
fn merged(merge: &ast::Merge) -> Option<(String, Vec<Name>)> {
    let TableFactor::Table { name: table, alias, .. } = &merge.table else { return None };
    let target = alias.as_ref().map(|alias| alias.name.value.to_lowercase()).or_else(|| column(table))?;
    let mut inserts = Vec::new();
    let mut updates = Vec::new();
    for clause in &merge.clauses {
        match (&clause.action, &clause.clause_kind) {
            _ if clause.predicate.is_some() || merge.output.is_some() => return None,
            (MergeAction::Insert(insert), _) if insert.insert_predicate.is_none() => inserts.push(insert),
            (MergeAction::Update(update), MergeClauseKind::Matched) => updates.push(update),
            _ => return None,
        }
    }
    let [insert] = inserts[..] else { return None };
    let ast::MergeInsertKind::Values(values) = &insert.kind else { return None };
    let row = values.rows.iter().exactly_one().ok()?;
    let columns: Vec<&ast::Ident> =
        insert.columns.iter().map(|name| name.0.last()?.as_ident()).collect::<Option<_>>()?;
    let list = if columns.is_empty() { String::new() } else { format!("({})", columns.iter().join(", ")) };
    let load = format!("insert into {table} {list} select {}\nfrom {}", row.iter().join(", "), merge.source);
    let update = match updates[..] {
        [] => {
            return Some((
                format!("{load}\nwhere not exists (select 1 from {} where {})", merge.table, merge.on),
                vec![],
            ));
        }
        [update] if update.update_predicate.is_none() && update.delete_predicate.is_none() => update,
        _ => return None,
    };
    let ast::MergeUpdateKind::Set(assignments) = &update.kind else { return None };
    let of_target = |side: &Expr| match side {
        Expr::CompoundIdentifier(parts) if parts.len() == 2 && parts[0].value.to_lowercase() == target => {
            Some(parts[1].clone())
        }
        _ => None,
    };
    let mut key = Vec::new();
    let mut given = Vec::new();
    for condition in conjuncts(*merge.on.clone()) {
        let Expr::BinaryOp { left, op: BinaryOperator::Eq, right } = condition else { return None };
        let (name, value) = of_target(&left).zip(Some(&right)).or_else(|| of_target(&right).zip(Some(&left)))?;
        key.push(parse::name(&name));
        given.push((name.value.to_lowercase(), *value.clone()));
    }
    for assignment in assignments {
        let ast::AssignmentTarget::ColumnName(name) = &assignment.target else { return None };
        given.push((column(name)?, assignment.value.clone()));
    }
    let is_same = |one: &Expr, other: &Expr| {
        one == other
            || !one.to_string().contains(['\'', '"']) && one.to_string().eq_ignore_ascii_case(&other.to_string())
    };
    let is_given = |(name, value): (&&ast::Ident, &Expr)| {
        given.iter().any(|(known, same)| *known == name.value.to_lowercase() && is_same(same, value))
    };
    (given.len() == columns.len() && columns.iter().zip(row.iter()).all(is_given)).then_some((load, key))
}
