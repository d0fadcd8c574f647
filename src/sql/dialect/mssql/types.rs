//! SQL Server's types and downflow's.

use super::text::{BINARY_COLLATION, LONGEST};
use super::{NAME, decimals};
use crate::sql::dialect::strict;
use crate::value::{Column, Form, Native, Type};

/// Stands for the database's own collation, which a scratch table does not get by itself.
pub const DEFAULT_COLLATION: &str = "DATABASE_DEFAULT";
/// The most bytes that the key of a clustered index holds.
const KEY_BYTES: u32 = 900;

/// `declaration` is such as `decimal(15,2)` or `nvarchar(max) COLLATE DATABASE_DEFAULT`.
pub fn column(name: &str, declaration: &str) -> Column {
    let (word, bounds) = strict::parts(declaration);
    let length = bounds.first().map(|length| length.unsigned_abs());
    let ty = match (word.as_str(), &bounds[..]) {
        ("bit", _) => Type::Bool,
        ("tinyint" | "smallint", _) => Type::SmallInt,
        ("int", _) => Type::Int,
        ("bigint", _) => Type::BigInt,
        ("decimal" | "numeric", [precision, scale]) => Type::decimal(*precision as u16, *scale as u16),
        ("money", _) => Type::decimal(19, 4),
        ("smallmoney", _) => Type::decimal(10, 4),
        ("real", _) => Type::Real,
        ("float", _) => Type::Double,
        ("char" | "nchar", _) => Type::Char(length.unwrap_or(1)),
        ("varchar" | "nvarchar" | "text" | "ntext", _) => Type::Text(length),
        // `timestamp` is the old name of `rowversion`.
        ("binary" | "varbinary" | "image" | "timestamp" | "hierarchyid" | "geometry" | "geography", _) => Type::Bytes,
        ("date", _) => Type::Date,
        ("time", _) => Type::Time,
        ("datetime2" | "datetime" | "smalldatetime", _) => Type::Timestamp,
        ("datetimeoffset", _) => Type::TimestampTz,
        ("uniqueidentifier", _) => Type::Uuid,
        _ => Type::Other(word.as_str().into()),
    };
    let collation = declaration.split_once(" COLLATE ").map(|(_, collation)| collation.to_owned());
    let native = Native {
        dialect: NAME,
        declaration: declaration.into(),
        second_digits: match word.as_str() {
            "datetime" => Some(3),
            "smalldatetime" => Some(0),
            "time" | "datetime2" | "datetimeoffset" => length.filter(|digits| *digits < 6).map(|digits| digits as u8),
            _ => None,
        },
        odd_collation: collation.as_deref().is_some_and(|collation| collation != DEFAULT_COLLATION),
        collation,
        ..Native::default()
    };
    Column { name: name.into(), ty, native: Some(native.into()) }
}

/// Names the type as a cast does, without a collation.
pub fn name(ty: &Type, key_columns: usize) -> String {
    let room = KEY_BYTES.checked_div(key_columns as u32);
    let text = |units: u32| match room {
        Some(bytes) => format!("nvarchar({})", units.min(bytes / 2)),
        None if units <= LONGEST => format!("nvarchar({units})"),
        None => "nvarchar(max)".into(),
    };
    match ty {
        Type::Bool => "bit".into(),
        Type::Int => "int".into(),
        Type::SmallInt | Type::BigInt | Type::Real | Type::Date => ty.to_string(),
        Type::Decimal { .. } => {
            let (precision, scale) = strict::decimal_bounds(ty).unwrap_or((strict::MOST_DIGITS, decimals::PLACES));
            format!("decimal({precision},{scale})")
        }
        Type::Double => "float".into(),
        Type::Time => "time(6)".into(),
        Type::Timestamp | Type::TimestampTz => "datetime2(6)".into(),
        Type::Bytes => room.map_or("varbinary(max)".into(), |bytes| format!("varbinary({bytes})")),
        Type::Uuid => text(36),
        // A character beyond the BMP counts twice.
        Type::Text(Some(length)) | Type::Char(length) => text(length.saturating_mul(2)),
        _ => text(u32::MAX),
    }
}

pub fn declare(given: &Column, key_columns: usize) -> Column {
    // Bulk loads cannot write these, or no index can tell their values apart.
    const REPLACED: [&str; 9] =
        ["timestamp", "text", "ntext", "image", "hierarchyid", "geometry", "geography", "xml", "sql_variant"];
    let is_usable = |kept: &Column| {
        !REPLACED.contains(&strict::word(kept, NAME).as_str()) && (key_columns == 0 || !kept.ty.is_text())
    };
    strict::kept(given, NAME).filter(is_usable).unwrap_or_else(|| {
        let collation = if key_columns > 0 { BINARY_COLLATION } else { DEFAULT_COLLATION };
        match name(&given.ty, key_columns) {
            _ if given.ty == Type::Uuid => column(&given.name, "uniqueidentifier"),
            text if given.ty.form() == Form::Text && !given.ty.is_decimal() => {
                column(&given.name, &format!("{text} COLLATE {collation}"))
            }
            other => column(&given.name, &other),
        }
    })
}
