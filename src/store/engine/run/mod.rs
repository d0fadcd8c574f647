//! Runs operators. *Opening* one does what must be done first, such as filling a join's table, and gives its streams.

mod accumulator;
mod aggregate;
mod folds;
mod join;
mod key_filter;
mod recursion;
mod resources;
mod rows;
mod scan;
mod sort;
mod string_agg;
mod window;

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use futures::StreamExt;
use itertools::Itertools;

pub use resources::Resources;

use super::expr::{self, Layout};
use super::forms;
use super::operator::{Kind, Operator, Relation, Scan};
use super::spool::Spool;
use crate::error::{Error, Result};
use crate::plan::{ColumnId, Expr, Field};
use crate::value::Owned;
use key_filter::KeyFilter;
use rows::{Batches, Columns, Rows, with_columns_of};

pub struct Execution {
    resources: Arc<Resources>,
    /// The rows of each shared step so far, and of each recursion's last round.
    held: RefCell<HashMap<ColumnId, Arc<Spool>>>,
}

impl Execution {
    pub fn new(resources: Arc<Resources>) -> Execution {
        Execution { resources, held: RefCell::default() }
    }

    /// Gives exactly the relation's columns, in order.
    pub fn open_relation(&self, relation: &Relation) -> Result<Rows> {
        let ids = relation.fields.iter().map(|field| field.id);
        let exprs = relation.fields.iter().map(Field::expr).collect_vec();
        self.open(&relation.operator, &ids.clone().collect(), &[])?.project(ids.zip(&exprs))
    }

    /// Gives at least those of its columns that are wanted. It may leave out rows that a key filter turns down.
    fn open(&self, operator: &Operator, wanted: &Columns, key_filters: &[KeyFilter]) -> Result<Rows> {
        match &operator.kind {
            Kind::Scan(scan) => scan::open(&self.resources, scan, wanted, key_filters),
            Kind::Values { fields, rows } => values(fields, rows),
            Kind::Filter { input, conditions } => {
                self.open(input, &with_columns_of(wanted, conditions), key_filters)?.filter(conditions, wanted)
            }
            Kind::Project { input, items } => {
                let used = items.iter().filter(|(field, _)| wanted.contains(&field.id));
                let read = with_columns_of(&Columns::new(), used.clone().map(|(_, expr)| expr));
                let rows = self.open(input, &read, &KeyFilter::below(key_filters, items))?;
                rows.project(used.map(|(field, expr)| (field.id, expr)))
            }
            Kind::Join(join) => join::open(self, join, wanted, key_filters),
            Kind::Aggregate { input, groups, calls } => {
                let read = with_columns_of(&Columns::new(), groups.iter().chain(calls).map(|(_, expr)| expr));
                let rows = self.open(input, &read, &KeyFilter::below(key_filters, groups))?;
                aggregate::open(&self.resources, rows, groups, calls)
            }
            Kind::Window(window) => {
                let read = with_columns_of(wanted, window.calls.iter().map(|(_, call)| call));
                window::open(&self.resources, self.open(&window.input, &read, &[])?, window, wanted)
            }
            Kind::Sort { input, keys, limit, offset } => {
                let rows = self.open(input, &with_columns_of(wanted, keys.iter().map(|(key, _)| key)), &[])?;
                sort::open(&self.resources, rows, keys, *limit, *offset, wanted)
            }
            Kind::Union { fields, branches } => self.union(fields, branches),
            Kind::Shared { id, rows, columns } => {
                let scan =
                    Scan { input: self.shared(*id, rows.as_deref())?, columns: columns.clone(), conditions: vec![] };
                scan::open(&self.resources, &scan, wanted, key_filters)
            }
            Kind::Recursion(recursion) => Ok(recursion::open(self, recursion.clone())),
        }
    }

    fn shared(&self, id: ColumnId, rows: Option<&Relation>) -> Result<Arc<Spool>> {
        if let Some(held) = self.held.borrow().get(&id) {
            return Ok(held.clone());
        }
        let rows = self.open_relation(rows.ok_or_else(|| Error::internal("a recursion has no last round"))?)?;
        let held = Arc::new(self.resources.hold(rows)?);
        self.held.borrow_mut().insert(id, held.clone());
        Ok(held)
    }

    /// The first parts of all branches follow one another, and so do the second parts.
    fn union(&self, fields: &[Field], branches: &[Relation]) -> Result<Rows> {
        let layout = Layout::of(fields);
        let mut chains: Vec<Vec<Batches>> = Vec::new();
        for branch in branches {
            let parts = self.open_relation(branch)?.convert(layout.clone()).parts;
            chains.resize_with(chains.len().max(parts.len()), Vec::new);
            chains.iter_mut().zip(parts).for_each(|(chain, part)| chain.push(part));
        }
        Ok(Rows {
            layout,
            parts: chains.into_iter().map(|chain| futures::stream::iter(chain).flatten().boxed()).collect(),
        })
    }
}

fn values(fields: &[Field], rows: &[Vec<Expr>]) -> Result<Rows> {
    let layout = Layout::of(fields);
    let array = |(position, field): (usize, &Field)| {
        let values: Vec<Owned> = rows.iter().map(|row| expr::constant(&row[position])).try_collect()?;
        forms::array_of(&values, &field.column.ty)
    };
    let arrays = fields.iter().enumerate().map(array).collect::<Result<_>>();
    // A value that fails is an error only once it is read.
    let batch = arrays.and_then(|arrays| forms::batch_of(&layout.schema, arrays, rows.len()));
    Ok(Rows { layout, parts: vec![rows::batches(std::iter::once(batch))] })
}
