//! SQLite. It is embedded, so what it lacks is registered as functions.
//!
//! In expressions, decimals are text and dates are ISO text. A column may hold other spellings
//! (<https://sqlite.org/datatype3.html>), so it is read through a function.

mod classes;
mod filters;

use itertools::Itertools;

use super::grammar::Grammar;
use super::{
    AggregateCall, Argument, Comparisons, Dialect, Feature, RowHashing, Statements, StoredColumns, Suspension,
    declared, kernels, written,
};
use crate::error::{Error, Result};
use crate::function::Function;
use crate::plan::catalog::{Routine, Table, TableName};
use crate::plan::{Aggregate, Comparison, Plan};
use crate::sql::fragment::Binding;
use crate::sql::{Declined, Rendered, Sql};
use crate::value::{Column, Form, Owned, Type, Value, text, time};

pub use kernels::{SUM_DECIMAL, SUM_INTERVAL};

pub const NAME: &str = "SQLite";
pub const DIGEST: &str = "df_digest";
/// These functions take a decimal and its column's name. The second refuses a decimal that no SQLite number equals.
pub const AS_NUMBER: [&str; 2] = ["df_number_or_text", "df_number"];
/// The digits that a double is sure to hold.
const EXACT_DIGITS: u16 = 15;

/// The types that are read through `reader`.
pub const SPELLED: [Type; 7] =
    [Type::DECIMAL, Type::Bool, Type::Date, Type::Time, Type::Timestamp, Type::TimestampTz, Type::Uuid];

/// Names the function that reads this type. It takes a stored value, its column's name and a decimal's scale.
pub fn reader(ty: &Type) -> String {
    format!("df_read_{}", ty.word())
}

/// Whether the column would turn text that looks like a number into one.
pub fn converts_text(column: &Column) -> bool {
    let declaration = column.native_in(NAME).map(|native| native.declaration.to_uppercase()).unwrap_or_default();
    declaration.contains("INT")
        || !declaration.is_empty() && !["CHAR", "CLOB", "TEXT", "BLOB"].iter().any(|word| declaration.contains(word))
}

/// Returns the value in the form that SQLite's expressions have.
pub fn spelled<'a>(value: Value<'a>, ty: &Type) -> Result<Value<'a>> {
    Ok(match (&value, ty) {
        (Value::Bool(value), _) => Value::Int((*value).into()),
        // SQLite would store a NaN as NULL.
        (Value::Float(value), _) if value.is_nan() => "NaN".into(),
        (Value::Int(moment), Type::Date | Type::Time | Type::Timestamp | Type::TimestampTz) => {
            let text = if *ty == Type::TimestampTz {
                time::format_timestamp(*moment, "+00:00")?
            } else {
                text::format(&value, ty)?.into_owned()
            };
            if time::is_finite(*moment) && !time::is_in_usual_years(*moment, ty) {
                return Err(Error::run(format!("{text} is outside the years 1 to 9999, which SQLite's dates have")));
            }
            text.into()
        }
        _ => value,
    })
}

const GRAMMAR: Grammar = Grammar { creates_schemas: false, replace_view: None, ..Grammar::USUAL };

pub struct Sqlite;

impl Dialect for Sqlite {
    fn name(&self) -> &'static str {
        NAME
    }

    fn grammar(&self) -> &'static Grammar {
        &GRAMMAR
    }

    fn has(&self, feature: Feature) -> bool {
        use Feature::*;
        matches!(
            feature,
            EveryWindow
                | SeveralOrders
                | NullSafeJoins
                | FullJoin
                | Values
                | Subqueries
                | CorrelatedFrom
                | ClausesAfterGrouping
                | ShortCircuit
                | GivenNames
                | ReadsBareColumns
                | InsertsFromSnapshot
                | TransactionalDdl
        )
    }

    fn rewritten(&self, plan: Plan) -> Rendered<Plan> {
        Ok(filters::moved_to_tables(plan))
    }

    fn literal(&self, value: &Value, ty: &Type) -> Rendered {
        Ok(match spelled(value.clone(), ty)? {
            Value::Null | Value::Bool(_) => Sql::null(),
            Value::Int(value) => Sql::number(value),
            Value::Float(value) if value.is_infinite() => Sql::number(if value < 0.0 { "-9e999" } else { "9e999" }),
            // SQLite's own reading of long or extreme numbers can be off in the last bit.
            Value::Float(value) if format!("{value:?}").len() > 12 || format!("{value:?}").contains('e') => {
                Sql::call("df_text_to_double", [Sql::quoted(&format!("{value:?}"))])
            }
            Value::Float(value) => Sql::number(format!("{value:?}")),
            Value::Text(text) if text.contains('\0') => {
                Sql::atom(format!("X'{}'", hex::encode(text.as_bytes()))).cast("TEXT")
            }
            Value::Text(text) => Sql::quoted(&text),
            Value::Bytes(bytes) => Sql::atom(format!("X'{}'", hex::encode(bytes))),
        })
    }

    fn cast(&self, value: Argument, to: &Type) -> Rendered {
        match &value.expr.ty {
            // These are spelled differently, although their values are the same.
            from if from.is_timestamp() && to.is_timestamp() => {
                Ok(Sql::call(&format!("df_{}_to_{}", from.word(), to.word()), [value.sql]))
            }
            _ => kernels::cast(value, to),
        }
    }

    fn call(&self, function: &Function, args: &[Argument]) -> Rendered {
        Ok(kernels::call(function, args))
    }

    fn routine(&self, routine: &Routine, args: Vec<Sql>) -> Rendered {
        Ok(Sql::call(&self.quote(&routine.name.name), args).cast("TEXT"))
    }

    fn aggregate(&self, function: Aggregate, args: &[Argument], ty: &Type, call: AggregateCall) -> Rendered {
        // Text and bytes rank above numbers, so the highest value shows them too, and an index can give that.
        if function == Aggregate::Max
            && ty.is_number()
            && let Some((bare, column)) = classes::bare(&args[0].sql)
        {
            return Ok(self.stored(call.write("max", &[bare], ""), column));
        }
        let written = kernels::aggregate(self, function, args, ty, call)?;
        match function {
            Aggregate::Sum if ty.is_float() => {
                Ok(Sql::fill("iif({0} = 'NaN', 'NaN', {1})", &[call.write("max", &[args[0].sql.clone()], ""), written]))
            }
            Aggregate::StringAgg if call.is_distinct => {
                match args[1].expr.constant_text() {
                    // With DISTINCT, SQLite's only separator is the comma, so commas in the values are escaped.
                    Some(_) => {
                        let escaped =
                            Sql::fill("replace(replace({0}, '\\', '\\b'), ',', '\\c')", &[args[0].sql.clone()]);
                        let separator = Sql::fill("replace({0}, '\\', '\\b')", &[args[1].sql.clone()]);
                        Ok(Sql::fill(
                            "replace(replace(replace({0}, ',', {1}), '\\c', ','), '\\b', '\\')",
                            &[call.write("group_concat", &[escaped], ""), separator],
                        ))
                    }
                    None => Err(self.lacks("string_agg with DISTINCT and a separator that is not a constant")),
                }
            }
            _ => Ok(written),
        }
    }
}

impl Comparisons for Sqlite {
    fn equatable(&self, value: Sql, ty: &Type) -> Rendered {
        kernels::equatable(value, ty)
    }

    fn orderable(&self, value: Sql, ty: &Type) -> Rendered {
        kernels::orderable(value, ty)
    }

    fn compares_as_stored(&self, ty: &Type) -> bool {
        !SPELLED.contains(&ty.unbounded()) && !matches!(ty, Type::Char(_) | Type::Interval)
    }

    fn operator(&self, comparison: Comparison) -> &'static str {
        if comparison == Comparison::Same { "IS" } else { super::standard_operator(comparison) }
    }

    fn compare(&self, comparison: Comparison, args: &[Argument]) -> Rendered {
        if comparison == Comparison::Equal
            && let Some(search) = classes::among_constants(args)
        {
            return Ok(search);
        }
        let form = |arg: &Argument| self.operand(comparison, arg.sql.clone(), &arg.expr.ty);
        let sides: Vec<Sql> = args.iter().map(form).try_collect()?;
        Ok(classes::checked(&sides, |sides| sides[0].infix(self.operator(comparison), &sides[1], Binding::Comparison)))
    }

    fn in_list(&self, args: &[Argument]) -> Rendered {
        if let Some(search) = classes::among_constants(args) {
            return Ok(search);
        }
        let values: Vec<Sql> =
            args.iter().map(|arg| self.equatable(arg.sql.clone(), &arg.expr.ty.unbounded())).try_collect()?;
        Ok(classes::checked(&values[..1], |sought| sought[0].test(Sql::call("IN ", &values[1..]))))
    }

    fn in_subquery(&self, row: &[Sql], test: &str) -> Sql {
        classes::checked(row, |row| Sql::row(row).test(test))
    }

    fn in_keys(&self, key: &[Argument], rows: &[Vec<Owned>]) -> Rendered {
        let values: Vec<Sql> =
            key.iter().map(|arg| self.equatable(arg.sql.clone(), &arg.expr.ty.unbounded())).try_collect()?;
        let row = |row: &Vec<Owned>| super::key_constants(self, key, row).map(|values| Sql::call("", values));
        let rows: Vec<Sql> = rows.iter().map(row).collect::<Rendered<_>>()?;
        Ok(classes::among_keys(&values, &rows))
    }
}

impl RowHashing for Sqlite {
    fn digest(&self, values: &[Argument]) -> Rendered {
        let bare = |(arg, sql): (&Argument, Sql)| arg.sql.bare.as_ref().map_or(sql, |bare| Sql::atom(&bare.0));
        let parts = values.iter().zip(written(values)).map(bare).collect_vec();
        // A function takes only so many arguments.
        Ok(if parts.len() <= 100 {
            Sql::call(DIGEST, parts)
        } else {
            Sql::call(DIGEST, parts.chunks(100).map(|part| Sql::call(DIGEST, part)))
        })
    }
}

impl StoredColumns for Sqlite {
    fn declare(&self, column: &Column, _key_columns: usize) -> Column {
        if let Some(native) = column.native_in(NAME).filter(|native| !native.declaration.is_empty()) {
            return declared(column, NAME, column.ty.clone(), &native.declaration);
        }
        let (ty, declaration) = match &column.ty {
            Type::SmallInt | Type::Int => (Type::BigInt, "INTEGER".into()),
            Type::Decimal { precision: Some(precision), .. } if *precision <= EXACT_DIGITS => {
                (column.ty.clone(), column.ty.to_string().to_uppercase())
            }
            // "BLOB" turns off the conversion of text to a number, which would round a long one.
            Type::Decimal { precision: Some(precision), scale } => {
                (column.ty.clone(), format!("NUMERIC BLOB({precision},{})", scale.unwrap_or(0)))
            }
            Type::Decimal { .. } => (Type::DECIMAL, "NUMERIC BLOB".into()),
            Type::Real | Type::Double => (Type::Double, "REAL".into()),
            Type::Bytes => (Type::Bytes, "BLOB".into()),
            Type::Unknown | Type::Interval | Type::Uuid | Type::Other(_) => (Type::TEXT, "TEXT".into()),
            other => (other.clone(), other.to_string().to_uppercase()),
        };
        declared(column, NAME, ty, declaration)
    }

    fn stored(&self, value: Sql, column: &Column) -> Sql {
        match &column.ty {
            _ if let Some(class) = classes::usual_class(column) => classes::converted(value, column, class),
            ty if SPELLED.contains(&ty.unbounded()) => {
                let scale = ty.is_decimal().then(|| Sql::number(ty.scale().unwrap_or(0)));
                Sql::call(&reader(ty), [value, Sql::quoted(&column.name)].into_iter().chain(scale))
            }
            Type::Char(_) => Sql::fill("rtrim({0}, ' ')", &[value]),
            ty if ty.form() == Form::Text
                && (converts_text(column) || column.is(|native| native.declaration.is_empty())) =>
            {
                value.cast("TEXT").collate("BINARY")
            }
            ty if ty.form() == Form::Text && column.is(|native| native.odd_collation) => value.collate("BINARY"),
            _ => value,
        }
    }

    fn storing(&self, value: Sql, column: &Column) -> Sql {
        match column.ty {
            Type::Decimal { .. } => {
                Sql::call(AS_NUMBER[usize::from(converts_text(column))], [value, Sql::quoted(&column.name)])
            }
            _ => value,
        }
    }

    fn same_key(&self, left: &Sql, right: &Sql, column: &Column) -> Sql {
        let plain = left.infix("=", right, Binding::Comparison);
        if column.is(|native| native.odd_collation) {
            Sql::all(&[plain, left.collate("BINARY").infix("=", right, Binding::Comparison)])
        } else {
            plain
        }
    }

    /// A target's value of another class differs from any that is loaded, and so is replaced.
    fn distinguishable(&self, value: Sql, column: &Column) -> Rendered {
        match classes::usual_class(column) {
            Some(_) => Ok(classes::with_exact_collation(value, column)),
            None => self.equatable(self.stored(value, column), &column.ty.unbounded()),
        }
    }
}

impl Statements for Sqlite {
    fn indexed_table(&self, table: &Table) -> Option<String> {
        Some(self.quote(&table.name.name))
    }

    /// The functions that downflow registers exist only in its own connections.
    fn check_view(&self, query: &str) -> Rendered<()> {
        let outside_quotes = query.split(['"', '\'']).step_by(2);
        let mut words = outside_quotes.flat_map(|part| part.split(|sign: char| !sign.is_alphanumeric() && sign != '_'));
        match words.find(|word| word.starts_with("df_")) {
            Some(own) => Err(Declined::new(format!(
                "in SQLite this view would need `{own}`, which only downflow has, so no other program could read it"
            ))
            .hint("load a table, or write the query in a `native:` step")),
            None => Ok(()),
        }
    }

    fn rename_table(&self, from: &TableName, to: &TableName) -> Option<Vec<String>> {
        super::standard_table_renaming(self, from, to)
    }

    fn rename_column(&self, table: &TableName, from: &str, to: &str) -> Option<String> {
        super::standard_column_renaming(self, table, from, to)
    }

    fn purge(&self, _table: &Table) -> Option<String> {
        Some("VACUUM".into())
    }

    /// SQLite never renews its statistics, and those of a small table would mislead it once that has grown.
    fn analyze(&self, table: &Table, rows: u64) -> Option<String> {
        (rows >= 1000).then(|| format!("ANALYZE {}", self.table(table)))
    }

    /// The override would also reach the statements in the table's triggers, so it is given only where it may be needed.
    fn conflict_override(&self, table: &Table) -> &'static str {
        if table.version.to_uppercase().contains("CONFLICT") { "OR ABORT " } else { "" }
    }

    fn suspend_foreign_keys(&self) -> Option<Suspension> {
        Some(Suspension { start: "PRAGMA defer_foreign_keys = ON", end: None })
    }

    fn after_filling(&self, table: &Table) -> Option<String> {
        let key = table.key.iter().map(|position| self.quote(&table.columns[*position].name)).join(", ");
        (!key.is_empty()).then(|| {
            format!("CREATE INDEX {} ON {} ({key})", self.quote(&format!("{}_key", table.name.name)), self.table(table))
        })
    }
}
