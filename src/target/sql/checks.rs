//! Queries that look for rows which a load must not write.

use itertools::Itertools;

use crate::compile::UnknownMember;
use crate::delta::{missing_key, repeated_key};
use crate::error::{Error, Result};
use crate::plan::catalog::{Table, TableName};
use crate::plan::{Comparison, Expr, Field, Op, Plan, SetOperator, rules};
use crate::sql::{Dialect, statement};
use crate::store::constraints::ForeignKey;
use crate::store::engine::Engine;
use crate::store::{Database, PlanReader, ValueTest};
use crate::value::{Column, Owned, Type, batch, fit, text};

type Judge = Box<dyn Fn(&[Owned]) -> Result<()>>;

/// A query whose rows are judged one by one. The first bad row fails the load.
pub struct RowSearch {
    pub rows: Plan,
    /// `explain` prints this note, which says what the query looks for.
    pub note: &'static str,
    /// The column to name if the query itself fails.
    column: Option<String>,
    judge: Judge,
}

impl RowSearch {
    /// Makes a search that fails if `rows` has any row, with the error that `complaint` makes of that row.
    fn for_none(rows: Plan, note: &'static str, complaint: impl Fn(&[Column], &[Owned]) -> Error + 'static) -> Self {
        let columns = rows.columns();
        RowSearch { rows: rows.limit(1), note, column: None, judge: Box::new(move |row| Err(complaint(&columns, row))) }
    }

    pub fn run(&self, database: &dyn Database) -> Result<()> {
        self.judge_rows(|consumer| database.read_plan(&self.rows, consumer))
    }

    pub fn run_in(&self, engine: &Engine) -> Result<()> {
        self.judge_rows(|consumer| engine.read(&rules::simplify(self.rows.clone()), consumer))
    }

    fn judge_rows(&self, read: impl FnOnce(batch::Consumer) -> Result<()>) -> Result<()> {
        let mut verdict = Ok(());
        let read = read(&mut |batch| {
            if verdict.is_ok() {
                verdict = batch::rows(&batch)?.iter().try_for_each(|row| (self.judge)(row));
            }
            Ok(())
        });
        read.map_err(|error| self.column.iter().fold(error, |error, column| error.in_column(column))).and(verdict)
    }
}

/// Looks for a key that is repeated or NULL. Returns `None` for a table without a key.
pub fn key(table: &Table) -> Option<RowSearch> {
    let scan = table.scan();
    let key = table.key.iter().map(|position| (scan.fields[*position].renewed(), scan.fields[*position].expr()));
    let key = key.collect_vec();
    let parts = key.iter().map(|(field, _)| field.clone()).collect_vec();
    let count = Field::new("row_count", Type::BigInt);
    let is_repeated = count.expr().compare(Comparison::Greater, Expr::bigint(1));
    let is_bad = Expr::or(parts.iter().map(|part| part.expr().missing()).chain([is_repeated]));
    let bad_keys = scan.aggregate(key, vec![(count, Expr::count_rows())]).filter([is_bad]).select(&parts);
    let complaint = |columns: &[Column], key: &[Owned]| match key.iter().any(|part| part.is_null()) {
        true => missing_key(columns, key),
        false => repeated_key(columns, key),
    };
    (!parts.is_empty()).then(|| RowSearch::for_none(bad_keys, "fails the run on a repeated or NULL key", complaint))
}

/// Looks for values that two rows share in all of these columns. As in a unique index, NULL equals nothing.
pub fn repeated_values(table: &Table, columns: &[Column]) -> RowSearch {
    let scan = table.scan();
    let fields = columns.iter().filter_map(|column| table.column_for(&column.name)).map(|at| &scan.fields[at]);
    let groups = fields.map(|field| (field.renewed(), field.expr())).collect_vec();
    let parts = groups.iter().map(|(field, _)| field.clone()).collect_vec();
    let is_whole = groups.iter().map(|(_, value)| value.clone().present()).collect_vec();
    let count = Field::new("row_count", Type::BigInt);
    let is_repeated = count.expr().compare(Comparison::Greater, Expr::bigint(1));
    let repeated = scan.filter(is_whole).aggregate(groups, vec![(count, Expr::count_rows())]).filter([is_repeated]);
    RowSearch::for_none(repeated.select(&parts), "fails the run if a unique index cannot be made", |columns, row| {
        Error::run(format!("`indexes` asks for a unique one, but several rows have {}", text::show_key(columns, row)))
            .hint("correct the rows, or remove `unique`")
    })
}

/// Looks for one of the staged `rows` that has the unknown member's key.
pub fn member_key(rows: &Table, member: &UnknownMember) -> RowSearch {
    let scan = rows.scan();
    let key = rows.key.iter().map(|position| scan.fields[*position].clone()).collect_vec();
    let has_its_key = member.has_its_key(&scan.fields);
    let found = scan.filter([has_its_key]).select(&key);
    RowSearch::for_none(found, "fails the run on a row with the unknown member's key", |columns, key| {
        Error::run(format!(
            "the result has a row with {}, which is the key of `unknown_member`",
            text::show_key(columns, key)
        ))
        .hint("give the unknown member a key that no row has, or filter that row out")
    })
}

/// Looks for one of the staged `rows` whose key is that of a row among `others`, which are of `table`.
pub fn key_outside_scope(rows: &Table, table: &Table, others: Plan) -> RowSearch {
    let scan = rows.scan();
    let key = rows.key.iter().map(|position| scan.fields[*position].clone()).collect_vec();
    let is_same = |part: &Field| {
        let stored = &others.fields[table.column_for(&part.column.name)?];
        Some(stored.expr().compare(Comparison::Equal, part.expr()))
    };
    let is_same = key.iter().filter_map(is_same).collect_vec();
    let found = scan.filter([Expr::exists(others.filter(is_same))]).select(&key);
    RowSearch::for_none(found, "fails the run on a key that a row outside the scope has", |columns, key| {
        Error::run(format!("a row outside the `scope` has the key {} too", text::show_key(columns, key)))
            .hint("add the scope's columns to `key`; or, if the row has moved, load its old scope first")
    })
}

/// Looks for an operation other than I, U and D in the column at `position`.
pub fn operations(rows: &Table, position: usize) -> RowSearch {
    let scan = rows.scan();
    let shown = [position].iter().chain(&rows.key).map(|position| scan.fields[*position].clone()).collect_vec();
    let among_known = [shown[0].expr()].into_iter().chain(["I", "U", "D"].map(Expr::text)).collect();
    let is_known = Expr::new(Op::InList, among_known, Type::Bool).or_else(Expr::bool(false));
    let unknown = scan.filter([is_known.negated()]).select(&shown);
    RowSearch::for_none(unknown, "fails the run on an unknown operation", |columns, row| {
        let operation = text::show(&row[0], &Type::TEXT);
        let key = text::show_key(&columns[1..], &row[1..]);
        Error::run(format!("the operation in `{}` is {operation}, where {key}", columns[0].name))
            .hint("turn it into I, U or D in the flow")
    })
}

/// Looks for one of the loaded `rows` that a cascade has deleted from `table`, or changed there.
pub fn cascades(table: &Table, rows: &Table) -> Option<RowSearch> {
    let key = rows.key.iter().map(|position| &rows.columns[*position].name);
    let names = key.chain(&table.cascading).unique().filter(|name| rows.column_for(name).is_some()).collect_vec();
    let side = |table: &Table| {
        let scan = table.scan();
        let positions = names.iter().filter_map(|name| table.column_for(name));
        let fields = positions.map(|position| scan.fields[position].clone()).collect_vec();
        scan.select(&fields)
    };
    let sides = vec![side(rows), side(table)];
    let fields = sides[0].fields.iter().map(Field::renewed).collect_vec();
    let complaint = |columns: &[Column], row: &[Owned]| {
        let row = text::show_key(columns, row);
        Error::run(format!("a foreign key's cascade would delete or change the row with {row}, so nothing was changed"))
            .hint("the result has this row, but not the one that it points to: filter both alike")
    };
    let lost = (!fields.is_empty()).then(|| Plan::set(SetOperator::Except, false, sides, fields))?;
    Some(RowSearch::for_none(lost, "fails the run if a cascade has taken a row", complaint))
}

/// Picks the staged rows that are no deletes, if they have an operation at all.
fn is_written(rows: &Plan, operation: Option<usize>) -> Option<Expr> {
    operation.map(|position| rows.fields[position].expr().compare(Comparison::NotEqual, Expr::text("D")))
}

/// Looks for a NULL at `position`, in a column where the database would put a value of its own.
pub fn nulls(rows: &Table, position: usize, operation: Option<usize>) -> RowSearch {
    let scan = rows.scan();
    let shown = [position].iter().chain(&rows.key).map(|position| scan.fields[*position].clone()).collect_vec();
    let is_written = is_written(&scan, operation);
    let nulls = scan.filter(is_written.into_iter().chain([shown[0].expr().missing()])).select(&shown);
    RowSearch::for_none(nulls, "fails the run on a NULL that the database would replace", |columns, row| {
        let key = (row.len() > 1).then(|| text::show_key(&columns[1..], &row[1..]));
        let error = Error::run("the value is NULL, and the database would store one of its own");
        error.in_cell(&columns[0].name, key.as_deref()).hint("give it a value, or leave the column out of the result")
    })
}

/// Looks for one of the loaded `rows` whose value at `position` is not the one that the database has put in `table`.
pub fn unwritten(table: &Table, rows: &Table, position: usize, operation: Option<usize>) -> RowSearch {
    let compared = [position].into_iter().chain(rows.key.iter().copied()).unique().collect_vec();
    let comparable = |field: &Field| match field.column.ty {
        Type::Other(_) => (Field::new(&field.column.name, Type::TEXT), field.expr().cast(Type::TEXT)),
        _ => (field.renewed(), field.expr()),
    };
    let new = rows.scan();
    let is_written = is_written(&new, operation);
    let items = compared.iter().map(|at| comparable(&new.fields[*at])).collect_vec();
    let new = new.filter(is_written).project(items);
    let old = table.scan();
    let positions = compared.iter().filter_map(|at| table.column_for(&rows.columns[*at].name));
    let items = positions.map(|at| comparable(&old.fields[at])).collect_vec();
    let old = old.project(items);
    // With a key, an index finds each row, and the rest of the table is not read.
    let differing = if rows.key.is_empty() {
        let fields = new.fields.iter().map(Field::renewed).collect();
        Plan::set(SetOperator::Except, false, vec![new, old], fields)
    } else {
        let same = |(at, old, new): (&usize, &Field, &Field)| {
            old.expr().compare(if rows.key.contains(at) { Comparison::Equal } else { Comparison::Same }, new.expr())
        };
        let is_same = itertools::izip!(&compared, &old.fields, &new.fields).map(same).collect_vec();
        new.filter([Expr::exists(old.filter(is_same)).negated()])
    };
    RowSearch::for_none(differing, "fails the run if the database has another value than the result", |columns, row| {
        let key = (row.len() > 1).then(|| text::show_key(&columns[1..], &row[1..]));
        let value = text::show(&row[0], &columns[0].ty);
        let error = Error::run(format!("the database decides this column itself, and does not give it {value}"));
        error.in_cell(&columns[0].name, key.as_deref()).hint("leave the column out of the result")
    })
}

/// A query for a row whose foreign key points to nothing.
pub struct LinkSearch {
    sql: String,
    columns: Vec<Column>,
    parent: TableName,
}

impl LinkSearch {
    pub fn new(dialect: &dyn Dialect, table: &Table, key: &ForeignKey) -> Result<LinkSearch> {
        let columns = key.columns.iter().filter_map(|name| table.column_for(name)).map(|at| table.columns[at].clone());
        let columns = columns.collect_vec();
        let links = columns.iter().zip(&key.parent_columns).collect_vec();
        let sql = statement::dangling(dialect, table, &links, &key.parent)?;
        Ok(LinkSearch { sql, columns, parent: key.parent.clone() })
    }

    pub fn run(&self, database: &dyn Database) -> Result<()> {
        let types = self.columns.iter().map(|column| column.ty.clone()).collect_vec();
        let Some(row) = database.rows(&self.sql, &types)?.pop() else { return Ok(()) };
        let link = text::show_key(&self.columns, &row);
        Err(Error::run(format!("the foreign key {link} points to no row of {}", self.parent))
            .hint("load the row that it points to, or filter both alike"))
    }
}

/// Looks for a value at `position` that `to` would round or cut. `bounds` tests the limits that its type hides.
pub fn values(
    rows: &Table,
    position: usize,
    to: &Column,
    key: &[usize],
    bounds: Option<ValueTest>,
) -> Result<Vec<RowSearch>> {
    const NOTE: &str = "fails the run on a value that does not fit";
    let scan = rows.scan();
    let from = rows.columns[position].ty.clone();
    let meant = scan.fields[position].expr().cast(fit::meaning(&from, &to.ty));
    let mut checks = Vec::new();
    // Text is converted in the select list, where no database skips the work.
    if bounds.is_some() || from.is_text() && to.ty.is_number() {
        let value = meant.clone().cast(to.ty.unbounded());
        let rows = scan.clone().project([(Field::new("value", value.ty.clone()), value)]).distinct();
        let column = to.clone();
        let judge = move |row: &[Owned]| match bounds.as_ref().is_none_or(|fits| fits(&row[0])) {
            true => Ok(()),
            false => Err(fit::misfit(&text::show(&row[0], &column.ty), &column).in_column(&column.name)),
        };
        checks.push(RowSearch { rows, note: NOTE, column: Some(to.name.clone()), judge: Box::new(judge) });
    }
    let shown = [position].iter().chain(key).map(|position| scan.fields[*position].clone()).collect_vec();
    let misfits =
        scan.filter([would_change(meant, to)?]).project(shown.iter().map(|field| (field.renewed(), field.expr())));
    let column = to.clone();
    let check = RowSearch::for_none(misfits, NOTE, move |columns, row| {
        let error = fit::misfit(&text::show(&row[0], &from), &column);
        let key = (row.len() > 1).then(|| text::show_key(&columns[1..], &row[1..]));
        error.in_cell(&column.name, key.as_deref())
    });
    checks.push(RowSearch { column: Some(to.name.clone()), ..check });
    Ok(checks)
}

fn would_change(value: Expr, column: &Column) -> Result<Expr> {
    let stored = value.clone().cast(column.ty.clone());
    let bare = value.ty.unbounded();
    let mut changes = match column.ty {
        Type::Other(_) => vec![Expr::and([stored.missing(), value.clone().present()])],
        _ => vec![stored.cast(bare.clone()).compare(Comparison::NotEqual, value.clone().cast(bare))],
    };
    let second_digits = column.native.as_ref().and_then(|native| native.second_digits);
    if let Some(digits) = second_digits.filter(|_| value.ty != Type::Date) {
        let micros = Expr::call("extract", vec![Expr::text("microsecond"), value])?.cast(Type::BigInt);
        let dropped = Expr::call("mod", vec![micros, Expr::bigint(10i64.pow(6 - u32::from(digits)))])?;
        changes.push(dropped.compare(Comparison::NotEqual, Expr::bigint(0)));
    }
    Ok(Expr::or(changes))
}
