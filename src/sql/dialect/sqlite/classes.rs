//! Columns of integers, floats, text and bytes. SQLite lets each hold a value of any storage class, and would compute
//! with it: `'' > 100` is true, and `sum` takes `'n/a'` for zero (<https://sqlite.org/datatype3.html>).
//!
//! So such a column is converted or checked wherever it is read. An index answers only tests of the bare column, so
//! a comparison has that, after a check of its own.

use itertools::Itertools;

use super::converts_text;
use crate::sql::Sql;
use crate::sql::dialect::Argument;
use crate::sql::fragment::Binding;
use crate::value::{Column, Type};

/// The types that have a storage class of their own, with its name.
const CLASSES: [(Type, &str); 4] =
    [(Type::BigInt, "INTEGER"), (Type::Double, "REAL"), (Type::TEXT, "TEXT"), (Type::Bytes, "BLOB")];

/// The name of the column's storage class, if it may also hold values of others.
pub fn usual_class(column: &Column) -> Option<&'static str> {
    let has_plain_text = !converts_text(column) && !column.is(|native| native.declaration.is_empty());
    let ty = match &column.ty {
        _ if !column.is(|native| native.may_hold_any_type) => return None,
        Type::Text(_) if has_plain_text => &Type::TEXT,
        Type::Text(_) => return None,
        other => other,
    };
    CLASSES.iter().find(|(known, _)| known == ty).map(|(_, class)| *class)
}

/// Gives `then` if the column's value is NULL or of one of these classes, and else an error that names the column.
///
/// The SQL is to run as `explain` prints it, so it calls none of downflow's functions. Of SQLite's own, those for JSON
/// show a bad argument in their error.
fn if_of_class(value: &Sql, column: &Column, classes: &[&str], then: &Sql) -> Sql {
    let class = Sql::call("typeof", [value]);
    let mut fits = class.test(Sql::call("IN ", classes.iter().chain(&["null"]).map(|name| Sql::quoted(name))));
    if column.ty == Type::Double {
        // A NaN is stored as text.
        fits = Sql::chain(&[fits, value.test("= 'NaN'")], "OR", Binding::Or);
    }
    let before = Sql::quoted(&format!("column {} holds a value stored as ", column.name));
    let after = Sql::quoted(&format!(", which is not a valid {}", column.ty));
    let failure =
        Sql::call("json_extract", [Sql::quoted("0"), Sql::chain(&[before, class, after], "||", Binding::Other)]);
    Sql::call("iif", [&fits, then, &failure])
}

/// Gives true if SQLite itself compares the column's value as one of its type, and else an error.
fn check(value: &Sql, column: &Column) -> Sql {
    let classes: &[&str] = match column.ty {
        Type::Text(_) => &["text"],
        Type::Bytes => &["blob"],
        Type::Double => &["real", "integer"],
        _ => &["integer"],
    };
    if_of_class(value, column, classes, &Sql::number(1))
}

/// The cast gives the value a column's affinity, without which SQLite would not index it for a join.
pub fn converted(value: Sql, column: &Column, class: &str) -> Sql {
    match column.ty {
        Type::Text(_) => with_exact_collation(value.cast(class), column),
        Type::Bytes => if_of_class(&value, column, &["blob", "text"], &value).cast(class),
        // A cast would turn NaN into zero.
        Type::Double => {
            let float = Sql::call("iif", [value.test("= 'NaN'"), value.clone(), value.cast(class)]);
            if_of_class(&value, column, &["real", "integer"], &float)
        }
        _ => if_of_class(&value, column, &["integer"], &value).cast(class),
    }
}

pub fn with_exact_collation(value: Sql, column: &Column) -> Sql {
    if column.is(|native| native.odd_collation) { value.collate("BINARY") } else { value }
}

/// Returns the bare column that `value` was converted from.
pub fn bare(value: &Sql) -> Option<(Sql, &Column)> {
    let (name, column) = value.bare.as_deref()?;
    usual_class(column).map(|_| (with_exact_collation(Sql::atom(name), column), column))
}

/// Writes `test` of these values with their columns bare, after checks that fail for a value of another class.
pub fn checked(values: &[Sql], test: impl FnOnce(&[Sql]) -> Sql) -> Sql {
    let mut parts = Vec::new();
    let mut sides = Vec::new();
    for value in values {
        match bare(value) {
            Some((side, column)) => {
                parts.push(check(&side, column));
                sides.push(side);
            }
            None => sides.push(value.clone()),
        }
    }
    parts.push(test(&sides));
    Sql::all(&parts)
}

/// Text and bytes are read from either class, so a search for them must look for both. This names the other one.
pub fn other_class(value: &Sql) -> Option<&'static str> {
    match bare(value)?.1.ty {
        Type::Text(_) => Some("BLOB"),
        Type::Bytes => Some("TEXT"),
        _ => None,
    }
}

/// Tests whether a column of text or bytes equals one of some constants. Returns `None` for any other arguments.
pub fn among_constants(args: &[Argument]) -> Option<Sql> {
    let (column, constants) = match args {
        [constant, column] if constant.expr.constant().is_some() => (column, std::slice::from_ref(constant)),
        _ => args.split_first()?,
    };
    let class = other_class(&column.sql).filter(|_| constants.iter().all(|arg| arg.expr.constant().is_some()))?;
    let spellings = constants.iter().flat_map(|arg| [arg.sql.clone(), arg.sql.cast(class)]);
    Some(bare(&column.sql)?.0.test(Sql::call("IN ", spellings)))
}

/// Tests whether `key` is one of `rows`. Only in this form does SQLite search an index for several columns.
pub fn among_keys(key: &[Sql], rows: &[Sql]) -> Sql {
    // Each column that is looked for in two classes doubles the searches.
    const MOST_DOUBLINGS: usize = 4;
    let mut sources = vec![format!("(VALUES {}) AS given", rows.iter().join(", "))];
    let mut sides = Vec::new();
    let mut items = Vec::new();
    for (value, number) in key.iter().zip(1..) {
        let mut item = Sql::atom(format!("given.column{number}"));
        let mut side = bare(value).map_or(value.clone(), |(side, _)| side);
        match other_class(value) {
            Some(class) if sources.len() <= MOST_DOUBLINGS => {
                sources.push(format!("(VALUES (0), (1)) AS recast_{number}"));
                item = Sql::call("iif", [Sql::atom(format!("recast_{number}.column1")), item.cast(class), item]);
            }
            Some(_) => side = value.clone(),
            None => {}
        }
        sides.push(side);
        items.push(item);
    }
    let wanted = Sql::atom(format!("(SELECT {} FROM {})", items.iter().join(", "), sources.join(", ")));
    Sql::row(&sides).infix("IN", &wanted, Binding::Comparison)
}
