//! Any database behind an ODBC driver. A flow's SQL keeps to the little that `caution` allows, in SQL-92 and ODBC's
//! escapes. The statements that load a table are standard SQL, which a database either means or refuses.

mod caution;

use std::cell::RefCell;

use itertools::Itertools;

use super::grammar::Grammar;
use super::{
    AggregateCall, Argument, Comparisons, Dialect, Feature, RowHashing, Statements, StoredColumns, declared, written,
};
use crate::function::Function;
use crate::plan::catalog::{Table, TableKind, TableName};
use crate::plan::{Aggregate, Plan};
use crate::sql::fragment::{Binding, Constant};
use crate::sql::{Declined, Rendered, Sql};
use crate::value::{Column, Owned, Type, Value, decimal, text, time};

pub const NAME: &str = "ODBC";
/// This mark precedes a text constant that the store sends as a parameter, since databases differ in backslashes and in
/// the character set of a constant.
pub const PARAMETER: &str = "/*?*/";
/// Some databases take 1,000 values in a list, and some 2,100 parameters.
const MOST_KEYS: usize = 500;

/// Databases share no syntax for temporary tables, so a scratch table is an ordinary one.
const GRAMMAR: Grammar = Grammar { has_row_values: false, scratch: ["TABLE", ""], ..Grammar::USUAL };
const FOLDING_UP: Grammar = Grammar { folds_up: true, ..GRAMMAR };

#[derive(Default)]
pub struct Odbc {
    pub quote: Option<char>,
    pub folds_up: bool,
    /// The datastore's `hash` option: a function of one text, or SQL in which `{}` stands for the columns.
    pub hash: Option<String>,
    /// The database's names for text, and for bytes, of any length.
    pub long_types: [String; 2],
    /// The schema of the scratch tables, and the start of their names.
    pub scratch: RefCell<Option<TableName>>,
}

fn unsure(what: &str) -> Declined {
    Declined::new(format!("downflow cannot know what a database behind ODBC makes of {what}"))
}

/// ODBC's CONCAT takes two arguments. They are nested in halves, since databases limit depth.
fn concatenated(parts: &[Sql]) -> Sql {
    let (left, right) = parts.split_at(parts.len() / 2);
    match left {
        [] => right[0].clone(),
        _ => Sql::atom(format!("{{fn CONCAT({}, {})}}", concatenated(left), concatenated(right))),
    }
}

fn is_collated(ty: &Type) -> bool {
    ty.is_text() || matches!(ty, Type::Other(_))
}

impl Odbc {
    /// Declares each type with its precision, so that no database picks a smaller one.
    pub fn declaration(&self, ty: &Type) -> String {
        match ty {
            Type::Decimal { precision: Some(precision), scale: Some(scale) } => format!("DECIMAL({precision},{scale})"),
            Type::Decimal { scale, .. } => format!("DECIMAL(38,{})", scale.unwrap_or(18)),
            Type::Text(Some(length)) => format!("VARCHAR({length})"),
            Type::Char(length) => format!("CHAR({length})"),
            Type::Time => "TIME(6)".into(),
            Type::Timestamp => "TIMESTAMP(6)".into(),
            Type::TimestampTz => "TIMESTAMP(6) WITH TIME ZONE".into(),
            Type::Bytes => self.long_types[1].clone(),
            Type::Text(None) | Type::Unknown => self.long_types[0].clone(),
            Type::Other(name) => name.to_string(),
            _ => ty.to_string().to_uppercase(),
        }
    }

    fn hash(&self) -> Rendered<&str> {
        let missing = || Declined::new("its datastore names no `hash` function").hint("add one, such as `hash: md5`");
        self.hash.as_deref().ok_or_else(missing)
    }

    /// Hashes text for a comparison, since no collation makes two different hashes equal.
    fn exact(&self, value: Sql, ty: &Type) -> Rendered {
        if !is_collated(ty) {
            return Ok(value);
        }
        let hash = self.hash().map_err(|_| {
            unsure("comparing text").hint("give its datastore a `hash` function, or use `replace` or `append`")
        })?;
        let text = if ty.is_text() { value } else { value.cast(&self.long_types[0]) };
        Ok(match hash.contains("{}") {
            true => Sql::new(hash.replace("{}", &text.to_string()), Binding::Or),
            false => Sql::call(hash, [text]),
        })
    }
}

impl Dialect for Odbc {
    fn name(&self) -> &'static str {
        NAME
    }

    fn has(&self, feature: Feature) -> bool {
        use Feature::*;
        matches!(feature, GivenNames | ShortCircuit | JoinsOnExpressions | Subqueries | ChecksSingleRow)
    }

    fn lacks(&self, what: &str) -> Declined {
        unsure(what)
    }

    fn grammar(&self) -> &'static Grammar {
        if self.folds_up { &FOLDING_UP } else { &GRAMMAR }
    }

    /// Only a flow's queries are checked. A load's own queries are known by coming from no step.
    fn rewritten(&self, plan: Plan) -> Rendered<Plan> {
        match plan.operators().iter().all(|operator| operator.origin.step.is_empty()) {
            true => Ok(plan),
            false => caution::check(&plan, true).map(|()| plan),
        }
    }

    fn quote(&self, name: &str) -> String {
        let mark = self.quote.unwrap_or('"');
        match name.chars().all(|character| character.is_alphanumeric() || character == '_') {
            true if self.quote.is_none() => name.into(),
            _ => format!("{mark}{}{mark}", name.replace(mark, &format!("{mark}{mark}"))),
        }
    }

    /// The one schema of a database that has none is named by empty text.
    fn qualified(&self, name: &TableName) -> String {
        let schema = name.schema.iter().filter(|schema| !schema.is_empty());
        schema.chain([&name.name]).map(|part| self.quote(part)).join(".")
    }

    fn table(&self, table: &Table) -> String {
        match self.scratch.borrow().clone().filter(|_| table.kind == TableKind::Scratch) {
            Some(start) => self.qualified(&TableName { name: start.name + &table.name.name, schema: start.schema }),
            None => self.qualified(&table.name),
        }
    }

    fn literal(&self, value: &Value, ty: &Type) -> Rendered {
        let text = text::format(value, ty)?;
        let is_plain_day = matches!(value, Value::Int(moment) if time::is_in_usual_years(*moment, ty));
        Ok(match ty {
            _ if value.is_null() => Sql::null(),
            _ if ty.is_integer() || ty.is_decimal() && decimal::is_finite(&text) => Sql::number(text),
            Type::Bool => self.grammar().boolean(*value == Value::Bool(true)),
            Type::Date if is_plain_day => Sql::atom(format!("{{d '{text}'}}")),
            // The escape's fraction is not sure to arrive.
            Type::Timestamp if is_plain_day => Sql::atom(format!("TIMESTAMP '{text}'")),
            Type::Interval if text == "00:00:00.000001" => Sql::atom("INTERVAL '0.000001' SECOND"),
            Type::Text(_) | Type::Char(_) if !text.contains('\0') => {
                Sql::atom(format!("{PARAMETER}{}", Sql::quoted(&text)))
            }
            _ => return Err(unsure(&format!("the {ty} {text:.60}"))),
        })
    }

    fn cast(&self, value: Argument, to: &Type) -> Rendered {
        let from = &value.expr.ty;
        Ok(match caution::only_widens(from, to) {
            true if from.is_integer() && to.is_decimal() => value.sql.cast("DECIMAL(19,0)"),
            true => value.sql,
            false => value.sql.cast(self.declaration(to)),
        })
    }

    fn call(&self, function: &Function, args: &[Argument]) -> Rendered {
        let sum = super::arithmetic(function, args).filter(|_| function.name == "add");
        sum.ok_or_else(|| unsure(&function.signature()))
    }

    fn aggregate(&self, function: Aggregate, args: &[Argument], ty: &Type, call: AggregateCall) -> Rendered {
        let name = match function {
            Aggregate::Count => "COUNT",
            Aggregate::Sum => "SUM",
            Aggregate::Min => "MIN",
            Aggregate::Max => "MAX",
            _ => return Err(unsure(&format!("this aggregate of {ty}"))),
        };
        Ok(call.write(name, &written(args), if args.is_empty() { "*" } else { "" }))
    }
}

impl Comparisons for Odbc {
    fn in_keys(&self, key: &[Argument], rows: &[Vec<Owned>]) -> Rendered {
        let rows: Vec<Vec<Sql>> = rows.iter().map(|row| super::key_constants(self, key, row)).try_collect()?;
        let has_key = |row: &Vec<Sql>| {
            let parts = key.iter().zip(row).map(|(arg, value)| arg.sql.infix("=", value, Binding::Comparison));
            Sql::all(&parts.collect_vec())
        };
        Ok(match key {
            [only] => only.sql.test(Sql::call("IN ", rows.concat())),
            _ => Sql::chain(&rows.iter().map(has_key).collect_vec(), "OR", Binding::Or),
        })
    }

    fn most_keys(&self) -> usize {
        MOST_KEYS
    }

    fn limit(&self, limit: Option<u64>, offset: u64, _is_ordered: bool) -> Rendered<String> {
        let rows = limit.filter(|_| offset == 0).ok_or_else(|| unsure("OFFSET"))?;
        Ok(format!("FETCH FIRST {rows} ROWS ONLY"))
    }
}

impl RowHashing for Odbc {
    /// Each value is written as its length and its text, so that no two rows are written alike.
    fn digest(&self, values: &[Argument]) -> Rendered {
        let hash = self.hash()?;
        if hash.contains("{}") {
            return Ok(Sql::new(hash.replace("{}", &written(values).iter().join(", ")), Binding::Or));
        }
        let part = |value: &Argument| {
            let ty = &value.expr.ty;
            let mark = Sql::quoted;
            let spelled = match ty {
                Type::Text(_) | Type::Char(_) => {
                    let length = Sql::atom(format!("{{fn LENGTH({})}}", value.sql)).cast("VARCHAR(20)");
                    concatenated(&[length, mark(":"), value.sql.clone(), mark(";")])
                }
                Type::Real | Type::Double | Type::Bytes | Type::Other(_) => {
                    let reason = format!("the text of a {ty} may not show every change, so `hash` needs a `{{}}`");
                    return Err(Declined::new(reason));
                }
                _ => concatenated(&[value.sql.cast("VARCHAR(200)"), mark(";")]),
            };
            Ok(Sql::atom(format!("CASE WHEN {} THEN 'N' ELSE {spelled} END", value.sql.test("IS NULL"))))
        };
        Ok(Sql::call(hash, [concatenated(&values.iter().map(part).collect::<Rendered<Vec<_>>>()?)]))
    }
}

impl StoredColumns for Odbc {
    fn declare(&self, column: &Column, key_columns: usize) -> Column {
        let ty = match &column.ty {
            Type::Uuid | Type::Other(_) if column.native_in(NAME).is_some() => return column.clone(),
            Type::Uuid => Type::Text(Some(36)),
            Type::Text(None) | Type::Unknown | Type::Interval | Type::Other(_) => {
                Type::Text((key_columns > 0).then_some(255))
            }
            Type::Decimal { precision: None, scale } => Type::decimal(38, scale.unwrap_or(18).min(38)),
            ty => ty.clone(),
        };
        declared(column, NAME, ty.clone(), self.declaration(&ty))
    }

    fn declare_own(&self, column: &Column, key_columns: usize) -> Column {
        let name = if self.folds_up { column.name.to_uppercase() } else { column.name.clone() };
        self.declare(&column.renamed(name), key_columns)
    }

    /// A driver would drop the zone, and some drop a time's fraction.
    fn stored(&self, value: Sql, column: &Column) -> Sql {
        if matches!(column.ty, Type::TimestampTz | Type::Time) { value.cast("VARCHAR(64)") } else { value }
    }

    /// Some databases give a bare NULL the type of text.
    fn storing(&self, value: Sql, column: &Column) -> Sql {
        match matches!(column.ty, Type::TimestampTz | Type::Time) || value.constant == Some(Constant::Null) {
            true => value.cast(self.declaration(&column.ty)),
            false => value,
        }
    }

    fn same_key(&self, left: &Sql, right: &Sql, column: &Column) -> Sql {
        let hashes = [left, right].map(|side| self.exact(side.clone(), &column.ty).ok());
        let exact = hashes[0].as_ref().zip(hashes[1].as_ref()).filter(|_| is_collated(&column.ty));
        let pairs = [(left, right)].into_iter().chain(exact);
        Sql::all(&pairs.map(|(left, right)| left.infix("=", right, Binding::Comparison)).collect_vec())
    }

    fn same_value(&self, left: Sql, right: Sql, column: &Column) -> Rendered {
        let parts = [self.exact(left.clone(), &column.ty)?, self.exact(right.clone(), &column.ty)?, left, right];
        let template = "CASE WHEN {2} IS NULL AND {3} IS NULL THEN 1 WHEN {2} IS NULL OR {3} IS NULL THEN 0 \
                        WHEN {0} = {1} THEN 1 ELSE 0 END";
        Ok(Sql::fill(template, &parts).test("= 1"))
    }
}

impl Statements for Odbc {
    fn merge(&self, target: &str, source: &str, on: &Sql, assignments: &str, condition: &str) -> Option<String> {
        Some(super::standard_merge(target, source, on, assignments, condition))
    }
}
