//! Binds a target's tests. Each becomes a query for the rows that break it.

use std::sync::Arc;

use itertools::Itertools;
use xxhash_rust::xxh3::xxh3_64;

use super::scope;
use crate::error::{Error, Result, Span};
use crate::plan::bind::Binder;
use crate::plan::catalog::{Name, Table};
use crate::plan::parse::SqlText;
use crate::plan::{Expr, Field, Op, Origin, Plan};
use crate::project::{DataTest, Placed, Reference, TargetConfig, TestRule, each};
use crate::value::interval::Interval;
use crate::value::{Column, Owned, Type};

/// The name under which a test reads its target.
pub const THIS: &str = "this";

pub struct BoundTest {
    pub name: String,
    pub only_warns: bool,
    pub span: Span,
    /// The rows that break the test.
    pub offending: Plan,
    /// This is set if a row passes or fails by itself, and today as tomorrow.
    pub of_single_rows: Option<RowTest>,
}

pub struct RowTest {
    rows: Plan,
    is_broken: Expr,
    shown: Vec<Field>,
    /// This text changes whenever the same row might get another verdict.
    pub fingerprint: String,
}

impl RowTest {
    /// Returns the query for the rows that break the test, among those that have these values in the `key` columns.
    pub fn among(&self, key: &[Column], keys: Vec<Vec<Owned>>) -> Plan {
        let field = |column: &Column| self.rows.fields.iter().find(|field| field.column.name == column.name);
        let is_changed =
            Expr::new(Op::InKeys(Arc::new(keys)), key.iter().filter_map(field).map(Field::expr).collect(), Type::Bool);
        self.rows.clone().filter([is_changed]).filter([self.is_broken.clone()]).select(&self.shown)
    }
}

struct TestBinder<'b, 'a> {
    binder: &'b mut Binder<'a>,
    table: &'b Table,
    target: &'b TargetConfig,
    test: &'b DataTest,
}

fn quoted(name: &str) -> String {
    Name::exact(name).to_string()
}

/// Writes a value from the project's files as a constant that takes its column's type. MySQL keeps booleans as numbers.
fn constant(text: &str, column: &Column) -> String {
    match ["true", "false"].iter().position(|word| word.eq_ignore_ascii_case(text)) {
        Some(position) if column.ty.is_integer() => (1 - position).to_string(),
        _ => format!("'{}'", text.replace('\'', "''")),
    }
}

impl TestBinder<'_, '_> {
    fn column(&self, name: &Placed<Name>) -> Result<&Column> {
        Ok(&self.table.columns[name.position_in(&self.table.columns)?])
    }

    fn names(&self, names: &[Placed<Name>]) -> Result<Vec<String>> {
        each(names, |name| Ok(quoted(&self.column(name)?.name)))
    }

    fn generated(&self, sql: String) -> SqlText {
        SqlText::written_for(&self.test.span, sql)
    }

    fn scan(&self) -> Plan {
        let origin = Origin { step: THIS.into(), span: Some(self.test.span.clone()), ..Origin::default() };
        Plan::scan(Arc::new(self.table.clone()), origin)
    }

    /// Returns the condition that leaves out the unknown member, which is no row of the data.
    fn is_data(&mut self, rows: &Plan) -> Result<Expr> {
        let values = self.target.unknown_member.iter().flat_map(|member| &member.value);
        let known = values.filter_map(|(name, value)| Some((self.column(name).ok()?, value.value.as_ref()?)));
        let is_member = known.map(|(column, text)| format!("{} = {}", quoted(&column.name), constant(text, column)));
        match is_member.collect_vec().join(" and ") {
            nothing if nothing.is_empty() => Ok(Expr::bool(true)),
            is_member => self.binder.condition_on(rows, &self.generated(format!("not coalesce({is_member}, false)"))),
        }
    }

    /// Binds a test that a row breaks if `condition` is the same as `when`.
    fn of_rows(&mut self, condition: &SqlText, when: bool) -> Result<(Plan, Option<RowTest>)> {
        let rows = self.scan();
        let whole = self.scan();
        let bound =
            self.binder.with_relation(THIS, whole, |binder| binder.condition_on_named(THIS, &rows, condition))?;
        let read = bound.columns();
        let is_shown =
            |(position, field): &(usize, &Field)| self.table.key.contains(position) || read.contains(&field.id);
        let mut shown = rows.fields.iter().enumerate().filter(is_shown).map(|(_, field)| field.clone()).collect_vec();
        if shown.is_empty() {
            shown.clone_from(&rows.fields);
        }
        let is_broken = Expr::and([if when { bound } else { bound.negated() }, self.is_data(&rows)?]);
        let offending = rows.clone().filter([is_broken.clone()]).select(&shown);
        let looks_further = is_broken.any(&|part| matches!(part.op, Op::Subquery(..) | Op::Routine(_) | Op::Now(_)));
        let described = format!("{} {:?}", scope::fingerprint(&is_broken, &rows.fields), self.table.key_names());
        let fingerprint = format!("{:016x}", xxh3_64(described.as_bytes()));
        Ok((offending, (!looks_further).then_some(RowTest { rows, is_broken, shown, fingerprint })))
    }

    fn query(&mut self, this: Plan, sql: &SqlText) -> Result<(Plan, Option<RowTest>)> {
        let step = format!("test {}", self.test.name);
        Ok((self.binder.with_relation(THIS, this, |binder| binder.step(&step, sql, None, None))?, None))
    }

    /// Binds a query of downflow's own.
    fn over_data(&mut self, sql: String) -> Result<(Plan, Option<RowTest>)> {
        let rows = self.scan();
        let is_data = self.is_data(&rows)?;
        self.query(rows.filter([is_data]), &self.generated(sql))
    }

    /// As in a unique index, NULL equals nothing.
    fn unique(&self, columns: &[Placed<Name>]) -> Result<String> {
        let names = self.names(columns)?;
        let list = names.join(", ");
        let is_whole = names.iter().map(|name| format!("{name} is not null")).join(" and ");
        Ok(format!("select {list}, count(*) as times from this where {is_whole} group by {list} having count(*) > 1"))
    }

    /// A join, unlike a correlated subquery, can span two databases.
    fn references(&self, references: &[Reference]) -> Result<String> {
        let mut shown = self.table.key_columns().map(|column| quoted(&column.name)).collect_vec();
        let mut joins = String::new();
        let mut dangling = Vec::new();
        for (number, Reference { table, columns }) in references.iter().enumerate() {
            let own = each(columns, |(own, _)| Ok(quoted(&self.column(own)?.name)))?;
            let theirs = columns.iter().map(|(_, other)| other.in_sql()).collect_vec();
            let table = table.iter().map(Name::in_sql).join(".");
            let alias = format!("referenced_{number}");
            let pairs =
                own.iter().zip(&theirs).map(|(own, other)| format!("{alias}.{other} = this.{own}")).join(" and ");
            joins += &format!(" left join (select distinct {} from {table}) {alias} on {pairs}", theirs.join(", "));
            let is_whole = own.iter().map(|name| format!("this.{name} is not null")).join(" and ");
            dangling.push(format!("{is_whole} and {alias}.{} is null", theirs[0]));
            shown.extend(own);
        }
        let shown = shown.iter().unique().map(|name| format!("this.{name}")).join(", ");
        Ok(format!("select {shown} from this{joins} where {}", dangling.join(" or ")))
    }

    /// A table without any value is not fresh.
    fn fresh(&self, ages: &[(Placed<Name>, Interval)]) -> Result<String> {
        let parts = each(ages, |(name, age)| {
            let column = self.column(name)?;
            let limit = match column.ty {
                Type::Date => format!("cast(now() - interval '{age}' as date)"),
                Type::Timestamp | Type::TimestampTz => format!("now() - interval '{age}'"),
                _ => {
                    let message =
                        format!("`fresh` needs a date or a timestamp, but `{}` is {}", column.name, column.ty);
                    return Err(Error::project(message).at(&name.span).hint("cast the column in the flow"));
                }
            };
            let newest = format!("max({})", quoted(&column.name));
            let shown = format!("{newest} as {}", quoted(&format!("newest {}", column.name)));
            Ok((shown, format!("{newest} is null or {newest} < {limit}")))
        })?;
        let (shown, is_stale): (Vec<_>, Vec<_>) = parts.into_iter().unzip();
        Ok(format!("select {} from this having {}", shown.join(", "), is_stale.join(" or ")))
    }

    fn bind(&mut self) -> Result<(Plan, Option<RowTest>)> {
        match &self.test.rule {
            TestRule::NotNull(columns) => {
                let is_null = self.names(columns)?.iter().map(|name| format!("{name} is null")).join(" or ");
                self.of_rows(&self.generated(is_null), true)
            }
            TestRule::Accepted(entries) => {
                let is_other = each(entries, |(name, values)| {
                    let column = self.column(name)?;
                    let values = values.iter().map(|text| constant(text, column)).join(", ");
                    Ok(format!("{} not in ({values})", quoted(&column.name)))
                })?;
                self.of_rows(&self.generated(is_other.join(" or ")), true)
            }
            TestRule::Check(condition) => self.of_rows(condition, false),
            TestRule::Unique(columns) => self.over_data(self.unique(columns)?),
            TestRule::References(references) => self.over_data(self.references(references)?),
            TestRule::Fresh(ages) => self.over_data(self.fresh(ages)?),
            TestRule::Sql(sql) => self.query(self.scan(), sql),
        }
    }
}

/// Binds the target's tests, which read `table`.
pub fn bind(binder: &mut Binder, target: &TargetConfig, table: &Table) -> Result<Vec<BoundTest>> {
    each(&target.tests, |test| {
        let bound = TestBinder { binder, table, target, test }.bind();
        // A pattern or a default gives one test to many tables.
        let (offending, of_single_rows) = bound.map_err(|error| error.in_table(&target.table.value).at(&test.span))?;
        let DataTest { name, only_warns, span, .. } = test.clone();
        Ok(BoundTest { name, only_warns, span, offending, of_single_rows })
    })
}
