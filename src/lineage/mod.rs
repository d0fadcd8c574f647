//! Where each column comes from, read from the plans. What cannot be traced is kept as unknown.

mod build;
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
    /// As a user writes it, without its datastore's default schema.
    pub name: String,
    pub datastore: String,
    pub table: TableName,
    pub kind: DatasetKind,
    pub description: Option<String>,
    pub columns: Vec<Attribute>,
    /// More than one if several flows load it.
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
    /// `None` for a table that only shows others: a view, a partitioned table, a pattern of files.
    pub flow: Option<String>,
    /// By position in the table.
    pub columns: BTreeMap<usize, Trace>,
    /// What picks the rows, and so bears on every column.
    pub rows: Trace,
    /// Also the tables of which no column is used, as under `count(*)`.
    pub reads: BTreeSet<TableId>,
}

/// What a step, or a target, reads directly.
#[derive(Default)]
pub struct Reads {
    /// Positions among the flow's steps.
    pub steps: BTreeSet<usize>,
    pub tables: BTreeSet<TableId>,
}

/// How a flow's parts hang together.
#[derive(Default)]
pub struct Wiring {
    pub steps: Vec<Reads>,
    pub targets: Vec<Loaded>,
}

pub struct Loaded {
    pub table: TableId,
    /// As the flow writes it.
    pub path: String,
    pub reads: Reads,
}

#[derive(Default)]
pub struct Graph {
    pub tables: Vec<Dataset>,
    /// By flow. One whose SQL has a mistake has no steps here.
    pub flows: BTreeMap<String, Wiring>,
}

/// One part of a dotted name, in quotes if it could not be read back without.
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

    /// In the order of the alphabet.
    pub fn names(&self, columns: impl IntoIterator<Item = ColumnRef>) -> Vec<String> {
        columns.into_iter().map(|column| self.name(column)).sorted().collect()
    }

    pub fn columns(&self, table: TableId) -> impl Iterator<Item = ColumnRef> + use<> {
        (0..self.tables[table].columns.len()).map(move |position| ColumnRef { table, position })
    }

    pub fn tables_by_name(&self) -> Vec<TableId> {
        (0..self.tables.len()).sorted_by_key(|table| &self.tables[*table].name).collect()
    }

    /// Each way in which the column is filled.
    pub fn traces(&self, column: ColumnRef) -> impl Iterator<Item = (&TableDerivation, &Trace)> {
        let derivations = self.tables[column.table].derivations.iter();
        derivations.filter_map(move |derivation| Some((derivation, derivation.columns.get(&column.position)?)))
    }

    /// Its own, or else that of the column which it is a plain copy of.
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
