//! A plan as the engine runs it: its joins are in order, and each aggregate and window call is a plain one.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Input;
use crate::plan::{ColumnId, Direction, Expr, Field};

pub struct Operator {
    pub kind: Kind,
    /// The columns that it can give. It gives only those that are asked for, or a few more.
    pub columns: BTreeSet<ColumnId>,
    /// An estimate, which only decides how joins run.
    pub rows: f64,
}

impl Operator {
    pub fn new<'a>(kind: Kind, fields: impl IntoIterator<Item = &'a Field>, rows: f64) -> Operator {
        Operator { kind, columns: fields.into_iter().map(|field| field.id).collect(), rows }
    }

    /// Whether the expression reads some of the operator's columns, and no others.
    pub fn gives(&self, expr: &Expr) -> bool {
        let read = expr.columns();
        !read.is_empty() && read.is_subset(&self.columns)
    }

    pub fn project(self, items: Vec<(Field, Expr)>) -> Operator {
        let columns = items.iter().map(|(field, _)| field.id).collect();
        Operator { rows: self.rows, columns, kind: Kind::Project { input: Box::new(self), items } }
    }
}

pub enum Kind {
    Scan(Scan),
    Values {
        fields: Vec<Field>,
        rows: Vec<Vec<Expr>>,
    },
    /// Each condition sees only the rows that met those before it.
    Filter {
        input: Box<Operator>,
        conditions: Vec<Expr>,
    },
    Project {
        input: Box<Operator>,
        items: Vec<(Field, Expr)>,
    },
    Join(Box<Join>),
    /// Where a call has DISTINCT, the input has no repeats any more.
    Aggregate {
        input: Box<Operator>,
        groups: Vec<(Field, Expr)>,
        calls: Vec<(Field, Expr)>,
    },
    Window(Box<Window>),
    Sort {
        input: Box<Operator>,
        keys: Vec<(Expr, Direction)>,
        limit: Option<u64>,
        offset: u64,
    },
    Union {
        fields: Vec<Field>,
        branches: Vec<Relation>,
    },
    /// Reads rows that are computed once for all readers with this `id`. A recursion's last round needs no `rows`.
    Shared {
        id: ColumnId,
        rows: Option<Arc<Relation>>,
        columns: Vec<(Field, usize)>,
    },
    Recursion(Arc<Recursion>),
}

/// An operator whose columns are taken by position.
pub struct Relation {
    pub operator: Operator,
    pub fields: Vec<Field>,
}

#[derive(Clone)]
pub struct Scan {
    pub input: Arc<dyn Input>,
    /// Each field with its position in the input.
    pub columns: Vec<(Field, usize)>,
    pub conditions: Vec<Expr>,
}

/// The rows of `build` go into a table, in which each row of `probe` looks for its partners.
pub struct Join {
    pub probe: Operator,
    pub build: Operator,
    pub keys: Vec<JoinKey>,
    /// What a pair must meet beside having equal keys.
    pub conditions: Vec<Expr>,
    pub output: JoinOutput,
}

pub struct JoinKey {
    pub probe: Expr,
    pub build: Expr,
    pub matches_nulls: bool,
}

/// An inner join gives only pairs, an outer join also unmatched rows, and a semi or an anti join no pairs.
#[derive(Clone, Copy)]
pub struct JoinOutput {
    pub pairs: bool,
    pub probe: Singles,
    pub build: Singles,
}

/// Which rows of one side a join gives by themselves, once each.
#[derive(Clone, Copy, PartialEq)]
pub enum Singles {
    None,
    Matched,
    Unmatched,
}

/// Window calls that have the same partitions and order.
pub struct Window {
    pub input: Operator,
    pub partitions: Vec<Expr>,
    pub order: Vec<(Expr, Direction)>,
    pub calls: Vec<(Field, Expr)>,
}

pub struct Recursion {
    pub id: ColumnId,
    pub fields: Vec<Field>,
    pub keeps_duplicates: bool,
    pub anchor: Relation,
    pub next: Relation,
}
