//! Converts Data Services' expressions to downflow's SQL.

use std::collections::HashMap;

use indexmap::IndexSet;
use itertools::Itertools;

use super::Conversion;
use super::conversions::{evident_type, formatted};
use super::model::written_type;
use super::tokens::{self, Token, parts};
use crate::import::draft::{DraftFunction, plain_name};
use crate::plan::catalog::Name;

const SAME_FUNCTIONS: &str = "abs add_months ascii avg ceil chr count date_diff day_in_month day_in_week day_in_year decode \
    floor ifthenelse index is_valid_date is_valid_datetime is_valid_decimal is_valid_double is_valid_int is_valid_real \
    is_valid_time last_date length ln lower lpad ltrim ltrim_blanks ltrim_blanks_ext match_pattern max min mod month nvl \
    power quarter replace_substr round rpad rtrim rtrim_blanks rtrim_blanks_ext sqrt sum sysdate systime \
    to_decimal trunc upper word word_ext year";
/// The words that a parenthesis may follow without making a function call.
const OPERATORS: [&str; 6] = ["and", "or", "not", "in", "like", "between"];
const SIGNS: [&str; 14] = ["+", "-", "*", "/", "%", "||", "=", "<", ">", "<=", ">=", "<>", "!=", ","];

/// Operators and functions that have PostgreSQL's meaning here, which may differ from Data Services'.
const CAUTIONS: [(&str, &str); 4] = [
    ("/", "a whole number divided by another is whole, so `7 / 2` is 3"),
    ("||", "the result is NULL if either side is"),
    ("lpad", "a text that is too long is cut"),
    ("rpad", "a text that is too long is cut"),
];

const SUBSTR: &str = "ds_substr";
const SUBSTR_BODY: &str = "case when first <= length(string) then substr(string, \
    greatest(case when first < 0 then length(string) + first + 1 else first end, 1), greatest(size, 0)) end";

/// Data Services ignores letter case, so a name is left without quotes where it can be.
pub fn identifier(name: &str) -> String {
    let is_word = name.chars().all(|character| character == '_' || character.is_alphanumeric());
    if is_word { Name::loose(name.to_lowercase()).in_sql() } else { Name::exact(name).to_string() }
}

/// Spells a name that follows a dot. There a reserved word needs no quotes, so it still ignores letter case.
fn after_dot(name: &str) -> String {
    let is_word = name.chars().all(|character| character == '_' || character.is_alphabetic());
    if is_word { name.to_lowercase() } else { identifier(name) }
}

pub fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// A developer puts a backslash before each bracket and brace, since those would paste a value into the text.
fn without_bracket_escapes(text: &str) -> String {
    ["[", "]", "{", "}"].iter().fold(text.into(), |text, sign| text.replace(&format!("\\{sign}"), sign))
}

/// The context in which the expressions of one dataflow, job or function are converted.
#[derive(Default)]
pub struct ExpressionScope {
    /// The SQL for each parameter, by its name in lower case.
    pub bindings: HashMap<String, String>,
    pub todo: IndexSet<String>,
    /// The variables that have been read.
    pub variables: IndexSet<String>,
}

impl Conversion<'_> {
    pub fn sql(&mut self, mut tokens: &[Token], context: &mut ExpressionScope) -> String {
        let mut sql = String::new();
        let mut is_first = true;
        while !tokens.is_empty() {
            let (piece, length) = self.piece(tokens, context);
            sql += if std::mem::take(&mut is_first) || piece == "," || piece.is_empty() { "" } else { " " };
            sql += &piece;
            tokens = &tokens[length..];
        }
        sql
    }

    /// Converts the first few tokens. Returns their SQL, and how many tokens were used.
    fn piece(&mut self, tokens: &[Token], context: &mut ExpressionScope) -> (String, usize) {
        let is_operator = |token: &Token| OPERATORS.iter().any(|word| token.is(word));
        let is_in_path =
            |(at, token): &(usize, &Token)| if at % 2 == 0 { token.name().is_some() } else { token.is(".") };
        let path = &tokens[..tokens.iter().enumerate().take_while(is_in_path).count()];
        let mut unknown = |what: String| _ = context.todo.insert(what);
        match tokens {
            [sign, null, ..] if null.is("NULL") && (sign.is("=") || sign.is("==")) => ("is null".into(), 2),
            [sign, null, ..] if null.is("NULL") && (sign.is("!=") || sign.is("<>")) => ("is not null".into(), 2),
            [marker, name, Token::Group(arguments), ..] if marker.is("__AL_LOOKUPEX_TRAN") && name.is("lookup_ext") => {
                (self.call("lookup_ext", arguments, context), 3)
            }
            // The options of a call say how it runs, and not what it gives.
            [set, Token::Group(_), ..] if set.is("SET") => (String::new(), 2),
            [Token::Variable(name), ..] => (self.variable(name, context), 1),
            [first, ..] if !path.is_empty() && !is_operator(first) => {
                let names = path.iter().filter_map(Token::name).collect_vec();
                match (tokens.get(path.len()), first) {
                    (Some(Token::Group(arguments)), _) => {
                        (self.call(&names.join("."), arguments, context), path.len() + 1)
                    }
                    (_, Token::Word(word)) if path.len() == 1 => (word.to_lowercase(), 1),
                    _ => {
                        let rest = names[1..].iter().map(|name| after_dot(name));
                        ([identifier(names[0])].into_iter().chain(rest).join("."), path.len())
                    }
                }
            }
            [like, Token::Text(pattern), ..] if like.is("like") && pattern.contains(['[', '\\']) => {
                unknown("a LIKE pattern has `[` or `\\`, which mean something else here; write it with `~`".into());
                ("like".into(), 1)
            }
            [Token::Text(text), ..] => {
                if text.contains("[$") || text.contains("{$") {
                    unknown("a text has a variable or substitution parameter in it; join the parts with `||`".into());
                }
                (literal(&without_bracket_escapes(text)), 1)
            }
            [Token::Group(inner), ..] => (format!("({})", self.sql(inner, context)), 1),
            [Token::Sign(point), Token::Number(digits), ..] if point == "." => (format!("0.{digits}"), 2),
            [Token::Sign(sign), ..] if sign == "==" => ("=".into(), 1),
            [Token::Sign(sign), ..] => {
                if !SIGNS.contains(&sign.as_str()) && !"[]".contains(sign.as_str()) {
                    unknown(format!("an expression has the sign `{sign}`"));
                }
                self.caution(sign);
                (sign.clone(), 1)
            }
            [Token::Word(text) | Token::Number(text) | Token::Quoted(text), ..] => (text.to_lowercase(), 1),
            [] => (String::new(), 0),
        }
    }

    fn caution(&mut self, used: &str) {
        let cautions = CAUTIONS.iter().filter(|(name, _)| *name == used);
        self.draft.notes.extend(cautions.map(|(name, meaning)| format!("Check each `{name}`: here {meaning}.")));
    }

    fn variable(&mut self, name: &str, context: &mut ExpressionScope) -> String {
        let plain = plain_name(name);
        if let Some(sql) = context.bindings.get(&plain) {
            return sql.clone();
        }
        if name.starts_with('$') {
            context.todo.insert(format!("the substitution parameter `${name}` needs a variable"));
        } else if !self.variables.contains_key(&plain) {
            context.todo.insert(format!("no job of the export gives `${name}` a value; declare it under `variables`"));
        }
        context.variables.insert(plain.clone());
        format!("${plain}")
    }

    fn call(&mut self, name: &str, arguments: &[Token], context: &mut ExpressionScope) -> String {
        let name = name.to_lowercase();
        let written = parts(arguments, ",");
        self.caution(&name);
        let is_own = self.own_function(&name, context);
        if name == "lookup_ext"
            && let Some(sql) = self.lookup(arguments, context)
        {
            return sql;
        }
        let rewritten = ["substr", "count_distinct", "cast", "to_date", "to_char"];
        if !is_own && !SAME_FUNCTIONS.split(' ').chain(rewritten).any(|known| known == name) {
            let advice = if name.starts_with("lookup") { "; a `lookup` step does that" } else { "" };
            context.todo.insert(format!("the function `{name}` is not converted{advice}"));
            // The arguments are dropped, since they may hold a command with a password.
            return format!("{}(null)", plain_name(&name));
        }
        let arguments = written.iter().map(|argument| self.sql(argument, context)).collect_vec();
        match (name.as_str(), &arguments[..], &written[..]) {
            _ if is_own => format!("{}({})", plain_name(&name), arguments.join(", ")),
            ("count_distinct", [value], _) => format!("count(distinct {value})"),
            ("cast", [value, _], [given, [Token::Text(ty)]]) if let Some(ty) = named_type(ty) => {
                self.converted(value, evident_type(given), &ty)
            }
            ("to_date" | "to_char", [value, _], [_, format])
                if let Some(sql) = formatted(&name, value, format, context) =>
            {
                sql
            }
            ("cast" | "to_date" | "to_char", ..) => {
                context.todo.insert(format!("a call of `{name}` has a type or format that is not converted"));
                format!("{name}({})", arguments.join(", "))
            }
            ("substr", [..], _) => {
                let args = ["string", "first", "size"].map(String::from).into();
                let sql = SUBSTR_BODY.into();
                self.draft.config.functions.insert(SUBSTR.into(), DraftFunction { args, sql });
                format!("{SUBSTR}({})", arguments.join(", "))
            }
            _ => format!("{name}({})", arguments.join(", ")),
        }
    }
}

fn named_type(text: &str) -> Option<String> {
    Some(written_type(&tokens::read(text).ok()?)).filter(|ty| !ty.is_empty())
}
