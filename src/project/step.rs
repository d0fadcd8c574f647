//! One of a flow's `steps`: a query, a transform of a query's rows, or a series.

use itertools::Itertools;

use super::flow::{TableNames, dotted, name};
use super::sql_files;
use super::target::{columns, row_limit};
use super::yaml::{YamlNode, each};
use crate::error::Result;
use crate::plan::bind::transform::{
    ColumnName, Hierarchy, HierarchyShape, LookedUp, Lookup, Outlet, Pivot, Rule, SendTo, Transform, Unpivot,
    Validation,
};
use crate::plan::catalog::Name;
use crate::plan::parse::SqlText;
use crate::value::time;

const TRANSFORMS: [&str; 5] = ["validate", "lookup", "pivot", "unpivot", "hierarchy"];
const SOURCES: [&str; 5] = ["sql", "file", "from", "numbers", "dates"];
const USUAL_DEPTH: u16 = 100;
/// The limit on `max_depth`. Databases stop a recursion by themselves soon after this depth.
const GREATEST_DEPTH: u16 = 900;

#[derive(Clone)]
pub struct FlowStep {
    pub name: String,
    /// The step's query, or the input of its transform.
    pub sql: SqlText,
    pub native: Option<String>,
    pub transform: Option<Transform>,
    pub stage: Option<String>,
}

/// Reads one entry of `steps`. A validation with `failed` gives two steps, and the failed rows come first.
pub fn read(name: &YamlNode, node: &YamlNode, names: &TableNames) -> Result<Vec<FlowStep>> {
    let name = name.string()?;
    if !node.is_map() {
        return Ok(vec![FlowStep { name, sql: node.sql()?, native: None, transform: None, stage: None }]);
    }
    let mut fields = node.fields(&[&SOURCES[..], &TRANSFORMS, &["native", "stage"]].concat());
    for keys in [&SOURCES[..], &TRANSFORMS] {
        if let [first, second, ..] = keys.iter().filter(|key| node.get(key).is_some()).collect_vec()[..] {
            let mistake = node.mistake(format!("a step cannot have both `{first}` and `{second}`"));
            return Err(mistake.hint("write two steps"));
        }
    }
    let native = fields.optional("native", |given| match node.get("sql").or(node.get("file")) {
        Some(_) => names.datastore(given),
        None => Err(given.mistake("`native` goes with `sql` or `file`")),
    });
    let stage = fields.optional("stage", |node| names.datastore(node));
    let validation = fields.optional("validate", validation);
    let transform = (validation.clone().map(|(validation, _)| Transform::Validate(validation, Outlet::Passed)))
        .or(fields.optional("lookup", lookup))
        .or(fields.optional("pivot", pivot))
        .or(fields.optional("unpivot", unpivot))
        .or(fields.optional("hierarchy", hierarchy));
    let sql = match SOURCES.into_iter().find(|key| node.get(key).is_some()) {
        Some("numbers") => fields.required("numbers", numbers),
        Some("dates") => fields.required("dates", dates),
        Some("sql") => fields.required("sql", YamlNode::sql),
        Some("file") => fields.required("file", |node| sql_files::read(node, &names.project.folder)),
        None if transform.is_none() => fields.required("sql", YamlNode::sql),
        _ => fields.required("from", all_of),
    };
    let step = fields.finish(sql.map(|sql| FlowStep { name, sql, native, transform, stage }))?;
    let failed = validation.and_then(|(validation, failed)| {
        let transform = Some(Transform::Validate(validation, Outlet::Failed));
        Some(FlowStep { name: failed?, transform, ..step.clone() })
    });
    Ok(failed.into_iter().chain([step]).collect())
}

/// Returns the query that selects all rows of the step or table that `node` names.
fn all_of(node: &YamlNode) -> Result<SqlText> {
    let parts = dotted(node)?;
    Ok(SqlText::written_for(&node.span, format!("select * from {}", parts.iter().map(Name::in_sql).join("."))))
}

fn expression(node: &YamlNode) -> Result<SqlText> {
    node.sql().and_then(|sql| sql.expr().map(|_| sql))
}

fn new_name(node: &YamlNode) -> Result<String> {
    name(node).map(|name| name.folded())
}

fn column(node: &YamlNode) -> Result<ColumnName> {
    Ok(ColumnName { name: name(node)?, span: node.span.clone() })
}

fn column_list(node: &YamlNode) -> Result<Vec<ColumnName>> {
    Ok(columns(node)?.into_iter().map(|column| ColumnName { name: column.value, span: column.span }).collect())
}

fn some<T>(node: &YamlNode, items: Vec<T>) -> Result<Vec<T>> {
    if items.is_empty() { Err(node.mistake("this cannot be empty")) } else { Ok(items) }
}

/// Reads a validation, and the name of the step for its failed rows.
fn validation(node: &YamlNode) -> Result<(Validation, Option<String>)> {
    let mut fields = node.fields(&["rules", "failed", "max_failures"]);
    let rules = fields.required("rules", |node| some(node, node.each_entry(rule)?));
    let failed = fields.optional("failed", YamlNode::string);
    let max_failures = fields.optional("max_failures", row_limit);
    fields.finish(rules.map(|rules| (Validation { rules, max_failures }, failed)))
}

fn rule(name: &YamlNode, node: &YamlNode) -> Result<Rule> {
    let name = name.string()?;
    if !node.is_map() {
        return Ok(Rule { name, check: expression(node)?, send_to: SendTo::Fail, substitutes: vec![] });
    }
    let mut fields = node.fields(&["check", "send_to", "substitute"]);
    let check = fields.required("check", expression);
    let choices = [("fail", SendTo::Fail), ("pass", SendTo::Pass), ("both", SendTo::Both)];
    let send_to = fields.optional("send_to", |node| node.choice("choice", &choices)).unwrap_or(SendTo::Fail);
    let substitutes = fields.or_default("substitute", |node| match send_to {
        SendTo::Fail => Err(node.mistake("only rows that pass get a substitute").hint("add `send_to: pass` or `both`")),
        _ => node.each_entry(|name, value| Ok((column(name)?, expression(value)?))),
    });
    fields.finish(check.map(|check| Rule { name, check, send_to, substitutes }))
}

fn lookup(node: &YamlNode) -> Result<Transform> {
    let mut fields = node.fields(&["table", "match", "order_by", "columns"]);
    let rows = fields.required("table", all_of);
    let condition = fields.required("match", expression);
    let order = fields.optional("order_by", |node| node.sql().and_then(|sql| sql.sort_keys().map(|_| sql)));
    let columns = fields.required("columns", |node| {
        let copied = |column: ColumnName| LookedUp {
            name: column.name.folded(),
            value: SqlText::written_for(&column.span, column.name.in_sql()),
            default: None,
        };
        match node.is_map() {
            true => some(node, node.each_entry(looked_up)?),
            false => some(node, column_list(node)?.into_iter().map(copied).collect()),
        }
    });
    let lookup = |((rows, condition), columns)| Transform::Lookup(Lookup { rows, condition, order, columns });
    fields.finish(rows.zip(condition).zip(columns).map(lookup))
}

fn looked_up(key: &YamlNode, node: &YamlNode) -> Result<LookedUp> {
    if !node.is_map() {
        return Ok(LookedUp { name: new_name(key)?, value: expression(node)?, default: None });
    }
    let mut fields = node.fields(&["value", "default"]);
    let value = fields.optional("value", expression).unwrap_or(SqlText::written_for(&key.span, name(key)?.in_sql()));
    let default = fields.optional("default", expression);
    fields.finish(Some(LookedUp { name: new_name(key)?, value, default }))
}

fn pivot(node: &YamlNode) -> Result<Transform> {
    let mut fields = node.fields(&["group_by", "label_column", "labels", "values"]);
    let group_by = fields.or_default("group_by", column_list);
    let label_column = fields.required("label_column", column);
    let labels = fields.required("labels", |node| match node.is_map() {
        true => some(node, node.each_entry(|name, value| Ok((new_name(name)?, value.string()?)))?),
        false => some(node, each(node.items(), |value| Ok((value.text()?.to_lowercase(), value.string()?)))?),
    });
    let values = fields.required("values", |node| match node.is_map() {
        true => some(node, node.each_entry(|name, value| Ok((new_name(name)?, expression(value)?)))?),
        false => Ok(vec![(String::new(), expression(node)?)]),
    });
    let pivot = |((label_column, labels), values)| Transform::Pivot(Pivot { group_by, label_column, labels, values });
    fields.finish(label_column.zip(labels).zip(values).map(pivot))
}

fn unpivot(node: &YamlNode) -> Result<Transform> {
    let mut fields = node.fields(&["label_column", "labels", "values", "keep_nulls"]);
    let label_column = fields.required("label_column", new_name);
    let labels = fields.optional("labels", |node| each(node.items(), YamlNode::string));
    let keeps_nulls = fields.optional("keep_nulls", YamlNode::flag).unwrap_or(true);
    let values = fields.required("values", |node| {
        let values = node.each_entry(|name, list| Ok((new_name(name)?, some(list, column_list(list)?)?)))?;
        let values = some(node, values)?;
        let labels = labels.unwrap_or_else(|| values[0].1.iter().map(|column| column.name.text.clone()).collect());
        match values.iter().all(|(_, columns)| columns.len() == labels.len()) {
            true => Ok((labels, values)),
            false => Err(node.mistake(format!("each list needs a column for each of the {} labels", labels.len()))),
        }
    });
    let unpivot =
        |(label_column, (labels, values))| Transform::Unpivot(Unpivot { label_column, labels, values, keeps_nulls });
    fields.finish(label_column.zip(values).map(unpivot))
}

fn hierarchy(node: &YamlNode) -> Result<Transform> {
    let mut fields = node.fields(&["node", "parent", "shape", "max_depth"]);
    let ends = fields.required("node", column).zip(fields.required("parent", column));
    let shapes = [("pairs", HierarchyShape::Pairs), ("levels", HierarchyShape::Levels)];
    let shape = fields.optional("shape", |node| node.choice("shape", &shapes)).unwrap_or(HierarchyShape::Pairs);
    let depth = |node: &YamlNode| {
        let depth = node.text()?.parse().ok().filter(|depth| (1..=GREATEST_DEPTH).contains(depth));
        depth.ok_or_else(|| node.mistake(format!("expected a number from 1 to {GREATEST_DEPTH}, which is the limit")))
    };
    let max_depth = match shape {
        HierarchyShape::Pairs => fields.optional("max_depth", depth).or(Some(USUAL_DEPTH)),
        HierarchyShape::Levels => fields.required("max_depth", depth),
    };
    let hierarchy = |((node, parent), max_depth)| Transform::Hierarchy(Hierarchy { node, parent, shape, max_depth });
    fields.finish(ends.zip(max_depth).map(hierarchy))
}

/// Reads an expression and prints it anew in parentheses, so that a trailing comment cannot swallow other SQL.
fn operand(node: &YamlNode) -> Result<String> {
    Ok(format!("({})", node.sql()?.expr()?))
}

fn series_column(node: &YamlNode) -> Result<String> {
    new_name(node).map(|name| Name::exact(name).to_string())
}

fn numbers(node: &YamlNode) -> Result<SqlText> {
    let mut fields = node.fields(&["first", "last", "every", "column"]);
    let first = fields.optional("first", operand).unwrap_or("1".into());
    let last = fields.required("last", operand);
    let every = fields.optional("every", operand).unwrap_or("1".into());
    let column = fields.optional("column", series_column).unwrap_or("n".into());
    let sql = last.map(|last| format!("select n as {column} from generate_series({first}, {last}, {every}) as n"));
    fields.finish(sql.map(|sql| SqlText::written_for(&node.span, sql)))
}

/// Each date is counted from the first, so that a short month does not pull the later ones back.
fn dates(node: &YamlNode) -> Result<SqlText> {
    // As SQL, `2026-01-31` would be a subtraction.
    let date = |node: &YamlNode| match time::parse(node.text()?) {
        Some(written) => Ok(format!("date '{}'", time::format_date(written.days)?)),
        None => Ok(format!("cast({} as date)", operand(node)?)),
    };
    let mut fields = node.fields(&["first", "last", "every", "column"]);
    let ends = fields.required("first", date).zip(fields.required("last", date));
    let periods = [("day", (0, 1)), ("week", (0, 7)), ("month", (1, 28)), ("quarter", (3, 89)), ("year", (12, 365))];
    let (months, least_days) = fields.optional("every", |node| node.choice("period", &periods)).unwrap_or((0, 1));
    let column = fields.optional("column", series_column).unwrap_or("\"day\"".into());
    let sql = ends.map(|(first, last)| {
        let date = match months {
            0 => format!("{first} + {least_days} * n"),
            _ => format!("cast({first} + interval '1 month' * ({months} * n) as date)"),
        };
        let counts = format!("generate_series(0, ({last} - {first}) / {least_days})");
        format!("select {date} as {column} from {counts} as n where {date} <= {last}")
    });
    fields.finish(sql.map(|sql| SqlText::written_for(&node.span, sql)))
}
