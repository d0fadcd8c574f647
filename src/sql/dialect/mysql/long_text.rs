//! The server sorts by only the first `max_sort_length` bytes of a value, and says nothing of the rest. It also groups
//! and partitions rows by sorting them.

use crate::sql::Sql;
use crate::value::Type;

/// The bytes of a value that are sure to count, under the session's `max_sort_length`.
const SORTED_BYTES: u32 = 65_000;
/// A character may take four bytes of a sort key, whatever its own size.
const SORTED_CHARACTERS: u32 = SORTED_BYTES / 4;

pub fn may_be_long(ty: &Type) -> bool {
    match ty {
        Type::Text(Some(length)) => *length > SORTED_CHARACTERS,
        _ => matches!(ty, Type::Text(None) | Type::Bytes | Type::Other(_)),
    }
}

/// Returns the value's bytes, which sort as its text does. If they are too many, a failing cast shows the reason.
pub fn sortable(value: &Sql) -> Sql {
    let reason =
        format!("CONCAT('cannot sort by ', LENGTH({{0}}), ' bytes, more than {SORTED_BYTES}: use --no-pushdown')");
    let template = format!("IF(LENGTH({{0}}) > {SORTED_BYTES}, CAST({reason} AS SIGNED), CAST({{0}} AS BINARY))");
    Sql::fill(&template, std::slice::from_ref(value))
}

/// Tells long values apart whose starts are equal.
pub fn tie_breaker(value: &Sql) -> Sql {
    Sql::fill(&format!("IF(LENGTH({{0}}) > {SORTED_CHARACTERS}, SHA2({{0}}, 256), '')"), std::slice::from_ref(value))
}
