//! Reads a result value by value, so that none is cut to fit a buffer.

use odbc_api::{Cursor, CursorRow, DataType, Nullable};

use crate::error::{Error, Result};
use crate::store::in_column;
use crate::value::batch::{BatchBuilder, Consumer};
use crate::value::{Column, Owned, Type, Value, decimal, text, time};

#[derive(Default)]
struct Buffers {
    units: Vec<u16>,
    bytes: Vec<u8>,
}

pub fn rows(mut cursor: impl Cursor, columns: &[Column], consumer: Consumer) -> Result<()> {
    let mut builder = BatchBuilder::new(columns, consumer);
    let mut buffers = Buffers::default();
    // A checksum is the only computed `bigint` that the database may send as text or bytes.
    let mut are_checksums = Vec::new();
    for (number, column) in (1..).zip(columns) {
        let is_computed = column.ty == Type::BigInt && column.native.is_none();
        are_checksums.push(is_computed && is_text_or_bytes(cursor.col_data_type(number)?));
    }
    while let Some(mut row) = cursor.next_row()? {
        for (position, column) in columns.iter().enumerate() {
            let value = match are_checksums[position] {
                true => buffers.checksum(&mut row, position as u16 + 1),
                false => buffers.value(&mut row, position as u16 + 1, &column.ty),
            };
            builder.push(position, &value.map_err(in_column(column))?)?;
        }
        builder.end_row()?;
    }
    builder.flush()
}

fn is_text_or_bytes(reported: DataType) -> bool {
    use DataType::*;
    matches!(reported, Char { .. } | Varchar { .. } | LongVarchar { .. })
        || matches!(reported, WChar { .. } | WVarchar { .. } | WLongVarchar { .. })
        || matches!(reported, Binary { .. } | Varbinary { .. } | LongVarbinary { .. })
}

impl Buffers {
    fn checksum(&mut self, row: &mut CursorRow, number: u16) -> Result<Owned> {
        match row.get_text(number, &mut self.bytes)? {
            true => Ok(Value::Int(xxhash_rust::xxh3::xxh3_64(&self.bytes) as i64)),
            false => Err(Error::run("the datastore's `hash` gave NULL").hint("it must give a value for NULLs too")),
        }
    }

    fn value(&mut self, row: &mut CursorRow, number: u16, ty: &Type) -> Result<Owned> {
        Ok(match ty {
            Type::Bytes => match row.get_binary(number, &mut self.bytes)? {
                true => Value::Bytes(self.bytes.clone().into()),
                false => Value::Null,
            },
            // A driver's text for a float may lack digits.
            Type::Real | Type::Double => {
                let mut float = Nullable::<f64>::null();
                row.get_data(number, &mut float)?;
                float.into_opt().map(|float| if *ty == Type::Real { f64::from(float as f32) } else { float }).into()
            }
            _ if row.get_wide_text(number, &mut self.units)? => {
                parse(&String::from_utf16(&self.units).map_err(|_| Error::run("the text is not valid UTF-16"))?, ty)?
            }
            _ => Value::Null,
        })
    }
}

fn parse(written: &str, ty: &Type) -> Result<Owned> {
    let fraction = written.split_once('.').map_or("", |(_, rest)| rest).bytes().take_while(u8::is_ascii_digit);
    let is_finer = fraction.skip(6).any(|digit| digit != b'0');
    match ty {
        Type::Time | Type::Timestamp | Type::TimestampTz if is_finer => {
            Err(Error::run(format!("{written} is finer than a microsecond")).hint("round it in a `native:` step"))
        }
        Type::TimestampTz
            if time::parse(written).is_some_and(|parsed| parsed.offset.is_none()) && !written.ends_with("infinity") =>
        {
            Err(Error::run(format!("{written} has no zone")).hint("convert it to UTC in a `native:` step"))
        }
        Type::Decimal { scale: Some(scale), .. } => {
            Ok(decimal::with_places(&decimal::parse(written)?, (*scale).into()).into_owned().into())
        }
        _ => text::parse(written, ty).map(Value::into_owned),
    }
}
