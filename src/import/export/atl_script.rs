//! Reads the body of a script function in ATL.

use super::model::ScriptStatement;
use super::tokens::Token;

const DEEPEST_BRANCH: usize = 200;

fn take(tokens: &mut &[Token], word: &str) -> bool {
    tokens.first().is_some_and(|first| first.is(word)) && tokens.split_off_first().is_some()
}

/// Reads one statement or one block.
fn statement(tokens: &mut &[Token], depth: usize) -> Vec<ScriptStatement> {
    if depth > DEEPEST_BRANCH {
        *tokens = &[];
        return vec![ScriptStatement::Unknown(format!("a branch more than {DEEPEST_BRANCH} levels deep"))];
    }
    match *tokens {
        [first, rest @ ..] if first.is("BEGIN") => {
            *tokens = rest;
            let mut block = Vec::new();
            while !tokens.is_empty() && !take(tokens, "END") {
                block.extend(statement(tokens, depth + 1));
            }
            take(tokens, ";");
            block
        }
        [first, Token::Group(condition), rest @ ..] if first.is("IF") => {
            *tokens = rest;
            let then = statement(tokens, depth + 1);
            let otherwise = if take(tokens, "ELSE") { statement(tokens, depth + 1) } else { vec![] };
            vec![ScriptStatement::If { condition: condition.clone(), branches: [then, otherwise] }]
        }
        [first, Token::Group(_), rest @ ..] if first.is("WHILE") => {
            *tokens = rest;
            statement(tokens, depth + 1);
            vec![ScriptStatement::Unknown("a WHILE loop".into())]
        }
        all => {
            let (own, rest) = all.split_at(all.iter().position(|token| token.is(";")).unwrap_or(all.len()));
            *tokens = rest;
            take(tokens, ";");
            simple(own).into_iter().collect()
        }
    }
}

fn simple(tokens: &[Token]) -> Option<ScriptStatement> {
    Some(match tokens {
        [] => return None,
        _ if super::only_prints(tokens) => return None,
        [Token::Variable(name), sign, value @ ..] if sign.is("=") => {
            ScriptStatement::Assign { variable: name.clone(), value: value.to_vec() }
        }
        [first, value @ ..] if first.is("RETURN") => ScriptStatement::Return(value.to_vec()),
        [first, ..] => {
            ScriptStatement::Unknown(format!("a statement that starts with `{}`", first.name().unwrap_or("")))
        }
    })
}

pub fn statements(mut body: &[Token]) -> Vec<ScriptStatement> {
    let mut statements = Vec::new();
    while !body.is_empty() {
        statements.extend(statement(&mut body, 0));
    }
    statements
}
