//! The statements that create and load tables, written once for all dialects.

use std::ops::RangeInclusive;

use itertools::Itertools;

use super::dialect::{Dialect, Feature, settings, standard_operator};
use super::fragment::{BREAK, Binding, Sql, bracketed, finish, indented, list};
use super::{Rendered, query_into};
use crate::plan::catalog::{Table, TableKind, TableName};
use crate::plan::{Comparison, Plan};
use crate::value::{Column, Type};

pub fn names(dialect: &dyn Dialect, columns: &[Column]) -> String {
    columns.iter().map(|column| dialect.quote(&column.name)).join(", ")
}

fn key_of(table: &Table) -> Vec<Column> {
    table.key.iter().map(|position| table.columns[*position].clone()).collect()
}

pub fn definition(dialect: &dyn Dialect, column: &Column) -> String {
    format!("{} {}", dialect.quote(&column.name), declaration(&dialect.declare(column, 0)))
}

fn declaration(declared: &Column) -> &str {
    declared.native.as_ref().map_or("", |native| &native.declaration)
}

/// Leaves the primary key to `add_key` unless `with_key`. A scratch table's key only speeds up joins.
pub fn create(dialect: &dyn Dialect, table: &Table, with_key: bool) -> String {
    create_with_unique(dialect, table, with_key, &[])
}

pub fn create_with_unique(dialect: &dyn Dialect, table: &Table, with_key: bool, unique: &[Column]) -> String {
    let is_scratch = table.kind == TableKind::Scratch;
    let mut parts = table.columns.iter().map(|column| definition(dialect, column)).collect_vec();
    if is_scratch {
        parts.extend(dialect.scratch_key(table));
    } else if with_key && !table.key.is_empty() {
        table.key.iter().for_each(|position| parts[*position] += " NOT NULL");
        parts.push(format!("PRIMARY KEY ({})", names(dialect, &key_of(table))));
    }
    parts.extend((!unique.is_empty()).then(|| format!("UNIQUE ({})", names(dialect, unique))));
    let [kind, ending] = if is_scratch { dialect.grammar().scratch } else { ["TABLE", ""] };
    finish(format!("CREATE {kind} {} ({}{BREAK}){ending}", dialect.table(table), indented(&parts.join(",\0"))))
}

pub fn add_key(dialect: &dyn Dialect, table: &Table) -> String {
    format!("ALTER TABLE {} ADD PRIMARY KEY ({})", dialect.table(table), names(dialect, &key_of(table)))
}

pub fn add_column(dialect: &dyn Dialect, table: &Table, column: &Column) -> String {
    let [before, after] = dialect.grammar().add_column;
    format!("ALTER TABLE {} {before}{}{after}", dialect.table(table), definition(dialect, column))
}

pub fn drop(dialect: &dyn Dialect, table: &TableName) -> String {
    format!("DROP TABLE {}", dialect.qualified(table))
}

pub fn drop_if_exists(dialect: &dyn Dialect, table: &TableName) -> String {
    format!("DROP TABLE IF EXISTS {}", dialect.qualified(table))
}

pub fn delete_all(dialect: &dyn Dialect, table: &Table) -> String {
    format!("DELETE FROM {}", dialect.table(table))
}

/// The entries of a log table that one reader is done with.
pub struct ReadEntries<'a> {
    pub number: &'a Column,
    /// The reader is done with the entries below this number. With `None`, it still needs every entry.
    pub below: Option<i64>,
    pub except: Vec<RangeInclusive<i64>>,
}

/// Deletes the entries that all these readers are done with.
pub fn delete_read(dialect: &dyn Dialect, log: &Table, readers: &[ReadEntries]) -> String {
    let is_read = |ReadEntries { number, below, except }: &ReadEntries| {
        let number = dialect.quote(&number.name);
        let outside = except.iter().map(|range| format!("{number} NOT BETWEEN {} AND {}", range.start(), range.end()));
        [below.map_or("1 = 0".into(), |below| format!("{number} < {below}"))].into_iter().chain(outside).join(" AND ")
    };
    format!("{} WHERE {}", delete_all(dialect, log), readers.iter().map(is_read).join(" AND "))
}

/// Gathers a table's statistics. Only a dialect with `Feature::ParallelCreate` takes this statement.
pub fn analyze(dialect: &dyn Dialect, table: &Table) -> String {
    format!("ANALYZE {}", dialect.table(table))
}

/// A FROM clause with any filter.
#[derive(Clone)]
pub struct RowsOf(String);

impl std::fmt::Display for RowsOf {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

/// Picks the table's rows, or only those in which `flag` is true.
pub fn all_rows(dialect: &dyn Dialect, table: &Table, flag: Option<&Column>) -> RowsOf {
    let filter = flag.map(|flag| format!(" WHERE {} = {}", dialect.quote(&flag.name), dialect.grammar().boolean(true)));
    RowsOf(format!("FROM {}{}", dialect.table(table), filter.unwrap_or_default()))
}

pub fn count(rows: &RowsOf) -> String {
    format!("SELECT count(*) {rows}")
}

/// Writes a query that gives 1 if there is any row.
pub fn any_row(dialect: &dyn Dialect, rows: &RowsOf) -> Rendered<String> {
    Ok(format!("SELECT 1 {rows} {}", dialect.limit(Some(1), 0, false)?))
}

pub fn greater_of(one: Sql, other: Sql) -> Sql {
    Sql::fill("CASE WHEN {0} > {1} THEN {0} ELSE {1} END", &[one, other])
}

fn insert_into(dialect: &dyn Dialect, hint: &str, table: &Table, columns: &[Column]) -> String {
    let names = list(&columns.iter().map(|column| dialect.quote(&column.name)).collect_vec(), ",");
    let names = if names.starts_with(BREAK) { names + BREAK } else { names.trim_start().into() };
    format!("INSERT{hint} INTO {} ({names}){}", dialect.table(table), dialect.insert_option(columns))
}

fn insert_query(dialect: &dyn Dialect, hint: &str, table: &Table, columns: &[Column], rows: &Plan) -> Rendered<String> {
    let head = insert_into(dialect, hint, table, columns);
    let [ctes, select] = query_into(dialect, rows, columns)?;
    Ok(finish(match dialect.grammar().starts_with_ctes {
        true => format!("{ctes}{head}{BREAK}{select}"),
        false => format!("{head}{BREAK}{ctes}{select}"),
    }))
}

pub fn insert(dialect: &dyn Dialect, table: &Table, columns: &[Column], rows: &Plan) -> Rendered<String> {
    insert_query(dialect, "", table, columns, rows)
}

/// Writes an insert after which the transaction leaves the table alone, unless it is scratch or a foreign key reads it.
pub fn load(dialect: &dyn Dialect, table: &Table, columns: &[Column], rows: &Plan) -> Rendered<String> {
    let is_last_use = table.kind != TableKind::Scratch && table.referenced_by.is_empty();
    insert_query(dialect, if is_last_use { dialect.grammar().load_hint } else { "" }, table, columns, rows)
}

/// Creates a scratch table from a query in the same database. The last statement fills it.
pub fn create_from(dialect: &dyn Dialect, table: &Table, rows: &Plan) -> Rendered<Vec<String>> {
    if !dialect.has(Feature::ParallelCreate) {
        return Ok(vec![create(dialect, table, false), insert(dialect, table, &table.columns, rows)?]);
    }
    let name = dialect.table(table);
    let columns = names(dialect, &table.columns);
    Ok(vec![finish(format!(
        "CREATE TEMPORARY TABLE {name} ({columns}) AS{BREAK}{}",
        query_into(dialect, rows, &table.columns)?.concat()
    ))])
}

/// Whether `create_filled` gives a column just its declaration. Some other types would take their values' collation.
pub fn can_create_filled(column: &Column) -> bool {
    !matches!(&column.ty, Type::Other(name) if !matches!(&**name, "json" | "jsonb"))
}

/// Creates a table, without its key, from a query in the same database. It needs `Feature::ParallelCreate`.
pub fn create_filled(dialect: &dyn Dialect, table: &Table, rows: &Plan) -> Rendered<String> {
    let declared = |column: &Column| {
        let name = dialect.quote(&column.name);
        let column = dialect.declare(column, 0);
        let value = Sql::atom(&name).cast(declaration(&column));
        format!("{} AS {name}", if column.ty.is_text() { value.collate("\"default\"") } else { value })
    };
    Ok(finish(format!(
        "CREATE TABLE {} AS{BREAK}SELECT{}{BREAK}FROM {} AS result({})",
        dialect.table(table),
        list(&table.columns.iter().map(declared).collect_vec(), ","),
        bracketed(&query_into(dialect, rows, &table.columns)?.concat()),
        names(dialect, &table.columns)
    )))
}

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

    pub fn highest_old(&self, column: &Column) -> Sql {
        self.of_old_rows(&Sql::call("max", [self.column(OLD, column)]), &[])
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
        let target = self.aliased(self.target, OLD);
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
        let target = self.aliased(self.target, OLD);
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

    /// Picks the old rows that have no new one. With `among`, it picks only those whose key is in that table.
    pub fn is_gone(&self, among: Option<&Table>) -> Sql {
        let Some(keys) = among else { return not(&self.is_in(self.rows, &[])) };
        // Sifting the keys first spares a search of the target for each that is still there.
        self.is_among(keys, &[Merge { target: self.rows, ..*self }.lacks_old(&[])])
    }

    pub fn delete(&self, conditions: &[Sql]) -> String {
        finish(self.dialect.delete(&self.aliased(self.target, OLD), OLD, &conjunction(conditions)))
    }

    /// Deletes all the rows of each key that the target has more than once.
    pub fn delete_repeated(&self) -> String {
        let key = names(self.dialect, self.key);
        let target = self.dialect.table(self.target);
        let grammar = self.dialect.grammar();
        let exact = self.key.iter().map(|column| {
            let stored = self.dialect.stored(Sql::atom(self.dialect.quote(&column.name)), column);
            let is_inexact = self.dialect.after_equating(&stored, &column.ty).is_some();
            self.dialect.equatable(stored.clone(), &column.ty).ok().filter(|_| is_inexact).unwrap_or(stored).text
        });
        let groups = self.key.iter().map(|column| self.dialect.quote(&column.name)).chain(exact).unique().join(", ");
        let repeated = format!("(SELECT {key} FROM {target} GROUP BY {groups} HAVING count(*) > 1){}", grammar.alias);
        self.delete(&[match grammar.has_row_values {
            true => self.key_in(&format!("SELECT {key} FROM {repeated}repeated")),
            false => Sql::atom(format!("EXISTS (SELECT 1 FROM {repeated}{NEW} WHERE {})", self.same_key())),
        }])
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
