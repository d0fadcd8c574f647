//! Functions on numbers and text.

use itertools::Itertools;

use super::{MOST_PLACES, Mysql, as_decimal, in_range, string};
use crate::function::{self, Function, regexp};
use crate::sql::Sql;
use crate::sql::dialect::{Argument, arithmetic, spelling, strict, written};
use crate::sql::fragment::Binding;
use crate::value::Type;

/// `1 DIV (test)` raises an error where PostgreSQL does and MySQL would give NULL.
const SPELLINGS: &[(&str, &str)] = &[
    ("abs", "ABS({0})"),
    ("ceil", "CEILING({0})"),
    ("floor", "FLOOR({0})"),
    ("round(numeric)", "ROUND({0})"),
    ("round(double)", "ROUND({0})"),
    ("round(numeric, integer)", "ROUND({0}, {1})"),
    ("trunc(numeric)", "TRUNCATE({0}, 0)"),
    ("trunc(double)", "TRUNCATE({0}, 0)"),
    ("trunc(numeric, integer)", "TRUNCATE({0}, {1})"),
    ("trim_scale", "{0}"),
    ("sqrt", "SQRT({0} * (1 DIV ({0} >= 0)))"),
    ("exp", "EXP({0})"),
    ("ln", "LN({0} * (1 DIV ({0} > 0)))"),
    ("log", "LOG10({0} * (1 DIV ({0} > 0)))"),
    ("power", "POW({0}, {1})"),
    ("sin", "SIN({0})"),
    ("cos", "COS({0})"),
    ("tan", "TAN({0})"),
    ("asin", "ASIN({0} * (1 DIV (ABS({0}) <= 1)))"),
    ("acos", "ACOS({0} * (1 DIV (ABS({0}) <= 1)))"),
    ("atan", "ATAN({0})"),
    ("atan2", "ATAN2({0}, {1})"),
    ("degrees", "DEGREES({0})"),
    ("radians", "RADIANS({0})"),
    ("length", "CHAR_LENGTH({0})"),
    ("octet_length", "OCTET_LENGTH({0})"),
    ("upper", "UPPER({0})"),
    ("lower", "LOWER({0})"),
    ("strpos", "LOCATE({1}, {0})"),
    ("replace", "IF({2} IS NULL, NULL, REPLACE({0}, {1}, {2}))"),
    ("reverse", "REVERSE({0})"),
    ("repeat", "REPEAT({0}, {1})"),
    ("ltrim(text)", "LTRIM({0})"),
    ("rtrim(text)", "RTRIM({0})"),
    ("btrim(text)", "TRIM({0})"),
    ("substr(text, integer)", "SUBSTRING({0}, GREATEST({1}, 1))"),
    ("substr", "SUBSTRING({0}, GREATEST({1}, 1), ({2} + LEAST({1}, 1) - 1) DIV ({2} >= 0))"),
    ("left", "LEFT({0}, IF({1} < 0, CHAR_LENGTH({0}) + {1}, {1}))"),
    ("right", "RIGHT({0}, IF({1} < 0, CHAR_LENGTH({0}) + {1}, {1}))"),
    ("lpad", "IF({2} = '', LEFT({0}, {1}), LPAD({0}, GREATEST({1}, 0), {2}))"),
    ("rpad", "IF({2} = '', LEFT({0}, {1}), RPAD({0}, GREATEST({1}, 0), {2}))"),
    ("ascii", "CAST(CONV(CONCAT('0', HEX(CONVERT(LEFT({0}, 1) USING utf32))), 16, 10) AS SIGNED)"),
    ("sha256_hex", "SHA2({0}, 256)"),
    ("hex", "LOWER(HEX({0}))"),
    (
        "split_part",
        "CASE WHEN {0} IS NULL OR {1} IS NULL OR {2} DIV {2} IS NULL THEN NULL WHEN {1} = '' THEN IF(ABS({2}) = 1, {0}, '') \
         WHEN (ABS({2}) - 1) * CHAR_LENGTH({1}) > CHAR_LENGTH({0}) - CHAR_LENGTH(REPLACE({0}, {1}, '')) THEN '' \
         ELSE SUBSTRING_INDEX(SUBSTRING_INDEX({0}, {1}, {2}), {1}, -SIGN({2})) END",
    ),
];

pub fn call(mysql: &Mysql, function: &Function, args: &[Argument]) -> Option<Sql> {
    let values = written(args);
    let name = function.name.as_str();
    if function.params.iter().all(Type::is_number)
        && let Some(operation) = operator(function, args)
    {
        return operation;
    }
    let constant = |position: usize| args.get(position)?.expr.constant_text();
    let at_least = |position: usize, least| strict::is_at_least(args.get(position), least);
    let written = match name {
        "replace" if constant(2).is_some() => Sql::call("REPLACE", values),
        "like" => super::indexes::like(args),
        "substr" if at_least(1, 1) && at_least(2, 0) => Sql::call("SUBSTRING", values),
        "left" | "right" if at_least(1, 0) => Sql::call(&name.to_uppercase(), values),
        "ltrim" | "rtrim" | "btrim" if args.len() == 2 => trim(name, &values[0], constant(1)?),
        "translate" => translate(&values[0], constant(1)?, constant(2)?)?,
        "chr" => mysql.exact(&Sql::fill("IF({0} IS NULL, NULL, CHAR({0} DIV ({0} > 0) USING utf32))", &values)),
        "md5" if mysql.is_mariadb => Sql::call("MD5", values),
        "regexp_like" => values[0].infix("REGEXP", &pattern(constant(1)?, constant(2)?)?.0, Binding::Comparison),
        "regexp_replace" | "regexp_substr" | "substring" => regexp_text(
            mysql,
            name,
            &values[0],
            &args[1..].iter().map(|arg| arg.expr.constant_text()).collect::<Option<Vec<_>>>()?,
        )?,
        "power"
            if function.returns.is_decimal()
                && let Some(exponent @ 1..=8) = constant(1).and_then(|exponent| exponent.parse::<usize>().ok()) =>
        {
            Sql::call("", [Sql::chain(&vec![values[0].clone(); exponent], "*", Binding::Product)])
        }
        _ => Sql::fill(spelling(SPELLINGS, function)?, &values),
    };
    Some(match name {
        "sqrt" | "exp" | "ln" | "log" | "power" if function.returns.is_decimal() => {
            as_decimal(&written, &Type::DECIMAL)
        }
        "abs" => in_range(written, &function.returns),
        _ => written,
    })
}

/// Returns `None` if the function is no operator, and `Some(None)` if it is one that MySQL gets wrong.
fn operator(function: &Function, args: &[Argument]) -> Option<Option<Sql>> {
    let operation = arithmetic(function, args)?;
    let ty = &function.returns;
    let types = args.iter().map(|arg| arg.expr.ty.clone()).collect_vec();
    Some(match function.name.as_str() {
        "divide" if ty.is_integer() => Some(in_range(args[0].sql.infix("DIV", &args[1].sql, Binding::Product), ty)),
        "mod" => Some(operation),
        // MySQL would round the product without a warning.
        "multiply" if function::result_type(function, &types, &[]).scale() > Some(MOST_PLACES) => None,
        _ if *ty == Type::Real => Some(operation.cast("FLOAT").cast("DOUBLE")),
        _ => Some(in_range(operation, ty)),
    })
}

fn trim(name: &str, text: &Sql, set: &str) -> Sql {
    if set.chars().count() <= 1 {
        let side = match name {
            "ltrim" => "LEADING",
            "rtrim" => "TRAILING",
            _ => "BOTH",
        };
        return Sql::atom(format!("TRIM({side} {} FROM {text})", string(set)));
    }
    let run = format!("[{}]+", set.chars().map(|character| format!("\\x{{{:x}}}", u32::from(character))).join(""));
    let pattern = match name {
        "ltrim" => format!(r"\A{run}"),
        "rtrim" => format!(r"{run}\z"),
        _ => format!(r"\A{run}|{run}\z"),
    };
    Sql::call("REGEXP_REPLACE", [text.clone(), string(&pattern), string("")])
}

/// Writes one REPLACE for each character, and declines if a later one would replace what an earlier one wrote.
fn translate(text: &Sql, from: &str, to: &str) -> Option<Sql> {
    let pairs =
        from.chars().zip(to.chars().map(Some).chain(std::iter::repeat(None))).unique_by(|(old, _)| *old).collect_vec();
    pairs.iter().enumerate().try_fold(text.clone(), |text, (position, (old, new))| {
        let is_final = pairs[position + 1..].iter().all(|(later, _)| Some(*later) != *new);
        is_final
            .then(|| Sql::call("REPLACE", [text, string(&old.to_string()), string(&new.iter().collect::<String>())]))
    })
}

fn pattern(pattern: &str, flags: &str) -> Option<(Sql, regexp::Portable)> {
    let portable = regexp::portable(pattern).filter(|_| flags.chars().all(|flag| "gi".contains(flag)))?;
    Some((string(&format!("(?s{}){}", if flags.contains('i') { "i" } else { "" }, portable.text)), portable))
}

/// Declines a pattern with alternatives, of which MySQL takes the first that fits and PostgreSQL the longest.
fn regexp_text(mysql: &Mysql, name: &str, text: &Sql, constants: &[&str]) -> Option<Sql> {
    let flags = constants.get(2).copied().unwrap_or("");
    let (whole, portable) = pattern(constants[0], flags).filter(|(_, portable)| !portable.has_choice)?;
    let group = |number: u32| if mysql.is_mariadb { format!("\\{number}") } else { format!("${number}") };
    let case = if flags.contains('i') { "i" } else { "" };
    let replace = |pattern: String, replacement: &str| {
        Sql::call("REGEXP_REPLACE", [text.clone(), string(&format!("(?s{case}){pattern}")), string(replacement)])
    };
    let only_if_found = |value: Sql| Sql::fill("IF({0} REGEXP {1}, {2}, NULL)", &[text.clone(), whole.clone(), value]);
    if name != "regexp_replace" {
        let is_group = name == "substring" && portable.has_groups;
        return Some(only_if_found(if is_group {
            replace(format!(r"\A.*?{}.*", portable.text), &group(1))
        } else {
            Sql::call("REGEXP_SUBSTR", [text, &whole])
        }));
    }
    // Databases step past an empty match in different ways.
    regex::Regex::new(&portable.text).ok().filter(|compiled| !compiled.is_match(""))?;
    let once = !flags.contains('g');
    let mut replacement = String::new();
    let mut rest = constants[1].chars().peekable();
    while let Some(character) = rest.next() {
        match (character, rest.next_if(|next| character == '\\' && matches!(next, '1'..='7' | '&' | '\\'))) {
            ('\\' | '$', None | Some('\\')) => replacement.extend(['\\', character]),
            (_, None) if character.is_ascii_digit() && !mysql.is_mariadb => replacement.extend(['\\', character]),
            (_, None) => replacement.push(character),
            (_, Some(number)) => replacement += &group(number.to_digit(10).unwrap_or(0) + if once { 2 } else { 0 }),
        }
    }
    Some(if once {
        replace(format!(r"\A(.*?)({})", portable.text), &(group(1) + &replacement))
    } else {
        replace(portable.text, &replacement)
    })
}
