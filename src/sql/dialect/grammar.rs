//! The small differences of syntax between databases, as data.

use super::{Dialect, hana, oracle, postgres};
use crate::plan::catalog::Name;
use crate::sql::fragment::{Binding, Sql};
use crate::value::Column;

pub struct Grammar {
    /// The spellings of false and of true.
    pub truth: [&'static str; 2],
    /// A condition may stand where a value does, and a boolean value where a condition does.
    pub tests_are_values: bool,
    /// The database takes `(a, b) IN (SELECT ...)`.
    pub has_row_values: bool,
    /// A subquery in an expression may have ORDER BY and a limit.
    pub orders_subqueries: bool,
    /// What comes between a table and its alias.
    pub alias: &'static str,
    /// A table of one row, where a SELECT must have a FROM.
    pub one_row: Option<&'static str>,
    pub except: &'static str,
    /// A sort key that ties all rows, where a window must have an order.
    pub any_order: Option<&'static str>,
    /// WITH comes before INSERT, rather than before its SELECT.
    pub starts_with_ctes: bool,
    /// What follows INSERT when a target is loaded by one statement, and not read again before the commit.
    pub load_hint: &'static str,
    /// What stands before a scratch table's name, and after its columns.
    pub scratch: [&'static str; 2],
    /// What stands before the name of a table whose rows may be lost in a crash, and are of no use to a replica.
    pub cache: &'static str,
    /// What starts a scratch table's name, where that is what makes it temporary.
    pub scratch_prefix: Option<&'static str>,
    /// What stands around a new column's definition.
    pub add_column: [&'static str; 2],
    /// Names without quotes are read as upper case.
    pub folds_up: bool,
    pub creates_schemas: bool,
    /// A right on a table is of no use without one on its schema.
    pub grants_schemas: bool,
    /// The words that replace a view, or create it if it is missing.
    pub replace_view: Option<&'static str>,
    /// TRUNCATE is undone with the transaction, and so can stand for DELETE.
    pub truncates: bool,
    /// A row's number is unsigned, and must be cast to this type.
    pub row_number_type: Option<&'static str>,
    /// The dialect spells only some functions, and gets formulas over those for the rest.
    pub takes_formulas: bool,
    pub recursion: Recursion,
    /// The columns of VALUES have this name, and are numbered from this number.
    pub values_column: (&'static str, usize),
    /// No index can be created in the transaction that has updated its columns.
    pub indexes_after_commit: bool,
    /// A transaction can go on after one of its statements has broken a constraint.
    pub survives_failed_statements: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Recursion {
    Standard,
    /// There is no word RECURSIVE. A recursive query lists its columns, has UNION ALL, and only filters and joins.
    /// `ending` follows the whole statement.
    Plain {
        ending: &'static str,
    },
    Absent,
}

impl Grammar {
    pub const USUAL: Grammar = Grammar {
        truth: ["FALSE", "TRUE"],
        tests_are_values: true,
        has_row_values: true,
        orders_subqueries: true,
        alias: " AS ",
        one_row: None,
        except: "EXCEPT",
        any_order: None,
        starts_with_ctes: false,
        load_hint: "",
        scratch: ["TEMPORARY TABLE", ""],
        cache: "TABLE",
        scratch_prefix: None,
        add_column: ["ADD COLUMN ", ""],
        folds_up: false,
        creates_schemas: true,
        grants_schemas: false,
        replace_view: Some("CREATE OR REPLACE VIEW"),
        truncates: false,
        row_number_type: None,
        takes_formulas: false,
        recursion: Recursion::Standard,
        values_column: ("column", 1),
        indexes_after_commit: false,
        survives_failed_statements: true,
    };

    pub fn boolean(&self, value: bool) -> Sql {
        Sql::atom(self.truth[usize::from(value)])
    }

    pub fn is_true(&self, value: &Sql) -> Sql {
        value.infix("=", &self.boolean(true), Binding::Comparison)
    }

    pub fn value_of(&self, test: &Sql, may_be_null: bool) -> Sql {
        let [no, yes] = self.truth;
        let otherwise = if may_be_null { format!("WHEN NOT ({test}) THEN") } else { "ELSE".into() };
        Sql::atom(format!("CASE WHEN {test} THEN {yes} {otherwise} {no} END"))
    }

    /// Spells the name of a new table or schema.
    pub fn new_name(&self, name: &Name) -> String {
        if self.folds_up && !name.quoted { name.text.to_uppercase() } else { name.folded() }
    }
}

/// Spells the name of a new column: HANA's and Oracle's `MATNR` is PostgreSQL's `matnr`, and back.
pub fn column_name(dialect: &dyn Dialect, column: &Column) -> String {
    let name = &column.name;
    let comes_folded_up = column.is(|native| [hana::NAME, oracle::NAME].contains(&native.dialect));
    match dialect.name() {
        _ if dialect.grammar().folds_up && !name.contains(char::is_uppercase) => name.to_uppercase(),
        postgres::NAME if comes_folded_up && !name.contains(char::is_lowercase) => name.to_lowercase(),
        _ => name.clone(),
    }
}
