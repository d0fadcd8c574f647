//! SQL Server 2019 and later, by <https://learn.microsoft.com/sql/t-sql/language-reference>.
//!
//! Expressions have the database's own collation, and take a binary one where text is compared. Even that ignores
//! trailing blanks, so a character is added first. Booleans are 1 and 0.

mod decimals;
mod functions;
mod tables;
mod text;
mod types;

use itertools::Itertools;

pub use text::string;
pub use types::{DEFAULT_COLLATION, column};

use super::grammar::{Grammar, Recursion};
use super::{AggregateCall, Argument, Comparisons, Dialect, Feature, RowHashing, standard_operator, strict};
use crate::function::Function;
use crate::plan::catalog::Routine;
use crate::plan::{Aggregate, Comparison, Direction, Expr, Window};
use crate::sql::fragment::{Binding, list};
use crate::sql::{Rendered, Sql};
use crate::value::{Owned, Type, Value, decimal};

pub const NAME: &str = "SQL Server";
const DEEPEST_CASE: usize = 10;

const GRAMMAR: Grammar = Grammar {
    truth: ["0", "1"],
    tests_are_values: false,
    has_row_values: false,
    orders_subqueries: false,
    any_order: Some("(SELECT NULL)"),
    starts_with_ctes: true,
    replace_view: Some("CREATE OR ALTER VIEW"),
    scratch: ["TABLE", ""],
    scratch_prefix: Some("#"),
    add_column: ["ADD ", ""],
    takes_formulas: true,
    // By default, a recursive query fails after 100 rounds.
    recursion: Recursion::Plain { ending: " OPTION (MAXRECURSION 0)" },
    ..Grammar::USUAL
};

pub struct Mssql;

fn equal(left: &Sql, right: &Sql) -> Sql {
    left.infix("=", right, Binding::Comparison)
}

impl Dialect for Mssql {
    fn name(&self) -> &'static str {
        NAME
    }

    fn has(&self, feature: Feature) -> bool {
        feature == Feature::TransactionalDdl || feature != Feature::SeveralOrders && strict::has(feature)
    }

    fn grammar(&self) -> &'static Grammar {
        &GRAMMAR
    }

    fn check_limits(&self, query: &str) -> Rendered<()> {
        static WORDS: std::sync::LazyLock<regex::Regex> = std::sync::LazyLock::new(|| {
            regex::Regex::new(r"'[^']*'|\[(?:[^\]]|\]\])*\]|\bCASE\b|\bEND\b").expect("a valid pattern")
        });
        let mut depths = WORDS.find_iter(query).scan(0usize, |depth, word| {
            *depth = (*depth + usize::from(word.as_str() == "CASE")).saturating_sub((word.as_str() == "END").into());
            Some(*depth)
        });
        match depths.any(|depth| depth > DEEPEST_CASE) {
            true => {
                Err(self.lacks("CASE nested more than 10 deep").hint("compute the inner part in a step of its own"))
            }
            false => Ok(()),
        }
    }

    fn quote(&self, name: &str) -> String {
        format!("[{}]", name.replace(']', "]]"))
    }

    fn literal(&self, value: &Value, ty: &Type) -> Rendered {
        let plain = self.literal_in_context(value, ty)?;
        Ok(match value {
            Value::Null if ty.is_text() => plain.cast("nvarchar(1)"),
            Value::Null if ty.is_decimal() => plain.cast("decimal(1,0)"),
            Value::Null => plain.cast(types::name(ty, 0)),
            Value::Int(number) if matches!(ty, Type::SmallInt | Type::BigInt) && number.unsigned_abs() >> 31 == 0 => {
                plain.cast(ty)
            }
            _ => plain,
        })
    }

    fn literal_in_context(&self, value: &Value, ty: &Type) -> Rendered {
        let text = strict::constant_text(self, value, ty)?;
        Ok(match (value, ty) {
            (Value::Null, _) => Sql::null(),
            (Value::Bool(value), _) => GRAMMAR.boolean(*value),
            (Value::Float(number), _) => Sql::quoted(&format!("{number:e}")).cast(types::name(ty, 0)),
            (Value::Bytes(bytes), _) => Sql::atom(format!("0x{}", hex::encode(bytes))),
            (_, Type::Date | Type::Time | Type::Timestamp | Type::TimestampTz) => {
                Sql::quoted(&text).cast(types::name(ty, 0))
            }
            // A larger constant would be a decimal, and a decimal without a point an integer.
            (Value::Int(number), _) if number.unsigned_abs() >> 31 > 0 => Sql::number(text).cast(types::name(ty, 0)),
            (_, Type::Decimal { .. }) if !text.contains('.') => {
                Sql::number(&text).cast(format!("decimal({},0)", decimal::split(&text).1.len()))
            }
            _ if ty.is_number() => Sql::number(text),
            _ => string(&text),
        })
    }

    fn cast(&self, value: Argument, to: &Type) -> Rendered {
        functions::cast(&value, to).ok_or_else(|| self.lacks(&format!("a cast from {} to {to}", value.expr.ty)))
    }

    fn call(&self, function: &Function, args: &[Argument]) -> Rendered {
        functions::call(function, args).ok_or_else(|| strict::no_function(self, function, args))
    }

    fn whole_expression(&self, expr: &Expr, part: &mut dyn FnMut(&Expr) -> Rendered) -> Option<Rendered> {
        Some(decimals::with_one_scale(expr)?.and_then(|levelled| part(&levelled)))
    }

    fn routine(&self, routine: &Routine, args: Vec<Sql>) -> Rendered {
        let call = Sql::call(&self.qualified(&routine.name), args);
        Ok(match &routine.returns {
            ty if ty.is_text() || *ty == Type::Bytes || matches!(ty, Type::Other(_)) => call,
            Type::Uuid => Sql::call("LOWER", [call.cast("nvarchar(36)")]),
            ty => call.cast(types::name(ty, 0)),
        })
    }

    /// Unless its left side is long, `+` cuts its result at 4,000 units.
    fn concat(&self, parts: &[Sql]) -> Sql {
        let part = |(position, part): (usize, &Sql)| match position {
            0 => part.cast("nvarchar(max)").text,
            _ => part.above(Binding::Sum),
        };
        Sql::new(parts.iter().enumerate().map(part).join(" + "), Binding::Sum)
    }

    /// The two parts must have the very same type.
    fn recursive_column(&self, value: Sql, ty: &Type) -> Rendered {
        Ok(match ty {
            _ if ty.is_text() => value.cast("nvarchar(max)").collate(DEFAULT_COLLATION),
            Type::Decimal { scale, .. } => {
                value.cast(types::name(&Type::Decimal { precision: None, scale: *scale }, 0))
            }
            _ => value.cast(types::name(ty, 0)),
        })
    }

    fn branch_column(&self, value: Sql, from: &Type, to: &Type) -> Rendered {
        decimals::branch(value, from, to)
    }

    fn check_window(&self, window: &Window, args: &[Expr]) -> Rendered<()> {
        use crate::plan::WindowFunction::{Aggregate, Named};
        let is_range =
            window.frame.is_none() && matches!(window.function, Aggregate(_) | Named("first_value" | "last_value"));
        // Such a frame's order must be of at most 900 bytes.
        if is_range
            && window.split(args).2.iter().any(|key| !matches!(key.ty, Type::Text(Some(..=100))) && key.ty.is_text())
        {
            return Err(self.lacks("a RANGE frame in the order of long text").hint("give the window a ROWS frame"));
        }
        strict::check_window(self, window, args)
    }

    fn aggregate(&self, function: Aggregate, args: &[Argument], _ty: &Type, call: AggregateCall) -> Rendered {
        let spellings =
            strict::AggregateSpellings { count: "COUNT_BIG", widened: "CAST({0} AS bigint)", joined: text::string_agg };
        strict::aggregate(self, spellings, function, args, call)
    }
}

impl Comparisons for Mssql {
    fn equatable(&self, value: Sql, ty: &Type) -> Rendered {
        match ty {
            _ if ty.is_text() || *ty == Type::Uuid => Ok(text::exact(&value, ty)),
            // Trailing zeros are ignored as blanks are.
            Type::Bytes => Ok(value.cast("varbinary(max)").infix("+", &Sql::atom("0x01"), Binding::Sum)),
            _ => strict::comparable(self, value, ty),
        }
    }

    fn after_equating(&self, value: &Sql, ty: &Type) -> Option<Sql> {
        match ty {
            _ if ty.is_text() || *ty == Type::Uuid => Some(text::restored(value)),
            Type::Bytes => Some(Sql::fill("SUBSTRING({0}, 1, DATALENGTH({0}) - 1)", std::slice::from_ref(value))),
            _ => None,
        }
    }

    fn orderable(&self, value: Sql, ty: &Type) -> Rendered {
        if *ty == Type::Bytes { Err(self.lacks("the order of bytes")) } else { self.equatable(value, ty) }
    }

    fn after_ordering(&self, value: Sql, ty: &Type) -> Sql {
        self.after_equating(&value, ty).unwrap_or(value)
    }

    fn indexable(&self, comparison: Comparison, args: &[Argument]) -> Vec<Vec<Sql>> {
        text::loose_sides(args).filter(|_| comparison == Comparison::Equal).into_iter().collect()
    }

    fn compare(&self, comparison: Comparison, args: &[Argument]) -> Rendered {
        let form = |arg: &Argument| match comparison.is_ordering() {
            true => self.orderable(arg.sql.clone(), &arg.expr.ty),
            false => self.equatable(arg.sql.clone(), &arg.expr.ty),
        };
        let left = form(&args[0])?;
        let right = form(&args[1])?;
        let exact = match comparison {
            Comparison::Same => strict::same(&args[0].sql, &args[1].sql, &equal(&left, &right)),
            _ => left.infix(standard_operator(comparison), &right, Binding::Comparison),
        };
        let loose = self.indexable(comparison, args).into_iter().map(|sides| equal(&sides[0], &sides[1]));
        Ok(Sql::all(&loose.chain([exact]).collect_vec()))
    }

    /// A long list after IN exhausts the optimizer, and a list of rows is not allowed.
    fn in_keys(&self, key: &[Argument], rows: &[Vec<Owned>]) -> Rendered {
        let row = |row: &Vec<Owned>| super::key_constants(self, key, row).map(|values| Sql::call("", values));
        let rows = rows.iter().map(row).collect::<Rendered<Vec<_>>>()?;
        let mut tests = Vec::new();
        for (position, arg) in key.iter().enumerate() {
            let wanted = Sql::atom(format!("wanted_keys.key_{position}"));
            let ty = &arg.expr.ty;
            tests.extend(text::loose_key(arg, &wanted).map(|[value, wanted]| equal(&value, &wanted)));
            tests.push(equal(&self.equatable(arg.sql.clone(), ty)?, &self.equatable(wanted, ty)?));
        }
        let rows = rows.iter().join(", ");
        let names = (0..key.len()).map(|position| format!("key_{position}")).join(", ");
        Ok(Sql::atom(format!(
            "EXISTS (SELECT 1 FROM (VALUES {rows}) AS wanted_keys ({names}) WHERE {})",
            Sql::all(&tests)
        )))
    }

    /// NULLs are SQL Server's lowest values.
    fn sort_key(&self, value: &Sql, direction: Direction) -> String {
        let order = if direction.descending { " DESC" } else { "" };
        match direction.descending == direction.nulls_first {
            true => format!("{}{order}, {value}{order}", GRAMMAR.value_of(&value.test("IS NULL"), false)),
            false => format!("{value}{order}"),
        }
    }

    fn limit(&self, limit: Option<u64>, offset: u64, is_ordered: bool) -> Rendered<String> {
        let order = if is_ordered { "" } else { "ORDER BY (SELECT NULL) " };
        match limit {
            None => Ok(format!("{order}OFFSET {offset} ROWS")),
            Some(0) => Err(self.lacks("LIMIT 0")),
            Some(rows) => Ok(format!("{order}OFFSET {offset} ROWS FETCH NEXT {rows} ROWS ONLY")),
        }
    }
}

impl RowHashing for Mssql {
    fn digest(&self, values: &[Argument]) -> Rendered {
        let piece = |arg: &Argument| {
            let template = match &arg.expr.ty {
                Type::Other(name) if &**name == "sql_variant" => return Err(self.lacks("checksums of sql_variant")),
                Type::Real | Type::Double => "CONVERT(nvarchar(30), CAST({0} AS float), 3)",
                Type::Date | Type::Time | Type::Timestamp | Type::TimestampTz => "CONVERT(nvarchar(30), {0}, 121)",
                Type::Bytes => "CONVERT(nvarchar(max), {0}, 1)",
                ty if ty.is_number() || *ty == Type::Bool => "CAST({0} AS nvarchar(41))",
                _ => "CAST(DATALENGTH({0}) AS nvarchar(20)) + N':' + CAST({0} AS nvarchar(max))",
            };
            Ok(format!("COALESCE({}, N'N') + N','", Sql::fill(template, std::slice::from_ref(&arg.sql))))
        };
        let pieces = [Ok("CAST(N'' AS nvarchar(max))".into())].into_iter().chain(values.iter().map(piece));
        let text = list(&pieces.collect::<Rendered<Vec<_>>>()?, " +");
        Ok(Sql::atom(format!("CAST(SUBSTRING(HASHBYTES('SHA2_256',{text}), 1, 8) AS bigint)")))
    }
}
