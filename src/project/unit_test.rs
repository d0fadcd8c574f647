//! A flow's `unit_tests`.

use super::Placed;
use super::flow::{TableNames, dotted};
use super::target::column;
use super::yaml::{Content, YamlNode, each};
use crate::error::{Result, Span};
use crate::plan::catalog::{Name, Path};

/// Each column with its value as it is written. `None` is NULL.
pub type WrittenRow = Vec<(Placed<Name>, Placed<Option<String>>)>;

pub struct UnitTest {
    pub name: String,
    pub span: Span,
    /// The rows of each table or step that has any.
    pub given: Vec<(Placed<Vec<Name>>, Vec<WrittenRow>)>,
    pub expect: Vec<WrittenRow>,
    /// With neither a step nor a table, the test is of the flow's only target.
    pub step: Option<Placed<Name>>,
    pub table: Option<Placed<Path>>,
}

fn rows(node: &YamlNode) -> Result<Vec<WrittenRow>> {
    let cell = |name: &YamlNode, value: &YamlNode| {
        let text = (!matches!(value.content, Content::Null)).then(|| value.string()).transpose();
        let text = text.map_err(|error| error.hint("put quotes around JSON or an array"))?;
        Ok((column(name)?, value.placed(text)))
    };
    each(node.items(), |row| row.each_entry(cell))
}

fn read(position: usize, node: &YamlNode, names: &TableNames) -> Result<UnitTest> {
    let mut fields = node.fields(&["name", "given", "expect", "step", "table"]);
    let name = fields.optional("name", YamlNode::string).unwrap_or_else(|| format!("unit test {}", position + 1));
    let given = fields
        .or_default("given", |node| node.each_entry(|name, given| Ok((name.placed(dotted(name)?), rows(given)?))));
    let step = fields.optional("step", column);
    let table = fields.optional("table", |node| match step {
        Some(_) => Err(node.mistake("a unit test is of a `step` or of a `table`, and not of both")),
        None => names.table(node),
    });
    let expect = fields.required("expect", rows);
    fields.finish(expect.map(|expect| UnitTest { name, span: node.span.clone(), given, expect, step, table }))
}

pub fn read_all(node: &YamlNode, names: &TableNames) -> Result<Vec<UnitTest>> {
    each(node.items().iter().enumerate(), |(position, node)| read(position, node, names))
}
