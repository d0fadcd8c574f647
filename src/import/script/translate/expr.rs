//! Constants, operators and casts. The operands have been rewritten already.

use sqlparser::ast::{self, BinaryOperator as Op, DataType, Expr, UnaryOperator, Value};

use super::super::dialect::is_among;
use super::Kind::{self, *};
use super::text::constant;
use super::{Rewritten, Translator, quoted};

const PSEUDO_COLUMNS: &str = "rownum rowid level user uid nextval currval ora_rowscn ora_database_name ora_login_user";

/// Names an expression without quoting its constants, which may be secret.
pub fn description(expr: &Expr) -> String {
    match expr {
        Expr::Function(function) => format!("this use of `{}`", function.name.to_string().to_lowercase()),
        Expr::Identifier(_) | Expr::CompoundIdentifier(_) => format!("`{expr}`"),
        Expr::BinaryOp { op, .. } => format!("this use of `{op}`"),
        Expr::Cast { data_type, .. } | Expr::Convert { data_type: Some(data_type), .. } => {
            format!("this conversion to {data_type}")
        }
        Expr::OuterJoin(_) => "this use of `(+)`".into(),
        Expr::Like { .. } => "this pattern of LIKE".into(),
        Expr::Between { .. } => "this use of BETWEEN".into(),
        Expr::Substring { .. } => "this use of `substr`".into(),
        Expr::Value(_) => "a parameter or an unusual constant".into(),
        _ => "an unusual expression".into(),
    }
}

/// Guesses from its name that a column is a date. A wrong guess fails `check`, since no interval adds to a number or a text.
fn is_named_as_date(column: &str) -> bool {
    let last = column.rsplit('_').next().unwrap_or_default();
    is_among(last, "dt dttm datetime timestamp time")
        || last.ends_with("date") && !is_among(last, "update candidate mandate")
}

impl Translator {
    pub(super) fn expr(&self, expr: &Expr) -> Option<Rewritten> {
        let kind = |inner: &Expr| self.kind(&inner.to_string());
        let same = |kind: Kind| Some((expr.to_string(), kind));
        match expr {
            Expr::Identifier(name) => self.column(expr, name),
            Expr::CompoundIdentifier(parts) => self.column(expr, parts.last()?),
            Expr::Value(value) => self.value(&value.value),
            Expr::Function(function) => self.function(function),
            Expr::BinaryOp { left, op, right } => self.operator(&left.to_string(), op, &right.to_string()),
            // The blank keeps two minus signs from starting a comment.
            Expr::UnaryOp { op: UnaryOperator::Minus, expr } if expr.to_string().starts_with('-') => {
                Some((format!("- {expr}"), Number))
            }
            Expr::UnaryOp { op: UnaryOperator::Minus | UnaryOperator::Plus, .. } => same(Number),
            Expr::Nested(inner) => same(kind(inner)),
            Expr::Cast { kind, expr, data_type, format: None } => {
                self.cast(&expr.to_string(), data_type, *kind == ast::CastKind::TryCast)
            }
            Expr::Convert { is_try, expr, data_type: Some(data_type), charset: None, styles, .. } => {
                match &styles[..] {
                    [] => self.cast(&expr.to_string(), data_type, *is_try),
                    [style] if !is_try => {
                        self.styled(&expr.to_string(), &data_type.to_string().to_lowercase(), &style.to_string())
                    }
                    _ => None,
                }
            }
            Expr::Substring { expr, substring_from: Some(start), substring_for, .. } => {
                self.substring(&expr.to_string(), &start.to_string(), substring_for.as_ref().map(ToString::to_string))
            }
            Expr::Trim { trim_characters: None, .. } => Some(self.text(expr.to_string())),
            Expr::Like { pattern, escape_char, any: false, negated, expr: subject } => {
                let pattern = pattern.to_string();
                let has_set = self.is_tsql() && constant(&pattern).is_none_or(|text| text.contains('['));
                if escape_char.is_some() || constant(&pattern).is_some_and(|text| !text.contains('\\')) {
                    return same(Unknown).filter(|_| !has_set);
                }
                let not = if *negated { "not " } else { "" };
                (!has_set).then(|| (format!(r"{subject} {not}like replace({pattern}, '\', '\\')"), Unknown))
            }
            Expr::Extract { field, .. } if is_among(&field.to_string(), "YEAR MONTH DAY HOUR MINUTE") => same(Number),
            Expr::Ceil { .. } | Expr::Floor { .. } => same(Number),
            Expr::Case { conditions, .. } => {
                same(self.first_kind(conditions.iter().map(|case| case.result.to_string())))
            }
            Expr::TypedString(typed) if is_among(&typed.data_type.to_string(), "DATE TIMESTAMP") => same(Date),
            Expr::Interval(interval) if interval.last_field.is_none() && interval.leading_precision.is_none() => {
                same(Interval)
            }
            Expr::UnaryOp { op: UnaryOperator::Not, .. }
            | Expr::IsNull(_)
            | Expr::IsNotNull(_)
            | Expr::IsNotDistinctFrom(..)
            | Expr::InList { .. }
            | Expr::InSubquery { .. }
            | Expr::Between { .. }
            | Expr::AnyOp { .. }
            | Expr::AllOp { .. }
            | Expr::Exists { .. }
            | Expr::Subquery(_)
            | Expr::Tuple(_)
            | Expr::Rollup(_)
            | Expr::Cube(_)
            | Expr::GroupingSets(_) => same(Unknown),
            _ => None,
        }
    }

    pub(super) fn first_kind(&self, values: impl IntoIterator<Item = String>) -> Kind {
        values.into_iter().map(|value| self.kind(&value)).find(|kind| *kind != Unknown).unwrap_or(Unknown)
    }

    fn column(&self, expr: &Expr, name: &ast::Ident) -> Option<Rewritten> {
        match name.value.to_lowercase().as_str() {
            _ if name.quote_style.is_some() => Some((expr.to_string(), Unknown)),
            "sysdate" if self.is_oracle() => Some(("date_trunc('second', localtimestamp)".into(), Date)),
            "systimestamp" if self.is_oracle() => Some(("current_timestamp".into(), Date)),
            "current_date" | "current_timestamp" | "localtimestamp" => {
                self.date_function(&name.value.to_lowercase(), &[])
            }
            word if self.is_oracle() && is_among(word, PSEUDO_COLUMNS) => None,
            word => Some((expr.to_string(), if is_named_as_date(word) { NamedAsDate } else { Unknown })),
        }
    }

    fn value(&self, value: &Value) -> Option<Rewritten> {
        let text = match value {
            Value::Number(digits, _) => {
                return Some((digits.clone(), if digits.contains('.') { Fraction } else { Number }));
            }
            Value::Null | Value::Boolean(_) => return Some((value.to_string(), Unknown)),
            Value::SingleQuotedString(text) | Value::NationalStringLiteral(text) => text,
            Value::QuoteDelimitedStringLiteral(text) => &text.value,
            _ => return None,
        };
        // SQL*Plus puts a variable's value in place of `&name`, even inside quotes.
        let names_variable = |rest: &str| rest.starts_with(|next: char| next.is_alphanumeric());
        let mut ampersands = text.match_indices('&').map(|(at, _)| (&text[..at], &text[at + 1..]));
        if self.is_oracle()
            && ampersands.any(|(before, rest)| !before.ends_with(char::is_alphanumeric) && names_variable(rest))
        {
            return None;
        }
        // The printer indents every line, even one inside quotes.
        if text.contains('\n') {
            return Some((format!("({})", quoted(text).replace('\n', "' || chr(10) || '")), Text));
        }
        Some(if text.is_empty() && self.is_oracle() { ("NULL".into(), Unknown) } else { (quoted(text), Text) })
    }

    fn operator(&self, left: &str, op: &Op, right: &str) -> Option<Rewritten> {
        let kinds = [self.kind(left), self.kind(right)];
        let has = |kind: Kind| kinds.contains(&kind);
        let plain = format!("{left} {op} {right}");
        let number = if has(Fraction) { Fraction } else { Number };
        match op {
            Op::StringConcat if self.has_own_spelling(left) || self.has_own_spelling(right) => None,
            Op::StringConcat if self.is_oracle() => Some(self.joined(left, right)),
            Op::StringConcat => Some((format!("({plain})"), Text)),
            Op::Plus if self.is_tsql() && has(Text) => {
                // Beside a number, T-SQL adds the number that the text spells.
                let spells_number = |side: &str| constant(side).is_some_and(|text| text.parse::<f64>().is_ok());
                let may_add = has(Number)
                    || has(Fraction)
                    || has(Date)
                    || has(NamedAsDate)
                    || has(Unknown) && (spells_number(left) || spells_number(right));
                (!may_add).then(|| (format!("({left} || {right})"), Text))
            }
            Op::Plus | Op::Minus if has(Date) || has(NamedAsDate) && self.is_oracle() => {
                self.date_arithmetic(left, op, right)
            }
            // Two dates would give an interval in place of Oracle's days. No number adds to that, so `check` fails.
            Op::Minus if self.is_oracle() && kinds == [Unknown, Unknown] => Some((format!("{plain} + 0"), Unknown)),
            Op::Plus | Op::Minus => Some((plain, if has(Unknown) || has(NamedAsDate) { Unknown } else { number })),
            Op::Divide if self.is_tsql() => {
                // downflow's `floor` and its like never give an integer, so they would divide otherwise.
                let may_be_integer = |side: &str| {
                    ["FLOOR(", "CEIL(", "ceiling(", "round(", "sign("].iter().any(|call| side.contains(call))
                };
                (has(Fraction) || !may_be_integer(&plain)).then_some((plain, number))
            }
            Op::Divide if has(Fraction) => Some((plain, Fraction)),
            Op::Divide => Some((format!("cast({left} as numeric) / {right}"), Fraction)),
            Op::Multiply | Op::Modulo => Some((plain, if has(Interval) { Interval } else { number })),
            Op::Eq | Op::NotEq | Op::Lt | Op::LtEq | Op::Gt | Op::GtEq | Op::And | Op::Or => Some((plain, Unknown)),
            _ => None,
        }
    }

    fn cast(&self, value: &str, data_type: &DataType, is_lenient: bool) -> Option<Rewritten> {
        let written = data_type.to_string().to_lowercase();
        let (name, size) = written.split_at(written.find('(').unwrap_or(written.len()));
        let size = size.replace(" byte", "").replace(" char", "");
        let from = self.kind(value);
        let cast = if is_lenient { "try_cast" } else { "cast" };
        let to = |target: &str, kind: Kind| Some((format!("{cast}({value} as {target})"), kind));
        match name {
            "int" | "integer" | "smallint" | "bigint" if self.is_oracle() => {
                Some((format!("round(cast({value} as numeric))"), Number))
            }
            "int" | "integer" | "smallint" | "bigint" if from == Text || value == "NULL" => to(name, Number),
            "int" | "integer" | "smallint" | "bigint" if !is_lenient && from != Date => {
                Some((format!("cast(trunc(cast({value} as numeric)) as {name})"), Number))
            }
            "number" => to(&format!("numeric{size}"), Fraction),
            "decimal" | "numeric" if self.is_tsql() && size.is_empty() => to("numeric(18, 0)", Fraction),
            "decimal" | "numeric" if !size.is_empty() && (self.is_tsql() || self.is_oracle()) => {
                to(&format!("numeric{size}"), Fraction)
            }
            "float" | "double" | "binary_double" if size.is_empty() => to("double precision", Fraction),
            "varchar" | "nvarchar" | "varchar2" | "nvarchar2" if !self.has_own_spelling(value) => match size.as_str() {
                "" if self.is_tsql() => to("varchar(30)", Text),
                "" | "(max)" => to("text", Text),
                _ => to(&format!("varchar{size}"), Text),
            },
            "date" | "timestamp" if self.is_oracle() && from == Text => None,
            "date" if self.is_oracle() => Some((format!("date_trunc('second', cast({value} as timestamp))"), Date)),
            "date" => to("date", Date),
            "datetime" | "datetime2" if size.is_empty() && from != Number => to("timestamp", Date),
            "timestamp" if size.is_empty() && !self.is_tsql() => to("timestamp", Date),
            _ => None,
        }
    }
}
