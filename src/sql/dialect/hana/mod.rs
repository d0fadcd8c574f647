//! SAP HANA 2 and HANA Cloud, by <https://help.sap.com/docs/hana-cloud-database> (SQL Reference Guide).
//!
//! Text compares by bytes there, but is counted in UTF-16 units.

mod functions;
mod text;
mod types;

use itertools::Itertools;

pub use types::column;

use super::grammar::{Grammar, Recursion};
use super::{
    AggregateCall, Argument, Comparisons, Dialect, Feature, RowHashing, Statements, StoredColumns, standard_operator,
    strict,
};
use crate::function::Function;
use crate::plan::catalog::{Table, TableName};
use crate::plan::{Aggregate, Comparison, Expr, Window, WindowFunction};
use crate::sql::fragment::Binding;
use crate::sql::{Rendered, Sql};
use crate::value::{Column, Owned, Type, Value, decimal};

pub const NAME: &str = "HANA";
/// The hidden column that stands for `RECORD_COMMIT_TIMESTAMP`.
pub const ROW_VERSION: &str = "_downflow_row_version";
/// The greatest length of an NVARCHAR or a VARBINARY.
const LONGEST: u32 = 5000;

const GRAMMAR: Grammar = Grammar {
    tests_are_values: false,
    has_row_values: false,
    orders_subqueries: false,
    one_row: Some("DUMMY"),
    scratch: ["LOCAL TEMPORARY COLUMN TABLE", ""],
    scratch_prefix: Some("#"),
    add_column: ["ADD (", ")"],
    folds_up: true,
    takes_formulas: true,
    recursion: Recursion::Absent,
    ..Grammar::USUAL
};

pub struct Hana;

pub fn string(text: &str) -> Sql {
    Sql::atom(format!("{}{}", if text.is_ascii() { "" } else { "N" }, Sql::quoted(text)))
}

impl Dialect for Hana {
    fn name(&self) -> &'static str {
        NAME
    }

    fn has(&self, feature: Feature) -> bool {
        feature == Feature::CaseSensitiveColumns || strict::has(feature)
    }

    fn grammar(&self) -> &'static Grammar {
        &GRAMMAR
    }

    fn literal(&self, value: &Value, ty: &Type) -> Rendered {
        let plain = self.literal_in_context(value, ty)?;
        Ok(match value {
            Value::Null => plain.cast(types::declaration(ty, 0)),
            Value::Int(_) if matches!(ty, Type::SmallInt | Type::BigInt) => plain.cast(types::declaration(ty, 0)),
            Value::Text(digits) if ty.is_decimal() && !digits.contains('.') => {
                plain.cast(format!("DECIMAL({},0)", decimal::split(digits).1.len()))
            }
            _ => plain,
        })
    }

    fn literal_in_context(&self, value: &Value, ty: &Type) -> Rendered {
        let text = strict::constant_text(self, value, ty)?;
        Ok(match (value, ty) {
            (Value::Null, _) => Sql::null(),
            (Value::Bool(value), _) => GRAMMAR.boolean(*value),
            (Value::Float(number), _) => string(&format!("{number:e}")).cast(types::declaration(ty, 0)),
            (Value::Bytes(bytes), _) => Sql::atom(format!("X'{}'", hex::encode(bytes))),
            (_, Type::Time) if text.contains('.') => return Err(self.lacks("times with parts of a second")),
            (_, Type::Date | Type::Time | Type::Timestamp | Type::TimestampTz) => {
                Sql::atom(format!("{} {}", types::declaration(ty, 0), string(&text)))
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

    fn check_window(&self, window: &Window, args: &[Expr]) -> Rendered<()> {
        let needs_order = matches!(window.function, WindowFunction::Named(name) if name != "row_number");
        if needs_order && window.split(args).2.iter().all(|key| key.constant().is_some()) {
            return Err(self.lacks("this window function without an order"));
        }
        strict::check_window(self, window, args)
    }

    fn aggregate(&self, function: Aggregate, args: &[Argument], _ty: &Type, call: AggregateCall) -> Rendered {
        let joined =
            |args: &[Argument], order: &str| Sql::atom(format!("STRING_AGG({}, {}{order})", args[0].sql, args[1].sql));
        let spellings = strict::AggregateSpellings { count: "COUNT", widened: "CAST({0} AS BIGINT)", joined };
        strict::aggregate(self, spellings, function, args, call)
    }
}

impl Comparisons for Hana {
    fn equatable(&self, value: Sql, ty: &Type) -> Rendered {
        strict::comparable(self, value, ty)
    }

    fn orderable(&self, value: Sql, ty: &Type) -> Rendered {
        strict::comparable(self, value, ty)
    }

    fn compare(&self, comparison: Comparison, args: &[Argument]) -> Rendered {
        let left = self.equatable(args[0].sql.clone(), &args[0].expr.ty)?;
        let right = self.equatable(args[1].sql.clone(), &args[1].expr.ty)?;
        Ok(match comparison {
            Comparison::Same => strict::same(&left, &right, &left.infix("=", &right, Binding::Comparison)),
            _ => left.infix(standard_operator(comparison), &right, Binding::Comparison),
        })
    }

    fn in_keys(&self, key: &[Argument], rows: &[Vec<Owned>]) -> Rendered {
        let values: Vec<Sql> = key.iter().map(|arg| self.equatable(arg.sql.clone(), &arg.expr.ty)).try_collect()?;
        strict::in_lists(self, &values, key, rows)
    }

    /// HANA takes only a 32-bit integer as a limit.
    fn limit(&self, limit: Option<u64>, offset: u64, _is_ordered: bool) -> Rendered<String> {
        match limit.filter(|rows| rows.max(&offset) <= &(i32::MAX as u64)) {
            Some(rows) if offset == 0 => Ok(format!("LIMIT {rows}")),
            Some(rows) => Ok(format!("LIMIT {rows} OFFSET {offset}")),
            None => Err(self.lacks("an offset without a limit, or a limit beyond 2,147,483,647")),
        }
    }
}

impl RowHashing for Hana {
    fn digest(&self, values: &[Argument]) -> Rendered {
        let hashed = |text: &Sql| Sql::fill("BINTOHEX(HASH_SHA256(TO_BINARY({0})))", std::slice::from_ref(text));
        let piece = |arg: &Argument| {
            let value = [strict::comparable(self, arg.sql.clone(), &arg.expr.ty)?];
            let (template, width) = match arg.expr.ty {
                // The manual does not say how many digits a float's text has, so what that text leaves out follows it.
                Type::Real | Type::Double => (
                    "TO_NVARCHAR(TO_DOUBLE({0})) || ':' || TO_NVARCHAR(TO_DOUBLE({0}) - TO_DOUBLE(TO_NVARCHAR(TO_DOUBLE({0}))))",
                    64,
                ),
                Type::Bool => ("CASE WHEN {0} = TRUE THEN '1' WHEN {0} = FALSE THEN '0' END", 1),
                Type::Text(Some(length @ ..=250)) | Type::Char(length @ ..=250) => {
                    ("TO_NVARCHAR(LENGTH({0})) || ':' || {0}", length * 6 + 4)
                }
                Type::Bytes => ("CASE WHEN {0} IS NOT NULL THEN BINTOHEX(HASH_SHA256(X'00', {0})) END", 64),
                Type::Text(_) | Type::Char(_) | Type::Unknown => {
                    ("CASE WHEN {0} IS NOT NULL THEN BINTOHEX(HASH_SHA256(X'00', TO_BINARY({0}))) END", 64)
                }
                _ => ("TO_NVARCHAR({0})", 64),
            };
            Rendered::Ok((Sql::call("COALESCE", [Sql::fill(template, &value), Sql::quoted("N")]), width))
        };
        let text = strict::packed(values.iter().map(piece).try_collect()?, LONGEST, &hashed);
        Ok(Sql::fill("HEXTONUM(LEFT({0}, 16), -1)", &[hashed(&text)]))
    }
}

impl StoredColumns for Hana {
    fn declare(&self, column: &Column, key_columns: usize) -> Column {
        let is_usable = |kept: &Column| !strict::word(kept, NAME).starts_with("st_");
        let new = || types::column(&column.name, &types::declaration(&column.ty, key_columns));
        strict::kept(column, NAME).filter(is_usable).unwrap_or_else(new)
    }

    fn declare_own(&self, column: &Column, _key_columns: usize) -> Column {
        let declaration = match &column.ty {
            Type::Text(None) => "NCLOB".into(),
            Type::Bytes => "BLOB".into(),
            other => types::declaration(other, 0),
        };
        super::declared(&column.renamed(column.name.to_uppercase()), NAME, column.ty.clone(), declaration)
    }

    fn stored(&self, value: Sql, column: &Column) -> Sql {
        match strict::word(column, NAME).as_str() {
            "char" | "nchar" => Sql::call("RTRIM", [value]),
            "tinyint" => value.cast("SMALLINT"),
            "timestamp" if column.is(|native| native.is_cut_to_micros) => {
                Sql::fill("ADD_NANO100({0}, -MOD(TO_INTEGER(TO_NVARCHAR({0}, 'FF7')), 10))", &[value])
            }
            "alphanum" | "shorttext" => Sql::call("TO_NVARCHAR", [value]),
            "st_geometry" | "st_point" => Sql::atom(format!("{value}.ST_AsEWKB()")),
            // The brackets make the writer remember the column, which cannot be compared.
            "blob" => Sql::call("", [value]),
            _ => value,
        }
    }

    fn pseudo_column(&self, alias: &str, column: &Column) -> Option<Sql> {
        (column.name == ROW_VERSION).then(|| Sql::call("RECORD_COMMIT_TIMESTAMP", [alias]))
    }

    fn same_value(&self, left: Sql, right: Sql, column: &Column) -> Rendered {
        if strict::word(column, NAME).ends_with("lob") || matches!(column.ty, Type::Other(_)) {
            let declined = self.lacks(&format!("a comparison of large objects, such as column {}", column.name));
            return Err(declined.hint("use `mode: replace`, or give the column a type with a length"));
        }
        Ok(strict::same(&left, &right, &left.infix("=", &right, Binding::Comparison)))
    }
}

impl Statements for Hana {
    fn rename_table(&self, from: &TableName, to: &TableName) -> Option<Vec<String>> {
        Some(vec![format!("RENAME TABLE {} TO {}", self.qualified(from), self.qualified(to))])
    }

    fn rename_column(&self, table: &TableName, from: &str, to: &str) -> Option<String> {
        Some(format!("RENAME COLUMN {}.{} TO {}", self.qualified(table), self.quote(from), self.quote(to)))
    }

    fn retype(&self, table: &Table, _old: &Column, column: &Column) -> Option<String> {
        let name = self.quote(&column.name);
        let declaration = &column.native_in(NAME)?.declaration;
        Some(format!("ALTER TABLE {} ALTER ({name} {declaration})", self.table(table)))
    }

    fn merge(&self, target: &str, source: &str, on: &Sql, assignments: &str, condition: &str) -> Option<String> {
        Some(super::standard_merge(target, source, on, assignments, condition))
    }
}
