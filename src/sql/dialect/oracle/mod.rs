//! Oracle 19c and later, by <https://docs.oracle.com/en/database/oracle/oracle-database/19/sqlrf/>.
//!
//! Oracle has no empty text, so within a query `CHR(0)` stands for it: that equals only itself, sorts first and is not
//! NULL. It is read as empty text, and stored as NULL. Booleans are 1 and 0, and a time of day is its text.

mod functions;
mod text;
mod types;

use itertools::Itertools;

use text::{null_if_empty, or_empty};
pub use types::column;

use super::grammar::{Grammar, Recursion};
use super::{
    AggregateCall, Argument, Comparisons, Dialect, Feature, RowHashing, Statements, StoredColumns, standard_operator,
    strict, written,
};
use crate::function::Function;
use crate::plan::catalog::{Routine, Table, TableKind, TableName};
use crate::plan::{Aggregate, Comparison, Expr, Op, Window};
use crate::sql::fragment::{BREAK, Binding};
use crate::sql::{Rendered, Sql};
use crate::value::{Column, Owned, Type, Value};

pub const NAME: &str = "Oracle";
/// The hidden column that stands for `ORA_ROWSCN`.
pub const ROW_VERSION: &str = "_downflow_row_version";
/// What a query gives for empty text.
pub const EMPTY: &str = "\0";
/// The bytes in a VARCHAR2, and so in any text that a query computes.
const LONGEST: u32 = 4000;

const GRAMMAR: Grammar = Grammar {
    truth: ["0", "1"],
    tests_are_values: false,
    has_row_values: false,
    orders_subqueries: false,
    alias: " ",
    one_row: Some("DUAL"),
    except: "MINUS",
    any_order: Some("NULL"),
    load_hint: " /*+ APPEND */",
    // A private temporary table takes no large object, and a session may have only 16.
    scratch: ["GLOBAL TEMPORARY TABLE", " ON COMMIT DELETE ROWS"],
    add_column: ["ADD (", ")"],
    folds_up: true,
    // A schema is a user, whom only an administrator creates.
    creates_schemas: false,
    takes_formulas: true,
    recursion: Recursion::Plain { ending: "" },
    ..Grammar::USUAL
};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum CharacterSet {
    /// AL32UTF8.
    #[default]
    Utf8,
    /// What Oracle calls UTF8, in which a character beyond the BMP counts as two.
    Cesu8,
    /// One byte for each character, of which the first 128 are ASCII's.
    SingleByte,
}

impl CharacterSet {
    /// Returns `None` for a set in which downflow cannot keep the contract's meaning.
    pub fn named(name: &str) -> Option<CharacterSet> {
        // A name gives the region, and then the bits of a character.
        let after_region = name.trim_start_matches(|character: char| character.is_ascii_alphabetic());
        match name {
            "AL32UTF8" => Some(CharacterSet::Utf8),
            "UTF8" => Some(CharacterSet::Cesu8),
            "US7ASCII" => Some(CharacterSet::SingleByte),
            _ if name.contains("EBCDIC") || name.contains("BS2000") => None,
            _ => after_region.starts_with('8').then_some(CharacterSet::SingleByte),
        }
    }

    /// Names the variant of SUBSTR, INSTR or LENGTH that counts whole characters.
    fn counting(self, function: &str) -> String {
        format!("{function}{}", if self == CharacterSet::Cesu8 { "4" } else { "" })
    }
}

#[derive(Clone, Debug, Default)]
pub struct Oracle {
    pub characters: CharacterSet,
    /// Empty text is stored as one blank, as SAP does, and not as NULL.
    pub stores_empty_as_blank: bool,
    /// The schema of scratch tables, and what ends their names. Other sessions see their definitions.
    pub scratch_place: Option<(String, String)>,
}

fn as_utf8(text: &Sql) -> Sql {
    Sql::call("UTL_I18N.STRING_TO_RAW", [text, &Sql::quoted("AL32UTF8")])
}

/// Returns a CHAR column with its padding, as its index has it. Oracle's own equality ignores that padding.
fn padded(arg: &Argument) -> Option<Sql> {
    strict::wrapped(&arg.sql).filter(|(_, column)| strict::word(column, NAME) == "char").map(|(bare, _)| bare)
}

impl Dialect for Oracle {
    fn name(&self) -> &'static str {
        NAME
    }

    fn has(&self, feature: Feature) -> bool {
        matches!(feature, Feature::NullsHigh | Feature::CaseSensitiveColumns) || strict::has(feature)
    }

    fn grammar(&self) -> &'static Grammar {
        &GRAMMAR
    }

    fn table(&self, table: &Table) -> String {
        match (&table.kind, &self.scratch_place) {
            // A delta's fingerprint has scratch tables without names, and must be the same in every session.
            (TableKind::Scratch, Some((schema, session))) if !table.name.name.is_empty() => self
                .qualified(&TableName { schema: Some(schema.clone()), name: format!("{}_{session}", table.name.name) }),
            _ => self.qualified(&table.name),
        }
    }

    fn literal(&self, value: &Value, ty: &Type) -> Rendered {
        let plain = self.literal_in_context(value, ty)?;
        Ok(match types::declaration(ty, 0) {
            _ if !value.is_null() => plain,
            large if types::needs_large_object(ty) => Sql::call(&format!("TO_{large}"), [plain]),
            declaration => plain.cast(declaration),
        })
    }

    fn literal_in_context(&self, value: &Value, ty: &Type) -> Rendered {
        let text = strict::constant_text(self, value, ty)?;
        Ok(match (value, ty) {
            (Value::Null, _) => Sql::null(),
            (Value::Bool(value), _) => GRAMMAR.boolean(*value),
            (Value::Float(number), _) => Sql::quoted(&format!("{number:e}")).cast(types::declaration(ty, 0)),
            (Value::Bytes(bytes), _) if bytes.is_empty() => return Err(self.lacks("empty bytes")),
            (Value::Bytes(bytes), _) => Sql::call("HEXTORAW", [Sql::quoted(&hex::encode(bytes))]),
            (_, Type::Date) => Sql::atom(format!("DATE {}", Sql::quoted(&text))),
            (_, Type::Timestamp | Type::TimestampTz) => Sql::atom(format!("TIMESTAMP {}", Sql::quoted(&text))),
            _ if ty.is_number() => Sql::number(text),
            _ if text.is_empty() => Sql::atom("CHR(0)"),
            // Oracle would put another character in place of one that its set lacks.
            _ if self.characters == CharacterSet::SingleByte && !text.is_ascii() => {
                return Err(self.lacks("constants beyond ASCII, in this database's character set"));
            }
            _ if text.len() > LONGEST as usize => return Err(self.lacks("constants of more than 4,000 bytes")),
            // A constant is a CHAR, and two of those are compared without their trailing blanks.
            _ if text.ends_with(' ') => Sql::quoted(&text).cast(format!("VARCHAR2({})", text.len())),
            _ => Sql::quoted(&text),
        })
    }

    fn cast(&self, value: Argument, to: &Type) -> Rendered {
        functions::cast(self, &value, to).ok_or_else(|| self.lacks(&format!("a cast from {} to {to}", value.expr.ty)))
    }

    fn call(&self, function: &Function, args: &[Argument]) -> Rendered {
        functions::call(self, function, args).ok_or_else(|| strict::no_function(self, function, args))
    }

    fn whole_expression(&self, expr: &Expr, part: &mut dyn FnMut(&Expr) -> Rendered) -> Option<Rendered> {
        (expr.op == Op::Concat).then(|| text::concat(&expr.args, part))
    }

    fn routine(&self, routine: &Routine, args: Vec<Sql>) -> Rendered {
        let given = |(arg, ty): (Sql, &Type)| if ty.is_text() { null_if_empty(&arg) } else { arg };
        Ok(Sql::call(&self.qualified(&routine.name), args.into_iter().zip(&routine.params).map(given)))
    }

    /// The first part's type is the column's, so a short text there must leave room for the others.
    fn recursive_column(&self, value: Sql, ty: &Type) -> Rendered {
        Ok(match ty {
            _ if ty.is_text() => value.cast(format!("VARCHAR2({LONGEST})")),
            Type::Date | Type::Timestamp | Type::TimestampTz => value.cast(types::declaration(ty, 0)),
            _ if ty.is_integer() || ty.is_decimal() => value.cast("NUMBER"),
            _ => value,
        })
    }

    fn check_window(&self, window: &Window, args: &[Expr]) -> Rendered<()> {
        strict::check_window(self, window, args)
    }

    fn aggregate(&self, function: Aggregate, args: &[Argument], _ty: &Type, call: AggregateCall) -> Rendered {
        let spellings = strict::AggregateSpellings { count: "COUNT", widened: "{0}", joined: text::string_agg };
        strict::aggregate(self, spellings, function, args, call)
    }
}

impl Comparisons for Oracle {
    fn equatable(&self, value: Sql, ty: &Type) -> Rendered {
        strict::comparable(self, value, ty)
    }

    /// The bytes of a single-byte set are not in Unicode's order.
    fn orderable(&self, value: Sql, ty: &Type) -> Rendered {
        let value = strict::comparable(self, value, ty)?;
        Ok(if ty.is_text() && self.characters == CharacterSet::SingleByte { as_utf8(&value) } else { value })
    }

    fn after_ordering(&self, value: Sql, ty: &Type) -> Sql {
        match ty.is_text() && self.characters == CharacterSet::SingleByte {
            true => Sql::call("UTL_I18N.RAW_TO_CHAR", [value, Sql::quoted("AL32UTF8")]),
            false => value,
        }
    }

    fn compare(&self, comparison: Comparison, args: &[Argument]) -> Rendered {
        let left = self.operand(comparison, args[0].sql.clone(), &args[0].expr.ty)?;
        let right = self.operand(comparison, args[1].sql.clone(), &args[1].expr.ty)?;
        let test = |left: &Sql, operator| left.infix(operator, &right, Binding::Comparison);
        let is_unpadded = args[1].expr.constant_text().is_some_and(|text| !text.is_empty() && !text.ends_with(' '));
        Ok(match comparison {
            Comparison::Same => strict::same(&left, &right, &test(&left, "=")),
            Comparison::Equal if is_unpadded && let Some(bare) = padded(&args[0]) => test(&bare, "="),
            _ => test(&left, standard_operator(comparison)),
        })
    }

    fn in_list(&self, args: &[Argument]) -> Rendered {
        let values = written(args);
        Ok(strict::in_values(&self.equatable(values[0].clone(), &args[0].expr.ty)?, &values[1..]))
    }

    fn in_keys(&self, key: &[Argument], rows: &[Vec<Owned>]) -> Rendered {
        let value = |(position, arg): (usize, &Argument)| {
            let is_filled =
                |row: &Vec<Owned>| row[position].text().is_ok_and(|text| !text.is_empty() && !text.ends_with(' '));
            let bare = padded(arg).filter(|_| rows.iter().all(is_filled));
            bare.map_or_else(|| self.equatable(arg.sql.clone(), &arg.expr.ty), Ok)
        };
        strict::in_lists(self, &key.iter().enumerate().map(value).collect::<Rendered<Vec<_>>>()?, key, rows)
    }

    fn limit(&self, limit: Option<u64>, offset: u64, _is_ordered: bool) -> Rendered<String> {
        let skip = (offset > 0).then(|| format!("OFFSET {offset} ROWS"));
        Ok(skip.into_iter().chain(limit.map(|rows| format!("FETCH FIRST {rows} ROWS ONLY"))).join(" "))
    }
}

impl RowHashing for Oracle {
    /// NULL is written as no text at all, and every other value as some.
    fn digest(&self, values: &[Argument]) -> Rendered {
        const HASHED: &str = "RAWTOHEX(STANDARD_HASH({0}, 'SHA256'))";
        let hashed = |text: &Sql| Sql::fill(HASHED, std::slice::from_ref(text));
        let piece = |arg: &Argument| {
            let (template, width) = match arg.expr.ty {
                Type::Text(Some(length @ ..=250)) | Type::Char(length @ ..=250) => {
                    ("TO_CHAR(LENGTH({0})) || ':' || {0}", length * 4 + 4)
                }
                Type::Date => ("TO_CHAR({0}, 'SYYYYMMDD')", 9),
                Type::Timestamp | Type::TimestampTz => {
                    ("TO_CHAR(CAST({0} AS TIMESTAMP(9)), 'SYYYYMMDDHH24MISSFF9')", 24)
                }
                Type::Real | Type::Double => ("TO_CHAR({0}, '9.99999999999999999EEEE')", 30),
                Type::Bool | Type::SmallInt | Type::Int | Type::BigInt | Type::Decimal { .. } => {
                    ("TO_CHAR({0}, 'TM9')", 64)
                }
                _ => ("NVL2({0}, RAWTOHEX(STANDARD_HASH({0}, 'SHA256')), NULL)", 64),
            };
            Ok((Sql::fill(template, &[strict::comparable(self, arg.sql.clone(), &arg.expr.ty)?]), width))
        };
        let pieces =
            [Ok((Sql::quoted("row"), 3))].into_iter().chain(values.iter().map(piece)).collect::<Rendered<_>>()?;
        let hash = hashed(&strict::packed(pieces, LONGEST, &hashed));
        Ok(Sql::fill("(TO_NUMBER(SUBSTR({0}, 1, 16), 'XXXXXXXXXXXXXXXX') - 9223372036854775808)", &[hash]))
    }
}

impl StoredColumns for Oracle {
    fn declare(&self, column: &Column, key_columns: usize) -> Column {
        let is_usable = |kept: &Column| {
            let cannot_be_key = kept.ty == Type::TimestampTz && key_columns > 0;
            !cannot_be_key && strict::word(kept, NAME) != "long" && !kept.is(|native| native.odd_collation)
        };
        let new = || types::column(&column.name, &types::declaration(&column.ty, key_columns));
        strict::kept(column, NAME).filter(is_usable).unwrap_or_else(new)
    }

    fn declare_own(&self, column: &Column, _key_columns: usize) -> Column {
        let declaration = if column.ty == Type::TEXT { "CLOB".into() } else { types::declaration(&column.ty, 0) };
        super::declared(&column.renamed(column.name.to_uppercase()), NAME, column.ty.clone(), declaration)
    }

    fn stored(&self, value: Sql, column: &Column) -> Sql {
        let Some(native) = column.native_in(NAME) else { return value };
        let value = if native.odd_collation { value.collate("USING_NLS_COMP") } else { value };
        let cut = "({0} - NUMTODSINTERVAL(MOD(EXTRACT(SECOND FROM {0}), 0.000001), 'SECOND'))";
        let is_fine = native.is_cut_to_micros && strict::parts(&native.declaration).1.first() > Some(&6);
        let value = if is_fine { Sql::fill(cut, &[value]) } else { value };
        let template = match strict::word(column, NAME).as_str() {
            "char" => return or_empty(&value, &Sql::call("RTRIM", [&value])),
            "nchar" => return or_empty(&value, &Sql::call("RTRIM", [Sql::call("TO_CHAR", [&value])])),
            "nvarchar2" | "interval" => "TO_CHAR({0})",
            "rowid" | "urowid" => "CAST({0} AS VARCHAR2(4000))",
            "timestamp" if column.ty == Type::TimestampTz => "SYS_EXTRACT_UTC({0})",
            "boolean" => "(CASE WHEN {0} THEN 1 WHEN NOT {0} THEN 0 END)",
            "json" => "JSON_SERIALIZE({0} RETURNING CLOB)",
            "xmltype" => "XMLSERIALIZE(CONTENT {0} AS CLOB)",
            // The brackets make the writer remember the column, which cannot be compared.
            "blob" => "({0})",
            _ => return value,
        };
        Sql::fill(template, &[value])
    }

    fn pseudo_column(&self, alias: &str, column: &Column) -> Option<Sql> {
        (column.name == ROW_VERSION).then(|| Sql::atom(format!("{alias}.ORA_ROWSCN")))
    }

    fn storing(&self, value: Sql, column: &Column) -> Sql {
        match column.ty {
            Type::Text(_) if !self.stores_empty_as_blank => null_if_empty(&value),
            Type::Text(_) | Type::Char(_) => Sql::fill("CASE WHEN {0} = CHR(0) THEN ' ' ELSE {0} END", &[value]),
            _ => value,
        }
    }

    fn same_key(&self, left: &Sql, right: &Sql, column: &Column) -> Sql {
        let exact =
            |side: &Sql| if column.is(|native| native.odd_collation) { side.collate("BINARY") } else { side.clone() };
        exact(left).infix("=", &exact(right), Binding::Comparison)
    }

    fn same_value(&self, left: Sql, right: Sql, column: &Column) -> Rendered {
        let equal = match strict::word(column, NAME).as_str() {
            "clob" | "nclob" | "blob" | "json" | "xmltype" => {
                Sql::call("DBMS_LOB.COMPARE", [&left, &right].map(|side| self.stored(side.clone(), column))).test("= 0")
            }
            _ => self.same_key(&left, &right, column),
        };
        Ok(strict::same(&left, &right, &equal))
    }
}

impl Statements for Oracle {
    fn rename_table(&self, from: &TableName, to: &TableName) -> Option<Vec<String>> {
        super::standard_table_renaming(self, from, to)
    }

    fn rename_column(&self, table: &TableName, from: &str, to: &str) -> Option<String> {
        super::standard_column_renaming(self, table, from, to)
    }

    fn retype(&self, table: &Table, _old: &Column, column: &Column) -> Option<String> {
        let name = self.quote(&column.name);
        let declaration = &column.native_in(NAME)?.declaration;
        Some(format!("ALTER TABLE {} MODIFY ({name} {declaration})", self.table(table)))
    }

    /// A column that the ON clause names cannot be updated, so only the key stands there.
    fn merge(&self, target: &str, source: &str, on: &Sql, assignments: &str, condition: &str) -> Option<String> {
        let filter = if condition.is_empty() { String::new() } else { format!("{BREAK}WHERE{condition}") };
        Some(format!(
            "MERGE INTO {target}{BREAK}USING {source} ON ({on}){BREAK}WHEN MATCHED THEN UPDATE SET{assignments}{filter}"
        ))
    }
}
