//! Binds a flow's unit tests. Each is the flow's own query, with the given rows in place of every table.

use std::collections::HashMap;

use itertools::Itertools;

use super::bound::BoundFlow;
use super::{Planner, conversion};
use crate::error::{Error, Result, Span};
use crate::plan::bind::path_of;
use crate::plan::catalog::{Name, Table, TableKind};
use crate::plan::rules::replace_tables;
use crate::plan::{Expr, Field, Node, Origin, Plan};
use crate::project::{Flow, Placed, UnitTest, WrittenRow, each};
use crate::value::{Column, Owned, Type, Value};

pub struct BoundUnitTest {
    pub name: String,
    pub span: Span,
    /// The query for the columns that are compared.
    pub found: Plan,
    pub expected: Vec<Vec<Owned>>,
}

/// Reads a row as these columns. Those that it does not name are NULL.
fn values(row: &WrittenRow, columns: &[Column]) -> Result<Vec<Owned>> {
    let mut values = vec![Value::Null; columns.len()];
    each(row, |(name, text)| {
        let position = name.position_in(columns)?;
        let column = &columns[position];
        // MySQL keeps booleans as numbers.
        let is_flag = |text: &str| column.ty.is_integer() && ["true", "false"].contains(&text.to_lowercase().as_str());
        let read =
            |text: &str| conversion::written_value(text, if is_flag(text) { &Type::Bool } else { &column.ty }, column);
        let value = text.value.as_deref().map(read).transpose();
        values[position] =
            value.map_err(|error| error.instead("write a value of that type").at(&text.span))?.unwrap_or(Value::Null);
        Ok(())
    })?;
    Ok(values)
}

fn table_of(rows: &[WrittenRow], columns: &[Column]) -> Result<Plan> {
    let literals =
        |row: Vec<Owned>| row.into_iter().zip(columns).map(|(value, to)| Expr::literal(value, to.ty.clone())).collect();
    let mut listed = each(rows, |row| values(row, columns))?;
    if rows.is_empty() {
        listed.push(vec![Value::Null; columns.len()]);
    }
    let fields = columns.iter().map(|column| Field::new(&column.name, column.ty.clone())).collect();
    let node = Node::Values { rows: listed.into_iter().map(literals).collect() };
    Ok(Plan { node, fields, origin: Origin::default() }.filter([Expr::bool(!rows.is_empty())]))
}

fn step_named<'b>(flow: &Flow, bound: &'b BoundFlow, name: &Name) -> Option<&'b Plan> {
    bound.steps.get(flow.steps.iter().position(|step| name.matches(&step.name))?)
}

impl<'a> Planner<'a> {
    /// There are none while a table with `if_none: skip` has no file that would tell its columns.
    pub fn unit_tests(&'a self, flow: &'a Flow) -> Result<Vec<BoundUnitTest>> {
        if flow.unit_tests.is_empty() {
            return Ok(vec![]);
        }
        let bound = match self.bound(flow) {
            Err(_) if self.why_idle(flow).is_some() => return Ok(vec![]),
            bound => bound?,
        };
        each(&flow.unit_tests, |test| self.unit_test(flow, &bound, test).map_err(|error| error.at(&test.span)))
    }

    /// Returns the rows that the test is of.
    fn subject(&self, flow: &Flow, bound: &BoundFlow, test: &UnitTest) -> Result<Plan> {
        let tables = || bound.targets.iter().map(|target| target.target.table.value.to_string());
        match (&test.step, &test.table, &bound.targets[..]) {
            (Some(Placed { value: name, span }), ..) => step_named(flow, bound, name).cloned().ok_or_else(|| {
                let steps = flow.steps.iter().map(|step| &step.name);
                Error::project(format!("the flow has no step `{name}`")).suggest(&name.text, steps).at(span)
            }),
            (_, Some(Placed { value: path, span }), targets) => {
                let place = |path| self.datastores.table_identity(path).ok();
                let own = self.datastores.as_loaded_here(path);
                let found = targets.iter().find(|target| place(&target.target.table.value) == place(&own));
                let unknown =
                    || Error::project(format!("{path} is no target of this flow")).suggest(&path.to_string(), tables());
                found.map(|target| target.result.clone()).ok_or_else(|| unknown().at(span))
            }
            (_, _, [only]) => Ok(only.result.clone()),
            _ => Err(Error::project("the flow has several targets, so the unit test must say which rows it expects")
                .hint("add `table:` or `step:` to it")),
        }
    }

    fn unit_test(&'a self, flow: &Flow, bound: &BoundFlow, test: &UnitTest) -> Result<BoundUnitTest> {
        let datastores = self.datastores.project.datastores.keys().cloned().collect_vec();
        let place = |table: &Table| self.datastores.identity_of(&table.datastore, table.name.clone());
        let mut steps = HashMap::new();
        let mut tables = Vec::new();
        each(&test.given, |(name, rows)| {
            let step = if let [only] = &name.value[..] { step_named(flow, bound, only) } else { None };
            if let Some(reader @ Plan { node: Node::Shared { step, .. }, .. }) = step {
                steps.insert(step.id, table_of(rows, &reader.columns())?);
                return Ok(());
            }
            let table = path_of(&name.value, &datastores, flow.datastore.as_deref()).and_then(|path| self.table(&path));
            let table = table.map_err(|error| error.at(&name.span))?;
            tables.push((place(&table)?, table_of(rows, &table.columns)?));
            Ok(())
        })?;
        if !bound.has_variables {
            return Err(Error::project(
                "a unit test cannot give rows to a variable's query that stands where a constant must",
            )
            .hint("set the variable with --var"));
        }
        let subject = self.subject(flow, bound, test)?;
        let columns = subject.columns();
        let named = test.expect.iter().flatten().map(|(name, _)| name.position_in(&columns));
        let compared =
            each(named, |position| position)?.into_iter().unique().map(|position| subject.fields[position].clone());
        let compared = Some(compared.collect_vec()).filter(|named| !named.is_empty()).unwrap_or(subject.fields.clone());
        let unbounded =
            compared.iter().map(|field| Column::new(&field.column.name, field.column.ty.unbounded())).collect_vec();
        let expected = each(&test.expect, |row| values(row, &unbounded))?;
        let found = replace_tables::apply(replace_tables::steps(subject.select(&compared), &steps), |table| {
            if matches!(table.kind, TableKind::Native(_)) {
                return Err(Error::project(
                    "a unit test cannot run `native:` SQL, since that reads the database's tables",
                )
                .hint("name that step under `given:`, with the rows that it would give"));
            }
            let own = place(table)?;
            let given = tables.iter().find(|(place, _)| *place == own).map(|(_, rows)| rows.clone());
            given.map_or_else(|| table_of(&[], &table.columns), Ok).map(Some)
        })?;
        Ok(BoundUnitTest { name: test.name.clone(), span: test.span.clone(), found, expected })
    }
}
