//! One of a target's `tests`.

use itertools::Itertools;

use super::Placed;
use super::flow::dotted;
use super::target::{column, columns};
use super::yaml::{Content, YamlNode, each};
use crate::error::{Result, Span};
use crate::plan::catalog::Name;
use crate::plan::parse::SqlText;
use crate::value::interval::Interval;

const RULES: [&str; 7] = ["unique", "not_null", "accepted", "references", "fresh", "check", "sql"];
/// A test without a name of its own is named after this much of its SQL.
const LONGEST_QUOTE: usize = 60;

#[derive(Clone)]
pub struct DataTest {
    pub name: String,
    pub rule: TestRule,
    /// Set if rows that break it are only reported.
    pub only_warns: bool,
    pub span: Span,
}

#[derive(Clone)]
pub enum TestRule {
    Unique(Vec<Placed<Name>>),
    NotNull(Vec<Placed<Name>>),
    /// Each column comes with the values that it may have.
    Accepted(Vec<(Placed<Name>, Vec<String>)>),
    References(Vec<Reference>),
    /// Each column comes with the greatest age of its newest value.
    Fresh(Vec<(Placed<Name>, Interval)>),
    Check(SqlText),
    Sql(SqlText),
}

/// A foreign key that the test stands in for.
#[derive(Clone)]
pub struct Reference {
    pub table: Vec<Name>,
    /// Each of the target's columns, with the other table's.
    pub columns: Vec<(Placed<Name>, Name)>,
}

impl DataTest {
    /// Returns the SQL that the user wrote, if any.
    pub fn sql(&self) -> Option<&SqlText> {
        if let TestRule::Check(sql) | TestRule::Sql(sql) = &self.rule { Some(sql) } else { None }
    }

    /// Lists the steps and tables that the test reads.
    pub fn table_names(&self) -> Vec<Vec<Name>> {
        match &self.rule {
            TestRule::References(references) => references.iter().map(|reference| reference.table.clone()).collect(),
            _ => self.sql().map(SqlText::table_names).unwrap_or_default(),
        }
    }
}

impl TestRule {
    fn subject(&self) -> String {
        let names = |columns: Vec<&Placed<Name>>| columns.iter().map(|name| &name.value).join(", ");
        match self {
            TestRule::Unique(columns) | TestRule::NotNull(columns) => names(columns.iter().collect()),
            TestRule::Accepted(entries) => names(entries.iter().map(|(name, _)| name).collect()),
            TestRule::Fresh(entries) => names(entries.iter().map(|(name, _)| name).collect()),
            TestRule::References(all) => names(all.iter().flat_map(|one| &one.columns).map(|(name, _)| name).collect()),
            TestRule::Check(sql) | TestRule::Sql(sql) => {
                let line = sql.text.split_whitespace().join(" ");
                let end = line.floor_char_boundary(LONGEST_QUOTE);
                format!("{}{}", &line[..end], if end < line.len() { "..." } else { "" })
            }
        }
    }
}

fn some<T>(node: &YamlNode, items: Vec<T>) -> Result<Vec<T>> {
    if items.is_empty() { Err(node.mistake("this cannot be empty")) } else { Ok(items) }
}

fn accepted(name: &YamlNode, values: &YamlNode) -> Result<(Placed<Name>, Vec<String>)> {
    let listed = values.items().iter().filter(|value| !matches!(value.content, Content::Null));
    Ok((column(name)?, some(values, each(listed, YamlNode::string)?)?))
}

/// Entries that name different columns of one table make one key.
fn references(node: &YamlNode) -> Result<Vec<Reference>> {
    let entries = node.each_entry(|own, other| {
        let mut table = dotted(other)?;
        let lacks_table = || other.mistake("this names no table").hint("write DATASTORE.TABLE.COLUMN");
        let referenced = table.pop().filter(|_| !table.is_empty()).ok_or_else(lacks_table)?;
        Ok((table, (column(own)?, referenced)))
    })?;
    let mut references: Vec<Reference> = Vec::new();
    for (table, pair) in some(node, entries)? {
        let is_part = |known: &&mut Reference| {
            known.table == table && known.columns.iter().all(|(_, other)| other.folded() != pair.1.folded())
        };
        match references.last_mut().filter(is_part) {
            Some(known) => known.columns.push(pair),
            None => references.push(Reference { table, columns: vec![pair] }),
        }
    }
    Ok(references)
}

fn greatest_age(name: &YamlNode, age: &YamlNode) -> Result<(Placed<Name>, Interval)> {
    let text = age.text()?;
    let interval = Interval::parse(text).ok().filter(|interval| interval.span() > 0 && text.parse::<f64>().is_err());
    Ok((column(name)?, interval.ok_or_else(|| age.mistake("expected a length of time, such as `26 hours`"))?))
}

fn rule(key: &str, node: &YamlNode) -> Result<TestRule> {
    Ok(match key {
        "unique" => TestRule::Unique(some(node, columns(node)?)?),
        "not_null" => TestRule::NotNull(some(node, columns(node)?)?),
        "accepted" => TestRule::Accepted(some(node, node.each_entry(accepted)?)?),
        "references" => TestRule::References(references(node)?),
        "fresh" => TestRule::Fresh(some(node, node.each_entry(greatest_age)?)?),
        "check" => TestRule::Check(node.sql().and_then(|sql| sql.expr().map(|_| sql))?),
        _ => TestRule::Sql(node.sql().and_then(|sql| sql.query().map(|_| sql))?),
    })
}

pub fn read(node: &YamlNode) -> Result<DataTest> {
    let mut fields = node.fields(&[&RULES[..], &["name", "severity"]].concat());
    let name = fields.optional("name", YamlNode::string);
    let only_warns = fields.or_default("severity", |node| node.choice("severity", &[("error", false), ("warn", true)]));
    let key = match RULES.into_iter().filter(|key| node.get(key).is_some()).collect_vec()[..] {
        [only] => only,
        [first, second, ..] => {
            let mistake = node.mistake(format!("a test cannot have both `{first}` and `{second}`"));
            return Err(mistake.hint("start each test with its own dash"));
        }
        [] => {
            fields.finish(Some(()))?;
            return Err(node.mistake("this test has no rule").hint(format!("choose from: {}", RULES.join(", "))));
        }
    };
    let rule = fields.required(key, |node| rule(key, node));
    fields.finish(rule.map(|rule| DataTest {
        name: name.unwrap_or_else(|| format!("{key}({})", rule.subject())),
        rule,
        only_warns,
        span: node.span.clone(),
    }))
}
