//! Where each column comes from, read from the plans. What cannot be traced is kept as unknown.

mod build;
pub mod expressions;
mod flow;
mod native;
pub mod openlineage;
mod plan;
mod trace;
pub mod tree;
pub mod walk;

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

pub use build::GraphBuilder;
pub use trace::{Input, Role, Trace};

use crate::plan::catalog::TableName;

/// A position in `Graph::tables`.
pub type TableId = usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ColumnRef {
    pub table: TableId,
    pub position: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub enum DatasetKind {
    Table,
    View,
    File,
}

/// A table, view or file that the project reads or loads.
pub struct Dataset {
    /// The name as a user writes it, without the datastore's default schema.
    pub name: String,
    pub datastore: String,
    pub table: TableName,
    pub kind: DatasetKind,
    pub description: Option<String>,
    pub columns: Vec<Attribute>,
    /// The ways in which the table is filled. There are several if several flows load it.
    pub derivations: Vec<TableDerivation>,
}

pub struct Attribute {
    pub name: String,
    pub ty: String,
    pub is_key: bool,
    pub description: Option<String>,
}

/// How a flow fills a table, or a view gets its rows.
#[derive(Default)]
pub struct TableDerivation {
    /// The flow that loads the table. A view, a partitioned table or a pattern of files has none.
    pub flow: Option<String>,
    /// The trace of each column, by its position in the table.
    pub columns: BTreeMap<usize, Trace>,
    /// The inputs that pick the rows, and so affect every column.
    pub rows: Trace,
    /// All tables that are read, even if none of their columns is used, as with `count(*)`.
    pub reads: BTreeSet<TableId>,
}

/// What a step, or a target, reads directly.
#[derive(Default)]
pub struct Reads {
    /// The positions of the steps that are read, among the flow's steps.
    pub steps: BTreeSet<usize>,
    pub tables: BTreeSet<TableId>,
}

/// What each step and each target of a flow reads.
#[derive(Default)]
pub struct Wiring {
    pub steps: Vec<Reads>,
    pub targets: Vec<Loaded>,
}

pub struct Loaded {
    pub table: TableId,
    /// The table's name as the flow writes it.
    pub path: String,
    pub reads: Reads,
}

#[derive(Default)]
pub struct Graph {
    pub tables: Vec<Dataset>,
    /// The wiring of each flow, by its name. A flow that cannot be planned has no steps here.
    pub flows: BTreeMap<String, Wiring>,
}

/// Spells one part of a dotted name, in quotes if it holds a dot, a quote or a blank.
fn name_part(text: &str) -> String {
    let is_plain = !text.contains(|character: char| ".\"".contains(character) || character.is_whitespace());
    if is_plain { text.into() } else { crate::plan::catalog::Name::exact(text).to_string() }
}

impl Graph {
    pub fn attribute(&self, column: ColumnRef) -> &Attribute {
        &self.tables[column.table].columns[column.position]
    }

    pub fn name(&self, column: ColumnRef) -> String {
        format!("{}.{}", self.tables[column.table].name, name_part(&self.attribute(column).name))
    }

    /// Returns the columns' full names, in alphabetical order.
    pub fn names(&self, columns: impl IntoIterator<Item = ColumnRef>) -> Vec<String> {
        columns.into_iter().map(|column| self.name(column)).sorted().collect()
    }

    pub fn columns(&self, table: TableId) -> impl Iterator<Item = ColumnRef> + use<> {
        (0..self.tables[table].columns.len()).map(move |position| ColumnRef { table, position })
    }

    pub fn tables_by_name(&self) -> Vec<TableId> {
        (0..self.tables.len()).sorted_by_key(|table| &self.tables[*table].name).collect()
    }

    /// Returns each derivation that fills the column, with the column's trace in it.
    pub fn traces(&self, column: ColumnRef) -> impl Iterator<Item = (&TableDerivation, &Trace)> {
        let derivations = self.tables[column.table].derivations.iter();
        derivations.filter_map(move |derivation| Some((derivation, derivation.columns.get(&column.position)?)))
    }

    /// Returns the column's description, or else that of the column which it is a plain copy of.
    pub fn description(&self, mut column: ColumnRef) -> Option<&str> {
        let mut seen = BTreeSet::new();
        while self.attribute(column).description.is_none() && seen.insert(column) {
            let values = self.traces(column).flat_map(|(_, trace)| trace.iter()).filter(|(_, role)| role.is_value());
            let Ok((Input::Column(original), Role::Copied)) = values.exactly_one() else { return None };
            column = *original;
        }
        self.attribute(column).description.as_deref()
    }
}
