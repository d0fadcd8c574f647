//! Puts a load's actions in order, for each strategy.

use super::action::{SqlAction, TableWork};
use super::checks::{self, LinkSearch};
use super::lower::Lowering;
use super::remedies::Remedies;
use super::staging::Staging;
use super::strategy::LoadStrategy;
use super::table::LoadedTable;
use crate::error::Result;
use crate::mode::{self, Effect, KeyInOtherScope, OldRows};
use crate::place::Fragment;
use crate::plan::catalog::Table;
use crate::sql::merge::Merge;
use crate::sql::statement;
use crate::target::interface::{LoadRequest, Selection};
use crate::target::step::{Phase, Step};

pub struct StepList<'a> {
    target: &'a LoadedTable<'a>,
    pub steps: Vec<Step<'a>>,
}

impl<'a> StepList<'a> {
    pub fn new(target: &'a LoadedTable) -> Self {
        StepList { target, steps: Vec::new() }
    }

    pub fn add(&mut self, phase: Phase, actions: impl IntoIterator<Item = SqlAction>) {
        for action in actions {
            self.steps.push(Step { phase, work: Box::new(TableWork { target: self.target, action }) });
        }
    }

    /// Adds the steps that load the rows. Any DDL that the table needs must have been added before.
    pub fn load(&mut self, strategy: LoadStrategy, request: &LoadRequest, adds_key_later: bool) -> Result<()> {
        let target = self.target;
        let load = || SqlAction::Load(target.converted(&request.rows));
        let add_key = adds_key_later.then_some(SqlAction::AddKey);
        let deferral = target.dialect().defer_constraints().filter(|_| target.constraints.has_deferrable);
        self.add(Phase::Check, deferral.map(|sql| SqlAction::execute(sql.into())));
        match strategy {
            LoadStrategy::Staged => self.load_staged(request)?,
            LoadStrategy::Direct => {
                let clear = self.clear(request);
                self.add(Phase::Write, clear.into_iter().chain([load()]).chain(add_key));
            }
            LoadStrategy::Rewrite { updated } => {
                // Unlike emptying the table, a DELETE keeps no reader waiting.
                let sql = statement::delete_all(target.dialect(), target.table());
                let delete = SqlAction::Execute { sql, effect: Effect::Deletes, note: "" };
                self.add(Phase::Write, [delete, load(), SqlAction::CountAsUpdated(updated)]);
            }
            LoadStrategy::Recreate => {
                let rows = target.converted(&target.plan.placement.root);
                let sql = statement::create_filled(target.dialect(), target.table(), &rows.plan)?;
                let note = "unlike INSERT, this can run in parallel";
                let create = SqlAction::Execute { sql, effect: Effect::Inserts, note };
                let then: Vec<_> = [create].into_iter().chain(add_key).collect();
                if target.plan.layout.existing.is_none() {
                    self.add(Phase::Write, then);
                    return Ok(());
                }
                let otherwise = self.empty(request).into_iter().chain([load()]).collect();
                let drop = SqlAction::DropTable { then, otherwise };
                self.add(Phase::Write, [if request.is_empty { drop } else { self.counted(drop) }]);
            }
        }
        Ok(())
    }

    /// Returns the action that removes the old rows, if the mode clears the table and there are any.
    fn empty(&self, request: &LoadRequest) -> Option<SqlAction> {
        let must_empty = self.target.plan.shape.old_rows == OldRows::Cleared && !request.is_empty;
        let table = self.target.table();
        let sql = self.target.dialect().empty(table);
        must_empty.then(|| {
            if self.target.dialect().truncates(table) { SqlAction::alter(table, sql) } else { SqlAction::execute(sql) }
        })
    }

    /// Like `empty`, but this counts the rows, and leaves those that the load is not about.
    fn clear(&self, request: &LoadRequest) -> Option<SqlAction> {
        let empty = self.empty(request)?;
        let Some(is_managed) = &self.target.plan.managed.is_managed else { return Some(self.counted(empty)) };
        let table = self.target.table();
        let merge = Merge { dialect: self.target.dialect(), target: table, rows: table, key: &[] };
        let sql = merge.delete(std::slice::from_ref(is_managed));
        Some(SqlAction::Execute { sql, effect: Effect::Deletes, note: "" })
    }

    fn counted(&self, removal: SqlAction) -> SqlAction {
        let count = statement::count(&statement::all_rows(self.target.dialect(), self.target.table(), None));
        SqlAction::Clear { count, then: Box::new(removal) }
    }

    fn load_staged(&mut self, request: &LoadRequest) -> Result<()> {
        let target = self.target;
        let plan = target.plan;
        let is_by_key = request.selection == Selection::Keys;
        // Only a mode that deletes needs to know which keys were asked for.
        let keys = (is_by_key && plan.target.mode.owns_table())
            .then(|| target.scratch("keys", plan.key_columns(), (0..plan.key.len()).collect()));
        let rows = target.scratch("rows", target.staged_columns.clone(), plan.key.clone());
        self.stage(&request.rows, is_by_key, &rows, keys.as_ref())?;

        let indexed = keys.iter().chain([&rows]).filter(|_| plan.target.needs_key());
        let indexing = indexed.filter_map(|table| target.dialect().after_filling(table));
        self.add(Phase::Check, indexing.map(SqlAction::execute));
        let key_check = checks::key(&rows).filter(|_| !plan.key_is_sure);
        let operation_check = plan.shape.operation.map(|position| checks::operations(&rows, position));
        self.add(Phase::Check, key_check.into_iter().chain(operation_check).map(SqlAction::Check));
        let null_checks =
            target.filled_if_null().into_iter().map(|position| checks::nulls(&rows, position, plan.shape.operation));
        self.add(Phase::Check, null_checks.map(SqlAction::Check));
        let member_check = plan.managed.member.as_ref().map(|member| checks::member_key(&rows, member));
        self.add(Phase::Check, member_check.map(SqlAction::Check));
        if plan.key_in_other_scope == KeyInOtherScope::IsRefused {
            // This waits for the table to have its new columns and types.
            let others = plan.managed.outside_scope(target.table());
            self.add(Phase::Write, [SqlAction::Check(checks::key_outside_scope(&rows, target.table(), others))]);
        }

        let load = mode::Load {
            steering: target.staged_columns[plan.loaded..].to_vec(),
            has_no_current_rows: request.is_empty,
            is_whole: !is_by_key,
            moment: request.moment,
            has_unique_starts: target.has_unique_starts(),
            ..plan.load()
        };
        let mut lowering = Lowering::new(target, &rows, keys.as_ref());
        let changes = mode::changes(plan.target.mode, &load)?;
        for change in &changes {
            if let mode::Action::Clear = change.action {
                self.add(Phase::Write, self.clear(request));
                continue;
            }
            let phase = if change.is_late { Phase::WriteLate } else { Phase::Write };
            let actions = lowering.actions(change)?;
            self.add(phase, Remedies::new(&lowering, &changes).around(change, actions)?);
        }
        self.verify(&rows)
    }

    /// Adds the checks that the database has not made the table differ from the staged `rows`.
    fn verify(&mut self, rows: &Table) -> Result<()> {
        let target = self.target;
        let table = target.table();
        let shape = &target.plan.shape;
        // One of this flow's deletes could cascade to a row of the result, which a full reload would have.
        let copies_rows = shape.copies_rows || shape.numbered.is_some() && shape.can_be_checked();
        let keeps_all_rows = copies_rows && matches!(shape.old_rows, OldRows::Compared | OldRows::Cleared);
        if keeps_all_rows && !table.cascading.is_empty() {
            self.add(Phase::Verify, checks::cascades(table, rows).map(SqlAction::Check));
        }
        let unwritten = target.unwritten().into_iter().map(|at| checks::unwritten(table, rows, at, shape.operation));
        self.add(Phase::Verify, unwritten.map(SqlAction::Check));
        if target.may_point_ahead() {
            let links = target.constraints.foreign_keys.iter().map(|key| LinkSearch::new(target.dialect(), table, key));
            self.add(Phase::Verify, [SqlAction::CheckLinks(links.collect::<Result<_>>()?)]);
        }
        Ok(())
    }

    /// Values that the database might change silently are staged in their own types first, and checked.
    fn stage(&mut self, source: &Fragment, is_by_key: bool, rows: &Table, keys: Option<&Table>) -> Result<()> {
        let target = self.target;
        let stage_keys = keys.cloned().map(SqlAction::StageKeys);
        if target.at_risk.is_empty() {
            let stage =
                SqlAction::Stage(Staging { rows: source.clone(), into: rows.clone(), is_by_key, converts: true });
            self.add(Phase::Stage, [stage].into_iter().chain(stage_keys));
            return Ok(());
        }
        let given = target.plan.placement.root.plan.columns();
        let own_types =
            given.iter().zip(&rows.columns).map(|(from, to)| target.dialect().declare(&from.renamed(&to.name), 0));
        let result = target.scratch("result", own_types.collect(), vec![]);
        let stage =
            SqlAction::Stage(Staging { rows: source.clone(), into: result.clone(), is_by_key, converts: false });
        self.add(Phase::Stage, [stage].into_iter().chain(stage_keys));
        for position in &target.at_risk {
            let to = &rows.columns[*position];
            let checks = checks::values(&result, *position, to, &target.plan.key, target.database.hidden_bounds(to))?;
            self.add(Phase::Stage, checks.into_iter().map(SqlAction::Check));
        }
        let converted = target.converted(&target.scan(&result));
        self.add(Phase::Stage, [SqlAction::Restage { rows: converted, into: rows.clone() }]);
        Ok(())
    }
}
