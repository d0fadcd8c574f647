//! Counts what one target's load would change, by queries alone. As in `verify`, each side sends keys and checksums.

use itertools::Itertools;

use super::data_tests::Tester;
use super::guard::{self, Loss};
use crate::compile::TargetPlan;
use crate::delta::Keys;
use crate::delta::difference::{self, DELETION, OUT_OF_SCOPE};
use crate::error::Result;
use crate::mode::{CurrentRows, KeyInOtherScope, OldRows};
use crate::place::{self, Executor};
use crate::plan::bind::row_hash;
use crate::plan::rules::replace_tables::column_as;
use crate::plan::{Aggregate, Expr, Field, Plan, SetOperator};
use crate::project::Mode;
use crate::report::Counts;
use crate::state::{self, RunHistory, StateStore};
use crate::store::file::Files;
use crate::target::FileChanges;
use crate::value::{Column, Owned, Type};

pub struct Forecast<'a> {
    pub plan: &'a TargetPlan<'a>,
    pub reader: Tester<'a>,
}

impl Forecast<'_> {
    /// Returns the rows that the result would be compared with, unless there are none yet.
    fn current_rows(&self) -> Result<Option<Plan>> {
        let plan = self.plan;
        let layout = &plan.layout;
        if plan.shape.current_rows != CurrentRows::Apart {
            return Ok(plan.stored_rows().map(|rows| plan.managed.current_of(&layout.table, rows)));
        }
        let name = layout.renaming.as_ref().map_or(&layout.table.name, |renaming| &renaming.stored.name);
        let apart = self.reader.datastores.describe(&plan.opened.name, &state::current_rows_in(&plan.opened, name))?;
        Ok(apart.filter(|_| layout.existing.is_some()).map(|table| plan.as_altered(&table)))
    }

    /// `values` are computed too, so that one which would fail the load fails here.
    fn count(&self, rows: Plan, values: Vec<Expr>) -> Result<u64> {
        let counts = values.into_iter().map(|value| Expr::aggregate(Aggregate::Count, vec![value], Type::BigInt));
        let calls =
            [Expr::count_rows()].into_iter().chain(counts).map(|call| (Field::new("row_count", Type::BigInt), call));
        let row = self.reader.rows(rows.unordered().aggregate(vec![], calls.collect()))?.concat();
        Ok(row.first().map_or(Ok(0), Owned::int)?.unsigned_abs())
    }

    /// Returns each row's key, and then what `checksum` makes of the checksum of the columns that the mode compares.
    fn checksums(&self, rows: Plan, checksum: impl FnOnce(Expr) -> Expr) -> Result<Plan> {
        let plan = self.plan;
        let unfilled = plan.load().unfilled;
        let is_compared = |position: &usize| {
            !plan.key.contains(position)
                && !plan.load_times.contains(position)
                && (plan.shape.old_rows == OldRows::Compared || unfilled.contains(position))
        };
        let value = |column: &Column| column_as(&rows, &column.name, &column.ty);
        let compared = (0..plan.loaded).filter(is_compared).map(|position| value(&plan.columns()[position]));
        let checksum = checksum(row_hash::of([Expr::text("")].into_iter().chain(compared).collect())?);
        let key = plan.key_columns().iter().map(|column| value(column).cast(column.ty.unbounded())).collect_vec();
        let items = key.into_iter().chain([checksum]).map(|value| (Field::new("value", value.ty.clone()), value));
        Ok(rows.unordered().project(items))
    }

    /// Adds the rows outside the scope, where one of those may move into it.
    fn with_other_scopes(&self, checksums: Plan) -> Result<Plan> {
        let plan = self.plan;
        let layout = &plan.layout;
        let may_move = plan.key_in_other_scope == KeyInOtherScope::HasMoved && layout.renaming.is_none();
        let Some(table) = layout.existing.as_ref().filter(|_| may_move) else { return Ok(checksums) };
        let others = self.checksums(plan.managed.outside_scope(table), |_| Expr::text(OUT_OF_SCOPE))?;
        let fields = checksums.fields.iter().map(Field::renewed).collect();
        Ok(Plan::set(SetOperator::Union, true, vec![checksums, others], fields))
    }

    /// Returns the counts of a load that matches rows by their key, and how many current rows there are before it.
    fn by_key(&self, loaded: Plan, keys: Option<&mut Keys>) -> Result<(Counts, u64)> {
        let plan = self.plan;
        let Tester { datastores, options } = self.reader;
        let place = |rows| place::for_reading(rows, datastores, options.pushes_down);
        let is_deletion = plan.is_deletion(&loaded);
        let marked = |checksum| match is_deletion {
            Some(is_deletion) => Expr::case([(is_deletion, Expr::text(DELETION))], checksum),
            None => checksum,
        };
        let result = place(self.checksums(loaded, marked)?)?;
        let stored =
            self.current_rows()?.map(|rows| place(self.with_other_scopes(self.checksums(rows, |plain| plain)?)?));
        let key = plan.key_columns();
        // The delta's keys are spelled in the result's types.
        let is_alike = |(given, stored): (&Column, &Column)| {
            given.ty.unbounded() == stored.ty.unbounded() || given.ty.is_integer() && stored.ty.is_integer()
        };
        let keys = keys.filter(|_| plan.result_key().iter().zip(&key).all(is_alike));
        let executor = Executor::without_progress(datastores, options.memory_limit);
        let tally = difference::tally(&result, stored.transpose()?.as_ref(), &key, keys, &executor)?;
        let deleted = tally.deleted + if plan.target.mode.owns_table() { tally.gone } else { 0 };
        Ok((Counts { inserted: tally.new, updated: tally.changed, deleted }, tally.stored))
    }

    fn of_file_of_changes(&self, loaded: Plan, folder: &Files) -> Result<(Counts, u64)> {
        let Tester { datastores, options } = self.reader;
        let executor = Executor::without_progress(datastores, options.memory_limit);
        let rows = place::for_reading(loaded, datastores, options.pushes_down)?;
        let (counts, afterwards) = FileChanges::new(self.plan, folder, &executor).foresee(&rows)?;
        Ok((counts, afterwards + counts.deleted - counts.inserted))
    }

    /// Counts what a load of `result` would change, and fails where a guard would. The delta has named any `keys`.
    pub fn counts(&self, result: Plan, keys: Option<&mut Keys>) -> Result<Counts> {
        let plan = self.plan;
        if plan.view.is_some() {
            return Ok(Counts::default());
        }
        let loaded = plan.as_loaded(result);
        let is_cleared = plan.shape.old_rows == OldRows::Cleared;
        let (counts, before) = if let Some(folder) = plan.opened.store.folder().filter(|_| plan.target.needs_key()) {
            self.of_file_of_changes(loaded, folder)?
        } else if plan.target.needs_key() {
            self.by_key(loaded, keys)?
        } else if let Some(stored) = self.current_rows()?.filter(|_| plan.resent().is_some()) {
            let is_resent = plan.is_resent(&stored);
            let deleted = self.count(stored.filter(is_resent), vec![])?;
            let values = loaded.columns_as_exprs();
            return Ok(Counts { inserted: self.count(loaded, values)?, updated: 0, deleted });
        } else {
            let old = self.current_rows()?.filter(|_| is_cleared);
            let deleted = old.map_or(Ok(0), |rows| self.count(rows, vec![]))?;
            let values = loaded.columns_as_exprs();
            (Counts { inserted: self.count(loaded, values)?, updated: 0, deleted }, deleted)
        };
        if !self.reader.options.allow_deletes {
            let loss = Loss {
                rows: if is_cleared { counts.deleted.saturating_sub(counts.inserted) } else { counts.deleted },
                leaves_nothing: &|| Ok(before + counts.inserted == counts.deleted),
                rows_before: &|| Ok(before),
            };
            guard::check_loss(plan.target, plan.target.allow_empty || plan.holds_rejects, &loss)?;
            if plan.target.mode == Mode::Sync {
                guard::check_takeover(plan.target, &loss, &|| self.was_ever_loaded())?;
            }
        }
        Ok(counts)
    }

    fn was_ever_loaded(&self) -> Result<bool> {
        let layout = &self.plan.layout;
        let store = StateStore::of(self.reader.datastores, &self.plan.opened, &layout.table.name);
        let runs = store.map_or(Ok(vec![]), |store| RunHistory(&store).latest(usize::MAX))?;
        Ok(layout.state.as_ref().is_some_and(|state| !state.mode.is_empty())
            || runs.iter().any(|run| run.error.is_none()))
    }
}
