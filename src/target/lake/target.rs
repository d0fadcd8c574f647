//! Implements `Target` for a Delta table.

use std::rc::Rc;

use super::load::LakeTarget;
use super::steps::{LakeAction, LakeWork};
use crate::compile::layout::Alteration;
use crate::error::{Error, Result};
use crate::mode::{self, Action, Change, OldRows, Pairing};
use crate::plan::Expr;
use crate::plan::catalog::Table;
use crate::state::{State, StateStore};
use crate::store::lake::Accompaniment;
use crate::target::interface::{LoadRequest, Selection, Target};
use crate::target::step::{Phase, Step};

fn only_inserts(change: &Change) -> bool {
    matches!(&change.action, Action::Insert { rows: Pairing::New, when, .. } if when.is_empty())
}

/// A source forgets its log up to the position that was saved, and files are archived once they are on the list.
fn has_moved_on(saved: Option<&State>, new: Option<&State>) -> bool {
    let positions = |state: Option<&State>| {
        let position = state.map(|state| state.position.clone()).unwrap_or_default();
        (position.cdc, position.log_table, position.files)
    };
    positions(saved) != positions(new)
}

impl LakeTarget<'_> {
    /// Whether the result can go into new files as it comes. Only sorted rows fill one partition after another.
    fn loads_directly(&self, changes: &[Change]) -> bool {
        let plan = self.plan;
        let only_adds = match changes {
            [Change { action: Action::Clear, .. }, last] | [last] => only_inserts(last),
            _ => false,
        };
        let is_alone = plan.layout.existing.is_none() || plan.shape.old_rows != OldRows::Compared;
        only_adds
            && is_alone
            && plan.shape.copies_rows
            && !plan.managed.is_partial()
            && plan.layout.partition_by.is_empty()
    }

    fn step(&self, phase: Phase, action: LakeAction) -> Step<'_> {
        Step { phase, work: Box::new(LakeWork { target: self, action }) }
    }
}

impl Target for LakeTarget<'_> {
    fn steps(&self, request: &LoadRequest) -> Result<Vec<Step<'_>>> {
        let plan = self.plan;
        let is_by_key = request.selection == Selection::Keys;
        // Nothing keeps another program to the key, and after its commit the whole result is read.
        let load = mode::Load {
            steering: self.staged_columns()[plan.loaded..].to_vec(),
            has_no_current_rows: request.is_empty,
            is_whole: !is_by_key,
            moment: request.moment,
            has_unique_starts: true,
            may_repeat_keys: true,
            may_lack_numbers: !is_by_key && plan.layout.existing.is_some(),
            ..plan.load()
        };
        let mut changes = mode::changes(plan.target.mode, &load)?;
        let rows = request.rows.clone();
        self.has_staged.set(is_by_key || !self.loads_directly(&changes));
        if self.has_staged.get() {
            let stage = self.step(Phase::Stage, LakeAction::Stage { rows, is_by_key });
            return Ok(vec![stage, self.step(Phase::Write, LakeAction::Write { changes, is_by_key })]);
        }
        changes.pop();
        let mut steps = vec![self.step(Phase::Stage, LakeAction::Load(rows))];
        steps
            .extend((!plan.key.is_empty() && !plan.key_is_sure).then(|| self.step(Phase::Check, LakeAction::CheckKey)));
        steps.push(self.step(Phase::Write, LakeAction::Write { changes, is_by_key }));
        Ok(steps)
    }

    fn steps_without_rows(&self) -> Result<Vec<Step<'_>>> {
        Ok(vec![self.step(Phase::Write, LakeAction::Write { changes: vec![], is_by_key: false })])
    }

    fn highest_number(&self) -> Result<Option<i64>> {
        self.plan.shape.numbered.map(|_| self.highest_in(&*self.tables()?)).transpose()
    }

    fn is_new(&self) -> bool {
        let lacks_current_rows = || matches!(self.table.current_rows(&[]), Ok(None));
        self.plan.layout.existing.is_none() || self.keeps_current_rows_apart() && lacks_current_rows()
    }

    fn is_empty(&self) -> Result<bool> {
        let tables = self.tables()?;
        match self.some_rows(&tables) {
            Some(rows) => Ok(self.rows_of(rows.limit(1))?.is_empty()),
            None => Ok(tables.current.count() + self.rows_loaded.get() == 0),
        }
    }

    fn count(&self) -> Result<u64> {
        let tables = self.tables()?;
        match self.some_rows(&tables) {
            Some(rows) => Ok(self.number(rows, Expr::count_rows())?.unsigned_abs()),
            None => Ok(tables.current.count() + self.rows_loaded.get()),
        }
    }

    fn table_afterwards(&self) -> Result<Table> {
        Ok(self.plan.layout.table.clone())
    }

    fn notes(&self) -> Vec<String> {
        self.plan.alterations().iter().map(Alteration::as_done).collect()
    }

    fn publish(&self) -> Result<()> {
        let layout = &self.plan.layout;
        let store = StateStore::of(self.executor.datastores, &self.plan.opened, &layout.table.name);
        let state = store.as_ref().map(StateStore::read).transpose()?.flatten();
        let draft = self
            .draft
            .take()
            .filter(|_| self.lake.table(&layout.table.name).is_ok_and(|now| Rc::ptr_eq(&now, &self.table)));
        draft.ok_or_else(|| Error::internal("the table was read again during its load"))?.publish(Accompaniment {
            key: layout.table.key_names(),
            needs_commit: has_moved_on(layout.state.as_ref(), state.as_ref()),
            state: state.as_ref().map(State::to_saved).transpose()?,
            ledgers: self.lake.ledgers(),
        })
    }
}
