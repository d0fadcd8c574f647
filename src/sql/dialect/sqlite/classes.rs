//! Columns of integers, floats, text and bytes. SQLite lets each hold a value of any storage class, and would compute
//! with it: `'' > 100` is true, and `sum` takes `'n/a'` for zero (<https://sqlite.org/datatype3.html>).
//!
//! So such a column is converted or checked wherever it is read. An index answers only tests of the bare column, so
//! a comparison has that, after a check of its own.

use itertools::Itertools;

use super::{checker, converts_text, reader};
use crate::sql::Sql;
use crate::sql::dialect::Argument;
use crate::sql::fragment::Binding;
use crate::value::{Column, Type};

/// The types that have a storage class of their own, with its name.
pub const CLASSES: [(Type, &str); 4] =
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

/// The cast gives the value a column's affinity, without which SQLite would not index it for a join.
pub fn converted(value: Sql, column: &Column, class: &str) -> Sql {
    let read = |value| Sql::call(&reader(&column.ty), [value, Sql::quoted(&column.name)]);
    match column.ty {
        Type::Text(_) => with_exact_collation(value.cast(class), column),
        // NaN is text, which a cast would turn into zero.
        Type::Double => read(value),
        _ => read(value).cast(class),
    }
}

pub fn with_exact_collation(value: Sql, column: &Column) -> Sql {
    if column.is(|native| native.odd_collation) { value.collate("BINARY") } else { value }
}

/// The bare column that `value` was converted from.
pub fn bare(value: &Sql) -> Option<(Sql, &Column)> {
    let (name, column) = value.bare.as_deref()?;
    usual_class(column).map(|_| (with_exact_collation(Sql::atom(name), column), column))
}

/// `test` of these values with their columns bare, after what fails for a value of another class.
pub fn checked(values: &[Sql], test: impl FnOnce(&[Sql]) -> Sql) -> Sql {
    let mut parts = Vec::new();
    let mut sides = Vec::new();
    for value in values {
        match bare(value) {
            Some((side, column)) => {
                parts.push(Sql::call(&checker(&column.ty), [&side, &Sql::quoted(&column.name)]));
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

/// Whether a column of text or bytes equals one of some constants. `None` for any other arguments.
pub fn among_constants(args: &[Argument]) -> Option<Sql> {
    let (column, constants) = match args {
        [constant, column] if constant.expr.constant().is_some() => (column, std::slice::from_ref(constant)),
        _ => args.split_first()?,
    };
    let class = other_class(&column.sql).filter(|_| constants.iter().all(|arg| arg.expr.constant().is_some()))?;
    let spellings = constants.iter().flat_map(|arg| [arg.sql.clone(), arg.sql.cast(class)]);
    Some(bare(&column.sql)?.0.test(Sql::call("IN ", spellings)))
}

/// Whether `key` is one of `rows`. Only in this form does SQLite search an index for several columns.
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
