//! How rows get from a database into Trino, and from Trino into a database.
//!
//! Trino's connectors hide some types and alter others, so they only ever see `bigint`, `double`, bytes and text.
//! The source itself spells every other value as text, in a query that the connector's `system.query` hands it,
//! and the target reads that text back. A value that would not arrive exactly fails the query, with its column's name.

use itertools::Itertools;

use super::casts::spelled;
use super::{MOST_DIGITS, NAME, Trino, fill, places, string, type_name};
use crate::plan::catalog::{Table, TableKind};
use crate::plan::{Expr, Field, Node, Op, Plan};
use crate::sql::dialect::{Dialect, mysql, postgres};
use crate::sql::fragment::{BREAK, bracketed, finish, list};
use crate::sql::{Declined, Rendered, Sql, query};
use crate::value::{Column, Form, Type, Value};

const DAY: &str = r"\d{4}-(?!00)\d\d-(?!00)\d\d";
const CLOCK: &str = r"([01]\d|2[0-3]):\d\d:\d\d(\.\d+)?";

/// The kinds of database that Trino can read and fill exactly.
#[derive(Clone, Copy, PartialEq)]
pub enum Connector {
    Postgres,
    Mysql,
    /// A datastore on the same cluster.
    Trino,
}

/// A database as the cluster reaches it.
#[derive(Clone, Copy)]
pub struct ClusterCatalog<'a> {
    pub name: &'a str,
    pub connector: Connector,
    pub dialect: &'a dyn Dialect,
}

/// Something that a database must answer alike to downflow and to Trino.
#[derive(Clone, Copy, PartialEq)]
pub enum Fact {
    Identity,
    TimeZone,
    IntervalStyle,
}

/// The type in which a value crosses a connector.
pub fn wire_type(ty: &Type) -> Type {
    match ty.form() {
        _ if ty.is_integer() => Type::BigInt,
        Form::Bool => Type::BigInt,
        Form::Float => Type::Double,
        Form::Bytes => Type::Bytes,
        Form::Int | Form::Text => Type::TEXT,
    }
}

/// Gives `value` if it passes `test`, and else an error that names the column.
fn guarded(value: Sql, test: Option<String>, column: &str, complaint: &str) -> Sql {
    let Some(test) = test else { return value };
    let template = format!("IF(NOT {test}, fail({{1}} || substr(CAST({{0}} AS varchar), 1, 60) || {{2}}), {{0}})");
    fill(&template, &[value, string(&format!("column {column}: ")), string(&format!(" {complaint}"))])
}

/// Tests that a value's text is a number of at most these digits, a day with a four-digit year, or a time of day.
fn ordinary_text_test(ty: &Type, digits: u16, places: u16) -> Option<String> {
    let pattern = match ty {
        Type::Decimal { .. } => format!(r"-?0?\d{{0,{}}}(\.\d{{0,{places}}}0*)?", digits - places),
        Type::Date => DAY.into(),
        Type::Time => CLOCK.into(),
        Type::Timestamp | Type::TimestampTz => format!("{DAY} {CLOCK}"),
        _ => return None,
    };
    Some(format!(r"regexp_like({{0}}, '\A{pattern}\z')"))
}

fn select(items: impl Iterator<Item = Sql>, from: &str) -> String {
    let items = items.enumerate().map(|(position, item)| format!("{item} AS c{position}")).collect_vec();
    finish(format!("SELECT{}{BREAK}FROM {from}", list(&items, ",")))
}

/// Writes the plan's SQL, with its columns named `c0`, `c1`, ... where the dialect keeps names.
fn with_numbered_columns(dialect: &dyn Dialect, plan: &Plan) -> Rendered<String> {
    let item =
        |(position, field): (usize, &Field)| (Field::of(field.column.renamed(format!("c{position}"))), field.expr());
    query(dialect, &plan.clone().project(plan.fields.iter().enumerate().map(item)))
}

fn column_names(count: usize) -> String {
    (0..count).map(|position| format!("c{position}")).join(", ")
}

fn column(position: usize) -> Sql {
    Sql::atom(format!("t.c{position}"))
}

impl Connector {
    pub fn of(dialect: &dyn Dialect) -> Option<Connector> {
        match dialect.name() {
            postgres::NAME => Some(Connector::Postgres),
            mysql::NAME => Some(Connector::Mysql),
            NAME => Some(Connector::Trino),
            _ => None,
        }
    }

    /// Whether the plan means the same in the session that Trino opens, which has none of downflow's settings.
    pub fn can_run(self, plan: &Plan) -> bool {
        let is_native = |table: &Table| matches!(table.kind, TableKind::Native(_));
        // Trino could not hold all the places of a quotient.
        let gives_quotient =
            plan.fields.iter().any(|field| field.column.ty == Type::DECIMAL && field.column.native.is_none());
        let is_zoned = |expr: &Expr| expr.ty == Type::TimestampTz || matches!(expr.ty, Type::Other(_) | Type::Interval);
        let is_safe = |expr: &Expr| match (self, &expr.op) {
            (Connector::Trino, _) | (_, Op::Column(_) | Op::And | Op::Or | Op::Not | Op::IsNull) => true,
            (Connector::Postgres, Op::Compare(_)) => true,
            (Connector::Postgres, op) => {
                !(matches!(op, Op::Call(_) | Op::Cast { .. } | Op::Window(_))
                    && expr.args.iter().chain([expr]).any(is_zoned))
            }
            // MySQL only warns of a bad value, and compares two constants under the session's collation.
            (Connector::Mysql, Op::Compare(_) | Op::InList) => {
                !expr.args.iter().any(is_zoned) && expr.args[0].without_implicit_casts().column().is_some()
            }
            (Connector::Mysql, Op::Literal(Value::Text(text))) => !text.contains(['\\', '\0']),
            (Connector::Mysql, Op::Literal(_)) => true,
            (Connector::Mysql, Op::Cast { implicit: true }) => expr.args[0].ty.is_integer() && !expr.ty.is_float(),
            (Connector::Mysql, _) => false,
        };
        let only_picks = |plan: &&Plan| match &plan.node {
            Node::Project { exprs, .. } => exprs.iter().all(|expr| expr.column().is_some()),
            node => matches!(node, Node::Scan { .. } | Node::Filter { .. } | Node::Join { .. }),
        };
        !plan.tables().iter().any(|table| is_native(table))
            && (self == Connector::Trino || !gives_quotient)
            && !plan.any_expr(|expr| !is_safe(expr))
            && (self != Connector::Mysql || plan.operators().iter().all(only_picks))
    }

    /// Lists what must agree before the plan is run through Trino. A view or a function may depend on the time zone.
    pub fn facts(self, plan: Option<&Plan>) -> Vec<Fact> {
        let is_opaque = |plan: &Plan| {
            plan.tables().iter().any(|table| table.kind == TableKind::View)
                || plan.any_expr(|expr| matches!(expr.op, Op::Routine(_)))
        };
        // An array of intervals is carried under PostgreSQL's name for it.
        let is_interval =
            |ty: &Type| *ty == Type::Interval || matches!(ty, Type::Other(name) if name.starts_with("interval"));
        let has_intervals = |plan: &Plan| plan.fields.iter().any(|field| is_interval(&field.column.ty));
        let facts = [
            Some(Fact::Identity),
            plan.is_some_and(is_opaque).then_some(Fact::TimeZone),
            plan.is_some_and(has_intervals).then_some(Fact::IntervalStyle),
        ];
        facts.into_iter().flatten().filter(|_| self != Connector::Trino).collect()
    }

    /// Returns the query that gives a fact as one text.
    pub fn question(self, fact: Fact) -> &'static str {
        match (self, fact) {
            (Connector::Postgres, Fact::Identity) => {
                "SELECT concat(system_identifier, ' ', current_database(), ' ', pg_is_in_recovery()) AS c0 FROM pg_control_system()"
            }
            (Connector::Postgres, Fact::TimeZone) => {
                "SELECT concat(to_timestamp(0), ' ', to_timestamp(1768e6), ' ', to_timestamp(1784e6)) AS c0"
            }
            (Connector::Postgres, Fact::IntervalStyle) => "SELECT current_setting('IntervalStyle') AS c0",
            (_, Fact::Identity) => "SELECT CONCAT_WS(' ', @@hostname, @@port, @@datadir, @@server_id) AS c0",
            _ => "SELECT CONCAT_WS(' ', FROM_UNIXTIME(1), FROM_UNIXTIME(1768000000), FROM_UNIXTIME(1784000000)) AS c0",
        }
    }

    /// Returns the template that gives a source's value its wire type: PostgreSQL's spelling, and UTC for a timestamp.
    fn exported(self, ty: &Type) -> &'static str {
        match (self, ty) {
            (Connector::Postgres, Type::Bool) => "CAST(CAST({0} AS integer) AS bigint)",
            (Connector::Postgres, Type::TimestampTz) => "CAST({0} AT TIME ZONE 'UTC' AS text)",
            (Connector::Postgres, _) => match wire_type(ty) {
                Type::BigInt => "CAST({0} AS bigint)",
                Type::Double => "CAST({0} AS double precision)",
                Type::Bytes => "{0}",
                _ => "CAST({0} AS text)",
            },
            (_, Type::TimestampTz) => {
                "IF(MONTH({0}) = 0, CAST({0} AS CHAR), TRIM(TRAILING '.' FROM TRIM(TRAILING '0' FROM DATE_FORMAT(\
                 TIMESTAMP '1970-01-01 00:00:00.000000' + INTERVAL UNIX_TIMESTAMP({0}) * 1000000 MICROSECOND, '%Y-%m-%d %H:%i:%s.%f'))))"
            }
            (_, Type::Timestamp | Type::Time) => {
                "IF(LOCATE('.', CAST({0} AS CHAR)), TRIM(TRAILING '.' FROM TRIM(TRAILING '0' FROM CAST({0} AS CHAR))), CAST({0} AS CHAR))"
            }
            // A column with ZEROFILL would show its zeros.
            (_, Type::Decimal { .. }) => "CAST({0} + 0 AS CHAR)",
            _ => match wire_type(ty) {
                Type::BigInt => "CAST({0} AS SIGNED)",
                Type::Double => "CAST({0} AS DOUBLE)",
                Type::Bytes => "CAST({0} AS BINARY)",
                _ => "CONCAT({0})",
            },
        }
    }
}

impl ClusterCatalog<'_> {
    /// Has the database itself run `sql`.
    pub fn passed_through(&self, sql: &str) -> String {
        let catalog = Trino::default().quote(self.name);
        format!("TABLE({catalog}.system.query(query => {}))", Sql::quoted(sql))
    }

    /// Writes Trino's query for the rows of a plan that this database runs. A carried column stays in its wire type.
    pub fn reading(&self, plan: &Plan, is_carried: &dyn Fn(&Field) -> bool) -> Rendered<String> {
        let rows = bracketed(&with_numbered_columns(self.dialect, plan)?);
        let fields = plan.fields.iter().enumerate();
        if self.connector == Connector::Trino {
            let from = format!("{rows} AS t ({})", column_names(plan.fields.len()));
            let item = |(position, field): (usize, &Field)| match is_carried(field) {
                true => on_wire(column(position), &field.column.ty),
                false => column(position),
            };
            return Ok(select(fields.map(item), &from));
        }
        let exported = |(position, field): (usize, &Field)| {
            Sql::fill(self.connector.exported(&field.column.ty), &[column(position)])
        };
        let passed = self.passed_through(&select(fields.clone().map(exported), &format!("{rows} AS t")));
        let received = |(position, field): (usize, &Field)| {
            let Column { name, ty, .. } = &field.column;
            let value = column(position).cast(type_name(&wire_type(&field.column.ty)));
            let is_ordinary = ordinary_text_test(ty, MOST_DIGITS, places(ty.scale()));
            match is_carried(field) {
                true if self.connector == Connector::Mysql && !ty.is_decimal() => {
                    guarded(value, is_ordinary, name, &format!("is not a valid {ty}"))
                }
                true => value,
                false if type_name(ty) == type_name(&wire_type(ty)) => value,
                false => {
                    let complaint = format!("does not fit {}, in which Trino would compute", type_name(ty));
                    guarded(value, is_ordinary, name, &complaint).cast(type_name(ty))
                }
            }
        };
        Ok(select(fields.map(received), &format!("{passed} AS t")))
    }

    /// The type in which the target gets a column of the result. A text column takes a value's own text.
    pub fn arriving_type(&self, ty: &Type, to: Option<&Column>) -> Type {
        let stays_text = match ty {
            Type::TimestampTz => false,
            Type::Other(_) => to.is_none_or(|to| to.ty != *ty),
            Type::Interval if self.connector == Connector::Mysql => true,
            _ => !ty.is_text() && to.is_some_and(|to| to.ty.is_text()),
        };
        if stays_text && wire_type(ty) == Type::TEXT { Type::TEXT } else { ty.clone() }
    }

    /// Writes Trino's statement that fills a table of this database. `arriving` has the types from `arriving_type`.
    pub fn filling(
        &self,
        table: &Table,
        rows: &Plan,
        arriving: &[Column],
        is_carried: &dyn Fn(&Field) -> bool,
    ) -> Rendered<String> {
        let trino = Trino { catalog: Some(self.name.into()) };
        let sent = |(position, (field, Column { name, ty, .. })): (usize, (&Field, &Column))| {
            let value = if is_carried(field) { column(position) } else { on_wire(column(position), &field.column.ty) };
            let test = match self.connector {
                Connector::Mysql if ty.is_float() => Some("is_finite({0})".into()),
                Connector::Mysql => ordinary_text_test(ty, 65, mysql_places(ty)),
                _ => ty.is_text().then(|| "(strpos({0}, chr(0)) = 0)".into()),
            };
            guarded(value, test, name, &format!("does not fit {}'s {ty} exactly", self.dialect.name()))
        };
        let from = format!("{} AS t ({})", bracketed(&query(&trino, rows)?), column_names(arriving.len()));
        let sent = select(rows.fields.iter().zip(arriving).enumerate().map(sent), &from);
        Ok(finish(format!("INSERT INTO {}{BREAK}{sent}", trino.table(table))))
    }

    /// Writes the target's own query for the rows in a table that Trino has filled.
    pub fn arrived(&self, table: &Table, arriving: &[Column]) -> Rendered<String> {
        let imported = |(position, Column { ty, .. }): (usize, &Column)| {
            let value = column(position);
            Ok(match (self.connector, ty) {
                _ if ty.is_text() || wire_type(ty) == *ty => value,
                (Connector::Postgres, Type::Bool) => value.test("<> 0"),
                (Connector::Postgres, _) => value.cast(ty.unbounded()),
                (Connector::Mysql, Type::Decimal { .. }) => value.cast(format!("DECIMAL(65,{})", mysql_places(ty))),
                (Connector::Mysql, Type::Date) => value.cast("DATE"),
                (Connector::Mysql, Type::Time) => value.cast("TIME(6)"),
                (Connector::Mysql, Type::Timestamp | Type::TimestampTz) => value.cast("DATETIME(6)"),
                (Connector::Mysql, _) => value,
                (Connector::Trino, _) => return Err(Declined::new("Trino takes no rows in a transaction")),
            })
        };
        let items: Vec<Sql> = arriving.iter().enumerate().map(imported).try_collect()?;
        Ok(select(items.into_iter(), &format!("{} AS t", self.dialect.table(table))))
    }
}

fn mysql_places(ty: &Type) -> u16 {
    ty.scale().unwrap_or(30).min(30)
}

/// Gives a value that Trino has computed its wire type.
fn on_wire(value: Sql, ty: &Type) -> Sql {
    let text = spelled(&value, if *ty == Type::TimestampTz { &Type::Timestamp } else { ty });
    text.filter(|_| wire_type(ty) == Type::TEXT).unwrap_or_else(|| value.cast(type_name(&wire_type(ty))))
}
