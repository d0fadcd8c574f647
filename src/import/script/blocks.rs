//! Takes the statements out of a procedure, a block or a T-SQL batch.

use std::ops::Range;

use itertools::Itertools;
use sqlparser::tokenizer::Token;

use super::dialect::{ScriptDialect, is_among};
use super::split::{self, Tokens, WrittenStatement};

const CONTROL: &str =
    "if elsif elseif else while for loop case exception when goto return exit declare procedure function";
const VERBS: &str = "select insert update delete merge truncate create alter drop grant if else while begin end declare \
    set exec execute print use commit rollback return goto raiserror throw";

/// Returns whether `word` starts a new statement, after the words `seen` outside parentheses and with no semicolon.
fn starts_anew(seen: &[String], word: &str, is_tsql: bool) -> bool {
    let (Some(first), Some(last)) = (seen.first(), seen.last()) else { return false };
    let has = |words: &str| seen.iter().any(|word| is_among(word, words));
    let is_header = first == "create" && has("procedure proc");
    match word {
        _ if seen == ["begin"] => !is_among(word, "try catch tran transaction"),
        _ if !is_tsql && !is_among(first, CONTROL) => false,
        _ if has("merge") || is_among(last, "or on for grant") => false,
        "with" => is_header && last == "as",
        "select" if is_among(last, "union all except intersect minus") || (last == "as" && !is_header) => false,
        "select" if is_among(first, "insert with") => has("select values update delete"),
        "insert" | "update" | "delete" | "merge" if first == "with" => has("select insert update delete"),
        "exec" | "execute" if first == "insert" => has("select values"),
        "set" => first != "alter" && (!has("update") || has("set")),
        "if" => first != "end" && !(first == "drop" && seen.len() == 2) || is_tsql && first == "end",
        "drop" | "alter" if first == "alter" && seen.len() <= 4 => false,
        "drop" if seen.iter().map(String::as_str).eq(["if", "object_id", "is", "not", "null"]) => false,
        _ => is_among(word, VERBS),
    }
}

fn pieces(all: &Tokens, range: Range<usize>, is_tsql: bool) -> Vec<Range<usize>> {
    let mut pieces: Vec<Range<usize>> = Vec::new();
    let mut seen: Vec<String> = Vec::new();
    let mut is_open = false;
    let mut depth = 0usize;
    let mut cases = 0usize;
    for index in all.significant(range.start, range.end) {
        let word = all.word(index);
        if all.tokens[index] == Token::SemiColon {
            is_open = false;
            continue;
        }
        if !is_open || (depth + cases == 0 && starts_anew(&seen, &word, is_tsql)) {
            pieces.push(index..index);
            seen.clear();
            (is_open, depth, cases) = (true, 0, 0);
        }
        match (&all.tokens[index].token, word.as_str()) {
            (Token::LParen, _) => depth += 1,
            (Token::RParen, _) => depth = depth.saturating_sub(1),
            (_, "case") if !seen.is_empty() => cases += 1,
            (_, "end") if cases > 0 => cases -= 1,
            (Token::Word(_), _) if depth + cases == 0 => seen.push(word),
            _ => {}
        }
        pieces.last_mut().into_iter().for_each(|piece| piece.end = index + 1);
    }
    pieces
}

/// Returns the names that a block's header may declare: the first of each parameter and of each declaration.
fn declared(all: &Tokens, header: Range<usize>) -> Vec<String> {
    let leads = |index: usize| {
        matches!(all.tokens[index].token, Token::LParen | Token::Comma | Token::SemiColon | Token::AtSign)
            || is_among(&all.word(index), "is as declare in out inout")
    };
    let pairs = all.significant(header.start, header.end).tuple_windows();
    let names = pairs.filter(|(before, _)| leads(*before)).map(|(_, name)| all.word(name));
    names.filter(|name| !name.is_empty() && !is_among(name, "in out inout number date varchar2 integer null")).collect()
}

/// Turns `if object_id('t') is not null drop table t` into `drop table if exists t`.
fn guarded_drop(all: &Tokens, piece: &Range<usize>, statement: &WrittenStatement) -> Option<WrittenStatement> {
    let table = piece.clone().find(|index| all.word(*index) == "table")?;
    let Token::SingleQuotedString(asked) = &all.tokens[all.significant(piece.start, table).nth(3)?].token else {
        return None;
    };
    let asked = asked.rsplit('.').next()?.trim_matches(['[', ']', '#']).to_lowercase();
    let is_guarded = statement.starts_with(&["if", "object_id", "is", "not", "null", "drop", "table"]);
    let dropped = statement.words.last()?;
    (is_guarded && (*dropped == asked || dropped.starts_with("tmp_") && dropped.ends_with(&asked))).then(|| {
        WrittenStatement {
            text: format!("drop table if exists {}", all.text(table + 1, piece.end)),
            words: statement.words[5..].to_vec(),
            line: statement.line,
            ..WrittenStatement::default()
        }
    })
}

/// Returns the statement of an `execute immediate` whose text is a constant.
fn executed(all: &Tokens, piece: &Range<usize>, dialect: ScriptDialect) -> Option<WrittenStatement> {
    let (first, second, third) = all.significant(piece.start, piece.end).collect_tuple()?;
    let Token::SingleQuotedString(text) = &all.tokens[third].token else { return None };
    (all.word(first) == "execute" && all.word(second) == "immediate").then_some(())?;
    let inner = split::statements(text, dialect).ok()?.into_iter().exactly_one().ok()?;
    Some(WrittenStatement { line: all.tokens[first].span.start.line, ..inner })
}

/// Returns the statements inside `block`, or else `block` itself.
pub fn opened(
    block: WrittenStatement,
    all: &Tokens,
    range: Range<usize>,
    dialect: ScriptDialect,
) -> Vec<WrittenStatement> {
    let is_tsql = dialect == ScriptDialect::Mssql;
    let is_block = block.creates("procedure package") || is_among(block.first_word(), "begin declare do");
    let body = match range.clone().find(|index| all.word(*index) == "begin") {
        _ if is_tsql && block.creates("function trigger") => {
            return vec![WrittenStatement { is_foreign: true, ..block }];
        }
        _ if is_tsql => range.start,
        Some(begin) if block.is_foreign && is_block => begin,
        _ => return vec![block],
    };
    let variables = declared(all, range.start..body);
    let routines = (range.start..body).filter(|index| is_among(&all.word(*index), "procedure function package"));
    let has_several = routines.count() > usize::from(block.first_word() == "create");
    let mut condition = has_several.then(|| "is in one of several routines, whose calls are not followed".to_owned());
    let mut statements = Vec::new();
    for piece in pieces(all, body..range.end, is_tsql) {
        let written = WrittenStatement::of(all, piece.start, piece.end);
        let mut statement =
            guarded_drop(all, &piece, &written).or_else(|| executed(all, &piece, dialect)).unwrap_or(written);
        let first = statement.first_word();
        if first == "end" || statement.words == ["begin"] || statement.creates("procedure proc") {
            continue;
        }
        let is_variable = |word: &&String| variables.contains(word) || word.starts_with('@');
        let variable = statement.words.iter().find(is_variable).map(|name| format!("uses the variable `{name}`"));
        let decides =
            is_among(first, CONTROL) && !(is_tsql && first == "declare") || statement.words == ["begin", "try"];
        if decides && condition.is_none() {
            condition = Some(format!("may depend on the {} in line {}", first.to_uppercase(), statement.line));
            statement.is_foreign = true;
            statement.doubt = Some("decides which statements run".into());
        } else {
            statement.doubt = condition.clone().or(variable);
        }
        statements.push(statement);
    }
    statements
}
