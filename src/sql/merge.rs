//! The statements that change a target's rows by those of a scratch table, written once for all dialects.

use itertools::Itertools;

use super::Rendered;
use super::dialect::{Dialect, settings, standard_operator};
use super::fragment::{BREAK, Binding, Sql, finish, list};
use super::statement::{insert_into, names};
use crate::plan::Comparison;
use crate::plan::catalog::Table;
use crate::value::Column;

/// Statements between a target (`old`) and a scratch table of its new rows (`new`), matched by key.
#[derive(Clone, Copy)]
pub struct Merge<'a> {
    pub dialect: &'a dyn Dialect,
    pub target: &'a Table,
    pub rows: &'a Table,
    pub key: &'a [Column],
}

fn conjunction(parts: &[Sql]) -> String {
    list(&parts.iter().map(|part| part.above(Binding::Or)).collect_vec(), " AND")
}

impl Merge<'_> {
    pub fn column(&self, alias: &str, column: &Column) -> Sql {
        Sql::atom(format!("{alias}.{}", self.dialect.quote(&column.name)))
    }

    fn aliased(&self, table: &Table, alias: &str) -> String {
        format!("{}{}{alias}", self.dialect.table(table), self.dialect.grammar().alias)
    }

    fn updated(&self) -> String {
        format!("{}{}", self.dialect.conflict_override(self.target), self.aliased(self.target, OLD))
    }

    fn same_key(&self) -> Sql {
        let same = |column| self.dialect.same_key(&self.column(OLD, column), &self.column(NEW, column), column);
        Sql::all(&self.key.iter().map(same).collect_vec())
    }

    /// Writes a subquery over the rows of `table` that have the key of the row outside it.
    fn matching(&self, value: &Sql, table: &Table, alias: &str, conditions: &[Sql]) -> Sql {
        Sql::atom(format!(
            "(SELECT {value} FROM {} WHERE {})",
            self.aliased(table, alias),
            Sql::all(&[&[self.same_key()], conditions].concat())
        ))
    }

    /// Writes a subquery that gives `value` for the old rows that have the new row's key.
    fn of_old_rows(&self, value: &Sql, conditions: &[Sql]) -> Sql {
        self.matching(value, self.target, OLD, conditions)
    }

    pub fn highest_old(&self, column: &Column, conditions: &[Sql]) -> Sql {
        self.of_old_rows(&Sql::call("max", [self.column(OLD, column)]), conditions)
    }

    /// Compares two dates or times that have the form of `column`.
    pub fn compared(&self, left: Sql, comparison: Comparison, right: Sql, column: &Column) -> Sql {
        let [left, right] = [left, right].map(|side| self.dialect.stored(side, column));
        left.infix(standard_operator(comparison), &right, Binding::Comparison)
    }

    /// Tests that the new row has no old one that meets `conditions`.
    pub fn lacks_old(&self, conditions: &[Sql]) -> Sql {
        not(&Sql::atom(format!("EXISTS {}", self.of_old_rows(&Sql::number(1), conditions))))
    }

    pub fn is_null(&self, alias: &str, column: &Column) -> Sql {
        self.column(alias, column).test("IS NULL")
    }

    pub fn is_not_null(&self, alias: &str, column: &Column) -> Sql {
        self.column(alias, column).test("IS NOT NULL")
    }

    pub fn new_compared(&self, column: &Column, comparison: Comparison, text: &str) -> Sql {
        self.column(NEW, column).test(format!("{} {}", standard_operator(comparison), Sql::quoted(text)))
    }

    fn is_in(&self, table: &Table, conditions: &[Sql]) -> Sql {
        Sql::atom(format!("EXISTS {}", self.matching(&Sql::number(1), table, NEW, conditions)))
    }

    pub fn is_same(&self, columns: &[Column]) -> Rendered {
        let is_same = |column| self.dialect.same_value(self.column(OLD, column), self.column(NEW, column), column);
        let same: Vec<Sql> = columns.iter().map(is_same).collect::<Rendered<_>>()?;
        Ok(if same.is_empty() {
            Sql::new("1 = 1", Binding::Comparison)
        } else {
            Sql::chain(&same, "\0  AND", Binding::And)
        })
    }

    pub fn differs(&self, columns: &[Column]) -> Rendered {
        self.is_same(columns).map(|same| not(&same))
    }

    fn assignments(&self, values: &[(&Column, Sql)]) -> Vec<(String, String)> {
        values.iter().map(|(column, value)| (self.dialect.quote(&column.name), value.to_string())).collect()
    }

    fn settings(&self, values: &[(&Column, Sql)]) -> String {
        settings(&self.assignments(values), "")
    }

    /// Gives the matched rows that meet `conditions` these values.
    pub fn update(&self, values: &[(&Column, Sql)], conditions: &[Sql]) -> String {
        let target = self.updated();
        let rows = self.aliased(self.rows, NEW);
        let condition = if conditions.is_empty() { String::new() } else { conjunction(conditions) };
        let merged = self.dialect.merge(&target, &rows, &self.same_key(), &self.settings(values), &condition);
        finish(merged.unwrap_or_else(|| {
            let condition = conjunction(&[&[self.same_key()], conditions].concat());
            self.dialect.update(&target, &rows, OLD, &self.assignments(values), &condition)
        }))
    }

    /// Changes old rows without looking at new ones.
    pub fn update_old(&self, values: &[(&Column, Sql)], conditions: &[Sql]) -> String {
        let target = self.updated();
        finish(self.dialect.update_alone(&target, OLD, &self.settings(values), &conjunction(conditions)))
    }

    /// Adds new rows to the target.
    pub fn insert(&self, columns: &[Column], rows: InsertedRows, conditions: &[Sql]) -> String {
        self.insert_values(
            self.target,
            columns,
            &columns.iter().map(|column| self.column(NEW, column)).collect_vec(),
            rows,
            conditions,
        )
    }

    pub fn insert_values(
        &self,
        table: &Table,
        columns: &[Column],
        values: &[Sql],
        rows: InsertedRows,
        conditions: &[Sql],
    ) -> String {
        let old = self.aliased(self.target, OLD);
        let new = self.aliased(self.rows, NEW);
        let mut conditions = conditions.to_vec();
        let source = match rows {
            InsertedRows::New => new,
            InsertedRows::Old => old,
            InsertedRows::Matched => format!("{new}{BREAK}JOIN {old} ON {}", self.same_key()),
            InsertedRows::Missing => {
                conditions.insert(0, self.column(OLD, &self.key[0]).test("IS NULL"));
                format!("{new}{BREAK}LEFT JOIN {old} ON {}", self.same_key())
            }
        };
        let filter =
            if conditions.is_empty() { String::new() } else { format!("{BREAK}WHERE{}", conjunction(&conditions)) };
        let values = list(&values.iter().map(Sql::to_string).collect_vec(), ",");
        finish(format!(
            "{}{BREAK}SELECT{values}{BREAK}FROM {source}{filter}",
            insert_into(self.dialect, "", table, columns)
        ))
    }

    fn key_in(&self, select: &str) -> Sql {
        Sql::row(&self.key.iter().map(|column| self.column(OLD, column)).collect_vec()).test(format!("IN ({select})"))
    }

    /// Picks the old rows whose key is in a row of `table` that meets `conditions`.
    pub fn is_among(&self, table: &Table, conditions: &[Sql]) -> Sql {
        if !self.dialect.grammar().has_row_values {
            return self.is_in(table, conditions);
        }
        // IN lets the database start from the keys, but it compares under the column's own collation.
        let exact = self.key.iter().filter(|column| column.is(|native| native.odd_collation));
        let both = |alias| {
            self.key
                .iter()
                .map(move |column| self.column(alias, column))
                .chain(exact.clone().map(move |column| self.dialect.stored(self.column(alias, column), column)))
        };
        let filter = if conditions.is_empty() { String::new() } else { format!(" WHERE {}", Sql::all(conditions)) };
        Sql::row(&both(OLD).collect_vec()).test(format!(
            "IN (SELECT {} FROM {}{filter})",
            both(NEW).join(", "),
            self.aliased(table, NEW)
        ))
    }

    /// Picks the old rows that equal a new one in all of `key`, which may hold NULLs.
    pub fn has_twin(&self) -> Rendered {
        Ok(Sql::atom(format!(
            "EXISTS (SELECT 1 FROM {} WHERE {})",
            self.aliased(self.rows, NEW),
            self.is_same(self.key)?
        )))
    }

    /// Picks the old rows that have no new one. With `among`, it picks only those whose key is in that table.
    pub fn is_gone(&self, among: Option<&Table>) -> Sql {
        let Some(keys) = among else { return not(&self.is_in(self.rows, &[])) };
        // Sifting the keys first spares a search of the target for each that is still there.
        self.is_among(keys, &[Merge { target: self.rows, ..*self }.lacks_old(&[])])
    }

    /// Picks the old rows that no row of their own table points to, through these pairs of a link and what it points to.
    pub fn is_leaf(&self, links: &[(&Column, &Column)]) -> Sql {
        let names = links.iter().map(|(link, _)| self.dialect.quote(&link.name)).join(", ");
        // MySQL takes a subquery on the table that it deletes from only if the rows must be copied first.
        let children = format!(
            "(SELECT DISTINCT {names} FROM {}){}child",
            self.dialect.table(self.target),
            self.dialect.grammar().alias
        );
        let points = |(link, to): &(&Column, &Column)| {
            self.column("child", link).infix("=", &self.column(OLD, to), Binding::Comparison)
        };
        not(&Sql::atom(format!(
            "EXISTS (SELECT 1 FROM {children} WHERE {})",
            Sql::all(&links.iter().map(points).collect_vec())
        )))
    }

    pub fn delete(&self, conditions: &[Sql]) -> String {
        finish(self.dialect.delete(&self.aliased(self.target, OLD), OLD, &conjunction(conditions)))
    }

    /// Deletes all the rows of each key that the target has more than once. Only rows that meet `among` count.
    pub fn delete_repeated(&self, among: Option<&Sql>) -> String {
        let key = names(self.dialect, self.key);
        let target = match among {
            Some(test) => format!("{} WHERE {test}", self.aliased(self.target, OLD)),
            None => self.dialect.table(self.target),
        };
        let grammar = self.dialect.grammar();
        let exact = self.key.iter().map(|column| {
            let stored = self.dialect.stored(Sql::atom(self.dialect.quote(&column.name)), column);
            let is_inexact = self.dialect.after_equating(&stored, &column.ty).is_some();
            self.dialect.equatable(stored.clone(), &column.ty).ok().filter(|_| is_inexact).unwrap_or(stored).text
        });
        let groups = self.key.iter().map(|column| self.dialect.quote(&column.name)).chain(exact).unique().join(", ");
        let repeated = format!("(SELECT {key} FROM {target} GROUP BY {groups} HAVING count(*) > 1){}", grammar.alias);
        let is_repeated = match grammar.has_row_values {
            true => self.key_in(&format!("SELECT {key} FROM {repeated}repeated")),
            false => Sql::atom(format!("EXISTS (SELECT 1 FROM {repeated}{NEW} WHERE {})", self.same_key())),
        };
        self.delete(&among.cloned().into_iter().chain([is_repeated]).collect_vec())
    }
}

pub fn not(condition: &Sql) -> Sql {
    Sql::new(format!("NOT {}", condition.above(Binding::Comparison)), Binding::Not)
}

/// Which rows an insert reads.
#[derive(Clone, Copy)]
pub enum InsertedRows {
    New,
    Old,
    /// The new rows, each joined to its old one.
    Matched,
    /// The new rows that have no old one.
    Missing,
}

pub const OLD: &str = "old_row";
pub const NEW: &str = "new_row";
