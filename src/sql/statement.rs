//! The statements that create and load tables, written once for all dialects.

use std::ops::RangeInclusive;

use itertools::Itertools;

use super::dialect::{Dialect, Feature};
use super::fragment::{BREAK, Sql, bracketed, finish, indented, list};
use super::merge::OLD;
use super::{Rendered, query_into};
use crate::plan::Plan;
use crate::plan::catalog::{Table, TableKind, TableName};
use crate::value::{Column, Type};

/// The right to reach the tables of a schema.
pub const USAGE: &str = "USAGE";
/// The role that every user has.
pub const PUBLIC: &str = "PUBLIC";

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
    let [kind, ending] = if table.kind == TableKind::Scratch { dialect.grammar().scratch } else { ["TABLE", ""] };
    finish(format!("CREATE {kind} {}{ending}", table_definition(dialect, table, with_key, unique)))
}

/// Creates a table without a key, whose rows can be worked out again.
pub fn create_cache(dialect: &dyn Dialect, table: &Table) -> String {
    finish(format!("CREATE {} {}", dialect.grammar().cache, table_definition(dialect, table, false, &[])))
}

fn table_definition(dialect: &dyn Dialect, table: &Table, with_key: bool, unique: &[Column]) -> String {
    let mut parts = table.columns.iter().map(|column| definition(dialect, column)).collect_vec();
    if table.kind == TableKind::Scratch {
        parts.extend(dialect.stand_in_key().into_iter().chain(dialect.scratch_key(table)));
    } else if with_key && !table.key.is_empty() {
        table.key.iter().for_each(|position| parts[*position] += " NOT NULL");
        parts.push(format!("PRIMARY KEY ({})", names(dialect, &key_of(table))));
    } else {
        parts.extend(dialect.stand_in_key());
    }
    parts.extend((!unique.is_empty()).then(|| format!("UNIQUE ({})", names(dialect, unique))));
    format!("{} ({}{BREAK}){}", dialect.table(table), indented(&parts.join(",\0")), dialect.table_options())
}

pub fn add_key(dialect: &dyn Dialect, table: &Table) -> String {
    format!("ALTER TABLE {} ADD PRIMARY KEY ({})", dialect.table(table), names(dialect, &key_of(table)))
}

pub fn add_column(dialect: &dyn Dialect, table: &Table, column: &Column) -> String {
    let [before, after] = dialect.grammar().add_column;
    format!("ALTER TABLE {} {before}{}{after}", dialect.table(table), definition(dialect, column))
}

/// Joins the parts of one ALTER TABLE. Returns `None` if there are none.
pub fn alter(dialect: &dyn Dialect, table: &Table, parts: &[String]) -> Option<String> {
    (!parts.is_empty()).then(|| format!("ALTER TABLE {} {}", dialect.table(table), parts.join(", ")))
}

/// Writes the parts of an ALTER TABLE that add the new keys. Each key comes with its old columns, and then its new ones.
pub fn key_additions(dialect: &dyn Dialect, primary: [&[String]; 2], unique: [&[String]; 2]) -> Vec<String> {
    let keys = [("PRIMARY KEY", primary), ("UNIQUE", unique)].into_iter();
    let added = keys.filter(|(_, [old, new])| old != new && !new.is_empty());
    added
        .map(|(kind, [_, new])| format!("ADD {kind} ({})", new.iter().map(|name| dialect.quote(name)).join(", ")))
        .collect()
}

pub fn set_null(dialect: &dyn Dialect, table: &Table, column: &Column) -> String {
    format!("UPDATE {} SET {} = NULL", dialect.table(table), dialect.quote(&column.name))
}

pub fn drop(dialect: &dyn Dialect, table: &TableName) -> String {
    format!("DROP TABLE {}", dialect.qualified(table))
}

pub fn drop_view(dialect: &dyn Dialect, view: &TableName) -> String {
    format!("DROP VIEW {}", dialect.qualified(view))
}

/// Writes what follows `CREATE VIEW`.
pub fn view(dialect: &dyn Dialect, view: &Table, query: &str) -> String {
    format!("{} ({}) AS\n{query}", dialect.table(view), names(dialect, &view.columns))
}

pub fn create_index(dialect: &dyn Dialect, table: &Table, name: &str, columns: &[Column], is_unique: bool) -> String {
    let kind = if is_unique { "UNIQUE INDEX" } else { "INDEX" };
    let parts =
        columns.iter().map(|column| dialect.index_part(dialect.quote(&column.name), column, columns.len())).join(", ");
    let index = dialect.quote(name);
    format!("CREATE {kind} {index} ON {} ({parts})", dialect.indexed_table(table).unwrap_or(dialect.table(table)))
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

/// Picks the rows that pass a test, which reads them as old rows.
pub fn rows_where(dialect: &dyn Dialect, table: &Table, test: &Sql) -> RowsOf {
    RowsOf(finish(format!("FROM {}{}{OLD} WHERE {test}", dialect.table(table), dialect.grammar().alias)))
}

pub fn count(rows: &RowsOf) -> String {
    format!("SELECT count(*) {rows}")
}

/// Writes a query that gives 1 if there is any row.
pub fn any_row(dialect: &dyn Dialect, rows: &RowsOf) -> Rendered<String> {
    Ok(format!("SELECT 1 {rows} {}", dialect.limit(Some(1), 0, false)?))
}

/// Writes a query for the columns of a foreign key, in a row that points to nothing. It compares as the key does.
pub fn dangling(
    dialect: &dyn Dialect,
    table: &Table,
    links: &[(&Column, &String)],
    parent: &TableName,
) -> Rendered<String> {
    let alias = dialect.grammar().alias;
    let own = |link: &Column| Sql::atom(format!("child.{}", dialect.quote(&link.name)));
    let shown = links.iter().map(|(link, _)| dialect.stored(own(link), link)).join(", ");
    let present = links.iter().map(|(link, _)| own(link).test("IS NOT NULL")).join(" AND ");
    let points = links.iter().map(|(link, to)| format!("parent.{} = {}", dialect.quote(to), own(link))).join(" AND ");
    Ok(format!(
        "SELECT {shown} FROM {}{alias}child WHERE {present} AND NOT EXISTS (SELECT 1 FROM {}{alias}parent WHERE {points}) {}",
        dialect.table(table),
        dialect.qualified(parent),
        dialect.limit(Some(1), 0, false)?
    ))
}

pub fn greater_of(one: Sql, other: Sql) -> Sql {
    Sql::fill("CASE WHEN {0} > {1} THEN {0} ELSE {1} END", &[one, other])
}

pub(super) fn insert_into(dialect: &dyn Dialect, hint: &str, table: &Table, columns: &[Column]) -> String {
    let names = list(&columns.iter().map(|column| dialect.quote(&column.name)).collect_vec(), ",");
    let names = if names.starts_with(BREAK) { names + BREAK } else { names.trim_start().into() };
    let on_conflict = dialect.conflict_override(table);
    format!("INSERT{hint} {on_conflict}INTO {} ({names}){}", dialect.table(table), dialect.insert_option(columns))
}

pub fn insert_row(dialect: &dyn Dialect, table: &Table, values: &[(&Column, Sql)]) -> String {
    let columns = values.iter().map(|(column, _)| Column::clone(column)).collect_vec();
    let values = values.iter().map(|(_, value)| value).join(", ");
    finish(format!("{}{BREAK}VALUES ({values})", insert_into(dialect, "", table, &columns)))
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
