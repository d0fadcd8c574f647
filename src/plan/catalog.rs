//! What a plan knows of the datastores: their tables and functions, and how names find them.

use std::fmt;

use itertools::Itertools;

use super::{Node, Plan};
use crate::value::{Column, Type};

/// A name as a user typed it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Name {
    pub text: String,
    pub quoted: bool,
}

impl Name {
    pub fn exact(text: impl Into<String>) -> Name {
        Name { text: text.into(), quoted: true }
    }

    pub fn loose(text: impl Into<String>) -> Name {
        Name { text: text.into(), quoted: false }
    }

    pub fn matches(&self, name: &str) -> bool {
        match self.quoted {
            true => self.text == name,
            // A name is compared with every table of its schema, so the usual case must not allocate.
            false if self.text.is_ascii() && name.is_ascii() => self.text.eq_ignore_ascii_case(name),
            false => self.text.to_lowercase() == name.to_lowercase(),
        }
    }

    /// Returns the spelling that a new table or column with this name gets.
    pub fn folded(&self) -> String {
        if self.quoted { self.text.clone() } else { self.text.to_lowercase() }
    }

    /// Returns the items that match best. PostgreSQL's own reading of the name wins, and then the spelling typed.
    pub fn pick<T>(&self, items: impl IntoIterator<Item = T>, name: impl Fn(&T) -> &str) -> Vec<T> {
        let folded = self.folded();
        let matching = items.into_iter().filter(|item| self.matches(name(item)));
        matching.min_set_by_key(|item| (name(item) != folded, name(item) != self.text))
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.quoted { write!(f, "\"{}\"", self.text.replace('"', "\"\"")) } else { f.write_str(&self.text) }
    }
}

/// A table or a function as a user named it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Path {
    pub datastore: String,
    pub schema: Option<Name>,
    pub name: Name,
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.datastore, self.schema.iter().chain([&self.name]).join("."))
    }
}

/// A table as its datastore spells it. Scratch tables and files have no schema.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TableName {
    pub schema: Option<String>,
    pub name: String,
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.schema.iter().chain([&self.name]).join("."))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum TableKind {
    #[default]
    Stored,
    View,
    /// A partitioned table, a foreign table or a materialized view.
    Special,
    /// A table whose changes cannot be undone, as in MySQL's MyISAM.
    WithoutTransactions,
    /// A table that lasts for one transaction of a database.
    Scratch,
    /// A table whose rows the engine holds, and which belongs to no datastore.
    Held,
    /// A table as another flow will create or alter it.
    Planned,
    /// A file whose columns have no types of their own, so that they can be read as any.
    Untyped,
    /// The result of SQL in the datastore's own dialect.
    Native(String),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Table {
    pub datastore: String,
    pub name: TableName,
    pub kind: TableKind,
    pub columns: Vec<Column>,
    /// The primary key's columns.
    pub key: Vec<usize>,
    /// Whether the database guarantees that the key is unique and never NULL.
    pub key_is_enforced: bool,
    pub estimated_rows: Option<u64>,
    /// This text changes when the table is dropped and created again.
    pub identity: String,
    /// This text changes when the table is altered or rewritten.
    pub version: String,
    /// The other tables whose rows it shows: a view's sources, partitions and their parents.
    pub shows: Vec<TableName>,
    /// The tables whose foreign keys point to it.
    pub referenced_by: Vec<String>,
    /// Its columns whose foreign keys delete or change a row when the row that it points to goes or changes.
    pub cascading: Vec<String>,
    /// Names what may hide some of its rows from this user: each table under row security, and each restrictive policy.
    pub row_security: Vec<String>,
    pub row_version: Option<RowVersion>,
}

/// What tells a stored row from every earlier state of it, without reading its values.
#[derive(Clone, Debug, PartialEq)]
pub struct RowVersion {
    /// Columns that the table has without listing them.
    pub columns: Vec<Column>,
    /// This text changes whenever a version might be given out a second time, as after a restore or a crash.
    pub era: String,
}

impl Table {
    pub fn scratch(datastore: &str, name: String, columns: Vec<Column>) -> Table {
        let name = TableName { schema: None, name };
        Table { datastore: datastore.into(), name, kind: TableKind::Scratch, columns, ..Table::default() }
    }

    pub fn held(name: String, columns: Vec<Column>) -> Table {
        Table { name: TableName { schema: None, name }, kind: TableKind::Held, columns, ..Table::default() }
    }

    /// Returns a plan that reads the whole table, and belongs to no step.
    pub fn scan(&self) -> Plan {
        Plan::scan(self.clone().into(), Default::default())
    }

    pub fn key_columns(&self) -> impl Iterator<Item = &Column> {
        self.key.iter().map(|position| &self.columns[*position])
    }

    pub fn key_names(&self) -> Vec<String> {
        self.key_columns().map(|column| column.name.clone()).collect()
    }

    /// Whether downflow makes the table only to hold rows on their way.
    pub fn is_temporary(&self) -> bool {
        matches!(self.kind, TableKind::Scratch | TableKind::Held)
    }

    /// Whether SQL in the database's own dialect makes its rows.
    pub fn is_query(&self) -> bool {
        matches!(self.kind, TableKind::View | TableKind::Native(_))
    }

    /// Whether a plan that was made for this table also holds for `other`.
    pub fn is_defined_as(&self, other: &Table) -> bool {
        (&self.identity, &self.version, &self.columns, &self.key)
            == (&other.identity, &other.version, &other.columns, &other.key)
    }

    /// Finds the column that a result column of this name is loaded into.
    pub fn column_for(&self, name: &str) -> Option<usize> {
        let names = || self.columns.iter().map(|column| &column.name);
        names().position(|ours| ours == name).or_else(|| names().position(|ours| Name::loose(name).matches(ours)))
    }
}

/// A database's own function, resolved for the arguments of one call.
#[derive(Clone, Debug, PartialEq)]
pub struct Routine {
    pub datastore: String,
    pub name: TableName,
    pub params: Vec<Type>,
    pub returns: Type,
    /// Whether the same arguments always give the same result.
    pub immutable: bool,
    /// This text changes when the function is redefined.
    pub version: String,
}

impl Plan {
    /// Returns the table and the positions of its columns, if the plan only picks columns of one table.
    pub fn picked_columns(&self) -> Option<(&Table, Vec<usize>)> {
        match &self.node {
            Node::Scan { table, columns, .. } => Some((table, columns.clone())),
            Node::Project { input, exprs } => {
                let (table, columns) = input.picked_columns()?;
                let picked = exprs.iter().map(|expr| Some(columns[input.position(expr.column()?)?]));
                Some((table, picked.collect::<Option<_>>()?))
            }
            _ => None,
        }
    }
}
