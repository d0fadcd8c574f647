//! Functions on text. DuckDB counts characters as PostgreSQL does, and its patterns are RE2's.

use super::{fill, string};
use crate::function::{Function, regexp};
use crate::sql::Sql;
use crate::sql::dialect::{Argument, spelling, strict, written};
use crate::sql::fragment::Binding;

const SPELLINGS: &[(&str, &str)] = &[
    ("length", "CAST(length({0}) AS INTEGER)"),
    ("octet_length(text)", "CAST(strlen({0}) AS INTEGER)"),
    ("octet_length(bytea)", "CAST(octet_length({0}) AS INTEGER)"),
    ("strpos", "CAST(strpos({0}, {1}) AS INTEGER)"),
    ("upper", "upper({0})"),
    ("lower", "lower({0})"),
    (
        "initcap",
        concat!(
            r"array_to_string(list_transform(regexp_extract_all(lower({0}), '[\pL\pN]+|[^\pL\pN]'), ",
            "lambda _word: upper(left(_word, 1)) || substr(_word, 2)), '')"
        ),
    ),
    ("replace", "replace({0}, {1}, {2})"),
    ("translate", "translate({0}, {1}, {2})"),
    // DuckDB's own `reverse` keeps an accent behind its letter.
    ("reverse", "array_to_string(list_reverse(string_split({0}, '')), '')"),
    ("repeat", "repeat({0}, {1})"),
    // Without a second argument, these would trim other blanks too.
    ("ltrim(text)", "ltrim({0}, ' ')"),
    ("rtrim(text)", "rtrim({0}, ' ')"),
    ("btrim(text)", "trim({0}, ' ')"),
    ("ltrim", "ltrim({0}, {1})"),
    ("rtrim", "rtrim({0}, {1})"),
    ("btrim", "trim({0}, {1})"),
    // A negative start would count from the end.
    ("substr(text, integer)", "substr({0}, CASE WHEN {1} < 1 THEN 1 ELSE {1} END)"),
    (
        "substr",
        "CASE WHEN {2} < 0 AND {0} IS NOT NULL AND {1} IS NOT NULL THEN error('negative substring length not allowed') \
         WHEN {1} < 1 AND {2} IS NOT NULL THEN left({0}, greatest(CAST({1} AS BIGINT) + {2} - 1, 0)) \
         ELSE substr({0}, {1}, {2}) END",
    ),
    ("left", "left({0}, {1})"),
    ("right", "right({0}, {1})"),
    ("ascii", "ascii({0})"),
    ("chr", "CASE WHEN {0} = 0 THEN error('chr: 0 is not a character') ELSE chr({0}) END"),
    ("md5", "md5({0})"),
    ("sha256_hex", "sha256({0})"),
    ("hex", "lower(hex({0}))"),
    ("piece", "regexp_extract_all({0}, '[^-./:, ]+')[{1}]"),
    (
        "split_part",
        "CASE WHEN {0} IS NULL OR {1} IS NULL OR {2} IS NULL THEN NULL \
         WHEN {2} = 0 THEN error('split_part: field position must not be zero') \
         WHEN {1} <> '' THEN split_part({0}, {1}, {2}) WHEN {2} IN (1, -1) THEN {0} ELSE '' END",
    ),
];

pub fn call(function: &Function, args: &[Argument]) -> Option<Sql> {
    let values = written(args);
    let name = function.name.as_str();
    let constant = |position: usize| args.get(position)?.expr.constant_text();
    Some(match name {
        "substr" if args[1].expr.constant().is_some() && strict::is_plain_range(args) => Sql::call(name, values),
        "lpad" | "rpad" if strict::is_filled_constant(&args[2]) => Sql::call(name, values),
        // DuckDB fails if it has nothing to pad with.
        "lpad" | "rpad" => fill(
            &format!("CASE WHEN {{2}} = '' AND {{1}} > length({{0}}) THEN {{0}} ELSE {name}({{0}}, {{1}}, {{2}}) END"),
            &values,
        ),
        "like" if constant(1).is_some_and(|pattern| !pattern.contains('\\')) => {
            values[0].infix("LIKE", &values[1], Binding::Comparison)
        }
        "like" => fill(r"({0} LIKE {1} ESCAPE '\')", &values),
        "regexp_like" => {
            Sql::call("regexp_matches", [values[0].clone(), string(&pattern(constant(1)?, constant(2)?)?.text)])
        }
        "regexp_substr" | "substring" => first_match(&values[0], constant(1)?, name == "substring")?,
        "regexp_replace" => regexp_replace(&values[0], constant(1)?, constant(2)?, constant(3)?)?,
        _ => fill(spelling(SPELLINGS, function)?, &values),
    })
}

/// Returns the pattern in RE2's syntax, with its flags inside.
fn pattern(written: &str, flags: &str) -> Option<regexp::Portable> {
    let mut portable = regexp::portable(written).filter(|_| flags.chars().all(|flag| "gi".contains(flag)))?;
    portable.text = format!("(?s{}){}", if flags.contains('i') { "i" } else { "" }, portable.text);
    Some(portable)
}

/// Declines a choice, where RE2 takes the first that fits and not the longest, and a group that may take no part in
/// the match, for which DuckDB gives empty text.
fn first_match(text: &Sql, written: &str, takes_group: bool) -> Option<Sql> {
    let portable = pattern(written, "").filter(|portable| !portable.has_choice)?;
    let takes_group = takes_group && portable.has_groups;
    if takes_group && [")?", ")*", "){0"].iter().any(|optional| written.contains(optional)) {
        return None;
    }
    let found = format!(
        "CASE WHEN regexp_matches({{0}}, {{1}}) THEN regexp_extract({{0}}, {{1}}, {}) END",
        u8::from(takes_group)
    );
    Some(fill(&found, &[text.clone(), string(&portable.text)]))
}

/// Declines a choice, and a pattern that matches empty text, after which RE2 goes on in another place.
fn regexp_replace(text: &Sql, written: &str, replacement: &str, flags: &str) -> Option<Sql> {
    let portable = pattern(written, flags).filter(|portable| !portable.has_choice)?;
    let compiled = regex::Regex::new(&portable.text).ok()?;
    let is_global = flags.contains('g');
    if is_global && compiled.is_match("") {
        return None;
    }
    let mut rewritten = String::new();
    let mut rest = replacement.chars().peekable();
    while let Some(character) = rest.next() {
        match rest.next_if(|next| character == '\\' && matches!(next, '1'..='9' | '&' | '\\')) {
            Some('&') => rewritten += r"\0",
            // RE2 replaces nothing if a group is missing, where PostgreSQL takes it for empty.
            Some(group @ '1'..='9') if group.to_digit(10)? as usize >= compiled.captures_len() => {}
            Some(escaped) => rewritten.extend(['\\', escaped]),
            None if character == '\\' => rewritten += r"\\",
            None => rewritten.push(character),
        }
    }
    let args = [text.clone(), string(&portable.text), string(&rewritten)];
    Some(Sql::call("regexp_replace", args.into_iter().chain(is_global.then(|| Sql::quoted("g")))))
}
