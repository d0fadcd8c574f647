//! Registers downflow's functions, which give SQLite exact decimals, checked arithmetic and checksums.

use rusqlite::functions::{Aggregate, Context, FunctionFlags, WindowAggregate};
use rusqlite::types::{Value as Stored, ValueRef};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::values;
use crate::error::{Error, Result};
use crate::function::{self, sum::Sum};
use crate::sql::dialect::sqlite::{AS_NUMBER, DIGEST, SPELLED, SUM_DECIMAL, SUM_INTERVAL, reader, spelled};
use crate::value::{Type, Value};

const PURE: FunctionFlags = FunctionFlags::SQLITE_UTF8.union(FunctionFlags::SQLITE_DETERMINISTIC);

thread_local! {
    /// SQLite passes on only the text of a function's error, so the error itself waits here.
    static FAILURE: std::cell::Cell<Option<Error>> = const { std::cell::Cell::new(None) };
}

pub fn take_failure() -> Option<Error> {
    FAILURE.take()
}

fn failure(error: Error) -> rusqlite::Error {
    FAILURE.set(Some(error.clone()));
    rusqlite::Error::UserFunctionError(Box::new(error))
}

fn stored(value: Value) -> Stored {
    match value {
        Value::Null => Stored::Null,
        Value::Bool(value) => Stored::Integer(value.into()),
        Value::Int(value) => Stored::Integer(value),
        Value::Float(value) => Stored::Real(value),
        Value::Text(text) => Stored::Text(text.into_owned()),
        Value::Bytes(bytes) => Stored::Blob(bytes.into_owned()),
    }
}

fn scalar(
    connection: &rusqlite::Connection,
    name: &str,
    arity: i32,
    call: impl Fn(&Context) -> Result<Stored> + Send + 'static,
) -> Result<()> {
    Ok(connection.create_scalar_function(name, arity, PURE, move |context| call(context).map_err(failure))?)
}

/// Adds the column's name, which is the function's second argument, to an error.
fn in_named_column<T>(context: &Context, result: Result<T>) -> Result<T> {
    result.map_err(|error| error.context(format!("column {}", context.get_raw(1).as_str().unwrap_or(""))))
}

pub fn register(connection: &rusqlite::Connection) -> Result<()> {
    for function in function::kernels() {
        scalar(connection, &function.id, function.params.len() as i32, move |context| {
            let args =
                function.params.iter().enumerate().map(|(position, ty)| values::read(context.get_raw(position), ty));
            spelled(function.call(&args.collect::<Result<Vec<_>>>()?)?, &function.returns).map(stored)
        })?;
    }
    for ty in SPELLED {
        scalar(connection, &reader(&ty), 2 + i32::from(ty.is_decimal()), move |context| {
            let scale = || context.get_raw(2).as_i64().ok().and_then(|scale| u16::try_from(scale).ok());
            let ty = if ty.is_decimal() { Type::Decimal { precision: None, scale: scale() } } else { ty.clone() };
            let value = values::read_stored(context.get_raw(0), &ty).and_then(|value| spelled(value, &ty));
            in_named_column(context, value.map(stored))
        })?;
    }
    for (name, converts_text) in AS_NUMBER.into_iter().zip([false, true]) {
        scalar(connection, name, 2, move |context| {
            let number = values::read(context.get_raw(0), &Type::DECIMAL);
            let value = number.and_then(|number| values::to_store(number, &Type::DECIMAL, converts_text));
            in_named_column(context, value.map(stored))
        })?;
    }
    scalar(connection, DIGEST, -1, |context| {
        Ok(Stored::Integer((0..context.len()).fold(0, |seed, position| digest(context.get_raw(position), seed)) as i64))
    })?;
    connection.create_window_function(SUM_DECIMAL, 1, PURE, SqliteSum { is_interval: false })?;
    Ok(connection.create_window_function(SUM_INTERVAL, 1, PURE, SqliteSum { is_interval: true })?)
}

/// Each value's hash seeds the next one's, together with that value's storage class.
fn digest(value: ValueRef, seed: u64) -> u64 {
    let hash = |class: u8, bytes: &[u8]| xxh3_64_with_seed(bytes, xxh3_64_with_seed(&[class], seed));
    match value {
        ValueRef::Null => hash(0, &[]),
        ValueRef::Integer(number) => hash(1, &number.to_le_bytes()),
        ValueRef::Real(number) => hash(2, &number.to_le_bytes()),
        ValueRef::Text(bytes) => hash(3, bytes),
        ValueRef::Blob(bytes) => hash(4, bytes),
    }
}

struct SqliteSum {
    is_interval: bool,
}

impl Aggregate<Sum, Stored> for SqliteSum {
    fn init(&self, _: &mut Context) -> rusqlite::Result<Sum> {
        Ok(Sum::default())
    }

    fn step(&self, context: &mut Context, sum: &mut Sum) -> rusqlite::Result<()> {
        let value = values::read(context.get_raw(0), &Type::DECIMAL).map_err(failure)?;
        sum.add(&value, self.is_interval).map_err(failure)
    }

    fn finalize(&self, _: &mut Context, mut sum: Option<Sum>) -> rusqlite::Result<Stored> {
        self.value(sum.as_mut())
    }
}

impl WindowAggregate<Sum, Stored> for SqliteSum {
    fn value(&self, sum: Option<&mut Sum>) -> rusqlite::Result<Stored> {
        Ok(sum.map_or(Stored::Null, |sum| stored(sum.total())))
    }

    fn inverse(&self, context: &mut Context, sum: &mut Sum) -> rusqlite::Result<()> {
        let value = values::read(context.get_raw(0), &Type::DECIMAL).map_err(failure)?;
        sum.remove(&value, self.is_interval).map_err(failure)
    }
}
