//! Types and values with PostgreSQL's meaning, and the Arrow batches that carry them.
//!
//! Every type travels as one of five physical forms, so that each store converts only those:
//!
//! | form | types |
//! | --- | --- |
//! | `Bool` | boolean |
//! | `Int` | integers; dates as days and timestamps as microseconds since 1970; times as microseconds |
//! | `Float` | real and double precision |
//! | `Text` | text; decimals, intervals, uuids and carried types in PostgreSQL's spelling |
//! | `Bytes` | bytea |

pub mod batch;
pub mod cast;
pub mod decimal;
pub mod fit;
pub mod float;
pub mod interval;
pub mod order;
pub mod text;
pub mod time;
mod types;
pub mod usual;

use std::borrow::Cow;

pub use types::{Column, Form, Native, Type};

use crate::error::{Error, Result};

#[derive(Clone, Debug, PartialEq)]
pub enum Value<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(Cow<'a, str>),
    Bytes(Cow<'a, [u8]>),
}

pub type Owned = Value<'static>;

impl Value<'_> {
    pub fn is_null(&self) -> bool {
        matches!(self, Value::Null)
    }

    pub fn into_owned(self) -> Owned {
        match self {
            Value::Null => Value::Null,
            Value::Bool(value) => Value::Bool(value),
            Value::Int(value) => Value::Int(value),
            Value::Float(value) => Value::Float(value),
            Value::Text(value) => Value::Text(value.into_owned().into()),
            Value::Bytes(value) => Value::Bytes(value.into_owned().into()),
        }
    }

    fn unexpected(&self, wanted: &str) -> Error {
        Error::internal(format!("expected {wanted}, found {self:?}"))
    }

    pub fn bool(&self) -> Result<bool> {
        if let Value::Bool(value) = self { Ok(*value) } else { Err(self.unexpected("a boolean")) }
    }

    pub fn int(&self) -> Result<i64> {
        if let Value::Int(value) = self { Ok(*value) } else { Err(self.unexpected("an integer")) }
    }

    pub fn float(&self) -> Result<f64> {
        if let Value::Float(value) = self { Ok(*value) } else { Err(self.unexpected("a float")) }
    }

    pub fn text(&self) -> Result<&str> {
        if let Value::Text(value) = self { Ok(value) } else { Err(self.unexpected("text")) }
    }

    pub fn bytes(&self) -> Result<&[u8]> {
        if let Value::Bytes(value) = self { Ok(value) } else { Err(self.unexpected("bytes")) }
    }
}

impl From<bool> for Value<'_> {
    fn from(value: bool) -> Self {
        Value::Bool(value)
    }
}

impl From<i64> for Value<'_> {
    fn from(value: i64) -> Self {
        Value::Int(value)
    }
}

impl From<f64> for Value<'_> {
    fn from(value: f64) -> Self {
        Value::Float(value)
    }
}

impl From<String> for Value<'_> {
    fn from(value: String) -> Self {
        Value::Text(value.into())
    }
}

impl<'a> From<&'a str> for Value<'a> {
    fn from(value: &'a str) -> Self {
        Value::Text(value.into())
    }
}

impl<'a, T: Into<Value<'a>>> From<Option<T>> for Value<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Value::Null, Into::into)
    }
}
