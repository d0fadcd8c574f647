//! Text: its collations, its trailing blanks, and its functions.

use itertools::Itertools;

use super::{DEFAULT_COLLATION, NAME};
use crate::function::Function;
use crate::function::helpers::SEPARATORS;
use crate::sql::Sql;
use crate::sql::dialect::patterns::Pattern;
use crate::sql::dialect::{Argument, strict, written};
use crate::sql::fragment::{Binding, Constant};
use crate::value::{Column, Type};

pub const BINARY_COLLATION: &str = "Latin1_General_100_BIN2";
/// This collation counts a character beyond the BMP once.
const COUNTING_COLLATION: &str = "Latin1_General_100_CS_AS_SC";
/// The greatest length of an `nvarchar` that is not `max`.
pub const LONGEST: u32 = 4000;

/// SQL Server drops a backslash before a line break, and the break with it, so both are doubled.
pub fn string(text: &str) -> Sql {
    let quoted = format!("N{}", Sql::quoted(text));
    let kept = quoted.replace("\\\n", "\\\\\n\n").replace("\\\r\n", "\\\\\r\n\r\n");
    Sql { constant: Some(Constant::UnicodeText), ..Sql::atom(kept) }
}

/// Casts text to Unicode, with room for `more` units.
fn unicode(value: &Sql, ty: &Type, more: u32) -> Sql {
    value.cast(match ty {
        Type::Text(Some(length)) | Type::Char(length) if *length < (LONGEST - more) / 2 => {
            format!("nvarchar({})", length * 2 + more)
        }
        Type::Uuid => format!("nvarchar({})", 36 + more),
        _ => "nvarchar(max)".into(),
    })
}

pub fn stored(value: Sql, column: &Column, word: &str) -> Sql {
    let is_odd = column.native_in(NAME).is_some_and(|native| native.odd_collation);
    // Another collation would give a `varchar` another code page.
    let needs_cast = word.ends_with("text") || is_odd && !word.starts_with('n');
    let value = if needs_cast { unicode(&value, &column.ty, 0) } else { value };
    let value = if word == "char" || word == "nchar" { Sql::call("RTRIM", [value]) } else { value };
    if is_odd { value.collate(DEFAULT_COLLATION) } else { value }
}

pub fn exact(value: &Sql, ty: &Type) -> Sql {
    let is_short_constant = value.constant == Some(Constant::UnicodeText) && value.text.len() < 1000;
    let text = if is_short_constant { value.clone() } else { unicode(value, ty, 1) };
    text.infix("+", &Sql::atom("NCHAR(0)"), Binding::Sum).collate(BINARY_COLLATION)
}

pub fn restored(exact: &Sql) -> Sql {
    Sql::fill("LEFT({0}, DATALENGTH({0}) / 2 - 1)", std::slice::from_ref(exact)).collate(DEFAULT_COLLATION)
}

/// Returns the column as its index has it, with its collation if it has one.
fn indexed<'a>(arg: &'a Argument) -> (Sql, Option<&'a str>) {
    match strict::wrapped(&arg.sql).filter(|(_, column)| !strict::word(column, NAME).ends_with("text")) {
        Some((bare, column)) => (bare, column.native.as_ref().and_then(|native| native.collation.as_deref())),
        None => (arg.sql.clone(), Some(DEFAULT_COLLATION)),
    }
}

/// Returns sides that are equal whenever the exact ones are, and that an index can search by.
pub fn loose_sides(args: &[Argument]) -> Option<Vec<Sql>> {
    let columns = || args.iter().filter(|arg| arg.expr.constant().is_none());
    let collation = indexed(columns().next().filter(|arg| arg.expr.ty.is_text() || arg.expr.ty == Type::Uuid)?).1;
    let agree = columns().all(|arg| indexed(arg).1 == collation);
    let has_column = columns().any(|arg| arg.expr.without_implicit_casts().column().is_some());
    has_column.then(|| if agree { args.iter().map(|arg| indexed(arg).0).collect() } else { written(args) })
}

/// Returns such sides for a key and the column of constants that it is looked for in.
pub fn loose_key(key: &Argument, wanted: &Sql) -> Option<[Sql; 2]> {
    match indexed(key) {
        _ if key.expr.ty == Type::Bytes => Some([key.sql.clone(), wanted.clone()]),
        (bare, None) if key.expr.ty == Type::Uuid => Some([bare, wanted.cast("uniqueidentifier")]),
        (bare, Some(collation)) if key.expr.ty.is_text() => Some([bare, wanted.collate(collation)]),
        _ => None,
    }
}

/// Two texts that each name a collation must name the same one.
pub fn under(arg: &Argument, collation: &str) -> Sql {
    let is_plain = !arg.expr.ty.is_text() || arg.expr.constant().is_some();
    if is_plain { arg.sql.clone() } else { unicode(&arg.sql, &arg.expr.ty, 1).collate(collation) }
}

/// Under the binary collation, a character beyond the BMP is two. This fails on one.
fn within_bmp(text: &Argument) -> Sql {
    let template = format!(
        "CASE WHEN DATALENGTH({{0}}) / 2 >= LEN({{0}} COLLATE {COUNTING_COLLATION} + N'.') \
         THEN CAST(CAST(N'cannot count characters beyond the BMP: ' + {{0}} AS int) AS nvarchar(1)) ELSE {{0}} END"
    );
    let whole = unicode(&text.sql, &text.expr.ty, 1);
    if strict::is_within_bmp(text.expr) { whole } else { Sql::fill(&template, &[whole]).cast("nvarchar(max)") }
}

/// Turns a position in units into one in characters. 0 stays 0.
fn in_characters(text: &Sql, position: Sql) -> Sql {
    let template =
        format!("CAST(SIGN({{1}}) * LEN(SUBSTRING({{0}}, 0, {{1}}) COLLATE {COUNTING_COLLATION} + N'.') AS int)");
    Sql::fill(&template, &[text.clone(), position])
}

/// Writes the calls that give no text.
fn measure(name: &str, args: &[Argument], binary: &Sql) -> Option<Sql> {
    let first = &args[0];
    let counted = || unicode(&first.sql, &first.expr.ty, 1).collate(COUNTING_COLLATION);
    let is_like = |text: &Sql, pattern: &str| text.test(format!("LIKE {} ESCAPE '!'", string(pattern)));
    let find = |after: Option<Sql>| {
        let start = after.map(|after| after.infix("+", &Sql::number(1), Binding::Sum));
        Sql::call("CHARINDEX", [&under(&args[1], BINARY_COLLATION), binary].into_iter().chain(&start))
    };
    Some(match name {
        "like" => is_like(binary, &strict::like_pattern(&args[1], "[")?),
        "regexp_like" => {
            let pattern = Pattern::of(&args[1], args.get(2))?;
            let text = if pattern.counts_characters(true) {
                within_bmp(first).collate(BINARY_COLLATION)
            } else {
                binary.clone()
            };
            Sql::any(&pattern.likes()?.iter().map(|like| is_like(&text, like)).collect_vec())
        }
        // LEN leaves out trailing blanks.
        "length" => Sql::fill("CAST(LEN({0} + N'.') - 1 AS int)", &[counted()]),
        "octet_length" => Sql::call("DATALENGTH", [as_utf8(&first.sql)]).cast("int"),
        "ascii" => Sql::fill("CASE WHEN DATALENGTH({0}) = 0 THEN 0 ELSE UNICODE({0}) END", &[counted()]),
        "strpos" if strict::is_filled(&args[1]) => in_characters(binary, find(None)),
        // After a search that fails, the next would start from the beginning, so the separators are counted first.
        "nth_position" => {
            let count = args[2].expr.constant()?.int().ok().filter(|count| (1..=20).contains(count))?;
            let has_too_few =
                format!("DATALENGTH({{0}}) - DATALENGTH(REPLACE({{0}}, {{1}}, N'')) < {count} * DATALENGTH({{1}})");
            let last = (1..count).fold(find(None), |before, _| find(Some(before)));
            let parts = [binary.clone(), args[1].sql.clone(), in_characters(binary, last)];
            Sql::fill(&format!("CASE WHEN {has_too_few} THEN 0 ELSE {{2}} END"), &parts)
        }
        _ => return None,
    })
}

fn as_utf8(text: &Sql) -> Sql {
    unicode(text, &Type::TEXT, 0).collate("Latin1_General_100_CS_AS_SC_UTF8").cast("varchar(max)")
}

pub fn call(function: &Function, args: &[Argument]) -> Option<Sql> {
    let values = written(args);
    let name = function.name.as_str();
    if name == "chr" && strict::is_checked(args[0].expr) {
        return Some(Sql::call("NCHAR", values));
    }
    let first = args.first().filter(|arg| arg.expr.ty.is_text())?;
    let all_under = |collation: &str, ty: &Type, template: &str| {
        let others = args[1..].iter().map(|arg| under(arg, collation));
        Sql::fill(template, &[unicode(&first.sql, ty, 1).collate(collation)].into_iter().chain(others).collect_vec())
    };
    if !function.returns.is_text() {
        return measure(name, args, &all_under(BINARY_COLLATION, &first.expr.ty, "{0}"));
    }
    let counted = |template| all_under(COUNTING_COLLATION, &first.expr.ty, template);
    let binary = |template: &str| all_under(BINARY_COLLATION, &Type::TEXT, template);
    let hash =
        |algorithm| format!("LOWER(CONVERT(nvarchar(64), HASHBYTES('{algorithm}', {}), 2))", as_utf8(&first.sql));
    let changed = match (name, args.len()) {
        ("ltrim", 1) => return Some(Sql::call("LTRIM", values)),
        ("rtrim", 1) => return Some(Sql::call("RTRIM", values)),
        ("btrim", 1) => return Some(Sql::call("LTRIM", [Sql::call("RTRIM", values)])),
        ("slice", _) => return Some(Sql::call("SUBSTRING", values)),
        ("sha256_hex", _) => return Some(Sql::atom(hash("SHA2_256"))),
        ("md5", _) => return Some(Sql::atom(hash("MD5"))),
        ("ltrim" | "rtrim" | "btrim", _) => binary(&trim_template(name, &args[1])?),
        ("upper", _) => counted("UPPER({0})"),
        ("lower", _) => counted("LOWER({0})"),
        ("reverse", _) => counted("REVERSE({0})"),
        ("substr", 2) if strict::is_plain_range(args) => counted("SUBSTRING({0}, {1}, 1073741823)"),
        ("substr", 3) => counted("SUBSTRING({0}, {1}, {2})"),
        ("left", _) if strict::is_at_least(args.get(1), 0) => counted("LEFT({0}, {1})"),
        ("right", _) if strict::is_at_least(args.get(1), 0) => counted("RIGHT({0}, {1})"),
        ("repeat", _) if strict::is_at_least(args.get(1), 1) => binary("REPLICATE({0}, {1})"),
        ("replace", _) if strict::is_filled_constant(&args[1]) => binary("REPLACE({0}, {1}, {2})"),
        ("translate", _) => translate(binary("{0}"), strict::translation(args)?)?,
        // With 60 blanks for each separator, a text of at most 60 characters has each piece in its own 60.
        ("piece", _) => {
            let blanks = " ".repeat(SEPARATORS.len());
            let spread = format!(
                "REPLACE(REPLACE(TRANSLATE({{0}}, N'{SEPARATORS}', N'{blanks}'), N'  ', N' '), N' ', SPACE(60))"
            );
            binary(&format!("NULLIF(LTRIM(RTRIM(SUBSTRING({spread}, {{1}} * 60 - 59, 60))), N'')"))
        }
        _ => return None,
    };
    Some(changed.collate(DEFAULT_COLLATION))
}

/// Before SQL Server 2022, a set is trimmed only from both ends. A character that is not in it protects the other end.
fn trim_template(name: &str, set: &Argument) -> Option<String> {
    let characters = set.expr.constant_text().filter(|text| !text.is_empty() && strict::is_within_bmp(set.expr))?;
    let guard = ('A'..='z').find(|letter| letter.is_ascii_alphabetic() && !characters.contains(*letter))?;
    Some(match name {
        "ltrim" => format!("REVERSE(SUBSTRING(REVERSE(TRIM({{1}} FROM {{0}} + N'{guard}')), 2, 1073741823))"),
        "rtrim" => format!("SUBSTRING(TRIM({{1}} FROM N'{guard}' + {{0}}), 2, 1073741823)"),
        _ => "TRIM({1} FROM {0})".into(),
    })
}

/// TRANSLATE deletes nothing, so the characters that are to go are all turned into the first of them.
fn translate(text: Sql, strict::Translation { from, to, deleted }: strict::Translation) -> Option<Sql> {
    let doomed: String = deleted.chars().take(1).collect();
    let all_to = format!("{to}{}", doomed.repeat(deleted.chars().count()));
    let translated = Sql::call("TRANSLATE", [text, string(&(from + &deleted)), string(&all_to)]);
    match doomed.is_empty() {
        true => Some(translated),
        false => (!to.contains(&doomed)).then(|| Sql::call("REPLACE", [translated, string(&doomed), string("")])),
    }
}

/// Unless its text is long, STRING_AGG fails past 8,000 bytes.
pub fn string_agg(args: &[Argument], order: &str) -> Sql {
    let joined = Sql::call("STRING_AGG", [args[0].sql.cast("nvarchar(max)"), args[1].sql.clone()]);
    if order.is_empty() { joined } else { Sql::atom(format!("{joined} WITHIN GROUP ({})", order.trim_start())) }
}

pub fn cut(text: &Sql, length: u32) -> Sql {
    let counted = unicode(text, &Type::TEXT, 0).collate(COUNTING_COLLATION);
    Sql::call("LEFT", [counted, Sql::number(length)]).collate(DEFAULT_COLLATION)
}

/// The text must have one point and no blank. Before SQL Server 2022, RTRIM removes only blanks.
pub fn without_trailing_zeros(text: Sql) -> Sql {
    ["0", "."].into_iter().fold(text, |text, character| {
        Sql::fill("REPLACE(RTRIM(REPLACE({0}, {1}, N' ')), N' ', {1})", &[text, string(character)])
    })
}
