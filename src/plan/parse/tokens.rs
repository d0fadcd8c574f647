//! Splits SQL into tokens as PostgreSQL does.

use itertools::Itertools;
use sqlparser::dialect::PostgreSqlDialect;
use sqlparser::keywords::Keyword;
use sqlparser::parser::ParserError;
use sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

use super::DEEPEST_NESTING;

pub fn read(text: &str) -> Result<Vec<TokenWithSpan>, ParserError> {
    let tokens = Tokenizer::new(&PostgreSqlDialect {}, text).tokenize_with_location()?;
    if is_too_deep(&tokens) {
        return Err(ParserError::RecursionLimitExceeded);
    }
    check_numbers(&tokens)?;
    Ok(with_lists_marked(with_signs_apart(with_strings_joined(tokens))))
}

/// Refuses a number that runs into a word. The parser would take `0b101` for a zero with the alias `b101`.
fn check_numbers(tokens: &[TokenWithSpan]) -> Result<(), ParserError> {
    for (number, next) in tokens.iter().tuple_windows() {
        if let (Token::Number(digits, _), Token::Word(word)) = (&number.token, &next.token)
            && word.quote_style.is_none()
            && word.keyword == Keyword::NoKeyword
        {
            return Err(ParserError::ParserError(format!("`{digits}{word}` is not a number{}", number.span.start)));
        }
    }
    Ok(())
}

/// Joins a quoted constant with its continuation on the next line, which the parser would take for an alias.
fn with_strings_joined(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let mut joined: Vec<TokenWithSpan> = Vec::with_capacity(tokens.len());
    for token in tokens {
        if let Token::SingleQuotedString(rest) = &token.token
            && let Some(last) = joined.iter_mut().rfind(|earlier| !matches!(earlier.token, Token::Whitespace(_)))
            && let Token::SingleQuotedString(start) = &mut last.token
            && last.span.end.line < token.span.start.line
        {
            start.push_str(rest);
            last.span.end = token.span.end;
        } else {
            joined.push(token);
        }
    }
    joined
}

/// Splits a minus sign off a comparison, since `a>-1` has two operators.
fn with_signs_apart(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let mut apart = Vec::with_capacity(tokens.len());
    for token in tokens {
        let comparison = match &token.token {
            Token::CustomBinaryOperator(operator) => match operator.strip_suffix('-') {
                Some(">") => Some(Token::Gt),
                Some(">=") => Some(Token::GtEq),
                Some("<>") => Some(Token::Neq),
                _ => None,
            },
            _ => None,
        };
        match comparison {
            Some(comparison) => {
                apart.extend([comparison, Token::Minus].map(|part| TokenWithSpan::new(part, token.span)))
            }
            None => apart.push(token),
        }
    }
    apart
}

/// Checks the depth before parsing, since past its own limit the parser reports some unrelated mistake.
pub fn is_too_deep(tokens: &[TokenWithSpan]) -> bool {
    let mut depth = 0usize;
    let mut nots = 0;
    tokens.iter().filter(|token| !matches!(token.token, Token::Whitespace(_))).any(|token| {
        let keyword = if let Token::Word(word) = &token.token { word.keyword } else { Keyword::NoKeyword };
        depth += usize::from(*token == Token::LParen || keyword == Keyword::CASE);
        depth = depth.saturating_sub(usize::from(*token == Token::RParen || keyword == Keyword::END));
        nots = if keyword == Keyword::NOT { nots + 1 } else { 0 };
        depth + nots > DEEPEST_NESTING
    })
}

/// The parser takes `IN ((SELECT ...), 2)` for a subquery. A plus sign, which changes nothing, shows it the list.
fn with_lists_marked(mut tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    use Keyword::{EXCEPT, IN, INTERSECT, LIMIT, OFFSET, ORDER, SELECT, UNION, WITH};
    let is =
        |token: &Token, keywords: &[Keyword]| matches!(token, Token::Word(word) if keywords.contains(&word.keyword));
    let is_visible = |token: &&TokenWithSpan| !matches!(token.token, Token::Whitespace(_));
    let visible = tokens.iter().positions(|token| is_visible(&token)).collect_vec();
    for (at, opening, word) in visible.into_iter().rev().tuple_windows() {
        if !is(&tokens[word].token, &[IN]) || tokens[opening] != Token::LParen || tokens[at] != Token::LParen {
            continue;
        }
        let rest = tokens[at..].iter().filter(is_visible).map(|token| &token.token);
        let mut depth = 0;
        let has_query =
            rest.clone().find(|token| **token != Token::LParen).is_some_and(|first| is(first, &[SELECT, WITH]));
        let mut after = rest.skip_while(|token| {
            depth += i32::from(**token == Token::LParen) - i32::from(**token == Token::RParen);
            depth > 0
        });
        let goes_on =
            |next: &Token| *next != Token::RParen && !is(next, &[UNION, INTERSECT, EXCEPT, ORDER, LIMIT, OFFSET]);
        if has_query && after.nth(1).is_some_and(goes_on) {
            tokens.insert(at, TokenWithSpan::new(Token::Plus, tokens[at].span));
        }
    }
    tokens
}
