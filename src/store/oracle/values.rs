//! Values to and from the driver.

use itertools::Itertools;
use oracledb::{
    DB_TYPE_BINARY_DOUBLE, DB_TYPE_BINARY_FLOAT, DB_TYPE_NUMBER, DbType, OracleNumber, OracleTimestamp, Row, ToDbValue,
};

use crate::error::Result;
use crate::sql::dialect::oracle::EMPTY;
use crate::store::vendor::values;
use crate::value::{Column, Form, Owned, Type, Value, decimal, text};

/// A NUMBER holds this many pairs of digits, counted from the point. Oracle rounds one that has more.
const MOST_PAIRS: usize = 20;

/// How a database stores text.
#[derive(Clone, Copy, Default)]
pub struct TextRules<'a> {
    pub stores_empty_as_blank: bool,
    /// The characters beyond ASCII that it can hold, unless it holds all.
    pub repertoire: Option<&'a str>,
}

fn fits_a_number(digits: &str) -> bool {
    let (_, whole, fraction) = decimal::split(digits);
    let paired = format!("{}{whole}{fraction}{}", "0".repeat(whole.len() % 2), "0".repeat(fraction.len() % 2));
    let is_filled = |pair: &[u8]| pair != b"00";
    let mut pairs = paired.as_bytes().chunks(2).positions(is_filled);
    let first = pairs.next().unwrap_or(0);
    pairs.next_back().unwrap_or(first) - first < MOST_PAIRS && digits.len() < 126
}

pub fn decode(row: &mut Row, position: usize, given: &DbType, ty: &Type) -> Result<Owned> {
    let value = match given {
        _ if given == DB_TYPE_NUMBER => row.take::<Option<String>>(position)?.map(|digits| values::number(&digits, ty)),
        _ if given == DB_TYPE_BINARY_DOUBLE => row.take::<Option<f64>>(position)?.map(|value| values::float(value, ty)),
        _ if given == DB_TYPE_BINARY_FLOAT => {
            row.take::<Option<f32>>(position)?.map(|value| values::float(value.into(), ty))
        }
        _ if given.is_date_type() => row.take::<Option<OracleTimestamp>>(position)?.map(|at| moment(at, ty)),
        _ if *ty == Type::Bytes => row.take::<Option<Vec<u8>>>(position)?.map(|value| values::bytes(value, ty)),
        _ => row.take::<Option<String>>(position)?.map(|value| string(value, ty)),
    };
    value.unwrap_or(Ok(Value::Null))
}

/// Refuses a year before 1, since Oracle has no year 0 and so numbers those years differently.
fn moment(at: OracleTimestamp, ty: &Type) -> Result<Owned> {
    if at.year() < 1 { Err(values::unexpected(&at.to_string(), ty)) } else { values::moment(at.try_into()?, ty) }
}

fn string(value: String, ty: &Type) -> Result<Owned> {
    values::string(if value == EMPTY { String::new() } else { value }, ty)
}

/// A value to bind. A NULL has a type too, since the driver wants one type for all of a column's values.
#[derive(Debug)]
pub enum BoundValue {
    Number(Option<OracleNumber>),
    Float(Option<f64>),
    Text(Option<String>),
    Bytes(Option<Vec<u8>>),
    Moment(Option<chrono::NaiveDateTime>),
}

impl BoundValue {
    pub fn boxed(self) -> Box<dyn ToDbValue> {
        match self {
            BoundValue::Number(value) => Box::new(value),
            BoundValue::Float(value) => Box::new(value),
            BoundValue::Text(value) => Box::new(value),
            BoundValue::Bytes(value) => Box::new(value),
            BoundValue::Moment(value) => Box::new(value.map(OracleTimestamp::from)),
        }
    }
}

pub fn encode(value: &Value, column: &Column, rules: TextRules) -> Result<BoundValue> {
    let ty = &column.ty;
    let present = Some(value).filter(|value| !value.is_null());
    let number = |value: &Value| {
        let digits =
            if let Value::Bool(set) = value { u8::from(*set).to_string().into() } else { text::format(value, ty)? };
        digits.parse().ok().filter(|_| fits_a_number(&digits)).ok_or_else(|| values::misfit(value, column))
    };
    // Oracle takes empty text for NULL, but a CHAR can hold it as blanks. It would replace a character that it lacks.
    let string = |value: &Value| {
        let text = text::format(value, ty)?;
        let lacks = |known: &str| text.chars().any(|character| !character.is_ascii() && !known.contains(character));
        match text.is_empty() {
            _ if rules.repertoire.is_some_and(lacks) => Err(values::misfit(value, column)),
            true if rules.stores_empty_as_blank || matches!(ty, Type::Char(_)) => Ok(" ".to_owned()),
            _ => Ok(text.into_owned()),
        }
    };
    Ok(match ty.form() {
        _ if *ty == Type::Date || ty.is_timestamp() => {
            BoundValue::Moment(present.map(|value| values::calendar(value, column)).transpose()?)
        }
        _ if ty.is_integer() || ty.is_decimal() || *ty == Type::Bool => {
            BoundValue::Number(present.map(number).transpose()?)
        }
        Form::Float => BoundValue::Float(present.map(Value::float).transpose()?),
        Form::Bytes => {
            BoundValue::Bytes(present.map(Value::bytes).transpose()?.filter(|bytes| !bytes.is_empty()).map(Vec::from))
        }
        _ => BoundValue::Text(present.map(string).transpose()?.filter(|text| !text.is_empty())),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sql::dialect::oracle::column;

    fn bound(declaration: &str, value: impl Into<Owned>) -> String {
        encode(&value.into(), &column("C", declaration), TextRules::default())
            .map_or("refused".into(), |bound| format!("{bound:?}"))
    }

    #[test]
    fn declarations_give_types_that_hold_every_value() {
        let types = [
            ("NUMBER(4)", "smallint"),
            ("NUMBER(10)", "bigint"),
            ("NUMBER(19)", "numeric(19,0)"),
            ("NUMBER(2,5)", "numeric(5,5)"),
            ("NUMBER(5,-2)", "numeric"),
            ("FLOAT", "numeric"),
            ("VARCHAR2(30 BYTE)", "varchar(30)"),
            ("DATE", "timestamp"),
            ("TIMESTAMP(6) WITH LOCAL TIME ZONE", "timestamptz"),
            ("LONG RAW", "bytea"),
            ("CLOB", "clob"),
        ];
        types.iter().for_each(|(declaration, ty)| assert_eq!(column("C", declaration).ty.to_string(), *ty));
    }

    #[test]
    fn numbers_survive_the_drivers_own_form() {
        for digits in [
            "0",
            "-0.05",
            "10.05",
            "1000",
            "-9223372036854775808",
            "0.00000000000000000001",
            &"9".repeat(40),
            &format!("0.{}", "3".repeat(40)),
        ] {
            let BoundValue::Number(Some(number)) =
                encode(&digits.into(), &column("C", "NUMBER"), TextRules::default()).unwrap()
            else {
                panic!()
            };
            assert_eq!(values::number(&number.to_string(), &Type::DECIMAL).unwrap(), digits.into());
        }
        assert_eq!(
            [bound("NUMBER", "NaN"), bound("NUMBER", "1".repeat(41)), bound("NUMBER", format!("1.{}", "1".repeat(39)))],
            ["refused"; 3]
        );
    }

    #[test]
    fn values_are_bound_as_their_columns_hold_them() {
        assert_eq!(bound("BOOLEAN", true), "Number(Some(1))");
        assert_eq!(bound("NUMBER(9)", Value::Null), "Number(None)");
        assert_eq!(bound("VARCHAR2(5 CHAR)", ""), "Text(None)");
        assert_eq!(bound("CHAR(5 CHAR)", ""), "Text(Some(\" \"))");
        assert_eq!(bound("TIMESTAMP(6)", -1), "Moment(Some(1969-12-31T23:59:59.999999))");
        assert_eq!(bound("DATE", crate::value::time::INFINITY), "refused");
    }

    #[test]
    fn text_follows_the_databases_rules() {
        let rules = TextRules { stores_empty_as_blank: true, repertoire: Some("äß") };
        let bound = |text: &str| {
            encode(&text.into(), &column("C", "VARCHAR2(5 CHAR)"), rules).map(|bound| format!("{bound:?}"))
        };
        assert_eq!([bound("").unwrap(), bound("Maß").unwrap()], ["Text(Some(\" \"))", "Text(Some(\"Maß\"))"]);
        assert!(bound("5 €").is_err());
    }

    #[test]
    fn what_oracle_gives_is_read_exactly() {
        assert_eq!(string(EMPTY.into(), &Type::TEXT).unwrap(), "".into());
        assert_eq!(string("a  ".into(), &Type::Char(3)).unwrap(), "a".into());
        let at = |year, nanoseconds| {
            moment(OracleTimestamp::new_timestamp(year, 1, 1, 0, 0, 0, nanoseconds), &Type::Timestamp)
        };
        assert_eq!(at(1970, 5000).unwrap(), Value::Int(5));
        assert!(at(1970, 5001).is_err() && at(-1, 0).is_err());
    }
}
