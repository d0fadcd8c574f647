//! What one load of a Delta table works on: its rows as they are changed, and its next version.

use std::cell::{Cell, RefCell, RefMut};
use std::rc::Rc;

use super::working::{Reach, WorkingTable};
use crate::compile::TargetPlan;
use crate::error::Result;
use crate::mode::CurrentRows;
use crate::place::Executor;
use crate::plan::rules::replace_tables::column_as;
use crate::plan::{Aggregate, Expr, Field, Plan, rules};
use crate::store::PlanReader;
use crate::store::engine::Engine;
use crate::store::lake::{Draft, Lake, LakeTable};
use crate::value::{Owned, Type, batch};

pub struct LakeTarget<'a> {
    pub(super) plan: &'a TargetPlan<'a>,
    pub(super) executor: &'a Executor<'a>,
    pub(super) engine: Rc<Engine>,
    pub(super) lake: &'a Lake,
    pub(super) table: Rc<LakeTable>,
    /// Both are made when they are first needed, so that `explain` reads no file.
    tables: RefCell<Option<Tables>>,
    pub(super) draft: RefCell<Option<Draft>>,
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

    pub(super) fn keeps_current_rows_apart(&self) -> bool {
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

    pub(super) fn number(&self, rows: Plan, call: Expr) -> Result<i64> {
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
    pub(super) fn some_rows(&self, tables: &Tables) -> Option<Plan> {
        let current = &tables.current;
        self.plan.managed.picks_rows().then(|| self.plan.managed.current_of(&current.table, current.scan(Reach::All)))
    }
}
