//! Oracle's functions on text, which must keep the stand-in for empty text apart from NULL.

use itertools::Itertools;

use super::{CharacterSet, LONGEST, NAME, Oracle};
use crate::function::Function;
use crate::plan::{Expr, Op};
use crate::sql::dialect::patterns::{self, Pattern};
use crate::sql::dialect::{Argument, spelling, strict, written};
use crate::sql::fragment::Binding;
use crate::sql::{Rendered, Sql};
use crate::value::Type;

const SPELLINGS: &[(&str, &str)] = &[
    ("upper", "UPPER({0})"),
    ("lower", "LOWER({0})"),
    ("slice", "SUBSTR({0}, {1}, {2})"),
    ("piece", "REGEXP_SUBSTR({0}, '[0-9A-Za-z]+', 1, {1})"),
    // ASCIISTR writes any other character as a backslash and its UTF-16 code.
    (
        "ascii",
        "CASE WHEN ASCII({0}) < 128 THEN ASCII({0}) ELSE TO_NUMBER(SUBSTR(ASCIISTR(SUBSTR4({0}, 1, 1)), 2), 'XXXX') END",
    ),
];

/// Turns a NULL `result` into empty text, unless its `source` is NULL too.
pub fn or_empty(source: &Sql, result: &Sql) -> Sql {
    Sql::fill("NVL2({0}, COALESCE({1}, CHR(0)), NULL)", &[source.clone(), result.clone()])
}

/// Turns the stand-in for empty text into NULL, as Oracle itself has it.
pub fn null_if_empty(text: &Sql) -> Sql {
    Sql::call("NULLIF", [text, &Sql::atom("CHR(0)")])
}

/// Turns a NULL `result` into empty text, unless one of the arguments is NULL too.
fn shortened(args: &[Argument], result: Sql) -> Sql {
    let varying = args.iter().filter(|arg| arg.expr.constant().is_none_or(|value| value.is_null())).collect_vec();
    match &varying[..] {
        [only] => or_empty(&only.sql, &result),
        _ => only_if_present(varying.iter().map(|arg| &arg.sql), Sql::fill("COALESCE({0}, CHR(0))", &[result])),
    }
}

fn only_if_present<'a>(values: impl Iterator<Item = &'a Sql>, result: Sql) -> Sql {
    let guards = values.map(|value| value.test("IS NOT NULL")).collect_vec();
    if guards.is_empty() { result } else { Sql::atom(format!("CASE WHEN {} THEN {result} END", Sql::all(&guards))) }
}

pub fn call(oracle: &Oracle, function: &Function, args: &[Argument]) -> Option<Sql> {
    let values = written(args);
    let fill = |template: &str| Sql::fill(template, &values);
    let counting = |name| Sql::call(&oracle.characters.counting(name), &values);
    let zero_if_empty =
        |count: Sql| Sql::fill("CASE WHEN {0} = CHR(0) THEN 0 ELSE {1} END", &[values[0].clone(), count]);
    let hash = |algorithm: &str, of_nothing: &str| {
        let bytes =
            if oracle.characters == CharacterSet::Utf8 { values[0].clone() } else { super::as_utf8(&values[0]) };
        let hash = Sql::fill(&format!("LOWER(RAWTOHEX(STANDARD_HASH({{0}}, '{algorithm}')))"), &[bytes]);
        let template = "CASE WHEN {0} = CHR(0) THEN {2} WHEN {0} IS NOT NULL THEN {1} END";
        Sql::fill(template, &[values[0].clone(), hash, Sql::quoted(of_nothing)])
    };
    let has_constants = args.iter().skip(1).all(strict::is_filled_constant);
    Some(match (function.name.as_str(), args.len()) {
        ("like", _) => {
            let pattern = strict::like_pattern(&args[1], "").filter(|pattern| !pattern.is_empty())?;
            values[0].test(format!("LIKE {} ESCAPE '!'", Sql::quoted(&pattern)))
        }
        ("length", _) if is_never_empty(args[0].expr) => counting("LENGTH"),
        ("length", _) => zero_if_empty(counting("LENGTH")),
        ("octet_length", _) if function.params[0] == Type::Bytes => {
            let is_large = strict::wrapped(&values[0]).is_some_and(|(_, column)| strict::word(column, NAME) == "blob");
            Sql::call(if is_large { "DBMS_LOB.GETLENGTH" } else { "UTL_RAW.LENGTH" }, &values)
        }
        ("octet_length", _) => zero_if_empty(Sql::call("UTL_RAW.LENGTH", [super::as_utf8(&values[0])])),
        ("md5", _) => hash("MD5", "d41d8cd98f00b204e9800998ecf8427e"),
        ("sha256_hex", _) if is_never_empty(args[0].expr) && oracle.characters == CharacterSet::Utf8 => {
            fill("LOWER(RAWTOHEX(STANDARD_HASH({0}, 'SHA256')))")
        }
        ("sha256_hex", _) => hash("SHA256", "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"),
        ("ltrim", 1) => shortened(args, fill("LTRIM({0})")),
        ("rtrim", 1) => shortened(args, fill("RTRIM({0})")),
        ("btrim", 1) => shortened(args, fill("TRIM({0})")),
        ("ltrim", _) if has_constants => shortened(args, fill("LTRIM({0}, {1})")),
        ("rtrim", _) if has_constants => shortened(args, fill("RTRIM({0}, {1})")),
        ("btrim", _) if has_constants => shortened(args, fill("LTRIM(RTRIM({0}, {1}), {1})")),
        ("replace", _) if has_constants => fill("REPLACE({0}, {1}, {2})"),
        ("replace", _) if strict::is_filled_constant(&args[1]) && args[2].expr.constant_text().is_some() => {
            shortened(args, fill("REPLACE({0}, {1}, '')"))
        }
        ("replace", _) if strict::is_filled_constant(&args[1]) => {
            shortened(args, fill("REPLACE({0}, {1}, NULLIF({2}, CHR(0)))"))
        }
        ("translate", _) => translate(args)?,
        ("strpos", _) if strict::is_filled(&args[1]) => counting("INSTR"),
        ("nth_position", _) => {
            Sql::call(&oracle.characters.counting("INSTR"), [&values[0], &values[1], &Sql::number(1), &values[2]])
        }
        ("substr", _) if strict::is_plain_range(args) => shortened(args, counting("SUBSTR")),
        ("chr", _) if strict::is_checked(args[0].expr) => {
            fill(r"CASE WHEN {0} IS NOT NULL THEN TO_CHAR(UNISTR('\' || TO_CHAR({0}, 'FM0XXX'))) END")
        }
        // Oracle would cut a longer result without a word.
        ("repeat", _) if strict::is_at_least(args.get(1), 1) => {
            let count = format!(
                "TO_NUMBER(CASE WHEN LENGTHB({{0}}) * {{1}} > {LONGEST} THEN 'too long' ELSE TO_CHAR({{1}}) END)"
            );
            shortened(args, fill(&format!("REPLACE(RPAD('x', {count}, 'x'), 'x', NULLIF({{0}}, CHR(0)))")))
        }
        ("regexp_like" | "regexp_replace" | "regexp_substr" | "substring", _) if function.params[1] == Type::TEXT => {
            by_pattern(oracle, &function.name, args)?
        }
        _ => fill(spelling(SPELLINGS, function)?),
    })
}

/// TRANSLATE gives NULL if nothing is to be put in, so the stand-in for empty text is always kept.
fn translate(args: &[Argument]) -> Option<Sql> {
    let strict::Translation { from, to, deleted } = strict::translation(args)?;
    if deleted.is_empty() {
        return Some(Sql::call("TRANSLATE", [args[0].sql.clone(), Sql::quoted(&from), Sql::quoted(&to)]));
    }
    let lists = [from + &deleted, to].map(|list| format!("CHR(0) || {}", Sql::quoted(&list)));
    Some(shortened(args, Sql::call("TRANSLATE", [&args[0].sql.text, &lists[0], &lists[1]])))
}

fn by_pattern(oracle: &Oracle, name: &str, args: &[Argument]) -> Option<Sql> {
    let only_tests = name == "regexp_like";
    let pattern = Pattern::of(&args[1], args.get(if only_tests { 2 } else { 3 }))?;
    let text = match oracle.characters {
        CharacterSet::Cesu8 if pattern.counts_characters(only_tests) => {
            let template =
                "CASE WHEN LENGTH({0}) > LENGTH4({0}) THEN TO_CHAR(TO_NUMBER('beyond the BMP: ' || {0})) ELSE {0} END";
            Sql::fill(template, std::slice::from_ref(&args[0].sql))
        }
        _ => args[0].sql.clone(),
    };
    let written = Sql::quoted(&pattern.posix(!only_tests && pattern.has_groups())?);
    let filled =
        |template: &str, more: &[Sql]| Sql::fill(template, &[&[null_if_empty(&text), written.clone()], more].concat());
    Some(match name {
        "regexp_like" => {
            let found = Sql::new(
                Sql::fill("REGEXP_LIKE({0}, {1}, 'cn')", &[text.clone(), written.clone()]).text,
                Binding::Comparison,
            );
            match pattern.matches_empty_text() {
                _ if is_never_empty(args[0].expr) => found,
                true => Sql::any(&[args[0].sql.test("= CHR(0)"), found]),
                false => Sql::all(&[args[0].sql.test("<> CHR(0)"), found]),
            }
        }
        _ if !pattern.finds_alike() => return None,
        "regexp_replace" => {
            let more = [Sql::quoted(&patterns::replacement(&args[2])?), Sql::number(u8::from(!pattern.is_global))];
            or_empty(&args[0].sql, &filled("REGEXP_REPLACE({0}, {1}, {2}, 1, {3}, 'cn')", &more))
        }
        // A group that has matched empty text could not be told from one that has not matched.
        "substring" if pattern.has_groups() => {
            pattern.has_filled_first_group().then(|| filled("REGEXP_SUBSTR({0}, {1}, 1, 1, 'cn', 1)", &[]))?
        }
        _ => filled("REGEXP_SUBSTR({0}, {1}, 1, 1, 'cn')", &[]),
    })
}

fn is_never_null(text: &Expr) -> bool {
    match text.op {
        Op::Coalesce => text.args.iter().any(is_never_null),
        _ => text.constant_text().is_some(),
    }
}

fn is_never_empty(text: &Expr) -> bool {
    match text.op {
        Op::Coalesce => text.args.iter().all(is_never_empty),
        Op::Concat => text.args.iter().any(is_never_empty),
        Op::Cast { .. } => text.ty == Type::TEXT && !text.args[0].ty.is_text(),
        Op::Call(function) => matches!(function.name.as_str(), "slice" | "piece" | "iso_text"),
        _ => text.constant_text().is_some_and(|constant| !constant.is_empty()),
    }
}

/// `||` skips NULLs, where the contract gives NULL.
pub fn concat(parts: &[Expr], write: &mut dyn FnMut(&Expr) -> Rendered) -> Rendered {
    let written: Vec<Sql> = parts.iter().map(write).try_collect()?;
    let pairs = || parts.iter().zip(&written);
    let own = pairs().map(|(part, sql)| if is_never_empty(part) { sql.clone() } else { null_if_empty(sql) });
    let mut joined = Sql::chain(&own.collect_vec(), "||", Binding::Other);
    if !parts.iter().any(is_never_empty) {
        joined = Sql::fill("COALESCE({0}, CHR(0))", &[joined]);
    }
    Ok(only_if_present(pairs().filter(|(part, _)| !is_never_null(part)).map(|(_, sql)| sql), joined))
}

/// LISTAGG skips NULLs as `string_agg` does, and the stand-ins for empty text are taken out afterwards.
pub fn string_agg(args: &[Argument], order: &str) -> Sql {
    let order = if order.is_empty() { "ORDER BY NULL" } else { order.trim_start() };
    let joined = Sql::atom(format!("{} WITHIN GROUP ({order})", Sql::call("LISTAGG", written(args))));
    or_empty(&joined, &Sql::fill("REPLACE({0}, CHR(0), '')", std::slice::from_ref(&joined)))
}
