//! A target's rows as they are stored, for the questions that an alteration must ask of them first.

use std::cell::OnceCell;
use std::sync::Arc;

use itertools::Itertools;

use crate::compile::layout::Layout;
use crate::compile::schedule;
use crate::error::Result;
use crate::mode::marks::Marks;
use crate::mode::{CurrentRows, OldRows, Shape};
use crate::place;
use crate::plan::catalog::Table;
use crate::plan::{Comparison, Expr, Field, Plan};
use crate::project::datastores::{Datastores, Opened};
use crate::project::{Mode, TargetConfig};
use crate::state;
use crate::value::{Type, text};

/// What a flow asks of its table.
pub struct Wanted<'a> {
    pub target: &'a TargetConfig,
    pub datastores: &'a Datastores<'a>,
    pub opened: &'a Opened,
    pub result: &'a Plan,
    pub key: &'a [usize],
    pub loaded: usize,
    pub shape: &'a Shape,
    /// Those of a `history` table.
    pub marks: Option<&'a Marks>,
}

pub struct StoredTable<'a> {
    pub wanted: &'a Wanted<'a>,
    /// The table with the names that it will have once it is renamed.
    pub table: Arc<Table>,
    /// The same table with the names that it has now.
    pub real: Arc<Table>,
    has_other_writers: OnceCell<bool>,
}

impl<'a> StoredTable<'a> {
    /// Returns `None` for a new table, and under `explain --dialect`, where no row can be read.
    pub fn of(layout: &Layout, wanted: &'a Wanted) -> Result<Option<Self>> {
        let existing = layout.existing.clone().filter(|_| wanted.datastores.project.dialect_override.is_none());
        let Some(table) = existing else { return Ok(None) };
        let real = layout.renaming.as_ref().map_or(&table, |renaming| &renaming.stored).clone();
        Ok(Some(StoredTable { wanted, table, real, has_other_writers: OnceCell::new() }))
    }

    /// Whether the table keeps rows that the result no longer has.
    pub fn outlives_result(&self) -> bool {
        let Wanted { target, shape, .. } = self.wanted;
        target.scope.is_some() || target.mode != Mode::Sync && shape.old_rows != OldRows::Cleared
    }

    /// Flows that share a table may differ in their types and keys, so it follows none of them.
    pub fn has_other_writers(&self) -> bool {
        let Wanted { target, datastores, .. } = self.wanted;
        *self
            .has_other_writers
            .get_or_init(|| !target.mode.owns_table() && schedule::writers(datastores, &target.table.value).len() > 1)
    }

    /// Returns the table of current rows, if the mode keeps those apart.
    pub fn current(&self) -> Result<Option<Arc<Table>>> {
        match self.wanted.shape.current_rows {
            CurrentRows::Apart => self
                .wanted
                .datastores
                .describe(&self.real.datastore, &state::current_rows_in(self.wanted.opened, &self.real.name)),
            _ => Ok(None),
        }
    }

    /// Reads the named columns of `rows`, which is the table or that of its current rows. One that it lacks is NULL.
    pub fn scan(&self, rows: &Table, names: &[String]) -> Plan {
        let scan = rows.scan();
        let item = |name: &String| {
            let real_name = self.table.column_for(name).map_or(name, |position| &self.real.columns[position].name);
            match rows.column_for(real_name).map(|position| &scan.fields[position]) {
                Some(field) => (Field::of(field.column.renamed(name)), field.expr()),
                None => (Field::new(name, Type::Int), Expr::null(Type::Int)),
            }
        };
        let items = names.iter().map(item).collect_vec();
        scan.project(items)
    }

    /// Returns one row of `rows`, written for the user, if there is any.
    pub fn example(&self, rows: Plan) -> Result<Option<String>> {
        let columns = rows.columns();
        let found = place::rows_in(self.wanted.datastores, &self.wanted.opened.name, rows.limit(1));
        Ok(found?.pop().map(|row| text::show_key(&columns, &row)))
    }

    /// Returns why the columns of `rows` cannot be a key. The reason completes "the table has".
    pub fn why_no_key(&self, rows: Plan) -> Result<Option<String>> {
        let is_incomplete = Expr::or(rows.fields.iter().map(|field| field.expr().missing()));
        if let Some(key) = self.example(rows.clone().filter([is_incomplete]))? {
            return Ok(Some(format!("a row with {key}")));
        }
        let groups = rows.fields.iter().map(|field| (field.renewed(), field.expr())).collect_vec();
        let parts = groups.iter().map(|(field, _)| field.clone()).collect_vec();
        let count = Field::new("row_count", Type::BigInt);
        let is_repeated = count.expr().compare(Comparison::Greater, Expr::bigint(1));
        let repeated = rows.aggregate(groups, vec![(count, Expr::count_rows())]).filter([is_repeated]).select(&parts);
        Ok(self.example(repeated)?.map(|key| format!("several rows with {key}")))
    }
}
