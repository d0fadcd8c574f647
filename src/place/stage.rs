//! Staging: rows are written to a scratch table in a database, which then does the rest.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use itertools::Itertools;

use super::split::WORTH_SPARING;
use super::{Fragment, Move, MoveKind, Placer, hosts_of, scratch_name};
use crate::error::{Error, Result};
use crate::plan::catalog::{Table, TableKind};
use crate::plan::rules::{self, push_filters};
use crate::plan::{Expr, Field, JoinKind, Node, Plan, facts};
use crate::store::Identity;
use crate::value::{Column, Type};

/// Staging pays when it moves at most one row for this many that it spares.
const LARGEST_SHARE: u64 = 4;

/// Whether the plan's SQL may read some scratch table more than once.
pub(super) fn is_reread(plan: &Plan) -> bool {
    fn staged(plan: &Plan) -> impl Iterator<Item = &String> {
        plan.tables().into_iter().filter(|table| table.kind == TableKind::Scratch).map(|table| &table.name.name)
    }
    let mut steps_read = BTreeSet::new();
    let repeats = |operator: &&Plan| match &operator.node {
        Node::Shared { step, .. } => !steps_read.insert(step.id),
        // Where these are emulated, each branch reads the input.
        Node::Join { kind: JoinKind::Full, .. } | Node::Aggregate { sets: Some(_), .. } => true,
        _ => false,
    };
    !staged(plan).all_unique()
        || plan.operators().into_iter().filter(repeats).any(|repeated| staged(repeated).next().is_some())
}

impl Placer<'_> {
    /// Carries out each `Stage` in the plan.
    pub(super) fn stage(&mut self, mut plan: Plan) -> Result<Plan> {
        let mut outcome = Ok(());
        rules::for_each_step(&mut plan, &mut |step| {
            step.walk_mut(&mut |plan| {
                if let (Node::Stage { input, datastore }, Ok(())) = (&mut plan.node, &outcome) {
                    let span = plan.origin.span.clone();
                    let staged = self.staged(input.take(), &datastore.clone());
                    outcome = staged.map(|staged| *plan = staged).map_err(|error| span.iter().fold(error, Error::at));
                }
            });
        });
        outcome.map(|()| plan)
    }

    fn staged(&mut self, rows: Plan, datastore: &str) -> Result<Plan> {
        let opened = self.datastores.get(datastore)?;
        opened.check_writable("stage rows there")?;
        opened.database()?;
        if !self.rules.may_stage || !self.rules.pushes_down {
            return Ok(rows);
        }
        let fields = rows.fields.clone();
        let mut from = self.fragment(rows)?;
        if from.plan.fields.is_empty() {
            from.plan = super::with_a_column(from.plan);
        }
        let (reader, into) = self.scratch_for(&from.plan, datastore)?;
        self.moves.push(Move { from, into, how: MoveKind::Copy });
        Ok(reader.select(&fields))
    }

    /// Returns the plan that reads these rows back with their own types and ids, and the scratch table for them.
    fn scratch_for(&self, rows: &Plan, datastore: &str) -> Result<(Plan, Arc<Table>)> {
        let opened = self.datastores.get(datastore)?;
        let mut names = HashSet::new();
        let column = |(position, field): (usize, &Field)| {
            let is_usable = field.column.name.len() < 50 && names.insert(field.column.name.to_lowercase());
            // Only the values matter here: a bound could refuse one, and a collation would need guarding.
            let ty = match field.column.ty {
                Type::Decimal { scale, .. } => Type::Decimal { precision: None, scale },
                _ => field.column.ty.clone(),
            };
            let name = if is_usable { field.column.name.clone() } else { format!("_column_{position}") };
            opened.database()?.column_for(&Column::new(name, ty), 0, false)
        };
        let columns = rows.fields.iter().enumerate().map(column).try_collect()?;
        let table = Table::scratch(datastore, scratch_name("stage"), columns);
        let table = Arc::new(Table { estimated_rows: facts::estimated_rows(rows), ..table });
        let mut scan = Plan::scan(table.clone(), rows.origin.clone());
        if let Node::Scan { alias, .. } = &mut scan.node {
            *alias = rows.origin.step.to_string();
        }
        let restored = scan.fields.iter().zip(&rows.fields).map(|(stored, field)| {
            let ty = field.column.ty.clone();
            let needs_cast = stored.column.ty.unbounded() != ty.unbounded() || matches!(ty, Type::Char(_));
            if needs_cast { stored.expr().cast(ty) } else { Expr { ty, ..stored.expr() } }
        });
        let items = rows.fields.iter().cloned().zip(restored).collect_vec();
        Ok((scan.project(items), table))
    }

    /// Stages everything else in the database of the biggest table, if that is little and lets it run the whole plan.
    pub(super) fn gather(&mut self, plan: &Plan) -> Result<Option<Fragment>> {
        let stored = plan.tables().into_iter().filter(|table| table.kind != TableKind::Held);
        let Some(biggest) = stored.max_by_key(|table| table.estimated_rows) else { return Ok(None) };
        let Some(rows) = biggest.estimated_rows else { return Ok(None) };
        let host = &biggest.datastore;
        let opened = self.datastores.get(host)?;
        let may_stage = self.rules.may_stage && self.rules.pushes_down && !opened.read_only;
        if !may_stage || rows < WORTH_SPARING || !opened.store.database().is_some_and(|database| database.can_stage()) {
            return Ok(None);
        }
        let mut gathered = plan.clone();
        let mut guests = Vec::new();
        rules::for_each_step(&mut gathered, &mut |step| {
            *step = push_filters::apply(step.take(), &|_, condition| !condition.has_subquery())
        });
        rules::prune_columns::apply(&mut gathered);
        rules::for_each_step(&mut gathered, &mut |step| self.mark_guests(step, host, &opened.place, &mut guests));
        let rows_read = |guest: &Plan| guest.tables().iter().map(|table| table.estimated_rows).sum::<Option<u64>>();
        let moved: Option<u64> = guests.iter().map(|guest| rows_read(guest).min(facts::estimated_rows(guest))).sum();
        let dialect = opened.database()?.dialect();
        let fits = guests.iter().flat_map(|guest| &guest.fields).all(|field| dialect.has_room_for(&field.column.ty));
        if guests.is_empty() || !fits || moved.is_none_or(|moved| moved > rows / LARGEST_SHARE) {
            return Ok(None);
        }
        let moves = self.moves.len();
        let left_over = self.left_over.clone();
        let staged =
            self.stage(gathered).map(|plan| self.site(&plan).map(|datastore| Fragment::in_datastore(datastore, plan)));
        if let Ok(Ok(fragment)) = staged {
            return Ok(Some(fragment));
        }
        self.moves.truncate(moves);
        self.held.clear();
        self.left_over = left_over;
        Ok(None)
    }

    /// Puts a `Stage` over each largest part that reads only other places.
    fn mark_guests(&self, plan: &mut Plan, host: &str, place: &Identity, guests: &mut Vec<Plan>) {
        let hosts = hosts_of(plan);
        let is_foreign = !hosts.is_empty()
            && hosts.iter().all(|host| self.place_of(host).is_ok_and(|other| other.as_ref() != Some(place)));
        let is_staged =
            plan.operators().iter().any(|plan| matches!(plan.node, Node::Stage { .. } | Node::WorkTable { .. }));
        let can_travel =
            plan.fields.iter().all(|field| !matches!(&field.column.ty, Type::Other(name) if !name.starts_with("json")));
        if is_foreign && !is_staged && can_travel && plan.outer_columns().is_empty() && self.site(plan).is_ok() {
            guests.push(plan.clone());
            let fields = plan.fields.clone();
            *plan = plan.take().under(fields, |input| Node::Stage { input, datastore: host.into() });
        } else {
            plan.for_children_mut(&mut |child| self.mark_guests(child, host, place, guests));
        }
    }
}
