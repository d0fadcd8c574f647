//! Functions of dates, and arithmetic on them.

use sqlparser::ast::BinaryOperator as Op;

use super::super::dialect::{ScriptDialect::*, is_among};
use super::Kind::*;
use super::shown::ShownType;
use super::text::constant;
use super::{Rewritten, Translator};

fn timestamp(value: &str) -> String {
    format!("cast({value} as timestamp)")
}

fn part(unit: &str, date: &str) -> String {
    format!("cast(floor(extract({unit} from {})) as integer)", timestamp(date))
}

fn tsql_unit(written: &str) -> Option<&'static str> {
    let units = ["year yy yyyy", "month mm m", "day dd d", "week wk ww", "hour hh", "minute mi n", "second ss s"];
    units.into_iter().find(|names| is_among(&written.to_lowercase(), names))?.split(' ').next()
}

fn oracle_unit(format: &str) -> Option<&'static str> {
    let units = [
        ("year", "YYYY YEAR YY Y"),
        ("quarter", "Q"),
        ("month", "MM MON MONTH"),
        ("week", "IW"),
        ("day", "DD DDD J"),
        ("hour", "HH HH12 HH24"),
        ("minute", "MI"),
    ];
    let format = constant(format)?.to_uppercase();
    units.into_iter().find(|(_, names)| is_among(&format, names)).map(|(unit, _)| unit)
}

/// Counts the starts of a unit that lie between two dates, as T-SQL's DATEDIFF does.
fn boundaries(unit: &str, from: &str, to: &str) -> Option<String> {
    let of_part = |unit: &str| format!("({} - {})", part(unit, to), part(unit, from));
    let start = |date: &str| format!("extract(epoch from date_trunc('{unit}', {}))", timestamp(date));
    let of_seconds = |seconds: u32| format!("cast(({} - {}) / {seconds} as integer)", start(to), start(from));
    Some(match unit {
        "year" => of_part("year"),
        "month" => format!("(12 * {} + {})", of_part("year"), of_part("month")),
        "day" => format!("(cast({to} as date) - cast({from} as date))"),
        "hour" => of_seconds(3600),
        "minute" => of_seconds(60),
        "second" => of_seconds(1),
        _ => return None,
    })
}

impl Translator {
    /// Casts what is taken for a date. A cast alone would also read text, but no interval adds to that.
    fn taken_as_date(&self, value: &str) -> String {
        if self.kind(value) == Date { timestamp(value) } else { timestamp(&format!("{value} + interval '0 day'")) }
    }

    fn shifted(&self, date: &str, count: &str, unit: &str) -> Rewritten {
        let interval = match count.parse::<i64>() {
            Ok(count) => format!("interval '{count} {unit}'"),
            Err(_) => format!("trunc({count}) * interval '1 {unit}'"),
        };
        let moved = format!("({} + {interval})", timestamp(date));
        let stays_day = self.moved_type(date) == Some(ShownType::Day);
        (if stays_day { format!("cast({moved} as date)") } else { moved }, Date)
    }

    /// Returns the fields of a date's format, if all of them mean the same to downflow.
    fn fields(&self, format: &str) -> Option<Vec<&'static str>> {
        let known = if self.is_oracle() {
            "YYYY YY MONTH MON MM DD DAY DY HH24 HH12 HH MI SS AM PM Q"
        } else {
            "YYYY MM DD HH24 MI SS"
        };
        let format = constant(format)?.to_uppercase();
        let mut fields = Vec::new();
        for mut rest in format.split([' ', '-', '/', '.', ':', ',']) {
            (!rest.contains("DDD") && !rest.contains("SSSS")).then_some(())?;
            while !rest.is_empty() {
                let field = known.split(' ').find(|field| rest.starts_with(field))?;
                fields.push(field);
                rest = &rest[field.len()..];
            }
        }
        Some(fields)
    }

    /// Oracle takes a missing year or month from today, so a format must give both.
    fn is_whole_date(&self, format: &str) -> bool {
        self.fields(format).is_some_and(|fields| {
            fields.contains(&"YYYY") && fields.iter().any(|field| is_among(field, "MM MON MONTH"))
        })
    }

    /// Adds days to a date, or gives the days between two.
    pub(super) fn date_arithmetic(&self, left: &str, op: &Op, right: &str) -> Option<Rewritten> {
        let days = |date: &str, count: &str| {
            // Oracle's dates hold whole seconds.
            let interval = if self.is_oracle() && count.parse::<i64>().is_err() {
                format!("round(({count}) * 86400.0) * interval '1 second'")
            } else {
                format!("({count}) * interval '1 day'")
            };
            Some((format!("({} {op} {interval})", self.taken_as_date(date)), Date))
        };
        let has_timestamp = [left, right].iter().any(|side| self.shown(side) == Some(ShownType::Timestamp));
        match (self.kind(left), op, self.kind(right)) {
            (_, _, Interval) => Some((format!("{left} {op} {right}"), Date)),
            (Date | NamedAsDate, _, Number | Fraction) | (Date, Op::Plus, Unknown) => days(left, right),
            (Number | Fraction, Op::Plus, Date) => days(right, left),
            (Date | NamedAsDate | Unknown, Op::Minus, Date | NamedAsDate) if self.is_oracle() && !has_timestamp => {
                let between = format!("{} - {}", self.taken_as_date(left), self.taken_as_date(right));
                Some((format!("(extract(epoch from {between}) / 86400)"), Fraction))
            }
            _ => None,
        }
    }

    /// Writes T-SQL's CONVERT with a style, between dates and text.
    pub(super) fn styled(&self, value: &str, target: &str, style: &str) -> Option<Rewritten> {
        let format = match style {
            "23" => "YYYY-MM-DD",
            "101" => "MM/DD/YYYY",
            "103" => "DD/MM/YYYY",
            "104" => "DD.MM.YYYY",
            "112" => "YYYYMMDD",
            "20" | "120" => "YYYY-MM-DD HH24:MI:SS",
            _ => return None,
        };
        let (name, size) = target.split_at(target.find('(').unwrap_or(target.len()));
        let is_text = self.kind(value) == Text;
        match name {
            "varchar" | "nvarchar" if !is_text && size != "(max)" => {
                Some((format!("cast(to_char({}, '{format}') as varchar{size})", self.taken_as_date(value)), Text))
            }
            "date" if self.kind(value) != Date && style != "120" && style != "20" => {
                Some((format!("to_date({value}, '{format}')"), Date))
            }
            _ => None,
        }
    }

    pub(super) fn date_function(&self, name: &str, args: &[&str]) -> Option<Rewritten> {
        let sql = match (self.dialect, name, args) {
            (Oracle, "current_date", []) => "date_trunc('second', localtimestamp)".into(),
            (Hana, "current_date", []) => "current_date".into(),
            (_, "current_timestamp" | "localtimestamp", [])
            | (Hana, "now" | "current_utctimestamp", [])
            | (Mssql, "getdate" | "getutcdate" | "sysdatetime" | "sysutcdatetime", []) => "localtimestamp".into(),
            (Oracle, "trunc", [date]) if matches!(self.kind(date), Date | NamedAsDate) => {
                format!("date_trunc('day', {})", self.taken_as_date(date))
            }
            (Oracle, "trunc", [date, unit]) => format!("date_trunc('{}', {})", oracle_unit(unit)?, timestamp(date)),
            (Oracle, "add_months", [date, count]) if count.parse::<i32>().is_ok() => {
                format!("add_months({date}, {count})")
            }
            (Oracle, "add_months", [date, count]) => format!("add_months({date}, cast(trunc({count}) as integer))"),
            (Oracle, "last_day", [date]) => {
                let rest_of_month = format!("day_in_month(last_date({date})) - day_in_month({date})");
                format!("({} + ({rest_of_month}) * interval '1 day')", timestamp(date))
            }
            (Hana, "last_day", [date]) | (Mssql, "eomonth", [date]) => format!("last_date(cast({date} as date))"),
            (Oracle, "to_date", [text, format]) | (Hana, "to_timestamp", [text, format])
                if self.is_whole_date(format) && self.kind(text) != Date =>
            {
                // Without the cast, a column that is a date already fails `check`.
                let text =
                    if self.kind(text) == NamedAsDate { text.to_string() } else { format!("cast({text} as text)") };
                timestamp(&format!("to_timestamp({text}, {format})"))
            }
            (Hana, "to_date", [text, format]) if self.is_whole_date(format) => format!("to_date({text}, {format})"),
            (Hana, "to_date", [value]) => format!("cast({value} as date)"),
            (Oracle | Hana, "to_char" | "to_varchar" | "to_nvarchar", [date, format])
                if self.fields(format).is_some() =>
            {
                return Some((format!("to_char({}, {format})", timestamp(date)), Text));
            }
            (Hana, "add_days" | "add_months" | "add_years", [date, count]) => {
                return Some(self.shifted(date, count, &name[4..]));
            }
            (Mssql, "dateadd", [unit, count, date]) if self.kind(date) != Number => {
                return Some(self.shifted(date, count, tsql_unit(unit)?));
            }
            (Mssql, "datefromparts", [_, _, _]) => format!("make_date({})", args.join(", ")),
            (Mssql, "datediff", [unit, from, to]) if self.kind(from) != Number => {
                return Some((boundaries(tsql_unit(unit)?, from, to)?, Number));
            }
            (Hana, "days_between", [from, to]) => {
                return Some((format!("date_diff({}, {}, 'D')", timestamp(from), timestamp(to)), Number));
            }
            (Mssql, "datepart", [unit, date]) => {
                return Some((part(tsql_unit(unit).filter(|unit| *unit != "week")?, date), Number));
            }
            (Mssql | Hana, "year" | "month" | "day", [date]) => return Some((part(name, date), Number)),
            (Hana, "dayofmonth", [date]) => return Some((part("day", date), Number)),
            _ => return None,
        };
        Some((sql, Date))
    }
}
