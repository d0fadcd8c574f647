//! Values in the binary format of COPY, as each type's `send` function writes them.

use std::fmt::Write;

use bytes::BufMut;

use crate::error::{Error, Result};
use crate::value::interval::Interval;
use crate::value::{Type, Value, cast, decimal, text, time};

pub const HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
pub const TRAILER: &[u8] = &[0xff, 0xff];

/// The days from 1970-01-01 to 2000-01-01, where PostgreSQL counts from.
const EPOCH_DAYS: i64 = 10_957;
pub const NEGATIVE: u16 = 0x4000;
const SPECIAL_NUMBERS: [(u16, &str); 3] = [(0xc000, "NaN"), (0xd000, "Infinity"), (0xf000, "-Infinity")];

pub fn malformed() -> Error {
    Error::run("the server sent a malformed row")
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Result<[u8; N]> {
    let (taken, rest) = bytes.split_first_chunk().ok_or_else(malformed)?;
    *bytes = rest;
    Ok(*taken)
}

/// Takes one field off the start of a row. `None` is NULL.
#[inline]
pub fn next_field<'a>(row: &mut &'a [u8]) -> Result<Option<&'a [u8]>> {
    match usize::try_from(i32::from_be_bytes(take(row)?)) {
        Ok(length) => row.split_off(..length).ok_or_else(malformed).map(Some),
        Err(_) => Ok(None),
    }
}

#[inline]
pub fn integer(mut bytes: &[u8]) -> Result<i64> {
    Ok(match bytes.len() {
        2 => i16::from_be_bytes(take(&mut bytes)?).into(),
        4 => i32::from_be_bytes(take(&mut bytes)?).into(),
        _ => i64::from_be_bytes(take(&mut bytes)?),
    })
}

pub fn decode_field<'a>(field: Option<&'a [u8]>, ty: &Type) -> Result<Value<'a>> {
    field.map_or(Ok(Value::Null), |bytes| decode(bytes, ty))
}

pub fn decode<'a>(mut bytes: &'a [u8], ty: &Type) -> Result<Value<'a>> {
    let as_text = |bytes| std::str::from_utf8(bytes).map_err(|_| Error::run("the text is not valid UTF-8"));
    Ok(match ty {
        Type::Bool => (bytes == [1]).into(),
        Type::SmallInt | Type::Int | Type::BigInt | Type::Time => integer(bytes)?.into(),
        Type::Real | Type::Double if bytes.len() == 4 => f64::from(f32::from_be_bytes(take(&mut bytes)?)).into(),
        Type::Real | Type::Double => f64::from_be_bytes(take(&mut bytes)?).into(),
        Type::Decimal { .. } => decode_decimal(bytes)?.into(),
        Type::Char(_) => as_text(bytes)?.trim_end_matches(' ').into(),
        Type::Unknown | Type::Text(_) | Type::Other(_) => as_text(bytes)?.into(),
        Type::Bytes => Value::Bytes(bytes.into()),
        Type::Date => Value::Int(match i32::from_be_bytes(take(&mut bytes)?) {
            i32::MAX => time::INFINITY,
            i32::MIN => time::NEGATIVE_INFINITY,
            days => i64::from(days) + EPOCH_DAYS,
        }),
        Type::Timestamp | Type::TimestampTz => Value::Int(match integer(bytes)? {
            i64::MAX => time::INFINITY,
            i64::MIN => time::NEGATIVE_INFINITY,
            micros => micros.checked_add(EPOCH_DAYS * time::DAY).ok_or_else(time::out_of_range)?,
        }),
        Type::Interval => {
            let micros = i64::from_be_bytes(take(&mut bytes)?);
            let days = i32::from_be_bytes(take(&mut bytes)?);
            Interval { micros, days, months: i32::from_be_bytes(take(&mut bytes)?) }.to_string().into()
        }
        Type::Uuid => text::format_uuid(&take(&mut bytes)?).into(),
    })
}

/// Decodes a `numeric`: a count of four-digit groups, the first group's weight, a sign, a scale, and the groups.
fn decode_decimal(mut bytes: &[u8]) -> Result<String> {
    let mut word = || take(&mut bytes).map(u16::from_be_bytes);
    let _ = word()?;
    let weight = i32::from(word()? as i16);
    let sign = word()?;
    let scale = usize::from(word()?);
    if let Some((_, name)) = SPECIAL_NUMBERS.iter().find(|(code, _)| *code == sign) {
        return Ok((*name).into());
    }
    let groups = bytes.as_chunks::<2>().0;
    let group = |index: i32| {
        usize::try_from(index).ok().and_then(|index| groups.get(index)).map_or(0, |group| u16::from_be_bytes(*group))
    };
    let mut text = String::with_capacity(24);
    _ = write!(text, "{}{}", if sign == NEGATIVE { "-" } else { "" }, if weight < 0 { 0 } else { group(0) });
    let digits = |index| [1000, 100, 10, 1].map(|unit| char::from(b'0' + (group(index) / unit % 10) as u8));
    text.extend((1..=weight).flat_map(digits));
    text.extend((scale > 0).then_some('.').into_iter().chain((weight + 1..).flat_map(digits).take(scale)));
    Ok(text)
}

/// Writes a field of a fixed size, with its length.
#[inline]
pub fn put_field<const N: usize>(bytes: [u8; N], out: &mut Vec<u8>) {
    out.extend_from_slice(&(N as i32).to_be_bytes());
    out.extend_from_slice(&bytes);
}

/// Writes a field of any size, with its length.
#[inline]
pub fn put_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    out.extend_from_slice(&(bytes.len() as i32).to_be_bytes());
    out.extend_from_slice(bytes);
}

#[inline]
pub fn put_null(out: &mut Vec<u8>) {
    out.extend_from_slice(&(-1i32).to_be_bytes());
}

#[inline]
pub fn put_date(days: i64, out: &mut Vec<u8>) {
    put_field((days.saturating_sub(EPOCH_DAYS).clamp(i32::MIN.into(), i32::MAX.into()) as i32).to_be_bytes(), out);
}

pub fn put_decimal(number: &str, out: &mut Vec<u8>) {
    if let Some((code, _)) = SPECIAL_NUMBERS.iter().find(|(_, name)| !decimal::is_finite(number) && *name == number) {
        return put_field((u64::from(*code) << 16).to_be_bytes(), out);
    }
    let (negative, whole, fraction) = decimal::split(number);
    let before = whole.len().div_ceil(4);
    let groups = before + fraction.len().div_ceil(4);
    out.extend_from_slice(&(8 + 2 * groups as i32).to_be_bytes());
    let mut put = |word: u16| out.extend_from_slice(&word.to_be_bytes());
    put(groups as u16);
    put((before as u16).wrapping_sub(1));
    put(if negative { NEGATIVE } else { 0 });
    put(fraction.len() as u16);
    let value = |digits: &[u8]| digits.iter().fold(0, |value, digit| value * 10 + u16::from(digit - b'0'));
    whole.as_bytes().rchunks(4).rev().for_each(|digits| put(value(digits)));
    fraction.as_bytes().chunks(4).for_each(|digits| put(value(digits) * [1000, 100, 10, 1][digits.len() - 1]));
}

pub fn without_nul(text: &str) -> Result<&str> {
    if text.contains('\0') {
        let message = format!("{} has a NUL character, which PostgreSQL cannot store in text", text::quoted(text));
        return Err(Error::run(message));
    }
    Ok(text)
}

/// Writes the field's length, and then the value, which must be within its type's range.
pub fn encode(value: &Value, ty: &Type, out: &mut Vec<u8>) -> Result<()> {
    let out_of_range = |_| cast::out_of_range(ty);
    match (value, ty) {
        (Value::Null, _) => put_null(out),
        (Value::Bool(value), _) => put_field([(*value).into()], out),
        (Value::Int(value), Type::SmallInt) => {
            put_field(i16::try_from(*value).map_err(out_of_range)?.to_be_bytes(), out)
        }
        (Value::Int(value), Type::Int) => put_field(i32::try_from(*value).map_err(out_of_range)?.to_be_bytes(), out),
        (Value::Int(days), Type::Date) => put_date(*days, out),
        (Value::Int(time::INFINITY), Type::Timestamp | Type::TimestampTz) => put_field(i64::MAX.to_be_bytes(), out),
        (Value::Int(micros), Type::Timestamp | Type::TimestampTz) => {
            put_field(micros.saturating_sub(EPOCH_DAYS * time::DAY).to_be_bytes(), out)
        }
        (Value::Int(value), _) => put_field(value.to_be_bytes(), out),
        (Value::Float(value), Type::Real) => put_field((*value as f32).to_be_bytes(), out),
        (Value::Float(value), _) => put_field(value.to_be_bytes(), out),
        (Value::Text(number), Type::Decimal { .. }) => put_decimal(number, out),
        (Value::Text(written), Type::Interval) => {
            let interval = Interval::parse(written)?;
            out.put_i32(16);
            out.put_i64(interval.micros);
            out.put_i32(interval.days);
            out.put_i32(interval.months);
        }
        (Value::Text(written), Type::Uuid) => {
            put_field(text::parse_uuid(written).ok_or_else(|| text::invalid(written, ty))?, out)
        }
        (Value::Text(text), _) => put_bytes(without_nul(text)?.as_bytes(), out),
        (Value::Bytes(bytes), _) => put_bytes(bytes, out),
    }
    Ok(())
}
