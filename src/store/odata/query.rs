//! The plans that a service can answer: some columns of one entity set, under a `$filter`.
//!
//! A service may ignore letter case, or take `null ne 1` for true. So only conditions under which it can give too
//! many rows, never too few, are sent, and each row that comes back is tested again.

use std::cmp::Ordering;
use std::collections::HashSet;

use itertools::Itertools;

use super::metadata::ProtocolVersion;
use super::values::literal;
use crate::error::Result;
use crate::plan::catalog::Table;
use crate::plan::{Comparison, Expr, Node, Op, Plan};
use crate::value::{Column, Owned, Type, Value, order};

/// The most bytes of keys in one `$filter`. It keeps a URL under the 8 kB that servers commonly take.
const KEYS_BYTES: usize = 2000;

/// A condition that can be sent as `$filter`. It names columns by their positions in the table.
#[derive(Clone)]
enum ServiceFilter {
    Compare(usize, Comparison, Owned),
    IsNull(usize, bool),
    All(Vec<ServiceFilter>),
    Any(Vec<ServiceFilter>),
    /// A list of keys: their columns, each key as `$filter` text, and each key in its `comparable` form.
    Keys(Vec<usize>, Vec<String>, HashSet<Vec<String>>),
}

#[derive(Clone)]
pub struct ServiceQuery<'a> {
    pub table: &'a Table,
    pub columns: Vec<usize>,
    conditions: Vec<ServiceFilter>,
    version: ProtocolVersion,
}

/// Returns text that sorts as the value does.
pub fn comparable(value: &Value, ty: &Type) -> Result<String> {
    match value {
        Value::Text(text) if !ty.is_decimal() => Ok(text.to_string()),
        Value::Bool(value) => Ok(value.to_string()),
        _ => order::sort_key(value, ty),
    }
}

fn mirrored(comparison: Comparison) -> Comparison {
    match comparison {
        Comparison::Less => Comparison::Greater,
        Comparison::LessOrEqual => Comparison::GreaterOrEqual,
        Comparison::Greater => Comparison::Less,
        Comparison::GreaterOrEqual => Comparison::LessOrEqual,
        other => other,
    }
}

fn operator(comparison: Comparison) -> (&'static str, fn(Ordering) -> bool) {
    match comparison {
        Comparison::Equal | Comparison::Same => ("eq", Ordering::is_eq),
        Comparison::NotEqual => ("ne", Ordering::is_ne),
        Comparison::Less => ("lt", Ordering::is_lt),
        Comparison::LessOrEqual => ("le", Ordering::is_le),
        Comparison::Greater => ("gt", Ordering::is_gt),
        Comparison::GreaterOrEqual => ("ge", Ordering::is_ge),
    }
}

impl<'a> ServiceQuery<'a> {
    pub fn of(plan: &'a Plan, version: ProtocolVersion) -> Option<ServiceQuery<'a>> {
        match &plan.node {
            Node::Scan { table, columns, .. } => {
                Some(ServiceQuery { table, columns: columns.clone(), conditions: vec![], version })
            }
            Node::Project { input, exprs } => {
                let query = ServiceQuery::of(input, version)?;
                let columns = exprs.iter().map(|expr| Some(query.columns[input.position(expr.column()?)?]));
                Some(ServiceQuery { columns: columns.collect::<Option<_>>()?, ..query })
            }
            Node::Filter { input, predicate } => {
                let mut query = ServiceQuery::of(input, version)?;
                query.conditions.push(query.condition(predicate, input)?);
                Some(query)
            }
            _ => None,
        }
    }

    fn condition(&self, expr: &Expr, input: &Plan) -> Option<ServiceFilter> {
        let column = |expr: &Expr| Some(self.columns[input.position(expr.without_implicit_casts().column()?)?]);
        let compare = |left: &Expr, comparison: Comparison, right: &Expr| {
            let position = column(left)?;
            let value = right.constant()?;
            let stored = &self.table.columns[position];
            let ty = &stored.ty;
            let is_alike = ty.unbounded() == right.ty.unbounded() || ty.is_integer() && right.ty.is_integer();
            let is_ordered = ty.is_integer() || ty.is_decimal() || ty.is_timestamp() || *ty == Type::Date;
            let is_safe = is_alike && (is_ordered || comparison == Comparison::Equal);
            literal(value, stored, self.version)
                .filter(|_| is_safe)
                .map(|_| ServiceFilter::Compare(position, comparison, value.clone()))
        };
        let parts = || expr.args.iter().map(|arg| self.condition(arg, input)).collect::<Option<_>>();
        let args = &expr.args[..];
        match &expr.op {
            Op::And => parts().map(ServiceFilter::All),
            Op::Or => parts().map(ServiceFilter::Any),
            Op::IsNull => Some(ServiceFilter::IsNull(column(&args[0])?, true)),
            Op::Not if args[0].op == Op::IsNull => Some(ServiceFilter::IsNull(column(&args[0].args[0])?, false)),
            Op::Column(_) => compare(expr, Comparison::Equal, &Expr::bool(true)),
            Op::Compare(comparison) => {
                compare(&args[0], *comparison, &args[1]).or_else(|| compare(&args[1], mirrored(*comparison), &args[0]))
            }
            Op::InList => {
                let equalities = args[1..].iter().map(|value| compare(&args[0], Comparison::Equal, value));
                equalities.collect::<Option<_>>().map(ServiceFilter::Any)
            }
            Op::InKeys(rows) => self.keys(args.iter().map(column).collect::<Option<_>>()?, rows),
            _ => None,
        }
    }

    fn keys(&self, positions: Vec<usize>, rows: &[Vec<Owned>]) -> Option<ServiceFilter> {
        let columns = positions.iter().map(|position| &self.table.columns[*position]).collect_vec();
        let mut filters = Vec::new();
        let mut forms = HashSet::new();
        for parts in rows.iter().map(|row| row.iter().zip(&columns)) {
            let equality = |(value, column): (&Owned, &&Column)| {
                Some(format!("{} eq {}", column.name, literal(value, column, self.version)?))
            };
            filters.push(format!("({})", parts.clone().map(equality).collect::<Option<Vec<_>>>()?.join(" and ")));
            forms.insert(parts.map(|(value, column)| comparable(value, &column.ty).ok()).collect::<Option<_>>()?);
        }
        Some(ServiceFilter::Keys(positions, filters, forms))
    }

    fn written(&self, condition: &ServiceFilter) -> String {
        let joined = |parts: &[ServiceFilter], word: &str| {
            format!("({})", parts.iter().map(|part| self.written(part)).join(word))
        };
        match condition {
            ServiceFilter::Compare(position, comparison, value) => {
                let column = &self.table.columns[*position];
                let constant = literal(value, column, self.version).unwrap_or_default();
                format!("{} {} {constant}", column.name, operator(*comparison).0)
            }
            ServiceFilter::IsNull(position, is) => {
                format!("{} {} null", self.table.columns[*position].name, if *is { "eq" } else { "ne" })
            }
            ServiceFilter::All(parts) => joined(parts, " and "),
            ServiceFilter::Any(parts) => joined(parts, " or "),
            ServiceFilter::Keys(_, filters, _) => format!("({})", filters.join(" or ")),
        }
    }

    pub fn filter(&self) -> Option<String> {
        (!self.conditions.is_empty()).then(|| self.conditions.iter().map(|part| self.written(part)).join(" and "))
    }

    /// Returns the columns to request: those read or tested, and the key, without which SAP's extractors merge rows.
    pub fn selected(&self) -> Vec<usize> {
        fn tested(condition: &ServiceFilter) -> Vec<usize> {
            match condition {
                ServiceFilter::Compare(position, ..) | ServiceFilter::IsNull(position, _) => vec![*position],
                ServiceFilter::All(parts) | ServiceFilter::Any(parts) => parts.iter().flat_map(tested).collect(),
                ServiceFilter::Keys(positions, ..) => positions.clone(),
            }
        }
        let given = self.columns.iter().chain(&self.table.key).copied();
        given.chain(self.conditions.iter().flat_map(tested)).sorted().dedup().collect()
    }

    /// Returns the keys that the query is limited to, if it lists any for the columns at these positions.
    pub fn keys_asked_for(&self, key: &[usize]) -> Option<&HashSet<Vec<String>>> {
        self.conditions.iter().find_map(|condition| match condition {
            ServiceFilter::Keys(positions, _, forms) if positions == key => Some(forms),
            _ => None,
        })
    }

    /// Splits a query with a long list of keys into several, whose URLs are short enough.
    pub fn in_parts(&self, plan: &Plan) -> Vec<ServiceQuery<'a>> {
        let (
            Node::Filter { predicate: Expr { op: Op::InKeys(rows), .. }, .. },
            Some(ServiceFilter::Keys(positions, filters, _)),
        ) = (&plan.node, self.conditions.last())
        else {
            return vec![self.clone()];
        };
        let per_part = (KEYS_BYTES / filters.iter().map(String::len).max().unwrap_or(1)).max(1);
        let others = &self.conditions[..self.conditions.len() - 1];
        let part = |rows| {
            let conditions = others.iter().cloned().chain(self.keys(positions.clone(), rows)).collect();
            ServiceQuery { table: self.table, columns: self.columns.clone(), conditions, version: self.version }
        };
        rows.chunks(per_part).map(part).collect()
    }

    /// Tests a row against the conditions again. `row` has a value for each of the table's columns.
    pub fn keeps(&self, row: &[Owned]) -> Result<bool> {
        self.conditions.iter().try_fold(true, |all, condition| Ok(all && self.holds(condition, row)?))
    }

    fn holds(&self, condition: &ServiceFilter, row: &[Owned]) -> Result<bool> {
        let form = |value: &Value, position: usize| comparable(value, &self.table.columns[position].ty);
        Ok(match condition {
            ServiceFilter::Compare(position, comparison, value) => {
                !row[*position].is_null()
                    && operator(*comparison).1(form(&row[*position], *position)?.cmp(&form(value, *position)?))
            }
            ServiceFilter::IsNull(position, is) => row[*position].is_null() == *is,
            ServiceFilter::All(parts) => {
                parts.iter().map(|part| self.holds(part, row)).process_results(|mut parts| parts.all(|holds| holds))?
            }
            ServiceFilter::Any(parts) => {
                parts.iter().map(|part| self.holds(part, row)).process_results(|mut parts| parts.any(|holds| holds))?
            }
            ServiceFilter::Keys(positions, _, forms) => {
                let key = positions.iter().map(|position| form(&row[*position], *position));
                positions.iter().all(|position| !row[*position].is_null())
                    && forms.contains(&key.collect::<Result<Vec<_>>>()?)
            }
        })
    }
}
