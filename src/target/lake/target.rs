//! Implements `Target` for a Delta table.

use std::cell::{Cell, RefCell, RefMut};
use std::rc::Rc;

use super::steps::{LakeAction, LakeWork};
use super::working::{Reach, WorkingTable};
use crate::compile::TargetPlan;
use crate::compile::layout::Alteration;
use crate::error::{Error, Result};
use crate::mode::{self, Action, Change, CurrentRows, OldRows, Pairing};
use crate::place::Executor;
use crate::plan::catalog::Table;
use crate::plan::rules::replace_tables::column_as;
use crate::plan::{Aggregate, Expr, Field, Plan, rules};
use crate::state::{State, StateStore};
use crate::store::PlanReader;
use crate::store::engine::Engine;
use crate::store::lake::{Accompaniment, Draft, Lake, LakeTable};
use crate::target::interface::{LoadRequest, Selection, Target};
use crate::target::step::{Phase, Step};
use crate::value::{Owned, Type, batch};

pub struct LakeTarget<'a> {
    pub(super) plan: &'a TargetPlan<'a>,
    pub(super) executor: &'a Executor<'a>,
    pub(super) engine: Rc<Engine>,
    lake: &'a Lake,
    table: Rc<LakeTable>,
    /// Both are made when they are first needed, so that `explain` reads no file.
    tables: RefCell<Option<Tables>>,
    draft: RefCell<Option<Draft>>,
    pub(super) has_staged: Cell<bool>,
    /// The number of rows that went straight into new files.
    pub(super) rows_loaded: Cell<u64>,
}

pub struct Tables {
    pub current: WorkingTable,
    /// This is the Delta table itself, if the mode keeps its current rows apart.
    pub log: Option<WorkingTable>,
}

impl Tables {
    /// Returns the Delta table itself.
    pub fn target(&self) -> &WorkingTable {
        self.log.as_ref().unwrap_or(&self.current)
    }
}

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

impl<'a> LakeTarget<'a> {
    pub fn new(plan: &'a TargetPlan, lake: &'a Lake, executor: &'a Executor) -> Result<Self> {
        Ok(LakeTarget {
            plan,
            executor,
            engine: executor.engine()?.clone(),
            lake,
            table: lake.table(&plan.layout.table.name)?,
            tables: RefCell::default(),
            draft: RefCell::default(),
            has_staged: Cell::new(false),
            rows_loaded: Cell::new(0),
        })
    }

    fn keeps_current_rows_apart(&self) -> bool {
        self.plan.shape.current_rows == CurrentRows::Apart
    }

    pub(super) fn tables(&self) -> Result<RefMut<'_, Tables>> {
        let mut tables = self.tables.borrow_mut();
        let opened = match tables.take() {
            Some(opened) => opened,
            None => self.open_tables()?,
        };
        Ok(RefMut::map(tables, |tables| tables.insert(opened)))
    }

    fn open_tables(&self) -> Result<Tables> {
        let target = WorkingTable::new(&self.engine, "table", &self.plan.layout.table.columns, &self.table.files())?;
        if !self.keeps_current_rows_apart() {
            return Ok(Tables { current: target, log: None });
        }
        let columns = self.plan.columns();
        let files = self.table.current_rows(columns)?.unwrap_or_default();
        Ok(Tables { current: WorkingTable::new(&self.engine, "current rows", columns, &files)?, log: Some(target) })
    }

    pub(super) fn draft(&self) -> Result<RefMut<'_, Draft>> {
        let mut draft = self.draft.borrow_mut();
        let begun = match draft.take() {
            Some(begun) => begun,
            None => self.plan.layout.draft(self.table.clone(), self.plan.target)?,
        };
        Ok(RefMut::map(draft, |draft| draft.insert(begun)))
    }

    /// The result must be small.
    pub(super) fn rows_of(&self, query: Plan) -> Result<Vec<Vec<Owned>>> {
        let mut rows = Vec::new();
        self.engine.read(&rules::simplify(query), &mut |batch| batch::rows(&batch).map(|more| rows.extend(more)))?;
        Ok(rows)
    }

    fn number(&self, rows: Plan, call: Expr) -> Result<i64> {
        let query = rows.aggregate(vec![], vec![(Field::new("number", Type::BigInt), call)]);
        self.rows_of(query)?.concat().pop().filter(|number| !number.is_null()).map_or(Ok(0), |number| number.int())
    }

    /// Returns the highest surrogate key, or 0 if there is none.
    pub(super) fn highest_in(&self, tables: &Tables) -> Result<i64> {
        let Some(position) = self.plan.shape.numbered else { return Ok(0) };
        let rows = tables.target().scan(Reach::All);
        let number = column_as(&rows, &self.plan.layout.columns[position].name, &Type::BigInt);
        self.number(rows, Expr::aggregate(Aggregate::Max, vec![number], Type::BigInt))
    }

    /// Returns the load's current rows, unless those are simply all.
    fn some_rows(&self, tables: &Tables) -> Option<Plan> {
        let current = &tables.current;
        self.plan.managed.picks_rows().then(|| self.plan.managed.current_of(&current.table, current.scan(Reach::All)))
    }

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
