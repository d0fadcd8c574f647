//! HANA's functions on text. It counts UTF-16 units, so whatever needs a position fails on a character beyond the BMP.

use super::string;
use crate::function::Function;
use crate::sql::Sql;
use crate::sql::dialect::patterns::{self, Pattern};
use crate::sql::dialect::{Argument, spelling, strict, written};
use crate::value::Type;

/// TO_BINARY gives CESU-8, in which a character that LENGTH counts twice takes two bytes more than in UTF-8.
const LENGTH: &str = "(LENGTH({0}) - CAST((LENGTH(TO_BINARY({0})) - LENGTH(STRTOBIN({0}, 'UTF-8'))) / 2 AS INTEGER))";
const WITHIN_BMP: &str = "LEFT({0}, TO_INTEGER(CASE WHEN LENGTH(TO_BINARY({0})) > LENGTH(STRTOBIN({0}, 'UTF-8')) \
    THEN 'cannot count characters beyond the BMP' ELSE '2147483647' END))";

const SPELLINGS: &[(&str, &str)] = &[
    ("octet_length(text)", "LENGTH(STRTOBIN({0}, 'UTF-8'))"),
    ("octet_length(bytea)", "LENGTH({0})"),
    ("upper", "UPPER({0})"),
    ("lower", "LOWER({0})"),
    ("ltrim(text)", "LTRIM({0})"),
    ("rtrim(text)", "RTRIM({0})"),
    ("btrim(text)", "TRIM({0})"),
    ("sha256_hex", "LOWER(BINTOHEX(HASH_SHA256(STRTOBIN({0}, 'UTF-8'))))"),
    ("md5", "LOWER(BINTOHEX(HASH_MD5(STRTOBIN({0}, 'UTF-8'))))"),
    ("hex", "LOWER(BINTOHEX({0}))"),
    ("slice", "SUBSTRING({0}, {1}, {2})"),
    ("piece", "SUBSTR_REGEXPR('[0-9A-Za-z]+' IN {0} OCCURRENCE {1})"),
];

fn within_bmp(text: &Argument) -> Sql {
    if strict::is_within_bmp(text.expr) {
        text.sql.clone()
    } else {
        Sql::fill(WITHIN_BMP, std::slice::from_ref(&text.sql))
    }
}

pub fn call(function: &Function, args: &[Argument]) -> Option<Sql> {
    let values = written(args);
    let counted = |template| Some(Sql::fill(template, &[&[within_bmp(&args[0])], &values[1..]].concat()));
    let is_set = |arg: &Argument| strict::is_filled_constant(arg) && strict::is_within_bmp(arg.expr);
    let template = match (function.name.as_str(), args.len()) {
        ("like", _) => {
            return Some(values[0].test(format!("LIKE {} ESCAPE '!'", string(&strict::like_pattern(&args[1], "")?))));
        }
        ("length", _) if strict::is_within_bmp(args[0].expr) => "LENGTH({0})",
        ("length", _) => LENGTH,
        ("ltrim", 2) if is_set(&args[1]) => "LTRIM({0}, {1})",
        ("rtrim", 2) if is_set(&args[1]) => "RTRIM({0}, {1})",
        ("btrim", 2) if is_set(&args[1]) => "LTRIM(RTRIM({0}, {1}), {1})",
        ("replace", _) if strict::is_filled_constant(&args[1]) => "REPLACE({0}, {1}, {2})",
        ("substr", 2) if strict::is_plain_range(args) => return counted("SUBSTRING({0}, {1})"),
        ("substr", 3) if strict::is_plain_range(args) => return counted("SUBSTRING({0}, {1}, {2})"),
        ("strpos", _) if strict::is_filled(&args[1]) => return counted("LOCATE({0}, {1})"),
        ("nth_position", _) => return counted("LOCATE({0}, {1}, 1, {2})"),
        ("ascii", _) => return counted("CASE WHEN {0} = '' THEN 0 ELSE UNICODE({0}) END"),
        ("chr", _) if strict::is_checked(args[0].expr) => "NCHAR({0})",
        ("repeat", _) if strict::is_at_least(args.get(1), 1) => "REPLACE(RPAD('x', {1}, 'x'), 'x', {0})",
        ("regexp_like" | "regexp_replace" | "regexp_substr" | "substring", _) if function.params[1] == Type::TEXT => {
            return by_pattern(&function.name, args);
        }
        _ => spelling(SPELLINGS, function)?,
    };
    Some(Sql::fill(template, &values))
}

fn by_pattern(name: &str, args: &[Argument]) -> Option<Sql> {
    let only_tests = name == "regexp_like";
    let pattern = Pattern::of(&args[1], args.get(if only_tests { 2 } else { 3 }))?;
    let text = if pattern.counts_characters(only_tests) { within_bmp(&args[0]) } else { args[0].sql.clone() };
    let written = string(&pattern.perl());
    let template = match name {
        "regexp_like" => return Some(text.test(format!("LIKE_REGEXPR {written}"))),
        _ if !pattern.finds_alike() => return None,
        "regexp_replace" => {
            let replacement = string(&patterns::replacement(&args[2])?);
            let occurrence = Sql::atom(if pattern.is_global { "ALL" } else { "1" });
            let template = "REPLACE_REGEXPR({1} IN {0} WITH {2} OCCURRENCE {3})";
            return Some(Sql::fill(template, &[text, written, replacement, occurrence]));
        }
        "substring" if pattern.has_groups() => "SUBSTR_REGEXPR({1} IN {0} GROUP 1)",
        _ => "SUBSTR_REGEXPR({1} IN {0})",
    };
    Some(Sql::fill(template, &[text, written]))
}

/// Fails rather than cut text in which LEFT would count some character twice.
pub fn cut(text: Sql, length: u32) -> Sql {
    let template = format!(
        "CASE WHEN {LENGTH} <= {{1}} THEN {{0}} WHEN LENGTH({{0}}) > {LENGTH} \
         THEN TO_NVARCHAR(TO_INTEGER('cannot cut characters beyond the BMP: ' || {{0}})) ELSE LEFT({{0}}, {{1}}) END"
    );
    Sql::fill(&template, &[text, Sql::number(length)])
}
