//! Decimals in arrays, with arithmetic on 128-bit integers.
//!
//! A column that a file stores with one scale stays Arrow's `Decimal128`. That type has no NaN, no 39th digit and no
//! scale for each value, and a computed column may need all three. So any other column is *packed*: it is a
//! `BinaryView` array, whose 16 bytes for each value hold its scale and up to 26 digits, or else lead to its text.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::builder::make_view;
use arrow::array::{Array, ArrayRef, AsArray, BinaryViewArray};
use arrow::buffer::{Buffer, NullBuffer};
use arrow::datatypes::{DataType, Decimal128Type};

use crate::error::{Error, Result};
use crate::value::{Type, order};

pub const MOST_DIGITS: u8 = 38;
const POWERS_OF_TEN: [i128; MOST_DIGITS as usize + 1] = {
    let mut powers = [1; MOST_DIGITS as usize + 1];
    let mut exponent = 1;
    while exponent < powers.len() {
        powers[exponent] = powers[exponent - 1] * 10;
        exponent += 1;
    }
    powers
};

/// A packed number is a view of 12 bytes. The first of them has its high bit set, which no decimal's text has.
const PACKED: u64 = 12 | 0x80 << SCALE_SHIFT;
const PACKED_MASK: u64 = 0xFFFF_FFFF | 0x80 << SCALE_SHIFT;
const SCALE_SHIFT: u32 = 32;
const UNITS_SHIFT: u32 = 40;

/// A finite decimal, as a count of its last place. Arithmetic gives `None` where the result would be no such number.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Number {
    pub units: i128,
    pub scale: u8,
}

#[inline(always)]
fn product(left: i128, right: i128) -> Option<i128> {
    // Two 64-bit factors take one instruction, and cannot overflow.
    match (i64::try_from(left), i64::try_from(right)) {
        (Ok(left), Ok(right)) => Some(i128::from(left) * i128::from(right)),
        _ => left.checked_mul(right),
    }
}

impl Number {
    pub fn whole(value: i64) -> Number {
        Number { units: value.into(), scale: 0 }
    }

    pub fn parse(text: &[u8]) -> Option<Number> {
        let digits = text.strip_prefix(b"-").unwrap_or(text);
        let point = digits.iter().position(|byte| *byte == b'.');
        let (whole, fraction) = point.map_or((digits, &[][..]), |point| (&digits[..point], &digits[point + 1..]));
        if whole.is_empty() || whole.len() + fraction.len() > MOST_DIGITS.into() {
            return None;
        }
        let append = |units: i128, digit: &u8| digit.is_ascii_digit().then(|| units * 10 + i128::from(digit - b'0'));
        let units = whole.iter().chain(fraction).try_fold(0, append)?;
        Some(Number { units: if digits.len() < text.len() { -units } else { units }, scale: fraction.len() as u8 })
    }

    /// Counts the number in a place that is no larger than its own last one.
    #[inline(always)]
    pub fn units_at(self, scale: u8) -> Option<i128> {
        match scale.checked_sub(self.scale)? {
            0 => Some(self.units),
            more => product(self.units, *POWERS_OF_TEN.get(usize::from(more))?),
        }
    }

    #[inline(always)]
    pub fn plus(self, other: Number) -> Option<Number> {
        let scale = self.scale.max(other.scale);
        Some(Number { units: self.units_at(scale)?.checked_add(other.units_at(scale)?)?, scale })
    }

    #[inline(always)]
    pub fn negated(self) -> Option<Number> {
        Some(Number { units: self.units.checked_neg()?, ..self })
    }

    #[inline(always)]
    pub fn times(self, other: Number) -> Option<Number> {
        let scale = Some(self.scale + other.scale).filter(|scale| *scale <= MOST_DIGITS)?;
        Some(Number { units: product(self.units, other.units)?, scale })
    }

    #[inline(always)]
    pub fn compare(self, other: Number) -> Option<Ordering> {
        let scale = self.scale.max(other.scale);
        Some(self.units_at(scale)?.cmp(&other.units_at(scale)?))
    }

    /// Gives the number exactly `scale` places. A half goes away from zero.
    pub fn rounded(self, scale: u8) -> Option<Number> {
        let Some(dropped) = self.scale.checked_sub(scale).filter(|dropped| *dropped > 0) else {
            return Some(Number { units: self.units_at(scale).filter(|_| scale <= MOST_DIGITS)?, scale });
        };
        let unit = POWERS_OF_TEN[usize::from(dropped)];
        Some(Number { units: self.units.checked_add(self.units.signum() * (unit / 2))? / unit, scale })
    }

    /// Drops trailing zeros, and then pads to `places`.
    pub fn with_places(mut self, places: u8) -> Option<Number> {
        while self.scale > places && self.units % 10 == 0 {
            self = Number { units: self.units / 10, scale: self.scale - 1 };
        }
        self.rounded(self.scale.max(places))
    }

    pub fn has_at_most(self, digits: usize) -> bool {
        POWERS_OF_TEN.get(digits).is_none_or(|limit| self.units.unsigned_abs() < limit.unsigned_abs())
    }

    /// Appends the number as PostgreSQL spells it.
    pub fn write(self, text: &mut String) {
        use std::fmt::Write;
        if self.units < 0 {
            text.push('-');
        }
        let scale = usize::from(self.scale);
        _ = write!(text, "{:0digits$}", self.units.unsigned_abs(), digits = scale + 1);
        if scale > 0 {
            text.insert(text.len() - scale, '.');
        }
    }

    pub fn text(self) -> String {
        let mut text = String::new();
        self.write(&mut text);
        text
    }

    #[inline(always)]
    fn packed(self) -> Option<u128> {
        let shifted = self.units << UNITS_SHIFT;
        let head = PACKED | u64::from(self.scale) << SCALE_SHIFT;
        (shifted >> UNITS_SHIFT == self.units).then_some(shifted as u128 | u128::from(head))
    }

    #[inline(always)]
    fn unpacked(view: u128) -> Option<Number> {
        let scale = (view >> SCALE_SHIFT) as u8 & 0x7F;
        (view as u64 & PACKED_MASK == PACKED).then_some(Number { units: view as i128 >> UNITS_SHIFT, scale })
    }
}

/// An array of decimals, ready to be read by row. What a NULL row gives has no meaning.
#[derive(Clone, Copy)]
pub enum Decimals<'a> {
    Fixed { units: &'a [i128], scale: u8 },
    Packed { views: &'a [u128], array: &'a BinaryViewArray },
}

impl<'a> Decimals<'a> {
    pub fn new(array: &'a dyn Array) -> Result<Decimals<'a>> {
        Ok(match array.data_type() {
            DataType::Decimal128(_, scale @ 0..) => {
                Decimals::Fixed { units: array.as_primitive::<Decimal128Type>().values(), scale: scale.unsigned_abs() }
            }
            DataType::BinaryView => {
                Decimals::Packed { views: array.as_binary_view().views(), array: array.as_binary_view() }
            }
            other => return Err(Error::internal(format!("decimals in an array of {other}"))),
        })
    }

    /// Returns `None` for NaN, an infinity or a number of too many digits.
    #[inline(always)]
    pub fn number(&self, row: usize) -> Option<Number> {
        match *self {
            Decimals::Fixed { units, scale } => Some(Number { units: units[row], scale }),
            Decimals::Packed { views, array } => match Number::unpacked(views[row]) {
                None => Number::parse(array.value(row)),
                number => number,
            },
        }
    }

    /// Returns the text that the value came with, unless it is held as a number.
    fn given_text(&self, row: usize) -> Option<Cow<'a, str>> {
        let Decimals::Packed { views, array } = *self else { return None };
        Number::unpacked(views[row]).is_none().then(|| String::from_utf8_lossy(array.value(row)))
    }

    pub fn write(&self, row: usize, text: &mut String) {
        match self.given_text(row) {
            Some(given) => text.push_str(&given),
            None => self.number(row).unwrap_or_default().write(text),
        }
    }

    pub fn text(&self, row: usize) -> String {
        let mut text = String::new();
        self.write(row, &mut text);
        text
    }
}

/// Compares any two decimals by their text. NaN equals itself, and is above all numbers.
pub fn compare_texts(left: &str, right: &str) -> Ordering {
    let key = |text: &str| order::sort_key(&text.into(), &Type::DECIMAL).ok();
    key(left).cmp(&key(right))
}

/// Builds a packed array.
pub struct Packer {
    views: Vec<u128>,
    texts: Vec<u8>,
}

impl Packer {
    pub fn with_capacity(rows: usize) -> Packer {
        Packer { views: Vec::with_capacity(rows), texts: Vec::new() }
    }

    /// Packs the number of each row. Returns `None` if a row that is not NULL has none.
    #[inline(always)]
    pub fn collect(
        rows: usize,
        nulls: Option<NullBuffer>,
        number: impl Fn(usize) -> Option<Number>,
    ) -> Option<ArrayRef> {
        let mut packer = Packer::with_capacity(rows);
        for row in 0..rows {
            match number(row) {
                Some(number) => packer.push(number),
                None if nulls.as_ref()?.is_null(row) => packer.push(Number::default()),
                None => return None,
            }
        }
        packer.finish(nulls).ok()
    }

    #[inline(always)]
    pub fn push(&mut self, number: Number) {
        match number.packed() {
            Some(view) => self.views.push(view),
            None => self.push_spelled(&number.text()),
        }
    }

    /// Equal texts get equal bytes, whether they come through here or through `push`.
    pub fn push_text(&mut self, text: &str) {
        match Number::parse(text.as_bytes()) {
            Some(number) => self.push(number),
            None => self.push_spelled(text),
        }
    }

    #[cold]
    fn push_spelled(&mut self, text: &str) {
        self.views.push(make_view(text.as_bytes(), 0, self.texts.len() as u32));
        self.texts.extend(text.as_bytes());
    }

    pub fn finish(self, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
        let buffers = if self.texts.is_empty() { vec![] } else { vec![Buffer::from_vec(self.texts)] };
        Ok(Arc::new(BinaryViewArray::try_new(self.views.into(), buffers, nulls)?))
    }
}
