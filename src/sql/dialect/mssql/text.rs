//! Text: its collations, its trailing blanks, and its functions.

use super::{DEFAULT_COLLATION, NAME};
use crate::function::Function;
use crate::sql::Sql;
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

pub fn call(function: &Function, args: &[Argument]) -> Option<Sql> {
    let values = written(args);
    let first = args.first().filter(|arg| arg.expr.ty.is_text())?;
    let under = |collation: &str, ty: &Type, template: &str| {
        Sql::fill(template, &[&[unicode(&first.sql, ty, 1).collate(collation)], &values[1..]].concat())
    };
    let counted = |template| under(COUNTING_COLLATION, &first.expr.ty, template);
    let changed = match (function.name.as_str(), args.len()) {
        ("like", _) => {
            let pattern = string(&strict::like_pattern(&args[1], "[")?);
            return Some(under(BINARY_COLLATION, &first.expr.ty, "{0}").test(format!("LIKE {pattern} ESCAPE '!'")));
        }
        // LEN leaves out trailing blanks.
        ("length", _) => return Some(counted("CAST(LEN({0} + N'.') - 1 AS int)")),
        ("ltrim", 1) => return Some(Sql::call("LTRIM", values)),
        ("rtrim", 1) => return Some(Sql::call("RTRIM", values)),
        ("btrim", 1) => return Some(Sql::call("LTRIM", [Sql::call("RTRIM", values)])),
        ("sha256_hex", _) => {
            let template = "LOWER(CONVERT(nvarchar(64), HASHBYTES('SHA2_256', CAST({0} AS varchar(max))), 2))";
            return Some(under("Latin1_General_100_CS_AS_SC_UTF8", &Type::TEXT, template));
        }
        ("upper", _) => counted("UPPER({0})"),
        ("lower", _) => counted("LOWER({0})"),
        ("substr", 2) if strict::is_at_least(args.get(1), 1) => counted("SUBSTRING({0}, {1}, 1073741823)"),
        ("substr", 3) => counted("SUBSTRING({0}, {1}, {2})"),
        ("left", _) if strict::is_at_least(args.get(1), 0) => counted("LEFT({0}, {1})"),
        ("right", _) if strict::is_at_least(args.get(1), 0) => counted("RIGHT({0}, {1})"),
        ("replace", _) if strict::is_filled_constant(&args[1]) => {
            under(BINARY_COLLATION, &Type::TEXT, "REPLACE({0}, {1}, {2})")
        }
        _ => return None,
    };
    Some(changed.collate(DEFAULT_COLLATION))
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
