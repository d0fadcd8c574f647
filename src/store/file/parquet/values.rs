//! Turns the arrays that the reader gives into downflow's own. Lists, maps and structs become JSON.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringArray, new_null_array};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{
    DataType, Date32Type, Field, Int32Type, Int64Type, IntervalDayTimeType, IntervalYearMonthType, TimeUnit,
};
use itertools::Itertools;

use super::types::{self, column_of};
use crate::error::{Error, Result};
use crate::value::batch::{self, Cells};
use crate::value::interval::Interval;
use crate::value::{Type, Value, decimal, text, time};

/// One column's values in both readings. Where the file needs only one, `rest` is `main` again.
#[derive(Clone, Copy)]
pub struct Stored<'a> {
    pub field: &'a Field,
    pub main: &'a ArrayRef,
    pub rest: &'a ArrayRef,
}

pub fn convert(array: &dyn Array, to: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })?)
}

fn has_nanoseconds() -> Error {
    Error::run("a time has nanoseconds, and downflow keeps microseconds").hint("write the file with microseconds")
}

fn in_micros(array: &ArrayRef, unit: &TimeUnit) -> Result<ArrayRef> {
    let counts = convert(array, &DataType::Int64)?;
    let micros = counts.as_primitive::<Int64Type>().try_unary::<_, Int64Type, Error>(|count| match unit {
        TimeUnit::Second => count.checked_mul(time::SECOND).ok_or_else(time::out_of_range),
        TimeUnit::Millisecond => count.checked_mul(1000).ok_or_else(time::out_of_range),
        TimeUnit::Microsecond => Ok(count),
        TimeUnit::Nanosecond if count % 1000 == 0 => Ok(count / 1000),
        TimeUnit::Nanosecond => Err(has_nanoseconds()),
    })?;
    Ok(Arc::new(micros))
}

fn texts(values: impl IntoIterator<Item = Option<String>>) -> ArrayRef {
    Arc::new(values.into_iter().collect::<StringArray>())
}

fn json_string(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

impl Stored<'_> {
    /// Returns the values in the form of the field's `column_of`.
    pub fn values(self) -> Result<ArrayRef> {
        let array = self.main;
        let form = batch::arrow_type(column_of(self.field).ty.form());
        match (types::mark(self.field), array.data_type()) {
            (Some(types::INT96), _) => self.int96(),
            (Some(types::INTERVAL), _) => Ok(self.intervals()),
            (Some(types::UUID), DataType::FixedSizeBinary(_)) => {
                let uuid = |bytes: Option<&[u8]>| bytes?.first_chunk().map(text::format_uuid);
                Ok(texts(array.as_fixed_size_binary().iter().map(uuid)))
            }
            (_, DataType::Null) => Ok(new_null_array(&form, array.len())),
            (_, DataType::Dictionary(_, values)) => Stored { main: &convert(array, values)?, ..self }.values(),
            (_, DataType::Timestamp(unit, _) | DataType::Time32(unit) | DataType::Time64(unit)) => {
                in_micros(array, unit)
            }
            (_, DataType::Duration(unit)) => {
                let interval = |micros| Interval { months: 0, days: 0, micros }.to_string();
                Ok(texts(in_micros(array, unit)?.as_primitive::<Int64Type>().iter().map(|micros| micros.map(interval))))
            }
            // Arrow's cast would test each of these for an overflow that cannot happen.
            (_, DataType::Int32) => Ok(Arc::new(array.as_primitive::<Int32Type>().unary::<_, Int64Type>(i64::from))),
            (_, DataType::Date32) => Ok(Arc::new(array.as_primitive::<Date32Type>().unary::<_, Int64Type>(i64::from))),
            (_, DataType::Date64) => convert(&convert(array, &DataType::Date32)?, &DataType::Int64),
            (_, nested) if nested.is_nested() => {
                let is_valid = |(row, json)| array.is_valid(row).then_some(json);
                Ok(texts(self.json()?.into_iter().enumerate().map(is_valid)))
            }
            _ => convert(array, &form),
        }
    }

    fn int96(self) -> Result<ArrayRef> {
        let micros = convert(self.main, &DataType::Int64)?;
        let nanos = convert(self.rest, &DataType::Int64)?;
        let mut pairs = micros.as_primitive::<Int64Type>().iter().zip(nanos.as_primitive::<Int64Type>());
        match pairs.all(|(micros, nanos)| micros.map(|micros| micros.wrapping_mul(1000)) == nanos) {
            true => Ok(micros),
            false => Err(has_nanoseconds()),
        }
    }

    fn intervals(self) -> ArrayRef {
        let parts = self
            .main
            .as_primitive::<IntervalDayTimeType>()
            .iter()
            .zip(self.rest.as_primitive::<IntervalYearMonthType>());
        texts(parts.map(|(rest, months)| {
            Some(
                Interval { months: months?, days: rest?.days, micros: i64::from(rest?.milliseconds) * 1000 }
                    .to_string(),
            )
        }))
    }

    /// Returns each row's value as JSON.
    fn json(self) -> Result<Vec<String>> {
        use DataType::*;
        let mut rows = match self.main.data_type() {
            List(item) | LargeList(item) | ListView(item) | LargeListView(item) | FixedSizeList(item, _) => {
                self.lists(item)?
            }
            Map(..) => self.maps()?,
            Struct(_) => self.objects()?,
            _ => return self.scalars(),
        };
        (0..rows.len()).filter(|row| self.main.is_null(*row)).for_each(|row| rows[row] = "null".into());
        Ok(rows)
    }

    fn scalars(self) -> Result<Vec<String>> {
        let ty = column_of(self.field).ty;
        let values = self.values()?;
        let cells = Cells::new(&values)?;
        let scalar = |row| {
            let value = cells.get(row);
            let written = text::format(&value, &ty)?;
            Ok(match &value {
                Value::Null => "null".into(),
                Value::Bool(truth) => truth.to_string(),
                Value::Float(number) if number.is_finite() => written.into(),
                _ if ty.is_integer() || ty.is_decimal() && decimal::is_finite(&written) => written.into(),
                _ if ty == Type::Timestamp || ty == Type::TimestampTz => json_string(&written.replacen(' ', "T", 1)),
                _ => json_string(&written),
            })
        };
        (0..values.len()).map(scalar).collect()
    }

    fn lists(self, item: &Field) -> Result<Vec<String>> {
        let as_list = |array: &ArrayRef| match array.data_type() {
            DataType::LargeList(item)
            | DataType::ListView(item)
            | DataType::LargeListView(item)
            | DataType::FixedSizeList(item, _) => convert(array, &DataType::List(item.clone())),
            _ => Ok(array.clone()),
        };
        let main = as_list(self.main)?;
        let main = main.as_list::<i32>();
        let items =
            Stored { field: item, main: main.values(), rest: as_list(self.rest)?.as_list::<i32>().values() }.json()?;
        let list = |(start, end): (&i32, &i32)| format!("[{}]", items[*start as usize..*end as usize].join(","));
        Ok(main.offsets().iter().tuple_windows().map(list).collect())
    }

    fn maps(self) -> Result<Vec<String>> {
        let [main, rest] = [self.main, self.rest].map(|array| array.as_map());
        let side = |position: usize| {
            let field = &main.entries().fields()[position];
            Stored { field, main: main.entries().column(position), rest: rest.entries().column(position) }.json()
        };
        let entry = |(key, value): (String, String)| {
            format!("{}:{value}", if key.starts_with('"') { key } else { json_string(&key) })
        };
        let entries = side(0)?.into_iter().zip(side(1)?).map(entry).collect_vec();
        let object = |(start, end): (&i32, &i32)| format!("{{{}}}", entries[*start as usize..*end as usize].join(","));
        Ok(main.offsets().iter().tuple_windows().map(object).collect())
    }

    fn objects(self) -> Result<Vec<String>> {
        let [main, rest] = [self.main, self.rest].map(|array| array.as_struct());
        let members = itertools::izip!(main.fields(), main.columns(), rest.columns());
        let members =
            members.map(|(field, main, rest)| Ok((json_string(field.name()), Stored { field, main, rest }.json()?)));
        let members: Vec<_> = members.collect::<Result<_>>()?;
        let object = |row: usize| members.iter().map(|(name, values)| format!("{name}:{}", values[row])).join(",");
        Ok((0..main.len()).map(|row| format!("{{{}}}", object(row))).collect())
    }
}
