//! Values to and from the driver.

use hdbconnect_async::{FieldMetadata, HdbValue, TypeId};

use crate::error::Result;
use crate::sql::dialect::hana::NAME;
use crate::store::vendor::values;
use crate::value::{Column, Owned, Type, Value, decimal, text, time};

/// Fetches the rest of a large object.
pub async fn whole(value: HdbValue<'static>) -> Result<HdbValue<'static>> {
    Ok(match value {
        HdbValue::ASYNC_BLOB(large) => HdbValue::BINARY(large.into_bytes().await?),
        HdbValue::ASYNC_CLOB(large) => HdbValue::STRING(large.into_string().await?),
        HdbValue::ASYNC_NCLOB(large) => HdbValue::STRING(large.into_string().await?),
        other => other,
    })
}

/// Reads a timestamp from its text, since the driver exposes its fields in no other way.
fn moment(written: String, ty: &Type) -> Result<Owned> {
    values::moment(written.parse().map_err(|_| values::unexpected(&written, ty))?, ty)
}

pub fn decode(value: HdbValue, ty: &Type) -> Result<Owned> {
    match value {
        HdbValue::NULL => Ok(Value::Null),
        HdbValue::BOOLEAN(set) => values::integer(set.into(), ty),
        HdbValue::TINYINT(number) => values::integer(number.into(), ty),
        HdbValue::SMALLINT(number) => values::integer(number.into(), ty),
        HdbValue::INT(number) => values::integer(number.into(), ty),
        HdbValue::BIGINT(number) => values::integer(number, ty),
        HdbValue::DECIMAL(number) => values::number(&decimal::format(&number), ty),
        HdbValue::REAL(number) => values::float(number.into(), ty),
        HdbValue::DOUBLE(number) => values::float(number, ty),
        HdbValue::STRING(text) => values::string(text, ty),
        HdbValue::BINARY(bytes) => values::bytes(bytes, ty),
        HdbValue::LONGDATE(at) => moment(at.to_string(), ty),
        HdbValue::SECONDDATE(at) => moment(at.to_string(), ty),
        HdbValue::DAYDATE(day) => moment(format!("{day}T00:00:00"), ty),
        HdbValue::SECONDTIME(at) => values::string(at.to_string(), ty),
        HdbValue::DBSTRING(_) => Err(values::unexpected("text that is not valid Unicode", ty)),
        _ => Err(values::unexpected("a value of a type that downflow lacks", ty)),
    }
}

/// Sends decimals and dates as text for the server to convert, since the driver silently cuts a long decimal.
pub fn encode(value: &Value, column: &Column) -> Result<HdbValue<'static>> {
    let declaration = column.native_in(NAME).map_or("", |native| &native.declaration);
    let misfit = || values::misfit(value, column);
    Ok(match (value, &column.ty) {
        (Value::Null, _) => HdbValue::NULL,
        (Value::Bool(set), _) => HdbValue::BOOLEAN(*set),
        (Value::Int(_), Type::Date) => HdbValue::STRING(values::calendar(value, column)?.date().to_string()),
        (Value::Int(_), Type::Timestamp | Type::TimestampTz) => {
            HdbValue::STRING(values::calendar(value, column)?.to_string())
        }
        (Value::Int(micros), Type::Time) => HdbValue::STRING(time::format_time(micros.unsigned_abs())),
        (Value::Int(number), _) if declaration == "TINYINT" => {
            HdbValue::TINYINT((*number).try_into().map_err(|_| misfit())?)
        }
        (Value::Int(number), Type::SmallInt) => HdbValue::SMALLINT((*number).try_into().map_err(|_| misfit())?),
        (Value::Int(number), Type::Int) => HdbValue::INT((*number).try_into().map_err(|_| misfit())?),
        (Value::Int(number), _) => HdbValue::BIGINT(*number),
        (Value::Float(number), _) if !number.is_finite() => return Err(misfit()),
        (Value::Float(number), Type::Real) => HdbValue::REAL(*number as f32),
        (Value::Float(number), _) => HdbValue::DOUBLE(*number),
        (Value::Bytes(bytes), _) => HdbValue::BINARY(bytes.to_vec()),
        (Value::Text(digits), Type::Decimal { .. }) => {
            let room = match declaration {
                "SMALLDECIMAL" => 16,
                "DECIMAL" => 34,
                _ => 38,
            };
            let fits = decimal::is_finite(digits) && values::significant_digits(digits) <= room;
            HdbValue::STRING(fits.then(|| digits.to_string()).ok_or_else(misfit)?)
        }
        (Value::Text(_), ty) => HdbValue::STRING(text::format(value, ty)?.into()),
    })
}

/// Returns the SQL type of a result's column, as HANA would declare it.
pub fn declaration(field: &FieldMetadata) -> String {
    use TypeId::*;
    let precision = field.precision();
    let scale = field.scale();
    match field.type_id() {
        DECIMAL | FIXED8 | FIXED12 | FIXED16 if (0..=precision).contains(&scale) => {
            format!("DECIMAL({precision},{scale})")
        }
        DECIMAL | FIXED8 | FIXED12 | FIXED16 => "DECIMAL".into(),
        CHAR | NCHAR => format!("NCHAR({precision})"),
        VARCHAR | NVARCHAR | STRING | NSTRING | SHORTTEXT | ALPHANUM => "NVARCHAR(5000)".into(),
        BINARY | VARBINARY | BSTRING => "VARBINARY(5000)".into(),
        INT => "INTEGER".into(),
        LONGDATE => "TIMESTAMP".into(),
        DAYDATE => "DATE".into(),
        SECONDTIME => "TIME".into(),
        GEOMETRY | POINT => "ST_GEOMETRY".into(),
        other => format!("{other:?}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sql::dialect::hana::column;

    fn sent(declaration: &str, value: impl Into<Owned>) -> String {
        encode(&value.into(), &column("C", declaration)).map_or("refused".into(), |sent| sent.to_string())
    }

    #[test]
    fn values_come_back_as_they_were_sent() {
        let samples: [(&str, Owned); 8] = [
            ("BOOLEAN", true.into()),
            ("TINYINT", 255.into()),
            ("INTEGER", i64::from(i32::MIN).into()),
            ("BIGINT", i64::MAX.into()),
            ("REAL", f64::from(0.1f32).into()),
            ("NVARCHAR(9)", "é😀 ".into()),
            ("VARBINARY(9)", Value::Bytes(vec![0, 255].into())),
            ("DOUBLE", Value::Null),
        ];
        for (declaration, value) in samples {
            let column = column("C", declaration);
            assert_eq!(decode(encode(&value, &column).unwrap(), &column.ty).unwrap(), value, "{declaration}");
        }
    }

    #[test]
    fn decimals_and_dates_go_as_text() {
        assert_eq!(sent("DECIMAL(38,2)", "-0.05"), "-0.05");
        assert_eq!(sent("DATE", -1), "1969-12-31");
        assert_eq!(sent("TIMESTAMP", -1), "1969-12-31 23:59:59.999999");
        assert_eq!(sent("TIME", time::HOUR), "01:00:00");
    }

    #[test]
    fn what_hana_would_change_is_refused() {
        let refused = [
            sent("TINYINT", -1),
            sent("DOUBLE", f64::NAN),
            sent("DECIMAL", "1".repeat(35)),
            sent("SMALLDECIMAL", "1.0000000000000001"),
            sent("DECIMAL(5,2)", "NaN"),
            sent("DATE", time::INFINITY),
        ];
        assert_eq!(refused, ["refused"; 6]);
    }

    #[test]
    fn what_hana_gives_is_read_exactly() {
        let number = |digits: &str, ty| decode(HdbValue::DECIMAL(digits.parse().unwrap()), &ty).unwrap();
        assert_eq!(number("12e3", Type::DECIMAL), "12000".into());
        assert_eq!(number("1e-10", Type::decimal(12, 11)), "0.00000000010".into());
        assert_eq!(moment("1970-01-01T00:00:00.0000010".into(), &Type::Timestamp).unwrap(), Value::Int(1));
        assert!(moment("1970-01-01T00:00:00.0000011".into(), &Type::Timestamp).is_err());
        assert!(decode(HdbValue::DBSTRING(vec![0xff]), &Type::TEXT).is_err());
    }
}
