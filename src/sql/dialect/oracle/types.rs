//! Oracle's types and downflow's.

use super::{LONGEST, NAME};
use crate::sql::dialect::strict;
use crate::value::{Column, Native, Type};

/// A key holds about 6,400 bytes, in blocks of the usual size.
const KEY_CHARACTERS: u32 = 1500;

/// `declaration` is such as `NUMBER(15,2)` or `VARCHAR2(30 CHAR) COLLATE BINARY_CI`.
pub fn column(name: &str, declaration: &str) -> Column {
    let (word, bounds) = strict::parts(declaration);
    let length = bounds.first().map(|length| length.unsigned_abs());
    let ty = match (word.as_str(), &bounds[..]) {
        ("number", [digits] | [digits, 0]) if *digits <= 4 => Type::SmallInt,
        ("number", [digits] | [digits, 0]) if *digits <= 9 => Type::Int,
        ("number", [digits] | [digits, 0]) if *digits <= 18 => Type::BigInt,
        ("number", [digits]) => Type::decimal(*digits as u16, 0),
        ("number", [digits, scale]) if *scale > 0 => Type::decimal(*digits.max(scale) as u16, *scale as u16),
        ("number" | "float", _) => Type::DECIMAL,
        ("binary_float", _) => Type::Real,
        ("binary_double", _) => Type::Double,
        ("boolean", _) => Type::Bool,
        ("char" | "nchar", _) => Type::Char(length.unwrap_or(1)),
        ("varchar2" | "nvarchar2" | "rowid" | "urowid", _) => Type::Text(length),
        ("raw" | "blob", _) => Type::Bytes,
        ("long", _) if declaration.ends_with("RAW") => Type::Bytes,
        ("timestamp", _) if declaration.ends_with("ZONE") => Type::TimestampTz,
        // A DATE has a time of day.
        ("date" | "timestamp", _) => Type::Timestamp,
        _ => Type::Other(word.as_str().into()),
    };
    let native = Native {
        dialect: NAME,
        declaration: declaration.into(),
        second_digits: match word.as_str() {
            "date" => Some(0),
            "timestamp" => length.filter(|digits| *digits < 6).map(|digits| digits as u8),
            _ => None,
        },
        odd_collation: declaration.contains(" COLLATE "),
        ..Native::default()
    };
    Column { name: name.into(), ty, native: Some(native.into()) }
}

/// Whether a column of this type, outside a key, is a CLOB or a BLOB.
pub fn needs_large_object(ty: &Type) -> bool {
    matches!(ty, Type::Bytes | Type::Other(_)) || matches!(ty, Type::Text(Some(length)) if *length > LONGEST)
}

pub fn declaration(ty: &Type, key_columns: usize) -> String {
    let room = KEY_CHARACTERS.checked_div(key_columns as u32).unwrap_or(LONGEST);
    let text = |length: u32| format!("VARCHAR2({} CHAR)", length.min(room));
    match ty {
        Type::Bool => "NUMBER(1)".into(),
        Type::SmallInt | Type::Int | Type::BigInt | Type::Decimal { .. } => match strict::decimal_bounds(ty) {
            Some((precision, 0)) => format!("NUMBER({precision})"),
            Some((precision, scale)) => format!("NUMBER({precision},{scale})"),
            None => "NUMBER".into(),
        },
        Type::Real => "BINARY_FLOAT".into(),
        Type::Double => "BINARY_DOUBLE".into(),
        Type::Date => "DATE".into(),
        Type::Timestamp | Type::TimestampTz => "TIMESTAMP(6)".into(),
        Type::Bytes if key_columns > 0 => format!("RAW({room})"),
        Type::Bytes => "BLOB".into(),
        Type::Uuid | Type::Time => text(36),
        _ if needs_large_object(ty) && key_columns == 0 => "CLOB".into(),
        Type::Text(Some(length)) | Type::Char(length) => text(*length),
        _ => text(room),
    }
}
