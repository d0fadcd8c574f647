//! The layout of a target that is a Delta table.

use std::rc::Rc;

use itertools::Itertools;

use super::layout::{FoundTarget, Layout, repeated_name};
use crate::error::{Error, Result};
use crate::mode::Shape;
use crate::plan::catalog::{Name, Table};
use crate::project::{Mode, Placed, TargetConfig, each};
use crate::store::lake::{self, Definition, Draft, Lake, LakeTable};
use crate::value::{Column, Type};

/// Returns the names of the partition columns of a new table.
fn partition_columns(target: &TargetConfig, columns: &[Column]) -> Result<Vec<String>> {
    // A default applies only to a table that has its columns.
    let applies = |name: &&Placed<Name>| !name.is_default() || name.position_in(columns).is_ok();
    let names = each(target.partition_by.iter().filter(applies), |name| {
        let column = &columns[name.position_in(columns)?];
        if column.ty.is_float() || column.ty == Type::Bytes {
            let message = format!("a table cannot be partitioned by `{}`, which is {}", column.name, column.ty);
            return Err(Error::project(message).at(&name.span).hint("choose a date, a text or an integer"));
        }
        Ok(column.name.clone())
    })?;
    Ok(names.into_iter().unique().collect())
}

impl Layout {
    /// Fails if the table has something that downflow cannot write.
    pub fn of_lake_table(
        lake: &Lake,
        target: &TargetConfig,
        found: FoundTarget,
        result: &[Column],
        shape: &Shape,
    ) -> Result<Layout> {
        let fresh = result.iter().chain(&shape.own_columns).map(lake::column_for).collect_vec();
        // Delta Lake takes two names that differ only in letter case for one.
        if let Some(column) = fresh.iter().duplicates_by(|column| column.name.to_lowercase()).next() {
            return Err(repeated_name(&column.name));
        }
        let FoundTarget { datastore, name, existing, state, .. } = found;
        let stored = lake.table(&name)?;
        let mut table = existing.as_deref().cloned().unwrap_or(Table { datastore, name, ..Table::default() });
        let added = fresh.iter().filter(|column| table.column_for(&column.name).is_none()).cloned().collect_vec();
        table.columns.extend(added.iter().cloned());
        let places = fresh.iter().filter_map(|column| table.column_for(&column.name)).collect_vec();
        let columns = places.iter().map(|place| table.columns[*place].clone()).collect_vec();
        table.key = shape.primary_key.iter().map(|position| places[*position]).collect();
        let asked_for = partition_columns(target, &table.columns)?;
        let partition_by = stored.partition_by().map_or(asked_for.clone(), Into::into);
        let warning = (!asked_for.is_empty() && asked_for != partition_by).then(|| {
            Error::project("`partition_by` applies only to a new table, and this one stays as it is partitioned")
                .hint("load a new table, or remove `partition_by`")
        });
        let warnings = warning.into_iter().collect();
        let layout =
            Layout { existing, state, table, columns, added, fresh, partition_by, warnings, ..Layout::default() };
        layout.draft(stored, target).map(|_| layout)
    }

    /// Begins the version of a Delta table that has this layout.
    pub fn draft(&self, table: Rc<LakeTable>, target: &TargetConfig) -> Result<Draft> {
        let is_log = target.mode == Mode::Changes;
        // `append` fills a new column in its old rows, and replaces the rows of a file that was sent again.
        let only_adds = target.mode == Mode::Append && self.added.is_empty();
        let removes_rows = !is_log && !only_adds;
        Draft::begin(
            table,
            &Definition { columns: &self.table.columns, partition_by: &self.partition_by, removes_rows },
        )
    }
}
