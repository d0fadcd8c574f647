//! What an export holds, whichever of the two formats it has.

use std::collections::BTreeMap;

use super::tokens::Token;
use super::validation::{self, ExportedRule};

pub type Expression = Vec<Token>;

/// An object's options, by name in lower case. An option has one value for each of the object's configurations.
#[derive(Clone, Default)]
pub struct ObjectOptions {
    values: BTreeMap<String, Vec<String>>,
    /// The rules that a Validation holds in a nested option.
    pub rules: Vec<ExportedRule>,
}

impl ObjectOptions {
    pub fn add(&mut self, name: &str, value: &str) {
        let name = name.to_lowercase();
        let value = value.to_owned();
        if name.starts_with("ui_") {
            return;
        }
        // An option's value may be an XML document that holds further options.
        match roxmltree::Document::parse(if crate::store::xml::is_shallow(&value) { &value } else { "" }) {
            Ok(nested) => self.add_leaves(nested.root_element()),
            Err(_) => self.values.entry(name).or_default().push(value),
        }
    }

    pub fn add_leaves(&mut self, parent: roxmltree::Node) {
        self.rules.extend(validation::rules(parent));
        for leaf in parent.descendants().filter(|node| node.is_element() && node.first_element_child().is_none()) {
            let text = leaf.children().filter(roxmltree::Node::is_text).filter_map(|part| part.text()).collect();
            self.values.entry(leaf.tag_name().name().to_lowercase()).or_default().push(text);
        }
    }

    /// Returns the option's first value, or empty text if it is not set.
    pub fn get(&self, name: &str) -> &str {
        self.values.get(name).and_then(|values| values.first()).map_or("", String::as_str)
    }

    pub fn flag(&self, name: &str) -> Option<bool> {
        let is_one_of = |words: [&str; 3]| words.iter().any(|word| word.eq_ignore_ascii_case(self.get(name).trim()));
        Some(is_one_of(["yes", "true", "1"])).filter(|is_on| *is_on || is_one_of(["no", "false", "0"]))
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.flag(name) == Some(true)
    }

    pub fn varies(&self, name: &str) -> bool {
        self.values.get(name).is_some_and(|values| values.iter().any(|value| *value != values[0]))
    }

    /// Returns the names of the options that have a value.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let set = self.values.iter().filter(|(_, values)| values.iter().any(|value| !value.trim().is_empty()));
        set.map(|(name, _)| name.as_str())
    }
}

/// A column, parameter or variable.
#[derive(Clone, Default)]
pub struct ExportedField {
    pub name: String,
    /// The type in downflow's SQL. It is empty if downflow has no matching type.
    pub ty: String,
    pub is_key: bool,
    pub is_output: bool,
}

pub fn sql_type(name: &str, sizes: &[u32]) -> String {
    match (name.to_lowercase().as_str(), sizes) {
        ("varchar" | "char" | "nvarchar", [length @ (1..), ..]) => format!("varchar({length})"),
        ("varchar" | "char" | "nvarchar" | "long", _) => "text".into(),
        ("decimal" | "numeric", [precision @ (1..), scale @ ..]) => {
            format!("numeric({precision}, {})", scale.first().unwrap_or(&0))
        }
        ("decimal" | "numeric", _) => "numeric".into(),
        ("int" | "integer", _) => "integer".into(),
        ("double" | "float", _) => "double precision".into(),
        ("datetime" | "timestamp", _) => "timestamp".into(),
        (same @ ("real" | "date" | "time"), _) => same.into(),
        _ => String::new(),
    }
}

/// Returns the SQL for the type that the tokens start with, such as `DECIMAL(10, 2)`.
pub fn written_type(tokens: &[Token]) -> String {
    let size = |token: &Token| if let Token::Number(digits) = token { digits.parse().ok() } else { None };
    let sizes: Vec<u32> = tokens.get(1).and_then(Token::group).unwrap_or(&[]).iter().filter_map(size).collect();
    sql_type(tokens.first().and_then(Token::name).unwrap_or(""), &sizes)
}

pub struct ExportedTableName {
    pub datastore: String,
    pub owner: String,
    pub name: String,
}

pub enum Stored {
    Table(ExportedTableName),
    File { format: String, name: String },
}

pub enum ExportedSource {
    View(String),
    Join { is_outer: bool, sides: Box<[ExportedSource; 2]>, on: Expression },
}

#[derive(Default)]
pub struct ExportedSelect {
    pub is_distinct: bool,
    pub values: Vec<Expression>,
    pub from: Vec<ExportedSource>,
    pub filter: Expression,
    pub groups: Vec<Expression>,
    pub order: Vec<Expression>,
}

pub enum Operation {
    Read(Stored),
    Query(ExportedSelect),
    Transform(String),
    Load(Stored),
    /// A node that is not understood, with a description of it for the report.
    Unknown(String),
}

/// The rows that one node hands to another.
#[derive(Default)]
pub struct View {
    pub name: String,
    pub columns: Vec<ExportedField>,
}

pub struct DataflowNode {
    pub operation: Operation,
    pub inputs: Vec<String>,
    pub outputs: Vec<View>,
    pub options: ObjectOptions,
}

#[derive(Default)]
pub struct Dataflow {
    pub name: String,
    pub parameters: Vec<ExportedField>,
    pub nodes: Vec<DataflowNode>,
}

pub enum ScriptStatement {
    Call {
        name: String,
        arguments: Vec<Expression>,
    },
    Assign {
        variable: String,
        value: Expression,
    },
    Return(Expression),
    /// Only functions have these. The second branch is the ELSE.
    If {
        condition: Expression,
        branches: [Vec<ScriptStatement>; 2],
    },
    /// A statement that is not understood. Its description never quotes it, since scripts hold passwords.
    Unknown(String),
}

#[derive(Clone, Copy, PartialEq)]
pub enum ProcedureKind {
    Job,
    Workflow,
    Function,
}

pub struct Procedure {
    pub kind: ProcedureKind,
    pub name: String,
    pub parameters: Vec<ExportedField>,
    pub variables: Vec<ExportedField>,
    /// The type of a function's result, or empty text.
    pub returns: String,
    pub statements: Vec<ScriptStatement>,
    pub options: ObjectOptions,
}

#[derive(Default)]
pub struct Export {
    pub datastores: Vec<(String, ObjectOptions)>,
    pub tables: Vec<(ExportedTableName, Vec<ExportedField>)>,
    pub formats: Vec<(View, ObjectOptions)>,
    pub dataflows: Vec<Dataflow>,
    pub procedures: Vec<Procedure>,
    /// The kind and name of each object that fits none of the lists above.
    pub others: Vec<String>,
}

impl Export {
    pub fn columns_of(&self, stored: &Stored) -> &[ExportedField] {
        let is_same = |one: &ExportedTableName, other: &ExportedTableName| {
            let parts = |table: &ExportedTableName| {
                [&table.datastore, &table.owner, &table.name].map(|part| part.to_lowercase())
            };
            parts(one) == parts(other)
        };
        let found = match stored {
            Stored::Table(name) => {
                self.tables.iter().find(|(known, _)| is_same(known, name)).map(|(_, columns)| columns)
            }
            Stored::File { format, .. } => self.format(format).map(|(view, _)| &view.columns),
        };
        found.map_or(&[], Vec::as_slice)
    }

    pub fn format(&self, name: &str) -> Option<&(View, ObjectOptions)> {
        self.formats.iter().find(|(view, _)| view.name.eq_ignore_ascii_case(name))
    }
}
