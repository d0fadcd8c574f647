//! The exact sum that SQLite and the local engine lack.

use bigdecimal::BigDecimal;

use crate::error::Result;
use crate::value::interval::Interval;
use crate::value::{Owned, Value, decimal};

/// Sums decimals or intervals, all given as text. Values can be taken out again, for moving windows.
#[derive(Debug, Default)]
pub struct Sum {
    count: i64,
    finite: BigDecimal,
    /// How many times NaN, Infinity and -Infinity came.
    non_finite: [i64; 3],
    interval: Option<Interval>,
}

impl Sum {
    pub fn add(&mut self, value: &Value, is_interval: bool) -> Result<()> {
        self.change(value, is_interval, 1)
    }

    pub fn remove(&mut self, value: &Value, is_interval: bool) -> Result<()> {
        self.change(value, is_interval, -1)
    }

    fn change(&mut self, value: &Value, is_interval: bool, sign: i64) -> Result<()> {
        if value.is_null() {
            return Ok(());
        }
        self.count += sign;
        match value.text()? {
            text if is_interval => {
                let interval = Interval::parse(text)?;
                let signed = if sign < 0 { interval.negated()? } else { interval };
                self.interval = Some(signed.plus(self.interval.unwrap_or_default())?);
            }
            "NaN" => self.non_finite[0] += sign,
            "Infinity" => self.non_finite[1] += sign,
            "-Infinity" => self.non_finite[2] += sign,
            text => {
                let number = decimal::number(text)?;
                self.finite = decimal::add(std::mem::take(&mut self.finite), if sign < 0 { -number } else { number })?;
            }
        }
        Ok(())
    }

    pub fn total(&self) -> Owned {
        match (self.interval, self.non_finite.map(|count| count > 0)) {
            _ if self.count == 0 => Value::Null,
            (Some(interval), _) => interval.to_string().into(),
            (_, [true, ..] | [_, true, true]) => "NaN".into(),
            (_, [_, true, _]) => "Infinity".into(),
            (_, [.., true]) => "-Infinity".into(),
            _ => decimal::format(&self.finite).into(),
        }
    }
}
