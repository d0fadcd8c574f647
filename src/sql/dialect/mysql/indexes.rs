//! An index answers only tests of a bare column. These forms keep the column bare, or stand beside an exact test.

use itertools::Itertools;

use super::{Mysql, string};
use crate::plan::{Comparison, Expr, Op};
use crate::sql::dialect::{Argument, Comparisons};
use crate::sql::fragment::Binding;
use crate::sql::{Rendered, Sql};
use crate::value::{Type, Value};

fn collation<'a>(arg: &'a Argument) -> Option<&'a str> {
    arg.sql.bare.as_ref()?.1.native.as_ref()?.collation.as_deref()
}

/// Returns a stored column's bare form, if comparing it with `others` under its own collation cannot fail or miss.
pub fn bare(arg: &Argument, others: &[Argument]) -> Option<Sql> {
    let (name, column) = &**arg.sql.bare.as_ref()?;
    let own = collation(arg);
    let agrees = |other: &Argument| match other.expr.constant() {
        _ if !column.ty.is_text() => true,
        Some(Value::Text(text)) => text.is_ascii() || own.is_some_and(|name| name.starts_with("utf8mb4")),
        constant => constant.is_some() || collation(other) == own,
    };
    let is_comparable = match column.ty {
        Type::Text(_) | Type::Char(_) => own.is_some(),
        Type::Date | Type::Timestamp | Type::TimestampTz => true,
        _ => column.ty.is_integer() || column.ty.is_decimal(),
    };
    (is_comparable && others.iter().all(agrees)).then(|| Sql::atom(name))
}

pub fn loose_sides(comparison: Comparison, args: &[Argument]) -> Vec<Vec<Sql>> {
    let is_text = args[0].expr.ty.is_text();
    let can_search = comparison == Comparison::Equal
        || comparison.is_ordering() && !is_text
        || comparison == Comparison::Same && is_text;
    if !can_search || args.iter().all(|arg| arg.sql.bare.is_none()) {
        return vec![];
    }
    let loose = |arg: &Argument| if arg.sql.bare.is_some() { bare(arg, args) } else { Some(arg.sql.clone()) };
    match (args.iter().map(loose).collect(), args) {
        (Some(sides), _) => vec![sides],
        // Either side's index may be the one to search, with the other side's text under its collation.
        (None, [left, right]) if is_text => {
            let searching = |(column, other): (&Argument, &Argument)| {
                let name = collation(column).filter(|name| name.starts_with("utf8mb4"))?;
                Some(vec![bare(column, &[])?, Sql::atom(format!("CONVERT({} USING utf8mb4)", other.sql)).collate(name)])
            };
            [(left, right), (right, left)].into_iter().filter_map(searching).collect()
        }
        _ => vec![],
    }
}

/// MySQL compares a date with a timestamp, and an integer with a decimal, exactly without a cast.
pub fn without_widening(mysql: &Mysql, expr: &Expr, part: &mut dyn FnMut(&Expr) -> Rendered) -> Option<Rendered> {
    let Op::Compare(comparison) = expr.op else { return None };
    // Searching an integer's index for a number beyond 64 bits is an overflow.
    let is_small = |arg: &Expr| {
        arg.constant().is_some()
            || arg.without_implicit_casts().ty.is_integer()
            || arg.without_implicit_casts().ty.whole_digits().is_some_and(|digits| digits <= 18)
    };
    let is_widened = |arg: &Expr| {
        let narrow = arg.without_implicit_casts();
        narrow.column().is_some()
            && (narrow.ty == Type::Date && arg.ty.is_timestamp()
                || narrow.ty.is_integer() && arg.ty.is_decimal() && expr.args.iter().all(is_small))
    };
    expr.args.iter().any(is_widened).then(|| {
        let sides = expr.args.iter().map(|arg| if is_widened(arg) { arg.without_implicit_casts() } else { arg });
        let args: Vec<_> = sides.map(|expr| part(expr).map(|sql| Argument { expr, sql })).try_collect()?;
        mysql.compare(comparison, &args)
    })
}

/// Writes a LIKE, after a test of its pattern's first letters and digits that an index can answer.
pub fn like(args: &[Argument]) -> Sql {
    let exact = args[0].sql.infix("LIKE", &args[1].sql, Binding::Comparison);
    let start: String =
        args[1].expr.constant_text().unwrap_or("").chars().take_while(char::is_ascii_alphanumeric).collect();
    match bare(&args[0], &[]).filter(|_| !start.is_empty()) {
        Some(column) => Sql::all(&[column.infix("LIKE", &string(&format!("{start}%")), Binding::Comparison), exact]),
        None => exact,
    }
}
